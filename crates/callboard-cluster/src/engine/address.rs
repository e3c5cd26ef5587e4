//! References to actors, as they leave and enter a node.

use std::any::Any;
use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use callboard_core::__private::remote::{
    AnyActor, Fault, Held, Proxy, Relay, Strike, Wire, options_of, wire,
};
use callboard_core::{ActorId, ActorRef, TaskId, TaskRef};
use futures_util::future::BoxFuture;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use tokio::sync::Notify;

use super::endpoint::{RemoteActor, type_without_methods};
use super::owned::LocalActor;
use super::values::Port;
use super::{Event, Shared};
use crate::types::{ActorType, Key, LifeId, lock};
use crate::wire::Address;

/// The actors and tasks that have an address on this node.
#[derive(Debug, Default)]
pub(crate) struct Registry {
    /// There is one for each actor, so that references to it are equal and share an order.
    pub(crate) proxies: HashMap<Key, AnyActor>,
    /// Those that run here. It may still list some of a life that has ended.
    pub(crate) residents: HashMap<ActorId, Address>,
    /// The residents that stay here for good, and so need no proxy.
    pub(crate) exports: HashMap<Key, AnyActor>,
    /// One for each task of another node that is followed, however often that has been sent here.
    pub(crate) stand_ins: HashMap<(LifeId, TaskId), TaskRef>,
}

impl Registry {
    /// Forgets an actor that ran here, unless it has another address by now.
    pub(crate) fn forget(&mut self, key: Key, id: ActorId) {
        self.exports.remove(&key);
        if self.residents.get(&id).is_some_and(|address| address.key == key) {
            self.residents.remove(&id);
        }
    }
}

/// The node's end of a proxy.
#[derive(Debug)]
pub(crate) struct ProxyHandle {
    pub(crate) node: Arc<Shared>,
    pub(crate) key: Key,
    pub(crate) address: Mutex<Address>,
    /// The name of the node that runs the actor, if that is known.
    pub(crate) host: Mutex<Option<String>>,
    /// Whether the engine has been told of a change, and has yet to look.
    pub(crate) rung: AtomicBool,
    /// Whether a reference has been sent on from here, and the actor's node has yet to hear that.
    pub(crate) passed_on: AtomicBool,
    /// Why the engine last gave up waiting for the actor's node, and who wants to hear of that.
    last_fault: Mutex<Option<Fault>>,
    gave_up: Notify,
}

impl ProxyHandle {
    pub(crate) fn of(wire: &Arc<dyn Wire>) -> &Self {
        (&**wire as &dyn Any).downcast_ref().expect("only a node opens proxies")
    }

    pub(super) fn note_give_up(&self, why: &Fault) {
        *lock(&self.last_fault) = Some(why.clone());
        self.gave_up.notify_waiters();
    }

    /// Returns false if the engine is due to look anyway.
    pub(crate) fn mark_rung(&self) -> bool {
        // Reading first spares each call a write that its caller and the engine would fight over.
        !self.rung.load(SeqCst) && !self.rung.swap(true, SeqCst)
    }
}

impl Wire for ProxyHandle {
    fn ring(&self) {
        if self.mark_rung() {
            self.node.tell(Event::Ring(self.key));
        }
    }

    fn next_give_up(&self) -> BoxFuture<'_, Fault> {
        Box::pin(async {
            self.gave_up.notified().await;
            lock(&self.last_fault).clone().expect("it is noted first")
        })
    }
}

impl Relay for ProxyHandle {
    fn relay(&self, task: TaskId, strike: Strike) {
        self.node.relay(task, strike);
    }
}

