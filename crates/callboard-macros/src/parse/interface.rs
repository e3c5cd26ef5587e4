//! A trait under `#[interface]`.

use proc_macro2::TokenStream;
use syn::parse::Parser;
use syn::{
    Attribute, Error, GenericParam, Generics, Ident, ItemTrait, Result, TraitItem, TraitItemFn,
    Visibility,
};

use super::settings::{crate_path, find_crate, set_once};
use super::{Call, Mistakes, take_markers, types};
use crate::tokens::identifiers;

pub(crate) struct Interface {
    /// The path of the `callboard` crate.
    pub(crate) krate: TokenStream,
    pub(crate) visibility: Visibility,
    pub(crate) name: Ident,
    /// Type parameters only.
    pub(crate) generics: Generics,
    pub(crate) calls: Vec<Call>,
}

impl Interface {
    /// Takes this crate's attributes out of `definition`.
    pub(crate) fn parse(
        arguments: TokenStream,
        definition: &mut ItemTrait,
        mistakes: &mut Mistakes,
    ) -> Self {
        let mut krate = None;
        let parser = syn::meta::parser(|meta| {
            if !meta.path.is_ident("crate") {
                return Err(meta.error("an interface's only setting is `crate = path`"));
            }
            set_once(&mut krate, crate_path(&meta)?, &meta)
        });
        mistakes.note(parser.parse2(arguments));
        let mut parameters = definition.generics.params.iter();
        if let Some(other) = parameters.find(|it| !matches!(it, GenericParam::Type(_))) {
            let message = "an interface's parameters can only be types: remove this one";
            mistakes.0.push(Error::new_spanned(other, message));
        }

        let calls = definition.items.iter_mut().filter_map(|item| {
            mistakes.note(if let TraitItem::Fn(method) = item {
                let markers = take_markers(&mut method.attrs);
                parse_method(method, &markers)
            } else {
                let message = "a reference cannot know this of every actor: \
                               make it a method, or a type parameter of the trait";
                Err(Error::new_spanned(item, message))
            })
        });
        Self {
            calls: calls.collect(),
            krate: krate.unwrap_or_else(find_crate),
            visibility: definition.vis.clone(),
            name: definition.ident.clone(),
            generics: definition.generics.clone(),
        }
    }
}

fn parse_method(method: &TraitItemFn, markers: &[Attribute]) -> Result<Call> {
    let signature = &method.sig;
    let receiver = signature.receiver().ok_or_else(|| {
        Error::new_spanned(signature, "only a method can be a call: add `&self` or `&mut self`")
    })?;
    let mut call = Call::declared(&method.attrs, signature, receiver, markers);
    call.mistake.take().map_or(Ok(()), Err)?;

    let is_stream = |it: &&Attribute| it.parse_args::<Ident>().is_ok_and(|it| it == "stream");
    if let Some(marker) = markers.iter().find(|it| !is_stream(it)) {
        let message =
            "an interface only says `#[call(stream)]`: write other options in each `impl`";
        return Err(Error::new_spanned(marker, message));
    }
    if let Some(body) = &method.default {
        let message = "each actor makes its own calls, so an interface has no default bodies: \
                       write this one in each `impl`";
        return Err(Error::new_spanned(body, message));
    }
    let types = || call.arguments.iter().map(|it| &it.ty).chain([&call.output]);
    let generic = "one reference serves every actor, so a method's types must be fixed: \
                   write the type out, or make it a parameter of the trait";
    if let Some(parameter) = signature.generics.params.first() {
        return Err(Error::new_spanned(parameter, generic));
    }
    if let Some(opaque) = types().find_map(types::find_impl_trait) {
        return Err(Error::new_spanned(opaque, generic));
    }
    if let Some(this) = types().flat_map(identifiers).find(|it| it == "Self") {
        return Err(Error::new_spanned(this, generic));
    }
    Ok(call)
}
