//! Giving the thread back to Tokio often enough, and no more often.
//!
//! Tokio lets a task use 128 units before it must yield. A yield wakes another worker, which takes
//! as long as dozens of short calls. So a step, such as a call, costs one unit only if it takes a
//! microsecond or more. Shorter steps pay a unit for each microsecond.

use std::cell::Cell;
use std::task::{Context, Poll, Waker};

use tokio::task::coop;

use super::choices;

/// How many steps are paid for at a time.
const STEPS: u64 = 16;
const NANOS_A_UNIT: u64 = 1000;

thread_local! {
    static PREPAID: Cell<u64> = const { Cell::new(0) };
    static LAST_PAID: Cell<u64> = const { Cell::new(0) };
}

/// Charges one step to the Tokio task's budget. Returns false if that is spent.
#[inline]
pub(crate) fn take_step() -> bool {
    let is_paid = PREPAID.get() > 0 || pay();
    PREPAID.set(PREPAID.get() - u64::from(is_paid));
    is_paid
}

/// Charges one step, or yields.
///
/// Tokio's own way puts off the wake-up until its task has yielded. `FuturesUnordered` cannot see
/// that, so it would poll all its other futures in vain at each yield, which is quadratic.
#[inline]
pub(crate) fn poll_step(cx: &Context<'_>) -> Poll<()> {
    poll_paid(take_step(), cx)
}

/// Likewise, but always charges a whole unit.
pub(crate) fn poll_unit(cx: &Context<'_>) -> Poll<()> {
    poll_paid(take_unit(), cx)
}

#[inline]
fn poll_paid(is_paid: bool, cx: &Context<'_>) -> Poll<()> {
    if is_paid {
        return Poll::Ready(());
    }
    cx.waker().wake_by_ref();
    Poll::Pending
}

#[cold]
fn pay() -> bool {
    if !take_unit() {
        return false;
    }
    #[cfg(feature = "sim")]
    if super::sim::is_on() {
        PREPAID.set(STEPS);
        return true;
    }
    // The real clock, since it is the thread's time that is being shared out.
    let now = choices::real_nanos();
    let units = (now - LAST_PAID.replace(now)) / NANOS_A_UNIT;
    (1..units.min(STEPS)).all(|_| take_unit());
    PREPAID.set(STEPS);
    true
}

/// So that a simulation does not depend on what its thread did before.
#[cfg(feature = "sim")]
pub(super) fn forget_prepaid() {
    PREPAID.set(0);
}

fn take_unit() -> bool {
    coop::has_budget_remaining()
        && (coop::poll_proceed(&mut Context::from_waker(Waker::noop())))
            .map(|unit| unit.made_progress())
            .is_ready()
}
