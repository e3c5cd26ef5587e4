//! What a macro in a method's body does, as far as its name and its tokens tell.
//!
//! A macro is known by the last segment of its path, since imports cannot be seen from here.

use proc_macro2::{Spacing, TokenStream, TokenTree};
use quote::ToTokens;
use syn::parse::{ParseStream, Parser};
use syn::{Expr, Ident, Macro, Pat, Result, Token};

use super::Await;

/// These add no await, and evaluate their arguments from left to right.
const IN_ORDER: &str = "assert assert_eq assert_ne dbg debug_assert debug_assert_eq \
    debug_assert_ne eprint eprintln format format_args matches panic pin print println todo \
    unimplemented unreachable vec write writeln";

/// These add no await either. They are the rest of the standard library's, and those of `tracing`,
/// `log`, `anyhow`, `eyre`, `serde_json`, `metrics` and `futures`.
const UNORDERED: &str = "addr_of addr_of_mut cfg column compile_error concat env file \
    include_bytes include_str line module_path offset_of option_env stringify thread_local \
    debug debug_span enabled error error_span event info info_span log log_enabled span trace \
    trace_span warn warn_span anyhow bail ensure eyre format_err json counter gauge histogram \
    pin_mut";

/// Nothing runs after these.
const DIVERGING: &str = "bail panic todo unimplemented unreachable";

const SELECTS: &str = "select select_biased";
const JOINS: &str = "join join_biased try_join try_join_biased";

pub(super) enum Expansion {
    /// It evaluates some or all of these, in order.
    InOrder(Vec<Expr>),
    Select(Select),
    /// It runs its tokens in an unknown order, and may await at this place.
    Unordered(Option<Await>),
}

/// A `select!`, which makes its futures, awaits them together, and then runs one handler.
#[derive(Default)]
pub(super) struct Select {
    /// With their preconditions.
    pub(super) futures: Vec<Expr>,
    pub(super) handlers: Vec<Expr>,
}

pub(super) fn expansion(invocation: &Macro) -> Expansion {
    let Macro { path, tokens, .. } = invocation;
    let name = name(invocation);
    if is_in(IN_ORDER, name)
        && let Ok(arguments) = arguments.parse2(tokens.clone())
    {
        Expansion::InOrder(arguments)
    } else if is_in(SELECTS, name)
        && let Ok(select) = select.parse2(tokens.clone())
    {
        Expansion::Select(select)
    } else {
        Expansion::Unordered(added_await(name, path).or_else(|| find_await(tokens)))
    }
}

pub(super) fn diverges(invocation: &Macro) -> bool {
    is_in(DIVERGING, name(invocation))
}

fn name(invocation: &Macro) -> &Ident {
    &invocation.path.segments.last().expect("a path has a segment").ident
}

fn is_in(names: &str, name: &Ident) -> bool {
    names.split(' ').any(|it| name == it)
}

/// The await that the macro `name` may add to those in its arguments.
fn added_await(name: &Ident, place: impl ToTokens) -> Option<Await> {
    if is_in(IN_ORDER, name) || is_in(UNORDERED, name) {
        None
    } else if is_in(SELECTS, name) || is_in(JOINS, name) {
        Some(Await::Certain(place.into_token_stream()))
    } else {
        Some(Await::Possible(place.into_token_stream()))
    }
}

/// The first `await` in `tokens`, or macro that may add one.
pub(super) fn find_await(tokens: &TokenStream) -> Option<Await> {
    let tokens: Vec<_> = tokens.clone().into_iter().collect();
    (0..tokens.len()).find_map(|index| match &tokens[index..] {
        [TokenTree::Ident(word), ..] if word == "await" => {
            Some(Await::Certain(word.to_token_stream()))
        }
        [TokenTree::Ident(word), TokenTree::Punct(bang), TokenTree::Group(_), ..]
            if bang.as_char() == '!' =>
        {
            // Parsing refuses a keyword, as in `if !(..)`.
            added_await(&syn::parse2(word.to_token_stream()).ok()?, word)
        }
        [TokenTree::Group(group), ..] => find_await(&group.stream()),
        _ => None,
    })
}

/// Whether `tokens` name the receiver, even in a format string. `self::item` does not.
pub(super) fn mentions_self(tokens: TokenStream) -> bool {
    let tokens: Vec<_> = tokens.into_iter().collect();
    (0..tokens.len()).any(|index| match &tokens[index..] {
        [TokenTree::Ident(_), TokenTree::Punct(next), ..]
            if next.as_char() == ':' && next.spacing() == Spacing::Joint =>
        {
            false
        }
        [TokenTree::Ident(word), ..] => word == "self",
        [TokenTree::Literal(literal), ..] => formats_self(&literal.to_string()),
        [TokenTree::Group(group), ..] => mentions_self(group.stream()),
        _ => false,
    })
}

fn formats_self(text: &str) -> bool {
    let goes_on = |rest: &str| rest.starts_with(|it: char| it.is_alphanumeric() || it == '_');
    text.replace("{{", "").split("{self").skip(1).any(|rest| !goes_on(rest))
}

/// Expressions between commas, or around the semicolon of `vec![item; count]`.
fn arguments(input: ParseStream<'_>) -> Result<Vec<Expr>> {
    let mut arguments = Vec::new();
    while !input.is_empty() {
        arguments.push(input.parse()?);
        if !input.is_empty() && input.parse::<Option<Token![;]>>()?.is_none() {
            input.parse::<Token![,]>()?;
        }
    }
    Ok(arguments)
}

/// The branches of Tokio's `select!`, or of that of `futures`.
fn select(input: ParseStream<'_>) -> Result<Select> {
    let mut select = Select::default();
    // `biased;`
    if input.peek(Ident) && input.peek2(Token![;]) {
        input.parse::<Ident>()?;
        input.parse::<Token![;]>()?;
    }
    while !input.is_empty() {
        if input.peek2(Token![=>]) {
            // `else`, `complete` or `default`
            input.parse::<TokenTree>()?;
        } else {
            Pat::parse_multi_with_leading_vert(input)?;
            input.parse::<Token![=]>()?;
            select.futures.push(input.parse()?);
            if input.parse::<Option<Token![,]>>()?.is_some() {
                input.parse::<Token![if]>()?;
                select.futures.push(input.parse()?);
            }
        }
        input.parse::<Token![=>]>()?;
        select.handlers.push(Expr::parse_with_earlier_boundary_rule(input)?);
        input.parse::<Option<Token![,]>>()?;
    }
    Ok(select)
}
