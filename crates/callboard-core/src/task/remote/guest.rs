//! A task that another node waits for.

use std::fmt;
use std::sync::Arc;
use std::task::Waker;

use tokio::time::Instant;

use super::{Failed, Fault, Gate, Strike};
use crate::task::state::{DONE, ENDED, FAILING, GATED, RAN};
use crate::task::waiters::Seat;
use crate::task::{Body, Failure, Task, TaskErrorKind, TaskHandle, TaskId, TaskRef};

/// Follows a task and its subtree without a Tokio task of its own, and never runs it.
pub struct Guest {
    task: TaskRef,
    seat: Seat,
    /// Who is to have the seat, should the task's end leave descendants to wait for.
    unseated: Option<Waker>,
}

/// How far a [`Guest`] has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// It has not ended.
    Live,
    /// It has ended, and a descendant has not.
    Lingering,
    /// Its whole subtree has ended.
    Done,
}

impl Guest {
    /// Follows `task`. From now on, `waker` is woken when its progress changes.
    pub fn follow(task: TaskRef, waker: &Waker) -> Self {
        let mut seat = Seat::default();
        seat.take(task.record(), waker, None);
        Self { task, seat, unseated: None }
    }

    /// As [`follow`](Self::follow), for whoever keeps the task's handle until it ends and never
    /// polls that. It waits in the handle's place, which takes no allocation.
    pub fn own(task: TaskRef, waker: Waker) -> Self {
        task.record().register(&waker, None);
        Self { task, seat: Seat::default(), unseated: Some(waker) }
    }

    /// The task's id.
    pub fn id(&self) -> TaskId {
        self.task.id()
    }

    /// How far it has come.
    pub fn progress(&mut self) -> Progress {
        let task = self.task.record();
        let mut state = task.state.load();
        if let Some(waker) = self.unseated.take_if(|_| state.only(ENDED | DONE) == ENDED) {
            state = self.seat.take(task, &waker, None);
        }
        match (state.has(ENDED), state.has(DONE)) {
            (false, _) => Progress::Live,
            (true, false) => Progress::Lingering,
            (true, true) => Progress::Done,
        }
    }

    /// How a task that has ended failed, if it did.
    pub fn failed(&self) -> Option<Failed> {
        let task = self.task.record();
        let state = task.state.load();
        state
            .has(FAILING)
            .then(|| Failed { fault: Fault::of(&task.failure()), started: state.has(RAN) })
    }

    /// Applies a cancel from another node.
    pub fn strike(&self, strike: &Strike) {
        self.task.record().cancel(&strike.fault.failure(), strike.recursive, strike.force);
    }

    /// Cancels it and its subtree, because this node is leaving.
    pub fn cut_short(&self, reason: &str) {
        self.task.record().cancel(&Failure::closing(Some(reason.into())), true, false);
    }

    /// Whether it has failed only because this node is leaving or shutting down.
    pub fn was_cut_short(&self) -> bool {
        let task = self.task.record();
        let links = task.links.lock();
        let is_the_nodes = |it: Arc<Failure>| it.is_closing || it.kind == TaskErrorKind::Shutdown;
        task.any_failure(&links).is_some_and(is_the_nodes)
            && !links.any_extras().is_some_and(|extras| extras.called_off)
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.seat.vacate(self.task.record());
    }
}

impl fmt::Debug for Guest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Guest").field(&self.task).finish()
    }
}

impl Task<dyn Body> {
    fn gate(&self) -> Option<Arc<dyn Gate>> {
        self.links.lock().more.as_ref()?.gate.clone()
    }

    /// Fails the task unless its gate admits it.
    pub(in crate::task) fn pass_gate(self: &Arc<Self>) {
        if let Some(Err(fault)) = self.gate().map(|gate| gate.admit()) {
            self.reject(&fault.failure());
        }
    }

    /// The deadline of an ancestor on another node. It is known only while this task lives.
    pub(in crate::task) fn deadline_from_afar(&self) -> Option<Instant> {
        let known = self.state.load().only(GATED | ENDED) == GATED;
        known.then(|| self.gate()?.inherited_deadline())?
    }
}

/// The value of a task that has ended, if it has one. A failure counts as seen.
pub fn take_value<T>(mut handle: TaskHandle<T>) -> Option<T> {
    handle.taken = handle.task.has_ended();
    handle.taken.then(|| handle.read().ok())?
}
