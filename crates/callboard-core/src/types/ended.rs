//! What the history keeps of a task.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{ActorId, ActorLabel, Canceller, Failure, Name, TaskErrorKind, TaskId, TaskState};
use crate::util::OneLine;

/// A task in the [`History`](crate::History). It holds none of the task's arguments or results.
///
/// [`Display`](fmt::Display) gives one line for a log. Times are by Tokio's clock.
#[derive(Clone, Debug)]
pub struct EndedTask {
    id: TaskId,
    name: Name,
    parent: Option<TaskId>,
    callee: Option<ActorLabel>,
    times: Times,
    fault: Option<Arc<Failure>>,
}

/// When a task was submitted, started and ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Times {
    pub(crate) submitted: Instant,
    pub(crate) started: Option<Instant>,
    pub(crate) ended: Instant,
}

impl EndedTask {
    pub(crate) fn new(
        (id, name): (TaskId, Name),
        parent: Option<TaskId>,
        callee: Option<ActorLabel>,
        times: Times,
        failure: Option<&Failure>,
    ) -> Self {
        Self { id, name, parent, callee, times, fault: failure.map(Failure::without_source) }
    }

    pub(crate) fn times(&self) -> Times {
        self.times
    }

    pub(crate) fn callee(&self) -> Option<&ActorLabel> {
        self.callee.as_ref()
    }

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
        self.times.ended
    }

    /// How long it waited until it started, or ended without starting.
    pub fn time_queued(&self) -> Duration {
        self.times.started.unwrap_or(self.times.ended) - self.times.submitted
    }

    /// The time from its start to its end, if it started. Awaits, cleanups and retries count.
    pub fn time_running(&self) -> Option<Duration> {
        Some(self.times.ended - self.times.started?)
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
        Some(self.fault.as_ref()?.kind())
    }

    /// Why it did not finish: the canceller's reason, the panic's message, or Callboard's account.
    pub fn reason(&self) -> Option<&str> {
        self.fault.as_ref()?.detail()
    }

    /// Who cancelled it, if it ended by a cancel or a deadline.
    pub fn cancelled_by(&self) -> Option<Canceller> {
        self.fault.as_ref().filter(|fault| fault.kind().is_cancel()).map(|fault| fault.canceller())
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

/// The outcomes, as the metrics and the trace spell them.
pub(crate) fn outcome(error: Option<TaskErrorKind>) -> &'static str {
    match error {
        None => "finished",
        Some(TaskErrorKind::Cancelled) => "cancelled",
        Some(TaskErrorKind::DeadlineExceeded) => "deadline_exceeded",
        Some(TaskErrorKind::Panicked) => "panicked",
        Some(TaskErrorKind::ActorDied) => "actor_died",
        Some(TaskErrorKind::MailboxFull) => "mailbox_full",
        Some(TaskErrorKind::Deadlock) => "deadlock",
        Some(TaskErrorKind::BadMessage) => "bad_message",
        Some(TaskErrorKind::ReturnedErr) => "returned_err",
        Some(TaskErrorKind::Store) => "store",
        Some(TaskErrorKind::DependencyFailed) => "dependency_failed",
        Some(TaskErrorKind::Shutdown) => "shutdown",
    }
}
