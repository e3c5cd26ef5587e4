//! A task's state machine: one atomic word of flags, with a count of references above them.
//!
//! ```text
//!            start              commit               succeed
//! queued ───────────> running ──────────> committed ─────────> ended ────> done
//!  │  ^                │  │                                      ^    (no live descendant)
//!  │  └──── rewind ────│─ evicted, to be retried                 │
//!  │                   v                                         │
//!  └──── stop ────> failing ───────────── fail ──────────────────┘
//! ```
//!
//! 1. A task that is failing or evicted never starts. So of a start and a cancel exactly one comes
//!    first, and both sides learn which.
//! 2. A task that is failing or evicted never commits or succeeds, and one that has committed never
//!    fails, unless a store [revokes](StateWord::revoke) that.
//! 3. A task ends once, and whether it failed does not change afterwards.
//!
//! [`StateWord::stop`] is called only under the task's lock, together with the writing of its cause. So
//! whoever sees its effect and then takes the lock finds the cause. Every change is at least
//! `AcqRel` and every load is `Acquire`: to see that a task has ended is to see all that it did.

use std::sync::atomic::Ordering::{AcqRel, Acquire, SeqCst};

use super::Traits;
use crate::util::sync::AtomicU64;

// Progress.
const STARTED: u64 = 1 << 0;
const RAN: u64 = 1 << 1;
const FAILING: u64 = 1 << 2;
const CANCELLED: u64 = 1 << 3;
const EVICTED: u64 = 1 << 4;
const NO_CLEANUP: u64 = 1 << 5;
/// A cancel came and did nothing, because the task keeps its value. It still rules out a retry.
const SPARED: u64 = 1 << 6;
const COMMITTED: u64 = 1 << 7;
const ENDED: u64 = 1 << 8;
const DONE: u64 = 1 << 9;
// The tree.
const CANCEL_BELOW: u64 = 1 << 10;
const FORCE_BELOW: u64 = 1 << 11;
const SETTLED: u64 = 1 << 12;
const SHIELDED: u64 = 1 << 13;
const PARENT: u64 = 1 << 14;
const REPORTS: u64 = 1 << 15;
// What lies under the lock, so that the common task need not take it to find out.
const HANDLE: u64 = 1 << 16;
const WATCHED: u64 = 1 << 17;
const AWAITED: u64 = 1 << 18;
const BY_PARENT: u64 = 1 << 19;
const EXTRAS: u64 = 1 << 20;
const DEADLINE: u64 = 1 << 21;
const NO_TIMER: u64 = 1 << 22;
const LIMITED: u64 = 1 << 23;
const TIMED: u64 = 1 << 24;
const PROBED: u64 = 1 << 25;
const VALUES: u64 = 1 << 26;
const GUARDED: u64 = 1 << 27;
#[cfg(feature = "wire")]
const GATED: u64 = 1 << 28;
/// One handle or `TaskRef`. While any exists, the task stays in the tree.
const REF: u64 = 1 << 29;

/// The word at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Snapshot(u64);

