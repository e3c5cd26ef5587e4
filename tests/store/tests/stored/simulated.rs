//! Stored actors and clusters under the simulator. `CALLBOARD_SIM_SEEDS` makes each a long run.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use callboard::cluster::NodeOptions;
use callboard::sim::{self, FailureKind, Interruption, Simulation};
use callboard::{ActorOptions, Keyed, TaskHandle, context, spawn_task};
use futures::future::{join, join_all};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::once;

const SECOND: Duration = Duration::from_secs(1);
const NODES: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Default, Serialize, Deserialize)]
struct Purse(Vec<i64>);

#[callboard::actor(stored)]
impl Purse {
    fn receive(&mut self, amount: i64) {
        self.0.push(amount);
    }

    #[call(atomic)]
    async fn pay(&mut self, to: String, amount: i64) {
        self.0.push(-amount);
        tokio::task::yield_now().await;
        context::outbox::<Self>(&to).receive(amount);
    }

    fn entries(&self) -> Vec<i64> {
        self.0.clone()
    }
}

/// Sends a call until it resolves with its value.
async fn insist<T>(call: impl Fn() -> TaskHandle<T>) -> T {
    loop {
        match call().await {
            Ok(value) => return value,
            Err(_) => sleep(SECOND).await,
        }
    }
}

async fn pay(purses: &Keyed<Purse>, amount: i64) {
    let payer = purses.get("ada").with(once(&amount.to_string()));
    insist(|| {
        let payment = payer.pay("bob".into(), amount);
        sim::interrupt(&payment);
        payment
    })
    .await;
}

/// Waits for the letters, and then long enough for any to come twice.
async fn assert_paid_once_and_in_order(purses: &Keyed<Purse>) {
    let entries = async |key| insist(|| purses.get(key).entries()).await;
    while entries("bob").await.len() < 3 {
        sleep(SECOND).await;
    }
    sleep(5 * SECOND).await;
    assert_eq!(entries("ada").await, [-1, -2, -3]);
    assert_eq!(entries("bob").await, [1, 2, 3]);
}

#[sim::test(seeds = 0..10, by = [Cancel, Crash, ProcessLoss])]
async fn payments_are_made_once_and_in_order() {
    let purses = sim::store(0.08).await.actors::<Purse>().unwrap();
    for amount in 1..=3 {
        pay(&purses, amount).await;
        if sim::fault("a key is evicted", 0.2) {
            purses.evict("ada");
        }
    }
    assert_paid_once_and_in_order(&purses).await;
}

#[sim::test(seeds = 0..20)]
async fn a_call_has_taken_effect_as_its_result_says() {
    let purse = sim::store(0.1).await.actors::<Purse>().unwrap().get("ada");
    let calls: Vec<_> = (0..5).map(|amount| purse.receive(amount)).collect();
    let unwanted = calls[2].task_ref();
    spawn_task(async move { callboard::cancel(&unwanted, true) });
    let results = join_all(calls).await;
    let entries = insist(|| purse.entries()).await;
    assert!(entries.is_sorted_by(|earlier, later| earlier < later), "{entries:?}");
    for (amount, result) in (0..).zip(results) {
        let is_unknown = result.as_ref().is_err_and(callboard::TaskError::outcome_unknown);
        assert!(is_unknown || entries.contains(&amount) == result.is_ok(), "{amount}: {result:?}");
    }
}

#[test]
fn most_first_calls_get_through_a_flaky_store() {
    static FAILED: AtomicU32 = AtomicU32::new(0);
    let scenario = async || {
        let purses = sim::store(0.03).await.actors::<Purse>().unwrap();
        FAILED.fetch_add(purses.get("a").receive(1).await.is_err().into(), Relaxed);
        insist(|| purses.get("a").entries()).await;
    };
    sim::explore(0..100, scenario).unwrap();
    // A claim reads 64 epochs. With one try at each, 86 in 100 would fail.
    assert!((1..50).contains(&FAILED.load(Relaxed)), "{FAILED:?} first calls failed");
}

