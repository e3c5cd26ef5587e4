//! Giving the thread back to Tokio often enough, and no more often.

use std::cell::Cell;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use tokio::task::coop;

/// How many steps are paid for at a time.
const STEPS: u32 = 16;

/// With Tokio's budget of 128 units, short steps yield after little more than 0.1 ms.
pub(crate) const UNIT: Duration = Duration::from_micros(1);

thread_local! {
    static PREPAID: Cell<u32> = const { Cell::new(0) };
    static LAST_PAID: Cell<Option<Instant>> = const { Cell::new(None) };
}

/// Charges one step, such as a call, to the Tokio task's budget.
///
/// A step costs one unit, unless steps are shorter than `unit`: then each `unit` of time does. A
/// yield wakes another worker, which takes as long as dozens of short calls.
#[inline]
pub(crate) fn poll_step(cx: &mut Context<'_>, unit: Duration) -> Poll<()> {
    if PREPAID.get() == 0 {
        ready!(pay(cx, unit));
    }
    PREPAID.set(PREPAID.get() - 1);
    Poll::Ready(())
}

#[cold]
fn pay(cx: &mut Context<'_>, unit: Duration) -> Poll<()> {
    ready!(poll_unit(cx));
    // The real clock, since it is the thread's time that is being shared out.
    let now = Instant::now();
    let spent = LAST_PAID.replace(Some(now)).map_or(Duration::ZERO, |last| now - last);
    for _ in (2..=STEPS).take_while(|&units| unit * units <= spent) {
        if coop::has_budget_remaining()
            && let Poll::Ready(budget) = coop::poll_proceed(cx)
        {
            budget.made_progress();
        }
    }
    PREPAID.set(STEPS);
    Poll::Ready(())
}

/// Charges one unit to the Tokio task's budget.
///
/// Out of budget, Tokio puts off the wake-up until its task has yielded. `FuturesUnordered` cannot
/// see that, so it would poll all its other futures in vain at each yield, which is quadratic.
pub(crate) fn poll_unit(cx: &mut Context<'_>) -> Poll<()> {
    if !coop::has_budget_remaining() {
        cx.waker().wake_by_ref();
        return Poll::Pending;
    }
    coop::poll_proceed(cx).map(|budget| budget.made_progress())
}
