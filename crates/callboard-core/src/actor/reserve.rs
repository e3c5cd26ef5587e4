//! Waiting for a place in a full mailbox.
//!
//! A place is never set aside for a waiter, who may not be polled again. Waiters are woken in turn,
//! and each takes a place only when it is polled and finds one.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::{fmt, mem};

use super::mailbox::Inner;
use super::reference::CallOptions;
use super::waits::{self, Awaited};
use super::{ActorRef, Callee, Mailbox, control};
use crate::runtime::budget;
use crate::task::waits::reported;
use crate::types::{ExitReason, TaskError};

/// A place in an actor's mailbox, from [`ActorRef::reserve`]. Dropping it frees the place.
#[must_use = "dropping it frees the place"]
pub struct Permit<A> {
    /// Its first call takes the place.
    actor: ActorRef<A>,
}

impl<A: Callee> Permit<A> {
    /// For a call that needs no place.
    pub(super) fn unreserved(actor: ActorRef<A>) -> Self {
        Self { actor }
    }

    /// Hands `f` a reference whose first call takes the reserved place, and so is never refused
    /// with [`MailboxFull`](crate::TaskErrorKind::MailboxFull).
    pub fn call<T>(self, f: impl FnOnce(&A::Ref) -> T) -> T {
        f(&self.actor.clone().into())
    }
}

impl<A> Drop for Permit<A> {
    fn drop(&mut self) {
        if self.actor.call_options().is_some_and(CallOptions::spend_permit) {
            let mailbox = self.actor.mailbox();
            let mut inner = mailbox.lock();
            Reservations::give_back(&mut inner);
            mailbox.unlock(inner);
        }
    }
}

impl<A> fmt::Debug for Permit<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Permit").field(&self.actor).finish()
    }
}

pub(super) async fn reserve<A>(actor: ActorRef<A>) -> Result<Permit<A>, TaskError> {
    let mailbox = actor.mailbox();
    let mut waiter = Waiter { mailbox, ticket: None };
    let reserved = reported(|| waits::node(mailbox, Awaited::Place), poll_fn(|cx| waiter.poll(cx)));
    reserved.await.map_err(|why| control::wait_error(mailbox, "reserve", mailbox.failure(&why)))?;
    Ok(Permit { actor: actor.with_permit() })
}

/// The places that are reserved, and who waits for one.
#[derive(Default)]
pub(super) struct Reservations {
    reserved: usize,
    /// The calls that a proxy has sent, and that may still be waiting on the other node.
    sent: usize,
    /// By ticket, so that a waiter who is woken in vain keeps its turn.
    waiting: BTreeMap<u64, Waker>,
    tickets: u64,
    /// A task is waking one waiter after another.
    is_waking: bool,
}

impl Reservations {
    /// How many places are taken by other than queued calls.
    #[inline]
    pub(super) fn taken(&self) -> usize {
        self.reserved + self.sent
    }

    #[inline]
    pub(super) fn has_waiters(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub(super) fn sent(&self) -> usize {
        self.sent
    }

    /// Sets whether a sent call takes a place, which `counted` remembers.
    #[cfg(feature = "wire")]
    pub(super) fn count_sent(inner: &mut Inner, counted: &mut bool, is_pending: bool) {
        let this = inner.reservations.get_or_insert_default();
        this.sent =
            this.sent + usize::from(is_pending) - usize::from(mem::replace(counted, is_pending));
    }

    pub(super) fn give_back(inner: &mut Inner) {
        inner.reservations.as_mut().expect("a place was reserved").reserved -= 1;
    }

    pub(super) fn offer(mailbox: &Mailbox, inner: &mut Inner) -> Offer {
        let (is_open, has_place) = (inner.life.is_open(), mailbox.has_place(inner));
        match &mut inner.reservations {
            Some(this) if !is_open => Offer {
                wakers: mem::take(&mut this.waiting).into_values().collect(),
                has_more: false,
            },
            Some(this) if has_place => Offer {
                wakers: this.waiting.pop_first().map(|(_, waker)| waker).into_iter().collect(),
                has_more: !this.waiting.is_empty() && !mem::replace(&mut this.is_waking, true),
            },
            _ => Offer::default(),
        }
    }
}

struct Waiter<'a> {
    mailbox: &'a Mailbox,
    ticket: Option<u64>,
}

impl Waiter<'_> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ExitReason>> {
        ready!(budget::poll_unit(cx));
        let mut inner = self.mailbox.lock();
        if let Some(reason) = inner.life.refusal() {
            return Poll::Ready(Err(reason));
        }
        let has_place = self.mailbox.has_place(&inner);
        let all = inner.reservations.get_or_insert_default();
        if has_place {
            all.reserved += 1;
            return Poll::Ready(Ok(()));
        }
        all.tickets += 1;
        all.waiting.insert(*self.ticket.get_or_insert(all.tickets), cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            let _waker =
                self.mailbox.lock().reservations.as_mut().map(|all| all.waiting.remove(&ticket));
        }
    }
}

/// Whom to wake once the mailbox is unlocked.
#[derive(Default)]
#[must_use]
pub(super) struct Offer {
    wakers: Vec<Waker>,
    /// Others wait too, and no task is waking them yet.
    has_more: bool,
}

impl Offer {
    pub(super) fn deliver(self, mailbox: &Arc<Mailbox>) {
        self.wakers.into_iter().for_each(Waker::wake);
        if self.has_more {
            mailbox.runtime().spawn(wake_in_turn(mailbox.clone()));
        }
    }
}

/// Wakes one waiter after another for as long as a place stays free. Waking them all at once would
/// cost as much for each call as there are waiters.
async fn wake_in_turn(mailbox: Arc<Mailbox>) {
    loop {
        tokio::task::yield_now().await;
        let mut inner = mailbox.lock();
        let offer = Reservations::offer(&mailbox, &mut inner);
        if offer.wakers.is_empty() {
            inner.reservations.get_or_insert_default().is_waking = false;
            return;
        }
        drop(inner);
        offer.deliver(&mailbox);
    }
}
