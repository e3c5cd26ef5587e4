//! Allocations and heap bytes, as asked of the allocator and without its own overhead.
//!
//! The sizes of an actor and of a call are rounded to whole bytes, as their targets are.

use std::time::Duration;

use stats_alloc::{INSTRUMENTED_SYSTEM, Stats};

use super::calls::populate;
use super::counter::{Counter, burst};
use super::tree::{Shape, Tree};
use crate::actors::{Address, Library};
use crate::clock::Clock;
use crate::contender::Contender;

const COUNT: u32 = 50_000;

pub(crate) async fn call<L: Library>(_: Clock) -> f64 {
    let counter = L::spawn(Counter::default());
    allocations(|| counter.ask(1)).await
}

pub(crate) async fn async_call<L: Library>(_: Clock) -> f64 {
    let counter = L::spawn(Counter::default());
    allocations(|| counter.ask_async(1)).await
}

async fn allocations<F: Future<Output = u64>>(add_one: impl Fn() -> F) -> f64 {
    let before = stats();
    for total in 1..=COUNT {
        assert_eq!(add_one().await, u64::from(total));
    }
    let change = stats() - before;
    each(change.allocations + change.reallocations)
}

/// An actor with 8 bytes of state that has answered one call.
pub(crate) async fn idle_actor<L: Library>(_: Clock) -> f64 {
    let mut counters = Vec::with_capacity(COUNT as usize);
    let before = stats();
    populate::<L>(&mut counters, COUNT).await;
    settle().await;
    held_since(before).round()
}

/// The runtime's one worker is busy with this loop, so every call stays queued.
pub(crate) async fn queued_call<L: Library>(_: Clock) -> f64 {
    let counter = L::spawn(Counter::default());
    counter.ask(0).await;
    let mut replies = Vec::with_capacity(COUNT as usize);
    let before = stats();
    for _ in 0..COUNT {
        replies.push(counter.submit(1));
    }
    let held = held_since(before).round();
    for reply in replies {
        reply.await;
    }
    assert_eq!(counter.ask(0).await, u64::from(COUNT));
    held
}

/// What is not given back once a burst has been handled and its sender has made one more call.
pub(crate) async fn after_burst<L: Library>(_: Clock) -> f64 {
    let counter = L::spawn(Counter::default());
    counter.ask(0).await;
    let before = stats();
    burst(&counter, 0, COUNT).await;
    assert_eq!(counter.ask(0).await, u64::from(COUNT));
    settle().await;
    held_since(before)
}

pub(crate) async fn sleeping_task(contender: Contender) -> f64 {
    let before = stats();
    let tree = Tree::grow(contender, Shape::Wide, COUNT).await;
    let held = held_since(before);
    tree.cancel().await;
    held
}

/// Lets actors that have replied go back to waiting.
async fn settle() {
    tokio::time::sleep(Duration::from_millis(20)).await;
}

fn stats() -> Stats {
    let stats = INSTRUMENTED_SYSTEM.stats();
    assert!(stats.allocations > 0, "only the `memory` binary counts allocations");
    stats
}

fn held_since(before: Stats) -> f64 {
    let change = stats() - before;
    each(change.bytes_allocated.saturating_sub(change.bytes_deallocated))
}

/// Rounded to hundredths, below which lies only what is allocated once.
fn each(total: usize) -> f64 {
    let total = f64::from(u32::try_from(total).expect("a sample stays below 4 GiB"));
    (total / f64::from(COUNT) * 100.0).round() / 100.0
}
