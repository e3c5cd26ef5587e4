//! The items of streaming calls.
//!
//! The actor's node sends an item only for a credit, and the caller's gives credits only for room in
//! the stream's buffer. So an item never waits in the engine, and a slow reader holds up the method.
//! What the method had emitted when it ended goes out at once, into room that is kept for that.

use std::marker::PhantomData;
use std::sync::Arc;
use std::task::{Poll, Waker};

use callboard_core::__private::remote::{STREAM_BUFFER, contain};
use callboard_core::TaskId;
use futures_util::future::BoxFuture;
use tokio::sync::mpsc;

use super::awaiting::{Awaited, SentCall, Task};
use super::endpoint::Outbound;
use super::portable::Returned;
use super::values::Encoded;
use super::{Engine, Shared, poll_unconstrained};
use crate::wire::Request;

/// The credits that a stream begins with, and the most that it has.
pub(super) const CREDITS: u32 = 16;
/// How many items the caller's end holds.
pub(super) const ROOM: usize = CREDITS as usize + STREAM_BUFFER;

/// The caller's end.
pub(super) trait Sink: Send {
    fn deliver(&self, node: &Arc<Shared>, item: &[u8]) -> Result<(), String>;

    /// Waits until there is room for half of the credits, and gives as many as there is room for.
    /// It gives none if the stream has been dropped.
    fn credits(&self) -> BoxFuture<'static, Option<u32>>;
}

/// The method's end.
pub(super) trait Source: Send {
    /// With no `waker`, the method has ended, and only what it has emitted is given.
    fn next(
        &mut self,
        node: &Arc<Shared>,
        waker: Option<&Waker>,
    ) -> Option<Result<Encoded, String>>;

    /// Drops what the method emits from now on.
    fn close(&mut self);
}

struct End<C, How>(C, PhantomData<fn(How)>);

pub(super) fn sink<T: Returned<How>, How: 'static>(items: mpsc::Sender<T>) -> Box<dyn Sink> {
    Box::new(End(items, PhantomData))
}

pub(super) fn source<T: Returned<How>, How: 'static>(items: mpsc::Receiver<T>) -> Box<dyn Source> {
    Box::new(End(items, PhantomData))
}

impl<T: Returned<How>, How> Sink for End<mpsc::Sender<T>, How> {
    fn deliver(&self, node: &Arc<Shared>, item: &[u8]) -> Result<(), String> {
        match self.0.try_reserve() {
            Ok(room) => {
                let item = node.decode_returned(item)?;
                contain(|| room.send(item))
            }
            Err(mpsc::error::TrySendError::Closed(())) => Ok(()),
            Err(mpsc::error::TrySendError::Full(())) => Err("it came with no credit".to_owned()),
        }
    }

    fn credits(&self) -> BoxFuture<'static, Option<u32>> {
        let items = self.0.clone();
        Box::pin(async move {
            drop(items.reserve_many(ROOM - CREDITS as usize / 2).await.ok()?);
            (items.capacity() - STREAM_BUFFER).try_into().ok()
        })
    }
}

impl<T: Returned<How>, How> Source for End<mpsc::Receiver<T>, How> {
    fn next(
        &mut self,
        node: &Arc<Shared>,
        waker: Option<&Waker>,
    ) -> Option<Result<Encoded, String>> {
        let item = if let Some(waker) = waker {
            let Poll::Ready(item) = poll_unconstrained(self.0.recv(), waker) else { return None };
            item
        } else {
            self.0.close();
            self.0.try_recv().ok()
        };
        item.map(|item| node.encode_returned(item))
    }

    fn close(&mut self) {
        self.0.close();
        let _ = contain(|| while self.0.try_recv().is_ok() {});
    }
}

/// What the caller's node knows of a stream's credits.
pub(super) struct Credits {
    left: u32,
    /// The wait for more. It sets room aside, so it must go before an item can be delivered.
    refill: Option<BoxFuture<'static, Option<u32>>>,
}

impl Default for Credits {
    fn default() -> Self {
        Self { left: CREDITS, refill: None }
    }
}

impl Engine {
    /// Passes an item on to the reader of a stream.
    pub(super) fn deliver_item(&self, call: &mut SentCall, item: &[u8]) -> Result<(), String> {
        let items = Outbound::of(&call.sent).items.as_ref().ok_or("the call is no stream")?;
        call.credits.refill = None;
        items.deliver(&self.node, item)?;
        if call.credits.left == 1 {
            call.credits.refill = Some(items.credits());
            self.waker(Self::give_credits, call.sent.id()).wake();
        }
        call.credits.left = call.credits.left.saturating_sub(1);
        Ok(())
    }

    fn give_credits(&mut self, id: TaskId) {
        let waker = self.waker(Self::give_credits, id);
        if let Some(Awaited { state, task: Task::Call(call) }) = self.awaited.get_mut(&id)
            && let Some(refill) = &mut call.credits.refill
            && let Poll::Ready(credits) = poll_unconstrained(refill, &waker)
        {
            call.credits = Credits { left: credits.unwrap_or(0), refill: None };
            self.links.request(state.whom(), id, credits.map_or(Request::Unread, Request::Credit));
        }
    }
}
