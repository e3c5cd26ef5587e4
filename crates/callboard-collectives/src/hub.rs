//! What the ranks of a group share: [`Rounds`] behind a lock, and the waking that its decisions
//! call for.
//!
//! # Invariants
//!
//! 1. While the lock is free, there is one [`Desk`] for each open round, in the same order.
//! 2. A rank puts its value on the tray and arrives under one hold of the lock, so whoever sees
//!    it as arrived finds the value.
//! 3. Under the lock no waker is woken or dropped, and no user's value is cloned, folded or
//!    dropped. Any of those can drop a communicator, which takes the lock.
//!
//! A tray's lock may be taken under this one. An inbox's lock is never held together with it.

use std::any::Any;
use std::collections::VecDeque;
use std::mem;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::thread;

use smallvec::SmallVec;

use crate::error::{CollectiveError, Result};
use crate::failure::Failure;
use crate::inbox::Inbox;
use crate::monitor::Monitor;
use crate::regroup::{Joiner, Regrouping};
use crate::remote::{Uplink, Verb};
use crate::rounds::{Goal, Rounds, Standing};
use crate::signature::Signature;
use crate::sync::{AtomicU64, Mutex, MutexGuard, lock};
use crate::util::pop_and_trim;

pub(crate) struct Hub {
    state: Mutex<State>,
    /// At most [`Rounds::closed`], so that a woken rank need not take the lock. Stored with
    /// `Release` and loaded with `Acquire`, so whoever sees a round closed finds its values.
    closed: AtomicU64,
    /// A copy of the group's failure, so that messages need not take the lock.
    failure: OnceLock<Arc<Failure>>,
    pub(crate) inboxes: Box<[Inbox]>,
    pub(crate) monitors: Box<[Monitor]>,
    pub(crate) parent_ranks: Box<[usize]>,
    /// Set if this only [mirrors](crate::remote) a group, for one of its ranks.
    pub(crate) uplink: Option<Uplink>,
}

pub(crate) struct State {
    pub(crate) rounds: Rounds,
    pub(crate) regrouping: Regrouping<Joiner>,
    desks: VecDeque<Desk>,
}

/// The values and the waiters of one open round.
#[derive(Default)]
struct Desk {
    tray: Option<Arc<dyn Any + Send + Sync>>,
    /// Values that only the last rank to arrive reads, which need no lock of their own.
    inputs: Option<Box<dyn Any + Send>>,
    // Each list is emptied once, when its goal is decided, so a waiter's place in it holds.
    awaiting_source: Wakers,
    awaiting_close: Wakers,
}

type Wakers = SmallVec<[Waker; 1]>;

impl Desk {
    /// Call it before dropping the desk, because a value's destructor may panic.
    #[inline]
    fn wake(&mut self) {
        wake_all(&mut self.awaiting_source);
        wake_all(&mut self.awaiting_close);
    }
}

#[inline]
fn wake_all(wakers: &mut Wakers) {
    while let Some(waker) = wakers.pop() {
        waker.wake();
    }
}

impl Hub {
    pub(crate) fn new(parent_ranks: Vec<usize>, monitors: Vec<Monitor>) -> Self {
        let size = parent_ranks.len();
        Self {
            state: Mutex::new(State {
                rounds: Rounds::new(size),
                regrouping: Regrouping::new(),
                desks: VecDeque::new(),
            }),
            closed: AtomicU64::new(0),
            failure: OnceLock::new(),
            inboxes: (0..size).map(|_| Inbox::new(size == 1)).collect(),
            monitors: monitors.into(),
            parent_ranks: parent_ranks.into(),
            uplink: None,
        }
    }

    pub(crate) fn failure(&self) -> Option<Arc<Failure>> {
        self.failure.get().cloned()
    }

    /// Makes the error that tells `rank` of `failure`.
    pub(crate) fn tell(&self, rank: usize, failure: Arc<Failure>) -> CollectiveError {
        if failure.origin == Some(rank) {
            return CollectiveError::new(failure, rank);
        }
        failure.echoed.call_once(|| {
            failure.causes().iter().for_each(|&cause| self.monitors[cause].record_cause());
        });
        let echo = CollectiveError::new(failure, rank);
        self.monitors[rank].record_echo(&echo);
        echo
    }

    pub(crate) fn inspect<R>(&self, look: impl FnOnce(&Rounds) -> R) -> R {
        look(&lock(&self.state).rounds)
    }

