//! One system's switches, and all that it keeps while they are on.
//!
//! The lock on the incidents comes before a log's. A task's lock does too, and none is taken under
//! either.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use slab::Slab;
use tokio::time::Instant;

use super::incidents::Incidents;
use super::log::Log;
use super::meter::{self, Meter};
use super::notice::Posted;
use super::{Callee, Crash, Deadlock, EndedTask, Stamp, Totals, Unseen};
use crate::actor::{ActorId, Mailbox};
use crate::sharded::{SHARDS, home};
use crate::sync::Mutex;
use crate::system::TaskInfo;
use crate::task::TaskId;

const HISTORY: u8 = 1;
const METRICS: u8 = 2;

/// How many failures, crashes and deadlocks are kept, each.
pub(super) const RECENT: usize = 256;

#[derive(Default)]
pub(crate) struct Recorder {
    /// Nothing is published through it, so every access is relaxed.
    switches: AtomicU8,
    logs: OnceLock<[Arc<Log>; SHARDS]>,
    /// Boxed, to keep these locks off the cache line that every submission reads.
    pub(super) incidents: Box<Mutex<Incidents>>,
    pub(super) notices: Box<Mutex<Slab<Posted>>>,
    pub(super) unseen: Box<Unseen>,
}

impl Recorder {
    #[inline]
    pub(crate) fn is_on(&self) -> bool {
        self.switches.load(Relaxed) != 0
    }

    pub(crate) fn keeps_history(&self) -> bool {
        self.switches.load(Relaxed) & HISTORY != 0
    }

    pub(super) fn capacity(&self) -> usize {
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
    ) -> Option<Box<Stamp>> {
        let switches = self.switches.load(Relaxed);
        let log = self.logs.get().filter(|_| switches & HISTORY != 0);
        let log = log.map(|logs| logs[home()].clone());
        let meter = if switches & METRICS == 0 { None } else { Meter::submitted(name) };
        (log.is_some() || meter.is_some()).then(|| Box::new(Stamp::new(parent(), log, meter)))
    }

    pub(crate) fn restarted(&self, type_name: &'static str) {
        if self.switches.load(Relaxed) & METRICS != 0 {
            meter::restarted(type_name);
        }
    }

    pub(crate) fn crashed(&self, actor: &Arc<Mailbox>, task: Option<TaskId>, message: Arc<str>) {
        let Callee { id, type_name, name } = actor.callee();
        let crash = Crash { at: Instant::now(), actor: id, type_name, name, task, message };
        self.incidents.lock().add_crash(Arc::downgrade(actor), crash);
    }

    pub(crate) fn deadlocked(&self, circle: Vec<TaskInfo>) {
        self.incidents.lock().add_deadlock(Deadlock { at: Instant::now(), circle });
    }

    pub(crate) fn last_crash(&self, actor: ActorId) -> Option<Crash> {
        self.incidents.lock().last_crash(actor).cloned()
    }

    /// The last `limit` tasks of the history, in the order that they ended.
    pub(crate) fn latest(&self, limit: usize) -> Vec<EndedTask> {
        let limit = limit.min(self.capacity());
        self.merge(limit, |log, all| log.visit_latest(limit, |task| all.push(task.clone())))
    }

    pub(super) fn find(&self, id: TaskId) -> Option<EndedTask> {
        let mut found = self.failures().into_iter().find(|task| task.id == id);
        for log in self.logs() {
            log.visit_latest(usize::MAX, |task| {
                if task.id == id {
                    found = Some(task.clone());
                }
            });
        }
        found
    }

    pub(super) fn failures(&self) -> Vec<EndedTask> {
        self.merge(RECENT, Log::copy_failures)
    }

    pub(super) fn totals(&self) -> Totals {
        let mut totals = Totals::default();
        self.logs().for_each(|log| log.add_totals_to(&mut totals));
        totals
    }

    fn merge(&self, limit: usize, copy: impl Fn(&Log, &mut Vec<EndedTask>)) -> Vec<EndedTask> {
        let mut all = Vec::new();
        for log in self.logs() {
            copy(log, &mut all);
            all.sort_by_key(EndedTask::ended_at);
            all.drain(..all.len().saturating_sub(limit));
        }
        all
    }

    fn logs(&self) -> impl Iterator<Item = &Arc<Log>> {
        self.logs.get().into_iter().flatten()
    }
}

/// Adds to a list that holds at most `limit`, which is not zero.
pub(super) fn push_bounded<T>(list: &mut VecDeque<T>, limit: usize, item: T) {
    if list.len() >= limit {
        list.pop_front();
    }
    list.push_back(item);
}
