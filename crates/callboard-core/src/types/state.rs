//! Where a task or an actor is in its life, as users see it.

use std::fmt;

/// Where a task is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "wire", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum TaskState {
    /// It was made by [`after`](crate::after), and its dependency has not ended.
    WaitingForArgs,
    /// Its actor is waiting for resources, starting or restarting.
    WaitingForActor,
    /// It is waiting for its turn.
    Queued,
    /// Its body has started.
    Running,
    /// It has been cancelled, and its body or cleanups have yet to end.
    Cancelling,
    /// It ended with a value.
    Finished,
    /// It ended with an error other than a cancel.
    Failed,
    /// It ended by a cancel or a deadline.
    Cancelled,
}

impl TaskState {
    /// Whether the task is over, so that its handle gives its result without waiting.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let task = callboard::spawn_task(std::future::pending::<()>());
    /// assert!(!task.state().has_ended());
    /// callboard::cancel(&task, true);
    /// assert!(task.state().has_ended());
    /// # }
    /// ```
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Failed | Self::Cancelled)
    }
}

impl fmt::Display for TaskState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::WaitingForArgs => "waiting for its arguments",
            Self::WaitingForActor => "waiting for its actor",
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Cancelling => "cancelling",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        })
    }
}

/// What an actor is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "wire", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum ActorState {
    /// It is waiting for its resources, or for an actor that is giving up its name.
    WaitingForResources,
    /// Its first state is being built.
    Starting,
    /// It is taking calls.
    Running,
    /// Its state is ending or has ended, and a new one is to be built.
    Restarting,
    /// It refuses new calls, and will end.
    Stopping,
    /// It is a [key](crate::Keyed) that has no state now.
    Dormant,
}

impl fmt::Display for ActorState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::WaitingForResources => "waiting for resources",
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Restarting => "restarting",
            Self::Stopping => "stopping",
            Self::Dormant => "dormant",
        })
    }
}
