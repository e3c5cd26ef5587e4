//! Walks a method's body in the order in which it runs, noting whether `self` has been used.
//!
//! Syn visits the parts of most expressions in that order. The others are handled here.

use std::mem;

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::visit_mut::{self, VisitMut};
use syn::{
    BinOp, Block, Expr, ExprAwait, ExprBinary, ExprIf, ExprMatch, Item, Label, Lifetime, Local,
    Macro, Stmt, Type, UnOp,
};

use super::Await;
use super::macros::{self, Expansion, Select};
use crate::tokens::identifiers;

/// The first await that some path reaches after it has used `self`.
pub(super) fn first_risk(body: &Block) -> Option<Await> {
    let mut flow = Flow::default();
    // Walking a copy spares every build syn's `visit` feature.
    flow.visit_block_mut(&mut body.clone());
    flow.risk
}

#[derive(Default)]
struct Flow {
    /// Whether any path to this point has used `self`. False after a jump, where no path leads.
    used: bool,
    /// The loops and labelled blocks around this point, the innermost last.
    scopes: Vec<Scope>,
    risk: Option<Await>,
}

/// What a `break` or a `continue` can refer to.
#[derive(Default)]
struct Scope {
    label: Option<Lifetime>,
    is_loop: bool,
    /// Whether a path that leaves the scope has used `self`.
    used_at_exit: bool,
    /// Whether a path that meets a `continue` has.
    used_at_continue: bool,
}

impl VisitMut for Flow {
    fn visit_stmt_mut(&mut self, statement: &mut Stmt) {
        // A `#[cfg]` may remove the statement, and with it a jump.
        let used_if_removed = self.used && has_attribute(statement);
        match statement {
            Stmt::Local(local) => self.visit_local_mut(local),
            Stmt::Expr(expr, _) => self.visit_expr_mut(expr),
            Stmt::Macro(it) => self.invocation(&it.mac),
            // Of all items, only a `macro_rules!` can see this method's `self`.
            Stmt::Item(Item::Macro(it)) => self.mention(&it.mac.tokens),
            Stmt::Item(_) => {}
        }
        self.used |= used_if_removed;
    }

    fn visit_local_mut(&mut self, local: &mut Local) {
        let Some(init) = &mut local.init else { return };
        self.visit_expr_mut(&mut init.expr);
        if let Some((_, otherwise)) = &mut init.diverge {
            let used = self.used;
            self.visit_expr_mut(otherwise);
            self.used = used;
        }
    }

    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Path(it) => self.used |= it.path.is_ident("self"),
            // Their awaits are not the method's, but from here on they may run at any time.
            Expr::Closure(_) | Expr::Async(_) => self.mention(expr),
            Expr::Const(_) => {}
            Expr::Await(it) => self.await_expr(it),
            Expr::Macro(it) => self.invocation(&it.mac),
            Expr::Verbatim(tokens) => self.unordered(tokens, macros::find_await(tokens)),
            Expr::Assign(it) => {
                self.visit_expr_mut(&mut it.right);
                self.visit_expr_mut(&mut it.left);
            }
            Expr::Binary(it) => self.binary(it),
            Expr::If(it) => self.if_expr(it),
            Expr::Match(it) => self.match_expr(it),
            Expr::Block(it) if it.label.is_some() => {
                self.enter(it.label.as_ref(), false);
                self.visit_block_mut(&mut it.block);
                self.used |= self.leave().used_at_exit;
            }
            Expr::Loop(it) => self.repeat(it.label.as_ref(), &mut it.body, |_| {}),
            Expr::While(it) => self.repeat(it.label.as_ref(), &mut it.body, |flow| {
                flow.visit_expr_mut(&mut it.cond);
                flow.may_break(None);
            }),
            Expr::ForLoop(it) => {
                self.visit_expr_mut(&mut it.expr);
                self.repeat(it.label.as_ref(), &mut it.body, |flow| flow.may_break(None));
            }
            Expr::Break(it) => {
                visit_mut::visit_expr_break_mut(self, it);
                self.may_break(it.label.as_ref());
                self.used = false;
            }
            Expr::Continue(it) => {
                let used = mem::take(&mut self.used);
                if let Some(scope) = self.target(it.label.as_ref()) {
                    scope.used_at_continue |= used;
                }
            }
            Expr::Return(it) => {
                visit_mut::visit_expr_return_mut(self, it);
                self.used = false;
            }
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }

    // The length of an array type is an expression, but it does not run.
    fn visit_type_mut(&mut self, _: &mut Type) {}
}

