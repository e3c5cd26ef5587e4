//! Waiting for some of many tasks.

use std::cell::Cell;
use std::future::poll_fn;
use std::time::Duration;

use callboard::{TaskHandle, TaskState, as_ended, cancel, spawn, spawn_task, wait};
use callboard_tests::{
    Counter, Gate, HOUR, SECOND, apply, both_schedulers, crash, forever, now, paused,
};
use futures::FutureExt;
use futures::future::join_all;
use tokio::time::{Instant, sleep};

/// Tasks that each sleep for a number of seconds, and return it.
fn sleepers<const N: usize>(seconds: [u32; N]) -> Vec<TaskHandle<u32>> {
    Vec::from(seconds.map(|seconds| {
        spawn_task(async move {
            sleep(seconds * SECOND).await;
            seconds
        })
    }))
}

async fn values(tasks: Vec<TaskHandle<u32>>) -> Vec<u32> {
    futures::future::try_join_all(tasks).await.unwrap()
}

#[apply(paused)]
async fn it_returns_once_enough_have_ended_and_keeps_their_order_and_results() {
    let start = Instant::now();
    let (ended, rest) = wait(sleepers([4, 2, 3, 1]), 2, None).await;
    assert_eq!(start.elapsed(), 2 * SECOND);
    assert_eq!(values(ended).await, [2, 1]);
    assert_eq!(values(rest).await, [4, 3]);
}

#[apply(paused)]
async fn its_timeout_returns_what_has_ended_and_cancels_nothing() {
    let start = Instant::now();
    let (ended, rest) = wait(sleepers([1, 5]), 2, Some(2 * SECOND)).await;
    assert_eq!(start.elapsed(), 2 * SECOND);
    assert_eq!(values(ended).await, [1]);
    assert_eq!(values(rest).await, [5]);
}

#[apply(paused)]
async fn a_count_or_timeout_of_zero_does_not_wait() {
    let start = Instant::now();
    let (ended, rest) = wait(sleepers([1]), 0, None).await;
    assert_eq!((ended.len(), rest.len()), (0, 1));
    let (ended, rest) = wait(vec![TaskHandle::ready(0)], 1, Some(Duration::ZERO)).await;
    assert_eq!((ended.len(), rest.len()), (1, 0));
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[apply(paused)]
async fn a_count_above_the_number_of_tasks_waits_for_all() {
    let (ended, rest) = wait(sleepers([2, 1]), usize::MAX, Some(Duration::MAX)).await;
    assert_eq!((values(ended).await, rest.len()), (vec![2, 1], 0));
    let (ended, rest) = wait(sleepers([]), 1, None).await;
    assert!(ended.is_empty() && rest.is_empty());
}

#[apply(both_schedulers)]
async fn failed_and_cancelled_tasks_count_as_ended() {
    let tasks = [spawn_task(async { crash() }), spawn_task(forever()), spawn_task(forever())];
    cancel(&tasks[1], true);
    let references = tasks.iter().map(TaskHandle::task_ref).collect();
    let (ended, rest) = wait(references, 2, Some(HOUR)).await;
    let states: Vec<_> = ended.iter().map(callboard::TaskRef::state).collect();
    assert_eq!(states, [TaskState::Failed, TaskState::Cancelled]);
    assert_eq!(rest, [tasks[2].task_ref()]);
}

#[apply(both_schedulers)]
async fn it_takes_many_calls_and_every_kind_of_handle() {
    let counter = spawn(Counter::default());
    let calls = (0..10_000).map(|_| counter.add(1)).collect();
    assert_eq!(wait(calls, 10_000, None).await.0.len(), 10_000);

    let shared = counter.total().shared();
    assert_eq!(wait(vec![shared.clone(), shared], 2, None).await.0.len(), 2);
    let (mut ended, _) = wait(vec![counter.total().cancel_on_drop()], 1, None).await;
    assert_eq!(ended.remove(0).await.unwrap(), 10_000);
}

#[apply(both_schedulers)]
async fn it_gives_no_more_than_the_count_when_more_have_ended() {
    let (ended, rest) = wait([(); 3].map(TaskHandle::ready).into(), 1, None).await;
    assert_eq!((ended.len(), rest.len()), (1, 2));
}

#[apply(both_schedulers)]
async fn as_ended_gives_each_task_once_in_the_order_that_they_end() {
    let gates = [(); 3].map(|()| Gate::new());
    let mut tasks = as_ended(gates[..2].iter().map(|gate| spawn_task(gate.pass())));
    let last = spawn_task(gates[2].pass());
    let id = last.id();
    tasks.push(last);
    assert!(now(tasks.next()).is_none());
    gates[2].open();
    assert_eq!((tasks.next().await.unwrap().id(), tasks.len()), (id, 2));
    for gate in &gates[..2] {
        gate.open();
        tasks.next().await.unwrap().await.unwrap();
    }
    assert!(tasks.is_empty() && tasks.next().await.is_none());
}

#[apply(both_schedulers)]
async fn joining_many_ended_handles_polls_each_a_bounded_number_of_times() {
    const TASKS: usize = 50_000;
    let polls = Cell::new(0);
    let counted = |n| {
        let (mut handle, polls) = (TaskHandle::ready(n), &polls);
        poll_fn(move |cx| {
            polls.set(polls.get() + 1);
            handle.poll_unpin(cx)
        })
    };
    assert_eq!(join_all((0..TASKS).map(counted)).await.len(), TASKS);
    assert!(polls.get() < 2 * TASKS, "{} polls", polls.get());
}
