//! Tasks and their errors as serde values.

use std::sync::OnceLock;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use super::Fault;
use crate::task::TaskRef;
use crate::types::{Name, TaskError, TaskId};

/// What a [`TaskRef`] travels as.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Passport {
    /// The life of the node that the task is on.
    pub home: u64,
    /// Its id there.
    pub task: TaskId,
    /// Whether a forced cancel may be aimed at it.
    pub forcible: bool,
}

/// Lets references to tasks leave and enter a node, while that writes or reads a value.
pub trait TaskPort: Sync {
    /// Makes `task` reachable from other nodes, and returns this node's life.
    fn export(&self, task: &TaskRef) -> Option<u64>;

    /// A reference to the task that `passport` names.
    fn import(&self, passport: Passport) -> Option<TaskRef>;
}

static PORT: OnceLock<&dyn TaskPort> = OnceLock::new();

const NO_PORT: &str = "a `TaskRef` can be serialised only as part of a call between nodes";

/// Has references to tasks pass through `port`, unless one is set.
pub fn set_task_port(port: &'static dyn TaskPort) {
    PORT.get_or_init(|| port);
}

/// Whether a forced cancel may be aimed at `task`.
pub fn is_forcible(task: &TaskRef) -> bool {
    !task.raw().body().traits().is_call
}

/// It works only within the arguments or the result of a call between nodes.
impl Serialize for TaskRef {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let home = PORT.get().and_then(|port| port.export(self));
        let home = home.ok_or_else(|| ser::Error::custom(NO_PORT))?;
        Passport { home, task: self.id(), forcible: is_forcible(self) }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for TaskRef {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let passport = Passport::deserialize(deserializer)?;
        PORT.get().and_then(|port| port.import(passport)).ok_or_else(|| de::Error::custom(NO_PORT))
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "TaskError")]
struct Written {
    task: TaskId,
    name: String,
    started: bool,
    fault: Fault,
    #[serde(default)]
    outcome_unknown: bool,
}

/// Everything survives but the [`source`](std::error::Error::source), whose text is in the message.
impl Serialize for TaskError {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (name, failure) = self.parts();
        let (name, fault) = (name.to_owned(), Fault::of(failure));
        let (task, started, outcome_unknown) =
            (self.task_id(), self.started(), self.outcome_unknown());
        Written { task, name, started, fault, outcome_unknown }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for TaskError {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Written { task, name, started, fault, outcome_unknown } =
            Written::deserialize(deserializer)?;
        let error = Self::new(task, Name::Given(name.into()), started, fault.failure());
        Ok(error.with_outcome_unknown(outcome_unknown))
    }
}
