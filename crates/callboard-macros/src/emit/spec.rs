//! The hidden items of `impl LocalActor`: the limits, the hooks, and how the state is held.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::Expr;
use syn::ext::IdentExt;
use syn::spanned::Spanned;

use super::descriptor::{held, reach};
use super::{at, private};
use crate::parse::{Actor, Hook, Kind, ZERO_LIMIT};

pub(super) fn items(actor: &Actor) -> TokenStream {
    let private = private(actor, Span::mixed_site());
    let name = actor.name.unraw().to_string();
    let blocks = actor.calls.iter().any(|call| call.kind == Kind::Blocking && !call.exclusive);
    let default = blocks.then(|| quote!(#private::Spec::BLOCKING_LIMIT));
    let limit = actor.settings.max_concurrency.as_ref().map(checked).or(default);
    let limit = limit.map_or(quote!(None), |limit| quote!(Some(#limit)));
    let names = actor.settings.groups.iter().map(|group| &group.name);
    let limits = actor.settings.groups.iter().map(|group| checked(&group.limit));
    let (overlaps, reach) = (actor.first_parallel_call().is_some(), reach(actor));
    let on_start = hook(actor, actor.on_start.as_ref(), &quote!());
    let reason = format_ident!("reason", span = Span::mixed_site());
    let on_stop = hook(actor, actor.on_stop.as_ref(), &quote!(#reason));

    let span = at(actor.name.span());
    let this = quote_spanned!(span=> self);
    let state = match (actor.settings.local, actor.settings.stored) {
        (Some(_), _) => quote!(#private::Bound::new(#this)),
        (_, Some(_)) => quote!(#private::store::Held::new(#this)),
        _ => this,
    };
    let state = quote_spanned!(span=> state(#state));
    quote_spanned! {Span::mixed_site()=>
        const __SPEC: &'static #private::Spec = &#private::Spec {
            name: #name,
            limit: ::core::option::Option::#limit,
            groups: &[#(#private::Group { name: #names, limit: #limits }),*],
            overlaps: #overlaps,
            on_start: #on_start,
            on_stop: #on_stop,
        };

        const __REACH: ::core::primitive::u8 = #reach;

        fn __into_state(self) -> #private::State {
            #private::check::#state
        }
    }
}

fn checked(limit: &Expr) -> TokenStream {
    quote_spanned!(at(limit.span())=> const {
        let limit: ::core::primitive::usize = #limit;
        ::core::assert!(limit > 0, #ZERO_LIMIT);
        limit
    })
}

/// `parameter` is what the runtime passes after the state.
fn hook(actor: &Actor, hook: Option<&Hook>, parameter: &TokenStream) -> TokenStream {
    let Some(Hook { name, is_async, reason }) = hook else {
        return quote!(::core::option::Option::None);
    };
    let span = at(name.span());
    let private = private(actor, span);
    let reason = reason.map(|place| format_ident!("reason", span = at(place)));
    let invoke = quote_spanned!(span=> Self::#name(state, #reason));
    let future = if *is_async { invoke } else { quote_spanned!(span=> async move { #invoke }) };
    let held = held(actor, span);
    // Such a state only stands in for one on another node.
    let skip = actor.settings.stored.map(|_| {
        quote_spanned!(span=> if #private::store::Held::is_away(state) { return #private::hook(async {}); })
    });
    let sendable = if actor.settings.local.is_some() {
        quote_spanned!(span=> #private::Bound::new)
    } else {
        quote_spanned!(span=> #private::check::future)
    };
    quote_spanned! {span=>
        ::core::option::Option::Some(|state, #parameter| {
            let state = state.exclusive::<#held>();
            #skip
            #private::hook(#sendable(#future))
        })
    }
}