    /// Admits `rank` to its next round. The lock is held for as long as the entry lives.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn enter(&self, rank: usize, signature: &Signature) -> Result<Entry<'_>> {
        let mut state = lock(&self.state);
        match state.rounds.admit(rank, signature) {
            Ok(index) => {
                if index == state.desks.len() {
                    state.desks.resize_with(index + 1, Desk::default);
                }
                let is_source = signature.op.source() == Some(rank);
                Ok(Entry { state, closed: &self.closed, rank, index, is_source })
            }
            Err(failure) => Err(self.turn_away(state, rank, failure)),
        }
    }

    #[cold]
    fn turn_away(
        &self,
        state: MutexGuard<'_, State>,
        rank: usize,
        failure: Arc<Failure>,
    ) -> CollectiveError {
        self.apply(state, |_| ());
        self.tell(rank, failure)
    }

    /// Polls `rank`'s wait for `goal`. `place` remembers where its waker is.
    #[inline]
    pub(crate) fn poll_goal(
        &self,
        rank: usize,
        goal: Goal,
        place: &mut Option<usize>,
        cx: &Context<'_>,
    ) -> Poll<Result<()>> {
        if self.closed.load(Ordering::Acquire) > goal.round {
            return Poll::Ready(Ok(()));
        }
        let mut state = lock(&self.state);
        if let Some(outcome) = state.rounds.outcome(goal) {
            drop(state);
            return Poll::Ready(outcome.map_err(|failure| self.tell(rank, failure)));
        }

        let index = state.rounds.index(goal.round);
        let desk = &mut state.desks[index];
        let wakers = match goal.source {
            Some(_) => &mut desk.awaiting_source,
            None => &mut desk.awaiting_close,
        };
        match *place {
            Some(place) if wakers[place].will_wake(cx.waker()) => {}
            Some(place) => {
                let replaced = mem::replace(&mut wakers[place], cx.waker().clone());
                drop(state);
                drop(replaced);
            }
            None => {
                if wakers.len() == 1 {
                    // Once, rather than at every doubling while the others wait for the lock.
                    wakers.reserve_exact(self.inboxes.len() - 1);
                }
                *place = Some(wakers.len());
                wakers.push(cx.waker().clone());
            }
        }
        Poll::Pending
    }

    /// Fails the group in `rank`'s name, which also ends its wait for a new group.
    pub(crate) fn abort(&self, rank: usize, reason: String) {
        self.report(|| Verb::Abort { reason: reason.clone() });
        let joiner = self.change(|state| {
            state.rounds.abort(rank, reason);
            state.regrouping.withdraw(rank)
        });
        // This wakes the rank, so it is done outside the lock.
        drop(joiner);
    }

    /// Takes `rank` out of the group, from a destructor, unless it is out already.
    pub(crate) fn leave(&self, rank: usize) {
        let panicked = thread::panicking();
        let standing = if panicked { Standing::Panicked } else { Standing::Left };
        self.report(|| Verb::Leave { panicked });
        self.change(|state| state.rounds.leave(rank, standing));
    }

    /// In a mirror, tells the relay what its rank has done.
    #[inline]
    pub(crate) fn report(&self, verb: impl FnOnce() -> Verb) {
        if let Some(uplink) = &self.uplink {
            uplink.send(verb());
        }
    }

    /// Makes any change other than an arrival, and carries out all that follows from it.
    pub(crate) fn change<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        self.apply(lock(&self.state), change)
    }

    fn apply<R>(
        &self,
        mut guard: MutexGuard<'_, State>,
        change: impl FnOnce(&mut State) -> R,
    ) -> R {
        let (was_closed, were_present) = (guard.rounds.closed(), guard.rounds.present());
        let result = change(&mut guard);

        let State { rounds, regrouping, desks } = &mut *guard;
        let mut ended: Vec<_> =
            (was_closed..rounds.closed()).filter_map(|_| desks.pop_front()).collect();
        ended.extend(desks.drain(rounds.open()..));
        let has_just_failed =
            rounds.failure().is_some_and(|failure| self.failure.set(Arc::clone(failure)).is_ok());
        let deserted = match rounds.present() {
            present if present == were_present => Vec::new(),
            0 => (0..self.inboxes.len()).collect(),
            1 => rounds.present_ranks().collect(),
            _ => Vec::new(),
        };
        let new_group = regrouping.take_if_due(rounds.present());
        drop(guard);

        ended.iter_mut().for_each(Desk::wake);
        if has_just_failed {
            self.inboxes.iter().for_each(Inbox::interrupt);
        }
        for rank in deserted {
            self.inboxes[rank].desert();
        }
        if let Some(joiners) = new_group {
            crate::regroup::form(joiners.into_values().collect());
        }
        result
    }
}

/// A rank that a round has admitted and that has not yet arrived.
pub(crate) struct Entry<'a> {
    state: MutexGuard<'a, State>,
    closed: &'a AtomicU64,
    rank: usize,
    index: usize,
    is_source: bool,
}

const ONE_TYPE: &str = "ranks that agree on a signature use the same types";

impl Entry<'_> {
    /// The round's tray, which the first rank to ask for it makes.
    #[inline]
    pub(crate) fn tray<T: Any + Send + Sync>(&mut self, make: impl FnOnce() -> T) -> Arc<T> {
        let tray = self.state.desks[self.index].tray.get_or_insert_with(|| Arc::new(make()));
        Arc::clone(tray).downcast().expect(ONE_TYPE)
    }

    /// The values for the round's last rank, which the first rank to ask for them makes.
    #[inline]
    pub(crate) fn inputs<T: Any + Send>(&mut self, make: impl FnOnce() -> T) -> &mut T {
        let inputs = self.state.desks[self.index].inputs.get_or_insert_with(|| Box::new(make()));
        inputs.downcast_mut().expect(ONE_TYPE)
    }

    #[inline]
    pub(crate) fn is_last(&self) -> bool {
        self.state.rounds.awaits_one(self.index)
    }

    /// Arrives, wakes those who waited for that, and says what this rank must wait for.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn arrive(self, window: usize) -> Option<Goal> {
        let Self { mut state, closed, rank, index, is_source } = self;
        let goal = state.rounds.arrive(rank, window);
        if state.rounds.open() < state.desks.len() {
            closed.store(state.rounds.closed(), Ordering::Release);
            let desk = pop_and_trim(&mut state.desks);
            drop(state);
            desk.expect("a round has just closed").wake();
        } else if is_source {
            let mut wakers = mem::take(&mut state.desks[index].awaiting_source);
            drop(state);
            wake_all(&mut wakers);
        }
        goal
    }
}
