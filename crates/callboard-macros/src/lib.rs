//! The attributes of Callboard. Use them through the `callboard` crate, which documents them.
//!
//! An expansion has three steps: `cfg` has the compiler settle conditional code, `parse` reads and
//! checks the block, and `emit` writes thin code that calls `callboard::__private`.
//!
//! A mistake does not end the expansion. The user's block, the reference and its methods are still
//! written, so that the code which uses them adds no errors of its own.

#![forbid(unsafe_code)]

mod cfg;
mod emit;
mod manifest;
mod parse;
#[cfg(feature = "sim")]
mod sim;
mod tokens;

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::quote;
use syn::{Error, ItemImpl, ItemTrait};

use crate::parse::{Actor, Interface, Mistakes, Settings};

// Rustdoc would append any docs here to those on the re-export, where examples can be compiled.
#[expect(missing_docs)]
#[proc_macro_attribute]
pub fn actor(
    arguments: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    expand(&arguments.into(), &item.into()).into()
}

#[expect(missing_docs)]
#[proc_macro_attribute]
pub fn interface(
    arguments: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let item = TokenStream::from(item);
    let Ok(mut definition) = syn::parse2::<ItemTrait>(item.clone()) else {
        let message = "`#[interface]` goes on a trait: write `#[interface] trait Tool { .. }`";
        let error = Error::new(Span::call_site(), message).into_compile_error();
        return quote!(#error #item).into();
    };
    let mut mistakes = Mistakes::default();
    let interface = Interface::parse(arguments.into(), &mut definition, &mut mistakes);
    let generated = emit::interface(&interface, &mut definition);
    // Each `impl` is checked for `Send` where it is written.
    quote!(#mistakes #[allow(async_fn_in_trait)] #definition #generated).into()
}

#[cfg(feature = "sim")]
#[expect(missing_docs)]
#[proc_macro_attribute]
pub fn sim_test(
    arguments: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    sim::test(arguments.into(), item.into()).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(arguments: &TokenStream, item: &TokenStream) -> TokenStream {
    let mut block = match syn::parse2::<ItemImpl>(item.clone()) {
        Ok(block) => block,
        Err(error) => {
            let error = if is_impl(item) { error } else { misplaced() }.into_compile_error();
            return quote!(#error #item);
        }
    };

    let mut mistakes = Mistakes::default();
    let settings = Settings::parse(arguments.clone(), &mut mistakes);
    let krate = &settings.krate;
    if let Some(branches) = cfg::branch(&mut block, &quote!(#[#krate::actor(#arguments)])) {
        return branches;
    }

    let actor = Actor::parse(settings, &mut block, &mut mistakes);
    let generated = actor.map(|it| {
        #[cfg(feature = "sim")]
        sim::mark_awaits(&it.settings.krate, &mut block);
        emit::actor(&it, &mut block)
    });
    // That lint would suggest borrowing an argument, which would cost the call a copy.
    quote!(#mistakes #[allow(clippy::needless_pass_by_value)] #block #generated)
}

/// Whether it begins as an `impl` block, whatever mistakes follow.
fn is_impl(item: &TokenStream) -> bool {
    let first_word = item.clone().into_iter().find(|token| matches!(token, TokenTree::Ident(_)));
    matches!(first_word, Some(TokenTree::Ident(word)) if word == "impl")
}

fn misplaced() -> Error {
    let message = "`#[actor]` goes on the `impl` block that holds the actor's methods: \
                   write `#[actor] impl MyActor { .. }`";
    Error::new(Span::call_site(), message)
}
