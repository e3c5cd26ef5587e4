//! What timers and subscriptions share: making calls to one actor until told to stop.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio_util::sync::CancellationToken;

use crate::actor::{ActorRef, Mailbox};
use crate::observe::OneLine;
use crate::sync::Mutex;
use crate::task::state::{ENDED, RAN};
use crate::task::{
    Errand, Record, Scope, Scoped, TaskHandle, TaskRef, in_atomic_body, on_commit, on_undo,
};
use crate::util::unless;

pub(super) struct Courier {
    pub(super) actor: Arc<Mailbox>,
    /// Once it has fired, no further call is made.
    pub(super) stopped: CancellationToken,
    /// The calls that may not have started, oldest first.
    errands: Mutex<VecDeque<Arc<Errand>>>,
    /// The start that its calls belong to.
    scope: Option<Arc<Scope>>,
}

/// Where a courier's calls come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    /// Whoever set it up, as with a timer. Its calls end with it.
    Maker,
    /// A publisher, whose messages are not lost when the subscriber's state is.
    Others,
}

impl Courier {
    /// It ends with the start that makes it, or if the atomic call that makes it is put back.
    pub(super) fn new<A>(actor: &ActorRef<A>, source: Source) -> Arc<Self> {
        let scope = Scope::current(actor.options());
        let this = Arc::new(Self {
            actor: actor.mailbox().clone(),
            stopped: CancellationToken::new(),
            errands: Mutex::default(),
            scope: scope.clone().filter(|_| source == Source::Maker),
        });
        if let Some(scope) = scope {
            scope.keep(this.clone());
        }
        let undone = this.clone();
        on_undo(move || undone.cancel());
        this
    }

    /// Runs `work` on the actor's runtime, until the courier is stopped or the actor has ended.
    pub(super) fn spawn(self: &Arc<Self>, work: impl Future<Output = ()> + Send + 'static) {
        let this = self.clone();
        self.actor.host.chore(async move {
            unless(this.stopped.cancelled(), unless(this.actor.join(), work)).await;
            this.stopped.cancel();
        });
    }

    /// Makes a call through the user's closure, and returns it if the actor accepted it. A panic in
    /// the closure cancels the courier.
    pub(super) fn send<R>(&self, make: impl FnOnce() -> TaskHandle<R>) -> Option<TaskRef> {
        let errand = Arc::new(Errand::new(self.scope.clone()));
        {
            // Under the lock, so that a cancel either is seen here or finds the errand.
            let mut errands = self.errands.lock();
            if self.stopped.is_cancelled() {
                return None;
            }
            errands.push_back(errand.clone());
        }
        match errand.send(make) {
            // Whoever takes a lost call off the list reports it, so that it is counted once.
            Ok(_) if was_turned_away(errand.call()?) && self.forget(&errand) => None,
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

    fn forget(&self, errand: &Arc<Errand>) -> bool {
        let mut errands = self.errands.lock();
        let index = errands.iter().rposition(|other| Arc::ptr_eq(other, errand));
        index.and_then(|index| errands.remove(index)).is_some()
    }

    /// As [`forget`](Self::forget), but only if it is the oldest that has a call.
    fn forget_oldest(&self, errand: &Arc<Errand>) -> bool {
        let mut errands = self.errands.lock();
        let oldest = errands.iter().position(|other| other.call().is_some());
        let index = oldest.filter(|&index| Arc::ptr_eq(&errands[index], errand));
        index.and_then(|index| errands.remove(index)).is_some()
    }

    /// Forgets the calls that no longer wait, and withdraws the oldest others until `limit` are
    /// left. Returns how many of all those never ran.
    pub(super) fn trim(&self, limit: usize) -> u64 {
        let mut lost = 0;
        while let Some(errand) = self.surplus(limit) {
            // While it is still listed, so that a cancel cannot return before it is withdrawn.
            if errand.call().is_some_and(is_waiting) {
                errand.withdraw();
            }
            lost += u64::from(
                self.forget_oldest(&errand) && errand.call().is_some_and(was_turned_away),
            );
        }
        lost
    }

    fn surplus(&self, limit: usize) -> Option<Arc<Errand>> {
        let errands = self.errands.lock();
        // One that has no call yet stays, and whoever is making that call trims afterwards.
        let (index, oldest) =
            errands.iter().enumerate().find_map(|(index, errand)| Some((index, errand.call()?)))?;
        (errands.len() - index > limit || !is_waiting(oldest)).then(|| errands[index].clone())
    }

    /// Stops, and withdraws every call that has not started.
    pub(super) fn cancel(&self) {
        self.stopped.cancel();
        // Copied and not taken, so that a second cancel cannot return before the first is done.
        let errands = self.errands.lock().clone();
        // Newest first: the actor may be starting them meanwhile, and must not skip one.
        errands.iter().rev().for_each(|errand| errand.withdraw());
    }
}

fn is_waiting(call: &Record) -> bool {
    !call.state.load().any(RAN | ENDED)
}

fn was_turned_away(call: &Record) -> bool {
    let state = call.state.load();
    state.has(ENDED) && !state.has(RAN)
}

impl Scoped for Courier {
    fn is_over(&self) -> bool {
        self.stopped.is_cancelled()
            && !self.errands.lock().iter().any(|errand| errand.call().is_none_or(is_waiting))
    }

    fn end(&self) {
        if self.scope.is_some() { self.cancel() } else { self.stopped.cancel() }
    }
}

/// The user's hold on a courier, which the clones of a timer, watch or subscription share.
pub(super) struct Hold {
    pub(super) courier: Arc<Courier>,
    cancel_on_drop: AtomicBool,
}

impl Hold {
    pub(super) fn new(courier: Arc<Courier>) -> Arc<Self> {
        Arc::new(Self { courier, cancel_on_drop: AtomicBool::new(false) })
    }

    /// In an atomic call of the courier's own actor, this waits for the commit, or a state that is
    /// put back would hold a dead timer. No call of the courier's can start before then.
    pub(super) fn cancel(&self) {
        let courier = self.courier.clone();
        if in_atomic_body() && Mailbox::current().is_some_and(|it| it.id == courier.actor.id) {
            on_commit(move || courier.cancel());
        } else {
            courier.cancel();
        }
    }

    pub(super) fn cancel_on_drop(&self) {
        self.cancel_on_drop.store(true, Relaxed);
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if *self.cancel_on_drop.get_mut() {
            self.courier.cancel();
        }
    }
}
