//! References to actors.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::{Actor, ExitReason, Mailbox, RestartError, Stop};
use crate::task::state::INLINE;
use crate::task::{Frame, TaskError, TaskOptions};

/// Identifies an actor, through all its restarts. An actor that was spawned later has a greater id.
///
/// What [`Display`](fmt::Display) writes, [`FromStr`] reads back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "wire", derive(serde::Serialize, serde::Deserialize))]
pub struct ActorId(u64);

impl ActorId {
    pub(super) fn next() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }

    #[inline]
    pub(crate) fn number(self) -> u64 {
        self.0
    }
}

impl fmt::Display for ActorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for ActorId {
    type Err = ParseActorIdError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self).map_err(|_| ParseActorIdError(text.to_owned()))
    }
}

/// The text was not an [`ActorId`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an actor id: expected a whole number")]
pub struct ParseActorIdError(String);

/// One count in [`Mailbox::refs`].
pub(super) struct Anchor(pub(super) Arc<Mailbox>);

impl Anchor {
    pub(super) fn new(mailbox: &Arc<Mailbox>) -> Self {
        mailbox.refs.fetch_add(1, Relaxed);
        Self(mailbox.clone())
    }

    /// Anchors an actor that is not ending, and that something else keeps alive.
    pub(super) fn upgrade(mailbox: &Arc<Mailbox>) -> Option<Self> {
        // A worker decides that the actor is unwanted under this same lock.
        let inner = mailbox.lock();
        let alive = mailbox.is_referred_to() || mailbox.find_live_call(&inner, |_| true).is_some();
        (alive && (inner.life.is_open() || inner.life.will_reopen())).then(|| Self::new(mailbox))
    }
}

impl Clone for Anchor {
    fn clone(&self) -> Self {
        Self::new(&self.0)
    }
}

impl Drop for Anchor {
    fn drop(&mut self) {
        if self.0.refs.fetch_sub(1, AcqRel) == 1 {
            self.0.unlock(self.0.lock());
        }
    }
}

/// What applies to the calls that are made through one reference.
#[derive(Clone, Debug, Default)]
pub(super) struct Via {
    pub(super) options: Option<TaskOptions>,
    /// Set while a place in the mailbox is reserved for the next call.
    pub(super) permit: Option<Arc<AtomicBool>>,
    /// Calls are accepted even if the actor has been told to stop. With a permit, only the first.
    pub(super) is_late: bool,
}

impl Via {
    pub(super) fn new(options: Option<TaskOptions>) -> Self {
        Self { options, ..Self::default() }
    }

    /// Whether there was a reserved place, which is now the caller's to use or give back.
    pub(super) fn spend_permit(&self) -> bool {
        self.permit.as_ref().is_some_and(|permit| permit.swap(false, Relaxed))
    }
}

/// What every actor's reference can do. The type that `#[actor]` generates derefs to this.
///
/// It keeps the actor alive, stays valid through restarts, and works from any thread or runtime.
/// Two references are equal if they lead to the same actor.
pub struct ActorRef<A> {
    pub(super) anchor: Anchor,
    pub(super) via: Option<Arc<Via>>,
    actor: PhantomData<fn() -> A>,
}

impl<A> ActorRef<A> {
    pub(super) fn new(anchor: Anchor) -> Self {
        Self::with_via(anchor, None)
    }

    pub(super) fn with_via(anchor: Anchor, via: Option<Arc<Via>>) -> Self {
        Self { anchor, via, actor: PhantomData }
    }

    #[inline]
    pub(crate) fn mailbox(&self) -> &Arc<Mailbox> {
        &self.anchor.0
    }

    #[inline]
    pub(crate) fn options(&self) -> Option<&TaskOptions> {
        self.via.as_ref()?.options.as_ref()
    }

    pub(super) fn via(&self, via: Via) -> Self {
        Self { via: Some(Arc::new(via)), ..Self::new(self.anchor.clone()) }
    }
}

impl<A: Actor> ActorRef<A> {
    /// The actor's id.
    pub fn id(&self) -> ActorId {
        self.mailbox().id
    }

