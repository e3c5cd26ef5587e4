//! Supervisors: actors that start in order, restart together, and stop in reverse.
//!
//! The [`builder`] spawns a [`task`], which does to each [`child`] what the [`policy`] decides.
//! Its handle, or its parent, reaches it through a [`link`].

mod builder;
mod child;
mod error;
mod link;
mod options;
mod policy;
mod task;

use std::fmt;

pub use builder::SupervisorBuilder;
pub use error::SupervisorError;
pub use options::{ChildOptions, RestartPolicy, Strategy};

use crate::types::ExitReason;

/// Keeps a group of actors running, behind references that stay valid through their restarts.
///
/// Calls that wait in a child's mailbox are kept for its next state. A supervisor keeps its children
/// alive, and runs, with or without a handle, until one of these:
///
/// - It is [stopped](Self::stop), or no child is left.
/// - An actor's factory or `on_start` started it, and that state has ended.
/// - It passes its [limit of restarts](SupervisorBuilder::max_restarts), and stops its children.
/// - A permanent child is [killed](crate::ActorRef::kill). Nothing can bring that one back, so the
///   supervisor stops the others, and its own parent cannot restart it.
/// - [`System::shutdown`](crate::System::shutdown) has ended its children. It restarts them during
///   the grace period, so that accepted calls can finish.
///
/// ```
/// use callboard::{ActorOptions, ExitReason, Strategy, Supervisor, TaskError};
/// # struct Database;
/// # #[callboard::actor] impl Database { fn count(&self) -> u64 { 7 } }
/// # impl Database { async fn open() -> std::io::Result<Self> { Ok(Self) } }
///
/// struct Cache { count: u64 }
///
/// #[callboard::actor]
/// impl Cache {
///     fn count(&self) -> u64 { self.count }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// // When the database is restarted, the cache is rebuilt from it.
/// let mut builder = Supervisor::builder(Strategy::RestForOne);
/// let database = builder.child(ActorOptions::new(), Database::open)?;
/// let cache = builder.child(ActorOptions::new(), async move || {
///     Ok::<_, TaskError>(Cache { count: database.count().await? })
/// })?;
/// let supervisor = builder.start().await?;
///
/// assert_eq!(cache.count().await?, 7);
/// supervisor.stop();
/// assert_eq!(supervisor.join().await, ExitReason::Stopped);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Supervisor(link::Link);

impl Supervisor {
    /// A supervisor with no children yet.
    pub fn builder(strategy: Strategy) -> SupervisorBuilder {
        SupervisorBuilder::new(strategy)
    }

    /// Stops the children, last first. Each finishes the calls that it has accepted, within its
    /// [`stop_timeout`](ChildOptions::stop_timeout), and can call the earlier ones until it has ended.
    ///
    /// It restarts none from now on, so calls to a child that is down, or that crashes, fail.
    pub fn stop(&self) {
        self.0.stop(ExitReason::Stopped);
    }

    /// Waits until the supervisor has ended. By then so has each child, as
    /// [`ActorRef::join`](crate::ActorRef::join) means it, unless it is stuck in blocking code.
    ///
    /// If the supervisor failed, the reason is [`Crashed`](ExitReason::Crashed), and its cause is a
    /// [`SupervisorError`].
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses nothing.
    pub fn join(&self) -> impl Future<Output = ExitReason> + Send + use<> {
        self.0.join()
    }
}

impl fmt::Debug for Supervisor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Supervisor").field(&format_args!("{}", self.0)).finish()
    }
}
