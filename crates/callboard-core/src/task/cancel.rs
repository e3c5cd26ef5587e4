//! Cancelling a task, or a whole subtree.

use std::sync::Arc;

use super::record::{Body, Record, Task};
use super::state::{
    CANCEL_BELOW, COMMITTED, ENDED, EVICTED, FAILING, FORCE_BELOW, GATED, NO_CLEANUP, SPARED,
    STARTED, Snapshot, UNFORCIBLE, WATCHED,
};
use super::walk::{Reach, Walk};
use super::{AsTask, Canceller, Failure, TaskErrorKind, TaskId, TaskRef};

/// Cancels a task, and with `recursive`, everything that it has started or will start.
///
/// It never waits, works from any thread, and may be repeated. When it returns, a task that had not
/// started never will, and its handle has resolved. A running `async` body is dropped at its next
/// await, and a task that has ended keeps its result.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let task = callboard::spawn_task(std::future::pending::<()>());
/// callboard::cancel(&task, true);
/// assert!(task.await.unwrap_err().is_cancelled());
/// # }
/// ```
#[track_caller]
pub fn cancel(task: &impl AsTask, recursive: bool) {
    Cancel::new().recursive(recursive).apply(task.task_ref().record());
}

/// Like [`cancel`], with a reason or by force.
///
/// # Errors
///
/// A forced cancel of an actor call is refused, and cancels nothing: it could leave the actor's
/// state torn. [Kill](crate::ActorRef::kill) the actor instead.
#[track_caller]
pub fn cancel_with(task: &impl AsTask, how: Cancel) -> Result<(), CancelError> {
    let task = task.task_ref();
    if how.force && task.record().state.load().has(UNFORCIBLE) {
        return Err(CancelError { id: task.id(), name: task.record().name().into_owned() });
    }
    how.apply(task.record());
    Ok(())
}

/// How to cancel, for [`cancel_with`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Cancel {
    recursive: bool,
    force: bool,
    reason: Option<String>,
}

impl Cancel {
    /// A recursive cancel that is not forced.
    pub fn new() -> Self {
        Self { recursive: true, force: false, reason: None }
    }

    /// Whether the task's descendants are cancelled too.
    pub fn recursive(self, recursive: bool) -> Self {
        Self { recursive, ..self }
    }

    /// Whether to end the task even if it is cooperative or inside a shield, and skip its cleanups.
    ///
    /// A blocking task is abandoned: its handle resolves, its thread runs on, and what it submits
    /// from then on is born cancelled. Actor calls among the descendants get an ordinary cancel.
    pub fn force(self, force: bool) -> Self {
        Self { force, ..self }
    }

    /// What [`TaskError::reason`](crate::TaskError::reason) says, for the task and its descendants.
    pub fn reason(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    #[track_caller]
    fn apply(self, task: &Record) {
        let failure = Failure::cancel(Canceller::caller(), self.reason);
        task.cancel(&failure, self.recursive, self.force);
    }
}

impl Default for Cancel {
    fn default() -> Self {
        Self::new()
    }
}

/// A forced cancel was aimed at an actor call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{name} (task {id}) is an actor call, which cannot be cancelled by force: \
     cancel it without force, or kill the actor"
)]
pub struct CancelError {
    id: TaskId,
    name: String,
}

/// How a task's body is made to stop when what it runs on goes away.
#[derive(Clone, Copy)]
pub(crate) struct Eviction {
    /// It may go back to its queue if it has not started.
    pub(crate) requeue: bool,
    /// It may go back even if it has.
    pub(crate) retry: bool,
    pub(crate) run_cleanups: bool,
}

impl Eviction {
    pub(crate) const FINAL: Self = Self { requeue: false, retry: false, run_cleanups: false };

    fn flags(self, now: Snapshot) -> u64 {
        let skip = if self.run_cleanups { 0 } else { NO_CLEANUP };
        let again = self.requeue && !now.has(SPARED) && (self.retry || !now.has(STARTED));
        match (now.any(ENDED | COMMITTED), again) {
            // An abandoned body may still have cleanups ahead of it.
            (true, _) => skip,
            (false, true) => skip | EVICTED,
            (false, false) => skip | EVICTED | FAILING,
        }
    }
}

/// Cancels several trees as one.
pub(crate) fn cancel_all(roots: Vec<TaskRef>, failure: &Arc<Failure>) {
    Walk::from_roots(roots).finish(failure, true, false);
}

impl Task<dyn Body> {
    pub(super) fn cancel(self: &Arc<Self>, failure: &Arc<Failure>, recursive: bool, force: bool) {
        // Such a call has no parent, so every cancel of it begins here.
        if self.state.load().has(GATED) && !failure.is_closing {
            self.links.lock().extras().called_off = true;
        }
        let mut walk = Walk::default();
        walk.cancel(TaskRef::new(self), failure, recursive, force);
        walk.finish(failure, recursive, force);
    }

    /// Cancels the subtree, unless this task has ended.
    pub(super) fn expire(self: &Arc<Self>) {
        let failure = Failure::cancel(Canceller::Deadline { task: self.id }, None);
        let flags = |now: Snapshot| {
            if now.has(ENDED) { 0 } else { now.when_cancelled(false) | CANCEL_BELOW }
        };
        let mut walk = Walk::default();
        walk.mark(TaskRef::new(self), &failure, Reach::Marked, flags);
        walk.finish(&failure, true, false);
    }

    /// Stops the bodies of `tasks` whatever protects them, and cancels their descendants.
    pub(crate) fn evict_all(
        tasks: impl IntoIterator<Item = (Record, Eviction)>,
        failure: &Arc<Failure>,
    ) {
        let mut walk = Walk::default();
        for (task, how) in tasks {
            walk.mark(TaskRef::new(&task), failure, Reach::Evicted, |now| how.flags(now));
        }
        walk.finish(&failure.for_descendants(), true, false);
    }

    /// Cancels the descendants that there are now.
    pub(super) fn cancel_children(&self, because: &str) {
        let reason = format!("its parent {self} {because}");
        let mut walk = Walk::default();
        walk.queue_children(&self.links.lock());
        walk.finish(&Failure::new(TaskErrorKind::Cancelled, reason), true, false);
    }

    /// Cancels `child` as this task's cancel would have, had it found the child there.
    #[cold]
    pub(super) fn pass_cancel_to(&self, child: &Record) {
        let links = self.links.lock();
        let state = self.state.load();
        let below = links.any_extras().and_then(|extras| extras.failure_below.clone());
        let failure = below.or_else(|| self.any_failure(&links));
        drop(links);
        let failure = match failure {
            Some(failure) if failure.kind.is_cancel() => failure,
            Some(failure) => failure.for_descendants(),
            None => {
                Failure::new(TaskErrorKind::Cancelled, format!("its parent {self} was stopped"))
            }
        };
        child.cancel(&failure, true, state.has(FORCE_BELOW));
    }

    /// Passes every cancel of this task on to `delegate`, earlier ones included.
    pub(super) fn delegate_to(&self, delegate: &TaskRef) {
        let mut links = self.links.lock();
        links.extras().delegate = Some(delegate.clone());
        let state = self.state.set(WATCHED);
        let failure = self.any_failure(&links);
        drop(links);
        if let Some(failure) = failure {
            delegate.record().cancel(&failure, state.has(CANCEL_BELOW), state.has(NO_CLEANUP));
        }
    }
}
