//! Pools: one reference, several states.

mod dispatcher;
mod members;

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use self::dispatcher::{Dispatcher, Signal};
pub(super) use self::dispatcher::{is_held_anyway, pass_on_restart};
pub(super) use self::members::Members;
use super::reference::{CallOptions, StrongRef};
use super::spawn::{Opened, Origin, erase};
use super::{Actor, ActorOptions, ActorRef, SpawnError};
use crate::util::{BoxError, lock};

/// The most members that a pool may have. Placing a call may look at each.
const LARGEST: usize = 1 << 16;

/// Several actors of one type, called as one. [`ActorOptions::spawn_pool`] makes it.
///
/// It derefs to the actor's own reference type. A call made through that goes to a member that can
/// start it at once, an idle one if there is any, and otherwise waits in the pool. Such calls start
/// in order, but on different states. Cancel, deadlines and `reserve` work as on one actor, and
/// `stop`, `kill`, `restart`, `ready` and `join` cover every member. A member that ends is replaced.
/// The pool fails only if none of its members can start.
///
/// ```
/// # use std::convert::Infallible;
/// struct Tally(u64);
///
/// #[callboard::actor]
/// impl Tally {
///     fn add(&mut self, by: u64) -> u64 { self.0 += by; self.0 }
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let pool = callboard::ActorOptions::new().spawn_pool(4, || async { Ok::<_, Infallible>(Tally(0)) })?;
/// pool.add(1).await?;                 // Whichever member is free.
/// pool.by_key("alice").add(2).await?; // Always the same member.
///
/// let mut sum = 0;
/// for total in pool.broadcast(|member| member.add(0)) {
///     sum += total.await?;
/// }
/// assert_eq!(sum, 3);
/// # Ok(()) }
/// ```
#[must_use = "a pool stops when its last reference is dropped"]
pub struct Pool<A: Actor> {
    any: A::Ref,
    members: Arc<Members>,
}

impl<A: Actor> Pool<A> {
    /// The member for `key`. Calls with equal keys run in order, and ahead of calls that wait in
    /// the pool. When a member ends, its keys pass to its successor, which starts only
    /// then. So ask for each call, and do not keep the answer.
    ///
    /// If the pool takes no more calls, this is the pool's own reference, whose calls say why.
    pub fn by_key<K: Hash + ?Sized>(&self, key: &K) -> A::Ref {
        if !self.is_open() {
            return self.any.clone();
        }
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        #[expect(clippy::cast_possible_truncation, reason = "any bits of a hash will do")]
        self.member(hasher.finish() as usize % self.members.size())
    }

    /// Hands `f` each member, and collects what it returns.
    ///
    /// If the pool takes no more calls, `f` gets the pool's own reference once, so that a call
    /// reports the failure.
    pub fn broadcast<T>(&self, f: impl FnMut(&A::Ref) -> T) -> Vec<T> {
        let members = if self.is_open() { self.members() } else { vec![self.any.clone()] };
        members.iter().map(f).collect()
    }

    /// The members that it has now.
    pub fn members(&self) -> Vec<A::Ref> {
        (0..self.members.size()).map(|seat| self.member(seat)).collect()
    }

    fn member(&self, seat: usize) -> A::Ref {
        // Otherwise a call that follows `restart` could get to the old state before the dispatcher.
        pass_on_restart(self.any.mailbox());
        let (member, is_stopping) = self.members.seated_in(self.any.mailbox(), seat);
        ActorRef::new(StrongRef::new(&member), is_stopping.then(CallOptions::passing_stop)).into()
    }

    fn is_open(&self) -> bool {
        self.any.mailbox().lock().life.is_open()
    }
}

impl<A: Actor> Deref for Pool<A> {
    type Target = A::Ref;

    fn deref(&self) -> &A::Ref {
        &self.any
    }
}

impl<A: Actor> Clone for Pool<A> {
    fn clone(&self) -> Self {
        Self { any: self.any.clone(), members: self.members.clone() }
    }
}

impl<A: Actor> fmt::Debug for Pool<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pool").field("any", &self.any).field("members", &self.members).finish()
    }
}

impl ActorOptions {
    /// Starts a [`Pool`] of `size` actors, each built by `factory`.
    ///
    /// The name is the pool's. Limits, resources and restarts are each member's, and
    /// `max_pending_calls` bounds the pool's own queue as well.
    ///
    /// # Errors
    ///
    /// If `size` is 0 or above 65,536, and as for [`spawn`](Self::spawn).
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn spawn_pool<A, E, Fut>(
        &self,
        size: usize,
        factory: impl FnOnce() -> Fut + Clone + Send + 'static,
    ) -> Result<Pool<A>, SpawnError>
    where
        A: Actor,
        E: Into<BoxError>,
        Fut: Future<Output = Result<A, E>> + Send + 'static,
    {
        self.open_pool(size, false, factory)
    }

    #[track_caller]
    pub(super) fn open_pool<A, E, Fut>(
        &self,
        size: usize,
        supervised: bool,
        factory: impl FnOnce() -> Fut + Clone + Send + 'static,
    ) -> Result<Pool<A>, SpawnError>
    where
        A: Actor,
        E: Into<BoxError>,
        Fut: Future<Output = Result<A, E>> + Send + 'static,
    {
        if !(1..=LARGEST).contains(&size) {
            return Err(SpawnError::InvalidLimit {
                setting: "the pool's size".into(),
                limit: size,
                max: LARGEST,
            });
        }
        let (signal, members) = (Arc::new(Signal::default()), Arc::new(Members::default()));
        let mut options = self.clone();
        options.settings.listener = Some(signal.clone());
        let mut own = options.clone().inline(false).max_restarts(0);
        own.settings.resources.clear();
        (own.settings.has_no_state, own.settings.members) = (true, Some(members.clone()));

        // First, so that a taken name starts no member.
        let Opened { lifecycle, actor, predecessor } =
            own.open::<A>(Origin::Elsewhere { supervised })?;
        let settings = &mut options.settings;
        (settings.name, settings.keep_alive, settings.declared_age) = (None, false, None);
        settings.pool = Some(actor.id());
        // Cloned only inside a start, where a panic is caught.
        let factory = Arc::new(Mutex::new(factory));
        let factory = move || lock(&factory).clone();
        let factory = Box::new(move || {
            let factory = factory.clone();
            erase(move || factory()())
        });
        members.fill(&actor, size, options, factory, predecessor.as_ref());
        Dispatcher::spawn(lifecycle.expect("a pool has no state"), members.clone(), signal);
        Ok(Pool { any: ActorRef::new(actor, None).into(), members })
    }
}
