//! Using one connection from async code, one job at a time.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fmt, mem, thread};

use rusqlite::Connection;
use tokio::sync::{Semaphore, oneshot};

use crate::store::lock;

/// How long a thread stays awake for the next job. A caller that makes one call after another is back
/// sooner, and waking a thread for it can cost a fifth as much as a fast disk's sync.
const LINGER: Duration = Duration::from_micros(100);

pub(super) struct Channel {
    connection: Mutex<Option<Connection>>,
    /// A line to wait in that takes no thread.
    turn: Arc<Semaphore>,
    next: Mutex<Next>,
}

type Job = Box<dyn FnOnce(&Channel) + Send>;

enum Next {
    /// No thread lingers.
    Unwanted,
    Wanted,
    Given(Job),
}

impl Channel {
    pub(super) fn new(connection: Connection) -> Arc<Self> {
        Arc::new(Self {
            connection: Mutex::new(Some(connection)),
            turn: Arc::new(Semaphore::new(1)),
            next: Mutex::new(Next::Unwanted),
        })
    }

    /// Gives `None` if it has been closed, or the runtime is ending.
    pub(super) async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&mut Connection) -> T + Send + 'static,
    ) -> Option<T> {
        let (turn, (answer, answered)) =
            (self.turn.clone().acquire_owned().await, oneshot::channel());
        self.give(Box::new(move |channel| {
            let outcome = lock(&channel.connection).as_mut().map(work);
            // Before the turn passes, so that the next job finds this thread.
            *lock(&channel.next) = Next::Wanted;
            drop(turn);
            let _ = answer.send(outcome);
        }));
        answered.await.ok()?
    }

    fn give(self: &Arc<Self>, job: Job) {
        if let next @ Next::Wanted = &mut *lock(&self.next) {
            *next = Next::Given(job);
            return;
        }
        let channel = self.clone();
        tokio::task::spawn_blocking(move || {
            let mut next = Some(job);
            while let Some(job) = next {
                job(&channel);
                next = channel.linger();
            }
        });
    }

    fn linger(&self) -> Option<Job> {
        let start = Instant::now();
        while start.elapsed() < LINGER && matches!(*lock(&self.next), Next::Wanted) {
            thread::yield_now();
        }
        match mem::replace(&mut *lock(&self.next), Next::Unwanted) {
            Next::Given(job) => Some(job),
            Next::Wanted | Next::Unwanted => None,
        }
    }

    pub(super) fn close(&self) {
        *lock(&self.connection) = None;
    }
}

impl fmt::Debug for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Channel").finish_non_exhaustive()
    }
}
