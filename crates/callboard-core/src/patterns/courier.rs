//! What timers and subscriptions share: making calls to one actor until told to stop.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::actor::Mailbox;
use crate::observe::OneLine;
use crate::sync::Mutex;
use crate::task::state::{ENDED, RAN};
use crate::task::{Errand, Record, TaskHandle, TaskRef};
use crate::util::unless;

pub(super) struct Courier {
    pub(super) actor: Arc<Mailbox>,
    /// Once it has fired, no further call is made.
    pub(super) stopped: CancellationToken,
    /// The calls that may not have started, oldest first.
    errands: Mutex<VecDeque<Arc<Errand>>>,
}

impl Courier {
    pub(super) fn new(actor: &Arc<Mailbox>, stopped: CancellationToken) -> Arc<Self> {
        Arc::new(Self { actor: actor.clone(), stopped, errands: Mutex::default() })
    }

    /// Runs `work` on the actor's runtime, until the courier is stopped or the actor has ended.
    pub(super) fn spawn(self: &Arc<Self>, work: impl Future<Output = ()> + Send + 'static) {
        let this = self.clone();
        self.actor.host.chore(async move {
            unless(this.stopped.cancelled(), unless(this.actor.join(), work)).await;
        });
    }

    /// Makes a call through the user's closure, and returns it if the actor accepted it. A panic in
    /// the closure cancels the courier.
    pub(super) fn send<R>(&self, make: impl FnOnce() -> TaskHandle<R>) -> Option<TaskRef> {
        let errand = Arc::new(Errand::new());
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
            Ok(handle) if was_turned_away(errand.call()?) && self.forget(&errand) => {
                // Or a flood would log a warning for each.
                handle.acknowledge();
                None
            }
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

/// The user's hold on a courier.
pub(super) struct Hold {
    pub(super) courier: Arc<Courier>,
    pub(super) cancel_on_drop: bool,
}

impl Hold {
    pub(super) fn new(courier: Arc<Courier>) -> Self {
        Self { courier, cancel_on_drop: false }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if self.cancel_on_drop {
            self.courier.cancel();
        }
    }
}
