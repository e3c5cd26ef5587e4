//! Finds where a cancel could leave an actor's state half changed.
//!
//! A cancel drops an async method at an await, so a method is at risk if it can await after, or
//! while, it uses `self`. Only syntax is known here: any mention of `self` may change the state, or
//! lend it to something that will, and a macro that is not known may await.

mod flow;
mod macros;

use proc_macro2::TokenStream;
use syn::{Block, Error, Result};

/// A place where a cancel may drop the method, as the tokens that an error points at.
enum Await {
    Certain(TokenStream),
    /// The name of a macro whose expansion is not known.
    Possible(TokenStream),
}

/// Refuses the body of an `async fn(&mut self)` that is at risk.
pub(super) fn check(body: &Block) -> Result<()> {
    let (place, problem) = match flow::first_risk(body) {
        None => return Ok(()),
        Some(Await::Certain(place)) => (place, "a cancel at this await"),
        Some(Await::Possible(place)) => (place, "this macro may await, and a cancel there"),
    };
    let message = format!(
        "{problem} could leave `self` half changed: \
         write `#[call(atomic)]` to put the state back, \
         `#[call(shielded)]` to finish the method, \
         `#[call(cooperative)]` to choose where it stops, \
         or `#[call(interruptible)]` if every await leaves the state whole"
    );
    Err(Error::new_spanned(place, message))
}

/// Where `tokens` first await, if they are known to.
#[cfg(feature = "sim")]
pub(crate) fn certain_await(tokens: &TokenStream) -> Option<proc_macro2::Span> {
    let Await::Certain(place) = macros::find_await(tokens)? else { return None };
    place.into_iter().next().map(|token| token.span())
}
