//! The links of one life, with the roster to say whose packets count.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use callboard_core::__private::remote::fresh_id;
use callboard_core::TaskId;

use super::Shared;
use super::gate::Latch;
use crate::io::Channel;
use crate::link::{Arrival, Link};
use crate::membership::{Life, Standing};
use crate::types::LifeId;
use crate::wire::{Frame, Packet, Request, Response};

/// While more bytes than this wait for a peer, none of its calls starts or is answered.
const BACKLOG: usize = 16 << 20;
/// How many packets of unknown lives are kept while the roster is read.
const FROM_UNKNOWN: usize = 64;

pub(super) struct Links {
    node: Arc<Shared>,
    life: Arc<Life>,
    peers: BTreeMap<LifeId, Peer>,
    /// The peers whose links are not at rest.
    active: BTreeSet<LifeId>,
    /// The peers that have been found dead, and not yet buried.
    dead: Vec<LifeId>,
    from_unknown: Vec<Bytes>,
    /// Frames from this node to itself.
    loopback: Vec<BytesMut>,
    /// How many packets could not be read since the last beat.
    unreadable: usize,
    ticks: u64,
    closed: bool,
}

struct Peer {
    link: Link,
    /// Its name and inbox, once the roster has them.
    known: Option<(String, Channel)>,
    /// Closed while its link has a backlog.
    room: Arc<Latch>,
    /// The tick in which its last packet came.
    heard: u64,
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.room.set_open(true);
    }
}

impl Links {
    pub(super) fn new(node: Arc<Shared>, life: Arc<Life>) -> Self {
        Self {
            node,
            life,
            peers: BTreeMap::new(),
            active: BTreeSet::new(),
            dead: Vec::new(),
            from_unknown: Vec::new(),
            loopback: Vec::new(),
            unreadable: 0,
            ticks: 0,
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
            let Peer { link, room, .. } = self.peer(to);
            link.push(|out| frame.write(value, out));
            room.set_open(link.unconfirmed() <= BACKLOG);
        }
    }

    fn peer(&mut self, life: LifeId) -> &mut Peer {
        self.active.insert(life);
        self.peers.entry(life).or_insert_with(|| {
            let roster = self.life.roster();
            match roster.standing(life) {
                Standing::Live => {}
                Standing::Dead => self.dead.push(life),
                Standing::Unread => self.life.refresh_soon(),
            }
            let member = roster.members.get(&life);
            let known = member.map(|it| (it.name.clone(), Channel::Inbox(it.inbox)));
            Peer { link: Link::default(), known, room: Arc::default(), heard: 0 }
        })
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
                let now = self.ticks;
                let Peer { link, room, heard, .. } = self.peer(from);
                link.receive(segment);
                room.set_open(link.unconfirmed() <= BACKLOG);
                *heard = now;
                return Some(from);
            }
            Standing::Unread if self.from_unknown.len() < FROM_UNKNOWN => {
                self.from_unknown.push(bytes);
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
                let known = || (member.name.clone(), Channel::Inbox(member.inbox));
                peer.known.get_or_insert_with(known);
            } else if roster.standing(*life) == Standing::Dead {
                self.dead.push(*life);
            }
        }
        std::mem::take(&mut self.from_unknown)
    }

    /// Forgets a peer that has died, and returns it with its name.
    pub(super) fn next_death(&mut self) -> Option<(LifeId, Option<String>)> {
        let life = self.dead.pop()?;
        self.active.remove(&life);
        Some((
            life,
            self.peers.remove(&life).and_then(|mut peer| peer.known.take()).map(|(name, _)| name),
        ))
    }

    /// Publishes all that the links have ready.
    pub(super) fn flush(&mut self) {
        // The process may have been frozen since the turn began.
        if self.active.is_empty() || !self.life.is_held() {
            return;
        }
        let room = self.node.transport.max_payload().saturating_sub(Packet::HEADER);
        self.active.retain(|&to| {
            let Some(Peer { link, known, .. }) = self.peers.get_mut(&to) else { return false };
            let Some((_, inbox)) = known else { return true };
            while let Some(segment) = link.next_segment(room) {
                let packet = Packet { from: self.life.id, to, segment };
                self.node.transport.publish(*inbox, packet.encode());
            }
            !link.is_at_rest()
        });
    }

    /// What holds back the calls of `life` while their results could not be sent.
    pub(super) fn room(&self, life: LifeId) -> Option<Arc<Latch>> {
        Some(self.peers.get(&life)?.room.clone())
    }

    pub(super) fn has_backlog(&self, life: LifeId) -> bool {
        self.peers.get(&life).is_some_and(|peer| peer.link.unconfirmed() > BACKLOG)
    }

    pub(super) fn ticks(&self) -> u64 {
        self.ticks
    }

    /// The tick in which `life` was last heard from.
    pub(super) fn last_heard(&self, life: LifeId) -> u64 {
        if life == self.life.id && self.life.is_held() {
            return self.ticks;
        }
        self.peers.get(&life).map_or(0, |peer| peer.heard)
    }

    /// Sees to it that `life` has something to confirm.
    pub(super) fn ping(&mut self, life: LifeId) {
        if life != self.life.id && self.peers.get(&life).is_none_or(|peer| peer.link.is_flushed()) {
            self.request(life, fresh_id(), Request::Ping);
        }
    }

    pub(super) fn tick(&mut self) {
        self.ticks += 1;
        for life in &self.active {
            self.peers.get_mut(life).into_iter().for_each(|peer| peer.link.tick());
        }
    }

    pub(super) fn beat(&mut self) {
        self.from_unknown.clear();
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
