//! Reaching an actor without becoming the reason that it lives.
//!
//! An accepted call keeps its actor alive, so timers and subscriptions whose calls overlap could
//! keep each other going for ever. Their calls, *errands*, therefore end once the actor is *winding
//! down*: it has been told to stop, the system is shutting down, or errands are all that it has.
//!
//! But a call that was accepted earlier may be waiting for one, as a write waits for the next
//! flush. For as long as such a call is left, errands are still let in, as *late* ones. Those are no
//! reason to let in more.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::life::Phase;
use super::mailbox::Inner;
use super::reference::Anchor;
use super::{Actor, ActorRef, Mailbox, Permit, WeakRef};
use crate::task::state::{FAILING, LATE};
use crate::task::{Failure, Record, TaskErrorKind, TaskRef, cancel_all};
use crate::util::{maybe, unless};

/// How long a late errand may outlast the earlier calls. It may itself be waiting for an errand.
const LATE_LIMIT: Duration = Duration::from_secs(5);

/// Whether an actor takes an errand.
enum Welcome<A> {
    Yes(ActorRef<A>),
    Late(Permit<A>),
    /// Not before its life changes, or this call ends.
    No(Option<Record>),
}

impl<A: Actor> WeakRef<A> {
    /// Hands `call` a reference, if the actor takes a published message now. Messages are no
    /// reason to let in more of their kind.
    pub(crate) fn if_wanted<T>(&self, call: impl FnOnce(&A::Ref) -> T, is_shut: bool) -> Option<T> {
        match self.welcome(is_shut, |call| !call.is_errand()) {
            Welcome::Yes(actor) => Some(call(&actor.into())),
            Welcome::Late(permit) => Some(permit.call(call)),
            Welcome::No(_) => None,
        }
    }

    /// `is_shut` says whether a shutdown has begun that ends this kind of errand, and `may_wait`
    /// which calls it is let in late for.
    fn welcome(&self, is_shut: bool, may_wait: fn(&Record) -> bool) -> Welcome<A> {
        let mailbox = self.mailbox();
        let actor = || ActorRef::with_via(Anchor::new(mailbox), self.via.clone());
        let mut inner = mailbox.lock();
        if inner.life.exit().is_some() {
            return Welcome::No(None);
        }
        let is_wanted = mailbox.is_referred_to()
            || mailbox.find_live_call(&inner, |call| !call.is_errand()).is_some();
        if is_wanted && inner.life.is_open() && !is_shut {
            return Welcome::Yes(actor());
        }
        if mailbox.waiting_for_errands(&inner, may_wait).is_some() && mailbox.take_place(&mut inner)
        {
            let actor = actor();
            drop(inner);
            return Welcome::Late(Permit::new(&actor, true));
        }
        Welcome::No(mailbox.find_live_call(&inner, |_| true))
    }

    /// Waits until the actor takes an errand and has room for it, without keeping it alive. That
    /// may be never. A hook or an errand can still hand out a reference, and a supervisor can bring
    /// back an actor that was stopped.
    ///
    /// A timer gives its `period`. A shutdown ends its errands, but may yet bring a call that needs
    /// one, so it then looks again that often.
    pub(crate) async fn reserve_when_wanted(&self, period: Option<Duration>) -> Permit<A> {
        let shut_period = || period.filter(|_| self.mailbox().host.is_closing());
        loop {
            let changed = self.mailbox().changed.notified();
            match self.welcome(shut_period().is_some(), |_| true) {
                Welcome::Yes(actor) => match reserve_uncounted(actor).await {
                    Some(permit) if shut_period().is_none() => return permit,
                    _ => {}
                },
                Welcome::Late(permit) => return permit,
                Welcome::No(call) => {
                    let call = call.as_ref().map(TaskRef::new);
                    let ended = maybe(call.as_ref().map(TaskRef::ended));
                    unless(changed, unless(ended, maybe(shut_period().map(sleep)))).await;
                }
            }
        }
    }
}

async fn reserve_uncounted<A: Actor>(actor: ActorRef<A>) -> Option<Permit<A>> {
    let mailbox = actor.mailbox().clone();
    let mut reserve = pin!(actor.reserve());
    drop(actor);
    // Declared later, so that the reference in `reserve` counts again before it is dropped.
    let mut waiting = None;
    let reserved = poll_fn(|cx| {
        drop(waiting.take());
        let polled = reserve.as_mut().poll(cx);
        waiting = polled.is_pending().then(|| Uncounted::new(&mailbox));
        polled
    });
    reserved.await.ok()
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
    pub(super) fn is_referred_to(&self) -> bool {
        self.refs.load(Acquire) > 0 || self.settings().keep_alive
    }

    /// An accepted call that may be waiting for an errand. One that runs alone could not get it.
    fn waiting_for_errands(&self, inner: &Inner, test: fn(&Record) -> bool) -> Option<Record> {
        if inner.queue.lanes().next().is_none() || self.is_proxy() {
            return None;
        }
        self.find_live_call(inner, |call| {
            call.body.lane().is_some() && !call.state.load().has(LATE) && test(call)
        })
    }

    /// Marks `call` as late, and sees to it that it does not keep the actor from ending.
    #[cold]
    pub(super) fn limit_late_call(self: &Arc<Self>, call: &Record) {
        call.state.set(LATE);
        let (this, call) = (self.clone(), TaskRef::new(call));
        let earlier = move || this.waiting_for_errands(&this.lock(), |_| true);
        self.host.chore(async move {
            let earlier_calls = async {
                while let Some(earlier) = earlier() {
                    TaskRef::new(&earlier).ended().await;
                }
            };
            unless(call.ended(), earlier_calls).await;
            if timeout(LATE_LIMIT, call.ended()).await.is_err() {
                let reason = "its actor is ending".to_owned();
                cancel_all(vec![call], &Failure::new(TaskErrorKind::Cancelled, reason));
            }
        });
    }

    /// Whether it is certain to end, or would be if it were left alone.
    pub(super) fn is_ending(&self) -> bool {
        let inner = self.lock();
        let counts = |call: &Record| !call.is_errand() && !call.state.load().has(FAILING);
        let is_wanted = self.is_referred_to() || self.find_live_call(&inner, counts).is_some();
        !(is_wanted && (inner.life.is_open() || inner.life.will_reopen()))
    }

    /// An accepted call that has not ended and passes `test`. A pool's run on its members.
    pub(super) fn find_live_call(
        &self,
        inner: &Inner,
        test: impl Fn(&Record) -> bool,
    ) -> Option<Record> {
        let test = |call: &&Record| !call.has_ended() && test(call);
        let is_ours = |call: &&Record| call.ticket().home.id == self.id;
        let on =
            |member: &Arc<Self>| member.lock().queue.running().filter(is_ours).find(test).cloned();
        inner.queue.calls().find(test).cloned().or_else(|| self.members().iter().find_map(on))
    }

    /// Whether `join` would resolve.
    pub(crate) fn has_ended(&self) -> bool {
        self.lock().life.phase() == Phase::Ended
    }
}
