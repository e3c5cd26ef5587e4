//! Errors, names and ids.

mod actor_type;
mod error;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub(crate) use self::actor_type::ActorType;
pub use self::actor_type::Linked;
pub(crate) use self::error::Result;
pub use self::error::{ClusterError, ClusterErrorKind};

/// The first byte of every message and stored record.
pub(crate) const FORMAT: u8 = 2;

/// One life of a node, from joining until its lease is revoked. It is the revision of its member
/// record, so a later life has a greater id.
pub(crate) type LifeId = u64;

/// Identifies an actor throughout the cluster, wherever it moves. It is random.
pub(crate) type Key = u64;

/// NATS makes a directory of the stream's name, in which each byte of this takes two.
pub(crate) const MAX_CLUSTER_NAME: usize = 100;
pub(crate) const MAX_NAME: usize = 255;

/// Refuses a name that is empty, or has more than `max` bytes.
pub(crate) fn check_name(of: &str, name: &str, max: usize) -> Result<()> {
    if (1..=max).contains(&name.len()) {
        return Ok(());
    }
    let size = name.len();
    Err(ClusterError::invalid(format!("{of}'s name must have 1 to {max} bytes, but has {size}")))
}

/// No user code runs under this crate's locks, so a panic leaves nothing half done.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
