//! The two halves of a task that crosses nodes.
//!
//! On the caller's node it is [`Away`]: a task with no body, which passes its cancels on and ends
//! when it is told to. On the node that runs it, it is a [`Guest`]: an ordinary task with no parent.

mod away;
mod guest;
#[cfg(feature = "wire")]
mod serial;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

pub use away::Away;
pub use guest::{Guest, Progress, take_value};
#[cfg(feature = "wire")]
pub use serial::{Passport, TaskPort, is_forcible, with_task_port};

use super::{Failure, TaskErrorKind, TaskId, TaskOptions};

/// A task's cause, as it travels.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "wire", derive(serde::Serialize, serde::Deserialize))]
pub struct Fault {
    /// What kind of thing happened.
    pub kind: TaskErrorKind,
    /// The canceller's reason, or else an account of what happened.
    pub detail: Option<String>,
}

impl Fault {
    /// A fault with an account.
    pub fn new(kind: TaskErrorKind, detail: impl Into<String>) -> Self {
        Self { kind, detail: Some(detail.into()) }
    }

    fn of(failure: &Failure) -> Self {
        Self { kind: failure.kind, detail: failure.detail.as_deref().map(str::to_owned) }
    }

    pub(crate) fn failure(&self) -> Arc<Failure> {
        Failure::new(self.kind, self.detail.clone())
    }
}

/// How a task ended without a value.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "wire", derive(serde::Serialize, serde::Deserialize))]
pub struct Failed {
    /// Why.
    pub fault: Fault,
    /// False only if its body certainly never ran.
    pub started: bool,
}

/// A cancel, as it travels.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "wire", derive(serde::Serialize, serde::Deserialize))]
pub struct Strike {
    /// What the tasks that it reaches end with.
    pub fault: Fault,
    /// Whether it reaches descendants.
    pub recursive: bool,
    /// Whether it is forced.
    pub force: bool,
}

impl Strike {
    pub(super) fn new(failure: &Failure, recursive: bool, force: bool) -> Self {
        Self { fault: Fault::of(failure), recursive, force }
    }
}

/// Carries cancels to the node that runs a task.
pub trait Relay: Send + Sync {
    /// Passes on a cancel of `task`, without waiting.
    fn relay(&self, task: TaskId, strike: Strike);
}

/// Has the last word on whether a task may start.
pub trait Gate: Debug + Send + Sync {
    /// Called just before the body would run.
    ///
    /// # Errors
    ///
    /// With what the task fails with instead.
    fn admit(&self) -> Result<(), Fault>;

    /// The deadline of an ancestor on another node, which that node enforces.
    fn inherited_deadline(&self) -> Option<Instant> {
        None
    }
}

/// A call's options, as they travel. Times are what is left, since clocks differ.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "wire", derive(serde::Serialize, serde::Deserialize))]
pub struct Terms {
    /// The name that it was given.
    pub name: Option<String>,
    /// Until its own deadline.
    pub timeout: Option<Duration>,
    /// Until the earliest deadline that can cancel it.
    pub inherited: Option<Duration>,
    /// It is detached or shielded, so the death of its caller's node does not cancel it.
    pub outlives: bool,
    /// What it leaves running is cancelled when it ends.
    pub sweeps: bool,
}

impl Terms {
    /// The options that make a guest keep these terms, behind `gate`.
    pub fn into_options(self, gate: Arc<dyn Gate>) -> TaskOptions {
        let mut options = TaskOptions::gated(gate).detached();
        options.name = self.name.map(Into::into);
        options.cancel_children = self.sweeps;
        self.timeout.into_iter().fold(options, TaskOptions::timeout)
    }
}

/// An id that no task of this process has.
pub fn fresh_id() -> TaskId {
    TaskId::next()
}
