//! The actors that this node answers for: who watches them, and who keeps them alive.

mod departure;

use std::collections::{BTreeMap, BTreeSet};

use callboard_core::__private::remote::{AnyActor, Held};
use callboard_core::{ActorState, ExitReason, TaskId};
use tokio::sync::oneshot;

use super::{Endpoint, Engine};
use crate::membership::{BEATS, Standing};
use crate::types::{Key, LifeId, lock};
use crate::wire::{Address, Answer, Exit, Holders, Interest, Order, Record, Response};

pub(super) struct Owned {
    /// The revision of the record that its keeper began with, so that an earlier keeper of the same
    /// actor is not heeded. It is 0 for an actor that the cluster did not place.
    generation: u64,
    pub(super) presence: Presence,
    watchers: BTreeMap<LifeId, TaskId>,
    holders: BTreeSet<LifeId>,
    /// Until which beat it is kept for a holder that may not have spoken up yet.
    grace: Option<u64>,
}

pub(super) enum Presence {
    Waiting(Unplaced),
    Here(Resident),
    /// Kept for a while, so that a proxy that comes late learns why.
    Ended(Exit),
}

/// An actor that this node is finding a place for.
pub(crate) struct Unplaced {
    pub(crate) record: Record,
    /// Whether another node may be taking it right now.
    pub(crate) on_offer: bool,
    /// Tells its keeper to give up.
    pub(crate) end: Option<oneshot::Sender<Exit>>,
}

/// An actor that runs on this node.
pub(crate) struct Resident {
    pub(crate) address: Address,
    pub(crate) actor: AnyActor,
    /// For the other nodes that want it.
    pub(crate) held: Option<Held>,
    pub(crate) endpoints: &'static [Endpoint],
    /// As it was when the actor came here, if the cluster placed it.
    pub(crate) record: Option<Box<Record>>,
    pub(crate) departure: Departure,
}

/// How far a resident of a draining node has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Departure {
    Staying,
    /// It has been told to stop, ahead of the others.
    Early,
    /// Its record is being written for its next owner, and can take in no more orders.
    Decided,
}

impl Resident {
    /// How often it was restarted before it came here.
    pub(super) fn earlier_restarts(&self) -> u32 {
        self.record.as_ref().map_or(0, |record| record.restarts)
    }
}

impl Unplaced {
    fn end(&mut self, exit: Exit) {
        if let Some(end) = self.end.take() {
            let _ = end.send(exit);
        }
    }
}

impl Owned {
    fn status(&self) -> Response {
        match &self.presence {
            Presence::Waiting(_) => Response::Waiting,
            Presence::Here(resident) => {
                let (state, restarts) = resident.actor.status();
                let restarts = restarts.saturating_add(resident.earlier_restarts());
                Response::Status { state, restarts }
            }
            Presence::Ended(exit) => Response::Exited(exit.clone()),
        }
    }

    /// Holds the actor or lets it go, as its holders want.
    fn review(&mut self) {
        let wanted = !self.holders.is_empty() || self.grace.is_some();
        match &mut self.presence {
            Presence::Here(resident) if !wanted => resident.held = None,
            Presence::Here(Resident { held: held @ None, actor, .. }) => *held = actor.hold(),
            Presence::Waiting(it) if !wanted && !it.on_offer && !it.record.blueprint.keep_alive => {
                it.end(Exit::Stopped);
            }
            _ => {}
        }
    }

    fn note(&mut self, holder: LifeId, interest: Interest, grace: u64) {
        if interest == Interest::Holds {
            self.holders.insert(holder);
        } else {
            self.holders.remove(&holder);
        }
        if interest == Interest::PassedOn {
            self.grace = Some(grace);
        }
        self.review();
    }
}

impl Engine {
    /// The first beat that is a whole lease from now.
    pub(super) fn grace(&self) -> u64 {
        self.beats + u64::from(BEATS) + 1
    }

    fn owned_since(&mut self, key: Key, generation: u64) -> Option<&mut Owned> {
        self.owned.get_mut(&key).filter(|owned| owned.generation == generation)
    }

    pub(super) fn resident(&self, key: Key) -> Option<&Resident> {
        if let Presence::Here(resident) = &self.owned.get(&key)?.presence {
            Some(resident)
        } else {
            None
        }
    }

    pub(crate) fn keep_unplaced(&mut self, unplaced: Unplaced, generation: u64, holders: Holders) {
        let key = unplaced.record.key;
        if let Some(earlier) = self.owned.get(&key).map(|owned| owned.generation) {
            if earlier > generation {
                return;
            }
            self.dismiss(key, earlier, None);
        }
        self.keep(key, generation, Presence::Waiting(unplaced), holders);
    }

