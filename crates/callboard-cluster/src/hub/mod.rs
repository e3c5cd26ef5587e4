//! The hubs on one node: who has which seat, and the relay of each group that is complete. Nothing
//! here does I/O.
//!
//! # Invariants
//!
//! 1. A holder is in `places` exactly while it has a seat that is [`Seat::Taken`].
//! 2. Every hub has such a seat. So a hub lasts no longer than some live node's rank.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use callboard_collectives::__private::{Relay, Request};
use callboard_core::TaskId;

use crate::membership::{Roster, Standing};
use crate::types::LifeId;
use crate::wire::{Clash, Entrant, FromHub, Response, ToHub};

#[cfg(test)]
mod tests;

/// One try at being a rank: its node, and the id that its frames have.
pub(crate) type Holder = (LifeId, TaskId);

#[derive(Default)]
pub(crate) struct Hubs {
    by_name: HashMap<Arc<str>, Hub>,
    /// Each holder's group and rank.
    places: HashMap<Holder, (Arc<str>, usize)>,
    /// What is to be sent, in order.
    pub(crate) outbox: Vec<(Holder, Response)>,
    /// The revisions of the records whose groups have ended.
    pub(crate) ended: Vec<u64>,
}

struct Hub {
    revision: u64,
    /// The life that it runs in.
    home: LifeId,
    size: usize,
    /// Those of the ranks that have come.
    seats: BTreeMap<usize, Seat>,
    /// Once all have.
    relay: Option<Relay>,
}

#[derive(Clone, Copy)]
enum Seat {
    Taken(Holder),
    Left,
    Lost,
}

impl Hubs {
    pub(crate) fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// Opens the hub whose record `holder` has written, and seats it.
    pub(crate) fn found(&mut self, holder: Holder, who: &Entrant, revision: u64, roster: &Roster) {
        let (home, size) = (holder.0, who.size);
        let new = Hub { revision, home, size, seats: BTreeMap::new(), relay: None };
        // There is one already only if the store has lost its record.
        self.by_name.entry(who.name.as_str().into()).or_insert(new).revision = revision;
        self.admit(holder, who, roster.cursor, roster);
    }

    pub(crate) fn receive(
        &mut self,
        holder: Holder,
        frame: ToHub,
        roster: impl Fn() -> Arc<Roster>,
    ) {
        match frame {
            ToHub::Join { .. } if self.places.contains_key(&holder) => {
                self.expel(holder, "a rank has joined twice".to_owned());
            }
            ToHub::Join { entrant, horizon } => match entrant.check() {
                Ok(()) => self.admit(holder, &entrant, horizon, &roster()),
                Err(error) => self.expel(holder, error.to_string()),
            },
            ToHub::Say(request) => self.relay(holder, request),
            ToHub::End => self.vacate(holder, Seat::Left),
            ToHub::Break => self.lose(holder),
        }
    }

    /// Unseats `holder`, if it is a rank. That must follow any frame of its that is refused, or its
    /// next operation would be taken for the one that is missing.
    pub(crate) fn lose(&mut self, holder: Holder) {
        self.vacate(holder, Seat::Lost);
    }

    /// Loses the ranks of a life that has died.
    pub(crate) fn note_death(&mut self, life: LifeId) {
        for holder in self.holders_on(life) {
            self.lose(holder);
        }
    }

    /// Loses those of a life that cannot be reached. They hear why, if it ever is again.
    pub(crate) fn expel_all(&mut self, life: LifeId, why: &str) {
        for holder in self.holders_on(life) {
            self.expel(holder, why.to_owned());
        }
    }

    /// The life of each rank.
    pub(crate) fn lives(&self) -> impl Iterator<Item = LifeId> {
        self.places.keys().map(|holder| holder.0)
    }

    /// Lowest rank first.
    fn holders_on(&self, life: LifeId) -> Vec<Holder> {
        let places = self.places.iter().filter(|(holder, _)| holder.0 == life);
        let mut ranks: Vec<_> = places.map(|(holder, (_, rank))| (*rank, *holder)).collect();
        ranks.sort_unstable();
        ranks.into_iter().map(|(_, holder)| holder).collect()
    }

