//! Calls to a counter, in every pattern.

use std::future::pending;
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::counter::{Counter, burst, count_up};
use crate::actors::{Address, Job, Library, Server};
use crate::clock::{Clock, nanos_each};

const BATCH: u32 = 1_000;
/// How many calls overlap in one actor.
pub(super) const CONCURRENCY: u32 = 64;

/// Waits once, and adds 1. The scheduler wakes it, where a timer would round up to a millisecond.
#[derive(Clone, Copy)]
pub(super) struct YieldOnce;

impl Job for YieldOnce {
    async fn run(self, input: u64) -> u64 {
        tokio::task::yield_now().await;
        input + 1
    }
}

pub(crate) async fn round_trip<L: Library>(clock: Clock) -> f64 {
    let counter = L::spawn(Counter::default());
    one_by_one(clock, || counter.ask(1)).await
}

pub(crate) async fn history<L: Library>(clock: Clock) -> f64 {
    L::keep_history();
    round_trip::<L>(clock).await
}

pub(crate) async fn async_mut<L: Library>(clock: Clock) -> f64 {
    let counter = L::spawn(Counter::default());
    one_by_one(clock, || counter.ask_async(1)).await
}

pub(crate) async fn not_inline<L: Library>(clock: Clock) -> f64 {
    let counter = L::spawn_not_inline(Counter::default());
    one_by_one(clock, || counter.ask(1)).await
}

pub(crate) async fn deadline<L: Library>(clock: Clock) -> f64 {
    let counter = L::spawn(Counter::default());
    one_by_one(clock, || counter.ask_within(Duration::from_mins(1), 1)).await
}

/// The actor has a runtime and a thread of its own, so no scheduler can bring the two together.
pub(crate) async fn two_threads<L: Library>(clock: Clock) -> f64 {
    let (spawned, counter) = oneshot::channel();
    thread::spawn(|| {
        L::block_on(async {
            assert!(spawned.send(L::spawn(Counter::default())).is_ok());
            pending::<()>().await;
        });
    });
    let counter = counter.await.expect("the thread spawns the actor");
    one_by_one(clock, || counter.ask(1)).await
}

async fn one_by_one<F: Future<Output = u64>>(mut clock: Clock, add_one: impl Fn() -> F) -> f64 {
    const CALLS: u32 = 200;
    while clock.is_running() {
        let before = clock.operations();
        let lap = async {
            for added in 1..=u64::from(CALLS) {
                assert_eq!(add_one().await, before + added);
            }
        };
        clock.time(CALLS, lap).await;
    }
    clock.mean()
}

pub(crate) async fn no_reply<L: Library>(mut clock: Clock) -> f64 {
    let counter = L::spawn(Counter::default());
    while clock.is_running() {
        clock.time(BATCH, burst(&counter, clock.operations(), BATCH)).await;
    }
    clock.mean()
}

pub(crate) async fn in_flight<L: Library>(mut clock: Clock) -> f64 {
    let counter = L::spawn(Counter::default());
    let sum = in_batches(&mut clock, BATCH, |_| counter.submit(1)).await;
    // Each total from 1 up is some call's reply, in whatever order they ran.
    assert_eq!(sum, (1..=clock.operations()).sum::<u64>());
    clock.mean()
}

pub(crate) async fn concurrent<L: Library>(mut clock: Clock) -> f64 {
    let server = L::serve(YieldOnce, CONCURRENCY);
    let sum = in_batches(&mut clock, CONCURRENCY, |call| server.submit(call)).await;
    assert_eq!(sum, (1..=clock.operations()).sum::<u64>());
    clock.mean()
}

/// Submits `size` calls, numbered on from 0, awaits them, and so on. Returns the sum of all replies.
pub(super) async fn in_batches<F: Future<Output = u64>>(
    clock: &mut Clock,
    size: u32,
    submit: impl Fn(u64) -> F,
) -> u64 {
    let mut replies = Vec::new();
    let mut sum = 0;
    while clock.is_running() {
        let first = clock.operations();
        let lap = async {
            replies.extend((first..first + u64::from(size)).map(&submit));
            for reply in replies.drain(..) {
                sum += reply.await;
            }
        };
        clock.time(size, lap).await;
    }
    sum
}

pub(crate) async fn many_callers<L: Library>(mut clock: Clock) -> f64 {
    let counter = L::spawn(Counter::default());
    from_callers::<L>(&mut clock, &vec![counter.clone(); 100], 200).await;
    assert_eq!(counter.ask(0).await, clock.operations());
    clock.mean()
}

/// In each lap, a task for each entry of `counters` makes that many round trips to it.
pub(super) async fn from_callers<L: Library>(
    clock: &mut Clock,
    counters: &[L::Address<Counter>],
    calls: u32,
) {
    let operations = calls * u32::try_from(counters.len()).expect("callers are few");
    while clock.is_running() {
        let lap = async {
            let mut callers = Vec::with_capacity(counters.len());
            for counter in counters {
                callers.push(L::spawn_task(count_up(counter.clone(), calls)));
            }
            for caller in callers {
                caller.await;
            }
        };
        clock.time(operations, lap).await;
    }
}

/// Runs once, since a second lap would reuse memory that only the faster libraries had time to get.
pub(crate) async fn spawn<L: Library>(_: Clock) -> f64 {
    const ACTORS: u32 = 100_000;
    let mut alive = Vec::with_capacity(ACTORS as usize);
    let start = Instant::now();
    populate::<L>(&mut alive, ACTORS).await;
    let time = start.elapsed();
    // Stopping them is not measured, so it need not be waited for.
    alive.leak();
    nanos_each(time, ACTORS)
}

/// Spawns that many counters, then makes one round trip to each.
pub(super) async fn populate<L: Library>(counters: &mut Vec<L::Address<Counter>>, actors: u32) {
    for _ in 0..actors {
        counters.push(L::spawn(Counter::default()));
    }
    for counter in &*counters {
        assert_eq!(counter.ask(1).await, 1);
    }
}
