//! The bounds that generic actors and calls need, added so that users need not write them.
//!
//! Types without parameters get none: they are checked where they are written.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Generics, Type, TypeParam, TypeParamBound, parse_quote};

use crate::parse::{Actor, Call, Kind, Role, each_impl_trait};
use crate::tokens::identifiers;

pub(super) fn of_actor(actor: &Actor) -> Generics {
    let (krate, is_local) = (&actor.settings.krate, actor.settings.local.is_some());
    let send = (!is_local).then(|| quote!(::core::marker::Send+));
    let mut generics = with_parameters(&actor.generics, &quote!(#send 'static));
    if actor.generics.type_params().next().is_some() && !is_local {
        // `Sync` is asked of the state and not of its parameters, which may be inside a `Mutex`.
        let sync = actor.first_parallel_call().map(|_| quote!(+ ::core::marker::Sync));
        require(&mut generics, &actor.ty, &quote!(::core::marker::Send #sync));
    }
    if !actor.generics.params.is_empty() && !matches!(actor.role, Role::Primary) {
        require(&mut generics, &actor.ty, &quote!(#krate::__private::LocalActor));
    }
    generics
}

/// The generics of the reference's method, and the types of its arguments.
pub(super) fn of_call(actor: &Actor, call: &Call) -> (Generics, Vec<Type>) {
    let mut generics = with_sendable_parameters(&call.generics);
    let parameters: Vec<_> =
        actor.generics.type_params().chain(call.generics.type_params()).collect();
    let generic_actor = actor.generics.type_params().next().is_some();
    let is_generic = |ty: &Type| {
        identifiers(ty).iter().any(|name| {
            parameters.iter().any(|it| it.ident == *name) || (generic_actor && name == "Self")
        })
    };

    // `T: Send` does not make `Arc<T>` or `T::Item` so.
    let mut needs: Vec<TypeParamBound> = vec![parse_quote!(::core::marker::Send)];
    if is_generic(&call.output) && call.mistake.is_none() {
        require(&mut generics, &call.output, &quote!(#(#needs)+*));
    }
    if call.options.atomic.is_some() && generic_actor {
        require(&mut generics, &actor.ty, &quote!(::core::clone::Clone));
    }
    if call.options.retry.is_some() {
        needs.push(parse_quote!(::core::clone::Clone));
    }
    let mut types: Vec<_> = call.arguments.iter().map(|it| it.ty.clone()).collect();
    for (ty, argument) in types.iter_mut().zip(&call.arguments).filter(|_| call.mistake.is_none()) {
        let mut nameable = true;
        each_impl_trait(ty, &mut |it| {
            nameable = false;
            it.bounds.extend(needs.iter().cloned());
            it.bounds.push(parse_quote!('static));
        });
        match argument.borrowed() {
            _ if !(nameable && is_generic(ty)) => {}
            Some(it) => {
                let sync = (call.kind == Kind::Async).then(|| quote!(+ ::core::marker::Sync));
                let copyable = quote!(::std::borrow::ToOwned<Owned: #(#needs)+* + 'static> #sync);
                require(&mut generics, it.target, &copyable);
            }
            None => require(&mut generics, ty, &quote!(#(#needs)+*)),
        }
    }
    (generics, types)
}

pub(super) fn with_sendable_parameters(original: &Generics) -> Generics {
    with_parameters(original, &quote!(::core::marker::Send + 'static))
}

fn with_parameters(original: &Generics, needs: &TokenStream) -> Generics {
    let mut generics = original.clone();
    // Clippy objects to a parameter with bounds in two places, so all move to the `where` clause.
    generics.type_params_mut().for_each(|parameter| parameter.bounds.clear());
    for TypeParam { ident, bounds, .. } in original.type_params() {
        require(&mut generics, ident, &quote!(#needs + #bounds));
    }
    generics
}

fn require(generics: &mut Generics, ty: &dyn ToTokens, bounds: &TokenStream) {
    generics.make_where_clause().predicates.push(parse_quote!(#ty: #bounds));
}
