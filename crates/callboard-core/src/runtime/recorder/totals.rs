//! Counts that only grow, so that the difference of two readings describes the time between them.

use std::fmt;
use std::time::Duration;

use crate::types::{EndedTask, TaskState};

/// A latency is known by its length in bits and the two bits after its first.
const BUCKETS: usize = 4 * 63;

/// Sums over the tasks that have ended while the history was on.
#[derive(Clone)]
#[non_exhaustive]
pub struct Totals {
    /// How many ended with a value.
    pub finished: u64,
    /// How many ended with an error other than a cancel.
    pub failed: u64,
    /// How many ended by a cancel or a deadline.
    pub cancelled: u64,
    latencies: [u64; BUCKETS],
}

impl Totals {
    /// How many tasks ended.
    pub fn ended(&self) -> u64 {
        self.finished + self.failed + self.cancelled
    }

    /// The sums over the tasks that have ended since `earlier` was read.
    #[must_use]
    pub fn since(&self, earlier: &Self) -> Self {
        self.zip(earlier, u64::saturating_sub)
    }

    /// The time from submission to end that this share of the tasks kept to, within 13%.
    pub fn latency(&self, quantile: f64) -> Option<Duration> {
        #[expect(clippy::cast_precision_loss, reason = "a quantile is approximate")]
        let reaches = |count: u64| count as f64 >= quantile.min(1.0) * self.ended() as f64;
        let mut count = 0;
        let bucket = self.latencies.iter().position(|&more| {
            count += more;
            count > 0 && reaches(count)
        });
        bucket.map(middle)
    }

    pub(super) fn count(&mut self, task: &EndedTask) {
        *match task.state() {
            TaskState::Finished => &mut self.finished,
            TaskState::Cancelled => &mut self.cancelled,
            _ => &mut self.failed,
        } += 1;
        self.latencies[bucket(task.times().ended - task.times().submitted)] += 1;
    }

    pub(super) fn add(&mut self, other: &Self) {
        *self = self.zip(other, u64::saturating_add);
    }

    fn zip(&self, other: &Self, counts: fn(u64, u64) -> u64) -> Self {
        Self {
            finished: counts(self.finished, other.finished),
            failed: counts(self.failed, other.failed),
            cancelled: counts(self.cancelled, other.cancelled),
            latencies: std::array::from_fn(|at| counts(self.latencies[at], other.latencies[at])),
        }
    }
}

fn bucket(latency: Duration) -> usize {
    let nanos = u64::try_from(latency.as_nanos()).unwrap_or(u64::MAX);
    let shift = (nanos | 4).ilog2() - 2;
    4 * shift as usize + usize::try_from(nanos >> shift).expect("three bits are left")
}

fn middle(bucket: usize) -> Duration {
    let shift = (bucket / 4).saturating_sub(1);
    let least = ((bucket - 4 * shift) as u64) << shift;
    Duration::from_nanos(least + (1 << shift) / 2)
}

impl Default for Totals {
    fn default() -> Self {
        Self { finished: 0, failed: 0, cancelled: 0, latencies: [0; BUCKETS] }
    }
}

impl fmt::Debug for Totals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Totals")
            .field("finished", &self.finished)
            .field("failed", &self.failed)
            .field("cancelled", &self.cancelled)
            .finish_non_exhaustive()
    }
}
