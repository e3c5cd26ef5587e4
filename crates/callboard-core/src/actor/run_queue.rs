//! The Tokio tasks that drive actors.
//!
//! An actor has no task of its own. When it has work and no driver, it goes into the *run queue* of
//! the thread that it is on, and a driver takes the actors from there. A driver that runs dry goes on
//! with its own thread's queue, so a chain of calls from actor to actor never passes through Tokio's
//! scheduler. An actor with `inline(false)` has a queue to itself.
//!
//! A queue that is not empty has a driver *coming* whenever a method may be running: one that has been
//! spawned for it and has yet to be polled. While actors wait behind a driver's poll, two are coming.
//! Tokio keeps the task that a thread woke last for that thread, so only the other can be taken by an
//! idle worker, which thus gets a share of the work, and all of it if a poll turns out to be long.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::{iter, mem, ptr};

use super::{Mailbox, driver};
use crate::runtime::choices::{self, CoarseClock};
use crate::runtime::{RuntimeContext, Worker};
use crate::util::sync::{Mutex, MutexGuard, thread_cell};

/// A thread opens a new queue when its own has this many actors, so that other threads get a share.
const LONGEST: usize = 32;

type Local = (Weak<RuntimeContext>, Arc<RunQueue>);
thread_cell!(static LOCAL: RefCell<Option<Local>> = const { RefCell::new(None) });

/// Puts a mailbox in its `own` queue, or else in this thread's, and sees that a driver is coming.
pub(super) fn schedule(mailbox: &Arc<Mailbox>, own: Option<&Arc<RunQueue>>) {
    let (runtime, push) = (mailbox.runtime(), |queue: &Arc<RunQueue>| queue.push(mailbox));
    let local = || choices::shortcut(true).then(|| with_local(runtime, push))?;
    if let Some(summons) = own.and_then(push).or_else(local) {
        return summons.deliver(runtime);
    }
    let queue = Arc::new(RunQueue::default());
    // This fails only while the thread exits.
    let _ = LOCAL.try_with(|local| local.replace(Some((Arc::downgrade(runtime), queue.clone()))));
    queue.start(mailbox);
}

/// Uses this thread's queue, if that is `runtime`'s.
#[inline]
fn with_local<R>(
    runtime: &Arc<RuntimeContext>,
    code: impl FnOnce(&Arc<RunQueue>) -> Option<R>,
) -> Option<R> {
    let is_ours = |local: &&Local| ptr::eq(local.0.as_ptr(), &raw const **runtime);
    LOCAL.try_with(|local| code(&local.borrow().as_ref().filter(is_ours)?.1)).ok()?
}

#[derive(Default)]
pub(super) struct RunQueue(Mutex<Waiting>);

#[derive(Default)]
struct Waiting {
    actors: VecDeque<Arc<Mailbox>>,
    coming: usize,
    is_closed: bool,
    /// Whether a driver that runs dry waits for more, instead of ending.
    keeps_driver: bool,
    kept: Option<Waker>,
}

impl Waiting {
    /// Whether no more need be sent for, if actors that wait are to have `wanted` drivers coming.
    #[inline]
    fn has_enough(&self, wanted: usize) -> bool {
        self.coming >= wanted || self.actors.is_empty()
    }
}

/// The drivers that a queue has counted as coming, and that must be sent for once it is unlocked.
#[must_use]
enum Summons {
    Needless,
    Wake(Waker),
    Spawn(Arc<RunQueue>, usize),
}

impl Summons {
    #[inline]
    fn deliver(self, runtime: &Arc<RuntimeContext>) {
        match self {
            Self::Needless => {}
            Self::Wake(driver) => driver.wake(),
            Self::Spawn(queue, count) => {
                for queue in iter::repeat_n(queue, count) {
                    let mut driver = Driver { queue, runtime: runtime.clone(), has_ended: false };
                    runtime.spawn_as(Worker::Carrier, poll_fn(move |cx| driver.poll(cx)));
                }
            }
        }
    }
}

