//! What Callboard keeps for each Tokio runtime.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, PoisonError, RwLock, Weak, mpsc};
use std::time::Duration;

use tokio::runtime::{self, Handle};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::record::{Record, Task};
use super::{Eviction, Failure, Frame};
use crate::observe::Recorder;
use crate::sharded::Sharded;
use crate::util::BoxFuture;

/// How a runtime's host is found. An entry goes when its runtime does, since ids are reused.
fn hosts() -> MutexGuard<'static, HashMap<runtime::Id, Arc<Host>>> {
    // The standard lock, since one of loom's cannot outlive a model.
    static HOSTS: LazyLock<Mutex<HashMap<runtime::Id, Arc<Host>>>> = LazyLock::new(Mutex::default);
    HOSTS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) struct Host {
    pub(crate) runtime: Handle,
    id: runtime::Id,
    /// The live tasks that belong to no actor.
    pub(crate) tasks: Sharded<Record>,
    /// Fires when shutdown begins or the runtime is dropped.
    pub(crate) closed: CancellationToken,
    /// The same fact, in a form that a call can read without a lock.
    closing: AtomicBool,
    dropped: AtomicBool,
    /// Holds up the runtime's drop. Boxed, to keep it off the cache line that every call reads.
    in_use: Box<RwLock<()>>,
    /// Counts what is accepted during shutdown, which lets a scan tell that it missed nothing.
    accepted_late: AtomicU64,
    pub(crate) recorder: Recorder,
    /// Keeps one blocking task waiting, for as long as any thread of our own runs.
    threads: Mutex<Weak<mpsc::Sender<()>>>,
    has_time_driver: OnceLock<()>,
    extension: OnceLock<Box<dyn Extension>>,
}

/// What the layer above keeps for a runtime.
pub(crate) trait Extension: Any + Send + Sync {
    /// Ends the work that it keeps, since the runtime is being dropped.
    fn end_all(&self);
}

impl Host {
    #[track_caller]
    pub(crate) fn current() -> Arc<Self> {
        Self::try_current().expect(
            "there is no Tokio runtime on this thread: Callboard spawns from async code, \
             or inside `Handle::enter`",
        )
    }

    pub(crate) fn try_current() -> Option<Arc<Self>> {
        thread_local!(static LAST: RefCell<Weak<Host>> = const { RefCell::new(Weak::new()) });

        let runtime = Handle::try_current().ok()?;
        let last = LAST.try_with(|last| last.borrow().upgrade()).ok().flatten();
        let last = last.filter(|host| host.id == runtime.id() && !host.is_dropped());
        Some(last.unwrap_or_else(|| {
            let host = Self::of(&runtime);
            // This fails only while the thread is exiting, and then there is nothing to cache for.
            let _ = LAST.try_with(|last| last.replace(Arc::downgrade(&host)));
            host
        }))
    }

    fn of(runtime: &Handle) -> Arc<Self> {
        let mut hosts = hosts();
        if let Some(host) = hosts.get(&runtime.id()) {
            return host.clone();
        }
        let host = Arc::new(Self {
            runtime: runtime.clone(),
            id: runtime.id(),
            tasks: Sharded::default(),
            closed: CancellationToken::new(),
            closing: AtomicBool::new(false),
            dropped: AtomicBool::new(false),
            in_use: Box::default(),
            accepted_late: AtomicU64::new(0),
            recorder: Recorder::default(),
            threads: Mutex::default(),
            has_time_driver: OnceLock::new(),
            extension: OnceLock::new(),
        });
        hosts.insert(runtime.id(), host.clone());
        drop(hosts);

        let sentinel = Sentinel(host.clone());
        host.chore(async move {
            let _sentinel = sentinel;
            std::future::pending::<()>().await;
        });
        host
    }

    /// Whether the running code is on this host's runtime.
    ///
    /// `Handle::try_current` writes to a counter that all workers share. A Tokio task never changes
    /// runtime, so the answer is remembered by its id. Tokio may reuse ids but so far does not; if
    /// it did, only a thread that drives two runtimes could be misled. (A blocking task that calls
    /// `block_on` on two runtimes is taken to be on the first.)
    #[inline]
    pub(crate) fn is_current(&self) -> bool {
        thread_local!(static LAST: Cell<Option<(tokio::task::Id, runtime::Id)>> = const { Cell::new(None) });

        let task = tokio::task::try_id();
        let runtime =
            LAST.get().filter(|last| Some(last.0) == task).map(|last| last.1).or_else(|| {
                let runtime = Handle::try_current().ok()?.id();
                LAST.set(task.map(|task| (task, runtime)));
                Some(runtime)
            });
        runtime == Some(self.id)
    }

