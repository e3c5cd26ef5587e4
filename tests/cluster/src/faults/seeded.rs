//! A short round of overlapping faults on a network in memory.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use callboard::ActorOptions;
use callboard::cluster::{Faults, Network, Node, NodeOptions};
use fastrand::Rng;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::check::{Summary, check};
use super::history::History;
use super::load::{Ledger, burst};
use crate::PATIENCE;

const LEASE: Duration = Duration::from_secs(1);
const NODES: [&str; 3] = ["a", "b", "caller"];
const FAULTS: usize = 3;

/// Panics, naming the seed, if a call runs twice, a name is served twice or a handle never resolves.
pub fn seeded_round(seed: u64) -> Summary {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let events = Arc::new(Mutex::default());
    let round = async { timeout(PATIENCE, round(seed, History::Memory(events.clone()))).await };
    let ended = runtime.block_on(round);
    let summary = check(&events.lock().unwrap()).unwrap_or_else(|why| panic!("seed {seed}: {why}"));
    assert!(ended.is_ok(), "seed {seed}: the cluster does not recover");
    summary
}

async fn round(seed: u64, history: History) {
    let (network, mut rng, history) = (Network::new(seed), Rng::with_seed(seed), Arc::new(history));
    let options = NodeOptions::in_memory(&network).lease(LEASE);
    let own = history.clone();
    let worker =
        options.clone().builds(|actor| async move { Ok::<_, String>(Ledger::new(own, actor)) });
    let mut workers = [join(worker.clone().name("a")).await, join(worker.clone().name("b")).await];
    let caller = join(options.name("caller")).await;

    let (finishing, mut callers) = (callboard::CancellationToken::new(), JoinSet::new());
    let (bursts, usual) = (watch::Sender::new(()), Faults::new().delay(LEASE / 100));
    network.set_faults(usual);
    for actor in 0..2 {
        let (caller, history, finishing) = (caller.clone(), history.clone(), finishing.clone());
        let (mut rng, mut bursts) = (rng.fork(), bursts.subscribe());
        callers.spawn(async move {
            let mut ledger = None;
            while ledger.is_none() {
                ledger = get_or_spawn(&caller, actor).await;
            }
            let (ledger, mut calls) = (ledger.unwrap(), 0..);
            loop {
                let is_last = finishing.is_cancelled();
                let values =
                    burst(&ledger, actor, calls.by_ref().take(3), &history, &mut rng).await;
                if is_last && values > 0 {
                    return;
                }
                if is_last {
                    sleep(LEASE / 10).await;
                } else {
                    finishing.run_until_cancelled(bursts.changed()).await;
                }
            }
        });
    }

    let mut faults = JoinSet::new();
    for _ in 0..FAULTS {
        // So that the fault meets calls at every stage.
        sleep(LEASE.mul_f64(rng.f64() / 2.0)).await;
        bursts.send_replace(());
        sleep(LEASE.mul_f64(rng.f64() / 100.0)).await;
        let (network, span) = (network.clone(), LEASE.mul_f64(2.0 * rng.f64()));
        let (index, victim) = (rng.usize(..2), rng.choice(NODES).unwrap());
        // A rival for a name, which must get the same actor or none.
        let (rival, actor) = (workers[index].clone(), rng.u64(..2));
        faults.spawn(async move { drop(get_or_spawn(&rival, actor).await) });
        let kind = rng.u8(..6);
        if kind >= 4 {
            let (old, name) = (workers[index].clone(), format!("{}+", workers[index].name()));
            if kind == 4 {
                network.crash(old.name());
            } else {
                faults.spawn(async move { old.leave(span).await });
            }
            workers[index] = join(worker.clone().name(name)).await;
        } else {
            let set = move |is_on: bool| match kind {
                0 => network.set_server_down(is_on),
                1 => network.set_isolated(victim, is_on),
                2 => network.set_partitioned(NODES[index], "caller", is_on),
                _ if is_on => {
                    network.set_faults(Faults::new().delay(LEASE / 30).loss(0.1).repeat(0.1));
                }
                _ => network.set_faults(usual),
            };
            set(true);
            faults.spawn(async move {
                sleep(span).await;
                set(false);
            });
        }
        bursts.send_replace(());
    }
    faults.join_all().await;
    finishing.cancel();
    callers.join_all().await;
}

async fn join(options: NodeOptions) -> Node {
    loop {
        if let Ok(node) = options.clone().join().await {
            return node;
        }
    }
}

async fn get_or_spawn(node: &Node, actor: u64) -> Option<super::load::LedgerRef> {
    let options = ActorOptions::new().name(actor.to_string()).keep_alive();
    let options = options.max_restarts(u32::MAX).max_task_retries(u32::MAX);
    let found = node.get_or_spawn::<Ledger>(&options, actor).await;
    if found.is_err() {
        sleep(LEASE / 10).await;
    }
    found.ok()
}
