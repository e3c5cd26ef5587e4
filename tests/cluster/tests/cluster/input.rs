//! Values and messages that are large, wrong or malformed.

use callboard::TaskErrorKind::BadMessage;
use callboard::cluster::{ClusterErrorKind, NodeOptions};
use callboard::{ActorOptions, ExitReason};
use callboard_cluster_tests::{Board, Nest, Server, Worker};
use futures::StreamExt;

use crate::{assert_says, cluster, failure};

/// Another version of the nodes' `Worker`.
mod newer {
    pub(super) struct Worker;

    #[callboard::actor(remote, name = "Worker")]
    #[allow(clippy::unused_self, clippy::needless_pass_by_value)]
    impl Worker {
        pub(super) fn add(&mut self, _by: String) {}

        pub(super) fn echo(&self, _text: String, _loud: bool) {}

        pub(super) fn home(&self) -> u64 {
            0
        }

        pub(super) fn novelty(&self) {}

        pub(super) fn repeat(&self, text: String, times: usize, joint: Option<char>) -> String {
            vec![text; times].join(&String::from_iter(joint))
        }
    }
}

tests! {
    async fn a_value_larger_than_the_servers_limit_arrives_whole() {
        let cluster = cluster(&["a"]).await;
        let worker = cluster.worker_on("a").await;
        let text: String = (0..1_000_000).flat_map(|n: u32| n.to_string().into_bytes()).map(char::from).collect();
        assert!(text.len() > 5 << 20);
        let (large, small) = (worker.echo(text.clone()), worker.echo("small".into()));
        assert!(large.await.unwrap() == text);
        assert_eq!(small.await.unwrap(), "small");
    }

    async fn a_value_past_the_limit_fails_only_its_call() {
        let cluster = cluster(&["a"]).await;
        let worker = cluster.worker_on("a").await;
        let call = worker.echo("x".repeat(64 << 20));
        assert_eq!(call.state(), callboard::TaskState::Failed);
        let error = call.await.unwrap_err();
        assert_eq!((error.kind(), error.started()), (BadMessage, false));
        assert_says(error, "its arguments cannot be sent: the limit is 64 MiB");

        let error = worker.repeat("x".into(), 64 << 20).await.unwrap_err();
        assert_eq!((error.kind(), error.started()), (BadMessage, true));
        assert_says(error, "its result cannot be sent: the limit is 64 MiB");
        assert_eq!(worker.add(1).await.unwrap(), 1);

        let spawned = cluster.node.spawn::<Worker>(&ActorOptions::new(), "x".repeat(1 << 20)).await;
        let error = spawned.unwrap_err();
        assert_eq!(error.kind(), ClusterErrorKind::InvalidArgument);
        assert_says(error, "pass large values in a call");
    }

    async fn another_versions_calls_fail_with_the_cause() {
        let cluster = cluster(&["a"]).await;
        let worker = cluster.node.spawn::<newer::Worker>(&ActorOptions::new(), &cluster.board).await.unwrap();
        for (call, cause) in [
            (worker.novelty(), "node \"a\" knows no method \"Worker.novelty\""),
            (worker.add("one".into()), "expected u64"),
            (worker.echo("hello".into(), true), "more values than expected"),
        ] {
            let error = call.await.unwrap_err();
            assert_eq!((error.kind(), error.started()), (BadMessage, false));
            assert_says(error, cause);
        }
        let error = worker.home().await.unwrap_err();
        assert_eq!((error.kind(), error.started()), (BadMessage, true));
        assert_says(error, "its result cannot be read");
        assert_says(worker.repeat("ab".into(), 2, Some('-')).await.unwrap_err(), "more values than expected");
        assert_eq!(worker.repeat("ab".into(), 2, None).await.unwrap(), "abab");
    }

    async fn an_actor_goes_to_a_node_that_knows_all_its_spawners_methods() {
        let cluster = cluster(&["a", "b"]).await;
        let options = cluster.options().builds(async |()| Ok::<_, String>(newer::Worker));
        let upgraded = options.join().await.unwrap();
        for _ in 0..10 {
            let worker = upgraded.spawn::<newer::Worker>(&ActorOptions::new().keep_alive(), ()).await.unwrap();
            worker.novelty().await.unwrap();
        }
    }

    async fn an_older_caller_leaves_a_new_optional_argument_out() {
        let cluster = cluster(&[]).await;
        let options = cluster.options().builds(async |()| Ok::<_, String>(newer::Worker));
        let _upgraded = options.join().await.unwrap();
        let worker = cluster.node.spawn::<Worker>(&ActorOptions::new(), ()).await.unwrap();
        assert_eq!(worker.repeat("ab".into(), 2).await.unwrap(), "abab");
    }

    async fn another_versions_spawn_arguments_fail_the_start() {
        let cluster = cluster(&["a"]).await;
        let worker = cluster.node.spawn::<Worker>(&ActorOptions::new(), 7).await.unwrap();
        let reason = worker.join().await;
        assert!(matches!(reason, ExitReason::StartFailed(_)), "{reason}");
        assert_says(reason, "cannot read the spawn's arguments");
    }

    async fn a_deeply_nested_value_fails_its_call() {
        let cluster = cluster(&["a"]).await;
        let worker = cluster.worker_on("a").await;
        let nest = Nest::of_depth;
        for error in [worker.depth(nest(1_000_000)).await.unwrap_err(), worker.nest(1_000_000).await.unwrap_err()] {
            assert_says(error, "cannot be sent: the nesting is deeper than 256 levels");
        }
        let call = worker.depth(nest(500));
        call.ended().await;
        assert_says(call.await.unwrap_err(), "the nesting is deeper than 256 levels");
        assert_eq!(failure(worker.depth(nest(257)).await), (BadMessage, false));
        assert_eq!(worker.depth(nest(250)).await.unwrap(), 250);
    }
}

