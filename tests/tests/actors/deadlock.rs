//! Calls that await each other in a circle.

use std::future::ready;
use std::time::Duration;

use callboard::TaskErrorKind::{DeadlineExceeded, Deadlock};
use callboard::{
    ActorOptions, System, TaskError, TaskHandle, TaskOptions, TaskState, context, spawn, spawn_task,
};
use callboard_tests::{
    Gate, HOUR, Runner, RunnerRef, SECOND, Serial, Tray, apply, assert_mentions, both_schedulers,
    forever, kind, paused, settle,
};
use futures::future::join_all;
use tokio::time::{Instant, sleep};

type Inner = TaskHandle<Result<(), TaskError>>;

/// An exclusive call that awaits another call on its own actor, and returns that one's result.
fn self_call(actor: &RunnerRef) -> Inner {
    let myself = actor.clone();
    actor.exclusive(async move { myself.plain(|| ()).await })
}

/// The same for concurrent calls, which is a circle only when no slot is left.
fn shared_self_call(actor: &RunnerRef, gate: Gate) -> Inner {
    let myself = actor.clone();
    actor.shared(async move {
        gate.pass().await;
        myself.shared(async {}).await
    })
}

/// A call named `hop 0` that goes through each of `route` in turn, and returns the first error.
fn travel(route: Vec<RunnerRef>, hop: usize) -> Inner {
    let actor = route[hop].with(TaskOptions::new().name(format!("hop {hop}")));
    actor.exclusive(async move {
        if hop + 1 == route.len() { Ok(()) } else { travel(route, hop + 1).await? }
    })
}

#[apply(paused)]
async fn circles_of_one_two_and_three_actors_fail_with_their_path() {
    for size in 1..=3 {
        let mut route: Vec<_> = (0..size).map(|_| spawn(Runner)).collect();
        route.push(route[0].clone());
        let start = Instant::now();
        let error = travel(route.clone(), 0).await.unwrap().unwrap_err();
        assert!((SECOND..=2 * SECOND).contains(&start.elapsed()), "{:?}", start.elapsed());
        assert_eq!((error.kind(), error.started()), (Deadlock, false));
        for hop in 0..=size {
            assert_mentions(&error, &format!("hop {hop}"));
        }
        route[0].plain(|| ()).await.unwrap();
    }
}

#[apply(both_schedulers)]
async fn a_circle_is_found_in_real_time_and_names_the_methods() {
    System::current().set_deadlock_after(Some(Duration::from_millis(5)));
    let actor = spawn(Serial::default());
    let myself = actor.clone();
    let call = actor.exclusive(async move { myself.plain(|| ()).await });
    let error = call.await.unwrap().unwrap_err();
    assert_eq!(error.kind(), Deadlock);
    assert_mentions(&error, "Serial.exclusive");
    assert_mentions(&error, "Serial.plain");
}

#[apply(paused)]
async fn only_the_youngest_queued_call_of_the_circle_fails() {
    for (left_after, right_after) in [(1, 2), (2, 1)] {
        let (left, right) = (spawn(Runner), spawn(Runner));
        let cross = |from: &RunnerRef, to: &RunnerRef, millis| {
            let to = to.clone();
            from.exclusive(async move {
                sleep(Duration::from_millis(millis)).await;
                to.plain(|| ()).await.map_err(|error| error.kind())
            })
        };
        let calls = [cross(&left, &right, left_after), cross(&right, &left, right_after)];
        let results = futures::future::try_join_all(calls).await.unwrap();
        let expected =
            [left_after, right_after].map(|n| if n == 2 { Err(Deadlock) } else { Ok(()) });
        assert_eq!(results, expected);
    }
}

#[apply(paused)]
async fn a_shared_call_that_awaits_a_later_exclusive_one_is_a_circle() {
    let actor = spawn(Runner);
    let myself = actor.clone();
    let call = actor.shared(async move { myself.plain(|| ()).await });
    assert_eq!(kind(call.await.unwrap()), Deadlock);
}

