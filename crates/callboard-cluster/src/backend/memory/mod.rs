//! A cluster's server and wires, in memory.

mod port;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Waker;
use std::time::Duration;

use bytes::Bytes;
use fastrand::Rng;
use tokio::sync::mpsc;
use tokio::time::Instant;

pub(crate) use self::port::Port;
use self::table::Table;
use crate::io::Channel;
use crate::types::lock;

/// A cluster that needs no server, for tests. Clones are the same one.
///
/// Nodes join it through [`NodeOptions::in_memory`](crate::NodeOptions::in_memory), and run the
/// same code as on NATS. All their timing follows Tokio's clock, so on a paused runtime a lease
/// passes in no time. Each has its own resources and listings, though they share a
/// [`System`](callboard_core::System), whose shutdown makes all of them leave.
///
/// ```
/// use callboard::ActorOptions;
/// use callboard::cluster::{Network, NodeOptions};
///
/// struct Counter(u64);
///
/// #[callboard::actor(remote)]
/// impl Counter {
///     fn add(&mut self, by: u64) -> u64 { self.0 += by; self.0 }
/// }
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let network = Network::new(1);
/// for name in ["a", "b"] {
///     let options = NodeOptions::in_memory(&network).name(name);
///     options.builds(async |start| Ok::<_, String>(Counter(start))).join().await?;
/// }
/// let node = NodeOptions::in_memory(&network).join().await?;
/// let counter = node.spawn::<Counter>(&ActorOptions::new().max_restarts(1), 40).await?;
/// assert_eq!(counter.add(2).await?, 42);
///
/// network.crash(&node.node_of(&counter).unwrap());
/// assert!(counter.add(2).await.unwrap_err().outcome_unknown());
/// assert_eq!(counter.add(1).await?, 41);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Network(Arc<Mutex<State>>);

/// What goes wrong on a [`Network`] by chance. By default, nothing does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[must_use]
pub struct Faults {
    delay: Duration,
    loss: f64,
    repeat: f64,
}

impl Faults {
    /// No faults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Delays each message, and each request to the store and its answer, by up to `most`. They
    /// overtake one another.
    pub fn delay(self, most: Duration) -> Self {
        Self { delay: most, ..self }
    }

    /// Loses this share of them, from 0 to 1.
    pub fn loss(self, share: f64) -> Self {
        Self { loss: share, ..self }
    }

    /// Delivers this share of the messages twice, from 0 to 1.
    pub fn repeat(self, share: f64) -> Self {
        Self { repeat: share, ..self }
    }
}

/// What has been sent on a [`Network`], whether or not it arrived.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Messages between nodes, once for each receiver.
    pub messages: u64,
    /// The bytes in those.
    pub bytes: u64,
    /// Requests to read the store.
    pub reads: u64,
    /// Requests to write to it, or to delete from it.
    pub writes: u64,
}

struct State {
    rng: Rng,
    /// When the first node came.
    origin: Option<Instant>,
    faults: Faults,
    traffic: Traffic,
    table: Table,
    is_server_down: bool,
    isolated: BTreeSet<String>,
    /// The nodes that are frozen, with their tasks that have been woken since.
    frozen: BTreeMap<String, Vec<Waker>>,
    /// Pairs of nodes that cannot reach each other, in both orders.
    severed: BTreeSet<(String, String)>,
    /// The name of each node that has not crashed, by the number of its port.
    ports: BTreeMap<u64, String>,
    ports_opened: u64,
    subscribers: BTreeMap<Channel, Vec<(u64, mpsc::UnboundedSender<Bytes>)>>,
}

