//! Carries the frames of groups: for this node's ranks, and for its hubs.

use std::task::{Poll, Waker};

use callboard_collectives::__private as collectives;
use callboard_core::__private::remote::fresh_id;
use callboard_core::TaskId;
use tokio::sync::{mpsc, oneshot};

use super::asking::{Asked, Wait};
use super::{Engine, poll_unconstrained};
use crate::hub::{Holder, Hubs};
use crate::types::{ClusterError, ClusterErrorKind, LifeId, Result};
use crate::wire::{Entrant, FromHub, MAX_FRAME, Request, ToHub};

/// Takes true when the group is complete, or false if the rank should try again.
type Verdict = oneshot::Sender<Result<bool>>;

/// The node's ends of one rank's communicator.
pub(crate) struct Ends {
    pub(crate) entrant: Entrant,
    pub(crate) requests: mpsc::UnboundedReceiver<collectives::Request>,
    pub(crate) downlink: collectives::Downlink,
}

/// How a rank comes to its hub.
#[derive(Clone, Copy)]
pub(crate) enum Way {
    /// It has written the record, with this revision.
    Found(u64),
    /// Another has. This node has read the roster up to `horizon`.
    Visit { hub: LifeId, horizon: u64 },
}

/// A rank of this node.
pub(super) struct Rank {
    id: TaskId,
    hub: LifeId,
    ends: Ends,
    waker: Waker,
    /// Until the group is complete.
    verdict: Option<Verdict>,
    is_seated: bool,
    beside_hub: Vec<usize>,
}

impl Rank {
    fn decide(&mut self, outcome: Result<bool>) {
        if let Some(verdict) = self.verdict.take() {
            let _ = verdict.send(outcome);
        }
    }

    /// Ends the wait for the others, or else every operation.
    fn fail(mut self, kind: ClusterErrorKind, why: &str) {
        let message = format!("group {:?} has lost its hub: {why}", self.ends.entrant.name);
        self.decide(Err(ClusterError::new(kind, message)));
        self.ends.downlink.cut(self.beside_hub, why.to_owned());
    }
}

impl Engine {
    pub(crate) fn join_group(&mut self, way: Way, ends: Ends, verdict: Verdict) {
        // A rank that has been given up must not reach the hub after the one that replaces it.
        if ends.requests.is_closed() {
            if let Way::Found(revision) = way {
                self.delete_group_record(revision);
            }
            return;
        }
        let namesakes = self.ranks().filter(|rank| rank.ends.entrant.name == ends.entrant.name);
        for id in namesakes.map(|rank| rank.id).collect::<Vec<_>>() {
            self.carry(id);
        }

        let (id, entrant) = (fresh_id(), ends.entrant.clone());
        let hub = match way {
            Way::Found(revision) => {
                let (home, roster) = (self.life.id, self.life.roster());
                self.with_hubs(|hubs| hubs.found((home, id), &entrant, revision, &roster));
                home
            }
            Way::Visit { hub, .. } if self.links.is_unreachable(hub) => {
                let why = self.links.cannot_reach(hub).detail.unwrap_or_default();
                let message = format!("group {:?} is out of reach: {why}", entrant.name);
                let error = ClusterError::new(ClusterErrorKind::Unavailable, message);
                return drop(verdict.send(Err(error)));
            }
            Way::Visit { hub, horizon } => {
                self.links.request(hub, id, Request::Group(ToHub::Join { entrant, horizon }));
                hub
            }
        };
        let (waker, verdict) = (self.waker(Self::carry, id), Some(verdict));
        let rank = Rank { id, hub, ends, waker, verdict, is_seated: false, beside_hub: Vec::new() };
        self.asked.insert(id, Asked { whom: hub, wait: Wait::Rank(Box::new(rank)) });
        self.carry(id);
    }

