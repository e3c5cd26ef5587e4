//! What the ranks of a group share: [`Rounds`] behind a lock, and the waking that its decisions
//! call for.
//!
//! # Invariants
//!
//! 1. While the lock is free, there is one [`RoundData`] for each open round, in the same order.
//! 2. A rank stores its value and arrives under one hold of the lock, so whoever sees it as
//!    arrived finds the value.

use std::any::Any;
use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;
use std::{mem, thread};

use crate::error::{CollectiveError, Result};
use crate::failure::Failure;
use crate::inbox::Inbox;
use crate::monitor::Monitor;
use crate::report::WeakTask;
use crate::round_data::RoundData;
use crate::rounds::{Goal, Presence, Rounds};
use crate::shrink::Shrink;
use crate::signature::Signature;
use crate::sync::{AtomicU64, Mutex, MutexGuard, lock};
use crate::util::{self, pop_and_trim};

pub(crate) struct Group {
    state: Mutex<State>,
    /// At most [`Rounds::closed`], so that a woken rank need not take the lock. Stored with
    /// `Release` and loaded with `Acquire`, so whoever sees a round closed finds its values.
    closed: AtomicU64,
    /// A copy of the group's failure, so that messages need not take the lock.
    failure: OnceLock<Arc<Failure>>,
    inboxes: Box<[Inbox]>,
    monitors: Box<[Monitor]>,
    /// The task that last used each rank here. A monitor is shared with the rank's other groups.
    users: Box<[std::sync::Mutex<Option<WeakTask>>]>,
    parent_ranks: Box<[usize]>,
    /// Set if this is one rank's local copy of a group that spans processes.
    observer: Option<Box<dyn Observer>>,
}

struct State {
    rounds: Rounds,
    shrink: Shrink<Box<dyn Joiner>>,
    data: VecDeque<RoundData>,
}

/// Hears what the one local rank does in a group that spans processes, to pass it on.
pub(crate) trait Observer: Any + Send + Sync {
    fn passed_bad_argument(&self, call: &Signature, problem: &str);
    fn aborted(&self, reason: &str);
    fn left(&self, panicked: bool);
    fn closed_inbox(&self);
}

/// A rank that waits for [`Group::form`] to put it in a new group.
pub(crate) trait Joiner: Send {
    /// Its number in the old group, and its monitor.
    fn parent(&self) -> (usize, Monitor);
    /// Runs for every rank before any of them can use `group`.
    fn prepare(&mut self, group: &Arc<Group>, rank: usize);
    /// Hands the rank its new group.
    fn deliver(self: Box<Self>, group: &Arc<Group>, rank: usize);
}

impl Group {
    pub(crate) fn new(
        parent_ranks: Vec<usize>,
        monitors: Vec<Monitor>,
        observer: Option<Box<dyn Observer>>,
    ) -> Arc<Self> {
        let size = parent_ranks.len();
        let state =
            State { rounds: Rounds::new(size), shrink: Shrink::new(), data: VecDeque::new() };
        Arc::new(Self {
            state: Mutex::new(state),
            closed: AtomicU64::new(0),
            failure: OnceLock::new(),
            inboxes: (0..size).map(|_| Inbox::new(size == 1)).collect(),
            monitors: monitors.into(),
            users: (0..size).map(|_| None.into()).collect(),
            parent_ranks: parent_ranks.into(),
            observer,
        })
    }

    /// Makes one group of `joiners`, which are in rank order.
    pub(crate) fn form(mut joiners: Vec<Box<dyn Joiner>>) {
        let (parent_ranks, monitors) = joiners.iter().map(|joiner| joiner.parent()).unzip();
        let group = Self::new(parent_ranks, monitors, None);
        for (rank, joiner) in joiners.iter_mut().enumerate() {
            joiner.prepare(&group, rank);
        }
        for (rank, joiner) in joiners.into_iter().enumerate() {
            joiner.deliver(&group, rank);
        }
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.parent_ranks.len()
    }

    pub(crate) fn parent_ranks(&self) -> &[usize] {
        &self.parent_ranks
    }

