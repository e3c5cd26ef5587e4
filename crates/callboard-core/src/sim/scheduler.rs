//! Letting one worker run at a time.
//!
//! A *worker* is the scenario, or one of Callboard's Tokio tasks or threads. Tokio's queue cannot be
//! steered, so each worker sits behind a [`Gate`], and is polled with a waker that only lists it as
//! ready. The run's loop [grants](Scheduler::grant) a *step* to one of those, which wakes the real
//! Tokio task for one poll. The end of that poll wakes the loop.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use super::choose::Order;
use crate::runtime::Worker;
use crate::util::catch;
use crate::util::sync::Mutex;

/// A worker that has been ready for this many steps more than there are ready workers goes next, so
/// that a loop which spins on `yield_now` ends.
const PATIENCE: u64 = 1000;

pub(super) struct Scheduler {
    pub(super) order: Order,
    pub(super) steps: u64,
    /// By id.
    workers: Vec<Entry>,
    ready: Vec<Ready>,
    /// The worker whose step has been granted, and has not ended.
    granted: Option<usize>,
    /// That worker is being polled.
    pub(super) is_polling: bool,
    /// The runtime of the process that has not been lost.
    pub(super) runtime: Option<tokio::runtime::Id>,
    run_loop: Option<Waker>,
    /// A worker has panicked, which only a fault in Callboard can cause.
    pub(super) has_panicked: bool,
}

struct Entry {
    /// Its Tokio task's, from the first poll of that.
    waker: Option<Waker>,
    origin: usize,
    status: Status,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Waiting,
    Ready,
    Gone,
}

/// They sort into the plain order, in which it does not matter who was woken first within a step.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ready {
    /// Such a worker goes last, so that holding it back for long takes only one departure.
    was_passed_over: bool,
    since: u64,
    pub(super) id: usize,
    /// For a carrier, the worker that its chain of calls began with. Any other is its own.
    pub(super) origin: usize,
}

impl Scheduler {
    pub(super) fn new(order: Order) -> Self {
        let (workers, ready) = (Vec::with_capacity(64), Vec::new());
        Self {
            order,
            steps: 0,
            workers,
            ready,
            granted: None,
            is_polling: false,
            runtime: None,
            run_loop: None,
            has_panicked: false,
        }
    }

    /// Has `run_loop` woken at the end of each step, and when a worker becomes ready between steps.
    pub(super) fn attend(&mut self, run_loop: &Waker) {
        self.run_loop = Some(run_loop.clone());
    }

    pub(super) fn is_in_step(&self) -> bool {
        self.granted.is_some()
    }

    pub(super) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    /// Chooses among the ready workers, of which there must be one. Returns whom to wake, unless Tokio
    /// is about to give that one its first poll.
    pub(super) fn grant(&mut self) -> Option<Waker> {
        self.ready.sort_unstable();
        let overdue = self.steps.saturating_sub(PATIENCE + self.ready.len() as u64);
        let index = self.ready.iter().position(|it| it.since < overdue).unwrap_or_else(|| {
            let index = self.order.pick(&self.ready);
            self.ready[..index].iter_mut().for_each(|it| it.was_passed_over = true);
            index
        });
        let id = self.ready.remove(index).id;
        self.steps += 1;
        self.granted = Some(id);
        self.workers[id].status = Status::Waiting;
        self.workers[id].waker.clone()
    }

    /// None of the workers so far will have another step.
    pub(super) fn freeze(&mut self) {
        self.workers.iter_mut().for_each(|it| it.status = Status::Gone);
        (self.ready, self.granted, self.run_loop) = Default::default();
    }

    /// Returns the run's loop, if that must be woken.
    fn make_ready(&mut self, id: usize) -> Option<Waker> {
        let Entry { status: status @ Status::Waiting, origin, .. } = &mut self.workers[id] else {
            return None;
        };
        *status = Status::Ready;
        self.ready.push(Ready { was_passed_over: false, since: self.steps, id, origin: *origin });
        self.run_loop.as_ref().filter(|_| self.granted.is_none()).cloned()
    }

    /// Likewise. It does nothing unless the step is this worker's.
    fn end_step(&mut self, id: usize) -> Option<Waker> {
        self.granted.take_if(|granted| *granted == id).and_then(|_| self.run_loop.clone())
    }
}

/// A worker, which is ready from the start, and is polled only in its own steps.
pub(super) struct Gate<F: ?Sized> {
    work: Pin<Box<F>>,
    ticket: Arc<Ticket>,
    waker: Waker,
}

struct Ticket {
    scheduler: Arc<Mutex<Scheduler>>,
    id: usize,
}

impl Wake for Ticket {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let run_loop = self.scheduler.lock().make_ready(self.id);
        run_loop.into_iter().for_each(Waker::wake);
    }
}

impl<F: ?Sized> Gate<F> {
    pub(super) fn new(
        scheduler: &Arc<Mutex<Scheduler>>,
        worker: Worker,
        work: Pin<Box<F>>,
    ) -> Self {
        let mut locked = scheduler.lock();
        let id = locked.workers.len();
        let employer = locked.granted.filter(|_| worker == Worker::Carrier);
        let origin = employer.map_or(id, |employer| locked.workers[employer].origin);
        locked.workers.push(Entry { waker: None, origin, status: Status::Waiting });
        drop(locked);
        let ticket = Arc::new(Ticket { scheduler: scheduler.clone(), id });
        ticket.wake_by_ref();
        Self { work, waker: ticket.clone().into(), ticket }
    }
}

impl<F: Future<Output = ()> + ?Sized> Future for Gate<F> {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let Self { work, ticket, waker } = &mut *self;
        let mut scheduler = ticket.scheduler.lock();
        // A gate is a whole Tokio task, whose waker never changes.
        scheduler.workers[ticket.id].waker.get_or_insert_with(|| cx.waker().clone());
        if scheduler.granted != Some(ticket.id) {
            return Poll::Pending;
        }
        scheduler.is_polling = true;
        drop(scheduler);

        let polled = catch(|| work.as_mut().poll(&mut Context::from_waker(waker)));
        let mut scheduler = ticket.scheduler.lock();
        scheduler.is_polling = false;
        scheduler.has_panicked |= polled.is_err();
        let run_loop = scheduler.end_step(ticket.id);
        drop(scheduler);
        run_loop.into_iter().for_each(Waker::wake);
        polled.unwrap_or(Poll::Ready(()))
    }
}

impl<F: ?Sized> Drop for Gate<F> {
    fn drop(&mut self) {
        let (mut scheduler, id) = (self.ticket.scheduler.lock(), self.ticket.id);
        let Entry { waker, status, .. } = &mut scheduler.workers[id];
        let (_waker, status) = (waker.take(), std::mem::replace(status, Status::Gone));
        if status == Status::Ready {
            scheduler.ready.retain(|it| it.id != id);
        }
        let run_loop = scheduler.end_step(id);
        drop(scheduler);
        run_loop.into_iter().for_each(Waker::wake);
    }
}
