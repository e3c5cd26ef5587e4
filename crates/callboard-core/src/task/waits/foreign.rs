//! Waits that another crate reports: those of a rank for the others of its group.
//!
//! That crate knows which ranks are awaited, but only which task *last* acted for each. A guess must
//! not fail anybody, so these waits are shown, and are neither probed nor searched for deadlocks.

use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::time::Instant;

use super::Monitor;
use crate::runtime::RuntimeContext;
use crate::task::{Body, CurrentTask, RawTask, Task, TaskRef};
use crate::types::TaskId;
use crate::util::sharded::Key;

/// A younger wait is not shown. Ranks that pass messages in a tight loop would often seem to wait for
/// each other, when one has been woken and has yet to run.
const BRIEF: Duration = Duration::from_millis(50);

/// Something to wait for that another crate keeps.
pub trait Foreign: Send + Sync + 'static {
    /// Equal for values that stand for the same thing, while both live.
    fn key(&self) -> (usize, u64, usize);

    /// What it is waiting for now, unless the wait is over. It is called under no lock.
    fn awaited(&self) -> Option<Awaited>;
}

/// What a [`Foreign`] is waiting for.
#[derive(Debug)]
pub struct Awaited {
    /// In words that follow "waits for".
    pub purpose: String,
    /// The tasks that are expected to do that. Those that wait for it themselves are passed over.
    pub tasks: Vec<WeakTask>,
}

/// Names a task, and neither keeps it in the tree nor keeps what it holds.
#[derive(Clone)]
pub struct WeakTask(TaskId, Weak<Task<dyn Body>>);

impl WeakTask {
    /// The task that `task` refers to.
    pub fn new(task: &TaskRef) -> Self {
        Self::of(task.raw())
    }

    /// The running task, unless there is none or it is `known`.
    #[inline]
    pub fn current_unless(known: Option<&Self>) -> Option<Self> {
        CurrentTask::with(|task| known.is_none_or(|it| it.0 != task.id()).then(|| Self::of(task)))?
    }

    /// Whether it has yet to end.
    pub fn is_live(&self) -> bool {
        self.1.upgrade().is_some_and(|task| !task.has_ended())
    }

    pub(crate) fn id(&self) -> TaskId {
        self.0
    }

    fn of(task: &RawTask) -> Self {
        Self(task.id(), Arc::downgrade(task))
    }
}

impl fmt::Debug for WeakTask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WeakTask").field(&self.0).finish()
    }
}

/// An entry in the table: a waiter, what it waits for, and since when.
pub(super) type Edge = (TaskId, Arc<dyn Foreign>, Instant);

/// The waits in the table of `runtime` that are not brief, each after its waiter.
pub(crate) fn reported_in(runtime: &RuntimeContext) -> Vec<(TaskId, Arc<dyn Foreign>)> {
    let now = {
        let _entered = runtime.handle().enter();
        Instant::now()
    };
    let all = Monitor::foreign(runtime).to_vec().into_iter();
    all.filter_map(|(by, on, since)| (now - since >= BRIEF).then_some((by, on))).collect()
}

/// A wait that is in the graph from [`begin`](Self::begin) until [`end`](Self::end) or its drop.
#[derive(Default)]
pub struct ForeignWait {
    on: Option<Arc<dyn Foreign>>,
    entry: Option<(RawTask, Key)>,
}

impl ForeignWait {
    /// Outside a task, it does not call `on`, and never reports anything.
    #[inline]
    pub fn new<F: Foreign>(on: impl FnOnce() -> F) -> Self {
        Self { on: CurrentTask::with(|_| Arc::new(on()) as _), entry: None }
    }

    /// Reports that the running task waits. It may be repeated.
    #[inline]
    pub fn begin(&mut self) {
        let Some(on) = &self.on else { return };
        let is_noted = |by: &RawTask| self.entry.as_ref().is_some_and(|it| it.0.id() == by.id());
        if CurrentTask::with(is_noted) != Some(true) {
            let add = |by: &RawTask| {
                let table = Monitor::foreign(by.body().runtime()?);
                Some((by.clone(), table.insert((by.id(), on.clone(), Instant::now()))))
            };
            let entry = CurrentTask::with(add).flatten();
            self.end();
            self.entry = entry;
        }
    }

    /// Reports that nobody waits any longer.
    #[inline]
    pub fn end(&mut self) {
        if let Some((by, key)) = self.entry.take()
            && let Some(runtime) = by.body().runtime()
        {
            Monitor::foreign(runtime).remove(key);
        }
    }
}

impl Drop for ForeignWait {
    #[inline]
    fn drop(&mut self) {
        self.end();
    }
}

impl fmt::Debug for ForeignWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ForeignWait").finish_non_exhaustive()
    }
}
