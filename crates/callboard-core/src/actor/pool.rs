//! Pools: one reference, several states.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use tokio::sync::Notify;

use super::dispatcher::{Dispatcher, pass_on_restart};
use super::spawn::{Opened, Origin};
use super::{Actor, ActorOptions, ActorRef, Mailbox, SpawnError};
use crate::util::BoxError;

/// The most members that a pool may have. Placing a call may look at each.
const LARGEST: usize = 1 << 16;

/// Several actors of one type, called as one. [`ActorOptions::spawn_pool`] makes it.
///
/// It derefs to the actor's own reference type. A call made through that goes to a member that can
/// start it at once, an idle one if there is any, and otherwise waits in the pool. Such calls start
/// in order, but on different states. Cancel, deadlines and `reserve` work as on one actor, and
/// `stop`, `kill`, `restart`, `ready` and `join` cover every member. The pool serves for as long as
/// any member lives, and then ends for the same reason as the last.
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
    members: Arc<[A::Ref]>,
}

impl<A: Actor> Pool<A> {
    /// The member for `key`. Calls with equal keys run on it in order, and ahead of calls that wait
    /// in the pool. If it ends, or is told to, its keys pass to the next member at once, and no
    /// other key moves.
    ///
    /// If the pool takes no more calls, this is the pool's own reference, whose calls say why.
    pub fn by_key<K: Hash + ?Sized>(&self, key: &K) -> &A::Ref {
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        #[expect(clippy::cast_possible_truncation, reason = "any bits of a hash will do")]
        let first = hasher.finish() as usize % self.members.len();
        self.serving(first).next().unwrap_or(&self.any)
    }

    /// Hands `f` each member that takes calls, and collects what it returns.
    ///
    /// If none does, `f` gets the pool's own reference once, so that a call reports the failure.
    pub fn broadcast<T>(&self, f: impl FnMut(&A::Ref) -> T) -> Vec<T> {
        let mut serving = self.serving(0);
        let first = serving.next().unwrap_or(&self.any);
        std::iter::once(first).chain(serving).map(f).collect()
    }

    /// Every member, including any that has ended.
    pub fn members(&self) -> &[A::Ref] {
        // Otherwise a call that follows `restart` could get to the old state before the dispatcher.
        pass_on_restart(self.any.mailbox(), self.members.iter().map(|member| member.mailbox()));
        &self.members
    }

    /// The members that take calls, in a circle from `first`. A pool that refuses calls has none.
    fn serving(&self, first: usize) -> impl Iterator<Item = &A::Ref> {
        let is_open = |actor: &&A::Ref| actor.mailbox().lock().life.is_open();
        let (before, from) =
            if is_open(&&self.any) { self.members().split_at(first) } else { Default::default() };
        from.iter().chain(before).filter(is_open)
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

impl Mailbox {
    /// The members, if this is a pool's mailbox.
    pub(crate) fn members(&self) -> &[Arc<Self>] {
        self.settings().pool_members.as_deref().and_then(OnceLock::get).map_or(&[], Vec::as_slice)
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
        if !(1..=LARGEST).contains(&size) {
            return Err(SpawnError::InvalidLimit {
                setting: "the pool's size".into(),
                limit: size,
                max: LARGEST,
            });
        }
        let bell = Arc::new(Notify::new());
        let mut options = self.clone();
        options.settings.pool_bell = Some(bell.clone());
        let mut own = options.clone().inline(false);
        own.settings.resources.clear();
        let roster = own.settings.pool_members.insert(Arc::default()).clone();
        (options.settings.name, options.settings.keep_alive) = (None, false);

        // First, so that a taken name starts no member.
        let Opened { resident, anchor } = own.open::<A>(Origin::Elsewhere)?;
        let members: Arc<[A::Ref]> =
            (0..size).map(|_| options.spawn_with(factory.clone())).collect::<Result<_, _>>()?;
        roster.get_or_init(|| members.iter().map(|member| member.mailbox().clone()).collect());
        let anchors = members.iter().map(|member| member.anchor.clone()).collect();
        Dispatcher::spawn(resident, anchors, bell);
        Ok(Pool { any: ActorRef::new(anchor).into(), members })
    }
}
