//! What a store tells of itself. `callboard` has the stores, and depends on this crate.

#![expect(missing_debug_implementations, reason = "they hold closures, and are hidden")]

use std::pin::Pin;
use std::time::Duration;

/// Each open store posts one as a standing notice. It gives `None` once the store has closed.
pub struct StoreProbe(pub Box<dyn Fn() -> Option<StoreView> + Send + Sync>);

/// A store at one moment.
pub struct StoreView {
    /// Of its latest commits, from being queued to being on disk.
    pub latencies: Vec<Duration>,
    /// The types that it runs.
    pub types: Vec<TypeView>,
}

/// One type of actor in a store.
pub struct TypeView {
    /// Its name in the store.
    pub name: &'static str,
    /// Those whose states are in this process, in order.
    pub live_keys: Vec<String>,
    /// How many calls wait for their commit.
    pub committing: usize,
    /// Reads the store, and so belongs on the program's runtime.
    pub backlog: Pin<Box<dyn Future<Output = Result<Backlog, String>> + Send>>,
}

/// What waits to be delivered to one type. No count is over [`Backlog::MOST`].
#[derive(serde::Serialize)]
pub struct Backlog {
    /// Letters, and timers that are due.
    pub due: usize,
    /// For how many seconds the first of those has been due.
    pub oldest: Option<f64>,
    /// Timers that are not yet due.
    pub timers: usize,
    /// Dead letters.
    pub dead: usize,
}

impl Backlog {
    /// Counting stops here, so that a look costs a store little.
    pub const MOST: u32 = 1000;
}
