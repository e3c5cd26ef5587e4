//! Topics by name.
//!
//! A publisher's node sends each message to every member itself, so no third node is needed. A member
//! with no subscriber answers with `Mute`, and is then left out for a while. One that gains its first
//! subscriber takes that back from every member, and waits until they have heard.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use callboard_core::__private::remote::{contain, fresh_id};
use callboard_core::TaskId;

use super::values::Encoded;
use super::{Engine, Portable, Shared};
use crate::types::LifeId;
use crate::wire::{Frame, Request};

/// A local topic that one of the cluster's feeds.
pub(crate) trait Listener: Send {
    fn deliver(&self, node: &Arc<Shared>, message: &[u8]) -> Result<(), String>;

    fn is_live(&self) -> bool;
}

impl<T: Portable + Clone> Listener for callboard_core::Topic<T> {
    fn deliver(&self, node: &Arc<Shared>, message: &[u8]) -> Result<(), String> {
        let message = node.decode(message)?;
        contain(|| self.publish(message)).map(drop)
    }

    fn is_live(&self) -> bool {
        self.subscriber_count() > 0
    }
}

#[derive(Default)]
pub(super) struct Topics {
    /// They outlast the node's lives.
    listeners: BTreeMap<String, Listeners>,
    /// The lives that have no subscriber of each topic.
    muted: BTreeMap<String, BTreeSet<LifeId>>,
}

#[derive(Default)]
struct Listeners {
    all: Vec<Box<dyn Listener>>,
    /// Whether the members know that there are any.
    is_announced: bool,
}

impl Topics {
    pub(super) fn mute(&mut self, topic: &str, life: LifeId) {
        self.muted.entry(topic.to_owned()).or_default().insert(life);
    }

    pub(super) fn unmute(&mut self, topic: &str, life: LifeId) {
        self.muted.get_mut(topic).map(|lives| lives.remove(&life));
    }

    /// Forgets what has ended, and the mutes, so that a topic which is no longer used costs nothing.
    pub(super) fn prune(&mut self) {
        self.muted.clear();
        let _ = contain(|| {
            self.listeners.retain(|_, listeners| {
                listeners.all.retain(|listener| listener.is_live());
                !listeners.all.is_empty()
            });
        });
    }
}

impl Engine {
    /// Returns whether the members have yet to be told.
    pub(crate) fn listen(&mut self, topic: String, listener: Box<dyn Listener>) -> bool {
        let listeners = self.topics.listeners.entry(topic).or_default();
        listeners.all.push(listener);
        !listeners.is_announced
    }

    pub(crate) fn note_announced(&mut self, topic: &str) {
        if let Some(listeners) = self.topics.listeners.get_mut(topic) {
            listeners.is_announced = true;
        }
    }

    pub(crate) fn publish(&mut self, topic: &str, message: &Encoded) {
        let (frame, muted) =
            (Frame::Request(fresh_id(), Request::Publish(topic)), self.topics.muted.get(topic));
        for &life in self.life.roster().members.keys() {
            if muted.is_none_or(|muted| !muted.contains(&life)) {
                self.links.publish(life, &frame, &message.bytes);
            }
        }
        self.offer(message.tasks());
    }

    pub(super) fn deliver_message(
        &mut self,
        from: LifeId,
        id: TaskId,
        topic: &str,
        message: &[u8],
    ) {
        let Some(listeners) = self.topics.listeners.get(topic) else {
            return self.links.request(from, id, Request::Mute(topic));
        };
        for listener in &listeners.all {
            if let Err(error) = listener.deliver(&self.node, message) {
                tracing::warn!(topic, error, "a subscriber misses a message that it cannot read");
            }
        }
    }
}
