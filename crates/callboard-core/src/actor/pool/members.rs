//! A pool's members, and their replacement.
//!
//! Each member has a *seat*, which stands for a share of the keys. A member that is told to stop
//! keeps its seat until the calls that it had then have ended. Otherwise a successor takes the seat
//! as soon as the member refuses calls. That one accepts calls at once, and starts when the other
//! has ended. So calls with one key never overlap or swap.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use tokio::time::Instant;

use crate::actor::backoff::Backoff;
use crate::actor::life::{Life, Phase, Request};
use crate::actor::lifecycle::Factory;
use crate::actor::reference::StrongRef;
use crate::actor::spawn::{Draft, Origin};
use crate::actor::{ActorOptions, Mailbox};
use crate::task::{RawTask, contain, discard};
use crate::types::ExitReason;
use crate::util::lock;
use crate::util::sync::Mutex;

/// A seat gets no more than one new member in this time, so that one which ends by itself cannot spin.
const SHORTEST_TENURE: Duration = Duration::from_millis(10);

/// The lock on `seats` comes before any mailbox's, and nothing is locked under that on `lists`.
#[derive(Default)]
pub(in crate::actor) struct Members {
    /// `None` once the pool is ending. The standard lock, since an actor is spawned under it.
    seats: std::sync::Mutex<Option<Seats>>,
    lists: Mutex<Lists>,
}

#[derive(Default)]
struct Lists {
    seated: Vec<Arc<Mailbox>>,
    /// Those that have been replaced, and may not have ended.
    leaving: Vec<Arc<Mailbox>>,
}

struct Seats {
    options: ActorOptions,
    factory: Box<dyn Fn() -> Factory + Send>,
    all: Vec<Seat>,
}

struct Seat {
    member: StrongRef,
    /// Once the member has been told to stop, the calls that it had then.
    last_calls: Option<Vec<RawTask>>,
    /// When the member was due to start.
    since: Instant,
    backoff: Backoff,
    /// Why the last member to try could not start, unless one has since.
    failure: Option<ExitReason>,
}

/// How a pool's members are doing.
pub(super) struct Review {
    /// Each has started, or has failed to.
    pub(super) all_tried: bool,
    /// Why none can start, if none can.
    pub(super) failure: Option<ExitReason>,
}

impl Members {
    /// Spawns the first members, which wait for `predecessor` to end.
    pub(super) fn fill(
        &self,
        pool: &Mailbox,
        size: usize,
        options: ActorOptions,
        factory: Box<dyn Fn() -> Factory + Send>,
        predecessor: Option<&Arc<Mailbox>>,
    ) {
        let mut guard = self.seats();
        let seats = guard.insert(Seats { options, factory, all: Vec::new() });
        for _ in 0..size {
            let member = seats.spawn(pool, predecessor.cloned(), Duration::ZERO);
            let backoff = Backoff::new(seats.options.backoff);
            self.lists.lock().seated.push(Arc::clone(&member));
            seats.all.push(Seat {
                member,
                last_calls: None,
                since: Instant::now(),
                backoff,
                failure: None,
            });
        }
    }

    pub(super) fn size(&self) -> usize {
        self.lists.lock().seated.len()
    }

    /// The member in a seat, and whether it has been told to stop but is to take calls for now.
    pub(super) fn seated_in(&self, pool: &Mailbox, seat: usize) -> (Arc<Mailbox>, bool) {
        let seated = || self.lists.lock().seated[seat].clone();
        let member = seated();
        if member.lock().life.is_open() {
            return (member, false);
        }
        let mut seats = self.seats();
        let Some(seats) = &mut *seats else { return (member, false) };
        self.tend(seats, pool, seat);
        (seated(), seats.all[seat].last_calls.is_some())
    }

    pub(super) fn seated(&self) -> Vec<Arc<Mailbox>> {
        self.lists.lock().seated.clone()
    }

    /// Those that are leaving, and then those that are seated.
    pub(in crate::actor) fn all(&self) -> Vec<Arc<Mailbox>> {
        let members = self.lists.lock();
        [&members.leaving[..], &members.seated[..]].concat()
    }

