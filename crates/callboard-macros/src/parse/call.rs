//! A method that callers reach through the reference, and the rules that it must keep.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{
    Attribute, Block, Error, Generics, Ident, ImplItemFn, Receiver, Result, ReturnType, Safety,
    Signature, Type, Visibility, parse_quote,
};

use super::options::Options;
use super::{Actor, Argument, Role, Settings, risk, types};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Plain,
    Async,
    Blocking,
}

pub(crate) struct Call {
    pub(crate) attributes: Vec<Attribute>,
    pub(crate) visibility: Visibility,
    pub(crate) name: Ident,
    pub(crate) generics: Generics,
    pub(crate) kind: Kind,
    pub(crate) options: Options,
    /// Whether the receiver is `&mut self`.
    pub(crate) exclusive: bool,
    pub(crate) receiver: Span,
    /// What the caller passes, which leaves out a stream's emitter.
    pub(crate) arguments: Vec<Argument>,
    /// What the caller gets: the return type, or a stream's item.
    pub(crate) output: Type,
    /// What a stream's method returns, if that is not `()`.
    pub(crate) ending: Option<Type>,
    /// The first rule that the method breaks.
    pub(crate) mistake: Option<Error>,
}

impl Call {
    pub(super) fn parse(
        method: &ImplItemFn,
        receiver: &Receiver,
        markers: &[Attribute],
        actor: &Actor,
    ) -> Self {
        let mut call = Self::declared(&method.attrs, &method.sig, receiver, markers);
        call.visibility = method.vis.clone();
        let settings = &actor.settings;
        if let Some(stored) = settings.stored.filter(|_| call.exclusive) {
            call.options.atomic.get_or_insert(stored);
        }
        let checked = (call.mistake.take().map_or(Ok(()), Err))
            .and(settings.stored.map_or(Ok(()), |_| call.check_stored()))
            .and(call.check_options())
            .and(call.check_group(actor))
            .and(call.check_block(settings))
            .and(settings.remote.map_or(Ok(()), |_| call.check_remote()))
            .and(call.check_atomic_output())
            .and_then(|()| call.check_risk(&method.block, settings));
        Self { mistake: checked.err(), ..call }
    }

    /// Reads a method, and checks what its caller sees of it.
    pub(super) fn declared(
        attributes: &[Attribute],
        signature: &Signature,
        receiver: &Receiver,
        markers: &[Attribute],
    ) -> Self {
        let mut options = Options::default();
        let parsed = markers.iter().try_for_each(|marker| options.add(marker));
        let exclusive = types::is_exclusive(receiver);

        let mut call = Self {
            attributes: attributes.to_vec(),
            visibility: parse_quote!(pub),
            name: signature.ident.clone(),
            generics: signature.generics.clone(),
            kind: match (signature.asyncness, options.blocking) {
                (Some(_), _) => Kind::Async,
                (None, Some(_)) => Kind::Blocking,
                (None, None) => Kind::Plain,
            },
            options,
            // After a mistake, `true` asks the least of the state.
            exclusive: *exclusive.as_ref().unwrap_or(&true),
            receiver: receiver.self_token.span,
            arguments: Argument::all(signature),
            output: match &signature.output {
                ReturnType::Default => parse_quote!(()),
                ReturnType::Type(_, ty) => (**ty).clone(),
            },
            ending: None,
            mistake: None,
        };
        let streams = call.take_emitter();
        let checked = parsed.and(exclusive).and(streams).and(check_safety(signature));
        call.mistake = checked.and(call.check_types()).err();
        call
    }

    /// Turns the last argument of a streaming method into its output.
    fn take_emitter(&mut self) -> Result<()> {
        let Some(stream) = self.options.stream else { return Ok(()) };
        let Some(item) =
            self.arguments.last().and_then(|last| types::argument_of(&last.ty, "Emitter")).cloned()
        else {
            let message = "a stream needs somewhere to send its items: \
                           end the arguments with `out: Emitter<Item>`";
            return Err(Error::new(stream, message));
        };
        self.arguments.pop();
        let returned = std::mem::replace(&mut self.output, item);
        let is_unit = matches!(types::bare(&returned), Type::Tuple(it) if it.elems.is_empty());
        self.ending = Some(returned).filter(|_| !is_unit);
        Ok(())
    }

