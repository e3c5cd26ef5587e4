//! The programs that are measured. Each checks its result and returns its figure.
//!
//! Ping-pong, fork-join, chameneos and banking follow the descriptions in Imam and Sarkar's Savina
//! suite of actor benchmarks.

pub(crate) mod agent;
pub(crate) mod atomic;
pub(crate) mod banking;
pub(crate) mod builds;
pub(crate) mod calls;
pub(crate) mod chameneos;
mod counter;
pub(crate) mod dashboard;
pub(crate) mod fork_join;
pub(crate) mod keys;
pub(crate) mod latency;
pub(crate) mod memory;
pub(crate) mod ping_pong;
pub(crate) mod ring;
pub(crate) mod scaling;
pub(crate) mod skynet;
pub(crate) mod tree;
pub(crate) mod waits;

use crate::actors::{Behavior, Library};

/// An address that messages can carry for free. A clone costs actix two allocations, and the
/// others an atomic or several, which is not what these workloads compare.
type Shared<L, B> = &'static <L as Library>::Address<B>;

/// Spawns an actor that lives as long as the sample's process.
fn spawn_shared<L: Library, B: Behavior>(behavior: B) -> Shared<L, B> {
    Box::leak(Box::new(L::spawn(behavior)))
}
