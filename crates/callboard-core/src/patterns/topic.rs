//! Topics: typed publish and subscribe.
//!
//! A topic holds no messages. Publishing makes a call on each subscriber, so order, `stop`,
//! restarts and shutdown treat a message as they treat any accepted call.

use std::collections::BTreeMap;
use std::fmt;
use std::future::pending;
use std::sync::{Arc, Weak};

use tokio_util::sync::DropGuard;

use super::courier::{Courier, Source};
use super::subscription::{Deliver, Subscription};
use crate::actor::{Actor, ActorRef};
use crate::sync::Mutex;
use crate::task::{TaskHandle, discard};

/// Sends each message to every actor that has subscribed. Clones are the same topic.
///
/// A message is a call that is nobody's child, so a subscriber gets one publisher's messages in
/// order, and in order with that publisher's other calls. Publishing never waits: messages wait in
/// each subscriber's mailbox, unless it has chosen to [keep only the latest](Subscription::set_limit).
///
/// ```
/// struct Ledger(Vec<u32>);
///
/// #[callboard::actor]
/// impl Ledger {
///     fn note(&mut self, price: u32) { self.0.push(price) }
///     fn prices(&self) -> Vec<u32> { self.0.clone() }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), callboard::TaskError> {
/// let prices = callboard::Topic::new();
/// let ledger = callboard::spawn(Ledger(Vec::new()));
/// prices.subscribe(&ledger, |ledger, price| ledger.note(price));
///
/// prices.publish(7);
/// prices.publish(9);
/// assert_eq!(ledger.prices().await?, [7, 9]);
/// # Ok(()) }
/// ```
pub struct Topic<T>(Arc<Mutex<Roll<T>>>);

/// The subscribers, oldest first.
struct Roll<T> {
    subscribers: BTreeMap<u64, Arc<Subscriber<T>>>,
    last_key: u64,
}

struct Subscriber<T> {
    courier: Arc<Courier>,
    deliver: Deliver<T>,
    /// Stops the courier when the topic is dropped.
    _guard: DropGuard,
}

impl<T: Clone + 'static> Topic<T> {
    /// Has `call` make a call on `actor` for each message that is published from now on.
    ///
    /// The closure runs inside [`publish`](Self::publish). The call has the
    /// [options](ActorRef::with) of `actor`, its value is dropped, and its failure is logged.
    pub fn subscribe<A: Actor, R>(
        &self,
        actor: &ActorRef<A>,
        call: impl Fn(&A::Ref, T) -> TaskHandle<R> + Send + Sync + 'static,
    ) -> Subscription {
        let courier = Courier::new(actor, Source::Others);
        let (subscription, deliver) = Subscription::new(&courier, actor.downgrade(), call);
        let guard = courier.stopped.clone().drop_guard();
        let entry = self.enrol(Subscriber { courier: courier.clone(), deliver, _guard: guard });
        courier.spawn(async move {
            let _entry = entry;
            pending::<()>().await;
        });
        subscription
    }

    /// Submits a clone of `message` to each subscriber, and returns how many accepted it.
    ///
    /// It never waits, and works from any thread.
    pub fn publish(&self, message: T) -> usize {
        // The closures are the user's code, so they run with the lock let go.
        let subscribers = self.subscribers();
        let active = subscribers.iter().filter(|it| !it.courier.stopped.is_cancelled());
        active.filter(|subscriber| (subscriber.deliver)(&message)).count()
    }
}

impl<T> Topic<T> {
    /// A topic with no subscribers. It needs no runtime.
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(Roll { subscribers: BTreeMap::new(), last_key: 0 })))
    }

    /// How many subscriptions there are. Those that were cancelled, or whose actor has ended, are
    /// not counted.
    pub fn subscriber_count(&self) -> usize {
        let is_live = |it: &Courier| !it.stopped.is_cancelled() && !it.actor.has_ended();
        self.subscribers().iter().filter(|subscriber| is_live(&subscriber.courier)).count()
    }

    fn subscribers(&self) -> Vec<Arc<Subscriber<T>>> {
        self.0.lock().subscribers.values().cloned().collect()
    }

    fn enrol(&self, subscriber: Subscriber<T>) -> Entry<T> {
        let mut roll = self.0.lock();
        roll.last_key += 1;
        let key = roll.last_key;
        roll.subscribers.insert(key, Arc::new(subscriber));
        Entry { roll: Arc::downgrade(&self.0), key }
    }
}

impl<T> Clone for Topic<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for Topic<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for Topic<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Topic").field("subscribers", &self.subscriber_count()).finish()
    }
}

/// Takes a subscriber off the roll when it is dropped.
struct Entry<T: 'static> {
    roll: Weak<Mutex<Roll<T>>>,
    key: u64,
}

impl<T: 'static> Drop for Entry<T> {
    fn drop(&mut self) {
        discard(self.roll.upgrade().and_then(|roll| roll.lock().subscribers.remove(&self.key)));
    }
}
