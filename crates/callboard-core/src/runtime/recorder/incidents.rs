//! Crashes and deadlocks, which are rare enough to share one lock.

use std::any::Any;
use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};

use tokio::time::Instant;

use super::{RECENT, push_bounded};
use crate::types::{ActorId, TaskId, TaskInfo};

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
    pub circle: Vec<TaskInfo>,
}

#[derive(Default)]
pub(crate) struct Incidents {
    crashes: VecDeque<Crash>,
    deadlocks: VecDeque<Deadlock>,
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
        push_bounded(&mut self.crashes, RECENT, crash);
    }

    pub(crate) fn add_deadlock(&mut self, deadlock: Deadlock) {
        push_bounded(&mut self.deadlocks, RECENT, deadlock);
    }

    pub(crate) fn crashes(&self) -> Vec<Crash> {
        self.crashes.clone().into()
    }

    pub(crate) fn deadlocks(&self) -> Vec<Deadlock> {
        self.deadlocks.clone().into()
    }

    pub(crate) fn last_crash(&self, actor: ActorId) -> Option<&Crash> {
        self.last_crashes.get(&actor).map(|(_, crash)| crash)
    }
}
