//! Errands: the calls that timers and subscriptions make.
//!
//! A closure of the user's makes the call, so it is in its queue before we see its handle. To be
//! able to withdraw it even then, the closure runs as an unlisted task, the *sender*, which ends
//! when the closure returns. From then on the call has no parent.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use super::birth::Birth;
use super::record::{Body, Record, Task};
use super::state::{
    CANCEL_BELOW, ERRAND, HANDLE, KEEPS_VALUE, REF, STARTED, TRACED, UNFORCIBLE, WATCHED,
};
use super::{Failure, Frame, Scope, TaskErrorKind, TaskHandle, TaskRef};
use crate::util::Panic;

/// One call that is nobody's child, and that can be withdrawn at any moment until it starts.
pub(crate) struct Errand {
    sender: Record,
    call: OnceLock<TaskRef>,
}

impl Errand {
    pub(crate) fn new(scope: Option<Arc<Scope>>) -> Self {
        let sender: Record = Birth::below(None, STARTED | KEEPS_VALUE | UNFORCIBLE).deliver(Sender);
        sender.state.release(HANDLE | REF);
        if let Some(scope) = scope {
            scope.pass_to(&sender);
        }
        Self { sender, call: OnceLock::new() }
    }

    /// Runs the closure that makes the call. An errand has one.
    pub(crate) fn send<R>(
        &self,
        make: impl FnOnce() -> TaskHandle<R>,
    ) -> Result<TaskHandle<R>, Panic> {
        // The call's span goes below the current task's, so its depth must go on from there.
        let outer = Frame::current_task().filter(|task| task.state.load().has(TRACED));
        if let Some(outer) = outer {
            let trace = outer.links.lock().extras().trace.clone();
            self.sender.links.lock().extras().trace = trace;
            self.sender.state.set(TRACED | WATCHED);
        }
        let result = self.sender.call(make).inspect(|handle| {
            handle.task.state.set(ERRAND);
            self.call.get_or_init(|| handle.task_ref());
        });
        self.sender.run_effects(result.is_ok());
        self.sender.succeed();
        // A detached call was never the sender's child.
        if self.sender.state.load().has(CANCEL_BELOW) {
            self.withdraw();
        }
        result
    }

    /// The call, once it has been made.
    pub(crate) fn call(&self) -> Option<&Record> {
        self.call.get().map(TaskRef::record)
    }

    /// Cancels the call unless it has started. If it has yet to be made, it is born cancelled.
    pub(crate) fn withdraw(&self) {
        let failure = Failure::new(TaskErrorKind::Cancelled, None);
        let mut links = self.sender.links.lock();
        links.extras().failure_below = Some(failure.clone());
        self.sender.state.set(CANCEL_BELOW);
        let children = links.children().to_vec();
        drop(links);
        children.iter().chain(self.call()).for_each(|call| call.reject(&failure));
    }
}

impl Task<dyn Body> {
    /// Whether this is the call of an [`Errand`].
    pub(crate) fn is_errand(&self) -> bool {
        self.state.load().has(ERRAND)
    }

    /// Whether this is the sender of an [`Errand`], which no listing shows.
    pub(super) fn is_sender(&self) -> bool {
        (&self.body as &dyn Any).is::<Sender>()
    }
}

struct Sender;

impl Body for Sender {
    fn name(&self) -> &'static str {
        "errand"
    }

    fn withdraw(&self) {}

    fn discard_output(&self) {}
}
