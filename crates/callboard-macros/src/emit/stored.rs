//! What `#[actor(stored)]` adds: a commit around each method, an outbox type, and endpoints.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;

use super::call::{kept_type, passed};
use super::{at, carried, private};
use crate::parse::{Actor, Call, Role};
use crate::tokens::replace_self;

/// The statements that run `invoke` as a stored call, given the state as `held`.
pub(super) fn around(
    actor: &Actor,
    call: &Call,
    returned: &TokenStream,
    invoke: &TokenStream,
) -> TokenStream {
    let span = at(call.name.span());
    let (private, name, writes) =
        (private(actor, span), call.name.unraw().to_string(), call.exclusive);
    let names = call.arguments.iter().map(|it| &it.name);
    let begin = if call.options.stream.is_some() {
        quote_spanned!(span=> begin_stream(&emitter))
    } else {
        quote_spanned!(span=> begin::<#returned>())
    };
    quote_spanned! {span=>
        let call = #private::store::Call::new(held, #name, #writes, &(#(&#names,)*));
        let step = match call.#begin.await {
            ::core::ops::ControlFlow::Continue(step) => step,
            ::core::ops::ControlFlow::Break(value) => return value,
        };
        let value = step.run(async { #invoke }).await;
        let finished = step.finish(held, &value, #private::inspect_err!(#returned));
        finished.queue().await;
        value
    }
}

/// `module` leads to where the primary block is, and `stored` is where that word was written.
pub(super) fn items(actor: &Actor, module: &TokenStream, stored: Span) -> TokenStream {
    let (Actor { ty, settings, .. }, private) = (actor, private(actor, Span::mixed_site()));
    let (store, outbox) = (quote!(#private::store), format_ident!("{}Outbox", actor.name));
    let calls = || actor.calls.iter().filter(|call| call.mistake.is_none());
    let endpoints = calls().map(|call| endpoint(actor, call));
    let endpoints = quote!(&[#(#endpoints),*]);
    let letters = calls().filter(|call| call.exclusive && call.options.stream.is_none());
    let letters = letters.map(|call| letter(actor, call));
    let letters = quote! {
        #[allow(dead_code, missing_docs, private_interfaces, rustdoc::broken_intra_doc_links)]
        impl #module #outbox<#ty> { #(#letters)* }
    };
    if !matches!(actor.role, Role::Primary) {
        return quote! {
            #letters
            #store::inventory::submit!(#store::Further(::core::any::TypeId::of::<#ty>, #endpoints));
        };
    }

    let message = "`stored` needs the feature `store`: add it to `callboard` in Cargo.toml";
    let missing = syn::Error::new(stored, message).into_compile_error();
    let name =
        settings.name.as_ref().map_or_else(|| actor.name.unraw().to_string(), syn::LitStr::value);
    let version = settings.version.iter();
    let migrate = settings.migrate.iter().map(|migrate| {
        quote_spanned! {at(migrate.span())=>
            fn __migrate(old: #store::OldState) -> ::core::result::Result<Self, ::std::boxed::Box<dyn ::std::error::Error + ::core::marker::Send + ::core::marker::Sync>> {
                (#migrate)(old).map_err(::core::convert::Into::into)
            }
        }
    });
    let docs = format!(
        "Calls to a stored `{}` that are part of the running call's commit.",
        actor.name.unraw()
    );
    quote_spanned! {Span::mixed_site()=>
        #private::needs_store!(#missing);

        #[doc = #docs]
        #[derive(Debug)]
        pub struct #outbox<A = #ty>(#store::Outbox<A>);

        #[automatically_derived]
        impl<A> ::core::convert::From<#store::Outbox<A>> for #outbox<A> {
            fn from(outbox: #store::Outbox<A>) -> Self {
                Self(outbox)
            }
        }

        #[automatically_derived]
        impl<A> ::core::ops::Deref for #outbox<A> {
            type Target = #store::Outbox<A>;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }

        #letters

        #[automatically_derived]
        #[allow(deprecated)]
        impl #store::StoredActor for #ty {
            type Outbox = #outbox<#ty>;

            const __NAME: &'static str = #name;
            const __ENDPOINTS: &'static [#store::Endpoint] = #endpoints;
            #(const __VERSION: ::core::primitive::u32 = #version;)*
            #(#migrate)*
        }
    }
}

fn letter(actor: &Actor, call: &Call) -> TokenStream {
    let Call { visibility, name, generics, .. } = call;
    let (attributes, text) = (carried(&call.attributes), name.unraw().to_string());
    let names: Vec<_> = call.arguments.iter().map(|it| &it.name).collect();
    let types = call.arguments.iter().map(|it| &it.ty);
    let method = quote_spanned! {at(name.span())=>
        fn #name #generics(&self, #(#names: #types),*) {
            ::core::ops::Deref::deref(self).__send(#text, &(#(#names,)*));
        }
    };
    let method = replace_self(method, &actor.ty);
    quote!(#attributes #[track_caller] #visibility #method)
}

fn endpoint(actor: &Actor, call: &Call) -> TokenStream {
    let Call { name, output, .. } = call;
    let span = at(name.span());
    let (private, text) = (private(actor, span), name.unraw().to_string());
    let names = call.arguments.iter().map(|it| &it.name);
    let (types, passed) = (call.arguments.iter().map(kept_type), call.arguments.iter().map(passed));
    let serve =
        Ident::new(if call.options.stream.is_some() { "serve_stream" } else { "serve" }, span);
    let endpoint = quote_spanned! {span=>
        #private::store::Endpoint {
            name: #text,
            submit: |actor, arguments| {
                #private::store::#serve::<Self, (#(#types,)*), #output>(actor, arguments, |actor, (#(#names,)*)| {
                    actor.#name(#(#passed),*)
                })
            },
        }
    };
    replace_self(endpoint, &actor.ty)
}
