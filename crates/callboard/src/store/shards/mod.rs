//! A store that the nodes of a cluster share.
//!
//! Each shard of keys is one of the cluster's actors, a [`Shard`], which claims the shard's epoch as it
//! starts. So the cluster's placement, leases and handovers apply to shards, and a key costs NATS
//! nothing. A call is [forwarded](forward) to its key's shard, which makes it on that node.

mod forward;
mod shard;

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use callboard_cluster::{ClusterError, ClusterErrorKind, Node, NodeOptions};
use callboard_core::{ActorOptions, WeakRef};
use futures_util::future::join_all;

use self::shard::{Shard, ShardRef};
use super::format::SHARDS;
use super::shared::Shared;
use super::{Result, Store, StoreError, StoreErrorKind, lock};

/// How often a node looks whether others have come or gone.
const LOOK: Duration = Duration::from_secs(2);

pub(super) struct Shards {
    node: Node,
    /// The references to the shards, wherever they are.
    known: [tokio::sync::Mutex<Option<ShardRef>>; SHARDS],
}

/// The shards that have started on this node.
type Here = Arc<Mutex<Vec<Arc<Hosted>>>>;

struct Hosted {
    number: usize,
    shard: WeakRef<Shard>,
    /// Each stream that it serves holds a clone.
    streams: Arc<()>,
}

impl Store {
    /// Joins a cluster as [`NodeOptions::join`] does, and shares the keys out among the nodes that have
    /// joined in this way. They must all have the same database, and a node has one such store.
    ///
    /// Call it before [`actors`](Self::actors), and then call that for every stored type on every node.
    /// To hand this node's keys over without a failed call, have it [leave](Node::leave).
    ///
    /// # Errors
    ///
    /// If the store is an embedded one or has been used, or the node cannot join.
    pub async fn join(&self, options: NodeOptions) -> Result<Node> {
        let (store, here) = (self.shared().clone(), Here::default());
        if store.backend.is_exclusive() {
            return Err(StoreError::invalid("nodes cannot share an embedded store: use Postgres"));
        }
        if store.is_in_cluster() || !store.all_kinds().is_empty() {
            return Err(StoreError::invalid(
                "a store joins a cluster once, before any call of `actors`",
            ));
        }
        store.ownership.share();
        let (own, hosted) = (store.clone(), here.clone());
        let options = options
            .builds(async move |number| Ok::<_, Infallible>(Shard::new(number, own, hosted)));
        let node = options.join().await.map_err(|error| unavailable(&error))?;
        let shards =
            Arc::new(Shards { node: node.clone(), known: std::array::from_fn(|_| None.into()) });
        *lock(&store.shards) = Some(shards.clone());
        tokio::spawn(async move {
            store.closing.run_until_cancelled(shards.balance(&here)).await;
            // A node with no store must not keep shards.
            store.closed.cancelled().await;
            shards.node.leave(Duration::ZERO).await;
        });
        Ok(node)
    }
}

fn unavailable(error: &ClusterError) -> StoreError {
    let is_over = error.kind() == ClusterErrorKind::Shutdown;
    StoreError::new(
        if is_over { StoreErrorKind::Closed } else { StoreErrorKind::Unavailable },
        error,
    )
}

impl Shards {
    fn of(store: &Shared) -> Result<Arc<Self>> {
        lock(&store.shards).clone().ok_or_else(StoreError::closed)
    }

    /// The shard with this number, which is spawned if there is none. `ended` is one that has refused a call.
    async fn get(&self, number: usize, ended: Option<&ShardRef>) -> Result<ShardRef> {
        let mut known = self.known[number].lock().await;
        known.take_if(|known| Some(&*known) == ended);
        if let Some(known) = &*known {
            return Ok(known.clone());
        }
        let options = ActorOptions::new()
            .name(format!("callboard.shard.{number}"))
            .keep_alive()
            .max_restarts(u32::MAX);
        let shard = self.node.get_or_spawn::<Shard>(&options, number).await;
        Ok(known.insert(shard.map_err(|error| unavailable(&error))?).clone())
    }

    /// Whenever the nodes have changed, sees that every shard exists, so that its timers run, and gives up
    /// those beyond this node's share. It tries that only a few times, since the cluster may put them back.
    async fn balance(&self, here: &Here) {
        let (mut last, mut tries) = (Vec::new(), 0_u32);
        loop {
            match self.node.list_nodes().await {
                Ok(mut nodes) => {
                    nodes.retain(|node| {
                        !node.leaving && node.builds.iter().any(|it| it == shard::NAME)
                    });
                    let names: Vec<_> = nodes.into_iter().map(|node| node.name).collect();
                    tries = if names == last { tries.saturating_add(1) } else { 0 };
                    last = names;
                }
                Err(error) if error.kind() == ClusterErrorKind::Shutdown => return,
                Err(_) => {}
            }
            if tries < 5 && last.iter().any(|name| name == self.node.name()) {
                let share = SHARDS.div_ceil(last.len());
                let moved =
                    join_all(surplus(here, share).into_iter().map(async |(number, shard)| {
                        let ended = shard.join();
                        shard.stop();
                        ended.await;
                        self.renew(number).await
                    }));
                let moved = moved.await.into_iter().all(|renewed| renewed.is_ok());
                let found = if tries == 0 {
                    join_all((0..SHARDS).map(|it| self.renew(it))).await
                } else {
                    Vec::new()
                };
                if !moved || found.iter().any(Result::is_err) {
                    last.clear();
                }
            }
            tokio::time::sleep(LOOK).await;
        }
    }

    async fn renew(&self, number: usize) -> Result<ShardRef> {
        let known = self.known[number].lock().await.clone();
        self.get(number, known.as_ref()).await
    }
}

/// The shards to give up. One that serves a stream stays, since its other keys would wait for that.
fn surplus(here: &Here, share: usize) -> Vec<(usize, ShardRef)> {
    let hosted = lock(here).clone();
    let count = hosted.len().saturating_sub(share);
    let calm = hosted.iter().filter(|it| Arc::strong_count(&it.streams) == 1);
    calm.filter_map(|it| Some((it.number, it.shard.upgrade()?))).take(count).collect()
}
