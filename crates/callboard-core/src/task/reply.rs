//! A reply that waits for a commit.
//!
//! A stored call's body [holds](hold_reply) its reply. The call then gives up its slot as usual, and is
//! *committed*, so no cancel can reach it. But it does not end until the store says so.

use std::any::Any;
use std::sync::Arc;

use super::spawn::Job;
use super::state::{Eviction, Stop};
use super::{CurrentTask, RawTask, Run, effects, end};
use crate::types::{Failure, TaskErrorKind};
use crate::util::BoxError;

pub(super) type Holder = Box<dyn FnOnce(Reply) + Send>;

/// Has `holder` given the running call's reply, if the call comes to keep its value. That happens before
/// its actor starts a call that must follow it.
pub fn hold_reply(holder: impl FnOnce(Reply) + Send + 'static) {
    CurrentTask::with(|task| task.with_extras(|extras| extras.holder.replace(Box::new(holder))));
}

/// Fails the running call. Its body is dropped at its next await, even if it is cooperative.
pub fn fail_call(kind: TaskErrorKind, error: BoxError) {
    end::fail_current(&Failure::caused_by(kind, error.to_string(), error));
    let how = Stop::Evict(Eviction { run_cleanups: true, ..Eviction::FINAL });
    CurrentTask::with(|task| end::record_failure(task, how, &task.failure()));
}

/// Says whether the running call's outcome would be unknown, if it were to fail now.
pub fn set_outcome_unknown(is_unknown: bool) {
    CurrentTask::with(|task| task.with_extras(|extras| extras.outcome_unknown = is_unknown));
}

/// Takes what the running call's options say to its store.
pub fn take_store_terms() -> Option<Arc<dyn Any + Send + Sync>> {
    CurrentTask::with(|task| task.if_extras(|extras| extras.store_terms.take()))??
}

pub(super) fn is_held(task: &RawTask) -> bool {
    task.if_extras(|extras| extras.holder.is_some()) == Some(true)
}

/// Ends a committed task with its value, or hands its reply to the holder.
pub(super) fn send_or_hand_over(task: &RawTask) {
    match task.if_extras(|extras| extras.holder.take()).flatten() {
        None => _ = end::succeed(task),
        // It is about to be in no mailbox. As a job it is listed, so a shutdown waits for it.
        Some(holder) => holder(Reply(Some(Job::adopt(task.clone())))),
    }
}

/// The duty to end a call whose body has returned. Dropping it fails the call, with its outcome unknown.
pub struct Reply(Option<Job>);

impl Reply {
    /// Runs the call's `on_commit` effects, and gives its caller its value.
    pub fn send(mut self) {
        if let Some(job) = self.0.take() {
            let task = job.task();
            effects::run(task, true);
            effects::drop_all(task);
            end::succeed(task);
        }
    }

    /// Fails the call. Its cleanups run, unless it may have taken effect.
    pub fn fail(mut self, error: BoxError, is_unknown: bool) {
        self.end(&Failure::caused_by(TaskErrorKind::Store, error.to_string(), error), is_unknown);
    }

    fn end(&mut self, failure: &Arc<Failure>, is_unknown: bool) {
        let Some(mut job) = self.0.take() else { return };
        let task = job.task().clone();
        if is_unknown {
            task.with_extras(|extras| extras.outcome_unknown = true);
            effects::drop_all(&task);
        }
        let mut links = task.lock();
        task.state().revoke();
        task.cancel_state(&mut links, |it| it.failure = Some(failure.clone()));
        drop(links);
        job.set_run(Run::finish(&task));
        job.finish();
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if self.0.is_some() {
            self.end(&Failure::runtime_dropped(), true);
        }
    }
}

impl std::fmt::Debug for Reply {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Reply").field(&self.0.as_ref().map(|job| job.task().id())).finish()
    }
}
