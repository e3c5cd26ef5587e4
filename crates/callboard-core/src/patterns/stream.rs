//! Streaming calls: a call, and a bounded channel from it to its caller.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::Stream;
use futures_util::stream::FusedStream;
use tokio::sync::mpsc::{self, error::TrySendError};
use tokio::task::coop;

use crate::actor::{Mailbox, waits};
use crate::runtime::choices;
use crate::task::waiters::Poller;
use crate::task::waits::{Condition, Needs, Node, NodeKey, reported};
use crate::task::{CancelOnDrop, TaskHandle, context, end, impl_as_task};
use crate::types::{Ending, Failure, TaskError, TaskErrorKind};
use crate::util::sync::Mutex;
use crate::util::{block_on, unless};

/// How many items a method may be ahead of its caller.
const BUFFER: usize = 16;

#[cfg(feature = "wire")]
pub(crate) mod remote;

/// Makes a streaming call.
pub fn stream<T: Send + 'static>(
    start: impl FnOnce(Emitter<T>) -> TaskHandle<()>,
) -> TaskStream<T> {
    let (sender, items) = mpsc::channel(BUFFER);
    let last_read = Arc::new(LastRead::default());
    let call = start(Emitter { items: sender, last_read: last_read.clone() }).cancel_on_drop();
    TaskStream { call, items, last_read, left: 0, error: None }
}

/// Ends the streaming call that is running with what its method has returned.
pub fn end_stream<T: Ending>(returned: T) {
    if let Err(error) = returned.into_result() {
        end::fail_current(&Failure::caused_by(
            TaskErrorKind::ReturnedErr,
            error.to_string(),
            error,
        ));
    }
}

/// Who last asked for an item, and [when](choices::real_nanos).
type LastRead = Mutex<Option<(Poller, u64)>>;

/// That the reader takes an item from a method of `actor`'s.
///
/// The reader is taken to be held up by a call to that actor which it has made since its last read.
/// One made before is evidently awaited beside the reading.
struct Read {
    actor: Option<Arc<Mailbox>>,
    last_read: Arc<LastRead>,
}

impl Condition for Read {
    fn key(&self) -> NodeKey {
        (Arc::as_ptr(&self.last_read).addr(), 0)
    }

    fn wakers(&self) -> usize {
        // The channel's, and the one that a cancel wakes.
        2
    }

    fn needs(&self) -> Needs {
        let last_read = self.last_read.lock().clone().zip(self.actor.as_ref());
        Needs::all_of(
            last_read
                .into_iter()
                .flat_map(|((reader, at), actor)| waits::awaited_by(actor, &reader, at)),
        )
    }
}

/// Where a `#[call(stream)]` method sends its items. It may be 16 items ahead of its caller.
///
/// Once the call has been cancelled or has ended, or the caller has dropped the stream, sending no
/// longer waits and the items are dropped. An ordinary async method needs no check for that, and a
/// blocking, cooperative or shielded one should look at [`is_closed`](Self::is_closed). No
/// cancel reaches a shielded call that has started, so only dropping its stream closes that.
pub struct Emitter<T> {
    items: mpsc::Sender<T>,
    last_read: Arc<LastRead>,
}

impl<T> Emitter<T> {
    /// Sends an item, once the caller has room for it.
    ///
    /// # Cancel safety
    ///
    /// If the future is dropped, the item is dropped unsent.
    pub async fn send(&self, item: T) {
        coop::consume_budget().await;
        // Even if there is room: an earlier item may have been dropped, and none may follow a gap.
        if context::is_cancelled() {
            return;
        }
        if let Err(TrySendError::Full(item)) = self.items.try_send(item) {
            // A cooperative body is not dropped, so it must not be left waiting on an idle caller.
            let read = || {
                Node::Condition(Arc::new(Read {
                    actor: Mailbox::current(),
                    last_read: self.last_read.clone(),
                }))
            };
            unless(context::cancelled(), reported(read, self.items.send(item))).await;
        }
    }

    /// Like [`send`](Self::send), for a blocking method.
    ///
    /// # Panics
    ///
    /// In async code.
    #[track_caller]
    pub fn blocking_send(&self, item: T) {
        block_on(self.send(item));
    }

    /// Whether nobody will see further items: the stream was dropped, or the call was cancelled.
    pub fn is_closed(&self) -> bool {
        self.items.is_closed() || context::is_cancelled()
    }
}

impl<T> fmt::Debug for Emitter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Emitter").finish_non_exhaustive()
    }
}

/// The items of a streaming call. It is a task like any other.
///
/// If the call ends without finishing, or its method returns an `Err`, the items that it had sent are
/// followed by its error, and then the stream ends. Dropping the stream before its end cancels the call recursively.
///
/// # Cancel safety
///
/// Waiting for an item and giving up loses none.
///
/// ```
/// use callboard::Emitter;
///
/// struct Squares;
///
/// #[callboard::actor]
/// impl Squares {
///     #[call(stream)]
///     async fn up_to(&self, last: u32, out: Emitter<u32>) {
///         for n in 1..=last {
///             out.send(n * n).await;
///         }
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), callboard::TaskError> {
/// let mut squares = callboard::spawn(Squares).up_to(3);
/// let mut sum = 0;
/// while let Some(square) = squares.next().await {
///     sum += square?;
/// }
/// assert_eq!(sum, 14);
/// # Ok(()) }
/// ```
#[must_use = "dropping it cancels the call"]
pub struct TaskStream<T> {
    // First, so that the call is cancelled before it can find the channel closed.
    call: CancelOnDrop<()>,
    items: mpsc::Receiver<T>,
    last_read: Arc<LastRead>,
    /// Once the call has ended, how many items go before its error.
    left: usize,
    error: Option<TaskError>,
}

impl_as_task!(TaskStream<T>, |this| this.call.handle().raw());

impl<T> TaskStream<T> {
    /// The next item, or the call's error, or `None` once the call has ended and all is read.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses no item.
    pub async fn next(&mut self) -> Option<Result<T, TaskError>> {
        std::future::poll_fn(|cx| Pin::new(&mut *self).poll_next(cx)).await
    }
}

impl<T> Stream for TaskStream<T> {
    type Item = Result<T, TaskError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if !self.call.handle().is_spent() {
            let _earlier =
                self.last_read.lock().replace((Poller::current(cx.waker()), choices::real_nanos()));
            // The emitter may outlive the call, in a task that it was given to.
            if self.call.handle().raw().has_ended() {
                self.items.close();
            }
            if let Poll::Ready(Some(item)) = self.items.poll_recv(cx) {
                return Poll::Ready(Some(Ok(item)));
            }
            self.error = ready!(Pin::new(&mut self.call).poll(cx)).err();
            // The last items may have come since the look above, and go before the error.
            self.items.close();
            self.left = self.items.len();
        }
        // Not `poll_recv`, which waits for any `send` that has room set aside, polled or not.
        let item = if self.left > 0 { self.items.try_recv().ok() } else { None };
        self.left = self.left.saturating_sub(1);
        Poll::Ready(item.map(Ok).or_else(|| self.error.take().map(Err)))
    }
}

impl<T> FusedStream for TaskStream<T> {
    fn is_terminated(&self) -> bool {
        self.call.handle().is_spent() && self.left == 0 && self.error.is_none()
    }
}
