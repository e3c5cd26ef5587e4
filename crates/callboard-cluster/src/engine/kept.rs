//! The actors that this node answers for: who watches them, and who keeps them alive.

use std::collections::BTreeSet;
use std::time::Instant;

use callboard_core::__private::remote::{AnyActor, Fault, Held, cause};
use callboard_core::{ActorState, ExitReason, TaskErrorKind, TaskId};
use foldhash::{HashMap, HashMapExt};
use tokio::sync::oneshot;

use super::Engine;
use crate::address::{Address, Key};
use crate::endpoint::Endpoint;
use crate::frame::{Answer, Exit, Holders, Interest, Order, Response};
use crate::membership::{LifeId, Standing};
use crate::placement::Record;
use crate::shared::lock;

pub(super) struct Kept {
    /// The revision of the record that its keeper began with, so that an earlier keeper of the same
    /// actor is not heeded. It is 0 for an actor that the cluster did not place.
    generation: u64,
    pub(super) stay: Stay,
    watchers: HashMap<LifeId, TaskId>,
    holders: BTreeSet<LifeId>,
    /// Until when it is kept for a holder that may not have spoken up yet.
    grace: Option<Instant>,
}

pub(super) enum Stay {
    Waiting(Vagrant),
    Here(Resident),
    /// Kept for a while, so that a proxy that comes late learns why.
    Ended(Exit),
}

/// An actor that this node is finding a place for.
pub(crate) struct Vagrant {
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
    /// How often it was restarted before it came here.
    pub(crate) earlier_restarts: u32,
}

impl Vagrant {
    fn end(&mut self, exit: Exit) {
        if let Some(end) = self.end.take() {
            let _ = end.send(exit);
        }
    }
}

impl Kept {
    fn status(&self) -> Response {
        match &self.stay {
            Stay::Waiting(_) => Response::Waiting,
            Stay::Here(Resident { actor, earlier_restarts, .. }) => {
                let (state, restarts) = actor.status();
                Response::Status { state, restarts: restarts.saturating_add(*earlier_restarts) }
            }
            Stay::Ended(exit) => Response::Exited(exit.clone()),
        }
    }

    /// Holds the actor or lets it go, as its holders want.
    fn review(&mut self) {
        let wanted = !self.holders.is_empty() || self.grace.is_some();
        match &mut self.stay {
            Stay::Here(resident) if !wanted => resident.held = None,
            Stay::Here(Resident { held: held @ None, actor, .. }) => *held = actor.hold(),
            Stay::Waiting(it) if !wanted && !it.on_offer && !it.record.blueprint.keep_alive => {
                it.end(Exit::Stopped);
            }
            _ => {}
        }
    }

