//! The Tokio tasks that run an actor's concurrent calls: reused while it is busy, and then ended.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::{Arc, Barrier};

use callboard::{ActorOptions, TaskHandle, spawn};
use callboard_tests::{
    DropProbe, Gate, Runner, RunnerRef, SECOND, Scheduler, Tray, apply, forever, no_runtime,
    paused, yield_times,
};
use futures::future::try_join_all;
use tokio::runtime::Handle;
use tokio::task::Id;

fn tokio_tasks() -> usize {
    Handle::current().metrics().num_alive_tasks()
}

/// Long enough for an actor's watchdog to end.
async fn rest() {
    tokio::time::sleep(SECOND).await;
}

fn restartable() -> RunnerRef {
    ActorOptions::new().spawn_with(|| async { Ok::<_, Infallible>(Runner) }).unwrap()
}

/// Runs that many calls at once, and returns the Tokio tasks that ran them.
async fn wave(actor: &RunnerRef, calls: usize) -> HashSet<Id> {
    let gate = Gate::new();
    let body = || async move {
        gate.pass().await;
        tokio::task::id()
    };
    let running: Vec<_> = (0..calls).map(|_| actor.shared(body())).collect();
    gate.reached(calls).await;
    gate.open();
    try_join_all(running).await.unwrap().into_iter().collect()
}

/// Keeps the actor busy until the gate opens.
async fn hold(actor: &RunnerRef) -> Gate {
    let gate = Gate::new();
    drop(actor.shared(gate.pass()));
    gate.reached(1).await;
    gate
}

#[apply(paused)]
async fn a_busy_actor_reuses_its_helpers_and_keeps_at_most_64() {
    let actor = spawn(Runner);
    let busy = hold(&actor).await;
    let before = tokio_tasks();
    let first = wave(&actor, 10).await;
    rest().await;
    assert_eq!(wave(&actor, 10).await, first);

    wave(&actor, 200).await;
    rest().await;
    assert_eq!(tokio_tasks(), before + 64);
    busy.open();
    rest().await;
    assert_eq!(tokio_tasks(), before);
}

#[apply(paused)]
async fn no_helper_outlives_its_actor_whenever_that_ends() {
    spawn(Runner).ready().await.unwrap();
    rest().await;
    let before = tokio_tasks();
    let ends: [fn(&RunnerRef); 4] =
        [|_| {}, |it| it.stop(), |it| it.kill(), |it| it.restart().unwrap()];
    for (end, steps) in ends.into_iter().flat_map(|end| (0..4).map(move |steps| (end, steps))) {
        let actor = restartable();
        let busy = hold(&actor).await;
        wave(&actor, 10).await;
        rest().await;
        drop([(); 2].map(|()| actor.shared(async {})));
        busy.open();
        yield_times(steps).await;
        end(&actor);
        drop(actor);
        rest().await;
        assert_eq!(tokio_tasks(), before);
    }
}

#[apply(paused)]
async fn a_helper_that_waits_is_not_disturbed_by_the_waker_of_an_earlier_call() {
    let actor = spawn(Runner);
    let busy = hold(&actor).await;
    let before = tokio_tasks();
    let waker = actor.shared(std::future::poll_fn(|cx| cx.waker().clone().into())).await.unwrap();
    rest().await;
    waker.wake();
    rest().await;
    assert_eq!(tokio_tasks(), before + 1);
    assert_eq!(wave(&actor, 3).await.len(), 3);
    busy.open();
    rest().await;
    assert_eq!(tokio_tasks(), before);
}

#[apply(paused)]
async fn a_helper_that_is_summoned_does_not_mistake_the_next_to_wait_for_itself() {
    let actor = spawn(Runner);
    let (_busy, other) = (hold(&actor).await, hold(&actor).await);
    wave(&actor, 1).await;
    rest().await;
    // The other helper runs first, takes the call that the waiting one is summoned for, and waits.
    other.open();
    actor.shared(async {}).await.unwrap();
    rest().await;
    assert_eq!(wave(&actor, 3).await.len(), 3);
}

#[apply(no_runtime)]
fn calls_on_reused_helpers_run_in_parallel_and_after_a_restart_too() {
    Scheduler::MultiThread.runtime().block_on(async {
        for restart in [false, true].repeat(50) {
            let actor = restartable();
            let busy = actor.shared(forever());
            wave(&actor, 3).await;
            if restart {
                actor.restart().unwrap();
            }
            // Neither awaits, so each needs a thread.
            let meeting = Arc::new(Barrier::new(2));
            let meet =
                |meeting: Arc<Barrier>| actor.shared(async move { meeting.wait().is_leader() });
            let pair: [TaskHandle<_>; 2] = [meeting.clone(), meeting].map(meet);
            assert_eq!(try_join_all(pair).await.unwrap().iter().filter(|&&it| it).count(), 1);
            callboard::cancel(&busy, true);
        }
    });
}

#[apply(paused)]
async fn a_call_that_waits_only_for_a_finished_ones_turn_spawns_nothing() {
    let (actor, tasks) = (spawn(Runner), Tray::new());
    let (callee, before) = (actor.clone(), tokio_tasks());
    // An unread value is dropped when its call has ended, and before the turn goes back.
    let value = DropProbe::new(move || {
        drop(callee.exclusive(async {}));
        tasks.put(tokio_tasks());
    });
    drop(actor.exclusive(async { value }));
    assert_eq!(tasks.take().await, before);
}
