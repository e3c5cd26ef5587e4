//! Times a workload's laps.

use std::time::{Duration, Instant};

/// Gives every contender the same time, however many laps it fits in.
///
/// Laps that end in the first fifth of that time are a warm-up and do not count.
#[derive(Clone)]
pub(crate) struct Clock {
    budget: Duration,
    first_lap: Option<Instant>,
    operations: u64,
    timed_operations: u32,
    timed: Duration,
}

impl Clock {
    pub(crate) fn new(budget: Duration) -> Self {
        Self { budget, first_lap: None, operations: 0, timed_operations: 0, timed: Duration::ZERO }
    }

    /// Whether another lap is wanted.
    pub(crate) fn is_running(&self) -> bool {
        self.timed_operations == 0 || self.first_lap.is_some_and(|at| at.elapsed() < self.budget)
    }

    /// Times `lap`, which performs that many `operations`.
    pub(crate) async fn time<T>(&mut self, operations: u32, lap: impl Future<Output = T>) -> T {
        let start = Instant::now();
        let output = lap.await;
        let end = Instant::now();
        self.operations += u64::from(operations);
        if end - *self.first_lap.get_or_insert(start) >= self.budget / 5 {
            self.timed_operations = self.timed_operations.strict_add(operations);
            self.timed += end - start;
        }
        output
    }

    /// The operations of all laps, warm-up included.
    pub(crate) fn operations(&self) -> u64 {
        self.operations
    }

    /// Nanoseconds for each operation.
    pub(crate) fn mean(&self) -> f64 {
        nanos_each(self.timed, self.timed_operations)
    }
}

pub(crate) fn nanos_each(time: Duration, operations: u32) -> f64 {
    time.as_secs_f64() * 1e9 / f64::from(operations)
}
