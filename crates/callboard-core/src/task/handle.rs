//! The typed handle, through which a task's result arrives.

use std::any::Any;
use std::future::poll_fn;
use std::num::NonZeroU32;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::cancel::cancel_raw;
use super::spawn::finished;
use super::state::Snapshot;
use super::{
    CancelOnDrop, CurrentTask, Outcome, RawTask, SharedHandle, Task, end, impl_as_task, shield,
    tree, waiters,
};
use crate::runtime::budget;
#[cfg(feature = "sim")]
use crate::runtime::sim::{self, Moment};
use crate::types::{Canceller, Failure, TaskError};
use crate::util::block_on;

/// A task's result, to be awaited.
///
/// The task was submitted when the handle was made, and dropping the handle cancels nothing unless
/// [that was chosen](crate::TaskOptions::cancel_on_drop). If the task then fails other than by a
/// cancel, that is logged.
///
/// # Cancel safety
///
/// A handle that is polled by reference and loses a `select!` keeps its result.
///
/// # Panics
///
/// If it is polled again after it has given its result.
pub struct TaskHandle<T> {
    handle: RawHandle,
    /// Casts the body back to its type, and takes its value.
    take_output: fn(&dyn Any) -> Option<T>,
}

/// All of a handle that does not depend on its type, and so is compiled once.
pub(super) struct RawHandle {
    task: RawTask,
    /// The [identity](CurrentTask::identity) of whoever made the call, until it is first polled. Only
    /// that caller may begin the call in its poll, or the method would see a stranger's task-locals.
    caller: Option<NonZeroU32>,
    held_back: HeldBack,
    is_spent: bool,
}

impl_as_task!(TaskHandle<T>, |this| this.handle.task);

impl<T> TaskHandle<T> {
    /// Wraps the one handle that a newborn task has.
    #[inline]
    pub(crate) fn new<B: Outcome<T>>(task: Arc<Task<B>>) -> Self {
        let take_output = |body: &dyn Any| body.downcast_ref::<B>()?.take_output();
        let (caller, held_back, is_spent) = Default::default();
        Self { handle: RawHandle { task, caller, held_back, is_spent }, take_output }
    }

    /// Likewise, and lets the task begin in the poll of the code that is running now.
    #[inline(always)]
    pub(crate) fn of_call<B: Outcome<T>>(task: Arc<Task<B>>) -> Self {
        let caller = NonZeroU32::new(CurrentTask::identity());
        let mut this = Self::new(task);
        this.handle.caller = caller;
        this
    }

    /// The handle of a task that has already finished with `value`, for mocks. It needs no runtime.
    pub fn ready(value: T) -> Self
    where
        T: Send + 'static,
    {
        finished(value)
    }

    /// Ties the task to this handle: dropping it unfinished cancels the task and its descendants.
    pub fn cancel_on_drop(self) -> CancelOnDrop<T> {
        CancelOnDrop::new(self)
    }

    /// Turns this into a handle that can be cloned.
    pub fn shared(self) -> SharedHandle<T>
    where
        T: Clone + Sync,
    {
        SharedHandle::new(self)
    }

    /// Blocks this thread until the task has ended.
    ///
    /// # Errors
    ///
    /// If the task ended without a value.
    ///
    /// # Panics
    ///
    /// In async code, where it would hold up other tasks. Call it from a plain thread or a blocking
    /// task.
    #[track_caller]
    pub fn blocking_get(mut self) -> Result<T, TaskError> {
        block_on(poll_fn(|cx| {
            let has_ended = waiters::await_handle(self.raw(), cx.waker()).has_ended();
            if has_ended { Poll::Ready(()) } else { Poll::Pending }
        }));
        self.take()
    }

    #[inline]
    pub(crate) fn raw(&self) -> &RawTask {
        &self.handle.task
    }

    #[cfg(feature = "wire")]
    pub(super) fn into_raw(self) -> RawHandle {
        self.handle
    }

    /// Whether it has given its result.
    pub(crate) fn is_spent(&self) -> bool {
        self.handle.is_spent
    }

    /// Counts the result as seen, so that a failure is not logged.
    pub(super) fn mark_spent(&mut self) {
        self.handle.is_spent = true;
    }

    /// Waits for the result, and leaves a value unread, so that a method's `Err` is logged.
    pub(crate) async fn succeeded(mut self) -> Result<(), TaskError> {
        poll_fn(|cx| self.handle.poll_end(cx)).await;
        self.raw().state().set_guarded(false);
        if self.raw().load().has_succeeded() { Ok(()) } else { self.take().map(drop) }
    }