    /// Whether the state is seen by other calls, and so perhaps other threads, while this one runs.
    pub(crate) fn is_parallel(&self) -> bool {
        !self.exclusive && (self.kind != Kind::Plain || self.options.snapshot.is_some())
    }

    fn check_block(&self, settings: &Settings) -> Result<()> {
        if let Some(blocking) = settings.local.and(self.options.blocking) {
            let message = "a local actor's state cannot go to a blocking thread: remove `blocking`, \
                           and start the actor with `spawn_on_thread`, where a method may block";
            return Err(Error::new(blocking, message));
        }
        if let Some(stream) = settings.implements.as_ref().and(self.options.stream) {
            let message = "a trait's `async fn` gives one value: \
                           move this method to a block under `#[actor(extend)]`";
            return Err(Error::new(stream, message));
        }
        Ok(())
    }

    fn check_options(&self) -> Result<()> {
        let Options {
            atomic,
            blocking,
            cooperative,
            interruptible,
            shielded,
            retry,
            snapshot,
            stream,
            ..
        } = self.options;
        let conflicts = [
            (
                blocking.filter(|_| self.kind == Kind::Async),
                "a `blocking` method runs on a thread of its own: remove `async` or `blocking`",
            ),
            (
                cooperative.filter(|_| self.kind != Kind::Async),
                "only an async method is ever dropped by a cancel: \
                 write `async fn`, or remove `cooperative`",
            ),
            (
                shielded.and(cooperative),
                "a `shielded` method has no cancel to handle: remove `cooperative` or `shielded`",
            ),
            (
                stream.filter(|_| self.kind == Kind::Plain),
                "a stream must be able to wait for its reader: write `async fn`, or add `blocking`",
            ),
            (stream.and(retry), "a stream that ran again would repeat its items: remove `retry`"),
            (
                snapshot.filter(|_| self.exclusive),
                "a `snapshot` call only reads: write `&self`, or remove `snapshot`",
            ),
            (
                snapshot.filter(|_| self.options.group.is_some()),
                "`snapshot` calls have a line of their own: remove `group` or `snapshot`",
            ),
            (
                atomic.filter(|_| !self.exclusive),
                "only a `&mut self` method has changes to put back: \
                 write `&mut self`, or remove `atomic`",
            ),
            (
                interruptible.filter(|_| self.kind != Kind::Async || !self.exclusive),
                "only an `async fn(&mut self)` must say what a cancel does to the state: \
                 remove `interruptible`",
            ),
            (
                atomic.and(interruptible),
                "a cancel either puts the state back or leaves it as it is: \
                 remove `atomic` or `interruptible`",
            ),
            (
                shielded.and(interruptible),
                "a cancel does not drop a `shielded` method: remove `interruptible` or `shielded`",
            ),
            (
                cooperative.and(interruptible),
                "a cancel does not drop a `cooperative` method: \
                 remove `interruptible` or `cooperative`",
            ),
        ];
        let conflict = conflicts.into_iter().find_map(|(span, text)| Some(Error::new(span?, text)));
        conflict.map_or(Ok(()), Err)
    }

    fn check_atomic_output(&self) -> Result<()> {
        // A stream's `output` is its item, which does not decide whether the call takes effect.
        let returns = self.options.atomic.is_some() && self.options.stream.is_none();
        if !returns || !types::is_parameter_or_projection(&self.output, &self.generics) {
            return Ok(());
        }
        let message = "an `atomic` method is put back on an `Err`, and this type could hide one: \
                       write the type out, or return a `Result<T, E>`";
        Err(Error::new_spanned(&self.output, message))
    }

    fn check_risk(&self, body: &Block, settings: &Settings) -> Result<()> {
        let Options { atomic, cooperative, interruptible, shielded, .. } = self.options;
        let chosen = atomic.or(cooperative).or(interruptible).or(shielded).is_some();
        // A mistake in the settings may have hidden an `interruptible`.
        let exempt = chosen || settings.interruptible || !settings.complete;
        if self.kind == Kind::Async && self.exclusive && !exempt {
            risk::check(body)
        } else {
            Ok(())
        }
    }

