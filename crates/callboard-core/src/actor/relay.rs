//! Following a chain of calls from actor to actor without going through Tokio's scheduler.
//!
//! When plain calls each wake one idle actor, Tokio wakes a sleeping thread for every fourth, which
//! costs more than the calls do. So once a thread has seen such a chain, it summons the next
//! actor's worker as a [`Baton`], and one Tokio task, the runner, takes one baton after another.
//!
//! Invariants:
//!
//! 1. A baton that waits is in a [`Zone`] that a new runner has been spawned for. The present runner
//!    usually gets there first, but nothing depends on that: if its call blocks or wakes something
//!    else, Tokio moves the new runner as it would have moved the actor's own worker.
//! 2. A runner is no actor's resident, so a slow call holds up no actor but its own.

use std::cell::{Cell, OnceCell};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::Mailbox;
use super::mailbox::{Inner, Locked};
use super::queue::LaneId;
use crate::pace;
use crate::sync::{Mutex, thread_cell};
use crate::task::state::{INLINE, TIMED};
use crate::task::{Host, Record};

/// A chain this long is likely to go on. A shorter one would not repay spawning a runner.
const EVIDENT: u32 = 8;

// How many calls in a row have each summoned one worker.
thread_cell!(static LENGTH: Cell<u32> = const { Cell::new(0) });
// How many the running call has summoned, if it could be part of a chain.
thread_cell!(static SUMMONED: Cell<Option<u32>> = const { Cell::new(None) });
scoped_tls::scoped_thread_local!(static RUNNER: Runner);

/// Runs a plain call, and notes whether it carries a chain on.
#[cfg_attr(not(debug_assertions), inline(always))]
pub(super) fn observe<R>(call: impl FnOnce() -> R) -> R {
    SUMMONED.set(Some(0));
    let result = call();
    let carried_on = SUMMONED.replace(None) == Some(1);
    LENGTH.set(if carried_on { LENGTH.get().saturating_add(1) } else { 0 });
    result
}

/// Notes that a worker is being summoned, and returns whether it should be a baton.
#[inline]
pub(super) fn is_chained(inner: &Inner) -> bool {
    let Some(earlier) = SUMMONED.get() else { return false };
    SUMMONED.set(Some(earlier.saturating_add(1)));
    earlier == 0 && LENGTH.get() >= EVIDENT && runs_anywhere(inner).is_some()
}

/// The next call, if it is one that its caller could run too.
#[cfg_attr(not(debug_assertions), inline(always))]
fn runs_anywhere(inner: &Inner) -> Option<(LaneId, &Record)> {
    let (_, lane) = inner.next()?;
    let call = inner.queue.first_in(lane)?;
    (call.state.load().only(INLINE | TIMED) == INLINE).then_some((lane, call))
}

/// A worker that has been counted as alert, and that runs at most one call.
pub(super) struct Baton(Option<Arc<Mailbox>>);

impl Baton {
    pub(super) fn pass(mailbox: &Arc<Mailbox>) {
        let (host, baton) = (&mailbox.host, Self(Some(mailbox.clone())));
        if RUNNER.is_set() {
            RUNNER.with(|runner| runner.leave(host, baton));
        } else {
            Zone::open(host, baton);
        }
    }

    fn run(mut self) {
        let Some(mailbox) = self.0.take() else { return };
        let mut inner = mailbox.lock();
        let next = runs_anywhere(&inner).map(|(lane, call)| (lane, call.clone()));
        if let Some((lane, call)) = &next {
            // No other worker is coming, to offer the place that the call frees.
            let let_go = |inner| mailbox.unlock(inner);
            inner = observe(|| mailbox.run_next(inner, call, *lane, let_go));
        }
        stand_down(&mailbox, inner);
    }
}

impl Drop for Baton {
    fn drop(&mut self) {
        if let Some(mailbox) = &self.0 {
            stand_down(mailbox, mailbox.lock());
        }
    }
}

/// Leaves whatever work there is to the actor's own workers.
#[inline]
fn stand_down(mailbox: &Arc<Mailbox>, mut inner: Locked<'_>) {
    inner.crew.stand_down();
    mailbox.unlock(inner);
}

/// Where a baton waits for whichever runner comes first.
struct Zone {
    baton: Option<Baton>,
    /// The runner that was spawned for it has come, so no other baton may be left here.
    closed: bool,
}

impl Zone {
    fn open(host: &Arc<Host>, baton: Baton) -> Arc<Mutex<Self>> {
        let zone = Arc::new(Mutex::new(Self { baton: Some(baton), closed: false }));
        let runner = Runner { host: host.clone(), start: zone.clone(), ahead: OnceCell::new() };
        host.runtime.spawn(poll_fn(move |cx| {
            runner.run(cx);
            Poll::Ready(())
        }));
        zone
    }

    fn close(&mut self) -> Option<Baton> {
        self.closed = true;
        self.baton.take()
    }
}

struct Runner {
    host: Arc<Host>,
    start: Arc<Mutex<Zone>>,
    /// Where its own calls leave their batons.
    ahead: OnceCell<Arc<Mutex<Zone>>>,
}

impl Runner {
    /// Follows the chain until that ends or Tokio's budget does. Then the next runner takes over.
    fn run(&self, cx: &mut Context<'_>) {
        let mut next = self.start.lock().close();
        RUNNER.set(self, || {
            while let Some(baton) = next.take() {
                baton.run();
                if pace::poll_step(cx, pace::UNIT).is_ready() {
                    next = self.ahead.get().and_then(|zone| zone.lock().baton.take());
                }
            }
        });
    }

    /// A baton that finds no place is dropped, which summons an ordinary worker.
    fn leave(&self, host: &Arc<Host>, baton: Baton) {
        if !Arc::ptr_eq(&self.host, host) {
            return;
        }
        let Some(zone) = self.ahead.get() else {
            // Should this fail, the zone still has the runner that was spawned for it.
            let _ = self.ahead.set(Zone::open(host, baton));
            return;
        };
        let mut zone = zone.lock();
        if !zone.closed && zone.baton.is_none() {
            zone.baton = Some(baton);
        }
    }
}
