//! The task record: one allocation that holds the header, the input and then the output.
//!
//! The tree, the handle and the queue all hold the same type-erased [`Record`], so any of them can
//! lend theirs to whoever runs the task. A task that has ended and lost its handle holds nothing of
//! the user's, so its record may be dropped under any lock.
//!
//! A plain call that takes and returns a word has a record of 120 bytes. That is the most that glibc
//! serves from its fast bins: with one word more, a burst of calls takes its slow path.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use super::links::{Links, Reins};
use super::remote::Strike;
use super::state::{CANCELLED, ENDED, FAILING, RAN, RELAYS, STARTED, State};
use super::{Failure, Host, TaskError, TaskErrorKind, TaskId, TaskState};
use crate::sync::Mutex;
use crate::util::BoxFuture;

/// A task of any kind.
pub(crate) type Record = Arc<Task<dyn Body>>;

pub(crate) struct Task<B: ?Sized> {
    pub(crate) id: TaskId,
    pub(crate) state: State,
    pub(super) links: Mutex<Links>,
    pub(crate) body: B,
}

/// What differs between kinds of task. Only `reins`, `ticket` and `lane` are called under a lock.
pub(crate) trait Body: Any + Send + Sync {
    /// The name that the task has unless it was given one.
    fn name(&self) -> &'static str;

    /// The state to report until the task starts.
    fn waiting(&self) -> TaskState {
        TaskState::Queued
    }

    /// Gives up the task's place in its queue, and drops its input. May be repeated.
    fn withdraw(&self);

    /// Drops an output that nobody will read.
    fn discard_output(&self);

    /// For a runner that does not know the body's type: runs it on what it is `lent`, or makes
    /// its future.
    fn invoke<'a>(&'a self, _lent: &'a mut Lent) -> Option<BoxFuture<'a>> {
        None
    }

    /// Copies what an atomic body is lent.
    fn save(&self, _lent: &mut Lent) -> Option<Lent> {
        None
    }

    /// Shows `look` the error, if the output is known to be a `Result` and is an `Err`.
    fn inspect_err(&self, _look: &mut dyn FnMut(&dyn fmt::Display)) {}

    /// Why the actor that the task waits for is down, if that is for a failure.
    fn obstacle(&self) -> Option<Arc<Failure>> {
        None
    }

    /// The host that it runs on, if the body knows.
    fn host(&self) -> Option<&Arc<Host>> {
        None
    }

    /// Runs `task`, which this is the body of, on this thread if it is next in line.
    fn run_inline(&self, _task: &Record) {}

    /// Passes a cancel on to the node that runs `task`, which this is the body of.
    fn relay(&self, _task: TaskId, _strike: Strike) {}

    /// The task's reins, if the body has room for them. Their lock is taken under the task's.
    fn reins(&self) -> Option<&Mutex<Reins>> {
        None
    }

    /// What the task's queue keeps in it.
    fn ticket(&self) -> Option<&dyn Any> {
        None
    }

    /// The lane of that queue that it belongs to.
    fn lane(&self) -> Option<usize> {
        None
    }
}

/// A value that a runner lends to a body.
#[derive(Debug)]
pub(crate) enum Lent {
    Local(Box<dyn Any + Send>),
    /// Several bodies may have it at once.
    Sync(Arc<dyn Any + Send + Sync>),
}

/// A body as its handle sees it.
pub(crate) trait Outcome<T>: Body + Sized {
    fn take_output(&self) -> Option<T>;
}

impl Task<dyn Body> {
    pub(crate) fn name(&self) -> Cow<'static, str> {
        let given = self.links.lock().any_extras().and_then(|extras| extras.name.clone());
        given.map_or(self.body.name().into(), |name| name.to_string().into())
    }

    #[inline]
    pub(crate) fn has_ended(&self) -> bool {
        self.state.load().has(ENDED)
    }

    #[inline]
    pub(crate) fn has_succeeded(&self) -> bool {
        self.state.load().only(ENDED | FAILING) == ENDED
    }

    /// Whether its output is an `Err`.
    #[inline]
    pub(super) fn returned_err(&self) -> bool {
        let mut is_err = false;
        self.body.inspect_err(&mut |_| is_err = true);
        is_err
    }

    pub(crate) fn is_cancelled(&self) -> bool {
        self.state.load().has(CANCELLED)
    }

    pub(crate) fn public_state(&self) -> TaskState {
        let state = self.state.load();
        if !state.has(FAILING) {
            // A task that has been sent to another node may still be waiting there.
            return match (state.has(ENDED), state.only(STARTED | RELAYS) == STARTED) {
                (true, _) => TaskState::Finished,
                (false, true) => TaskState::Running,
                (false, false) => self.body.waiting(),
            };
        }
        match state.has(ENDED) {
            true if state.has(CANCELLED) => TaskState::Cancelled,
            true => TaskState::Failed,
            false if self.failure().kind == TaskErrorKind::Panicked => TaskState::Running,
            false => TaskState::Cancelling,
        }
    }

    /// The cause of a task that has been seen `FAILING`.
    pub(super) fn failure(&self) -> Arc<Failure> {
        self.any_failure(&self.links.lock()).expect("a failing task has a cause")
    }

    pub(super) fn error(&self) -> TaskError {
        TaskError::new(self.id, self.name(), self.state.load().has(RAN), self.failure())
    }
}

impl fmt::Display for Task<dyn Body> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (task {})", self.name(), self.id)
    }
}
