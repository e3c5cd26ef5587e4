//! Every value that two runs of one program can differ in, other than the order of Tokio's polls.
//!
//! No other module counts ids or reads a real clock, and none lets a hash order or a random number
//! decide anything.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::types::{ActorId, TaskId};

/// Each thread takes ids a block at a time, so that calls share no counter.
#[inline]
pub(crate) fn task_id() -> TaskId {
    const BLOCK: u64 = 1024;
    static BLOCKS: AtomicU64 = AtomicU64::new(0);
    thread_local!(static LAST: Cell<u64> = const { Cell::new(0) });

    let mut last = LAST.get();
    if last.is_multiple_of(BLOCK) {
        last = BLOCKS.fetch_add(BLOCK, Relaxed);
    }
    LAST.set(last + 1);
    TaskId::new(last + 1)
}

pub(crate) fn actor_id() -> ActorId {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    ActorId::new(NEXT.fetch_add(1, Relaxed))
}

/// Real nanoseconds since the first call, which order events even while Tokio's clock is paused.
pub(crate) fn real_nanos() -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    u64::try_from(EPOCH.elapsed().as_nanos()).unwrap_or(u64::MAX)
}

/// Runs `code`, and returns by how much the OS's coarse clock moved meanwhile, if it did. That clock
/// ticks every few milliseconds, and costs a fraction of what the exact one does.
#[inline(always)]
pub(super) fn ticks_during<R>(code: impl FnOnce() -> R) -> (R, Option<Duration>) {
    let before = coarsetime::Instant::now_without_cache_update();
    let result = code();
    let after = coarsetime::Instant::now_without_cache_update();
    (result, (after != before && !is_paused()).then(|| (after - before).into()))
}

/// Whether Tokio's clock stands still while the real one moves.
#[cold]
fn is_paused() -> bool {
    let (before, real) = (tokio::time::Instant::now(), Instant::now());
    while real.elapsed().is_zero() {}
    before.elapsed().is_zero()
}
