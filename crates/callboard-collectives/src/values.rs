//! Containers for a round's values, between the ranks that give them and those that take them.
//!
//! Each is in an `Arc`, held by the open round and by the futures that will read it. A rank reads
//! only after its wait has ended, by when the values are there.

use std::mem;
use std::sync::{Arc, OnceLock};

use crate::sync::{Mutex, lock};

const FILLED: &str = "a value is stored before it is read";

/// Takes a value that many ranks receive. They clone it in parallel, and the last has the original.
pub(crate) fn clone_or_take<T: Clone>(cell: Arc<OnceLock<T>>) -> T {
    // Reading the count first spares most ranks a write to memory that they all share.
    let shared = if Arc::strong_count(&cell) == 1 { Arc::try_unwrap(cell) } else { Err(cell) };
    shared.map_or_else(|cell| cell.get().cloned(), OnceLock::into_inner).expect(FILLED)
}

/// An empty slot for each rank's value.
pub(crate) fn empty_slots<T>(size: usize) -> Vec<Option<T>> {
    (0..size).map(|_| None).collect()
}

/// The values in `slots`, none of which is empty.
pub(crate) fn unwrap_slots<T>(slots: Vec<Option<T>>) -> Vec<T> {
    slots.into_iter().map(|slot| slot.expect(FILLED)).collect()
}

/// One value for each rank, each taken once.
pub(crate) struct Slots<T>(Mutex<Vec<Option<T>>>);

impl<T> Slots<T> {
    pub(crate) fn new(size: usize) -> Self {
        Self(Mutex::new(empty_slots(size)))
    }

    pub(crate) fn put(&self, rank: usize, value: T) {
        lock(&self.0)[rank] = Some(value);
    }

    pub(crate) fn put_all(&self, values: Vec<T>) {
        *lock(&self.0) = values.into_iter().map(Some).collect();
    }

    pub(crate) fn take(&self, rank: usize) -> T {
        lock(&self.0)[rank].take().expect(FILLED)
    }

    /// Every value, in rank order.
    pub(crate) fn take_all(&self) -> Vec<T> {
        unwrap_slots(mem::take(&mut *lock(&self.0)))
    }
}

impl<T> Slots<Vec<Option<T>>> {
    /// The value at `column` in each rank's row.
    pub(crate) fn take_column(&self, column: usize) -> Vec<T> {
        let mut rows = lock(&self.0);
        rows.iter_mut().map(|row| row.as_mut()?[column].take()).map(|v| v.expect(FILLED)).collect()
    }
}
