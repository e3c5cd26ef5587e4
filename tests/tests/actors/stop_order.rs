//! The order in which a shutdown stops actors, and which of them it waits for.

use std::future::ready;
use std::time::Duration;

use callboard::{ActorOptions, ExitReason, Pool, System, context, spawn, spawn_task};
use callboard_tests::{
    Counter, Gate, HOUR, Journal, Runner, RunnerRef, SECOND, Tray, apply, both_schedulers, forever,
    now, paused, settle,
};
use tokio::time::{Instant, advance, sleep};

use crate::service::{Plan, Service, ServiceRef};

/// An actor that has started, and so is owed its `on_stop`.
async fn elder(journal: Journal) -> ServiceRef {
    let elder = Plan::new(journal).spawn();
    elder.ready().await.unwrap();
    elder
}

/// An actor whose stop hook calls `store`, and records whether it could.
fn flushing(store: RunnerRef, journal: Journal) -> Plan {
    Plan::new(Journal::new()).on_stop(move || {
        let flush = store.plain(|| ());
        async move {
            journal.record(format!("flushed: {}", flush.await.is_ok()));
            Ok(())
        }
    })
}

fn runners() -> Pool<Runner> {
    ActorOptions::new().spawn_pool(2, || ready(Ok::<_, &str>(Runner))).unwrap()
}

#[apply(both_schedulers)]
async fn actors_stop_newest_first_and_each_hook_can_call_older_ones() {
    let (order, counter) = (Journal::new(), spawn(Counter::default()));
    let actors = ["oldest", "middle", "newest"].map(|name| {
        let counter = counter.clone();
        let plan = Plan::new(Journal::new()).on_stop(move || {
            let counter = counter.clone();
            async move {
                settle().await;
                order.record(format!("{name} {}", counter.add_async(1).await.unwrap()));
                Ok(())
            }
        });
        plan.spawn()
    });
    for actor in &actors {
        actor.ready().await.unwrap();
    }
    System::current().shutdown(HOUR).await;
    assert_eq!(order.entries(), ["newest 1", "middle 2", "oldest 3"]);
}

#[apply(paused)]
async fn a_call_on_a_pool_can_shut_the_system_down() {
    let (start, journal) = (Instant::now(), Journal::new());
    let (_elder, pool) = (elder(journal).await, runners());
    let report = pool.exclusive(async { System::current().shutdown(HOUR).await }).await.unwrap();
    assert_eq!((report.abandoned.len(), pool.join().await), (0, ExitReason::Shutdown));
    assert_eq!((journal.count("stop"), start.elapsed()), (1, Duration::ZERO));
}

#[apply(paused)]
async fn a_pool_with_a_stuck_member_holds_up_no_older_actor() {
    let journal = Journal::new();
    let (_elder, pool) = (elder(journal).await, runners());
    let stuck = pool.cooperative(forever());
    let report = System::current().shutdown(SECOND).await;
    assert_eq!(
        (report.abandoned.iter().map(|task| task.id).collect::<Vec<_>>(), journal.count("stop")),
        (vec![stuck.id()], 1)
    );
}

#[apply(paused)]
async fn the_heir_to_a_stuck_actors_name_holds_up_no_older_actor() {
    let (journal, named) = (Journal::new(), ActorOptions::new().name("runner"));
    let (_elder, stuck) = (elder(journal).await, named.spawn(Runner).unwrap());
    drop(stuck.cooperative(forever()));
    stuck.stop();
    let _heir = named.get_or_spawn(Runner).unwrap();
    System::current().shutdown(SECOND).await;
    assert_eq!(journal.count("stop"), 1);
}

#[apply(paused)]
async fn a_blocking_body_that_a_kill_left_behind_holds_up_no_older_actor() {
    let (journal, gate) = (Journal::new(), Gate::new());
    let (elder, killed) = (elder(journal).await, spawn(Runner));
    drop(killed.blocking(move || gate.pass_blocking()));
    gate.reached(1).await;
    killed.kill();
    let shutdown = tokio::spawn(System::current().shutdown(100 * SECOND));
    // Paused time does not move by itself while a blocking thread is busy.
    while now(elder.join()).is_none() {
        advance(SECOND).await;
    }
    gate.open();
    shutdown.await.unwrap();
    assert_eq!(journal.count("stop"), 1);
}

#[apply(both_schedulers)]
async fn a_blocking_body_that_a_crash_left_behind_has_time_to_return_before_older_actors_stop() {
    let (journal, gate) = (Journal::new(), Gate::new());
    let _elder = elder(journal).await;
    let crashed = Plan::new(journal).spawn();
    drop(crashed.block(gate));
    gate.reached(1).await;
    crashed.run(async { callboard_tests::crash() }).await.unwrap_err();
    let shutdown = tokio::spawn(System::current().shutdown(HOUR));
    settle().await;
    gate.open();
    shutdown.await.unwrap();
    assert_eq!(journal.entries()[4..], ["returned", "stop", "dropped", "stop", "dropped"]);
}

