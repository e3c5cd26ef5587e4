//! How far plain and recursive cancels reach.

use callboard::TaskErrorKind::Cancelled;
use callboard::{
    Cancel, System, TaskHandle, TaskOptions, TaskRef, TaskState, cancel, cancel_with, context,
    spawn, spawn_blocking, spawn_task,
};
use callboard_tests::{
    Gate, Host, Journal, Runner, RunnerRef, Tray, apply, both_schedulers, forever, kind, now,
    settle,
};

/// A call that waits for its two children, a blocking task and a call on `other`, which wait at
/// `gate`. Returns the three handles, the parent's first.
async fn family(actor: &RunnerRef, other: &RunnerRef, gate: Gate) -> [TaskHandle<u8>; 3] {
    let (children, other) = (Tray::new(), other.clone());
    let parent = actor.shared(async move {
        let blocking = spawn_blocking(move || {
            gate.pass_blocking();
            1
        });
        let call = other.shared(async move {
            gate.pass().await;
            2
        });
        let ended = futures::future::join(blocking.task_ref().ended(), call.task_ref().ended());
        children.put((blocking, call));
        ended.await;
        0
    });
    let (blocking, call) = children.take().await;
    [parent, blocking, call]
}

#[apply(both_schedulers)]
async fn a_recursive_cancel_ends_the_children_and_a_plain_one_spares_them() {
    for count in [2, 10] {
        let (actor, other, gate) = (spawn(Runner), spawn(Runner), Gate::new());
        let mut families = Vec::new();
        for _ in 0..count {
            families.push(family(&actor, &other, gate).await);
        }
        gate.reached(2 * count).await;
        for (index, [parent, ..]) in families.iter_mut().enumerate() {
            cancel(parent, index % 2 == 0);
            assert_eq!(kind(parent.await), Cancelled);
        }
        gate.open();
        for (index, [_, blocking, call]) in families.into_iter().enumerate() {
            let results = [blocking.await, call.await].map(|r| r.map_err(|error| error.kind()));
            assert_eq!(results, if index % 2 == 0 { [Err(Cancelled); 2] } else { [Ok(1), Ok(2)] });
        }
    }
}

/// Starts `length` actors, each of which awaits a call on the next, and reports its own task.
fn chain(length: usize, gate: Gate, tasks: Tray<TaskRef>) -> TaskHandle<()> {
    spawn(Runner).exclusive(async move {
        tasks.put(context::current().unwrap());
        match length {
            1 => gate.pass().await,
            _ => chain(length - 1, gate, tasks).await.unwrap(),
        }
    })
}

#[apply(both_schedulers)]
async fn a_chain_of_four_actors_is_cancelled_whole_or_only_at_its_head() {
    for (recursive, rest) in [(true, TaskState::Cancelled), (false, TaskState::Finished)] {
        let (gate, tasks) = (Gate::new(), Tray::new());
        let head = chain(4, gate, tasks);
        gate.reached(1).await;
        cancel(&head, recursive);
        assert_eq!(kind(head.await), Cancelled);
        gate.open();
        for expected in [TaskState::Cancelled, rest, rest, rest] {
            let task = tasks.take().await;
            task.ended().await;
            assert_eq!(task.state(), expected);
        }
    }
}

#[apply(both_schedulers)]
async fn a_recursive_cancel_resolves_queued_descendants_before_it_returns() {
    let (busy, gate, calls) = (spawn(Runner), Gate::new(), Tray::new());
    let holder = busy.exclusive(gate.pass());
    gate.reached(1).await;
    let root = spawn_task(async move {
        calls.put(busy.plain(|| ()));
        forever().await;
    });
    let call = calls.take().await;
    cancel(&root, true);
    assert!(!now(call).unwrap().unwrap_err().started());
    assert_eq!(holder.state(), TaskState::Running);
}

#[apply(both_schedulers)]
async fn a_recursive_cancel_reaches_below_a_task_that_has_ended_and_is_forgotten() {
    for host in Host::all() {
        let leaves = Tray::new();
        let root = spawn_task(async move {
            leaves.put(host.run(async { spawn_task(forever()) }).await.unwrap());
            forever().await;
        });
        let leaf = leaves.take().await;
        cancel(&root, true);
        assert_eq!(kind(leaf.await), Cancelled);
        root.task_ref().subtree_ended().await;
        assert_eq!(System::current().list_tasks().len(), 0);
    }
}

#[apply(both_schedulers)]
async fn a_recursive_cancel_of_a_finished_task_reaches_what_it_left_running() {
    for host in Host::all() {
        let mut parent = host.run(async { spawn_task(forever()) });
        let child = (&mut parent).await.unwrap();
        cancel(&parent, true);
        assert_eq!(kind(child.await), Cancelled);
        assert_eq!(parent.state(), TaskState::Finished);
    }
}

#[apply(both_schedulers)]
async fn a_child_submitted_after_a_recursive_cancel_is_born_cancelled() {
    let (gate, journal, children) = (Gate::new(), Journal::new(), Tray::new());
    let parent = TaskOptions::new().spawn_cooperative(async move {
        gate.pass().await;
        for host in Host::all() {
            let born = [host.run(journal.on_poll("ran")), host.run_blocking(|| unreachable!())];
            children.put(born.map(|child| (child.state(), child)));
        }
    });
    gate.reached(1).await;
    cancel_with(&parent, Cancel::new().reason("too late")).unwrap();
    gate.open();
    for _ in 0..4 {
        for (state, child) in children.take().await {
            assert_eq!(state, TaskState::Cancelled);
            let error = child.await.unwrap_err();
            assert_eq!((error.started(), error.reason()), (false, Some("too late")));
        }
    }
    assert_eq!(journal.count("ran"), 0);
}