    /// The result of a task that has ended. Its value can be read once.
    #[inline]
    pub(super) fn read(&self) -> Result<T, TaskError> {
        let (task, state) = (self.raw(), self.raw().load());
        end::file(task, state);
        if state.is_failing() {
            return Err(task.error());
        }
        Ok((self.take_output)(task.body()).expect("a finished task has a value"))
    }

    #[inline]
    pub(super) fn take(&mut self) -> Result<T, TaskError> {
        assert!(!self.is_spent(), "a `TaskHandle` was polled after it gave its result");
        self.mark_spent();
        self.read()
    }
}

impl RawHandle {
    #[cfg(feature = "wire")]
    pub(super) fn task(&self) -> &RawTask {
        &self.task
    }

    /// The value of a task that has ended, if it has a `T`. A failure counts as seen.
    #[cfg(feature = "wire")]
    pub(super) fn take_value<T: 'static>(&mut self) -> Option<T> {
        let (state, mut value) = (self.task.load(), None);
        self.is_spent = state.has_ended();
        if state.has_succeeded() {
            end::file(&self.task, state);
            self.task.body().move_output(&mut value);
        }
        value
    }

    /// Polls until the result may be read.
    fn poll_end(&mut self, cx: &Context<'_>) -> Poll<()> {
        let (task, caller) = (&self.task, self.caller.take());
        // A caller that runs its own calls would otherwise never yield its thread.
        ready!(budget::poll_step(cx));
        #[cfg(feature = "sim")]
        let caller = match sim::current().is_some_and(|simulator| simulator.holds_handle(task)) {
            true if task.has_ended() => {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            is_held => caller.filter(|_| !is_held),
        };
        let mut state = task.load();
        let is_caller = || caller.is_some_and(|caller| caller.get() == CurrentTask::identity());
        if !state.has_started() && CurrentTask::can_nest() && is_caller() {
            task.body().begin_in_caller(task, cx.waker());
            state = task.load();
        }
        if !state.has_ended() {
            state = waiters::await_handle(task, cx.waker());
        }
        self.held_back.poll(state, cx)
    }
}

/// How often a handle has kept its result from a body that is about to be dropped.
#[derive(Default)]
pub(super) struct HeldBack(u16);

impl HeldBack {
    /// A body that polls one handle this often is not going to yield: it is inside a `block_on`.
    const MOST: u16 = 1000;

    /// Whether a task in this `state` has a result that the running code may see.
    ///
    /// A body that is about to be dropped sees none, so that an `unwrap` cannot turn a cancel into a
    /// crash. While a shield beside it delays the drop, it still sees values, which that shield may
    /// be waiting for.
    #[inline]
    pub(super) fn poll(&mut self, state: Snapshot, cx: &Context<'_>) -> Poll<()> {
        let is_seen = state.has_ended() && (!CurrentTask::is_doomed() || self.relents(state, cx));
        if is_seen { Poll::Ready(()) } else { Poll::Pending }
    }

    #[cold]
    fn relents(&mut self, state: Snapshot, cx: &Context<'_>) -> bool {
        if CurrentTask::with(|task| shield::is_open(task) && !task.load().is_evicted())
            == Some(true)
        {
            return !state.is_failing();
        }
        self.0 = self.0.saturating_add(1);
        cx.waker().wake_by_ref();
        self.0 > Self::MOST
    }
}

impl<T> Future for TaskHandle<T> {
    type Output = Result<T, TaskError>;

    #[inline]
    #[cfg_attr(feature = "sim", track_caller)]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if self.handle.poll_end(cx).is_pending() {
            #[cfg(feature = "sim")]
            sim::see(self.raw(), Moment::Awaited(std::panic::Location::caller()));
            return Poll::Pending;
        }
        Poll::Ready(self.take())
    }
}

impl Drop for RawHandle {
    #[inline]
    fn drop(&mut self) {
        // Nothing will look at this task's state again, so the common case need not write to it.
        if !(self.is_spent && self.task.load().is_done()) {
            release(&self.task, self.is_spent);
        }
    }
}

fn release(task: &RawTask, is_spent: bool) {
    if !is_spent && task.load().is_guarded() {
        let by = Canceller::Guard { task: CurrentTask::with(|task| task.id()) };
        cancel_raw(task, &Failure::cancel(by, None), true, false);
    }
    let before = task.state().release_handle();
    if before.has_ended() && !is_spent {
        end::nobody_looks(task);
    }
    if before.release_frees_it() {
        tree::tidy(task);
    } else if before.is_watched() && !before.has_ended() {
        waiters::forget_handle(task);
    }
}
