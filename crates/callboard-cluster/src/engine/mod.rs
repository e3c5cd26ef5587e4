//! The task that reads and writes a node's links.
//!
//! It owns all that is under way between this node and the others, so none of that needs a lock.
//! It never waits for the store: other tasks do, and then send it code to run.
//!
//! On the caller's side, an `outpost` takes calls from a proxy, and `asking` ends them. On the
//! actor's side, `serving` submits them, and `kept` knows where the actors are and who wants them.

mod asking;
mod census;
mod groups;
mod ids;
mod kept;
mod outpost;
mod post;
mod serving;

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_nats::Subscriber;
use bytes::Bytes;
use callboard_core::__private::remote::{Fault, Strike};
use callboard_core::{TaskErrorKind, TaskId, TaskRef};
use foldhash::{HashMap, HashMapExt};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Interval, MissedTickBehavior, interval};

pub(crate) use self::asking::Reply;
use self::ids::IdMap;
pub(crate) use self::kept::{Resident, Vagrant};
use self::post::Post;
use crate::address::{Key, Registry};
use crate::frame::{About, Frame, Garbled, MAX_FRAME};
use crate::group::Hubs;
use crate::link::Arrival;
use crate::membership::{Life, LifeId};
use crate::shared::{Agent, Shared, lock};

/// The links' unit of time. It is also how late a caller may learn that its call has started.
const TICK: Duration = Duration::from_millis(20);
/// How many packets one turn reads before it answers.
const BATCH: usize = 64;

pub(crate) enum Event {
    /// Something about a proxy has changed.
    Ring(Key),
    /// A task that runs elsewhere has been cancelled.
    Relay(TaskId, Strike),
    /// A task that another node waits for has got further.
    Progress(LifeId, TaskId),
    /// A life has begun or ended, or its roster has changed.
    Membership(Arc<Life>),
    Run(Box<dyn FnOnce(&mut Engine) + Send>),
}

pub(crate) type Condition = fn(&Engine) -> bool;

pub(crate) struct Engine {
    node: Arc<Shared>,
    life: Arc<Life>,
    /// Whether all that belonged to `life` has been given up.
    lapsed: bool,
    post: Post,
    asked: IdMap<TaskId, asking::Asked>,
    outposts: HashMap<Key, outpost::Outpost>,
    served: IdMap<(LifeId, TaskId), serving::Served>,
    /// How many it has ever served.
    arrivals: u64,
    /// Tasks that another node has been told of, and until when it may ask to follow them.
    offered: HashMap<TaskId, (TaskRef, Instant)>,
    kept: HashMap<Key, kept::Kept>,
    /// How many of those the cluster has placed here.
    load: usize,
    /// How many more it has accepted, whose records are being written.
    taking: usize,
    hubs: Hubs,
    /// The proxies that have changed in this turn by the engine's own doing.
    due: Vec<Key>,
    awaited: Vec<(Condition, oneshot::Sender<()>)>,
}

impl Engine {
    pub(crate) fn new(node: Arc<Shared>) -> Self {
        let life = node.life();
        let this = Self {
            post: Post::new(node.clone(), life.clone()),
            node,
            life,
            lapsed: false,
            asked: IdMap::default(),
            outposts: HashMap::new(),
            served: IdMap::default(),
            arrivals: 0,
            offered: HashMap::new(),
            kept: HashMap::new(),
            load: 0,
            taking: 0,
            hubs: Hubs::default(),
            due: Vec::new(),
            awaited: Vec::new(),
        };
        this.start_chores();
        this
    }

    /// Returns if the connection has closed for good.
    pub(crate) async fn run(
        &mut self,
        events: &mut mpsc::UnboundedReceiver<Event>,
        inbox: &mut Subscriber,
    ) {
        let (mut ticks, mut beats) = (every(TICK), every(self.node.beat()));
        let mut packets = Vec::new();
        loop {
            let needs_ticks = !self.post.is_at_rest() || !self.served.is_empty();
            let mut event = None;
            tokio::select! {
                biased;
                _ = beats.tick() => self.beat(),
                _ = ticks.tick(), if needs_ticks => self.tick(),
                next = events.recv() => event = next,
                packet = inbox.next() => match packet {
                    Some(packet) => packets.push(packet.payload),
                    None => return,
                },
                () = tokio::task::coop::consume_budget(), if self.post.has_more() => {}
            }
            while packets.len() < BATCH
                && let Some(Some(packet)) = inbox.next().now_or_never()
            {
                packets.push(packet.payload);
            }
            let waiting = events.len();
            let queued = std::iter::from_fn(|| events.try_recv().ok()).take(waiting);
            self.turn(event.into_iter().chain(queued), &mut packets);
        }
    }

    /// Events go first: what was sent to this node may follow from any that came before it.
    fn turn(&mut self, events: impl Iterator<Item = Event>, packets: &mut Vec<Bytes>) {
        let looped = self.post.take_loopback();
        let life = self.life.id;
        if !self.life.lease.is_held() {
            self.lapse();
        }
        for event in events {
            match event {
                Event::Ring(key) => self.tend(key),
                Event::Relay(task, strike) => self.relay(task, strike),
                Event::Progress(caller, task) => self.progress(caller, task),
                Event::Membership(life) => self.note_membership(life, packets),
                Event::Run(code) => code(self),
            }
        }
        if self.lapsed {
            packets.clear();
        } else if self.life.id == life {
            for frame in looped {
                self.dispatch(life, Frame::read(&frame));
            }
        }
        for packet in packets.drain(..) {
            self.receive(packet);
        }
        while let Some((life, name)) = self.post.next_death() {
            self.bury(life, name.as_deref());
        }
        while let Some(key) = self.due.pop() {
            self.tend(key);
        }
        self.post.flush();
        for (condition, met) in std::mem::take(&mut self.awaited) {
            if condition(self) {
                let _ = met.send(());
            } else if !met.is_closed() {
                self.awaited.push((condition, met));
            }
        }
    }

