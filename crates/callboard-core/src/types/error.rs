//! Why a task ended without a value.

use std::error::Error;
use std::panic::Location;
use std::sync::{Arc, OnceLock};
use std::{fmt, io};

use super::{Name, TaskId};
use crate::util::{BoxError, Panic};

/// The kinds of [`TaskError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "wire", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum TaskErrorKind {
    /// The task, or an ancestor, was cancelled.
    Cancelled,
    /// The deadline of the task, or of an ancestor, passed.
    DeadlineExceeded,
    /// The task's own code panicked.
    Panicked,
    /// The actor crashed, was killed, or had been told to stop before the call was made.
    ActorDied,
    /// The actor already had as many pending calls as it accepts.
    MailboxFull,
    /// The task was failed to break a circle of tasks that were waiting for each other.
    Deadlock,
    /// The task that [`after`](crate::after) waited for failed. [`Error::source`] is its error.
    DependencyFailed,
    /// The system is shutting down, or the Tokio runtime was dropped.
    Shutdown,
    /// A call between nodes could not be carried: its method is unknown there, or its arguments or
    /// result are too large, or could not be written or read.
    BadMessage,
    /// A stream's method returned an `Err`, which is the [`Error::source`].
    ReturnedErr,
    /// A stored actor's call could not be committed, or was refused. [`Error::source`] says why.
    Store,
}

impl TaskErrorKind {
    pub(crate) fn is_cancel(self) -> bool {
        matches!(self, Self::Cancelled | Self::DeadlineExceeded)
    }

    /// What happened, in words that follow a task's name.
    pub(crate) fn phrase(self) -> &'static str {
        match self {
            Self::Cancelled => "was cancelled",
            Self::DeadlineExceeded => "exceeded its deadline",
            Self::Panicked => "panicked",
            Self::ActorDied | Self::Shutdown | Self::BadMessage | Self::Store => "failed",
            Self::ReturnedErr => "returned an error",
            Self::MailboxFull => "was refused",
            Self::Deadlock => "was in a deadlock",
            Self::DependencyFailed => "lost its dependency",
        }
    }
}

/// Who [cancelled](crate::EndedTask::cancelled_by) a task, or the ancestor whose cancel reached it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Canceller {
    /// A call to [`cancel`](crate::cancel) or [`cancel_with`](crate::cancel_with).
    #[non_exhaustive]
    Code {
        /// The task whose code made the call, if it was a task's.
        task: Option<TaskId>,
        /// Where the call is in the source.
        location: &'static Location<'static>,
    },
    /// A [`CancelOnDrop`](crate::CancelOnDrop) was dropped.
    #[non_exhaustive]
    Guard {
        /// The task whose code dropped it, if it was a task's.
        task: Option<TaskId>,
    },
    /// A deadline passed.
    #[non_exhaustive]
    Deadline {
        /// The task that was given the deadline.
        task: TaskId,
    },
    /// A [`cancel_on`](crate::TaskOptions::cancel_on) token fired.
    Token,
    /// Somebody did it through the dashboard.
    Dashboard,
    /// Callboard itself, as at a shutdown, a parent's end or the death of an ancestor's actor.
    System,
}

impl fmt::Display for Canceller {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code { task: Some(task), location } => write!(f, "task {task} at {location}"),
            Self::Code { task: None, location } => write!(f, "the code at {location}"),
            Self::Guard { task: Some(task) } => write!(f, "a guard that task {task} dropped"),
            Self::Guard { task: None } => f.write_str("a dropped guard"),
            Self::Deadline { task } => write!(f, "the deadline of task {task}"),
            Self::Token => f.write_str("a token"),
            Self::Dashboard => f.write_str("the dashboard"),
            Self::System => f.write_str("the system"),
        }
    }
}

/// A cause, which all the tasks that it ends share.
#[derive(Debug)]
pub(crate) struct Failure {
    kind: TaskErrorKind,
    /// The canceller's reason, or else our account of what happened.
    detail: Option<Arc<str>>,
    /// Who is behind it, if it is a cancel.
    by: Canceller,
    /// Whether it is a cancel by this system's shutdown or this node's leaving. Its reason cannot
    /// tell, since a user may give the same one.
    #[cfg(feature = "wire")]
    is_closing: bool,
    source: Option<Arc<dyn Error + Send + Sync>>,
    /// The failure of an actor that a missed deadline was waiting for.
    obstacle: OnceLock<Arc<Self>>,
}

impl Failure {
    pub(crate) fn kind(&self) -> TaskErrorKind {
        self.kind
    }

    pub(crate) fn detail(&self) -> Option<&str> {
        self.detail.as_deref()
    }

    pub(crate) fn canceller(&self) -> Canceller {
        self.by
    }

    #[cfg(feature = "wire")]
    pub(crate) fn is_closing(&self) -> bool {
        self.is_closing
    }

    /// A copy that holds no value of the user's.
    pub(super) fn without_source(&self) -> Arc<Self> {
        Arc::new(Self::by(self.by, self.kind, self.detail.clone()))
    }

    fn by(by: Canceller, kind: TaskErrorKind, detail: Option<Arc<str>>) -> Self {
        Self {
            kind,
            detail,
            by,
            #[cfg(feature = "wire")]
            is_closing: false,
            source: None,
            obstacle: OnceLock::new(),
        }
    }

    pub(crate) fn new(kind: TaskErrorKind, detail: impl Into<Option<String>>) -> Arc<Self> {
        Arc::new(Self::by(Canceller::System, kind, detail.into().map(Arc::from)))
    }

    pub(crate) fn cancel(by: Canceller, reason: Option<String>) -> Arc<Self> {
        let kind = match by {
            Canceller::Deadline { .. } => TaskErrorKind::DeadlineExceeded,
            _ => TaskErrorKind::Cancelled,
        };
        Arc::new(Self::by(by, kind, reason.map(Arc::from)))
    }