    /// Replaces every member that refuses calls.
    pub(super) fn review(&self, pool: &Mailbox) -> Review {
        let mut guard = self.seats();
        let seats = guard.as_mut().expect("the pool is not ending");
        let (mut all_tried, mut all_failed) = (true, true);
        for seat in 0..seats.all.len() {
            let is_running = self.tend(seats, pool, seat);
            let has_failed = seats.all[seat].failure.is_some();
            all_tried &= is_running || has_failed;
            all_failed &= has_failed;
        }
        let mut leaving = self.lists.lock().leaving.clone();
        leaving.retain(|member| !member.has_ended());
        let _earlier = mem::replace(&mut self.lists.lock().leaving, leaving);
        Review { all_tried, failure: seats.all[0].failure.clone().filter(|_| all_failed) }
    }

    /// Gives every seat another chance, as the pool starts again.
    pub(super) fn forget_failures(&self) {
        for seat in self.seats().iter_mut().flat_map(|seats| &mut seats.all) {
            discard(seat.failure.take());
        }
    }

    /// Replaces no member from now on. Returns what keeps them alive.
    pub(super) fn close(&self) -> Vec<StrongRef> {
        let seats = self.seats().take();
        let strong = seats.iter().flat_map(|seats| &seats.all).map(|it| it.member.clone());
        let strong = strong.collect();
        discard(seats);
        strong
    }

    /// Replaces a seat's member if it refuses calls. Returns whether it is running instead.
    fn tend(&self, seats: &mut Seats, pool: &Mailbox, index: usize) -> bool {
        let seat = &mut seats.all[index];
        let old = Arc::clone(&seat.member);
        let (refusal, is_running, is_over) = {
            let life = &old.lock().life;
            (life.refusal(), life.phase() == Phase::Running, life.exit().is_some())
        };
        if is_running || matches!(refusal, Some(ExitReason::Crashed(_))) {
            discard(seat.failure.take());
        }
        let Some(reason) = refusal else { return is_running };
        if !is_over && reason == ExitReason::Stopped {
            let last_calls = seat.last_calls.get_or_insert_with(|| old.calls());
            while last_calls.pop_if(|call| call.has_ended()).is_some() {}
            if !last_calls.is_empty() {
                return is_running;
            }
        }
        let lived = seat.since.elapsed();
        let delay = match reason {
            ExitReason::StartFailed(_) => seat.backoff.after_failed_start(),
            ExitReason::Crashed(_) => seat.backoff.after_crash(lived),
            _ => seat.backoff.after_request(lived),
        };
        let delay = delay.max(SHORTEST_TENURE.saturating_sub(lived));
        if is_over && matches!(reason, ExitReason::StartFailed(_) | ExitReason::Shutdown) {
            discard(seat.failure.replace(reason.clone()));
        }
        if reason != ExitReason::Shutdown && pool.lock().life.exit().is_none() {
            let new = seats.spawn(pool, Some(old.clone()), delay);
            let mut members = self.lists.lock();
            members.seated[index] = Arc::clone(&new);
            members.leaving.push(old);
            drop(members);
            let seat = &mut seats.all[index];
            (seat.member, seat.last_calls) = (new, None);
            seat.since = Instant::now().checked_add(delay).unwrap_or(seat.since);
            pool.settings().listener.iter().for_each(|listener| listener.changed(true));
        }
        false
    }

    fn seats(&self) -> std::sync::MutexGuard<'_, Option<Seats>> {
        lock(&self.seats)
    }
}

impl Seats {
    fn spawn(
        &self,
        pool: &Mailbox,
        predecessor: Option<Arc<Mailbox>>,
        delay: Duration,
    ) -> StrongRef {
        let down = is_down(&pool.lock().life);
        let origin = Origin::Member { factory: (self.factory)(), delay, down };
        let opened = Draft::of_kind((pool.spec(), pool.identity()), pool.runtime(), &self.options)
            .open(origin, predecessor);
        // As a hook would, so that a shutdown lets it in: accepted calls may need it.
        contain(|| opened.launch()).expect("launching runs no code of the user's")
    }
}

/// Whether a pool's supervisor wants its members to have no state.
pub(super) fn is_down(pool: &Life) -> bool {
    match pool.request_made() {
        Some(Request::Suspend | Request::Interrupt) => true,
        Some(Request::Restart) => pool.phase() == Phase::Down,
        None => matches!(pool.phase(), Phase::Retiring | Phase::Down),
    }
}

impl fmt::Debug for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.seated()).finish()
    }
}
