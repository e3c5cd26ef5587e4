//! Background calls: those that timers, watches and subscriptions make.
//!
//! A closure of the user's makes the call, so it is in its queue before we see its handle. To be
//! able to withdraw it even then, the closure runs as an unlisted task, the *sender*, which ends
//! when the closure returns. From then on the call has no parent.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use super::current::Code;
use super::state::Stop;
use super::{
    Body, CurrentTask, RawTask, Scope, Task, TaskHandle, TaskRef, Traits, create, effects, end,
    tree,
};
use crate::runtime::RuntimeContext;
use crate::types::{ActorId, Failure, TaskErrorKind};
use crate::util::Panic;

/// One call that is nobody's child, and that can be withdrawn at any moment until it starts.
pub(crate) struct BackgroundCall {
    sender: RawTask,
    call: OnceLock<TaskRef>,
}

/// When a background call comes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Timing {
    InTime,
    /// Its actor is ending, and takes it only because an earlier call may be waiting for it.
    Late,
}

impl BackgroundCall {
    pub(crate) fn new(actor: ActorId, timing: Timing, scope: Option<Arc<Scope>>) -> Self {
        let sender = create::unlisted(Sender { actor, timing });
        // The call's span goes below the current task's, so its depth must go on from there.
        let trace = CurrentTask::with(|outer| outer.if_extras(|it| it.trace.clone())?).flatten();
        if trace.is_some() || scope.is_some() {
            sender.with_extras(|extras| (extras.trace, extras.scope) = (trace, scope));
        }
        Self { sender, call: OnceLock::new() }
    }

    /// Runs the closure that makes the call. It has one.
    pub(crate) fn send<R>(
        &self,
        make: impl FnOnce() -> TaskHandle<R>,
    ) -> Result<TaskHandle<R>, Panic> {
        let result = CurrentTask::enter(&self.sender, Code::Background, false, make);
        if let Ok(handle) = &result {
            handle.raw().state().set_guarded(false);
            self.call.get_or_init(|| handle.task_ref());
        }
        effects::run(&self.sender, result.is_ok());
        effects::drop_all(&self.sender);
        end::succeed(&self.sender);
        // A detached call was never the sender's child.
        if self.sender.load().cancels_children() {
            self.withdraw();
        }
        result
    }

    /// The call, once it has been made.
    pub(crate) fn call(&self) -> Option<&RawTask> {
        self.call.get().map(TaskRef::raw)
    }

    /// Cancels the call unless it has started. If it has yet to be made, it is born cancelled.
    pub(crate) fn withdraw(&self) {
        let failure = Failure::new(TaskErrorKind::Cancelled, None);
        self.sender.with_extras(|extras| {
            extras.failure_below = Some(failure.clone());
            self.sender.state().stop(Stop::LaterChildren, Traits::default(), true);
        });
        let children = tree::children(&self.sender, |_| true);
        children.iter().chain(self.call()).for_each(|call| end::reject(call, &failure));
    }
}

/// Whether a call to `actor` that is made now is a background call, and when it comes.
#[inline]
pub(crate) fn timing(actor: ActorId) -> Option<Timing> {
    let of = |task: &RawTask| Sender::of(task).filter(|it| it.actor == actor).map(|it| it.timing);
    if CurrentTask::code() == Code::Background { CurrentTask::with(of)? } else { None }
}

/// Whether `task` is a sender, which no listing shows.
pub(super) fn is_sender(task: &Task<dyn Body>) -> bool {
    Sender::of(task).is_some()
}

struct Sender {
    actor: ActorId,
    timing: Timing,
}

impl Sender {
    fn of(task: &Task<dyn Body>) -> Option<&Self> {
        (task.body() as &dyn Any).downcast_ref()
    }
}

impl Body for Sender {
    fn name(&self) -> &'static str {
        "sender"
    }

    fn traits(&self) -> Traits {
        Traits { keeps_value: true, is_call: true, ..Traits::default() }
    }

    fn runtime(&self) -> Option<&Arc<RuntimeContext>> {
        None
    }
}
