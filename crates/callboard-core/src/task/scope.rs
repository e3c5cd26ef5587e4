//! What an actor's start has made, which ends with that start's state.
//!
//! A scope lists what the factory and `on_start` made themselves. Its tasks, its timers and its
//! calls to its own actor carry it along, so that a timer which keeps setting its successor still
//! belongs to it. A call to another actor does not: what that one makes is its own.

use std::sync::Arc;
use std::{fmt, mem};

use super::record::Record;
use super::state::{DONE, ENDED, SCOPED};
use super::{Failure, Frame, TaskErrorKind, TaskOptions, TaskRef, cancel_all};
use crate::sync::Mutex;
use crate::util::Panic;

scoped_tls::scoped_thread_local!(static STARTING: Arc<Scope>);

pub(crate) struct Scope {
    /// The number of the actor that was started.
    actor: u64,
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

    fn end(&self);
}

impl Scope {
    pub(crate) fn new(actor: u64) -> Arc<Self> {
        Arc::new(Self { actor, members: Mutex::new(Some(Vec::new())) })
    }

    /// Runs a factory's or a start hook's code.
    pub(crate) fn enter<R>(self: &Arc<Self>, code: impl FnOnce() -> R) -> Result<R, Panic> {
        STARTING.set(self, || Frame::enter_start(code))
    }

    /// The scope that gets what the running code makes with `options`.
    #[inline]
    pub(crate) fn current(options: Option<&TaskOptions>) -> Option<Arc<Self>> {
        if !Frame::is_scoped() || options.is_some_and(|options| options.detached) {
            return None;
        }
        match Frame::current_task() {
            Some(task) => task.links.lock().extras().scope.clone(),
            None => Some(STARTING.with(Arc::clone)),
        }
    }

    /// The scope of the start whose own code is running.
    pub(crate) fn starting() -> Option<Arc<Self>> {
        Self::current(None).filter(|_| Frame::current_task().is_none())
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.members.lock().is_none()
    }

    /// The number of the actor that was started.
    pub(crate) fn actor(&self) -> u64 {
        self.actor
    }

    /// Takes in a newborn task, which is a call if it has a `callee`.
    #[cold]
    pub(crate) fn adopt(self: Arc<Self>, task: &Record, callee: Option<u64>) {
        let is_own = callee.is_none_or(|callee| callee == self.actor);
        // Any other is reached through its parent.
        if Frame::current_task().is_none() {
            self.add(if is_own { Member::Own } else { Member::Sent }(TaskRef::new(task)));
        }
        if is_own {
            self.pass_to(task);
        }
    }

    /// Makes this the scope of `task`'s code.
    pub(super) fn pass_to(self: Arc<Self>, task: &Record) {
        task.links.lock().extras().scope = Some(self);
        task.state.set(SCOPED);
    }

    /// Ends `member` with the scope, or now if that has ended.
    pub(crate) fn keep(&self, member: Arc<dyn Scoped>) {
        if !self.add(Member::Other(member.clone())) {
            member.end();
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
    /// After an `orderly` end, calls to other actors are spared: they are messages already sent.
    pub(crate) fn end(&self, orderly: bool) -> Vec<TaskRef> {
        let members = mem::take(&mut *self.members.lock());
        let mut roots = Vec::new();
        for member in members.into_iter().flatten().filter(|member| !member.is_over()) {
            match member {
                Member::Sent(_) if orderly => {}
                Member::Own(task) | Member::Sent(task) => roots.push(task),
                Member::Other(other) => other.end(),
            }
        }
        if !roots.is_empty() {
            let reason = "the actor's state whose start made it has ended".to_owned();
            cancel_all(roots.clone(), &Failure::new(TaskErrorKind::Cancelled, reason));
        }
        roots.retain(|task| task.record().is_cancelled());
        roots
    }
}

impl Member {
    fn is_over(&self) -> bool {
        match self {
            Self::Own(task) => task.record().state.load().has(DONE),
            Self::Sent(call) => call.record().state.load().has(ENDED),
            Self::Other(other) => other.is_over(),
        }
    }
}

impl fmt::Debug for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scope").field("actor", &self.actor).finish_non_exhaustive()
    }
}
