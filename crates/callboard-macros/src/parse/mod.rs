//! Reads an `impl` block into an [`Actor`], and finds the mistakes that show in its syntax.

mod argument;
mod call;
mod hook;
mod interface;
mod options;
mod risk;
mod settings;
mod types;

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Generics, Ident, ImplItem, ImplItemFn, ItemImpl, Path, Result, Type};

pub(crate) use self::argument::{Argument, Borrowed};
pub(crate) use self::call::{Call, Kind, unknown_group};
pub(crate) use self::hook::Hook;
pub(crate) use self::interface::Interface;
pub(crate) use self::settings::{Settings, ZERO_LIMIT};
pub(crate) use self::types::each_impl_trait;

/// Which of an actor's blocks one is.
pub(crate) enum Role {
    /// It makes the type an actor, and has its settings and hooks.
    Primary,
    Extend,
    /// It implements this trait.
    Interface(Path),
}

/// An `impl` block under `#[actor]`.
pub(crate) struct Actor {
    pub(crate) role: Role,
    pub(crate) settings: Settings,
    pub(crate) attributes: Vec<Attribute>,
    /// The last segment of `ty`, without its arguments.
    pub(crate) name: Ident,
    pub(crate) ty: Type,
    pub(crate) generics: Generics,
    pub(crate) calls: Vec<Call>,
    pub(crate) on_start: Option<Hook>,
    pub(crate) on_stop: Option<Hook>,
}

impl Actor {
    /// Takes this crate's attributes out of `block`. Gives `None` if its type can be no actor.
    pub(crate) fn parse(
        mut settings: Settings,
        block: &mut ItemImpl,
        mistakes: &mut Mistakes,
    ) -> Option<Self> {
        let name = actor_name(block);
        if let Some(parameter) = block.generics.params.first()
            && settings.remote.take().is_some()
        {
            let message = "nodes know an actor by its type's name, so a remote one cannot be \
                           generic: write an actor for each type, or remove `remote`";
            mistakes.0.push(Error::new_spanned(parameter, message));
        }
        if let Some(parameter) = block.generics.params.first()
            && settings.stored.take().is_some()
        {
            let message = "a store knows an actor by its type's name, so a stored one cannot be \
                           generic: write an actor for each type";
            mistakes.0.push(Error::new_spanned(parameter, message));
        }
        let role = match &block.trait_ {
            Some((path, _)) => Role::Interface(path.clone()),
            None if settings.extend.is_some() => Role::Extend,
            None => Role::Primary,
        };
        let is_sound = mistakes.note(role.check(&settings, block)).is_some();
        let methods: Vec<_> = block
            .items
            .iter_mut()
            .filter_map(|item| match item {
                ImplItem::Fn(method) => Some((take_markers(&mut method.attrs), &*method)),
                _ => None,
            })
            .collect();

        let mut actor = Self {
            role,
            settings,
            attributes: block.attrs.clone(),
            name: mistakes.note(name).filter(|_| is_sound)?,
            ty: types::bare(&block.self_ty).clone(),
            generics: block.generics.clone(),
            calls: Vec::new(),
            on_start: None,
            on_stop: None,
        };
        mistakes.note(actor.check_limits());
        for (markers, method) in methods {
            mistakes.note(actor.add(method, &markers));
        }
        Some(actor)
    }

