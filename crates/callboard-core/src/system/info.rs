//! What listings say about a task or an actor.

use std::fmt;

use crate::actor::{ActorId, ActorState, Mailbox};
use crate::observe::{Callee, OneLine};
use crate::task::{Record, TaskId, TaskState};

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

impl TaskInfo {
    pub(crate) fn if_live(task: &Record, actor: Option<ActorId>) -> Option<Self> {
        let (state, parent) = (task.public_state(), task.parent().map(|parent| parent.id()));
        (!task.has_ended()).then(|| Self {
            id: task.id,
            name: task.name().into_owned(),
            state,
            parent,
            actor,
        })
    }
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

impl ActorInfo {
    pub(super) fn new(actor: &Mailbox) -> Self {
        let (state, pending_calls, restarts) = actor.status();
        let name = actor.name().map(str::to_owned);
        Self { id: actor.id, name, type_name: actor.spec.name, state, pending_calls, restarts }
    }
}

impl fmt::Display for ActorInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.as_deref().map(Into::into);
        Callee { id: self.id, type_name: self.type_name, name }.fmt(f)
    }
}
