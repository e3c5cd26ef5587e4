//! A restart against a cancel, while the turns end and the lifecycle builds the next state.

use std::future::pending;
use std::panic::resume_unwind;

use super::subject::{Journal, RETRIED, SHIELDED, SubjectRef};
use super::{Workers, beside, model, now};
use crate::actor::ActorOptions;
use crate::task::TaskHandle;
use crate::task::cancel::cancel;
use crate::types::TaskErrorKind::{ActorDied, Cancelled, Panicked};
use crate::types::{Method, TaskState};

/// An actor that is running the first attempt of a call, which only an interruption ends. A later
/// attempt returns at once.
fn busy(workers: &Workers, method: &'static Method) -> (SubjectRef, Journal, TaskHandle<()>) {
    struct Attempt(Journal);
    impl Drop for Attempt {
        fn drop(&mut self) {
            self.0.note("dropped");
        }
    }

    let (actor, journal) = SubjectRef::spawn(&ActorOptions::new().max_restarts(1));
    let shared = journal.clone();
    let call = actor.retry(method, async move || {
        if shared.count("dropped") == 0 {
            let _attempt = Attempt(shared);
            pending::<()>().await;
        } else {
            shared.note("retried");
        }
    });
    workers.run();
    (actor, journal, call)
}

/// Races a restart, and the retry that follows it, with a cancel.
fn restart_against_cancel(workers: &Workers, method: &'static Method) {
    let (actor, journal, call) = busy(workers, method);
    let (next, task, seen) = (actor.note("next"), call.task_ref(), journal.clone());
    let canceller = beside(move || {
        cancel(&task, false);
        seen.count("dropped") == 0
            || task.state() == TaskState::Cancelled && seen.count("retried") == 0
    });
    actor.restart().unwrap();
    let in_time = workers.race(canceller);

    let retried = journal.count("retried") > 0;
    assert!(!(in_time && retried), "a cancelled call was retried");
    match now(call).map_err(|error| error.kind()) {
        Ok(()) => assert!(retried),
        // A shielded call that the cancel spared still loses its state.
        Err(ActorDied) => assert!(method.shielded && !retried),
        Err(kind) => assert_eq!(kind, Cancelled),
    }
    assert_eq!(journal.read().last(), Some(&"next"));
    now(next).unwrap();
}

#[test]
fn a_cancelled_call_is_not_retried() {
    model(|workers| restart_against_cancel(workers, &RETRIED));
}

#[test]
fn a_cancelled_shielded_call_is_not_retried() {
    model(|workers| restart_against_cancel(workers, &SHIELDED));
}

#[test]
fn a_cancel_against_the_return_to_the_queue_leaves_no_place_taken() {
    model(|workers| {
        let (actor, _, call) = busy(workers, &RETRIED);
        actor.restart().unwrap();
        let seen = actor.clone();
        workers.race(beside(move || {
            cancel(&call, false);
            assert_eq!(seen.pending_calls(), 0);
        }));
    });
}

#[test]
fn a_cancel_among_the_queued_calls_leaves_the_others_their_order() {
    model(|workers| {
        let (actor, journal, _call) = busy(workers, &RETRIED);
        let [_, middle, _] = ["a", "b", "c"].map(|event| actor.note(event));
        actor.restart().unwrap();
        let prevented = workers.race(beside(move || {
            cancel(&middle, false);
            middle.state() == TaskState::Cancelled
        }));
        let mut expected = vec!["dropped", "retried", "a", "b", "c"];
        expected.retain(|&event| event != "b" || !prevented);
        assert_eq!(journal.read(), expected);
    });
}

#[test]
fn a_crash_against_the_cancel_of_its_call_restarts_the_actor_all_the_same() {
    model(|workers| {
        let (actor, journal, bystander) = busy(workers, &RETRIED);
        let call = actor.run(async { resume_unwind(Box::new("boom")) });
        let task = call.task_ref();
        workers.race(beside(move || cancel(&task, false)));

        let error = now(call).unwrap_err();
        assert!(matches!(error.kind(), Cancelled | Panicked), "{error}");
        assert_eq!(journal.count("retried"), usize::from(error.started()));
        assert_eq!(bystander.state() == TaskState::Finished, error.started());
    });
}

#[test]
fn a_kill_against_the_return_to_the_queue_resolves_the_call() {
    model(|workers| {
        let (actor, journal, call) = busy(workers, &RETRIED);
        actor.restart().unwrap();
        let killer = actor.clone();
        workers.race(beside(move || killer.kill()));
        match now(call) {
            Ok(()) => assert_eq!(journal.count("retried"), 1),
            Err(error) => assert_eq!(error.kind(), ActorDied),
        }
        now(actor.join());
    });
}

#[test]
fn a_restart_against_a_driver_interrupts_at_most_one_call_and_keeps_the_order() {
    model(|workers| {
        let (actor, journal) = SubjectRef::spawn(&ActorOptions::new());
        workers.run();
        let calls = ["a", "b", "c"].map(|event| (event, actor.note(event)));
        let restarter = actor.clone();
        workers.race(beside(move || restarter.restart())).unwrap();

        let (mut expected, mut interrupted) = (Vec::new(), 0);
        for (event, call) in calls {
            let error = now(call).err();
            assert!(error.iter().all(|error| error.kind() == ActorDied));
            interrupted += usize::from(error.is_some());
            // One that was interrupted just as it started may have lost its input first.
            if error.is_none() || journal.count(event) > 0 {
                expected.push(event);
            }
        }
        assert!(interrupted <= 1);
        assert_eq!(journal.read(), expected);
    });
}
