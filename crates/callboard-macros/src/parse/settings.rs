//! The arguments of `#[actor(..)]`.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote};
use syn::ext::IdentExt;
use syn::meta::ParseNestedMeta;
use syn::parse::{ParseBuffer, Parser};
use syn::spanned::Spanned;
use syn::{Error, Expr, ExprLit, Ident, Lit, LitStr, Path, Result, Token, token};

use super::Mistakes;
use crate::manifest;

pub(crate) const ZERO_LIMIT: &str = "with a limit of 0 no call could run: write 1 or more";

pub(crate) struct Settings {
    /// The path of the `callboard` crate.
    pub(crate) krate: TokenStream,
    pub(crate) max_concurrency: Option<Expr>,
    pub(crate) groups: Vec<Group>,
    /// Where `remote` was written, if it was.
    pub(crate) remote: Option<Span>,
    /// Likewise, `stored`.
    pub(crate) stored: Option<Span>,
    /// A stored type's version, and the function that reads earlier ones.
    pub(crate) version: Option<Expr>,
    pub(crate) migrate: Option<Expr>,
    /// What nodes or a store know the type by.
    pub(crate) name: Option<LitStr>,
    /// Likewise, `local`.
    pub(crate) local: Option<Span>,
    /// Likewise, `extend`.
    pub(super) extend: Option<Span>,
    /// The trait under `async-trait` that the reference is to implement.
    pub(crate) implements: Option<Path>,
    /// Whether the author accepts that a cancel drops any method at any await.
    pub(super) interruptible: bool,
    /// False if a mistake ended the parsing, so that later settings are missing.
    pub(super) complete: bool,
}

pub(crate) struct Group {
    pub(crate) name: String,
    pub(crate) limit: Expr,
}

impl Settings {
    pub(crate) fn parse(arguments: TokenStream, mistakes: &mut Mistakes) -> Self {
        let (mut krate, mut max_concurrency, mut groups) = (None, None, Vec::new());
        let (mut remote, mut local, mut extend) = (None, None, None);
        let (mut implements, mut interruptible, mut name) = (None, None, None);
        let (mut stored, mut version, mut migrate) = (None, None, None);
        let parser = syn::meta::parser(|meta| {
            if meta.path.is_ident("max_concurrency") {
                set_once(&mut max_concurrency, limit(&meta, "max_concurrency")?, &meta)
            } else if meta.path.is_ident("group") {
                parse_groups(&meta, &mut groups)
            } else if meta.path.is_ident("remote") {
                set_once(&mut remote, meta.path.span(), &meta)
            } else if meta.path.is_ident("name") {
                let text = meta.value().and_then(ParseBuffer::parse::<LitStr>);
                set_once(&mut name, text.map_err(|_| meta.error("write `name = \"Type\"`"))?, &meta)
            } else if meta.path.is_ident("stored") {
                set_once(&mut stored, meta.path.span(), &meta)
            } else if meta.path.is_ident("version") {
                set_once(&mut version, meta.value()?.parse::<Expr>()?, &meta)
            } else if meta.path.is_ident("migrate") {
                set_once(&mut migrate, meta.value()?.parse::<Expr>()?, &meta)
            } else if meta.path.is_ident("local") {
                set_once(&mut local, meta.path.span(), &meta)
            } else if meta.path.is_ident("extend") {
                set_once(&mut extend, meta.path.span(), &meta)
            } else if meta.path.is_ident("implements") {
                let path = meta.value().and_then(ParseBuffer::parse);
                let path = path.map_err(|_| meta.error("write `implements = MyTrait`"))?;
                set_once(&mut implements, path, &meta)
            } else if meta.path.is_ident("interruptible") {
                set_once(&mut interruptible, (), &meta)
            } else if meta.path.is_ident("crate") {
                set_once(&mut krate, crate_path(&meta)?, &meta)
            } else {
                Err(meta.error(
                    "unknown setting: write `max_concurrency = 8`, `group(name = 8)`, `interruptible`, \
                     `local`, `remote`, `stored`, `name = \"Type\"`, `extend`, `implements = MyTrait` or `crate = path`, \
                     and give the others to `ActorOptions`",
                ))
            }
        });
        let complete = mistakes.note(parser.parse2(arguments)).is_some();
        let mut settings = Self {
            krate: krate.unwrap_or_else(find_crate),
            max_concurrency,
            groups,
            remote,
            stored,
            version,
            migrate,
            name,
            local,
            extend,
            implements,
            interruptible: interruptible.is_some(),
            complete,
        };
        mistakes.note(settings.check());
        settings
    }