    fn admit(&mut self, holder: Holder, who: &Entrant, horizon: u64, roster: &Roster) {
        let name = who.name.as_str();
        let Some(hub) = self.by_name.get_mut(name).filter(|hub| !hub.has_outlasted(who.rank))
        else {
            return self.tell(holder, FromHub::Later);
        };
        let Some(clash) = hub.clash(holder.0, who, roster) else {
            hub.seats.insert(who.rank, Seat::Taken(holder));
            self.places.insert(holder, (name.into(), who.rank));
            if hub.seats.len() < hub.size {
                return self.tell(holder, FromHub::Seated);
            }
            return hub.complete(&mut self.outbox);
        };
        // It may replace a rank whose death this node has yet to read of, or to act on.
        if roster.cursor < horizon
            || hub.holders().any(|(_, (life, _))| roster.standing(life) == Standing::Dead)
        {
            return self.tell(holder, FromHub::Later);
        }
        if hub.relay.is_none() {
            // The rank that they wait for is probably this one, with the wrong arguments.
            for (_, waiting) in hub.holders() {
                self.places.remove(&waiting);
                self.outbox.push((waiting, Response::Group(FromHub::Clash(clash.clone()))));
            }
            self.close(name);
        }
        self.tell(holder, FromHub::Clash(clash));
    }

    fn relay(&mut self, holder: Holder, request: Request) {
        let Some((name, rank)) = self.places.get(&holder) else { return };
        let hub = self.by_name.get_mut(name).expect("a place is in a hub");
        // Until then a rank can only be leaving, and its `End` follows.
        let Some(relay) = &mut hub.relay else { return };
        let outcome = relay.receive(*rank, request);
        hub.post_notices(&mut self.outbox);
        if let Err(violation) = outcome {
            self.expel(holder, violation.to_string());
        }
    }

    fn expel(&mut self, holder: Holder, why: String) {
        self.outbox.push((holder, Response::Refused(why)));
        self.lose(holder);
    }

    fn vacate(&mut self, holder: Holder, seat: Seat) {
        let Some((name, rank)) = self.places.remove(&holder) else { return };
        let hub = self.by_name.get_mut(&name).expect("a place is in a hub");
        hub.seats.insert(rank, seat);
        if let Some(relay) = &mut hub.relay {
            seat.report(rank, relay);
        }
        hub.post_notices(&mut self.outbox);
        if hub.holders().next().is_none() {
            self.close(&name);
        }
    }

    fn close(&mut self, name: &str) {
        self.ended.extend(self.by_name.remove(name).map(|hub| hub.revision));
    }

    fn tell(&mut self, holder: Holder, frame: FromHub) {
        self.outbox.push((holder, Response::Group(frame)));
    }
}

impl Hub {
    fn holders(&self) -> impl Iterator<Item = (usize, Holder)> {
        self.seats.iter().filter_map(|(rank, seat)| Some((*rank, seat.holder()?)))
    }

    /// Whether `rank` has gone for good, so that whoever claims it means the next group.
    fn has_outlasted(&self, rank: usize) -> bool {
        self.relay.is_some() && matches!(self.seats.get(&rank), Some(Seat::Left | Seat::Lost))
    }

    fn clash(&self, from: LifeId, who: &Entrant, roster: &Roster) -> Option<Clash> {
        let Entrant { name, rank, size } = who;
        let node = |life| match roster.members.get(&life) {
            Some(member) => format!("node {:?}", member.name),
            None => "another node".to_owned(),
        };
        if *size != self.size {
            let (first, (life, _)) = self.holders().next()?;
            let (theirs, there, here) = (self.size, node(life), node(from));
            return Some(Clash::Size(format!(
                "ranks disagree on the size of group {name:?}: rank {first} on {there} gave \
                 {theirs}, but rank {rank} on {here} gave {size}"
            )));
        }
        let (life, _) = self.seats.get(rank)?.holder()?;
        let (there, here) = (node(life), node(from));
        Some(Clash::Rank(format!(
            "rank {rank} of group {name:?} is held on {there}, and was claimed again on {here}"
        )))
    }

    fn complete(&mut self, outbox: &mut Vec<(Holder, Response)>) {
        let beside = self.holders().filter(|(_, (life, _))| *life == self.home);
        let beside: Vec<_> = beside.map(|(rank, _)| rank).collect();
        for (_, holder) in self.holders() {
            outbox.push((holder, Response::Group(FromHub::Complete(beside.clone()))));
        }
        let relay = self.relay.insert(Relay::new(self.size));
        for (rank, seat) in &self.seats {
            seat.report(*rank, relay);
        }
        self.post_notices(outbox);
    }

    fn post_notices(&mut self, outbox: &mut Vec<(Holder, Response)>) {
        for (rank, notice) in self.relay.iter_mut().flat_map(Relay::notices) {
            if let Some(holder) = self.seats[&rank].holder() {
                outbox.push((holder, Response::Group(FromHub::Notice(notice))));
            }
        }
    }
}

impl Seat {
    fn holder(self) -> Option<Holder> {
        match self {
            Self::Taken(holder) => Some(holder),
            Self::Left | Self::Lost => None,
        }
    }

    /// Tells `relay` if the seat's `rank` has gone.
    fn report(self, rank: usize, relay: &mut Relay) {
        match self {
            Self::Taken(_) => {}
            Self::Left => relay.end(rank),
            Self::Lost => relay.lose(rank),
        }
    }
}
