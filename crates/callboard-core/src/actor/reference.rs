//! References to actors.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::waits::{self, Awaited};
use super::{Callee, LocalActor, Mailbox, Permit, RestartError, Stop, control, reserve, winding};
use crate::task::TaskOptions;
use crate::task::waits::reported;
use crate::types::{ActorId, ExitReason, TaskError};

/// A mailbox, with one count among the references that keep its actor alive.
pub(super) struct StrongRef(Arc<Mailbox>);

impl StrongRef {
    #[inline]
    pub(super) fn new(mailbox: &Arc<Mailbox>) -> Self {
        mailbox.add_ref();
        Self(mailbox.clone())
    }

    /// Takes over the count that a new mailbox starts out with.
    pub(super) fn first(mailbox: Arc<Mailbox>) -> Self {
        Self(mailbox)
    }

    /// Refers to an actor that is not ending, and that something else keeps alive.
    pub(super) fn upgrade(mailbox: &Arc<Mailbox>) -> Option<Self> {
        // The lifecycle decides that the actor is unwanted under this same lock.
        let inner = mailbox.lock();
        let is_alive = mailbox.is_referred_to()
            || winding::find_call(mailbox, &inner, usize::MAX, |_| true).is_some();
        (is_alive && (inner.life.is_open() || inner.life.will_reopen())).then(|| Self::new(mailbox))
    }

    /// The typed reference, or else the name of the type that the actor has.
    pub(super) fn typed<A: LocalActor>(self) -> Result<A::Ref, &'static str> {
        if self.is::<A>() { Ok(ActorRef::new(self, None).into()) } else { Err(self.identity()().1) }
    }
}

impl Deref for StrongRef {
    type Target = Arc<Mailbox>;

    #[inline]
    fn deref(&self) -> &Arc<Mailbox> {
        &self.0
    }
}

impl Clone for StrongRef {
    #[inline]
    fn clone(&self) -> Self {
        Self::new(&self.0)
    }
}

impl Drop for StrongRef {
    #[inline]
    fn drop(&mut self) {
        self.0.release_ref();
    }
}

/// What applies to the calls that are made through one reference.
#[derive(Clone, Debug, Default)]
pub(super) struct CallOptions {
    task: Option<TaskOptions>,
    /// Set while a place in the mailbox is reserved for the next call.
    permit: Option<Arc<AtomicBool>>,
    passes_stop: bool,
    /// The actor's methods, if the reference is an [interface](super::interface)'s.
    methods: Option<&'static (dyn Any + Send + Sync)>,
    /// What must last for as long as the reference does, such as a stored actor's store.
    kept: Option<Arc<dyn Any + Send + Sync>>,
}

impl CallOptions {
    pub(super) fn new(task: TaskOptions) -> Arc<Self> {
        Arc::new(Self { task: Some(task), ..Self::default() })
    }

    pub(super) fn keeping(kept: Arc<dyn Any + Send + Sync>) -> Arc<Self> {
        Arc::new(Self { kept: Some(kept), ..Self::default() })
    }

    /// For calls that are accepted even if the actor has been told to stop.
    pub(super) fn passing_stop() -> Arc<Self> {
        Arc::new(Self { passes_stop: true, ..Self::default() })
    }

    #[inline]
    pub(super) fn task(&self) -> Option<&TaskOptions> {
        self.task.as_ref()
    }

    pub(super) fn with_methods(self, methods: &'static (dyn Any + Send + Sync)) -> Arc<Self> {
        Arc::new(Self { methods: Some(methods), ..self })
    }

    #[inline]
    pub(super) fn methods(&self) -> Option<&'static (dyn Any + Send + Sync)> {
        self.methods
    }

    pub(super) fn passes_stop(&self) -> bool {
        self.passes_stop
    }

    /// Whether there was a reserved place, which is now the caller's to use or give back.
    #[inline]
    pub(super) fn spend_permit(&self) -> bool {
        self.permit.as_ref().is_some_and(|permit| permit.swap(false, Relaxed))
    }
}

