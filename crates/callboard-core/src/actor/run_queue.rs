//! The Tokio tasks that drive actors.
//!
//! An actor has no task of its own. When it has work and no driver, it goes into a *run queue*, and a
//! driver takes the actors from there. If its next poll is short, that is the queue of the thread
//! that it is on. A driver that runs dry goes on with its own thread's queue, so a chain of short
//! calls from actor to actor never passes through Tokio's scheduler. Any other actor gets a queue,
//! and so a driver, to itself.
//!
//! A queue that is not empty always has a driver *coming*: one that has been woken or spawned for it
//! and has yet to be polled. Mostly another gets there first. But if that one blocks in place, Tokio
//! moves the one that is coming to another thread.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::{mem, ptr};

use super::Mailbox;
use super::driver::{self, Company};
use crate::runtime::RuntimeContext;
use crate::util::sync::{Mutex, thread_cell};

/// A thread opens a new queue when its own has this many actors, so that other threads get a share.
const LONGEST: usize = 32;

/// One driver runs while another is coming, so two are worth keeping.
const MOST_PARKED: usize = 2;

thread_cell!(static LOCAL: RefCell<Option<Local>> = const { RefCell::new(None) });

/// Finds a driver for a mailbox that has counted one.
pub(super) fn schedule(mailbox: &Arc<Mailbox>, is_short: bool) {
    let runtime = mailbox.runtime();
    let local =
        if is_short { with_local(runtime, |queue| queue.push(mailbox)).flatten() } else { None };
    if let Some(summons) = local {
        return summons.deliver(runtime);
    }
    let queue = Arc::new(RunQueue::new(mailbox.clone(), is_short));
    if is_short {
        let local = Local { runtime: Arc::downgrade(runtime), queue: queue.clone() };
        // This fails only while the thread exits, and `local` then closes the queue.
        let _earlier = LOCAL.try_with(|slot| slot.replace(Some(local)));
    }
    Summons::Spawn(queue).deliver(runtime);
}

/// A thread's queue, which is closed when the thread lets go of it.
struct Local {
    runtime: Weak<RuntimeContext>,
    queue: Arc<RunQueue>,
}

impl Drop for Local {
    fn drop(&mut self) {
        self.queue.close().into_iter().for_each(Waker::wake);
    }
}

/// Uses this thread's queue, if that is `runtime`'s.
#[inline]
fn with_local<R>(
    runtime: &Arc<RuntimeContext>,
    code: impl FnOnce(&Arc<RunQueue>) -> R,
) -> Option<R> {
    let is_ours = |local: &&Local| ptr::eq(local.runtime.as_ptr(), &**runtime);
    LOCAL
        .try_with(|local| local.borrow().as_ref().filter(is_ours).map(|it| code(&it.queue)))
        .ok()?
}

struct RunQueue(Mutex<Waiting>);

struct Waiting {
    actors: VecDeque<Arc<Mailbox>>,
    is_driver_coming: bool,
    /// Whether more actors may be added, so that its drivers park instead of ending.
    is_open: bool,
    parked: Vec<Waker>,
}

/// What to do once a queue is unlocked, so that a driver comes.
#[must_use]
enum Summons {
    Needless,
    Wake(Waker),
    Spawn(Arc<RunQueue>),
}

impl Summons {
    #[inline]
    fn deliver(self, runtime: &Arc<RuntimeContext>) {
        match self {
            Self::Needless => {}
            Self::Wake(driver) => driver.wake(),
            Self::Spawn(queue) => {
                let mut driver = Driver {
                    queue,
                    runtime: runtime.clone(),
                    has_spawned: false,
                    has_ended: false,
                };
                runtime.handle().spawn(poll_fn(move |cx| driver.poll(cx)));
            }
        }
    }
}

impl RunQueue {
    fn new(first: Arc<Mailbox>, is_open: bool) -> Self {
        Self(Mutex::new(Waiting {
            actors: [first].into(),
            is_driver_coming: true,
            is_open,
            parked: Vec::new(),
        }))
    }

    /// Adds an actor, unless the queue is full or closed.
    #[inline]
    fn push(self: &Arc<Self>, mailbox: &Arc<Mailbox>) -> Option<Summons> {
        let mut waiting = self.0.lock();
        (waiting.is_open && waiting.actors.len() < LONGEST).then(|| {
            waiting.actors.push_back(mailbox.clone());
            self.summon(&mut waiting)
        })
    }

    /// Puts back an actor that was taken from it.
    fn put_back(self: &Arc<Self>, mailbox: Arc<Mailbox>) -> Summons {
        let mut waiting = self.0.lock();
        waiting.actors.push_back(mailbox);
        self.summon(&mut waiting)
    }

    #[inline]
    fn pop(self: &Arc<Self>) -> Option<(Arc<Mailbox>, Summons)> {
        let mut waiting = self.0.lock();
        Some((waiting.actors.pop_front()?, self.summon(&mut waiting)))
    }

    #[inline]
    fn summon(self: &Arc<Self>, waiting: &mut Waiting) -> Summons {
        if waiting.actors.is_empty() || mem::replace(&mut waiting.is_driver_coming, true) {
            return Summons::Needless;
        }
        waiting.parked.pop().map_or_else(|| Summons::Spawn(self.clone()), Summons::Wake)
    }

    fn is_empty(&self) -> bool {
        self.0.lock().actors.is_empty()
    }

    /// Returns the drivers that were parked.
    fn close(&self) -> Vec<Waker> {
        let mut waiting = self.0.lock();
        waiting.is_open = false;
        mem::take(&mut waiting.parked)
    }
}

struct Driver {
    queue: Arc<RunQueue>,
    runtime: Arc<RuntimeContext>,
    /// It has spawned a Tokio task in this poll.
    has_spawned: bool,
    has_ended: bool,
}

impl Driver {
    fn poll(&mut self, cx: &Context<'_>) -> Poll<()> {
        self.has_spawned = false;
        let mut next = {
            let mut waiting = self.queue.0.lock();
            waiting.is_driver_coming = false;
            waiting.actors.pop_front().map(|first| (first, self.queue.summon(&mut waiting)))
        };
        // Only once its own queue has run dry does it take from its thread's.
        let mut has_own = true;
        while let Some((mailbox, summons)) = next {
            summons.deliver(&self.runtime);
            if !driver::drive(&mailbox, self) {
                self.pass_on(mailbox);
                break;
            }
            next = has_own.then(|| self.queue.pop()).flatten();
            has_own = next.is_some();
            next = next.or_else(|| with_local(&self.runtime, RunQueue::pop)?);
        }

        let mut waiting = self.queue.0.lock();
        self.has_ended = !waiting.is_open || waiting.parked.len() == MOST_PARKED;
        if self.has_ended {
            return Poll::Ready(());
        }
        waiting.parked.push(cx.waker().clone());
        Poll::Pending
    }

    /// Tokio's budget is spent. An actor that has company gets a driver of its own, so that work
    /// which lasts spreads over the threads.
    fn pass_on(&mut self, mailbox: Arc<Mailbox>) {
        self.has_spawned = false;
        if self.any() {
            schedule(&mailbox, false);
        } else {
            self.queue.put_back(mailbox).deliver(&self.runtime);
        }
    }
}

impl Company for Driver {
    fn any(&self) -> bool {
        self.has_spawned
            || !self.queue.is_empty()
            || with_local(&self.runtime, |it| it.is_empty()) == Some(false)
    }

    fn add_spawned(&mut self) {
        self.has_spawned = true;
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