    fn note(&mut self, holder: LifeId, interest: Interest, grace: Instant) {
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
    fn grace(&self) -> Instant {
        Instant::now() + self.node.lease
    }

    fn kept_since(&mut self, key: Key, generation: u64) -> Option<&mut Kept> {
        self.kept.get_mut(&key).filter(|kept| kept.generation == generation)
    }

    pub(super) fn resident(&self, key: Key) -> Option<&Resident> {
        if let Stay::Here(resident) = &self.kept.get(&key)?.stay { Some(resident) } else { None }
    }

    pub(crate) fn keep_vagrant(&mut self, vagrant: Vagrant, generation: u64, holders: Holders) {
        let key = vagrant.record.key;
        if let Some(earlier) = self.kept.get(&key).map(|kept| kept.generation) {
            if earlier > generation {
                return;
            }
            self.dismiss(key, earlier, None);
        }
        self.keep(key, generation, Stay::Waiting(vagrant), holders);
    }

    pub(crate) fn keep_resident(&mut self, resident: Resident, generation: u64, holders: Holders) {
        let (address, id) = (resident.address.clone(), resident.actor.id());
        self.load += usize::from(address.placed);
        self.keep(address.key, generation, Stay::Here(resident), holders);
        lock(&self.node.registry).residents.insert(id, address);
    }

    /// Those who watched the actor wait here go on watching, and what they have said stands.
    fn keep(&mut self, key: Key, generation: u64, stay: Stay, holders: Holders) {
        if let Some(earlier) = self.kept.get(&key) {
            match earlier.stay {
                Stay::Waiting(Vagrant { end: Some(_), .. }) => {}
                // Its end was ordered too late. Whoever watches anew gives that order again.
                Stay::Waiting(_) => self.dismiss(key, earlier.generation, Some(self.life.id)),
                Stay::Here(_) | Stay::Ended(_) => self.dismiss(key, earlier.generation, None),
            }
        }
        let mut kept = match self.kept.remove(&key) {
            Some(earlier) => Kept { generation, stay, ..earlier },
            None => Kept {
                generation,
                stay,
                watchers: HashMap::new(),
                holders: holders.known,
                grace: holders.unknown.then(|| self.grace()),
            },
        };
        kept.review();
        self.kept.insert(key, kept);
        self.report_status(key);
    }

    /// Answers for an actor of this node whose address has been sent away.
    pub(crate) fn export(&mut self, address: Address, held: Held, endpoints: &'static [Endpoint]) {
        let (key, actor) = (address.key, held.actor());
        if self.extend_grace(key) {
            return;
        }
        if self.is_in(address.home) && !address.placed {
            self.agent().spawn(self.agent().keep_export(key, actor.clone()));
            let held = Some(held);
            let resident = Resident { address, actor, held, endpoints, earlier_restarts: 0 };
            self.keep_resident(resident, 0, Holders { unknown: true, ..Holders::default() });
        } else {
            lock(&self.node.registry).forget(key, actor.id());
        }
    }

    /// Keeps an actor for one more lease, for a node that is yet to read its address.
    pub(super) fn extend_grace(&mut self, key: Key) -> bool {
        let grace = self.grace();
        let Some(kept) = self.kept.get_mut(&key) else { return false };
        kept.grace = Some(grace);
        kept.review();
        true
    }

    pub(crate) fn report_status(&mut self, key: Key) {
        let Some(kept) = self.kept.get(&key) else { return };
        for (&watcher, &watch) in &kept.watchers {
            self.post.respond(watcher, watch, kept.status());
        }
    }

    /// Notes whether a waiting actor is `on_offer`, and returns who wants it.
    pub(crate) fn mark_offer(
        &mut self,
        key: Key,
        generation: u64,
        on_offer: bool,
    ) -> Option<Holders> {
        let kept = self.kept_since(key, generation)?;
        let Stay::Waiting(vagrant) = &mut kept.stay else { return None };
        vagrant.on_offer = on_offer;
        kept.review();
        Some(Holders { known: kept.holders.clone(), unknown: kept.grace.is_some() })
    }

    pub(crate) fn is_wanted_elsewhere(&self, key: Key) -> bool {
        let is_wanted = |kept: &Kept| {
            kept.grace.is_some() || kept.holders.iter().any(|&holder| holder != self.life.id)
        };
        self.kept.get(&key).is_some_and(is_wanted) || self.has_passed_on(key)
    }

    /// Stops answering for an actor that has moved, and may be at `to`.
    pub(crate) fn dismiss(&mut self, key: Key, generation: u64, to: Option<LifeId>) {
        if self.kept_since(key, generation).is_some()
            && let Some(kept) = self.kept.remove(&key)
        {
            self.unlist(&kept.stay);
            for (watcher, watch) in kept.watchers {
                self.post.respond(watcher, watch, Response::Moved(to));
            }
        }
    }

    pub(crate) fn note_exit(&mut self, key: Key, generation: u64, exit: Exit) {
        let grace = self.grace();
        let Some(kept) = self.kept_since(key, generation) else { return };
        let response = || Response::Exited(exit.clone());
        let responses: Vec<_> = kept.watchers.drain().map(|watch| (watch, response())).collect();
        let stay = std::mem::replace(&mut kept.stay, Stay::Ended(exit));
        (kept.holders, kept.grace) = (BTreeSet::new(), Some(grace));
        for ((watcher, watch), response) in responses {
            self.post.respond(watcher, watch, response);
        }
        self.unlist(&stay);
    }

    fn unlist(&mut self, stay: &Stay) {
        if let Stay::Here(resident) = stay {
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
        let Some(kept) = self.kept.get_mut(&key) else { return Response::Moved(None) };
        if !matches!(kept.stay, Stay::Ended(_)) {
            kept.watchers.insert(watcher, watch);
            kept.note(watcher, interest, grace);
        }
        kept.status()
    }

    /// A node that is draining still serves itself, so that the work it has accepted can finish.
    fn heeds(&self, caller: LifeId) -> bool {
        caller == self.life.id || !self.node.is_draining()
    }

    pub(super) fn takes_calls(&self, key: Key, caller: LifeId, watch: TaskId) -> bool {
        let takes = |kept: &Kept| {
            matches!(kept.stay, Stay::Here(_)) && kept.watchers.get(&caller) == Some(&watch)
        };
        self.kept.get(&key).is_some_and(takes) && self.heeds(caller)
    }

    pub(super) fn obey(&mut self, key: Key, from: LifeId, order: Order) -> Option<Response> {
        let (grace, heeded) = (self.grace(), self.heeds(from));
        let kept = self.kept.get_mut(&key).filter(|kept| kept.watchers.contains_key(&from))?;
        match (order, &mut kept.stay) {
            (Order::Note(interest), _) => kept.note(from, interest, grace),
            (Order::Kill, Stay::Here(it)) => it.actor.kill(ExitReason::Killed),
            (Order::Kill, Stay::Waiting(it)) => it.end(Exit::Killed),
            // It would overtake calls that have been sent back. It is given again after the move.
            (Order::Stop, Stay::Here(_)) if !heeded => {}
            (Order::Stop, Stay::Here(it)) => it.actor.stop(),
            (Order::Stop, Stay::Waiting(it)) => it.end(Exit::Stopped),
            (Order::Restart, Stay::Here(it)) => {
                it.actor.restart();
                return Some(kept.status());
            }
            (Order::Restart, _) | (_, Stay::Ended(_)) => {}
        }
        None
    }

    pub(super) fn is_open(&self, key: Key, asker: LifeId) -> Answer {
        match self.kept.get(&key).map(|kept| &kept.stay) {
            None | Some(Stay::Waiting(Vagrant { on_offer: true, .. })) => Answer::Unknown,
            Some(Stay::Waiting(Vagrant { end: None, .. }) | Stay::Ended(_)) => Answer::No,
            Some(Stay::Here(_)) if !self.heeds(asker) => Answer::Unknown,
            Some(Stay::Here(Resident { actor, .. }))
                if actor.hold().is_none() || actor.status().0 == ActorState::Stopping =>
            {
                Answer::No
            }
            Some(_) => Answer::Yes,
        }
    }

    /// The actors that the cluster has placed here, oldest first.
    pub(crate) fn placed(&self) -> Vec<AnyActor> {
        let mut placed: Vec<_> = self.kept.values().filter_map(Kept::placed).collect();
        placed.sort_by_key(|(generation, _)| *generation);
        placed.into_iter().map(|(_, actor)| actor.clone()).collect()
    }

    /// Whether no actor's record names this node any more.
    pub(super) fn keeps_nothing(&self) -> bool {
        self.kept.values().all(|kept| kept.generation == 0 || matches!(kept.stay, Stay::Ended(_)))
    }

    /// Gives up the actors that wait for a place, and those that the cluster did not place.
    pub(crate) fn release_kept(&mut self) {
        for key in self.kept.keys().copied().collect::<Vec<_>>() {
            match self.kept.get_mut(&key).map(|kept| &mut kept.stay) {
                Some(Stay::Waiting(vagrant)) => vagrant.end(Exit::Shutdown),
                Some(Stay::Here(_)) => self.note_exit(key, 0, Exit::Shutdown),
                Some(Stay::Ended(_)) | None => {}
            }
        }
    }

    /// Kills the actors that another node may be about to replace.
    pub(super) fn evict_kept(&mut self, why: &Fault) {
        let reason = match why.kind {
            TaskErrorKind::Shutdown => ExitReason::Shutdown,
            _ => ExitReason::Crashed(cause(why.detail.clone().unwrap_or_default())),
        };
        for (_, kept) in std::mem::take(&mut self.kept) {
            kept.placed().inspect(|(_, actor)| actor.kill(reason.clone()));
            self.unlist(&kept.stay);
        }
    }

    pub(super) fn review_kept(&mut self, now: Instant) {
        let (roster, grace) = (self.life.roster(), self.grace());
        let is_dead = |life: &LifeId| roster.standing(*life) == Standing::Dead;
        self.kept.retain(|_, kept| {
            kept.watchers.retain(|watcher, _| !is_dead(watcher));
            kept.grace = kept.grace.filter(|until| *until > now);
            // It may come back as a new life, and it may have passed a reference on.
            if kept.holders.extract_if(.., is_dead).count() > 0 {
                kept.grace = Some(grace);
            }
            kept.review();
            kept.grace.is_some() || !matches!(kept.stay, Stay::Ended(_))
        });
    }
}

impl Kept {
    fn placed(&self) -> Option<(u64, &AnyActor)> {
        let Stay::Here(resident) = &self.stay else { return None };
        resident.address.placed.then_some((self.generation, &resident.actor))
    }
}
