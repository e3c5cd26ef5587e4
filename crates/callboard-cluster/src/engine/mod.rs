//! The task that reads and writes a node's links.
//!
//! It owns all that is under way between this node and the others, so none of that needs a lock.
//! It never waits for the store: other tasks do, and then send it code to run.
//!
//! The decisions are those of the plain layers, and the modules here carry them out. On the caller's
//! side, `routes` takes calls from proxies, and `awaiting` ends them. On the actor's side, `serving`
//! submits them to the actors that `owned` holds. `requests` and `asking` hand each frame to its part.
//!
//! [`Engine::run`] alone waits. The rest takes events, packets and ticks, and counts time in those.

mod address;
mod asking;
mod awaiting;
mod baggage;
mod chain;
mod endpoint;
mod gate;
mod groups;
mod ids;
mod links;
mod listing;
mod losses;
mod owned;
mod placement;
mod portable;
mod requests;
mod routes;
mod run;
mod serving;
mod shared;
mod streams;
mod topics;
mod values;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use bytes::Bytes;
use callboard_core::__private::remote::{Fault, Strike, set_task_port};
use callboard_core::{TaskErrorKind, TaskId, TaskRef};
use tokio::sync::oneshot;
use tokio::task::coop::unconstrained;

pub(crate) use self::address::ProxyHandle;
use self::address::Registry;
pub use self::address::{read_reference, write_reference};
pub(crate) use self::asking::Reply;
pub(crate) use self::baggage::Propagation;
pub(crate) use self::endpoint::type_of;
pub use self::endpoint::{
    Endpoint, Further, RemoteActor, call, call_stream, refuse_call, refuse_stream,
};
pub(crate) use self::groups::{Ends, Way};
use self::ids::IdMap;
use self::links::Links;
use self::placement::new_placer;
pub(crate) use self::placement::{Builder, Reservation};
pub use self::portable::{Portable, Returned};
pub(crate) use self::shared::{LifeContext, PATIENCE, Shared, back_off};
pub(crate) use self::values::Attached;
use crate::hub::Hubs;
use crate::link::Arrival;
use crate::membership::{BEATS, Life};
use crate::ownership::Ownership;
use crate::placer::Placer;
use crate::types::{Key, LifeId, lock};
use crate::wire::{About, Frame, Garbled, MAX_FRAME};

/// The links' unit of time. It is also how late a caller may learn that its call has started.
const TICK: Duration = Duration::from_millis(20);
/// For how many beats calls wait while this node has no lease, or cannot reach theirs.
const OUTAGE: u32 = 4 * BEATS;

pub(crate) enum Event {
    /// Something about a proxy has changed.
    Ring(Key),
    /// A task that runs elsewhere has been cancelled.
    Relay(TaskId, Strike),
    /// A task that another node waits for has got further.
    Progress(LifeId, TaskId),
    /// A life has begun, been renewed or ended, or its roster has changed.
    Membership(Arc<Life>),
    Run(Box<dyn FnOnce(&mut Engine) + Send>),
}

pub(crate) type Condition = fn(&Engine) -> bool;

