//! Topics that span nodes.

use std::fmt;
use std::marker::PhantomData;

use callboard_core::{Actor, ActorRef, Subscription, TaskHandle};
use futures_util::future::join_all;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::Node;
use crate::engine::{LifeContext, PATIENCE};
use crate::types::{ClusterError, MAX_NAME, Result, check_name};
use crate::wire::Question;

impl Node {
    /// The topic with this `name`, which is the same on every node. It needs no setting up.
    ///
    /// # Errors
    ///
    /// If `name` does not have 1 to 255 bytes.
    pub fn topic<T>(&self, name: &str) -> Result<Topic<T>> {
        check_name("a topic", name, MAX_NAME)?;
        Ok(Topic { node: self.clone(), name: name.to_owned(), message: PhantomData })
    }
}

/// Sends each message to every actor that has subscribed on any node. [`Node::topic`] gives it.
///
/// Messages go straight from the publisher's node to the subscribers', so the loss of any other
/// changes nothing. While those two live, a subscriber gets each of that node's messages once and in
/// order. Nothing is stored. One that cannot read a message misses it, with a warning in its log.
///
/// Messages wait for a node that does not answer for four leases, or until there are 64 MiB. It
/// misses the later ones until it answers again, with a warning in the publisher's log.
///
/// ```
/// use callboard::cluster::{Network, NodeOptions};
/// use tokio::sync::mpsc;
///
/// struct Ticker(mpsc::UnboundedSender<u32>);
///
/// #[callboard::actor]
/// impl Ticker {
///     fn show(&self, price: u32) { self.0.send(price).unwrap() }
/// }
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let options = NodeOptions::in_memory(&Network::new(1));
/// let (here, there) = (options.clone().join().await?, options.join().await?);
/// let (sender, mut shown) = mpsc::unbounded_channel();
/// let ticker = callboard::spawn(Ticker(sender));
/// there.topic("prices")?.subscribe(&ticker, |ticker, price| ticker.show(price)).await?;
///
/// here.topic::<u32>("prices")?.publish(7)?;
/// assert_eq!(shown.recv().await, Some(7));
/// # Ok(()) }
/// ```
pub struct Topic<T> {
    node: Node,
    name: String,
    message: PhantomData<fn(T) -> T>,
}

impl<T: Clone + Serialize + DeserializeOwned + Send + 'static> Topic<T> {
    /// As the [local topic's](callboard_core::Topic::subscribe). The closure runs on this node, and
    /// the subscription ends if that leaves.
    ///
    /// It returns when every node has heard of the subscription, or has been silent for a second.
    ///
    /// # Errors
    ///
    /// If this node has no lease, or has left.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future cancels the subscription.
    pub async fn subscribe<A: Actor, R>(
        &self,
        actor: &ActorRef<A>,
        call: impl Fn(&A::Ref, T) -> TaskHandle<R> + Send + Sync + 'static,
    ) -> Result<Subscription> {
        let (local, name) = (callboard_core::Topic::new(), self.name.clone());
        let mut pending = Pending(Some(local.subscribe(actor, call)));
        let listen = |context: LifeContext| async move {
            let topic = name.clone();
            let is_news =
                context.consult(move |engine| engine.listen(topic, Box::new(local))).await;
            if is_news.ok_or_else(|| context.node.absence())? {
                let roster = context.life.fresh_roster().await;
                let tell =
                    |life| timeout(PATIENCE, context.ask(life, Question::Unmute(name.clone())));
                join_all(roster.members.keys().copied().map(tell)).await;
                context.run(move |engine| engine.note_announced(&name));
            }
            Ok(())
        };
        self.node.0.within_life(listen).await?;
        pending.0.take().ok_or_else(|| self.node.0.absence())
    }

    /// Sends `message` to each subscriber. It never waits, and works from any thread.
    ///
    /// # Errors
    ///
    /// If the message cannot be written or has over 64 MiB, or this node has no lease or has left.
    #[expect(clippy::needless_pass_by_value, reason = "as for a local topic")]
    pub fn publish(&self, message: T) -> Result<()> {
        let (node, name) = (&self.node.0, self.name.clone());
        let message = node
            .encode(&message)
            .map_err(|why| ClusterError::invalid(format!("the message cannot be sent: {why}")))?;
        let is_sent =
            node.life().is_held() && node.run(move |engine| engine.publish(&name, &message));
        if is_sent { Ok(()) } else { Err(node.absence()) }
    }
}

/// Cancels a subscription that its caller never got.
struct Pending(Option<Subscription>);

impl Drop for Pending {
    fn drop(&mut self) {
        self.0.iter().for_each(Subscription::cancel);
    }
}

impl<T> Clone for Topic<T> {
    fn clone(&self) -> Self {
        Self { node: self.node.clone(), name: self.name.clone(), message: PhantomData }
    }
}

impl<T> fmt::Debug for Topic<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Topic").field(&self.name).finish()
    }
}
