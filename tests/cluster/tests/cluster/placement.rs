//! Where actors run, and their names.

use callboard::cluster::ClusterErrorKind::{InvalidArgument, NameTaken, NotFound, WrongType};
use callboard::{ActorOptions, ExitReason, TaskState};
use callboard_cluster_tests::{Board, Worker};
use futures::future::join_all;

use crate::{assert_says, cluster};

tests! {
    async fn actors_are_spread_evenly() {
        let cluster = cluster(&["a", "b", "c"]).await;
        let options = ActorOptions::new();
        let workers = join_all((0..9).map(|_| cluster.worker(&options))).await;
        let mut homes = join_all(workers.iter().map(|it| async { it.home().await.unwrap() })).await;
        homes.sort();
        assert_eq!(homes.concat(), "aaabbbccc");
    }

    async fn an_actor_goes_where_its_resource_is_and_the_next_waits_for_it() {
        let mut cluster = cluster(&["a", "b"]).await;
        cluster.command("b", "resource gpu").await;
        let options = ActorOptions::new().resource("gpu", 1);
        let first = cluster.worker(&options).await;
        assert_eq!(first.home().await.unwrap(), "b");

        let second = cluster.worker(&options).await;
        let call = second.home();
        first.add(0).await.unwrap();
        assert_eq!((call.state(), cluster.node.node_of(&second)), (TaskState::WaitingForActor, None));
        drop(first);
        assert_eq!(call.await.unwrap(), "b");
    }

    async fn an_actor_waits_for_a_node_that_builds_it() {
        let mut cluster = cluster(&[]).await;
        let call = cluster.worker(&ActorOptions::new()).await.home();
        cluster.add("late").await;
        assert_eq!(call.await.unwrap(), "late");
    }

    async fn an_actor_that_waits_can_be_stopped_killed_or_dropped() {
        let cluster = cluster(&[]).await;
        let options = ActorOptions::new().name("waiting");
        let worker = cluster.worker(&options).await;
        worker.stop();
        assert_eq!(worker.join().await, ExitReason::Stopped);
        let worker = cluster.worker(&options).await;
        worker.kill();
        assert_eq!(worker.join().await, ExitReason::Killed);
        let exit = cluster.worker(&options).await.join();
        assert_eq!(exit.await, ExitReason::Stopped);
        assert_eq!(cluster.node.get_actor::<Worker>("waiting").await.unwrap_err().kind(), NotFound);
    }

    async fn an_order_holds_while_a_node_places_the_actor_on_itself() {
        let cluster = cluster(&[]).await;
        let options = cluster.options();
        let node = options.builds(async |()| Ok::<_, String>(Board::default())).join().await.unwrap();
        for reason in [ExitReason::Killed, ExitReason::Stopped].iter().cycle().take(100) {
            let board = node.spawn::<Board>(&ActorOptions::new(), ()).await.unwrap();
            if *reason == ExitReason::Killed { board.kill() } else { board.stop() }
            assert_eq!(board.join().await, *reason);
        }
    }

    async fn a_spawn_that_cannot_be_met_says_why() {
        let cluster = cluster(&["a"]).await;
        let (node, plain) = (&cluster.node, ActorOptions::new());
        let named = |name: &str| ActorOptions::new().name(name);
        let _taken = cluster.worker(&named("taken")).await;
        for (spawned, kind, cause) in [
            (node.spawn_on::<Worker>("z", &plain, ()).await, NotFound, "is named \"z\""),
            (node.spawn_on::<Worker>("main", &plain, ()).await, WrongType, "does not build Worker"),
            (node.spawn::<Worker>(&named("taken"), ()).await, NameTaken, "\"taken\""),
            (node.spawn::<Worker>(&named(&"n".repeat(256)), ()).await, InvalidArgument, "255 bytes"),
            (node.spawn::<Worker>(&plain.clone().group("io", 1), ()).await, InvalidArgument, "io"),
            (node.get_or_spawn::<Worker>(&plain, ()).await, InvalidArgument, "name"),
            (node.get_actor::<Worker>("nobody").await, NotFound, "\"nobody\""),
        ] {
            let error = spawned.unwrap_err();
            assert_eq!(error.kind(), kind, "{error}");
            assert_says(error, cause);
        }
        let error = node.get_actor::<Board>("taken").await.unwrap_err();
        assert_eq!(error.kind(), WrongType);
        assert_says(error, "it is a Worker, where a Board is expected");
    }

    async fn get_or_spawn_from_three_nodes_has_one_winner() {
        let cluster = cluster(&["a", "b", "c"]).await;
        let racers = join_all(["a", "b", "c"].map(|node| cluster.worker_on(node))).await;
        for round in 0..10 {
            let racing = racers.iter().cycle().take(9).map(|it| it.get_or_spawn(round.to_string()));
            let found: Vec<_> = join_all(racing).await.into_iter().map(Result::unwrap).collect();
            assert!(found.iter().all(|actor| *actor == found[0]), "{found:?}");
        }
    }

    async fn a_name_is_free_once_its_actor_has_no_reference_unless_that_is_kept_alive() {
        let cluster = cluster(&["a"]).await;
        for (name, keep_alive, total) in [("plain", false, 1), ("kept", true, 6)] {
            let options = ActorOptions::new().name(name);
            let options = if keep_alive { options.keep_alive() } else { options };
            let first = cluster.worker(&options).await;
            assert_eq!(first.add(5).await.unwrap(), 5);
            let ended = first.join();
            drop(first);
            if !keep_alive {
                // Until the drop has reached the actor's node, a lookup may still find it.
                ended.await;
            }
            let next = cluster.node.get_or_spawn::<Worker>(&options, &cluster.board).await.unwrap();
            assert_eq!(next.add(1).await.unwrap(), total);
        }
    }
}
