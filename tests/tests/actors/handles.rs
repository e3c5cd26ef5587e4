//! Submitting tasks, and each kind of handle.

use std::collections::HashSet;
use std::future::ready;
use std::{io, thread};

use callboard::TaskErrorKind::{Cancelled, Panicked};
use callboard::{TaskHandle, TaskId, TaskOptions, TaskState, cancel, spawn, spawn_task};
use callboard_tests::{
    Counter, Gate, Host, Journal, Panic, Runner, Tray, apply, assert_mentions, both_schedulers,
    crash, forever, kind, now, settle, yield_times,
};
use tokio::task::yield_now;

#[apply(both_schedulers)]
async fn a_task_runs_without_being_awaited() {
    for host in Host::all() {
        let journal = Journal::new();
        let _handle = host.run(journal.on_poll("async"));
        journal.recorded("async").await;
        let _handle = host.run_blocking(move || journal.record("blocking"));
        journal.recorded("blocking").await;
        assert_eq!(journal.entries(), ["async", "blocking"]);
    }
}

#[apply(both_schedulers)]
async fn a_handle_waits_for_its_task_or_its_subtree_and_keeps_its_result() {
    let gate = Gate::new();
    let task = spawn_task(async move { spawn_task(gate.pass()).id() });
    task.ended().await;
    assert_eq!(task.state().to_string(), "finished");
    assert!(now(task.subtree_ended()).is_none());

    let (parent, task) = (task.id(), task.shared());
    let subtree = tokio::spawn(task.subtree_ended());
    gate.open();
    subtree.await.unwrap();
    assert_ne!(task.await.unwrap(), parent);
}

#[apply(both_schedulers)]
async fn calls_run_in_the_order_made_not_the_order_awaited() {
    let counter = spawn(Counter::default());
    let (first, second, third) = (counter.add(1), counter.add_async(10), counter.add(100));
    assert_eq!(third.await.unwrap(), 111);
    assert_eq!(second.await.unwrap(), 11);
    assert_eq!(first.await.unwrap(), 1);
}

#[apply(both_schedulers)]
async fn dropping_a_handle_cancels_nothing() {
    for host in Host::all() {
        let gate = Gate::new();
        let (running, behind) = (host.run(gate.pass()), host.run(gate.pass()));
        let tasks = [running.task_ref(), behind.task_ref()];
        gate.reached(1).await;
        drop((running, behind));
        gate.open();
        for task in tasks {
            task.ended().await;
            assert_eq!(task.state(), TaskState::Finished);
        }
    }
}

#[apply(both_schedulers)]
async fn a_result_that_nobody_can_take_is_dropped() {
    for host in Host::all() {
        let (gate, journal) = (Gate::new(), Journal::new());
        drop(host.run(async move {
            gate.pass().await;
            journal.on_drop("result")
        }));
        gate.open();
        journal.recorded("result").await;
        assert_eq!(journal.count("result"), 1);
    }
}

#[apply(both_schedulers)]
async fn the_state_follows_a_task_to_each_end() {
    for host in Host::all() {
        let gate = Gate::new();
        let mut task = host.run(gate.pass());
        gate.reached(1).await;
        assert_eq!(task.state(), TaskState::Running);
        gate.open();
        (&mut task).await.unwrap();
        assert_eq!(task.state(), TaskState::Finished);

        let mut task = host.run(forever());
        cancel(&task, false);
        assert_eq!(kind((&mut task).await), Cancelled);
        assert_eq!(task.state(), TaskState::Cancelled);

        let mut task = host.run(async { crash() });
        assert_eq!(kind((&mut task).await), Panicked);
        assert_eq!(task.state(), TaskState::Failed);
    }
}

#[apply(both_schedulers)]
async fn a_handle_that_loses_a_select_at_any_poll_keeps_its_result() {
    for host in Host::all() {
        for polls in 0..8 {
            let mut task = host.run(async {
                yield_times(3).await;
                String::from("kept")
            });
            let result = tokio::select! {
                biased;
                () = yield_times(polls) => task.await,
                result = &mut task => result,
            };
            assert_eq!(result.unwrap(), "kept");
        }
    }
}

