//! Who is behind a cancel.

use std::fmt;
use std::panic::Location;

use super::{Frame, TaskErrorKind, TaskId};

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

impl Canceller {
    #[track_caller]
    pub(super) fn caller() -> Self {
        Self::Code { task: running_task(), location: Location::caller() }
    }

    pub(super) fn guard() -> Self {
        Self::Guard { task: running_task() }
    }

    pub(super) fn kind(self) -> TaskErrorKind {
        match self {
            Self::Deadline { .. } => TaskErrorKind::DeadlineExceeded,
            _ => TaskErrorKind::Cancelled,
        }
    }
}

fn running_task() -> Option<TaskId> {
    Frame::with_current(|frame| frame.task.id)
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
