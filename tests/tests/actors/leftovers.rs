//! What a task leaves behind: its input, its cleanups and its waiters.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use callboard::TaskErrorKind::{Cancelled, Panicked};
use callboard::{
    ActorOptions, Cancel, TaskHandle, TaskState, after, cancel, cancel_with, context, spawn,
    spawn_task,
};
use callboard_tests::{
    DropProbe, Gate, Journal, Logs, Tray, apply, assert_mentions, crash, forever, kind, paused,
    settle,
};
use futures::FutureExt;

struct Keeper;

#[callboard::actor]
impl Keeper {
    #[call(retry)]
    fn take(&self, value: Arc<()>) {
        drop(value);
    }
}

#[apply(paused)]
async fn the_input_of_a_task_that_never_started_goes_with_the_cancel() {
    let journal = Journal::new();
    let task = spawn_task(journal.on_drop("dropped").held_by(forever()));
    cancel(&task, false);
    assert_eq!(journal.entries(), ["dropped"]);
}

#[apply(paused)]
async fn the_input_that_was_kept_for_a_retry_goes_before_the_handle_resolves() {
    let value = Arc::new(());
    let mut call = spawn(Keeper).take(value.clone());
    (&mut call).await.unwrap();
    assert_eq!(Arc::strong_count(&value), 1);
}

#[apply(paused)]
async fn a_dependent_drops_its_cleanups_before_it_ends() {
    let seen = Tray::new();
    after(TaskHandle::ready(()), move |()| {
        let task = context::current().unwrap();
        context::on_cancel(DropProbe::new(move || seen.put(task.state())).held_by(async {}));
        TaskHandle::ready(())
    });
    assert_eq!(seen.take().await, TaskState::Running);
}

#[apply(paused)]
async fn a_panic_runs_the_cleanups() {
    let journal = Journal::new();
    let task = spawn_task(async move {
        context::on_cancel(journal.on_poll("cleaned"));
        crash();
    });
    assert_eq!(kind(task.await), Panicked);
    assert_eq!(journal.count("cleaned"), 1);
}

#[apply(paused)]
async fn a_task_with_a_cleanup_leaves_its_children_running() {
    let parent = spawn_task(async {
        context::on_cancel(async {});
        spawn_task(async {})
    });
    parent.await.unwrap().await.unwrap();
}

/// Registers a cleanup that never ends, and whose destructor panics.
fn brittle_cleanup(gate: Gate) -> context::Cleanup {
    context::on_cancel(DropProbe::new(crash).held_by(gate.pass()))
}

#[apply(paused)]
async fn a_panic_in_the_destructor_of_a_cleanup_is_only_logged() {
    let (logs, gate) = (Logs::capture(), Gate::new());
    spawn_task(async move { drop(brittle_cleanup(gate)) }).await.unwrap();
    spawn_task(async move { brittle_cleanup(gate).dismiss() }).await.unwrap();

    let task = spawn_task(async move {
        brittle_cleanup(gate);
        forever().await;
    });
    settle().await;
    cancel(&task, false);
    gate.reached(1).await;
    cancel_with(&task, Cancel::new().force(true)).unwrap();
    assert_eq!(kind(task.await), Cancelled);

    assert_eq!(logs.warnings().len(), 3);
    for warning in logs.warnings() {
        assert_mentions(&warning, "a destructor");
    }
}

#[apply(paused)]
async fn a_wait_that_is_dropped_lets_go_of_its_waker() {
    struct Poller;
    impl Wake for Poller {
        fn wake(self: Arc<Self>) {
            unreachable!("nothing ends");
        }
    }

    let full = ActorOptions::new().max_pending_calls(1).spawn(Keeper).unwrap();
    let (_permit, poller) = (full.reserve().await.unwrap(), Arc::new(Poller));
    let (mut typed, shared) = (spawn_task(forever()), spawn_task(forever()).shared());
    {
        let waker = Waker::from(poller.clone());
        let mut cx = Context::from_waker(&waker);
        assert!(typed.poll_unpin(&mut cx).is_pending());
        assert!(shared.clone().poll_unpin(&mut cx).is_pending());
        assert!(pin!(shared.ended()).poll(&mut cx).is_pending());
        assert!(pin!(full.reserve()).poll(&mut cx).is_pending());
    }
    drop(typed);
    assert_eq!(Arc::strong_count(&poller), 1);
}

#[apply(paused)]
async fn a_cancel_from_the_destructor_of_a_cleanup_comes_too_late_for_the_value() {
    let task = spawn_task(async {
        let task = context::current().unwrap();
        context::on_cancel(DropProbe::new(move || cancel(&task, false)).held_by(async {}));
    });
    task.await.unwrap();
}

#[apply(paused)]
async fn panics_in_a_chain_of_inputs_that_cancel_each_other_are_only_logged() {
    let (logs, first) = (Logs::capture(), spawn_task(forever()));
    let last = (0..20).fold(first, |previous, _| {
        let held = (previous.cancel_on_drop(), DropProbe::new(crash));
        spawn_task(async move { drop(held) })
    });
    cancel(&last, false);
    assert_eq!(logs.warnings().len(), 20);
}
