//! What `#[actor(remote)]` adds: a way out of one node for each call, and a way into another.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};

use super::call::full_name;
use super::{at, private};
use crate::parse::{Actor, Call};
use crate::tokens::replace_self;

/// The statement that sends the call away if the actor is on another node.
pub(super) fn detour(actor: &Actor, call: &Call, descriptor: &TokenStream) -> TokenStream {
    let span = at(call.name.span());
    let private = private(actor, span);
    let output = &call.output;
    let names = call.arguments.iter().map(|it| &it.name);
    quote_spanned! {span=>
        #private::if_cluster!({
            if let ::core::option::Option::Some(wire) = #private::cluster::wire(&self.0) {
                let arguments = (#(#names,)*);
                return #private::cluster::call::<_, #output, _>(
                    &self.0, wire, &#descriptor, &arguments,
                );
            }
        } else {});
    }
}

/// The endpoints, and serde's traits for the `reference` type. `remote` is where that was written.
pub(super) fn items(actor: &Actor, reference: &TokenStream, remote: Span) -> TokenStream {
    let (ty, private) = (&actor.ty, private(actor, Span::mixed_site()));
    let (cluster, serde) = (quote!(#private::cluster), quote!(#private::cluster::serde));
    let calls = actor.calls.iter().filter(|call| call.mistake.is_none());
    let endpoints = calls.map(|call| endpoint(actor, call));
    let name = actor.settings.name.iter();
    let message = "`remote` needs the feature `cluster`: add it to `callboard` in Cargo.toml";
    let missing = syn::Error::new(remote, message).into_compile_error();
    quote_spanned! {Span::mixed_site()=>
        #private::if_cluster! {{
            #[automatically_derived]
            #[allow(deprecated)]
            impl #cluster::RemoteActor for #ty {
                const __ENDPOINTS: &'static [#cluster::Endpoint] = &[#(#endpoints),*];
                #(const __NAME: ::core::option::Option<&'static str> = ::core::option::Option::Some(#name);)*
            }

            #cluster::inventory::submit!(#cluster::Linked(::core::any::type_name::<#ty>));

            #[automatically_derived]
            impl #serde::Serialize for #reference {
                fn serialize<__S: #serde::Serializer>(
                    &self,
                    serializer: __S,
                ) -> ::core::result::Result<__S::Ok, __S::Error> {
                    #cluster::write_reference(&self.0, serializer)
                }
            }

            #[automatically_derived]
            impl<'de> #serde::Deserialize<'de> for #reference {
                fn deserialize<__D: #serde::Deserializer<'de>>(
                    deserializer: __D,
                ) -> ::core::result::Result<Self, __D::Error> {
                    #cluster::read_reference::<#ty, __D>(deserializer)
                }
            }
        } else {
            #missing
        }}
    }
}

fn endpoint(actor: &Actor, call: &Call) -> TokenStream {
    let Call { name, output, .. } = call;
    let span = at(name.span());
    let (private, full_name) = (private(actor, span), full_name(actor, call));
    let names: Vec<_> = call.arguments.iter().map(|it| &it.name).collect();
    let types = call.arguments.iter().map(|it| &it.ty);
    let endpoint = quote_spanned! {span=>
        #private::cluster::Endpoint {
            name: #full_name,
            serve: |call| {
                call.accept::<Self, (#(#types,)*), #output, _>(|actor, (#(#names,)*)| {
                    actor.#name(#(#names),*)
                })
            },
        }
    };
    replace_self(endpoint, &actor.ty)
}
