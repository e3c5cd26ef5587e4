//! What listings say about a task or an actor.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use super::{ActorId, ActorState, TaskId, TaskState};
use crate::util::OneLine;

/// A task at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskInfo {
    /// Its id.
    pub id: TaskId,
    /// The name that it was given, or else its method's, such as `Counter.add`.
    pub name: String,
    /// Its state.
    pub state: TaskState,
    /// The task above it. Once that has ended and nothing refers to it, the next one up may take
    /// its place.
    pub parent: Option<TaskId>,
    /// The actor that it waits or runs on, if it is a call.
    pub actor: Option<ActorId>,
}

impl fmt::Display for TaskInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (task {}, {:?})", OneLine(&self.name), self.id, self.state)
    }
}

/// An actor at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ActorInfo {
    /// Its id.
    pub id: ActorId,
    /// The name that it was spawned with.
    pub name: Option<String>,
    /// Its type, without path or generics.
    pub type_name: &'static str,
    /// Its state.
    pub state: ActorState,
    /// How many calls it has accepted and not yet started.
    pub pending_calls: usize,
    /// How many states it has begun to build after its first.
    pub restarts: u32,
}

impl fmt::Display for ActorInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.as_deref().map(Into::into);
        ActorLabel { id: self.id, type_name: self.type_name, name }.fmt(f)
    }
}

/// An actor, by what outlives it.
#[derive(Clone, Debug)]
pub struct ActorLabel {
    /// Its id.
    pub id: ActorId,
    /// Its type, without path or generics.
    pub type_name: &'static str,
    /// The name that it was spawned with.
    pub name: Option<Arc<str>>,
}

impl fmt::Display for ActorLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.type_name)?;
        if let Some(name) = &self.name {
            write!(f, "\"{}\" ", OneLine(name))?;
        }
        write!(f, "(actor {})", self.id)
    }
}

/// A task's name, which is cloned without allocating.
#[derive(Clone, Debug)]
pub(crate) enum Name {
    Default(&'static str),
    Given(Arc<str>),
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Default(name) => name,
            Self::Given(name) => name,
        }
    }
}
