//! Finding calls that wait for each other in a circle.
//!
//! A task knows who awaits it, so the graph is explored backwards from one mailbox's queued calls.
//! Whatever that does not reach is taken to be making progress. A running task is stuck if any task
//! that it awaits is, and a queued call if enough of the calls that hold its slots are.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::life::Phase;
use super::queue::LaneId;
use super::{ActorId, Mailbox};
use crate::observe::OneLine;
use crate::task::state::{FAILING, SPARED, WATCHED};
use crate::task::{Failure, Record, TaskErrorKind, TaskId};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    Task(TaskId),
    /// The running calls that keep one line of an actor waiting. Going through this node makes the
    /// edges as many as the calls, rather than queued times running.
    Slots(ActorId, LaneId),
}

struct Node {
    task: Option<Record>,
    /// A queued call's place in the order of submission.
    seq: Option<u64>,
    waits_for: Vec<Key>,
    /// It is stuck if this many of those are.
    needs: usize,
}

#[derive(Default)]
pub(super) struct Stuck(HashMap<Key, Node>);

impl Stuck {
    /// The tasks that can never go on, among those that wait on `mailbox`. A waiter has
    /// `patience` to answer a probe, which may be another watchdog's.
    pub(super) fn behind(mailbox: &Arc<Mailbox>, patience: Duration) -> Self {
        let mut graph = Self::default();
        let mut seen = HashSet::from([mailbox.id]);
        let mut unexplored = graph.add_queued(mailbox);
        while let Some(task) = unexplored.pop() {
            for waiter in task.awaited_by(patience) {
                if let Some(home) = Mailbox::of(&waiter).filter(|home| seen.insert(home.id)) {
                    unexplored.extend(graph.add_queued(home));
                }
                let node = graph.0.entry(Key::Task(waiter.id)).or_insert_with(|| {
                    unexplored.push(waiter.clone());
                    Node { task: Some(waiter), seq: None, waits_for: Vec::new(), needs: 1 }
                });
                node.waits_for.push(Key::Task(task.id));
            }
        }
        graph.remove_free();
        graph
    }

    /// Adds the queued calls that somebody may await, and returns them.
    fn add_queued(&mut self, mailbox: &Mailbox) -> Vec<Record> {
        let inner = mailbox.lock();
        let queue = &inner.queue;
        let copy = |lane| {
            queue
                .waiting_in(lane)
                .filter(move |call| lane.is_none() || call.state.load().has(WATCHED))
        };
        let queued: Vec<Record> = queue.lanes().chain([None]).flat_map(copy).cloned().collect();
        let running: Vec<Record> = queue.running().cloned().collect();
        let full: Vec<LaneId> = queue.lanes().filter(|&lane| !queue.has_room(lane)).collect();
        let is_retiring = inner.life.phase() == Phase::Retiring;
        drop(inner);

        let lane_of = |call: &Record| call.body.lane();
        let lasting = |call: &&Record| lane_of(call).is_none() && call.deadline().is_none();
        let barrier = match running.first() {
            // The next state comes only after every running call, and so after their cleanups.
            Some(call) if lane_of(call).is_none() || is_retiring => 0,
            _ => queued.iter().find(lasting).map_or(u64::MAX, |call| call.ticket().seq()),
        };

        let mut added = Vec::new();
        for call in queued.iter().filter(|call| call.state.load().has(WATCHED)) {
            let seq = call.ticket().seq();
            // Behind a call that runs alone, any running call holds it up. Otherwise it takes all
            // those in its full lane.
            let lane = lane_of(call).filter(|_| seq < barrier);
            if lane.is_some() && !full.contains(&lane) {
                continue;
            }
            self.0.entry(Key::Slots(mailbox.id, lane)).or_insert_with(|| {
                let holders = running.iter().filter(|call| lane.is_none() || lane_of(call) == lane);
                let waits_for: Vec<_> = holders.map(|call| Key::Task(call.id)).collect();
                let needs = if lane.is_some() { waits_for.len().max(1) } else { 1 };
                Node { task: None, seq: None, waits_for, needs }
            });
            let waits_for = vec![Key::Slots(mailbox.id, lane)];
            let node = Node { task: Some(call.clone()), seq: Some(seq), waits_for, needs: 1 };
            self.0.insert(Key::Task(call.id), node);
            added.push(call.clone());
        }
        added
    }

