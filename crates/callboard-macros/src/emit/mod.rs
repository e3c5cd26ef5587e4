//! Writes the reference type, its methods and the `Actor` implementation.

mod bounds;
mod call;
mod reference;
mod remote;
mod spec;

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::punctuated::Punctuated;
use syn::token::Comma;
use syn::{AttrStyle, Attribute, Meta, Path};

use self::reference::Reference;
use crate::parse::Actor;
use crate::tokens::replace_self;

pub(crate) fn actor(actor: &Actor) -> TokenStream {
    let reference = Reference::new(actor);
    let (definition, reference) = (reference.definition(), reference.ty());
    let generics = bounds::of_actor(actor);
    let (parameters, _, where_clause) = generics.split_for_impl();

    let Actor { ty, settings, .. } = actor;
    let krate = &settings.krate;
    let attributes = carried(&actor.attributes);
    let spec = spec::items(actor);
    let header = replace_self(quote!(impl #parameters #reference #where_clause), ty);
    let methods = actor.calls.iter().map(|it| call::method(actor, it));
    let remote = settings.remote.map(|span| remote::items(actor, &reference, span));
    quote! {
        #definition
        #remote

        #[automatically_derived]
        impl #parameters #krate::Actor for #ty #where_clause {
            type Ref = #reference;
            #spec
        }

        #attributes
        // The docs were written for the actor, where their links are checked.
        #[allow(rustdoc::broken_intra_doc_links)]
        #header {
            #(#methods)*
        }
    }
}

/// A span for generated code whose errors belong at `place`. Its local names cannot meet the
/// user's, and lints know that the user did not write it.
fn at(place: Span) -> Span {
    Span::mixed_site().located_at(place)
}

/// The path of the runtime's hidden module, placed so that errors in its use appear at `span`.
fn private(actor: &Actor, span: Span) -> TokenStream {
    let krate = &actor.settings.krate;
    let place = |mut token: TokenTree| {
        token.set_span(token.span().located_at(span));
        token
    };
    quote!(#krate::__private).into_iter().map(place).collect()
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