#[apply(both_schedulers)]
async fn a_child_submitted_after_a_plain_cancel_runs() {
    let children = Tray::new();
    drop(TaskOptions::new().spawn_cooperative(async move {
        cancel(&context::current().unwrap(), false);
        children.put(spawn_task(async { 7 }));
    }));
    assert_eq!(children.take().await.await.unwrap(), 7);
}

#[apply(both_schedulers)]
async fn the_cancel_mark_outlives_the_task_that_was_cancelled() {
    let (gate, late) = (Gate::new(), Tray::new());
    let root = spawn_task(async move {
        drop(TaskOptions::new().spawn_cooperative(async move {
            gate.pass().await;
            late.put(spawn_task(async {}));
        }));
    });
    gate.reached(1).await;
    cancel(&root, true);
    root.task_ref().ended().await;
    drop(root);
    settle().await;
    gate.open();
    assert_eq!(kind(late.take().await.await), Cancelled);
}

#[apply(both_schedulers)]
async fn a_recursive_cancel_widens_an_earlier_plain_one() {
    for host in Host::all() {
        let (gate, children) = (Gate::new(), Tray::new());
        let mut parent = host.run(async move {
            children.put(spawn_task(gate.pass()));
            forever().await;
        });
        gate.reached(1).await;
        let child = children.take().await;
        cancel(&parent, false);
        assert_eq!(kind((&mut parent).await), Cancelled);
        assert_eq!(child.state(), TaskState::Running);
        cancel(&parent, true);
        assert_eq!(kind(child.await), Cancelled);
    }
}

#[apply(both_schedulers)]
async fn a_recursive_cancel_passes_through_a_task_that_was_cancelled_plainly() {
    let (middles, leaves) = (Tray::new(), Tray::new());
    let root = spawn_task(async move {
        middles.put(TaskOptions::new().spawn_cooperative(async move {
            leaves.put(spawn_task(forever()));
            forever().await;
        }));
    });
    let leaf = leaves.take().await;
    cancel(&middles.take().await, false);
    cancel(&root, true);
    assert_eq!(kind(leaf.await), Cancelled);
}

#[apply(both_schedulers)]
async fn a_cancel_never_travels_up_or_sideways() {
    for host in Host::all() {
        let parent = host.run(async {
            let gate = Gate::new();
            let (child, sibling) = (spawn_task(forever()), spawn_task(gate.pass()));
            cancel(&child, true);
            gate.open();
            (kind(child.await), sibling.await.is_ok())
        });
        assert_eq!(parent.await.unwrap(), (Cancelled, true));
    }
}

#[apply(both_schedulers)]
async fn descendants_carry_the_reason_and_their_own_id() {
    let mut root = spawn_task(async { spawn_task(async { spawn_task(forever()) }).await });
    let leaf = (&mut root).await.unwrap().unwrap();
    let id = leaf.id();
    cancel_with(&root, Cancel::new().reason("client left")).unwrap();
    let error = leaf.await.unwrap_err();
    assert_eq!((error.task_id(), error.reason()), (id, Some("client left")));
}

#[apply(both_schedulers)]
async fn a_handle_stays_pending_inside_a_body_that_is_about_to_be_dropped() {
    for host in Host::all() {
        for shared in [false, true] {
            let journal = Journal::new();
            let task = host.run(async move {
                let child = spawn_task(forever());
                cancel(&context::current().unwrap(), true);
                let result =
                    if shared { child.shared().await } else { child.cancel_on_drop().await };
                journal.record(format!("{result:?}"));
            });
            assert_eq!(kind(task.await), Cancelled);
            assert_eq!(journal.entries(), [""; 0]);
        }
    }
}

#[apply(both_schedulers)]
async fn cooperative_and_blocking_bodies_get_their_childs_error() {
    for host in Host::all() {
        let (gate, seen) = (Gate::new(), Tray::new());
        let task = host.run_cooperative(async move { seen.put(spawn_task(gate.pass()).await) });
        gate.reached(1).await;
        cancel(&task, true);
        assert_eq!(kind(seen.take().await), Cancelled);

        let task = host.run_blocking(move || seen.put(spawn_task(gate.pass()).blocking_get()));
        gate.reached(2).await;
        cancel(&task, true);
        assert_eq!(kind(seen.take().await), Cancelled);
    }
}

#[apply(both_schedulers)]
async fn a_parent_that_forgets_its_ended_children_keeps_every_live_one() {
    // Each bit says whether one child ends early.
    for ends in 0..32 {
        let live = Tray::new();
        let parent = spawn_task(async move {
            let mut children: Vec<_> = (0..5).map(|_| spawn_task(forever())).collect();
            for (_, child) in children.iter().enumerate().filter(|(bit, _)| ends >> bit & 1 == 1) {
                cancel(child, true);
                child.subtree_ended().await;
            }
            children.push(spawn_task(forever()));
            live.put(children);
            forever().await;
        });
        let children = live.take().await;
        cancel(&parent, true);
        for child in children {
            assert_eq!(kind(child.await), Cancelled);
        }
    }
}

#[apply(both_schedulers)]
async fn a_subtree_ends_with_a_child_that_outlives_its_parent_and_its_own_children() {
    let gate = Gate::new();
    let parent = spawn_task(async move {
        drop(spawn_task(async move {
            spawn_task(async {}).await.unwrap();
            gate.pass().await;
        }));
    });
    parent.ended().await;
    gate.reached(1).await;
    assert!(now(parent.subtree_ended()).is_none());
    gate.open();
    parent.subtree_ended().await;
}
