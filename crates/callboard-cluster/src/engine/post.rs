//! The links of one life, with the roster to say whose packets count.

use std::sync::Arc;

use async_nats::Subject;
use bytes::{Bytes, BytesMut};
use callboard_core::TaskId;
use foldhash::{HashMap, HashMapExt, HashSet, HashSetExt};

use crate::frame::{Frame, Request, Response};
use crate::link::{Arrival, Link, Packet};
use crate::membership::{Life, LifeId, Standing};
use crate::shared::Shared;

/// How many packets of unknown lives are kept while the roster is read.
const STRANGERS: usize = 64;

pub(super) struct Post {
    node: Arc<Shared>,
    life: Arc<Life>,
    peers: HashMap<LifeId, Peer>,
    /// The peers whose links are not at rest.
    active: HashSet<LifeId>,
    /// The peers that have been found dead, and not yet buried.
    dead: Vec<LifeId>,
    strangers: Vec<Bytes>,
    /// Frames from this node to itself.
    loopback: Vec<BytesMut>,
    /// How many packets could not be read since the last beat.
    unreadable: usize,
    closed: bool,
}

struct Peer {
    link: Link,
    /// Its name and inbox, once the roster has them.
    known: Option<(String, Subject)>,
}

impl Post {
    pub(super) fn new(node: Arc<Shared>, life: Arc<Life>) -> Self {
        Self {
            node,
            life,
            peers: HashMap::new(),
            active: HashSet::new(),
            dead: Vec::new(),
            strangers: Vec::new(),
            loopback: Vec::new(),
            unreadable: 0,
            closed: false,
        }
    }

    pub(super) fn close(&mut self) {
        *self = Self { closed: true, ..Self::new(self.node.clone(), self.life.clone()) };
    }

    pub(super) fn request(&mut self, to: LifeId, id: TaskId, request: Request<'_>) {
        self.send(to, &Frame::Request(id, request), &[]);
    }

    pub(super) fn respond(&mut self, to: LifeId, id: TaskId, response: Response) {
        self.send(to, &Frame::Response(id, response), &[]);
    }

    /// If `to` is dead, [`Self::next_death`] says so, even if it has before.
    pub(super) fn send(&mut self, to: LifeId, frame: &Frame<'_>, value: &[u8]) {
        if self.closed {
            return;
        }
        if to == self.life.id {
            frame.write(value, self.loopback.push_mut(BytesMut::new()));
        } else {
            self.link(to).push(|out| frame.write(value, out));
        }
    }

    fn link(&mut self, life: LifeId) -> &mut Link {
        self.active.insert(life);
        let peer = self.peers.entry(life).or_insert_with(|| {
            let roster = self.life.roster();
            match roster.standing(life) {
                Standing::Live => {}
                Standing::Dead => self.dead.push(life),
                Standing::Unread => self.life.refresh_soon(),
            }
            let member = roster.members.get(&life);
            let known = member.map(|it| (it.name.clone(), self.node.subjects.inbox(it.inbox)));
            Peer { link: Link::default(), known }
        });
        &mut peer.link
    }

    /// Returns whose link the packet has been given to.
    pub(super) fn receive(&mut self, bytes: Bytes) -> Option<LifeId> {
        let Packet { from, to, segment } = match Packet::decode(&bytes) {
            Ok(packet) => packet,
            Err(error) => {
                self.unreadable += 1;
                if self.unreadable == 1 {
                    tracing::warn!("a message to this node is passed over: {error}");
                }
                return None;
            }
        };
        if to != self.life.id || from == to {
            return None;
        }
        match self.life.standing(from) {
            Standing::Live => {
                self.link(from).receive(segment);
                return Some(from);
            }
            Standing::Unread if self.strangers.len() < STRANGERS => {
                self.strangers.push(bytes);
                self.life.refresh_soon();
            }
            Standing::Unread | Standing::Dead => {}
        }
        None
    }

    pub(super) fn next_frame(&mut self, from: LifeId, max: usize) -> Option<Arrival> {
        self.peers.get_mut(&from)?.link.next_frame(max)
    }

    /// Whether it has work for another turn, even if nothing arrives.
    pub(super) fn has_more(&self) -> bool {
        !self.loopback.is_empty() || !self.dead.is_empty()
    }

    pub(super) fn take_loopback(&mut self) -> Vec<BytesMut> {
        std::mem::take(&mut self.loopback)
    }

    /// Notes what the roster says of each peer. Returns the packets that are worth another try.
    pub(super) fn reconcile(&mut self) -> Vec<Bytes> {
        let roster = self.life.roster();
        for (life, peer) in &mut self.peers {
            if let Some(member) = roster.members.get(life) {
                let known = || (member.name.clone(), self.node.subjects.inbox(member.inbox));
                peer.known.get_or_insert_with(known);
            } else if roster.standing(*life) == Standing::Dead {
                self.dead.push(*life);
            }
        }
        std::mem::take(&mut self.strangers)
    }

    /// Forgets a peer that has died, and returns it with its name.
    pub(super) fn next_death(&mut self) -> Option<(LifeId, Option<String>)> {
        let life = self.dead.pop()?;
        self.active.remove(&life);
        Some((life, self.peers.remove(&life).and_then(|peer| peer.known).map(|(name, _)| name)))
    }

    /// Publishes all that the links have ready.
    pub(super) fn flush(&mut self) {
        // The process may have been frozen since the turn began.
        if self.active.is_empty() || !self.life.lease.is_held() {
            return;
        }
        let room = self.node.client.max_payload().saturating_sub(Packet::HEADER);
        self.active.retain(|&to| {
            let Some(Peer { link, known }) = self.peers.get_mut(&to) else { return false };
            let Some((_, inbox)) = known else { return true };
            while let Some(segment) = link.next_segment(room) {
                let packet = Packet { from: self.life.id, to, segment };
                self.node.publish(inbox.clone(), packet.encode());
            }
            !link.is_at_rest()
        });
    }

    pub(super) fn tick(&mut self) {
        for life in &self.active {
            self.peers.get_mut(life).into_iter().for_each(|peer| peer.link.tick());
        }
    }

    pub(super) fn beat(&mut self) {
        self.strangers.clear();
        self.unreadable = 0;
    }

    pub(super) fn is_at_rest(&self) -> bool {
        self.active.is_empty()
    }

    pub(super) fn is_backed_up(&self) -> bool {
        self.peers.values().any(|peer| peer.link.is_backed_up())
    }

    pub(super) fn is_flushed(&self) -> bool {
        self.loopback.is_empty() && self.peers.values().all(|peer| peer.link.is_flushed())
    }
}
