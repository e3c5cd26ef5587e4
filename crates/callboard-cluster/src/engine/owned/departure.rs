//! What becomes of a node's actors when it leaves, or its life ends.

use std::collections::BTreeSet;
use std::sync::Arc;

use callboard_core::__private::remote::{AnyActor, Fault, cause};
use callboard_core::{ExitReason, TaskErrorKind};

use super::{Departure, Owned, Presence, Resident};
use crate::engine::Engine;
use crate::membership::Life;
use crate::types::Key;
use crate::wire::{Exit, Record};

impl Engine {
    /// Completes the record of an actor that has stopped because this node is leaving. Returns it
    /// unless nobody else wants the actor.
    pub(crate) fn decide_departure(&mut self, mut record: Record) -> Option<Record> {
        if let Some(owned) = self.owned.get_mut(&record.key) {
            record.holders.clone_from(&owned.holders);
            if let Presence::Here(resident) = &mut owned.presence {
                resident.departure = Departure::Decided;
                record.stopped_by = resident.record.as_ref().and_then(|it| it.stopped_by);
            }
        }
        (record.blueprint.keep_alive || self.is_wanted_elsewhere(record.key)).then_some(record)
    }

    /// Stops the idle actors that another node can take over, so that busy ones do not hold them up.
    pub(in crate::engine) fn hand_over_idle(&mut self) {
        // Stop hooks keep their order, newest first, so that each can call the older actors.
        if self.owned.values().filter_map(Owned::placed).any(|(_, actor)| actor.awaits_stop_hook())
        {
            return;
        }
        let roster = self.life.roster();
        let can_move = |record: &Record| {
            let mut others = roster.ring(self.life.id);
            record.losses_left.is_some()
                && record.pin.is_none()
                && others.any(|(_, other)| other.version_of(&record.actor_type).is_some())
        };
        let is_due = |(&key, owned): (&Key, &Owned)| {
            let Presence::Here(it @ Resident { record: Some(record), .. }) = &owned.presence else {
                return None;
            };
            // An actor with needs may have to wait for a place, and this node's calls with it.
            let is_needed_here =
                owned.holders.contains(&self.life.id) && !record.blueprint.resources.is_empty();
            let is_wanted = record.blueprint.keep_alive || self.is_wanted_elsewhere(key);
            let is_free =
                it.departure == Departure::Staying && !is_needed_here && it.actor.is_idle();
            (is_free && is_wanted && can_move(record)).then_some((owned.generation, key))
        };
        let due: BTreeSet<_> = self.owned.iter().filter_map(is_due).collect();
        for (_, key) in due.into_iter().rev() {
            if let Some(Owned { presence: Presence::Here(resident), .. }) = self.owned.get_mut(&key)
            {
                resident.departure = Departure::Early;
                resident.actor.shut_down();
                if resident.actor.awaits_stop_hook() {
                    return;
                }
            }
        }
    }

    fn is_wanted_elsewhere(&self, key: Key) -> bool {
        let is_wanted = |owned: &Owned| {
            owned.grace.is_some() || owned.holders.iter().any(|&holder| holder != self.life.id)
        };
        self.owned.get(&key).is_some_and(is_wanted) || self.has_passed_on(key)
    }

    /// The actors that the cluster has placed here, oldest first.
    pub(crate) fn placed(&self) -> Vec<AnyActor> {
        let mut placed: Vec<_> = self.owned.values().filter_map(Owned::placed).collect();
        placed.sort_by_key(|(generation, _)| *generation);
        placed.into_iter().map(|(_, actor)| actor.clone()).collect()
    }

    /// Whether no actor's record names this node any more.
    pub(in crate::engine) fn keeps_nothing(&self) -> bool {
        self.owned
            .values()
            .all(|owned| owned.generation == 0 || matches!(owned.presence, Presence::Ended(_)))
    }

    /// Gives up the actors that wait for a place, and those that the cluster did not place.
    pub(crate) fn release_owned(&mut self) {
        for key in self.owned.keys().copied().collect::<Vec<_>>() {
            match self.owned.get_mut(&key).map(|owned| &mut owned.presence) {
                Some(Presence::Waiting(unplaced)) => unplaced.end(Exit::Shutdown),
                Some(Presence::Here(_)) => self.note_exit(key, 0, Exit::Shutdown),
                Some(Presence::Ended(_)) | None => {}
            }
        }
    }

    /// Kills the actors that another node may be about to replace, and unless it `spares_tasks`,
    /// those of their tasks that outlive them.
    pub(in crate::engine) fn evict_owned(&mut self, why: &Fault, spares_tasks: bool) {
        let reason = match why.kind {
            TaskErrorKind::Shutdown => ExitReason::Shutdown,
            _ => ExitReason::Crashed(cause(why.detail.clone().unwrap_or_default())),
        };
        let placed = self.placed();
        for actor in &placed {
            actor.kill(reason.clone());
        }
        for (_, owned) in std::mem::take(&mut self.owned) {
            self.unlist(&owned.presence);
        }
        // Only an actor's end cancels what its start has spawned.
        let release = Release(self.life.clone(), (!spares_tasks).then(|| why.clone()));
        self.node.spawn_task(async move {
            let _release = release;
            for actor in placed {
                actor.join().await;
            }
        });
    }
}

impl Owned {
    fn placed(&self) -> Option<(u64, &AnyActor)> {
        let Presence::Here(resident) = &self.presence else { return None };
        resident.address.placed.then_some((self.generation, &resident.actor))
    }
}

/// Lets go of a life's work when it is dropped, as it also is when the runtime ends.
struct Release(Arc<Life>, Option<Fault>);

impl Drop for Release {
    fn drop(&mut self) {
        self.0.release_work(self.1.take());
    }
}
