//! Runs tests so that they fail rather than hang.
//!
//! Each test is boxed at once. A copy of `spawn` and `block_on` for each would slow the build.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, panic, thread};

use futures::future::LocalBoxFuture;
use tokio::runtime::{Builder, Runtime};

/// Tokio's default, set here so that `RUST_MIN_STACK` cannot hide a recursion.
const STACK_SIZE: usize = 2 << 20;

/// A kind of Tokio runtime.
#[derive(Clone, Copy, Debug)]
pub enum Scheduler {
    /// One thread.
    CurrentThread,
    /// Two workers, beside the thread that runs the test.
    MultiThread,
    /// One thread, with a clock that jumps to the next timer whenever nothing can run.
    Paused,
}

impl Scheduler {
    /// Builds a runtime of this kind.
    ///
    /// # Panics
    ///
    /// If the OS refuses a thread.
    pub fn runtime(self) -> Runtime {
        let mut builder = match self {
            Self::CurrentThread | Self::Paused => Builder::new_current_thread(),
            Self::MultiThread => Builder::new_multi_thread(),
        };
        builder.worker_threads(2).thread_stack_size(STACK_SIZE).enable_time();
        builder.start_paused(matches!(self, Self::Paused)).build().expect("a runtime")
    }

    /// Runs `test` on a new runtime and then drops the runtime, all under the [`watchdog`].
    pub fn run(self, test: impl AsyncFnOnce() + Send + 'static) {
        self.run_boxed(Box::new(|| Box::pin(async { test().await })));
    }

    fn run_boxed(self, test: Box<dyn FnOnce() -> LocalBoxFuture<'static, ()> + Send>) {
        watchdog(move || {
            let runtime = self.runtime();
            let outcome = panic::catch_unwind(panic::AssertUnwindSafe(|| runtime.block_on(test())));
            if let Err(payload) = outcome {
                // A failed test may leave a thread at a gate, which a drop would wait for.
                runtime.shutdown_background();
                panic::resume_unwind(payload);
            }
        });
    }
}

/// Runs `test` on a thread with a 2 MiB stack, and gives up on it after two minutes, or after
/// `CALLBOARD_TEST_TIMEOUT` seconds. Unlike a Tokio timeout, this also catches a blocked or
/// spinning runtime.
///
/// # Panics
///
/// If the test panics or runs out of time.
pub fn watchdog(test: impl FnOnce() + Send + 'static) {
    watch_boxed(Box::new(test));
}

fn watch_boxed(test: Box<dyn FnOnce() + Send>) {
    let seconds = env::var("CALLBOARD_TEST_TIMEOUT")
        .map_or(120, |text| text.parse().expect("CALLBOARD_TEST_TIMEOUT is a number of seconds"));
    let (running, ended) = mpsc::channel::<()>();
    let thread = thread::Builder::new()
        .stack_size(STACK_SIZE)
        .spawn(move || {
            let _running = running;
            test();
        })
        .expect("a thread");
    let timed_out =
        ended.recv_timeout(Duration::from_secs(seconds)) == Err(RecvTimeoutError::Timeout);
    assert!(!timed_out, "the test was still running after {seconds} s");
    if let Err(payload) = thread.join() {
        panic::resume_unwind(payload);
    }
}

/// Makes an `async fn` two tests, one for each of Tokio's schedulers: `#[apply(both_schedulers)]`.
#[macro_export]
macro_rules! both_schedulers {
    ($(#[$attribute:meta])* async fn $name:ident() $body:block) => {
        $(#[$attribute])*
        async fn $name() $body

        mod $name {
            #[test]
            fn current_thread() {
                $crate::Scheduler::CurrentThread.run(super::$name);
            }

            #[test]
            fn multi_thread() {
                $crate::Scheduler::MultiThread.run(super::$name);
            }
        }
    };
}

/// Makes an `async fn` a test on one thread with paused time: `#[apply(paused)]`.
#[macro_export]
macro_rules! paused {
    ($(#[$attribute:meta])* async fn $name:ident() $body:block) => {
        #[test]
        $(#[$attribute])*
        fn $name() {
            $crate::Scheduler::Paused.run(async || $body);
        }
    };
}

/// Makes a plain `fn` a test under the [`watchdog`]: `#[apply(no_runtime)]`.
#[macro_export]
macro_rules! no_runtime {
    ($(#[$attribute:meta])* fn $name:ident() $body:block) => {
        #[test]
        $(#[$attribute])*
        fn $name() {
            $crate::watchdog(|| $body);
        }
    };
}
