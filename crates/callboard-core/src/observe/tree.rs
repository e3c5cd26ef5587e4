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

use super::{Inspector, Node, Nodes, Wait};
use crate::actor::Mailbox;
use crate::actor::view::{ActorView, view};
use crate::task::snapshot::{self, TaskSnapshot};
use crate::task::waits::{self, NodeKey, Waits};
use crate::task::{RawTask, Spawns};
use crate::types::{ActorId, Name, TaskId, TaskState};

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
    pub(super) task: RawTask,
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
    task: RawTask,
    actor: Option<ActorId>,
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
        let rows = read_rows(&found);
        let mut tree = Self {
            taken: inspector.now(),
            actors: mailboxes.iter().map(|actor| view(actor)).collect(),
            lists: (0..rows.len()).collect(),
            roots: 0..0,
            live: rows.iter().filter(|row| row.wait != Wait::Nothing).count(),
            rows,
        };
        tree.link_children();
        tree.sum_up();
        tree.link_waits();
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

    /// Reads the wait graph. All the tasks that wait for one thing share one list.
    fn link_waits(&mut self) {
        let (mut waits, mut lists) = (Waits::default(), HashMap::<NodeKey, Range<usize>>::new());
        for index in 0..self.rows.len() {
            let (task, wait) =
                (waits::Node::Task(self.rows[index].task.clone()), self.rows[index].wait);
            let wait = match wait {
                Wait::Worker => Wait::Slot,
                Wait::Unknown => Wait::Tasks,
                _ => continue,
            };
            let needed = waits.needs(&task).nodes;
            let key = if let [only] = &needed[..] { Some(only.key()) } else { None };
            // A queued call that is in the way stands for what it waits for itself.
            let key = key.filter(|_| wait == Wait::Slot || needed[0].task().is_none());
            let list = key.and_then(|key| lists.get(&key).cloned()).unwrap_or_else(|| {
                let tasks = tasks_behind(&mut waits, needed, wait == Wait::Slot);
                let rows = tasks.iter().filter_map(|task| Some(((), self.index(task.id())?)));
                self.group(rows.collect()).pop().map_or(0..0, |((), list)| list)
            });
            lists.extend(key.map(|key| (key, list.clone())));
            if !list.is_empty() {
                (self.rows[index].wait, self.rows[index].waits_on) = (wait, list);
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

/// The tasks that `nodes` are, or that they lead to in a few steps.
fn tasks_behind(waits: &mut Waits, mut nodes: Vec<waits::Node>, past_queued: bool) -> Vec<RawTask> {
    const STEPS: usize = 5;
    let mut tasks = Vec::new();
    for _ in 0..STEPS {
        let mut next = Vec::new();
        for node in nodes {
            let is_passed = |task: &RawTask| past_queued && !task.load().has_started();
            let needed = if node.task().is_none_or(is_passed) {
                waits.needs(&node).nodes
            } else {
                Vec::new()
            };
            tasks.extend(node.task().filter(|_| needed.is_empty()).cloned());
            next.extend(needed);
        }
        nodes = next;
    }
    tasks
}

/// The live tasks, by id.
fn find(inspector: &Inspector, mailboxes: &[Arc<Mailbox>]) -> Vec<Found> {
    let free = Spawns::list(inspector.runtime()).into_iter().map(|task| (task, None));
    let calls = mailboxes
        .iter()
        .flat_map(|actor| actor.calls().into_iter().map(|call| (call, Some(actor.id()))));
    let live = free.chain(calls).filter(|(task, _)| !task.has_ended());
    let mut found: Vec<_> =
        live.map(|(task, actor)| Found { id: task.id(), task, actor }).collect();
    // A call that moved from a pool to a member meanwhile counts as the member's.
    found.sort_unstable_by_key(|it| (it.id, Reverse(it.actor)));
    found.dedup_by_key(|it| it.id);
    found
}

/// The rows of `found` and of their ancestors.
fn read_rows(found: &[Found]) -> Vec<Row> {
    let is_found = |id: TaskId| found.binary_search_by_key(&id, |it| it.id).is_ok();
    let mut rows = Vec::with_capacity(found.len());
    let mut read = |task: &RawTask, actor| {
        let snapshot = snapshot::take(task);
        let parent = snapshot.parent.clone();
        rows.push(Row::new(task.clone(), actor, snapshot));
        parent
    };
    let mut ancestors = HashSet::new();
    for Found { task, actor, .. } in found {
        let mut next = read(task, *actor);
        while let Some(parent) = next.filter(|it| !is_found(it.id()) && ancestors.insert(it.id())) {
            next = read(parent.raw(), Mailbox::of(parent.raw()).map(|actor| actor.id()));
        }
    }
    rows.sort_unstable_by_key(|row| row.id);
    rows
}

impl Row {
    fn new(task: RawTask, actor: Option<ActorId>, snapshot: TaskSnapshot) -> Self {
        let TaskSnapshot { name, parent, submitted, started, deadline } = snapshot;
        let state = task.public_state();
        let wait = match state {
            TaskState::Queued => Wait::Worker,
            TaskState::WaitingForActor => Wait::Actor,
            TaskState::WaitingForArgs | TaskState::Running | TaskState::Cancelling => Wait::Unknown,
            TaskState::Finished | TaskState::Failed | TaskState::Cancelled => Wait::Nothing,
        };
        Self {
            id: task.id(),
            shielded: task.load().is_shielded(),
            task,
            name,
            state,
            actor,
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
