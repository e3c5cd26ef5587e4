//! A handle that cancels its task when it is dropped.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::{TaskHandle, impl_as_task};
use crate::types::TaskError;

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
        handle.raw().state().set_guarded(true);
        Self { handle }
    }

    #[cfg(feature = "wire")]
    pub(crate) fn disarm(self) -> TaskHandle<T> {
        self.handle.raw().state().set_guarded(false);
        self.handle
    }

    pub(crate) fn handle(&self) -> &TaskHandle<T> {
        &self.handle
    }
}

impl<T> Future for CancelOnDrop<T> {
    type Output = Result<T, TaskError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.handle).poll(cx)
    }
}