    /// Sends what a rank has queued by now, so that a busy one cannot hold the engine.
    fn carry(&mut self, id: TaskId) {
        let Some(Asked { wait: Wait::Rank(rank), .. }) = self.asked.get_mut(&id) else { return };
        for _ in 0..=rank.ends.requests.len() {
            match poll_unconstrained(rank.ends.requests.recv(), &rank.waker) {
                Poll::Pending => return,
                // Values have been checked, so only a text can be to blame.
                Poll::Ready(Some(request)) if request.weight() > MAX_FRAME => {
                    let (hub, limit) = (rank.hub, MAX_FRAME >> 20);
                    let why = format!("this rank gave a tag or a reason of over {limit} MiB");
                    return self.mishear(hub, id, &why);
                }
                Poll::Ready(Some(request)) => {
                    self.links.request(rank.hub, id, Request::Group(ToHub::Say(request)));
                }
                Poll::Ready(None) => {
                    self.links.request(rank.hub, id, Request::Group(ToHub::End));
                    self.asked.remove(&id);
                    return;
                }
            }
        }
        rank.waker.wake_by_ref();
    }

    /// Returns the rank unless that is its end.
    pub(super) fn hear_hub(&mut self, mut rank: Box<Rank>, frame: FromHub) -> Option<Box<Rank>> {
        match frame {
            FromHub::Later => {
                rank.decide(Ok(false));
                return None;
            }
            FromHub::Clash(clash) => {
                rank.decide(Err(clash.into()));
                return None;
            }
            FromHub::Seated => rank.is_seated = true,
            FromHub::Complete(beside_hub) => {
                rank.beside_hub = beside_hub;
                rank.decide(Ok(true));
            }
            FromHub::Notice(notice) => {
                if let Err(violation) = rank.ends.downlink.deliver(notice) {
                    self.break_off(*rank, ClusterErrorKind::BadMessage, &violation.to_string());
                    return None;
                }
            }
        }
        Some(rank)
    }

    /// Ends a rank that has missed a frame or cannot reach its hub, and so cannot stay in step.
    pub(super) fn break_off(&mut self, mut rank: Rank, kind: ClusterErrorKind, why: &str) {
        self.links.request(rank.hub, rank.id, Request::Group(ToHub::Break));
        rank.beside_hub.clear();
        rank.fail(kind, why);
    }

    /// Ends a rank whose hub has died, or whose own life is over.
    pub(super) fn lose_hub(&self, mut rank: Rank, why: &str) {
        if self.has_ended {
            rank.decide(Err(self.node.absence()));
            if rank.hub != self.life.id {
                rank.beside_hub.clear();
            }
        } else if !rank.is_seated {
            // The record may have been an older group's.
            rank.decide(Ok(false));
        }
        rank.fail(ClusterErrorKind::Unavailable, why);
    }

    pub(super) fn serve_rank(&mut self, holder: Holder, frame: ToHub) {
        let life = self.life.clone();
        self.with_hubs(|hubs| hubs.receive(holder, frame, || life.roster()));
    }

    /// Makes a change to the hubs, and carries out what follows from it.
    pub(super) fn with_hubs(&mut self, change: impl FnOnce(&mut Hubs)) {
        change(&mut self.hubs);
        for ((life, id), response) in std::mem::take(&mut self.hubs.outbox) {
            self.links.respond(life, id, response);
        }
        while let Some(revision) = self.hubs.ended.pop() {
            self.delete_group_record(revision);
        }
    }

    fn delete_group_record(&self, revision: u64) {
        let node = self.node.clone();
        self.context().spawn(async move { node.store.delete(revision).await });
    }

    pub(super) fn is_in_no_group(&self) -> bool {
        self.hubs.is_empty() && self.ranks().next().is_none()
    }

    fn ranks(&self) -> impl Iterator<Item = &Rank> {
        self.asked.values().filter_map(|asked| match &asked.wait {
            Wait::Rank(rank) => Some(&**rank),
            _ => None,
        })
    }
}
