//! The Tokio tasks that poll calls: few while the polls are short, and more when they are not.

use std::convert::Infallible;
use std::sync::{Arc, Barrier, mpsc};

use callboard::{ActorOptions, TaskHandle, spawn, wait};
use callboard_tests::{
    Gate, Journal, Runner, RunnerRef, SECOND, Scheduler, apply, both_schedulers, forever,
    no_runtime, paused, until, yield_times,
};
use futures::future::try_join_all;
use tokio::runtime::Handle;
use tokio::task::coop::consume_budget;

fn tokio_tasks() -> usize {
    Handle::current().metrics().num_alive_tasks()
}

async fn rest() {
    tokio::time::sleep(SECOND).await;
}

fn restartable(options: &ActorOptions) -> RunnerRef {
    options.spawn_with(|| async { Ok::<_, Infallible>(Runner) }).unwrap()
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

#[apply(paused)]
async fn neither_an_actor_nor_a_call_that_waits_has_a_tokio_task() {
    spawn(Runner).ready().await.unwrap();
    rest().await;
    let before = tokio_tasks();
    let actors: Vec<_> = (0..100).map(|_| spawn(Runner)).collect();
    for actor in &actors {
        hold(actor).await;
    }
    assert_eq!(wave(&actors[0], 200).await, before);
    rest().await;
    assert_eq!(tokio_tasks(), before);
}

#[apply(paused)]
async fn no_tokio_task_is_left_by_an_actor_whenever_that_ends() {
    spawn(Runner).ready().await.unwrap();
    rest().await;
    let before = tokio_tasks();
    let ends: [fn(&RunnerRef); 4] =
        [|_| {}, |it| it.stop(), |it| it.kill(), |it| it.restart().unwrap()];
    for (end, steps) in ends.into_iter().flat_map(|end| (0..8).map(move |steps| (end, steps))) {
        let actor = restartable(&ActorOptions::new().inline(steps < 4));
        let busy = hold(&actor).await;
        wave(&actor, 10).await;
        drop([(); 2].map(|()| actor.shared(async {})));
        busy.open();
        yield_times(steps % 4).await;
        end(&actor);
        drop(actor);
        rest().await;
        assert_eq!(tokio_tasks(), before);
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
            let actor = restartable(&ActorOptions::new());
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
            let block = move || tokio::task::block_in_place(|| second.plain(|| ()).blocking_get());
            first.plain(block).await.unwrap().unwrap();
            // So that the method is taken for a short one, as far as it can be.
            try_join_all((0..20).map(|_| first.plain(|| ()))).await.unwrap();
        }
    });
}

#[apply(no_runtime)]
fn a_short_method_that_turns_slow_holds_up_no_other_actor_while_a_worker_is_idle() {
    Scheduler::MultiThread.runtime().block_on(async {
        let [first, second] = [(); 2].map(|()| spawn(Runner));
        for _ in 0..50 {
            try_join_all((0..200).map(|_| first.plain(|| ()))).await.unwrap();
            let (send, receive) = mpsc::channel();
            let waits = first.plain(move || receive.recv().unwrap());
            drop(second.plain_shared(move || send.send(()).unwrap()));
            waits.ended().await;
        }
    });
}

#[apply(both_schedulers)]
async fn plain_calls_that_nobody_awaits_run_one_after_another() {
    let (actor, journal) = (spawn(Runner), Journal::new());
    let note = |number: u32| actor.plain_shared(move || journal.record(number.to_string()));
    wait((0..10).map(note).collect(), 10, None).await;
    assert_eq!(journal.entries().concat(), "0123456789");
}

#[apply(paused)]
async fn calls_that_each_use_up_tokios_budget_take_turns() {
    let (actor, journal) = (spawn(Runner), Journal::new());
    let spin = |name: &'static str| {
        actor.shared(async move {
            while journal.count("enough") == 0 {
                for _ in 0..1000 {
                    consume_budget().await;
                }
                journal.record(name);
            }
        })
    };
    let calls = ["a", "b", "c", "d"].map(spin);
    until(|| journal.entries().len() >= 100).await;
    journal.record("enough");
    assert!(["a", "b", "c", "d"].iter().all(|name| journal.count(name) >= 10));
    try_join_all(calls).await.unwrap();
}

#[apply(no_runtime)]
fn a_dropped_runtime_runs_no_destructor_inside_a_wake() {
    let runtime = Scheduler::Paused.runtime();
    // It wakes the next waiter under a lock that a waiter's destructor takes.
    let lock = Arc::new(futures::lock::Mutex::new(()));
    let calls = runtime.block_on(async {
        let hold = |lock: Arc<futures::lock::Mutex<()>>| async move {
            let _guard = lock.lock().await;
            forever().await;
        };
        tokio::spawn(hold(lock.clone()));
        let calls = [(); 3].map(|()| spawn(Runner).shared(hold(lock.clone())));
        rest().await;
        calls
    });
    drop(runtime);
    assert!(calls.iter().all(|call| call.state().has_ended()));
}
