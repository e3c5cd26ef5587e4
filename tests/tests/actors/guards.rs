//! A reference whose calls are cancelled when their handles are dropped.

use callboard::{System, TaskOptions, Topic, spawn, spawn_task};
use callboard_tests::{Counter, CounterRef, Runner, SECOND, apply, crash, forever, paused, settle};
use futures::future::try_join_all;

fn guarded() -> TaskOptions {
    TaskOptions::new().cancel_on_drop()
}

#[apply(paused)]
async fn a_timeout_and_a_failed_join_leave_nothing_running() {
    let actor = spawn(Runner).with(guarded());
    let tree = || actor.shared(async { spawn_task(forever()).await.unwrap() });
    assert!(tokio::time::timeout(SECOND, tree()).await.is_err());
    let failing = guarded().spawn(async {
        settle().await;
        crash();
    });
    assert!(try_join_all([tree(), failing, tree()]).await.is_err());
    settle().await;
    assert_eq!(System::current().list_tasks().len(), 0);
}

#[apply(paused)]
async fn a_call_that_gave_its_result_keeps_its_children() {
    let actor = spawn(Runner).with(guarded());
    let child = actor.plain(|| spawn_task(forever()).task_ref()).await.unwrap();
    settle().await;
    assert!(!child.state().has_ended());
}

#[apply(paused)]
async fn timers_topics_and_feeds_still_get_their_calls_through() {
    let (counter, topic) = (spawn(Counter::default()).with(guarded()), Topic::new());
    counter.call_after(SECOND, |counter| counter.add(1));
    topic.subscribe(&counter, CounterRef::add);
    topic.publish(10);
    counter.feed(futures::stream::iter([100]), CounterRef::add).await.unwrap();
    tokio::time::sleep(2 * SECOND).await;
    assert_eq!(counter.total().await.unwrap(), 111);
}
