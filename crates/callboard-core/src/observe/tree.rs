//! A snapshot of the live tasks, indexed so that any page of it is quick to reach.
//!
//! Tasks are read one at a time while the program runs on, so it is not of a single instant. Each
//! is a row in one list, and every relation between rows is a range in a second.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::iter::{once, successors};
use std::ops::Range;
use std::sync::Arc;

use tokio::time::Instant;

use super::{ActorView, Inspector, Node, Nodes, Wait};
use crate::actor::{ActorId, Mailbox, Place};
use crate::task::{Glimpse, Name, Record, TaskId, TaskState};

/// The live tasks, and the ended ones that still stand above them. It keeps no actor alive.
pub struct Tree {
    taken: Instant,
    pub(super) actors: Vec<ActorView>,
    /// By id.
    pub(super) rows: Vec<Row>,
    /// Indexes of rows. It begins with all of them.
    lists: Vec<usize>,
    roots: Range<usize>,
    live: usize,
}

pub(super) struct Row {
    pub(super) task: Record,
    pub(super) id: TaskId,
    pub(super) name: Name,
    pub(super) state: TaskState,
    pub(super) actor: Option<ActorId>,
    pub(super) shielded: bool,
    pub(super) submitted: Option<Instant>,
    pub(super) started: Option<Instant>,
    pub(super) deadline: Option<Instant>,
    pub(super) parent: Option<TaskId>,
    pub(super) children: Range<usize>,
    pub(super) descendants: usize,
    pub(super) wait: Wait,
    pub(super) waits_on: Range<usize>,
    pub(super) holds_up: usize,
}

/// A task as a listing gave it, with the mailbox that it was in.
struct Found {
    id: TaskId,
    task: Record,
    seat: Option<(ActorId, Place)>,
}

impl Tree {
    /// When it was taken.
    pub fn taken(&self) -> Instant {
        self.taken
    }

    /// How many of its tasks had not ended.
    pub fn live(&self) -> usize {
        self.live
    }

    /// The task with this id.
    pub fn get(&self, id: TaskId) -> Option<Node<'_>> {
        Some(Node::new(self, self.index(id)?))
    }

    /// All its tasks, by id.
    pub fn nodes(&self) -> Nodes<'_> {
        self.list(0..self.rows.len())
    }

    /// The tasks that have no parent, oldest first.
    pub fn roots(&self) -> Nodes<'_> {
        self.list(self.roots.clone())
    }

    /// The actors that had not ended, oldest first.
    pub fn actors(&self) -> &[ActorView] {
        &self.actors
    }

    /// The circles in which each task waits on the next and on no other, and the last on the first.
    pub fn circles(&self) -> Vec<Vec<Node<'_>>> {
        let next = |&row: &usize| match self.lists[self.rows[row].waits_on.clone()] {
            [only] => Some(only),
            _ => None,
        };
        // Each row is visited once, and marked with the row that its walk began at.
        let mut walks = vec![None; self.rows.len()];
        let circles = (0..self.rows.len()).filter_map(|start| {
            let mut row = start;
            while walks[row].is_none() {
                walks[row] = Some(start);
                row = next(&row)?;
            }
            let rest = successors(next(&row), next).take_while(|&other| other != row);
            let circle = once(row).chain(rest).map(|row| Node::new(self, row));
            (walks[row] == Some(start)).then(|| circle.collect())
        });
        circles.collect()
    }

    pub(super) fn list(&self, range: Range<usize>) -> Nodes<'_> {
        Nodes::new(self, &self.lists[range])
    }

    fn index(&self, id: TaskId) -> Option<usize> {
        self.rows.binary_search_by_key(&id.number(), |row| row.id.number()).ok()
    }

    pub(super) fn read(inspector: &Inspector) -> Self {
        let mailboxes = inspector.mailboxes();
        let found = find(inspector, &mailboxes);
        let (rows, awaits) = read_rows(&found);
        let mut tree = Self {
            taken: inspector.now(),
            actors: mailboxes.iter().map(|actor| actor.view()).collect(),
            lists: (0..rows.len()).collect(),
            roots: 0..0,
            live: rows.iter().filter(|row| row.wait != Wait::Nothing).count(),
            rows,
        };
        tree.link_children();
        tree.sum_up();
        tree.link_awaits(&awaits);
        tree.link_slots(&found);
        tree.count_waiters();
        tree
    }

    /// Stores a list of rows for each key, oldest first. Those that have no age go first, by id.
    fn group<K: Copy + Ord>(&mut self, mut pairs: Vec<(K, usize)>) -> Vec<(K, Range<usize>)> {
        pairs.sort_unstable_by_key(|&(key, row)| (key, self.rows[row].submitted, row));
        pairs.dedup();
        let groups = pairs.chunk_by(|a, b| a.0 == b.0).map(|group| {
            let start = self.lists.len();
            self.lists.extend(group.iter().map(|&(_, row)| row));
            (group[0].0, start..self.lists.len())
        });
        groups.collect()
    }

    fn link_children(&mut self) {
        let parents = self.rows.iter().map(|row| self.index(row.parent?));
        for (parent, children) in self.group(parents.zip(0..).collect()) {
            match parent {
                Some(parent) => self.rows[parent].children = children,
                None => self.roots = children,
            }
        }
    }

    /// Passes deadlines down the tree, and counts of descendants up.
    fn sum_up(&mut self) {
        let mut order = self.lists[self.roots.clone()].to_vec();
        let mut visited = 0;
        while let Some(&parent) = order.get(visited) {
            visited += 1;
            let inherited = self.rows[parent].deadline;
            for &child in &self.lists[self.rows[parent].children.clone()] {
                let row = &mut self.rows[child];
                let inherited = inherited.filter(|_| !row.shielded);
                row.deadline = row.deadline.into_iter().chain(inherited).min();
                order.push(child);
            }
        }
        for parent in order.into_iter().rev() {
            let children = &self.lists[self.rows[parent].children.clone()];
            self.rows[parent].descendants =
                children.iter().map(|&child| 1 + self.rows[child].descendants).sum();
        }
    }

    fn link_awaits(&mut self, awaits: &[(TaskId, TaskId)]) {
        let pairs = awaits.iter().filter_map(|&(by, task)| self.index(by).zip(self.index(task)));
        for (by, tasks) in self.group(pairs.collect()) {
            let row = &mut self.rows[by];
            // A handle may outlive the task, or the attempt, that polled it.
            if row.wait == Wait::Unknown {
                (row.wait, row.waits_on) = (Wait::Tasks, tasks);
            }
        }
    }

    /// All the calls that wait for one lane share one list of those that hold it.
    fn link_slots(&mut self, found: &[Found]) {
        let (mut holders, mut held) = (Vec::new(), Vec::new());
        for Found { id, task, seat } in found {
            let Some(((actor, place), row)) = seat.zip(self.index(*id)) else { continue };
            match place {
                Place::Holds(lane) => {
                    // A pool's call holds up the pool as well as the member.
                    let home = Mailbox::of(task).map_or(actor, |home| home.id);
                    let keys = [(actor, lane), (actor, None), (home, lane), (home, None)];
                    holders.extend(keys.map(|key| (key, row)));
                }
                Place::Behind(lane) => held.push((actor, lane, row)),
                Place::Ready => {}
            }
        }
        let holders: HashMap<_, _> = self.group(holders).into_iter().collect();
        for (actor, lane, row) in held {
            let row = &mut self.rows[row];
            let calls = holders.get(&(actor, lane)).or_else(|| holders.get(&(actor, None)));
            if let Some(calls) = calls.filter(|_| row.wait == Wait::Worker) {
                (row.wait, row.waits_on) = (Wait::Slot, calls.clone());
            }
        }
    }

    /// A list that many tasks share is gone through once.
    fn count_waiters(&mut self) {
        let mut lists: Vec<_> = self.rows.iter().map(|row| row.waits_on.clone()).collect();
        lists.retain(|list| !list.is_empty());
        lists.sort_unstable_by_key(|list| list.start);
        for waiters in lists.chunk_by(PartialEq::eq) {
            for &row in &self.lists[waiters[0].clone()] {
                self.rows[row].holds_up += waiters.len();
            }
        }
    }
}

