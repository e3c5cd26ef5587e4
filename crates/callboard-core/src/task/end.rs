//! What happens when a task ends.

use std::mem;
use std::sync::Arc;

use super::state::{Snapshot, Stop};
use super::{CurrentTask, Queued, RawTask, contain, discard, tree, waiters, waits};
use crate::runtime::RuntimeContext;
use crate::runtime::recorder::Unseen;
#[cfg(feature = "sim")]
use crate::runtime::sim::{self, Moment};
use crate::types::{Failure, TaskError, TaskErrorKind};
use crate::util::OneLine;

/// Ends the task with the value in its output, unless it has been told to stop.
#[inline(always)]
pub(super) fn succeed(task: &RawTask) -> bool {
    task.state().succeed().map(|before| ended(task, before)).is_some()
}

/// Ends a failing task. It may be repeated, and no caller returns before the handle resolves.
pub(super) fn fail(task: &RawTask) {
    task.body().withdraw();
    if let Some(before) = task.state().fail() {
        ended(task, before);
    }
}

/// Fails the task unless it has started.
pub(crate) fn reject(task: &RawTask, failure: &Arc<Failure>) {
    if record_failure(task, Stop::Reject, failure).can_fail_now(task.body().traits()) {
        fail(task);
    }
}

/// Fails the task whose code is running. An async body is then dropped at its next await.
pub(crate) fn fail_current(failure: &Arc<Failure>) {
    CurrentTask::with(|task| record_failure(task, Stop::Fail, failure));
}

/// Makes `failure` the task's cause, if `stop` makes it fail.
pub(super) fn record_failure(task: &RawTask, stop: Stop, failure: &Arc<Failure>) -> Snapshot {
    let mut links = task.lock();
    let change = task.state().stop(stop, task.body().traits(), failure.kind().is_cancel());
    if change.began(Snapshot::is_failing) {
        task.cancel_state(&mut links, |it| it.failure = Some(failure.clone()));
    }
    change.after
}

/// Ends the task with an outcome that was decided elsewhere. An eviction prevents it.
pub(super) fn end_as(task: &RawTask, failure: Option<Arc<Failure>>, ran: bool) -> bool {
    let mut links = task.lock();
    let is_cancel = failure.as_ref().map(|failure| failure.kind().is_cancel());
    let Some(before) = task.state().end_as(is_cancel, ran) else { return false };
    if failure.is_some() {
        task.cancel_state(&mut links, |it| it.failure = failure);
    }
    drop(links);
    ended(task, before);
    true
}

/// Runs once for each task, on the thread that ended it.
#[inline(always)]
fn ended(task: &RawTask, before: Snapshot) {
    #[cfg(feature = "sim")]
    sim::see(task, Moment::Ended);
    file(task, before);
    if before.is_parent() || before.reports() {
        tree::leave(task, before);
        // Its deadline no longer stands to end a wait below it.
        if before.has_deadline() {
            waits::note_change(task);
        }
    }
    if !before.has_handle() {
        nobody_looks(task);
    }
    if before.is_watched() || before.has_extras() {
        waiters::wake_all(task);
    }
    #[cfg(feature = "wire")]
    if before.has_gate() {
        super::remote::note_end(task);
    }
}

/// Puts a task that has ended into the history if it was stamped, closes its span, and drops its
/// request context.
///
/// The thread that ends the task calls this, and so does whoever sees the end. One of them does the
/// work, under the task's lock, so none goes on before the history has the task.
#[inline]
pub(super) fn file(task: &RawTask, state: Snapshot) {
    if state.has_extras() {
        file_once(task);
    }
}

#[inline(never)]
fn file_once(task: &RawTask) {
    let (mut links, state) = (task.lock(), task.load());
    let Some(extras) = links.extras() else { return };
    let (stamp, trace, values) =
        (extras.stamp.take(), extras.trace.take(), mem::take(&mut extras.values));
    let unused = (extras.holder.take(), extras.store_terms.take());
    let outcome = stamp.and_then(|stamp| {
        let failure =
            task.cancel_state(&mut links, |it| it.failure.clone().filter(|_| state.is_failing()));
        let callee = task.body().queue().map(Queued::callee);
        stamp.file(
            (task.id(), task.name_in(&mut links)),
            callee,
            state.has_run(),
            failure.as_deref(),
        )
    });
    drop(links);
    if let Some(outcome) = outcome {
        outcome.report();
    }
    if let Some(trace) = trace {
        trace.close(task);
    }
    drop(unused);
    discard(Some(values).filter(|values| !values.is_empty()));
}

/// Disposes of the result of an ended task whose handle never read it.
#[inline]
pub(super) fn nobody_looks(task: &RawTask) {
    let state = task.load();
    if !state.is_failing() {
        if task.returned_err() {
            log_err(task);
        }
        task.body().discard_output();
    } else if !state.is_cancelled() {
        log_failure(task);
    }
}

#[cold]
fn log_failure(task: &RawTask) {
    if may_log(task, Some(task.failure().kind())) {
        tracing::warn!(error = %OneLine(task.error()), "a task failed, and no handle is left to see it");
    }
}

#[cold]
fn log_err(task: &RawTask) {
    if may_log(task, None) {
        let error = OneLine(err_text(task));
        tracing::warn!(%error, "{} returned an error, and no handle is left to see it", OneLine(task));
    }
}

/// The text of the `Err` that a method has returned.
pub(super) fn err_text(task: &RawTask) -> String {
    let mut text = String::new();
    let shown = contain(|| task.body().inspect_err(&mut |error| text = error.to_string()));
    shown.map_or_else(|panic| format!("showing it {panic}"), |()| text)
}

fn may_log(task: &RawTask, kind: Option<TaskErrorKind>) -> bool {
    let admit = |runtime: &Arc<RuntimeContext>| Unseen::admit(runtime, (task.body().name(), kind));
    task.body().runtime().is_none_or(admit)
}

/// The task's error, if it has been failed to break a deadlock.
pub(crate) fn deadlock_error(task: &RawTask) -> Option<TaskError> {
    task.load().is_failing().then(|| task.error()).filter(|it| it.kind() == TaskErrorKind::Deadlock)
}
