//! Calls and references between nodes.

use std::time::Duration;

use callboard::TaskErrorKind::{ActorDied, MailboxFull, Panicked};
use callboard::{ActorOptions, CancellationToken, ExitReason, TaskOptions, Topic};
use callboard_cluster_tests::eventually;

use crate::{assert_says, cluster, failure, mortal_cluster};

tests! {
    async fn calls_run_on_the_other_node_once_each_and_in_order() {
        let cluster = cluster(&["a"]).await;
        let worker = cluster.worker_on("a").await;
        let calls: Vec<_> = (0..5000).map(|_| worker.add(1)).collect();
        for (call, total) in calls.into_iter().zip(1..) {
            assert_eq!(call.await.unwrap(), total);
        }
        assert_eq!(worker.home().await.unwrap(), "a");
        assert_eq!(cluster.node.node_of(&worker).unwrap(), "a");
    }

    async fn a_reference_that_comes_back_is_equal_to_the_one_that_was_sent() {
        let cluster = cluster(&["a"]).await;
        let worker = cluster.worker_on("a").await;
        assert_eq!(worker.myself().await.unwrap(), worker);
    }

    async fn a_reference_takes_its_options_along_or_is_not_sent() {
        let cluster = cluster(&["a"]).await;
        let (worker, hour) = (cluster.worker_on("a").await, Duration::from_hours(1));
        let hasty = worker.pass_back(worker.with(TaskOptions::new().timeout(hour))).await.unwrap();
        assert!(hasty.time_left().await.unwrap().is_some_and(|left| left > hour / 2));
        assert_eq!(worker.time_left().await.unwrap(), None);

        let bound = worker.with(TaskOptions::new().cancel_on(CancellationToken::new()));
        let error = worker.pass_back(bound).await.unwrap_err();
        assert!(!error.started());
        assert_says(error, "`cancel_on` token cannot leave its node");
    }

    async fn timers_subscriptions_and_watches_need_no_reference_beside_them() {
        let cluster = cluster(&["a"]).await;
        let (worker, target) = (cluster.worker(&ActorOptions::new().keep_alive()).await, cluster.worker_on("a").await);
        let topic = Topic::new();
        worker.call_every(Duration::from_millis(10), |it| it.note("tick".into()));
        topic.subscribe(&worker, callboard_cluster_tests::WorkerRef::note);
        worker.watch(&target, |it, _| it.note("watched".into()));
        drop(worker);
        cluster.board.wait_for("tick".into(), 3).await.unwrap();
        assert_eq!(topic.publish("message".to_owned()), 1);
        target.kill();
        cluster.board.until("message").await;
        cluster.board.until("watched").await;
    }

    async fn a_timer_keeps_no_remote_actor_alive() {
        let cluster = mortal_cluster(&["a"]).await;
        let worker = cluster.worker_on("a").await;
        worker.call_every(Duration::from_millis(100), |it| it.add(1));
        drop(worker.pass_back(worker.clone()).await.unwrap());
        let exit = worker.join();
        drop(worker);
        assert_eq!(exit.await, ExitReason::Stopped);
    }

    async fn an_ordinary_actor_of_another_node_lives_while_it_is_referred_to() {
        let cluster = mortal_cluster(&["a"]).await;
        let worker = cluster.worker_on("a").await;
        let (kept, dropped) = (worker.spawn_local().await.unwrap(), worker.spawn_local().await.unwrap());
        assert_eq!(dropped.add(7).await.unwrap(), 7);
        let exit = dropped.join();
        drop(dropped);
        assert_eq!(exit.await, ExitReason::Stopped);
        cluster.board.until("stopped at 7").await;
        // Its grace began first, so only the reference has kept it.
        assert_eq!(kept.add(1).await.unwrap(), 1);
    }

    async fn a_panic_crashes_the_actor_and_the_calls_behind_it_run_after_the_restart() {
        let cluster = cluster(&["a"]).await;
        let worker = cluster.worker(&ActorOptions::new().max_restarts(1)).await;
        let (before, crash, after) = (worker.add(5), worker.crash(), worker.add(1));
        assert_eq!((before.await.unwrap(), after.await.unwrap()), (5, 1));
        assert_says(crash.await.unwrap_err(), "told to crash");

        let (crash, after) = (worker.crash(), worker.add(1));
        assert_eq!(failure(crash.await), (Panicked, true));
        assert_eq!(failure(after.await), (ActorDied, false));
        assert_says(worker.join().await, "told to crash");
    }

    async fn restart_stop_and_kill_keep_their_place_among_the_calls() {
        let cluster = cluster(&["a"]).await;
        let worker = cluster.worker_on("a").await;
        assert_eq!(worker.add(5).await.unwrap(), 5);
        worker.restart().unwrap();
        let calls = [worker.add(1), worker.add(1)];
        worker.stop();
        assert_eq!(failure(worker.add(1).await), (ActorDied, false));
        assert_eq!(worker.join().await, ExitReason::Stopped);
        let [first, second] = calls;
        assert_eq!((first.await.unwrap(), second.await.unwrap()), (1, 2));

        let worker = cluster.worker_on("a").await;
        let call = worker.stand("call".into());
        let body = cluster.board.started("call").await;
        worker.kill();
        let killed = call.await;
        assert!(killed.as_ref().is_err_and(callboard::TaskError::outcome_unknown));
        assert_eq!(failure(killed), (ActorDied, true));
        assert_eq!(worker.join().await, ExitReason::Killed);
        body.ended().await;
    }

    async fn a_slow_actor_holds_up_its_callers_and_loses_nothing() {
        let cluster = cluster(&["a"]).await;
        let worker = cluster.worker(&ActorOptions::new().max_pending_calls(3000)).await;
        let slow = worker.stand("slow".into());
        eventually(async || (worker.pending_calls() == 0).then_some(())).await;
        let calls: Vec<_> = (0..3000).map(|_| worker.add(1)).collect();
        assert_eq!(failure(worker.add(1).await), (MailboxFull, false));

        let waiting_there = async || {
            let actors = cluster.node.list_actors().await.unwrap();
            actors.iter().find(|actor| actor.type_name == "Worker").unwrap().pending_calls
        };
        assert_eq!(eventually(async || Some(waiting_there().await).filter(|&n| n >= 1024)).await, 1024);

        let room = worker.reserve();
        cluster.board.note("go").await;
        let last = room.await.unwrap().call(|worker| worker.add(1));
        assert_eq!((slow.await.unwrap(), last.await.unwrap()), ("a".to_owned(), 3001));
        for (call, total) in calls.into_iter().zip(1..) {
            assert_eq!(call.await.unwrap(), total);
        }
    }

    async fn large_calls_wait_at_their_caller_once_16_mib_wait_at_the_actor() {
        let cluster = cluster(&["a"]).await;
        let dir = tempfile::tempdir().unwrap();
        let worker = cluster.worker_on("a").await;
        let slow = worker.stand_on_disk(dir.path().into());
        eventually(async || (worker.pending_calls() == 0).then_some(())).await;
        let calls: Vec<_> = (0..20).map(|_| worker.echo("x".repeat(1 << 20))).collect();
        let waiting_there = async || {
            let actors = cluster.node.list_actors().await.ok()?;
            actors.iter().find(|it| it.type_name == "Worker").map(|it| it.pending_calls)
        };
        // The question travels behind every call that has been sent.
        assert_eq!(eventually(async || waiting_there().await.filter(|&n| n >= 16)).await, 16);
        std::fs::File::create(dir.path().join("go a")).unwrap();
        assert_eq!(slow.await.unwrap(), "a");
        for call in calls {
            assert_eq!(call.await.unwrap().len(), 1 << 20);
        }
    }

    async fn a_task_that_is_sent_twice_is_followed_once() {
        let cluster = cluster(&["a"]).await;
        let (worker, task) = (cluster.worker_on("a").await, callboard::spawn_task(std::future::pending::<()>()));
        assert!(worker.are_equal(task.task_ref(), task.task_ref()).await.unwrap());
    }
}
