//! The actors that one life answers for: who watches them, and who keeps them alive. Nothing here
//! does I/O, reads a clock or changes an actor.
//!
//! # Invariants
//!
//! 1. Each wait that a `Search` begins is ended by one `EndWait`, and each resident is given back by
//!    one `Release`.
//! 2. An actor is held while it has a holder or a grace. One that waits ends without, unless it is on
//!    offer or has `keep_alive`.
//! 3. Every watcher is told of the actor's move or end, and is then forgotten.

mod departure;
#[cfg(test)]
mod tests;
mod watchers;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use callboard_core::{ActorState, TaskId};

use crate::io::Entry;
use crate::membership::{BEATS, Roster, Standing};
use crate::placer::WaitId;
use crate::types::{Key, LifeId};
use crate::wire::{Exit, Holders, Order, Record, Response};

/// The generation of an actor that the cluster did not place.
pub(crate) const NO_RECORD: u64 = 0;

/// What can be seen of an actor that runs here.
pub(crate) trait Hosted {
    /// Its state, and how often it has restarted here.
    fn status(&self) -> (ActorState, u32);

    /// Whether it is kept alive for the other nodes.
    fn is_held(&self) -> bool;

    /// Whether it has not begun to end.
    fn is_open(&self) -> bool;

    /// Whether it has its state, and no call.
    fn is_idle(&self) -> bool;
}

#[derive(Debug)]
pub(crate) enum Command<A> {
    /// Find a place for this actor.
    Search(Box<Entry<Record>>),
    /// Stop that. With no exit, the actor has been seen to.
    EndWait(WaitId, Option<Exit>),
    /// Keep a resident alive, or let go of it.
    Hold(Key, bool),
    /// Stop, kill or restart a resident.
    Order(Key, Order),
    /// Send a watch the [status](Ownership::status), as the earlier commands have left it.
    Report(Key, LifeId, TaskId),
    Respond(LifeId, TaskId, Response),
    /// This life no longer answers for a resident.
    Release(A),
}

pub(crate) struct Ownership<A> {
    life: LifeId,
    actors: BTreeMap<Key, Owned<A>>,
    /// How many residents the cluster has placed here.
    load: usize,
    beats: u64,
    is_draining: bool,
    commands: VecDeque<Command<A>>,
}

struct Owned<A> {
    /// The revision of the record that its keeper began with, so that an earlier keeper of the same
    /// actor is not heeded.
    generation: u64,
    presence: Presence<A>,
    watchers: BTreeMap<LifeId, TaskId>,
    holders: BTreeSet<LifeId>,
    /// Until which beat it is kept for a holder that may not have spoken up yet.
    grace: Option<u64>,
}

enum Presence<A> {
    Waiting(Unplaced),
    Here(Resident<A>),
    /// Kept for a while, so that a proxy that comes late learns why.
    Ended(Exit),
}

/// An actor that this node is finding a place for.
struct Unplaced {
    wait: WaitId,
    record: Box<Record>,
    /// Whether another node may be taking it right now.
    on_offer: bool,
    is_ending: bool,
}

/// An actor that runs on this node.
pub(crate) struct Resident<A> {
    pub(crate) hosted: A,
    /// As it was when the actor came here, if the cluster placed it.
    record: Option<Box<Record>>,
    departure: Departure,
}

/// How far a resident of a draining node has come.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Departure {
    Staying,
    /// It has been told to stop, ahead of the others.
    Early,
    /// Its record is being written for its next owner, and can take in no more orders.
    Decided,
}

impl<A> Resident<A> {
    /// How often it was restarted before it came here.
    pub(crate) fn earlier_restarts(&self) -> u32 {
        self.record.as_ref().map_or(0, |record| record.restarts)
    }
}

impl Unplaced {
    fn end<A>(&mut self, exit: Option<Exit>) -> Option<Command<A>> {
        (!std::mem::replace(&mut self.is_ending, true)).then_some(Command::EndWait(self.wait, exit))
    }
}

impl<A: Hosted> Owned<A> {
    fn resident(&self) -> Option<&Resident<A>> {
        if let Presence::Here(resident) = &self.presence { Some(resident) } else { None }
    }

