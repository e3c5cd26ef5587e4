//! Topics: typed publish and subscribe.
//!
//! A topic holds no messages. Publishing makes a call on each subscriber, so order, `stop`,
//! restarts and shutdown treat a message as they treat any accepted call.

use std::collections::BTreeMap;
use std::fmt;
use std::future::pending;
use std::sync::{Arc, Weak};

use super::caller::{BackgroundCaller, Source};
use super::subscription::{Deliver, Subscription};
use crate::actor::{ActorRef, Callee};
use crate::task::{TaskHandle, discard};
use crate::util::sync::Mutex;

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
pub struct Topic<T>(Arc<Mutex<List<T>>>);

/// The subscribers, oldest first.
struct List<T> {
    subscribers: BTreeMap<u64, Arc<Subscriber<T>>>,
    last_key: u64,
}

struct Subscriber<T> {
    caller: Arc<BackgroundCaller>,
    deliver: Deliver<T>,
}

impl<T> Drop for Subscriber<T> {
    fn drop(&mut self) {
        self.caller.stop();
    }
}

impl<T: Clone + 'static> Topic<T> {
    /// Has `call` make a call on `actor` for each message that is published from now on.
    ///
    /// The closure runs inside [`publish`](Self::publish). The call has the
    /// [options](ActorRef::with) of `actor`, its value is dropped, and its failure is logged.
    pub fn subscribe<A: Callee, R>(
        &self,
        actor: &ActorRef<A>,
        call: impl Fn(&A::Ref, T) -> TaskHandle<R> + Send + Sync + 'static,
    ) -> Subscription {
        let caller = BackgroundCaller::new(actor, Source::Topic);
        let (subscription, deliver) = Subscription::new(&caller, actor.downgrade(), call);
        let entry = self.add(Subscriber { caller: caller.clone(), deliver });
        caller.spawn(async move {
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
        let active = subscribers.iter().filter(|it| !it.caller.is_stopped());
        active.filter(|subscriber| (subscriber.deliver)(&message)).count()
    }
}

impl<T> Topic<T> {
    /// A topic with no subscribers. It needs no runtime.
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(List { subscribers: BTreeMap::new(), last_key: 0 })))
    }

    /// How many subscriptions there are. Those that were cancelled, or whose actor has ended, are
    /// not counted.
    pub fn subscriber_count(&self) -> usize {
        let is_live = |it: &BackgroundCaller| !it.is_stopped() && !it.actor().has_ended();
        self.subscribers().iter().filter(|subscriber| is_live(&subscriber.caller)).count()
    }

    fn subscribers(&self) -> Vec<Arc<Subscriber<T>>> {
        self.0.lock().subscribers.values().cloned().collect()
    }

    fn add(&self, subscriber: Subscriber<T>) -> Entry<T> {
        let mut list = self.0.lock();
        list.last_key += 1;
        let key = list.last_key;
        list.subscribers.insert(key, Arc::new(subscriber));
        Entry { list: Arc::downgrade(&self.0), key }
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

/// Takes a subscriber off the list when it is dropped.
struct Entry<T: 'static> {
    list: Weak<Mutex<List<T>>>,
    key: u64,
}

impl<T: 'static> Drop for Entry<T> {
    fn drop(&mut self) {
        discard(self.list.upgrade().and_then(|list| list.lock().subscribers.remove(&self.key)));
    }
}