    /// Spawns a Tokio task that is off the path of a call. Boxed, so that Tokio's machinery is
    /// compiled once for all of them.
    pub(crate) fn chore(&self, work: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
        self.runtime.spawn(Box::pin(work) as BoxFuture<'static>)
    }

    /// Until the result is dropped, Tokio takes a blocking task to be running: its paused clock
    /// does not jump, and dropping the runtime waits.
    pub(super) fn count_as_blocking(&self) -> Arc<mpsc::Sender<()>> {
        let mut threads = self.threads.lock().unwrap_or_else(PoisonError::into_inner);
        threads.upgrade().unwrap_or_else(|| {
            let (running, ended) = mpsc::channel();
            self.runtime.spawn_blocking(move || ended.recv());
            let running = Arc::new(running);
            *threads = Arc::downgrade(&running);
            running
        })
    }

    /// Panics, in Tokio's own words, if the runtime has no time driver.
    pub(super) fn assert_time_driver(&self) {
        self.has_time_driver.get_or_init(|| {
            let _runtime = self.runtime.enter();
            drop(tokio::time::sleep(Duration::ZERO));
        });
    }

    /// The one value that the layer above keeps for this runtime.
    pub(crate) fn extension<T: Extension + Default>(&self) -> &T {
        let value: &dyn Any = &**self.extension.get_or_init(|| Box::new(T::default()));
        value.downcast_ref().expect("a host has one type of extension")
    }

    /// Runs `code`, which is short and none of the user's, unless the runtime has been dropped.
    /// Tokio drops its tasks before its drivers, so those last until `code` returns.
    pub(super) fn unless_dropped<R>(&self, code: impl FnOnce() -> R) -> Option<R> {
        let _in_use = self.in_use.read();
        (!self.is_dropped()).then(code)
    }

    pub(super) fn is_dropped(&self) -> bool {
        self.dropped.load(SeqCst)
    }

    /// Tokio refuses new tasks before it drops any, so this knows sooner than the [`Sentinel`].
    pub(super) async fn is_being_dropped(&self) -> bool {
        self.chore(async {}).await.is_err()
    }

    /// From now on, refuses what is submitted from outside any task or hook.
    pub(crate) fn close(&self) {
        self.closing.store(true, SeqCst);
        self.closed.cancel();
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.closing.load(SeqCst)
    }

    /// Whether to accept work from the running code. Ask under the lock of the list that it is
    /// going into, or afterwards, so that a scan either finds it or sees the count change.
    #[inline]
    pub(crate) fn accepts(&self) -> bool {
        if !self.closing.load(SeqCst) {
            return true;
        }
        if Frame::is_outside() {
            return false;
        }
        self.accepted_late.fetch_add(1, SeqCst);
        true
    }

    /// Notes that work has moved from one list to another, which a scan could miss too.
    pub(crate) fn note_activity(&self) {
        if self.closing.load(SeqCst) {
            self.accepted_late.fetch_add(1, SeqCst);
        }
    }

    pub(crate) fn accepted_late(&self) -> u64 {
        self.accepted_late.load(SeqCst)
    }
}

/// Lives in a Tokio task that never ends, and so is dropped when the runtime is.
struct Sentinel(Arc<Host>);

impl Drop for Sentinel {
    fn drop(&mut self) {
        let host = &self.0;
        host.dropped.store(true, SeqCst);
        drop(host.in_use.write());
        hosts().remove(&host.id);
        host.close();
        // Tokio waits for blocking tasks and for a poll that blocks in place, so they must be told.
        let tasks = host.tasks.to_vec().into_iter().map(|task| (task, Eviction::FINAL));
        Task::evict_all(tasks, &Failure::runtime_dropped());
        host.extension.get().inspect(|extension| extension.end_all());
    }
}
