//! Writes the reference type, its methods and the traits that make a type an actor.

mod bounds;
mod call;
mod descriptor;
mod forward;
mod interface;
mod reference;
mod remote;
mod spec;
mod stored;

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::token::Comma;
use syn::{AttrStyle, Attribute, ItemImpl, Meta, Path};

pub(crate) use self::interface::interface;
use self::reference::Reference;
use crate::parse::{Actor, Role};
use crate::tokens::replace_self;

/// What goes beside `block`. An interface's `block` itself gains the functions that submit its calls.
pub(crate) fn actor(actor: &Actor, block: &mut ItemImpl) -> TokenStream {
    let Actor { ty, settings, role, .. } = actor;
    let (krate, reference) = (&settings.krate, Reference::new(actor));
    let (definition, module, reference) =
        (reference.definition(), reference.module(), reference.ty());
    let mut generics = bounds::of_actor(actor);
    let methods = match role {
        Role::Primary | Role::Extend => {
            actor.calls.iter().map(|it| call::method(actor, it)).collect()
        }
        Role::Interface(path) => interface::implement(actor, path, block, &mut generics),
    };
    let (parameters, _, where_clause) = generics.split_for_impl();

    let traits = if matches!(role, Role::Primary) {
        let spec = spec::items(actor);
        let movable = settings.local.is_none().then(|| {
            quote!(#[automatically_derived] impl #parameters #krate::Actor for #ty #where_clause {})
        });
        quote! {
            #definition
            #movable

            #[automatically_derived]
            impl #parameters #krate::__private::Callee for #ty #where_clause {
                type Ref = #reference;
            }

            #[automatically_derived]
            impl #parameters #krate::__private::LocalActor for #ty #where_clause {
                #spec
            }
        }
    } else if generics.params.is_empty() {
        let checks = descriptor::agreement(actor);
        quote!(const _: () = #checks;)
    } else {
        quote!()
    };
    let remote = settings.remote.map(|span| remote::items(actor, &reference, span));
    let stored = settings.stored.map(|span| stored::items(actor, &module, span));
    let forward = settings.implements.as_ref().map(|it| forward::to_calls(actor, it, &reference));
    let attributes = carried(&actor.attributes);
    let header = replace_self(quote!(impl #parameters #reference #where_clause), ty);
    // An `impl` may have parameters that only its trait uses, and those would be left unconstrained.
    let methods = (!methods.is_empty()).then(|| {
        quote! {
            #attributes
            // The docs were written for the actor, where their links are checked.
            #[allow(rustdoc::broken_intra_doc_links)]
            #header { #methods }
        }
    });
    quote!(#traits #remote #stored #forward #methods)
}

/// A span for generated code whose errors belong at `place`. Its local names cannot meet the
/// user's, and lints know that the user did not write it.
fn at(place: Span) -> Span {
    Span::mixed_site().located_at(place)
}

/// The path of the runtime's hidden module, placed so that errors in its use appear at `span`.
fn private(actor: &Actor, span: Span) -> TokenStream {
    let krate = &actor.settings.krate;
    placed(quote!(#krate::__private), span)
}

/// The same tokens, whose errors appear at `span`.
fn placed(tokens: TokenStream, span: Span) -> TokenStream {
    let place = |mut token: TokenTree| {
        token.set_span(token.span().located_at(span));
        token
    };
    tokens.into_iter().map(place).collect()
}

/// The attributes of a method or block that also hold for its twin on the reference.
fn carried(attributes: &[Attribute]) -> TokenStream {
    let mut tokens = TokenStream::new();
    for attribute in attributes {
        let Some(name) = attribute.path().get_ident() else { continue };
        let outer = Attribute { style: AttrStyle::Outer, ..attribute.clone() };
        match (name.to_string().as_str(), &attribute.meta) {
            ("doc", _) => outer.to_tokens(&mut tokens),
            ("deprecated", _) => tokens.extend(quote!(#outer #[allow(deprecated)])),
            // The twin has another body, so it may not meet an expectation.
            ("allow" | "expect", Meta::List(list)) => {
                let lints = list.parse_args_with(Punctuated::<Meta, Comma>::parse_terminated);
                // A twin that may be unused would count as a use of its method.
                let holds = |lint: &Path| !lint.is_ident("dead_code") && !lint.is_ident("unused");
                for lint in lints.iter().flatten().filter_map(|it| it.require_path_only().ok()) {
                    tokens.extend(holds(lint).then(|| quote!(#[allow(#lint)])));
                }
            }
            _ => {}
        }
    }
    tokens
}
