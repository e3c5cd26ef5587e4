//! The Tokio tasks that poll calls: few while the polls are short, and more when they are not.

use std::convert::Infallible;
use std::sync::{Arc, Barrier};

use callboard::{ActorOptions, TaskHandle, spawn};
use callboard_tests::{
    Gate, Runner, RunnerRef, SECOND, Scheduler, apply, forever, no_runtime, paused, yield_times,
};
use futures::future::try_join_all;
use tokio::runtime::Handle;

fn tokio_tasks() -> usize {
    Handle::current().metrics().num_alive_tasks()
}

async fn rest() {
    tokio::time::sleep(SECOND).await;
}

fn restartable() -> RunnerRef {
    ActorOptions::new().spawn_with(|| async { Ok::<_, Infallible>(Runner) }).unwrap()
}

/// Runs that many calls at once, and counts Tokio's tasks while they all wait.
async fn wave(actor: &RunnerRef, calls: usize) -> usize {
    let gate = Gate::new();
    let running: Vec<_> = (0..calls).map(|_| actor.shared(gate.pass())).collect();
    gate.reached(calls).await;
    yield_times(4).await;
    let tasks = tokio_tasks();
    gate.open();
    try_join_all(running).await.unwrap();
    tasks
}

/// Keeps the actor busy until the gate opens.
async fn hold(actor: &RunnerRef) -> Gate {
    let gate = Gate::new();
    drop(actor.shared(gate.pass()));
    gate.reached(1).await;
    gate
}

/// Each thread keeps this many drivers parked, whatever actors there are.
const PARKED: usize = 2;

#[apply(paused)]
async fn neither_an_actor_nor_a_call_that_waits_has_a_tokio_task() {
    spawn(Runner).ready().await.unwrap();
    rest().await;
    let before = tokio_tasks();
    let actors: Vec<_> = (0..100).map(|_| spawn(Runner)).collect();
    for actor in &actors {
        hold(actor).await;
    }
    assert!(wave(&actors[0], 200).await <= before + PARKED);
    rest().await;
    assert!(tokio_tasks() <= before + PARKED);
}

#[apply(paused)]
async fn no_tokio_task_is_left_by_an_actor_whenever_that_ends() {
    spawn(Runner).ready().await.unwrap();
    rest().await;
    let before = tokio_tasks();
    let ends: [fn(&RunnerRef); 4] =
        [|_| {}, |it| it.stop(), |it| it.kill(), |it| it.restart().unwrap()];
    for (end, steps) in ends.into_iter().flat_map(|end| (0..4).map(move |steps| (end, steps))) {
        let actor = restartable();
        let busy = hold(&actor).await;
        wave(&actor, 10).await;
        drop([(); 2].map(|()| actor.shared(async {})));
        busy.open();
        yield_times(steps).await;
        end(&actor);
        drop(actor);
        rest().await;
        assert!(tokio_tasks() <= before + PARKED);
    }
}

#[apply(paused)]
async fn the_waker_of_an_earlier_call_disturbs_neither_an_idle_actor_nor_a_later_call() {
    let actor = spawn(Runner);
    let waker = actor.shared(std::future::poll_fn(|cx| cx.waker().clone().into())).await.unwrap();
    waker.wake_by_ref();
    let gate = Gate::new();
    let later = actor.shared(gate.pass());
    gate.reached(1).await;
    waker.wake_by_ref();
    rest().await;
    assert!(!later.state().has_ended());
    gate.open();
    later.await.unwrap();
    actor.stop();
    actor.join().await;
    waker.wake();
}

#[apply(no_runtime)]
fn calls_that_block_run_in_parallel_and_after_a_restart_too() {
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

#[apply(no_runtime)]
fn a_call_that_blocks_in_place_holds_up_no_other_actor() {
    Scheduler::MultiThread.runtime().block_on(async {
        let (first, second) = (spawn(Runner), spawn(Runner));
        for _ in 0..200 {
            let second = second.clone();
            let wait = move || tokio::task::block_in_place(|| second.plain(|| ()).blocking_get());
            first.plain(wait).await.unwrap().unwrap();
            // So that the method is taken for a short one, as far as it can be.
            try_join_all((0..20).map(|_| first.plain(|| ()))).await.unwrap();
        }
    });
}
