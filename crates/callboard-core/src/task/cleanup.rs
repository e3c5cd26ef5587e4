//! Async work that runs when a task is cancelled.

use std::collections::BTreeMap;
use std::fmt;

use super::record::{Body, Record, Task};
use super::state::{CLEANUPS, NO_CLEANUP};
use super::{Frame, discard};
use crate::util::BoxFuture;

/// Registers `cleanup` to run if the current task is cut short: by a cancel, a deadline, its own
/// panic or its actor's crash. It also runs if an `atomic` call is put back after an `Err`.
///
/// Cleanups run after the body has been dropped or has returned, last registered first, and the
/// task's handle resolves when they have finished. They are shielded, so the calls that they make
/// are not cancelled. They still hold the task's concurrency slot, so they must not await a call
/// that needs it. A forced cancel and [`kill`](crate::ActorRef::kill) skip them. Outside a task,
/// `cleanup` never runs.
///
/// ```
/// # use callboard::context;
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// callboard::spawn_task(async {
///     let undo = context::on_cancel(async { println!("releasing the seat") });
///     tokio::task::yield_now().await; // Take the payment.
///     undo.dismiss();
/// });
/// # }
/// ```
pub fn on_cancel(cleanup: impl Future<Output = ()> + Send + 'static) -> Cleanup {
    Cleanup(Frame::current_task().map(|task| {
        let cleanup = Box::pin(cleanup);
        let mut links = task.links.lock();
        let cleanups = &mut links.extras().cleanups;
        let key = cleanups.registered;
        cleanups.registered += 1;
        cleanups.armed.insert(key, cleanup);
        task.state.set(CLEANUPS);
        drop(links);
        (task, key)
    }))
}

/// A cleanup that [`on_cancel`] registered. Dropping this leaves it armed.
pub struct Cleanup(Option<(Record, u64)>);

impl Cleanup {
    /// Drops the cleanup without running it, unless it has already begun.
    pub fn dismiss(self) {
        if let Some((task, key)) = self.0 {
            let cleanup = task.links.lock().extras().cleanups.armed.remove(&key);
            discard(cleanup);
        }
    }
}

impl fmt::Debug for Cleanup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cleanup").field("task", &self.0.as_ref().map(|(task, _)| task.id)).finish()
    }
}

#[derive(Default)]
pub(super) struct Cleanups {
    armed: BTreeMap<u64, BoxFuture<'static>>,
    registered: u64,
}

impl Task<dyn Body> {
    pub(super) fn has_cleanups_due(&self) -> bool {
        self.state.load().only(CLEANUPS | NO_CLEANUP) == CLEANUPS
            && !self.links.lock().extras().cleanups.armed.is_empty()
    }

    pub(super) fn next_cleanup(&self) -> Option<BoxFuture<'static>> {
        self.links.lock().any_extras_mut()?.cleanups.armed.pop_last().map(|(_, cleanup)| cleanup)
    }
}
