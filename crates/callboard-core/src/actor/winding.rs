//! Background calls to an actor that is winding down.
//!
//! An accepted call keeps its actor alive, so timers and subscriptions whose calls overlap could keep
//! each other going for ever. They therefore stop once the actor is *winding down*: it has been told
//! to stop, the system is shutting down, or background calls are all that it has.
//!
//! But a call that was accepted earlier may be waiting for one, as a write waits for the next flush.
//! For as long as such a call is left, background calls are still let in, as *late* ones. Those are no
//! reason to let in more.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::call::{Ticket, method_of};
use super::mailbox::Inner;
use super::{ActorRef, Callee, Mailbox, Permit, WeakRef, control};
use crate::task::background::Timing;
use crate::task::{RawTask, TaskRef, cancel};
use crate::types::{Failure, TaskErrorKind};
use crate::util::{maybe, unless};

/// How long a late call may outlast the earlier ones. It may itself be waiting for a background call.
const LATE_LIMIT: Duration = Duration::from_secs(5);

/// A reference to publish a message through, if the actor takes one now. `is_shut` says whether a
/// shutdown refuses the publisher. Messages are no reason to let in more of their kind.
pub(crate) fn admit_message<A: Callee>(
    actor: &WeakRef<A>,
    is_shut: bool,
) -> Option<(A::Ref, Timing)> {
    let (mailbox, inner) = (actor.mailbox(), actor.mailbox().lock());
    let timing = timing(mailbox, &inner, is_shut, |call| background(call).is_none())?;
    (timing == Timing::InTime || mailbox.has_place(&inner)).then(|| (actor.revive().into(), timing))
}

/// Waits until the actor takes a timer's or a watch's call and has room for it, without keeping it
/// alive. That may be never. But a hook can still hand out a reference, and a supervisor can bring
/// back an actor that was stopped.
///
/// A timer gives its `period`. A shutdown ends its calls, but may yet bring a call that needs one, so
/// it then looks again that often.
pub(crate) async fn admit_call<A: Callee>(
    actor: &WeakRef<A>,
    period: Option<Duration>,
) -> (Permit<A>, Timing) {
    let mailbox = actor.mailbox();
    let shut_period = || period.filter(|_| mailbox.runtime().is_closing());
    loop {
        let changed = mailbox.changed();
        let admitted = {
            let inner = mailbox.lock();
            let timing = timing(mailbox, &inner, shut_period().is_some(), |_| true);
            timing
                .map(|timing| (actor.revive(), timing))
                .ok_or_else(|| find_call(mailbox, &inner, 1, |_| true))
        };
        match admitted {
            // It may pass the mailbox's limit, since each timer has only one call at a time.
            Ok((actor, Timing::Late)) => return (Permit::unreserved(actor), Timing::Late),
            Ok((actor, timing)) => match reserve_uncounted(actor).await {
                Some(permit) if shut_period().is_none() => return (permit, timing),
                _ => {}
            },
            Err(call) => {
                let call = call.as_ref().map(TaskRef::new);
                let ended = maybe(call.as_ref().map(TaskRef::ended));
                unless(changed, unless(ended, maybe(shut_period().map(sleep)))).await;
            }
        }
    }
}

/// How a background call would come now, if it is let in. `may_wait` says which calls it is let in
/// late for.
fn timing(
    actor: &Mailbox,
    inner: &Inner,
    is_shut: bool,
    may_wait: fn(&RawTask) -> bool,
) -> Option<Timing> {
    // Whether another node wants a proxy's actor shows only when that ends.
    let is_wanted = || {
        actor.is_referred_to()
            || actor.is_proxy()
            || find_call(actor, inner, usize::MAX, |it| background(it).is_none()).is_some()
    };
    if inner.life.is_open() && !is_shut && is_wanted() {
        Some(Timing::InTime)
    } else {
        waiting_call(actor, inner, may_wait).map(|_| Timing::Late)
    }
}

