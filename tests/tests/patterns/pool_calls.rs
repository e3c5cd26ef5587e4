//! Which member of a pool gets a call, and when.

use std::collections::HashSet;
use std::pin::pin;

use callboard::TaskErrorKind::{Cancelled, DeadlineExceeded, MailboxFull};
use callboard::{ActorId, ActorOptions, Pool, System, TaskOptions, TaskState, cancel, spawn_task};
use callboard_tests::{
    Gate, Journal, SECOND, Tray, apply, assert_mentions, both_schedulers, kind, now, paused, settle,
};
use futures::future::try_join_all;

use crate::support::{Worker, WorkerRef, factory, open_gate, pool};

async fn plain_pool(size: usize) -> Pool<Worker> {
    pool(size, ActorOptions::new(), Journal::new()).await
}

fn distinct(ids: &[ActorId]) -> usize {
    ids.iter().collect::<HashSet<_>>().len()
}

#[apply(both_schedulers)]
async fn a_call_never_waits_behind_a_slow_member_while_another_is_free() {
    let pool = plain_pool(3).await;
    let slow = Gate::new();
    let held = [pool.hold(slow), pool.hold(slow)];
    let quick = try_join_all((0..200).map(|_| pool.hold(open_gate()))).await.unwrap();
    assert_eq!(distinct(&quick), 1);
    slow.open();
    assert!(!try_join_all(held).await.unwrap().contains(&quick[0]));
}

#[apply(both_schedulers)]
async fn a_waiting_call_goes_to_whichever_member_frees_up_first() {
    for first in 0..3 {
        let pool = plain_pool(3).await;
        let mut gates = Vec::new();
        for member in pool.members() {
            gates.push(member.occupy().await);
        }
        let waiting = pool.hold(open_gate());
        assert_eq!((waiting.state(), pool.pending_calls()), (TaskState::Queued, 1));
        gates[first].open();
        assert_eq!(waiting.await.unwrap(), pool.members()[first].id());
    }
}

#[apply(both_schedulers)]
async fn concurrent_calls_fill_idle_members_first_and_keep_each_limit() {
    let pool = plain_pool(3).await;
    let gate = Gate::new();
    let mut calls: Vec<_> = (0..7).map(|_| pool.share(gate)).collect();
    gate.reached(6).await;
    settle().await;
    assert_eq!((gate.arrivals(), calls.pop().unwrap().state()), (6, TaskState::Queued));
    gate.open();
    let ids = try_join_all(calls).await.unwrap();
    assert_eq!((distinct(&ids[..3]), distinct(&ids[3..])), (3, 3));
}

#[apply(both_schedulers)]
async fn calls_start_in_order() {
    let pool = plain_pool(1).await;
    for item in 0..500 {
        pool.push(item);
    }
    assert_eq!(pool.items().await.unwrap(), (0..500).collect::<Vec<_>>());
}

#[apply(both_schedulers)]
async fn calls_from_many_threads_each_run_once() {
    let pool = plain_pool(4).await;
    let callers = (0..4).map(|caller| {
        let pool = pool.clone();
        tokio::task::spawn_blocking(move || {
            let push = |item| match item % 3 {
                0 => pool.by_key(&item).push(item),
                _ => pool.push(item),
            };
            let calls: Vec<_> = (caller * 1000..(caller + 1) * 1000).map(push).collect();
            calls.into_iter().try_for_each(callboard::TaskHandle::blocking_get).unwrap();
        })
    });
    try_join_all(callers).await.unwrap();
    let mut items = try_join_all(pool.broadcast(WorkerRef::items)).await.unwrap().concat();
    items.sort_unstable();
    assert_eq!(items, (0..4000).collect::<Vec<_>>());
}

#[apply(both_schedulers)]
async fn a_full_group_holds_up_no_other_call() {
    let pool = plain_pool(2).await;
    let gate = Gate::new();
    let through_pool: Vec<_> = (0..4).map(|_| pool.aside(gate)).collect();
    gate.reached(2).await;
    let direct = pool.broadcast(|member| member.aside(gate));
    pool.share(open_gate()).await.unwrap();
    assert_eq!(gate.arrivals(), 2);
    gate.open();
    try_join_all(through_pool.into_iter().chain(direct)).await.unwrap();
}

#[apply(paused)]
async fn a_call_does_not_overtake_an_exclusive_one_that_waits_on_the_member() {
    let pool = plain_pool(1).await;
    let (gate, later) = (Gate::new(), open_gate());
    pool.share(gate);
    gate.reached(1).await;
    pool.members()[0].push(1);
    let call = pool.share(later);
    settle().await;
    assert_eq!(later.arrivals(), 0);
    gate.open();
    call.await.unwrap();
}

