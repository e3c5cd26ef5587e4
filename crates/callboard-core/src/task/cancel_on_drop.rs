//! A handle that cancels its task when it is dropped.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::cancel::cancel_raw;
use super::{CurrentTask, TaskHandle, impl_as_task};
use crate::types::{Canceller, Failure, TaskError};

/// A [`TaskHandle`] that cancels its task recursively if it is dropped before it gives its result.
///
/// # Cancel safety
///
/// Losing a `select!` by value cancels the task, which is its purpose. Polled by reference, it
/// keeps its result.
#[must_use = "dropping it cancels the task"]
pub struct CancelOnDrop<T> {
    handle: TaskHandle<T>,
}

impl_as_task!(CancelOnDrop<T>, |this| this.handle.raw());

impl<T> CancelOnDrop<T> {
    pub(super) fn new(handle: TaskHandle<T>) -> Self {
        Self { handle }
    }

    pub(crate) fn handle(&self) -> &TaskHandle<T> {
        &self.handle
    }
}

#[cfg(feature = "wire")]
impl CancelOnDrop<()> {
    /// The plain handle. What is dropped then guards a task that has ended.
    pub(crate) fn disarm(mut self) -> TaskHandle<()> {
        std::mem::replace(&mut self.handle, super::spawn::finished(()))
    }
}

impl<T> Future for CancelOnDrop<T> {
    type Output = Result<T, TaskError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.handle).poll(cx)
    }
}

impl<T> Drop for CancelOnDrop<T> {
    fn drop(&mut self) {
        if !self.handle.is_spent() {
            let by = Canceller::Guard { task: CurrentTask::with(|task| task.id()) };
            cancel_raw(self.handle.raw(), &Failure::cancel(by, None), true, false);
        }
    }
}
