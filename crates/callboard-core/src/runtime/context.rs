//! What Callboard keeps for each Tokio runtime.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, OnceLock, RwLock, Weak, mpsc};
use std::task::{Context, Wake, Waker};
use std::time::Duration;
use std::{fmt, ptr};

use tokio::runtime::{self, Handle};
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, Sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::recorder::Recorder;
use super::speed::{Speed, Speeds};
use crate::types::Method;
use crate::util::lock;

/// How a runtime's context is found. An entry goes when its runtime does, since ids are reused.
fn contexts() -> MutexGuard<'static, HashMap<runtime::Id, Arc<RuntimeContext>>> {
    // The standard lock, since one of loom's cannot outlive a model.
    static CONTEXTS: LazyLock<Mutex<HashMap<runtime::Id, Arc<RuntimeContext>>>> =
        LazyLock::new(Mutex::default);
    lock(&CONTEXTS)
}

type Work = Box<dyn FnOnce() + Send>;

pub struct RuntimeContext {
    handle: Handle,
    id: runtime::Id,
    /// Fires when shutdown begins or the runtime is dropped.
    closed: CancellationToken,
    /// The same fact, in a form that a call can read without a lock.
    closing: AtomicBool,
    dropped: AtomicBool,
    /// Holds up the runtime's drop. Boxed, to keep it off the cache line that every call reads.
    in_use: Box<RwLock<()>>,
    /// Counts what is accepted during shutdown, which lets a scan tell that it missed nothing.
    accepted_late: AtomicU64,
    recorder: Recorder,
    speeds: Box<Speeds>,
    /// Keeps one blocking task waiting, for as long as any thread of our own runs.
    pub(super) threads: Mutex<Weak<mpsc::Sender<()>>>,
    has_time_driver: OnceLock<()>,
    /// `None` once the runtime's drop has done them all.
    at_drop: Mutex<Option<Vec<Work>>>,
    registries: [OnceLock<Box<dyn Registry>>; 4],
}

/// The public [`System`](crate::System), as the layers below it can name it.
pub trait OnRuntime {
    /// Its runtime.
    fn context(&self) -> &Arc<RuntimeContext>;
}

/// What a higher layer keeps for each runtime.
pub(crate) trait Registry: Any + Send + Sync {
    /// Its place in the context, which no other type has.
    fn index() -> usize
    where
        Self: Sized;

    /// Ends the work that it keeps, since the runtime is being dropped.
    fn end_all(&self) {}
}

impl RuntimeContext {
    #[track_caller]
    pub(crate) fn current() -> Arc<Self> {
        Self::try_current().expect(
            "there is no Tokio runtime on this thread: Callboard spawns from async code, \
             or inside `Handle::enter`",
        )
    }

    pub(crate) fn try_current() -> Option<Arc<Self>> {
        thread_local!(static LAST: RefCell<Weak<RuntimeContext>> = const { RefCell::new(Weak::new()) });

        let runtime = Handle::try_current().ok()?;
        let last = LAST.try_with(|last| last.borrow().upgrade()).ok().flatten();
        let last = last.filter(|context| context.id == runtime.id() && !context.is_dropped());
        Some(last.unwrap_or_else(|| {
            let context = Self::of(&runtime);
            // This fails only while the thread is exiting, and then there is nothing to cache for.
            let _ = LAST.try_with(|last| last.replace(Arc::downgrade(&context)));
            context
        }))
    }

    fn of(runtime: &Handle) -> Arc<Self> {
        let mut contexts = contexts();
        if let Some(context) = contexts.get(&runtime.id()) {
            return context.clone();
        }
        let context = Arc::new(Self {
            handle: runtime.clone(),
            id: runtime.id(),
            closed: CancellationToken::new(),
            closing: AtomicBool::new(false),
            dropped: AtomicBool::new(false),
            in_use: Box::default(),
            accepted_late: AtomicU64::new(0),
            recorder: Recorder::default(),
            threads: Mutex::default(),
            has_time_driver: OnceLock::new(),
            at_drop: Mutex::new(Some(Vec::new())),
            speeds: Box::default(),
            registries: Default::default(),
        });
        contexts.insert(runtime.id(), context.clone());
        drop(contexts);

        let sentinel = Sentinel(context.clone());
        context.spawn(async move {
            let _sentinel = sentinel;
            std::future::pending::<()>().await;
        });
        context
    }

    /// Whether the code that is being polled with `waker` is on this context's runtime.
    ///
    /// `Handle::try_current` writes to a counter that all workers share. A Tokio task never changes
    /// runtime, so the answer is remembered by its id, which Tokio so far does not reuse. The kind of
    /// the waker tells apart a `block_on` that the task calls.
    #[inline]
    pub(crate) fn is_current(&self, waker: &Waker) -> bool {
        type Poller = (tokio::task::Id, usize);
        thread_local!(static LAST: Cell<Option<(Poller, runtime::Id)>> = const { Cell::new(None) });

        let poller = tokio::task::try_id().map(|id| (id, ptr::from_ref(waker.vtable()).addr()));
        let known = LAST.get().filter(|last| Some(last.0) == poller).map(|last| last.1);
        let runtime = known.or_else(|| {
            let runtime = Handle::try_current().ok()?.id();
            LAST.set(poller.map(|poller| (poller, runtime)));
            Some(runtime)
        });
        runtime == Some(self.id)
    }

