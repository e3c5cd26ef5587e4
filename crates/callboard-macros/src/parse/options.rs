//! The arguments of `#[call(..)]`.

use proc_macro2::Span;
use syn::spanned::Spanned;
use syn::{Attribute, Error, Ident, LitStr, Meta, Result, Token};

use super::settings::set_once;

const CHOICES: &str = "`atomic`, `blocking`, `cooperative`, `interruptible`, `local`, `shielded`, \
                       `retry`, `snapshot`, `stream`, `priority = high` or `group = \"name\"`";

/// Each flag that is set holds the place where it was written.
#[derive(Default)]
pub(crate) struct Options {
    pub(crate) atomic: Option<Span>,
    pub(crate) blocking: Option<Span>,
    pub(crate) cooperative: Option<Span>,
    pub(crate) interruptible: Option<Span>,
    pub(crate) local: Option<Span>,
    pub(crate) shielded: Option<Span>,
    pub(crate) retry: Option<Span>,
    pub(crate) snapshot: Option<Span>,
    pub(crate) stream: Option<Span>,
    /// The variant of `Priority`.
    pub(crate) priority: Option<Ident>,
    pub(crate) group: Option<LitStr>,
}

impl Options {
    /// Adds the options of one `#[call(..)]`.
    pub(super) fn add(&mut self, attribute: &Attribute) -> Result<()> {
        if !matches!(attribute.meta, Meta::List(_)) {
            let message = format!(
                "every method here is a call already: \
                 remove this attribute, or write `#[call(..)]` with {CHOICES}"
            );
            return Err(Error::new_spanned(attribute, message));
        }
        attribute.parse_nested_meta(|meta| {
            let name = meta.path.get_ident().map(ToString::to_string).unwrap_or_default();
            let flag = match name.as_str() {
                "atomic" => &mut self.atomic,
                "blocking" => &mut self.blocking,
                "cooperative" => &mut self.cooperative,
                "interruptible" => &mut self.interruptible,
                "local" => &mut self.local,
                "shielded" => &mut self.shielded,
                "retry" => &mut self.retry,
                "snapshot" => &mut self.snapshot,
                "priority" => {
                    let level = meta.value().and_then(syn::parse::ParseBuffer::parse::<Ident>);
                    let variant = match level.map(|it| it.to_string()).as_deref() {
                        Ok("high") => "High",
                        Ok("normal") => "Normal",
                        Ok("low") => "Low",
                        _ => return Err(meta.error("write `priority = high`, `normal` or `low`")),
                    };
                    let variant = Ident::new(variant, Span::call_site());
                    return set_once(&mut self.priority, variant, &meta);
                }
                "stream" => &mut self.stream,
                "group" => {
                    let group = meta.value().and_then(syn::parse::ParseBuffer::parse);
                    let group = group.map_err(|_| meta.error("write `group = \"name\"`"))?;
                    return set_once(&mut self.group, group, &meta);
                }
                _ => return Err(meta.error(format!("unknown option: write {CHOICES}"))),
            };
            set_once(flag, meta.path.span(), &meta)?;
            if meta.input.is_empty() || meta.input.peek(Token![,]) {
                Ok(())
            } else {
                Err(meta.error(format!("`{name}` takes no value: write `{name}` alone")))
            }
        })
    }
}