async fn reserve_uncounted<A: Callee>(actor: ActorRef<A>) -> Option<Permit<A>> {
    /// While this exists, one reference that its owner holds does not count.
    struct Uncounted<'a>(&'a Mailbox);
    impl Drop for Uncounted<'_> {
        fn drop(&mut self) {
            self.0.add_ref();
        }
    }

    let mailbox = actor.mailbox().clone();
    let mut reserve = pin!(actor.reserve());
    drop(actor);
    // Declared later, so that the reference in `reserve` counts again before it is dropped.
    let mut uncounted = None;
    let reserved = poll_fn(|cx| {
        drop(uncounted.take());
        let polled = reserve.as_mut().poll(cx);
        if polled.is_pending() {
            mailbox.release_ref();
            uncounted = Some(Uncounted(&mailbox));
        }
        polled
    });
    reserved.await.ok()
}

/// Whether an accepted call may be waiting for a background call.
#[cold]
pub(super) fn is_needed(actor: &Mailbox, inner: &Inner) -> bool {
    waiting_call(actor, inner, |_| true).is_some()
}

/// Such a call. One that runs alone could not get it, and one far back in the queue waits for others.
fn waiting_call(actor: &Mailbox, inner: &Inner, test: fn(&RawTask) -> bool) -> Option<RawTask> {
    let may_wait = |call: &RawTask| {
        method_of(call).share.is_some() && background(call) != Some(Timing::Late) && test(call)
    };
    (inner.life.exit().is_none() && !actor.is_proxy())
        .then(|| find_call(actor, inner, 1, may_wait))?
}

/// Sees to it that late calls do not keep the actor from ending.
#[cold]
pub(super) fn limit_late_calls(actor: &Arc<Mailbox>) {
    if std::mem::replace(&mut actor.lock().limits_late_calls, true) {
        return;
    }
    let (runtime, actor) = (actor.runtime(), actor.clone());
    runtime.spawn(async move {
        let earlier = || waiting_call(&actor, &actor.lock(), |_| true);
        let limit = async {
            while let Some(call) = earlier() {
                TaskRef::new(&call).ended().await;
            }
            sleep(LATE_LIMIT).await;
        };
        unless(control::join(&actor), limit).await;
        // Cleared first, so that a late call either is found here or starts another of these.
        actor.lock().limits_late_calls = false;
        if earlier().is_some() {
            return limit_late_calls(&actor);
        }
        let all = actor.members().into_iter().chain([actor.clone()]).flat_map(|it| it.calls());
        let is_late =
            |call: &RawTask| background(call) == Some(Timing::Late) && is_of(call, &actor);
        let late = all.filter(is_late).map(|call| TaskRef::new(&call)).collect();
        cancel::cancel_all(
            late,
            &Failure::new(TaskErrorKind::Cancelled, "its actor is ending".to_owned()),
        );
    });
}

/// Whether the actor is certain to end, or would be if it were left alone.
pub(super) fn is_ending(actor: &Mailbox) -> bool {
    let inner = actor.lock();
    let counts = |call: &RawTask| background(call).is_none() && !call.load().is_failing();
    let is_wanted =
        actor.is_referred_to() || find_call(actor, &inner, usize::MAX, counts).is_some();
    !(is_wanted && (inner.life.is_open() || inner.life.will_reopen()))
}

/// Whether the actor ends once its calls have.
pub(super) fn will_end(actor: &Mailbox) -> bool {
    !actor.is_referred_to() || !actor.lock().life.is_open()
}

/// An accepted call that has not ended and passes `test`, among the running ones and the oldest `most`
/// of each line. A pool's run on its members.
pub(super) fn find_call(
    actor: &Mailbox,
    inner: &Inner,
    most: usize,
    test: impl Fn(&RawTask) -> bool,
) -> Option<RawTask> {
    let test = |call: &&RawTask| !call.has_ended() && test(call);
    let on = |member: &Arc<Mailbox>| {
        member.lock().slots.calls().filter(|it| is_of(it, actor)).find(test).cloned()
    };
    let own = inner.slots.calls().chain(inner.queue.calls(most)).find(test);
    own.cloned().or_else(|| actor.members().iter().find_map(on))
}

fn is_of(call: &RawTask, actor: &Mailbox) -> bool {
    Ticket::of_call(call).home().id() == actor.id()
}

fn background(call: &RawTask) -> Option<Timing> {
    Ticket::of_call(call).background()
}
