//! Actors that go from a node that leaves to one that stays, with both in this process.

use std::sync::OnceLock;
use std::time::Duration;

use callboard::cluster::ClusterErrorKind::NotFound;
use callboard::cluster::Node;
use callboard::{ActorOptions, TaskError};
use callboard_cluster_tests::{Cluster, eventually};
use futures::FutureExt;
use serde::Deserialize;

use crate::{cluster, is_in_memory, mortal_cluster, one_lease};

struct Link(Option<LinkRef>);

#[callboard::actor(remote)]
impl Link {
    async fn length(&self) -> Result<usize, TaskError> {
        match &self.0 {
            Some(next) => Ok(next.length().await?? + 1),
            None => Ok(1),
        }
    }
}

/// Its stop hook never ends.
struct Stubborn;

#[callboard::actor(remote)]
impl Stubborn {
    #[on_stop]
    async fn linger(&mut self) {
        std::future::pending::<()>().await;
    }
}

async fn builder_of_links(cluster: &Cluster) -> Node {
    let options = cluster.options().builds(async |next| Ok::<_, String>(Link(next)));
    options.builds(async |()| Ok::<_, String>(Stubborn)).join().await.unwrap()
}

/// For each back end.
static LEAVERS: [OnceLock<Node>; 2] = [const { OnceLock::new() }; 2];

fn leaver() -> &'static OnceLock<Node> {
    &LEAVERS[usize::from(is_in_memory())]
}

/// Arguments that make [`leaver`] leave as it reads them, which is before it owns their actor.
#[derive(Clone, Deserialize)]
#[serde(from = "()")]
struct Farewell;

impl From<()> for Farewell {
    fn from((): ()) -> Self {
        leaver().get().unwrap().leave(Duration::ZERO).now_or_never();
        Self
    }
}

tests! {
    async fn an_actor_that_was_told_to_stop_does_not_move() {
        let cluster = cluster(&[]).await;
        let first = builder_of_links(&cluster).await;
        let kept = ActorOptions::new().name("kept").keep_alive().max_restarts(1);
        let actor = first.spawn::<Stubborn>(&kept, ()).await.unwrap();
        actor.ready().await.unwrap();
        actor.stop();
        eventually(async || cluster.node.get_actor::<Stubborn>("kept").await.err()).await;
        first.leave(Duration::ZERO).await;
        assert_eq!(cluster.node.get_actor::<Stubborn>("kept").await.unwrap_err().kind(), NotFound);
    }

    async fn a_kill_during_a_placement_arrives_though_its_node_leaves_with_no_grace() {
        let cluster = cluster(&[]).await;
        let _host = builder_of_links(&cluster).await;
        let kept = ActorOptions::new().name("doomed").keep_alive();
        for _ in 0..20 {
            let killer = cluster.options().join().await.unwrap();
            killer.spawn::<Link>(&kept, ()).await.unwrap().kill();
            killer.leave(Duration::ZERO).await;
            assert_eq!(cluster.node.get_actor::<Link>("doomed").await.unwrap_err().kind(), NotFound);
        }
    }

    async fn an_actor_that_a_node_takes_as_it_leaves_moves_without_using_a_restart() {
        let cluster = cluster(&[]).await;
        let first = cluster.options().builds(async |Farewell| Ok::<_, String>(Link(None)));
        leaver().set(first.join().await.unwrap()).unwrap();
        let link = cluster.node.spawn::<Link>(&ActorOptions::new().max_restarts(1), ()).await.unwrap();
        eventually(async || leaver().get().unwrap().list_nodes().await.err()).await;

        let second = builder_of_links(&cluster).await;
        assert_eq!(link.length().await.unwrap().unwrap(), 1);
        // Only an actor that still has its restart moves again.
        let _third = builder_of_links(&cluster).await;
        second.leave(Duration::from_mins(1)).await;
        assert_eq!(link.length().await.unwrap().unwrap(), 1);
    }
}

// These only wait for leases to pass.
memory_tests! {
    async fn an_actor_that_only_an_older_neighbours_arguments_refer_to_moves_with_it() {
        let cluster = mortal_cluster(&["a"]).await;
        let (first, movable) = (builder_of_links(&cluster).await, ActorOptions::new().max_restarts(1));
        let tail = cluster.node.spawn::<Link>(&movable.clone().resource("gpu", 1), ()).await.unwrap();
        let head = cluster.node.spawn::<Link>(&movable, tail).await.unwrap();
        head.ready().await.unwrap();
        first.add_resource("gpu", 1);
        assert_eq!(head.length().await.unwrap().unwrap(), 2);
        one_lease(&cluster, "a").await;
        one_lease(&cluster, "a").await;

        builder_of_links(&cluster).await.add_resource("gpu", 1);
        first.leave(Duration::from_mins(1)).await;
        assert_eq!(head.length().await.unwrap().unwrap(), 2);
    }

    async fn an_actor_that_has_been_given_up_keeps_its_arguments_while_its_node_lingers() {
        let cluster = mortal_cluster(&["a"]).await;
        let (first, second) = (builder_of_links(&cluster).await, builder_of_links(&cluster).await);
        let (plain, driver) = (ActorOptions::new(), &cluster.node);
        let stubborn = driver.spawn_on::<Stubborn>(first.name(), &plain, ()).await.unwrap();
        stubborn.ready().await.unwrap();
        let tail = driver.spawn_on::<Link>(second.name(), &plain, ()).await.unwrap();
        tail.ready().await.unwrap();
        // Its spawner leaves, so that no proxy looks for it. It is pinned so as to start there.
        let spawner = cluster.options().join().await.unwrap();
        let kept = plain.name("head").keep_alive().max_restarts(1);
        spawner.spawn_on::<Link>(first.name(), &kept, tail).await.unwrap().ready().await.unwrap();
        spawner.leave(Duration::from_mins(1)).await;

        first.leave(Duration::MAX).now_or_never();
        for _ in 0..3 {
            one_lease(&cluster, "a").await;
        }
        first.leave(Duration::ZERO).await;
        let heir = cluster.options().name(first.name());
        let _heir = heir.builds(async |next| Ok::<_, String>(Link(next))).join().await.unwrap();
        let head = driver.get_actor::<Link>("head").await.unwrap();
        assert_eq!(head.length().await.unwrap().unwrap(), 2);
    }
}
