//! Timers and subscriptions of a supervised actor.

use callboard::Strategy::{OneForAll, OneForOne};
use callboard::Topic;
use callboard_tests::{Gate, HOUR, Journal, SECOND, apply, paused, settle};
use tokio::time::sleep;

use crate::member::{MemberRef, Plan, builder, crash_and_recover, three};

#[apply(paused)]
async fn a_timer_needs_no_reference_survives_a_restart_and_ends_with_the_supervisor() {
    let (supervisor, [a, b, _], journal) = three(builder(OneForAll, 1)).await;
    b.call_every(SECOND, |b| b.note("tick".into()));
    drop(b);
    sleep(SECOND * 3 / 2).await;
    crash_and_recover(&a).await;
    sleep(SECOND * 2).await;
    assert_eq!((journal.count("start b"), journal.count("tick")), (2, 3));
    supervisor.stop();
    sleep(HOUR).await;
    assert_eq!(journal.count("tick"), 3);
}

#[apply(paused)]
async fn a_timer_that_falls_due_while_a_permanent_child_stops_calls_its_next_state() {
    let (_supervisor, [a, ..], journal) = three(builder(OneForOne, 1)).await;
    let gate = Gate::new();
    a.call_after(SECOND, |a| a.note("tick".into()));
    drop(a.run(gate.pass()));
    a.stop();
    sleep(SECOND * 2).await;
    gate.open();
    journal.recorded("tick").await;
    assert_eq!(journal.entries()[3..], ["stop a", "start a", "tick"]);
}

#[apply(paused)]
async fn messages_wait_while_a_child_is_down_and_the_subscription_ends_with_the_supervisor() {
    let (mut builder, journal, gate) = (builder(OneForAll, 1), Journal::new(), Gate::new());
    let a = Plan::new(journal, "a").start_held(2, gate).add(&mut builder);
    let b = Plan::new(journal, "b").add(&mut builder);
    let topic = Topic::<String>::new();
    topic.subscribe(&b, MemberRef::note);
    assert_eq!(topic.publish("early".into()), 1);
    let supervisor = builder.start().await.unwrap();
    journal.recorded("early").await;

    drop(a.crash());
    gate.reached(1).await;
    assert_eq!(topic.publish("late".into()), 1);
    gate.open();
    journal.recorded("late").await;
    assert_eq!(journal.entries()[3..], ["stop a", "stop b", "start a", "start b", "late"]);

    supervisor.stop();
    supervisor.join().await;
    assert_eq!((topic.publish("lost".into()), topic.subscriber_count()), (0, 0));
}

#[apply(paused)]
async fn a_permanent_child_misses_messages_only_until_it_has_drained() {
    let (_supervisor, [a, ..], journal) = three(builder(OneForOne, 1)).await;
    let (topic, gate) = (Topic::<String>::new(), Gate::new());
    let subscription = topic.subscribe(&a, MemberRef::note);
    drop(a.run(gate.pass()));
    a.stop();
    assert_eq!(topic.publish("missed".into()), 0);
    gate.open();
    settle().await;
    assert_eq!((topic.publish("heard".into()), subscription.missed()), (1, 1));
    journal.recorded("heard").await;
    assert_eq!(journal.entries()[3..], ["stop a", "start a", "heard"]);
}
