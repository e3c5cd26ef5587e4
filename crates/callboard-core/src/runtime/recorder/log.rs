//! One shard of the history: the ended tasks of those that one thread submitted.

use std::collections::VecDeque;

use super::Totals;
use super::recent::{Alike, Recent, Repeated};
use crate::types::{EndedTask, TaskErrorKind};
use crate::util::sharded::CHUNK;
use crate::util::sync::Mutex;

/// Aligned so that no two locks share a cache line.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Log(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    capacity: usize,
    latest: VecDeque<EndedTask>,
    /// Kept apart, so that a flood of successes does not push them out.
    failures: Recent<EndedTask>,
    totals: Totals,
}

impl Alike for EndedTask {
    fn is_like(&self, other: &Self) -> bool {
        self.error_kind() == other.error_kind() && self.name() == other.name()
    }
}

impl Log {
    pub(super) fn capacity(&self) -> usize {
        self.0.lock().capacity
    }

    pub(super) fn set_capacity(&self, capacity: usize) {
        let mut entries = self.0.lock();
        entries.capacity = capacity;
        let excess = entries.latest.len().saturating_sub(capacity);
        entries.latest.drain(..excess);
        entries.latest.shrink_to(capacity);
        if capacity == 0 {
            entries.failures = Recent::default();
        }
    }

    pub(super) fn add(&self, task: EndedTask) {
        let Entries { capacity, latest, failures, totals } = &mut *self.0.lock();
        if *capacity == 0 {
            return;
        }
        totals.count(&task);
        if task.error_kind().is_some_and(|kind| kind != TaskErrorKind::Cancelled) {
            failures.add(task.clone(), 1);
        }
        // Doubling would overshoot the capacity.
        if latest.len() == latest.capacity() && latest.len() < *capacity {
            latest.reserve_exact(latest.len().max(1).min(*capacity - latest.len()));
        }
        if latest.len() >= *capacity {
            latest.pop_front();
        }
        latest.push_back(task);
    }

    /// Visits the last `limit` tasks that are here now, less any that are pushed out meanwhile.
    pub(super) fn visit_latest(&self, limit: usize, mut visit: impl FnMut(&EndedTask)) {
        let entries = self.0.lock();
        let (added, mut left) = (entries.totals.ended(), limit.min(entries.latest.len()));
        drop(entries);
        while left > 0 {
            let entries = self.0.lock();
            let newer = usize::try_from(entries.totals.ended() - added).unwrap_or(usize::MAX);
            let end = entries.latest.len().saturating_sub(newer);
            left = left.min(end);
            entries.latest.range(end - left..end).take(CHUNK).for_each(&mut visit);
            left = left.saturating_sub(CHUNK);
        }
    }

    pub(super) fn failures(&self) -> Vec<Repeated<EndedTask>> {
        self.0.lock().failures.to_vec()
    }

    pub(super) fn add_totals_to(&self, sum: &mut Totals) {
        sum.add(&self.0.lock().totals);
    }
}
