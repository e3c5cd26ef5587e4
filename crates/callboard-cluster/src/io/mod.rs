//! What a node needs from outside: messages, records, a clock and random numbers.
//!
//! Timers are not here. They are Tokio's, which a test can pause.

mod slot;
mod store;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;

pub(crate) use self::slot::Slot;
pub(crate) use self::store::{EMPTY, Entry, Store};
use crate::types::Result;

/// One node's way to its cluster.
pub(crate) trait Backend: Send + Sync {
    /// Opens a connection that shares no queue with any other.
    fn connect(&self) -> BoxFuture<'_, Result<Connection>>;

    /// Runs `work` where the node's own tasks cannot hold it up.
    fn spawn_apart(&self, work: BoxFuture<'static, ()>) -> std::io::Result<()>;

    /// Wraps all the `work` of one of the node's Tokio tasks.
    fn host(&self, work: BoxFuture<'static, ()>) -> BoxFuture<'static, ()> {
        work
    }

    fn now(&self) -> Moment;

    /// A number that no other node will draw.
    fn random(&self) -> u64;

    /// Whether the nodes are meant to share one `System`, so that each must keep to its own part.
    fn shares_system(&self) -> bool;
}

#[derive(Clone)]
pub(crate) struct Connection {
    pub(crate) transport: Arc<dyn Transport>,
    pub(crate) records: Arc<dyn Records>,
}

/// A reading of a node's two clocks, each from an origin of its own.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    /// It never jumps, but may stand still while the machine is suspended.
    pub(crate) steady: Duration,
    /// It runs through a suspension, but may be set to any time.
    pub(crate) wall: Duration,
}

/// Where messages are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Channel {
    /// Packets to one node.
    Inbox(u64),
    /// A hint to every node that one has joined or gone. Losing it costs only time.
    Roster,
    /// Likewise, that resources have become free.
    Vacancy,
}

/// Publishes a message on one channel, and never waits.
pub(crate) type Outlet = Box<dyn Fn(Bytes) + Send + Sync>;

/// Messages, which may be lost, repeated or late.
pub(crate) trait Transport: Send + Sync {
    fn outlet(&self, channel: Channel) -> Outlet;

    /// The stream ends when the connection has closed for good.
    fn subscribe(&self, channel: Channel) -> BoxFuture<'_, Result<BoxStream<'static, Bytes>>>;

    /// The most bytes in a message or a record.
    fn max_payload(&self) -> usize;

    /// Waits until what has been published has left the process.
    fn flush(&self) -> BoxFuture<'_, ()>;
}

/// One try at an operation on the records. It may take effect even if it fails or never ends.
pub(crate) type Attempt<'a, T> = BoxFuture<'a, Result<T, String>>;

/// Slots that each hold one record. Revisions rise across all slots.
pub(crate) trait Records: Send + Sync {
    /// Makes the table unless it is there, and checks that it is safe to use.
    fn open(&self) -> BoxFuture<'_, Result<()>>;

    /// The record in `slot`. With `after`, that is a pattern, and this gives the first record in it
    /// that has a later revision. The answer may be out of date, and a `None` may be wrong.
    fn read<'a>(&'a self, slot: &'a Slot, after: Option<u64>) -> Attempt<'a, Option<Found>>;

    /// Writes `payload` if `slot` has the revision `expected`. Of racing writes, one succeeds.
    fn write<'a>(&'a self, slot: &'a Slot, expected: u64, payload: Bytes) -> Attempt<'a, Written>;

    /// Empties the slot that has this revision, if any still does.
    fn delete(&self, revision: u64) -> Attempt<'_, ()>;
}

#[derive(Clone, Debug)]
pub(crate) struct Found {
    pub(crate) revision: u64,
    pub(crate) payload: Bytes,
    /// By the store's clock.
    pub(crate) written_at: SystemTime,
}

#[derive(Debug)]
pub(crate) enum Written {
    As(u64),
    /// The slot has another revision.
    Conflict,
    /// The store has no room, for this reason.
    Full(String),
}
