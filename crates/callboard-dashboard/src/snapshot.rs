//! Shares snapshots of the task tree between requests.
//!
//! A snapshot is reused for a multiple of the time that it took. So a small tree is always fresh,
//! and a huge one takes a bounded share of one core, however many viewers there are.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use callboard_core::__private::inspect::{Inspector, Tree};
use tokio::sync::oneshot;

const REUSE: u32 = 5;
/// A tree that takes less than this is not worth keeping.
const CHEAP: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(crate) struct Cache(Mutex<Option<Entry>>);

struct Entry {
    /// A timer holds it, so that it is freed even if no other request comes.
    tree: Weak<Tree>,
    expires: Instant,
    /// Dropping this ends the timer, so that replaced trees do not pile up.
    _wanted: oneshot::Sender<()>,
}

impl Cache {
    /// Blocks while this or another thread takes a snapshot. Needs a runtime for its timer.
    pub(crate) fn get(&self, inspector: &Inspector) -> Arc<Tree> {
        let mut entry = self.lock();
        let began = Instant::now();
        let fresh = entry.as_ref().filter(|entry| began < entry.expires);
        if let Some(tree) = fresh.and_then(|entry| entry.tree.upgrade()) {
            return tree;
        }
        *entry = None;
        let tree = Arc::new(inspector.tree());
        let cost = began.elapsed();
        if cost >= CHEAP {
            let (held, life) = (Arc::clone(&tree), cost * REUSE);
            let (wanted, replaced) = oneshot::channel();
            *entry = Some(Entry {
                tree: Arc::downgrade(&tree),
                expires: Instant::now() + life,
                _wanted: wanted,
            });
            tokio::spawn(async move {
                _ = tokio::time::timeout(life, replaced).await;
                tokio::task::spawn_blocking(|| drop(held));
            });
        }
        tree
    }

    /// Makes the next request see what has just been changed.
    pub(crate) fn expire(&self) {
        *self.lock() = None;
    }

    fn lock(&self) -> MutexGuard<'_, Option<Entry>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
