//! Running a task's body.
//!
//! The steps are `start`, then `call` or `drive`, then `finish`. Afterwards the task has ended, or
//! it was evicted for a retry and can start again. A runner that is dropped half way must `abort`.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::frame::{Code, log_destructor};
use super::record::{Body, Task};
use super::state::{
    CLEANUPS, COMMITTED, COOPERATIVE, ENDED, EVICTED, FAILING, KEEPS_INPUT, KEEPS_VALUE,
    NO_CLEANUP, PARENT, SHIELDS, SWEEPS, TRIPWIRE, UNDONE, WATCHED,
};
use super::{Eviction, Failure, Frame};
use crate::observe::OneLine;
use crate::util::{BoxFuture, Panic};

impl Task<dyn Body> {
    /// Marks the task as running. If it may not run, there are no further steps.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn start(self: &Arc<Self>) -> bool {
        self.before_start();
        let started = self.state.start();
        if !started {
            self.conclude();
        }
        started
    }

    /// Runs a body, or the part of one that makes its future. A panic becomes the task's cause.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn call<R>(self: &Arc<Self>, body: impl FnOnce() -> R) -> Result<R, Panic> {
        let result = self.frame(Code::Sync).enter(body).inspect_err(|panic| self.panicked(panic));
        if !self.state.load().has(KEEPS_VALUE) {
            self.look_at_tripwire();
        }
        result
    }

    /// Polls an async body until it ends, panics or is interrupted, and then drops it. It has no
    /// value if it was interrupted.
    pub(crate) fn drive<'a, T>(
        self: &'a Arc<Self>,
        body: BoxFuture<'a, T>,
    ) -> impl Future<Output = Result<Option<T>, Panic>> + use<'a, T> {
        let mut body = Some(body);
        let mut resumed = false;
        poll_fn(move |cx| {
            let future = body.as_mut().expect("polled after completion");
            let result = std::task::ready!(self.poll_body(future, &mut resumed, cx));
            let result = result.inspect_err(|panic| self.panicked(panic));
            self.drop_shielded(body.take());
            Poll::Ready(result)
        })
    }

    fn poll_body<T>(
        self: &Arc<Self>,
        body: &mut BoxFuture<'_, T>,
        resumed: &mut bool,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<T>, Panic>> {
        // A task that has started gets its first poll, so that `TaskError::started` is exact.
        if *resumed {
            self.look_at_tripwire();
            if self.is_interrupted() {
                return Poll::Ready(Ok(None));
            }
        }
        if let Poll::Ready(value) = self.frame(Code::Async).enter(|| body.as_mut().poll(cx))? {
            return Poll::Ready(Ok(Some(value)));
        }
        // One Tokio task polls the body from first to last, so its waker stays good until a cancel
        // takes it.
        if !std::mem::replace(resumed, true) || self.is_lingering() {
            self.wake_on_cancel(cx);
        }
        if self.is_interrupted() { Poll::Ready(Ok(None)) } else { Poll::Pending }
    }

    /// Runs the cleanups that are due, and ends the task.
    pub(crate) async fn finish(self: &Arc<Self>) {
        if !self.try_finish() {
            self.clean_up().await;
        }
    }

    /// Ends the task, unless cleanups are due: then [`clean_up`](Self::clean_up) must follow.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn try_finish(self: &Arc<Self>) -> bool {
        if self.state.load().any(SWEEPS | CLEANUPS | KEEPS_INPUT) && !self.let_go() {
            return false;
        }
        self.succeed() || self.try_fail()
    }

    /// Drops whatever a task that is about to succeed still holds, before its handle resolves.
    /// Returns false if cleanups are due all the same, because it was undone.
    #[inline(never)]
    fn let_go(self: &Arc<Self>) -> bool {
        self.sweep();
        if self.state.commit() {
            self.body.withdraw();
            let is_undone = self.state.load().has(UNDONE);
            self.run_effects(!is_undone);
            if is_undone && self.has_cleanups_due() {
                return false;
            }
            self.drop_cleanups();
        }
        true
    }

    #[cold]
    fn try_fail(self: &Arc<Self>) -> bool {
        self.body.discard_output();
        self.run_effects(false);
        let due = self.has_cleanups_due();
        if !due {
            self.conclude();
        }
        !due
    }

    /// Runs the cleanups, last registered first, and ends the task. Boxed, since it is rare.
    pub(crate) fn clean_up(self: &Arc<Self>) -> BoxFuture<'_> {
        Box::pin(async move {
            while let Some(mut cleanup) = self.next_cleanup() {
                poll_fn(|cx| self.poll_cleanup(&mut cleanup, cx)).await;
                self.drop_shielded(cleanup);
            }
            self.conclude();
        })
    }

    fn poll_cleanup(
        self: &Arc<Self>,
        cleanup: &mut BoxFuture<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        self.wake_on_cancel(cx);
        if self.state.load().has(NO_CLEANUP) {
            return Poll::Ready(());
        }
        self.aside().enter(|| cleanup.as_mut().poll(cx)).unwrap_or_else(|panic| {
            tracing::error!("a cleanup of {} {}", OneLine(self), OneLine(panic));
            Poll::Ready(())
        })
    }

    /// Ends a task that has taken no effect, or rewinds it for its retry.
    #[cold]
    fn conclude(self: &Arc<Self>) {
        self.drop_cleanups();
        if self.state.load().has(COMMITTED) {
            self.succeed();
        } else if !self.state.rewind() {
            self.fail();
        }
    }

    /// Fails a task whose runner is being dropped, which means that the runtime is.
    pub(crate) fn abort(self: &Arc<Self>) {
        if !self.has_ended() {
            Self::evict_all([(self.clone(), Eviction::FINAL)], &Failure::runtime_dropped());
            if !self.state.load().has(COMMITTED) {
                self.body.discard_output();
            }
            self.conclude();
        }
        self.drop_cleanups();
    }

    /// Cancels what the task leaves running, if it asked for that.
    pub(super) fn sweep(&self) {
        if self.state.load().has(SWEEPS | PARENT) {
            self.cancel_children("ended");
        }
    }

    pub(super) fn wake_on_cancel(&self, cx: &Context<'_>) {
        let waker = cx.waker().clone();
        let _earlier = self.change_reins(&mut self.links.lock(), |it| it.runner.replace(waker));
        self.state.set(WATCHED);
    }

    /// How often the task has gone back to its queue after it had started.
    pub(crate) fn retries(&self) -> u32 {
        self.links.lock().any_extras().map_or(0, |extras| extras.retries)
    }

    pub(crate) fn count_retry(&self) {
        let mut links = self.links.lock();
        links.extras().retries = links.extras().retries.saturating_add(1);
    }

    /// Whether the body has been cancelled, and runs on.
    fn is_lingering(&self) -> bool {
        self.state.load().has(FAILING) && !self.is_interrupted()
    }

    fn is_interrupted(&self) -> bool {
        let state = self.state.load();
        state.has(EVICTED) || state.has(FAILING) && !state.has(COOPERATIVE) && !self.in_shield()
    }

    #[inline]
    fn look_at_tripwire(self: &Arc<Self>) {
        if self.state.load().has(TRIPWIRE) {
            self.check_tripwire();
        }
    }

    #[cold]
    fn panicked(&self, panic: &Panic) {
        self.record_failure(&Failure::panicked(panic), ENDED);
        self.cancel_children("panicked");
    }

    pub(super) fn drop_cleanups(self: &Arc<Self>) {
        if self.state.load().has(CLEANUPS) {
            self.run_effects(false);
            while let Some(cleanup) = self.next_cleanup() {
                self.drop_shielded(cleanup);
            }
        }
    }

    pub(super) fn drop_shielded<T>(self: &Arc<Self>, value: T) {
        log_destructor(self.aside().enter(|| drop(value)));
    }

    #[inline]
    fn frame(self: &Arc<Self>, code: Code) -> Frame<'_> {
        Frame { task: self, code, shielded: self.state.load().has(SHIELDS) }
    }

    /// The frame of the task's destructors and cleanups.
    pub(super) fn aside(self: &Arc<Self>) -> Frame<'_> {
        Frame { task: self, code: Code::Aside, shielded: true }
    }
}
