//! The walk over the tree that every cancel and eviction makes.
//!
//! The walk goes in two passes. The first marks every task, ancestors before descendants, and runs
//! no user code. The second wakes the running tasks and ends the queued ones. So a slot that the
//! cancel frees never goes to a call that the same cancel has yet to reach.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;

use tokio_util::sync::CancellationToken;

use super::links::Links;
use super::record::Record;
use super::remote::Strike;
use super::state::{
    CANCEL_BELOW, DONE, ENDED, EVICTED, FAILING, FORCE_BELOW, NO_CLEANUP, RELAYS, SETTLED,
    SHIELDED, STARTED, Snapshot,
};
use super::{Failure, TaskId, TaskRef};

#[derive(Default)]
pub(super) struct Walk {
    /// Counted references, so that none of these is spliced out before it is visited.
    unvisited: Vec<TaskRef>,
    // What the second pass has to do.
    tokens: Vec<CancellationToken>,
    bodiless: Vec<Record>,
    runners: Vec<Waker>,
    away: Vec<Record>,
    /// Tasks that an earlier cancel had marked. That one may still be under way on another thread,
    /// so this one goes below them too, and then spares later ones the trouble.
    /// Each is passed only once, or roots that lie below one another would take quadratic time.
    revisited: BTreeMap<TaskId, Record>,
}

/// When a task's children are visited after it.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    Never,
    /// If it has the mark of a recursive cancel.
    Marked,
    /// If it has just been evicted. That leaves no mark, which a retry would find.
    Evicted,
}

impl Walk {
    pub(super) fn from_roots(roots: Vec<TaskRef>) -> Self {
        Self { unvisited: roots, ..Self::default() }
    }

    /// Cancels the tasks that are still to be visited, and then makes the second pass.
    pub(super) fn finish(mut self, failure: &Arc<Failure>, recursive: bool, force: bool) {
        while let Some(task) = self.unvisited.pop() {
            self.cancel(task, failure, recursive, force);
        }
        for task in self.away {
            task.body.relay(task.id, Strike::new(failure, recursive, force));
        }
        failure.blame(self.bodiless.iter().filter_map(|task| task.body.obstacle()));
        self.tokens.iter().for_each(CancellationToken::cancel);
        for task in self.bodiless {
            task.sweep();
            task.fail();
        }
        self.runners.into_iter().for_each(Waker::wake);
        for task in self.revisited.into_values() {
            task.state.set(SETTLED);
        }
    }

    pub(super) fn cancel(
        &mut self,
        task: TaskRef,
        failure: &Arc<Failure>,
        recursive: bool,
        force: bool,
    ) {
        let (reach, below) = match (recursive, force) {
            (false, _) => (Reach::Never, 0),
            (true, false) => (Reach::Marked, CANCEL_BELOW),
            (true, true) => (Reach::Marked, CANCEL_BELOW | FORCE_BELOW),
        };
        self.mark(task, failure, reach, |now| now.when_cancelled(force) | below);
    }

    /// Sets the flags that `flags` picks, and notes what follows from those that are new.
    #[expect(clippy::needless_pass_by_value, reason = "the reference is let go once the lock is")]
    pub(super) fn mark(
        &mut self,
        task: TaskRef,
        failure: &Arc<Failure>,
        reach: Reach,
        flags: impl Fn(Snapshot) -> u64,
    ) {
        let task = task.record();
        let mut links = task.links.lock();
        let (before, after) = task.state.set_with(failure.kind.is_cancel(), flags);
        let new = |flag| after.has(flag) && !before.has(flag);

        if new(FAILING) {
            task.set_failure(&mut links, failure.clone());
        } else if new(CANCEL_BELOW) && !after.has(ENDED) {
            links.extras().failure_below = Some(failure.clone());
        }
        let descend = match reach {
            Reach::Never => false,
            Reach::Marked if before.only(CANCEL_BELOW | SETTLED) == CANCEL_BELOW => {
                self.revisited.insert(task.id, task.clone()).is_none()
            }
            Reach::Marked => new(CANCEL_BELOW) || new(FORCE_BELOW),
            Reach::Evicted => after.only(EVICTED | ENDED) == EVICTED,
        };
        if descend {
            self.queue_children(&links);
        }
        let struck = new(FAILING) || new(EVICTED) || new(NO_CLEANUP);
        if struck || descend {
            self.unvisited.extend(links.any_extras().and_then(|it| it.delegate.clone()));
        }
        if struck {
            self.tokens.extend(links.any_extras_mut().and_then(|extras| extras.token.take()));
            self.runners.extend(task.take_runner(&mut links));
        }
        if after.has(RELAYS | STARTED) && after != before {
            self.away.push(task.clone());
        }
        // Even if another cancel struck it: this one may not return before the handle resolves.
        if after.can_fail_now() {
            self.bodiless.push(task.clone());
        }
    }

    pub(super) fn queue_children(&mut self, links: &Links) {
        // Queued siblings go on top, to be marked first: a running one may notice its mark by
        // itself, and free its slot.
        let mut started = self.unvisited.len();
        for child in links.children() {
            let state = child.state.load();
            if state.any(DONE | SHIELDED) {
                continue;
            }
            let index = self.unvisited.len();
            self.unvisited.push(TaskRef::new(child));
            if state.has(STARTED) {
                self.unvisited.swap(started, index);
                started += 1;
            }
        }
    }
}
