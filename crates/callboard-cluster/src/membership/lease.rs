//! A lease, as its holder sees it. Nothing here does I/O or reads a clock.
//!
//! # Why two nodes never run one actor at once
//!
//! 1. An actor's record names one life, and another takes it only by compare-and-swap, after that
//!    life has handed it over or has had its claim revoked or replaced.
//! 2. Renewing and revoking are both swaps on the claim's slot. So a renewal that succeeds proves
//!    that nobody had revoked the claim, however late it comes, and none succeeds afterwards.
//! 3. Whoever revokes a revision first read it a whole term earlier, by its own steady clock. That
//!    was after the holder had sent the renewal which wrote it.
//! 4. The holder polls its actors' work only for 0.9 terms from before it sent that renewal. So it
//!    has paused before the revocation, unless the two clocks differ in rate by a tenth.
//!
//! A poll that has begun cannot be paused, so a blocking method, or one that is frozen half way, can
//! outlast the lease. Its reply is refused, since it comes from a dead life.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use crate::io::Moment;

/// Until when this node may act.
///
/// It lapses when either clock says so. A wall clock that jumps ahead thus costs only a pause until
/// the next renewal.
#[derive(Debug)]
pub(crate) struct Lease {
    span: Duration,
    /// In nanoseconds.
    steady_until: AtomicU64,
    wall_until: AtomicU64,
    has_ended: AtomicBool,
}

impl Lease {
    /// `asked` is from before the claim was sent.
    pub(super) fn new(asked: Moment, term: Duration) -> Self {
        let (steady_until, wall_until, has_ended) = Default::default();
        let this = Self { span: term.mul_f64(0.9), steady_until, wall_until, has_ended };
        this.extend(asked);
        this
    }

    /// `None` if it has lapsed, or has ended.
    pub(super) fn left(&self, now: Moment) -> Option<Duration> {
        let left =
            |until: &AtomicU64, now| Duration::from_nanos(until.load(SeqCst)).checked_sub(now);
        let left = left(&self.steady_until, now.steady)?.min(left(&self.wall_until, now.wall)?);
        (!left.is_zero() && !self.has_ended()).then_some(left)
    }

    /// Notes a renewal that was sent after `asked`, and has succeeded.
    pub(super) fn extend(&self, asked: Moment) {
        let end = |start: Duration| (start + self.span).as_nanos().try_into().unwrap_or(u64::MAX);
        self.steady_until.store(end(asked.steady), SeqCst);
        self.wall_until.store(end(asked.wall), SeqCst);
    }

    /// No renewal brings it back after this.
    pub(super) fn end(&self) {
        self.has_ended.store(true, SeqCst);
    }

    pub(super) fn has_ended(&self) -> bool {
        self.has_ended.load(SeqCst)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn at(steady: u32, wall: u32) -> Moment {
        Moment { steady: steady * SECOND, wall: wall * SECOND }
    }

    #[test]
    fn a_lease_lapses_before_its_term_and_a_renewal_brings_it_back_unless_it_has_ended() {
        let lease = Lease::new(at(0, 100), 10 * SECOND);
        assert_eq!(lease.left(at(8, 108)), Some(SECOND));
        assert_eq!(lease.left(at(9, 109)), None);
        lease.extend(at(20, 120));
        assert_eq!(lease.left(at(21, 121)), Some(8 * SECOND));
        lease.end();
        lease.extend(at(21, 121));
        assert_eq!(lease.left(at(21, 121)), None);
    }

    #[test]
    fn neither_a_suspension_nor_a_clock_that_is_set_back_lengthens_it() {
        let lease = Lease::new(at(0, 100), 10 * SECOND);
        assert_eq!(lease.left(at(1, 200)), None);
        assert_eq!(lease.left(at(9, 50)), None);
    }
}
