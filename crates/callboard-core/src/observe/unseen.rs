//! Logging the errors that no handle is left to see, without flooding the log.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::sync::Mutex;
use crate::task::{Host, TaskErrorKind};

/// Of errors that are alike, this many get a line each in one [`PERIOD`]. The rest share one.
const LINES: u64 = 3;
const PERIOD: Duration = Duration::from_secs(1);

/// Errors are alike if they have the same method and kind. A method's own `Err` has no kind.
type Likeness = (&'static str, Option<TaskErrorKind>);

/// For each likeness, when its period began and how many errors it has had since.
#[derive(Default)]
pub(crate) struct Unseen(Mutex<HashMap<Likeness, (Instant, u64)>>);

impl Unseen {
    /// Counts an error, and returns whether it should get a line of its own.
    pub(crate) fn admit(host: &Arc<Host>, likeness: Likeness) -> bool {
        let mut counts = host.recorder.unseen.0.lock();
        let (since, count) = counts.entry(likeness).or_insert_with(|| (Instant::now(), 0));
        // Past the limit, it is the summary that ends the period.
        if *count <= LINES && since.elapsed() >= PERIOD {
            (*since, *count) = (Instant::now(), 0);
        }
        *count += 1;
        let count = *count;
        drop(counts);
        if count == LINES + 1 {
            let summary = Summary { host: host.clone(), likeness };
            host.chore(async move {
                sleep(PERIOD).await;
                drop(summary);
            });
        }
        count <= LINES
    }
}

/// Logs when it is dropped, so that the count survives the end of the runtime.
struct Summary {
    host: Arc<Host>,
    likeness: Likeness,
}

impl Drop for Summary {
    fn drop(&mut self) {
        let Some((_, count)) = self.host.recorder.unseen.0.lock().remove(&self.likeness) else {
            return;
        };
        let (name, more) = (self.likeness.0, count - LINES);
        match self.likeness.1 {
            Some(kind) => tracing::warn!("{more} more of {name} failed with {kind:?}, unseen"),
            None => tracing::warn!("{more} more of {name} returned an error, unseen"),
        }
    }
}
