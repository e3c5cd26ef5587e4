//! Pools whose members are spread over nodes.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use callboard_core::__private::remote::load_of;
use callboard_core::{ActorOptions, ExitReason, RestartError, TaskError};
use futures_util::future::{join_all, try_join_all};
use serde::Serialize;

use super::Node;
use super::directory::{Clash, Spawn};
use crate::engine::RemoteActor;
use crate::types::{ClusterError, Result};

/// The most members that a pool may have. Each call looks at them all.
const LARGEST: usize = 1024;

impl Node {
    /// Spawns a [`Pool`] of `size` actors, each as [`spawn`](Self::spawn) would.
    ///
    /// # Errors
    ///
    /// As `spawn`, and if `size` is not 1 to 1,024, or `options` has a name or `keep_alive`.
    pub async fn spawn_pool<A: RemoteActor>(
        &self,
        size: usize,
        options: &ActorOptions,
        arguments: impl Serialize,
    ) -> Result<Pool<A>> {
        let spawn = Spawn::new::<A>(&self.0, options, arguments, None)?;
        if !(1..=LARGEST).contains(&size) {
            let message =
                format!("a pool across nodes must have 1 to {LARGEST} members, not {size}");
            return Err(ClusterError::invalid(message));
        }
        if spawn.can_be_found() {
            return Err(ClusterError::invalid(
                "only its spawner knows a pool across nodes, so it takes no name and no `keep_alive`",
            ));
        }
        let members = (0..size).map(|_| self.0.spawn::<A>(spawn.pool_member(&self.0), Clash::Fail));
        Ok(Pool { members: try_join_all(members).await?.into(), turn: Arc::default() })
    }
}

/// Actors of one type on any nodes, called as one. [`Node::spawn_pool`] makes it.
///
/// It derefs to the running member that has the fewest of this node's calls, so `pool.method()` goes
/// there. A member whose node is lost starts again on another, however often that happens. One that
/// crashes follows `max_restarts`, and once it has ended, only its keys still lead to it.
///
/// ```
/// use callboard::ActorOptions;
/// use callboard::cluster::{Network, NodeOptions};
///
/// struct Squarer;
///
/// #[callboard::actor(remote)]
/// impl Squarer {
///     fn square(&self, number: u64) -> u64 { number * number }
/// }
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let options = NodeOptions::in_memory(&Network::new(1));
/// let options = options.builds(async |()| Ok::<_, String>(Squarer));
/// let (node, _other) = (options.clone().join().await?, options.join().await?);
/// let pool = node.spawn_pool::<Squarer>(4, &ActorOptions::new(), ()).await?;
/// assert_eq!(pool.square(7).await?, 49);
/// # Ok(()) }
/// ```
#[must_use = "a pool stops when its last reference is dropped"]
pub struct Pool<A: RemoteActor> {
    members: Arc<[A::Ref]>,
    /// Where the search for a member begins, so that equals take turns.
    turn: Arc<AtomicUsize>,
}

impl<A: RemoteActor> Pool<A> {
    /// The member for `key`, which stays the same when that moves. Its calls run in order.
    pub fn by_key<K: Hash + ?Sized>(&self, key: &K) -> A::Ref {
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        #[expect(clippy::cast_possible_truncation, reason = "any bits of a hash will do")]
        self.members[hasher.finish() as usize % self.members.len()].clone()
    }

    /// Hands `f` each member, and collects what it returns.
    pub fn broadcast<T>(&self, f: impl FnMut(&A::Ref) -> T) -> Vec<T> {
        self.members.iter().map(f).collect()
    }

    /// Its members.
    pub fn members(&self) -> Vec<A::Ref> {
        self.members.to_vec()
    }

    /// Waits until every member has started.
    ///
    /// # Errors
    ///
    /// As for [one member](callboard_core::ActorRef::ready).
    pub async fn ready(&self) -> Result<(), TaskError> {
        try_join_all(self.broadcast(|member| member.ready())).await.map(drop)
    }

    /// [Stops](callboard_core::ActorRef::stop) every member.
    pub fn stop(&self) {
        self.broadcast(|member| member.stop());
    }

    /// [Kills](callboard_core::ActorRef::kill) every member.
    pub fn kill(&self) {
        self.broadcast(|member| member.kill());
    }

    /// [Restarts](callboard_core::ActorRef::restart) every member that has not ended.
    ///
    /// # Errors
    ///
    /// If one has.
    pub fn restart(&self) -> Result<(), RestartError> {
        self.broadcast(|member| member.restart()).into_iter().collect()
    }

    /// Waits until every member has ended, without keeping any alive, and says why each did.
    pub fn join(&self) -> impl Future<Output = Vec<ExitReason>> + Send + use<A> {
        join_all(self.broadcast(|member| member.join()))
    }
}

impl<A: RemoteActor> Deref for Pool<A> {
    type Target = A::Ref;

    fn deref(&self) -> &A::Ref {
        let (before, after) =
            self.members.split_at(self.turn.fetch_add(1, Relaxed) % self.members.len());
        let open = after.iter().chain(before).filter_map(|member| Some((load_of(member)?, member)));
        open.min_by_key(|(load, _)| *load).map_or(&after[0], |(_, member)| member)
    }
}

impl<A: RemoteActor> Clone for Pool<A> {
    fn clone(&self) -> Self {
        Self { members: self.members.clone(), turn: self.turn.clone() }
    }
}

impl<A: RemoteActor> fmt::Debug for Pool<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Pool").field(&self.members).finish()
    }
}
