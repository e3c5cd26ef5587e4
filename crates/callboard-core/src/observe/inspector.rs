//! A system as the dashboard sees it.

use std::any::Any;
use std::sync::Arc;

use tokio::time::Instant;

use super::{Tree, notice};
use crate::actor::view::{ActorView, view};
use crate::actor::{Directory, Mailbox, Stop, control};
use crate::runtime::recorder::{Crash, Deadlock, Totals};
use crate::runtime::{OnRuntime, RuntimeContext};
use crate::task::cancel::cancel_raw;
use crate::task::{TaskRef, snapshot};
use crate::types::{ActorId, Canceller, EndedTask, ExitReason, Failure, TaskId, TaskInfo};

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
        self.mailboxes().iter().map(|actor| view(actor)).collect()
    }

    /// Like [`ActorRef::stop`](crate::ActorRef::stop). Returns whether there is such an actor.
    pub fn stop_actor(&self, id: ActorId) -> bool {
        self.find(id).inspect(|actor| control::stop(actor, Stop::User)).is_some()
    }

    /// Like [`ActorRef::kill`](crate::ActorRef::kill). Returns whether there is such an actor.
    pub fn kill_actor(&self, id: ActorId) -> bool {
        self.find(id).inspect(|actor| control::kill(actor, &ExitReason::Killed)).is_some()
    }

    /// Like [`cancel_with`](crate::cancel_with), in the dashboard's name.
    pub fn cancel(task: &TaskRef, recursive: bool, reason: String) {
        cancel_raw(
            task.raw(),
            &Failure::cancel(Canceller::Dashboard, Some(reason)),
            recursive,
            false,
        );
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

    /// The latest tasks to fail or pass a deadline, even if the history has moved on.
    pub fn failures(&self) -> Vec<EndedTask> {
        self.0.recorder().failures()
    }

    /// The latest crashes, also of actors that have ended.
    pub fn crashes(&self) -> Vec<Crash> {
        self.0.recorder().incidents().crashes()
    }

    /// The latest deadlocks.
    pub fn deadlocks(&self) -> Vec<Deadlock> {
        self.0.recorder().incidents().deadlocks()
    }

    /// Sums over all the tasks that have been in the history.
    pub fn totals(&self) -> Totals {
        self.0.recorder().totals()
    }

    /// The values of type `T` that live tasks have [posted](super::Notice::post), by task id.
    pub fn notices<T: Any + Send + Sync>(&self) -> Vec<(TaskInfo, Arc<T>)> {
        let mut posted = notice::posted(&self.0);
        posted.sort_by_key(|(task, _)| task.id());
        let typed = posted.into_iter().filter_map(|(task, value)| {
            snapshot::info(&task, Mailbox::of(&task).map(|actor| actor.id()))
                .zip(value.downcast().ok())
        });
        typed.collect()
    }

    pub(super) fn runtime(&self) -> &RuntimeContext {
        &self.0
    }

    pub(super) fn mailboxes(&self) -> Vec<Arc<Mailbox>> {
        Directory::of(&self.0).actors()
    }

    fn find(&self, id: ActorId) -> Option<Arc<Mailbox>> {
        self.mailboxes().into_iter().find(|actor| actor.id() == id)
    }
}