    /// Holds the actor or lets it go, as its holders want.
    fn review(&mut self, key: Key) -> Option<Command<A>> {
        let wanted = !self.holders.is_empty() || self.grace.is_some();
        match &mut self.presence {
            Presence::Here(it) if it.hosted.is_held() != wanted => Some(Command::Hold(key, wanted)),
            Presence::Waiting(it) if !wanted && !it.on_offer && !it.record.blueprint.keep_alive => {
                it.end(Some(Exit::Stopped))
            }
            _ => None,
        }
    }
}

impl<A: Hosted> Ownership<A> {
    pub(crate) fn new(life: LifeId) -> Self {
        let (actors, commands) = Default::default();
        Self { life, actors, load: 0, beats: 0, is_draining: false, commands }
    }

    /// The next thing to do. All are to be done before the next change.
    pub(crate) fn poll(&mut self) -> Option<Command<A>> {
        self.commands.pop_front()
    }

    pub(crate) fn load(&self) -> usize {
        self.load
    }

    pub(crate) fn resident(&self, key: Key) -> Option<&A> {
        Some(&self.actors.get(&key)?.resident()?.hosted)
    }

    pub(crate) fn resident_mut(&mut self, key: Key) -> Option<&mut A> {
        let Presence::Here(resident) = &mut self.actors.get_mut(&key)?.presence else {
            return None;
        };
        Some(&mut resident.hosted)
    }

    pub(crate) fn residents(&self) -> impl Iterator<Item = &Resident<A>> {
        self.actors.values().filter_map(Owned::resident)
    }

    /// The records of the actors that wait for a place.
    pub(crate) fn waiting(&self) -> impl Iterator<Item = &Record> {
        self.actors.values().filter_map(|owned| match &owned.presence {
            Presence::Waiting(unplaced) => Some(&*unplaced.record),
            _ => None,
        })
    }

    /// How many beats have passed in this life, while it had its lease.
    pub(crate) fn beats(&self) -> u64 {
        self.beats
    }

    /// The first beat that is a whole lease from now.
    pub(crate) fn grace(&self) -> u64 {
        self.beats + u64::from(BEATS) + 1
    }

    fn owned_since(&mut self, key: Key, generation: u64) -> Option<&mut Owned<A>> {
        self.actors.get_mut(&key).filter(|owned| owned.generation == generation)
    }

    /// Begins to answer for an actor that needs a place, unless it has come here again since.
    pub(crate) fn keep_unplaced(&mut self, entry: Entry<Record>, holders: Holders) {
        let wait @ (generation, key) = (entry.revision, entry.value.key);
        if let Some(earlier) = self.actors.get(&key).map(|owned| owned.generation) {
            if earlier > generation {
                return;
            }
            self.dismiss(key, earlier, None);
        }
        let record = Box::new(entry.value.clone());
        self.commands.push_back(Command::Search(Box::new(entry)));
        let unplaced = Unplaced { wait, record, on_offer: false, is_ending: false };
        self.keep(key, generation, Presence::Waiting(unplaced), holders);
    }

    /// Begins to answer for an actor that runs here. It has an `entry` if the cluster placed it.
    pub(crate) fn keep_resident(
        &mut self,
        key: Key,
        hosted: A,
        entry: Option<Entry<Record>>,
        holders: Holders,
    ) {
        self.load += usize::from(entry.is_some());
        let (generation, record) = entry.map(|it| (it.revision, Box::new(it.value))).unzip();
        let resident = Resident { hosted, record, departure: Departure::Staying };
        self.keep(key, generation.unwrap_or(NO_RECORD), Presence::Here(resident), holders);
    }

    /// Those who watched the actor wait here go on watching, and what they have said stands.
    fn keep(&mut self, key: Key, generation: u64, presence: Presence<A>, holders: Holders) {
        if let Some(earlier) = self.actors.get(&key) {
            match earlier.presence {
                Presence::Waiting(Unplaced { is_ending: false, .. }) => {}
                // Its end was ordered too late. Whoever watches anew gives that order again.
                Presence::Waiting(_) => self.dismiss(key, earlier.generation, Some(self.life)),
                Presence::Here(_) | Presence::Ended(_) => {
                    self.dismiss(key, earlier.generation, None);
                }
            }
        }
        let mut owned = if let Some(earlier) = self.actors.remove(&key) {
            self.release(earlier.presence);
            Owned { generation, presence, ..earlier }
        } else {
            let grace = holders.unknown.then(|| self.grace());
            Owned { generation, presence, watchers: BTreeMap::new(), holders: holders.known, grace }
        };
        self.commands.extend(owned.review(key));
        self.actors.insert(key, owned);
        self.report(key);
    }

