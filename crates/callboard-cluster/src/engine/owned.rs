//! Doing as the [`Ownership`] says to the actors that run here.

use std::sync::Arc;

use callboard_core::__private::remote::{AnyActor, Fault, Held, cause, end_refused_tasks};
use callboard_core::{ActorState, ExitReason, TaskErrorKind};
use futures_util::future::join_all;
use tokio::time::timeout;

use super::{Endpoint, Engine};
use crate::io::Entry;
use crate::membership::Life;
use crate::ownership::{Command, Hosted, Ownership};
use crate::types::lock;
use crate::wire::{Address, Holders, Order, Record};

/// An actor that runs on this node, and that others can call.
pub(crate) struct LocalActor {
    pub(super) address: Address,
    pub(super) actor: AnyActor,
    pub(super) endpoints: &'static [Endpoint],
    /// For the other nodes that want it.
    held: Option<Held>,
}

impl LocalActor {
    pub(super) fn new(address: Address, held: Held, endpoints: &'static [Endpoint]) -> Self {
        Self { address, actor: held.actor(), endpoints, held: Some(held) }
    }
}

impl Hosted for LocalActor {
    fn status(&self) -> (ActorState, u32) {
        self.actor.status()
    }

    fn is_held(&self) -> bool {
        self.held.is_some()
    }

    fn is_open(&self) -> bool {
        self.actor.hold().is_some() && self.actor.status().0 != ActorState::Stopping
    }

    fn is_idle(&self) -> bool {
        self.actor.is_idle()
    }
}

impl Engine {
    /// Makes a change to what this life owns, and carries out what follows from it.
    pub(crate) fn with_owned<T>(
        &mut self,
        change: impl FnOnce(&mut Ownership<LocalActor>) -> T,
    ) -> T {
        let result = change(&mut self.owned);
        while let Some(command) = self.owned.poll() {
            self.act_as_owner(command);
        }
        result
    }

    fn act_as_owner(&mut self, command: Command<LocalActor>) {
        match command {
            Command::Search(entry) => self.placer.add(*entry),
            Command::EndWait(wait, exit) => self.placer.end(wait, exit),
            Command::Hold(key, is_wanted) => {
                if let Some(local) = self.owned.resident_mut(key) {
                    local.held = is_wanted.then(|| local.actor.hold()).flatten();
                }
            }
            Command::Order(key, order) => match (self.owned.resident(key), order) {
                (Some(local), Order::Stop) => local.actor.stop(),
                (Some(local), Order::Kill) => local.actor.kill(ExitReason::Killed),
                (Some(local), Order::Restart) => drop(local.actor.restart()),
                (None, _) | (_, Order::Note(_)) => {}
            },
            // It is told the latest once it can be reached.
            Command::Report(_, watcher, _) if self.links.is_unreachable(watcher) => {}
            Command::Report(key, watcher, watch) => {
                self.links.respond(watcher, watch, self.owned.status(key));
            }
            Command::Respond(watcher, watch, response) => {
                self.links.respond(watcher, watch, response);
            }
            Command::Release(local) => {
                lock(&self.node.registry).forget(local.address.key, local.actor.id());
            }
        }
    }

    pub(super) fn keep_resident(
        &mut self,
        local: LocalActor,
        entry: Option<Entry<Record>>,
        holders: Holders,
    ) {
        let (address, id) = (local.address.clone(), local.actor.id());
        self.with_owned(|owned| owned.keep_resident(address.key, local, entry, holders));
        lock(&self.node.registry).residents.insert(id, address);
    }

    /// Answers for an actor of this node whose address has been sent away.
    pub(super) fn export(&mut self, local: LocalActor) {
        let Address { key, home, placed, .. } = local.address;
        if self.with_owned(|owned| owned.extend_grace(key)) {
            return;
        }
        if self.is_in(home) && !placed {
            self.context().spawn(self.context().keep_export(key, local.actor.clone()));
            self.keep_resident(local, None, Holders { unknown: true, ..Holders::default() });
        } else {
            lock(&self.node.registry).forget(key, local.actor.id());
        }
    }

    /// The actors that the cluster has placed here, oldest first.
    pub(crate) fn placed(&self) -> Vec<AnyActor> {
        self.owned.placed().into_iter().map(|local| local.actor.clone()).collect()
    }

    /// Stops the idle actors that another node can take over, so that busy ones do not hold them up.
    pub(super) fn hand_over_idle(&mut self) {
        // Stop hooks keep their order, newest first, so that each can call the older actors.
        if self.owned.placed().iter().any(|local| local.actor.awaits_stop_hook()) {
            return;
        }
        for key in self.owned.ready_to_move(&self.life.roster(), |key| self.has_passed_on(key)) {
            let Some(LocalActor { actor, .. }) = self.owned.depart_early(key) else { continue };
            actor.shut_down();
            if actor.awaits_stop_hook() {
                return;
            }
        }
    }

    /// Kills the actors that another node may be about to replace, and unless it `spares_tasks`,
    /// those of their tasks that outlive them.
    pub(super) fn evict_owned(&mut self, why: &Fault, spares_tasks: bool) {
        let reason = match why.kind {
            TaskErrorKind::Shutdown => ExitReason::Shutdown,
            _ => ExitReason::Crashed(cause(why.detail.clone().unwrap_or_default())),
        };
        let placed = self.placed();
        for actor in &placed {
            actor.kill(reason.clone());
        }
        self.with_owned(Ownership::clear);
        let release = Release(self.life.clone(), (!spares_tasks).then(|| why.clone()));
        let (system, patience) = (self.node.system.clone(), self.node.lease);
        self.node.spawn_task(async move {
            // Only an actor's end cancels what its start has spawned. But it may be stuck in a
            // blocking call, which waits for a task that is held back.
            if spares_tasks {
                let _ = timeout(patience, join_all(placed.iter().map(AnyActor::join))).await;
            }
            drop(release);
            end_refused_tasks(&system);
        });
    }
}

/// Settles a life's work when it is dropped, as it also is when the runtime ends.
struct Release(Arc<Life>, Option<Fault>);

impl Drop for Release {
    fn drop(&mut self) {
        self.0.release_work(self.1.take());
    }
}
