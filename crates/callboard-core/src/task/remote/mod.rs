//! The two halves of a task that crosses nodes.
//!
//! On the caller's node it is [`Away`]: a task with no body, which passes its cancels on and ends
//! when it is told to. On the node that runs it, it is a [`Guest`]: an ordinary task with no parent.

mod away;
mod gate;
mod guest;
mod serial;

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

pub use away::Away;
pub(crate) use gate::holds_back;
pub use gate::{Gate, end_refused_tasks};
pub(super) use gate::{inherit_gate, inherited_deadline, note_end, set_gate, wait_for_gate};
pub use guest::{Guest, Progress};
pub use serial::{Passport, TaskPort, is_forcible, set_task_port};

use super::{RawTask, TaskOptions};
use crate::types::{Failure, Priority, TaskErrorKind, TaskId};

/// A task's cause, as it travels.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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
        Self { kind: failure.kind(), detail: failure.detail().map(str::to_owned) }
    }

    pub(crate) fn failure(&self) -> Arc<Failure> {
        Failure::new(self.kind, self.detail.clone())
    }
}

/// How a task ended without a value.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Failed {
    /// Why.
    pub fault: Fault,
    /// False only if its body certainly never ran.
    pub started: bool,
    /// As [`TaskError::outcome_unknown`](crate::TaskError::outcome_unknown).
    pub outcome_unknown: bool,
}

impl Failed {
    /// The end of a task whose fate is known.
    pub fn new(fault: Fault, started: bool) -> Self {
        Self { fault, started, outcome_unknown: false }
    }

    /// The end of a task whose node has not said what became of it.
    pub fn unknown(fault: Fault) -> Self {
        Self { fault, started: true, outcome_unknown: true }
    }
}

/// A cancel, as it travels.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Strike {
    /// What the tasks that it reaches end with.
    pub fault: Fault,
    /// Whether it reaches descendants.
    pub recursive: bool,
    /// Whether it is forced.
    pub force: bool,
}

/// Passes a cancel on to the node that runs `task`.
pub(super) fn relay(task: &RawTask, failure: &Failure, recursive: bool, force: bool) {
    if let Some(relay) = task.body().relay() {
        relay.relay(task.id(), Strike { fault: Fault::of(failure), recursive, force });
    }
}

/// Carries cancels to the node that runs a task.
pub trait Relay: Send + Sync {
    /// Passes on a cancel of `task`, without waiting.
    fn relay(&self, task: TaskId, strike: Strike);
}

/// A call's options, as they travel. Times are what is left, since clocks differ.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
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
    /// How many of its retries it has used.
    pub retries: u32,
    /// Its own, or else its method's.
    pub priority: Priority,
}

impl Terms {
    /// The options that make a guest keep these terms, behind `gate`.
    pub fn into_options(self, gate: Arc<dyn Gate>) -> TaskOptions {
        let mut options = TaskOptions::gated(gate).priority(self.priority);
        if self.sweeps {
            options = options.cancel_children_on_exit();
        }
        let options = self.name.into_iter().fold(options, TaskOptions::name);
        self.timeout.into_iter().fold(options, TaskOptions::timeout)
    }
}

/// What [`with`](crate::ActorRef::with) has given a reference, as that travels.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct RefOptions {
    pub(super) name: Option<String>,
    pub(super) timeout: Option<Duration>,
    /// The time that is left.
    pub(super) deadline: Option<Duration>,
    pub(super) detached: bool,
    pub(super) sweeps: bool,
    pub(super) cancel_on_drop: bool,
    pub(super) priority: Option<Priority>,
}

/// An id that no task of this process has.
pub fn fresh_id() -> TaskId {
    crate::runtime::choices::task_id()
}
