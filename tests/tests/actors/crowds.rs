//! Below a parent with many children, ended tasks leave the tree as they do anywhere else.

use callboard::TaskErrorKind::Cancelled;
use callboard::{System, TaskHandle, TaskId, TaskRef, cancel, context, spawn_task};
use callboard_tests::{Gate, Tray, apply, forever, kind, now, paused, settle};

/// Gives the running task many children, which end when `gate` opens.
fn crowd(gate: Gate) {
    for _ in 0..50 {
        spawn_task(gate.pass());
    }
}

/// Starts that many tasks, each from the one before, and from the last a leaf that never ends.
fn chain(links: usize, leaf: Tray<TaskHandle<()>>) {
    match links {
        0 => leaf.put(spawn_task(forever())),
        _ => drop(spawn_task(async move { chain(links - 1, leaf) })),
    }
}

fn parent_of(task: &TaskHandle<()>) -> Option<TaskId> {
    let tasks = System::current().list_tasks();
    tasks.iter().find(|info| info.id == task.id()).expect("a live task").parent
}

async fn assert_is_below(leaf: TaskHandle<()>, root: TaskRef) {
    assert_eq!(parent_of(&leaf), Some(root.id()));
    assert!(now(root.subtree_ended()).is_none());
    cancel(&root, true);
    assert_eq!(kind(leaf.await), Cancelled);
    root.subtree_ended().await;
}

#[apply(paused)]
async fn the_end_of_a_chain_is_the_child_of_the_crowded_task() {
    for links in 1..4 {
        let (gate, leaf) = (Gate::new(), Tray::new());
        let root = spawn_task(async move {
            crowd(gate);
            chain(links, leaf);
        });
        gate.open();
        settle().await;
        assert_is_below(leaf.take().await, root.task_ref()).await;
    }
}

#[apply(paused)]
async fn when_the_crowded_task_goes_its_parent_inherits_the_chain() {
    for is_root_crowded in [false, true] {
        let (gate, leaf) = (Gate::new(), Tray::new());
        let root = spawn_task(async move {
            is_root_crowded.then(|| crowd(gate));
            spawn_task(async move {
                crowd(gate);
                chain(2, leaf);
                gate.pass().await;
            });
        });
        settle().await;
        gate.open();
        settle().await;
        assert_is_below(leaf.take().await, root.task_ref()).await;
    }
}

#[apply(paused)]
async fn a_chain_that_began_in_a_shield_stays_out_of_reach() {
    let leaf = Tray::new();
    let root = spawn_task(async move {
        crowd(Gate::new());
        context::shield(async || chain(2, leaf)).await;
    });
    settle().await;
    cancel(&root, true);
    settle().await;
    let leaf = leaf.take().await;
    assert_eq!((leaf.state().has_ended(), parent_of(&leaf)), (false, Some(root.id())));
    assert!(now(root.subtree_ended()).is_none());
    cancel(&leaf, false);
    root.subtree_ended().await;
}

#[apply(paused)]
async fn chains_that_fork_end_below_the_crowded_task() {
    fn fork(depth: u32) {
        match depth {
            0 => drop(spawn_task(forever())),
            _ => (0..2).for_each(|_| drop(spawn_task(async move { fork(depth - 1) }))),
        }
    }
    let gate = Gate::new();
    let root = spawn_task(async move {
        crowd(gate);
        fork(8);
    });
    gate.open();
    settle().await;
    let parents: Vec<_> = System::current().list_tasks().iter().map(|task| task.parent).collect();
    assert_eq!(parents, [Some(root.id()); 256]);
    cancel(&root, true);
    root.subtree_ended().await;
    assert_eq!(System::current().list_tasks(), []);
}
