//! Calls that enter and leave the mailbox while its drivers run.

use std::future::{pending, ready};
use std::sync::mpsc;

use super::subject::SubjectRef;
use super::{beside, model, now, poll};
use crate::actor::ActorOptions;
use crate::task::cancel::cancel;
use crate::task::spawn_task;
use crate::types::{ExitReason, TaskErrorKind, TaskState};

#[test]
fn calls_that_come_as_the_driver_ends_run_once_and_in_order() {
    model(|workers| {
        let (actor, journal) = SubjectRef::idle(workers, &ActorOptions::new());
        actor.note("a");
        let caller = actor.clone();
        workers.race(beside(move || [caller.note("b"), caller.note("c")]));
        assert_eq!(journal.read(), ["a", "b", "c"]);
    });
}

#[test]
fn a_call_that_comes_while_another_waits_overlaps_it() {
    model(|workers| {
        let (actor, _) = SubjectRef::idle(workers, &ActorOptions::new());
        actor.run(pending());
        let caller = actor.clone();
        now(workers.race(beside(move || caller.run(ready(()))))).unwrap();
    });
}

#[test]
fn a_caller_that_polls_a_later_call_does_not_run_it_out_of_turn() {
    model(|workers| {
        let (actor, journal) = SubjectRef::idle(workers, &ActorOptions::new());
        workers.race(beside(move || {
            let [_, second] = ["a", "b"].map(|event| actor.note(event));
            drop(poll(second));
        }));
        assert_eq!(journal.read(), ["a", "b"]);
    });
}

#[test]
fn a_call_that_its_caller_runs_leaves_the_next_to_a_driver() {
    model(|workers| {
        let (actor, journal) = SubjectRef::idle(workers, &ActorOptions::new());
        workers.race(beside(move || {
            let [first, _] = ["a", "b"].map(|event| actor.note(event));
            drop(poll(first));
        }));
        assert_eq!(journal.read(), ["a", "b"]);
    });
}

#[test]
fn cancel_against_admission_either_prevents_the_call_or_leaves_it_its_value() {
    model(|workers| {
        let (actor, journal) = SubjectRef::idle(workers, &ActorOptions::new());
        let [_, call, _] = ["a", "b", "c"].map(|event| actor.note(event));
        let (after_cancel, call) = workers.race(beside(move || {
            cancel(&call, true);
            (call.state(), call)
        }));
        if after_cancel == TaskState::Cancelled {
            assert_eq!(journal.read(), ["a", "c"]);
            assert!(!now(call).unwrap_err().started());
        } else {
            assert_eq!(journal.read(), ["a", "b", "c"]);
            now(call).unwrap();
        }
    });
}

#[test]
fn a_look_at_the_queue_against_a_driver_counts_exactly_and_loses_no_call() {
    model(|workers| {
        let (actor, journal) = SubjectRef::idle(workers, &ActorOptions::new());
        let _calls = ["a", "b", "c"].map(|event| actor.note(event));
        let seen = journal.clone();
        workers.race(beside(move || {
            let (before, pending, after) = (seen.read(), actor.pending_calls(), seen.read());
            // One more call may have its slot, and not have written yet.
            assert!((before.len()..=after.len() + 1).contains(&(3 - pending)));
        }));
        assert_eq!(journal.read(), ["a", "b", "c"]);
    });
}

#[test]
fn a_parents_cancel_against_a_submission_leaves_no_place_taken() {
    model(|workers| {
        let (actor, _) = SubjectRef::idle(workers, &ActorOptions::new());
        actor.run(pending());
        workers.run();
        let (caller, (sender, made)) = (actor.clone(), mpsc::channel());
        let parent = spawn_task(async move { sender.send(caller.note("a")).unwrap() });
        workers.race(beside(move || cancel(&parent, true)));
        assert_eq!(actor.pending_calls(), 0);
        assert!(made.try_iter().all(|call| call.state() == TaskState::Cancelled));
    });
}

#[test]
fn stop_against_a_submission_runs_the_call_or_refuses_it() {
    model(|workers| {
        let (actor, journal) = SubjectRef::idle(workers, &ActorOptions::new());
        let caller = actor.clone();
        let caller = beside(move || caller.note("a"));
        actor.stop();
        let result = now(workers.race(caller));
        assert_eq!(journal.count("a"), usize::from(result.is_ok()));
        assert!(matches!(now(actor.join()), ExitReason::Stopped));
    });
}

#[test]
fn kill_against_admission_fails_the_call_and_ends_the_actor() {
    model(|workers| {
        let (actor, _) = SubjectRef::idle(workers, &ActorOptions::new());
        let (call, killer) = (actor.run(pending()), actor.clone());
        workers.race(beside(move || killer.kill()));
        assert_eq!(now(call).unwrap_err().kind(), TaskErrorKind::ActorDied);
        assert!(matches!(now(actor.join()), ExitReason::Killed));
    });
}

#[test]
fn the_last_reference_that_goes_during_the_last_call_ends_the_actor() {
    model(|workers| {
        let (actor, _) = SubjectRef::idle(workers, &ActorOptions::new());
        let (first, ended) = (actor.note("a"), actor.join());
        let last = workers.race(beside(move || {
            let last = actor.note("b");
            // Loom does not see the count of references, so this lets it switch before the drop.
            actor.pending_calls();
            last
        }));
        assert!(now(first).is_ok() && now(last).is_ok());
        assert!(matches!(now(ended), ExitReason::Stopped));
    });
}

#[test]
fn a_place_that_a_cancel_frees_reaches_whoever_begins_to_wait_for_it() {
    model(|workers| {
        let (actor, _) = SubjectRef::idle(workers, &ActorOptions::new().max_pending_calls(1));
        actor.run(pending());
        workers.run();
        let (queued, reserve) = (actor.note("a"), tokio::spawn(actor.reserve()));
        workers.race(beside(move || cancel(&queued, false)));
        drop(now(reserve).unwrap().unwrap());
    });
}
