//! A flooded actor starves nothing else, even on one thread.

use std::time::Duration;

use callboard::{ActorRef, ExitReason, context, spawn, spawn_task};
use callboard_tests::{Counter, Runner, RunnerRef, apply, both_schedulers};

/// Checks that timers, other actors and `stop` all make progress.
async fn assert_progress<A: callboard::Actor>(flooded: &ActorRef<A>) {
    tokio::time::sleep(Duration::from_millis(5)).await;
    assert_eq!(spawn(Counter::default()).add_async(1).await.unwrap(), 1);
    flooded.stop();
    assert!(matches!(flooded.join().await, ExitReason::Stopped));
}

#[apply(both_schedulers)]
async fn a_loop_of_awaited_calls_starves_nothing() {
    for call in [callboard_tests::CounterRef::add, callboard_tests::CounterRef::add_async] {
        let counter = spawn(Counter::default());
        let flood = || {
            let counter = counter.clone();
            async move { while call(&counter, 1).await.is_ok() {} }
        };
        let (task, tokio_task) = (spawn_task(flood()), tokio::spawn(flood()));
        assert_progress(&counter).await;
        task.await.unwrap();
        tokio_task.await.unwrap();
    }
}

#[apply(both_schedulers)]
async fn a_loop_of_refused_calls_starves_nothing() {
    let counter = spawn(Counter::default());
    counter.kill();
    let flood = spawn_task(async move { while counter.add(1).await.is_err() {} });
    tokio::time::sleep(Duration::from_millis(5)).await;
    callboard::cancel(&flood, true);
    assert!(flood.await.unwrap_err().is_cancelled());
}

#[apply(both_schedulers)]
async fn a_mailbox_that_never_empties_starves_nothing() {
    fn myself() -> RunnerRef {
        context::myself::<Runner>().unwrap()
    }
    fn plain() {
        drop(myself().plain(plain));
    }
    fn exclusive() {
        drop(myself().exclusive(async { exclusive() }));
    }
    fn shared() {
        drop(myself().shared(async { shared() }));
    }
    for refill in [plain, exclusive, shared] {
        let actor = spawn(Runner);
        drop(actor.plain(refill));
        assert_progress(&actor).await;
    }
}

#[apply(callboard_tests::paused)]
async fn a_long_backlog_is_not_drained_in_one_turn() {
    let counter = spawn(Counter::default());
    for _ in 0..20_000 {
        drop(counter.add(1));
    }
    // From a task, since Tokio polls the future of a `block_on` only after dozens of others.
    let started = async move { 20_000 - counter.pending_calls() };
    // Each of Tokio's 128 units pays for at most 16 calls.
    assert!((1..2_100).contains(&tokio::spawn(started).await.unwrap()));
}

#[apply(callboard_tests::paused)]
async fn a_backlog_of_slow_calls_yields_about_as_often_as_a_channel_would() {
    let actor = spawn(Runner);
    for _ in 0..1_000 {
        drop(actor.plain(|| std::thread::sleep(Duration::from_micros(10))));
    }
    let started = async move { 1_000 - actor.pending_calls() };
    // Tokio's budget is 128.
    assert!((1..200).contains(&tokio::spawn(started).await.unwrap()));
}
