//! Sections of a task that a cancel does not interrupt.

use std::future::{pending, poll_fn};
use std::pin::pin;

use super::Frame;
use super::record::{Body, Record, Task};
use super::state::{
    ATOMIC, COMMITTED, COOPERATIVE, ENDED, FAILING, SECTIONS, SHIELDS, STARTED, SYNC,
};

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
    let open = Frame::current_task().map(Open::new);
    // Asked after opening: a cancel that comes later finds the section open.
    #[expect(clippy::redundant_closure_for_method_calls, reason = "the path fixes a lifetime")]
    if Frame::current_is(|frame| frame.is_doomed()) {
        drop(open);
        return pending().await;
    }
    // Inside a block, so that a plain closure's own code is shielded too.
    let mut section = pin!(async move { section().await });
    // For one poll at a time, so as not to shield what a `join!` runs beside the section.
    poll_fn(|cx| Frame::shielding(|| section.as_mut().poll(cx))).await
}

/// Holds back the task's interruption from the section's first poll to its last.
struct Open(Record);

impl Open {
    fn new(task: Record) -> Self {
        let mut links = task.links.lock();
        links.extras().shields += 1;
        task.state.set(SECTIONS);
        drop(links);
        Self(task)
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        let mut links = self.0.links.lock();
        links.extras().shields -= 1;
        // The section may have been moved out of the body, which then has no other reason to wake.
        let is_failing = self.0.state.load().has(FAILING);
        let runner = is_failing.then(|| self.0.take_runner(&mut links)).flatten();
        drop(links);
        if let Some(runner) = runner {
            runner.wake();
        }
    }
}

impl Task<dyn Body> {
    /// Whether its body is running, and counts on not being dropped where it is. It takes no lock.
    pub(crate) fn is_protected(&self) -> bool {
        let state = self.state.load();
        state.only(STARTED | ENDED | COMMITTED | ATOMIC | SYNC) == STARTED
            && state.any(SHIELDS | COOPERATIVE | SECTIONS)
    }

    pub(super) fn in_shield(&self) -> bool {
        self.state.load().has(SECTIONS) && self.links.lock().extras().shields > 0
    }
}
