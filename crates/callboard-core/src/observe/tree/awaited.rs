//! Reading the [wait graph](crate::task::waits): for each row, the list of rows that it waits on.
//!
//! All the tasks that wait for one thing share one list, so a long queue behind many running calls
//! takes the sum of the two in time, and not the product.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::lists::{Index, Lists, index};
use super::rows::{Row, Rows};
use crate::actor::view::ActorView;
use crate::observe::Wait;
use crate::runtime::RuntimeContext;
use crate::task::waits::foreign::{self, Foreign};
use crate::task::waits::{self, Node, NodeKey, Waits};
use crate::util::sharded::CHUNK;

pub(super) struct Awaited {
    /// One that is empty stands for something that is no task, such as an actor's start.
    pub(super) lists: Lists,
    /// By row.
    pub(super) list_of: Vec<Option<Index>>,
    /// In words, what a list is awaited for, if it is by a [`Wait::Group`].
    pub(super) purposes: HashMap<Index, String>,
}

/// One of the things that a row waits on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Row(Index),
    List(Index),
}

struct Reader<'a> {
    rows: &'a mut Rows,
    awaited: Awaited,
    waits: Waits,
    /// The node is kept, so that its address is not used again.
    shared: HashMap<(NodeKey, bool), (Index, Node)>,
}

impl Awaited {
    /// Also settles each row's [`Wait`].
    pub(super) fn read(
        runtime: &Arc<RuntimeContext>,
        rows: &mut Rows,
        parents: &[Index],
        actors: &[ActorView],
    ) -> Self {
        let mut runtimes = vec![runtime.clone()];
        for other in rows.ancestors().iter().filter_map(|row| row.task.body().runtime()) {
            if !runtimes.iter().any(|known| Arc::ptr_eq(known, other)) {
                runtimes.push(other.clone());
            }
        }
        let list_of = vec![None; rows.all.len()];
        let awaited = Self { lists: Lists::new(), list_of, purposes: HashMap::new() };
        let mut reader = Reader { rows, awaited, waits: Waits::default(), shared: HashMap::new() };

        let children = (0..).zip(&reader.rows.all).zip(parents);
        let mut parts: Vec<_> = children
            .filter(|&((child, row), &parent)| row.is_awaited_by_parent && parent != child)
            .map(|((child, _), &parent)| (parent, Part::Row(child)))
            .collect();
        for runtime in &runtimes {
            reader.add_reported(runtime, &mut parts);
            reader.add_foreign(runtime, &mut parts);
        }
        reader.link_running(parts);
        reader.link_calls(actors);
        reader.awaited
    }
}