impl Flow {
    fn mention(&mut self, tokens: impl ToTokens) {
        self.used |= macros::mentions_self(tokens.into_token_stream());
    }

    fn wait(&mut self, place: Await) {
        if self.used {
            self.risk.get_or_insert(place);
        }
    }

    fn await_expr(&mut self, expr: &mut ExprAwait) {
        let place = Await::Certain(expr.await_token.to_token_stream());
        if is_shield(&expr.base) {
            // A cancel can stop it only at the entrance, before the section has run.
            self.wait(place);
            self.mention(&expr.base);
        } else {
            self.visit_expr_mut(&mut expr.base);
            self.wait(place);
        }
    }

    /// Walks an expression that a path may skip.
    fn optional(&mut self, expr: &mut Expr) {
        let used = self.used;
        self.visit_expr_mut(expr);
        self.used |= used;
    }

    fn binary(&mut self, ExprBinary { left, op, right, .. }: &mut ExprBinary) {
        if matches!(op, BinOp::And(_) | BinOp::Or(_)) {
            self.visit_expr_mut(left);
            self.optional(right);
        } else if is_assignment(op) {
            // Which side runs first depends on their types, and matters if the left does anything.
            if !is_plain_place(left) {
                self.visit_expr_mut(left);
            }
            self.visit_expr_mut(right);
            self.visit_expr_mut(left);
        } else {
            self.visit_expr_mut(left);
            self.visit_expr_mut(right);
        }
    }

    fn if_expr(&mut self, expr: &mut ExprIf) {
        self.visit_expr_mut(&mut expr.cond);
        let before = self.used;
        self.visit_block_mut(&mut expr.then_branch);
        let after_then = mem::replace(&mut self.used, before);
        if let Some((_, otherwise)) = &mut expr.else_branch {
            self.visit_expr_mut(otherwise);
        }
        self.used |= after_then;
    }

    fn match_expr(&mut self, expr: &mut ExprMatch) {
        self.visit_expr_mut(&mut expr.expr);
        let mut after = false;
        for arm in &mut expr.arms {
            let before = self.used;
            // The pattern holds the guard, which has run for the later arms too if it fails.
            self.visit_pat_mut(&mut arm.pat);
            let unmatched = before || self.used;
            self.visit_expr_mut(&mut arm.body);
            after |= mem::replace(&mut self.used, unmatched);
        }
        self.used = after;
    }

    /// Walks a loop, each round of which begins with `head`.
    fn repeat(&mut self, label: Option<&Label>, body: &mut Block, mut head: impl FnMut(&mut Self)) {
        loop {
            let before = self.used;
            self.enter(label, true);
            head(self);
            self.visit_block_mut(body);
            let scope = self.leave();
            self.used |= scope.used_at_continue;
            // A second round differs only if the first was the first to use `self`.
            if before || !self.used {
                self.used = scope.used_at_exit;
                return;
            }
        }
    }

    fn enter(&mut self, label: Option<&Label>, is_loop: bool) {
        let label = label.map(|it| it.name.clone());
        self.scopes.push(Scope { label, is_loop, ..Scope::default() });
    }

    fn leave(&mut self) -> Scope {
        self.scopes.pop().expect("a scope was entered")
    }