/// What every actor's reference can do. The type that `#[actor]` generates derefs to this.
///
/// It keeps the actor alive, stays valid through restarts, and works from any thread or runtime.
/// Two references are equal if they lead to the same actor.
pub struct ActorRef<A> {
    mailbox: StrongRef,
    options: Option<Arc<CallOptions>>,
    actor: PhantomData<fn() -> A>,
}

impl<A> ActorRef<A> {
    #[inline]
    pub(super) fn new(mailbox: StrongRef, options: Option<Arc<CallOptions>>) -> Self {
        Self { mailbox, options, actor: PhantomData }
    }

    #[inline]
    pub(crate) fn mailbox(&self) -> &Arc<Mailbox> {
        &self.mailbox
    }

    #[inline]
    pub(super) fn call_options(&self) -> Option<&CallOptions> {
        self.options.as_deref()
    }

    #[inline]
    pub(crate) fn options(&self) -> Option<&TaskOptions> {
        self.call_options()?.task()
    }

    /// A reference whose first call takes a place that has been reserved.
    pub(super) fn with_permit(&self) -> Self {
        let earlier = self.call_options().cloned().unwrap_or_default();
        let options = CallOptions { permit: Some(Arc::new(true.into())), ..earlier };
        Self::new(self.mailbox.clone(), Some(Arc::new(options)))
    }
}

impl<A: Callee> ActorRef<A> {
    /// The actor's id.
    pub fn id(&self) -> ActorId {
        self.mailbox().id()
    }

    /// A reference to the same actor, whose calls each get `options`. What they leave unset is
    /// taken from this reference's own.
    pub fn with(&self, options: TaskOptions) -> A::Ref {
        let options = match self.call_options() {
            None => CallOptions::new(options),
            Some(earlier) => {
                let task = Some(earlier.task().into_iter().fold(options, TaskOptions::or));
                Arc::new(CallOptions {
                    task,
                    permit: earlier.permit.clone(),
                    kept: earlier.kept.clone(),
                    ..*earlier
                })
            }
        };
        Self::new(self.mailbox.clone(), Some(options)).into()
    }

    /// Waits until the mailbox has room for a call, and holds that place.
    ///
    /// # Errors
    ///
    /// If the actor refuses calls, or begins to.
    ///
    /// # Cancel safety
    ///
    /// A future that is dropped, or just no longer polled, holds nothing and blocks nobody.
    ///
    /// ```
    /// # struct Counter(u64);
    /// # #[callboard::actor] impl Counter { fn add(&mut self, by: u64) { self.0 += by } }
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let counter = callboard::ActorOptions::new().max_pending_calls(8).spawn(Counter(0))?;
    /// for _ in 0..100 {
    ///     counter.reserve().await?.call(|counter| counter.add(1));
    /// }
    /// # Ok(()) }
    /// ```
    pub fn reserve(&self) -> impl Future<Output = Result<Permit<A>, TaskError>> + Send + use<A> {
        reserve::reserve(self.clone())
    }

    /// How many calls have been accepted and not yet started.
    pub fn pending_calls(&self) -> usize {
        self.mailbox().lock().pending()
    }

    /// Waits until the actor has its resources and has started. During a restart, that means the
    /// new state.
    ///
    /// # Errors
    ///
    /// If the actor has ended or never starts, or is waited for on a node that cannot be reached. The
    /// error's text and source give the cause.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses nothing.
    pub fn ready(&self) -> impl Future<Output = Result<(), TaskError>> + Send + use<A> {
        let actor = self.mailbox.clone();
        async move { reported(|| waits::node(&actor, Awaited::Start), control::ready(&actor)).await }
    }

    /// Refuses new calls, lets the accepted ones finish, and then runs `on_stop`.
    ///
    /// Timers, watches and subscriptions go on for as long as an accepted `&self` call could be
    /// waiting for them.
    pub fn stop(&self) {
        control::stop(self.mailbox(), Stop::User);
    }

    /// Fails every call now and ends the actor, without cleanups, `on_stop` or a restart.
    ///
    /// Async bodies are dropped despite any shield. A blocking body cannot be: its handle resolves,
    /// and it sees [`is_cancelled`](crate::context::is_cancelled).
    pub fn kill(&self) {
        control::kill(self.mailbox(), &ExitReason::Killed);
    }

