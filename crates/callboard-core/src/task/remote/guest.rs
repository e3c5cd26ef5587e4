//! A task that another node waits for.

use std::fmt;
use std::task::Waker;

use super::{Failed, Fault, Strike};
use crate::task::cancel::cancel_raw;
use crate::task::waiters::{Waiter, await_handle};
use crate::task::{RawTask, TaskHandle, TaskRef, tree};
use crate::types::{Failure, TaskErrorKind, TaskId};

/// Follows a task and its subtree without a Tokio task of its own, and never runs it.
pub struct Guest {
    task: TaskRef,
    waiter: Waiter,
    /// Who is to be woken, should the task's end leave descendants to wait for.
    unregistered: Option<Waker>,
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
        let mut waiter = Waiter::default();
        waiter.register(task.raw(), waker);
        Self { task, waiter, unregistered: None }
    }

    /// As [`follow`](Self::follow), for whoever keeps the task's handle until it ends and never
    /// polls that. It waits in the handle's place, which takes no allocation.
    pub fn own(task: TaskRef, waker: Waker) -> Self {
        await_handle(task.raw(), &waker);
        Self { task, waiter: Waiter::default(), unregistered: Some(waker) }
    }

    /// The task's id.
    pub fn id(&self) -> TaskId {
        self.task.id()
    }

    /// The task.
    pub fn task(&self) -> &TaskRef {
        &self.task
    }

    /// How far it has come.
    pub fn progress(&mut self) -> Progress {
        let task = self.task.raw();
        let mut state = task.load();
        if let Some(waker) = self.unregistered.take_if(|_| state.has_ended() && !state.is_done()) {
            state = self.waiter.register(task, &waker);
        }
        match (state.has_ended(), state.is_done()) {
            (false, _) => Progress::Live,
            (true, false) => Progress::Lingering,
            (true, true) => Progress::Done,
        }
    }

    /// How a task that has ended failed, if it did.
    pub fn failed(&self) -> Option<Failed> {
        let task = self.task.raw();
        let state = task.load();
        state.is_failing().then(|| Failed {
            fault: Fault::of(&task.failure()),
            started: state.has_run(),
            outcome_unknown: task.is_outcome_unknown(),
        })
    }

    /// The call to another node whose subtree there is all that lingers of this task, provided that
    /// nothing but the cluster refers to either, and that a cancel passes from one to the other.
    pub fn only_lingering_call(&self) -> Option<TaskId> {
        let is_forgotten = |task: &RawTask| task.has_ended() && task.load().refs() == 1;
        let task = Some(self.task.raw()).filter(|task| is_forgotten(task))?;
        let call = tree::last_open_child(task)??;
        let passes = is_forgotten(&call) && !call.load().is_shielded();
        (passes && tree::last_open_child(&call)?.is_none()).then(|| call.id())
    }

    /// Applies a cancel from another node.
    pub fn strike(&self, strike: &Strike) {
        cancel_raw(self.task.raw(), &strike.fault.failure(), strike.recursive, strike.force);
    }

    /// Cancels it and its subtree, because this node is leaving.
    pub fn cut_short(&self, reason: &str) {
        cancel_raw(self.task.raw(), &Failure::closing(reason), true, false);
    }

    /// Whether it has failed only because this node is leaving or shutting down.
    pub fn was_cut_short(&self) -> bool {
        let task = self.task.raw();
        let is_the_nodes = |it: &Failure| it.is_closing() || it.kind() == TaskErrorKind::Shutdown;
        task.load().is_failing()
            && is_the_nodes(&task.failure())
            && task.if_extras(|extras| extras.called_off) != Some(true)
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.waiter.leave(self.task.raw());
    }
}

impl fmt::Debug for Guest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Guest").field(&self.task).finish()
    }
}

/// The value of a task that has ended, if it has one. A failure counts as seen.
pub fn take_value<T>(mut handle: TaskHandle<T>) -> Option<T> {
    handle.raw().has_ended().then(|| handle.take().ok())?
}
