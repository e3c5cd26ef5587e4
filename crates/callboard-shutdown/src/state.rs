//! The course of a shutdown, and the threads that drive it.
//!
//! A shutdown only moves forward, so each step is a `OnceLock` that threads can wait on. Two
//! invariants decide which thread does what:
//!
//! 1. Whatever may block for ever (the logger, standard error, a description of running work) runs
//!    on the *logger* or the *reporter*, and no other thread waits for those beyond a fixed time.
//! 2. The *listener* and the *timer*, which force the exit, allocate nothing and start no thread on
//!    the way there. The locks that they take are held only across code that cannot block. The one
//!    kind of foreign code that they run is the token's wakers, if the timer has to fire it.

use std::collections::BTreeSet;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use tracing::subscriber::NoSubscriber;

use crate::children::{Children, Stop};
use crate::running::Running;
use crate::signal::Repeat;
use crate::{Reason, Signal, sys};

/// How long a stuck logger can hold back the token.
const LOG_PATIENCE: Duration = Duration::from_millis(100);
/// How long a stuck message can hold back the forced exit.
const REPORT_PATIENCE: Duration = Duration::from_millis(250);

#[derive(Debug)]
pub(crate) struct Settings {
    pub(crate) grace: Option<Duration>,
    pub(crate) debounce: Duration,
    pub(crate) signals: BTreeSet<Signal>,
}

/// Why the exit is forced.
#[derive(Debug)]
enum Forced {
    Signal(Signal),
    Grace(Duration),
}

#[derive(Debug)]
pub(crate) struct State {
    pub(crate) settings: Settings,
    pub(crate) token: CancellationToken,
    pub(crate) children: Arc<Children>,
    pub(crate) running: Arc<Running>,
    /// Relaxed is enough: the first signal is counted before the steps below publish it.
    signal_count: AtomicUsize,
    /// Whether the install succeeded. The logger, the timer and the reporter end if it did not.
    installed: OnceLock<bool>,
    first_signal: OnceLock<(Signal, Instant)>,
    /// The grace period runs from here.
    begun: OnceLock<(Reason, Instant)>,
    /// The program may be told. Set after `begun`.
    released: OnceLock<()>,
    forced: OnceLock<Forced>,
}

impl State {
    /// Starts the threads. After a failure, none is left and signals are as they were.
    pub(crate) fn start(settings: Settings) -> io::Result<Arc<Self>> {
        let state = Arc::new(Self {
            settings,
            token: CancellationToken::new(),
            children: Arc::default(),
            running: Arc::default(),
            signal_count: AtomicUsize::new(0),
            installed: OnceLock::new(),
            first_signal: OnceLock::new(),
            begun: OnceLock::new(),
            released: OnceLock::new(),
            forced: OnceLock::new(),
        });
        let mut threads = Vec::new();
        let outcome = state.spawn_all(&mut threads);
        state.installed.get_or_init(|| outcome.is_ok());
        if outcome.is_err() {
            // Joined, so that another try finds their resources free.
            for thread in threads {
                drop(thread.join());
            }
        }
        outcome.map(|()| state)
    }

    /// The listener comes last, since it is the one step that cannot be undone.
    fn spawn_all(self: &Arc<Self>, threads: &mut Vec<JoinHandle<()>>) -> io::Result<()> {
        threads.push(self.spawn("shutdown-logger", Self::run_logger)?);
        threads.push(self.spawn("shutdown-timer", Self::run_timer)?);
        threads.push(self.spawn("shutdown-report", Self::run_reporter)?);
        let listener = Arc::clone(self);
        sys::listen(&self.settings.signals, move |signal| listener.on_signal(signal))
    }

    fn spawn(self: &Arc<Self>, name: &str, run: fn(&Self)) -> io::Result<JoinHandle<()>> {
        let state = Arc::clone(self);
        thread::Builder::new().name(name.into()).spawn(move || {
            sys::survive_failed_writes();
            if *state.installed.wait() {
                run(&state);
            }
        })
    }

