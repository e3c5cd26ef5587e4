//! What `#[actor(remote)]` adds: a way out of one node for each call, and a way into another.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};

use super::call::{kept_type, passed};
use super::descriptor::full_name;
use super::{at, private};
use crate::parse::{Actor, Call, Role};
use crate::tokens::replace_self;

/// The statement that sends the call away if the actor is on another node.
pub(super) fn detour(
    actor: &Actor,
    call: &Call,
    target: &TokenStream,
    descriptor: &TokenStream,
) -> TokenStream {
    let span = at(call.name.span());
    let private = private(actor, span);
    let output = &call.output;
    let names = call.arguments.iter().map(|it| &it.name);
    let (cluster, streams) = (quote!(#private::cluster), call.options.stream.is_some());
    let send = if call.options.local.is_some() {
        let refuse = Ident::new(if streams { "refuse_stream" } else { "refuse_call" }, span);
        quote_spanned! {span=>
            let _ = wire;
            return #cluster::#refuse::<_, #output>(#target, &#descriptor);
        }
    } else {
        let send = Ident::new(if streams { "call_stream" } else { "call" }, span);
        quote_spanned! {span=>
            let arguments = (#(#names,)*);
            return #cluster::#send::<_, #output, _>(#target, wire, &#descriptor, &arguments);
        }
    };
    quote_spanned! {span=>
        #private::if_cluster!({
            if let ::core::option::Option::Some(wire) = #cluster::wire(#target) {
                #send
            }
        } else {});
    }
}

/// The endpoints, and serde's traits for the `reference` type. `remote` is where that was written.
pub(super) fn items(actor: &Actor, reference: &TokenStream, remote: Span) -> TokenStream {
    let (ty, private) = (&actor.ty, private(actor, Span::mixed_site()));
    let (cluster, serde) = (quote!(#private::cluster), quote!(#private::cluster::serde));
    let calls =
        actor.calls.iter().filter(|call| call.mistake.is_none() && call.options.local.is_none());
    let endpoints = calls.map(|call| endpoint(actor, call));
    let name = actor.settings.name.iter();
    let message = "`remote` needs the feature `cluster`: add it to `callboard` in Cargo.toml";
    let missing = syn::Error::new(remote, message).into_compile_error();
    let endpoints = quote!(&[#(#endpoints),*]);
    if !matches!(actor.role, Role::Primary) {
        return quote! {
            #private::if_cluster! {{
                #cluster::inventory::submit! {
                    #cluster::Further { actor: ::core::any::TypeId::of::<#ty>, endpoints: #endpoints }
                }
            } else {}}
        };
    }
    quote_spanned! {Span::mixed_site()=>
        #private::if_cluster! {{
            #[automatically_derived]
            #[allow(deprecated)]
            impl #cluster::RemoteActor for #ty {
                fn __endpoints() -> &'static [#cluster::Endpoint] {
                    static ALL: ::std::sync::OnceLock<::std::vec::Vec<#cluster::Endpoint>> =
                        ::std::sync::OnceLock::new();
                    ALL.get_or_init(|| #cluster::Further::after::<Self>(#endpoints))
                }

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
    let (types, passed) = (call.arguments.iter().map(kept_type), call.arguments.iter().map(passed));
    let accept =
        Ident::new(if call.options.stream.is_some() { "accept_stream" } else { "accept" }, span);
    let endpoint = quote_spanned! {span=>
        #private::cluster::Endpoint {
            name: #full_name,
            serve: |call| {
                call.#accept::<Self, (#(#types,)*), #output, _>(|actor, (#(#names,)*)| {
                    actor.#name(#(#passed),*)
                })
            },
        }
    };
    replace_self(endpoint, &actor.ty)
}
