//! What an onlooker can read of an actor, and what an actor tells the recorder.

use std::sync::{Arc, OnceLock};

use super::call::Ticket;
use super::{ActorId, ExitReason, Mailbox};
use crate::observe::{ActorView, Callee};
use crate::system::TaskInfo;
use crate::task::{Body, Record, Task, TaskId};

/// Where a call is in its mailbox. A lane of `None` stands for the whole actor.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    /// It has a slot, in this lane.
    Holds(Option<usize>),
    /// It waits for the calls that hold the slots of this lane.
    Behind(Option<usize>),
    /// Nothing is in its way.
    Ready,
}

impl Mailbox {
    /// The actor that `task` was submitted to, if it is a call.
    pub(crate) fn callee_of(task: &Task<dyn Body>) -> Option<Callee> {
        Ticket::of(task).map(|ticket| ticket.home.callee())
    }

    pub(crate) fn callee(&self) -> Callee {
        Callee { id: self.id, type_name: self.spec.name, name: self.settings().name.clone() }
    }

    /// The number of the actor that it serves: its pool, or the one whose start spawned it.
    pub(crate) fn owner(&self) -> Option<u64> {
        let settings = self.settings();
        settings.pool.map(ActorId::number).or_else(|| Some(settings.maker.as_ref()?.actor()))
    }

    /// Its id, unless its supervisor has declared it to be older or newer.
    pub(crate) fn age(&self) -> ActorId {
        *self.settings().declared_age.as_deref().and_then(OnceLock::get).unwrap_or(&self.id)
    }

    /// Whether stopping it runs an `on_stop`.
    pub(crate) fn has_stop_hook(&self) -> bool {
        self.spec.on_stop.is_some() && !self.is_proxy()
    }

    pub(crate) fn view(&self) -> ActorView {
        let last_crash = self.host.recorder.last_crash(self.id);
        let inner = self.lock();
        ActorView {
            id: self.id,
            name: self.settings().name.clone(),
            type_name: self.spec.name,
            state: inner.life.public_state(),
            pending_calls: inner.queue.waiting(),
            max_pending_calls: self.settings().max_pending,
            running: inner.queue.turns(),
            limit: inner.queue.limit(),
            restarts: inner.life.restarts(),
            last_crash,
        }
    }

    /// Every accepted call, with its place.
    pub(crate) fn places(&self) -> impl Iterator<Item = (Record, Place)> + use<> {
        let inner = self.lock();
        let queue = &inner.queue;
        let calls: Vec<Record> = queue.calls().cloned().collect();
        let turns = queue.turns();
        let full: Vec<_> = queue.lanes().filter(|&lane| !queue.has_room(lane)).collect();
        let barrier = queue.waiting_in(None).next().map_or(u64::MAX, |call| call.ticket().seq());
        drop(inner);

        // A pool's own slots are never taken: its calls wait for those of its members.
        let pooled = self.settings().pool_bell.is_some() && turns == 0;
        calls.into_iter().enumerate().map(move |(index, call)| {
            let (lane, seq) = (call.body.lane(), call.ticket().seq());
            let place = match lane {
                _ if index < turns => Place::Holds(lane),
                _ if seq >= barrier => Place::Behind(None),
                _ if pooled || full.contains(&lane) => Place::Behind(lane),
                _ => Place::Ready,
            };
            (call, place)
        })
    }

    pub(super) fn note_crash(self: &Arc<Self>, reason: &ExitReason, task: Option<TaskId>) {
        if self.host.recorder.keeps_history() {
            self.host.recorder.crashed(self, task, reason.to_string().into());
        }
    }

    /// A state is about to be built.
    pub(super) fn note_build(&self) {
        if self.host.recorder.is_on() && self.lock().life.restarts() > 0 {
            self.host.recorder.restarted(self.spec.name);
        }
    }

    pub(super) fn note_deadlock(&self, circle: &[&Record]) {
        if self.host.recorder.keeps_history() {
            let info = |task: &&Record| TaskInfo::if_live(task, Self::of(task).map(|it| it.id));
            self.host.recorder.deadlocked(circle.iter().filter_map(info).collect());
        }
    }
}
