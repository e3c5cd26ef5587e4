//! The typed handle, through which a task's result arrives.

use std::any::Any;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use super::birth::Birth;
use super::frame::Code;
use super::record::{Body, Outcome, Record, Task};
use super::spawn::Spawned;
use super::state::{
    DONE, ENDED, EVICTED, FAILING, HANDLE, INLINE, RAN, REF, STARTED, Snapshot, TIMED, WATCHED,
};
use super::waiters::Seat;
use super::{Frame, TaskError, impl_as_task};
use crate::pace;
use crate::util::block_on;

/// A task's result, to be awaited.
///
/// The task was submitted when the handle was made, and dropping the handle cancels nothing. If the
/// task then fails other than by a cancel, that is logged.
///
/// # Cancel safety
///
/// A handle that is polled by reference and loses a `select!` keeps its result.
///
/// # Panics
///
/// If it is polled again after it has given its result.
pub struct TaskHandle<T> {
    pub(crate) task: Record,
    /// Casts the body back to its type, and takes its value.
    take_output: fn(&dyn Any) -> Option<T>,
    pub(super) taken: bool,
    held_back: HeldBack,
}

impl_as_task!(TaskHandle<T>, |this| this.task);

impl<T> TaskHandle<T> {
    /// Wraps the one handle that a newborn task has.
    #[inline]
    pub(crate) fn new<B: Outcome<T>>(task: Arc<Task<B>>) -> Self {
        let take_output = |body: &dyn Any| body.downcast_ref::<B>()?.take_output();
        Self { task, take_output, taken: false, held_back: HeldBack::default() }
    }

    /// The handle of a task that has already finished with `value`, for mocks. It needs no runtime.
    pub fn ready(value: T) -> Self
    where
        T: Send + 'static,
    {
        let flags = STARTED | RAN | ENDED | DONE;
        Self::new(Birth::below(None, flags).deliver(Spawned::finished(value)))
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
            let state = self.task.enlist(cx.waker(), None);
            if state.has(ENDED) { Poll::Ready(()) } else { Poll::Pending }
        }));
        self.take()
    }

    /// Whether it has given its result.
    pub(crate) fn is_spent(&self) -> bool {
        self.taken
    }

    /// Waits for the result, and leaves a value unread, so that a method's `Err` is logged.
    pub(crate) async fn succeeded(mut self) -> Result<(), TaskError> {
        poll_fn(|cx| self.task.poll_result(cx, None, &mut self.held_back)).await;
        if self.task.has_succeeded() { Ok(()) } else { self.take().map(drop) }
    }

    /// The result of a task that has ended. Its value can be read once.
    #[inline]
    pub(super) fn read(&self) -> Result<T, TaskError> {
        if self.task.file(self.task.state.load()).has(FAILING) {
            return Err(self.task.error());
        }
        Ok((self.take_output)(&self.task.body).expect("a finished task has a value"))
    }

    #[inline]
    fn take(&mut self) -> Result<T, TaskError> {
        assert!(!self.taken, "a `TaskHandle` was polled after it gave its result");
        self.taken = true;
        self.read()
    }
}

impl Task<dyn Body> {
    /// Polls until the result may be read, as the typed handle or else from `seat`.
    pub(super) fn poll_result(
        self: &Arc<Self>,
        cx: &mut Context<'_>,
        seat: Option<&mut Seat>,
        held_back: &mut HeldBack,
    ) -> Poll<()> {
        // A caller that runs its own calls would otherwise never yield its thread.
        ready!(pace::poll_step(cx, pace::UNIT));
        let mut state = self.state.load();
        if state.only(INLINE | STARTED | FAILING | TIMED) == INLINE
            && !Frame::current_is(|frame| frame.code == Code::Sync || frame.is_doomed())
        {
            self.body.run_inline(self);
            state = self.state.load();
        }
        if !state.has(ENDED) {
            state = self.enlist(cx.waker(), seat);
        }
        let ready =
            state.has(ENDED) && !Frame::current_is(|frame| held_back.again(frame, state, cx));
        if ready { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Asks that the running code be woken when the task ends, and returns its state.
    #[inline(never)]
    fn enlist(&self, waker: &Waker, seat: Option<&mut Seat>) -> Snapshot {
        let by = Frame::current_task();
        match seat {
            None => self.register(waker, by.as_ref()),
            Some(seat) => seat.take(self, waker, by.as_ref()),
        }
    }

    fn release_handle(self: &Arc<Self>, taken: bool) {
        let before = self.state.release(HANDLE | REF);
        if before.has(ENDED) {
            if !taken {
                self.nobody_looks();
            }
            if before.release_frees_it() {
                self.tidy();
            }
        } else if before.has(WATCHED) {
            let _waiter = self.links.lock().waiter.take();
        }
    }
}

/// How often a handle has kept its result from a body that is about to be dropped.
#[derive(Default)]
pub(super) struct HeldBack(u16);

impl HeldBack {
    /// A body that polls one handle this often is not going to yield: it is inside a `block_on`.
    const MOST: u16 = 1000;

    /// Whether a result must be kept from the running code. A body that is about to be dropped sees
    /// none, so that an `unwrap` cannot turn a cancel into a crash. While a shield beside it delays
    /// the drop, it still sees values, which that shield may be waiting for.
    #[inline]
    fn again(&mut self, frame: Frame<'_>, result: Snapshot, cx: &Context<'_>) -> bool {
        if !frame.is_doomed() {
            return false;
        }
        if frame.task.in_shield() && !frame.task.state.load().has(EVICTED) {
            return result.has(FAILING);
        }
        self.0 = self.0.saturating_add(1);
        cx.waker().wake_by_ref();
        self.0 <= Self::MOST
    }
}

impl<T> Future for TaskHandle<T> {
    type Output = Result<T, TaskError>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { task, held_back, .. } = &mut *self;
        ready!(task.poll_result(cx, None, held_back));
        Poll::Ready(self.take())
    }
}

impl<T> Drop for TaskHandle<T> {
    #[inline]
    fn drop(&mut self) {
        // Nothing will look at this task's state again, so the common case need not write to it.
        if self.taken && self.task.state.load().has(DONE) {
            return;
        }
        self.task.release_handle(self.taken);
    }
}
