//! A handle that many can await.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use super::handle::HeldBack;
use super::waiters::Waiter;
use super::waits::{Node, Wait};
use super::{TaskHandle, impl_as_task};
use crate::runtime::budget;
use crate::types::TaskError;

/// A [`TaskHandle`] that can be cloned. Each clone resolves to a clone of the result.
///
/// # Cancel safety
///
/// Dropping a clone, polled or not, affects neither the task nor the other clones.
pub struct SharedHandle<T> {
    shared: Arc<Shared<T>>,
    waiter: Waiter,
    wait: Wait,
    held_back: HeldBack,
}

struct Shared<T> {
    handle: TaskHandle<T>,
    result: OnceLock<Result<T, TaskError>>,
}

impl_as_task!(SharedHandle<T>, |this| this.shared.handle.raw());

impl<T> SharedHandle<T> {
    pub(super) fn new(handle: TaskHandle<T>) -> Self {
        Self::of(Arc::new(Shared { handle, result: OnceLock::new() }))
    }

    fn of(shared: Arc<Shared<T>>) -> Self {
        Self {
            shared,
            waiter: Waiter::default(),
            wait: Wait::default(),
            held_back: HeldBack::default(),
        }
    }
}

impl<T: Clone> Future for SharedHandle<T> {
    type Output = Result<T, TaskError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { shared, waiter, wait, held_back } = self.get_mut();
        ready!(budget::poll_step(cx));
        let task = shared.handle.raw();
        let state = if task.has_ended() { task.load() } else { waiter.register(task, cx.waker()) };
        ready!(wait.note(held_back.poll(state, cx), cx, || Node::Task(task.clone())));
        Poll::Ready(shared.result.get_or_init(|| shared.handle.read()).clone())
    }
}

impl<T> Clone for SharedHandle<T> {
    fn clone(&self) -> Self {
        Self::of(self.shared.clone())
    }
}

impl<T> Drop for SharedHandle<T> {
    fn drop(&mut self) {
        self.waiter.leave(self.shared.handle.raw());
    }
}

impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        if self.result.get().is_some() {
            self.handle.mark_spent();
        }
    }
}