    pub(crate) fn keep_resident(&mut self, resident: Resident, generation: u64, holders: Holders) {
        let (address, id) = (resident.address.clone(), resident.actor.id());
        self.load += usize::from(address.placed);
        self.keep(address.key, generation, Presence::Here(resident), holders);
        lock(&self.node.registry).residents.insert(id, address);
    }

    /// Those who watched the actor wait here go on watching, and what they have said stands.
    fn keep(&mut self, key: Key, generation: u64, presence: Presence, holders: Holders) {
        if let Some(earlier) = self.owned.get(&key) {
            match earlier.presence {
                Presence::Waiting(Unplaced { end: Some(_), .. }) => {}
                // Its end was ordered too late. Whoever watches anew gives that order again.
                Presence::Waiting(_) => self.dismiss(key, earlier.generation, Some(self.life.id)),
                Presence::Here(_) | Presence::Ended(_) => {
                    self.dismiss(key, earlier.generation, None);
                }
            }
        }
        let mut owned = match self.owned.remove(&key) {
            Some(earlier) => Owned { generation, presence, ..earlier },
            None => Owned {
                generation,
                presence,
                watchers: BTreeMap::new(),
                holders: holders.known,
                grace: holders.unknown.then(|| self.grace()),
            },
        };
        owned.review();
        self.owned.insert(key, owned);
        self.report_status(key);
    }

    /// Answers for an actor of this node whose address has been sent away.
    pub(crate) fn export(&mut self, address: Address, held: Held, endpoints: &'static [Endpoint]) {
        let (key, actor) = (address.key, held.actor());
        if self.extend_grace(key) {
            return;
        }
        if self.is_in(address.home) && !address.placed {
            self.context().spawn(self.context().keep_export(key, actor.clone()));
            let held = Some(held);
            let (record, departure) = (None, Departure::Staying);
            let resident = Resident { address, actor, held, endpoints, record, departure };
            self.keep_resident(resident, 0, Holders { unknown: true, ..Holders::default() });
        } else {
            lock(&self.node.registry).forget(key, actor.id());
        }
    }

    /// Keeps an actor for one more lease, for a node that is yet to read its address.
    pub(super) fn extend_grace(&mut self, key: Key) -> bool {
        let grace = self.grace();
        let Some(owned) = self.owned.get_mut(&key) else { return false };
        owned.grace = Some(grace);
        owned.review();
        true
    }

    pub(crate) fn report_status(&mut self, key: Key) {
        let Some(owned) = self.owned.get(&key) else { return };
        for (&watcher, &watch) in &owned.watchers {
            self.links.respond(watcher, watch, owned.status());
        }
    }

    /// Notes whether a waiting actor is `on_offer`, and returns who wants it.
    pub(crate) fn mark_offer(
        &mut self,
        key: Key,
        generation: u64,
        on_offer: bool,
    ) -> Option<Holders> {
        let owned = self.owned_since(key, generation)?;
        let Presence::Waiting(unplaced) = &mut owned.presence else { return None };
        unplaced.on_offer = on_offer;
        owned.review();
        Some(Holders { known: owned.holders.clone(), unknown: owned.grace.is_some() })
    }

    /// Stops answering for an actor that has moved, and may be at `to`.
    pub(crate) fn dismiss(&mut self, key: Key, generation: u64, to: Option<LifeId>) {
        if self.owned_since(key, generation).is_some()
            && let Some(owned) = self.owned.remove(&key)
        {
            self.unlist(&owned.presence);
            for (watcher, watch) in owned.watchers {
                self.links.respond(watcher, watch, Response::Moved(to));
            }
        }
    }

    pub(crate) fn note_exit(&mut self, key: Key, generation: u64, exit: Exit) {
        let grace = self.grace();
        let Some(owned) = self.owned_since(key, generation) else { return };
        let response = || Response::Exited(exit.clone());
        let responses: Vec<_> = std::mem::take(&mut owned.watchers)
            .into_iter()
            .map(|watch| (watch, response()))
            .collect();
        let presence = std::mem::replace(&mut owned.presence, Presence::Ended(exit));
        (owned.holders, owned.grace) = (BTreeSet::new(), Some(grace));
        for ((watcher, watch), response) in responses {
            self.links.respond(watcher, watch, response);
        }
        self.unlist(&presence);
    }

