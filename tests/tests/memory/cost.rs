//! What one call, one actor and one task cost.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use callboard::{TaskHandle, spawn, spawn_task};
use callboard_tests::{Counter, CounterRef, HOUR, apply, isolated, settle, until};

use crate::meter::{allocations, live_bytes};

const COUNT: usize = 10_000;

/// Checks the allocations for each awaited call, both with and without a parent.
async fn assert_allocations<R: Send + 'static>(
    each: usize,
    start: fn() -> R,
    call: fn(&R, u64) -> TaskHandle<u64>,
) {
    const BATCH: usize = 2_000;
    // The cheapest batch counts. A thread that the OS pre-empts in a method makes that look slow, and
    // its next calls then get a Tokio task each.
    let measure = move || async move {
        let (counter, mut fewest) = (start(), usize::MAX);
        for _ in 0..25 {
            let before = allocations();
            for _ in 0..BATCH {
                call(&counter, 1).await.unwrap();
            }
            fewest = fewest.min(allocations() - before);
        }
        fewest
    };
    for total in [measure().await, spawn_task(measure()).await.unwrap()] {
        eprintln!("{total} allocations for {BATCH} calls");
        // One in a hundred is left for the driver that is spawned whenever the caller yields.
        assert!(total <= each * BATCH + BATCH / 100);
    }
}

#[apply(isolated)]
async fn a_plain_call_allocates_once() {
    assert_allocations(1, || spawn(Counter::default()), CounterRef::add).await;
}

struct Tally(u64);

#[callboard::actor(remote)]
impl Tally {
    fn add(&mut self, by: u64) -> u64 {
        self.0 += by;
        self.0
    }
}

#[apply(isolated)]
async fn a_local_call_to_an_actor_that_could_be_remote_allocates_once() {
    assert_allocations(1, || spawn(Tally(0)), TallyRef::add).await;
}

#[apply(isolated)]
async fn a_plain_call_of_one_word_takes_at_most_120_bytes() {
    let counter = spawn(Counter::default());
    let mut ended = Vec::with_capacity(COUNT);
    let before = live_bytes();
    for _ in 0..COUNT {
        let call = counter.add(1);
        // It keeps the record, and nothing else.
        ended.push(call.task_ref());
        call.await.unwrap();
    }
    assert!((live_bytes() - before) / COUNT <= 120);
}

#[apply(isolated)]
async fn an_async_call_allocates_twice() {
    assert_allocations(2, || spawn(Counter::default()), CounterRef::add_async).await;
}

#[apply(isolated)]
async fn an_idle_actor_takes_at_most_700_bytes() {
    spawn(Counter::default()).add(1).await.unwrap();
    let mut counters = Vec::with_capacity(COUNT);
    let before = live_bytes();
    for _ in 0..COUNT {
        let counter = spawn(Counter::default());
        counter.add(1).await.unwrap();
        counters.push(counter);
    }
    settle().await;
    let each = (live_bytes() - before) / COUNT;
    eprintln!("{each} bytes for each idle actor");
    assert!(each <= 700);
}

#[apply(isolated)]
async fn a_sleeping_task_takes_at_most_600_bytes() {
    const TASKS: usize = 5 * COUNT;
    static ASLEEP: AtomicUsize = AtomicUsize::new(0);
    spawn_task(async {}).await.unwrap();
    let before = live_bytes();
    let _parent = spawn_task(async {
        for _ in 0..TASKS {
            drop(spawn_task(async {
                ASLEEP.fetch_add(1, Relaxed);
                tokio::time::sleep(HOUR).await;
            }));
        }
    });
    until(|| ASLEEP.load(Relaxed) == TASKS).await;
    settle().await;
    let each = (live_bytes() - before) / TASKS;
    eprintln!("{each} bytes for each sleeping task");
    assert!(each <= 600);
}
