//! A pool's members, and their replacement.
//!
//! Each member has a *seat*, which stands for a share of the keys. A member that is told to stop
//! keeps its seat until the calls that it had then have ended. Otherwise a successor takes the seat
//! as soon as the member refuses calls. That one accepts calls at once, and starts when the other
//! has ended. So calls with one key never overlap or swap.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, PoisonError};
use std::time::Duration;
use std::{fmt, mem};

use tokio::sync::Notify;

use super::backoff::Backoff;
use super::life::{Life, Phase, Request};
use super::reference::Anchor;
use super::resident::Factory;
use super::spawn::{Draft, Origin};
use super::{ActorOptions, ExitReason, Mailbox};
use crate::sync::Mutex;
use crate::task::{Frame, Record, discard};

/// A member that has crashed is followed this much later at the least, so that one which crashes by
/// itself cannot spin.
const AFTER_CRASH: Duration = Duration::from_millis(10);

/// Tells a pool's dispatcher to look again.
#[derive(Debug, Default)]
pub(super) struct Bell {
    rung: Notify,
    /// The life of the pool or of a member may have changed, and not only its queue.
    life_changed: AtomicBool,
}

impl Bell {
    pub(super) fn ring(&self) {
        self.rung.notify_one();
    }

    pub(super) async fn rung(&self) {
        self.rung.notified().await;
    }

    pub(super) fn note_life(&self) {
        self.life_changed.store(true, SeqCst);
    }

    pub(super) fn take_life_changed(&self) -> bool {
        self.life_changed.swap(false, SeqCst)
    }
}

/// The lock on `staff` comes before any mailbox's, and nothing is locked under that on `members`.
#[derive(Default)]
pub(super) struct Roster {
    /// `None` once the pool is ending. The standard lock, since an actor is spawned under it.
    staff: std::sync::Mutex<Option<Staff>>,
    members: Mutex<Members>,
}

#[derive(Default)]
struct Members {
    seated: Vec<Arc<Mailbox>>,
    /// Those that have been replaced, and may not have ended.
    leaving: Vec<Arc<Mailbox>>,
}

struct Staff {
    options: ActorOptions,
    factory: Box<dyn Fn() -> Factory + Send>,
    seats: Vec<Seat>,
}

struct Seat {
    member: Anchor,
    /// Once the member has been told to stop, the calls that it had then.
    last_calls: Option<Vec<Record>>,
    backoff: Backoff,
    /// Why the last member to try could not start, unless one has since.
    failure: Option<ExitReason>,
}

/// How a pool's members are doing.
pub(super) struct Standing {
    /// Each has started, or has failed to.
    pub(super) all_tried: bool,
    /// Why none can start, if none can.
    pub(super) failure: Option<ExitReason>,
}

impl Roster {
    /// Spawns the first members, which wait for `predecessor` to end.
    pub(super) fn fill(
        &self,
        pool: &Mailbox,
        size: usize,
        options: ActorOptions,
        factory: Box<dyn Fn() -> Factory + Send>,
        predecessor: Option<&Arc<Mailbox>>,
    ) {
        let mut guard = self.staff();
        let staff = guard.insert(Staff { options, factory, seats: Vec::new() });
        for _ in 0..size {
            let member = staff.spawn(pool, predecessor.cloned(), Duration::ZERO);
            let backoff = Backoff::new(staff.options.backoff);
            self.members.lock().seated.push(member.0.clone());
            staff.seats.push(Seat { member, last_calls: None, backoff, failure: None });
        }
    }

    pub(super) fn size(&self) -> usize {
        self.members.lock().seated.len()
    }

    /// The member in a seat, and whether it has been told to stop but is to take calls for now.
    pub(super) fn member(&self, pool: &Mailbox, seat: usize) -> (Arc<Mailbox>, bool) {
        let seated = || self.members.lock().seated[seat].clone();
        let member = seated();
        if member.lock().life.is_open() {
            return (member, false);
        }
        let mut staff = self.staff();
        let Some(staff) = &mut *staff else { return (member, false) };
        self.tend(staff, pool, seat);
        (seated(), staff.seats[seat].last_calls.is_some())
    }

    pub(super) fn seated(&self) -> Vec<Arc<Mailbox>> {
        self.members.lock().seated.clone()
    }

