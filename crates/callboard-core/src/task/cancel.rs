//! Cancelling a task, or a whole subtree.

mod walk;

use std::panic::Location;
use std::sync::Arc;

use self::walk::Walk;
use super::state::{Eviction, Stop};
use super::{AsTask, CurrentTask, RawTask, TaskRef};
use crate::types::{Canceller, Failure, TaskErrorKind, TaskId};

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
    Cancel::new().recursive(recursive).apply(task.task_ref().raw());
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
    if how.force && task.raw().body().traits().is_call {
        return Err(CancelError { id: task.id(), name: task.raw().name().to_string() });
    }
    how.apply(task.raw());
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
    fn apply(self, task: &RawTask) {
        let by =
            Canceller::Code { task: CurrentTask::with(|it| it.id()), location: Location::caller() };
        cancel_raw(task, &Failure::cancel(by, self.reason), self.recursive, self.force);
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

pub(crate) fn cancel_raw(task: &RawTask, failure: &Arc<Failure>, recursive: bool, force: bool) {
    // A call from another node has no parent, so every cancel of it begins here.
    #[cfg(feature = "wire")]
    if task.load().has_gate() && !failure.is_closing() {
        task.with_extras(|extras| extras.called_off = true);
    }
    Walk::new(failure, recursive, force).cancel([TaskRef::new(task)]);
}

/// Cancels several trees as one.
pub(crate) fn cancel_all(roots: Vec<TaskRef>, failure: &Arc<Failure>) {
    Walk::new(failure, true, false).cancel(roots);
}

/// Cancels the subtree, unless `task` has ended.
pub(crate) fn expire(task: &RawTask) {
    let failure = Failure::cancel(Canceller::Deadline { task: task.id() }, None);
    let mut walk = Walk::new(&failure, true, false);
    walk.mark(TaskRef::new(task), Stop::Expire, &failure);
    walk.cancel([]);
}

/// Stops the bodies of `tasks` whatever protects them, and cancels their descendants.
pub(crate) fn evict_all(
    tasks: impl IntoIterator<Item = (RawTask, Eviction)>,
    failure: &Arc<Failure>,
) {
    let below = failure.for_descendants();
    let mut walk = Walk::new(&below, true, false);
    for (task, how) in tasks {
        walk.mark(TaskRef::new(&task), Stop::Evict(how), failure);
    }
    walk.cancel([]);
}

/// Cancels the descendants that `task` has now.
pub(super) fn cancel_children(task: &RawTask, because: &str) {
    if task.load().is_parent() {
        let failure =
            Failure::new(TaskErrorKind::Cancelled, format!("its parent {task} {because}"));
        let mut walk = Walk::new(&failure, true, false);
        walk.queue_children(&task.lock());
        walk.cancel([]);
    }
}

/// Cancels what `task` leaves running, if it asked for that.
pub(super) fn cancel_leftovers(task: &RawTask) {
    if task.if_extras(|extras| extras.cancels_children_on_exit) == Some(true) {
        cancel_children(task, "ended");
    }
}

/// Cancels `child` as `parent`'s cancel would have, had it found the child there.
#[cold]
pub(super) fn pass_on(parent: &RawTask, child: &RawTask) {
    let mut links = parent.lock();
    let force = parent.load().forces_children();
    let below = links.extras().and_then(|extras| extras.failure_below.clone());
    let failure = below.or_else(|| parent.cancel_state(&mut links, |it| it.failure.clone()));
    drop(links);
    let failure = match failure {
        Some(failure) if failure.kind().is_cancel() => failure,
        Some(failure) => failure.for_descendants(),
        None => Failure::new(TaskErrorKind::Cancelled, format!("its parent {parent} was stopped")),
    };
    cancel_raw(child, &failure, true, force);
}

/// Passes every cancel of `task` on to `delegate`, earlier ones included.
pub(super) fn delegate(task: &RawTask, delegate: &TaskRef) {
    let mut links = task.lock();
    task.extras(&mut links).delegate = Some(delegate.clone());
    let (state, failure) = (task.load(), task.cancel_state(&mut links, |it| it.failure.clone()));
    drop(links);
    if let Some(failure) = failure {
        cancel_raw(delegate.raw(), &failure, state.cancels_children(), state.skips_cleanups());
    }
}