    /// `None` for a jump to nowhere, which the compiler reports.
    fn target(&mut self, label: Option<&Lifetime>) -> Option<&mut Scope> {
        self.scopes.iter_mut().rfind(|scope| match label {
            Some(_) => scope.label.as_ref() == label,
            None => scope.is_loop,
        })
    }

    fn may_break(&mut self, label: Option<&Lifetime>) {
        let used = self.used;
        if let Some(scope) = self.target(label) {
            scope.used_at_exit |= used;
        }
    }

    fn invocation(&mut self, invocation: &Macro) {
        match macros::expansion(invocation) {
            Expansion::InOrder(arguments) => {
                for mut argument in arguments {
                    if matches!(bare(&argument), Expr::Lit(_)) {
                        self.mention(&argument);
                    }
                    self.optional(&mut argument);
                }
            }
            Expansion::Select(Select { futures, handlers }) => {
                for mut future in futures {
                    self.optional(&mut future);
                }
                self.wait(Await::Certain(invocation.path.to_token_stream()));
                let (before, mut after) = (self.used, false);
                for mut handler in handlers {
                    self.visit_expr_mut(&mut handler);
                    after |= mem::replace(&mut self.used, before);
                }
                self.used = after;
            }
            Expansion::Unordered(place) => self.unordered(&invocation.tokens, place),
        }
        self.used &= !macros::diverges(invocation);
    }

    /// Assumes the worst order for code that cannot be followed: it uses `self`, then awaits at
    /// `place`, then jumps anywhere.
    fn unordered(&mut self, tokens: &TokenStream, place: Option<Await>) {
        self.mention(tokens);
        if let Some(place) = place {
            self.wait(place);
        }
        if self.used && identifiers(tokens).iter().any(|it| it == "break" || it == "continue") {
            for scope in &mut self.scopes {
                scope.used_at_exit = true;
                scope.used_at_continue = true;
            }
        }
    }
}

/// `expr` without parentheses, or the invisible ones that `macro_rules!` puts around an `$expr`.
fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Group(group) => bare(&group.expr),
        Expr::Paren(paren) => bare(&paren.expr),
        _ => expr,
    }
}

/// Whether it is `shield(closure)`, alone or after `context::`.
fn is_shield(expr: &Expr) -> bool {
    let Expr::Call(call) = bare(expr) else { return false };
    let Expr::Path(function) = bare(&call.func) else { return false };
    let mut names = function.path.segments.iter().rev().map(|it| &it.ident);
    names.next().is_some_and(|it| it == "shield")
        && names.next().is_none_or(|it| it == "context")
        && call.args.len() == 1
        && matches!(bare(&call.args[0]), Expr::Closure(_))
}

/// Whether it only names a place, as `self.totals[index]` does.
fn is_plain_place(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Path(_) | Expr::Lit(_) => true,
        Expr::Field(it) => is_plain_place(&it.base),
        Expr::Index(it) => is_plain_place(&it.expr) && is_plain_place(&it.index),
        Expr::Unary(it) => matches!(it.op, UnOp::Deref(_)) && is_plain_place(&it.expr),
        _ => false,
    }
}

fn is_assignment(operator: &BinOp) -> bool {
    matches!(
        operator,
        BinOp::AddAssign(_)
            | BinOp::SubAssign(_)
            | BinOp::MulAssign(_)
            | BinOp::DivAssign(_)
            | BinOp::RemAssign(_)
            | BinOp::BitXorAssign(_)
            | BinOp::BitAndAssign(_)
            | BinOp::BitOrAssign(_)
            | BinOp::ShlAssign(_)
            | BinOp::ShrAssign(_)
    )
}

fn has_attribute(statement: &Stmt) -> bool {
    let first = statement.to_token_stream().into_iter().next();
    matches!(first, Some(TokenTree::Punct(it)) if it.as_char() == '#')
}