    /// Keeps an actor for one more lease, for a node that is yet to read its address.
    pub(crate) fn extend_grace(&mut self, key: Key) -> bool {
        let grace = self.grace();
        let Some(owned) = self.actors.get_mut(&key) else { return false };
        owned.grace = Some(grace);
        self.commands.extend(owned.review(key));
        true
    }

    /// Notes whether a waiting actor is `on_offer`, and returns who wants it.
    pub(crate) fn mark_offer(&mut self, wait: WaitId, on_offer: bool) -> Option<Holders> {
        let (generation, key) = wait;
        let owned = self.owned_since(key, generation)?;
        let Presence::Waiting(unplaced) = &mut owned.presence else { return None };
        unplaced.on_offer = on_offer;
        let holders = Holders { known: owned.holders.clone(), unknown: owned.grace.is_some() };
        let command = owned.review(key);
        self.commands.extend(command);
        Some(holders)
    }

    /// Stops answering for an actor that has moved, and may be at `to`.
    pub(crate) fn dismiss(&mut self, key: Key, generation: u64, to: Option<LifeId>) {
        if self.owned_since(key, generation).is_some()
            && let Some(owned) = self.actors.remove(&key)
        {
            self.release(owned.presence);
            self.tell(owned.watchers, || Response::Moved(to));
        }
    }

    pub(crate) fn note_exit(&mut self, key: Key, generation: u64, exit: &Exit) {
        let grace = self.grace();
        let Some(owned) = self.owned_since(key, generation) else { return };
        let watchers = std::mem::take(&mut owned.watchers);
        let presence = std::mem::replace(&mut owned.presence, Presence::Ended(exit.clone()));
        (owned.holders, owned.grace) = (BTreeSet::new(), Some(grace));
        self.release(presence);
        self.tell(watchers, || Response::Exited(exit.clone()));
    }

    fn tell(&mut self, watchers: BTreeMap<LifeId, TaskId>, response: impl Fn() -> Response) {
        let respond = |(watcher, watch)| Command::Respond(watcher, watch, response());
        self.commands.extend(watchers.into_iter().map(respond));
    }

    fn release(&mut self, presence: Presence<A>) {
        match presence {
            Presence::Waiting(mut unplaced) => self.commands.extend(unplaced.end(None)),
            Presence::Here(resident) => {
                self.load -= usize::from(resident.record.is_some());
                self.commands.push_back(Command::Release(resident.hosted));
            }
            Presence::Ended(_) => {}
        }
    }

    /// Lets a beat pass, and forgets the lives that have died.
    pub(crate) fn beat(&mut self, roster: &Roster) {
        self.beats += 1;
        let (now, grace) = (self.beats, self.grace());
        let is_dead = |life: &LifeId| roster.standing(*life) == Standing::Dead;
        let is_stopped = |record: &Record| record.stopped_by.as_ref().is_some_and(is_dead);
        self.actors.retain(|&key, owned| {
            owned.watchers.retain(|watcher, _| !is_dead(watcher));
            owned.grace = owned.grace.filter(|until| *until > now);
            // It may come back as a new life, and it may have passed a reference on.
            if owned.holders.extract_if(.., is_dead).count() > 0 {
                owned.grace = Some(grace);
            }
            self.commands.extend(match &mut owned.presence {
                Presence::Here(Resident { record: Some(record), .. }) if is_stopped(record) => {
                    Some(Command::Order(key, Order::Stop))
                }
                Presence::Waiting(it) if is_stopped(&it.record) => it.end(Some(Exit::Stopped)),
                _ => None,
            });
            self.commands.extend(owned.review(key));
            let has_ended = matches!(owned.presence, Presence::Ended(_));
            debug_assert!(!has_ended || owned.watchers.is_empty(), "its watchers were told");
            owned.grace.is_some() || !has_ended
        });
        debug_assert_eq!(self.load, self.residents().filter(|it| it.record.is_some()).count());
    }
}