    /// After a mistake, it leaves settings that can be expanded.
    fn check(&mut self) -> Result<()> {
        let Self { remote, stored, local, name, version, migrate, extend, complete, .. } = self;
        let stray = |is_used: bool| *complete && (!is_used || extend.is_some());
        let history = version.iter().chain(&*migrate).map(Spanned::span).next();
        let mistakes = [
            (
                name.as_ref().map(LitStr::span).filter(|_| stray(remote.or(*stored).is_some())),
                "only other nodes and stores use this name: \
                 write it beside `remote` or `stored` on the actor's primary block, or remove it",
            ),
            (
                history.filter(|_| stray(stored.is_some())),
                "only a stored state has versions: write this beside `stored` on the actor's primary block",
            ),
            (
                migrate.as_ref().map(Spanned::span).filter(|_| version.is_none()),
                "there is no earlier version to migrate from: add `version = 2`",
            ),
            (
                stored.filter(|_| remote.take().or(local.take()).is_some()),
                "a store runs its actors on any thread, and finds them on any node by their keys: \
                 remove `local` and `remote`",
            ),
            (
                local.filter(|_| remote.take().is_some()),
                "a node builds a remote actor on any thread: remove `local` or `remote`",
            ),
        ];
        let first = mistakes.into_iter().find_map(|(span, text)| Some(Error::new(span?, text)));
        first.map_or(Ok(()), Err)
    }
}

/// Fills `slot` with the value of the option `meta`, which must not have been given before.
pub(super) fn set_once<T>(
    slot: &mut Option<T>,
    value: T,
    meta: &ParseNestedMeta<'_>,
) -> Result<()> {
    match slot.replace(value) {
        None => Ok(()),
        Some(_) => Err(repeated(meta)),
    }
}

fn repeated(meta: &ParseNestedMeta<'_>) -> Error {
    meta.error(format!("`{}` is given twice: remove one", meta.path.to_token_stream()))
}

fn parse_groups(meta: &ParseNestedMeta<'_>, groups: &mut Vec<Group>) -> Result<()> {
    if !meta.input.peek(token::Paren) {
        return Err(meta.error("a group has a name and a limit: write `group(io = 8)`"));
    }
    meta.parse_nested_meta(|meta| {
        let name = meta.path.require_ident()?.unraw().to_string();
        let limit = limit(&meta, &name)?;
        if groups.iter().any(|group| group.name == name) {
            return Err(repeated(&meta));
        }
        groups.push(Group { name, limit });
        Ok(())
    })
}

/// Parses `= limit`. The generated code checks the value of anything but a literal.
fn limit(meta: &ParseNestedMeta<'_>, name: &str) -> Result<Expr> {
    let message = format!("a limit is a whole number: write `{name} = 8`");
    if !meta.input.peek(Token![=]) {
        return Err(meta.error(message));
    }
    match meta.value()?.parse()? {
        Expr::Lit(ExprLit { lit: Lit::Int(int), .. }) if int.base10_digits() == "0" => {
            Err(Error::new(int.span(), ZERO_LIMIT))
        }
        Expr::Lit(ExprLit { lit, .. }) if !matches!(lit, Lit::Int(_)) => {
            Err(Error::new(lit.span(), message))
        }
        limit => Ok(limit),
    }
}

pub(super) fn crate_path(meta: &ParseNestedMeta<'_>) -> Result<TokenStream> {
    let path = meta.value().and_then(Path::parse_mod_style);
    let path = path.map_err(|_| meta.error("write `crate = path::to::callboard`"))?;
    Ok(path.into_token_stream())
}

pub(super) fn find_crate() -> TokenStream {
    let name = Ident::new_raw(&manifest::crate_name(), Span::call_site());
    quote!(::#name)
}
