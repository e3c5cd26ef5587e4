//! What code can ask about the task that it runs in.

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::state::{EVICTED, FAILING};
use super::{Frame, TaskRef};

/// Whether the current task has been cancelled, or its actor has died under it.
///
/// A plain `fn` or `shielded` call that has started cannot be cancelled. Outside a task: `false`.
pub fn is_cancelled() -> bool {
    Frame::current_is(|frame| frame.task.state.load().any(FAILING | EVICTED))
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
    let Some(task) = Frame::current_task() else { return CancellationToken::new() };
    let mut links = task.links.lock();
    if task.state.load().any(FAILING | EVICTED) {
        let token = CancellationToken::new();
        token.cancel();
        return token;
    }
    let token = links.extras().token.get_or_insert_default().clone();
    drop(links);
    token.child_token()
}

/// The task whose code is running.
pub fn current() -> Option<TaskRef> {
    Frame::with_current(|frame| TaskRef::new(frame.task))
}

/// The earliest deadline that can still cancel the current task: its own, or a live ancestor's that
/// no shield stands in front of.
pub fn deadline() -> Option<Instant> {
    Frame::current_task()?.deadline()
}
