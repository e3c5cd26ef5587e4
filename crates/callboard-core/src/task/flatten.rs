//! One `?` for a call that returns a `Result`.

use std::fmt;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::TaskHandle;
use crate::types::TaskError;

impl<T, E> TaskHandle<Result<T, E>> {
    /// Turns a [`TaskError`] into the method's own error type, so that one `?` unwraps the call.
    ///
    /// That type may be `anyhow::Error`, a `Box<dyn Error + Send + Sync>`, an `io::Error`, or an enum
    /// with a variant `#[from] TaskError`.
    ///
    /// ```
    /// # struct Disk;
    /// #[callboard::actor]
    /// impl Disk {
    ///     fn free(&self) -> std::io::Result<u64> { Ok(7) }
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
    /// assert_eq!(callboard::spawn(Disk).free().flatten().await?, 7);
    /// # Ok(()) }
    /// ```
    pub fn flatten(self) -> Flatten<T, E>
    where
        E: From<TaskError>,
    {
        self.flatten_into()
    }

    /// Like [`flatten`](Self::flatten), and turns both errors into an `F`. This is for a method
    /// whose own error type has no room for a `TaskError`.
    pub fn flatten_into<F: From<E> + From<TaskError>>(self) -> Flatten<T, E, F> {
        Flatten { handle: self, error: PhantomData }
    }
}

/// A handle with one `Result`, from [`TaskHandle::flatten`].
///
/// # Cancel safety
///
/// As for the handle.
#[must_use = "it only changes how the result is given"]
pub struct Flatten<T, E, F = E> {
    handle: TaskHandle<Result<T, E>>,
    error: PhantomData<fn() -> F>,
}

impl<T, E, F: From<E> + From<TaskError>> Future for Flatten<T, E, F> {
    type Output = Result<T, F>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Poll::Ready(Ok(ready!(Pin::new(&mut self.handle).poll(cx))??))
    }
}

impl<T, E, F> fmt::Debug for Flatten<T, E, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Flatten").field(&self.handle).finish()
    }
}
