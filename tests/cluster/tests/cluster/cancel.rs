//! The cancel rules, with the actors on different nodes.

use std::time::Duration;

use callboard::TaskErrorKind::{Cancelled, DeadlineExceeded};
use callboard::{ActorOptions, Cancel, TaskOptions, TaskState, after, cancel, cancel_with};
use callboard_cluster_tests::eventually;

use crate::{assert_says, cluster, end_of, failure, mortal_cluster};

tests! {
    async fn a_forced_cancel_is_refused() {
        let cluster = cluster(&["a"]).await;
        let call = cluster.worker_on("a").await.stand("call".into());
        let body = cluster.board.started("call").await;
        assert!(cancel_with(&call, Cancel::new().force(true)).is_err());
        assert!(cancel_with(&body, Cancel::new().force(true)).is_err());
        cluster.board.note("go").await;
        assert_eq!(call.await.unwrap(), "a");
    }

    async fn a_cleanup_that_calls_a_third_node_ends_before_the_handle_does() {
        let cluster = cluster(&["a", "b"]).await;
        let (sleeper, counter) = (cluster.worker_on("a").await, cluster.worker_on("b").await);
        for round in 1..=50 {
            let call = sleeper.sleep_with_cleanup(counter.clone(), round.to_string());
            cluster.board.until(&round.to_string()).await;
            cancel_with(&call, Cancel::new().reason("no longer needed")).unwrap();
            let error = call.await.unwrap_err();
            assert_eq!((error.kind(), error.reason()), (Cancelled, Some("no longer needed")));
            assert_eq!(counter.add(0).await.unwrap(), round);
        }
    }

    async fn a_call_to_an_actor_that_waits_for_a_resource_is_cancelled_at_once() {
        let mut cluster = cluster(&["a"]).await;
        let worker = cluster.worker(&ActorOptions::new().resource("gpu", 1)).await;
        let call = worker.add(1);
        assert_eq!(call.state(), TaskState::WaitingForActor);
        cancel(&call, false);
        assert_eq!(call.state(), TaskState::Cancelled);
        assert_eq!(failure(call.await), (Cancelled, false));
        cluster.command("a", "resource gpu").await;
        assert_eq!(worker.add(0).await.unwrap(), 0);
    }

    async fn a_call_that_waits_for_its_argument_is_cancelled_and_the_other_carries_on() {
        let cluster = cluster(&["a", "b"]).await;
        let (first, second) = (cluster.worker_on("a").await, cluster.worker_on("b").await);
        let argument = first.stand("argument".into()).shared();
        let call = after(argument.clone(), move |text| second.note(text));
        cluster.board.until("argument").await;
        cancel(&call, true);
        assert_eq!(failure(call.await), (Cancelled, false));
        cluster.board.note("go").await;
        assert_eq!(argument.await.unwrap(), "a");
        assert_eq!(cluster.board.seen("a").await, 0);
    }

    async fn queued_calls_are_listed_and_cancelled_and_never_run() {
        let cluster = cluster(&["a"]).await;
        let worker = cluster.worker(&ActorOptions::new().max_concurrency(1)).await;
        let holder = worker.stand("holder".into());
        cluster.board.until("holder").await;
        let calls: Vec<_> = (0..100).map(|_| worker.note("ran".into())).collect();
        eventually(async || {
            let tasks = cluster.node.list_tasks().await.unwrap();
            let queued = tasks.iter().filter(|it| it.state == TaskState::Queued && it.runs_on == "a");
            queued.map(|task| task.id).eq(calls.iter().map(callboard::TaskHandle::id)).then_some(())
        })
        .await;
        for call in &calls {
            cancel(call, false);
        }
        for call in calls {
            let id = call.id();
            let error = call.await.unwrap_err();
            assert_eq!((error.kind(), error.started()), (Cancelled, false));
            assert_says(error, &id.to_string());
        }
        cluster.board.note("go").await;
        holder.await.unwrap();
        worker.add(0).await.unwrap();
        assert_eq!(cluster.board.seen("ran").await, 0);
    }

    async fn a_cancel_overtakes_more_queued_calls_than_are_sent_at_once() {
        let cluster = cluster(&["a"]).await;
        let worker = cluster.worker_on("a").await;
        let holder = worker.stand("holder".into());
        cluster.board.until("holder").await;
        let last = (0..5000).map(|_| worker.add(1)).reduce(|_, last| last).unwrap();
        cancel(&holder, true);
        assert_eq!(failure(holder.await), (Cancelled, true));
        assert_eq!(last.await.unwrap(), 5000);
    }

    async fn cancelling_finished_calls_changes_nothing() {
        let cluster = cluster(&["a"]).await;
        let worker = cluster.worker_on("a").await;
        let calls: Vec<_> = (0..10).map(|_| worker.add(1)).collect();
        worker.add(0).await.unwrap();
        for (call, total) in calls.into_iter().zip(1..) {
            cancel(&call, true);
            assert_eq!(call.await.unwrap(), total);
        }
    }

    async fn a_cancelled_call_is_not_retried_when_its_node_dies() {
        let mut cluster = mortal_cluster(&["a", "b"]).await;
        let options = ActorOptions::new().max_restarts(u32::MAX).max_task_retries(u32::MAX);
        let worker = cluster.worker(&options).await;
        let home = worker.home().await.unwrap();
        let call = worker.ignore_cancel("ran".into());
        cluster.board.until("ran").await;
        cancel(&call, true);
        cluster.board.until("cancel seen").await;
        cluster.process(&home).kill();

        let task = call.task_ref();
        assert_eq!(failure(call.await), (Cancelled, true));
        cluster.until_listed(&home, false).await;
        assert_eq!(worker.add(1).await.unwrap(), 1);
        assert_eq!((task.state(), cluster.board.seen("ran").await), (TaskState::Cancelled, 1));
    }

    async fn a_task_on_a_third_node_cancels_one_that_it_is_handed() {
        let cluster = cluster(&["a", "b"]).await;
        let (first, second) = (cluster.worker_on("a").await, cluster.worker_on("b").await);
        let call = first.stand("call".into());
        cluster.board.until("call").await;
        second.cancel_task(call.task_ref()).await.unwrap();
        assert_eq!(failure(call.await), (Cancelled, true));
    }

    async fn a_recursive_cancel_ends_both_children_and_a_plain_one_neither() {
        let cluster = cluster(&["a", "b"]).await;
        let (first, second) = (cluster.worker_on("a").await, cluster.worker_on("b").await);
        let mut families = Vec::new();
        for index in 0..10 {
            let parent = first.fork(second.clone(), index.to_string());
            let blocking = cluster.board.started(&format!("{index} blocking")).await;
            let call = cluster.board.started(&format!("{index} call")).await;
            families.push((index % 2 == 0, parent, [blocking, call]));
        }
        for (recursive, parent, _) in &families {
            cancel(parent, *recursive);
        }
        let mut spared = Vec::new();
        for (recursive, parent, children) in families {
            assert_eq!(failure(parent.await), (Cancelled, true));
            for child in children {
                if recursive {
                    assert_eq!(end_of(&child).await, TaskState::Cancelled);
                } else {
                    spared.push(child);
                }
            }
        }
        cluster.board.note("go").await;
        for child in spared {
            assert_eq!(end_of(&child).await, TaskState::Finished);
        }
        for index in (1..10).step_by(2) {
            cluster.board.until(&format!("{index} got \"{index} blocking\"")).await;
            cluster.board.until(&format!("{index} got \"b\"")).await;
        }
    }

    async fn a_chain_over_four_nodes_ends_whole_or_only_at_its_head() {
        for (recursive, rest) in [(true, TaskState::Cancelled), (false, TaskState::Finished)] {
            let cluster = cluster(&["a", "b", "c", "d"]).await;
            let mut workers = Vec::new();
            for node in ["d", "c", "b", "a"] {
                workers.push(cluster.worker_on(node).await);
            }
            let head = workers.pop().unwrap().chain(workers);
            cluster.board.until("link 0").await;
            cancel(&head, recursive);
            let subtree = head.subtree_ended();
            assert_eq!(failure(head.await), (Cancelled, true));
            if !recursive {
                cluster.board.note("go").await;
                // Each link adds one to the value of the next.
                cluster.board.until("link 3 got Ok(3)").await;
            }
            subtree.await;
            for link in ["link 2", "link 1", "link 0"] {
                assert_eq!(end_of(&cluster.board.started(link).await).await, rest);
            }
        }
    }

    async fn a_cancel_reaches_what_an_ended_call_left_running_unless_that_is_detached() {
        let cluster = cluster(&["a", "b"]).await;
        let (first, second) = (cluster.worker_on("a").await, cluster.worker_on("b").await);
        let call = first.leave_behind(second);
        let parent = call.task_ref();
        call.await.unwrap();
        let child = cluster.board.started("child").await;
        let detached = cluster.board.started("detached").await;
        cancel(&parent, true);
        assert_eq!(end_of(&child).await, TaskState::Cancelled);
        parent.subtree_ended().await;
        cluster.board.note("go").await;
        assert_eq!(end_of(&detached).await, TaskState::Finished);
    }

    async fn a_call_that_sweeps_cancels_what_it_leaves_running_on_a_third_node() {
        let cluster = cluster(&["a", "b"]).await;
        let (first, second) = (cluster.worker_on("a").await, cluster.worker_on("b").await);
        let call = first.with(TaskOptions::new().cancel_children_on_exit()).leave_behind(second);
        // The gate stays shut, so only a cancel can end the child.
        call.subtree_ended().await;
        call.await.unwrap();
        assert!(!cluster.board.started("detached").await.state().has_ended());
    }

    async fn an_ancestors_deadline_ends_a_call_on_another_node() {
        let cluster = cluster(&["a"]).await;
        let worker = cluster.worker_on("a").await;
        let (made, child) = tokio::sync::oneshot::channel();
        let hasty = TaskOptions::new().timeout(Duration::from_secs(2));
        let parent = hasty.spawn(async move {
            made.send(worker.stand("call".into())).unwrap();
            std::future::pending::<()>().await;
        });
        assert_eq!(parent.await.unwrap_err().kind(), DeadlineExceeded);
        assert_eq!(child.await.unwrap().await.unwrap_err().kind(), DeadlineExceeded);
    }

    async fn a_child_of_a_cancelled_call_is_born_cancelled() {
        let cluster = cluster(&["a", "b"]).await;
        let (first, second) = (cluster.worker_on("a").await, cluster.worker_on("b").await);
        let call = first.call_when_cancelled(second);
        cluster.board.until("waiting").await;
        cancel(&call, true);
        assert_eq!(failure(call.await), (Cancelled, true));
        assert_eq!(cluster.board.seen("child Cancelled, started false").await, 1);
        assert_eq!(cluster.board.seen("child ran").await, 0);
    }

    async fn a_shielded_call_that_has_started_gives_its_value() {
        let cluster = cluster(&["a"]).await;
        let worker = cluster.worker_on("a").await;
        let call = worker.stand_shielded("call".into());
        cluster.board.until("call").await;
        cancel(&call, true);
        // It travels behind the cancel.
        worker.home().await.unwrap();
        cluster.board.note("go").await;
        assert_eq!(call.await.unwrap(), "a");
    }

    async fn a_deadline_travels_as_the_time_that_is_left() {
        let cluster = cluster(&["a"]).await;
        let (worker, hour) = (cluster.worker_on("a").await, Duration::from_hours(1));
        assert_eq!(worker.time_left().await.unwrap(), None);
        let own = worker.with(TaskOptions::new().timeout(hour)).time_left().await.unwrap();
        let child = worker.clone();
        let parent = TaskOptions::new().timeout(hour).spawn(async move { child.time_left().await });
        for left in [own, parent.await.unwrap().unwrap()] {
            assert!((hour / 2..=hour).contains(&left.unwrap()), "{left:?}");
        }
        let hasty = worker.with(TaskOptions::new().timeout(Duration::from_millis(50)));
        assert_eq!(hasty.stand("call".into()).await.unwrap_err().kind(), DeadlineExceeded);
    }
}