    fn check_group(&self, Actor { settings, role, .. }: &Actor) -> Result<()> {
        let Some(group) = &self.options.group else { return Ok(()) };
        let name = group.value();
        let message = if self.exclusive {
            "a `&mut self` call runs alone, so it is in no group: \
             write `&self`, or remove `group`"
                .to_owned()
        } else if matches!(role, Role::Primary)
            && settings.complete
            && settings.groups.iter().all(|it| it.name != name)
        {
            unknown_group(&name)
        } else {
            return Ok(());
        };
        Err(Error::new(group.span(), message))
    }

    fn check_stored(&self) -> Result<()> {
        let Options { blocking, interruptible, retry, local, .. } = self.options;
        let opaque = self.arguments.iter().find_map(|it| types::find_impl_trait(&it.ty));
        let generic =
            self.generics.type_params().map(Spanned::span).chain(opaque.map(|it| it.span())).next();
        let mistakes = [
            (
                blocking,
                "a stored call waits for its store: write `async fn`, and use `spawn_blocking` inside it",
            ),
            (
                interruptible.or(retry).or(local),
                "a stored actor's `&mut self` calls are atomic, and are repeated by an idempotency key: remove this option",
            ),
            (generic, "a store could not tell which type is meant: write the type out"),
            (
                self.arguments.get(16).map(|it| it.name.span()),
                "a stored method has at most 16 arguments: put some in a struct",
            ),
        ];
        let first = mistakes.into_iter().find_map(|(span, text)| Some(Error::new(span?, text)));
        first.map_or(Ok(()), Err)
    }

    fn check_remote(&self) -> Result<()> {
        const GENERIC: &str = "another node could not tell which type is meant: \
                               write the type out, or mark the method `#[call(local)]`";
        if self.options.local.is_some() {
            return Ok(());
        }
        if let Some(parameter) = self.generics.params.first() {
            return Err(Error::new_spanned(parameter, GENERIC));
        }
        if let Some(opaque) = self.arguments.iter().find_map(|it| types::find_impl_trait(&it.ty)) {
            return Err(Error::new_spanned(opaque, GENERIC));
        }
        // They travel as a tuple, and serde knows none that is longer.
        self.arguments.get(16).map_or(Ok(()), |extra| {
            let message = "a remote method has at most 16 arguments: put some in a struct";
            Err(Error::new(extra.name.span(), message))
        })
    }

    fn check_types(&mut self) -> Result<()> {
        self.arguments.iter().try_for_each(Argument::check)?;
        if let Some(borrow) = types::find_borrow(&self.output) {
            let message = "a result leaves the actor, so it cannot borrow: \
                           return an owned type, such as a clone or an `Arc<T>`, \
                           or move this method to an `impl` block without `#[actor]`";
            return Err(Error::new_spanned(borrow, message));
        }
        if let Some(opaque) = types::find_impl_trait(&self.output) {
            let message = "the handle must name the result's type: write the type out, \
                           return a `Box<dyn Trait + Send>`, or write `async fn` for a future";
            return Err(Error::new_spanned(opaque, message));
        }
        if let Type::Never(never) = types::bare(&self.output) {
            let error = Error::new(
                never.span(),
                "a handle cannot hold `!`: write `std::convert::Infallible`",
            );
            self.output = parse_quote!(::core::convert::Infallible);
            return Err(error);
        }
        Ok(())
    }
}

pub(crate) fn unknown_group(name: &str) -> String {
    format!("no group has this name: declare it with `#[actor(group({name} = 8))]`")
}

pub(super) fn check_safety(signature: &Signature) -> Result<()> {
    let Safety::Unsafe(keyword) = signature.safety else { return Ok(()) };
    let message = "the actor runs this method later, when no caller can vouch for it: \
                   make it safe, or move it to an `impl` block without `#[actor]`";
    Err(Error::new(keyword.span, message))
}
