//! Waiting for a place in a full mailbox.
//!
//! A place is never set aside for a waiter, who may not be polled again. Waiters are woken in turn,
//! and each takes a place only when it is polled and finds one.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, mem};

use super::mailbox::Inner;
use super::reference::Via;
use super::{Actor, ActorRef, ExitReason, Mailbox};
use crate::pace;
use crate::task::TaskError;

/// A place in an actor's mailbox, from [`ActorRef::reserve`]. Dropping it frees the place.
#[must_use = "dropping it frees the place"]
pub struct Permit<A> {
    /// Its first call takes the place.
    actor: ActorRef<A>,
}

impl<A: Actor> Permit<A> {
    /// Wraps a place that has been taken.
    pub(super) fn new(actor: &ActorRef<A>, is_late: bool) -> Self {
        let (options, permit) = (actor.options().cloned(), Some(Arc::new(AtomicBool::new(true))));
        Self { actor: actor.via(Via { options, permit, is_late }) }
    }

    /// Hands `f` a reference whose first call takes the reserved place, and so is never refused
    /// with [`MailboxFull`](crate::TaskErrorKind::MailboxFull).
    pub fn call<T>(self, f: impl FnOnce(&A::Ref) -> T) -> T {
        f(&self.actor.clone().into())
    }
}

impl<A> Drop for Permit<A> {
    fn drop(&mut self) {
        if self.actor.via.as_deref().is_some_and(Via::spend_permit) {
            let mailbox = self.actor.mailbox();
            let mut inner = mailbox.lock();
            inner.give_back_place();
            mailbox.unlock(inner);
        }
    }
}

impl<A> fmt::Debug for Permit<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Permit").field(&self.actor).finish()
    }
}

impl<A: Actor> ActorRef<A> {
    /// Waits until the mailbox has room for a call, and holds that place.
    ///
    /// # Errors
    ///
    /// If the actor refuses calls, or begins to.
    ///
    /// # Cancel safety
    ///
    /// A future that is dropped, or just no longer polled, holds nothing and blocks nobody.
    ///
    /// ```
    /// # struct Counter(u64);
    /// # #[callboard::actor] impl Counter { fn add(&mut self, by: u64) { self.0 += by } }
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let counter = callboard::ActorOptions::new().max_pending_calls(8).spawn(Counter(0))?;
    /// for _ in 0..100 {
    ///     counter.reserve().await?.call(|counter| counter.add(1));
    /// }
    /// # Ok(()) }
    /// ```
    pub fn reserve(&self) -> impl Future<Output = Result<Permit<A>, TaskError>> + Send + use<A> {
        let actor = self.clone();
        async move {
            let mailbox = actor.mailbox();
            let mut waiter = Waiter { mailbox, ticket: None };
            poll_fn(|cx| waiter.poll(cx))
                .await
                .map_err(|reason| mailbox.error("reserve", &reason))?;
            Ok(Permit::new(&actor, false))
        }
    }
}

/// The places that are reserved, and who waits for one.
#[derive(Default)]
pub(super) struct Room {
    reserved: usize,
    /// The calls that a proxy has sent, and that may still be waiting on the other node.
    pub(super) sent: usize,
    /// By ticket, so that a waiter who is woken in vain keeps its turn.
    waiting: BTreeMap<u64, Waker>,
    tickets: u64,
    has_usher: bool,
}

struct Waiter<'a> {
    mailbox: &'a Mailbox,
    ticket: Option<u64>,
}

impl Waiter<'_> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ExitReason>> {
        ready!(pace::poll_unit(cx));
        let mut inner = self.mailbox.lock();
        if let Some(reason) = inner.life.refusal() {
            return Poll::Ready(Err(reason));
        }
        if self.mailbox.take_place(&mut inner) {
            return Poll::Ready(Ok(()));
        }
        let room = inner.room.get_or_insert_default();
        room.tickets += 1;
        room.waiting.insert(*self.ticket.get_or_insert(room.tickets), cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            let _waker = self.mailbox.lock().room.as_mut().map(|room| room.waiting.remove(&ticket));
        }
    }
}

/// Whom to wake once the mailbox is unlocked.
#[derive(Default)]
pub(super) struct Offer {
    wakers: Vec<Waker>,
    needs_usher: bool,
}

impl Offer {
    pub(super) fn deliver(self, mailbox: &Arc<Mailbox>) {
        self.wakers.into_iter().for_each(Waker::wake);
        if self.needs_usher {
            mailbox.host.chore(mailbox.clone().usher());
        }
    }
}

impl Inner {
    /// How many calls have been accepted and not yet started.
    pub(super) fn pending(&self) -> usize {
        self.queue.waiting() + self.room.as_ref().map_or(0, |room| room.sent)
    }

    /// Whether anybody waits for a place.
    #[inline]
    pub(super) fn has_waiters(&self) -> bool {
        self.room.as_ref().is_some_and(|room| !room.waiting.is_empty())
    }

    pub(super) fn give_back_place(&mut self) {
        self.room.as_mut().expect("a place was reserved").reserved -= 1;
    }
}

impl Mailbox {
    #[inline]
    pub(super) fn has_place(&self, inner: &Inner) -> bool {
        let taken = inner.room.as_ref().map_or(0, |room| room.reserved + room.sent);
        inner.queue.waiting() + taken < self.settings().max_pending()
    }

    /// Reserves a place, if there is one.
    pub(super) fn take_place(&self, inner: &mut Inner) -> bool {
        let has_place = self.has_place(inner);
        inner.room.get_or_insert_default().reserved += usize::from(has_place);
        has_place
    }

    pub(super) fn offer_room(&self, inner: &mut Inner) -> Offer {
        let (open, has_place) = (inner.life.is_open(), self.has_place(inner));
        match &mut inner.room {
            Some(room) if !open => Offer {
                wakers: mem::take(&mut room.waiting).into_values().collect(),
                needs_usher: false,
            },
            Some(room) if has_place => Offer {
                wakers: room.waiting.pop_first().map(|(_, waker)| waker).into_iter().collect(),
                needs_usher: !room.waiting.is_empty() && !mem::replace(&mut room.has_usher, true),
            },
            _ => Offer::default(),
        }
    }

    /// Wakes one waiter after another for as long as a place stays free. Waking them all at once
    /// would cost as much for each call as there are waiters.
    async fn usher(self: Arc<Self>) {
        loop {
            tokio::task::yield_now().await;
            let mut inner = self.lock();
            let offer = self.offer_room(&mut inner);
            if offer.wakers.is_empty() {
                inner.room.get_or_insert_default().has_usher = false;
                return;
            }
            drop(inner);
            offer.deliver(&self);
        }
    }
}
