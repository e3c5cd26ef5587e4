//! How a pool and its members start, restart and end.

use std::pin::pin;

use callboard::TaskErrorKind::{ActorDied, Panicked, Shutdown};
use callboard::{ActorOptions, ExitReason, SpawnError, System, TaskState, get_actor};
use callboard_tests::{
    Gate, HOUR, Journal, SECOND, Scheduler, apply, assert_mentions, both_schedulers, kind,
    no_runtime, now, paused, settle,
};
use futures::future::{join_all, try_join_all};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use crate::support::{Worker, WorkerRef, factory, open_gate, pool};

fn restarting() -> ActorOptions {
    ActorOptions::new().max_restarts(u32::MAX)
}

#[apply(both_schedulers)]
async fn ready_waits_for_every_member_and_calls_for_only_one() {
    let journal = Journal::new();
    let pool = ActorOptions::new().resource("gpu", 1).spawn_pool(2, factory(journal)).unwrap();
    let (call, mut ready) = (pool.serial(), pin!(pool.ready()));
    assert_eq!(call.state(), TaskState::WaitingForActor);
    System::current().add_resource("gpu", 1);
    call.await.unwrap();
    assert!(now(&mut ready).is_none());
    System::current().add_resource("gpu", 1);
    ready.await.unwrap();
    assert_eq!(journal.count("start"), 2);
}

#[apply(both_schedulers)]
async fn a_pool_whose_members_cannot_start_fails_with_their_cause() {
    let pool = ActorOptions::new().spawn_pool(3, || async { Err::<Worker, _>("no disk") }).unwrap();
    assert_mentions(&pool.serial().await.unwrap_err(), "no disk");
    assert_mentions(&pool.ready().await.unwrap_err(), "no disk");
    assert!(matches!(pool.join().await, ExitReason::StartFailed(_)));
}

#[apply(paused)]
async fn calls_avoid_a_restarting_member_and_its_keys_wait_for_it() {
    let pool = pool(2, restarting().restart_backoff(HOUR, HOUR), Journal::new()).await;
    let down = pool.by_key("key").clone();
    assert_eq!(kind(down.crash().await), Panicked);
    let keyed = pool.by_key("key").hold(open_gate());
    for _ in 0..10 {
        assert_ne!(pool.hold(open_gate()).await.unwrap(), down.id());
    }
    assert_eq!(keyed.state(), TaskState::WaitingForActor);
    assert_eq!(keyed.await.unwrap(), down.id());
}

#[apply(both_schedulers)]
async fn among_many_crashes_every_other_call_runs_exactly_once() {
    let journal = Journal::new();
    let pool = pool(3, restarting(), journal).await;
    let (crashes, notes): (Vec<_>, Vec<_>) =
        (0..300).map(|_| (pool.crash(), pool.note("ran"))).unzip();
    try_join_all(notes).await.unwrap();
    assert!(join_all(crashes).await.iter().all(Result::is_err));
    assert_eq!(journal.count("ran"), 300);
}

#[apply(both_schedulers)]
async fn a_retry_call_moves_from_a_dead_member_to_another() {
    let pool = pool(2, ActorOptions::new(), Journal::new()).await;
    let (busy, gate) = (pool.members()[1].occupy().await, Gate::new());
    let (retried, other) = (pool.persist(gate), pool.share(gate));
    gate.reached(2).await;
    pool.members()[0].kill();
    assert_eq!(kind(other.await), ActorDied);
    gate.reached(3).await;
    gate.open();
    assert_eq!(retried.await.unwrap(), 2, "the serial of the dead member's successor");
    busy.open();
}

#[apply(both_schedulers)]
async fn a_kill_skips_the_cleanups_of_one_attempt_and_not_of_the_retry() {
    let (journal, gate) = (Journal::new(), Gate::new());
    let pool = pool(2, ActorOptions::new(), journal).await;
    let busy = pool.members()[1].occupy().await;
    let retried = pool.persist_tidily(gate);
    gate.reached(1).await;
    pool.members()[0].kill();
    busy.open();
    gate.reached(2).await;
    assert_eq!(journal.count("cleanup"), 0);
    callboard::cancel(&retried, true);
    assert!(retried.await.unwrap_err().is_cancelled());
    assert_eq!(journal.count("cleanup"), 1);
}

#[apply(paused)]
async fn a_stopped_pool_drains_very_many_running_calls_one_by_one() {
    const CALLS: usize = 100_000;
    let options = ActorOptions::new().max_concurrency(CALLS).max_pending_calls(CALLS);
    let pool = pool(1, options, Journal::new()).await;
    let calls = (0..CALLS).map(|_| oneshot::channel()).map(|(tx, rx)| (tx, pool.run(rx)));
    let calls: Vec<_> = calls.collect();
    pool.stop();
    settle().await;
    for (release, call) in calls {
        release.send(()).unwrap();
        call.await.unwrap().unwrap();
    }
    assert_eq!(pool.join().await, ExitReason::Stopped);
}

