//! Nodes that die or freeze, and a server that restarts.

use std::fs::File;
use std::time::Duration;

use callboard::TaskErrorKind::{ActorDied, Cancelled, DeadlineExceeded};
use callboard::{ActorOptions, ExitReason, TaskOptions, TaskState, cancel};
use callboard_cluster_tests::{Worker, eventually};
use tokio::time::Instant;

use crate::{assert_says, cluster, end_of, failure, mortal_cluster};

tests! {
    async fn calls_to_a_dead_node_fail_with_its_name_and_the_actors_name_is_free() {
        let mut cluster = mortal_cluster(&["a", "b"]).await;
        let options = ActorOptions::new().name("worker");
        let worker = cluster.worker_on_with("a", &options).await;
        let call = worker.stand("call".into());
        cluster.board.until("call").await;
        cluster.process("a").kill();
        let killed = Instant::now();

        let error = call.await.unwrap_err();
        // Loose enough for a busy machine, and still less than the default lease allows.
        assert!(killed.elapsed() < 3 * cluster.lease);
        assert_eq!((error.kind(), error.started(), error.outcome_unknown()), (ActorDied, true, true));
        assert_says(error, "node \"a\" died");
        assert_says(worker.join().await, "node \"a\" died");
        assert_eq!(failure(worker.add(1).await), (ActorDied, false));
        assert_eq!(cluster.worker(&options).await.home().await.unwrap(), "b");
    }

    async fn an_actor_restarts_elsewhere_and_only_retry_calls_run_again() {
        let mut cluster = mortal_cluster(&["a", "b", "c"]).await;
        let worker = cluster.worker(&ActorOptions::new().max_restarts(1).max_task_retries(1)).await;
        let first = worker.home().await.unwrap();
        let (once, again) = (worker.stand("once".into()), worker.stand_again("again".into()));
        cluster.board.until("once").await;
        cluster.board.until("again").await;
        cluster.process(&first).kill();

        assert_eq!(failure(once.await), (ActorDied, true));
        cluster.board.wait_for("again".into(), 2).await.unwrap();
        cluster.board.note("go").await;
        let second = again.await.unwrap();
        assert_ne!(second, first);
        assert_eq!(cluster.board.seen("once").await, 1);
        let actors = cluster.node.list_actors().await.unwrap();
        assert_eq!(actors.iter().find(|it| it.type_name == "Worker").unwrap().restarts, 1);

        cluster.process(&second).kill();
        assert!(matches!(worker.join().await, ExitReason::Crashed(_)));
    }

    async fn an_actor_that_nobody_refers_to_is_restarted_too() {
        let mut cluster = mortal_cluster(&["a", "b"]).await;
        let spawner = cluster.options().join().await.unwrap();
        let options = ActorOptions::new().max_restarts(1).keep_alive();
        let home = spawner.spawn::<Worker>(&options, &cluster.board).await.unwrap().home().await.unwrap();
        spawner.leave(Duration::ZERO).await;
        cluster.process(&home).kill();
        eventually(async || {
            let nodes = cluster.node.list_nodes().await.unwrap();
            nodes.iter().find(|node| node.name != home && node.placed_actors == 1).map(drop)
        })
        .await;
    }

    async fn the_calls_that_a_dead_node_made_are_cancelled_unless_detached_or_shielded() {
        let mut cluster = mortal_cluster(&["a", "b"]).await;
        let (first, second) = (cluster.worker_on("a").await, cluster.worker_on("b").await);
        first.leave_behind(second.clone()).await.unwrap();
        let _caller = first.call_in_shield(second);
        let shielded = cluster.board.started("shielded").await;
        let child = cluster.board.started("child").await;
        let detached = cluster.board.started("detached").await;
        cluster.process("a").kill();
        assert_eq!(end_of(&child).await, TaskState::Cancelled);
        cluster.board.note("go").await;
        assert_eq!(end_of(&detached).await, TaskState::Finished);
        assert_eq!(end_of(&shielded).await, TaskState::Finished);
    }

    async fn nothing_that_has_a_choice_waits_for_a_silent_node_to_be_declared_dead() {
        let mut cluster = cluster(&["a"]).await;
        let named = ActorOptions::new().name("worker");
        let worker = cluster.worker(&named).await;
        let call = worker.stand("call".into());
        let body = cluster.board.started("call").await;
        cluster.process("a").set_frozen(true);
        let late = worker.with(TaskOptions::new().timeout(Duration::from_millis(50))).home();
        cancel(&call, true);
        assert_eq!(call.state(), TaskState::Cancelling);
        assert_eq!(cluster.node.get_or_spawn::<Worker>(&named, ()).await.unwrap(), worker);
        for (call, kind) in [(call, Cancelled), (late, DeadlineExceeded)] {
            let error = call.await.unwrap_err();
            assert_eq!((error.kind(), error.started(), error.outcome_unknown()), (kind, true, true));
        }
        // It had not been declared dead, and the cancel still arrives.
        cluster.process("a").set_frozen(false);
        assert_eq!(end_of(&body).await, TaskState::Cancelled);
    }

    async fn a_node_that_thaws_takes_none_of_the_calls_that_waited_for_it() {
        let mut cluster = mortal_cluster(&["a"]).await;
        let worker = cluster.worker_on_with("a", &ActorOptions::new().max_restarts(1)).await;
        assert_eq!(worker.add(5).await.unwrap(), 5);
        cluster.process("a").set_frozen(true);
        assert_eq!(failure(worker.note("ran".into()).await), (ActorDied, true));

        // It may run only on `a`, so it waits for that node's next life.
        let later = worker.add(1);
        cluster.process("a").set_frozen(false);
        assert_eq!(later.await.unwrap(), 1);
        assert_eq!(cluster.board.seen("ran").await, 0);
    }

    async fn a_node_that_thaws_starts_no_queued_call_and_its_reply_is_refused() {
        let mut cluster = mortal_cluster(&["a", "b"]).await;
        let dir = tempfile::tempdir().unwrap();
        let file = |note: &str, node: &str| dir.path().join(format!("{note} {node}"));
        let until = async |note, node| eventually(async || file(note, node).exists().then_some(())).await;
        let worker = cluster.worker(&ActorOptions::new().max_restarts(1)).await;
        let old = worker.home().await.unwrap();
        let new = if old == "a" { "b" } else { "a" };
        let (running, queued) = (worker.stand_on_disk(dir.path().into()), worker.create(file("queued", "ran")));
        until("entered", &old).await;
        eventually(async || {
            let actors = cluster.node.list_actors().await.unwrap();
            actors.iter().find(|it| it.type_name == "Worker" && it.pending_calls == 1).map(drop)
        })
        .await;

        cluster.process(&old).set_frozen(true);
        assert_eq!(failure(queued.await), (ActorDied, true));
        until("entered", new).await;
        File::create(file("go", &old)).unwrap();
        cluster.process(&old).set_frozen(false);
        until("left", &old).await;
        // An answer from its next life comes after whatever its last one could have said.
        let reborn = async || cluster.node.spawn_on::<Worker>(&old, &ActorOptions::new(), &cluster.board).await.ok();
        assert_eq!(eventually(reborn).await.home().await.unwrap(), old);
        assert!(!running.state().has_ended());
        assert!(!file("queued", "ran").exists());
        File::create(file("go", new)).unwrap();
        assert_eq!(running.await.unwrap(), new);
    }

    async fn a_node_that_thaws_drops_the_body_that_it_was_running() {
        let mut cluster = mortal_cluster(&["a"]).await;
        let dir = tempfile::tempdir().unwrap();
        let until = async |file| eventually(async || dir.path().join(file).exists().then_some(())).await;
        let running = cluster.worker_on("a").await.stand_on_disk(dir.path().into());
        until("entered a").await;
        cluster.process("a").set_frozen(true);
        assert_eq!(failure(running.await), (ActorDied, true));
        cluster.process("a").set_frozen(false);
        until("left a").await;
    }

    async fn calls_run_once_and_in_order_through_a_restart_of_the_server() {
        let mut cluster = cluster(&["a"]).await;
        let worker = cluster.worker_on("a").await;
        worker.ready().await.unwrap();
        let mut calls: Vec<_> = (0..2000).map(|_| worker.add(1)).collect();
        cluster.set_server_down(true).await;
        calls.extend((0..2000).map(|_| worker.add(1)));
        cluster.set_server_down(false).await;
        for (call, total) in calls.into_iter().zip(1..) {
            assert_eq!(call.await.unwrap(), total);
        }
    }

    async fn lost_nodes_and_crashes_each_have_their_own_count() {
        let mut cluster = mortal_cluster(&["a", "b"]).await;
        let worker = cluster.worker(&ActorOptions::new().max_restarts(1)).await;
        drop(worker.crash());
        let first = worker.home().await.unwrap();
        cluster.process(&first).kill();
        assert_ne!(eventually(async || worker.home().await.ok()).await, first);
        drop(worker.crash());
        assert_says(worker.join().await, "told to crash");
    }

    async fn retries_after_crashes_and_after_a_lost_node_share_one_count() {
        let mut cluster = mortal_cluster(&["a", "b"]).await;
        let worker = cluster.worker(&ActorOptions::new().max_restarts(9).max_task_retries(3)).await;
        let (first, call) = (worker.home().await.unwrap(), worker.stand_again("run".into()));
        for runs in 1..=4 {
            cluster.board.wait_for("run".into(), runs).await.unwrap();
            if runs == 3 { cluster.process(&first).kill() } else { worker.restart().unwrap() }
        }
        assert_says(call.await.unwrap_err(), "a restart was requested");
        assert_eq!(cluster.board.seen("run").await, 4);
    }
}