    /// Panics, in Tokio's own words, if the runtime has no time driver.
    pub(crate) fn assert_time_driver(&self) {
        self.has_time_driver.get_or_init(|| {
            let _runtime = self.handle.enter();
            drop(tokio::time::sleep(Duration::ZERO));
        });
    }

    #[inline]
    pub(crate) fn handle(&self) -> &Handle {
        &self.handle
    }

    #[inline]
    pub(crate) fn recorder(&self) -> &Recorder {
        &self.recorder
    }

    /// Of a call's first poll, or else of those that follow an await.
    #[inline]
    pub(crate) fn speed(&self, method: &'static Method, is_first: bool) -> &Speed {
        self.speeds.get(method, is_first)
    }

    #[inline]
    pub(crate) fn registry<T: Registry + Default>(&self) -> &T {
        let value: &dyn Any = &**self.registries[T::index()].get_or_init(|| Box::new(T::default()));
        value.downcast_ref().expect("no two registries have one index")
    }

    /// Runs `alarm` in a Tokio task at the time `at`, unless the timer is dropped first. Most are,
    /// and so never cost a task. A runtime that has been dropped sets none.
    pub(crate) fn set_timer(
        self: &Arc<Self>,
        at: Instant,
        alarm: impl Fn() + Clone + Send + Sync + 'static,
    ) -> Option<Pin<Box<Sleep>>> {
        let waker = Waker::from(Arc::new(Alarm(self.clone(), alarm)));
        // Tokio drops its tasks before its drivers, so those last for as long as this is held.
        let in_use = self.in_use.read();
        if self.is_dropped() {
            return None;
        }
        let _entered = self.handle.enter();
        let mut timer = Box::pin(sleep_until(at));
        let polled = pin!(unconstrained(&mut timer)).poll(&mut Context::from_waker(&waker));
        drop(in_use);
        if polled.is_ready() {
            waker.wake();
        }
        Some(timer)
    }

    /// Leaves `work` to whoever drops the runtime, or if that is over, does it now.
    pub(crate) fn at_drop(&self, work: impl FnOnce() + Send + 'static) {
        if let Some(later) = &mut *lock(&self.at_drop) {
            return later.push(Box::new(work));
        }
        work();
    }

    pub(crate) fn is_dropped(&self) -> bool {
        self.dropped.load(SeqCst)
    }

    /// Tokio refuses new tasks before it drops any, so this knows sooner than the [`Sentinel`].
    pub(crate) async fn is_being_dropped(&self) -> bool {
        self.spawn(async {}).await.is_err()
    }

    /// From now on, refuses what is submitted from outside any task or hook.
    pub(crate) fn close(&self) {
        self.closing.store(true, SeqCst);
        self.closed.cancel();
    }

    #[inline]
    pub(crate) fn is_closing(&self) -> bool {
        self.closing.load(SeqCst)
    }

    /// Fires when shutdown begins or the runtime is dropped.
    #[cfg(feature = "wire")]
    pub(crate) fn closed(&self) -> CancellationToken {
        self.closed.child_token()
    }

    /// Notes that work has been added to a list or has moved, which a shutdown's scan could miss.
    pub(crate) fn note_activity(&self) {
        if self.closing.load(SeqCst) {
            self.accepted_late.fetch_add(1, SeqCst);
        }
    }

    pub(crate) fn accepted_late(&self) -> u64 {
        self.accepted_late.load(SeqCst)
    }
}

impl fmt::Debug for RuntimeContext {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)
    }
}

/// Lives in a Tokio task that never ends, and so is dropped when the runtime is.
struct Sentinel(Arc<RuntimeContext>);

impl Drop for Sentinel {
    fn drop(&mut self) {
        let context = &self.0;
        context.dropped.store(true, SeqCst);
        drop(context.in_use.write());
        contexts().remove(&context.id);
        context.close();
        // Tokio waits for blocking tasks and for a poll that blocks in place, so they must be told.
        context.registries.iter().filter_map(OnceLock::get).for_each(|registry| registry.end_all());
        let next = || {
            let mut left = lock(&context.at_drop);
            left.take_if(|left| left.is_empty());
            left.as_mut()?.pop()
        };
        std::iter::from_fn(next).for_each(|work| work());
        context.recorder.flush();
    }
}

struct Alarm<F>(Arc<RuntimeContext>, F);

impl<F: Fn() + Clone + Send + 'static> Wake for Alarm<F> {
    fn wake(self: Arc<Self>) {
        // Not here, inside Tokio's time driver: it may run destructors.
        let alarm = self.1.clone();
        self.0.spawn(async move { alarm() });
    }
}
