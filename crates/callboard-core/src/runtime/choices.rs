//! Every value that two runs of one program can differ in, other than the order of Tokio's polls.
//!
//! No other module counts ids or reads a real clock, and none lets a hash order or a random number
//! decide anything. In a simulation, the simulator gives them all.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

#[cfg(feature = "sim")]
use super::sim::{self, Series};
use crate::types::{ActorId, TaskId};

/// Each thread takes ids a block at a time, so that calls share no counter.
#[inline]
pub(crate) fn task_id() -> TaskId {
    const BLOCK: u64 = 1024;
    static BLOCKS: AtomicU64 = AtomicU64::new(0);
    thread_local!(static LAST: Cell<u64> = const { Cell::new(0) });

    #[cfg(feature = "sim")]
    if let Some(simulator) = sim::current() {
        return TaskId::new(simulator.count(Series::Tasks));
    }
    let mut last = LAST.get();
    if last.is_multiple_of(BLOCK) {
        last = BLOCKS.fetch_add(BLOCK, Relaxed);
    }
    LAST.set(last + 1);
    TaskId::new(last + 1)
}

/// A number for this thread that is no task's id.
#[inline]
pub(crate) fn thread_number() -> u64 {
    thread_local!(static NUMBER: u64 = task_id().number());
    #[cfg(feature = "sim")]
    if sim::is_on() {
        return u32::MAX.into();
    }
    NUMBER.with(|number| *number)
}

pub(crate) fn actor_id() -> ActorId {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    #[cfg(feature = "sim")]
    if let Some(simulator) = sim::current() {
        return ActorId::new(simulator.count(Series::Actors));
    }
    ActorId::new(NEXT.fetch_add(1, Relaxed))
}

/// Real nanoseconds since the first call, which order events even while Tokio's clock is paused.
pub(crate) fn real_nanos() -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    #[cfg(feature = "sim")]
    if let Some(simulator) = sim::current() {
        return 1_000_000 * simulator.count(Series::Clock);
    }
    u64::try_from(EPOCH.elapsed().as_nanos()).unwrap_or(u64::MAX)
}

/// Whether to do at once what could be left to another Tokio task. Both must be correct, since a
/// simulator tries both, whatever is `advised`.
#[inline(always)]
pub(crate) fn shortcut(advised: bool) -> bool {
    #[cfg(feature = "sim")]
    if let Some(simulator) = sim::current() {
        return simulator.takes_shortcut();
    }
    advised
}

/// A reading of a clock that ticks every few milliseconds. Linux's costs a fraction of what the exact
/// one does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct CoarseClock {
    nanos: u64,
}

impl CoarseClock {
    #[cfg(target_os = "linux")]
    #[inline(always)]
    #[allow(clippy::cast_sign_loss, reason = "it counts up from zero, in types that vary")]
    pub(crate) fn now() -> Self {
        let now = nix::time::ClockId::CLOCK_MONOTONIC_COARSE.now().expect("Linux has this clock");
        Self { nanos: now.tv_sec() as u64 * 1_000_000_000 + now.tv_nsec() as u64 }
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn now() -> Self {
        Self { nanos: real_nanos().next_multiple_of(4_000_000) }
    }

    /// Reads it again, and returns by how much it has moved, if it has.
    #[inline(always)]
    pub(super) fn lap(&mut self) -> Option<Duration> {
        let before = std::mem::replace(self, Self::now());
        (*self != before && !is_paused()).then(|| Duration::from_nanos(self.nanos - before.nanos))
    }
}

/// Whether Tokio's clock stands still while the real one moves.
#[cold]
fn is_paused() -> bool {
    let (before, real) = (tokio::time::Instant::now(), Instant::now());
    while real.elapsed().is_zero() {}
    before.elapsed().is_zero()
}
