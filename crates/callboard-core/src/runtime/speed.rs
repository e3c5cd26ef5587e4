//! Which methods have been seen to be short.
//!
//! A short poll may run inside its caller, or share a Tokio task with other calls. A long one would
//! hold those up. A method starts out with a *debt* of polls that must be timed and found short. A
//! long poll adds to the debt in proportion to its length, so a method that is often slow is never
//! trusted. With no debt, only the coarse clock is read, and a poll that it ticks in is suspect.
//!
//! Times are by Tokio's clock, so while that is paused, every poll is short.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;

use super::choices::CoarseClock;
use crate::types::Method;

/// About ten times what it costs to hand a poll to another Tokio task.
const SHORT: Duration = Duration::from_micros(20);
const FIRST_DEBT: u32 = 3;
/// A short poll may see the coarse clock move this far.
const LONGEST_TICK: Duration = Duration::from_millis(16);

/// What is known of one kind of poll. A race may lose an update, which only costs a measurement.
pub(crate) struct Speed {
    debt: AtomicU32,
}

impl Speed {
    #[inline]
    pub(crate) fn is_short(&self) -> bool {
        self.debt.load(Relaxed) == 0
    }

    /// Runs one poll, and learns from how long it takes. A driver's own time since `clock` was read
    /// counts too, which at worst has a short method handed off for a while.
    #[inline(always)]
    pub(crate) fn watch<R>(&self, clock: &mut CoarseClock, poll: impl FnOnce() -> R) -> R {
        let start = (!self.is_short()).then(Instant::now);
        let (result, ticks) = (poll(), clock.lap());
        if start.is_some() || ticks.is_some() {
            self.learn(
                start.map(|start| start.elapsed()).or(ticks.filter(|&it| it > LONGEST_TICK)),
            );
        }
        result
    }

    /// Without a `time`, the poll is only suspect, and the next one will tell.
    #[cold]
    fn learn(&self, time: Option<Duration>) {
        let lengths = time.map_or(1, |time| time.as_nanos() / SHORT.as_nanos());
        let _ = self.debt.fetch_update(Relaxed, Relaxed, |debt| match lengths {
            0 => debt.checked_sub(1),
            _ => Some(debt.max(lengths.try_into().unwrap_or(u32::MAX))),
        });
    }
}

struct MethodSpeed {
    /// The method's address, or zero while the entry is free.
    key: AtomicUsize,
    first: Speed,
    later: Speed,
}

/// A hash table that is read without a lock, and that nothing leaves.
pub(super) struct Speeds {
    entries: [MethodSpeed; 128],
    overflow: OnceLock<Box<Self>>,
}

impl Speeds {
    #[inline(always)]
    pub(super) fn get(&self, method: &'static Method, is_first: bool) -> &Speed {
        let key = std::ptr::from_ref(method).addr();
        let entry = self.entry(key, 0);
        let entry = if entry.key.load(Relaxed) == key { entry } else { self.search(key) };
        if is_first { &entry.first } else { &entry.later }
    }

    #[inline]
    fn entry(&self, key: usize, probe: usize) -> &MethodSpeed {
        &self.entries[(key / align_of::<Method>() + probe) % self.entries.len()]
    }

    #[cold]
    fn search(&self, key: usize) -> &MethodSpeed {
        let claim = |entry: &&MethodSpeed| match entry.key.load(Relaxed) {
            0 => entry
                .key
                .compare_exchange(0, key, Relaxed, Relaxed)
                .err()
                .is_none_or(|it| it == key),
            taken => taken == key,
        };
        let found = (0..8).map(|probe| self.entry(key, probe)).find(claim);
        found.unwrap_or_else(|| self.overflow.get_or_init(Box::default).search(key))
    }
}

impl Default for Speeds {
    fn default() -> Self {
        let unknown = || Speed { debt: FIRST_DEBT.into() };
        let free = |_| MethodSpeed { key: 0.into(), first: unknown(), later: unknown() };
        Self { entries: std::array::from_fn(free), overflow: OnceLock::new() }
    }
}
