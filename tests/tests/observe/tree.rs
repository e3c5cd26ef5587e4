//! The snapshot of live tasks.

use callboard::__private::inspect::{Holdup, Node, Nodes, Tree, Wait};
use callboard::{ActorOptions, TaskId, TaskOptions, TaskState, after, cancel, context};
use callboard::{spawn, spawn_task};
use callboard_tests::{
    Counter, Runner, SECOND, Tray, apply, both_schedulers, forever, now, paused, settle,
};
use futures::future::join_all;
use tokio::time::Instant;

use crate::support::inspector;

fn ids(nodes: Nodes<'_>) -> Vec<TaskId> {
    nodes.map(Node::id).collect()
}

fn wait(tree: &Tree, id: TaskId) -> (Wait, Vec<TaskId>) {
    let node = tree.get(id).unwrap();
    (node.wait(), ids(node.waits_on()))
}

#[apply(paused)]
async fn a_task_waits_on_the_handles_that_it_awaits() {
    let inspector = inspector();
    let (typed, shared) = (spawn_task(forever()), spawn_task(forever()).shared());
    let (typed_id, shared_id) = (typed.id(), shared.id());
    let dependent = after(shared.clone(), |()| spawn_task(async {}));
    let stranger = spawn_task(async move { tokio::join!(typed, shared) });
    let parent = spawn_task(async { join_all([(); 2].map(|()| spawn_task(forever()))).await });
    let quitter = spawn_task(async {
        assert!(now(spawn_task(forever())).is_none());
        forever().await;
    });
    settle().await;

    let tree = inspector.tree();
    assert_eq!(wait(&tree, dependent.id()), (Wait::Tasks, vec![shared_id]));
    assert_eq!(wait(&tree, stranger.id()), (Wait::Tasks, vec![typed_id, shared_id]));
    let children = ids(tree.get(parent.id()).unwrap().children());
    assert_eq!((children.len(), wait(&tree, parent.id())), (2, (Wait::Tasks, children)));
    assert_eq!(wait(&tree, quitter.id()), (Wait::Unknown, vec![]));
    let holds_up = |id| tree.get(id).unwrap().holds_up();
    assert_eq!([shared_id, typed_id, stranger.id()].map(holds_up), [2, 1, 0]);
}

#[apply(paused)]
async fn an_ended_task_among_many_siblings_is_not_shown() {
    let inspector = inspector();
    let root = spawn_task(async {
        for _ in 0..50 {
            spawn_task(forever());
            spawn_task(async { drop(spawn_task(forever())) });
        }
        forever().await;
    });
    settle().await;
    let tree = inspector.tree();
    let states: Vec<_> = tree.get(root.id()).unwrap().children().map(Node::state).collect();
    assert_eq!(states, [TaskState::Running; 100]);
}

#[apply(paused)]
async fn a_shield_still_shows_when_a_wide_subtree_moves_up_from_among_many_siblings() {
    let inspector = inspector();
    let spawn_many = |count| (0..count).for_each(|_| drop(spawn_task(forever())));
    let crowded = async move {
        spawn_many(50);
        spawn_task(
            async move { [(); 2].map(|()| drop(spawn_task(async move { spawn_many(40) }))) },
        );
        settle().await;
    };
    let root = TaskOptions::new().timeout(100 * SECOND).spawn(async {
        context::shield(async || drop(spawn_task(crowded))).await;
        forever().await;
    });
    tokio::time::sleep(SECOND).await;
    let tree = inspector.tree();
    let children = || tree.get(root.id()).unwrap().children();
    assert_ne!(children().count(), 0);
    assert!(children().all(Node::is_shielded));
}

#[apply(paused)]
async fn a_queued_call_waits_on_a_slot_a_thread_or_its_actor() {
    let inspector = inspector();
    let actor = ActorOptions::new().max_concurrency(2).spawn(Runner).unwrap();
    let first = actor.shared(forever()).id();
    settle().await;
    let second = actor.shared(forever()).id();
    assert_eq!(wait(&inspector.tree(), second), (Wait::Worker, vec![]));

    let behind = [actor.shared(forever()).id(), actor.exclusive(forever()).id()];
    let unplaced = ActorOptions::new().resource("gpu", 1).spawn(Runner).unwrap().plain(|| ());
    settle().await;
    let tree = inspector.tree();
    for call in behind {
        assert_eq!(wait(&tree, call), (Wait::Slot, vec![first, second]));
    }
    assert_eq!(wait(&tree, unplaced.id()), (Wait::Actor, vec![]));
}

