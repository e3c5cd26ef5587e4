//! A handle that many can await.

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use super::handle::HeldBack;
use super::waiters::Seat;
use super::{TaskError, TaskHandle, impl_as_task};

/// A [`TaskHandle`] that can be cloned. Each clone resolves to a clone of the result.
///
/// # Cancel safety
///
/// Dropping a clone, polled or not, affects neither the task nor the other clones.
pub struct SharedHandle<T> {
    shared: Arc<Shared<T>>,
    seat: Seat,
    held_back: HeldBack,
}

struct Shared<T> {
    handle: TaskHandle<T>,
    result: OnceLock<Result<T, TaskError>>,
}

impl_as_task!(SharedHandle<T>, |this| this.shared.handle.task);

impl<T> TaskHandle<T> {
    /// Turns this into a handle that can be cloned.
    pub fn shared(self) -> SharedHandle<T>
    where
        T: Clone + Sync,
    {
        let shared = Arc::new(Shared { handle: self, result: OnceLock::new() });
        SharedHandle { shared, seat: Seat::default(), held_back: HeldBack::default() }
    }
}

impl<T: Clone> Future for SharedHandle<T> {
    type Output = Result<T, TaskError>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Self { shared, seat, held_back } = self.get_mut();
        let handle = &shared.handle;
        ready!(handle.task.poll_result(cx, Some(seat), held_back));
        Poll::Ready(shared.result.get_or_init(|| handle.read()).clone())
    }
}

impl<T> Clone for SharedHandle<T> {
    fn clone(&self) -> Self {
        Self { shared: self.shared.clone(), seat: Seat::default(), held_back: HeldBack::default() }
    }
}

impl<T> Drop for SharedHandle<T> {
    fn drop(&mut self) {
        self.seat.vacate(&self.shared.handle.task);
    }
}

impl<T> Drop for Shared<T> {
    fn drop(&mut self) {
        self.handle.taken = self.result.get().is_some();
    }
}
