//! Workers other than the resident: spare helpers, and the batons of a chain.

use std::future::ready;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::subject::{Journal, SubjectRef};
use super::{Workers, beside, model, now};
use crate::actor::ActorOptions;

/// Counts them once the actors' watchdogs have ended.
fn tokio_tasks(workers: &Workers) -> usize {
    workers.0.block_on(async { tokio::time::sleep(Duration::from_secs(1)).await });
    Handle::current().metrics().num_alive_tasks()
}

/// An actor whose resident is in a call until the sender is dropped, and that has one spare. The
/// number is of Tokio's tasks without that spare.
fn with_spare(workers: &Workers) -> (SubjectRef, oneshot::Sender<()>, usize) {
    let (actor, _) = SubjectRef::spawn(&ActorOptions::new().max_concurrency(3));
    let (release, released) = oneshot::channel();
    actor.run(async { drop(released.await) });
    workers.run();
    let before = tokio_tasks(workers);
    actor.run(ready(()));
    workers.run();
    assert_eq!(tokio_tasks(workers), before + 1);
    (actor, release, before)
}

#[test]
fn calls_that_come_as_the_spares_are_dismissed_run_and_leave_none_behind() {
    model(|workers| {
        let (actor, release, before) = with_spare(workers);
        let caller = actor.clone();
        drop(release);
        let calls = workers.race(beside(move || [(); 2].map(|()| caller.run(ready(())))));
        assert!(calls.into_iter().all(|call| now(call).is_ok()));
        assert_eq!(tokio_tasks(workers), before);
    });
}

#[test]
fn kill_against_the_rousing_of_a_spare_leaves_no_worker() {
    model(|workers| {
        let (actor, release, before) = with_spare(workers);
        let (calls, killer) = ([(); 2].map(|()| actor.run(ready(()))), actor.clone());
        drop(release);
        workers.race(beside(move || killer.kill()));
        assert!(calls.iter().all(|call| call.state().has_ended()));
        assert_eq!(tokio_tasks(workers), before - 1);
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
fn a_call_that_meets_a_baton_runs_and_the_chain_goes_on() {
    model(|workers| {
        let [(first, journal), (second, _)] =
            [(); 2].map(|()| SubjectRef::spawn(&ActorOptions::new()));
        workers.run();
        // Long enough that its last hops are batons.
        hop(&first, second, 11, journal.clone());
        let caller = first.clone();
        workers.race(beside(move || drop(caller.note("other"))));
        assert_eq!((journal.count("end"), journal.count("other")), (1, 1));
    });
}