    pub(crate) fn inbox(&self, rank: usize) -> &Inbox {
        &self.inboxes[rank]
    }

    pub(crate) fn monitor(&self, rank: usize) -> &Monitor {
        &self.monitors[rank]
    }

    pub(crate) fn set_user(&self, rank: usize, task: WeakTask) {
        *util::lock(&self.users[rank]) = Some(task.clone());
        self.monitors[rank].set_user(task);
    }

    /// The live task that is likeliest to act for `rank` next.
    pub(crate) fn task(&self, rank: usize) -> Option<WeakTask> {
        let user = util::lock(&self.users[rank]).clone();
        user.filter(WeakTask::is_live).or_else(|| self.monitors[rank].task())
    }

    #[inline]
    pub(crate) fn observer(&self) -> Option<&dyn Observer> {
        self.observer.as_deref()
    }

    pub(crate) fn failure(&self) -> Option<Arc<Failure>> {
        self.failure.get().cloned()
    }

    /// Makes the error that `rank` gets for `failure`, and updates the monitors if it is an echo.
    pub(crate) fn error_for(&self, rank: usize, failure: Arc<Failure>) -> CollectiveError {
        if failure.origin() == Some(rank) {
            return CollectiveError::new(failure, rank);
        }
        failure.notify_causes_once(|cause| self.monitors[cause].record_cause());
        let echo = CollectiveError::new(failure, rank);
        self.monitors[rank].record_echo(&echo);
        echo
    }

    pub(crate) fn present_ranks_except(&self, rank: usize) -> Vec<usize> {
        lock(&self.state).rounds.present_ranks().filter(|&other| other != rank).collect()
    }

    pub(crate) fn present_ranks(&self) -> Vec<usize> {
        lock(&self.state).rounds.present_ranks().collect()
    }

    /// See [`Rounds::awaited`].
    pub(crate) fn awaited(&self, goal: Goal) -> Option<(Signature, Vec<usize>)> {
        lock(&self.state).rounds.awaited(goal)
    }

    /// See [`Rounds::departure`].
    pub(crate) fn departure(
        &self,
        suspects: impl Fn(usize) -> bool,
        context: impl Display,
    ) -> Arc<Failure> {
        lock(&self.state).rounds.departure(suspects, context)
    }

