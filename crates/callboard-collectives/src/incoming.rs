//! The stream of one exchange's messages.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_core::{FusedStream, Stream};
use tokio::sync::futures::OwnedNotified;

use crate::error::CollectiveError;
use crate::message::Next;
use crate::operation::{Operation, Progress};
use crate::reader::Reader;
use crate::wait::Waiter;

/// The stream that [`recv_until_finish`](crate::Communicator::recv_until_finish) returns: each
/// message with the rank that sent it.
///
/// If it ends without an error, every rank has finished sending and all that they sent to this one
/// has been read. It also ends after its first error. A message of another type is such an error,
/// and stays queued. A [timeout](crate::Communicator::set_timeout) applies to each wait for a
/// message, and fails the group.
///
/// # Cancel safety
///
/// A message is taken only in the poll that returns it. If the stream is dropped, the group stays
/// in step and the remaining messages stay for later reads.
#[must_use = "no message is read unless the stream is polled"]
pub struct Incoming<T> {
    /// `None` once the stream has ended.
    exchange: Option<Exchange<T>>,
    waiter: Waiter,
}

struct Exchange<T> {
    reader: Arc<Reader>,
    /// Takes a message of that phase or earlier. A pointer keeps the transport out of our type.
    pop: fn(&Reader, u64) -> Next<T>,
    phase: u64,
    finish: Progress<()>,
    finished: Option<Result<(), CollectiveError>>,
    changed: Option<Pin<Box<OwnedNotified>>>,
}

impl<T: 'static> Incoming<T> {
    pub(crate) fn new(
        reader: Arc<Reader>,
        pop: fn(&Reader, u64) -> Next<T>,
        phase: u64,
        finish: Operation<()>,
    ) -> Self {
        let (finish, waiter) = finish.into_parts();
        let exchange = Exchange { reader, pop, phase, finish, finished: None, changed: None };
        Self { exchange: Some(exchange), waiter }
    }

    /// Blocks this thread until the stream has its next item or has ended. It needs no runtime.
    ///
    /// # Panics
    ///
    /// In async code, like [`Operation::blocking_get`].
    #[track_caller]
    pub fn blocking_next(&mut self) -> Option<Result<(usize, T), CollectiveError>> {
        let exchange = self.exchange.as_mut()?;
        let next = self.waiter.block(|cx| exchange.poll(cx));
        self.end_unless_message(next)
    }

    fn end_unless_message(&mut self, next: Next<T>) -> Option<Result<(usize, T), CollectiveError>> {
        if !matches!(next, Ok(Some(_))) {
            self.exchange = None;
        }
        next.transpose()
    }
}

impl<T> Exchange<T> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Next<T>> {
        // Each step that learns something goes round again, to look at the queue after it.
        loop {
            if let Some(message) = (self.pop)(&self.reader, self.phase)? {
                return Poll::Ready(Ok(Some(message)));
            }
            if let Some(finished) = self.finished.take() {
                return Poll::Ready(finished.map(|()| None));
            }
            if let Poll::Ready(finished) = self.finish.poll(cx) {
                self.finished = Some(finished);
                continue;
            }
            if let Some(changed) = &mut self.changed {
                ready!(changed.as_mut().poll(cx));
            }
            self.changed = Some(Box::pin(self.reader.inbox().changed()));
        }
    }
}

impl<T: 'static> Stream for Incoming<T> {
    type Item = Result<(usize, T), CollectiveError>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        let Some(exchange) = &mut this.exchange else { return Poll::Ready(None) };
        let next = ready!(this.waiter.poll(cx, |cx| exchange.poll(cx)));
        Poll::Ready(this.end_unless_message(next))
    }
}

impl<T: 'static> FusedStream for Incoming<T> {
    fn is_terminated(&self) -> bool {
        self.exchange.is_none()
    }
}

impl<T> fmt::Debug for Incoming<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Incoming").finish_non_exhaustive()
    }
}
