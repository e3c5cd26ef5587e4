//! One task of a [`Tree`], and lists of them.

use std::ops::Deref;
use std::time::Duration;
use std::{fmt, slice};

use tokio::time::Instant;

use super::lists::Index;
use super::rows::Row;
use super::{Holdup, Tree};
use crate::actor::view::ActorView;
use crate::task::TaskRef;
use crate::task::snapshot::{self, Protection};
use crate::types::{TaskId, TaskState};
use crate::util::OneLine;

/// What a task waits on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// The tasks that it awaits, or that keep an actor from doing what it awaits. A wait may have lost a
    /// `select!` since.
    Tasks,
    /// A slot, which running calls hold.
    Slot,
    /// Its actor, which is starting, restarting or waiting for resources.
    Actor,
    /// Other ranks of its group.
    Group,
    /// The node that its actor is on.
    Node,
    /// A thread to start it.
    Worker,
    /// It is computing, or awaits something that is no task.
    Unknown,
    /// It has ended.
    Nothing,
}

/// A task, as it was when its [`Tree`] was taken.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    tree: &'a Tree,
    index: Index,
}

impl<'a> Node<'a> {
    pub(super) fn new(tree: &'a Tree, index: Index) -> Self {
        Self { tree, index }
    }

    fn row(self) -> &'a Row {
        self.tree.row(self.index)
    }

    fn list(self) -> Option<Index> {
        self.tree.awaited.list_of[self.index as usize]
    }

    /// Its id.
    pub fn id(self) -> TaskId {
        self.row().id
    }

    /// The name that it was given, or else its method's. It is read now, since few are asked for.
    pub fn name(self) -> impl Deref<Target = str> + use<> {
        self.row().task.name()
    }

    /// Its state.
    pub fn state(self) -> TaskState {
        self.row().state
    }

    /// The actor that it waits or runs on.
    pub fn actor(self) -> Option<&'a ActorView> {
        Some(&self.tree.actors[self.row().actor? as usize])
    }

    /// How long ago it was submitted, if it was timed and has not ended.
    pub fn age(self) -> Option<Duration> {
        self.row().age.get()
    }

    /// How long ago it started, likewise.
    pub fn running(self) -> Option<Duration> {
        self.row().running.get()
    }

    /// The earliest deadline that can cancel it, its own or an ancestor's.
    pub fn deadline(self) -> Option<Instant> {
        self.tree.deadlines.get(&self.index).copied()
    }

    /// Whether no cancel from above reaches it.
    pub fn is_shielded(self) -> bool {
        self.row().is_shielded
    }

    /// The task above it.
    pub fn parent(self) -> Option<Self> {
        let parent = self.tree.parents[self.index as usize];
        (parent != self.index).then(|| Self::new(self.tree, parent))
    }

    /// Its place among its parent's children, or among the roots.
    pub fn position(self) -> usize {
        let siblings = self.parent().map_or(self.tree.len(), |parent| parent.index);
        let is_older = |&other: &Index| self.tree.row(other).seniority() < self.row().seniority();
        self.tree.children.get(siblings).partition_point(is_older)
    }

    /// The tasks right below it, oldest first.
    pub fn children(self) -> Nodes<'a> {
        Nodes::new(self.tree, self.tree.children.get(self.index))
    }

    /// How many tasks are below it.
    pub fn descendants(self) -> usize {
        self.tree.descendants[self.index as usize] as usize
    }

    /// What it waits on.
    pub fn wait(self) -> Wait {
        self.row().wait
    }

    /// In words, what a [`Wait::Group`] is for, such as "rank 5 to join barrier".
    pub fn purpose(self) -> Option<&'a str> {
        self.tree.awaited.purposes.get(&self.list()?).map(String::as_str)
    }

    /// The tasks behind its [wait](Self::wait), oldest first.
    pub fn waits_on(self) -> Nodes<'a> {
        Nodes::new(self.tree, self.list().map_or(&[], |list| self.tree.awaited.lists.get(list)))
    }

    /// How many other tasks [wait on](Self::waits_on) it, directly or through others.
    pub fn holds_up(self) -> usize {
        self.tree.chains.total(self.index).map_or(0, |total| total - 1)
    }

    /// Where its waiting ends. If that is in several places, this is the one that holds up the most.
    pub fn held_up_by(self) -> Option<Holdup<'a>> {
        self.list()?;
        Some(Holdup::new(self.tree, self.tree.chains.end_of(self.index)?))
    }

    /// Whether its waiting ends in several places.
    pub fn has_several_holdups(self) -> bool {
        self.tree.chains.has_several_ends(self.index)
    }

    /// Whether it is one of the tasks of its holdup's circle, and not merely behind that.
    pub fn is_in_circle(self) -> bool {
        self.list().is_some() && self.tree.chains.is_end(self.index)
    }

    /// Whether a cancel has reached it by now.
    pub fn was_cancelled(self) -> bool {
        self.row().task.load().was_cancelled()
    }

    /// What would keep it running through a cancel that came now.
    pub fn protection(self) -> Option<Protection> {
        snapshot::protection(&self.row().task)
    }

    /// A reference to cancel it by, unless it has ended and left the tree since.
    pub fn task_ref(self) -> Option<TaskRef> {
        TaskRef::if_in_tree(&self.row().task)
    }
}

impl fmt::Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (task {})", OneLine(&*self.name()), self.id())
    }
}

impl fmt::Debug for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Tasks of a [`Tree`]. Skipping any number of them takes constant time.
#[derive(Clone, Debug)]
pub struct Nodes<'a> {
    tree: &'a Tree,
    indexes: slice::Iter<'a, Index>,
}

impl<'a> Nodes<'a> {
    pub(super) fn new(tree: &'a Tree, indexes: &'a [Index]) -> Self {
        Self { tree, indexes: indexes.iter() }
    }
}

impl<'a> Iterator for Nodes<'a> {
    type Item = Node<'a>;

    fn next(&mut self) -> Option<Node<'a>> {
        self.indexes.next().map(|&index| Node::new(self.tree, index))
    }

    fn nth(&mut self, n: usize) -> Option<Node<'a>> {
        self.indexes.nth(n).map(|&index| Node::new(self.tree, index))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.indexes.size_hint()
    }
}

impl ExactSizeIterator for Nodes<'_> {}