macro_rules! predicates {
    ($($(#[$docs:meta])* $visibility:vis $name:ident: $flag:ident,)*) => {$(
        $(#[$docs])*
        #[inline]
        $visibility fn $name(self) -> bool {
            self.0 & $flag != 0
        }
    )*};
}

impl Snapshot {
    predicates! {
        /// The body has begun, and has not been sent back to its queue since.
        pub(crate) has_started: STARTED,
        /// The body has begun at least once.
        pub(crate) has_run: RAN,
        /// A cause is recorded, and the task ends with it.
        pub(crate) is_failing: FAILING,
        /// That cause is a cancel or a deadline.
        pub(crate) is_cancelled: CANCELLED,
        /// The body must stop, whatever protects it. Unless it is failing, it will run again.
        pub(crate) is_evicted: EVICTED,
        /// Cleanups are skipped, and one that is under way is dropped.
        pub(super) skips_cleanups: NO_CLEANUP,
        /// The body has returned, and nothing can fail the task any more.
        pub(crate) is_committed: COMMITTED,
        /// The handle has resolved.
        pub(crate) has_ended: ENDED,
        /// It has ended, and no live task is below it.
        pub(crate) is_done: DONE,
        /// A recursive cancel has passed through, so children are born cancelled.
        pub(super) cancels_children: CANCEL_BELOW,
        /// That cancel was forced.
        pub(super) forces_children: FORCE_BELOW,
        /// That cancel is known to have done all its work below this task.
        pub(super) is_settled: SETTLED,
        /// No cancel from above reaches it.
        pub(crate) is_shielded: SHIELDED,
        /// It has had a child.
        pub(super) is_parent: PARENT,
        /// Its parent counts it, and must be told when it is done.
        pub(super) reports: REPORTS,
        /// The typed handle still exists.
        pub(super) has_handle: HANDLE,
        /// It has had a waker to wake or to drop when it ends.
        pub(super) is_watched: WATCHED,
        /// The typed handle was pending at its last poll, and has not been probed since.
        pub(super) is_awaited: AWAITED,
        /// That poll was its parent's.
        pub(super) is_awaited_by_parent: BY_PARENT,
        pub(super) has_extras: EXTRAS,
        #[cfg(feature = "wire")]
        pub(super) has_gate: GATED,
        /// It has a deadline of its own.
        pub(super) has_deadline: DEADLINE,
        /// No timer has been set for that deadline yet.
        pub(crate) needs_timer: NO_TIMER,
        /// It, or an ancestor that can cancel it, was born with a deadline or a token.
        pub(super) is_limited: LIMITED,
        /// One of those was born with a deadline.
        pub(super) is_timed: TIMED,
        /// It has seemed to be in a deadlock.
        pub(super) is_probed: PROBED,
        /// It has request context to hand down.
        pub(super) has_values: VALUES,
        /// Dropping its handle unread cancels it.
        pub(super) is_guarded: GUARDED,
    }

    #[inline]
    pub(crate) fn has_succeeded(self) -> bool {
        self.0 & (ENDED | FAILING) == ENDED
    }

    /// Whether the body has been told to stop, whether or not it can be made to.
    #[inline]
    pub(crate) fn is_told_to_stop(self) -> bool {
        self.0 & (FAILING | EVICTED) != 0
    }

    /// Whether it is certain never to start again.
    #[inline]
    pub(crate) fn is_decided(self) -> bool {
        self.0 & (FAILING | COMMITTED | ENDED) != 0
    }

    /// Whether a cancel has done all that it can, so that a deadline would add nothing.
    pub(super) fn has_met_cancel(self) -> bool {
        self.0 & (FAILING | SPARED) != 0
    }

    /// Whether a cancel or a deadline has reached it, even if to no effect.
    pub(crate) fn was_cancelled(self) -> bool {
        self.0 & (CANCELLED | SPARED) != 0
    }

    /// Whether the task is failing and has no body to wait for.
    pub(super) fn can_fail_now(self, traits: Traits) -> bool {
        let is_abandoned = self.is_evicted() && !traits.is_future;
        self.is_failing() && !self.has_ended() && (!self.has_started() || is_abandoned)
    }

    #[inline]
    pub(super) fn refs(self) -> u64 {
        self.0 / REF
    }

    /// Whether giving up one reference from this state leaves a task that can be spliced out.
    #[inline]
    pub(super) fn release_frees_it(self) -> bool {
        self.refs() == 1 && self.0 & (ENDED | DONE) == ENDED
    }

    #[inline]
    fn ended(self) -> u64 {
        self.0 | if self.is_parent() { ENDED } else { ENDED | DONE }
    }
}

/// The flags that a task is born with.
#[derive(Clone, Copy)]
pub(super) struct Initial(u64);

impl Initial {
    #[inline]
    pub(super) fn new(parent: Option<Snapshot>, is_shielded: bool) -> Self {
        Self(if is_shielded { SHIELDED } else { parent.map_or(0, |it| it.0 & (LIMITED | TIMED)) })
    }

    pub(super) fn with_token(self, has_one: bool) -> Self {
        self.with(has_one, LIMITED)
    }

    /// A call from another node may have `inherited` a deadline there.
    pub(super) fn with_deadline(self, has_own: bool, inherited: bool) -> Self {
        self.with(has_own || inherited, LIMITED | TIMED).with(has_own, DEADLINE | NO_TIMER)
    }

    pub(super) fn with_values(self, has_any: bool) -> Self {
        self.with(has_any, VALUES)
    }

    pub(super) fn with_guard(self, is_guarded: bool) -> Self {
        self.with(is_guarded, GUARDED)
    }

    pub(super) fn with_extras(self, has_any: bool) -> Self {
        self.with(has_any, EXTRAS)
    }

    #[cfg(feature = "wire")]
    pub(super) fn with_gate(self, has_one: bool) -> Self {
        self.with(has_one, GATED)
    }

    fn with(self, condition: bool, flags: u64) -> Self {
        Self(self.0 | (u64::from(condition) * flags))
    }
}

/// A reason for a task to stop.
#[derive(Clone, Copy)]
pub(super) enum Stop {
    Cancel {
        recursive: bool,
        force: bool,
    },
    /// A recursive cancel that does nothing to a task that has ended, or to its descendants.
    Expire,
    Evict(Eviction),
    /// It fails unless it has started.
    Reject,
    /// It fails by its own doing.
    Fail,
    /// Only the children that it has yet to make are cancelled.
    LaterChildren,
}

/// How a task's body is made to stop when what it runs on goes away.
#[derive(Clone, Copy)]
pub(crate) struct Eviction {
    /// It may go back to its queue if it has not started.
    pub(crate) requeue: bool,
    /// It may go back even if it has.
    pub(crate) retry: bool,
    pub(crate) run_cleanups: bool,
}

impl Eviction {
    pub(crate) const FINAL: Self = Self { requeue: false, retry: false, run_cleanups: false };
}

impl Stop {
    fn flags(self, now: Snapshot, traits: Traits) -> u64 {
        let when = |condition: bool, flags: u64| if condition { flags } else { 0 };
        let is_open = now.0 & (ENDED | COMMITTED) == 0;
        let cancel = |force: bool| match () {
            () if !is_open => 0,
            () if force && !traits.is_call => FAILING | EVICTED | NO_CLEANUP,
            // Once evicted it has no value to keep, and only failing can still stop its retry.
            () if traits.keeps_value && now.0 & (STARTED | EVICTED) == STARTED => SPARED,
            () => FAILING,
        };
        match self {
            Self::Cancel { recursive, force } => {
                cancel(force) | when(recursive, CANCEL_BELOW | when(force, FORCE_BELOW))
            }
            Self::Expire => when(!now.has_ended(), cancel(false) | CANCEL_BELOW),
            Self::Evict(Eviction { requeue, retry, run_cleanups }) => {
                let again = requeue && now.0 & SPARED == 0 && (retry || !now.has_started());
                // Even a task that has ended may have cleanups ahead of it, if it was abandoned.
                when(!run_cleanups, NO_CLEANUP) | when(is_open, EVICTED | when(!again, FAILING))
            }
            Self::Reject => when(is_open && !now.has_started(), FAILING),
            Self::Fail => when(is_open, FAILING),
            Self::LaterChildren => CANCEL_BELOW,
        }
    }
}

/// The word before and after a [`Stop`].
#[derive(Clone, Copy)]
pub(super) struct Change {
    pub(super) before: Snapshot,
    pub(super) after: Snapshot,
}

impl Change {
    /// Whether `test` holds now, and did not before.
    pub(super) fn began(self, test: fn(Snapshot) -> bool) -> bool {
        test(self.after) && !test(self.before)
    }

    /// Whether the body or a cleanup has something new to react to.
    pub(super) fn concerns_body(self) -> bool {
        (self.before.0 ^ self.after.0) & (FAILING | EVICTED | NO_CLEANUP) != 0
    }
}

#[derive(Debug)]
pub(super) struct StateWord(AtomicU64);

impl StateWord {
    /// A queued task, with its one handle.
    #[inline]
    pub(super) fn new(Initial(flags): Initial) -> Self {
        Self(AtomicU64::new(flags | HANDLE | REF))
    }

    #[inline]
    pub(super) fn load(&self) -> Snapshot {
        Snapshot(self.0.load(Acquire))
    }

    /// Returns false if it has been told to stop.
    #[inline]
    pub(super) fn start(&self) -> bool {
        let start = |now: Snapshot| {
            debug_assert!(!now.has_started() || now.is_told_to_stop(), "a task starts once");
            (!now.is_told_to_stop()).then_some(now.0 | STARTED | RAN)
        };
        self.update(start).is_ok()
    }

    /// Puts the value out of reach of cancels and evictions, unless one has come already.
    pub(super) fn commit(&self) -> bool {
        self.update(|now| (!now.is_told_to_stop()).then_some(now.0 | COMMITTED)).is_ok()
    }

    /// Takes back the commit of a task whose [reply](super::reply) was held, and makes it fail. Like
    /// `stop`, it is called under the task's lock.
    pub(super) fn revoke(&self) {
        let revoked = self.update(|now| Some(now.0 & !COMMITTED | FAILING));
        debug_assert!(revoked.is_ok_and(|it| it.is_committed() && !it.has_ended()), "it was held");
    }

    /// Ends the task with its value, unless it has been told to stop. Returns the word before.
    #[inline]
    pub(super) fn succeed(&self) -> Option<Snapshot> {
        let before = self.update(|now| (!now.is_told_to_stop()).then(|| now.ended())).ok()?;
        debug_assert!(before.has_started() && !before.has_ended(), "only a running task succeeds");
        Some(before)
    }

    /// Applies `stop`. If that makes the task fail, `is_cancel` says whether its cause is one.
    pub(super) fn stop(&self, stop: Stop, traits: Traits, is_cancel: bool) -> Change {
        let stopped = |now: Snapshot| match stop.flags(now, traits) {
            flags if is_cancel && flags & !now.0 & FAILING != 0 => now.0 | flags | CANCELLED,
            flags => now.0 | flags,
        };
        let before = self.update(|now| Some(stopped(now)).filter(|&next| next != now.0));
        let before = before.unwrap_or_else(|now| now);
        let after = Snapshot(stopped(before));
        debug_assert!(!(after.is_committed() && after.is_told_to_stop()), "a commit is final");
        Change { before, after }
    }

    /// Ends a failing task. Of several callers, one gets the word before.
    pub(super) fn fail(&self) -> Option<Snapshot> {
        debug_assert!(self.load().is_failing(), "only a failing task fails");
        self.update(|now| (!now.has_ended()).then(|| now.ended())).ok()
    }

    /// Ends the task with an outcome that was decided elsewhere, whether or not it was cancelled
    /// meanwhile: it failed if `is_cancel` is given. An eviction prevents it.
    pub(super) fn end_as(&self, is_cancel: Option<bool>, ran: bool) -> Option<Snapshot> {
        let failure = is_cancel.map_or(0, |is_cancel| FAILING | (u64::from(is_cancel) * CANCELLED));
        let ended = |now: Snapshot| {
            now.ended() & !(FAILING | CANCELLED | RAN) | failure | (u64::from(ran) * RAN)
        };
        self.update(|now| (now.0 & (ENDED | EVICTED) == 0).then(|| ended(now))).ok()
    }

    /// Makes an evicted task ready to start again, unless it is failing.
    pub(super) fn rewind(&self) -> bool {
        debug_assert!(self.load().is_told_to_stop(), "only a task that was stopped is rewound");
        self.update(|now| (!now.is_failing()).then_some(now.0 & !(STARTED | EVICTED | NO_CLEANUP)))
            .is_ok()
    }

    /// Takes back the start of a task that was sent away, and says whether it may ever have `ran`.
    #[cfg(feature = "wire")]
    pub(super) fn recall(&self, ran: bool) -> Snapshot {
        let keep = if ran { !STARTED } else { !(STARTED | RAN) };
        let recalled = self.update(|now| (now.0 & (ENDED | EVICTED) == 0).then_some(now.0 & keep));
        recalled.map_or_else(|now| now, |before| Snapshot(before.0 & keep))
    }

    // From here on, what returns a snapshot returns the word before.

    #[inline]
    pub(super) fn become_parent(&self) -> Snapshot {
        self.ensure(PARENT)
    }

    pub(super) fn ask_to_report(&self) -> Snapshot {
        self.set(REPORTS)
    }

    /// The last live descendant of a task that has ended is gone.
    pub(super) fn mark_done(&self) -> Snapshot {
        let before = self.set(DONE);
        debug_assert!(before.has_ended(), "only a task that has ended is done");
        before
    }

    pub(super) fn shield(&self) {
        self.set(SHIELDED);
    }

    pub(super) fn note_values(&self) {
        self.ensure(VALUES);
    }

    pub(super) fn set_guarded(&self, is_guarded: bool) {
        if is_guarded {
            self.set(GUARDED);
        } else if self.load().is_guarded() {
            self.0.fetch_and(!GUARDED, AcqRel);
        }
    }

    pub(super) fn note_probed(&self) {
        self.set(PROBED);
    }

    pub(super) fn settle(&self) {
        debug_assert!(self.load().cancels_children(), "only a recursive cancel settles");
        self.set(SETTLED);
    }

    /// These five are called under the task's lock, with what they announce.
    #[inline]
    pub(super) fn note_extras(&self) -> Snapshot {
        self.ensure(EXTRAS)
    }

    #[cfg(feature = "wire")]
    pub(super) fn note_gate(&self) -> Snapshot {
        self.ensure(GATED)
    }

    #[inline]
    pub(super) fn note_waker(&self) -> Snapshot {
        self.ensure(WATCHED)
    }

    /// `SeqCst`, so that either the deadlock monitor sees this wait or the waiter sees it asleep.
    #[inline]
    pub(super) fn note_awaited(&self, by_parent: bool) -> Snapshot {
        let flags = WATCHED | AWAITED | (u64::from(by_parent) * BY_PARENT);
        let awaited = self.0.fetch_update(SeqCst, Acquire, |now| Some(now & !BY_PARENT | flags));
        Snapshot(awaited.unwrap_or_else(|now| now))
    }

    #[inline]
    pub(super) fn forget_awaited(&self) {
        if self.load().is_awaited() {
            self.0.fetch_and(!(AWAITED | BY_PARENT), AcqRel);
        }
    }

    /// Returns true to the one caller that is to set the deadline's timer.
    pub(super) fn claim_timer(&self) -> bool {
        Snapshot(self.0.fetch_and(!NO_TIMER, AcqRel)).needs_timer()
    }

    #[inline]
    pub(super) fn add_ref(&self) {
        self.0.fetch_add(REF, AcqRel);
    }

    #[inline]
    pub(super) fn release_ref(&self) -> Snapshot {
        let before = Snapshot(self.0.fetch_sub(REF, AcqRel));
        debug_assert!(before.refs() > 0, "a reference is released once");
        before
    }

    #[inline]
    pub(super) fn release_handle(&self) -> Snapshot {
        let before = Snapshot(self.0.fetch_sub(HANDLE | REF, AcqRel));
        debug_assert!(before.has_handle(), "a task has one handle");
        before
    }

    #[inline]
    fn set(&self, flag: u64) -> Snapshot {
        Snapshot(self.0.fetch_or(flag, AcqRel))
    }

    /// Like `set`, but writes only if it must. That will do under the task's lock, which whoever
    /// ends a task with this flag goes on to take.
    #[inline]
    fn ensure(&self, flag: u64) -> Snapshot {
        Some(self.load()).filter(|now| now.0 & flag != 0).unwrap_or_else(|| self.set(flag))
    }

    #[inline]
    fn update(&self, next: impl Fn(Snapshot) -> Option<u64>) -> Result<Snapshot, Snapshot> {
        let updated = self.0.fetch_update(AcqRel, Acquire, |now| next(Snapshot(now)));
        updated.map(Snapshot).map_err(Snapshot)
    }
}
