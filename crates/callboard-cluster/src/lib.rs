//! Callboard across machines, on NATS. Depend on `callboard` with the feature `cluster` instead.
//!
//! From the bottom up:
//!
//! - `store` is a compare-and-swap table in a JetStream stream. `membership` keeps leases and the
//!   roster in it, and `placement` the records that say which node has which actor.
//! - `link` makes an ordered, lossless stream of `frame`s out of NATS messages, which are neither.
//! - `engine` is the one task of a node that reads and writes its links. It joins the proxies of
//!   the core on the caller's node to ordinary calls on the actor's.
//! - `group` joins the ranks of a communicator, through a hub on one of their nodes.

#![forbid(unsafe_code)]
// The linter takes the names of NATS's parts for code.
#![allow(clippy::doc_markdown)]

mod access;
mod address;
mod connect;
mod directory;
mod endpoint;
mod engine;
mod error;
#[cfg(test)]
mod format_tests;
mod frame;
mod group;
mod leave;
mod link;
mod membership;
mod node;
mod options;
mod placement;
mod shared;
mod store;
mod subjects;
mod survey;
mod value;

pub use endpoint::RemoteActor;
pub use error::{ClusterError, ClusterErrorKind};
pub use group::Remote;
pub use node::Node;
pub use options::NodeOptions;
pub use survey::{ActorInfo, NodeInfo, TaskInfo};

/// The first byte of every message and stored record.
const FORMAT: u8 = 1;

/// What the dashboard and the code that `#[actor(remote)]` generates need. It is no part of the
/// public API.
#[doc(hidden)]
pub mod __private {
    pub use callboard_core::__private::remote::wire;
    pub use inventory;
    pub use serde;

    pub use crate::address::{read_reference, write_reference};
    pub use crate::endpoint::{Endpoint, Further, Portable, RemoteActor, call};
    pub use crate::survey::{list_recorded, listed_as};
}
