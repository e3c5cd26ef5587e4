//! The walk over the tree that every cancel and eviction makes.
//!
//! The walk goes in two passes. The first marks every task, ancestors before descendants, and runs
//! no user code. The second wakes the running tasks and ends the queued ones. So a slot that the
//! cancel frees never goes to a call that the same cancel has yet to reach.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;

use tokio_util::sync::CancellationToken;

use super::cancel_leftovers;
use crate::task::links::Links;
use crate::task::state::{Snapshot, Stop};
use crate::task::{RawTask, TaskRef, end};
use crate::types::{Failure, TaskId};

pub(super) struct Walk<'a> {
    failure: &'a Arc<Failure>,
    recursive: bool,
    force: bool,
    /// Counted references, so that none of these is spliced out before it is visited.
    unvisited: Vec<TaskRef>,
    /// Tasks that an earlier cancel had marked. That one may still be under way on another thread,
    /// so this one goes below them too, and then spares later ones the trouble. Each is passed only
    /// once, or roots that lie below one another would take quadratic time.
    revisited: BTreeMap<TaskId, RawTask>,
    // What the second pass has to do.
    tokens: Vec<CancellationToken>,
    bodiless: Vec<RawTask>,
    runners: Vec<Waker>,
    #[cfg(feature = "wire")]
    remote: Vec<RawTask>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(failure: &'a Arc<Failure>, recursive: bool, force: bool) -> Self {
        Self {
            failure,
            recursive,
            force,
            unvisited: Vec::new(),
            revisited: BTreeMap::new(),
            tokens: Vec::new(),
            bodiless: Vec::new(),
            runners: Vec::new(),
            #[cfg(feature = "wire")]
            remote: Vec::new(),
        }
    }

    /// Cancels `roots` and the tasks that are still to be visited, and then makes the second pass.
    pub(super) fn cancel(mut self, roots: impl IntoIterator<Item = TaskRef>) {
        let Self { failure, recursive, force, .. } = self;
        self.unvisited.extend(roots);
        while let Some(task) = self.unvisited.pop() {
            self.mark(task, Stop::Cancel { recursive, force }, failure);
        }
        #[cfg(feature = "wire")]
        for task in self.remote {
            crate::task::remote::relay(&task, failure, recursive, force);
        }
        failure.blame(self.bodiless.iter().filter_map(|task| task.body().queue()?.obstacle()));
        self.tokens.iter().for_each(CancellationToken::cancel);
        for task in self.bodiless {
            cancel_leftovers(&task);
            end::fail(&task);
        }
        self.runners.into_iter().for_each(Waker::wake);
        self.revisited.values().for_each(|task| task.state().settle());
    }

    /// Applies `stop` to one task, and notes what follows from it.
    #[expect(clippy::needless_pass_by_value, reason = "the reference is let go once the lock is")]
    pub(super) fn mark(&mut self, task: TaskRef, stop: Stop, failure: &Arc<Failure>) {
        let (task, traits) = (task.raw(), task.raw().body().traits());
        let mut links = task.lock();
        let change = task.state().stop(stop, traits, failure.kind().is_cancel());
        let (before, after) = (change.before, change.after);

        let descend = match stop {
            Stop::Cancel { recursive: false, .. } => false,
            // An eviction leaves no mark on the tree, which a retry would find.
            Stop::Evict(_) => after.is_evicted() && !after.has_ended(),
            _ if before.cancels_children() && !before.is_settled() => {
                self.revisited.insert(task.id(), task.clone()).is_none()
            }
            _ => {
                change.began(Snapshot::cancels_children) || change.began(Snapshot::forces_children)
            }
        };
        if descend {
            self.queue_children(&links);
        }
        if change.concerns_body() {
            let failure = change.began(Snapshot::is_failing).then(|| failure.clone());
            self.runners.extend(task.cancel_state(&mut links, |it| {
                it.failure = it.failure.take().or(failure);
                it.runner.take()
            }));
            self.tokens.extend(links.extras().and_then(|extras| extras.token.take()));
        }
        if change.began(Snapshot::cancels_children)
            && !change.began(Snapshot::is_failing)
            && !after.has_ended()
        {
            task.extras(&mut links).failure_below = Some(failure.clone());
        }
        if change.concerns_body() || descend {
            self.unvisited.extend(links.extras().and_then(|extras| extras.delegate.clone()));
        }
        #[cfg(feature = "wire")]
        if after.has_started() && after != before && task.body().relay().is_some() {
            // An eviction does not wait for the other node to say what became of the call.
            if matches!(stop, Stop::Evict(_)) && !after.has_ended() {
                task.extras(&mut links).outcome_unknown = true;
            }
            self.remote.push(task.clone());
        }
        // Even if another cancel came first: this one may not return before the handle resolves.
        if after.can_fail_now(traits) {
            self.bodiless.push(task.clone());
        }
    }

    pub(super) fn queue_children(&mut self, links: &Links) {
        // Queued siblings go on top, to be marked first: a running one may notice its mark by
        // itself, and free its slot.
        let mut started = self.unvisited.len();
        for child in links.children().into_iter().flatten() {
            let state = child.load();
            if state.is_done() || state.is_shielded() {
                continue;
            }
            let index = self.unvisited.len();
            self.unvisited.push(TaskRef::new(child));
            if state.has_started() {
                self.unvisited.swap(started, index);
                started += 1;
            }
        }
    }
}
