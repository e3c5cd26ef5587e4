//! Nodes that are far from their server.

use std::time::Duration;

use callboard::ActorOptions;
use callboard::cluster::ClusterErrorKind::Unavailable;
use callboard::cluster::{Faults, Network, NodeOptions};
use callboard_cluster_tests::{Cluster, Server, Worker, WorkerRef, detour};

use crate::{assert_refused, mortal_cluster};

/// It takes several beats of a short lease to arrive.
const LARGE: usize = 24 << 20;

/// A worker that can move once, as a far node refers to it, and its home.
async fn far_worker(cluster: &Cluster) -> (WorkerRef, String) {
    let far = NodeOptions::new(detour(&cluster.servers[0]).await, "test");
    let far = far.lease(Duration::from_mins(2)).join().await.unwrap();
    let _near = cluster.worker(&ActorOptions::new().name("worker").max_restarts(1)).await;
    let worker = far.get_actor::<Worker>("worker").await.unwrap();
    let home = worker.home().await.unwrap();
    (worker, home)
}

nats_tests! {
    async fn a_leaving_node_uses_its_grace_to_deliver_a_large_result() {
        let mut cluster = mortal_cluster(&["a"]).await;
        let (worker, home) = far_worker(&cluster).await;
        let call = worker.repeat("x".into(), LARGE);
        drop(worker.note("it has returned".into()));
        cluster.board.until("it has returned").await;
        cluster.command(&home, "leave 60000").await;
        assert_eq!(call.await.unwrap().len(), LARGE);
    }

    async fn a_call_that_is_still_arriving_at_a_leaving_node_follows_the_actor() {
        let mut cluster = mortal_cluster(&["a", "b"]).await;
        let (worker, home) = far_worker(&cluster).await;
        let call = worker.echo("x".repeat(LARGE));
        cluster.command(&home, "leave 60000").await;
        assert_eq!(call.await.unwrap().len(), LARGE);
    }

    async fn a_lease_that_is_too_short_for_the_distance_is_named() {
        let server = Server::start(&["--jetstream"]).await;
        let options = NodeOptions::new(detour(&server).await, "test").lease(Duration::from_secs(1));
        assert_refused(options, Unavailable, "`NodeOptions::lease`").await;
    }
}

memory_tests! {
    async fn a_join_may_take_as_long_as_the_roster_does_to_read() {
        let network = Network::new(0);
        for _ in 0..110 {
            NodeOptions::in_memory(&network).join().await.unwrap().leave(Duration::ZERO).await;
        }
        // Together, their records take longer to read than any one read may.
        network.set_faults(Faults::new().delay(Duration::from_millis(200)));
        let node = NodeOptions::in_memory(&network).join().await.unwrap();
        assert_eq!(node.list_nodes().await.unwrap().len(), 1);
    }
}
