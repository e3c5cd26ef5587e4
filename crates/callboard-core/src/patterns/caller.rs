//! What timers, watches and subscriptions share: making calls to one actor until told to stop.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio_util::sync::CancellationToken;

use crate::actor::{ActorRef, Mailbox, control};
use crate::task::background::{BackgroundCall, Timing};
use crate::task::effects::{in_atomic_body, on_commit, on_undo};
use crate::task::{RawTask, Scope, Scoped, TaskHandle, TaskRef};
use crate::types::ActorId;
use crate::util::sync::Mutex;
use crate::util::{OneLine, unless};

pub(super) struct BackgroundCaller {
    actor: Arc<Mailbox>,
    /// Once it has fired, no further call is made.
    stopped: CancellationToken,
    /// The calls that may not have started, oldest first.
    calls: Mutex<VecDeque<Arc<BackgroundCall>>>,
    source: Source,
    /// The start that made it.
    scope: Option<Arc<Scope>>,
}

/// Where a caller's calls come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    /// A timer, whose calls belong to whoever set it.
    Timer,
    /// Likewise, a watch on this actor.
    Watch(ActorId),
    /// A publisher, whose messages are not lost when the subscriber's state is.
    Topic,
}

impl BackgroundCaller {
    /// It ends with the start that makes it, or if the atomic call that makes it is put back.
    pub(super) fn new<A>(actor: &ActorRef<A>, source: Source) -> Arc<Self> {
        let scope = Scope::current(actor.options());
        let this = Arc::new(Self {
            actor: actor.mailbox().clone(),
            stopped: CancellationToken::new(),
            calls: Mutex::default(),
            source,
            scope: scope.clone(),
        });
        if let Some(scope) = scope {
            scope.keep(&this);
        }
        let undone = this.clone();
        on_undo(move || undone.cancel());
        this
    }

    pub(super) fn actor(&self) -> &Arc<Mailbox> {
        &self.actor
    }

    /// Makes no further call, and leaves those that wait.
    pub(super) fn stop(&self) {
        self.stopped.cancel();
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stopped.is_cancelled()
    }

    /// Runs `work` on the actor's runtime, until the caller is stopped or the actor has ended.
    pub(super) fn spawn(self: &Arc<Self>, work: impl Future<Output = ()> + Send + 'static) {
        let this = self.clone();
        self.actor.runtime().spawn(async move {
            unless(this.stopped.cancelled(), unless(control::join(&this.actor), work)).await;
            this.stopped.cancel();
        });
    }

    /// Makes a call through the user's closure, and returns it if the actor accepted it. A panic in
    /// the closure cancels the caller.
    pub(super) fn send<R>(
        &self,
        timing: Timing,
        make: impl FnOnce() -> TaskHandle<R>,
    ) -> Option<TaskRef> {
        let scope = self.scope.clone().filter(|_| self.source != Source::Topic);
        let entry = Arc::new(BackgroundCall::new(self.actor.id(), timing, scope));
        {
            // Under the lock, so that a cancel either is seen here or finds the call.
            let mut calls = self.calls.lock();
            if self.stopped.is_cancelled() {
                return None;
            }
            calls.push_back(entry.clone());
        }
        match entry.send(make) {
            // Whoever takes a lost call off the list reports it, so that it is counted once.
            Ok(_) if was_turned_away(entry.call()?) && self.forget(&entry) => None,
            Ok(handle) => Some(handle.task_ref()),
            Err(panic) => {
                tracing::error!(
                    "a timer or subscription of {} ends: its closure {}",
                    self.actor,
                    OneLine(panic)
                );
                self.cancel();
                None
            }
        }
    }

    fn forget(&self, entry: &Arc<BackgroundCall>) -> bool {
        let mut calls = self.calls.lock();
        let index = calls.iter().rposition(|other| Arc::ptr_eq(other, entry));
        index.and_then(|index| calls.remove(index)).is_some()
    }

    /// As [`forget`](Self::forget), but only if it is the oldest that has a call.
    fn forget_oldest(&self, entry: &Arc<BackgroundCall>) -> bool {
        let mut calls = self.calls.lock();
        let oldest = calls.iter().position(|other| other.call().is_some());
        let index = oldest.filter(|&index| Arc::ptr_eq(&calls[index], entry));
        index.and_then(|index| calls.remove(index)).is_some()
    }

    /// Forgets the calls that no longer wait, and withdraws the oldest others until `limit` are
    /// left. Returns how many of all those never ran.
    pub(super) fn trim(&self, limit: usize) -> u64 {
        let mut lost = 0;
        while let Some(entry) = self.surplus(limit) {
            // While it is still listed, so that a cancel cannot return before it is withdrawn.
            if entry.call().is_some_and(is_waiting) {
                entry.withdraw();
            }
            lost +=
                u64::from(self.forget_oldest(&entry) && entry.call().is_some_and(was_turned_away));
        }
        lost
    }

    fn surplus(&self, limit: usize) -> Option<Arc<BackgroundCall>> {
        let calls = self.calls.lock();
        // One that has no call yet stays, and whoever is making that call trims afterwards.
        let (index, oldest) =
            calls.iter().enumerate().find_map(|(index, entry)| Some((index, entry.call()?)))?;
        (calls.len() - index > limit || !is_waiting(oldest)).then(|| calls[index].clone())
    }

    /// Stops, and withdraws every call that has not started.
    pub(super) fn cancel(&self) {
        self.stopped.cancel();
        // Copied and not taken, so that a second cancel cannot return before the first is done.
        let calls = self.calls.lock().clone();
        // Newest first: the actor may be starting them meanwhile, and must not skip one.
        calls.iter().rev().for_each(|entry| entry.withdraw());
    }
}

fn is_waiting(call: &RawTask) -> bool {
    !call.load().has_run() && !call.has_ended()
}

fn was_turned_away(call: &RawTask) -> bool {
    let state = call.load();
    state.has_ended() && !state.has_run()
}

impl Scoped for BackgroundCaller {
    fn is_over(&self) -> bool {
        self.stopped.is_cancelled()
            && !self.calls.lock().iter().any(|entry| entry.call().is_none_or(is_waiting))
    }

    fn end(&self, is_last: bool) {
        match self.source {
            Source::Topic => self.stop(),
            // This end is the very one that it is there to report.
            Source::Watch(target)
                if is_last && self.scope.as_ref().is_some_and(|it| it.actor() == target) => {}
            Source::Timer | Source::Watch(_) => self.cancel(),
        }
    }
}

/// The user's hold on a caller, which the clones of a timer, watch or subscription share.
pub(super) struct Hold {
    caller: Arc<BackgroundCaller>,
    cancel_on_drop: AtomicBool,
}

impl Hold {
    pub(super) fn new(caller: Arc<BackgroundCaller>) -> Arc<Self> {
        Arc::new(Self { caller, cancel_on_drop: AtomicBool::new(false) })
    }

    /// In an atomic call of the caller's own actor, this waits for the commit, or a state that is
    /// put back would hold a dead timer. No call of the caller's can start before then.
    pub(super) fn cancel(&self) {
        let caller = self.caller.clone();
        if in_atomic_body() && Mailbox::current().is_some_and(|it| it.id() == caller.actor.id()) {
            on_commit(move || caller.cancel());
        } else {
            caller.cancel();
        }
    }

    pub(super) fn actor(&self) -> &Mailbox {
        &self.caller.actor
    }

    pub(super) fn cancel_on_drop(&self) {
        self.cancel_on_drop.store(true, Relaxed);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if *self.cancel_on_drop.get_mut() {
            self.caller.cancel();
        }
    }
}
