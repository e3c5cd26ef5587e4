//! Broadcast, gather and reduce between tasks or threads, with errors that name the rank at fault.
//!
//! [`group`] makes one [`Communicator`] for each rank. The ranks make the same collective
//! operations in the same order. If one leaves, panics or takes another branch, those that need it
//! get a [`CollectiveError`] that names it, where MPI would leave them waiting.
//!
//! ```
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let ranks: Vec<_> = callboard_collectives::group(4)
//!     .into_iter()
//!     .map(|mut comm| tokio::spawn(async move { comm.all_reduce(comm.rank(), |a, b| a + b).await }))
//!     .collect();
//!
//! for rank in ranks {
//!     assert_eq!(rank.await??, 6);
//! }
//! # Ok(())
//! # }
//! ```
//!
//! Values are moved, never serialised. They are cloned only where several ranks receive them, so
//! an [`Arc`](std::sync::Arc) reaches every rank without a copy of what it holds.
//!
//! The [`latest`] module is for readers that want only the newest value.

#![forbid(unsafe_code)]
// One operation, from call to result: `collective` puts the rank's value on a `tray`, `rounds`
// decides what follows from that, `hub` wakes the ranks concerned, and `operation` is the future.
// Point-to-point traffic takes its own way, through `message` and `inbox`. A group whose ranks
// are in several processes branches off into `remote`.
// Where it is used, a profile showed an operation's parts being copied through memory.
#![allow(clippy::inline_always)]
// What only a cluster reaches is then dead, so that no code is generated for it.
#![cfg_attr(not(feature = "wire"), allow(dead_code, unreachable_pub, unused_imports))]

mod abort_handle;
mod collective;
mod communicator;
mod error;
mod failure;
mod hub;
mod inbox;
mod incoming;
pub mod latest;
mod message;
#[cfg(test)]
mod models;
mod monitor;
mod operation;
mod regroup;
mod remote;
mod rounds;
mod signature;
mod sync;
mod transport;
mod tray;
mod util;
mod wait;

pub use communicator::{Communicator, group};
pub use error::{CollectiveError, CollectiveErrorKind};
pub use incoming::Incoming;
#[doc(no_inline)]
pub use latest::RecvLatest;
pub use operation::Operation;
pub use transport::{Carries, Local, Transport};

/// What Callboard's other crates need. It is no part of the public API.
#[doc(hidden)]
pub mod __private {
    pub use crate::abort_handle::AbortHandle;
    pub use crate::communicator::MAX_RANKS;
    pub use crate::monitor::Monitor;
    #[cfg(feature = "wire")]
    pub use crate::remote::{Downlink, Notice, Relay, Request, Violation, connect};
    pub use crate::transport::{Codec, Sealed};
}
