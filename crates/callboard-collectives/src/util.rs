//! Locking with backoff, and lists that give unused memory back.

use std::collections::VecDeque;
use std::hint;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks `mutex`, poisoned or not: ranks leave from destructors, which must not panic, and nothing
/// that can panic runs under one of this crate's locks with the data half changed.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.try_lock().ok().unwrap_or_else(|| lock_contended(mutex))
}

/// A group's lock is held for nanoseconds, so most of the cost of sharing it is moving its data
/// between cores. Backing off lets the core that has the data get several operations done.
#[cold]
fn lock_contended<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    for pauses in [64, 128, 256] {
        (0..pauses).for_each(|_| hint::spin_loop());
        if let Ok(guard) = mutex.try_lock() {
            return guard;
        }
    }
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Pops the front of `queue`, and gives back the memory that a burst has left behind.
#[inline]
pub(crate) fn pop_and_trim<T>(queue: &mut VecDeque<T>) -> Option<T> {
    /// Room for the default window, so that steady traffic never reallocates.
    const KEEP: usize = 2048;

    if queue.capacity() > KEEP && queue.len() < queue.capacity() / 4 {
        queue.shrink_to(KEEP.max(queue.len() * 2));
    }
    queue.pop_front()
}

/// Pushes `item`, first clearing out what is not to be kept if `list` would have to grow.
pub(crate) fn push_and_prune<T>(list: &mut Vec<T>, item: T, keep: impl FnMut(&T) -> bool) {
    if list.len() == list.capacity() {
        list.retain(keep);
        // Room for as many again, so that each push costs constant time on average.
        list.reserve(list.len());
    }
    list.push(item);
}