#[apply(paused)]
async fn a_shared_call_held_back_by_a_waiting_exclusive_one_closes_a_circle() {
    let (actor, gate) = (spawn(Runner), Gate::new());
    let (reader, writer) = (shared_self_call(&actor, gate), actor.plain(|| ()));
    gate.open();
    assert_eq!(kind(reader.await.unwrap()), Deadlock);
    writer.await.unwrap();
}

#[apply(paused)]
async fn calls_that_fill_every_slot_and_await_one_more_are_a_circle() {
    let (actor, gate) =
        (ActorOptions::new().max_concurrency(2).spawn(Runner).unwrap(), Gate::new());
    let calls = [(); 2].map(|()| shared_self_call(&actor, gate));
    gate.reached(2).await;
    gate.open();
    let results = futures::future::try_join_all(calls).await.unwrap();
    let failures: Vec<_> = results.into_iter().filter(Result::is_err).map(kind).collect();
    assert_eq!(failures, [Deadlock]);
}

#[apply(paused)]
async fn a_slot_that_is_free_or_can_still_free_up_raises_no_alarm() {
    let (actor, gate) =
        (ActorOptions::new().max_concurrency(2).spawn(Runner).unwrap(), Gate::new());
    gate.open();
    shared_self_call(&actor, gate).await.unwrap().unwrap();
    drop(actor.shared(sleep(HOUR)));
    shared_self_call(&actor, gate).await.unwrap().unwrap();
}

#[apply(paused)]
async fn a_slow_call_raises_no_alarm() {
    let route = vec![spawn(Runner), spawn(Runner), spawn(Runner)];
    drop(route[2].exclusive(sleep(HOUR)));
    travel(route, 0).await.unwrap().unwrap();
}

#[apply(paused)]
async fn a_circle_with_a_deadline_in_it_is_left_to_the_deadline() {
    let actor = spawn(Runner);
    let timed = actor.with(TaskOptions::new().timeout(HOUR));
    let myself = actor.clone();
    let outer = timed.exclusive(async move { myself.plain(|| ()).await.unwrap() });
    assert_eq!(kind(outer.await), DeadlineExceeded);
    let inner = actor.exclusive(async move { timed.plain(|| ()).await });
    assert_eq!(kind(inner.await.unwrap()), DeadlineExceeded);
}

#[apply(paused)]
async fn awaiting_through_join_all_counts() {
    // Past 30 futures, `join_all` polls only those that were woken.
    for others in [1, 100] {
        let (actor, other) = (spawn(Runner), spawn(Runner));
        let myself = actor.clone();
        let call = actor.exclusive(async move {
            let mut calls = vec![myself.plain(|| ())];
            calls.extend((0..others).map(|n| other.shared(sleep(Duration::from_millis(n)))));
            join_all(calls).await.remove(0)
        });
        assert_eq!(kind(call.await.unwrap()), Deadlock);
    }
}

#[apply(paused)]
async fn a_handle_that_lost_a_select_does_not_count() {
    let actor = spawn(Runner);
    let myself = actor.clone();
    let call = actor.exclusive(async move {
        let (mut kept, dropped) = (myself.plain(|| ()), myself.plain(|| ()));
        let reference = dropped.task_ref();
        tokio::select! {
            _ = &mut kept => unreachable!(),
            _ = dropped => unreachable!(),
            () = sleep(Duration::from_millis(10)) => {}
        }
        sleep(HOUR).await;
        [kept.state(), reference.state()]
    });
    assert_eq!(call.await.unwrap(), [TaskState::Queued; 2]);
}

#[apply(paused)]
async fn a_circle_that_closes_long_after_its_calls_were_made_is_found_as_soon() {
    let actor = spawn(Runner);
    let myself = actor.clone();
    let call = actor.exclusive(async move {
        let later = myself.plain(|| ());
        sleep(HOUR).await;
        let closed = Instant::now();
        (later.await, closed.elapsed())
    });
    let (result, waited) = call.await.unwrap();
    assert_eq!(kind(result), Deadlock);
    assert!((SECOND..=2 * SECOND).contains(&waited), "{waited:?}");
}

