//! Reads an `impl` block into an [`Actor`], and finds the mistakes that show in its syntax.

mod call;
mod hook;
mod options;
mod risk;
mod settings;
mod types;

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Attribute, Error, Generics, Ident, ImplItem, ImplItemFn, ItemImpl, Result, Type};

pub(crate) use self::call::{Argument, Call, Kind};
pub(crate) use self::hook::Hook;
pub(crate) use self::settings::{Settings, ZERO_LIMIT};
pub(crate) use self::types::each_impl_trait;

/// An `impl` block under `#[actor]`.
pub(crate) struct Actor {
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
        let methods: Vec<_> = block
            .items
            .iter_mut()
            .filter_map(|item| match item {
                ImplItem::Fn(method) => Some((take_markers(method), &*method)),
                _ => None,
            })
            .collect();

        let mut actor = Self {
            settings,
            attributes: block.attrs.clone(),
            name: mistakes.note(name)?,
            ty: types::bare(&block.self_ty).clone(),
            generics: block.generics.clone(),
            calls: Vec::new(),
            on_start: None,
            on_stop: None,
        };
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
            self.calls.push(Call::parse(method, receiver, markers, &self.settings));
            return Ok(());
        };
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

    /// The first call that lets several threads see the state at once.
    pub(crate) fn first_parallel_call(&self) -> Option<&Call> {
        self.calls.iter().find(|call| !call.exclusive && call.kind != Kind::Plain)
    }
}

fn actor_name(block: &ItemImpl) -> Result<Ident> {
    if let Some((path, _)) = &block.trait_ {
        let message = "`#[actor]` cannot go on a trait's `impl`: \
                       put it on a plain `impl` block, whose methods can call the trait's";
        return Err(Error::new_spanned(path, message));
    }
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
fn take_markers(method: &mut ImplItemFn) -> Vec<Attribute> {
    let is_marker = |attribute: &mut Attribute| {
        ["call", "on_start", "on_stop"].iter().any(|name| attribute.path().is_ident(name))
    };
    method.attrs.extract_if(.., is_marker).collect()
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
