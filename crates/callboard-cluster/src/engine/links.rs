//! The links of one life, with the roster to say whose packets count.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use callboard_core::__private::remote::{Fault, fresh_id};
use callboard_core::{TaskErrorKind, TaskId};

use super::gate::{Caller, Latch};
use super::{LifeContext, OUTAGE, Shared};
use crate::io::{Channel, Outlet};
use crate::link::{Arrival, Link};
use crate::membership::{Life, Standing};
use crate::types::LifeId;
use crate::wire::{Frame, Member, Packet, Request, Response};

/// While more bytes than this wait for a peer, none of its calls starts or is answered.
const BACKLOG: usize = 16 << 20;
/// While more than this wait for a peer that has been silent for a beat, it misses topics' messages.
const STALLED_BACKLOG: usize = 64 << 20;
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
    /// The peers whose links have been stalled for more than [`OUTAGE`] beats.
    unreachable: BTreeSet<LifeId>,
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
    known: Option<(String, Outlet)>,
    as_caller: Arc<Caller>,
    /// The tick in which its last packet came.
    heard: u64,
    /// Whether the last message of a topic was not queued for it.
    misses_messages: bool,
}

impl Peer {
    fn is_unreachable(&self) -> bool {
        self.link.stalled() > OUTAGE
    }

    /// Its calls wait while its link has a backlog, unless it is unreachable. They would then hold up
    /// their actors for good.
    fn update_room(&self) {
        self.as_caller.room.set_open(self.link.unconfirmed() <= BACKLOG || self.is_unreachable());
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.as_caller.room.set_open(true);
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
            unreachable: BTreeSet::new(),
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
            let peer = self.peer(to);
            peer.link.push(|out| frame.write(value, out));
            peer.update_room();
        }
    }

    /// As [`send`](Self::send), for a topic's message, which must not pile up for a silent peer.
    pub(super) fn publish(&mut self, to: LifeId, frame: &Frame<'_>, value: &[u8]) {
        if let Some(peer) = self.peers.get_mut(&to) {
            let is_full = peer.link.stalled() > 1 && peer.link.unconfirmed() > STALLED_BACKLOG;
            let misses = is_full || peer.is_unreachable();
            if !std::mem::replace(&mut peer.misses_messages, misses) && misses {
                let node = peer.known.as_ref().map(|(name, _)| name);
                tracing::warn!(
                    node,
                    "a node does not answer, and misses topics' messages until it does"
                );
            }
            if misses {
                return;
            }
        }
        self.send(to, frame, value);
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
            let known = roster.members.get(&life).map(|member| reach(&self.node, member));
            let as_caller = new_caller(&self.node, &self.life, life);
            Peer { link: Link::default(), known, as_caller, heard: 0, misses_messages: false }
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
                let (now, has_data) = (self.ticks, !segment.data.is_empty());
                let peer = self.peer(from);
                peer.link.receive(segment);
                // A bare receipt would let the peer send calls, which this end would still give up.
                if peer.is_unreachable() && has_data {
                    peer.link.resend();
                }
                peer.update_room();
                peer.heard = now;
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

    pub(super) fn next_arrival(&mut self, from: LifeId, max: usize) -> Option<Arrival> {
        self.peers.get_mut(&from)?.link.next_arrival(max)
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
                peer.known.get_or_insert_with(|| reach(&self.node, member));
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
        self.unreachable.remove(&life);
        Some((
            life,
            self.peers.remove(&life).and_then(|mut peer| peer.known.take()).map(|(name, _)| name),
        ))
    }

    /// Publishes all that the links have ready.
    pub(super) fn flush(&mut self) {
        let has_news = |life| self.peers.get(life).is_some_and(|peer| peer.link.has_news());
        // The process may have been frozen since the turn began.
        if !self.active.iter().any(has_news) || !self.life.is_held() {
            return;
        }
        let room = self.node.transport.max_payload().saturating_sub(Packet::HEADER);
        self.active.retain(|&to| {
            let Some(Peer { link, known, .. }) = self.peers.get_mut(&to) else { return false };
            let Some((_, inbox)) = known else { return true };
            while let Some(segment) = link.next_segment(room) {
                inbox(Packet { from: self.life.id, to, segment }.encode());
            }
            !link.is_at_rest()
        });
    }

    pub(super) fn caller(&self, life: LifeId) -> Arc<Caller> {
        let known = self.peers.get(&life).map(|peer| peer.as_caller.clone());
        known.unwrap_or_else(|| new_caller(&self.node, &self.life, life))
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

    /// Lets a beat pass, and returns the peers that are unreachable.
    pub(super) fn beat(&mut self) -> BTreeSet<LifeId> {
        self.from_unknown.clear();
        self.unreadable = 0;
        for life in &self.active {
            let Some(peer) = self.peers.get_mut(life) else { continue };
            peer.link.beat();
            if peer.is_unreachable() && self.unreachable.insert(*life) {
                peer.update_room();
                let node = peer.known.as_ref().map(|(name, _)| name);
                tracing::warn!(
                    node,
                    "a node has its lease but cannot be reached, so calls to it fail"
                );
            }
        }
        self.unreachable.clone()
    }

    pub(super) fn is_unreachable(&self, life: LifeId) -> bool {
        self.unreachable.contains(&life)
    }

    /// Whether a peer that was unreachable has just confirmed something.
    pub(super) fn has_recovered(&mut self, life: LifeId) -> bool {
        self.is_unreachable(life)
            && !self.peers.get(&life).is_some_and(Peer::is_unreachable)
            && self.unreachable.remove(&life)
    }

    /// What the waits for an unreachable peer end with.
    pub(super) fn cannot_reach(&self, life: LifeId) -> Fault {
        let known = self.peers.get(&life).and_then(|peer| peer.known.as_ref());
        let peer = known.map_or("another node".to_owned(), |(name, _)| format!("node {name:?}"));
        let why = format!("node {:?} cannot reach {peer}", self.node.name);
        Fault::new(TaskErrorKind::ActorDied, why)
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

fn new_caller(node: &Arc<Shared>, own: &Arc<Life>, life: LifeId) -> Arc<Caller> {
    let context = LifeContext { node: node.clone(), life: own.clone() };
    Arc::new(Caller { context, life, room: Latch::default() })
}

fn reach(node: &Shared, member: &Member) -> (String, Outlet) {
    (member.name.clone(), node.transport.outlet(Channel::Inbox(member.inbox)))
}
