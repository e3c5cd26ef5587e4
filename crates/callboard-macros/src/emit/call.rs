//! One method of the reference: it moves its arguments into a closure, and submits that.

use proc_macro2::{Ident, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Error, GenericParam};

use super::{at, bounds, carried, descriptor, private, remote, stored};
use crate::parse::{Actor, Argument, Borrowed, Call, Kind, Role};
use crate::tokens::replace_self;

pub(super) fn method(actor: &Actor, call: &Call) -> TokenStream {
    let Call { visibility, name, .. } = call;
    let attributes = carried(&call.attributes);
    let (generics, types) = bounds::of_call(actor, call);
    let where_clause = &generics.where_clause;
    let names = call.arguments.iter().map(|it| &it.name);
    let (handle, span) = (handle(&actor.settings.krate, call), at(name.span()));
    let body = body(actor, call, &quote_spanned!(span=> ::core::ops::Deref::deref(self)));
    let method = quote_spanned! {span=>
        fn #name #generics(&self, #(#names: #types),*) -> #handle #where_clause {
            #body
        }
    };
    let method = replace_self(method, &actor.ty);
    quote!(#attributes #visibility #method)
}

/// The type that a caller gets.
pub(super) fn handle(krate: &TokenStream, call: &Call) -> TokenStream {
    let handle =
        if call.options.stream.is_some() { quote!(TaskStream) } else { quote!(TaskHandle) };
    let output = &call.output;
    quote_spanned!(at(call.name.span())=> #krate::#handle<#output>)
}

/// Submits the call to `target`, which is an `&ActorRef`. An error in its place leaves the method
/// there for its callers.
pub(super) fn body(actor: &Actor, call: &Call, target: &TokenStream) -> TokenStream {
    call.mistake.as_ref().map_or_else(|| submit(actor, call, target), Error::to_compile_error)
}

/// One mistake gives one error because the checks come first, and because each bound on the
/// result is asked of `#returned`, so that its failures share a span.
fn submit(actor: &Actor, call: &Call, target: &TokenStream) -> TokenStream {
    let span = at(call.name.span());
    let private = private(actor, span);
    let output = &call.output;
    let streams = call.options.stream.is_some();
    let returned = if streams { quote!(()) } else { quote!(#output) };

    let retry = call.options.retry.is_some();
    let check = Ident::new(if retry { "retry_argument" } else { "argument" }, span);
    let checks = call.arguments.iter().map(|argument| {
        let (name, copy) = (&argument.name, copy(actor, argument));
        quote_spanned!(at(name.span())=> #copy #private::check::#check(&#name);)
    });
    let is_further = !matches!(actor.role, Role::Primary);
    let agreement = (is_further && !actor.generics.params.is_empty()).then(|| {
        let checks = descriptor::agreement(actor);
        quote!(const #checks;)
    });

    let descriptor = descriptor::of(actor, call);
    let run = run(actor, call, &returned);
    let entry = Ident::new(if retry { "call_retry" } else { "call" }, span);
    let mut submit = quote_spanned! {span=>
        #private::#entry::<_, #returned, _>(#target, || &#descriptor, move |state| #run)
    };
    if streams {
        submit = quote_spanned!(span=> #private::stream::<#output>(move |emitter| #submit));
    }
    let detour = actor.settings.remote.map(|_| remote::detour(actor, call, target, &descriptor));
    quote_spanned! {span=>
        #agreement
        #(#checks)*
        #private::check::output::<#output>();
        #detour
        #submit
    }
}

/// The statement that shadows a borrowed argument with its copy.
fn copy(actor: &Actor, argument: &Argument) -> Option<TokenStream> {
    let (Borrowed { target, is_optional }, name) = (argument.borrowed()?, &argument.name);
    let span = at(name.span());
    let private = private(actor, span);
    let copy = quote_spanned!(span=> #private::check::copy::<#target, _>);
    let copy = if is_optional {
        quote!(::core::option::Option::map(#name, #copy))
    } else {
        quote!(#copy(#name))
    };
    Some(quote_spanned!(span=> let #name = #copy;))
}

/// The type that the call keeps an argument as.
pub(super) fn kept_type(argument: &Argument) -> TokenStream {
    let Some(Borrowed { target, is_optional }) = argument.borrowed() else {
        let ty = &argument.ty;
        return quote!(#ty);
    };
    let owned = quote!(<#target as ::std::borrow::ToOwned>::Owned);
    if is_optional { quote!(::core::option::Option<#owned>) } else { owned }
}

/// The expression that passes what is kept of an argument to the method.
pub(super) fn passed(argument: &Argument) -> TokenStream {
    let name = &argument.name;
    let Some(Borrowed { target, is_optional }) = argument.borrowed() else { return quote!(#name) };
    let (span, lend) = (at(name.span()), quote!(::core::borrow::Borrow::<#target>::borrow));
    if is_optional {
        quote_spanned!(span=> #name.as_ref().map(#lend))
    } else {
        quote_spanned!(span=> #lend(&#name))
    }
}

/// The expression that runs the user's method, given `state`.
fn run(actor: &Actor, call: &Call, returned: &TokenStream) -> TokenStream {
    let Call { name, .. } = call;
    let span = at(name.span());
    let private = private(actor, span);

    let parameters = call.generics.params.iter().filter_map(|parameter| match parameter {
        GenericParam::Type(it) => Some(&it.ident),
        GenericParam::Const(it) => Some(&it.ident),
        GenericParam::Lifetime(_) => None,
    });
    let access = if call.exclusive { quote!(exclusive) } else { quote!(shared) };
    let (held, arguments) = (descriptor::held(actor, span), call.arguments.iter().map(passed));
    let emitter = call.options.stream.map(|_| format_ident!("emitter", span = span));
    let owner = if let Role::Interface(path) = &actor.role {
        quote_spanned!(span=> <Self as #path>)
    } else {
        quote_spanned!(span=> Self)
    };
    let borrowed = quote_spanned!(span=> state.access().#access::<#held>());
    let is_stored = actor.settings.stored.is_some();
    let receiver = if is_stored { &quote_spanned!(span=> held) } else { &borrowed };
    let invoke = quote_spanned!(span=> #owner::#name::<#(#parameters),*>(#receiver, #(#arguments,)* #emitter));
    let end = |value: TokenStream| match &call.ending {
        Some(ending) => {
            let private = super::private(actor, at(ending.span()));
            quote_spanned!(at(ending.span())=> #private::end_stream::<#ending>(#value))
        }
        None => value,
    };
    if call.kind != Kind::Async && !is_stored {
        let value = end(invoke);
        return quote_spanned!(span=> #private::check::now::<#returned>(#value));
    }
    // As locals, they are dropped before the state is given back.
    let copies: Vec<_> =
        call.arguments.iter().filter(|it| it.borrowed().is_some()).map(|it| &it.name).collect();
    let copies = quote_spanned!(span=> #(let #copies = #copies;)*);
    let future = if is_stored {
        let wait = (call.kind == Kind::Async).then(|| quote_spanned!(span=> .await));
        let body = stored::around(actor, call, returned, &end(quote!(#invoke #wait)));
        quote_spanned!(span=> #private::check::future(async move { #copies let held = #borrowed; #body }))
    } else if actor.settings.local.is_some() {
        let value = end(quote_spanned!(span=> #invoke.await));
        quote_spanned!(span=> #private::Bound::new(async move { #copies #value }))
    } else {
        let value = end(quote_spanned!(span=> #private::check::future(#invoke).await));
        quote_spanned!(span=> async move { #copies #value })
    };
    quote_spanned! {span=> {
        let mut state = state.into_loan();
        #private::check::later::<#returned, _>(#future)
    }}
}
