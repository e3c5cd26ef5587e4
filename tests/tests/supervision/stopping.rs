//! `stop`, the system's shutdown, and the end of the runtime.

use callboard::Strategy::{OneForAll, OneForOne};
use callboard::TaskErrorKind::{ActorDied, Shutdown};
use callboard::{ActorOptions, ExitReason, RestartPolicy, System};
use callboard_tests::{
    Gate, HOUR, Journal, Scheduler, apply, assert_mentions, both_schedulers, crash, kind,
    no_runtime, now, paused, settle,
};
use futures::executor::block_on;
use tokio::runtime::Builder;

use crate::member::{Plan, builder, three};

#[apply(both_schedulers)]
async fn children_stop_in_reverse_and_each_finishes_its_calls_with_the_earlier_ones() {
    let (supervisor, [a, _, c], journal) = three(builder(OneForOne, 0)).await;
    let gate = Gate::new();
    let earlier = a.clone();
    let call = c.run(async move {
        gate.pass().await;
        earlier.note("served".into()).await.unwrap();
    });
    supervisor.stop();
    supervisor.stop();
    settle().await;
    gate.open();
    assert_eq!(supervisor.join().await, ExitReason::Stopped);
    assert_eq!(now(call).unwrap().unwrap(), 1);
    assert_eq!(journal.entries()[3..], ["served", "stop c", "stop b", "stop a"]);
    assert_eq!(kind(a.life().await), ActorDied);
    assert_eq!(System::current().list_actors().len(), 0);
}

#[apply(both_schedulers)]
async fn a_child_that_crashes_during_the_stop_is_not_restarted_or_waited_for() {
    let (mut builder, journal, gate) = (builder(OneForOne, 5), Journal::new(), Gate::new());
    let a = Plan::new(journal, "a").add(&mut builder);
    let _b = Plan::new(journal, "b").on_stop(move |_| gate.pass()).add(&mut builder);
    let supervisor = builder.start().await.unwrap();
    supervisor.stop();
    gate.reached(1).await;
    drop(a.crash());
    assert_mentions(&a.life().await.unwrap_err(), "boom");
    gate.open();
    assert_eq!(supervisor.join().await, ExitReason::Stopped);
    assert_eq!(journal.count("start a"), 1);
}

#[apply(paused)]
async fn a_stop_cuts_short_a_restart_that_is_under_way() {
    let (mut outer, mut inner) = (builder(OneForAll, 1), builder(OneForOne, 0));
    let (journal, gate) = (Journal::new(), Gate::new());
    let a = Plan::new(journal, "a").add(&mut inner);
    outer.nest(RestartPolicy::Permanent, inner);
    let _b = Plan::new(journal, "b").on_stop(move |_| gate.pass()).add(&mut outer);
    let c = Plan::new(journal, "c").add(&mut outer);
    let supervisor = outer.start().await.unwrap();

    drop(c.crash());
    gate.reached(1).await;
    let accepted = [a.run(gate.pass()), a.life()];
    supervisor.stop();
    gate.open();
    assert_eq!(supervisor.join().await, ExitReason::Stopped);
    assert_eq!(accepted.map(|call| now(call).unwrap().unwrap()), [1, 1]);
    assert_eq!(journal.entries()[3..], ["stop c", "stop b", "stop a"]);
}

#[apply(both_schedulers)]
async fn a_child_that_fails_to_stop_at_shutdown_does_not_fail_its_supervisor() {
    let (mut builder, journal) = (builder(OneForOne, 0), Journal::new());
    let a = Plan::new(journal, "a").add(&mut builder);
    let b = Plan::new(journal, "b").on_stop(|_| async { crash() }).add(&mut builder);
    let supervisor = builder.start().await.unwrap();
    System::current().shutdown(HOUR).await;
    assert!(matches!(b.join().await, ExitReason::StopFailed(_)));
    assert_eq!([supervisor.join().await, a.join().await], [const { ExitReason::Shutdown }; 2]);
}

#[apply(both_schedulers)]
async fn shutdown_restarts_a_child_for_its_accepted_calls_and_then_ends_the_tree() {
    let (mut outer, mut inner) = (builder(OneForOne, 0), builder(OneForOne, 1));
    let (journal, gate) = (Journal::new(), Gate::new());
    let a = Plan::new(journal, "a").add(&mut outer);
    let b = Plan::new(journal, "b").add(&mut inner);
    outer.nest(RestartPolicy::Permanent, inner);
    let supervisor = outer.start().await.unwrap();

    drop((b.run(gate.pass()), b.crash()));
    let accepted = b.life();
    let mut shutdown = Box::pin(System::current().shutdown(HOUR));
    assert!(now(&mut shutdown).is_none());
    gate.open();
    assert_eq!(shutdown.await.cancelled.len(), 0);
    assert_eq!(accepted.await.unwrap(), 2);
    assert_eq!(
        (supervisor.join().await, a.join().await),
        (ExitReason::Shutdown, ExitReason::Shutdown)
    );
    assert_eq!(journal.entries()[2..], ["stop b", "start b", "stop b", "stop a"]);
}

#[apply(both_schedulers)]
async fn a_start_after_shutdown_says_so() {
    let (mut builder, journal) = (builder(OneForOne, 5), Journal::new());
    let _members = ["a", "b"].map(|name| Plan::new(journal, name).add(&mut builder));
    System::current().shutdown(HOUR).await;
    let error = builder.start().await.unwrap_err();
    assert_eq!(*error.exit_reason(), ExitReason::Shutdown);
    assert_mentions(&error, "the system was shut down");
    assert_eq!(journal.entries().len(), 0);
}

#[apply(no_runtime)]
fn a_shutdown_that_overtakes_the_children_of_an_unstarted_supervisor_builds_none() {
    // A worker runs the task that it spawned last before the others: here, the shutdown's.
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap();
    let journal = Journal::new();
    let overtake = runtime.spawn(async move {
        let mut builder = builder(OneForOne, 5);
        let _members = ["a", "b"].map(|name| Plan::new(journal, name).add(&mut builder));
        System::current().shutdown(HOUR).await;
    });
    runtime.block_on(overtake).unwrap();
    assert_eq!(journal.entries().len(), 0);
}

#[apply(no_runtime)]
fn dropping_the_runtime_ends_the_supervisor() {
    for scheduler in [Scheduler::CurrentThread, Scheduler::MultiThread] {
        let runtime = scheduler.runtime();
        let (supervisor, members, _) = runtime.block_on(three(builder(OneForOne, 0)));
        drop(runtime);
        assert_eq!(block_on(supervisor.join()), ExitReason::Shutdown);
        for member in members {
            assert_eq!(block_on(member.join()), ExitReason::Shutdown);
        }
    }
}

#[apply(no_runtime)]
fn dropping_the_runtime_fails_the_calls_of_children_that_are_down_with_shutdown() {
    let runtime = Scheduler::CurrentThread.runtime();
    let calls = runtime.block_on(async {
        let (mut builder, journal, gate) = (builder(OneForOne, 0), Journal::new(), Gate::new());
        // Enough that Tokio drops some of them after the supervisor.
        let plans = (0..16).map(|_| Plan::new(journal, "a").start_held(1, gate));
        let calls: Vec<_> =
            plans.map(|plan| plan.add_with(&mut builder, ActorOptions::new()).life()).collect();
        tokio::spawn(builder.start());
        gate.reached(1).await;
        calls
    });
    drop(runtime);
    for call in calls {
        assert_eq!(kind(block_on(call)), Shutdown);
    }
}
