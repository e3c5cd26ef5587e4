//! The simulator, as the layers below it see it.
//!
//! A thread that runs a simulation has a [`Simulator`]. That makes the [choices](super::choices),
//! decides when each of Callboard's Tokio tasks and threads runs, and is told what tasks do.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::sync::Arc;
use std::{io, thread};

use super::Worker;
use crate::util::BoxFuture;

thread_local! {
    /// All that an ordinary runtime reads.
    static IS_ON: Cell<bool> = const { Cell::new(false) };
    static CURRENT: RefCell<Option<Arc<dyn Simulator>>> = const { RefCell::new(None) };
}

/// A `task` here is a `RawTask`, which this layer cannot name.
pub(crate) trait Simulator: Any + Send + Sync {
    /// The next number of a series, from 1.
    fn count(&self, series: Series) -> u64;

    /// Whether to do at once what could also be left to another Tokio task.
    fn takes_shortcut(&self) -> bool;

    /// Whether this poll of `task`'s handle is to be pending, even if it need not be.
    fn holds_handle(&self, task: &dyn Any) -> bool;

    /// Whether this is the runtime of the process that is being simulated.
    fn steers(&self, runtime: tokio::runtime::Id) -> bool;

    /// Whether a worker is being polled.
    fn is_in_worker(&self) -> bool;

    /// Wraps `work` so that it is polled only in its turn.
    fn gate(&self, worker: Worker, work: BoxFuture<'static>) -> BoxFuture<'static>;

    /// Runs `body` on a thread, but only in its turn.
    fn spawn_thread(
        &self,
        thread: thread::Builder,
        body: Box<dyn FnOnce() + Send>,
    ) -> io::Result<()>;

    /// No lock is held, so it may cancel `task` as another thread could.
    fn see(&self, task: &dyn Any, moment: Moment);
}

#[derive(Clone, Copy)]
pub(crate) enum Series {
    Tasks,
    Actors,
    Clock,
}

/// A moment in a task's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Moment {
    Submitted,
    /// Its body is about to have its first poll.
    Begins,
    /// Its body has returned `Pending`.
    Waits,
    /// Its body is about to be polled again.
    Resumes,
    /// Its body has returned, and its outcome is not yet settled.
    Returns,
    Ended,
    /// Its code asks whether it has been cancelled.
    Checks,
    /// Its handle is pending for the running code, at this place.
    Awaited(&'static Location<'static>),
}

#[inline(always)]
pub(crate) fn is_on() -> bool {
    IS_ON.get()
}

/// This thread's simulator.
#[inline(always)]
pub(crate) fn current() -> Option<Arc<dyn Simulator>> {
    #[cold]
    fn get() -> Option<Arc<dyn Simulator>> {
        CURRENT.with_borrow(Clone::clone)
    }
    if is_on() { get() } else { None }
}

#[inline(always)]
pub(crate) fn see(task: &dyn Any, moment: Moment) {
    if let Some(simulator) = current() {
        simulator.see(task, moment);
    }
}

/// Runs `code` with `simulator` as this thread's.
pub(crate) fn enter<R>(simulator: Arc<dyn Simulator>, code: impl FnOnce() -> R) -> R {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            IS_ON.set(false);
            CURRENT.take();
        }
    }

    assert!(!is_on(), "a simulation cannot run inside another");
    CURRENT.set(Some(simulator));
    IS_ON.set(true);
    super::budget::forget_prepaid();
    let _leave = Leave;
    code()
}
