//! Reaching an actor without becoming the reason that it lives.
//!
//! An accepted call keeps its actor alive, and lets a weak reference be upgraded. Timers and
//! subscriptions whose calls overlap could thus keep each other going for ever. So they call only
//! an actor that is *wanted*: one that would be alive without any errand.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::life::Phase;
use super::mailbox::Inner;
use super::reference::Anchor;
use super::{Actor, Mailbox, Permit, WeakRef};
use crate::task::{Record, TaskRef};
use crate::util::unless;

impl<A: Actor> WeakRef<A> {
    /// Upgrades if the actor is wanted and takes calls.
    pub(crate) fn upgrade_if_wanted(&self) -> Option<A::Ref> {
        if self.mailbox().last_errand().is_some() { None } else { self.upgrade_if_open() }
    }

    /// Unlike `upgrade`, this leaves out a supervisor's child that refuses calls only for now.
    fn upgrade_if_open(&self) -> Option<A::Ref> {
        self.upgrade().filter(|_| self.mailbox().lock().life.is_open())
    }

    /// Waits until the actor is wanted and has room for a call, without keeping it alive meanwhile.
    pub(crate) async fn reserve_when_wanted(&self) -> Permit<A> {
        loop {
            let mut reserve = pin!({
                let actor = self.wanted().await;
                actor.reserve()
            });
            // Declared later, so that the reference in `reserve` counts again before it is dropped.
            let mut waiting = None;
            let reserved = poll_fn(|cx| {
                drop(waiting.take());
                let polled = reserve.as_mut().poll(cx);
                waiting = polled.is_pending().then(|| Uncounted::new(self.mailbox()));
                polled
            });
            if let Ok(permit) = reserved.await {
                return permit;
            }
        }
    }

    /// Waits until the actor is wanted and takes calls, which may be never. A hook or an errand can
    /// still hand out a reference, and a supervisor can bring back an actor that was stopped.
    async fn wanted(&self) -> A::Ref {
        loop {
            let changed = self.mailbox().changed.notified();
            if let Some(errand) = self.mailbox().last_errand() {
                let errand = TaskRef::new(&errand);
                unless(changed, errand.ended()).await;
            } else if let Some(actor) = self.upgrade_if_open() {
                return actor;
            } else {
                changed.await;
            }
        }
    }
}

/// While this exists, one reference that its owner holds does not count.
struct Uncounted<'a>(&'a Mailbox);

impl<'a> Uncounted<'a> {
    fn new(mailbox: &'a Arc<Mailbox>) -> Self {
        drop(Anchor(mailbox.clone()));
        Self(mailbox)
    }
}

impl Drop for Uncounted<'_> {
    fn drop(&mut self) {
        self.0.refs.fetch_add(1, Relaxed);
    }
}

impl Mailbox {
    /// If errands are all that keep the actor alive, one of them.
    fn last_errand(&self) -> Option<Record> {
        if self.refs.load(Acquire) > 0 || self.settings().keep_alive {
            return None;
        }
        let mut errand = None;
        let wanted = self.any_live_call(&self.lock(), |call| {
            errand.get_or_insert_with(|| call.clone());
            !call.is_errand()
        });
        errand.filter(|_| !wanted)
    }

    /// Whether `test` holds for any accepted call that has not ended. A pool's run on its members.
    pub(super) fn any_live_call(
        &self,
        inner: &Inner,
        mut test: impl FnMut(&Record) -> bool,
    ) -> bool {
        let mut test = |call: &Record| !call.has_ended() && test(call);
        inner.queue.calls().any(&mut test)
            || self.members().iter().any(|member| {
                member.lock().queue.running().any(|it| it.ticket().home.id == self.id && test(it))
            })
    }

    /// Whether `join` would resolve.
    pub(crate) fn has_ended(&self) -> bool {
        self.lock().life.phase() == Phase::Ended
    }
}