    /// Admits `rank` to its next round. The lock is held for as long as the entry lives.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn enter(&self, rank: usize, signature: &Signature) -> Result<Entry<'_>> {
        let mut state = lock(&self.state);
        match state.rounds.admit(rank, signature) {
            Ok(index) => {
                if index == state.data.len() {
                    state.data.resize_with(index + 1, RoundData::default);
                }
                let is_source = signature.op().source() == Some(rank);
                Ok(Entry { state, closed: &self.closed, rank, index, is_source })
            }
            Err(failure) => Err(self.reject(state, rank, failure)),
        }
    }

    #[cold]
    fn reject(
        &self,
        state: MutexGuard<'_, State>,
        rank: usize,
        failure: Arc<Failure>,
    ) -> CollectiveError {
        // `admit` may just have failed the group, and then its waiters must be woken.
        self.apply(state, |_| ());
        self.error_for(rank, failure)
    }

    /// Polls `rank`'s wait for `goal`. `waker_index` remembers where its waker is stored.
    #[inline]
    pub(crate) fn poll_goal(
        &self,
        rank: usize,
        goal: Goal,
        waker_index: &mut Option<usize>,
        cx: &Context<'_>,
    ) -> Poll<Result<()>> {
        if self.closed.load(Ordering::Acquire) > goal.round() {
            return Poll::Ready(Ok(()));
        }
        let mut state = lock(&self.state);
        if let Some(outcome) = state.rounds.outcome(goal) {
            drop(state);
            return Poll::Ready(outcome.map_err(|failure| self.error_for(rank, failure)));
        }

        let index = state.rounds.index(goal.round());
        let data = &mut state.data[index];
        let wakers =
            if goal.needs_only_source() { data.awaiting_source() } else { data.awaiting_close() };
        let replaced = wakers.register(waker_index, cx.waker(), self.size());
        drop(state);
        drop(replaced);
        Poll::Pending
    }

    /// Fails the group because `rank` has waited too long for `goal`, unless that has been reached.
    pub(crate) fn time_out(&self, rank: usize, goal: Goal, after: Duration) {
        self.change(|state| state.rounds.time_out(rank, goal, after));
    }

    /// Fails the group from `rank`'s next round on, and returns its first failure.
    pub(crate) fn fail_next_round(&self, rank: usize, failure: Arc<Failure>) -> Arc<Failure> {
        self.change(|state| state.rounds.fail_next(rank, failure))
    }

    /// Fails the group in `rank`'s name, which also ends its wait for a new group.
    pub(crate) fn abort(&self, rank: usize, reason: String) {
        if let Some(observer) = self.observer() {
            observer.aborted(&reason);
        }
        let joiner = self.change(|state| {
            state.rounds.abort(rank, reason);
            state.shrink.withdraw(rank)
        });
        // This wakes the rank, so it is done outside the lock.
        drop(joiner);
    }

    /// Takes `rank` out of the group, from one of its destructors, unless it is out already.
    pub(crate) fn leave(&self, rank: usize) {
        let panicked = thread::panicking();
        if let Some(observer) = self.observer() {
            observer.left(panicked);
        }
        self.remove(rank, if panicked { Presence::Panicked } else { Presence::Left });
    }

    /// Takes `rank` out of the group on another's word, unless it is out already.
    pub(crate) fn remove(&self, rank: usize, presence: Presence) {
        self.change(|state| state.rounds.leave(rank, presence));
    }

    /// Takes `rank` out to wait for the group that `shrink` forms, unless it is excluded.
    pub(crate) fn join_shrink(&self, rank: usize, joiner: Box<dyn Joiner>) -> Result<()> {
        self.change(|state| state.shrink.join(&mut state.rounds, rank, joiner))
            .map_err(|exclusion| self.error_for(rank, exclusion))
    }

    /// Forms the new group now, because `rank` has waited too long for the others to join.
    pub(crate) fn time_out_shrink(&self, rank: usize) {
        self.change(|state| state.shrink.time_out(rank));
    }

    /// Makes any change other than an arrival, and carries out all that follows from it.
    fn change<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        self.apply(lock(&self.state), change)
    }

    fn apply<R>(
        &self,
        mut guard: MutexGuard<'_, State>,
        change: impl FnOnce(&mut State) -> R,
    ) -> R {
        let (was_closed, were_present) = (guard.rounds.closed(), guard.rounds.present());
        let result = change(&mut guard);

        let State { rounds, shrink, data } = &mut *guard;
        let mut ended: Vec<_> =
            (was_closed..rounds.closed()).filter_map(|_| data.pop_front()).collect();
        ended.extend(data.drain(rounds.open()..));
        let has_just_failed =
            rounds.failure().is_some_and(|failure| self.failure.set(Arc::clone(failure)).is_ok());
        let alone = match rounds.present() {
            present if present == were_present => Vec::new(),
            0 => (0..self.inboxes.len()).collect(),
            1 => rounds.present_ranks().collect(),
            _ => Vec::new(),
        };
        let new_group = shrink.take_if_due(rounds.present());
        drop(guard);

        ended.iter_mut().for_each(RoundData::wake_all);
        if has_just_failed {
            self.inboxes.iter().for_each(Inbox::interrupt);
        }
        for rank in alone {
            self.inboxes[rank].set_alone();
        }
        if let Some(joiners) = new_group {
            Self::form(joiners.into_values().collect());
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

impl Entry<'_> {
    #[inline]
    pub(crate) fn data(&mut self) -> &mut RoundData {
        &mut self.state.data[self.index]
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
        if state.rounds.open() < state.data.len() {
            closed.store(state.rounds.closed(), Ordering::Release);
            let data = pop_and_trim(&mut state.data);
            drop(state);
            data.expect("a round has just closed").wake_all();
        } else if is_source {
            let mut wakers = mem::take(state.data[index].awaiting_source());
            drop(state);
            wakers.wake_all();
        }
        goal
    }
}
