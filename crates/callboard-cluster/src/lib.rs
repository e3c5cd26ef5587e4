//! Callboard across machines, on NATS. Depend on `callboard` with the feature `cluster` instead.

// The folders are layers. Each uses only those before it in this list, which a test checks:
//
//   types       Errors, names and ids
//   codec       Users' values as bytes
//   wire        Every packet, frame and record
//   io          The traits of a back end, and a compare-and-swap table over them
//   link        An ordered, lossless stream of frames, over messages that are neither
//   membership  Leases, the roster and the failure detector
//   placer      Which node a waiting actor is offered to
//   hub         The seats of groups of ranks
//   calls       Where a proxy's calls go, and what becomes of each at its two ends
//   ownership   Who watches the actors that a node answers for, and who keeps them alive
//   engine      The task that joins a node's proxies and actors to its links
//   backend     NATS, and a network in memory
//   node        The public API

#![forbid(unsafe_code)]
// The linter takes the names of NATS's parts for code.
#![allow(clippy::doc_markdown)]

mod backend;
mod calls;
mod codec;
mod engine;
mod hub;
mod io;
mod link;
mod membership;
mod node;
mod ownership;
mod placer;
mod types;
mod wire;

pub use backend::memory::{Faults, Network, Traffic};
pub use engine::RemoteActor;
pub use node::{ActorInfo, Node, NodeInfo, NodeOptions, Pool, Remote, TaskInfo, Topic};
pub use types::{ClusterError, ClusterErrorKind};

/// What the dashboard and the code that `#[actor(remote)]` generates need. It is no part of the
/// public API.
#[doc(hidden)]
pub mod __private {
    pub use callboard_core::__private::remote::wire;
    pub use {inventory, serde};

    pub use crate::engine::{
        Endpoint, Further, Portable, RemoteActor, Returned, call, call_stream, read_reference,
        refuse_call, refuse_stream, write_reference,
    };
    pub use crate::node::{list_recorded, listed_as, start_recording};
    pub use crate::types::Linked;
}
