//! Putting a supervisor together.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::child::Child;
use super::link::{Link, Owned};
use super::policy::Policy;
use super::task::SupervisorTask;
use super::{ChildOptions, RestartPolicy, Strategy, Supervisor, SupervisorError};
use crate::actor::{
    Actor, Age, Bound, Event, Factory, Limit, LocalActor, Pool, SpawnError, Supervised, Venue,
    bind, erase,
};
use crate::runtime::RuntimeContext;
use crate::task::Scope;
use crate::types::ExitReason;
use crate::util::BoxError;

/// A [`Supervisor`] that has not started. Dropping it ends its children.
#[must_use = "its children do not start until it does"]
pub struct SupervisorBuilder {
    name: Option<Arc<str>>,
    strategy: Strategy,
    limit: Limit,
    children: Vec<(RestartPolicy, Child)>,
    /// Of every actor in the tree, in the order that they start.
    ages: Vec<Age>,
}

impl SupervisorBuilder {
    pub(super) fn new(strategy: Strategy) -> Self {
        let limit = Limit { restarts: 3, period: Duration::from_secs(5) };
        Self { name: None, strategy, limit, children: Vec::new(), ages: Vec::new() }
    }

    /// The name that errors and logs show.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into().into()), ..self }
    }

    /// Allows this many restarts within any `period`, and gives up at one more. The default is 3 in
    /// 5 s, and `u32::MAX` is unlimited.
    ///
    /// Each crash, failed start or stop that calls for a restart counts once, however many children
    /// are restarted for it. A `period` of `Duration::MAX` counts over the supervisor's whole life,
    /// and one of zero forgets each restart at once.
    pub fn max_restarts(self, restarts: u32, period: Duration) -> Self {
        Self { limit: Limit { restarts, period }, ..self }
    }

    /// Adds an actor whose state `factory` builds, when its turn to start comes and at each restart.
    ///
    /// The reference works at once, so a later child's factory can capture it. Calls wait until the
    /// actor has started.
    ///
    /// # Errors
    ///
    /// If the options set [`max_restarts`](crate::ActorOptions::max_restarts), and as for
    /// [`ActorOptions::spawn`](crate::ActorOptions::spawn).
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn child<A, E, Fut>(
        &mut self,
        options: impl Into<ChildOptions>,
        factory: impl FnOnce() -> Fut + Clone + Send + 'static,
    ) -> Result<A::Ref, SpawnError>
    where
        A: Actor,
        E: Into<BoxError>,
        Fut: Future<Output = Result<A, E>> + Send + 'static,
    {
        self.add::<A>(options.into(), Venue::Anywhere, erase(factory))
    }

    /// Like [`child`](Self::child), for an actor that runs [here](crate::spawn_local).
    ///
    /// # Errors
    ///
    /// As for [`child`](Self::child).
    ///
    /// # Panics
    ///
    /// Outside a `LocalSet` or local runtime.
    #[track_caller]
    pub fn child_local<A, E, Fut>(
        &mut self,
        options: impl Into<ChildOptions>,
        factory: impl FnOnce() -> Fut + Clone + 'static,
    ) -> Result<A::Ref, SpawnError>
    where
        A: LocalActor,
        E: Into<BoxError>,
        Fut: Future<Output = Result<A, E>> + 'static,
    {
        let factory = Bound::new(factory);
        self.add::<A>(options.into(), Venue::Here, bind(move || factory.take()()))
    }

    /// Like [`child`](Self::child), for an actor that has
    /// [a thread to itself](crate::ActorOptions::spawn_on_thread).
    ///
    /// # Errors
    ///
    /// As for [`child`](Self::child).
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn child_on_thread<A, E, Fut>(
        &mut self,
        options: impl Into<ChildOptions>,
        factory: impl FnOnce() -> Fut + Clone + Send + 'static,
    ) -> Result<A::Ref, SpawnError>
    where
        A: LocalActor,
        E: Into<BoxError>,
        Fut: Future<Output = Result<A, E>> + 'static,
    {
        self.add::<A>(options.into(), Venue::OwnThread, bind(factory))
    }

    #[track_caller]
    fn add<A: LocalActor>(
        &mut self,
        ChildOptions { actor, restart, timeouts }: ChildOptions,
        venue: Venue,
        factory: Factory,
    ) -> Result<A::Ref, SpawnError> {
        let permanent = restart == RestartPolicy::Permanent;
        let (child, reference) = Supervised::spawn::<A>(&actor, permanent, venue, factory)?;
        self.ages.push(child.age());
        self.children.push((restart, Child::Actor(child, timeouts)));
        Ok(reference)
    }

    /// Adds a [`Pool`] of `size` actors as one child.
    ///
    /// The pool restarts and replaces its own members, so its options may set `max_restarts`. It is
    /// down, and counts against this supervisor's limit, only if none of them can start. A restart
    /// that includes it gives every member a new state, and keeps the calls that wait.
    ///
    /// # Errors
    ///
    /// As for [`ActorOptions::spawn_pool`](crate::ActorOptions::spawn_pool).
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn pool<A, E, Fut>(
        &mut self,
        options: impl Into<ChildOptions>,
        size: usize,
        factory: impl FnOnce() -> Fut + Clone + Send + 'static,
    ) -> Result<Pool<A>, SpawnError>
    where
        A: Actor,
        E: Into<BoxError>,
        Fut: Future<Output = Result<A, E>> + Send + 'static,
    {
        let ChildOptions { actor, restart, timeouts } = options.into();
        let permanent = restart == RestartPolicy::Permanent;
        let (child, pool) = Supervised::spawn_pool(&actor, permanent, size, factory)?;
        self.ages.push(child.age());
        self.children.push((restart, Child::Actor(child, timeouts)));
        Ok(pool)
    }

    /// Adds another supervisor as a child.
    ///
    /// When that one gives up, it takes its children down and keeps their calls, and this one
    /// treats it as crashed. Once restarted, it counts its restarts from zero.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn nest(&mut self, restart: RestartPolicy, mut supervisor: Self) {
        self.ages.append(&mut supervisor.ages);
        self.children.push((restart, Child::Supervisor(Owned(supervisor.spawn(true)))));
    }

    /// Starts the children in order, each once the one before is ready, and waits for the last.
    ///
    /// A child that fails to start is restarted like one that has crashed, after its
    /// [backoff](crate::ActorOptions::restart_backoff).
    ///
    /// # Errors
    ///
    /// If the supervisor gives up first, or the system shuts down. Its children have ended by then.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future stops the children, so a timeout around it leaves none running.
    pub async fn start(self) -> Result<Supervisor, SupervisorError> {
        Age::declare(&self.ages);
        let link = self.spawn(false);
        if let Some(scope) = Scope::starting() {
            scope.keep(&Arc::new(link.clone()));
        }
        let mut guard = StopUnlessStarted(Some(&link));
        link.revive();
        match link.event(true).await {
            // With no child left to supervise, it may have ended already.
            Event::Started | Event::Ended(ExitReason::Stopped) => {
                guard.0 = None;
                Ok(Supervisor(link.clone()))
            }
            Event::Down(reason) | Event::Ended(reason) => {
                Err(SupervisorError::from_exit(&link, reason))
            }
        }
    }

    /// Spawns a supervisor that is down.
    #[track_caller]
    fn spawn(self, has_parent: bool) -> Link {
        let link = Link::new(self.name, has_parent);
        let restarts = self.children.iter().map(|(restart, _)| *restart);
        let policy = Policy::new(self.strategy, self.limit, restarts);
        let children = self.children.into_iter().map(|(_, child)| child).collect();
        RuntimeContext::current().spawn(SupervisorTask::new(link.clone(), policy, children).run());
        link
    }
}

struct StopUnlessStarted<'a>(Option<&'a Link>);

impl Drop for StopUnlessStarted<'_> {
    fn drop(&mut self) {
        if let Some(link) = self.0 {
            link.stop(ExitReason::Stopped);
        }
    }
}

impl fmt::Debug for SupervisorBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, strategy, limit, children, .. } = self;
        let children: Vec<_> = children.iter().map(|(_, child)| child.to_string()).collect();
        f.debug_struct("SupervisorBuilder")
            .field("name", name)
            .field("strategy", strategy)
            .field("limit", limit)
            .field("children", &children)
            .finish()
    }
}
