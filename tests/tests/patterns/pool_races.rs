//! Pools under random calls, cancels, crashes, restarts, stops and kills.

use std::future::ready;

use callboard::{ActorOptions, Pool, System, TaskHandle, cancel};
use callboard_tests::{Journal, apply, both_schedulers, crash, yield_times};
use fastrand::Rng;
use futures::future::join_all;

const RETRIES: u32 = 2;

struct Scribe(Journal);

#[callboard::actor(max_concurrency = 2)]
impl Scribe {
    fn plain(&mut self, entry: String) {
        self.0.record(entry);
    }

    #[call(blocking)]
    fn blocking(&self, entry: String) {
        self.0.record(entry);
    }

    async fn once(&self, entry: String, yields: usize) {
        self.0.record(entry);
        yield_times(yields).await;
    }

    #[call(retry)]
    async fn again(&self, entry: String, yields: usize) {
        self.once(entry, yields).await;
    }

    fn crash(&self) {
        self.0.record("crash");
        crash();
    }
}

/// Makes a call, and returns it with how often it may run.
fn call(rng: &mut Rng, pool: &Pool<Scribe>, entry: String) -> (TaskHandle<()>, usize) {
    let target = if rng.u32(..4) == 0 { &pool.by_key(&rng.u8(..)) } else { &**pool };
    match rng.u32(..6) {
        0 => (target.plain(entry), 1),
        1 => (target.blocking(entry), 1),
        2 => (target.once(entry, rng.usize(..4)), 1),
        _ => (target.again(entry, rng.usize(..4)), 1 + RETRIES as usize),
    }
}

/// A pool that is `immortal` restarts without limit, and is never stopped or killed.
async fn run(seed: u64, immortal: bool) {
    let (mut rng, journal) = (Rng::with_seed(seed), Journal::new());
    let restarts = if immortal { u32::MAX } else { rng.u32(..3) };
    let options = ActorOptions::new().max_restarts(restarts).max_task_retries(RETRIES);
    let factory = move || ready(Ok::<_, &str>(Scribe(journal)));
    let pool = options.spawn_pool(rng.usize(1..4), factory).unwrap();

    let mut calls = Vec::new();
    for number in 0..40 {
        let member = rng.choice(pool.members()).unwrap();
        match rng.u32(..if immortal { 76 } else { 80 }) {
            0..56 => {
                let entry = format!("call {number:02}");
                calls.push((call(&mut rng, &pool, entry.clone()), entry));
            }
            56..62 => calls.last().into_iter().for_each(|((call, _), _)| cancel(call, true)),
            62..70 => drop(pool.crash()),
            70..73 => drop(member.restart()),
            73..76 => drop(pool.restart()),
            76 => member.stop(),
            77 => member.kill(),
            78 => pool.stop(),
            _ => pool.kill(),
        }
        yield_times(rng.usize(..3)).await;
    }
    let ended = pool.join();
    drop(pool);
    let outcomes = calls.into_iter().map(async |((call, limit), entry)| (call.await, limit, entry));
    let outcomes = join_all(outcomes).await;
    ended.await;
    assert_eq!(System::current().list_actors(), [], "seed {seed}");

    for (result, limit, entry) in outcomes {
        let runs = journal.count(&entry);
        let valid = match &result {
            Ok(()) => (1..=limit).contains(&runs),
            Err(error) if error.started() => runs <= limit,
            Err(error) => runs == 0 && (!immortal || error.is_cancelled()),
        };
        assert!(valid, "seed {seed}: {entry} ran {runs} times, and gave {result:?}");
    }
}

#[apply(both_schedulers)]
async fn no_waiting_call_is_lost_while_members_keep_restarting() {
    for seed in 0..300 {
        run(seed, true).await;
    }
}

#[apply(both_schedulers)]
async fn whatever_ends_a_pool_every_call_resolves_and_no_actor_is_left() {
    for seed in 0..300 {
        run(seed, false).await;
    }
}
