//! Starting an actor whose state or futures are not `Send`.

/// A value that may be passed between threads, but used and dropped only on the one that made it.
pub use send_wrapper::SendWrapper as Bound;

use super::home::{Home, Host, Venue};
use super::lifecycle::Factory;
use super::spawn::{Origin, spawn_unchecked};
use super::{ActorOptions, LocalActor, SpawnError};
use crate::util::BoxError;

/// Starts an actor on the current [`LocalSet`](tokio::task::LocalSet) or local runtime. With
/// `#[actor(local)]`, its state and futures need not be `Send`. Its reference always is.
///
/// Dropping the `LocalSet` kills the actor.
///
/// # Panics
///
/// Outside a `LocalSet` or local runtime.
///
/// ```
/// use std::rc::Rc;
///
/// struct Names(Vec<Rc<str>>);
///
/// #[callboard::actor(local)]
/// impl Names {
///     fn add(&mut self, name: &str) -> usize {
///         self.0.push(name.into());
///         self.0.len()
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), callboard::TaskError> {
/// let tasks = tokio::task::LocalSet::new();
/// let count = tasks.run_until(async { callboard::spawn_local(Names(Vec::new())).add("Ada").await });
/// assert_eq!(count.await?, 1);
/// # Ok(()) }
/// ```
#[track_caller]
#[must_use = "an actor stops when its last reference is dropped"]
pub fn spawn_local<A: LocalActor>(actor: A) -> A::Ref {
    let (options, sent) = Home::open(&ActorOptions::new());
    let actor = spawn_unchecked(Some(&options), actor);
    crate::runtime::spawn_local(Host::new(actor.mailbox(), sent).run());
    actor
}

impl ActorOptions {
    /// [`spawn_local`] with these options.
    ///
    /// # Errors
    ///
    /// As for [`spawn`](Self::spawn).
    ///
    /// # Panics
    ///
    /// Outside a `LocalSet` or local runtime.
    #[track_caller]
    pub fn spawn_local<A: LocalActor>(&self, actor: A) -> Result<A::Ref, SpawnError> {
        Venue::Here.spawn::<A>(self, Origin::State(actor.__into_state()))
    }

    /// Like [`spawn_with`](Self::spawn_with), on the current `LocalSet` or local runtime.
    ///
    /// # Errors
    ///
    /// As for [`spawn`](Self::spawn).
    ///
    /// # Panics
    ///
    /// Outside a `LocalSet` or local runtime.
    #[track_caller]
    pub fn spawn_local_with<A, E, Fut>(
        &self,
        factory: impl FnOnce() -> Fut + Clone + 'static,
    ) -> Result<A::Ref, SpawnError>
    where
        A: LocalActor,
        E: Into<BoxError>,
        Fut: Future<Output = Result<A, E>> + 'static,
    {
        let factory = Bound::new(factory);
        Venue::Here.spawn::<A>(self, Origin::Factory(bind(move || factory.take()())))
    }

    /// Like [`spawn_with`](Self::spawn_with), on a thread that the actor has to itself, and that ends
    /// with it. `factory` runs there, so with `#[actor(local)]` the state need not be `Send`.
    ///
    /// A method may block the thread, which has a `LocalSet` and uses this runtime's timers and I/O.
    /// A paused clock does not wait for it. Dropping the runtime kills the actor, and waits up to 5 s
    /// for its state to be dropped.
    ///
    /// # Errors
    ///
    /// If the OS gives it no thread, and as for [`spawn`](Self::spawn).
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn spawn_on_thread<A, E, Fut>(
        &self,
        factory: impl FnOnce() -> Fut + Clone + Send + 'static,
    ) -> Result<A::Ref, SpawnError>
    where
        A: LocalActor,
        E: Into<BoxError>,
        Fut: Future<Output = Result<A, E>> + 'static,
    {
        Venue::OwnThread.spawn::<A>(self, Origin::Factory(bind(factory)))
    }
}

/// Erases a factory whose futures stay on the thread that calls it.
pub(crate) fn bind<A, E, Fut>(factory: impl FnOnce() -> Fut + Clone + Send + 'static) -> Factory
where
    A: LocalActor,
    E: Into<BoxError>,
    Fut: Future<Output = Result<A, E>> + 'static,
{
    Box::new(move || {
        let build = factory.clone()();
        Box::pin(Bound::new(async move { build.await.map(A::__into_state).map_err(Into::into) }))
    })
}
