//! A node that leaves in good order.

use std::time::Duration;

use callboard::TaskErrorKind::{BadMessage, Cancelled, Shutdown};
use callboard::cluster::ClusterErrorKind;
use callboard::{ActorOptions, Cancel, ExitReason, System, cancel_with};
use callboard_cluster_tests::{Board, Cluster, Worker, eventually};
use futures::FutureExt;

use crate::{assert_says, cluster, failure, is_in_memory, mortal_cluster, one_lease, until_sent};

/// In memory, a shutdown would be that of every node.
fn ways_to_leave(grace: u32) -> impl Iterator<Item = String> {
    let ways = ["leave", "shutdown"].into_iter().take(if is_in_memory() { 1 } else { 2 });
    ways.map(move |way| format!("{way} {grace}"))
}

async fn until_one_leaves(cluster: &Cluster) {
    eventually(async || {
        cluster.node.list_nodes().await.unwrap().iter().find(|node| node.leaving).map(drop)
    })
    .await;
}

tests! {
    async fn an_idle_actor_is_handed_over_while_a_busy_one_has_its_grace() {
        let mut cluster = cluster(&["a"]).await;
        let movable = ActorOptions::new().max_restarts(1);
        let (idle, busy) = (cluster.worker(&movable).await, cluster.worker(&movable).await);
        let call = busy.stand("call".into());
        cluster.board.until("call").await;
        idle.ready().await.unwrap();
        cluster.add("b").await;
        cluster.process("a").tell("leave 36000000");
        until_one_leaves(&cluster).await;
        assert_eq!(idle.home().await.unwrap(), "b");
        cluster.board.note("go").await;
        assert_eq!((call.await.unwrap(), busy.home().await.unwrap()), ("a".into(), "b".into()));
    }

    async fn a_stop_that_meets_a_draining_node_holds_though_its_giver_leaves() {
        let mut cluster = mortal_cluster(&["a"]).await;
        let worker = cluster.worker(&ActorOptions::new().name("worker").keep_alive().max_restarts(1)).await;
        let call = worker.stand("call".into());
        cluster.board.until("call").await;
        cluster.add("b").await;
        let giver = cluster.options().join().await.unwrap();
        let theirs = giver.get_actor::<Worker>("worker").await.unwrap();
        cluster.process("a").tell("leave 60000");
        until_one_leaves(&cluster).await;
        theirs.stop();
        giver.leave(Duration::ZERO).await;
        cluster.board.note("go").await;
        assert_eq!((call.await.unwrap(), worker.join().await), ("a".into(), ExitReason::Stopped));
    }

    async fn accepted_calls_finish_and_later_ones_follow_the_actor_to_another_node() {
        for command in ways_to_leave(60_000) {
            let mut cluster = cluster(&["a", "b"]).await;
            let worker = cluster.worker(&ActorOptions::new().max_restarts(1)).await;
            let home = worker.home().await.unwrap();
            let (running, queued) = (worker.stand("call".into()), worker.add(5));
            cluster.board.until("call").await;
            until_sent(&cluster, queued.id(), &home).await;
            cluster.process(&home).tell(&command);
            until_one_leaves(&cluster).await;
            let later: Vec<_> = (0..100).map(|_| worker.add(1)).collect();
            cluster.board.note("go").await;

            assert_eq!((running.await.unwrap(), queued.await.unwrap()), (home.clone(), 5));
            for (call, total) in later.into_iter().zip(1..) {
                assert_eq!(call.await.unwrap(), total);
            }
            assert_ne!(worker.home().await.unwrap(), home);
            cluster.process(&home).done().await;
            cluster.until_listed(&home, false).await;
            // The move used no restart.
            drop(worker.crash());
            assert_eq!(worker.add(1).await.unwrap(), 1);
        }
    }

    async fn a_call_that_outlasts_the_grace_is_cut_short_and_its_actor_ends() {
        let mut cluster = cluster(&["a"]).await;
        let worker = cluster.worker_on("a").await;
        let (running, queued) = (worker.stand("call".into()), worker.add(1));
        cluster.board.until("call").await;
        cluster.command("a", "leave 500").await;
        let error = running.await.unwrap_err();
        assert_eq!((error.kind(), error.started()), (Shutdown, true));
        assert_says(error, "node \"a\" is leaving");
        assert_eq!(failure(queued.await), (Shutdown, false));
        assert_eq!(worker.join().await, ExitReason::Shutdown);
    }

    async fn retry_calls_and_queued_ones_that_outlast_the_grace_follow_the_actor() {
        for command in ways_to_leave(2000) {
            let mut cluster = cluster(&["a", "b"]).await;
            let options = ActorOptions::new().max_restarts(1).max_task_retries(1);
            let worker = cluster.worker(&options).await;
            let home = worker.home().await.unwrap();
            let (running, queued) = (worker.stand_again("call".into()), worker.add(1));
            cluster.board.until("call").await;
            cluster.command(&home, &command).await;
            cluster.board.note("go").await;
            assert_ne!(running.await.unwrap(), home);
            assert_eq!(queued.await.unwrap(), 1);
        }
    }

    async fn calls_that_are_cut_short_in_their_queue_keep_their_order() {
        let mut cluster = cluster(&["a", "b"]).await;
        let worker = cluster.worker(&ActorOptions::new().max_restarts(1)).await;
        let home = worker.home().await.unwrap();
        let _holder = worker.stand("call".into());
        let mut calls = Vec::new();
        for _ in 0..10 {
            calls.extend((0..100).map(|_| worker.add(1)));
            // Between two batches, the node's engine may change its thread.
            until_sent(&cluster, calls.last().unwrap().id(), &home).await;
        }
        cluster.command(&home, "leave 0").await;
        for (call, total) in calls.into_iter().zip(1..) {
            assert_eq!(call.await.unwrap(), total);
        }
    }

    async fn a_shorter_grace_or_a_shutdown_cuts_an_endless_one_short() {
        let cluster = cluster(&[]).await;
        let other = cluster.options().join().await.unwrap();
        let mut held = Vec::new();
        for node in [&cluster.node, &other] {
            held.push(node.communicator(node.name(), 0, 1).await.unwrap());
            assert!(node.leave(Duration::MAX).now_or_never().is_none());
        }
        other.leave(Duration::ZERO).await;
        System::current().shutdown(Duration::MAX).await;
        assert_eq!(cluster.node.list_nodes().await.unwrap_err().kind(), ClusterErrorKind::Shutdown);
    }

    async fn a_cancel_whose_reason_reads_like_the_nodes_own_is_not_retried() {
        let mut cluster = cluster(&["a"]).await;
        let worker = cluster.worker(&ActorOptions::new().max_restarts(1).max_task_retries(1)).await;
        let reasons = ["the system is shutting down", "node \"a\" is leaving the cluster"];
        let calls = reasons.map(|reason| worker.stand_again(reason.into()));
        for reason in reasons {
            cluster.board.until(reason).await;
        }
        cluster.process("a").tell("leave 120000");
        until_one_leaves(&cluster).await;
        for (reason, call) in reasons.into_iter().zip(calls) {
            // Not through the handle, so that only the actor's node knows of the cancel.
            cancel_with(&cluster.board.started(reason).await, Cancel::new().reason(reason)).unwrap();
            assert_eq!(failure(call.await), (Cancelled, true));
        }
    }

    async fn a_call_that_is_cancelled_before_or_after_being_cut_short_is_not_retried() {
        let mut cluster = cluster(&["a", "b"]).await;
        let worker = cluster.worker(&ActorOptions::new().max_restarts(1).max_task_retries(1)).await;
        let home = worker.home().await.unwrap();
        let calls = [worker.call_off_first("call".into()), worker.call_off_second("call".into())];
        cluster.board.wait_for("call".into(), 2).await.unwrap();
        cluster.command(&home, "leave 2000").await;
        cluster.board.note("go").await;
        for call in calls {
            assert!(call.await.unwrap_err().started());
        }
        assert_ne!(worker.home().await.unwrap(), home);
        assert_eq!(cluster.board.seen("call").await, 2);
    }

    async fn a_result_that_cannot_be_sent_fails_only_its_call_during_a_drain() {
        let mut cluster = cluster(&["a"]).await;
        let worker = cluster.worker_on("a").await;
        let _holder = (worker.stand("call".into()), worker.add(1));
        let (too_deep, last) = (worker.nest(1000), worker.add(1));
        until_sent(&cluster, last.id(), "a").await;
        cluster.process("a").tell("leave 120000");
        until_one_leaves(&cluster).await;
        cluster.board.note("go").await;
        assert_eq!(failure(too_deep.await), (BadMessage, true));
        assert_eq!(last.await.unwrap(), 2);
        assert_eq!(worker.join().await, ExitReason::Shutdown);
    }

    async fn a_call_on_a_draining_node_finds_that_nodes_actors() {
        let mut cluster = cluster(&["a"]).await;
        let worker = cluster.worker(&ActorOptions::new().name("worker")).await;
        let call = worker.look_up("worker".into());
        cluster.board.until("looking").await;
        cluster.process("a").tell("leave 120000");
        until_one_leaves(&cluster).await;
        cluster.board.note("go").await;
        assert_eq!(call.await.unwrap(), worker);
    }

    async fn a_kill_just_before_leaving_arrives() {
        let cluster = cluster(&["a"]).await;
        let other = cluster.options().join().await.unwrap();
        let options = ActorOptions::new().name("doomed").keep_alive();
        other.spawn::<Worker>(&options, &cluster.board).await.unwrap().kill();
        other.leave(Duration::from_mins(1)).await;
        let found = cluster.node.get_actor::<Worker>("doomed").await;
        assert_eq!(found.unwrap_err().kind(), ClusterErrorKind::NotFound);
    }

    async fn a_node_that_leaves_lets_go_of_the_actors_that_it_referred_to() {
        let cluster = cluster(&["a"]).await;
        let worker = cluster.worker_on("a").await;
        let other = cluster.options().join().await.unwrap();
        let options = ActorOptions::new().name("theirs");
        let theirs = other.spawn::<Worker>(&options, &cluster.board).await.unwrap();
        let call = theirs.add(1);
        other.leave(Duration::from_mins(1)).await;

        assert_eq!(call.await.unwrap(), 1);
        assert_eq!(failure(theirs.add(1).await), (Shutdown, false));
        assert_eq!(other.list_nodes().await.unwrap_err().kind(), ClusterErrorKind::Shutdown);
        let found = cluster.node.get_actor::<Worker>("theirs").await;
        assert_eq!(found.unwrap_err().kind(), ClusterErrorKind::NotFound);
        assert_eq!(worker.add(1).await.unwrap(), 1);
    }
}