impl Network {
    /// An empty cluster, whose faults and random choices are drawn from `seed`.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(State {
            rng: Rng::with_seed(seed),
            origin: None,
            faults: Faults::default(),
            traffic: Traffic::default(),
            table: Table::default(),
            is_server_down: false,
            isolated: BTreeSet::new(),
            frozen: BTreeMap::new(),
            severed: BTreeSet::new(),
            ports: BTreeMap::new(),
            ports_opened: 0,
            subscribers: BTreeMap::new(),
        })))
    }

    /// Sets what goes wrong by chance from now on.
    pub fn set_faults(&self, faults: Faults) {
        self.lock().faults = faults;
    }

    /// Sets whether the server is down. Meanwhile nothing arrives, and the records are kept.
    pub fn set_server_down(&self, is_down: bool) {
        self.lock().is_server_down = is_down;
    }

    /// Sets whether the node with this name is cut off from the server, and so from all others.
    pub fn set_isolated(&self, node: &str, is_isolated: bool) {
        set(&mut self.lock().isolated, node.to_owned(), is_isolated);
    }

    /// Sets whether the node with this name is frozen. Meanwhile it renews no lease and handles no
    /// message, and those wait for it. Calls that have reached its actors go on.
    pub fn set_frozen(&self, node: &str, is_frozen: bool) {
        if is_frozen {
            self.lock().frozen.entry(node.to_owned()).or_default();
        } else {
            let woken = self.lock().frozen.remove(node);
            woken.into_iter().flatten().for_each(Waker::wake);
        }
    }

    /// Sets whether messages between two nodes are lost. Both still reach the store, so neither is
    /// declared dead, and calls between them fail after four leases.
    pub fn set_partitioned(&self, first: &str, second: &str, is_partitioned: bool) {
        for (from, to) in [(first, second), (second, first)] {
            set(&mut self.lock().severed, (from.to_owned(), to.to_owned()), is_partitioned);
        }
    }

    /// Ends the node with this name as if its process had been killed: it sends nothing more, and
    /// the actors that the cluster placed on it are killed. Another can then join under its name.
    pub fn crash(&self, node: &str) {
        // Its tasks must run to end.
        self.set_frozen(node, false);
        let State { ports, subscribers, .. } = &mut *self.lock();
        ports.retain(|_, name| name != node);
        for subscribers in subscribers.values_mut() {
            subscribers.retain(|(port, _)| ports.contains_key(port));
        }
    }

    /// What has been sent so far.
    pub fn traffic(&self) -> Traffic {
        self.lock().traffic
    }

    /// Whether it has a record in a slot such as `group.67`, for Callboard's own tests.
    #[doc(hidden)]
    pub fn __has_record(&self, slot: &str) -> bool {
        self.lock().table.has(slot)
    }

    /// The name of its cluster, which no other network has while this one lasts.
    pub(crate) fn name(&self) -> String {
        format!("memory at {:p}", self.0)
    }

    pub(crate) fn random(&self) -> u64 {
        self.lock().rng.u64(..)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}

impl State {
    /// The name of the node at `port`, if that can reach the server.
    fn connected(&self, port: u64) -> Option<&String> {
        self.ports.get(&port).filter(|name| !self.is_server_down && !self.isolated.contains(*name))
    }

    /// If the node at `port` is frozen, keeps `waker` until it thaws.
    fn waits_for_thaw(&mut self, port: u64, waker: &Waker) -> bool {
        let woken = self.ports.get(&port).and_then(|name| self.frozen.get_mut(name));
        woken.map(|woken| woken.push(waker.clone())).is_some()
    }

    fn can_pass(&self, from: u64, to: u64) -> bool {
        self.connected(from).zip(self.connected(to)).is_some_and(|(from, to)| {
            !self.severed.iter().any(|pair| (&pair.0, &pair.1) == (from, to))
        })
    }

    /// How long the next message takes, unless it is lost.
    fn draw_delay(&mut self) -> Option<Duration> {
        let Faults { delay, loss, .. } = self.faults;
        (self.rng.f64() >= loss).then(|| delay.mul_f64(self.rng.f64()))
    }
}

fn set<T: Ord>(set: &mut BTreeSet<T>, item: T, is_member: bool) {
    if is_member {
        set.insert(item);
    } else {
        set.remove(&item);
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let faults = self.lock().faults;
        f.debug_struct("Network").field("faults", &faults).finish_non_exhaustive()
    }
}
