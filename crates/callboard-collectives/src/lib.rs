//! Broadcast, gather and reduce between tasks or threads, with errors that name the rank at fault.
//!
//! [`group`](group()) makes one [`Communicator`] for each rank. The ranks make the same collective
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
// Where it is used, a profile showed an operation's parts being copied through memory.
#![allow(clippy::inline_always)]

// One operation, from call to result: `communicator` checks the arguments, `local` stores the
// rank's value in the round, `rounds` decides who must wait, `group` wakes the ranks concerned, and
// `operation` is the future. Point-to-point messages go through `message` and `inbox`. A group
// whose ranks are in several processes goes through `remote` instead of `local`.
//
// `tests/collectives/layers.rs` lists the modules in order. Each imports only earlier ones.
//
// # Lock order
//
// Two locks are held together in only two cases:
//
// 1. A group's lock, then that of a round's `Slots`.
// 2. A communicator's list of abort handles, then one handle's targets.
//
// No rank is woken under a group's, an inbox's or a link's lock, and no user's value is cloned,
// folded or dropped there. Any of those can drop a communicator, which takes these locks.

mod abort_handle;
mod awaited;
mod communicator;
mod endpoint;
mod error;
mod failure;
mod group;
mod inbox;
mod incoming;
pub mod latest;
mod local;
mod message;
#[cfg(test)]
mod models;
mod monitor;
mod operation;
mod reader;
mod regroup;
#[cfg(feature = "wire")]
mod remote;
mod report;
mod round_data;
mod rounds;
mod shrink;
mod signature;
mod sync;
mod transport;
mod util;
mod values;
mod wait;

pub use communicator::{Communicator, group};
pub use error::CollectiveError;
pub use failure::CollectiveErrorKind;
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
    #[cfg(feature = "wire")]
    pub use crate::communicator::connect;
    pub use crate::monitor::Monitor;
    #[cfg(feature = "wire")]
    pub use crate::remote::{Downlink, Notice, Relay, Request, Violation};
    pub use crate::transport::{Codec, Sealed};
}
