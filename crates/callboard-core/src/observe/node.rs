//! One task of a [`Tree`], and lists of them.

use std::time::Duration;
use std::{fmt, slice};

use tokio::time::Instant;

use super::Tree;
use super::tree::Row;
use crate::actor::view::ActorView;
use crate::task::TaskRef;
use crate::types::{TaskId, TaskState};
use crate::util::OneLine;

/// What a task waits on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wait {
    /// The tasks that it awaits, or that keep an actor from doing what it awaits. A wait may have lost a
    /// `select!` since.
    Tasks,
    /// A slot, which running calls hold.
    Slot,
    /// Its actor, which is starting, restarting or waiting for resources.
    Actor,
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
    row: &'a Row,
}

impl<'a> Node<'a> {
    pub(super) fn new(tree: &'a Tree, index: usize) -> Self {
        Self { tree, row: &tree.rows[index] }
    }

    /// Its id.
    pub fn id(self) -> TaskId {
        self.row.id
    }

    /// The name that it was given, or else its method's.
    pub fn name(self) -> &'a str {
        &self.row.name
    }

    /// Its state.
    pub fn state(self) -> TaskState {
        self.row.state
    }

    /// The actor that it waits or runs on.
    pub fn actor(self) -> Option<&'a ActorView> {
        let actors = &self.tree.actors;
        Some(&actors[actors.binary_search_by_key(&self.row.actor?, |actor| actor.id).ok()?])
    }

    /// How long ago it was submitted, if it was timed and has not ended.
    pub fn age(self) -> Option<Duration> {
        Some(self.tree.taken() - self.row.submitted?)
    }

    /// How long ago it started, likewise.
    pub fn running(self) -> Option<Duration> {
        Some(self.tree.taken() - self.row.started?)
    }

    /// The earliest deadline that can cancel it, its own or an ancestor's.
    pub fn deadline(self) -> Option<Instant> {
        self.row.deadline
    }

    /// Whether no cancel from above reaches it.
    pub fn is_shielded(self) -> bool {
        self.row.shielded
    }

    /// The task above it.
    pub fn parent(self) -> Option<Self> {
        self.tree.get(self.row.parent?)
    }

    /// The tasks right below it, oldest first.
    pub fn children(self) -> Nodes<'a> {
        self.tree.list(self.row.children.clone())
    }

    /// How many tasks are below it.
    pub fn descendants(self) -> usize {
        self.row.descendants
    }

    /// What it waits on.
    pub fn wait(self) -> Wait {
        self.row.wait
    }

    /// The tasks behind [`Wait::Tasks`] or [`Wait::Slot`], oldest first.
    pub fn waits_on(self) -> Nodes<'a> {
        self.tree.list(self.row.waits_on.clone())
    }

    /// How many tasks have it among those that they [wait on](Self::waits_on).
    pub fn holds_up(self) -> usize {
        self.row.holds_up
    }

    /// A reference to cancel it by, unless it has ended and left the tree since.
    pub fn task_ref(self) -> Option<TaskRef> {
        TaskRef::if_in_tree(&self.row.task)
    }
}

impl fmt::Display for Node<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (task {})", OneLine(self.name()), self.id())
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
    indexes: slice::Iter<'a, usize>,
}

impl<'a> Nodes<'a> {
    pub(super) fn new(tree: &'a Tree, indexes: &'a [usize]) -> Self {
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
