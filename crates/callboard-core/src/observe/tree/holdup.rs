//! The far end of a chain of waiting.

use std::collections::HashMap;
use std::fmt;

use super::lists::Index;
use super::rows::Row;
use super::{Node, Tree, Wait};
use crate::task::snapshot::was_probed;

/// Something that tasks wait for, and that waits for no task outside itself.
#[derive(Clone, Copy)]
pub struct Holdup<'a> {
    tree: &'a Tree,
    vertices: &'a [Index],
}

/// What a [`Holdup`] is, and so what its [task](Holdup::task) is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldupKind {
    /// One task.
    Task,
    /// Tasks that wait for nothing but each other. The task is the oldest of them.
    Deadlock,
    /// Likewise, but one may be in a `select!`: the deadlock detector has examined them and let them be,
    /// or cannot, since one waits in a group.
    Circle,
    /// Something that is no task: an actor's start, another node, or ranks that no task is known to
    /// hold. The task is the oldest that waits for it, and its [wait](Node::wait) says which.
    Wait,
}

impl<'a> Holdup<'a> {
    pub(super) fn new(tree: &'a Tree, vertices: &'a [Index]) -> Self {
        Self { tree, vertices }
    }

    /// What it is.
    pub fn kind(self) -> HoldupKind {
        let may_end = |row: &Row| row.wait == Wait::Group || was_probed(&row.task);
        match *self.vertices {
            [only] if only < self.tree.len() => HoldupKind::Task,
            [_] => HoldupKind::Wait,
            _ if self.rows().map(|row| self.tree.row(row)).any(may_end) => HoldupKind::Circle,
            _ => HoldupKind::Deadlock,
        }
    }

    /// The task that stands for it.
    pub fn task(self) -> Node<'a> {
        let Self { tree, vertices } = self;
        let oldest = self.rows().min_by_key(|&row| tree.row(row).seniority());
        Node::new(tree, oldest.unwrap_or_else(|| tree.first_waiters[&(vertices[0] - tree.len())]))
    }

    /// How many tasks wait for it, directly or through others. Those of a circle count too.
    pub fn holds_up(self) -> usize {
        let total = self.tree.chains.total(self.vertices[0]).unwrap_or_default();
        total - usize::from(self.kind() == HoldupKind::Task)
    }

    /// Tasks of it of which each waits on the next, and the last on the first, if it has any.
    pub fn circle(self) -> Vec<Node<'a>> {
        let (mut path, mut places) = (Vec::new(), HashMap::new());
        let mut next = Some(self.task()).filter(|_| self.vertices.len() > 1);
        while let Some(task) = next {
            if let Some(first) = places.insert(task.id(), path.len()) {
                return path.split_off(first);
            }
            path.push(task);
            next = task.waits_on().next();
        }
        path
    }

    fn rows(self) -> impl Iterator<Item = Index> {
        self.vertices.iter().copied().filter(move |&vertex| vertex < self.tree.len())
    }
}

impl fmt::Debug for Holdup<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Holdup").field(&self.kind()).field(&self.task()).finish()
    }
}
