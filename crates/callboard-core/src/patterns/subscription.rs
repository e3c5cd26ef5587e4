//! One subscriber of a topic, and the bound on the messages that wait for it.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::caller::{BackgroundCaller, Hold};
use crate::actor::{Callee, WeakRef, winding};
use crate::task::{CurrentTask, TaskHandle};

/// One actor's subscription to a [`Topic`](crate::Topic).
///
/// It keeps no actor alive. It ends when it is cancelled, when its actor ends, when the topic is
/// dropped, or if its closure panics. One that a factory or `on_start` makes ends with that state,
/// and any other survives its actor's restarts. Clones are the same subscription, and dropping them
/// cancels nothing.
#[derive(Clone)]
pub struct Subscription {
    hold: Arc<Hold>,
    backlog: Arc<Backlog>,
}

struct Backlog {
    limit: AtomicUsize,
    missed: AtomicU64,
}

/// Submits a message to one subscriber, and returns whether that accepted it.
pub(super) type Deliver<T> = Box<dyn Fn(&T) -> bool + Send + Sync>;

impl Subscription {
    /// Makes the user's side of a subscription, and the topic's.
    pub(super) fn new<A: Callee, T: Clone, R>(
        caller: &Arc<BackgroundCaller>,
        actor: WeakRef<A>,
        call: impl Fn(&A::Ref, T) -> TaskHandle<R> + Send + Sync + 'static,
    ) -> (Self, Deliver<T>) {
        let backlog = Arc::new(Backlog { limit: usize::MAX.into(), missed: 0.into() });
        let this = Self { hold: Hold::new(caller.clone()), backlog: backlog.clone() };
        let caller = caller.clone();
        let deliver = move |message: &T| {
            let miss = |count| backlog.missed.fetch_add(count, Relaxed);
            let limit = backlog.limit.load(Relaxed);
            // Asked here, since the closure counts as a task's code, which shutdown lets in.
            let is_shut = !CurrentTask::may_submit(caller.actor().runtime());
            let accepted =
                winding::admit_message(&actor, is_shut).is_some_and(|(actor, timing)| {
                    miss(caller.trim(limit - 1));
                    caller.send(timing, || call(&actor, message.clone())).is_some()
                });
            // Another publisher may have taken the same room.
            miss(caller.trim(limit) + u64::from(!accepted));
            accepted
        };
        (this, Box::new(deliver))
    }

    /// Sets how many messages may wait for this subscriber. One more pushes out the oldest, so with
    /// 1 the subscriber gets only the latest. By default only its mailbox limits them.
    ///
    /// # Panics
    ///
    /// If `limit` is zero.
    #[track_caller]
    pub fn set_limit(&self, limit: usize) {
        assert!(limit > 0, "the limit of a subscription must be at least 1");
        self.backlog.limit.store(limit, Relaxed);
    }

    /// How many messages have been pushed out at the limit, or refused by the actor. One whose
    /// call timed out in the queue is counted by a later `publish`.
    pub fn missed(&self) -> u64 {
        self.backlog.missed.load(Relaxed)
    }

    /// Ends the subscription. It never waits, works from any thread, and may be repeated.
    ///
    /// When it returns, no further message will be handled, even one that is already queued. A call
    /// that has started runs on.
    pub fn cancel(&self) {
        self.hold.cancel();
    }

    /// Makes dropping the last clone cancel the subscription.
    #[must_use = "dropping it cancels the subscription"]
    pub fn cancel_on_drop(self) -> Self {
        self.hold.cancel_on_drop();
        self
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription")
            .field("actor", &format_args!("{}", self.hold.actor()))
            .field("missed", &self.missed())
            .finish_non_exhaustive()
    }
}
