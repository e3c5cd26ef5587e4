//! What an actor's start has made, which ends with that start's state.
//!
//! A scope lists what the factory and `on_start` made themselves. Its tasks, its timers and its
//! calls to its own actor carry it along, so that a timer which keeps setting its successor still
//! belongs to it. A call to another actor does not: what that one makes is its own.

use std::sync::Arc;
use std::{fmt, mem};

use super::cancel::cancel_all;
use super::current::Code;
use super::{CurrentTask, RawTask, TaskOptions, TaskRef};
use crate::types::{ActorId, Failure, TaskErrorKind};
use crate::util::sync::Mutex;

pub(crate) struct Scope {
    actor: ActorId,
    /// `None` once the scope has ended.
    members: Mutex<Option<Vec<Member>>>,
}

enum Member {
    /// A task, or a call to the scope's own actor.
    Own(TaskRef),
    /// A call to another actor.
    Sent(TaskRef),
    Other(Arc<dyn Scoped>),
}

/// Something that is no task, and that a scope can end.
pub(crate) trait Scoped: Send + Sync {
    fn is_over(&self) -> bool;

    /// The state `is_last` if no other follows.
    fn end(&self, is_last: bool);
}

impl Scope {
    pub(crate) fn new(actor: ActorId) -> Arc<Self> {
        Arc::new(Self { actor, members: Mutex::new(Some(Vec::new())) })
    }

    /// The scope that gets what the running code makes with `options`.
    #[inline]
    pub(crate) fn current(options: Option<&TaskOptions>) -> Option<Arc<Self>> {
        if !CurrentTask::is_scoped() || options.is_some_and(TaskOptions::is_detached) {
            return None;
        }
        CurrentTask::with_waiter(|task| task.with_extras(|extras| extras.scope.clone()))?
    }

    /// The scope of the start whose own code is running.
    pub(crate) fn starting() -> Option<Arc<Self>> {
        Self::current(None).filter(|_| CurrentTask::code() == Code::Hook)
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.members.lock().is_none()
    }

    /// The actor that was started.
    pub(crate) fn actor(&self) -> ActorId {
        self.actor
    }

    /// Takes in a newborn task, which is a call if it has a `callee`.
    #[cold]
    pub(super) fn adopt(self: Arc<Self>, task: &RawTask, callee: Option<ActorId>) {
        let is_own = callee.is_none_or(|callee| callee == self.actor);
        // Any other is reached through its parent.
        if CurrentTask::code() == Code::Hook {
            self.add(if is_own { Member::Own } else { Member::Sent }(TaskRef::new(task)));
        }
        if is_own {
            task.with_extras(|extras| extras.scope = Some(self));
        }
    }

    /// Ends `member` with the scope, or now if that has ended.
    pub(crate) fn keep(&self, member: &Arc<impl Scoped + 'static>) {
        if !self.add(Member::Other(member.clone())) {
            member.end(false);
        }
    }

    fn add(&self, member: Member) -> bool {
        // Declared first, since dropping a member may take other locks.
        let mut over = Vec::new();
        let mut members = self.members.lock();
        let Some(members) = &mut *members else { return false };
        if members.len() == members.capacity() {
            over.extend(members.extract_if(.., |member| member.is_over()));
            members.reserve(members.len());
        }
        members.push(member);
        true
    }

    /// Cancels what is left, and returns the tasks that are about to end for that reason.
    ///
    /// If the state was the last and did not fail, calls to other actors are spared: they are
    /// messages already sent.
    pub(crate) fn end(&self, is_last: bool, has_failed: bool) -> Vec<TaskRef> {
        let members = mem::take(&mut *self.members.lock());
        let mut roots = Vec::new();
        for member in members.into_iter().flatten().filter(|member| !member.is_over()) {
            match member {
                Member::Sent(_) if is_last && !has_failed => {}
                Member::Own(task) | Member::Sent(task) => roots.push(task),
                Member::Other(other) => other.end(is_last),
            }
        }
        if !roots.is_empty() {
            let reason = "the actor's state whose start made it has ended".to_owned();
            cancel_all(roots.clone(), &Failure::new(TaskErrorKind::Cancelled, reason));
        }
        roots.retain(|task| task.raw().load().is_cancelled());
        roots
    }
}

impl Member {
    fn is_over(&self) -> bool {
        match self {
            Self::Own(task) => task.raw().load().is_done(),
            Self::Sent(call) => call.raw().has_ended(),
            Self::Other(other) => other.is_over(),
        }
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("actor", &self.actor).finish_non_exhaustive()
    }
}