#[apply(both_schedulers)]
async fn equal_keys_run_on_one_member_in_order() {
    let pool = plain_pool(4).await;
    for item in 0..640 {
        pool.by_key(&(item % 32)).push(item);
    }
    for key in 0..32_u32 {
        let mut items = pool.by_key(&key).items().await.unwrap();
        items.retain(|item| item % 32 == key);
        assert_eq!(items, (key..640).step_by(32).collect::<Vec<_>>());
    }
    assert_eq!(distinct(&(0..200).map(|key| pool.by_key(&key).id()).collect::<Vec<_>>()), 4);
    assert_eq!(pool.by_key("alice"), pool.by_key(&String::from("alice")));
}

#[apply(both_schedulers)]
async fn only_the_keys_of_a_dead_member_move() {
    let pool = plain_pool(4).await;
    let owners = || (0..200).map(|key| pool.by_key(&key).id()).collect::<Vec<_>>();
    let (before, dead) = (owners(), &pool.members()[3]);
    dead.kill();
    for (before, after) in before.into_iter().zip(owners()) {
        assert_eq!(before != after, before == dead.id());
    }
}

#[apply(both_schedulers)]
async fn a_broadcast_reaches_each_member_once_and_no_dead_one() {
    let pool = plain_pool(3).await;
    let dead = pool.members().remove(1);
    dead.kill();
    let ids = try_join_all(pool.broadcast(|member| member.hold(open_gate()))).await.unwrap();
    assert_eq!(ids, pool.members().iter().map(|member| member.id()).collect::<Vec<_>>());
    assert_eq!((distinct(&ids), ids.contains(&dead.id())), (3, false));
}

#[apply(both_schedulers)]
async fn a_cancelled_waiting_call_resolves_at_once_and_never_runs() {
    let pool = plain_pool(1).await;
    let gate = pool.occupy().await;
    let call = pool.push(1);
    cancel(&call, true);
    assert_eq!((kind(now(call).unwrap()), pool.pending_calls()), (Cancelled, 0));
    gate.open();
    assert!(pool.items().await.unwrap().is_empty());
}

#[apply(both_schedulers)]
async fn a_recursive_cancel_reaches_running_and_waiting_calls_and_frees_the_members() {
    let pool = plain_pool(2).await;
    let (gate, calls, inner) = (Gate::new(), Tray::new(), pool.clone());
    let parent = spawn_task(async move { (0..3).for_each(|_| calls.put(inner.hold(gate))) });
    gate.reached(2).await;
    parent.task_ref().ended().await;
    cancel(&parent, true);
    for _ in 0..3 {
        assert_eq!(kind(calls.take().await.await), Cancelled);
    }
    try_join_all(pool.broadcast(WorkerRef::serial)).await.unwrap();
    assert_eq!(gate.arrivals(), 2);
}

#[apply(paused)]
async fn a_deadline_covers_waiting_and_running() {
    let pool = plain_pool(1).await;
    let within = |seconds| pool.with(TaskOptions::new().timeout(seconds * SECOND));
    let (running, waiting) = (within(2).hold(Gate::new()), within(1).push(1));
    let (waiting, running) = (waiting.await.unwrap_err(), running.await.unwrap_err());
    assert_eq!((waiting.kind(), waiting.started()), (DeadlineExceeded, false));
    assert_eq!((running.kind(), running.started()), (DeadlineExceeded, true));
    assert!(pool.items().await.unwrap().is_empty());
}

#[apply(both_schedulers)]
async fn a_full_pool_refuses_and_reserve_waits_for_room() {
    let pool = pool(1, ActorOptions::new().max_pending_calls(1), Journal::new()).await;
    let gate = pool.occupy().await;
    pool.push(1);
    assert_eq!(kind(pool.push(2).await), MailboxFull);
    let mut reserve = pin!(pool.reserve());
    assert!(now(&mut reserve).is_none());
    gate.open();
    reserve.await.unwrap().call(|pool| pool.push(3)).await.unwrap();
    assert_eq!(pool.items().await.unwrap(), [1, 3]);
}

#[apply(both_schedulers)]
async fn a_call_is_listed_once_with_the_actor_that_has_it() {
    let pool = plain_pool(1).await;
    pool.occupy().await;
    pool.push(1);
    let tasks = System::current().list_tasks();
    let listed: Vec<_> = tasks.iter().map(|task| (task.name.as_str(), task.actor)).collect();
    let member = pool.members()[0].id();
    assert_eq!(listed, [("Worker.push", Some(pool.id())), ("Worker.hold", Some(member))]);
}

#[apply(both_schedulers)]
async fn a_size_out_of_range_is_refused_and_starts_nothing() {
    for size in [0, 65_537, usize::MAX] {
        let error = ActorOptions::new().spawn_pool(size, factory(Journal::new())).unwrap_err();
        assert_mentions(&error, &format!("size is {size}"));
    }
    assert_eq!(System::current().list_actors(), []);
}