    fn receive(&mut self, packet: Bytes) {
        let Some(from) = self.post.receive(packet) else { return };
        while let Some(arrival) = self.post.next_frame(from, MAX_FRAME) {
            match &arrival {
                Arrival::Whole(frame) => self.dispatch(from, Frame::read(frame)),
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
        self.post.tick();
        self.report_starts();
    }

    fn beat(&mut self) {
        let now = Instant::now();
        self.post.beat();
        self.offered.retain(|_, (_, until)| *until > now);
        self.review_kept(now);
        self.fail_adrift(now);
        // Resources that the program's own actors give back are never announced.
        self.node.market.reopen();
    }

    fn note_membership(&mut self, life: Arc<Life>, packets: &mut Vec<Bytes>) {
        if life.id > self.life.id {
            self.lapse();
            self.post = Post::new(self.node.clone(), life.clone());
            self.node.lives.send_replace(life.clone());
            (self.life, self.lapsed) = (life, false);
            tracing::info!(node = self.node.name, "the node has joined the cluster again");
            self.start_chores();
            self.outposts.values().for_each(outpost::Outpost::ring);
        } else if self.life.lease.is_held() {
            packets.splice(..0, self.post.reconcile());
        } else {
            self.lapse();
        }
    }

    fn start_chores(&self) {
        let Agent { node, life } = self.agent();
        self.node.runtime.spawn(async move {
            tokio::select! {
                () = life.over.cancelled() => drop(node.tell(Event::Membership(life.clone()))),
                () = node.left.cancelled() => {}
            }
        });
        self.agent().spawn(self.agent().sweep_after_deaths());
    }

    /// Gives up all that belongs to the current life. The others do the same for their part.
    fn lapse(&mut self) {
        if std::mem::replace(&mut self.lapsed, true) {
            return;
        }
        self.life.end();
        self.post.close();
        let name = &self.node.name;
        let fault = if self.node.draining.is_cancelled() {
            Fault::new(TaskErrorKind::Shutdown, format!("node {name:?} has left the cluster"))
        } else {
            tracing::warn!(node = name, "the node has lost its lease, and stops its actors");
            lost_lease(&self.node)
        };
        self.evict_kept(&fault);
        self.abandon_served(|_| true, &fault);
        self.lose_asked(|_| true, &fault);
        self.offered.clear();
        self.taking = 0;
        self.hubs = Hubs::default();
    }

    fn bury(&mut self, life: LifeId, name: Option<&str>) {
        let why = name.map_or("a node died".to_owned(), |name| format!("node {name:?} died"));
        let fault = Fault::new(TaskErrorKind::ActorDied, why);
        self.abandon_served(|caller| caller == life, &fault);
        self.lose_asked(|whom| whom == life, &fault);
        self.with_hubs(|hubs| hubs.bury(life));
    }

    fn agent(&self) -> Agent {
        Agent { node: self.node.clone(), life: self.life.clone() }
    }

    pub(crate) fn is_in(&self, life: LifeId) -> bool {
        self.life.id == life && !self.lapsed
    }

    /// Tells `met` at the end of the first turn after which `condition` holds.
    pub(crate) fn when(&mut self, condition: Condition, met: oneshot::Sender<()>) {
        self.awaited.push((condition, met));
    }

    /// Whether each actor that it accepted has arrived, and each that it told to end has heard.
    pub(crate) fn awaits_no_placement(&self) -> bool {
        self.taking == 0 && !self.outposts.values().any(outpost::Outpost::may_repeat_order)
    }

    pub(crate) fn serves_no_call(&self) -> bool {
        !self.served.values().any(serving::Served::is_call)
    }

    /// Whether no call to or from this node is under way, and no group needs it.
    pub(crate) fn is_idle(&self) -> bool {
        self.serves_no_call()
            && self.outposts.values().all(outpost::Outpost::is_idle)
            && self.is_in_no_group()
    }

    /// Whether no record names this node, and no message to or from it is on its way.
    pub(crate) fn is_settled(&self) -> bool {
        self.keeps_nothing() && self.post.is_flushed() && !self.is_backed_up()
    }

    /// Whether part of a message has yet to be sent, or to arrive.
    pub(crate) fn is_backed_up(&self) -> bool {
        self.post.is_backed_up()
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.node.draining.cancel();
        self.lapse();
        self.release_proxies();
        // Proxies point back at the node.
        let registry = std::mem::take::<Registry>(&mut lock(&self.node.registry));
        drop(registry);
    }
}

pub(crate) fn lost_lease(node: &Shared) -> Fault {
    Fault::new(TaskErrorKind::ActorDied, format!("node {:?} lost its lease", node.name))
}

fn every(period: Duration) -> Interval {
    let mut interval = interval(period);
    interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
    interval
}
