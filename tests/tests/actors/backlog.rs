//! A worker takes up a backlog of plain calls several at a time, and nothing shows it.
//!
//! On one thread, each backlog is complete before its first call runs.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use callboard::TaskErrorKind::{ActorDied, Cancelled, MailboxFull, Panicked};
use callboard::{ActorOptions, System, TaskHandle, TaskState, cancel, context, spawn};
use callboard_tests::{
    Journal, Logs, Runner, RunnerRef, Tray, apply, crash, kind, now, paused, settle,
};

const CALLS: usize = 100;

/// The call that does something. Others have run before it, and others wait behind it.
const ACTIVE: usize = 10;

/// Queues calls that return their number, of which one runs `act`.
fn backlog(actor: &RunnerRef, act: impl FnOnce() + Send + 'static) -> Vec<TaskHandle<usize>> {
    let mut act = Some(act);
    let submit = |number| {
        let act = act.take_if(|_| number == ACTIVE);
        actor.plain(move || act.map_or(number, |act| (act(), number).1))
    };
    (0..CALLS).map(submit).collect()
}

fn myself() -> RunnerRef {
    context::myself::<Runner>().unwrap()
}

/// An actor that may restart once, and how many states have been built for it.
fn restartable() -> (RunnerRef, Arc<AtomicUsize>) {
    let builds = Arc::new(AtomicUsize::new(0));
    let counted = builds.clone();
    let build = move || {
        counted.fetch_add(1, Relaxed);
        ready(Ok::<_, &str>(Runner))
    };
    (ActorOptions::new().max_restarts(1).spawn_with(build).unwrap(), builds)
}

#[apply(paused)]
async fn the_count_and_the_listing_are_exact_at_every_call() {
    for watcher in 0..CALLS {
        let (actor, seen) = (spawn(Runner), Tray::new());
        let look = move || {
            let tasks = System::current().list_tasks();
            let running = tasks.iter().filter(|task| task.state == TaskState::Running);
            let running: Vec<_> = running.map(|task| task.id).collect();
            seen.put((myself().pending_calls(), tasks.len(), running));
        };
        let submit = |number| actor.plain(move || (number == watcher).then(look));
        let calls: Vec<_> = (0..CALLS).map(submit).collect();
        let left = CALLS - watcher;
        assert_eq!(seen.take().await, (left - 1, left, vec![calls[watcher].id()]));
        settle().await;
    }
}

#[apply(paused)]
async fn a_call_just_ahead_can_be_cancelled() {
    let (actor, target, seen) = (spawn(Runner), Tray::new(), Tray::new());
    let mut calls = backlog(&actor, move || {
        let target: callboard::TaskRef = now(target.take()).unwrap();
        cancel(&target, false);
        seen.put((target.state(), myself().pending_calls()));
    });
    let cancelled = calls.remove(ACTIVE + 1);
    target.put(cancelled.task_ref());
    assert_eq!(seen.take().await, (TaskState::Cancelled, CALLS - ACTIVE - 2));
    let error = cancelled.await.unwrap_err();
    assert_eq!((error.kind(), error.started()), (Cancelled, false));
    for call in calls {
        call.await.unwrap();
    }
}

#[apply(paused)]
async fn the_calls_behind_a_crash_or_a_restart_run_in_order_on_the_new_state() {
    let restart = || myself().restart().unwrap();
    for (act, failure) in [(crash as fn(), Panicked), (restart, ActorDied)] {
        let ((actor, builds), ran) = (restartable(), Tray::new());
        let submit = |number| {
            let builds = builds.clone();
            actor.plain(move || {
                ran.put((number, builds.load(Relaxed)));
                (number == ACTIVE).then(act)
            })
        };
        let mut calls: Vec<_> = (0..CALLS).map(submit).collect();
        for number in 0..CALLS {
            assert_eq!(ran.take().await, (number, if number <= ACTIVE { 1 } else { 2 }));
        }
        assert_eq!(kind(calls.remove(ACTIVE).await), failure);
        for call in calls {
            call.await.unwrap();
        }
    }
}

#[apply(paused)]
async fn the_cleanup_of_an_evicted_call_comes_before_the_next_call() {
    let ((actor, _), journal) = (restartable(), Journal::new());
    let mut calls = backlog(&actor, move || {
        context::on_cancel(journal.on_poll("cleanup"));
        myself().restart().unwrap();
    });
    actor.plain(move || journal.record("last"));
    settle().await;
    assert_eq!(journal.entries(), ["cleanup", "last"]);
    assert_eq!(kind(calls.remove(ACTIVE).await), ActorDied);
}

#[apply(paused)]
async fn no_call_starts_after_a_kill() {
    let calls = backlog(&spawn(Runner), || myself().kill());
    settle().await;
    for (number, call) in calls.into_iter().enumerate() {
        let outcome = call.await.map_err(|error| (error.kind(), error.started()));
        let expected =
            if number < ACTIVE { Ok(number) } else { Err((ActorDied, number == ACTIVE)) };
        assert_eq!(outcome, expected);
    }
}

#[apply(paused)]
async fn each_call_that_has_started_has_freed_its_place() {
    let actor = ActorOptions::new().max_pending_calls(CALLS).spawn(Runner).unwrap();
    let more = Tray::new();
    backlog(&actor, move || more.put([(); ACTIVE + 2].map(|()| myself().plain(|| ()))));
    let [accepted @ .., refused] = more.take().await;
    assert_eq!(kind(refused.await), MailboxFull);
    for call in accepted {
        call.await.unwrap();
    }
}

#[apply(paused)]
async fn the_warning_comes_with_the_ten_thousandth_call_that_really_waits() {
    let (logs, seen) = (Logs::capture(), Tray::new());
    backlog(&spawn(Runner), move || {
        let send = |count| {
            (0..count).for_each(|_| drop(myself().plain(|| ())));
            logs.warnings().len()
        };
        seen.put([9_999 - (CALLS - ACTIVE - 1), 1].map(send));
    });
    assert_eq!(seen.take().await, [0, 1]);
}

#[apply(paused)]
async fn calls_of_other_kinds_keep_their_place_in_it() {
    for every in [2, 7, 40] {
        let (actor, ran) = (spawn(Runner), Tray::new());
        for number in 0..CALLS {
            let note = move || ran.put(number);
            match (number % every, number / every % 3) {
                (0, 0) => actor.exclusive(async move { note() }),
                (0, 1) => actor.blocking(note),
                (0, _) => actor.plain_shared(note),
                _ => actor.plain(note),
            };
        }
        for number in 0..CALLS {
            assert_eq!(ran.take().await, number);
        }
    }
}
