//! What the history keeps of a task.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::text::OneLine;
use crate::actor::ActorId;
use crate::task::{Canceller, Failure, Name, TaskErrorKind, TaskId, TaskState};

/// A task in the [`History`](crate::History). It holds none of the task's arguments or results.
///
/// [`Display`](fmt::Display) gives one line for a log. Times are by Tokio's clock.
#[derive(Clone, Debug)]
pub struct EndedTask {
    pub(super) id: TaskId,
    pub(super) name: Name,
    pub(super) parent: Option<TaskId>,
    pub(super) callee: Option<Callee>,
    pub(super) submitted: Instant,
    pub(super) started: Option<Instant>,
    pub(super) ended: Instant,
    pub(super) fault: Option<Arc<Fault>>,
}

/// An actor, by what outlives it.
#[derive(Clone, Debug)]
pub(crate) struct Callee {
    pub(crate) id: ActorId,
    pub(crate) type_name: &'static str,
    pub(crate) name: Option<Arc<str>>,
}

/// A [`Failure`] without its source, which may be a value of the user's.
#[derive(Debug)]
pub(super) struct Fault {
    kind: TaskErrorKind,
    detail: Option<Arc<str>>,
    by: Canceller,
}

impl Fault {
    pub(super) fn of(failure: &Failure) -> Arc<Self> {
        Arc::new(Self { kind: failure.kind, detail: failure.detail.clone(), by: failure.by })
    }
}

impl EndedTask {
    /// Its id.
    pub fn id(&self) -> TaskId {
        self.id
    }

    /// The name that it was given, or else its method's, such as `Counter.add`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The task that submitted it, unless it was detached.
    pub fn parent(&self) -> Option<TaskId> {
        self.parent
    }

    /// The actor or pool that was called, if it is a call.
    pub fn actor(&self) -> Option<ActorId> {
        Some(self.callee.as_ref()?.id)
    }

    /// That actor's type, without path or generics.
    pub fn actor_type(&self) -> Option<&'static str> {
        Some(self.callee.as_ref()?.type_name)
    }

    /// The name that that actor was spawned with.
    pub fn actor_name(&self) -> Option<&str> {
        self.callee.as_ref()?.name.as_deref()
    }

    /// When it ended.
    pub fn ended_at(&self) -> Instant {
        self.ended
    }

    /// How long it waited until it started, or ended without starting.
    pub fn time_queued(&self) -> Duration {
        self.started.unwrap_or(self.ended) - self.submitted
    }

    /// The time from its start to its end, if it started. Awaits, cleanups and retries count.
    pub fn time_running(&self) -> Option<Duration> {
        Some(self.ended - self.started?)
    }

    /// [`Finished`](TaskState::Finished), [`Failed`](TaskState::Failed) or
    /// [`Cancelled`](TaskState::Cancelled).
    pub fn state(&self) -> TaskState {
        match self.error_kind() {
            None => TaskState::Finished,
            Some(kind) if kind.is_cancel() => TaskState::Cancelled,
            Some(_) => TaskState::Failed,
        }
    }

    /// The kind of its error, unless it finished.
    pub fn error_kind(&self) -> Option<TaskErrorKind> {
        Some(self.fault.as_ref()?.kind)
    }

    /// Why it did not finish: the canceller's reason, the panic's message, or Callboard's account.
    pub fn reason(&self) -> Option<&str> {
        self.fault.as_ref()?.detail.as_deref()
    }

    /// Who cancelled it, if it ended by a cancel or a deadline.
    pub fn cancelled_by(&self) -> Option<Canceller> {
        self.fault.as_ref().filter(|fault| fault.kind.is_cancel()).map(|fault| fault.by)
    }
}

impl fmt::Display for EndedTask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (task {}) ", OneLine(&*self.name), self.id)?;
        match (self.cancelled_by(), self.error_kind()) {
            (Some(by), _) => write!(f, "was cancelled by {by}")?,
            (None, kind) => f.write_str(kind.map_or("finished", TaskErrorKind::phrase))?,
        }
        write!(f, " after {:.1?} queued", self.time_queued())?;
        if let Some(running) = self.time_running() {
            write!(f, " and {running:.1?} running")?;
        }
        self.reason().map_or(Ok(()), |reason| write!(f, ": {}", OneLine(reason)))
    }
}

impl fmt::Display for Callee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.type_name)?;
        if let Some(name) = &self.name {
            write!(f, "\"{}\" ", OneLine(name))?;
        }
        write!(f, "(actor {})", self.id)
    }
}

/// The outcomes, as the metrics and the trace spell them.
pub(super) fn outcome(error: Option<TaskErrorKind>) -> &'static str {
    match error {
        None => "finished",
        Some(TaskErrorKind::Cancelled) => "cancelled",
        Some(TaskErrorKind::DeadlineExceeded) => "deadline_exceeded",
        Some(TaskErrorKind::Panicked) => "panicked",
        Some(TaskErrorKind::ActorDied) => "actor_died",
        Some(TaskErrorKind::MailboxFull) => "mailbox_full",
        Some(TaskErrorKind::Deadlock) => "deadlock",
        Some(TaskErrorKind::BadMessage) => "bad_message",
        Some(TaskErrorKind::DependencyFailed) => "dependency_failed",
        Some(TaskErrorKind::Shutdown) => "shutdown",
    }
}