nats_tests! {
    async fn packets_fit_a_server_with_a_small_limit() {
        let server = Server::start_with("max_payload: 8192").await;
        let join = async |name| {
            let options = NodeOptions::new(server.url(), "test").name(name);
            options.builds(|()| async { Ok::<_, String>(Board::default()) }).join().await.unwrap()
        };
        let (_far, near) = (join("far").await, join("near").await);
        let board = near.spawn_on::<Board>("far", &ActorOptions::new(), ()).await.unwrap();
        let note = "x".repeat(100_000);
        board.note(&note).await;
        assert_eq!(board.seen(&note).await, 1);
    }

    async fn a_node_outlives_malformed_and_repeated_messages() {
        let cluster = cluster(&["a"]).await;
        let client = async_nats::connect(cluster.urls()).await.unwrap();
        let seen = client.subscribe("callboard.*.inbox.*").await.unwrap();
        let round_trip = async || drop(client.request("$JS.API.INFO", "".into()).await.unwrap());
        round_trip().await;
        let worker = cluster.worker_on("a").await;
        for total in 1..=10 {
            assert_eq!(worker.add(1).await.unwrap(), total);
        }

        let mut rng = fastrand::Rng::with_seed(1);
        for message in seen.take(20).collect::<Vec<_>>().await {
            let real = message.payload.to_vec();
            let noise: Vec<_> = std::iter::repeat_with(|| rng.u8(..)).take(100).collect();
            let (newer, stranger) = ([&[3], &real[1..]].concat(), [&[2], &noise[..8], &real[9..]].concat());
            for payload in [Vec::new(), real[..20].to_vec(), newer, stranger, noise, real] {
                client.publish(message.subject.clone(), payload.into()).await.unwrap();
            }
        }
        round_trip().await;
        assert_eq!(worker.add(1).await.unwrap(), 11);
    }
}
