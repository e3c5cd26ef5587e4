//! What a barrier costs between two Tokio tasks when it does nothing but wait and wake.

use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::time::Instant;

use tokio::runtime::Runtime;

use crate::Error;
use crate::ranks::SAMPLES;

const ROUNDS: u32 = 200_000;

/// A barrier for two, with no values, checks or failures.
#[derive(Default)]
struct Barrier {
    closed: u32,
    waiting: Option<Waker>,
}

/// The median time of one barrier, in seconds.
pub(crate) fn measure(runtime: &Runtime) -> Result<f64, Error> {
    let mut times = [0.0; SAMPLES];
    for time in &mut times {
        let (barrier, began) = (Arc::default(), Instant::now());
        for task in [Arc::clone(&barrier), barrier].map(|barrier| runtime.spawn(rank(barrier))) {
            runtime.block_on(task)?;
        }
        *time = began.elapsed().as_secs_f64() / f64::from(ROUNDS);
    }
    times.sort_by(f64::total_cmp);
    Ok(times[SAMPLES / 2])
}

async fn rank(barrier: Arc<Mutex<Barrier>>) {
    for round in 0..ROUNDS {
        let mut has_arrived = false;
        poll_fn(|cx| {
            let mut barrier = barrier.lock().expect("no rank panics");
            if barrier.closed > round {
                return Poll::Ready(());
            }
            if !has_arrived && let Some(other) = barrier.waiting.take() {
                barrier.closed += 1;
                drop(barrier);
                other.wake();
                return Poll::Ready(());
            }
            has_arrived = true;
            barrier.waiting = Some(cx.waker().clone());
            Poll::Pending
        })
        .await;
    }
}
