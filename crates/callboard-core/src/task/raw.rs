//! The one allocation that holds a task's header, its input and then its output.
//!
//! A task that has ended and lost its handle holds nothing of the user's, so it may be dropped under
//! any lock. A plain call that takes and returns a word has 120 bytes. That is the most that glibc
//! serves from its fast bins: with one word more, a burst of calls takes its slow path.

use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::task::Waker;

use super::BodyFuture;
use super::links::{CancelState, Extras, Links};
use super::state::{Initial, Snapshot, StateWord};
use super::waits::Node;
use crate::runtime::RuntimeContext;
use crate::types::{
    self, ActorLabel, Failure, Method, Name, TaskError, TaskErrorKind, TaskId, TaskState,
};
use crate::util::sync::{Mutex, MutexGuard};

/// A task of any kind. The tree, the handle and the queue each hold one.
pub(crate) type RawTask = Arc<Task<dyn Body>>;

pub(crate) struct Task<B: ?Sized> {
    id: TaskId,
    state: StateWord,
    links: Mutex<Links>,
    body: B,
}

/// How a kind of task takes a cancel.
#[derive(Clone, Copy, Default)]
#[expect(clippy::struct_excessive_bools, reason = "they combine freely")]
pub(crate) struct Traits {
    /// Its body can be dropped. Any other is abandoned if it is evicted.
    pub(crate) is_future: bool,
    /// An ordinary cancel does nothing to it once it has started.
    pub(crate) keeps_value: bool,
    /// An ordinary cancel does not drop its body.
    pub(crate) is_cooperative: bool,
    /// Its whole body is inside a shield.
    pub(crate) shields: bool,
    /// A forced cancel is an ordinary one to it, since force could tear an actor's state.
    pub(crate) is_call: bool,
    /// It keeps a copy of its input while it runs.
    pub(crate) keeps_input: bool,
}

/// What differs between kinds of task. The defaults suit one that has no input and no queue.
pub(crate) trait Body: Any + Send + Sync {
    /// The name that the task has unless it was given one.
    fn name(&self) -> &'static str;

    fn traits(&self) -> Traits;

    fn runtime(&self) -> Option<&Arc<RuntimeContext>>;

    /// Runs a body that is no future, or else makes the future. A call's is lent its actor's `state`.
    fn begin(&self, _state: &mut Option<types::State>) -> Option<BodyFuture> {
        None
    }

    /// Gives up the task's place in its queue, and drops its input. May be repeated.
    fn withdraw(&self) {}

    /// Moves the output into `place`, if that is an `Option` of its type.
    #[cfg(feature = "wire")]
    fn move_output(&self, _place: &mut dyn Any) {}

    /// Drops an output that nobody will read.
    fn discard_output(&self) {}

    /// Shows `look` the error, if the output is known to be a `Result` and is an `Err`.
    fn inspect_err(&self, _look: &mut dyn FnMut(&dyn fmt::Display)) {}

    /// The state to report until the task starts.
    fn waiting(&self) -> TaskState {
        TaskState::Queued
    }

    /// Room for what a cancel writes, so that cancelling a tree need not allocate for each task.
    /// Its lock is taken under the task's.
    fn cancel_state(&self) -> Option<&Mutex<CancelState>> {
        None
    }

    fn method(&self) -> Option<&'static Method> {
        None
    }

    /// The queue that it was submitted to.
    fn queue(&self) -> Option<&dyn Queued> {
        None
    }

    /// Gives `task`, which this is the body of, its first poll on this thread, if it may have it.
    fn begin_in_caller(&self, _task: &RawTask, _caller: &Waker) {}

    /// Where cancels go once it has started, if it runs on another node.
    #[cfg(feature = "wire")]
    fn relay(&self) -> Option<&dyn super::remote::Relay> {
        None
    }
}

/// A call's place in its actor's queue, as far as this layer can know of it.
pub(crate) trait Queued: Any {
    fn callee(&self) -> ActorLabel;

    /// Orders the calls that could be in a deadlock by age, across all actors.
    fn seq(&self) -> u64;

    /// What keeps a call to `method` from starting, if anything does.
    fn blocked_by(&self, method: &Method) -> Option<Node>;

    /// Why the actor is down, if that is for a failure.
    fn obstacle(&self) -> Option<Arc<Failure>>;
}

/// A body as its handle sees it.
pub(crate) trait Outcome<T>: Body + Sized {
    fn take_output(&self) -> Option<T>;

