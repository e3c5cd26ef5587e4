//! A list that many threads add to without meeting at one lock.

use std::sync::atomic::{AtomicUsize, Ordering};

use slab::Slab;

use super::sync::Mutex;

pub(crate) const SHARDS: usize = 16;

/// An empty shard with room for more entries than this gives its memory back.
const KEPT_CAPACITY: usize = 1024;

/// A reader lets go of a lock after this many entries, so that it holds no writer up for long.
pub(crate) const CHUNK: usize = 256;

pub(crate) struct Sharded<T>([Shard<T>; SHARDS]);

/// Aligned so that no two locks share a cache line.
#[repr(align(128))]
struct Shard<T>(Mutex<Slab<T>>);

#[derive(Clone, Copy)]
pub(crate) struct Key(usize);

/// The shard that this thread uses.
#[inline]
pub(crate) fn home() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local!(static HOME: usize = THREADS.fetch_add(1, Ordering::Relaxed) % SHARDS);
    HOME.with(|home| *home)
}

impl<T: Clone> Sharded<T> {
    pub(crate) fn insert(&self, value: T) -> Key {
        let shard = home();
        Key(self.0[shard].0.lock().insert(value) * SHARDS + shard)
    }

    /// Adds what `make` builds from its own key.
    pub(crate) fn insert_with(&self, make: impl FnOnce(Key) -> T) -> T {
        let shard = home();
        let mut slab = self.0[shard].0.lock();
        let entry = slab.vacant_entry();
        let key = Key(entry.key() * SHARDS + shard);
        entry.insert(make(key)).clone()
    }

    pub(crate) fn remove(&self, key: Key) -> T {
        let mut slab = self.0[key.0 % SHARDS].0.lock();
        let value = slab.remove(key.0 / SHARDS);
        if slab.is_empty() && slab.capacity() > KEPT_CAPACITY {
            *slab = Slab::new();
        }
        value
    }

    /// Lets `visit` change each entry. It runs under a lock.
    pub(crate) fn for_each(&self, mut visit: impl FnMut(&mut T)) {
        for shard in &self.0 {
            shard.0.lock().iter_mut().for_each(|(_, value)| visit(value));
        }
    }

    /// Gives `visit` a `copy` of every entry that is present for the whole call, and perhaps of some
    /// that are not. Only `copy` runs under a lock.
    pub(crate) fn visit<U>(&self, copy: impl Fn(&T) -> U, mut visit: impl FnMut(U)) {
        let mut chunk = Vec::new();
        for shard in &self.0 {
            let end = shard.0.lock().capacity();
            for start in (0..end).step_by(CHUNK) {
                let slab = shard.0.lock();
                chunk.extend((start..start + CHUNK).filter_map(|key| slab.get(key)).map(&copy));
                drop(slab);
                chunk.drain(..).for_each(&mut visit);
            }
        }
    }

    /// What [`visit`](Self::visit) would give.
    pub(crate) fn to_vec(&self) -> Vec<T> {
        let mut all = Vec::new();
        self.visit(T::clone, |value| all.push(value));
        all
    }
}

impl<T> Default for Sharded<T> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Shard(Mutex::new(Slab::new()))))
    }
}
