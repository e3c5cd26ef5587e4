//! `#[actor(implements = ..)]`: the reference implements a trait that is under `async-trait`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::Path;

use super::{at, bounds, private};
use crate::parse::{Actor, Call};
use crate::tokens::replace_self;

pub(super) fn to_calls(actor: &Actor, path: &Path, reference: &TokenStream) -> TokenStream {
    let mut generics = bounds::of_actor(actor);
    let calls = || actor.calls.iter().filter(|call| call.options.stream.is_none());
    // A trait's method cannot ask for more than the trait does, but its `impl` can.
    for call in calls().filter(|call| call.generics.params.is_empty()) {
        let needs = bounds::of_call(actor, call).0.where_clause;
        generics
            .make_where_clause()
            .predicates
            .extend(needs.into_iter().flat_map(|it| it.predicates));
    }
    let (parameters, _, where_clause) = generics.split_for_impl();
    let methods = calls().map(|call| {
        let Call { name, output, generics, .. } = call;
        let (span, where_clause) = (at(name.span()), &generics.where_clause);
        let private = private(actor, span);
        let names: Vec<_> = call.arguments.iter().map(|it| &it.name).collect();
        let types = call.arguments.iter().map(|it| &it.ty);
        quote_spanned! {span=>
            async fn #name #generics(&self, #(#names: #types),*) -> #output #where_clause {
                #[allow(unused_imports)]
                use #private::errors::OrPanic as _;
                let call = <#reference>::#name(self, #(#names),*).cancel_on_drop();
                <#private::errors::Returns<#output>>::unwrap(call.await)
            }
        }
    });
    let block = quote!(impl #parameters #path for #reference #where_clause { #(#methods)* });
    let block = replace_self(block, &actor.ty);
    quote!(#[::async_trait::async_trait] #block)
}
