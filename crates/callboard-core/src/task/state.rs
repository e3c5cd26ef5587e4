//! A task's state machine: one atomic word of flags, with a count of references above them.
//!
//! What cannot occur:
//!
//! 1. [`STARTED`] is never set on a task that is [`FAILING`] or [`EVICTED`]. So of a start and a
//!    cancel exactly one comes first, and both sides learn which.
//! 2. A task never ends with its value while it is [`FAILING`] or [`EVICTED`].
//! 3. [`ENDED`] is set once, and [`FAILING`] does not change afterwards.
//! 4. [`DONE`] is never set without [`ENDED`].
//!
//! [`FAILING`] and the two marks are set only under the task's lock, together with their cause, so
//! whoever sees one and then takes the lock finds the cause. Every change is `AcqRel` and every load
//! is `Acquire`: seeing [`ENDED`] is seeing all that the body did.

use std::sync::atomic::Ordering::{AcqRel, Acquire};

use crate::sync::AtomicU64;

// Progress.

/// The body has begun. Cleared when a call goes back to its queue for a retry.
pub(crate) const STARTED: u64 = 1 << 0;
/// The body has begun at least once.
pub(crate) const RAN: u64 = 1 << 1;
/// A cause is recorded, and the task will end with it.
pub(crate) const FAILING: u64 = 1 << 2;
/// The body must stop, whatever protects it. Without [`FAILING`], it will run again.
pub(crate) const EVICTED: u64 = 1 << 3;
/// Cleanups are skipped, and one that is under way is dropped.
pub(crate) const NO_CLEANUP: u64 = 1 << 4;
/// The handle has resolved.
pub(crate) const ENDED: u64 = 1 << 5;
/// No live task is below this one, so its parent may forget it.
pub(crate) const DONE: u64 = 1 << 6;
/// Its body has returned, and nothing can fail it any more.
pub(crate) const COMMITTED: u64 = 1 << 7;
/// A cancel came, and did nothing because of [`KEEPS_VALUE`]. It still rules out a retry.
pub(crate) const SPARED: u64 = 1 << 8;
/// Its cause is a cancel or a deadline.
pub(crate) const CANCELLED: u64 = 1 << 9;

// The tree.

/// A recursive cancel has passed through: children are born cancelled.
pub(crate) const CANCEL_BELOW: u64 = 1 << 10;
/// That cancel was forced.
pub(crate) const FORCE_BELOW: u64 = 1 << 11;
/// That cancel is known to have done all its work below this task.
pub(crate) const SETTLED: u64 = 1 << 12;
/// No cancel from above reaches this task.
pub(crate) const SHIELDED: u64 = 1 << 13;
/// It has had a child.
pub(crate) const PARENT: u64 = 1 << 14;
/// Its parent counts it, and must be told when it is [`DONE`].
pub(crate) const REPORTS: u64 = 1 << 15;
/// A timer or a subscription made it, so it gives its actor no reason to go on.
pub(crate) const ERRAND: u64 = 1 << 16;

// Hints, which let the common task skip its lock.

/// The typed handle still exists.
pub(crate) const HANDLE: u64 = 1 << 17;
/// Something under the lock must be woken or dropped when the task ends.
pub(crate) const WATCHED: u64 = 1 << 18;
/// It has registered a cleanup or an effect.
pub(crate) const CLEANUPS: u64 = 1 << 19;
/// It has a span.
pub(crate) const TRACED: u64 = 1 << 20;
/// It has a deadline or a `cancel_on` token of its own.
pub(crate) const TRIPWIRE: u64 = 1 << 21;
/// It, or an ancestor that could cancel it, had a deadline when it was born.
pub(crate) const TIMED: u64 = 1 << 22;
/// Likewise, for a `cancel_on` token.
pub(crate) const TETHERED: u64 = 1 << 23;
/// It has opened a `shield` section.
pub(crate) const SECTIONS: u64 = 1 << 24;

// Traits, chosen at birth.

