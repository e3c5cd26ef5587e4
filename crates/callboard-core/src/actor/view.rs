//! What an onlooker can read of an actor.

use std::sync::{Arc, OnceLock};

use super::Mailbox;
use crate::runtime::recorder::Crash;
use crate::task::RawTask;
use crate::types::{ActorId, ActorInfo, ActorLabel, ActorState};
use crate::util::sharded::CHUNK;

/// An actor at one moment. A pool is an actor that has the queue, and its members' slots.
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
    /// How many can, in all its groups together. While a call runs alone, no more than do.
    pub limit: usize,
    /// Whether running calls keep the next one from starting.
    pub is_full: bool,
    /// Whether it only stands for an actor on another node, whose slots are unknown here.
    pub is_remote: bool,
    /// How many members it has, if it is a pool.
    pub members: Option<usize>,
    /// The pool that it is a member of.
    pub pool: Option<ActorLabel>,
    /// How many states it has begun to build after its first.
    pub restarts: u32,
    /// Its latest crash since the history was switched on.
    pub last_crash: Option<Crash>,
}

impl ActorView {
    /// Its pool's id, or else its own.
    pub fn family(&self) -> ActorId {
        self.pool.as_ref().map_or(self.id, |pool| pool.id)
    }

    /// What names it.
    pub fn label(&self) -> ActorLabel {
        ActorLabel { id: self.id, type_name: self.type_name, name: self.name.clone() }
    }
}

/// `actors` are in the order of their ids.
pub(crate) fn views(actors: &[Arc<Mailbox>]) -> Vec<ActorView> {
    let mut views: Vec<_> = actors.iter().map(|actor| view(actor)).collect();
    for (member, actor) in actors.iter().enumerate() {
        let find = |id| views.binary_search_by_key(&id, |view| view.id).ok();
        let Some(pool) = actor.settings().pool.and_then(find) else { continue };
        let [pool, member] = views.get_disjoint_mut([pool, member]).expect("no pool is its member");
        let members = pool.members.get_or_insert(0);
        pool.is_full = member.is_full && (pool.is_full || *members == 0);
        *members += 1;
        pool.running += member.running;
        pool.limit = pool.limit.saturating_add(member.limit);
        member.pool = Some(pool.label());
    }
    // A call waits in a pool's queue only while no member has room for it.
    for pool in views.iter_mut().filter(|view| view.members.is_some()) {
        pool.is_full |= pool.pending_calls > 0 && pool.running >= pool.members.unwrap_or(0).max(1);
    }
    views
}

fn view(actor: &Mailbox) -> ActorView {
    let last_crash = actor.runtime().recorder().incidents().last_crash(actor.id()).cloned();
    let (is_pool, inner) = (actor.settings().members.is_some(), actor.lock());
    let running = inner.slots.len();
    let limit = if inner.slots.is_exclusive() { running } else { inner.slots.limit() };
    let is_blocked = running > 0 && inner.queue.len() > 0 && inner.next().is_none();
    ActorView {
        id: actor.id(),
        name: actor.settings().name.clone(),
        type_name: actor.spec().name,
        state: inner.life.public_state(),
        pending_calls: inner.queue.len(),
        max_pending_calls: actor.settings().max_pending,
        running,
        limit: if is_pool { 0 } else { limit },
        is_full: !actor.is_proxy() && (running >= limit || is_blocked),
        is_remote: actor.is_proxy(),
        members: is_pool.then_some(0),
        pool: None,
        restarts: inner.life.restarts(),
        last_crash,
    }
}

/// Visits the accepted calls, line by line and then the running ones, so one that starts meanwhile may
/// come twice. A long queue is copied a chunk at a time, and `visit` runs under no lock.
pub(crate) fn visit_calls(actor: &Mailbox, mut visit: impl FnMut(RawTask)) {
    let inner = actor.lock();
    let (fronts, queued): (Vec<_>, _) = (inner.queue.front_places().collect(), inner.queue.len());
    drop(inner);
    let mut chunk = Vec::new();
    for mut place in fronts {
        // With no bound, callers that outrun this would keep it here for ever.
        for _ in 0..queued.div_ceil(CHUNK) {
            let copy = |(seq, call): (u64, &RawTask)| (seq, call.clone());
            chunk.extend(actor.lock().queue.calls_from(place).take(CHUNK).map(copy));
            let Some(&(last, _)) = chunk.last() else { break };
            place.seq = last + 1;
            chunk.drain(..).for_each(|(_, call)| visit(call));
        }
    }
    let running: Vec<_> = actor.lock().slots.calls().cloned().collect();
    running.into_iter().for_each(visit);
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
