//! Finding the tasks that can never go on, and the circles among them.

use std::collections::{HashMap, VecDeque};
use std::iter::successors;

use tokio::time::Instant;

use super::{Node, Waits};
use crate::task::{RawTask, limits};

/// The part of the wait graph that some nodes lead to.
pub(super) struct Graph {
    vertices: Vec<Vertex>,
    /// The first deadline that a task was taken to end by. If it outlives that, it may be stuck.
    deadline: Option<Instant>,
}

struct Vertex {
    node: Node,
    waits_for: Vec<usize>,
    waiters: Vec<usize>,
    /// How many more of those are stuck than it takes. It is stuck while this is not negative.
    surplus: isize,
}

impl Graph {
    pub(super) fn explore(waits: &mut Waits, seeds: Vec<Node>) -> Self {
        let mut graph = Self { vertices: Vec::new(), deadline: None };
        let mut indexes = HashMap::new();
        let mut index_of = |vertices: &mut Vec<Vertex>, node: Node| {
            *indexes.entry(node.key()).or_insert_with(|| {
                vertices.push(Vertex {
                    node,
                    waits_for: Vec::new(),
                    waiters: Vec::new(),
                    surplus: -1,
                });
                vertices.len() - 1
            })
        };
        for seed in seeds {
            index_of(&mut graph.vertices, seed);
        }
        let mut next = 0;
        while let Some(node) = graph.vertices.get(next).map(|vertex| vertex.node.clone()) {
            // One that has been cancelled may be stuck in a cleanup or a shield all the same.
            let can_expire = |task: &&RawTask| !task.load().has_met_cancel();
            if let Some(deadline) = node.task().filter(can_expire).and_then(limits::deadline) {
                graph.deadline = Some(graph.deadline.map_or(deadline, |it| it.min(deadline)));
            } else {
                let needs = waits.needs(&node);
                let surplus = needs.nodes.len().cast_signed() - needs.stuck_at.cast_signed();
                graph.vertices[next].surplus = surplus;
                for needed in needs.nodes {
                    let other = index_of(&mut graph.vertices, needed);
                    graph.vertices[next].waits_for.push(other);
                    graph.vertices[other].waiters.push(next);
                }
            }
            next += 1;
        }
        graph.free((0..graph.len()).filter(|&index| !graph.is_stuck(index)).collect());
        graph
    }

    /// Notes that a task is not stuck after all.
    pub(super) fn release(&mut self, index: usize) {
        if self.is_stuck(index) {
            self.vertices[index].surplus = -1;
            self.free(vec![index]);
        }
    }

    /// Notes that a task may go on as soon as any one of its waits is over.
    pub(super) fn needs_only_one(&mut self, index: usize) {
        if self.vertices[index].waits_for.iter().all(|&it| self.is_stuck(it)) {
            self.vertices[index].surplus = self.vertices[index].surplus.min(0);
        } else {
            self.release(index);
        }
    }

    /// Frees all that were stuck only because of those that are `freed`.
    fn free(&mut self, mut freed: Vec<usize>) {
        while let Some(index) = freed.pop() {
            for waiter in std::mem::take(&mut self.vertices[index].waiters) {
                self.vertices[waiter].surplus -= 1;
                freed.extend((self.vertices[waiter].surplus == -1).then_some(waiter));
            }
        }
    }

    fn is_stuck(&self, index: usize) -> bool {
        self.vertices[index].surplus >= 0
    }

    pub(super) fn len(&self) -> usize {
        self.vertices.len()
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// The tasks that can never go on, each with its index.
    pub(super) fn stuck(&self) -> Vec<(usize, RawTask)> {
        let stuck = (0..self.vertices.len()).filter(|&index| self.is_stuck(index));
        stuck.filter_map(|index| Some((index, self.vertices[index].node.task()?.clone()))).collect()
    }

    /// The tasks of the shortest circle through `start`, beginning with it.
    pub(super) fn circle_from(&self, start: usize) -> Option<Vec<&RawTask>> {
        let mut came_from = HashMap::new();
        let mut frontier = VecDeque::from_iter(self.is_stuck(start).then_some(start));
        while let Some(index) = frontier.pop_front() {
            for &next in self.vertices[index].waits_for.iter().filter(|&&it| self.is_stuck(it)) {
                if next == start {
                    let back = successors(Some(index), |index| came_from.get(index).copied());
                    let mut circle: Vec<_> =
                        back.filter_map(|it| self.vertices[it].node.task()).collect();
                    circle.reverse();
                    return Some(circle);
                }
                came_from.entry(next).or_insert_with(|| {
                    frontier.push_back(next);
                    index
                });
            }
        }
        None
    }
}