    fn unlist(&mut self, presence: &Presence) {
        if let Presence::Here(resident) = presence {
            self.load -= usize::from(resident.address.placed);
            lock(&self.node.registry).forget(resident.address.key, resident.actor.id());
        }
    }

    pub(super) fn add_watcher(
        &mut self,
        key: Key,
        watcher: LifeId,
        watch: TaskId,
        interest: Interest,
    ) -> Response {
        let grace = self.grace();
        let Some(owned) = self.owned.get_mut(&key) else { return Response::Moved(None) };
        if !matches!(owned.presence, Presence::Ended(_)) {
            owned.watchers.insert(watcher, watch);
            owned.note(watcher, interest, grace);
        }
        owned.status()
    }

    /// A node that is draining still serves itself, so that the work it has accepted can finish.
    fn heeds(&self, resident: &Resident, caller: LifeId) -> bool {
        resident.departure == Departure::Staying
            && (caller == self.life.id || !self.node.is_draining())
    }

    pub(super) fn takes_calls(&self, key: Key, caller: LifeId, watch: TaskId) -> bool {
        let takes = |owned: &Owned| {
            matches!(&owned.presence, Presence::Here(resident) if self.heeds(resident, caller))
                && owned.watchers.get(&caller) == Some(&watch)
        };
        self.owned.get(&key).is_some_and(takes)
    }

    pub(super) fn obey(&mut self, key: Key, from: LifeId, watch: TaskId, order: Order) {
        let grace = self.grace();
        let is_heeded = self.resident(key).is_some_and(|resident| self.heeds(resident, from));
        let Some(owned) = self.owned.get_mut(&key).filter(|it| it.watchers.contains_key(&from))
        else {
            return;
        };
        match (order, &mut owned.presence) {
            (Order::Note(interest), _) => return owned.note(from, interest, grace),
            // Its giver repeats these wherever the actor turns up.
            (
                _,
                Presence::Here(Resident { departure: Departure::Decided, .. }) | Presence::Ended(_),
            )
            | (Order::Restart, Presence::Waiting(_)) => return,
            (Order::Kill, Presence::Waiting(it)) => return it.end(Exit::Killed),
            (Order::Stop, Presence::Waiting(it)) => return it.end(Exit::Stopped),
            (Order::Stop, Presence::Here(it)) if is_heeded => it.actor.stop(),
            (Order::Stop | Order::Kill, Presence::Here(it)) => {
                // A stop would overtake calls that have been sent back, and a kill may come too late.
                it.record.iter_mut().for_each(|record| record.stopped_by = Some(from));
                if order == Order::Kill {
                    it.actor.kill(ExitReason::Killed);
                }
            }
            (Order::Restart, Presence::Here(it)) => {
                it.actor.restart();
                self.links.respond(from, watch, owned.status());
            }
        }
        self.links.respond(from, watch, Response::Obeyed(order));
    }

    pub(super) fn is_open(&self, key: Key, asker: LifeId) -> Answer {
        match self.owned.get(&key).map(|owned| &owned.presence) {
            None | Some(Presence::Waiting(Unplaced { on_offer: true, .. })) => Answer::Unknown,
            Some(Presence::Waiting(Unplaced { end: None, .. }) | Presence::Ended(_)) => Answer::No,
            Some(Presence::Here(resident)) if !self.heeds(resident, asker) => Answer::Unknown,
            Some(Presence::Here(Resident { actor, .. }))
                if actor.hold().is_none() || actor.status().0 == ActorState::Stopping =>
            {
                Answer::No
            }
            Some(_) => Answer::Yes,
        }
    }

    pub(super) fn review_owned(&mut self) {
        let (roster, now, grace) = (self.life.roster(), self.beats, self.grace());
        let is_dead = |life: &LifeId| roster.standing(*life) == Standing::Dead;
        self.owned.retain(|_, owned| {
            owned.watchers.retain(|watcher, _| !is_dead(watcher));
            owned.grace = owned.grace.filter(|until| *until > now);
            // It may come back as a new life, and it may have passed a reference on.
            if owned.holders.extract_if(.., is_dead).count() > 0 {
                owned.grace = Some(grace);
            }
            match &mut owned.presence {
                Presence::Here(Resident { record: Some(record), actor, .. })
                    if record.stopped_by.as_ref().is_some_and(is_dead) =>
                {
                    actor.stop();
                }
                Presence::Waiting(it) if it.record.stopped_by.as_ref().is_some_and(is_dead) => {
                    it.end(Exit::Stopped);
                }
                _ => {}
            }
            owned.review();
            owned.grace.is_some() || !matches!(owned.presence, Presence::Ended(_))
        });
    }
}
