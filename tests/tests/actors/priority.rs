//! A call passes the waiting calls of a lower priority, and starves none.

use callboard::Priority::{High, Low, Normal};
use callboard::TaskErrorKind::{DeadlineExceeded, Deadlock};
use callboard::{ActorOptions, Priority, TaskOptions, cancel, spawn};
use callboard_tests::{
    Gate, Journal, Runner, RunnerRef, SECOND, apply, both_schedulers, forever, kind, paused, settle,
};
use futures::future::join_all;

fn at(actor: &RunnerRef, priority: Priority) -> RunnerRef {
    actor.with(TaskOptions::new().priority(priority))
}

/// An actor that is held up until the gate opens.
async fn busy() -> (RunnerRef, Gate) {
    let (actor, gate) = (spawn(Runner), Gate::new());
    drop(actor.exclusive(gate.pass()));
    gate.reached(1).await;
    (actor, gate)
}

struct Ledger(u32);

#[callboard::actor]
impl Ledger {
    async fn write(&mut self, gate: Gate) {
        gate.pass().await;
        self.0 += 1;
    }

    #[call(priority = high)]
    fn health(&self) -> u32 {
        self.0
    }
}

#[apply(both_schedulers)]
async fn a_health_check_waits_only_for_the_running_call_unless_its_options_say_otherwise() {
    let (ledger, gate) = (spawn(Ledger(0)), Gate::new());
    (0..50).for_each(|_| drop(ledger.write(gate)));
    gate.reached(1).await;
    let patient = ledger.with(TaskOptions::new().priority(Normal)).health();
    let health = ledger.health();
    gate.open();
    assert_eq!((health.await.unwrap(), patient.await.unwrap()), (1, 50));
}

#[apply(both_schedulers)]
async fn calls_go_by_priority_and_then_in_order() {
    let ((actor, gate), journal) = (busy().await, Journal::new());
    let plan =
        [(Low, "l1"), (Normal, "n1"), (High, "h1"), (Low, "l2"), (High, "h2"), (Normal, "n2")];
    let calls =
        plan.map(|(priority, name)| at(&actor, priority).plain(move || journal.record(name)));
    gate.open();
    join_all(calls).await;
    assert_eq!(journal.entries(), ["h1", "h2", "n1", "n2", "l1", "l2"]);
}

#[apply(paused)]
async fn random_calls_keep_their_order_and_the_oldest_is_passed_at_most_16_times() {
    for seed in 0..50 {
        let (mut random, journal) = (fastrand::Rng::with_seed(seed), Journal::new());
        let (actor, gate) = busy().await;
        let mut calls = Vec::new();
        for index in 0..120 {
            let priority = [Low, Normal, High, High, High][random.usize(..5)];
            let (actor, note) = (at(&actor, priority), move || journal.record(index.to_string()));
            let call = if random.bool() { actor.plain(note) } else { actor.plain_shared(note) };
            if random.u8(..10) == 0 {
                cancel(&call, true);
            } else {
                calls.push((index, priority, call));
            }
        }
        gate.open();
        let mut waiting: Vec<_> =
            calls.iter().map(|(index, priority, _)| (*index, *priority)).collect();
        join_all(calls.into_iter().map(|it| it.2)).await;

        let (mut passes, mut as_oldest) = ([0; 120], 0);
        for ran in journal.entries() {
            let most = waiting.iter().map(|it| it.1).max().unwrap();
            let position = waiting.iter().position(|it| it.0.to_string() == ran).unwrap();
            let is_most_urgent = waiting.iter().position(|it| it.1 == most) == Some(position);
            let is_overdue = position == 0 && passes[waiting[0].0] >= 16;
            assert!(is_most_urgent || is_overdue, "seed {seed}");
            waiting[..position].iter().for_each(|passed| passes[passed.0] += 1);
            as_oldest = if position == 0 { 0 } else { as_oldest + 1 };
            assert!(as_oldest <= 16, "seed {seed}");
            waiting.remove(position);
        }
        assert_eq!(waiting, [], "seed {seed}");
    }
}

#[apply(paused)]
async fn urgent_reads_that_always_overlap_do_not_starve_a_write() {
    let actor = spawn(Runner);
    let read = || at(&actor, High).shared(tokio::time::sleep(3 * SECOND));
    drop(read());
    settle().await;
    let write = at(&actor, Low).plain(|| ());
    let mut reads = 0;
    while !write.state().has_ended() {
        drop(read());
        tokio::time::sleep(SECOND).await;
        reads += 1;
        assert!(reads < 25);
    }
}

#[apply(paused)]
async fn a_write_that_waits_for_an_older_call_never_holds_up_urgent_reads() {
    let pool = ActorOptions::new().spawn_pool(1, async || Ok::<_, String>(Runner)).unwrap();
    for actor in [&spawn(Runner), &*pool] {
        let (_poll, write) = (actor.shared(forever()), actor.plain(|| ()));
        settle().await;
        for _ in 0..100 {
            at(actor, High).plain_shared(|| ()).await.unwrap();
        }
        assert!(!write.state().has_ended());
    }
}

struct Lanes;

#[callboard::actor(max_concurrency = 1, group(io = 1))]
impl Lanes {
    #[call(group = "io")]
    async fn io(&self, gate: Gate) {
        gate.pass().await;
    }

    async fn work(&self) {
        tokio::time::sleep(SECOND).await;
    }
}

#[apply(paused)]
async fn a_call_that_is_stuck_in_a_full_group_lets_no_other_starve() {
    let (actor, gate) = (spawn(Lanes), Gate::new());
    let _stuck = [actor.io(gate), actor.io(gate)];
    let low = actor.with(TaskOptions::new().priority(Low)).work();
    (0..100).for_each(|_| drop(actor.work()));
    let start = tokio::time::Instant::now();
    low.await.unwrap();
    assert_eq!(start.elapsed().as_secs(), 17);
}

#[apply(paused)]
async fn a_call_that_is_passed_at_the_last_moment_keeps_its_deadline() {
    let actor = spawn(Runner);
    let passed = actor.with(TaskOptions::new().timeout(SECOND)).plain(|| ());
    drop(at(&actor, High).exclusive(forever()));
    assert_eq!(kind(passed.await), DeadlineExceeded);
}

#[apply(paused)]
async fn a_circle_through_a_more_urgent_write_is_a_deadlock() {
    let (actor, gate) = (spawn(Runner), Gate::new());
    let own = actor.clone();
    let outer = actor.shared(async move {
        gate.pass().await;
        own.plain_shared(|| ()).await
    });
    gate.reached(1).await;
    let write = at(&actor, High).plain(|| ());
    gate.open();
    let failures = [outer.await.flatten().err(), write.await.err()];
    assert_eq!(
        failures.iter().flatten().map(callboard::TaskError::kind).collect::<Vec<_>>(),
        [Deadlock]
    );
}

#[apply(both_schedulers)]
async fn a_pool_hands_out_its_calls_by_priority() {
    let pool = ActorOptions::new().spawn_pool(1, async || Ok::<_, String>(Runner)).unwrap();
    let (gate, journal) = (Gate::new(), Journal::new());
    drop(pool.exclusive(gate.pass()));
    gate.reached(1).await;
    let calls = [(Normal, "normal"), (High, "high")]
        .map(|(priority, name)| at(&pool, priority).plain(move || journal.record(name)));
    gate.open();
    join_all(calls).await;
    assert_eq!(journal.entries(), ["high", "normal"]);
}