#[apply(both_schedulers)]
async fn retries_run_out() {
    let pool = pool(1, restarting().max_task_retries(2), Journal::new()).await;
    let gate = Gate::new();
    let call = pool.persist(gate);
    for run in 1..=3 {
        gate.reached(run).await;
        assert_eq!(kind(pool.crash().await), Panicked);
    }
    assert_eq!((kind(call.await), gate.arrivals()), (ActorDied, 3));
}

#[apply(both_schedulers)]
async fn an_accepted_call_is_retried_after_its_pool_was_stopped_or_dropped() {
    for stop in [true, false] {
        let pool = pool(1, restarting(), Journal::new()).await;
        let (gate, member, ended) = (Gate::new(), pool.members()[0].downgrade(), pool.join());
        let call = pool.persist(gate);
        gate.reached(1).await;
        if stop {
            pool.stop();
        }
        drop(pool);
        settle().await;
        assert_eq!(kind(member.upgrade().unwrap().crash().await), Panicked);
        gate.open();
        assert_eq!((call.await.unwrap(), ended.await), (1, ExitReason::Stopped));
    }
}

#[apply(both_schedulers)]
async fn stop_refuses_new_calls_and_finishes_accepted_ones() {
    let journal = Journal::new();
    let pool = pool(2, ActorOptions::new(), journal).await;
    let gate = Gate::new();
    let mut accepted: Vec<_> = (0..6).map(|_| pool.hold(gate)).collect();
    accepted.push(pool.by_key(&1).hold(gate));
    pool.stop();

    let mut refused = vec![pool.serial(), pool.by_key(&1).serial()];
    refused.extend(pool.broadcast(WorkerRef::serial));
    assert_eq!(join_all(refused).await.into_iter().map(kind).collect::<Vec<_>>(), [ActorDied; 3]);
    gate.open();
    try_join_all(accepted).await.unwrap();
    assert_eq!((pool.join().await, journal.count("stop")), (ExitReason::Stopped, 2));
    assert_eq!(System::current().list_actors(), []);
}

#[apply(both_schedulers)]
async fn kill_fails_every_call_and_runs_no_hook() {
    for stop_first in [false, true] {
        let journal = Journal::new();
        let pool = pool(2, restarting(), journal).await;
        let gate = Gate::new();
        let calls: Vec<_> = (0..6).map(|_| pool.persist(gate)).collect();
        gate.reached(4).await;
        if stop_first {
            pool.stop();
        }
        pool.kill();
        assert_eq!(kind(pool.by_key(&1).serial().await), ActorDied);
        assert_eq!(join_all(calls).await.into_iter().map(kind).collect::<Vec<_>>(), [ActorDied; 6]);
        assert_eq!((pool.join().await, journal.count("stop")), (ExitReason::Killed, 0));
    }
}

#[apply(both_schedulers)]
async fn kill_resolves_a_blocking_call_and_join_waits_for_its_thread() {
    let pool = pool(1, ActorOptions::new(), Journal::new()).await;
    let gate = Gate::new();
    let call = pool.persist_blocking(gate);
    gate.reached(1).await;
    pool.kill();
    assert_eq!(kind(call.await), ActorDied);
    assert!(now(pool.join()).is_none());
    gate.open();
    assert_eq!(pool.join().await, ExitReason::Killed);
}

#[apply(both_schedulers)]
async fn no_call_after_a_restart_sees_an_old_state() {
    let journal = Journal::new();
    let pool = pool(3, ActorOptions::new(), journal).await;
    for round in 1..=50 {
        let gate = Gate::new();
        let running = pool.hold(gate);
        gate.reached(1).await;
        pool.restart().unwrap();
        let mut calls = vec![pool.serial(), pool.by_key(&round).serial()];
        calls.extend(pool.broadcast(WorkerRef::serial));
        assert_eq!(kind(running.await), ActorDied);
        assert!(try_join_all(calls).await.unwrap().iter().all(|serial| serial / 3 == round));
    }
    pool.restart().unwrap();
    pool.ready().await.unwrap();
    assert_eq!(journal.count("start"), 3 * 52);
}

#[apply(both_schedulers)]
async fn a_dropped_pool_finishes_its_calls_and_stops() {
    let journal = Journal::new();
    let pool = pool(3, ActorOptions::new(), journal).await;
    let (calls, ended) = ((0..20).map(|item| pool.push(item)).collect::<Vec<_>>(), pool.join());
    drop(pool);
    try_join_all(calls).await.unwrap();
    assert_eq!((ended.await, journal.count("stop")), (ExitReason::Stopped, 3));
}

#[apply(both_schedulers)]
async fn a_member_that_is_still_referred_to_outlives_its_dropped_pool() {
    let journal = Journal::new();
    let pool = pool(2, ActorOptions::new(), journal).await;
    let (kept, other, ended) = (pool.members()[0].clone(), pool.members()[1].join(), pool.join());
    drop(pool);
    other.await;
    kept.serial().await.unwrap();
    drop(kept);
    assert_eq!((ended.await, journal.count("stop")), (ExitReason::Stopped, 2));
}

