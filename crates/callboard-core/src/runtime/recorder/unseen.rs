//! Logging the errors that no handle is left to see, without flooding the log.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::runtime::RuntimeContext;
use crate::types::TaskErrorKind;
use crate::util::sync::Mutex;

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
    pub(crate) fn admit(runtime: &Arc<RuntimeContext>, likeness: Likeness) -> bool {
        let mut counts = runtime.recorder().unseen.0.lock();
        let (since, count) = counts.entry(likeness).or_insert_with(|| (Instant::now(), 0));
        // Past the limit, it is the summary that ends the period.
        if *count <= LINES && since.elapsed() >= PERIOD {
            (*since, *count) = (Instant::now(), 0);
        }
        *count += 1;
        let count = *count;
        drop(counts);
        if count == LINES + 1 {
            let summarised = runtime.clone();
            runtime.spawn(async move {
                sleep(PERIOD).await;
                let entry = summarised.recorder().unseen.0.lock().remove_entry(&likeness);
                entry.into_iter().for_each(summarise);
            });
        }
        count <= LINES
    }

    /// Logs every summary that is due, since the runtime is going and no timer will.
    pub(super) fn flush(&self) {
        let counts = mem::take(&mut *self.0.lock());
        counts.into_iter().for_each(summarise);
    }
}

impl Drop for Unseen {
    fn drop(&mut self) {
        self.flush();
    }
}

fn summarise(((name, kind), (_, count)): (Likeness, (Instant, u64))) {
    match (count.saturating_sub(LINES), kind) {
        (0, _) => {}
        (more, Some(kind)) => tracing::warn!("{more} more of {name} failed with {kind:?}, unseen"),
        (more, None) => tracing::warn!("{more} more of {name} returned an error, unseen"),
    }
}