/// The live tasks, by id.
fn find(inspector: &Inspector, mailboxes: &[Arc<Mailbox>]) -> Vec<Found> {
    let free = inspector.host().tasks.to_vec().into_iter().map(|task| (task, None));
    let calls = (mailboxes.iter())
        .flat_map(|actor| actor.places().map(|(call, place)| (call, Some((actor.id, place)))));
    let live = free.chain(calls).filter(|(task, _)| !task.has_ended());
    let mut found: Vec<_> = live.map(|(task, seat)| Found { id: task.id, task, seat }).collect();
    // A call that moved from a pool to a member meanwhile counts as the member's.
    found.sort_unstable_by_key(|it| (it.id.number(), Reverse(it.seat.map(|(actor, _)| actor))));
    found.dedup_by_key(|it| it.id);
    found
}

/// The rows of `found` and of their ancestors, and pairs of a task and one that it awaits.
fn read_rows(found: &[Found]) -> (Vec<Row>, Vec<(TaskId, TaskId)>) {
    let is_found =
        |id: TaskId| found.binary_search_by_key(&id.number(), |it| it.id.number()).is_ok();
    let (mut rows, mut awaits) = (Vec::with_capacity(found.len()), Vec::new());
    let mut read = |task: &Record, actor| {
        let glimpse = task.glimpse(|by| awaits.push((by, task.id)));
        let parent = glimpse.parent.clone();
        rows.push(Row::new(task.clone(), actor, glimpse));
        parent
    };
    let mut ancestors = HashSet::new();
    for Found { task, seat, .. } in found {
        let mut next = read(task, seat.map(|(actor, _)| actor));
        while let Some(parent) = next.filter(|it| !is_found(it.id()) && ancestors.insert(it.id())) {
            next = read(parent.record(), Mailbox::of(parent.record()).map(|actor| actor.id));
        }
    }
    rows.sort_unstable_by_key(|row| row.id.number());
    (rows, awaits)
}

impl Row {
    fn new(task: Record, actor: Option<ActorId>, glimpse: Glimpse) -> Self {
        let Glimpse { name, parent, shielded, submitted, started, deadline } = glimpse;
        let state = task.public_state();
        let wait = match state {
            TaskState::Queued => Wait::Worker,
            TaskState::WaitingForActor => Wait::Actor,
            TaskState::WaitingForArgs | TaskState::Running | TaskState::Cancelling => Wait::Unknown,
            TaskState::Finished | TaskState::Failed | TaskState::Cancelled => Wait::Nothing,
        };
        Self {
            id: task.id,
            task,
            name,
            state,
            actor,
            shielded,
            submitted,
            started,
            deadline,
            parent: parent.map(|parent| parent.id()),
            children: 0..0,
            descendants: 0,
            wait,
            waits_on: 0..0,
            holds_up: 0,
        }
    }
}

impl fmt::Debug for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tree").field("live", &self.live).finish_non_exhaustive()
    }
}
