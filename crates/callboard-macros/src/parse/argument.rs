//! An argument of a call, and how the call comes to own it.

use proc_macro2::Span;
use quote::format_ident;
use syn::spanned::Spanned;
use syn::{Error, FnArg, Ident, Pat, PatType, Result, Signature, Type};

use super::types;

pub(crate) struct Argument {
    pub(crate) name: Ident,
    pub(crate) ty: Type,
}

/// An argument that is copied when the call is submitted, and lent to the method from that copy.
pub(crate) struct Borrowed<'a> {
    /// The `T` of `&T`.
    pub(crate) target: &'a Type,
    /// Whether it is an `Option<&T>`.
    pub(crate) is_optional: bool,
}

impl Argument {
    pub(super) fn all(signature: &Signature) -> Vec<Self> {
        let typed = signature.inputs.iter().filter_map(|input| match input {
            FnArg::Typed(PatType { pat, ty, .. }) => Some((&**pat, &**ty)),
            FnArg::Receiver(_) => None,
        });
        let argument = |(index, (pattern, ty)): (usize, (&Pat, &Type))| {
            let span = Span::mixed_site().located_at(pattern.span());
            let name = match pattern {
                // As generated code, neither `_name` nor `Name` raises a lint a second time.
                Pat::Ident(it) if !is_plain_name(&it.ident.to_string()) => {
                    format_ident!("{}", it.ident, span = span)
                }
                Pat::Ident(it) => it.ident.clone(),
                _ => format_ident!("arg{index}", span = span),
            };
            Self { name, ty: ty.clone() }
        };
        typed.enumerate().map(argument).collect()
    }

    pub(crate) fn borrowed(&self) -> Option<Borrowed<'_>> {
        let inner = types::argument_of(&self.ty, "Option");
        let target = types::lent(inner.unwrap_or(&self.ty))?;
        Some(Borrowed { target, is_optional: inner.is_some() })
    }

    pub(super) fn check(&self) -> Result<()> {
        let kept = self.borrowed().map_or(&self.ty, |it| it.target);
        if let Some(opaque) = self.borrowed().and_then(|it| types::find_impl_trait(it.target)) {
            let message = "a borrowed argument is copied, so its type must be known: \
                           write the type out, or take it by value";
            return Err(Error::new_spanned(opaque, message));
        }
        let Some(borrow) = types::find_borrow(kept) else { return Ok(()) };
        let message = if matches!(types::bare(kept), Type::Reference(it) if it.mutability.is_some())
        {
            "a call can outlive its caller, so it cannot change the caller's value: \
             take the value and return it, \
             or move this method to an `impl` block without `#[actor]`"
        } else {
            "a call can outlive its caller, and only a `&T` or an `Option<&T>` is copied for it: \
             take an owned type here, such as `String`, `Vec<T>` or `Arc<T>`, \
             or move this method to an `impl` block without `#[actor]`"
        };
        Err(Error::new_spanned(borrow, message))
    }
}

fn is_plain_name(name: &str) -> bool {
    !name.starts_with('_') && !name.contains(char::is_uppercase)
}
