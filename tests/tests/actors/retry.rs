//! Calls that run again after a crash.

use std::future::ready;
use std::sync::Arc;

use callboard::TaskErrorKind::{ActorDied, Cancelled, DeadlineExceeded, Panicked};
use callboard::{ActorOptions, TaskOptions, cancel, spawn_task};
use callboard_tests::{
    DropProbe, Gate, Journal, SECOND, Tray, apply, both_schedulers, crash, forever, kind, paused,
};

struct Worker(Journal);

#[callboard::actor(group(side = 1))]
impl Worker {
    #[call(retry)]
    async fn work(&self, label: String, gate: Gate) -> String {
        self.0.record(&label);
        gate.pass().await;
        label
    }

    #[call(retry, interruptible)]
    async fn work_alone(&mut self, label: String, gate: Gate) -> String {
        self.work(label, gate).await
    }

    #[call(retry, cooperative)]
    async fn work_stubbornly(&self, gate: Gate) {
        gate.pass().await;
    }

    #[call(retry, blocking)]
    fn work_blocking(&self, gate: Gate) -> bool {
        gate.pass_blocking();
        callboard::context::is_cancelled()
    }

    #[call(retry, shielded)]
    async fn work_shielded(&self, gate: Gate) {
        gate.pass().await;
    }

    #[call(retry)]
    async fn consume(&self, probe: Arc<DropProbe>, gate: Gate) -> String {
        drop(probe);
        self.work("consumed".into(), gate).await
    }

    #[call(retry)]
    async fn delegate(&self, children: Tray<callboard::TaskHandle<()>>, gate: Gate) {
        children.put(spawn_task(gate.pass()));
        forever().await;
    }

    /// In a group of its own, so that it needs none of the others' slots.
    #[call(retry, group = "side")]
    fn fail(&self) {
        self.0.record("fail");
        crash();
    }
}

fn worker(options: ActorOptions, journal: Journal) -> WorkerRef {
    options.spawn_with(move || ready(Ok::<_, &str>(Worker(journal)))).unwrap()
}

fn unlimited() -> ActorOptions {
    ActorOptions::new().max_restarts(u32::MAX).max_task_retries(u32::MAX)
}

#[apply(paused)]
async fn interrupted_calls_run_again_first_in_their_order() {
    let (gate, journal) = (Gate::new(), Journal::new());
    let worker = worker(unlimited().max_concurrency(3), journal);
    let labels = ["a", "b", "c", "d", "e"];
    let calls = labels.map(|label| worker.work(label.into(), gate));
    gate.reached(3).await;
    assert_eq!(kind(worker.fail().await), Panicked);
    gate.reached(6).await;
    assert_eq!(journal.entries(), ["a", "b", "c", "fail", "a", "b", "c"]);
    gate.open();
    assert_eq!(futures::future::try_join_all(calls).await.unwrap(), labels);
    assert_eq!(journal.entries()[7..], ["d", "e"]);
}

#[apply(both_schedulers)]
async fn an_exclusive_call_is_retried_after_a_requested_restart() {
    let (gate, journal) = (Gate::new(), Journal::new());
    let worker = worker(ActorOptions::new(), journal);
    let (first, second) = (worker.work_alone("a".into(), gate), worker.work("b".into(), gate));
    gate.reached(1).await;
    worker.restart().unwrap();
    gate.reached(2).await;
    gate.open();
    assert_eq!([first.await.unwrap(), second.await.unwrap()], ["a", "b"]);
    assert_eq!(journal.entries(), ["a", "a", "b"]);
}

#[apply(both_schedulers)]
async fn a_blocking_call_is_retried_with_a_clean_slate() {
    let (worker, gate) = (worker(unlimited(), Journal::new()), Gate::new());
    let call = worker.work_blocking(gate);
    gate.reached(1).await;
    worker.fail().await.unwrap_err();
    gate.open();
    assert!(!call.await.unwrap());
    assert_eq!(gate.arrivals(), 2);
}

#[apply(both_schedulers)]
async fn a_call_is_retried_three_times_or_as_often_as_set() {
    let options = || ActorOptions::new().max_restarts(u32::MAX);
    let limits =
        [(options(), 3), (options().max_task_retries(0), 0), (options().max_task_retries(5), 5)];
    for (options, retries) in limits {
        let (worker, gate) = (worker(options, Journal::new()), Gate::new());
        let call = worker.work("a".into(), gate);
        for attempt in 1..=retries + 1 {
            gate.reached(attempt).await;
            worker.fail().await.unwrap_err();
        }
        let error = call.await.unwrap_err();
        assert_eq!((error.kind(), error.started()), (ActorDied, true));
        assert_eq!(gate.arrivals(), retries + 1);
    }
}

#[apply(both_schedulers)]
async fn waiting_through_restarts_uses_up_no_retries() {
    let (worker, gate) = (worker(unlimited().max_task_retries(1), Journal::new()), Gate::new());
    let holder = worker.work_alone("holder".into(), gate);
    let waiting = worker.work("waiting".into(), gate);
    for attempt in 1..=3 {
        gate.reached(attempt).await;
        worker.restart().unwrap();
    }
    assert_eq!(kind(holder.await), ActorDied);
    gate.reached(4).await;
    gate.open();
    assert_eq!(waiting.await.unwrap(), "waiting");
}