    fn add(&mut self, method: &ImplItemFn, markers: &[Attribute]) -> Result<()> {
        let Some(receiver) = method.sig.receiver() else {
            let message = "only a method can be a call or a hook: \
                           add `&self` or `&mut self`, or remove this attribute";
            return markers.first().map_or(Ok(()), |it| Err(Error::new_spanned(it, message)));
        };
        let Some(marker) = markers.iter().find(|it| !it.path().is_ident("call")) else {
            let mut call = Call::parse(method, receiver, markers, self);
            if matches!(self.role, Role::Interface(_)) {
                call.visibility = syn::parse_quote!(pub);
            }
            self.calls.push(call);
            return Ok(());
        };
        if !matches!(self.role, Role::Primary) {
            let message = "hooks belong to the actor's primary block: move this method there";
            return Err(Error::new_spanned(marker, message));
        }
        if self.settings.stored.is_some() {
            let message = "a stored state is loaded and dropped at any time, and only a call can \
                           commit: use `StoredOptions::prepare`, or make this a call";
            return Err(Error::new_spanned(marker, message));
        }
        if let Some(extra) = markers.get(1) {
            let message = "a hook is not a call, and has one attribute: \
                           keep either `#[on_start]` or `#[on_stop]`";
            return Err(Error::new_spanned(extra, message));
        }

        let stops = marker.path().is_ident("on_stop");
        let slot = if stops { &mut self.on_stop } else { &mut self.on_start };
        if let Some(Hook { name, .. }) = slot {
            let message = format!(
                "`{name}` is already this hook: \
                 remove this attribute, and call `{}` from `{name}`",
                method.sig.ident
            );
            return Err(Error::new_spanned(marker, message));
        }
        *slot = Some(Hook::parse(&method.sig, receiver, marker, stops)?);
        Ok(())
    }

    fn check_limits(&self) -> Result<()> {
        let Settings { max_concurrency, groups, .. } = &self.settings;
        let limit = max_concurrency.iter().chain(groups.iter().map(|it| &it.limit)).next();
        let message = "limits belong to the actor's primary block: move this setting there";
        let misplaced = limit.filter(|_| !matches!(self.role, Role::Primary));
        misplaced.map_or(Ok(()), |limit| Err(Error::new_spanned(limit, message)))
    }

    /// The first call that lets several threads see the state at once.
    pub(crate) fn first_parallel_call(&self) -> Option<&Call> {
        self.calls
            .iter()
            .find(|call| call.is_parallel() || self.settings.stored.is_some() && !call.exclusive)
    }
}

impl Role {
    fn check(&self, settings: &Settings, block: &ItemImpl) -> Result<()> {
        let Self::Interface(path) = self else { return Ok(()) };
        let is_async_trait =
            |it: &&Attribute| it.path().segments.last().is_some_and(|it| it.ident == "async_trait");
        let mistakes = [
            (
                block.attrs.iter().find(is_async_trait).map(Spanned::span),
                "it is the reference that implements a trait under `async-trait`: \
                 write `#[actor(implements = MyTrait)] impl MyActor { .. }`",
            ),
            (
                settings.implements.as_ref().map(Spanned::span),
                "`implements` goes on a plain `impl` block: remove it, or the trait before `for`",
            ),
            (
                settings.remote.or(settings.stored).filter(|_| has_arguments(path)),
                "nodes and stores know a method by its name, so this interface cannot be generic: \
                 write an interface for each type",
            ),
        ];
        let first = mistakes.into_iter().find_map(|(span, text)| Some(Error::new(span?, text)));
        first.map_or(Ok(()), Err)
    }
}

/// Whether it ends in `<..>`.
pub(crate) fn has_arguments(path: &Path) -> bool {
    path.segments.last().is_some_and(|it| !it.arguments.is_empty())
}

fn actor_name(block: &ItemImpl) -> Result<Ident> {
    if let Some(borrow) = types::find_borrow(&block.self_ty) {
        let message = "an actor outlives the code that spawns it, so it cannot borrow: \
                       make it own its data, or write `'static`";
        return Err(Error::new_spanned(borrow, message));
    }
    types::last_segment(&block.self_ty).map(|segment| segment.ident.clone()).ok_or_else(|| {
        let message = "an actor needs a name: wrap this type in a struct";
        Error::new_spanned(&block.self_ty, message)
    })
}

/// Removes the attributes that only `#[actor]` understands, and returns them.
fn take_markers(attributes: &mut Vec<Attribute>) -> Vec<Attribute> {
    let is_marker = |attribute: &mut Attribute| {
        ["call", "on_start", "on_stop"].iter().any(|name| attribute.path().is_ident(name))
    };
    attributes.extract_if(.., is_marker).collect()
}

/// The errors to report beside the expansion.
#[derive(Default)]
pub(crate) struct Mistakes(Vec<Error>);

impl Mistakes {
    fn note<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.0.push(error)).ok()
    }
}

impl ToTokens for Mistakes {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(self.0.iter().map(Error::to_compile_error));
    }
}
