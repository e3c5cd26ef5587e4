//! Where a task's life meets the recorder, and what an onlooker can read of a task.
//!
//! A task that is born while the recorder is on has a stamp and the flag `OBSERVED`. Any other
//! pays only for testing that flag, in a word that has been loaded anyway.

use std::ops::Deref;
use std::sync::Arc;

use tokio::time::Instant;

use super::links::{Extras, Links};
use super::record::{Body, Record, Task};
use super::state::{
    DONE, ENDED, FAILING, GATED, OBSERVED, RAN, SHIELDED, STARTED, Snapshot, TRIPWIRE,
};
use super::{Canceller, Failure, Host, TaskId, TaskRef};
use crate::observe::Ending;

/// A task's name, which is cloned without allocating.
#[derive(Clone, Debug)]
pub(crate) enum Name {
    Default(&'static str),
    Given(Arc<str>),
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Default(name) => name,
            Self::Given(name) => name,
        }
    }
}

/// A task's header at one moment.
pub(crate) struct Glimpse {
    pub(crate) name: Name,
    pub(crate) parent: Option<TaskRef>,
    pub(crate) shielded: bool,
    pub(crate) submitted: Option<Instant>,
    pub(crate) started: Option<Instant>,
    /// Its own, unless that has lapsed.
    pub(crate) deadline: Option<Instant>,
}

/// Stamps a task that is being born, if the recorder is on, and returns the flags to add.
pub(super) fn stamp(
    extras: &mut Option<Box<Extras>>,
    name: &'static str,
    parent: Option<&Record>,
    host: &Host,
) -> u64 {
    let parent = || parent.filter(|parent| !parent.is_sender()).map(|parent| parent.id);
    let Some(stamp) = host.recorder.stamp(name, parent) else { return 0 };
    extras.get_or_insert_default().stamp = Some(stamp);
    OBSERVED
}

impl Links {
    fn name(&self, default: &'static str) -> Name {
        let given = self.any_extras().and_then(|extras| extras.name.clone());
        given.map_or(Name::Default(default), Name::Given)
    }
}

impl Task<dyn Body> {
    /// Looks at the tripwire and the gate, and notes the time. That comes before the start, so that whoever finds
    /// that the task ran also finds when.
    #[inline]
    pub(super) fn before_start(self: &Arc<Self>) {
        if self.state.load().any(TRIPWIRE | GATED | OBSERVED) {
            self.prepare_start();
        }
    }

    #[inline(never)]
    fn prepare_start(self: &Arc<Self>) {
        if self.state.load().has(TRIPWIRE) {
            self.check_tripwire();
        }
        if self.state.load().only(GATED | FAILING) == GATED {
            self.pass_gate();
        }
        // A retry keeps the time of its first attempt.
        if self.state.load().only(OBSERVED | RAN | FAILING) == OBSERVED {
            let waited = self.links.lock().extras().stamp.as_mut().and_then(|stamp| stamp.start());
            if let Some(waited) = waited {
                waited.report();
            }
        }
    }

    /// Puts a task that has ended into the history, if its `state` asks for that, and hands the
    /// state back.
    ///
    /// The thread that ends the task calls this, and so does whoever sees the end. One of them does
    /// the work, under the task's lock, so none goes on before the history has the task.
    #[inline]
    pub(super) fn file(&self, state: Snapshot) -> Snapshot {
        if state.has(OBSERVED) {
            self.file_once();
        }
        state
    }

    #[inline(never)]
    fn file_once(&self) {
        let (name, state) = (self.body.name(), self.state.load());
        let mut links = self.links.lock();
        let Some(stamp) = links.extras().stamp.take() else { return };
        let failure = state.has(FAILING).then(|| self.any_failure(&links)).flatten();
        let failure = failure.as_deref();
        let ending = Ending { task: self, name: links.name(name), ran: state.has(RAN), failure };
        let outcome = stamp.file(ending);
        drop(links);
        if let Some(outcome) = outcome {
            outcome.report();
        }
    }

    /// Reads the header, and tells `awaited_by` of each task that awaits this one.
    pub(crate) fn glimpse(&self, awaited_by: impl FnMut(TaskId)) -> Glimpse {
        let name = self.body.name();
        let parent = self.parent().filter(|parent| !parent.record().is_sender());
        let links = self.links.lock();
        let state = self.state.load();
        let extras = links.any_extras().filter(|_| !state.has(ENDED));
        let stamp = extras.and_then(|extras| extras.stamp.as_deref());
        if !state.has(ENDED) {
            links.awaiters(state).map(|task| task.id).for_each(awaited_by);
        }
        Glimpse {
            name: links.name(name),
            parent,
            shielded: state.has(SHIELDED),
            submitted: stamp.map(|stamp| stamp.submitted),
            started: stamp.and_then(|stamp| stamp.started).filter(|_| state.has(STARTED)),
            deadline: extras.and_then(|extras| extras.tripwire.deadline),
        }
    }
}

impl TaskRef {
    /// A reference to a task that was found rather than held, if a cancel through it would still
    /// reach the task or its descendants. Having the reference keeps it from being spliced out.
    pub(crate) fn if_in_tree(task: &Record) -> Option<Self> {
        let reference = Self::new(task);
        let links = task.links.lock();
        let state = task.state.load();
        let in_tree = !state.has(ENDED) || !state.has(DONE) && !links.children().is_empty();
        drop(links);
        in_tree.then_some(reference)
    }

    pub(crate) fn cancel_from_dashboard(&self, recursive: bool, reason: String) {
        let failure = Failure::cancel(Canceller::Dashboard, Some(reason));
        self.record().cancel(&failure, recursive, false);
    }
}
