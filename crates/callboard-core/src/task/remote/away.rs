//! A task whose body runs on another node.

use std::sync::Arc;

use tokio::time::Instant;

use super::{Failed, Fault, Relay, Strike, Terms};
use crate::task::state::{
    ENDED, FAILING, RAN, REF, RELAYS, SHIELDED, STARTED, SWEEPS, SYNC, TIMED, TRIPWIRE, UNFORCIBLE,
};
use crate::task::{Birth, Body, Record, TaskId, TaskRef, TaskState};

/// The duty to end a task that runs elsewhere. Dropped undone, it fails the task.
///
/// The task counts as having one more child, which stands for all its descendants there. So it
/// stays in the tree, where a recursive cancel finds it, until this is dropped.
#[derive(Debug)]
pub struct Away {
    task: TaskRef,
    held_open: bool,
}

impl Away {
    /// The traits of such a task. It has no body to drop, so an eviction abandons it.
    pub(crate) const TRAITS: u64 = RELAYS | SYNC;

    /// Takes over a task that has been started.
    pub(crate) fn new(task: &Record) -> Self {
        Self { task: TaskRef::new(task), held_open: false }
    }

    /// Makes a task that stands for one of another node.
    pub fn stand_in(relay: Arc<dyn Relay>, forcible: bool) -> (Self, TaskRef) {
        let flags = Self::TRAITS | STARTED | RAN | if forcible { 0 } else { UNFORCIBLE };
        let task: Record = Birth::below(None, flags).deliver(StandIn(relay));
        let this = Self::new(&task);
        // It counts as having a handle: if nobody sees the real task fail, its own node says so.
        task.state.release(REF);
        (this, TaskRef::new(&task))
    }

    /// The task's id.
    pub fn id(&self) -> TaskId {
        self.task.id()
    }

    pub(crate) fn record(&self) -> &Record {
        self.task.record()
    }

    /// The task's options as of now.
    pub(crate) fn terms(&self, detached: bool) -> Terms {
        let task = self.record();
        let state = task.state.load();
        let left = |deadline: Instant| deadline.saturating_duration_since(Instant::now());
        let name = task.links.lock().any_extras().and_then(|extras| extras.name.clone());
        Terms {
            name: name.map(|name| name.to_string()),
            timeout: state.has(TRIPWIRE).then(|| task.own_deadline()).flatten().map(left),
            inherited: state.has(TIMED).then(|| task.deadline()).flatten().map(left),
            outlives: detached || state.has(SHIELDED),
            sweeps: state.has(SWEEPS),
        }
    }

    /// Keeps the task in the tree after it has ended, because it has descendants that have not.
    pub fn linger(&mut self) {
        self.held_open = self.held_open || self.record().hold_open();
    }

    /// Ends the task with its value, even if a cancel is on its way. Returns false if it was
    /// evicted.
    pub fn succeed(&self) -> bool {
        self.record().end_as(RAN, None)
    }

    /// Ends the task with `failed`, unless it has a cause already, which stands.
    pub fn fail(&self, failed: &Failed) {
        let task = self.record();
        // A deadline that has passed there has passed here, where an ancestor may share it.
        if task.state.load().has(TRIPWIRE) {
            task.check_tripwire();
        }
        let state = task.record_failure(&failed.fault.failure(), ENDED);
        if state.has(FAILING) {
            task.end_as(state.failure_flags() | if failed.started { RAN } else { 0 }, None);
        }
    }

    /// Ends a task whose fate will never be known.
    pub fn lose(&self, fault: Fault) {
        self.fail(&Failed { fault, started: true });
    }
}

impl Drop for Away {
    fn drop(&mut self) {
        let task = self.record();
        // One that is no longer started has gone back to its queue.
        if task.state.load().has(STARTED) {
            task.abort();
        }
        if self.held_open {
            task.let_close();
        }
    }
}

struct StandIn(Arc<dyn Relay>);

impl Body for StandIn {
    fn name(&self) -> &'static str {
        "task of another node"
    }

    fn waiting(&self) -> TaskState {
        TaskState::Running
    }

    fn withdraw(&self) {}

    fn discard_output(&self) {}

    fn relay(&self, task: TaskId, strike: Strike) {
        self.0.relay(task, strike);
    }
}
