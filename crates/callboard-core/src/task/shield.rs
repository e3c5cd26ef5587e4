//! Sections of a task that a cancel does not interrupt.

use std::future::{pending, poll_fn};
use std::pin::pin;

use super::{CurrentTask, RawTask};

/// Runs `section` to its end, even if the current task is cancelled meanwhile.
///
/// Entering the outermost shield is an await like any other, so a task that is already cancelled is
/// dropped there. After that, the interruption is held back until the section has ended, and takes
/// effect at the next await. Calls made inside are the task's children, but no cancel or deadline
/// from above reaches them or their descendants.
///
/// The section must not wait for another branch of the task's own `join!`, since after a cancel
/// that branch's handles stay pending.
///
/// A forced cancel, and a crash or kill of the actor, interrupt the section all the same.
///
/// # Cancel safety
///
/// This protects against Callboard's cancels only: losing a `select!` drops the section.
///
/// ```
/// # use callboard::context::shield;
/// # async fn debit() {}
/// # async fn credit() {}
/// # async fn transfer() {
/// shield(async || {
///     debit().await;
///     credit().await;
/// })
/// .await;
/// # }
/// ```
pub async fn shield<R>(section: impl AsyncFnOnce() -> R) -> R {
    let open = CurrentTask::get().map(Open::new);
    // Asked after opening: a cancel that comes later finds the section open.
    if CurrentTask::is_doomed() {
        drop(open);
        return pending().await;
    }
    // Inside a block, so that a plain closure's own code is shielded too.
    let mut section = pin!(async move { section().await });
    // For one poll at a time, so as not to shield what a `join!` runs beside the section.
    poll_fn(|cx| CurrentTask::shielding(|| section.as_mut().poll(cx))).await
}

/// Holds back the task's interruption from the section's first poll to its last.
struct Open(RawTask);

impl Open {
    fn new(task: RawTask) -> Self {
        task.with_extras(|extras| extras.shields += 1);
        Self(task)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        let (task, mut links) = (&self.0, self.0.lock());
        task.extras(&mut links).shields -= 1;
        // The section may have been moved out of the body, which then has no other reason to wake.
        let runner =
            task.cancel_state(&mut links, |it| it.runner.take_if(|_| task.load().is_failing()));
        drop(links);
        runner.into_iter().for_each(std::task::Waker::wake);
    }
}

pub(super) fn is_open(task: &RawTask) -> bool {
    task.if_extras(|extras| extras.shields > 0) == Some(true)
}

/// Whether the task's body is running, and counts on not being dropped where it is.
pub(crate) fn is_protected(task: &RawTask) -> bool {
    let (state, traits) = (task.load(), task.body().traits());
    let is_running = state.has_started() && !state.has_ended() && !state.is_committed();
    is_running && traits.is_future && (traits.shields || traits.is_cooperative || is_open(task))
}