    /// Those that are leaving, and then those that are seated.
    pub(super) fn all(&self) -> Vec<Arc<Mailbox>> {
        let members = self.members.lock();
        [&members.leaving[..], &members.seated[..]].concat()
    }

    /// Replaces every member that refuses calls.
    pub(super) fn review(&self, pool: &Mailbox) -> Standing {
        let mut guard = self.staff();
        let staff = guard.as_mut().expect("the pool is not ending");
        let (mut all_tried, mut all_failed) = (true, true);
        for seat in 0..staff.seats.len() {
            let is_running = self.tend(staff, pool, seat);
            let has_failed = staff.seats[seat].failure.is_some();
            all_tried &= is_running || has_failed;
            all_failed &= has_failed;
        }
        let mut leaving = self.members.lock().leaving.clone();
        leaving.retain(|member| !member.has_ended());
        let _earlier = mem::replace(&mut self.members.lock().leaving, leaving);
        Standing { all_tried, failure: staff.seats[0].failure.clone().filter(|_| all_failed) }
    }

    /// Gives every seat another chance, as the pool starts again.
    pub(super) fn forget_failures(&self) {
        for seat in self.staff().iter_mut().flat_map(|staff| &mut staff.seats) {
            discard(seat.failure.take());
        }
    }

    /// Replaces no member from now on. Returns what keeps them alive.
    pub(super) fn close(&self) -> Vec<Anchor> {
        let staff = self.staff().take();
        let anchors = staff.iter().flat_map(|staff| &staff.seats).map(|it| it.member.clone());
        let anchors = anchors.collect();
        discard(staff);
        anchors
    }

    /// Replaces a seat's member if it refuses calls. Returns whether it is running instead.
    fn tend(&self, staff: &mut Staff, pool: &Mailbox, index: usize) -> bool {
        let seat = &mut staff.seats[index];
        let old = seat.member.0.clone();
        let (refusal, is_running, is_over) = {
            let life = &old.lock().life;
            (life.refusal(), life.phase() == Phase::Running, life.exit().is_some())
        };
        if is_running || matches!(refusal, Some(ExitReason::Crashed(_))) {
            discard(seat.failure.take());
            seat.backoff = Backoff::new(staff.options.backoff);
        }
        let Some(reason) = refusal else { return is_running };
        if !is_over && reason == ExitReason::Stopped {
            let last_calls = seat.last_calls.get_or_insert_with(|| old.calls());
            while last_calls.pop_if(|call| call.has_ended()).is_some() {}
            if !last_calls.is_empty() {
                return is_running;
            }
        }
        let delay = match reason {
            ExitReason::StartFailed(_) => seat.backoff.after_failed_start(),
            ExitReason::Crashed(_) => seat.backoff.after_crash(Duration::ZERO).max(AFTER_CRASH),
            _ => Duration::ZERO,
        };
        if is_over && matches!(reason, ExitReason::StartFailed(_) | ExitReason::Shutdown) {
            discard(seat.failure.replace(reason.clone()));
        }
        if reason != ExitReason::Shutdown && pool.lock().life.exit().is_none() {
            let new = staff.spawn(pool, Some(old.clone()), delay);
            let mut members = self.members.lock();
            members.seated[index] = new.0.clone();
            members.leaving.push(old);
            drop(members);
            let seat = &mut staff.seats[index];
            (seat.member, seat.last_calls) = (new, None);
            pool.settings().pool_bell.iter().for_each(|bell| bell.note_life());
        }
        false
    }

    fn staff(&self) -> std::sync::MutexGuard<'_, Option<Staff>> {
        self.staff.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Staff {
    fn spawn(&self, pool: &Mailbox, predecessor: Option<Arc<Mailbox>>, delay: Duration) -> Anchor {
        let down = is_down(&pool.lock().life);
        let origin = Origin::Member { factory: (self.factory)(), delay, down };
        let opened = Draft::member_of(pool, &self.options).open(origin, predecessor);
        // As a hook would, so that a shutdown lets it in: accepted calls may need it.
        Frame::enter_hook(|| opened.launch()).expect("launching runs no code of the user's")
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

impl Mailbox {
    /// Every member that may not have ended, if this is a pool's mailbox.
    pub(crate) fn members(&self) -> Vec<Arc<Self>> {
        self.settings().roster.as_deref().map_or_else(Vec::new, Roster::all)
    }
}

impl fmt::Debug for Roster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.seated()).finish()
    }
}
