//! Wake-ups and run queues: whoever polls a call, it is polled when it has been woken.

use std::future::{poll_fn, ready};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use super::subject::{Journal, SubjectRef};
use super::{beside, model, now, poll};
use crate::actor::ActorOptions;
use crate::task::cancel::cancel;
use crate::types::{TaskErrorKind, TaskState};

/// Whether it is open, and who waits for that. Loom does not see its lock.
#[derive(Clone, Default)]
struct Gate(Arc<Mutex<(bool, Option<Waker>)>>);

impl Gate {
    fn passed(&self) -> impl Future<Output = ()> + use<> {
        let gate = self.clone();
        poll_fn(move |cx| {
            let mut gate = gate.0.lock().unwrap();
            gate.1 = Some(cx.waker().clone());
            if gate.0 { Poll::Ready(()) } else { Poll::Pending }
        })
    }

    fn open(&self) {
        let (_, waiter) = std::mem::replace(&mut *self.0.lock().unwrap(), (true, None));
        waiter.into_iter().for_each(Waker::wake);
    }
}

#[test]
fn a_wake_against_the_parking_of_a_turn_is_not_lost() {
    model(|workers| {
        let ((actor, _), gate) = (SubjectRef::idle(workers, &ActorOptions::new()), Gate::default());
        let call = actor.run(gate.passed());
        workers.race(beside(move || gate.open()));
        now(call).unwrap();
    });
}

#[test]
fn a_call_that_its_caller_begins_is_finished_by_a_driver() {
    model(|workers| {
        let ((actor, journal), gate) =
            (SubjectRef::idle(workers, &ActorOptions::new()), Gate::default());
        let passed = gate.passed();
        let caller = beside(move || {
            let mut call = actor.run(passed);
            let _ = poll(&mut call);
            actor.note("after")
        });
        gate.open();
        now(workers.race(caller)).unwrap();
        assert_eq!(journal.read(), ["after"]);
    });
}

#[test]
fn a_cancel_against_the_callers_poll_drops_the_body_and_frees_its_slot() {
    model(|workers| {
        let (actor, _) = SubjectRef::idle(workers, &ActorOptions::new());
        let mut call = actor.run(Gate::default().passed());
        let (task, next) = (call.task_ref(), actor.note("next"));
        let canceller = beside(move || cancel(&task, false));
        let polled = poll(&mut call);
        workers.race(canceller);
        let result = if let Poll::Ready(result) = polled { result } else { now(call) };
        assert_eq!(result.unwrap_err().kind(), TaskErrorKind::Cancelled);
        assert_eq!(next.state(), TaskState::Finished);
    });
}

#[test]
fn a_kill_against_a_wake_resolves_the_call_and_ends_the_actor() {
    model(|workers| {
        let ((actor, _), gate) = (SubjectRef::idle(workers, &ActorOptions::new()), Gate::default());
        let (call, killer) = (actor.run(gate.passed()), actor.clone());
        workers.run();
        let killer = beside(move || killer.kill());
        gate.open();
        workers.race(killer);
        assert!(now(call).err().is_none_or(|error| error.kind() == TaskErrorKind::ActorDied));
        now(actor.join());
    });
}

#[test]
fn two_actors_that_enter_a_run_queue_as_its_driver_ends_are_both_driven() {
    model(|workers| {
        let actors = [(); 2].map(|()| SubjectRef::idle(workers, &ActorOptions::new()).0);
        let caller = beside(move || {
            let first = actors[0].note("a");
            [first, actors[1].run(ready(())), actors[0].note("b")]
        });
        assert!(workers.race(caller).iter().all(|call| call.state() == TaskState::Finished));
    });
}

/// Passes a call back and forth between two actors.
fn hop(here: &SubjectRef, there: SubjectRef, left: u32, journal: Journal) {
    let back = here.clone();
    here.plain(move || match left {
        0 => journal.note("end"),
        _ => hop(&there, back, left - 1, journal),
    });
}

#[test]
fn a_call_that_meets_a_chain_runs_and_the_chain_goes_on() {
    model(|workers| {
        let [(first, journal), (second, _)] =
            [(); 2].map(|()| SubjectRef::idle(workers, &ActorOptions::new()));
        hop(&first, second, 3, journal.clone());
        let caller = first.clone();
        workers.race(beside(move || drop(caller.note("other"))));
        assert_eq!((journal.count("end"), journal.count("other")), (1, 1));
    });
}