#[apply(both_schedulers)]
async fn a_handle_wakes_whoever_polled_it_last() {
    let gate = Gate::new();
    let mut task = spawn_task(gate.pass());
    assert!(now(&mut task).is_none());
    let moved = tokio::spawn(task);
    settle().await;
    gate.open();
    moved.await.unwrap().unwrap();
}

#[apply(both_schedulers)]
async fn blocking_get_works_from_a_plain_thread_and_a_blocking_task() {
    let counter = spawn(Counter::default());
    let totals = Tray::new();
    let call = counter.add(1);
    thread::spawn(move || totals.put(call.blocking_get()));
    assert_eq!(totals.take().await.unwrap(), 1);

    for host in Host::all() {
        let counter = counter.clone();
        let task = host.run_blocking(move || counter.add_async(0).blocking_get().unwrap());
        assert_eq!(task.await.unwrap(), 1);
    }
}

#[apply(both_schedulers)]
async fn blocking_get_panics_in_async_code() {
    let task = spawn_task(forever());
    let panic = Panic::of(|| task.blocking_get()).unwrap();
    assert_eq!(panic.file, file!());
    assert_eq!(kind(spawn_task(async { spawn_task(forever()).blocking_get() }).await), Panicked);
}

#[apply(both_schedulers)]
async fn every_clone_of_a_shared_handle_gets_the_value() {
    let gate = Gate::new();
    let task = spawn_task(async move {
        gate.pass().await;
        String::from("shared")
    });
    let id = task.id();
    let shared = task.shared();
    let waiters: Vec<_> = (0..5).map(|_| tokio::spawn(shared.clone())).collect();
    // A clone that was polled and then left must not take the wake-up with it.
    settle().await;
    assert!(now(shared.clone()).is_none());
    gate.open();
    for waiter in waiters {
        assert_eq!(waiter.await.unwrap().unwrap(), "shared");
    }
    assert_eq!((shared.id(), shared.state()), (id, TaskState::Finished));
    assert_eq!(shared.await.unwrap(), "shared");
}

#[apply(both_schedulers)]
async fn every_clone_of_a_shared_handle_gets_the_error() {
    let shared = spawn_task(forever()).shared();
    let waiter = tokio::spawn(shared.clone());
    cancel(&shared, true);
    assert_eq!(kind(waiter.await.unwrap()), Cancelled);
    assert_eq!(kind(shared.await), Cancelled);
}

#[apply(both_schedulers)]
async fn cancel_on_drop_cancels_the_whole_subtree() {
    for host in Host::all() {
        let children = Tray::new();
        let guard = host.run(async move {
            children.put(spawn_task(forever()));
            forever().await;
        });
        let guard = guard.cancel_on_drop();
        let (task, child) = (guard.task_ref(), children.take().await);
        assert_eq!((guard.id(), guard.state()), (task.id(), TaskState::Running));
        drop(guard);
        assert_eq!(kind(child.await), Cancelled);
        task.ended().await;
        assert_eq!(task.state(), TaskState::Cancelled);
    }
}

#[apply(both_schedulers)]
async fn cancel_on_drop_cancels_nothing_once_its_task_has_finished() {
    let gate = Gate::new();
    let child = spawn_task(async move { spawn_task(gate.pass()) }).cancel_on_drop().await.unwrap();
    gate.open();
    child.await.unwrap();
}

#[test]
fn a_ready_handle_needs_no_runtime_and_ignores_a_cancel() {
    let handle = TaskHandle::ready(7);
    cancel(&handle, true);
    assert_eq!(handle.state(), TaskState::Finished);
    assert!(now(handle.task_ref().subtree_ended()).is_some());
    assert_eq!(now(handle).unwrap().unwrap(), 7);
    assert_eq!(TaskHandle::ready(8).blocking_get().unwrap(), 8);
}

