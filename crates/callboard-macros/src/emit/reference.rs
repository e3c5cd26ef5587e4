//! The reference type and its standard traits.
//!
//! For `impl<T> Store<T>` it is `pub struct StoreRef<T, A = Store<T>>`. A macro cannot see how
//! visible the actor is. With the actor as a parameter, the struct can always be `pub`, and each
//! use of it is exactly as visible as the actor. The struct has no bounds, so naming it takes none.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{ConstParam, GenericParam, Type};

use crate::parse::{Actor, Role};
use crate::tokens::identifiers;

pub(super) struct Reference<'a> {
    actor: &'a Actor,
    name: Ident,
    /// The block's parameters that the actor's type mentions, in the order that it does.
    parameters: Vec<(&'a Ident, Option<&'a ConstParam>)>,
    /// The last parameter, which stands for the actor.
    state: Ident,
}

impl<'a> Reference<'a> {
    pub(super) fn new(actor: &'a Actor) -> Self {
        let mentioned = identifiers(&actor.ty);
        let position = |name: &Ident| mentioned.iter().position(|it| it == name);
        let mut parameters: Vec<_> = (actor.generics.params.iter())
            .filter_map(|parameter| match parameter {
                GenericParam::Type(it) => Some((&it.ident, None)),
                GenericParam::Const(it) => Some((&it.ident, Some(it))),
                GenericParam::Lifetime(_) => None,
            })
            .filter(|(name, _)| position(name).is_some())
            .collect();
        parameters.sort_by_key(|(name, _)| position(name));

        let mut state = format_ident!("A");
        while mentioned.contains(&state) {
            state = format_ident!("{state}_");
        }
        Self { actor, name: format_ident!("{}Ref", actor.name), parameters, state }
    }

    /// The type of a reference to this actor.
    pub(super) fn ty(&self) -> TokenStream {
        let Self { name, actor: Actor { ty, role, .. }, .. } = self;
        let arguments = self.parameters.iter().map(|(name, _)| name);
        // A further block finds it by the path that it finds the actor by.
        let module = match ty {
            Type::Path(it) if !matches!(role, Role::Primary) => {
                let modules = it.path.segments.iter().take(it.path.segments.len() - 1);
                let root = it.path.leading_colon;
                quote!(#root #(#modules::)*)
            }
            _ => quote!(),
        };
        quote!(#module #name<#(#arguments,)* #ty>)
    }

    pub(super) fn definition(&self) -> TokenStream {
        let Self { name, state, actor: Actor { ty, settings, .. }, .. } = self;
        let krate = &settings.krate;
        let inner = quote!(#krate::ActorRef<#state>);

        let declared = self.parameters.iter().map(|(name, constant)| {
            if let Some(ConstParam { ty, .. }) = constant {
                quote!(const #name: #ty)
            } else {
                quote!(#name: ?::core::marker::Sized)
            }
        });
        let declared = quote!(#(#declared,)* #state);
        let arguments = self.parameters.iter().map(|(name, _)| name);
        let this = quote!(#name<#(#arguments,)* #state>);
        let types = self.parameters.iter().filter(|(_, it)| it.is_none()).map(|(name, _)| name);
        let marker = quote!(::core::marker::PhantomData);
        let standard = standard_traits(&declared, &this, &inner);

        let docs = format!(
            "A reference to a running `{}` actor.\n\n\
             Each method submits a call at once, and returns its handle. Clones refer to the same \
             actor. Through `ActorRef`, a reference can also stop the actor or wait for it.",
            self.actor.name.unraw()
        );
        quote_spanned! {Span::mixed_site()=>
            #[doc = #docs]
            #[must_use = "an actor stops when its last reference is dropped"]
            pub struct #name<#declared = #ty>(#inner, #marker<fn(#(&#types),*)>);

            #[automatically_derived]
            impl<#declared> ::core::convert::From<#inner> for #this {
                #[inline]
                fn from(actor: #inner) -> Self {
                    Self(actor, #marker)
                }
            }

            #[automatically_derived]
            impl<#declared> #krate::__private::Reference for #this {
                type Actor = #state;

                fn actor_ref(&self) -> &#inner {
                    &self.0
                }
            }

            #standard
        }
    }
}

/// For a reference type `this`, whose fields are its `inner` reference and a marker.
pub(super) fn standard_traits(
    declared: &TokenStream,
    this: &TokenStream,
    inner: &TokenStream,
) -> TokenStream {
    quote_spanned! {Span::mixed_site()=>
        #[automatically_derived]
        impl<#declared> ::core::ops::Deref for #this {
            type Target = #inner;

            #[inline]
            fn deref(&self) -> &#inner {
                &self.0
            }
        }

        #[automatically_derived]
        impl<#declared> ::core::clone::Clone for #this {
            #[inline]
            fn clone(&self) -> Self {
                Self(::core::clone::Clone::clone(&self.0), ::core::marker::PhantomData)
            }
        }

        #[automatically_derived]
        impl<#declared> ::core::fmt::Debug for #this {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                ::core::fmt::Debug::fmt(&self.0, f)
            }
        }

        #[automatically_derived]
        impl<#declared> ::core::cmp::PartialEq for #this {
            #[inline]
            fn eq(&self, other: &Self) -> ::core::primitive::bool {
                self.0 == other.0
            }
        }

        #[automatically_derived]
        impl<#declared> ::core::cmp::Eq for #this {}

        #[automatically_derived]
        impl<#declared> ::core::hash::Hash for #this {
            #[inline]
            fn hash<__H: ::core::hash::Hasher>(&self, hasher: &mut __H) {
                ::core::hash::Hash::hash(&self.0, hasher);
            }
        }
    }
}