impl Shared {
    /// A reference to the actor at `address`.
    pub(crate) fn import<A: RemoteActor>(
        self: &Arc<Self>,
        mut address: Address,
    ) -> Result<A::Ref, String> {
        let (key, expected) = (address.key, type_without_methods::<A>());
        address.actor_type().check(&expected)?;
        let options = address.options.take().map(Into::into);
        let wrong_type = || format!("this node knows it as another type than {expected}");
        let mut registry = lock(&self.registry);
        if let Some(actor) = registry.proxies.get(&key).or(registry.exports.get(&key)).cloned() {
            drop(registry);
            let reference = actor.reference::<A>(options).ok_or_else(wrong_type)?;
            // It may have had no reference, and have said so.
            if let Some(wire) = wire(&reference) {
                wire.ring();
            }
            return Ok(reference);
        }
        let profile = address.profile.clone();
        let handle = Arc::new(ProxyHandle {
            node: self.clone(),
            key,
            address: Mutex::new(address),
            host: Mutex::default(),
            // The engine looks at a new proxy anyway.
            rung: AtomicBool::new(true),
            passed_on: AtomicBool::new(false),
            last_fault: Mutex::default(),
            gave_up: Notify::new(),
        });
        let (proxy, _held) = Proxy::open::<A>(&self.system, &profile, handle.clone());
        let actor = proxy.actor();
        // Under the lock, so that the engine has the proxy before anyone can ring for it.
        if self.run(move |engine| engine.adopt_proxy(proxy, handle)) {
            registry.proxies.insert(key, actor.clone());
        }
        drop(registry);
        actor.reference::<A>(options).ok_or_else(wrong_type)
    }

    /// The address of `actor`, which other nodes can reach from now on.
    fn export<A: RemoteActor>(&self, actor: &ActorRef<A>) -> Result<Address, &'static str> {
        if let Some(handle) = wire(actor).map(ProxyHandle::of) {
            if handle.node.cluster != self.cluster {
                return Err("a reference cannot be sent from one cluster to another");
            }
            handle.passed_on.store(true, SeqCst);
            return Ok(lock(&handle.address).clone());
        }
        let (held, home) = (Held::new(actor), self.life().id);
        let profile = held.actor().profile();
        let mut registry = lock(&self.registry);
        let known = registry.residents.get(&actor.id()).filter(|it| it.placed || it.home == home);
        let address = known.cloned().unwrap_or_else(|| {
            let ActorType { name: type_name, path: type_path, .. } = type_without_methods::<A>();
            let (key, placed, options) = (self.backend.random(), false, None);
            let address = Address { key, type_name, type_path, profile, placed, home, options };
            registry.residents.insert(actor.id(), address.clone());
            registry.exports.insert(key, held.actor());
            address
        });
        drop(registry);
        let local = LocalActor::new(address.clone(), held, A::__endpoints());
        self.run(move |engine| engine.export(local));
        Ok(address)
    }
}

const NO_PORT: &str = "a reference to an actor can be serialised only as part of a call between \
                       nodes, or of a spawn's arguments";

/// Implements `Serialize` for a reference.
///
/// # Errors
///
/// Outside a value that a node is sending.
pub fn write_reference<A: RemoteActor, S: Serializer>(
    actor: &ActorRef<A>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let address = Port::with(|port| {
        let options = options_of(actor)?;
        let address = port.node.export(actor)?;
        let mut attached = port.attached();
        attached.actors.push(Held::new(actor));
        attached.addresses.push(address.clone());
        Ok(Address { options, ..address })
    });
    address.unwrap_or(Err(NO_PORT)).map_err(ser::Error::custom)?.serialize(serializer)
}

/// Implements `Deserialize` for a reference.
///
/// # Errors
///
/// Outside a value that a node has received, or if the actor is not an `A`.
pub fn read_reference<'de, A: RemoteActor, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<A::Ref, D::Error> {
    let node = Port::with(|port| port.node.clone()).ok_or_else(|| de::Error::custom(NO_PORT))?;
    node.import::<A>(Address::deserialize(deserializer)?)
        .map_err(|why| de::Error::custom(format_args!("a reference has the wrong type: {why}")))
}