#[apply(paused)]
async fn a_start_that_never_ends_holds_up_no_older_actor() {
    let journal = Journal::new();
    let _elder = elder(journal).await;
    let stuck = Plan::new(Journal::new()).starting_at(Gate::new()).spawn();
    System::current().shutdown(SECOND).await;
    assert_eq!((journal.count("stop"), stuck.join().await), (1, ExitReason::Shutdown));
}

#[apply(paused)]
async fn a_call_that_a_slow_start_leaves_running_is_cancelled_and_its_actor_stopped() {
    let journal = Journal::new();
    let plan = Plan::new(journal).on_start(|| async {
        sleep(SECOND).await;
        drop(context::myself::<Service>().unwrap().run(forever()));
        Ok(())
    });
    let _actor = plan.spawn();
    let report = System::current().shutdown(5 * SECOND).await;
    assert_eq!((report.cancelled.len(), report.abandoned.len(), journal.count("stop")), (1, 0, 1));
}

#[apply(paused)]
async fn neither_a_backoff_nor_a_pool_that_waits_for_resources_delays_it() {
    let (start, options) = (Instant::now(), ActorOptions::new().max_restarts(u32::MAX));
    let _failing = options.spawn_with(|| ready(Err::<Runner, _>("no disk"))).unwrap();
    let unplaced = options.resource("gpu", 1).spawn_pool(2, || ready(Ok::<_, &str>(Runner)));
    System::current().shutdown(HOUR).await;
    assert_eq!(start.elapsed(), Duration::ZERO);
    assert_eq!(now(unplaced.unwrap().join()), Some(ExitReason::Shutdown));
}

#[apply(paused)]
async fn an_actor_that_a_cancelled_task_lets_go_of_can_still_call_older_ones() {
    let (store, journal) = (spawn(Runner), Journal::new());
    let plan = Plan::new(Journal::new()).on_stop(move || {
        let flush = store.exclusive(sleep(SECOND));
        async move {
            journal.record(format!("flushed: {}", flush.await.is_ok()));
            Ok(())
        }
    });
    let writer = plan.spawn();
    spawn_task(async move {
        // So that the task outlives the start of the hook.
        context::on_cancel(settle());
        let _writer = writer;
        forever().await;
    });
    let report = System::current().shutdown(HOUR).await;
    assert_eq!((report.cancelled.len(), report.abandoned.len()), (1, 0));
    assert_eq!(journal.entries(), ["flushed: true"]);
}

#[apply(paused)]
async fn a_hook_that_never_ends_does_not_keep_what_cleanups_leave_from_being_cancelled() {
    let journal = Journal::new();
    let busy = elder(journal).await;
    let stuck = Plan::new(Journal::new()).stopping_at(Gate::new()).spawn();
    spawn_task(async move {
        context::on_cancel(async move { drop(busy.run(forever())) });
        let _stuck = stuck;
        forever().await;
    });
    let report = System::current().shutdown(HOUR).await;
    assert_eq!((report.cancelled.len(), report.abandoned.len(), journal.count("stop")), (2, 0, 1));
}

#[apply(paused)]
async fn actors_that_a_hook_leaves_stuck_hold_up_no_older_actor() {
    let journal = Journal::new();
    let _elder = elder(journal).await;
    let uplinks: Vec<_> = (0..50).map(|_| spawn(Runner)).collect();
    let plan = Plan::new(Journal::new()).on_stop(move || {
        for uplink in &uplinks {
            drop(uplink.exclusive(forever()));
        }
        ready(Ok(()))
    });
    let _app = plan.spawn();
    let report = System::current().shutdown(SECOND).await;
    assert_eq!((report.abandoned.len(), journal.count("stop")), (50, 1));
}

#[apply(paused)]
async fn an_actor_that_a_stuck_one_keeps_busy_can_still_call_older_ones() {
    let journal = Journal::new();
    let plan = flushing(spawn(Runner), journal);
    let (cache, uplink) = (plan.spawn(), spawn(Runner));
    let plan = Plan::new(Journal::new()).on_stop(move || {
        let cache = cache.clone();
        drop(uplink.exclusive(async move { while cache.run(sleep(7 * SECOND)).await.is_ok() {} }));
        ready(Ok(()))
    });
    let _app = plan.spawn();
    System::current().shutdown(HOUR).await;
    assert_eq!(journal.entries(), ["flushed: true"]);
}