pub(crate) struct Engine {
    node: Arc<Shared>,
    life: Arc<Life>,
    /// Whether all that belonged to `life` has been given up.
    has_ended: bool,
    /// Whether the lease is not held. Nothing is then sent or received.
    paused: bool,
    /// How many beats have passed since it had a lease.
    beats_paused: u32,
    rng: fastrand::Rng,
    links: Links,
    asked: IdMap<TaskId, asking::Asked>,
    awaited: IdMap<TaskId, awaiting::Awaited>,
    /// Those of them that have been cancelled, and whose handles may not have resolved.
    struck: Vec<TaskId>,
    routes: BTreeMap<Key, routes::Routed>,
    served: IdMap<(LifeId, TaskId), serving::Served>,
    /// Those of them that have ended, and wait for room in their callers' links.
    unsent: BTreeMap<LifeId, VecDeque<TaskId>>,
    /// Those of them that have ended and left descendants, and the last that was looked at.
    lingering: BTreeSet<(LifeId, TaskId)>,
    lingering_cursor: Option<(LifeId, TaskId)>,
    /// How many it has ever served.
    arrivals: u64,
    /// Tasks that another node has been told of, and until which beat it may ask to follow them.
    offered: IdMap<TaskId, (TaskRef, u64)>,
    owned: Ownership<owned::LocalActor>,
    /// How many more actors it has accepted, whose records are being written.
    taking: usize,
    placer: Placer,
    hubs: Hubs,
    topics: topics::Topics,
    /// The proxies that have changed in this turn by the engine's own doing.
    due: Vec<Key>,
    conditions: Vec<(Condition, oneshot::Sender<()>)>,
}

impl Engine {
    pub(crate) fn new(node: Arc<Shared>) -> Self {
        set_task_port(&values::Tasks);
        let life = node.life();
        let this = Self {
            links: Links::new(node.clone(), life.clone()),
            placer: new_placer(&node),
            owned: Ownership::new(life.id),
            rng: fastrand::Rng::with_seed(node.backend.random()),
            node,
            life,
            has_ended: false,
            paused: false,
            beats_paused: 0,
            struck: Vec::new(),
            unsent: BTreeMap::new(),
            lingering: BTreeSet::new(),
            lingering_cursor: None,
            topics: topics::Topics::default(),
            asked: IdMap::default(),
            awaited: IdMap::default(),
            routes: BTreeMap::new(),
            served: IdMap::default(),
            arrivals: 0,
            offered: IdMap::default(),
            taking: 0,
            hubs: Hubs::default(),
            due: Vec::new(),
            conditions: Vec::new(),
        };
        this.start_tasks();
        this
    }

    fn needs_ticks(&self) -> bool {
        let is_busy = || {
            !(self.links.is_at_rest() && self.served.is_empty() && self.placer.is_at_rest())
                || self.owned.may_hand_over()
        };
        !self.struck.is_empty() || !self.paused && is_busy()
    }

    /// Events go first: what was sent to this node may follow from any that came before it.
    fn turn(&mut self, events: impl Iterator<Item = Event>, packets: &mut Vec<Bytes>) {
        self.check_lease();
        self.check_draining();
        let (life, paused) = (self.life.id, self.paused);
        let looped = if paused { Vec::new() } else { self.links.take_loopback() };
        for event in events {
            match event {
                Event::Ring(key) => self.update_route(key),
                Event::Relay(task, strike) => self.relay(task, strike),
                Event::Progress(caller, task) => self.progress(caller, task),
                Event::Membership(life) => self.note_membership(life, packets),
                Event::Run(code) => code(self),
            }
        }
        if self.paused {
            packets.clear();
        }
        if self.is_in(life) {
            for frame in looped {
                self.dispatch(life, Frame::read(&frame));
            }
        }
        for packet in packets.drain(..) {
            self.receive(packet);
        }
        while let Some((life, name)) = self.links.next_death() {
            self.note_death(life, name.as_deref());
        }
        if !self.paused && !self.placer.is_at_rest() {
            self.run_placer();
        }
        while let Some(key) = self.due.pop() {
            self.update_route(key);
        }
        self.links.flush();
        for (condition, met) in std::mem::take(&mut self.conditions) {
            if condition(self) {
                let _ = met.send(());
            } else if !met.is_closed() {
                self.conditions.push((condition, met));
            }
        }
    }

    fn receive(&mut self, packet: Bytes) {
        let Some(from) = self.links.receive(packet) else { return };
        if self.links.has_recovered(from) {
            self.note_recovery(from);
        }
        self.report_unsent(from);
        while let Some(arrival) = self.links.next_arrival(from, MAX_FRAME) {
            match &arrival {
                Arrival::Whole(frames) => {
                    frames.iter().for_each(|frame| self.dispatch(from, Frame::read(frame)));
                }
                Arrival::Stub(stub) => self.dispatch(from, Err(Garbled::too_large(stub))),
            }
        }
    }

