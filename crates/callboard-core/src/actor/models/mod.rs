//! Whole actors under loom: the real mailbox, drivers and lifecycle, on a real Tokio runtime.
//!
//! One of loom's threads drives that runtime while others submit, cancel and restart. So a driver
//! races with every caller, but meets another driver only at an await. When the threads have ended
//! the runtime runs until it is idle, and a call that is still waiting then has lost its wake-up.

mod drivers;
mod mailbox;
mod restart;
mod subject;

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use loom::thread::{self, JoinHandle};
use tokio::runtime::{Builder, Runtime};

use crate::util::sync::STALE_LOADS;

/// Each model is run with every schedule that has at most this many pre-emptions. The number of
/// schedules grows exponentially with it; `LOOM_MAX_PREEMPTIONS` chooses another.
const PREEMPTIONS: usize = 2;

/// In words. Loom's default has no room for Tokio.
const STACK: usize = 1 << 15;

fn model(test: fn(&Workers)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(PREEMPTIONS);
    builder.max_branches = 10_000;
    STALE_LOADS.set(false);
    builder.check(move || {
        let main = beside(move || {
            let mut runtime = Builder::new_current_thread();
            let workers = Workers(runtime.enable_time().start_paused(true).build().unwrap());
            // Loom's threads share Tokio's thread-locals, so this holds for them all.
            let _entered = workers.0.enter();
            test(&workers);
        });
        main.join().unwrap();
    });
}

fn beside<T: Send + 'static>(code: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    thread::Builder::new().stack_size(STACK).spawn(code).unwrap()
}

struct Workers(Runtime);

impl Workers {
    /// Runs Tokio's tasks until none can: only then does the paused clock move.
    fn run(&self) {
        self.0.block_on(async { tokio::time::sleep(Duration::from_millis(1)).await });
    }

    /// Runs them against `other`, and then alone.
    fn race<T>(&self, other: JoinHandle<T>) -> T {
        self.run();
        let output = other.join().unwrap();
        self.run();
        output
    }
}

fn poll<F: Future>(future: F) -> Poll<F::Output> {
    pin!(future).poll(&mut Context::from_waker(Waker::noop()))
}

#[track_caller]
fn now<F: Future>(future: F) -> F::Output {
    let Poll::Ready(output) = poll(future) else { panic!("it has not resolved") };
    output
}
