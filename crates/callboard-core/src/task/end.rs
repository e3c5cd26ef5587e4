//! What happens when a task ends, and when the last reference to it goes.

use std::sync::Arc;
use std::task::Waker;

use super::record::{Body, Task};
use super::state::{CANCELLED, DONE, ENDED, FAILING, HANDLE, RAN, STARTED, Snapshot, WATCHED};
use super::{Failure, Frame, Host, TaskErrorKind};
use crate::observe::{OneLine, Unseen};

impl Task<dyn Body> {
    /// Ends the task with the value in its output, unless it has been cancelled or evicted.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn succeed(self: &Arc<Self>) -> bool {
        self.state.succeed().map(|before| self.ended(before)).is_some()
    }

    /// Ends a failing task. It may be repeated, and no caller returns before the handle resolves.
    pub(super) fn fail(self: &Arc<Self>) {
        self.body.withdraw();
        if let Some(before) = self.state.fail() {
            self.ended(before);
        }
    }

    /// Fails the task unless it has started.
    pub(crate) fn reject(self: &Arc<Self>, failure: &Arc<Failure>) {
        if self.record_failure(failure, STARTED | ENDED).can_fail_now() {
            self.fail();
        }
    }

    /// Makes `failure` the task's cause, unless it has one or has any flag of `unless`.
    pub(super) fn record_failure(&self, failure: &Arc<Failure>, unless: u64) -> Snapshot {
        let mut links = self.links.lock();
        let (before, after) = self
            .state
            .set_with(failure.kind.is_cancel(), |now| if now.any(unless) { 0 } else { FAILING });
        if after.has(FAILING) && !before.has(FAILING) {
            self.set_failure(&mut links, failure.clone());
        }
        after
    }

    /// Ends the task with the outcome of `other`, which has ended. An eviction prevents it.
    pub(super) fn end_like(self: &Arc<Self>, other: &Self) -> bool {
        let outcome = other.state.load();
        let failure = outcome.has(FAILING).then(|| other.failure());
        self.end_as(outcome.failure_flags() | outcome.only(RAN), failure)
    }

    /// Ends the task with the flags `outcome`, and with a new cause if one is given.
    pub(super) fn end_as(self: &Arc<Self>, outcome: u64, failure: Option<Arc<Failure>>) -> bool {
        let mut links = self.links.lock();
        let Some(before) = self.state.end_as(outcome) else { return false };
        if let Some(failure) = failure {
            self.set_failure(&mut links, failure);
        }
        drop(links);
        self.ended(before);
        true
    }

    /// Makes a task that was sent away wait again. If it was cancelled meanwhile, it ends.
    pub(crate) fn recall(self: &Arc<Self>, ran: bool) {
        if self.state.recall(ran).can_fail_now() {
            self.fail();
        }
    }

    /// Runs once for each task, on the thread that set `ENDED`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn ended(self: &Arc<Self>, before: Snapshot) {
        self.file(before);
        self.leave_tree(before);
        if !before.has(HANDLE) {
            self.nobody_looks();
        }
        if before.has(WATCHED) {
            self.wake_waiters();
        }
    }

    fn wake_waiters(&self) {
        let mut links = self.links.lock();
        let (waiter, _runner) = (links.waiter.take(), self.take_runner(&mut links));
        if let Some(it) = links.any_extras_mut() {
            let spent = (it.edge.take(), it.trace.take(), it.timer.take(), it.delegate.take());
            let others = links.other_wakers();
            drop(links);
            drop(spent);
            others.into_iter().for_each(Waker::wake);
        } else {
            drop(links);
        }
        if let Some(waiter) = waiter {
            waiter.wake();
        }
    }

    /// Disposes of the result of an ended task whose handle never read it.
    #[inline]
    pub(super) fn nobody_looks(&self) {
        let state = self.state.load();
        if !state.has(FAILING) {
            if self.returned_err() {
                self.log_err();
            }
            self.body.discard_output();
        } else if !state.has(CANCELLED) {
            self.log_failure();
        }
    }

    #[cold]
    fn log_failure(&self) {
        if self.may_log(Some(self.failure().kind)) {
            let error = OneLine(self.error());
            tracing::warn!(%error, "a task failed, and no handle is left to see it");
        }
    }

    #[cold]
    fn log_err(&self) {
        if self.may_log(None) {
            let mut text = String::new();
            let shown =
                Frame::enter_hook(|| self.body.inspect_err(&mut |it| text = it.to_string()));
            let error =
                OneLine(shown.map_or_else(|panic| format!("showing it {panic}"), |()| text));
            tracing::warn!(%error, "{} returned an error, and no handle is left to see it", OneLine(self));
        }
    }

    fn may_log(&self, kind: Option<TaskErrorKind>) -> bool {
        let host = self.body.host().cloned().or_else(Host::try_current);
        host.is_none_or(|host| Unseen::admit(&host, (self.body.name(), kind)))
    }
}

impl Snapshot {
    /// Whether giving up one reference from this state leaves a task that can be spliced out.
    #[inline]
    pub(super) fn release_frees_it(self) -> bool {
        self.refs() == 1 && self.has(ENDED) && !self.has(DONE)
    }
}