    /// Stores what the future that it made has given.
    fn set_output(&self, output: T);
}

impl<B> Task<B> {
    #[inline(always)]
    pub(super) fn new(id: TaskId, initial: Initial, links: Links, body: B) -> Arc<Self> {
        Arc::new(Self { id, state: StateWord::new(initial), links: Mutex::new(links), body })
    }
}

impl<B: ?Sized> Task<B> {
    #[inline]
    pub(crate) fn id(&self) -> TaskId {
        self.id
    }

    #[inline]
    pub(crate) fn load(&self) -> Snapshot {
        self.state.load()
    }

    #[inline]
    pub(crate) fn has_ended(&self) -> bool {
        self.load().has_ended()
    }

    #[inline]
    pub(crate) fn body(&self) -> &B {
        &self.body
    }

    #[inline]
    pub(super) fn state(&self) -> &StateWord {
        &self.state
    }

    #[inline]
    pub(super) fn lock(&self) -> MutexGuard<'_, Links> {
        self.links.lock()
    }

    /// The extras in this task's `links`, which are made if need be.
    pub(super) fn extras<'a>(&self, links: &'a mut Links) -> &'a mut Extras {
        self.state.note_extras();
        links.make_extras()
    }

    /// Changes the extras under the lock. What `change` returns is dropped outside it.
    pub(super) fn with_extras<R>(&self, change: impl FnOnce(&mut Extras) -> R) -> R {
        change(self.extras(&mut self.lock()))
    }

    /// Likewise, but only if there are any.
    #[inline]
    pub(super) fn if_extras<R>(&self, change: impl FnOnce(&mut Extras) -> R) -> Option<R> {
        if self.load().has_extras() { self.lock().extras().map(change) } else { None }
    }
}

impl Task<dyn Body> {
    pub(crate) fn name(&self) -> Name {
        self.name_in(&mut self.lock())
    }

    pub(super) fn name_in(&self, links: &mut Links) -> Name {
        let given = links.extras().and_then(|extras| extras.name.clone());
        given.map_or(Name::Default(self.body.name()), Name::Given)
    }

    pub(crate) fn public_state(&self) -> TaskState {
        let state = self.load();
        match (state.has_ended(), state.is_failing()) {
            (true, false) => TaskState::Finished,
            (true, true) if state.is_cancelled() => TaskState::Cancelled,
            (true, true) => TaskState::Failed,
            (false, true)
                if matches!(
                    self.failure().kind(),
                    TaskErrorKind::Panicked | TaskErrorKind::ReturnedErr
                ) =>
            {
                TaskState::Running
            }
            (false, true) => TaskState::Cancelling,
            // A task that has been sent to another node may still be waiting there.
            #[cfg(feature = "wire")]
            (false, false) if self.body.relay().is_some() => self.body.waiting(),
            (false, false) if state.has_started() => TaskState::Running,
            (false, false) => self.body.waiting(),
        }
    }

    /// Changes the [`CancelState`], wherever it is kept. `links` are this task's.
    #[inline]
    pub(super) fn cancel_state<R>(
        &self,
        links: &mut Links,
        change: impl FnOnce(&mut CancelState) -> R,
    ) -> R {
        match self.body.cancel_state() {
            Some(own) => change(&mut own.lock()),
            None => links.cancel_state(change),
        }
    }

    /// The cause of a task that has been seen to be failing.
    pub(super) fn failure(&self) -> Arc<Failure> {
        self.cancel_state(&mut self.lock(), |it| it.failure.clone())
            .expect("a failing task has a cause")
    }

    pub(crate) fn error(&self) -> TaskError {
        let error = TaskError::new(self.id, self.name(), self.load().has_run(), self.failure());
        error.with_outcome_unknown(self.is_outcome_unknown())
    }

    pub(super) fn is_outcome_unknown(&self) -> bool {
        self.if_extras(|extras| extras.outcome_unknown) == Some(true)
    }

    #[inline]
    pub(crate) fn returned_err(&self) -> bool {
        let mut is_err = false;
        self.body.inspect_err(&mut |_| is_err = true);
        is_err
    }

    /// How often the task has gone back to its queue after it had started.
    pub(crate) fn retries(&self) -> u32 {
        self.if_extras(|extras| extras.retries).unwrap_or(0)
    }

    pub(crate) fn count_retry(&self) {
        self.with_extras(|extras| extras.retries = extras.retries.saturating_add(1));
    }
}

impl fmt::Display for Task<dyn Body> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (task {})", &*self.name(), self.id)
    }
}
