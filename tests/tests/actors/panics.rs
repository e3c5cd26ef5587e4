//! What a panic, or a cancel that finds a thread blocked, leaves behind: nothing.

use callboard::TaskErrorKind::{Cancelled, Panicked};
use callboard::{ActorOptions, TaskHandle, TaskOptions, cancel, context, spawn_task};
use callboard_tests::{
    DropProbe, Gate, Host, Runner, Scheduler, Tray, apply, assert_mentions, both_schedulers, crash,
    forever, kind,
};

#[apply(both_schedulers)]
async fn a_panic_cancels_the_descendants_that_are_not_detached_or_shielded() {
    for host in Host::all() {
        let (gate, doomed, spared) = (Gate::new(), Tray::new(), Tray::new());
        let task = host.run(async move {
            spawn_task(async move { doomed.put(spawn_task(forever())) }).await.unwrap();
            spared.put(TaskOptions::new().detached().spawn(gate.pass()));
            spared.put(context::shield(async || spawn_task(gate.pass())).await);
            crash();
        });
        assert_eq!(kind(task.await), Panicked);
        let error = doomed.take().await.await.unwrap_err();
        assert_eq!(error.kind(), Cancelled);
        assert_mentions(&error, "panicked");
        gate.open();
        spared.take().await.await.unwrap();
        spared.take().await.await.unwrap();
    }
}

#[apply(both_schedulers)]
async fn a_plain_or_blocking_panic_does_too_even_if_the_actor_survives() {
    let (actor, children) =
        (ActorOptions::new().survive_panics().spawn(Runner).unwrap(), Tray::new());
    let body = move || {
        children.put(spawn_task(forever()));
        crash();
    };
    for task in [actor.plain(body), actor.blocking(body), callboard::spawn_blocking(body)] {
        assert_eq!(kind(task.await), Panicked);
        assert_eq!(kind(children.take().await.await), Cancelled);
    }
}

#[test]
fn a_cancelled_body_that_blocks_on_a_handle_gets_its_result() {
    Scheduler::MultiThread.run(async || {
        let (blocked, seen) = (Gate::new(), Tray::new());
        let task: TaskHandle<()> = spawn_task(async move {
            let child = spawn_task(forever());
            let result = tokio::task::block_in_place(|| {
                blocked.open();
                tokio::runtime::Handle::current().block_on(child)
            });
            seen.put(kind(result));
        });
        blocked.pass().await;
        cancel(&task, true);
        assert_eq!((seen.take().await, kind(task.await)), (Cancelled, Cancelled));
    });
}

#[apply(both_schedulers)]
async fn what_a_destructor_submits_during_a_panic_is_spared() {
    let (gate, spared) = (Gate::new(), Tray::new());
    let guard = DropProbe::new(move || spared.put(spawn_task(gate.pass())));
    let task = spawn_task(async move {
        let _guard = guard;
        crash();
    });
    assert_eq!(kind(task.await), Panicked);
    gate.open();
    spared.take().await.await.unwrap();
}