#[apply(paused)]
async fn a_pools_call_waits_on_those_of_all_its_members() {
    let inspector = inspector();
    let pool = ActorOptions::new().spawn_pool(2, || async { Ok::<_, String>(Runner) }).unwrap();
    let [first, second, third] = [(); 3].map(|()| pool.exclusive(forever()).id());
    settle().await;
    let tree = inspector.tree();
    assert_eq!((tree.live(), wait(&tree, third)), (3, (Wait::Slot, vec![first, second])));
    assert_ne!(tree.get(first).unwrap().actor().unwrap().id, pool.id());
}

#[apply(paused)]
async fn a_deadline_is_inherited_but_not_through_a_shield() {
    let inspector = inspector();
    let deadline = Instant::now() + SECOND;
    let parent = TaskOptions::new().deadline(deadline).spawn(async {
        TaskOptions::new().timeout(2 * SECOND).spawn(forever());
        context::shield(async || spawn_task(forever()).await).await
    });
    settle().await;
    let tree = inspector.tree();
    let children = tree.get(parent.id()).unwrap().children();
    let seen: Vec<_> = children.map(|child| (child.deadline(), child.is_shielded())).collect();
    assert_eq!(seen, [(Some(deadline), false), (None, true)]);
}

#[apply(paused)]
async fn an_ended_ancestor_is_shown_and_cancels_its_subtree_until_it_leaves() {
    let inspector = inspector();
    let tray = Tray::new();
    let [kept, dropped] =
        [(); 2].map(|()| spawn_task(async move { tray.put(spawn_task(forever())) }));
    let (child, orphan) = (tray.take().await, tray.take().await);
    settle().await;

    let tree = inspector.tree();
    let parent = tree.get(child.id()).unwrap().parent().unwrap();
    assert_eq!((parent.id(), parent.state()), (kept.id(), TaskState::Finished));
    assert_eq!((tree.live(), tree.roots().len(), parent.descendants()), (2, 2, 1));
    cancel(&parent.task_ref().unwrap(), true);
    assert!(child.await.unwrap_err().is_cancelled());

    drop(dropped);
    assert!(tree.get(orphan.id()).unwrap().parent().unwrap().task_ref().is_none());
}

#[apply(both_schedulers)]
async fn every_task_of_a_changing_tree_is_below_one_root() {
    let inspector = inspector();
    let counter = spawn(Counter::default());
    let work = spawn_task(async move {
        for _ in 0..300 {
            let call = |counter: callboard_tests::CounterRef| {
                spawn_task(async move { drop(spawn_task(counter.add_async(1))) })
            };
            join_all((0..10).map(|_| call(counter.clone()))).await;
        }
    });
    while work.state() != TaskState::Finished {
        let tree = inspector.tree();
        let below_roots: usize = tree.roots().map(|root| 1 + root.descendants()).sum();
        assert_eq!(below_roots, tree.nodes().len());
        tokio::task::yield_now().await;
    }
}

#[apply(paused)]
async fn a_million_tasks_are_paged_and_searched() {
    const MILLION: usize = 1_000_000;
    let inspector = inspector();
    let actor = spawn(Runner);
    let stuck = actor.exclusive(forever()).id();
    let calls: Vec<_> = (1..MILLION).map(|_| actor.plain(|| ()).id()).collect();
    settle().await;

    let tree = inspector.tree();
    assert_eq!(tree.live(), MILLION);
    let page: Vec<_> = tree.roots().skip(900_001).take(50).map(Node::id).collect();
    assert_eq!(page, calls[900_000..900_050]);
    assert_eq!(tree.get(page[0]).unwrap().position(), 900_001);
    assert_eq!(tree.get(stuck).unwrap().holds_up(), MILLION - 1);
    let found: Vec<_> = tree.nodes().filter(|task| task.name().contains("excl")).collect();
    assert_eq!((found.len(), found[0].id()), (1, stuck));
    assert_eq!(wait(&tree, calls[MILLION - 2]), (Wait::Slot, vec![stuck]));
}

#[apply(paused)]
async fn a_circle_is_found_once_and_without_those_that_wait_behind_it() {
    let inspector = inspector();
    let actor = spawn(Runner);
    let callee = actor.with(TaskOptions::new().timeout(60 * SECOND));
    let outer = actor.exclusive(async move { callee.exclusive(async {}).await });
    let outer_id = outer.id();
    let _behind = (actor.exclusive(async {}), spawn_task(outer), spawn_task(spawn_task(forever())));
    settle().await;

    let tree = inspector.tree();
    let circles: Vec<_> = tree.holdups().map(Holdup::circle).filter(|it| !it.is_empty()).collect();
    let [circle] = &circles[..] else { panic!("one circle") };
    let inner_id = ids(tree.get(outer_id).unwrap().children())[0];
    assert_eq!(circle.iter().map(|task| task.id()).collect::<Vec<_>>(), [outer_id, inner_id]);
}
