//! What the syntax of a type tells about it.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Error, GenericArgument, Generics, Lifetime, ParenthesizedGenericArguments, PathArguments,
    PathSegment, Receiver, ReceiverKind, Result, TraitBound, Type, TypeFnPtr, TypeImplTrait,
    TypeReference,
};

use crate::tokens::identifiers;

/// `ty` without parentheses, or the invisible ones that `macro_rules!` puts around a `$type`.
pub(super) fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(paren) => bare(&paren.elem),
        _ => ty,
    }
}

pub(super) fn last_segment(ty: &Type) -> Option<&PathSegment> {
    let Type::Path(ty) = bare(ty) else { return None };
    ty.path.segments.last()
}

/// The `T` of a `&T` that is not `'static`.
pub(super) fn lent(ty: &Type) -> Option<&Type> {
    let Type::Reference(it) = bare(ty) else { return None };
    (it.mutability.is_none() && !it.lifetime.as_ref().is_some_and(is_static)).then_some(&it.elem)
}

/// The `T` of `Name<T>`.
pub(super) fn argument_of<'a>(ty: &'a Type, name: &str) -> Option<&'a Type> {
    let segment = last_segment(ty).filter(|segment| segment.ident == name)?;
    let PathArguments::AngleBracketed(arguments) = &segment.arguments else { return None };
    let GenericArgument::Type(item) = arguments.args.first()? else { return None };
    Some(item)
}

/// Whether `ty` is a type parameter of `generics`, or an associated type that depends on one.
pub(super) fn is_parameter_or_projection(ty: &Type, generics: &Generics) -> bool {
    let Type::Path(ty) = bare(ty) else { return false };
    let names = match ty.qself {
        Some(_) => identifiers(ty),
        None if ty.path.leading_colon.is_some() => return false,
        None => ty.path.segments.iter().take(1).map(|it| it.ident.clone()).collect(),
    };
    generics.type_params().any(|it| names.contains(&it.ident))
}

/// Tells `&mut self` from `&self`, and refuses every other receiver.
pub(super) fn is_exclusive(receiver: &Receiver) -> Result<bool> {
    let borrow = match &receiver.kind {
        ReceiverKind::Reference(_, lifetime, mutability) => Some((lifetime, mutability)),
        ReceiverKind::Typed(_, ty) => match bare(ty) {
            Type::Reference(it) if last_segment(&it.elem).is_some_and(|it| it.ident == "Self") => {
                Some((&it.lifetime, &it.mutability))
            }
            _ => None,
        },
        _ => None,
    };
    match borrow {
        Some((lifetime, mutability)) if !lifetime.as_ref().is_some_and(is_static) => {
            Ok(mutability.is_some())
        }
        _ => Err(Error::new_spanned(
            receiver,
            "the actor only lends its state: write `&self` or `&mut self`, \
             or move this method to an `impl` block without `#[actor]`",
        )),
    }
}

/// The first reference or lifetime that keeps `ty` from being `'static`.
pub(super) fn find_borrow(ty: &Type) -> Option<TokenStream> {
    struct Search(Option<TokenStream>);

    impl VisitMut for Search {
        fn visit_type_reference_mut(&mut self, reference: &mut TypeReference) {
            if reference.lifetime.as_ref().is_some_and(is_static) {
                self.visit_type_mut(&mut reference.elem);
            } else {
                self.0.get_or_insert_with(|| reference.to_token_stream());
            }
        }

        fn visit_lifetime_mut(&mut self, lifetime: &mut Lifetime) {
            if !is_static(lifetime) {
                self.0.get_or_insert_with(|| lifetime.to_token_stream());
            }
        }

        // `for<'a> Trait<'a>`, `Fn(&str)` and `fn(&str)` bind lifetimes of their own.
        fn visit_trait_bound_mut(&mut self, bound: &mut TraitBound) {
            if bound.lifetimes.is_none() {
                visit_mut::visit_trait_bound_mut(self, bound);
            }
        }

        fn visit_parenthesized_generic_arguments_mut(
            &mut self,
            _: &mut ParenthesizedGenericArguments,
        ) {
        }

        fn visit_type_fn_ptr_mut(&mut self, _: &mut TypeFnPtr) {}
    }

    // Searching a copy spares every build syn's `visit` feature.
    let mut search = Search(None);
    search.visit_type_mut(&mut ty.clone());
    search.0
}

/// The first `impl Trait` in `ty`.
pub(super) fn find_impl_trait(ty: &Type) -> Option<TypeImplTrait> {
    let mut first = None;
    each_impl_trait(&mut ty.clone(), &mut |it| _ = first.get_or_insert_with(|| it.clone()));
    first
}

/// Calls `visit` on each `impl Trait` in `ty`, the outer ones first.
pub(crate) fn each_impl_trait(ty: &mut Type, visit: &mut dyn FnMut(&mut TypeImplTrait)) {
    struct Each<'a>(&'a mut dyn FnMut(&mut TypeImplTrait));

    impl VisitMut for Each<'_> {
        fn visit_type_impl_trait_mut(&mut self, ty: &mut TypeImplTrait) {
            self.0(ty);
            visit_mut::visit_type_impl_trait_mut(self, ty);
        }
    }

    Each(visit).visit_type_mut(ty);
}

fn is_static(lifetime: &Lifetime) -> bool {
    lifetime.ident == "static"
}
