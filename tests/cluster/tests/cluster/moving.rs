//! Actors that go from a node that leaves to one that stays, with both in this process.

use std::sync::OnceLock;
use std::time::Duration;

use callboard::cluster::{Node, NodeOptions};
use callboard::{ActorOptions, TaskError};
use callboard_cluster_tests::{Cluster, SHORT_LEASE, eventually};
use futures::FutureExt;
use serde::Deserialize;

use crate::{mortal_cluster, one_lease};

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

fn options(cluster: &Cluster) -> NodeOptions {
    NodeOptions::new(cluster.urls(), "test").lease(SHORT_LEASE)
}

async fn builder_of_links(cluster: &Cluster) -> Node {
    options(cluster).builds(async |next| Ok::<_, String>(Link(next))).join().await.unwrap()
}

static LEAVER: OnceLock<Node> = OnceLock::new();

/// Arguments that make [`LEAVER`] leave as it reads them, which is before it owns their actor.
#[derive(Clone, Deserialize)]
#[serde(from = "()")]
struct Farewell;

impl From<()> for Farewell {
    fn from((): ()) -> Self {
        LEAVER.get().unwrap().leave(Duration::ZERO).now_or_never();
        Self
    }
}

tests! {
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

        let _second = builder_of_links(&cluster).await;
        first.leave(Duration::from_mins(1)).await;
        assert_eq!(head.length().await.unwrap().unwrap(), 2);
    }

    async fn an_actor_that_a_node_takes_as_it_leaves_moves_without_using_a_restart() {
        let cluster = mortal_cluster(&[]).await;
        let first = options(&cluster).builds(async |Farewell| Ok::<_, String>(Link(None)));
        LEAVER.set(first.join().await.unwrap()).unwrap();
        let link = cluster.node.spawn::<Link>(&ActorOptions::new().max_restarts(1), ()).await.unwrap();
        eventually(async || LEAVER.get().unwrap().list_nodes().await.err()).await;

        let second = builder_of_links(&cluster).await;
        assert_eq!(link.length().await.unwrap().unwrap(), 1);
        // Only an actor that still has its restart moves again.
        let _third = builder_of_links(&cluster).await;
        second.leave(Duration::from_mins(1)).await;
        assert_eq!(link.length().await.unwrap().unwrap(), 1);
    }
}