    fn dispatch(&mut self, from: LifeId, frame: Result<(Frame<'_>, &[u8]), Garbled>) {
        match frame {
            Ok((Frame::Request(id, request), value)) => self.serve(from, id, request, value),
            Ok((Frame::Response(id, response), value)) => self.hear(from, id, response, value),
            Err(Garbled { about: Some(About::Request(id)), why }) => {
                self.refuse(from, id, why);
                self.with_hubs(|hubs| hubs.lose((from, id)));
            }
            Err(Garbled { about: Some(About::Response(id)), why }) => self.mishear(from, id, &why),
            Err(Garbled { about: None, why }) => tracing::warn!("{why}, and is passed over"),
        }
    }

    fn tick(&mut self) {
        self.links.tick();
        self.report_starts();
        self.review_struck();
        self.offer_shortcuts();
        if self.owned.may_hand_over() && !self.paused {
            self.hand_over_idle();
        }
    }

    /// Notes whether the node takes no more work from others.
    pub(crate) fn check_draining(&mut self) {
        if self.node.is_draining() {
            self.owned.note_draining();
        }
    }

    /// Follows the lease as it lapses, comes back or ends.
    fn check_lease(&mut self) {
        if self.life.has_ended() {
            return self.end_life(false);
        }
        let (node, paused) = (&self.node.name, !self.life.is_held());
        match (std::mem::replace(&mut self.paused, paused), paused) {
            (false, true) => {
                tracing::warn!(node, "the node's lease has lapsed, and its actors pause");
            }
            (true, false) => {
                tracing::info!(node, "the node has its lease, and goes on");
                self.beats_paused = 0;
                self.due.extend(self.routes.keys());
            }
            _ => {}
        }
    }

    fn beat(&mut self) {
        self.check_lease();
        if self.paused {
            self.beats_paused = self.beats_paused.saturating_add(1);
            if self.beats_paused > OUTAGE {
                let why = format!("node {:?} is cut off from its cluster", self.node.name);
                self.give_up_waiting(|_| true, &Fault::new(TaskErrorKind::ActorDied, why));
            }
            return;
        }
        let roster = self.life.roster();
        self.with_owned(|owned| owned.beat(&roster));
        let beats = self.owned.beats();
        let ends_lease = beats.is_multiple_of(BEATS.into());
        self.review_peers(ends_lease);
        self.offered.retain(|_, (_, until)| *until > beats);
        self.keep_references();
        self.beat_routes();
        if ends_lease {
            self.topics.prune();
        }
        // Resources that the program's own actors give back are never announced.
        self.placer.reopen();
    }

    fn note_membership(&mut self, life: Arc<Life>, packets: &mut Vec<Bytes>) {
        if life.id > self.life.id {
            self.end_life(false);
            self.links = Links::new(self.node.clone(), life.clone());
            // Offers are timed by its beats.
            (self.owned, self.offered) = (Ownership::new(life.id), IdMap::default());
            self.node.lives.send_replace(life.clone());
            (self.life, self.has_ended) = (life, false);
            tracing::info!(node = self.node.name, "the node has joined the cluster again");
            self.start_tasks();
        }
        self.check_lease();
        if !self.has_ended {
            self.life.acknowledge();
            packets.splice(..0, self.links.reconcile());
        }
    }

    fn start_tasks(&self) {
        let LifeContext { node, life } = self.context();
        self.node.spawn_task(async move {
            tokio::select! {
                biased;
                () = life.over.cancelled() => drop(node.tell(Event::Membership(life.clone()))),
                () = node.left.cancelled() => {}
            }
        });
        self.context().spawn(self.context().sweep_after_deaths());
    }

    /// Ends the life of a node that has drained. That is in good order only with the lease.
    pub(crate) fn leave(&mut self) {
        self.end_life(self.life.is_held());
    }

    /// Gives up all that belongs to the current life. The others do the same for their part.
    fn end_life(&mut self, is_orderly: bool) {
        if std::mem::replace(&mut self.has_ended, true) {
            return;
        }
        self.paused = true;
        self.life.end();
        self.life.acknowledge();
        self.links.close();
        let name = &self.node.name;
        let fault = if self.node.draining.is_cancelled() {
            Fault::new(TaskErrorKind::Shutdown, format!("node {name:?} has left the cluster"))
        } else {
            tracing::warn!(node = name, "the node has lost its lease, and stops its actors");
            lost_lease(&self.node)
        };
        self.evict_owned(&fault, is_orderly);
        self.forget(|_| true, &fault);
        self.offered.clear();
        self.taking = 0;
        self.hubs = Hubs::default();
        self.placer = new_placer(&self.node);
    }

    fn context(&self) -> LifeContext {
        LifeContext { node: self.node.clone(), life: self.life.clone() }
    }

    /// A waker that has the engine run `poll` for the request `id`, in this life.
    fn waker(&self, poll: fn(&mut Self, TaskId), id: TaskId) -> Waker {
        struct Poller(LifeContext, fn(&mut Engine, TaskId), TaskId);
        impl Wake for Poller {
            fn wake(self: Arc<Self>) {
                let (poll, id) = (self.1, self.2);
                self.0.run(move |engine| poll(engine, id));
            }
        }
        Arc::new(Poller(self.context(), poll, id)).into()
    }

    pub(crate) fn is_in(&self, life: LifeId) -> bool {
        self.life.id == life && !self.has_ended
    }

    /// Tells `met` at the end of the first turn after which `condition` holds.
    pub(crate) fn when(&mut self, condition: Condition, met: oneshot::Sender<()>) {
        self.conditions.push((condition, met));
    }

    /// Whether each actor that it accepted has arrived, and each that it told to end has heard.
    pub(crate) fn awaits_no_placement(&self) -> bool {
        self.taking == 0 && !self.routes.values().any(routes::Routed::may_repeat_order)
    }

    pub(crate) fn serves_no_call(&self) -> bool {
        !self.served.values().any(|served| served.state.is_call())
    }

    /// Whether no call to or from this node is under way, and no group needs it.
    pub(crate) fn is_idle(&self) -> bool {
        self.serves_no_call()
            && self.routes.values().all(routes::Routed::is_idle)
            && self.is_in_no_group()
    }

    /// Whether no record names this node, and no message to or from it is on its way.
    pub(crate) fn is_settled(&self) -> bool {
        self.owned.keeps_nothing() && self.links.is_flushed() && !self.is_backed_up()
    }

    /// Whether part of a message has yet to be sent, or to arrive.
    pub(crate) fn is_backed_up(&self) -> bool {
        self.links.is_backed_up()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.node.draining.cancel();
        self.end_life(false);
        self.release_proxies();
        // Proxies point back at the node.
        let registry = std::mem::take::<Registry>(&mut lock(&self.node.registry));
        drop(registry);
    }
}

pub(crate) fn lost_lease(node: &Shared) -> Fault {
    Fault::new(TaskErrorKind::ActorDied, format!("node {:?} lost its lease", node.name))
}

/// Polls on behalf of one stream or rank. If they shared the engine's budget, the same few would
/// spend it in every turn.
fn poll_unconstrained<F: Future>(future: F, waker: &Waker) -> Poll<F::Output> {
    pin!(unconstrained(future)).poll(&mut Context::from_waker(waker))
}

fn ticks_in(time: Duration) -> u64 {
    (time.as_millis() / TICK.as_millis()).try_into().unwrap_or(u64::MAX)
}
