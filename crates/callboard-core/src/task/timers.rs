//! The timers behind deadlines.
//!
//! Setting a Tokio timer takes a lock that all workers share, and often a system call, yet most
//! tasks end long before their deadline. So a thread that gives out distant deadlines in quick
//! succession puts their tasks in a [`Batch`], and only those that outlive it get a timer each.

use std::cell::{Cell, RefCell};
use std::mem;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use tokio::task::coop::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};

use super::Host;
use super::record::{Body, Record, Task};
use crate::sync::Mutex;

/// A thread is busy if it gives out two deadlines within this time.
const BUSY: Duration = Duration::from_micros(100);

/// How long a batch is open.
const MOMENT: Duration = Duration::from_millis(2);

/// A deadline this far off is not delayed by waiting in a batch.
const DISTANT: Duration = Duration::from_millis(20);

thread_local! {
    static BATCH: RefCell<Weak<Batch>> = const { RefCell::new(Weak::new()) };
    static LAST_TIMER: Cell<Option<Instant>> = const { Cell::new(None) };
}

impl Task<dyn Body> {
    /// Sees to it that a newborn task expires at `deadline`.
    pub(super) fn watch_deadline(self: &Arc<Self>, deadline: Instant, host: &Arc<Host>) {
        let now = Instant::now();
        if deadline <= now {
            self.deadline_passed();
        } else if deadline - now < DISTANT || !Batch::add(self, host, now) {
            self.set_timer(host);
        }
    }

    fn set_timer(self: &Arc<Self>, host: &Arc<Host>) {
        let Some(deadline) = self.own_deadline() else { return };
        let alarm = Arc::new(Alarm { task: self.clone(), host: host.clone() });
        let timer = host.wake_at(deadline, &alarm.into());
        let mut links = self.links.lock();
        if !self.has_ended() {
            links.extras().timer = timer;
        }
    }
}

impl Host {
    /// Sets a timer, which lasts until it is dropped. A runtime that has been dropped sets none,
    /// and has ended its tasks anyway.
    fn wake_at(&self, at: Instant, waker: &Waker) -> Option<Pin<Box<Sleep>>> {
        let (timer, polled) = self.unless_dropped(|| {
            // Always: the caller may be inside `Handle::enter`, which `is_current` cannot see.
            let _runtime = self.runtime.enter();
            let mut timer = Box::pin(sleep_until(at));
            let polled = pin!(unconstrained(&mut timer)).poll(&mut Context::from_waker(waker));
            (timer, polled)
        })?;
        if polled.is_ready() {
            waker.wake_by_ref();
        }
        Some(timer)
    }
}

/// The waker of a deadline's timer. Most deadlines never pass, so they are spared a Tokio task.
struct Alarm {
    task: Record,
    host: Arc<Host>,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        // Not here, inside Tokio's time driver: a cancel runs destructors.
        let task = self.task.clone();
        self.host.chore(async move { task.deadline_passed() });
    }
}

/// Tasks that have no timer yet. The batch is the waker of its own timer, and lives until that
/// fires, as every timer does when its runtime is dropped.
struct Batch {
    host: Arc<Host>,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    tasks: Vec<Record>,
    timer: Option<Pin<Box<Sleep>>>,
    closed: bool,
}

impl Batch {
    /// Returns false if this thread has no open batch for `host`. A busy one then opens the next.
    fn add(task: &Record, host: &Arc<Host>, now: Instant) -> bool {
        // The thread-local is out of reach only while the thread exits.
        let batch = BATCH.try_with(|batch| batch.borrow().upgrade()).ok().flatten();
        if let Some(batch) = batch {
            return Arc::ptr_eq(&batch.host, host) && batch.push(task);
        }
        // A paused clock stands still, and so never has a batch's timer to jump to.
        if LAST_TIMER.replace(Some(now)).is_some_and(|last| last < now && now - last < BUSY) {
            let _ = BATCH.try_with(|batch| batch.replace(Self::open(host, now + MOMENT)));
        }
        false
    }

    fn open(host: &Arc<Host>, until: Instant) -> Weak<Self> {
        let batch = Arc::new(Self { host: host.clone(), contents: Mutex::default() });
        let timer = host.wake_at(until, &batch.clone().into());
        batch.contents.lock().timer = timer;
        Arc::downgrade(&batch)
    }

    fn push(&self, task: &Record) -> bool {
        let mut contents = self.contents.lock();
        if contents.closed {
            return false;
        }
        let _ended = contents.tasks.pop_if(|last| last.has_ended());
        contents.tasks.push(task.clone());
        drop(contents);
        true
    }

    fn close(&self) {
        let closed = Contents { closed: true, ..Contents::default() };
        let Contents { tasks, .. } = mem::replace(&mut *self.contents.lock(), closed);
        for task in tasks {
            task.set_timer(&self.host);
        }
    }
}

impl Wake for Batch {
    fn wake(self: Arc<Self>) {
        self.host.clone().chore(async move { self.close() });
    }
}