    pub(crate) fn closing(reason: &str) -> Arc<Self> {
        let cancel = Self::by(Canceller::System, TaskErrorKind::Cancelled, Some(reason.into()));
        Arc::new(Self {
            #[cfg(feature = "wire")]
            is_closing: true,
            ..cancel
        })
    }

    pub(crate) fn caused_by(
        kind: TaskErrorKind,
        detail: String,
        source: impl Into<BoxError>,
    ) -> Arc<Self> {
        let failure = Self::by(Canceller::System, kind, Some(detail.into()));
        Arc::new(Self { source: Some(source.into().into()), ..failure })
    }

    /// Lets a missed deadline name the first obstacle among those of the tasks that it ends.
    pub(crate) fn blame(&self, mut obstacles: impl Iterator<Item = Arc<Self>>) {
        if self.kind == TaskErrorKind::DeadlineExceeded
            && let Some(obstacle) = obstacles.next()
        {
            self.obstacle.get_or_init(|| obstacle);
        }
    }

    pub(crate) fn panicked(panic: &Panic) -> Arc<Self> {
        Self::new(TaskErrorKind::Panicked, panic.message().to_owned())
    }

    pub(crate) fn shutting_down() -> Arc<Self> {
        Self::new(TaskErrorKind::Shutdown, "the system is shutting down".to_owned())
    }

    pub(crate) fn runtime_dropped() -> Arc<Self> {
        Self::new(TaskErrorKind::Shutdown, "its Tokio runtime was dropped".to_owned())
    }

    /// What the descendants of a task that is evicted for this cause end with.
    pub(crate) fn for_descendants(self: &Arc<Self>) -> Arc<Self> {
        match self.kind {
            TaskErrorKind::Shutdown => self.clone(),
            _ => Self::new(TaskErrorKind::Cancelled, self.detail.as_deref().map(str::to_owned)),
        }
    }
}

/// Why a task ended without a value. Its text holds the task's id, its name and the cause.
#[derive(Clone)]
pub struct TaskError(Arc<Repr>);

struct Repr {
    id: TaskId,
    name: Name,
    started: bool,
    outcome_unknown: bool,
    failure: Arc<Failure>,
}

impl TaskError {
    pub(crate) fn new(id: TaskId, name: Name, started: bool, failure: Arc<Failure>) -> Self {
        Self(Arc::new(Repr { id, name, started, outcome_unknown: false, failure }))
    }

    /// For an error that has just been made.
    pub(crate) fn with_outcome_unknown(mut self, is_unknown: bool) -> Self {
        Arc::get_mut(&mut self.0).expect("it has no clone yet").outcome_unknown = is_unknown;
        self
    }

    /// What kind of thing happened.
    pub fn kind(&self) -> TaskErrorKind {
        self.0.failure.kind
    }

    /// Whether the kind is [`Cancelled`](TaskErrorKind::Cancelled) or
    /// [`DeadlineExceeded`](TaskErrorKind::DeadlineExceeded).
    pub fn is_cancelled(&self) -> bool {
        self.kind().is_cancel()
    }

    /// The task that ended.
    pub fn task_id(&self) -> TaskId {
        self.0.id
    }

    /// Whether any of the task's body ran. If none did, it is safe to send again.
    pub fn started(&self) -> bool {
        self.0.started
    }

    /// Whether nobody can say what became of it: the node that it was sent to died or fell silent, or
    /// a store did not confirm its commit. It may then have taken effect, may never, or may do so yet.
    pub fn outcome_unknown(&self) -> bool {
        self.0.outcome_unknown
    }

    /// The [reason](crate::Cancel::reason) that was given for cancelling this task or its ancestor.
    pub fn reason(&self) -> Option<&str> {
        self.0.failure.detail.as_deref().filter(|_| self.is_cancelled())
    }

    #[cfg(feature = "wire")]
    pub(crate) fn parts(&self) -> (&str, &Failure) {
        (&self.0.name, &self.0.failure)
    }

    /// What a task that depended on this one ends with.
    pub(crate) fn for_dependent(self) -> Arc<Failure> {
        // A chain of dependents shares one cause, so that it is no deeper than a chain of one.
        if self.is_cancelled() || self.kind() == TaskErrorKind::DependencyFailed {
            return self.0.failure.clone();
        }
        Failure::caused_by(TaskErrorKind::DependencyFailed, self.to_string(), self)
    }
}

impl fmt::Display for TaskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (task {}) {}", &*self.0.name, self.0.id, self.kind().phrase())?;
        let failure = &*self.0.failure;
        let obstacle = failure.obstacle.get().and_then(|obstacle| obstacle.detail.as_ref());
        failure.detail.iter().chain(obstacle).try_for_each(|detail| write!(f, ": {detail}"))?;
        f.write_str(if self.outcome_unknown() { " (its outcome is unknown)" } else { "" })
    }
}

impl fmt::Debug for TaskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskError")
            .field("kind", &self.kind())
            .field("started", &self.started())
            .field("message", &self.to_string())
            .finish()
    }
}

impl Error for TaskError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        let failure = &self.0.failure;
        failure.obstacle.get().unwrap_or(failure).source.as_deref().map(|source| source as _)
    }
}

impl From<TaskError> for io::Error {
    fn from(error: TaskError) -> Self {
        // A cancel is not `Interrupted`, which I/O loops take as a reason to try again.
        let kind = match error.kind() {
            TaskErrorKind::DeadlineExceeded => io::ErrorKind::TimedOut,
            TaskErrorKind::Deadlock => io::ErrorKind::Deadlock,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}
