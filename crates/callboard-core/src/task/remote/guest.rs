//! A task that another node waits for.

use std::fmt;
use std::task::Waker;

use super::{Failed, Fault, Strike};
use crate::task::cancel::cancel_raw;
use crate::task::handle::RawHandle;
use crate::task::waiters::Waiter;
use crate::task::{RawTask, TaskHandle, TaskRef, tree};
use crate::types::{Failure, TaskErrorKind, TaskId};

/// Follows a task and its subtree without a Tokio task of its own, and never runs it.
pub struct Guest {
    hold: Hold,
    waiter: Waiter,
}

enum Hold {
    Handle(RawHandle),
    Reference(TaskRef),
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
    /// Follows a task that was there before.
    pub fn follow(task: TaskRef) -> Self {
        Self { hold: Hold::Reference(task), waiter: Waiter::default() }
    }

    /// Takes over a call's handle.
    pub fn own<T>(handle: TaskHandle<T>) -> Self {
        Self { hold: Hold::Handle(handle.into_raw()), waiter: Waiter::default() }
    }

    /// The task's id.
    pub fn id(&self) -> TaskId {
        self.hold.task().id()
    }

    /// The task.
    pub fn task(&self) -> TaskRef {
        TaskRef::new(self.hold.task())
    }

    /// From now on, `waker` is woken when its progress changes.
    pub fn watch(&mut self, waker: &Waker) {
        self.waiter.register(self.hold.task(), waker);
    }

    /// How far it has come.
    #[inline]
    pub fn progress(&self) -> Progress {
        let state = self.hold.task().load();
        match (state.has_ended(), state.is_done()) {
            (false, _) => Progress::Live,
            (true, false) => Progress::Lingering,
            (true, true) => Progress::Done,
        }
    }

    /// The value of a call that has ended, if it has one. A failure counts as seen.
    pub fn take_value<T: 'static>(&mut self) -> Option<T> {
        if let Hold::Handle(handle) = &mut self.hold { handle.take_value() } else { None }
    }

    /// How a task that has ended failed, if it did.
    pub fn failed(&self) -> Option<Failed> {
        let task = self.hold.task();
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
        let task = Some(self.hold.task()).filter(|task| is_forgotten(task))?;
        let call = tree::last_open_child(task)??;
        let passes = is_forgotten(&call) && !call.load().is_shielded();
        (passes && tree::last_open_child(&call)?.is_none()).then(|| call.id())
    }

    /// Applies a cancel from another node.
    pub fn strike(&self, strike: &Strike) {
        cancel_raw(self.hold.task(), &strike.fault.failure(), strike.recursive, strike.force);
    }

    /// Cancels it and its subtree, because this node is leaving.
    pub fn cut_short(&self, reason: &str) {
        cancel_raw(self.hold.task(), &Failure::closing(reason), true, false);
    }

    /// Whether it has failed only because this node is leaving or shutting down.
    pub fn was_cut_short(&self) -> bool {
        let task = self.hold.task();
        let is_the_nodes = |it: &Failure| it.is_closing() || it.kind() == TaskErrorKind::Shutdown;
        task.load().is_failing()
            && is_the_nodes(&task.failure())
            && task.if_extras(|extras| extras.called_off) != Some(true)
    }
}

impl Hold {
    #[inline]
    fn task(&self) -> &RawTask {
        match self {
            Self::Handle(handle) => handle.task(),
            Self::Reference(task) => task.raw(),
        }
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.waiter.leave(self.hold.task());
    }
}

impl fmt::Debug for Guest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Guest").field(&self.id()).finish()
    }
}