    /// A reference to the same actor, whose calls each get `options`. What they leave unset is
    /// taken from this reference's own.
    pub fn with(&self, options: TaskOptions) -> A::Ref {
        let options = match self.options() {
            Some(earlier) => options.or(earlier),
            None => options,
        };
        let earlier = self.via.as_deref().cloned().unwrap_or_default();
        self.via(Via { options: Some(options), ..earlier }).into()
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
    /// If the actor has ended or never starts. The error's text and source give the cause.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses nothing.
    pub fn ready(&self) -> impl Future<Output = Result<(), TaskError>> + Send + use<A> {
        let anchor = self.anchor.clone();
        async move { anchor.0.ready().await }
    }

    /// Refuses new calls, lets the accepted ones finish, and then runs `on_stop`.
    ///
    /// Timers, watches and subscriptions go on for as long as an accepted `&self` call could be
    /// waiting for them.
    pub fn stop(&self) {
        self.mailbox().stop(Stop::User);
    }

    /// Fails every call now and ends the actor, without cleanups, `on_stop` or a restart.
    ///
    /// Async bodies are dropped despite any shield. A blocking body cannot be: its handle resolves,
    /// and it sees [`is_cancelled`](crate::context::is_cancelled).
    pub fn kill(&self) {
        self.mailbox().kill(ExitReason::Killed);
    }

    /// Replaces the state as a crash would, but without using up a restart and without backoff.
    ///
    /// # Errors
    ///
    /// If the actor has no factory, or has been told to end.
    pub fn restart(&self) -> Result<(), RestartError> {
        self.mailbox().restart()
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
        let mailbox = self.mailbox().clone();
        async move { mailbox.join().await }
    }

    /// A reference that does not keep the actor alive.
    pub fn downgrade(&self) -> WeakRef<A> {
        let options = self.options().cloned();
        let via = options.map(|options| Arc::new(Via::new(Some(options))));
        WeakRef { mailbox: self.mailbox().clone(), via, actor: PhantomData }
    }
}

impl<A> Clone for ActorRef<A> {
    fn clone(&self) -> Self {
        Self { via: self.via.clone(), ..Self::new(self.anchor.clone()) }
    }
}

/// A reference that does not keep its actor alive. Actors that refer to each other need one.
pub struct WeakRef<A> {
    mailbox: Arc<Mailbox>,
    pub(super) via: Option<Arc<Via>>,
    actor: PhantomData<fn() -> A>,
}

impl<A> WeakRef<A> {
    pub(crate) fn mailbox(&self) -> &Arc<Mailbox> {
        &self.mailbox
    }
}

impl<A: Actor> WeakRef<A> {
    /// The actor's id.
    pub fn id(&self) -> ActorId {
        self.mailbox.id
    }

    /// A reference like the one that was downgraded, unless the actor has ended or is ending.
    pub fn upgrade(&self) -> Option<A::Ref> {
        let anchor = Anchor::upgrade(&self.mailbox)?;
        Some(ActorRef::with_via(anchor, self.via.clone()).into())
    }
}

impl<A> Clone for WeakRef<A> {
    fn clone(&self) -> Self {
        Self { mailbox: self.mailbox.clone(), via: self.via.clone(), actor: PhantomData }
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
                self.mailbox().id == other.mailbox().id
            }
        }

        impl<A> Eq for $name<A> {}

        impl<A> Hash for $name<A> {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.mailbox().id.hash(state);
            }
        }
    )*};
}
impl_by_actor!(ActorRef, WeakRef);

scoped_tls::scoped_thread_local!(static CURRENT: Arc<Mailbox>);

/// Runs `code` with `mailbox` as the current actor.
#[inline]
pub(super) fn as_actor<R>(mailbox: &Arc<Mailbox>, code: impl FnOnce() -> R) -> R {
    CURRENT.set(mailbox, code)
}

impl Mailbox {
    /// The actor whose call or hook is running.
    pub(crate) fn current() -> Option<Arc<Self>> {
        // A call that may be run by its caller belongs to no pool, so it runs where it was sent.
        match Frame::current_task().filter(|task| task.state.load().has(INLINE)) {
            Some(call) => Self::of(&call).cloned(),
            None => CURRENT.is_set().then(|| CURRENT.with(Arc::clone)),
        }
    }
}

/// A reference to the actor whose call or hook is running, if it is an `A`.
///
/// A task that a call has spawned belongs to no actor, so it gets `None`.
pub fn myself<A: Actor>() -> Option<A::Ref> {
    let mailbox = Mailbox::current().filter(|mailbox| mailbox.is::<A>())?;
    let via = mailbox.settings().own_calls.clone();
    Some(ActorRef::with_via(Anchor::new(&mailbox), via).into())
}