#[test]
fn a_retry_with_no_key_is_found_to_pay_twice() {
    let scenario = async || {
        let purse = sim::store(0.1).await.actors::<Purse>().unwrap().get("ada");
        insist(|| {
            let deposit = purse.receive(5);
            sim::interrupt(&deposit);
            deposit
        })
        .await;
        assert_eq!(insist(|| purse.entries()).await, [5]);
    };
    let failure = sim::explore(0..1000, scenario).unwrap_err();
    assert_eq!(failure.faults().collect::<Vec<_>>(), ["a commit is doubtful, and was made"]);
    let failure = Simulation::new().by([Interruption::ProcessLoss]).sweep(scenario).unwrap_err();
    assert!(failure.faults().all(|it| it.starts_with("the process is lost")), "{failure}");
    assert_eq!(failure.kind(), FailureKind::Panic);
}

/// The calls that have run, each with the number of the state that it ran on.
type Ran = Arc<Mutex<Vec<(u64, u32)>>>;

struct Clerk(Ran, u32);

#[callboard::actor(remote)]
impl Clerk {
    fn file(&mut self, call: u64) -> u32 {
        self.0.lock().unwrap().push((call, self.1));
        self.1
    }
}

/// Has a client call a clerk on one of three troubled nodes. Returns which states it has heard from.
async fn file_through_troubles() -> Vec<u32> {
    let (network, ran, states) = (sim::network(), Ran::default(), Arc::new(Mutex::new(0)));
    let options = |name| NodeOptions::in_memory(&network).name(name).lease(5 * SECOND);
    for name in NODES {
        let (ran, states) = (ran.clone(), states.clone());
        let build = async move |()| {
            let mut states = states.lock().unwrap();
            *states += 1;
            Ok::<_, String>(Clerk(ran, *states))
        };
        options(name).builds(build).join().await.unwrap();
    }
    let client = options("client").join().await.unwrap();
    let clerk = client.spawn::<Clerk>(&ActorOptions::new().max_restarts(99), ()).await.unwrap();

    let calls = (0..20).map(async |call| {
        sleep(2 * SECOND * u32::try_from(call).unwrap()).await;
        clerk.file(call).await
    });
    let (results, ()) = join(join_all(calls), sim::disturb(&network, &NODES, 40 * SECOND)).await;
    insist(|| clerk.file(u64::MAX)).await;

    let mut ran = ran.lock().unwrap().clone();
    assert!(ran.is_sorted_by_key(|it| it.1), "a state ran after its successor: {ran:?}");
    ran.retain(|it| it.0 < u64::MAX);
    assert!(ran.is_sorted_by(|a, b| a.0 < b.0), "a call ran twice or out of order: {ran:?}");
    for (call, result) in (0..).zip(&results) {
        let state = ran.iter().find(|it| it.0 == call).map(|it| it.1);
        match result {
            Ok(answerer) => assert_eq!(state, Some(*answerer)),
            Err(error) => assert!(state.is_none() || error.started(), "{error}"),
        }
    }
    results.into_iter().flatten().collect()
}

#[sim::test(seeds = 0..3)]
async fn a_remote_call_runs_at_most_once_and_in_order() {
    file_through_troubles().await;
}

#[test]
fn a_state_that_is_trusted_to_last_is_found_lost_with_its_node() {
    let failure = sim::explore(0..1000, async || {
        assert!(file_through_troubles().await.iter().all(|&state| state == 1));
    });
    let failure = failure.unwrap_err();
    let faults: Vec<_> = failure.faults().collect();
    assert!(failure.kind() == FailureKind::Panic && faults.len() == 1, "{failure}");
    assert!(faults[0].starts_with("node "), "{failure}");
}

#[sim::test(seeds = 0..1)]
async fn payments_are_made_once_on_a_troubled_cluster() {
    let (network, mut nodes) = (sim::network(), Vec::new());
    for name in NODES {
        let store = sim::store(0.01).await;
        store.join(NodeOptions::in_memory(&network).name(name).lease(5 * SECOND)).await.unwrap();
        nodes.push(store.actors::<Purse>().unwrap());
    }
    let payments = async {
        for amount in 1..=3 {
            let payer = nodes[0].get("ada").with(once(&amount.to_string()));
            insist(|| payer.pay("bob".into(), amount)).await;
            sleep(10 * SECOND).await;
        }
    };
    join(payments, sim::disturb(&network, &NODES[1..], 40 * SECOND)).await;
    assert_paid_once_and_in_order(&nodes[0]).await;
}
