//! What code can ask about the task that it runs in.

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{CurrentTask, RawTask, TaskRef, limits};
#[cfg(feature = "sim")]
use crate::runtime::sim::{self, Moment};

/// Whether the current task has been cancelled, or its actor has died under it.
///
/// A plain `fn` or `shielded` call that has started cannot be cancelled. Outside a task: `false`.
pub fn is_cancelled() -> bool {
    let is_cancelled = |task: &RawTask| {
        // Code that polls this, and never awaits, must see its deadline pass too.
        limits::set_timer(task);
        #[cfg(feature = "sim")]
        sim::see(task, Moment::Checks);
        task.load().is_told_to_stop()
    };
    CurrentTask::with(is_cancelled) == Some(true)
}

/// Waits until [`is_cancelled`] is true. Outside a task, it waits for ever.
///
/// It is for cooperative and shielded code: any other async body is dropped instead of resuming.
///
/// # Cancel safety
///
/// Dropping the future loses nothing.
pub async fn cancelled() {
    token().cancelled_owned().await;
}

/// A token that fires when [`is_cancelled`] becomes true, for code that knows nothing of Callboard.
///
/// Cancelling it affects no task. Outside a task, it never fires.
pub fn token() -> CancellationToken {
    let Some(task) = CurrentTask::get() else { return CancellationToken::new() };
    limits::set_timer(&task);
    let token =
        task.with_extras(|extras| extras.token.get_or_insert_default().clone()).child_token();
    // A cancel that came before the token was there has not fired it.
    if task.load().is_told_to_stop() {
        token.cancel();
    }
    token
}

/// The task whose code is running.
pub fn current() -> Option<TaskRef> {
    CurrentTask::with(TaskRef::new)
}

/// The earliest deadline that can still cancel the current task: its own, or a live ancestor's that
/// no shield stands in front of.
pub fn deadline() -> Option<Instant> {
    CurrentTask::with(limits::deadline)?
}