#[apply(both_schedulers)]
async fn a_call_that_itself_panicked_is_not_retried() {
    let journal = Journal::new();
    let worker = worker(unlimited(), journal);
    assert_eq!(kind(worker.fail().await), Panicked);
    let gate = Gate::new();
    gate.open();
    worker.work_alone("next".into(), gate).await.unwrap();
    assert_eq!(journal.entries(), ["fail", "next"]);
}

#[apply(both_schedulers)]
async fn a_call_cancelled_before_the_crash_is_not_retried() {
    let (worker, gate) = (worker(unlimited(), Journal::new()), Gate::new());
    let mut call = worker.work_stubbornly(gate);
    gate.reached(1).await;
    cancel(&call, false);
    worker.fail().await.unwrap_err();
    assert_eq!(kind((&mut call).await), Cancelled);
    gate.open();
    worker.work_alone("next".into(), gate).await.unwrap();
    assert_eq!((call.state(), gate.arrivals()), (callboard::TaskState::Cancelled, 2));
}

#[apply(paused)]
async fn a_call_that_waits_for_its_retry_can_be_cancelled_or_time_out() {
    let gate = Gate::new();
    let worker = worker(unlimited().restart_backoff(10 * SECOND, 10 * SECOND), Journal::new());
    let cancelled = worker.work("a".into(), gate);
    let timed = worker.with(TaskOptions::new().timeout(2 * SECOND)).work("b".into(), gate);
    gate.reached(2).await;
    worker.fail().await.unwrap_err();
    tokio::time::sleep(SECOND).await;
    cancel(&cancelled, true);
    let errors = [cancelled.await.unwrap_err(), timed.await.unwrap_err()];
    let seen = errors.map(|error| (error.kind(), error.started()));
    assert_eq!(seen, [(Cancelled, true), (DeadlineExceeded, true)]);
    worker.ready().await.unwrap();
    callboard_tests::settle().await;
    assert_eq!(gate.arrivals(), 2);
}

#[apply(both_schedulers)]
async fn the_first_attempts_children_are_cancelled_and_the_seconds_run() {
    let (worker, gate) = (worker(unlimited(), Journal::new()), Gate::new());
    let children = Tray::new();
    let _call = worker.delegate(children, gate);
    let first = children.take().await;
    worker.fail().await.unwrap_err();
    assert_eq!(kind(first.await), Cancelled);
    gate.open();
    children.take().await.await.unwrap();
}

#[apply(both_schedulers)]
async fn without_a_restart_there_is_no_retry() {
    type End = fn(&WorkerRef);
    let ends: [(ActorOptions, End); 2] = [
        (ActorOptions::new(), |worker| drop(worker.fail())),
        (unlimited(), |worker| worker.kill()),
    ];
    for (options, end) in ends {
        let (worker, gate) = (worker(options, Journal::new()), Gate::new());
        let call = worker.work("a".into(), gate);
        gate.reached(1).await;
        end(&worker);
        let error = call.await.unwrap_err();
        assert_eq!((error.kind(), error.started()), (ActorDied, true));
    }
}

#[apply(both_schedulers)]
async fn a_restart_just_after_the_method_has_returned_leaves_the_call_its_value() {
    let (gate, journal) = (Gate::new(), Journal::new());
    let worker = worker(unlimited(), journal);
    // The last of the argument is the one kept for retries, which goes as the call ends.
    let target = worker.clone();
    let probe = DropProbe::new(move || {
        target.restart().unwrap();
        journal.record("restarted");
    });
    gate.open();
    assert_eq!(worker.consume(Arc::new(probe), gate).await.unwrap(), "consumed");
    journal.recorded("restarted").await;
    worker.work_alone("next".into(), gate).await.unwrap();
    assert_eq!(journal.entries(), ["consumed", "restarted", "next"]);
}

#[apply(both_schedulers)]
async fn a_shielded_call_cancelled_before_the_restart_is_not_retried() {
    let (worker, gate) = (worker(unlimited(), Journal::new()), Gate::new());
    let call = worker.work_shielded(gate);
    gate.reached(1).await;
    cancel(&call, true);
    worker.restart().unwrap();
    gate.open();
    assert_eq!(kind(call.await), ActorDied);
    worker.work_alone("next".into(), gate).await.unwrap();
    assert_eq!(gate.arrivals(), 2);
}

#[apply(paused)]
async fn a_call_that_waits_for_its_retry_does_not_take_a_permits_room() {
    let gate = Gate::new();
    let options = unlimited().max_pending_calls(1);
    let worker = (options.spawn_with(|| async {
        tokio::time::sleep(SECOND).await;
        Ok::<_, &str>(Worker(Journal::new()))
    }))
    .unwrap();
    let retried = worker.work_alone("retried".into(), gate);
    gate.reached(1).await;
    let permit = worker.reserve().await.unwrap();
    worker.restart().unwrap();
    callboard_tests::settle().await;
    assert_eq!(worker.pending_calls(), 1);

    let reserved = permit.call(|worker| worker.work("reserved".into(), gate));
    gate.open();
    assert_eq!([retried.await.unwrap(), reserved.await.unwrap()], ["retried", "reserved"]);
}

#[apply(paused)]
async fn a_shielded_call_that_is_cancelled_just_after_the_crash_is_not_retried() {
    let (worker, gate) = (worker(unlimited(), Journal::new()), Gate::new());
    let call = worker.work_shielded(gate);
    gate.reached(1).await;
    worker.restart().unwrap();
    cancel(&call, true);
    gate.open();
    assert_eq!(kind(call.await), Cancelled);
    assert_eq!(gate.arrivals(), 1);
}
