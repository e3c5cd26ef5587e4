//! All that one run shares between its loop, its threads and the hooks in the layers below.
//!
//! The story and the points may be held while a task is locked, since no hook is called under a lock.
//! The scheduler's is an innermost lock.

use std::any::Any;
use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::task::Poll;
use std::time::Duration;
use std::{io, thread};

use super::Seed;
use super::choose::{Chance, Order};
use super::interrupt::{Points, is_point, line_of};
use super::scheduler::{Gate, Scheduler};
use super::story::Story;
use crate::runtime::sim::{self, Moment, Series, Simulator};
use crate::runtime::{RuntimeContext, Worker};
use crate::task::RawTask;
use crate::types::TaskId;
use crate::util::coroutine::{self, Coroutine};
use crate::util::sync::Mutex;
use crate::util::{BoxFuture, sharded};

pub(super) struct World {
    pub(super) scheduler: Arc<Mutex<Scheduler>>,
    pub(super) story: Mutex<Story>,
    pub(super) points: Mutex<Points>,
    pub(super) chance: Mutex<Chance>,
    /// What outlasts the process, by name.
    pub(super) durables: Mutex<Vec<(String, Arc<dyn Any + Send + Sync>)>>,
    pub(super) restarts: AtomicU32,
    /// Whether a panic is left to the usual hook as well.
    pub(super) prints_panics: bool,
    /// A blocking body has kept its step for too long.
    pub(super) is_blocked: Arc<AtomicBool>,
    threads: Mutex<Vec<Arc<Coroutine>>>,
    blocking_limit: Duration,
    counts: [AtomicU64; 3],
    is_over: AtomicBool,
}

impl World {
    pub(super) fn new(seed: &Seed, blocking_limit: Duration, prints_panics: bool) -> Self {
        Self {
            scheduler: Arc::new(Mutex::new(Scheduler::new(Order::new(seed)))),
            story: Mutex::default(),
            points: Mutex::new(Points::new(seed.interruption)),
            chance: Mutex::new(Chance::new(seed)),
            durables: Mutex::default(),
            restarts: 0.into(),
            prints_panics,
            is_blocked: Arc::default(),
            threads: Mutex::default(),
            blocking_limit,
            counts: Default::default(),
            is_over: false.into(),
        }
    }

    /// Uses the world of this thread, if it has one.
    pub(super) fn with<R>(code: impl FnOnce(&Self) -> R) -> Option<R> {
        (&*sim::current()? as &dyn Any).downcast_ref().map(code)
    }

    /// Ends the run: no worker has another step, and the threads run free. Then calls `drop_runtimes`,
    /// which ends whatever those wait for, and waits for them.
    pub(super) fn end(&self, drop_runtimes: impl FnOnce()) {
        self.is_over.store(true, Relaxed);
        self.scheduler.lock().freeze();
        let (marks, threads) = (self.points.lock().take_marks(), self.threads.lock().clone());
        drop(marks);
        for thread in &threads {
            thread.release();
        }
        drop_runtimes();
        if !self.is_blocked.load(Relaxed) {
            for thread in &threads {
                thread.join(self.blocking_limit);
            }
        }
        let _durables = std::mem::take(&mut *self.durables.lock());
    }
}

impl Simulator for World {
    fn count(&self, series: Series) -> u64 {
        self.counts[series as usize].fetch_add(1, Relaxed) + 1
    }

    fn takes_shortcut(&self) -> bool {
        self.scheduler.lock().order.takes_shortcut()
    }

    fn holds_handle(&self, task: &dyn Any) -> bool {
        let is_first = self.story.lock().is_first_await(raw(task).id());
        is_first && !self.is_over.load(Relaxed) && !self.takes_shortcut()
    }

    fn steers(&self, runtime: tokio::runtime::Id) -> bool {
        self.scheduler.lock().runtime == Some(runtime)
    }

    fn is_in_worker(&self) -> bool {
        self.scheduler.lock().is_polling
    }

    fn gate(&self, worker: Worker, work: BoxFuture<'static>) -> BoxFuture<'static> {
        Box::pin(Gate::new(&self.scheduler, worker, work))
    }

    fn spawn_thread(
        &self,
        thread: thread::Builder,
        body: Box<dyn FnOnce() + Send>,
    ) -> io::Result<()> {
        let (world, shard) = (sim::current().expect("it is this thread's"), sharded::home());
        let coroutine = Arc::new(Coroutine::spawn(thread, move || {
            sharded::move_home(shard);
            sim::enter(world, body);
        })?);
        // Once the run is over, dropping it releases it.
        if self.is_over.load(Relaxed) {
            return Ok(());
        }
        self.threads.lock().push(coroutine.clone());
        let (limit, is_blocked) = (self.blocking_limit, self.is_blocked.clone());
        RuntimeContext::current().spawn(poll_fn(move |cx| {
            coroutine.resume(cx.waker(), limit).unwrap_or_else(|_| {
                is_blocked.store(true, Relaxed);
                Poll::Ready(())
            })
        }));
        Ok(())
    }

    fn see(&self, task: &dyn Any, moment: Moment) {
        let task = raw(task);
        if self.is_over.load(Relaxed) {
            return;
        }
        if moment == Moment::Checks {
            return let_others_run(task);
        }
        let line = Some(task).filter(|_| is_point(moment) && self.points.lock().is_wanted());
        let strike = line.map(line_of).and_then(|line| self.points.lock().reach(&line));
        let Some(strike) = strike else { return self.story.lock().see(task, moment) };

        let mut story = self.story.lock();
        let fault = format!("{strike} {}", story.when(strike.victim(), task.id(), moment));
        if moment == Moment::Waits {
            story.see(task, moment);
        }
        story.fault(fault);
        drop(story);
        strike.carry_out();
        if moment != Moment::Waits {
            self.story.lock().see(task, moment);
        }
    }
}

fn raw(task: &dyn Any) -> &RawTask {
    task.downcast_ref().expect("a hook passes a `RawTask`")
}

/// A blocking body that asks whether it has been cancelled gives up its step, or the answer could never
/// change. One that keeps asking also lets time pass, since it may be waiting for a deadline.
fn let_others_run(task: &RawTask) {
    const TIMELESS_CHECKS: u32 = 16;
    thread_local!(static CHECKS: Cell<Option<(TaskId, u32)>> = const { Cell::new(None) });

    if !coroutine::is_inside() || task.body().traits().is_future {
        return;
    }
    let checks = CHECKS.get().filter(|(id, _)| *id == task.id()).map_or(0, |(_, checks)| checks);
    CHECKS.set(Some((task.id(), checks.saturating_add(1))));
    sim::see(task, Moment::Waits);
    if checks < TIMELESS_CHECKS {
        // Outside a Tokio task, this wakes the waker at once.
        coroutine::block_on(pin!(tokio::task::yield_now()));
    } else {
        // On an actor's own thread this is inside a Tokio task, whose budget would run out.
        let pause = tokio::task::coop::unconstrained(tokio::time::sleep(Duration::from_millis(1)));
        coroutine::block_on(pin!(pause));
    }
    sim::see(task, Moment::Resumes);
}