    /// Replaces the state as a crash would, but without using up a restart and without backoff.
    ///
    /// # Errors
    ///
    /// If the actor has no factory, or has been told to end.
    pub fn restart(&self) -> Result<(), RestartError> {
        control::restart(self.mailbox())
    }

    /// Waits until the actor has ended for good, without keeping it alive.
    ///
    /// By then `on_stop` has ended, blocking calls have returned, the state has been dropped, and
    /// the actor's name and resources are free.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses nothing.
    pub fn join(&self) -> impl Future<Output = ExitReason> + Send + use<A> {
        let actor = self.mailbox().clone();
        async move {
            // Its own code waits in vain even if nobody has told it to end yet.
            let is_own = || Mailbox::current().is_some_and(|current| Arc::ptr_eq(&current, &actor));
            let end = || waits::node(&actor, if is_own() { Awaited::Idle } else { Awaited::End });
            reported(end, control::join(&actor)).await
        }
    }

    /// A reference that does not keep the actor alive.
    pub fn downgrade(&self) -> WeakRef<A> {
        let lasting = |it: &CallOptions| CallOptions {
            task: it.task.clone(),
            methods: it.methods,
            ..CallOptions::default()
        };
        let options = self.call_options().map(lasting).map(Arc::new);
        WeakRef::new(self.mailbox(), options)
    }
}

impl<A> Clone for ActorRef<A> {
    fn clone(&self) -> Self {
        Self::new(self.mailbox.clone(), self.options.clone())
    }
}

/// A reference that does not keep its actor alive. Actors that refer to each other need one.
pub struct WeakRef<A> {
    mailbox: Arc<Mailbox>,
    options: Option<Arc<CallOptions>>,
    actor: PhantomData<fn() -> A>,
}

impl<A> WeakRef<A> {
    fn new(mailbox: &Arc<Mailbox>, options: Option<Arc<CallOptions>>) -> Self {
        mailbox.add_weak_ref();
        Self { mailbox: mailbox.clone(), options, actor: PhantomData }
    }

    pub(crate) fn mailbox(&self) -> &Arc<Mailbox> {
        &self.mailbox
    }

    /// A strong reference, whatever the actor's state.
    pub(super) fn revive(&self) -> ActorRef<A> {
        ActorRef::new(StrongRef::new(&self.mailbox), self.options.clone())
    }
}

impl<A: Callee> WeakRef<A> {
    /// The actor's id.
    pub fn id(&self) -> ActorId {
        self.mailbox.id()
    }

    /// A reference like the one that was downgraded, unless the actor has ended or is ending.
    pub fn upgrade(&self) -> Option<A::Ref> {
        Some(ActorRef::new(StrongRef::upgrade(&self.mailbox)?, self.options.clone()).into())
    }
}

impl<A> Clone for WeakRef<A> {
    fn clone(&self) -> Self {
        Self::new(&self.mailbox, self.options.clone())
    }
}

impl<A> Drop for WeakRef<A> {
    fn drop(&mut self) {
        self.mailbox.release_weak_ref();
    }
}

macro_rules! impl_by_actor {
    ($($name:ident),*) => {$(
        impl<A> fmt::Debug for $name<A> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&format_args!("{}", self.mailbox())).finish()
            }
        }

        impl<A> PartialEq for $name<A> {
            fn eq(&self, other: &Self) -> bool {
                self.mailbox().id() == other.mailbox().id()
            }
        }

        impl<A> Eq for $name<A> {}

        impl<A> Hash for $name<A> {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.mailbox().id().hash(state);
            }
        }
    )*};
}
impl_by_actor!(ActorRef, WeakRef);

/// A reference to the actor whose call or hook is running, if it is an `A`.
///
/// A task that a call has spawned belongs to no actor, so it gets `None`.
pub fn myself<A: LocalActor>() -> Option<A::Ref> {
    let mailbox = Mailbox::current().filter(|mailbox| mailbox.is::<A>())?;
    Some(ActorRef::new(StrongRef::new(&mailbox), mailbox.settings().own_calls.clone()).into())
}
