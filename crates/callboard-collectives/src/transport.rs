//! Where a group's ranks may be, and what values can pass between them.

use std::fmt;

/// How a group's ranks reach each other: [`Local`], or `Remote` in `callboard::cluster`.
///
/// The trait is sealed.
pub trait Transport: Sealed + 'static {}

/// A [`Transport`] that can take values of type `T` from rank to rank.
///
/// Code that is generic over it runs in one process and across nodes alike.
///
/// ```
/// use callboard_collectives::{Carries, CollectiveError, Communicator, group};
///
/// fn sum<X: Carries<u64>>(comm: &mut Communicator<X>, n: u64) -> Result<u64, CollectiveError> {
///     comm.all_reduce(n, |a, b| a + b).blocking_get()
/// }
///
/// assert_eq!(sum(&mut group(1)[0], 7).unwrap(), 7);
/// ```
#[diagnostic::on_unimplemented(
    message = "the transport `{Self}` cannot carry a `{T}`",
    note = "between nodes, a value must be `Serialize + DeserializeOwned`",
    note = "where the transport is a type parameter, add the bound `{Self}: Carries<{T}>`"
)]
pub trait Carries<T>: Transport {
    /// `None` where values are moved. Being a constant, it leaves a local group no branch to take.
    #[doc(hidden)]
    const CODEC: Option<Codec<T>>;
}

/// The transport of a [`group`](crate::group()): the ranks are in one process, and values are
/// moved.
#[derive(Debug)]
pub enum Local {}

impl Sealed for Local {}

impl Transport for Local {}

impl<T> Carries<T> for Local {
    const CODEC: Option<Codec<T>> = None;
}

/// Keeps [`Transport`] to Callboard's own crates.
pub trait Sealed {}

/// Turns values into bytes and back, or says why it cannot.
pub struct Codec<T> {
    /// Runs in the call that gives the value.
    pub encode: fn(&T) -> Result<Vec<u8>, String>,
    /// Runs in the poll that returns the value.
    pub decode: fn(&[u8]) -> Result<T, String>,
}

impl<T> Clone for Codec<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Codec<T> {}

impl<T> fmt::Debug for Codec<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Codec").finish_non_exhaustive()
    }
}