nats_tests! {
    async fn shutdown_waits_for_calls_to_other_nodes_and_abandons_nothing() {
        let cluster = cluster(&["a"]).await;
        let call = cluster.worker_on("a").await.add(1);
        let report = System::current().shutdown(Duration::from_mins(2)).await;
        assert_eq!(report, callboard::ShutdownReport::default());
        assert_eq!(call.await.unwrap(), 1);
        assert_eq!(cluster.node.list_nodes().await.unwrap_err().kind(), ClusterErrorKind::Shutdown);
    }
}

// It only waits for leases to pass.
memory_tests! {
    async fn an_actor_that_only_a_spawns_arguments_refer_to_outlasts_a_move_and_a_long_wait() {
        let mut cluster = mortal_cluster(&["a", "b"]).await;
        let board = callboard::spawn(Board::default());
        let options = ActorOptions::new().max_restarts(1).resource("gpu", 1);
        cluster.command("a", "resource gpu").await;
        let worker = cluster.node.spawn::<Worker>(&options, board).await.unwrap();
        worker.ready().await.unwrap();
        one_lease(&cluster, "b").await;
        cluster.command("a", "leave 60000").await;
        one_lease(&cluster, "b").await;
        one_lease(&cluster, "b").await;
        cluster.command("b", "resource gpu").await;
        worker.note("the board is alive".into()).await.unwrap();
    }
}
