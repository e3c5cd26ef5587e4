//! A snapshot of the live tasks, indexed so that any page of it is quick to reach.
//!
//! Tasks are read one at a time while the program runs on, so it is not of a single instant. Each
//! becomes one of the [`rows`], and refers to others by their index. [`awaited`] adds what each waits
//! on, and [`chains`] where that waiting ends. In the graph that `chains` gets, the rows are the first
//! vertices and the lists of `awaited` the rest: a row leads to its list, and a list to its rows.

mod awaited;
mod chains;
mod holdup;
mod lists;
mod node;
mod rows;

use std::collections::HashMap;
use std::fmt;

use tokio::time::Instant;

use self::awaited::Awaited;
use self::chains::Chains;
pub use self::holdup::{Holdup, HoldupKind};
use self::lists::{Index, Lists, index};
pub use self::node::{Node, Nodes, Wait};
use self::rows::{Row, Rows};
use super::Inspector;
use crate::actor::view::{ActorView, views};
use crate::types::TaskId;

/// The live tasks, and the ended ones that still stand above them. It keeps no actor alive.
pub struct Tree {
    taken: Instant,
    actors: Vec<ActorView>,
    rows: Rows,
    live: usize,
    /// By row. A root is its own parent.
    parents: Vec<Index>,
    /// By row, and then the roots.
    children: Lists,
    /// By row.
    descendants: Vec<Index>,
    /// The earliest that can cancel each row that has one.
    deadlines: HashMap<Index, Instant>,
    awaited: Awaited,
    /// For each list of `awaited` that is empty, the oldest row that waits on it.
    first_waiters: HashMap<Index, Index>,
    chains: Chains,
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
        Some(Node::new(self, self.rows.find(id)?))
    }

    /// All its tasks, in no order.
    pub fn nodes(&self) -> impl ExactSizeIterator<Item = Node<'_>> {
        (0..self.len()).map(|row| Node::new(self, row))
    }

    /// The tasks that have no parent, oldest first.
    pub fn roots(&self) -> Nodes<'_> {
        Nodes::new(self, self.children.get(self.len()))
    }

    /// The actors that had not ended, oldest first.
    pub fn actors(&self) -> &[ActorView] {
        &self.actors
    }

    /// All that tasks wait for in the end, in no order.
    pub fn holdups(&self) -> impl Iterator<Item = Holdup<'_>> {
        self.chains.ends().map(|end| Holdup::new(self, end)).filter(|it| it.holds_up() > 0)
    }

    pub(super) fn read(inspector: &Inspector) -> Self {
        let (runtime, mailboxes) = (inspector.runtime(), inspector.mailboxes());
        let (taken, actors) = (inspector.now(), views(&mailboxes));
        let (mut rows, parents) = Rows::read(runtime, &mailboxes, taken);
        let awaited = Awaited::read(runtime, &mut rows, &parents, &actors);
        let (len, row) = (index(rows.all.len()), |row: Index| &rows.all[row as usize]);

        let below =
            parents.iter().zip(0..).map(|(&it, row)| (if it == row { len } else { it }, row));
        let mut children = Lists::group(rows.all.len() + 1, below);
        children.sort_each(|child| row(child).seniority());

        let waits = (0..).zip(&awaited.list_of).filter_map(|(row, &list)| Some((row, list?)));
        let mut first_waiters = HashMap::new();
        for (waiter, list) in waits.clone().filter(|&(_, it)| awaited.lists.get(it).is_empty()) {
            let first = first_waiters.entry(list).or_insert(waiter);
            *first = std::cmp::min_by_key(*first, waiter, |&it| row(it).seniority());
        }
        // A list of one row needs no vertex, unless that row waits for itself.
        let vertex = |list| match *awaited.lists.get(list) {
            [only] if awaited.list_of[only as usize] != Some(list) => only,
            _ => len + list,
        };
        let members = awaited.lists.pairs().map(|(list, row)| (vertex(list), row));
        let edges = waits.map(|(row, list)| (row, vertex(list)));
        let edges = edges.chain(members.filter(|&(list, _)| list >= len));
        let age = |vertex: Index| rows.all.get(vertex as usize).map_or(0, |row| row.age.0);
        let chains = Chains::new(((len + awaited.lists.len()) as usize, len), edges, age);

        let live = rows.all.iter().filter(|row| row.wait != Wait::Nothing).count();
        let (descendants, deadlines) = (vec![0; rows.all.len()], HashMap::new());
        let mut tree = Self {
            taken,
            actors,
            rows,
            live,
            parents,
            children,
            descendants,
            deadlines,
            awaited,
            first_waiters,
            chains,
        };
        tree.sum_up();
        tree
    }

    /// Passes deadlines down the tree, and counts of descendants up.
    fn sum_up(&mut self) {
        let own = self.rows.deadlines.iter();
        self.deadlines = own.filter_map(|&(id, at)| Some((self.rows.find(id)?, at))).collect();
        let (mut order, mut visited) = (self.children.get(self.len()).to_vec(), 0);
        while let Some(&parent) = order.get(visited) {
            visited += 1;
            let children = self.children.get(parent);
            order.extend(children);
            let Some(&inherited) = children.first().and_then(|_| self.deadlines.get(&parent))
            else {
                continue;
            };
            for &child in children.iter().filter(|&&it| !self.rows.all[it as usize].is_shielded) {
                let deadline = self.deadlines.entry(child).or_insert(inherited);
                *deadline = inherited.min(*deadline);
            }
        }
        for row in order.into_iter().rev() {
            let parent = self.parents[row as usize];
            if parent != row {
                self.descendants[parent as usize] += 1 + self.descendants[row as usize];
            }
        }
    }

    fn len(&self) -> Index {
        index(self.rows.all.len())
    }

    fn row(&self, row: Index) -> &Row {
        &self.rows.all[row as usize]
    }
}

impl fmt::Debug for Tree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tree").field("live", &self.live).finish_non_exhaustive()
    }
}
