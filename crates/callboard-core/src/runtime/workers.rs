//! Starting Tokio tasks and threads. No other module does, so a simulator can steer them all.

use std::sync::{Arc, mpsc};
use std::{io, thread};

#[cfg(feature = "sim")]
use futures_util::future::Either;
use tokio::task::JoinHandle;

use super::RuntimeContext;
use crate::util::{BoxFuture, lock};

/// What a Tokio task is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Worker {
    /// Work of its own.
    Independent,
    /// Polling calls, on behalf of whoever made or woke them.
    Carrier,
}

impl RuntimeContext {
    /// This thread's simulator, unless this runtime is an ordinary one, or that of a lost process.
    #[cfg(feature = "sim")]
    #[inline(always)]
    fn simulator(&self) -> Option<Arc<dyn super::sim::Simulator>> {
        super::sim::current().filter(|simulator| simulator.steers(self.handle().id()))
    }

    /// Spawns a Tokio task that is off the path of a call. Boxed, so that Tokio's machinery is
    /// compiled once for all of them.
    pub(crate) fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        self.spawn_as(Worker::Independent, Box::pin(work) as BoxFuture<'static>)
    }

    #[inline]
    #[cfg_attr(not(feature = "sim"), expect(unused_variables))]
    pub(crate) fn spawn_as(
        &self,
        worker: Worker,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> JoinHandle<()> {
        #[cfg(feature = "sim")]
        if let Some(simulator) = self.simulator() {
            return self.handle().spawn(simulator.gate(worker, Box::pin(work)));
        }
        self.handle().spawn(work)
    }

    /// Runs `body` on Tokio's blocking pool.
    pub(crate) fn spawn_blocking(&self, body: impl FnOnce() + Send + 'static) {
        // Not on the pool, where a body that waits for its turn would stop the paused clock.
        #[cfg(feature = "sim")]
        if self.simulator().is_some() {
            return self.spawn_thread(thread::Builder::new(), body).expect("the OS has a thread");
        }
        self.handle().spawn_blocking(body);
    }

    /// Runs `body` on a new thread, inside this runtime.
    pub(crate) fn spawn_thread(
        &self,
        thread: thread::Builder,
        body: impl FnOnce() + Send + 'static,
    ) -> io::Result<()> {
        let runtime = self.handle().clone();
        let body = move || {
            let _runtime = runtime.enter();
            body();
        };
        #[cfg(feature = "sim")]
        if let Some(simulator) = self.simulator() {
            return simulator.spawn_thread(thread, Box::new(body));
        }
        thread.spawn(body).map(drop)
    }

    /// Until the result is dropped, Tokio takes a blocking task to be running: its paused clock
    /// does not jump, and dropping the runtime waits. A simulator sees to both by itself.
    pub(crate) fn count_as_blocking(&self) -> Arc<mpsc::Sender<()>> {
        #[cfg(feature = "sim")]
        if self.simulator().is_some() {
            return Arc::new(mpsc::channel().0);
        }
        let mut threads = lock(&self.threads);
        threads.upgrade().unwrap_or_else(|| {
            let (running, ended) = mpsc::channel();
            self.handle().spawn_blocking(move || ended.recv());
            let running = Arc::new(running);
            *threads = Arc::downgrade(&running);
            running
        })
    }
}

/// Spawns a Tokio task on the current `LocalSet` or local runtime.
#[track_caller]
pub(crate) fn spawn_local(work: impl Future<Output = ()> + Send + 'static) {
    // A `LocalSet` runs inside the steps of another worker, and so is part of that.
    #[cfg(feature = "sim")]
    let work = async move {
        let is_nested = super::sim::current().is_some_and(|simulator| simulator.is_in_worker());
        if is_nested { work.await } else { steered(work).await }
    };
    tokio::task::spawn_local(work);
}

/// Wraps all the `work` of one Tokio task, so that a simulator steers it.
pub fn steered(work: impl Future<Output = ()> + Send + 'static) -> impl Future<Output = ()> + Send {
    #[cfg(feature = "sim")]
    let work = match super::sim::current() {
        Some(simulator) => Either::Left(simulator.gate(Worker::Independent, Box::pin(work))),
        None => Either::Right(work),
    };
    work
}

/// Runs `body` where it may block.
///
/// # Panics
///
/// Outside a Tokio runtime.
pub fn run_blocking(body: Box<dyn FnOnce() + Send>) {
    RuntimeContext::current().spawn_blocking(body);
}