    /// Removes all that can still go on, and then all that waited only for those.
    fn remove_free(&mut self) {
        let mut waiters: HashMap<Key, Vec<Key>> = HashMap::new();
        let mut blockers = HashMap::new();
        let mut free = Vec::new();
        for (&key, node) in &self.0 {
            let known = node.waits_for.iter().filter(|other| self.0.contains_key(other));
            let count = known.map(|&other| waiters.entry(other).or_default().push(key)).count();
            blockers.insert(key, count);
            if count < node.needs || node.task.as_ref().is_some_and(will_end) {
                free.push(key);
            }
        }
        while let Some(key) = free.pop() {
            if self.0.remove(&key).is_none() {
                continue;
            }
            for waiter in waiters.remove(&key).unwrap_or_default() {
                let count = blockers.entry(waiter).and_modify(|count| *count -= 1).or_default();
                if self.0.get(&waiter).is_some_and(|node| *count < node.needs) {
                    free.push(waiter);
                }
            }
        }
    }

    pub(super) fn tasks(&self) -> impl Iterator<Item = &Record> {
        self.0.values().filter_map(|node| node.task.as_ref())
    }

    /// Fails the youngest queued call that is in a circle, if all of that circle are `confirmed`.
    ///
    /// The watchdogs of all the actors in a circle choose the same call, so only one call fails.
    pub(super) fn break_circle(&self, confirmed: impl Fn(TaskId) -> bool) -> bool {
        let mut queued: Vec<_> =
            self.0.iter().filter_map(|(&key, node)| Some((node.seq?, key))).collect();
        queued.sort_unstable_by_key(|&(seq, _)| seq);
        let circle = queued.iter().rev().find_map(|&(_, key)| self.circle_from(key));
        let Some(circle) = circle.filter(|circle| circle.iter().all(|task| confirmed(task.id)))
        else {
            return false;
        };
        let path: Vec<_> = circle.iter().chain(&circle[..1]).map(ToString::to_string).collect();
        let detail = format!("each waits for the next: {}", path.join(" -> "));
        tracing::error!(
            "a deadlock was broken by failing its first call, where {}",
            OneLine(&detail)
        );
        circle[0].ticket().home.note_deadlock(&circle);
        circle[0].reject(&Failure::new(TaskErrorKind::Deadlock, detail));
        true
    }

    /// The tasks of the shortest circle through `start`, beginning with it.
    fn circle_from(&self, start: Key) -> Option<Vec<&Record>> {
        let mut came_from = HashMap::new();
        let mut frontier = VecDeque::from([start]);
        while let Some(key) = frontier.pop_front() {
            for &next in self.0[&key].waits_for.iter().filter(|next| self.0.contains_key(next)) {
                if next == start {
                    let back = std::iter::successors(Some(key), |key| came_from.get(key).copied());
                    let mut circle: Vec<_> =
                        back.filter_map(|key| self.0[&key].task.as_ref()).collect();
                    circle.reverse();
                    return Some(circle);
                }
                came_from.entry(next).or_insert_with(|| {
                    frontier.push_back(next);
                    key
                });
            }
        }
        None
    }
}

/// Whether the task ends in any case. One that is cancelled already may be stuck in a cleanup or a
/// shield, where its deadline can do no more.
fn will_end(task: &Record) -> bool {
    task.has_ended() || !task.state.load().any(FAILING | SPARED) && task.deadline().is_some()
}
