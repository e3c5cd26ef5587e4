//! The system: all the tasks and actors of one Tokio runtime, seen from outside.

mod shutdown;
mod stopping;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use shutdown::ShutdownReport;

use crate::actor::{Directory, view};
use crate::observe::{Dump, History, Inspector};
use crate::runtime::{OnRuntime, RuntimeContext};
use crate::task::waits::Monitor;
use crate::task::{RawTask, Spawns, TaskRef, snapshot};
use crate::types::{ActorId, ActorInfo, TaskId, TaskInfo};

/// The tasks and actors of one Tokio runtime.
///
/// Each runtime has one system, which is made on first use and freed with it. The runtime needs its
/// time driver. Nothing here goes through a mailbox, so it answers when actors are stuck, and it
/// works from any thread.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let task = callboard::TaskOptions::new().name("idle").spawn(std::future::pending::<()>());
/// let listed = callboard::System::current().list_tasks();
/// assert_eq!((listed[0].id, listed[0].name.as_str()), (task.id(), "idle"));
/// # }
/// ```
#[derive(Clone)]
pub struct System(Arc<RuntimeContext>);

impl System {
    /// The system of the current runtime.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn current() -> Self {
        Self(RuntimeContext::current())
    }

    /// The system of the current runtime, if there is one.
    pub fn try_current() -> Option<Self> {
        RuntimeContext::try_current().map(Self)
    }

    /// The tasks that have not ended. One that begins or ends meanwhile may be left out.
    pub fn list_tasks(&self) -> Vec<TaskInfo> {
        self.tasks().filter_map(|(task, actor)| snapshot::info(&task, actor)).collect()
    }

    /// The actors that have not ended, oldest first.
    pub fn list_actors(&self) -> Vec<ActorInfo> {
        let actors = Directory::of(&self.0).actors();
        actors.iter().filter(|actor| !actor.is_proxy()).map(|actor| view::info(actor)).collect()
    }

    /// The task with this id, if it has not ended. It looks through all of them.
    pub fn find_task(&self, id: TaskId) -> Option<TaskRef> {
        self.tasks().find(|(task, _)| task.id() == id).and_then(|(task, _)| TaskRef::if_live(&task))
    }

    /// Adds to the amount of a resource, and starts the actors that were waiting for it.
    ///
    /// A resource is only a name and a count, which actors ask for with
    /// [`ActorOptions::resource`](crate::ActorOptions::resource). The oldest actor whose needs fit
    /// goes first.
    pub fn add_resource(&self, name: &str, amount: u64) {
        Directory::of(&self.0).add_resource(name, amount);
    }

    /// How long tasks must wait for each other in a circle to be a
    /// [`Deadlock`](crate::TaskErrorKind::Deadlock). The default is a second, and `None` is never.
    pub fn set_deadlock_after(&self, after: Option<Duration>) {
        Monitor::set_deadlock_after(&self.0, after);
    }

    /// Keeps the latest `capacity` tasks that end, for [`history`](Self::history). Zero, the
    /// default, keeps none and frees what was kept.
    ///
    /// It applies to the tasks that are submitted from now on, which are timed. That also gives
    /// them an age in the [`dump`](Self::dump).
    ///
    /// So that threads share no lock, each that submits tasks keeps up to `capacity` of its own, at
    /// about 150 bytes each. Beyond 16 threads, they share.
    pub fn set_history(&self, capacity: usize) {
        self.0.recorder().set_capacity(capacity);
    }

    /// The latest tasks to end, of those submitted since [`set_history`](Self::set_history).
    ///
    /// A task is there by the time that its handle gives its result, or that
    /// [`TaskRef::ended`](crate::TaskRef::ended) returns.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let system = callboard::System::current();
    /// system.set_history(1000);
    /// callboard::TaskOptions::new().name("sum").spawn(async { 1 + 1 }).await.unwrap();
    /// assert_eq!(system.history().tasks()[0].name(), "sum");
    /// # }
    /// ```
    pub fn history(&self) -> History {
        History::new(self.0.recorder().latest(usize::MAX))
    }

    /// The busy actors and the tree of live tasks as text, with what each task waits on, for a log
    /// or a bug report. It needs no worker, so a plain thread can call it when they are all blocked.
    ///
    /// The text is for people, and its form may change.
    pub fn dump(&self) -> String {
        Dump(&Inspector::new(self).tree()).to_string()
    }

    /// Reports the calls that are submitted from now on, and restarts, through the `metrics` crate.
    /// Install the exporter first, or it misses the descriptions.
    ///
    /// | Name | Type | Labels |
    /// |---|---|---|
    /// | `callboard_calls_total` | counter | `actor`, `method`, `outcome` |
    /// | `callboard_queued_calls` | gauge | `actor`, `method` |
    /// | `callboard_call_queued_seconds` | histogram | `actor`, `method` |
    /// | `callboard_call_running_seconds` | histogram | `actor`, `method` |
    /// | `callboard_actor_restarts_total` | counter | `actor` |
    ///
    /// This needs the feature `metrics`.
    #[cfg(feature = "metrics")]
    pub fn enable_metrics(&self) {
        self.0.recorder().enable_metrics();
    }

    /// Ends every task and actor, taking at most twice `grace`.
    ///
    /// 1. Whatever is submitted from outside any task or hook is refused with
    ///    [`Shutdown`](crate::TaskErrorKind::Shutdown), from now on and for good. Timers stop,
    ///    except while an accepted `&self` call of their actor could be waiting for one.
    /// 2. Accepted work, starts that are under way, and what they submit, have `grace` to finish.
    ///    The rest is cancelled.
    /// 3. Actors stop one at a time, so that each `on_stop` can call those that come later. The
    ///    newest goes first, except that a supervisor's children go in the reverse of their declared
    ///    order, and that what a start has spawned follows the actor that it started.
    /// 4. If that has not finished in a quarter of the time that is left, hooks begin to overlap, in
    ///    the same order. All have begun by half of it, unless a call holds up their actor. Actors
    ///    without an `on_stop` go on serving them until the last moment.
    /// 5. What has not ended after twice `grace` is abandoned: its handle resolves, async bodies are
    ///    dropped, and actors are killed.
    ///
    /// It neither waits for nor cancels the task that awaits it, or that task's ancestors. The
    /// actors that they run on are told to stop, and do so when those calls have ended.
    ///
    /// # Cancel safety
    ///
    /// Once the future has been polled, the shutdown goes on even if it is dropped.
    pub fn shutdown(&self, grace: Duration) -> impl Future<Output = ShutdownReport> + Send + use<> {
        shutdown::run(self.clone(), grace, grace)
    }

    /// As [`shutdown`](Self::shutdown), with `more` in place of the second `grace`.
    #[doc(hidden)]
    pub async fn __shutdown_unevenly(&self, grace: Duration, more: Duration) -> ShutdownReport {
        shutdown::run(self.clone(), grace, more).await
    }

    /// Every listed task, with the actor that it waits or runs on. Some may have just ended.
    fn tasks(&self) -> impl Iterator<Item = (RawTask, Option<ActorId>)> + use<> {
        // Oldest first, which puts a pool before the members that its calls move to.
        let calls = Directory::of(&self.0)
            .actors()
            .into_iter()
            .flat_map(|actor| actor.calls().into_iter().map(move |call| (call, Some(actor.id()))));
        let mut seen = std::collections::HashSet::new();
        let free = Spawns::list(&self.0).into_iter().map(|task| (task, None));
        free.chain(calls.filter(move |(call, _)| seen.insert(call.id())))
    }
}

impl OnRuntime for System {
    fn context(&self) -> &Arc<RuntimeContext> {
        &self.0
    }
}

impl fmt::Debug for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("System").field("runtime", &self.0).finish()
    }
}
