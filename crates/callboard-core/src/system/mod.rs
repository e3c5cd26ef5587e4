//! The system: all the tasks and actors of one Tokio runtime, seen from outside.

mod info;
mod observe;
mod shutdown;
mod stopping;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use info::{ActorInfo, TaskInfo};
pub use shutdown::ShutdownReport;

use crate::actor::{ActorId, Directory};
use crate::task::{Host, Record, TaskId, TaskRef};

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
pub struct System(pub(crate) Arc<Host>);

impl System {
    /// The system of the current runtime.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn current() -> Self {
        Self(Host::current())
    }

    /// The system of the current runtime, if there is one.
    pub fn try_current() -> Option<Self> {
        Host::try_current().map(Self)
    }

    /// The tasks that have not ended. One that begins or ends meanwhile may be left out.
    pub fn list_tasks(&self) -> Vec<TaskInfo> {
        self.tasks().filter_map(|(task, actor)| TaskInfo::if_live(&task, actor)).collect()
    }

    /// The actors that have not ended, oldest first.
    pub fn list_actors(&self) -> Vec<ActorInfo> {
        let actors = Directory::of(&self.0).actors();
        actors.iter().filter(|actor| !actor.is_proxy()).map(|actor| ActorInfo::new(actor)).collect()
    }

    /// The task with this id, if it has not ended. It looks through all of them.
    pub fn find_task(&self, id: TaskId) -> Option<TaskRef> {
        self.tasks().find(|(task, _)| task.id == id).and_then(|(task, _)| TaskRef::if_live(&task))
    }

    /// Adds to the amount of a resource, and starts the actors that were waiting for it.
    ///
    /// A resource is only a name and a count, which actors ask for with
    /// [`ActorOptions::resource`](crate::ActorOptions::resource). The oldest actor whose needs fit
    /// goes first.
    pub fn add_resource(&self, name: &str, amount: u64) {
        Directory::of(&self.0).add_resource(name, amount);
    }

    /// How long calls must wait for each other in a circle to be a
    /// [`Deadlock`](crate::TaskErrorKind::Deadlock). The default is a second, and `None` is never.
    pub fn set_deadlock_after(&self, after: Option<Duration>) {
        *Directory::of(&self.0).deadlock_after.lock() = after;
    }

    /// Every listed task, with the actor that it waits or runs on. Some may have just ended.
    fn tasks(&self) -> impl Iterator<Item = (Record, Option<ActorId>)> + use<> {
        // Oldest first, which puts a pool before the members that its calls move to.
        let calls = Directory::of(&self.0)
            .actors()
            .into_iter()
            .flat_map(|actor| actor.calls().into_iter().map(move |call| (call, Some(actor.id))));
        let mut seen = std::collections::HashSet::new();
        let free = self.0.tasks.to_vec().into_iter().map(|task| (task, None));
        free.chain(calls.filter(move |(call, _)| seen.insert(call.id)))
    }
}

impl fmt::Debug for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("System").field("runtime", &self.0.runtime.id()).finish()
    }
}
