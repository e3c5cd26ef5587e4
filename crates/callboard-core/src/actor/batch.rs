//! A run of waiting calls that one worker takes up without the mailbox's lock.
//!
//! A worker that locked for each call would spend most of its time fighting the callers for the
//! lock. So it is dealt the calls that follow its own, and claims them one by one. They still count
//! as waiting: whoever needs the queue as it really is *recalls* those that are unclaimed, and
//! [`Mailbox::lock`](super::Mailbox::lock) always does. So no other code has to know of batches.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use crate::sync::AtomicU64;
use crate::task::Record;

/// A shorter batch would not repay its allocation.
pub(super) const SHORTEST: u8 = if cfg!(test) { 1 } else { 4 };
pub(super) const LONGEST: u8 = 32;

/// How much of its time one unit of Tokio's budget pays for. A backlog must yield sooner than a
/// caller does, since a quiet actor's call may be waiting for the thread.
pub(super) const UNIT: Duration = Duration::from_nanos(250);

/// A call, with its sequence number.
type Entry = (u64, Record);

pub(super) struct Batch {
    calls: Vec<Entry>,
    /// How many have been claimed, or [`RECALLED`]. Whoever recalls must see that the calls before
    /// the last claimed have ended, since it takes them out of the queue.
    claimed: AtomicU64,
}

const RECALLED: u64 = u64::MAX;

impl Batch {
    pub(super) fn new(calls: Vec<Entry>) -> Self {
        Self { calls, claimed: AtomicU64::new(0) }
    }

    /// The calls, in the order in which they must be claimed.
    #[inline]
    pub(super) fn calls(&self) -> impl Iterator<Item = (u64, &Record)> {
        (0..).zip(self.calls.iter().map(|(_, call)| call))
    }

    /// Gives the slot to the call at `index`, unless the batch has been recalled.
    #[inline]
    pub(super) fn claim(&self, index: u64) -> bool {
        self.claimed.compare_exchange(index, index + 1, Release, Relaxed).is_ok()
    }

    /// Ends the batch. Returns the calls that were claimed, and the rest.
    pub(super) fn recall(&self) -> (&[Entry], &[Entry]) {
        let claimed = self.claimed.swap(RECALLED, Acquire);
        self.calls.split_at(usize::try_from(claimed).expect("a batch is recalled once"))
    }
}
