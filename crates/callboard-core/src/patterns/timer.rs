//! Timers: a call after a delay, or every period.

use std::fmt;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::caller::{BackgroundCaller, Hold, Source};
use crate::actor::{ActorRef, Callee, WeakRef, winding};
use crate::task::TaskHandle;
use crate::util::fits_a_timer;

/// A timer that [`call_after`](ActorRef::call_after) or [`call_every`](ActorRef::call_every) set.
///
/// A timer is nobody's child, and keeps no actor alive. It ends when it is cancelled, when its actor
/// ends or the system [shuts down](crate::System::shutdown), or if its closure panics. One that a
/// factory or `on_start` sets ends with that state, and any other survives its actor's restarts.
/// Clones are the same timer, and dropping them cancels nothing.
///
/// When it is due it waits for room in the mailbox, and makes its call with the
/// [options](ActorRef::with) of the reference that set it. The call's value is dropped, and its
/// failure is logged.
#[derive(Clone)]
pub struct Timer(Arc<Hold>);

impl Timer {
    /// Ends the timer. It never waits, works from any thread, and may be repeated.
    ///
    /// When it returns, no call of this timer will start, even one that is already queued. A call
    /// that has started runs on, so a method can cancel the timer that called it.
    pub fn cancel(&self) {
        self.0.cancel();
    }

    /// Makes dropping the last clone cancel the timer.
    #[must_use = "dropping it cancels the timer"]
    pub fn cancel_on_drop(self) -> Self {
        self.0.cancel_on_drop();
        self
    }
}

impl fmt::Debug for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Timer").field(&format_args!("{}", self.0.actor())).finish()
    }
}

impl<A: Callee> ActorRef<A> {
    /// Sets a [`Timer`] that makes one call, `delay` from now. A delay too long for the clock never
    /// passes.
    pub fn call_after<R>(
        &self,
        delay: Duration,
        call: impl FnOnce(&A::Ref) -> TaskHandle<R> + Send + 'static,
    ) -> Timer {
        self.set_timer(|clock| async move {
            reach(clock.set_at.checked_add(delay)).await;
            clock.fire(delay.max(Duration::from_millis(100)), call).await;
        })
    }

    /// Sets a [`Timer`] that makes a call every `period`, the first time one period from now.
    ///
    /// Ticks fall on multiples of the period, so they do not drift. Those that pass before the
    /// previous call has ended are skipped, so calls never overlap or pile up. Tokio's timers are
    /// no finer than a millisecond, and a period too long for the clock never passes.
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # struct Counter(u64);
    /// # #[callboard::actor] impl Counter { fn add(&mut self, by: u64) -> u64 { self.0 += by; self.0 } }
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), callboard::TaskError> {
    /// let counter = callboard::spawn(Counter(0));
    /// let timer = counter.call_every(Duration::from_secs(10), |counter| counter.add(1));
    /// tokio::time::sleep(Duration::from_secs(35)).await;
    /// timer.cancel();
    /// assert_eq!(counter.add(0).await?, 3);
    /// # Ok(()) }
    /// ```
    #[track_caller]
    pub fn call_every<R>(
        &self,
        period: Duration,
        mut call: impl FnMut(&A::Ref) -> TaskHandle<R> + Send + 'static,
    ) -> Timer {
        assert!(!period.is_zero(), "the period of `call_every` must be longer than zero");
        self.set_timer(|clock| async move {
            let mut due = clock.set_at.checked_add(period);
            loop {
                let tick = reach(due).await;
                clock.fire(period, &mut call).await;
                due = next_tick(tick, period, Instant::now());
            }
        })
    }

    fn set_timer<F>(&self, run: impl FnOnce(Clock<A>) -> F) -> Timer
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let caller = BackgroundCaller::new(self, Source::Timer);
        // The actor's runtime may have paused its clock.
        let _runtime = self.mailbox().runtime().handle().enter();
        let set_at = Instant::now();
        caller.spawn(run(Clock { actor: self.downgrade(), caller: caller.clone(), set_at }));
        Timer(Hold::new(caller))
    }
}

/// The running side of a timer.
struct Clock<A> {
    actor: WeakRef<A>,
    caller: Arc<BackgroundCaller>,
    set_at: Instant,
}

impl<A: Callee> Clock<A> {
    /// Makes the call, and waits until it has ended.
    async fn fire<R>(&self, period: Duration, call: impl FnOnce(&A::Ref) -> TaskHandle<R>) {
        let (permit, timing) = winding::admit_call(&self.actor, Some(period)).await;
        if let Some(call) = self.caller.send(timing, || permit.call(call)) {
            call.ended().await;
        }
        self.caller.trim(0);
    }
}

/// Sleeps until `due`, or for ever if that is beyond the clock.
async fn reach(due: Option<Instant>) -> Instant {
    let Some(due) = due.filter(fits_a_timer) else { return pending().await };
    sleep_until(due).await;
    due
}

/// The first tick after `last` that has not passed.
fn next_tick(last: Instant, period: Duration, now: Instant) -> Option<Instant> {
    let periods = (now - last).as_nanos().div_ceil(period.as_nanos()).max(1);
    last.checked_add(Duration::from_nanos_u128(periods * period.as_nanos()))
}
