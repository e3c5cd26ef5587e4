//! One method of the reference: it moves its arguments into a closure, and submits that.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{GenericParam, parse_quote};

use super::{at, bounds, carried, private, remote};
use crate::parse::{Actor, Argument, Call, Kind};
use crate::tokens::replace_self;

pub(super) fn method(actor: &Actor, call: &Call) -> TokenStream {
    let Call { visibility, name, output, .. } = call;
    let krate = &actor.settings.krate;
    let attributes = carried(&call.attributes);
    let (generics, types) = bounds::of_call(actor, call);
    let where_clause = &generics.where_clause;
    let names = call.arguments.iter().map(|it| &it.name);
    let handle =
        if call.options.stream.is_some() { quote!(TaskStream) } else { quote!(TaskHandle) };

    // An error in place of the body leaves the method there for its callers.
    let body =
        call.mistake.as_ref().map_or_else(|| body(actor, call), syn::Error::to_compile_error);
    let method = quote_spanned! {at(name.span())=>
        fn #name #generics(&self, #(#names: #types),*) -> #krate::#handle<#output> #where_clause {
            #body
        }
    };
    let method = replace_self(method, &actor.ty);
    quote!(#attributes #visibility #method)
}

/// One mistake gives one error because the checks come first, and because each bound on the
/// result is asked of `#returned`, so that its failures share a span.
fn body(actor: &Actor, call: &Call) -> TokenStream {
    let span = at(call.name.span());
    let private = private(actor, span);
    let output = &call.output;
    let streams = call.options.stream.is_some();
    let returned = if streams { quote!(()) } else { quote!(#output) };

    let retry = call.options.retry.is_some();
    let check = if retry { "retry_argument" } else { "argument" };
    let checks = call.arguments.iter().map(|Argument { name, .. }| {
        let check = Ident::new(check, span);
        quote_spanned!(at(name.span())=> #private::check::#check(&#name);)
    });

    let descriptor = descriptor(actor, call);
    let run = run(actor, call, &returned);
    let entry = Ident::new(if retry { "call_retry" } else { "call" }, span);
    let mut submit = quote_spanned! {span=>
        #private::#entry::<_, #returned, _>(&self.0, || &#descriptor, move |state| #run)
    };
    if streams {
        submit = quote_spanned!(span=> #private::stream::<#output>(move |emitter| #submit));
    }
    let detour = actor.settings.remote.map(|_| remote::detour(actor, call, &descriptor));
    quote_spanned! {span=>
        #(#checks)*
        #private::check::output::<#output>();
        #detour
        #submit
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
    let names = call.arguments.iter().map(|it| &it.name);
    let emitter = call.options.stream.map(|_| format_ident!("emitter", span = span));
    let invoke = quote_spanned! {span=>
        Self::#name::<#(#parameters),*>(state.access().#access::<Self>(), #(#names,)* #emitter)
    };
    if call.kind == Kind::Async {
        quote_spanned! {span=> {
            let mut state = state.into_loan();
            #private::check::later::<#returned, _>(async move { #private::check::future(#invoke).await })
        }}
    } else {
        quote_spanned!(span=> #private::check::now::<#returned>(#invoke))
    }
}

/// Such as `Counter.add`.
pub(super) fn full_name(actor: &Actor, call: &Call) -> String {
    format!("{}.{}", actor.name.unraw(), call.name.unraw())
}

/// The constant that tells the actor how to run the call.
fn descriptor(actor: &Actor, call: &Call) -> TokenStream {
    let private = private(actor, Span::mixed_site());
    let name = full_name(actor, call);
    let kind = match call.kind {
        Kind::Plain => quote!(Plain),
        Kind::Async => quote!(Async),
        Kind::Blocking => quote!(Blocking),
    };
    let cooperative = call.options.cooperative.is_some();
    let shielded = call.options.shielded.is_some();
    let retry = call.options.retry.is_some();
    let lane = if call.exclusive || actor.first_parallel_call().is_none() {
        quote!(None)
    } else {
        let group = call.options.group.as_ref().map(syn::LitStr::value);
        let index = actor.settings.groups.iter().position(|it| Some(&it.name) == group.as_ref());
        let lane = index.map_or(0, |index| index + 1);
        quote!(Some(#lane))
    };
    let save = call.options.atomic.map_or(quote!(None), |atomic| {
        let private = super::private(actor, at(atomic));
        quote_spanned!(at(atomic)=> Some(#private::check::save::<Self>))
    });
    let output = if call.options.stream.is_some() { &parse_quote!(()) } else { &call.output };
    quote! {
        const { #private::Method {
            name: #name,
            kind: #private::Kind::#kind,
            cooperative: #cooperative,
            shielded: #shielded,
            retry: #retry,
            lane: ::core::option::Option::#lane,
            save: ::core::option::Option::#save,
            inspect_err: #private::inspect_err!(#output),
        } }
    }
}