/// An ordinary cancel does nothing to it once it has started.
pub(crate) const KEEPS_VALUE: u64 = 1 << 25;
/// An ordinary cancel does not drop its body.
pub(crate) const COOPERATIVE: u64 = 1 << 26;
/// Its body is no future and cannot be dropped, so an eviction abandons it.
pub(crate) const SYNC: u64 = 1 << 27;
/// Its whole body is inside a shield.
pub(crate) const SHIELDS: u64 = 1 << 28;
/// A forced cancel is an ordinary one to it.
pub(crate) const UNFORCIBLE: u64 = 1 << 29;
/// Whoever awaits it may run it.
pub(crate) const INLINE: u64 = 1 << 30;
/// It keeps a copy of its input while it runs.
pub(crate) const KEEPS_INPUT: u64 = 1 << 31;
/// What it leaves running is cancelled when it ends.
pub(crate) const SWEEPS: u64 = 1 << 32;
/// Its body runs on the blocking pool.
pub(crate) const BLOCKING: u64 = 1 << 33;
/// It is timed, for the history or the metrics.
pub(crate) const OBSERVED: u64 = 1 << 34;
/// Its body runs on another node, to which every cancel is passed on once it has started.
pub(crate) const RELAYS: u64 = 1 << 35;
/// It must pass a gate to start.
pub(crate) const GATED: u64 = 1 << 36;

/// Whoever awaits the typed handle is its parent. Changed under the task's lock.
pub(crate) const PARENT_AWAITS: u64 = 1 << 37;

/// It has had many children at once. Set under the task's lock.
pub(crate) const CROWDED: u64 = 1 << 38;

/// It takes effect on what it is lent whole or not at all.
pub(crate) const ATOMIC: u64 = 1 << 39;
/// It is atomic and returned an `Err`, so it ends with its value and without its effects.
pub(crate) const UNDONE: u64 = 1 << 40;
/// It belongs to the [`Scope`](super::Scope) in its extras.
pub(crate) const SCOPED: u64 = 1 << 41;
/// It is an errand that an ending actor took for the sake of earlier calls.
pub(crate) const LATE: u64 = 1 << 42;

/// One handle or `TaskRef`. While any exists, the task stays in the tree.
pub(crate) const REF: u64 = 1 << 43;

/// The word at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Snapshot(u64);

impl Snapshot {
    /// Whether all of `flags` are set.
    #[inline]
    pub(crate) fn has(self, flags: u64) -> bool {
        self.0 & flags == flags
    }

    /// Whether any of `flags` is set.
    #[inline]
    pub(crate) fn any(self, flags: u64) -> bool {
        self.0 & flags != 0
    }

    /// Those of `flags` that are set.
    #[inline]
    pub(crate) fn only(self, flags: u64) -> u64 {
        self.0 & flags
    }

    #[inline]
    pub(crate) fn refs(self) -> u64 {
        self.0 / REF
    }

    /// The flags that say whether and how the task fails.
    pub(crate) fn failure_flags(self) -> u64 {
        self.only(FAILING | CANCELLED)
    }

    /// Whether the task is failing and has no body to wait for.
    pub(crate) fn can_fail_now(self) -> bool {
        self.has(FAILING) && !self.has(ENDED) && (!self.has(STARTED) || self.has(SYNC | EVICTED))
    }

    /// The flags that a cancel adds to the task itself.
    pub(crate) fn when_cancelled(self, force: bool) -> u64 {
        if self.any(ENDED | COMMITTED) {
            0
        } else if force && !self.has(UNFORCIBLE) {
            FAILING | EVICTED | NO_CLEANUP
        } else if self.has(STARTED | KEEPS_VALUE) && !self.has(EVICTED) {
            // Once evicted it has no value to keep, and only `FAILING` can still stop its retry.
            SPARED
        } else {
            FAILING
        }
    }

    #[inline]
    fn ended(self) -> u64 {
        self.0 | if self.has(PARENT) { ENDED } else { ENDED | DONE }
    }
}

#[derive(Debug)]
pub(crate) struct State(AtomicU64);

impl State {
    /// A task with its one handle.
    #[inline]
    pub(crate) fn new(flags: u64) -> Self {
        Self(AtomicU64::new(flags | HANDLE | REF))
    }

    #[inline]
    pub(crate) fn load(&self) -> Snapshot {
        Snapshot(self.0.load(Acquire))
    }

