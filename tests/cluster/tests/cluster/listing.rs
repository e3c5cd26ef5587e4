//! Listings of the whole cluster.

use callboard::TaskErrorKind::Cancelled;
use callboard::{ActorOptions, ActorState, TaskState, cancel};
use callboard_cluster_tests::eventually;

use crate::{cluster, failure, mortal_cluster};

tests! {
    async fn nodes_are_listed_with_what_they_have_and_a_frozen_one_as_silent() {
        let mut cluster = mortal_cluster(&["a", "b"]).await;
        cluster.command("a", "resource gpu").await;
        let worker = cluster.worker_on("a").await;
        worker.ready().await.unwrap();
        let nodes = eventually(async || {
            Some(cluster.node.list_nodes().await.unwrap()).filter(|it| it.iter().all(|it| it.responding))
        })
        .await;
        let rows: Vec<_> = nodes.iter().map(|it| (&*it.name, it.builds.contains(&"Worker".to_owned()), it.placed_actors)).collect();
        assert_eq!(rows, [("main", false, 0), ("a", true, 1), ("b", true, 0)]);
        assert_eq!(nodes[1].free_resources, [("gpu".to_owned(), 1)].into());

        cluster.process("b").set_frozen(true);
        let nodes = cluster.node.list_nodes().await.unwrap();
        assert!(!nodes.iter().any(|node| node.name == "b" && node.responding));
    }

    async fn each_actor_is_listed_once_where_it_runs() {
        let cluster = cluster(&["a"]).await;
        let running = cluster.worker(&ActorOptions::new().name("running")).await;
        let _waiting = cluster.worker(&ActorOptions::new().name("waiting").resource("gpu", 1)).await;
        running.ready().await.unwrap();
        // Until its spawner has heard of the placement, an actor is also listed as waiting.
        let actors = eventually(async || cluster.node.list_actors().await.ok().filter(|it| it.len() == 3)).await;
        let mut rows: Vec<_> =
            actors.iter().map(|it| (it.name.as_deref(), &*it.type_name, it.runs_on.as_deref(), it.state)).collect();
        rows.sort_by_key(|row| row.0);
        let expected = [
            (None, "Board", Some("main"), ActorState::Running),
            (Some("running"), "Worker", Some("a"), ActorState::Running),
            (Some("waiting"), "Worker", None, ActorState::WaitingForResources),
        ];
        assert_eq!(rows, expected);
    }

    async fn a_tree_is_followed_across_nodes_and_any_task_in_it_can_be_cancelled() {
        let cluster = cluster(&["a", "b"]).await;
        let (first, second) = (cluster.worker_on("a").await, cluster.worker_on("b").await);
        let head = first.chain(vec![second]);
        let tasks = eventually(async || {
            let tasks = cluster.node.list_tasks().await.unwrap();
            let waits = tasks.iter().any(|it| it.name == "Board.wait_for" && it.runs_on == "main");
            (waits && tasks.len() == 3).then_some(tasks)
        })
        .await;
        let rows: Vec<_> = tasks.iter().map(|it| (&*it.name, &*it.node, &*it.runs_on)).collect();
        let expected =
            [("Worker.chain", "main", "a"), ("Worker.chain", "a", "b"), ("Board.wait_for", "b", "main")];
        assert_eq!(rows, expected);
        let key = |index: usize| Some((tasks[index].node.clone(), tasks[index].id));
        assert_eq!(tasks.iter().map(|it| it.parent_node.clone().zip(it.parent)).collect::<Vec<_>>(), [None, key(0), key(1)]);
        assert_eq!((tasks[0].id, tasks[1].state), (head.id(), TaskState::Running));

        let middle = cluster.node.find_task("a", tasks[1].id).await.unwrap().unwrap();
        cancel(&middle, true);
        assert_eq!(failure(head.await.unwrap()), (Cancelled, true));
        assert!(cluster.node.find_task("b", "999999999".parse().unwrap()).await.unwrap().is_none());
    }
}
