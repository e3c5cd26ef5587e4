//! An `atomic` call beside the least that it could cost: an ordinary call that clones the state.

use std::hint::black_box;

use crate::clock::Clock;

#[derive(Clone)]
struct Ledger<P> {
    total: u64,
    payload: P,
}

#[callboard::actor]
impl<P: Clone + Send + Sync + 'static> Ledger<P> {
    #[call(atomic)]
    #[expect(clippy::unused_async, reason = "it is async methods that a cancel can tear")]
    async fn add_atomically(&mut self) -> u64 {
        self.add()
    }

    #[expect(clippy::unused_async, reason = "it must differ from the other only in who clones")]
    async fn clone_and_add(&mut self) -> u64 {
        let _before = black_box(self.clone());
        self.add()
    }
}

impl<P> Ledger<P> {
    fn add(&mut self) -> u64 {
        black_box(&mut self.payload);
        self.total += 1;
        self.total
    }
}

/// The payload lies in the state itself, so its clone allocates nothing.
pub(crate) async fn small(clock: Clock) -> f64 {
    over_a_clone(clock, [1_u8; 100], 200).await
}

pub(crate) async fn large(clock: Clock) -> f64 {
    over_a_clone(clock, vec![1_u8; 1 << 20], 20).await
}

/// Laps of that many `calls` alternate, so that both kinds meet the same heap and the same noise.
async fn over_a_clone<P>(clock: Clock, payload: P, calls: u32) -> f64
where
    P: Clone + Send + Sync + 'static,
{
    let ledger = callboard::spawn(Ledger { total: 0, payload });
    let (mut atomic, mut ordinary) = (clock.clone(), clock);
    let mut total = 0;
    while atomic.is_running() || ordinary.is_running() {
        atomic.time(calls, lap(&mut total, calls, || ledger.add_atomically())).await;
        ordinary.time(calls, lap(&mut total, calls, || ledger.clone_and_add())).await;
    }
    atomic.mean() / ordinary.mean()
}

async fn lap<F>(total: &mut u64, calls: u32, add_one: impl Fn() -> F)
where
    F: Future<Output = Result<u64, callboard::TaskError>>,
{
    for _ in 0..calls {
        *total += 1;
        assert_eq!(add_one().await.expect("the call succeeds"), *total);
    }
}
