//! A task whose body runs on another node.

use std::sync::Arc;

use tokio::time::Instant;

use super::{Failed, Relay, Terms};
use crate::runtime::RuntimeContext;
use crate::task::create::NewTask;
use crate::task::state::{Eviction, Stop};
use crate::task::{Body, RawTask, TaskRef, Traits, cancel, end, limits, run, tree};
use crate::types::{Failure, Priority, TaskId, TaskState};

/// The duty to end a task that runs elsewhere. Dropped undone, it fails the task.
///
/// The task counts as having one more child, which stands for all its descendants there. So it
/// stays in the tree, where a recursive cancel finds it, until this is dropped.
#[derive(Debug)]
pub struct Away {
    task: TaskRef,
    held_open: bool,
}

impl Away {
    /// Starts a task, unless it has just been cancelled.
    pub(crate) fn start(task: &RawTask) -> Option<Self> {
        run::start(task).then(|| Self { task: TaskRef::new(task), held_open: false })
    }

    /// Makes a task that stands for one of another node.
    pub fn stand_in(relay: Arc<dyn Relay>, forcible: bool) -> (Self, TaskRef) {
        let task: RawTask = NewTask::below(None, false).with_body(StandIn { relay, forcible });
        task.state().start();
        let this = Self { task: TaskRef::new(&task), held_open: false };
        // It counts as having a handle: if nobody sees the real task fail, its own node says so.
        task.state().release_ref();
        (this, TaskRef::new(&task))
    }

    /// The task's id.
    pub fn id(&self) -> TaskId {
        self.task.id()
    }

    pub(crate) fn raw(&self) -> &RawTask {
        self.task.raw()
    }

    /// Shows `look` the task's request context of type `T`, if it has one.
    pub fn with_context<T: 'static, R>(&self, look: impl FnOnce(&T) -> R) -> Option<R> {
        self.raw().if_extras(|extras| extras.values.clone())?.find().map(look)
    }

    /// The task's span, if it has one.
    pub fn span(&self) -> Option<tracing::Span> {
        Some(self.raw().if_extras(|extras| extras.trace.clone())??.span())
    }

    /// The task's options as of now.
    pub(crate) fn terms(&self, detached: bool, priority: Priority) -> Terms {
        let task = self.raw();
        let left = |deadline: Instant| deadline.saturating_duration_since(Instant::now());
        let (name, sweeps) =
            task.if_extras(|it| (it.name.clone(), it.cancels_children_on_exit)).unwrap_or_default();
        Terms {
            name: name.map(|name| name.to_string()),
            timeout: limits::own_deadline(task).map(left),
            inherited: limits::deadline(task).map(left),
            outlives: detached || task.load().is_shielded(),
            sweeps,
            retries: task.retries(),
            priority,
        }
    }

    /// Makes the task wait again, and says whether it may ever have `ran`. If it was cancelled
    /// meanwhile, it ends.
    pub(crate) fn recall(&self, ran: bool) {
        let task = self.raw();
        if task.state().recall(ran).can_fail_now(task.body().traits()) {
            end::fail(task);
        }
    }

    /// Keeps the task in the tree after it has ended, because it has descendants that have not.
    pub fn linger(&mut self) {
        self.held_open = self.held_open || tree::adopt_remote(self.raw());
    }

    /// Ends the task with its value, even if a cancel is on its way. Returns false if it was
    /// evicted.
    pub fn succeed(&self) -> bool {
        end::end_as(self.raw(), None, true)
    }

    /// Ends the task with `failed`, unless it has a cause already, which stands.
    pub fn fail(&self, failed: &Failed) {
        let task = self.raw();
        // A deadline that has passed there has passed here, where an ancestor may share it.
        limits::check(task);
        self.note_doubt(failed);
        if end::record_failure(task, Stop::Fail, &failed.fault.failure()).is_failing() {
            end::end_as(task, Some(task.failure()), failed.started);
        }
    }

    /// Makes any error of the task say that its outcome is unknown, if that of this attempt is.
    pub(crate) fn note_doubt(&self, failed: &Failed) {
        if failed.outcome_unknown {
            self.raw().with_extras(|extras| extras.outcome_unknown = true);
        }
    }
}

impl Drop for Away {
    fn drop(&mut self) {
        let task = self.raw();
        // One that is no longer started has gone back to its queue.
        if task.load().has_started() && !task.has_ended() {
            cancel::evict_all([(task.clone(), Eviction::FINAL)], &Failure::runtime_dropped());
        }
        tree::report(self.held_open.then(|| task.clone()));
    }
}

struct StandIn {
    relay: Arc<dyn Relay>,
    forcible: bool,
}

impl Body for StandIn {
    fn name(&self) -> &'static str {
        "task of another node"
    }

    fn traits(&self) -> Traits {
        Traits { is_call: !self.forcible, ..Traits::default() }
    }

    fn runtime(&self) -> Option<&Arc<RuntimeContext>> {
        None
    }

    fn waiting(&self) -> TaskState {
        TaskState::Running
    }

    fn relay(&self) -> Option<&dyn Relay> {
        Some(&*self.relay)
    }
}
