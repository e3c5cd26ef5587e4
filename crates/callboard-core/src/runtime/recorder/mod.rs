//! What a runtime keeps of the past, once that is switched on.
//!
//! Each task gets a [`Stamp`], which at its end goes into a [`log`] and to the [`meter`].

mod incidents;
mod log;
#[cfg_attr(not(feature = "metrics"), path = "no_meter.rs")]
mod meter;
mod recent;
mod stamp;
mod totals;
mod unseen;

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub(crate) use self::incidents::Incidents;
pub use self::incidents::{Crash, Deadlock, Deadlocked};
use self::log::Log;
use self::meter::Meter;
use self::recent::Recent;
pub use self::recent::Repeated;
pub(crate) use self::stamp::Stamp;
pub use self::totals::Totals;
pub(crate) use self::unseen::Unseen;
use crate::types::{EndedTask, TaskId};
use crate::util::sharded::{SHARDS, home};
use crate::util::sync::{Mutex, MutexGuard};

const HISTORY: u8 = 1;
const METRICS: u8 = 2;

#[derive(Default)]
pub(crate) struct Recorder {
    /// Nothing is published through it, so every access is relaxed.
    switches: AtomicU8,
    logs: OnceLock<[Arc<Log>; SHARDS]>,
    /// Boxed, to keep these locks off the cache line that every submission reads.
    incidents: Box<Mutex<Incidents>>,
    unseen: Box<Unseen>,
}

impl Recorder {
    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        self.switches.load(Relaxed) != 0
    }

    pub(crate) fn keeps_history(&self) -> bool {
        self.switches.load(Relaxed) & HISTORY != 0
    }

    pub(crate) fn capacity(&self) -> usize {
        self.logs().next().map_or(0, |log| log.capacity())
    }

    pub(crate) fn set_capacity(&self, capacity: usize) {
        let logs = self.logs.get_or_init(Default::default);
        // Held throughout, so that two callers cannot leave the logs with different capacities.
        let mut incidents = self.incidents.lock();
        for log in logs {
            log.set_capacity(capacity);
        }
        if capacity == 0 {
            self.switches.fetch_and(!HISTORY, Relaxed);
            *incidents = Incidents::default();
        } else {
            self.switches.fetch_or(HISTORY, Relaxed);
        }
    }

    #[cfg(feature = "metrics")]
    pub(crate) fn enable_metrics(&self) {
        meter::describe();
        self.switches.fetch_or(METRICS, Relaxed);
    }

    /// The stamp of a task that is being born, if anything wants one.
    pub(crate) fn stamp(
        &self,
        name: &'static str,
        parent: impl FnOnce() -> Option<TaskId>,
    ) -> Option<Stamp> {
        let switches = self.switches.load(Relaxed);
        let log = self.logs.get().filter(|_| switches & HISTORY != 0);
        let log = log.map(|logs| logs[home()].clone());
        let meter = if switches & METRICS == 0 { None } else { Meter::submitted(name) };
        (log.is_some() || meter.is_some()).then(|| Stamp::new(parent(), log, meter))
    }

    pub(crate) fn restarted(&self, type_name: &'static str) {
        if self.switches.load(Relaxed) & METRICS != 0 {
            meter::restarted(type_name);
        }
    }

    pub(super) fn flush(&self) {
        self.unseen.flush();
    }

    pub(crate) fn incidents(&self) -> MutexGuard<'_, Incidents> {
        self.incidents.lock()
    }

    /// The last `limit` tasks of the history, in the order that they ended.
    pub(crate) fn latest(&self, limit: usize) -> Vec<EndedTask> {
        let (limit, mut all) = (limit.min(self.capacity()), Vec::new());
        for log in self.logs() {
            log.visit_latest(limit, |task| all.push(task.clone()));
            all.sort_by_key(EndedTask::ended_at);
            all.drain(..all.len().saturating_sub(limit));
        }
        all
    }

    pub(crate) fn find(&self, id: TaskId) -> Option<EndedTask> {
        let mut found =
            self.failures().into_iter().map(|it| it.latest).find(|task| task.id() == id);
        for log in self.logs() {
            log.visit_latest(usize::MAX, |task| {
                if task.id() == id {
                    found = Some(task.clone());
                }
            });
        }
        found
    }

    pub(crate) fn failures(&self) -> Vec<Repeated<EndedTask>> {
        let mut all: Vec<_> = self.logs().flat_map(|log| log.failures()).collect();
        all.sort_by_key(|failure| failure.latest.ended_at());
        let mut merged = Recent::default();
        for Repeated { latest, count } in all {
            merged.add(latest, count);
        }
        merged.to_vec()
    }

    pub(crate) fn totals(&self) -> Totals {
        let mut totals = Totals::default();
        self.logs().for_each(|log| log.add_totals_to(&mut totals));
        totals
    }

    fn logs(&self) -> impl Iterator<Item = &Arc<Log>> {
        self.logs.get().into_iter().flatten()
    }
}
