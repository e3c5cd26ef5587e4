//! Crashes and deadlocks, which are rare enough to share one lock.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use tokio::time::Instant;

use super::recent::{Alike, Recent, Repeated};
use crate::types::{ActorId, ActorLabel, TaskId};

/// A crash of an actor, or a failed start.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Crash {
    /// When it happened.
    pub at: Instant,
    /// The actor.
    pub actor: ActorId,
    /// Its type.
    pub type_name: &'static str,
    /// Its name.
    pub name: Option<Arc<str>>,
    /// The call that panicked.
    pub task: Option<TaskId>,
    /// The text of its [`ExitReason`](crate::ExitReason).
    pub message: Arc<str>,
}

/// A circle that was broken.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Deadlock {
    /// When it was broken.
    pub at: Instant,
    /// Each waited for the next, and the last for the first, which was failed.
    pub circle: Vec<Deadlocked>,
}

/// A task of a [`Deadlock`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Deadlocked {
    /// Its id.
    pub id: TaskId,
    /// Its name.
    pub name: String,
    /// The actor that it is a call to.
    pub actor: Option<ActorLabel>,
}

/// Not by id, since a pool replaces a member that crashes.
impl Alike for Crash {
    fn is_like(&self, other: &Self) -> bool {
        (self.type_name, &self.name) == (other.type_name, &other.name)
    }
}

impl Alike for Deadlock {
    fn is_like(&self, other: &Self) -> bool {
        self.circle.iter().map(|it| &it.name).eq(other.circle.iter().map(|it| &it.name))
    }
}

#[derive(Default)]
pub(crate) struct Incidents {
    crashes: Recent<Crash>,
    deadlocks: Recent<Deadlock>,
    /// Kept here so that a mailbox needs no room for it.
    last_crashes: HashMap<ActorId, (Weak<dyn Any + Send + Sync>, Crash)>,
}

impl Incidents {
    pub(crate) fn add_crash(&mut self, actor: Weak<dyn Any + Send + Sync>, crash: Crash) {
        // Actors that are gone are swept out whenever the map would have to grow.
        if self.last_crashes.len() == self.last_crashes.capacity() {
            self.last_crashes.retain(|_, (actor, _)| actor.strong_count() > 0);
            self.last_crashes.reserve(self.last_crashes.len());
        }
        self.last_crashes.insert(crash.actor, (actor, crash.clone()));
        self.crashes.add(crash, 1);
    }

    pub(crate) fn add_deadlock(&mut self, deadlock: Deadlock) {
        self.deadlocks.add(deadlock, 1);
    }

    pub(crate) fn crashes(&self) -> Vec<Repeated<Crash>> {
        self.crashes.to_vec()
    }

    pub(crate) fn deadlocks(&self) -> Vec<Repeated<Deadlock>> {
        self.deadlocks.to_vec()
    }

    pub(crate) fn last_crash(&self, actor: ActorId) -> Option<&Crash> {
        self.last_crashes.get(&actor).map(|(_, crash)| crash)
    }
}
