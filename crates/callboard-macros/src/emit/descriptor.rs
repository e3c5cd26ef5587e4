//! The constant that tells an actor how to run a call.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse_quote;

use super::{at, placed, private};
use crate::parse::{Actor, Call, Kind, unknown_group};

/// Such as `Counter.add`.
pub(super) fn full_name(actor: &Actor, call: &Call) -> String {
    format!("{}.{}", actor.name.unraw(), call.name.unraw())
}

/// The type that the runtime holds the state as.
pub(super) fn held(actor: &Actor, span: Span) -> TokenStream {
    let (private, this) = (private(actor, span), placed(actor.ty.to_token_stream(), span));
    match (actor.settings.local, actor.settings.stored) {
        (Some(_), _) => quote!(#private::Bound<#this>),
        (_, Some(_)) => quote!(#private::store::Held<#this>),
        _ => this,
    }
}

pub(super) fn of(actor: &Actor, call: &Call) -> TokenStream {
    let (krate, private) = (&actor.settings.krate, private(actor, Span::mixed_site()));
    let name = full_name(actor, call);
    let kind = match call.kind {
        _ if actor.settings.stored.is_some() => quote!(Async),
        Kind::Plain => quote!(Plain),
        Kind::Async => quote!(Async),
        Kind::Blocking => quote!(Blocking),
    };
    let options = &call.options;
    let cooperative = options.cooperative.is_some();
    let shielded = options.shielded.is_some();
    let retry = options.retry.is_some();
    let priority = options.priority.clone().unwrap_or_else(|| format_ident!("Normal"));
    let lane = match &options.group {
        _ if call.exclusive => quote!(::core::option::Option::None),
        _ if options.snapshot.is_some() => {
            quote!(::core::option::Option::Some(#private::Spec::SNAPSHOT_LANE))
        }
        Some(group) => quote!(<Self as #krate::__private::LocalActor>::__SPEC.lane_of(#group)),
        None => quote!(::core::option::Option::Some(#private::Spec::DEFAULT_LANE)),
    };
    // One span for the whole block, so that a state that is not `Sync` gives one error.
    let parallel = actor.first_parallel_call().filter(|_| !call.exclusive);
    let share = parallel.map_or(quote!(None), |first| {
        let span = at(first.receiver);
        let (private, held) = (super::private(actor, span), held(actor, span));
        quote_spanned!(span=> Some(#private::check::share::<#held>))
    });
    let save = options.atomic.map_or(quote!(None), |atomic| {
        let (private, held) = (super::private(actor, at(atomic)), held(actor, at(atomic)));
        quote_spanned!(at(atomic)=> Some(#private::check::save::<#held>))
    });
    let output = if options.stream.is_some() { &parse_quote!(()) } else { &call.output };
    quote! {
        const { #private::Method {
            name: #name,
            kind: #private::Kind::#kind,
            cooperative: #cooperative,
            shielded: #shielded,
            retry: #retry,
            priority: #krate::__private::Priority::#priority,
            lane: #lane,
            share: ::core::option::Option::#share,
            save: ::core::option::Option::#save,
            inspect_err: #private::inspect_err!(#output),
        } }
    }
}

/// A number for what every block of an actor must say alike.
pub(super) fn reach(actor: &Actor) -> u8 {
    let settings = &actor.settings;
    [settings.stored, settings.remote, settings.local]
        .iter()
        .fold(0, |bits, it| 2 * bits + u8::from(it.is_some()))
}

/// A constant block that fails unless a further block agrees with the primary one.
pub(super) fn agreement(actor: &Actor) -> TokenStream {
    let (krate, ty, reach) = (&actor.settings.krate, &actor.ty, reach(actor));
    let message = "if one block of an actor says `local`, `remote` or `stored`, every block must";
    let groups = actor.calls.iter().filter_map(|call| call.options.group.as_ref()).map(|group| {
        let message = unknown_group(&group.value());
        quote_spanned! {at(group.span())=>
            ::core::assert!(<#ty as #krate::__private::LocalActor>::__SPEC.lane_of(#group).is_some(), "{}", #message);
        }
    });
    quote_spanned! {at(actor.name.span())=> {
        ::core::assert!(<#ty as #krate::__private::LocalActor>::__REACH == #reach, #message);
        #(#groups)*
    }}
}
