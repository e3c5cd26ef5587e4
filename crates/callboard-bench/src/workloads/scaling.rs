//! Work that a second worker should halve.

use std::hint::black_box;

use super::calls::{CONCURRENCY, from_callers, in_batches};
use super::counter::Counter;
use crate::actors::{Address, Behavior, Job, Library, Server};
use crate::clock::Clock;

const ACTORS: usize = 8;

/// Keeps a core busy for some tens of microseconds with each call.
#[derive(Clone, Copy)]
struct Heavy;

/// Adds a number that is slow to work out but always the same, so that a sum is quick to check.
fn crunch(input: u64) -> u64 {
    let stir =
        |state: u64, step: u64| (state ^ step).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23);
    input + ((0..50_000).fold(black_box(1), stir) >> 48)
}

fn check(sum: u64, calls: u64) {
    assert_eq!(sum, (0..calls).sum::<u64>() + calls * crunch(0));
}

impl Job for Heavy {
    async fn run(self, input: u64) -> u64 {
        crunch(input)
    }
}

impl Behavior for Heavy {
    type Message = u64;

    fn handle(&mut self, input: u64) -> u64 {
        crunch(input)
    }
}

/// Heavy calls that overlap in one actor.
pub(crate) async fn shared<L: Library>(mut clock: Clock) -> f64 {
    let server = L::serve(Heavy, CONCURRENCY);
    let sum = in_batches(&mut clock, CONCURRENCY, |call| server.submit(call)).await;
    check(sum, clock.operations());
    clock.mean()
}

/// Heavy calls that one caller deals out to separate actors.
pub(crate) async fn actors<L: Library>(mut clock: Clock) -> f64 {
    let actors = [(); ACTORS].map(|()| L::spawn(Heavy));
    let submit = |call| actors[usize::try_from(call).expect("calls are few") % ACTORS].submit(call);
    let sum = in_batches(&mut clock, CONCURRENCY, submit).await;
    check(sum, clock.operations());
    clock.mean()
}

/// Callers that each have a counter to themselves. Only what the library shares can hold them up.
pub(crate) async fn pairs<L: Library>(mut clock: Clock) -> f64 {
    let counters = [(); ACTORS].map(|()| L::spawn(Counter::default()));
    from_callers::<L>(&mut clock, &counters, 2_000).await;
    for counter in counters {
        assert_eq!(counter.ask(0).await, clock.operations() / ACTORS as u64);
    }
    clock.mean()
}