#[apply(paused)]
async fn the_wait_before_the_alarm_is_a_setting() {
    let (system, start) = (System::current(), Instant::now());
    system.set_deadlock_after(Some(60 * SECOND));
    assert_eq!(kind(self_call(&spawn(Runner)).await.unwrap()), Deadlock);
    assert!((60 * SECOND..=120 * SECOND).contains(&start.elapsed()), "{:?}", start.elapsed());

    for never in [None, Some(Duration::MAX)] {
        system.set_deadlock_after(never);
        let call = self_call(&spawn(Runner));
        sleep(600 * SECOND).await;
        assert_eq!(call.state(), TaskState::Running);
    }
}

/// Two actors call each other `gap` apart, so that the circle can be found from either one's queue.
async fn assert_mutual_calls_are_found(gap: Duration) {
    let (left, right, gate) = (spawn(Runner), spawn(Runner), Gate::new());
    let calls = [(&left, right.clone(), Duration::ZERO), (&right, left.clone(), gap)].map(
        |(from, to, delay)| {
            from.exclusive(async move {
                gate.pass().await;
                sleep(delay).await;
                to.plain_shared(|| ()).await
            })
        },
    );
    gate.reached(2).await;
    gate.open();
    let results = futures::future::try_join_all(calls).await.unwrap();
    let failures: Vec<_> = results.into_iter().filter(Result::is_err).map(kind).collect();
    assert_eq!(failures, [Deadlock]);
}

#[apply(paused)]
async fn two_watchdogs_on_one_circle_do_not_delay_each_other() {
    for gap in [0, 1, 7].map(Duration::from_millis) {
        let found = tokio::time::timeout(2 * SECOND + gap, assert_mutual_calls_are_found(gap));
        found.await.unwrap();
    }
}

#[apply(both_schedulers)]
async fn two_watchdogs_on_one_circle_find_it_in_real_time() {
    System::current().set_deadlock_after(Some(Duration::from_millis(20)));
    assert_mutual_calls_are_found(Duration::ZERO).await;
}

#[apply(paused)]
async fn a_circle_through_the_handle_of_another_tasks_child_is_found() {
    let (actor, handles) = (spawn(Runner), Tray::<TaskHandle<()>>::new());
    let holder = actor.exclusive(async move { handles.take().await.await });
    let _parent = spawn_task(async move { handles.put(actor.plain(|| ())) });
    assert_eq!(kind(holder.await.flatten()), Deadlock);
}

#[apply(paused)]
async fn among_full_lanes_the_call_that_was_made_last_fails() {
    for last in [0, 1] {
        let actors =
            [(); 2].map(|()| ActorOptions::new().max_concurrency(1).spawn(Runner).unwrap());
        let gates = [Gate::new(), Gate::new()];
        let calls = [0, 1].map(|index| {
            let (gate, other) = (gates[index], actors[1 - index].clone());
            actors[index].shared(async move {
                gate.pass().await;
                other.shared(async {}).await
            })
        });
        for index in [1 - last, last] {
            gates[index].open();
            sleep(SECOND / 100).await;
        }
        let mut results = join_all(calls).await;
        assert_eq!(kind(results.remove(last).unwrap()), Deadlock);
        results.remove(0).unwrap().unwrap();
    }
}

#[apply(paused)]
async fn a_cleanup_that_calls_its_own_actor_does_not_hold_up_a_restart_for_ever() {
    let actor = ActorOptions::new().spawn_with(|| ready(Ok::<_, &str>(Runner))).unwrap();
    let (myself, outcomes) = (actor.clone(), Tray::new());
    drop(actor.shared(async move {
        context::on_cancel(async move { outcomes.put(myself.shared(async {}).await) });
        forever().await;
    }));
    settle().await;
    actor.restart().unwrap();
    assert_eq!(kind(outcomes.take().await), Deadlock);
    actor.plain(|| ()).await.unwrap();
}

#[apply(paused)]
async fn a_deadline_that_a_shielded_call_has_outlived_hides_no_circle() {
    let actor = ActorOptions::new().max_concurrency(1).spawn(Runner).unwrap();
    let (myself, hasty) = (actor.clone(), actor.with(TaskOptions::new().timeout(SECOND)));
    let call = hasty.shielded(async move { myself.plain(|| ()).await });
    assert_eq!(kind(call.await.unwrap()), Deadlock);
}
