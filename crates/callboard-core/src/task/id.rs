//! Task ids.

use std::cell::Cell;
use std::fmt;
use std::str::FromStr;
use std::sync::atomic::{AtomicU64, Ordering};

/// Identifies a task. No two tasks of one process share an id, but ids say nothing about age.
///
/// What [`Display`](fmt::Display) writes, [`FromStr`] reads back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "wire", derive(serde::Serialize, serde::Deserialize))]
#[allow(clippy::unsafe_derive_deserialize, reason = "the `unsafe` is within `thread_local!`")]
pub struct TaskId(u64);

impl TaskId {
    /// Each thread takes ids a block at a time, so that calls share no counter.
    #[inline]
    pub(crate) fn next() -> Self {
        const BLOCK: u64 = 1024;
        static BLOCKS: AtomicU64 = AtomicU64::new(0);
        thread_local!(static LAST: Cell<u64> = const { Cell::new(0) });

        let mut last = LAST.get();
        if last.is_multiple_of(BLOCK) {
            last = BLOCKS.fetch_add(BLOCK, Ordering::Relaxed);
        }
        LAST.set(last + 1);
        Self(last + 1)
    }

    pub(crate) fn number(self) -> u64 {
        self.0
    }
}

impl fmt::Display for TaskId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for TaskId {
    type Err = ParseTaskIdError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self).map_err(|_| ParseTaskIdError(text.to_owned()))
    }
}

/// The text was not a [`TaskId`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a task id: expected a whole number")]
pub struct ParseTaskIdError(String);
