//! What becomes of a node's actors when it leaves, or its life ends.

use std::cmp::Reverse;

use super::{Departure, Hosted, NO_RECORD, Owned, Ownership, Presence};
use crate::membership::Roster;
use crate::types::Key;
use crate::wire::{Exit, Record};

impl<A: Hosted> Ownership<A> {
    /// The node takes no more calls from others.
    pub(crate) fn note_draining(&mut self) {
        self.is_draining = true;
    }

    pub(crate) fn may_hand_over(&self) -> bool {
        self.is_draining && self.load > 0
    }

    /// The actors that the cluster has placed here, oldest first.
    pub(crate) fn placed(&self) -> Vec<&A> {
        let placed = self.actors.values().filter(|owned| owned.generation != NO_RECORD);
        let mut placed: Vec<_> =
            placed.filter_map(|owned| Some((owned.generation, owned.resident()?))).collect();
        placed.sort_by_key(|(generation, _)| *generation);
        placed.into_iter().map(|(_, resident)| &resident.hosted).collect()
    }

    /// The idle actors that another node can take over, newest first. `is_passed_on` says whether
    /// this node's reference to one has gone into a message or a record.
    pub(crate) fn ready_to_move(
        &self,
        roster: &Roster,
        is_passed_on: impl Fn(Key) -> bool,
    ) -> Vec<Key> {
        let can_move = |record: &Record| {
            let mut others = roster.ring(self.life);
            record.losses_left.is_some()
                && record.pin.is_none()
                && others.any(|(_, other)| other.version_of(&record.actor_type).is_some())
        };
        let due = |(&key, owned): (&Key, &Owned<A>)| {
            let resident = owned.resident().filter(|it| it.departure == Departure::Staying)?;
            let record = resident.record.as_deref()?;
            // An actor with needs may have to wait for a place, and this node's calls with it.
            let is_needed_here =
                owned.holders.contains(&self.life) && !record.blueprint.resources.is_empty();
            let is_wanted = self.is_wanted_elsewhere(record) || is_passed_on(key);
            (!is_needed_here && is_wanted && can_move(record) && resident.hosted.is_idle())
                .then_some((Reverse(owned.generation), key))
        };
        let mut due: Vec<_> = self.actors.iter().filter_map(due).collect();
        due.sort_unstable();
        due.into_iter().map(|(_, key)| key).collect()
    }

    /// Turns calls away from a resident that is about to be stopped ahead of the others.
    pub(crate) fn depart_early(&mut self, key: Key) -> Option<&A> {
        let Presence::Here(resident) = &mut self.actors.get_mut(&key)?.presence else {
            return None;
        };
        debug_assert!(resident.departure == Departure::Staying, "it departs once");
        resident.departure = Departure::Early;
        Some(&resident.hosted)
    }

    /// Completes the record of an actor that has stopped because this node is leaving. Returns it
    /// unless nobody else wants the actor.
    pub(crate) fn decide_departure(
        &mut self,
        mut record: Record,
        is_passed_on: bool,
    ) -> Option<Record> {
        if let Some(owned) = self.actors.get_mut(&record.key) {
            record.holders.clone_from(&owned.holders);
            if let Presence::Here(resident) = &mut owned.presence {
                resident.departure = Departure::Decided;
                record.stopped_by = resident.record.as_ref().and_then(|it| it.stopped_by);
            }
        }
        (is_passed_on || self.is_wanted_elsewhere(&record)).then_some(record)
    }

    fn is_wanted_elsewhere(&self, record: &Record) -> bool {
        let is_wanted = |owned: &Owned<A>| {
            owned.grace.is_some() || owned.holders.iter().any(|&holder| holder != self.life)
        };
        record.blueprint.keep_alive || self.actors.get(&record.key).is_some_and(is_wanted)
    }

    /// Whether no actor's record names this node any more.
    pub(crate) fn keeps_nothing(&self) -> bool {
        let has_ended = |owned: &Owned<A>| matches!(owned.presence, Presence::Ended(_));
        self.actors.values().all(|owned| owned.generation == NO_RECORD || has_ended(owned))
    }

    /// Gives up the actors that wait for a place, and those that the cluster did not place.
    pub(crate) fn give_up_unplaced(&mut self) {
        for key in self.actors.keys().copied().collect::<Vec<_>>() {
            match self.actors.get_mut(&key).map(|owned| &mut owned.presence) {
                Some(Presence::Waiting(it)) => self.commands.extend(it.end(Some(Exit::Shutdown))),
                Some(Presence::Here(_)) => self.note_exit(key, NO_RECORD, &Exit::Shutdown),
                Some(Presence::Ended(_)) | None => {}
            }
        }
    }

    /// Forgets every actor, and tells no watcher: those learn that the life has ended.
    pub(crate) fn clear(&mut self) {
        for owned in std::mem::take(&mut self.actors).into_values() {
            self.release(owned.presence);
        }
    }
}
