//! What an onlooker can read of an actor.

use std::sync::{Arc, OnceLock};

use super::Mailbox;
use crate::runtime::recorder::Crash;
use crate::types::{ActorId, ActorInfo, ActorState};

/// An actor at one moment. A pool is an actor that has the queue, while its members run the calls.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ActorView {
    /// Its id.
    pub id: ActorId,
    /// The name that it was spawned with.
    pub name: Option<Arc<str>>,
    /// Its type, without path or generics.
    pub type_name: &'static str,
    /// Its state.
    pub state: ActorState,
    /// How many calls it has accepted that have no slot yet.
    pub pending_calls: usize,
    /// The limit on those, if one was chosen.
    pub max_pending_calls: Option<usize>,
    /// How many calls hold a slot.
    pub running: usize,
    /// How many can, in all its groups together.
    pub limit: usize,
    /// How many states it has begun to build after its first.
    pub restarts: u32,
    /// Its latest crash since the history was switched on.
    pub last_crash: Option<Crash>,
}

pub(crate) fn view(actor: &Mailbox) -> ActorView {
    let last_crash = actor.runtime().recorder().incidents().last_crash(actor.id()).cloned();
    let inner = actor.lock();
    ActorView {
        id: actor.id(),
        name: actor.settings().name.clone(),
        type_name: actor.spec().name,
        state: inner.life.public_state(),
        pending_calls: inner.queue.len(),
        max_pending_calls: actor.settings().max_pending,
        running: inner.slots.len(),
        limit: inner.slots.limit(),
        restarts: inner.life.restarts(),
        last_crash,
    }
}

pub(crate) fn info(actor: &Mailbox) -> ActorInfo {
    let (name, inner) = (actor.name().map(str::to_owned), actor.lock());
    let (state, pending_calls, restarts) =
        (inner.life.public_state(), inner.pending(), inner.life.restarts());
    ActorInfo { id: actor.id(), name, type_name: actor.spec().name, state, pending_calls, restarts }
}

/// The actor that it serves: its pool, or the one whose start spawned it.
pub(crate) fn owner(actor: &Mailbox) -> Option<ActorId> {
    actor.settings().pool.or_else(|| Some(actor.settings().maker.as_ref()?.actor()))
}

/// Its id, unless its supervisor has declared it to be older or newer.
pub(crate) fn age(actor: &Mailbox) -> ActorId {
    actor.settings().declared_age.as_deref().and_then(OnceLock::get).copied().unwrap_or(actor.id())
}