#[apply(both_schedulers)]
async fn join_reports_a_member_that_failed_to_stop() {
    struct Leaky;
    #[callboard::actor]
    impl Leaky {
        #[on_stop]
        #[expect(clippy::unused_self, reason = "a hook has a receiver")]
        fn close(&self) -> Result<(), &'static str> {
            Err("stuck valve")
        }
    }
    let pool = ActorOptions::new().spawn_pool(2, || async { Ok::<_, &str>(Leaky) }).unwrap();
    pool.ready().await.unwrap();
    pool.stop();
    assert_eq!(pool.join().await.to_string(), "failed to stop: stuck valve");
}

#[apply(both_schedulers)]
async fn the_name_leads_to_the_whole_pool_and_is_free_after_join() {
    let (journal, options) = (Journal::new(), ActorOptions::new().name("crew").keep_alive());
    drop(pool(2, options.clone(), journal).await);
    let taken = options.spawn_pool(2, factory(journal));
    assert!(matches!(taken, Err(SpawnError::NameTaken { .. })));

    let (found, gate) = (get_actor::<Worker>("crew").unwrap(), Gate::new());
    let calls = [found.hold(gate), found.hold(gate)];
    gate.reached(2).await;
    gate.open();
    try_join_all(calls).await.unwrap();
    found.stop();
    found.join().await;
    assert_eq!(journal.count("start"), 2);
    pool(1, options, journal).await.serial().await.unwrap();
}

#[apply(both_schedulers)]
async fn a_running_call_keeps_a_dropped_pool_within_reach() {
    let pool = pool(2, ActorOptions::new().name("crew"), Journal::new()).await;
    let (weak, gate) = (pool.downgrade(), pool.occupy().await);
    drop(pool);
    assert_eq!(get_actor::<Worker>("crew").unwrap().id(), weak.id());
    weak.upgrade().unwrap().serial().await.unwrap();
    gate.open();
}

#[apply(paused)]
async fn timers_whose_calls_overlap_do_not_keep_a_pool_going() {
    let pool = pool(2, ActorOptions::new(), Journal::new()).await;
    for period in [2, 3, 5] {
        pool.call_every(period * SECOND, |it| it.run(sleep(7 * SECOND)));
    }
    sleep(20 * SECOND).await;
    let ended = pool.join();
    drop(pool);
    assert_eq!(timeout(HOUR, ended).await.unwrap(), ExitReason::Stopped);
}

#[apply(paused)]
async fn a_dropped_pool_makes_way_for_the_heir_to_its_name_though_a_member_is_referred_to() {
    let (journal, options) = (Journal::new(), ActorOptions::new().name("crew"));
    let kept = pool(2, options.clone(), journal).await.members()[0].clone();
    settle().await;
    let heir = options.get_or_spawn_with(factory(journal)).unwrap();
    timeout(HOUR, heir.ready()).await.expect("the pool has made way").unwrap();
    assert_eq!(now(kept.join()), Some(ExitReason::Stopped));
}

#[apply(both_schedulers)]
async fn shutdown_finishes_accepted_calls_and_stops_every_member() {
    let journal = Journal::new();
    let pool = pool(3, ActorOptions::new(), journal).await;
    let calls: Vec<_> = (0..100).map(|item| pool.push(item)).collect();
    let report = System::current().shutdown(HOUR).await;
    assert_eq!((report.cancelled, report.abandoned), (vec![], vec![]));
    try_join_all(calls).await.unwrap();
    assert_eq!((now(pool.join()), journal.count("stop")), (Some(ExitReason::Shutdown), 3));
    assert_eq!(kind(pool.serial().await), Shutdown);
}

#[apply(paused)]
async fn shutdown_cancels_and_reports_the_calls_that_outlast_it() {
    let pool = pool(1, ActorOptions::new(), Journal::new()).await;
    let calls = [pool.hold(Gate::new()), pool.hold(Gate::new())];
    let report = System::current().shutdown(SECOND).await;
    assert_eq!((report.cancelled.len(), report.abandoned), (2, vec![]));
    assert!(join_all(calls).await.into_iter().all(|call| call.unwrap_err().is_cancelled()));
}

#[apply(no_runtime)]
fn dropping_the_runtime_resolves_every_call() {
    for scheduler in [Scheduler::CurrentThread, Scheduler::MultiThread] {
        let (pool, calls) = scheduler.runtime().block_on(async {
            let (pool, gate) = (pool(1, ActorOptions::new(), Journal::new()).await, Gate::new());
            let calls = [pool.persist(gate), pool.persist(gate), pool.persist(gate)];
            gate.reached(2).await;
            (pool, calls)
        });
        assert_eq!(calls.map(|call| kind(call.blocking_get())), [Shutdown; 3]);
        assert_eq!(now(pool.join()), Some(ExitReason::Shutdown));
    }
}
