//! Whom to start and stop, and when to give up. It is handed the time, and touches no child.

use tokio::time::Instant;

use super::{RestartPolicy, Strategy};
use crate::actor::{Event, Limit, Recent};
use crate::types::ExitReason;

/// Something to do before the next event. A number is a child's place in the order of starting.
#[derive(Debug)]
pub(super) enum Step {
    Start(usize),
    /// Wait for the next event of a child that has started.
    Follow(usize),
    /// Take a child's state down, and keep its calls.
    Suspend(usize),
    /// End a child that is down.
    Dismiss(usize),
    /// Every child has started.
    Ready,
    /// This child went down once too often. Starting them all again may help.
    GiveUp(usize, ExitReason),
    /// This child is needed, and cannot be started again.
    Fail(usize, ExitReason),
    /// No child is left.
    Finish(ExitReason),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Down,
    /// It is starting or running.
    Up,
    Gone,
}

pub(super) struct Policy {
    strategy: Strategy,
    limit: Limit,
    recent: Recent,
    children: Vec<(RestartPolicy, Status)>,
    /// How many children are not gone.
    left: usize,
    /// The child whose start the later ones wait for. None of those is up.
    cursor: usize,
    shutting_down: bool,
}

impl Policy {
    pub(super) fn new(
        strategy: Strategy,
        limit: Limit,
        children: impl Iterator<Item = RestartPolicy>,
    ) -> Self {
        let children: Vec<_> = children.map(|policy| (policy, Status::Down)).collect();
        let (recent, left) = (Recent::default(), children.len());
        Self { strategy, limit, recent, children, left, cursor: 0, shutting_down: false }
    }

    pub(super) fn limit(&self) -> Limit {
        self.limit
    }

    /// Starts the children, all of which are down, with no restart held against them.
    pub(super) fn start(&mut self) -> Vec<Step> {
        self.recent = Recent::default();
        self.start_from(0)
    }

    /// Takes down the children from `first` on, last first. A temporary one does not come back.
    pub(super) fn suspend_from(&mut self, first: usize) -> Vec<Step> {
        let mut steps = Vec::new();
        for child in (first..self.children.len()).rev() {
            if let (policy, status @ Status::Up) = &mut self.children[child] {
                *status = Status::Down;
                steps.push(Step::Suspend(child));
                if *policy == RestartPolicy::Temporary {
                    self.forget(child);
                    steps.push(Step::Dismiss(child));
                }
            }
        }
        steps
    }

    pub(super) fn decide(&mut self, child: usize, event: Event, now: Instant) -> Vec<Step> {
        let (policy, _) = self.children[child];
        match event {
            Event::Started => self.go_past(child, Some(Step::Follow(child))),
            Event::Down(_) if policy == RestartPolicy::Temporary => {
                self.forget(child);
                self.go_past(child, Some(Step::Dismiss(child)))
            }
            Event::Down(reason) => {
                self.children[child].1 = Status::Down;
                if self.recent.allow(self.limit, now) {
                    self.restart(child)
                } else {
                    vec![Step::GiveUp(child, reason)]
                }
            }
            Event::Ended(reason) => {
                self.forget(child);
                self.shutting_down |= reason == ExitReason::Shutdown;
                // A permanent child that has merely stopped is a supervisor with nothing left to do.
                let lost = reason == ExitReason::Killed || reason.is_failure();
                if lost && policy == RestartPolicy::Permanent && !self.shutting_down {
                    return vec![Step::Fail(child, reason)];
                }
                self.go_past(child, None)
            }
        }
    }

    fn restart(&mut self, child: usize) -> Vec<Step> {
        let first = match self.strategy {
            Strategy::OneForOne => return vec![self.start_one(child)],
            Strategy::OneForAll => 0,
            Strategy::RestForOne => child,
        };
        let mut steps = self.suspend_from(first);
        steps.extend(self.start_from(first));
        steps
    }

    /// Takes `step`, and goes on with the children that were waiting for `child`.
    fn go_past(&mut self, child: usize, step: Option<Step>) -> Vec<Step> {
        let mut steps = Vec::from_iter(step);
        if child == self.cursor || self.left == 0 {
            steps.extend(self.start_from(child + 1));
        }
        steps
    }

    fn start_from(&mut self, first: usize) -> Vec<Step> {
        let all = self.children.len();
        let next = (first..all).find(|&child| self.children[child].1 != Status::Gone);
        self.cursor = next.unwrap_or(all);
        match (next, self.left, self.shutting_down) {
            (Some(child), ..) => vec![self.start_one(child)],
            (None, 0, true) => vec![Step::Finish(ExitReason::Shutdown)],
            (None, 0, false) => vec![Step::Finish(ExitReason::Stopped)],
            (None, _, true) => Vec::new(),
            (None, _, false) => vec![Step::Ready],
        }
    }

    fn start_one(&mut self, child: usize) -> Step {
        self.children[child].1 = Status::Up;
        Step::Start(child)
    }

    fn forget(&mut self, child: usize) {
        self.children[child].1 = Status::Gone;
        self.left -= 1;
    }
}