#[apply(paused)]
async fn an_actor_that_counted_as_stuck_and_is_free_by_its_turn_can_still_call_older_ones() {
    let journal = Journal::new();
    let plan = flushing(spawn(Runner), journal);
    let cache = plan.spawn();
    let slow_hook = || async {
        sleep(10 * SECOND).await;
        Ok(())
    };
    let _between = Plan::new(Journal::new()).on_stop(slow_hook).spawn();
    let (uplink, busy) = (spawn(Runner), cache.clone());
    let plan = Plan::new(Journal::new()).on_stop(move || {
        drop((uplink.exclusive(forever()), busy.run(sleep(55 * SECOND))));
        ready(Ok(()))
    });
    let _app = plan.spawn();
    System::current().shutdown(100 * SECOND).await;
    assert_eq!(journal.entries(), ["flushed: true"]);
}

#[apply(paused)]
async fn a_pool_finishes_the_calls_that_a_hook_left_in_its_queue() {
    let pool = ActorOptions::new().spawn_pool(1, || ready(Ok::<_, &str>(Runner))).unwrap();
    let (members, journal) = (pool.clone(), Journal::new());
    let plan = Plan::new(Journal::new()).on_stop(move || {
        for _ in 0..10 {
            members.exclusive(async move {
                sleep(SECOND).await;
                journal.record("done");
            });
        }
        ready(Ok(()))
    });
    let _app = plan.spawn();
    System::current().shutdown(HOUR).await;
    assert_eq!(journal.count("done"), 10);
}

#[apply(paused)]
async fn the_members_of_a_dropped_pool_end_because_of_the_shutdown() {
    let member = runners().members()[0].clone();
    settle().await;
    System::current().shutdown(HOUR).await;
    assert_eq!(member.join().await, ExitReason::Shutdown);
}

#[apply(paused)]
async fn the_members_of_a_pool_stop_one_at_a_time() {
    let plan = Plan::new(Journal::new()).on_stop(|| async {
        sleep(SECOND).await;
        Ok(())
    });
    let pool =
        ActorOptions::new().spawn_pool(3, move || ready(Ok::<_, &str>(plan.build()))).unwrap();
    pool.ready().await.unwrap();
    let start = Instant::now();
    System::current().shutdown(HOUR).await;
    assert_eq!(start.elapsed(), 3 * SECOND);
}

#[apply(paused)]
async fn a_dropped_heir_to_a_stuck_actors_name_takes_no_time_from_older_hooks() {
    let (journal, named) = (Journal::new(), ActorOptions::new().name("runner"));
    let plan = Plan::new(Journal::new()).on_stop(move || async move {
        sleep(30 * SECOND).await;
        journal.record("flushed");
        Ok(())
    });
    let (_elder, stuck) = (plan.spawn(), named.spawn(Runner).unwrap());
    drop(stuck.cooperative(forever()));
    stuck.stop();
    drop(named.get_or_spawn(Runner).unwrap());
    System::current().shutdown(100 * SECOND).await;
    assert_eq!(journal.entries(), ["flushed"]);
}

#[apply(paused)]
async fn a_call_that_one_members_hook_leaves_on_another_holds_up_no_older_actor() {
    let (journal, target) = (Journal::new(), Tray::<ServiceRef>::new());
    let _elder = elder(journal).await;
    let plan = Plan::new(Journal::new()).on_stop(move || async move {
        sleep(30 * SECOND).await;
        drop(target.take().await.run(forever()));
        Ok(())
    });
    let pool = ActorOptions::new().spawn_pool(2, move || ready(Ok::<_, &str>(plan.build())));
    let pool = pool.unwrap();
    pool.ready().await.unwrap();
    target.put(pool.members()[0].clone());
    System::current().shutdown(100 * SECOND).await;
    assert_eq!(journal.count("stop"), 1);
}

#[apply(paused)]
async fn an_heir_that_came_free_and_is_stopping_can_still_call_older_actors() {
    let (store, journal) = (spawn(Runner), Journal::new());
    let named = ActorOptions::new().name("service");
    let first = named.spawn(Runner).unwrap();
    drop(first.cooperative(sleep(130 * SECOND)));
    first.stop();
    let plan = Plan::new(Journal::new()).on_stop(move || {
        let store = store.clone();
        async move {
            sleep(SECOND).await;
            journal.record(format!("flushed: {}", store.plain(|| ()).await.is_ok()));
            Ok(())
        }
    });
    let heir = named.get_or_spawn(plan.build()).unwrap();
    let _app = (Plan::new(Journal::new()))
        .on_stop(move || {
            let heir = heir.clone();
            async move {
                sleep(10 * SECOND).await;
                heir.stop();
                Ok(())
            }
        })
        .spawn();
    System::current().shutdown(100 * SECOND).await;
    assert_eq!(journal.entries(), ["flushed: true"]);
}
