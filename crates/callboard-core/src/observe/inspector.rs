//! A system as the dashboard sees it.

use std::any::Any;
use std::sync::Arc;

use tokio::time::Instant;

use super::{Tree, notice};
use crate::actor::view::{ActorView, views};
use crate::actor::{Directory, Mailbox, Stop, control};
use crate::runtime::recorder::{Crash, Deadlock, Repeated, Totals};
use crate::runtime::{OnRuntime, RuntimeContext};
use crate::task::TaskRef;
use crate::task::cancel::cancel_raw;
use crate::task::snapshot::{self, Protection};
use crate::types::{
    ActorId, Canceller, EndedTask, ExitReason, Failure, TaskError, TaskId, TaskInfo,
};

/// Reads a system from any thread, without the help of its workers. Lists come oldest first.
#[derive(Clone, Debug)]
pub struct Inspector(Arc<RuntimeContext>);

impl Inspector {
    /// An inspector of `system`. It switches nothing on.
    pub fn new(system: &impl OnRuntime) -> Self {
        Self(system.context().clone())
    }

    /// What [`System::set_history`](crate::System::set_history) was last given.
    pub fn history_capacity(&self) -> usize {
        self.0.recorder().capacity()
    }

    /// Switches on a history of 10,000 tasks, unless there is one.
    pub fn keep_history(&self) {
        if self.history_capacity() == 0 {
            self.0.recorder().set_capacity(10_000);
        }
    }

    /// The time by the runtime's clock, which may be paused.
    pub fn now(&self) -> Instant {
        let _runtime = self.0.handle().enter();
        Instant::now()
    }

    /// Whether shutdown has begun, or the runtime is gone.
    pub fn is_closed(&self) -> bool {
        self.0.is_closing()
    }

    /// The actors that have not ended.
    pub fn actors(&self) -> Vec<ActorView> {
        views(&self.mailboxes())
    }

    /// Like [`ActorRef::stop`](crate::ActorRef::stop). Returns whether there is such an actor.
    pub fn stop_actor(&self, id: ActorId) -> bool {
        self.find(id).inspect(|actor| control::stop(actor, Stop::User)).is_some()
    }

    /// Like [`ActorRef::kill`](crate::ActorRef::kill). Returns whether there is such an actor.
    pub fn kill_actor(&self, id: ActorId) -> bool {
        self.find(id).inspect(|actor| control::kill(actor, &ExitReason::Killed)).is_some()
    }

    /// Like [`cancel_with`](crate::cancel_with), in the dashboard's name. Returns false, and cancels
    /// nothing, if it is a forced cancel of an actor call.
    pub fn cancel(task: &TaskRef, recursive: bool, force: bool, reason: String) -> bool {
        let is_allowed = !(force && task.raw().body().traits().is_call);
        if is_allowed {
            let failure = Failure::cancel(Canceller::Dashboard, Some(reason));
            cancel_raw(task.raw(), &failure, recursive, force);
        }
        is_allowed
    }

    /// What keeps `task` running through a cancel.
    pub fn protection(task: &TaskRef) -> Option<Protection> {
        snapshot::protection(task.raw())
    }

    /// The error that `task` has ended with, if it has.
    pub fn fault(task: &TaskRef) -> Option<TaskError> {
        snapshot::error(task.raw())
    }

    /// A snapshot of the live tasks.
    pub fn tree(&self) -> Tree {
        Tree::read(self)
    }

    /// The last `limit` tasks of the history.
    pub fn recent(&self, limit: usize) -> Vec<EndedTask> {
        self.0.recorder().latest(limit)
    }

    /// The task with this id, if it is in the history or among the [failures](Self::failures).
    pub fn find_ended(&self, id: TaskId) -> Option<EndedTask> {
        self.0.recorder().find(id)
    }

    /// The latest tasks to fail or pass a deadline, even if the history has moved on. Those with one
    /// name and kind of error are alike.
    pub fn failures(&self) -> Vec<Repeated<EndedTask>> {
        self.0.recorder().failures()
    }

    /// The latest crashes, also of actors that have ended. Those of one name and type are alike.
    pub fn crashes(&self) -> Vec<Repeated<Crash>> {
        self.0.recorder().incidents().crashes()
    }

    /// The latest deadlocks. Those whose tasks have the same names are alike.
    pub fn deadlocks(&self) -> Vec<Repeated<Deadlock>> {
        self.0.recorder().incidents().deadlocks()
    }

    /// Sums over all the tasks that have been in the history.
    pub fn totals(&self) -> Totals {
        self.0.recorder().totals()
    }

    /// The values of type `T` that live tasks have [posted](super::Notice::post), by task id.
    pub fn notices<T: Any + Send + Sync>(&self) -> Vec<(TaskInfo, Arc<T>)> {
        let mut posted = notice::posted(&self.0);
        posted.sort_by_key(|(task, _)| task.as_ref().map(|task| task.id()));
        let typed = posted.into_iter().filter_map(|(task, value)| {
            let task = task?;
            snapshot::info(&task, Mailbox::of(&task).map(|actor| actor.id()))
                .zip(value.downcast().ok())
        });
        typed.collect()
    }

    /// The values of type `T` that are [posted](super::Notice::post_standing) in no task's name.
    pub fn standing_notices<T: Any + Send + Sync>(&self) -> Vec<Arc<T>> {
        let standing = notice::posted(&self.0).into_iter().filter(|(task, _)| task.is_none());
        standing.filter_map(|(_, value)| value.downcast().ok()).collect()
    }

    pub(super) fn runtime(&self) -> &Arc<RuntimeContext> {
        &self.0
    }

    pub(super) fn mailboxes(&self) -> Vec<Arc<Mailbox>> {
        Directory::of(&self.0).actors()
    }

    fn find(&self, id: ActorId) -> Option<Arc<Mailbox>> {
        self.mailboxes().into_iter().find(|actor| actor.id() == id)
    }
}
