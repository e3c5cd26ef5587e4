//! Reading the live tasks, and the ended ones above them.
//!
//! Each task is read as it is listed, while its memory is in the cache and no list is locked.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::lists::{Index, index};
use crate::actor::Mailbox;
use crate::actor::view::visit_calls;
use crate::observe::Wait;
use crate::runtime::RuntimeContext;
use crate::task::snapshot::{self, TaskSnapshot};
use crate::task::{RawTask, Spawns, TaskRef};
use crate::types::{TaskId, TaskState};

/// A time in nanoseconds that may be unknown. Then it is longer than any, since such a task is older
/// than the history.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Age(pub(super) u64);

impl Age {
    fn new(since: Option<Instant>, now: Instant) -> Self {
        let nanos = since.and_then(|since| (now - since).as_nanos().try_into().ok());
        Self(nanos.unwrap_or(u64::MAX))
    }

    pub(super) fn get(self) -> Option<Duration> {
        (self.0 != u64::MAX).then(|| Duration::from_nanos(self.0))
    }
}

pub(super) struct Row {
    pub(super) task: RawTask,
    pub(super) id: TaskId,
    pub(super) state: TaskState,
    pub(super) wait: Wait,
    pub(super) is_shielded: bool,
    pub(super) is_awaited_by_parent: bool,
    /// Among the tree's actors.
    pub(super) actor: Option<Index>,
    pub(super) age: Age,
    pub(super) running: Age,
    /// The parent's id. The task's own, if it has none.
    parent: TaskId,
}

impl Row {
    /// A sort key that puts the oldest first.
    pub(super) fn seniority(&self) -> (Reverse<Age>, TaskId) {
        (Reverse(self.age), self.id)
    }
}

pub(super) struct Rows {
    now: Instant,
    /// In no order. The tasks that were listed come before their ancestors that were not.
    pub(super) all: Vec<Row>,
    /// Those that were listed, by id.
    listed: Vec<(TaskId, Index)>,
    ancestors: HashMap<TaskId, Index>,
    /// Of those that have their own.
    pub(super) deadlines: Vec<(TaskId, Instant)>,
}

impl Rows {
    /// Also gives each row's parent, or itself if it has none.
    pub(super) fn read(
        runtime: &RuntimeContext,
        actors: &[Arc<Mailbox>],
        now: Instant,
    ) -> (Self, Vec<Index>) {
        let (all, listed, ancestors, deadlines) = Default::default();
        let mut rows = Self { now, all, listed, ancestors, deadlines };
        Spawns::visit(runtime, |task| rows.add_if_live(task, None));
        // Reused slots come in any order. Every later sort is then of rows that are nearly in order.
        rows.all.sort_unstable_by_key(Row::seniority);
        for (actor, mailbox) in (0..).zip(actors) {
            visit_calls(mailbox, |call| rows.add_if_live(call, Some(actor)));
        }
        rows.sort();
        let parents = rows.find_parents(actors);
        (rows, parents)
    }

    pub(super) fn find(&self, id: TaskId) -> Option<Index> {
        let at = self.listed.binary_search_by_key(&id, |&(id, _)| id).ok();
        at.map(|at| self.listed[at].1).or_else(|| self.ancestors.get(&id).copied())
    }

    /// The rows that no listing gave: tasks that have ended, or belong to another runtime.
    pub(super) fn ancestors(&self) -> &[Row] {
        &self.all[self.listed.len()..]
    }

    fn add_if_live(&mut self, task: RawTask, actor: Option<Index>) {
        if !task.has_ended() {
            self.add(task, actor);
        }
    }

    fn add(&mut self, task: RawTask, actor: Option<Index>) {
        let (id, state) = (task.id(), task.public_state());
        let TaskSnapshot {
            parent,
            submitted,
            started,
            deadline,
            is_shielded,
            is_awaited_by_parent,
        } = snapshot::take(&task);
        self.deadlines.extend(deadline.map(|at| (id, at)));
        let wait = match state {
            TaskState::Queued => Wait::Worker,
            TaskState::WaitingForActor => Wait::Actor,
            TaskState::WaitingForArgs | TaskState::Running | TaskState::Cancelling => Wait::Unknown,
            TaskState::Finished | TaskState::Failed | TaskState::Cancelled => Wait::Nothing,
        };
        let (age, running) = (Age::new(submitted, self.now), Age::new(started, self.now));
        self.all.push(Row {
            task,
            id,
            state,
            wait,
            is_shielded,
            is_awaited_by_parent,
            actor,
            age,
            running,
            parent: parent.unwrap_or(id),
        });
    }

    /// Fills `listed`. Of a call that moved while it was being listed, the last reading stays.
    fn sort(&mut self) {
        self.listed = self.all.iter().map(|row| row.id).zip(0..).collect();
        self.listed.sort();
        let mut stale = Vec::new();
        self.listed.dedup_by(|later, kept| {
            let is_same = later.0 == kept.0;
            stale.extend(is_same.then(|| std::mem::replace(&mut kept.1, later.1)));
            is_same
        });
        stale.sort_unstable();
        for row in stale.into_iter().rev() {
            self.all.swap_remove(row as usize);
            if let Some(moved) = self.all.get(row as usize) {
                let at = self.listed.partition_point(|&(id, _)| id < moved.id);
                self.listed[at].1 = row;
            }
        }
    }

    /// Adds a row for each parent that has none, and in turn for its parent.
    fn find_parents(&mut self, actors: &[Arc<Mailbox>]) -> Vec<Index> {
        let mut parents = Vec::with_capacity(self.all.len());
        // Counted references, so that no ancestor is spliced out before its own parent is known.
        let (mut held, mut last) = (Vec::<TaskRef>::new(), None);
        while let Some(row) = self.all.get(parents.len()) {
            let (own, wanted) = (index(parents.len()), row.parent);
            let known = match last {
                _ if wanted == row.id => Some(own),
                Some((id, parent)) if id == wanted => Some(parent),
                _ => self.find(wanted).inspect(|&parent| last = Some((wanted, parent))),
            };
            if let Some(parent) = known {
                parents.push(parent);
            } else if let Some(parent) = snapshot::parent(&row.task) {
                let found = self.find(parent.id());
                parents.push(found.unwrap_or_else(|| self.add_ancestor(parent.raw(), actors)));
                held.push(parent);
            } else {
                parents.push(own);
            }
        }
        parents
    }

    fn add_ancestor(&mut self, task: &RawTask, actors: &[Arc<Mailbox>]) -> Index {
        let home = Mailbox::of(task).map(|home| home.id());
        let actor = home.and_then(|id| actors.binary_search_by_key(&id, |it| it.id()).ok());
        let row = index(self.all.len());
        self.ancestors.insert(task.id(), row);
        self.add(task.clone(), actor.map(index));
        row
    }
}