    /// Sets `flags`, and returns what was there before.
    #[inline]
    pub(crate) fn set(&self, flags: u64) -> Snapshot {
        Snapshot(self.0.fetch_or(flags, AcqRel))
    }

    /// Clears `flag`, which changes only under a lock that the caller holds. Returns whether it
    /// was set.
    #[inline]
    pub(crate) fn take(&self, flag: u64) -> bool {
        self.load().has(flag) && Snapshot(self.0.fetch_and(!flag, AcqRel)).has(flag)
    }

    /// Sets the flags that `choose` picks, and returns the word before and after. If that makes the
    /// task fail, `is_cancel` says whether its cause is one.
    pub(crate) fn set_with(
        &self,
        is_cancel: bool,
        choose: impl Fn(Snapshot) -> u64,
    ) -> (Snapshot, Snapshot) {
        let choose = |now: Snapshot| match choose(now) {
            flags if is_cancel && flags & !now.0 & FAILING != 0 => flags | CANCELLED,
            flags => flags,
        };
        let before = self
            .update(|now| Some(now.0 | choose(now)).filter(|&next| next != now.0))
            .unwrap_or_else(|now| now);
        (before, Snapshot(before.0 | choose(before)))
    }

    #[inline]
    pub(crate) fn start(&self) -> bool {
        self.update(|now| (!now.any(FAILING | EVICTED)).then_some(now.0 | STARTED | RAN)).is_ok()
    }

    /// Puts the value out of reach of cancels and evictions, unless one has come already.
    pub(crate) fn commit(&self) -> bool {
        self.update(|now| (!now.any(FAILING | EVICTED)).then_some(now.0 | COMMITTED)).is_ok()
    }

    /// Ends the task with its value.
    #[inline]
    pub(crate) fn succeed(&self) -> Option<Snapshot> {
        self.update(|now| (!now.any(FAILING | EVICTED)).then(|| now.ended())).ok()
    }

    /// Ends a failing task. Of several callers, one gets the word as it was before.
    pub(crate) fn fail(&self) -> Option<Snapshot> {
        self.update(|now| (now.has(FAILING) && !now.has(ENDED)).then(|| now.ended())).ok()
    }

    /// Ends the task with an `outcome` that was decided elsewhere, whether or not it was cancelled
    /// meanwhile.
    pub(crate) fn end_as(&self, outcome: u64) -> Option<Snapshot> {
        let ended = |now: Snapshot| now.ended() & !(FAILING | CANCELLED | RAN) | outcome;
        self.update(|now| (!now.any(ENDED | EVICTED)).then(|| ended(now))).ok()
    }

    /// Takes back the start of a task that was sent away, and says whether it may ever have `ran`.
    pub(crate) fn recall(&self, ran: bool) -> Snapshot {
        let keep = if ran { !STARTED } else { !(STARTED | RAN) };
        let recalled = self.update(|now| (!now.any(ENDED | EVICTED)).then_some(now.0 & keep));
        recalled.map_or_else(|now| now, |before| Snapshot(before.0 & keep))
    }

    /// Makes an evicted task ready to start again, unless it is failing.
    pub(crate) fn rewind(&self) -> bool {
        const ATTEMPT: u64 = STARTED | EVICTED | NO_CLEANUP;
        self.update(|now| (!now.has(FAILING)).then_some(now.0 & !ATTEMPT)).is_ok()
    }

    #[inline]
    pub(crate) fn add_ref(&self) -> Snapshot {
        Snapshot(self.0.fetch_add(REF, AcqRel))
    }

    /// Gives up a [`REF`], with [`HANDLE`] if it is the handle's.
    #[inline]
    pub(crate) fn release(&self, held: u64) -> Snapshot {
        Snapshot(self.0.fetch_sub(held, AcqRel))
    }

    #[inline]
    fn update(&self, next: impl Fn(Snapshot) -> Option<u64>) -> Result<Snapshot, Snapshot> {
        self.0
            .fetch_update(AcqRel, Acquire, |now| next(Snapshot(now)))
            .map(Snapshot)
            .map_err(Snapshot)
    }
}