impl RunQueue {
    /// For one actor that shares no driver. It needs one for every call, so the queue keeps one until
    /// it is [closed](Self::close).
    pub(super) fn of_one_actor() -> Arc<Self> {
        Arc::new(Self(Mutex::new(Waiting { keeps_driver: true, ..Waiting::default() })))
    }

    /// Gives a new queue its first actor.
    fn start(self: &Arc<Self>, mailbox: &Arc<Mailbox>) {
        self.push(mailbox).expect("a new queue has room").deliver(mailbox.runtime());
    }

    /// Adds an actor, unless the queue is full or closed.
    #[inline]
    fn push(self: &Arc<Self>, mailbox: &Arc<Mailbox>) -> Option<Summons> {
        let mut waiting = self.0.lock();
        (!waiting.is_closed && waiting.actors.len() < LONGEST).then(|| {
            waiting.actors.push_back(mailbox.clone());
            self.summon(waiting, 1)
        })
    }

    /// Takes the next actor for a driver, and sends for others if any wait behind it.
    #[inline]
    fn pop(self: &Arc<Self>) -> Option<(Arc<Mailbox>, Summons)> {
        loop {
            let mut waiting = self.0.lock();
            let mailbox = waiting.actors.pop_front()?;
            if waiting.has_enough(2) {
                return Some((mailbox, Summons::Needless));
            }
            drop(waiting);
            // Most calls begin in their callers, and a Tokio task costs more than this look.
            if !driver::leave_if_idle(&mailbox) {
                return Some((mailbox, self.summon(self.0.lock(), 2)));
            }
        }
    }

    #[inline]
    fn summon(self: &Arc<Self>, mut waiting: MutexGuard<'_, Waiting>, wanted: usize) -> Summons {
        if waiting.has_enough(wanted) {
            return Summons::Needless;
        }
        let count = wanted - mem::replace(&mut waiting.coming, wanted);
        waiting.kept.take().map_or_else(|| Summons::Spawn(self.clone(), count), Summons::Wake)
    }

    /// Refuses more actors, and ends the driver that it has kept.
    pub(super) fn close(&self) {
        let mut waiting = self.0.lock();
        (waiting.is_closed, waiting.keeps_driver) = (true, false);
        let kept = waiting.kept.take();
        waiting.coming += usize::from(kept.is_some());
        drop(waiting);
        kept.into_iter().for_each(Waker::wake);
    }
}

struct Driver {
    queue: Arc<RunQueue>,
    runtime: Arc<RuntimeContext>,
    has_ended: bool,
}

impl Driver {
    fn poll(&mut self, cx: &Context<'_>) -> Poll<()> {
        let Self { queue, runtime, has_ended } = self;
        let mut waiting = queue.0.lock();
        if waiting.kept.as_ref().is_some_and(|kept| kept.will_wake(cx.waker())) {
            return Poll::Pending;
        }
        waiting.coming -= 1;
        drop(waiting);
        let threads = iter::from_fn(|| {
            choices::shortcut(true).then(|| with_local(runtime, |it| Some(it.clone())))??.pop()
        });
        let mut clock = CoarseClock::now();
        for (mailbox, summons) in iter::from_fn(|| queue.pop()).chain(threads) {
            summons.deliver(runtime);
            if !driver::drive(&mailbox, &mut clock) {
                // The actor gets a queue to itself, so that work which lasts spreads over the threads.
                Arc::new(RunQueue::default()).start(&mailbox);
                break;
            }
        }

        let mut waiting = queue.0.lock();
        *has_ended = !waiting.keeps_driver || waiting.kept.is_some();
        if *has_ended {
            // The one that is coming may be held by a busy worker, so nothing more may count on it.
            waiting.is_closed |= waiting.coming > 0 && !waiting.keeps_driver;
            queue.summon(waiting, 2).deliver(runtime);
            return Poll::Ready(());
        }
        waiting.kept = Some(cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for Driver {
    /// If it has not ended, the runtime is being dropped.
    fn drop(&mut self) {
        if !self.has_ended {
            self.queue.close();
            let actors = mem::take(&mut self.queue.0.lock().actors);
            actors.into_iter().for_each(driver::abandon);
        }
    }
}
