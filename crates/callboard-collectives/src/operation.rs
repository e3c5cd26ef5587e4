//! The future that a communicator's methods return.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use crate::error::{CollectiveError, Result};
use crate::wait::Waiter;

/// The result of an operation that a [`Communicator`](crate::Communicator) has begun.
///
/// It borrows nothing, so a rank can hold it, do other work or begin further operations, and await
/// it later, in any order and in any task. On a plain thread, use [`Self::blocking_get`].
///
/// # Cancel safety
///
/// A rank contributes when it makes the call, so dropping this future gives up the result and
/// nothing else: the group stays in step. Polled by reference, it can lose a `select!` and be
/// awaited again.
///
/// # Panics
///
/// With a [timeout](crate::Communicator::set_timeout) set, it must be polled in a Tokio runtime
/// that has its time driver.
#[must_use = "the operation goes ahead, but its result and any error are lost unless it is awaited"]
pub struct Operation<T> {
    progress: Progress<T>,
    waiter: Waiter,
}

/// An operation without its timeout.
pub(crate) enum Progress<T> {
    Ready(Option<Result<T>>),
    Waiting(Pin<Box<dyn Future<Output = Result<T>> + Send>>),
}

impl<T> Operation<T> {
    pub(crate) fn ready(result: Result<T>) -> Self {
        Self { progress: Progress::Ready(Some(result)), waiter: Waiter::default() }
    }

    pub(crate) fn waiting(
        waiter: Waiter,
        future: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Self {
        Self { progress: Progress::Waiting(Box::pin(future)), waiter }
    }

    pub(crate) fn into_parts(self) -> (Progress<T>, Waiter) {
        (self.progress, self.waiter)
    }

    /// Blocks this thread until the operation has its result. It needs no runtime.
    ///
    /// ```
    /// std::thread::scope(|scope| {
    ///     for mut comm in callboard_collectives::group(3) {
    ///         scope.spawn(move || {
    ///             assert_eq!(comm.all_gather(comm.rank()).blocking_get().unwrap(), [0, 1, 2]);
    ///         });
    ///     }
    /// });
    /// ```
    ///
    /// # Errors
    ///
    /// The same as awaiting it.
    ///
    /// # Panics
    ///
    /// In async code, where it would hold up the ranks that it waits for. Blocking tasks are fine.
    #[track_caller]
    pub fn blocking_get(mut self) -> std::result::Result<T, CollectiveError> {
        self.waiter.block(|cx| self.progress.poll(cx))
    }
}

impl<T> Progress<T> {
    pub(crate) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<T>> {
        match self {
            Self::Ready(result) => Poll::Ready(result.take().expect("polled after completion")),
            Self::Waiting(future) => future.as_mut().poll(cx),
        }
    }
}

impl<T> Future for Operation<T> {
    type Output = std::result::Result<T, CollectiveError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { progress, waiter } = self.get_mut();
        waiter.poll(cx, |cx| progress.poll(cx))
    }
}

// The result is only ever moved, never pinned.
impl<T> Unpin for Operation<T> {}

impl<T> fmt::Debug for Operation<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operation").finish_non_exhaustive()
    }
}