    pub(crate) fn trigger(&self) {
        self.begun.get_or_init(|| (Reason::Trigger, Instant::now()));
        self.release();
    }

    /// Whoever sees the release under way completes it, so that the answer here, the token and the
    /// children's SIGTERM never appear to disagree.
    pub(crate) fn reason(&self) -> Option<Reason> {
        self.released.get()?;
        self.release();
        self.begun.get().map(|&(reason, _)| reason)
    }

    pub(crate) fn wait_blocking(&self) {
        self.released.wait();
        self.release();
    }

    pub(crate) fn signal_count(&self) -> usize {
        self.signal_count.load(Ordering::Relaxed)
    }

    pub(crate) fn time_left(&self) -> Option<Duration> {
        let used = self.begun.get().map_or(Duration::ZERO, |(_, at)| at.elapsed());
        Some(self.settings.grace?.saturating_sub(used))
    }

    /// Tells the children, then the program, which may exit at once. Can be repeated.
    fn release(&self) {
        self.released.get_or_init(|| ());
        self.children.stop(Stop::Terminate);
        self.token.cancel();
    }

    /// Runs on the listener, and nowhere else.
    fn on_signal(&self, signal: Signal) {
        let now = Instant::now();
        let Some(&(_, first)) = self.first_signal.get() else {
            self.signal_count.store(1, Ordering::Relaxed);
            self.begun.get_or_init(|| (Reason::Signal(signal), now));
            self.first_signal.get_or_init(|| (signal, now));
            return;
        };
        let repeat = signal.repeat(now - first, self.settings.debounce);
        if repeat != Repeat::Same {
            self.signal_count.fetch_add(1, Ordering::Relaxed);
        }
        if repeat == Repeat::Force {
            self.force(Forced::Signal(signal));
        }
    }

    /// Logs before the release, because a program that exits promptly would lose a later line.
    fn run_logger(&self) {
        let (signal, _) = self.first_signal.wait();
        let can_force = self.settings.signals.iter().any(|signal| signal.can_force());
        let hint = if can_force { "; a second signal will force the exit" } else { "" };
        let message = format!("received {signal}, shutting down{hint}");
        if tracing::dispatcher::get_default(tracing::Dispatch::is::<NoSubscriber>) {
            sys::write_stderr(&(message + "\n"));
        } else {
            tracing::info!(target: "callboard_shutdown", "{message}");
        }
        self.release();
    }

    /// Stands in for a logger that is stuck or has panicked, then ends the grace period.
    fn run_timer(&self) {
        let (_, begun) = self.begun.wait();
        let sleep_until = |offset: Duration| thread::sleep(offset.saturating_sub(begun.elapsed()));
        let grace = self.settings.grace;
        sleep_until(grace.map_or(LOG_PATIENCE, |grace| LOG_PATIENCE.min(grace / 2)));
        self.release();
        if let Some(grace) = grace {
            sleep_until(grace);
            self.force(Forced::Grace(grace));
        }
    }

    fn run_reporter(&self) {
        sys::write_stderr(&match self.forced.wait() {
            Forced::Signal(signal) => format!("forced exit: received a second signal, {signal}\n"),
            Forced::Grace(grace) => format!("forced exit: the grace period of {grace:?} ran out\n"),
        });
        self.running.report(sys::write_stderr);
        self.exit();
    }

    fn force(&self, why: Forced) {
        self.forced.get_or_init(|| why);
        self.exit_if_forced();
    }

    /// The reporter exits as soon as it is done, so the sleep runs to its end only if that is stuck.
    pub(crate) fn exit_if_forced(&self) {
        if self.forced.get().is_some() {
            thread::sleep(REPORT_PATIENCE);
            self.exit();
        }
    }

    fn exit(&self) -> ! {
        self.children.stop(Stop::Kill);
        sys::exit_now(1)
    }
}
