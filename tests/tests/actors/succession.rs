//! Following a name's holder, and starts that keep failing.

use std::error::Error;
use std::future::ready;
use std::io;

use callboard::TaskErrorKind::{ActorDied, DeadlineExceeded};
use callboard::{ActorOptions, Cause, ExitReason, SpawnError, TaskOptions, get_actor};
use callboard_tests::{
    Counter, Gate, HOUR, Journal, Logs, Runner, SECOND, apply, assert_mentions, both_schedulers,
    crash, kind, paused,
};
use tokio::time::sleep;

use crate::service::{Plan, Service, ServiceRef};

fn named() -> ActorOptions {
    ActorOptions::new().name("child")
}

#[apply(both_schedulers)]
async fn a_spawn_follows_a_holder_that_is_ending() {
    let (journal, gate) = (Journal::new(), Gate::new());
    let old = Plan::new(journal).stopping_at(gate).spawn_with(named());
    old.ready().await.unwrap();
    assert!(matches!(named().spawn(Runner), Err(SpawnError::NameTaken { .. })));
    drop(old);
    let new = Plan::new(journal).spawn_with(named());
    assert_eq!(get_actor::<Service>("child").unwrap(), new);
    gate.reached(1).await;
    gate.open();
    new.ready().await.unwrap();
    assert_eq!(journal.entries(), ["built", "start", "stop", "dropped", "built", "start"]);
}

#[apply(paused)]
async fn a_pool_follows_too() {
    let (journal, gate) = (Journal::new(), Gate::new());
    let old = Plan::new(journal).stopping_at(gate).spawn_with(named());
    old.stop();
    let build = move || ready(Ok::<_, &str>(Plan::new(journal).build()));
    let pool = named().spawn_pool(2, build).unwrap();
    sleep(SECOND).await;
    assert_eq!(journal.count("built"), 1);
    gate.open();
    pool.ready().await.unwrap();
}

struct Parent(ServiceRef);

#[callboard::actor]
impl Parent {
    fn crash(&self) {
        crash();
    }

    fn child(&self) -> ServiceRef {
        self.0.clone()
    }
}

#[apply(paused)]
async fn a_parent_uses_one_restart_for_one_crash_whoever_else_holds_its_child() {
    let build = async || {
        let slow = Plan::new(Journal::new()).on_stop(async || {
            sleep(SECOND).await;
            Ok(())
        });
        named().spawn(slow.build()).map(Parent)
    };
    let parent = ActorOptions::new().max_restarts(2).spawn_with(build).unwrap();
    for keeps_child in [false, true] {
        let child = parent.child().await.unwrap();
        let (busy, ended, _kept) =
            (child.run(sleep(SECOND)), child.join(), keeps_child.then_some(child));
        parent.crash();
        assert_eq!(parent.child().await.unwrap().note("new").await.unwrap(), 1);
        busy.await.unwrap();
        assert_eq!(ended.await, ExitReason::Stopped);
    }
}

#[apply(paused)]
async fn a_start_that_waits_long_says_for_what() {
    let logs = Logs::capture();
    let _unplaced = ActorOptions::new().resource("gpu", 1).spawn(Runner).unwrap();
    sleep(HOUR).await;
    Plan::new(Journal::new()).stopping_at(Gate::new()).spawn_with(named()).stop();
    let _heir = named().spawn(Runner).unwrap();
    sleep(HOUR).await;
    assert_eq!(logs.warnings().len(), 2);
    assert_mentions(&logs.warnings()[0], "gpu");
    assert_mentions(&logs.warnings()[1], "whose place it takes");
}

#[apply(paused)]
async fn a_missed_deadline_gives_the_failure_that_it_waited_behind() {
    let options = ActorOptions::new().max_restarts(u32::MAX);
    let build = async || {
        sleep(SECOND).await;
        Err::<Counter, _>(io::Error::other("no disk"))
    };
    let (actor, pool) = (options.spawn_with(build).unwrap(), options.spawn_pool(2, build).unwrap());
    let limit = TaskOptions::new().timeout(60 * SECOND);
    let (own, pooled) = (actor.with(limit.clone()).add(1), pool.with(limit.clone()).add(1));
    for task in [own, pooled, limit.spawn(async move { actor.add(1).await.unwrap() })] {
        let error = task.await.unwrap_err();
        assert_eq!(error.kind(), DeadlineExceeded);
        assert_mentions(&error, "failed to start: no disk");
        let cause = error.source().unwrap().downcast_ref::<Cause>().unwrap();
        assert_eq!(cause.downcast_ref::<io::Error>().unwrap().to_string(), "no disk");
    }
}

#[apply(paused)]
async fn a_failure_that_a_restart_made_good_is_blamed_for_nothing() {
    let actor = Plan::new(Journal::new()).spawn_with(ActorOptions::new().max_restarts(1));
    actor.crash();
    actor.run(sleep(HOUR));
    actor.note("queued");
    sleep(SECOND).await;
    let error = actor.with(TaskOptions::new().timeout(SECOND)).note("late").await.unwrap_err();
    assert!(error.source().is_none(), "{error}");
}

#[apply(paused)]
async fn restarts_can_be_limited_within_a_window() {
    let options = ActorOptions::new().max_restarts_within(2, 60 * SECOND);
    let actor = Plan::new(Journal::new()).spawn_with(options.clone());
    for _ in 0..10 {
        actor.crash().await.unwrap_err();
        sleep(31 * SECOND).await;
    }
    actor.crash();
    actor.note("alive").await.unwrap();
    actor.crash();
    assert_eq!(kind(actor.note("dead").await), ActorDied);

    let failing = options.spawn_with(|| ready(Err::<Counter, _>("no disk"))).unwrap();
    assert_mentions(&failing.add(1).await.unwrap_err(), "no disk");
}
