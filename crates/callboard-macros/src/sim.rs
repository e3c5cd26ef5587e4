//! What the feature `sim` adds: the lines of an actor's awaits, and `#[sim::test]`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{
    Block, Error, Expr, ExprAwait, ExprConst, ImplItem, Item, ItemFn, ItemImpl, Macro,
    MetaNameValue, Result, ReturnType, Stmt, Token,
};

use crate::parse::{certain_await, find_crate};

/// Has each await in the block's async methods tell the simulator its line.
pub(crate) fn mark_awaits(krate: &TokenStream, block: &mut ItemImpl) {
    for item in &mut block.items {
        if let ImplItem::Fn(method) = item
            && method.sig.asyncness.is_some()
        {
            Marker { krate, in_macro: None }.visit_block_mut(&mut method.block);
        }
    }
}

struct Marker<'a> {
    krate: &'a TokenStream,
    /// Where the current statement first awaits inside a macro.
    in_macro: Option<Span>,
}

impl Marker<'_> {
    /// The method gives `awaited` back, so no type changes, and no temporary's scope. It has the user's
    /// own span, or `#[track_caller]` would report the attribute's line.
    fn mark(&self, awaited: &impl ToTokens, place: Span) -> Expr {
        let (krate, here) = (self.krate, quote_spanned!(place=> .here()));
        Expr::Verbatim(quote!(#krate::__private::Awaited(#awaited) #here))
    }
}

impl VisitMut for Marker<'_> {
    fn visit_expr_await_mut(&mut self, it: &mut ExprAwait) {
        visit_mut::visit_expr_await_mut(self, it);
        // Parentheses that an await needs would draw a warning around an argument.
        let awaited = if let Expr::Paren(inner) = &*it.base { &inner.expr } else { &it.base };
        *it.base = self.mark(awaited, it.await_token.span);
    }

    /// A macro's tokens are its own to read, so its mark goes before the whole statement.
    fn visit_macro_mut(&mut self, it: &mut Macro) {
        self.in_macro = self.in_macro.or_else(|| certain_await(&it.to_token_stream()));
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        let outer = self.in_macro.take();
        for mut statement in std::mem::take(&mut block.stmts) {
            self.visit_stmt_mut(&mut statement);
            let mark = self.in_macro.take().map(|place| self.mark(&quote!(()), place));
            block.stmts.extend(mark.map(|mark| Stmt::Expr(mark, Some(<Token![;]>::default()))));
            block.stmts.push(statement);
        }
        self.in_macro = outer;
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}

    fn visit_expr_const_mut(&mut self, _: &mut ExprConst) {}
}

/// Each `name = value` among the arguments is a call to a method of `Simulation`.
pub(crate) fn test(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let usage = "`#[sim::test]` goes on an `async fn` with no parameters";
    let mut scenario: ItemFn = syn::parse2(item).map_err(|it| Error::new(it.span(), usage))?;
    let signature = &scenario.sig;
    if signature.asyncness.is_none()
        || !signature.inputs.is_empty()
        || !signature.generics.params.is_empty()
    {
        return Err(Error::new(signature.ident.span(), usage));
    }
    let settings = Punctuated::<MetaNameValue, Token![,]>::parse_terminated.parse2(arguments)?;
    let settings = settings.iter().map(|MetaNameValue { path, value, .. }| quote!(.#path(#value)));

    let (krate, attributes) = (find_crate(), std::mem::take(&mut scenario.attrs));
    let (visibility, name) = (&scenario.vis, &scenario.sig.ident);
    let span = match &scenario.sig.output {
        ReturnType::Type(_, output) => output.span(),
        ReturnType::Default => name.span(),
    };
    let run = quote_spanned!(span=> .run(#name));
    Ok(quote! {
        #[::core::prelude::v1::test]
        #(#attributes)*
        #visibility fn #name() {
            #scenario
            let simulation = {
                #[allow(unused_imports)]
                use #krate::sim::Interruption::*;
                #krate::sim::Simulation::new() #(#settings)*
            };
            if let ::core::result::Result::Err(failure) = simulation #run {
                ::core::panic!("{}", failure);
            }
        }
    })
}