impl Reader<'_> {
    fn add_reported(&mut self, runtime: &RuntimeContext, parts: &mut Vec<(Index, Part)>) {
        for (by, on) in waits::reported_in(runtime) {
            let Some(row) = self.rows.find(by) else { continue };
            let part = match self.live_row(&on) {
                Some(other) => Part::Row(other),
                None => Part::List(self.list_for(on, false)),
            };
            parts.push((row, part));
        }
    }

    fn add_foreign(&mut self, runtime: &RuntimeContext, parts: &mut Vec<(Index, Part)>) {
        // All are copied before any is asked, so none is seen to wait for what had already happened.
        let all = foreign::reported_in(runtime).into_iter();
        let mut all: Vec<(_, Index, Arc<dyn Foreign>)> =
            all.filter_map(|(by, on)| Some((on.key(), self.rows.find(by)?, on))).collect();
        all.sort_unstable_by_key(|&(key, row, _)| (key, row));
        for waiters in all.chunk_by(|a, b| a.0 == b.0) {
            let Some(foreign::Awaited { purpose, tasks }) = waiters[0].2.awaited() else {
                continue;
            };
            let tasks = tasks.iter().filter_map(|task| self.rows.find(task.id()));
            let others = tasks.filter(|row| waiters.binary_search_by_key(row, |it| it.1).is_err());
            let list = self.push(others.collect());
            self.awaited.purposes.insert(list, purpose);
            parts.extend(waiters.iter().map(|&(_, row, _)| (row, Part::List(list))));
        }
    }

    fn link_running(&mut self, mut parts: Vec<(Index, Part)>) {
        let Awaited { lists, purposes, .. } = &self.awaited;
        parts.retain(|&(row, part)| {
            let leads_on = match part {
                Part::Row(_) => true,
                Part::List(list) => !lists.get(list).is_empty() || purposes.contains_key(&list),
            };
            leads_on && self.rows.all[row as usize].wait == Wait::Unknown
        });
        parts.sort();
        parts.dedup();
        for parts in parts.chunk_by(|a, b| a.0 == b.0) {
            let rows = parts.iter().flat_map(|(_, part)| match part {
                Part::Row(row) => std::slice::from_ref(row),
                &Part::List(list) => self.awaited.lists.get(list),
            });
            let list = match *parts {
                [(_, Part::Row(only))] => self.awaited.lists.push([only]),
                [(_, Part::List(first)), ..] if parts.len() == 1 || rows.clone().count() == 0 => {
                    first
                }
                _ => self.push(rows.copied().collect()),
            };
            let is_group = self.awaited.purposes.contains_key(&list);
            self.link(parts[0].0, if is_group { Wait::Group } else { Wait::Tasks }, list);
        }
    }

    /// The waits that are noted nowhere: those of calls that have not started, or run elsewhere.
    fn link_calls(&mut self, actors: &[ActorView]) {
        let (mut by_actor, mut start) = (HashMap::new(), 0);
        while let Some(row) = self.rows.all.get(start) {
            let (place, rest) = (place_of(row, actors), &self.rows.all[start..]);
            let alike = rest.iter().take(CHUNK).take_while(|it| place_of(it, actors) == place);
            let run = index(start)..index(start + alike.count());
            start = run.end as usize;
            let Some((actor, wait, _)) = place else { continue };

            // The rows are in the order of their line. So what holds up both ends of a long run holds
            // up all between, and the mailbox need not be asked for each.
            let ends = [run.start, run.end - 1];
            let ends = (run.len() == CHUNK).then(|| ends.map(|row| self.blockers(row)));
            let shared = ends.filter(|[first, last]| first == last).map(|[first, _]| first);
            for row in run {
                let list = match shared.unwrap_or_else(|| self.blockers(row)) {
                    Some(list) => list,
                    None if wait == Wait::Slot => continue,
                    None => *by_actor.entry(actor).or_insert_with(|| self.awaited.lists.push([])),
                };
                self.link(row, wait, list);
            }
        }
    }

    /// The tasks that keep a call from starting, if any do.
    fn blockers(&mut self, row: Index) -> Option<Index> {
        let list = self.list_for(waits::blocker(&self.rows.all[row as usize].task)?, true);
        (!self.awaited.lists.get(list).is_empty()).then_some(list)
    }

    fn link(&mut self, row: Index, wait: Wait, list: Index) {
        self.rows.all[row as usize].wait = wait;
        self.awaited.list_of[row as usize] = Some(list);
    }

    /// The nearest rows that `node` leads to. With `past_queued`, a queued call that is in the way
    /// stands for what it waits for itself.
    fn list_for(&mut self, node: Node, past_queued: bool) -> Index {
        let key = (node.key(), past_queued);
        if let Some(&(list, _)) = self.shared.get(&key) {
            return list;
        }
        let (mut rows, mut unvisited) = (Vec::new(), vec![node.clone()]);
        let (mut seen, mut held) = (HashSet::new(), Vec::new());
        while let Some(node) = unvisited.pop() {
            let row = self.live_row(&node);
            let is_passed = past_queued && node.task().is_some_and(|it| !it.load().has_started());
            if row.is_some() && !is_passed {
                rows.extend(row);
            } else if seen.insert(node.key()) {
                let needed = self.waits.needs(&node).nodes;
                rows.extend(row.filter(|_| needed.is_empty()));
                unvisited.extend(needed);
                held.push(node);
            }
        }
        let list = self.push(rows);
        self.shared.insert(key, (list, node));
        list
    }

    fn live_row(&self, node: &Node) -> Option<Index> {
        self.rows.find(node.task().filter(|task| !task.has_ended())?.id())
    }

    fn push(&mut self, mut rows: Vec<Index>) -> Index {
        rows.sort_by_key(|&row| self.rows.all[row as usize].seniority());
        rows.dedup();
        self.awaited.lists.push(rows)
    }
}

/// The actor, the wait and the lane of a call that waits on its actor.
fn place_of(row: &Row, actors: &[ActorView]) -> Option<(Index, Wait, Option<usize>)> {
    let actor = row.actor?;
    let wait = match row.wait {
        Wait::Worker | Wait::Unknown if actors[actor as usize].is_remote => Wait::Node,
        Wait::Worker => Wait::Slot,
        Wait::Actor => Wait::Actor,
        _ => return None,
    };
    Some((actor, wait, row.task.body().method()?.lane))
}
