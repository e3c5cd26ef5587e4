//! Feeding an actor from a stream.

use std::pin::pin;

use futures_util::future::{Either, select};
use futures_util::stream::FuturesUnordered;
use futures_util::{Stream, StreamExt};

use crate::actor::{ActorRef, Callee, Permit, control};
use crate::task::{TaskHandle, TaskOptions, spawn_fallible};
use crate::types::TaskError;

impl<A: Callee> ActorRef<A> {
    /// Starts a task that makes a call for each item of `items`, and resolves to their number.
    ///
    /// It takes an item only when the previous call has ended, and waits for room in the mailbox.
    /// The calls are its children, and have this reference's [options](Self::with). Their values
    /// are dropped, and a method's `Err` is logged. It keeps the actor alive, and works from any thread.
    ///
    /// If a call fails or the actor ends, the task fails with that error's kind, and with the error
    /// as its [source](std::error::Error::source). However the task ends, the stream is dropped.
    ///
    /// ```
    /// # struct Counter(u64);
    /// # #[callboard::actor] impl Counter { fn add(&mut self, by: u64) -> u64 { self.0 += by; self.0 } }
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), callboard::TaskError> {
    /// # let numbers = futures_util::stream::iter(1..=4);
    /// let counter = callboard::spawn(Counter(0));
    /// let fed = counter.feed(numbers, |counter, number| counter.add(number)).await?;
    /// assert_eq!((fed, counter.add(0).await?), (4, 10));
    /// # Ok(()) }
    /// ```
    pub fn feed<T: Send + 'static, R: Send + 'static>(
        &self,
        items: impl Stream<Item = T> + Send + 'static,
        call: impl FnMut(&A::Ref, T) -> TaskHandle<R> + Send + 'static,
    ) -> TaskHandle<u64> {
        self.feed_concurrent(1, items, call)
    }

    /// Like [`feed`](Self::feed), with up to `limit` calls that have not ended, for a pool or for
    /// `&self` methods. They are submitted in order.
    ///
    /// After a failure it takes no more items, and reports it once the other calls have ended.
    ///
    /// # Panics
    ///
    /// If `limit` is zero.
    #[track_caller]
    pub fn feed_concurrent<T: Send + 'static, R: Send + 'static>(
        &self,
        limit: usize,
        items: impl Stream<Item = T> + Send + 'static,
        call: impl FnMut(&A::Ref, T) -> TaskHandle<R> + Send + 'static,
    ) -> TaskHandle<u64> {
        assert!(limit > 0, "the limit of `feed_concurrent` must be at least 1");
        let options = TaskOptions::new().name(format!("{}.feed", self.mailbox().spec().name));
        let _runtime = self.mailbox().runtime().handle().enter();
        spawn_fallible(&options, self.clone().pour(limit, items, call))
    }

    async fn pour<T, R>(
        self,
        limit: usize,
        items: impl Stream<Item = T>,
        mut call: impl FnMut(&A::Ref, T) -> TaskHandle<R>,
    ) -> Result<u64, TaskError> {
        let mut items = pin!(items);
        let mut calls = FuturesUnordered::new();
        let mut fed = 0;
        let mut outcome = loop {
            // Made once for each item, since dropping it would drop an item that waits for room.
            let next = pin!(self.admit(&mut items));
            match while_running(&mut calls, limit, next).await {
                Ok(Some((permit, item))) => {
                    calls.push(permit.call(|actor| call(actor, item)).succeeded());
                }
                Ok(None) => break Ok(fed),
                Err(error) => break Err(error),
            }
            fed += 1;
        };
        while let Some(result) = calls.next().await {
            outcome = outcome.and_then(|fed| result.map(|()| fed));
        }
        outcome
    }

    /// The next item, and a place for its call.
    async fn admit<T>(
        &self,
        items: &mut (impl Stream<Item = T> + Unpin),
    ) -> Result<Option<(Permit<A>, T)>, TaskError> {
        match select(items.next(), pin!(control::join(self.mailbox()))).await {
            Either::Left((Some(item), _)) => Ok(Some((self.reserve().await?, item))),
            Either::Left((None, _)) => Ok(None),
            // An actor that has ended refuses, and says why.
            Either::Right(_) => self.reserve().await.map(|_| None),
        }
    }
}

/// Awaits `next` once fewer than `limit` calls are left, unless one of them fails first.
async fn while_running<T>(
    calls: &mut FuturesUnordered<impl Future<Output = Result<(), TaskError>>>,
    limit: usize,
    mut next: impl Future<Output = Result<T, TaskError>> + Unpin,
) -> Result<T, TaskError> {
    while !calls.is_empty() {
        let ended = if calls.len() < limit {
            match select(calls.next(), &mut next).await {
                Either::Left((ended, _)) => ended,
                Either::Right((next, _)) => return next,
            }
        } else {
            calls.next().await
        };
        ended.transpose()?;
    }
    next.await
}
