//! What the nodes that watch an actor ask of it, and are told.

use callboard_core::TaskId;

use super::{Command, Departure, Hosted, Owned, Ownership, Presence, Resident, Unplaced};
use crate::types::{Key, LifeId};
use crate::wire::{Answer, Exit, Interest, Order, Response};

impl<A: Hosted> Ownership<A> {
    pub(crate) fn status(&self, key: Key) -> Response {
        match self.actors.get(&key).map(|owned| &owned.presence) {
            None => Response::Moved(None),
            Some(Presence::Waiting(_)) => Response::Waiting,
            Some(Presence::Here(resident)) => {
                let (state, restarts) = resident.hosted.status();
                let restarts = restarts.saturating_add(resident.earlier_restarts());
                Response::Status { state, restarts }
            }
            Some(Presence::Ended(exit)) => Response::Exited(exit.clone()),
        }
    }

    /// Reports an actor's status to all its watchers.
    pub(crate) fn report(&mut self, key: Key) {
        let watchers = self.actors.get(&key).into_iter().flat_map(|owned| &owned.watchers);
        self.commands.extend(watchers.map(|(&life, &watch)| Command::Report(key, life, watch)));
    }

    /// Reports the status of every actor that `life` watches.
    pub(crate) fn report_to(&mut self, life: LifeId) {
        let report = |(&key, owned): (&Key, &Owned<A>)| {
            Some(Command::Report(key, life, *owned.watchers.get(&life)?))
        };
        self.commands.extend(self.actors.iter().filter_map(report));
    }

    pub(crate) fn watch(&mut self, key: Key, from: LifeId, watch: TaskId, interest: Interest) {
        match self.actors.get_mut(&key) {
            None | Some(Owned { presence: Presence::Ended(_), .. }) => {
                self.commands.push_back(Command::Respond(from, watch, self.status(key)));
            }
            Some(owned) => {
                owned.watchers.insert(from, watch);
                self.obey(key, from, watch, Order::Note(interest));
                self.commands.push_back(Command::Report(key, from, watch));
            }
        }
    }

    /// A node that is draining still serves itself, so that the work it has accepted can finish.
    fn heeds(&self, resident: &Resident<A>, caller: LifeId) -> bool {
        resident.departure == Departure::Staying && (caller == self.life || !self.is_draining)
    }

    /// The actor, if it takes a call that came by this `watch`.
    pub(crate) fn callee(&self, key: Key, caller: LifeId, watch: TaskId) -> Option<&A> {
        let owned = self.actors.get(&key).filter(|it| it.watchers.get(&caller) == Some(&watch))?;
        Some(&owned.resident().filter(|resident| self.heeds(resident, caller))?.hosted)
    }

    pub(crate) fn obey(&mut self, key: Key, from: LifeId, watch: TaskId, order: Order) {
        let resident = self.actors.get(&key).and_then(Owned::resident);
        let (is_heeded, grace) = (resident.is_some_and(|it| self.heeds(it, from)), self.grace());
        let Some(owned) = self.actors.get_mut(&key).filter(|it| it.watchers.contains_key(&from))
        else {
            return;
        };
        let commands = &mut self.commands;
        match (order, &mut owned.presence) {
            (Order::Note(interest), _) => {
                if interest == Interest::Holds {
                    owned.holders.insert(from);
                } else {
                    owned.holders.remove(&from);
                }
                if interest == Interest::PassedOn {
                    owned.grace = Some(grace);
                }
                return commands.extend(owned.review(key));
            }
            // Its giver repeats these wherever the actor turns up.
            (
                _,
                Presence::Here(Resident { departure: Departure::Decided, .. }) | Presence::Ended(_),
            )
            | (Order::Restart, Presence::Waiting(_)) => return,
            (Order::Kill, Presence::Waiting(it)) => {
                return commands.extend(it.end(Some(Exit::Killed)));
            }
            (Order::Stop, Presence::Waiting(it)) => {
                return commands.extend(it.end(Some(Exit::Stopped)));
            }
            (Order::Stop, Presence::Here(_)) if is_heeded => {
                commands.push_back(Command::Order(key, order));
            }
            (Order::Stop | Order::Kill, Presence::Here(it)) => {
                // A stop would overtake calls that have been sent back, and a kill may come too late.
                it.record.iter_mut().for_each(|record| record.stopped_by = Some(from));
                commands.extend((order == Order::Kill).then_some(Command::Order(key, order)));
            }
            (Order::Restart, Presence::Here(_)) => {
                commands.extend([Command::Order(key, order), Command::Report(key, from, watch)]);
            }
        }
        commands.push_back(Command::Respond(from, watch, Response::Obeyed(order)));
    }

    /// Whether an actor will take the calls of `asker`.
    pub(crate) fn is_open(&self, key: Key, asker: LifeId) -> Answer {
        match self.actors.get(&key).map(|owned| &owned.presence) {
            None | Some(Presence::Waiting(Unplaced { on_offer: true, .. })) => Answer::Unknown,
            Some(Presence::Waiting(Unplaced { is_ending: true, .. }) | Presence::Ended(_)) => {
                Answer::No
            }
            Some(Presence::Here(resident)) if !self.heeds(resident, asker) => Answer::Unknown,
            Some(Presence::Here(resident)) if !resident.hosted.is_open() => Answer::No,
            Some(_) => Answer::Yes,
        }
    }
}