#[apply(both_schedulers)]
async fn ended_waits_for_one_task_and_subtree_ended_for_all_below_it() {
    let gate = Gate::new();
    let root = spawn_task(async move {
        spawn_task(async move { drop(spawn_task(gate.pass())) }).await.unwrap();
    });
    let task = root.task_ref();
    task.ended().await;
    let subtree = tokio::spawn(task.subtree_ended());
    gate.reached(1).await;
    settle().await;
    assert!(!subtree.is_finished());
    gate.open();
    subtree.await.unwrap();
    root.await.unwrap();
}

#[apply(both_schedulers)]
async fn subtree_ended_counts_descendants_born_while_it_waits() {
    let (first, second) = (Gate::new(), Gate::new());
    let root = spawn_task(async move {
        drop(spawn_task(async move {
            first.pass().await;
            drop(spawn(Runner).shared(second.pass()));
        }));
    });
    let subtree = tokio::spawn(root.task_ref().subtree_ended());
    first.reached(1).await;
    settle().await;
    first.open();
    second.reached(1).await;
    settle().await;
    assert!(!subtree.is_finished());
    second.open();
    subtree.await.unwrap();
}

#[apply(both_schedulers)]
async fn ids_are_unique_and_survive_a_trip_through_text() {
    let counter = spawn(Counter::default());
    let submitters = (0..4).map(|_| {
        let counter = counter.clone();
        callboard::spawn_blocking(move || [(); 2000].map(|()| counter.add(1).id()))
    });
    let mut ids = HashSet::new();
    for submitter in submitters.collect::<Vec<_>>() {
        ids.extend(submitter.await.unwrap());
    }
    assert_eq!(ids.len(), 8000);
    assert!(ids.iter().all(|id| id.to_string().parse().ok() == Some(*id)));
    assert!("not an id".parse::<TaskId>().is_err());
}

#[apply(both_schedulers)]
#[expect(clippy::mutable_key_type, reason = "a reference hashes by its id")]
async fn references_to_one_task_are_equal() {
    let (one, other) = (spawn_task(ready(())), spawn_task(ready(())));
    let tasks = HashSet::from([one.task_ref(), one.task_ref().task_ref(), other.task_ref()]);
    assert_eq!(tasks.len(), 2);
    one.await.unwrap();
}

#[apply(both_schedulers)]
async fn an_error_names_the_task_and_the_cause() {
    let call = spawn(Runner).plain::<()>(|| panic!("out of {}", "paper".to_owned()));
    let id = call.id();
    let error = call.await.unwrap_err();
    assert_eq!((error.kind(), error.task_id()), (Panicked, id));
    assert!(error.started() && !error.is_cancelled() && error.reason().is_none());
    for part in [&id.to_string(), "Runner.plain", "out of paper"] {
        assert_mentions(&error, part);
    }

    let named = TaskOptions::new().name("backup").spawn(async { crash() });
    assert_mentions(&named.await.unwrap_err(), "backup");
}

#[apply(both_schedulers)]
async fn a_panic_with_any_payload_is_reported() {
    for host in Host::all() {
        assert_eq!(kind(host.run_blocking::<()>(|| std::panic::panic_any(7)).await), Panicked);
    }
}

#[apply(both_schedulers)]
async fn an_error_converts_to_an_io_error() {
    async fn read(task: TaskHandle<io::Result<u8>>) -> io::Result<u8> {
        Ok(task.await?? + 1)
    }
    assert_eq!(read(spawn_task(async { Ok(1) })).await.unwrap(), 2);
    let failing = spawn_task(async {
        yield_now().await;
        panic!("boom")
    });
    assert_mentions(&read(failing).await.unwrap_err(), "boom");
}

#[apply(both_schedulers)]
async fn a_wait_for_the_end_wakes_whoever_polled_it_last() {
    let task = spawn_task(forever());
    let mut ended = Box::pin(task.ended());
    assert!(now(&mut ended).is_none());
    let canceller = tokio::spawn(async move { callboard::cancel(&task, true) });
    ended.await;
    canceller.await.unwrap();
}
