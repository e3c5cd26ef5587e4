//! Running a task: every poll of every body and cleanup passes through [`Run::poll`].

use std::any::Any;
use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use super::current::Code;
use super::discard::log_destructor;
use super::state::{Eviction, Stop};
use super::waits::probe;
use super::{
    Body, CurrentTask, Outcome, RawTask, Traits, cancel, effects, end, limits, reply, shield, trace,
};
#[cfg(feature = "sim")]
use crate::runtime::sim::{self, Moment};
use crate::types::Failure;
use crate::util::{BoxFuture, OneLine, Panic};

/// One attempt at a task. It belongs to no Tokio task, so any thread may poll it.
#[derive(Default)]
pub(crate) struct Run {
    stage: Stage,
    body: Option<BodyFuture>,
    cleanup: Option<BoxFuture<'static>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Queued,
    Body,
    /// The body is gone.
    CleanUp,
}

/// What came of a poll.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    /// The waker will be woken.
    Pending,
    /// The body is gone and cleanups are due. Poll again, with a waker that works.
    CleanUp,
    /// The task has ended, or was evicted and can be run afresh.
    Over,
}

/// Whoever runs a task, and lends its body something.
pub(crate) trait Owner {
    /// Runs a body that is no future, or else makes the future. This is the user's code.
    fn begin(&mut self, task: &RawTask) -> Option<BodyFuture> {
        task.body().begin(&mut None)
    }

    /// The future has just been dropped, and nothing else has run since.
    fn reclaim(&mut self) {}

    /// The body is gone, and the handle has yet to resolve. Returns true if the task keeps its
    /// value, but what it did has been put back.
    fn conclude(&mut self, _task: &RawTask, _panic: Option<&Panic>) -> bool {
        false
    }
}

impl Owner for () {}

impl Run {
    #[inline]
    pub(crate) fn has_begun(&self) -> bool {
        self.stage != Stage::Queued
    }

    /// Makes a run that is over ready for another task.
    #[inline]
    pub(crate) fn reset(&mut self) {
        debug_assert!(self.body.is_none() && self.cleanup.is_none(), "it is over");
        self.stage = Stage::Queued;
    }

    /// Takes the task as far as it can go. The first poll that is pending keeps `cx`'s waker for a
    /// cancel to wake, so that must stay good.
    #[inline(always)]
    pub(crate) fn poll(
        &mut self,
        task: &RawTask,
        owner: &mut impl Owner,
        cx: &mut Context<'_>,
    ) -> Step {
        let (traits, is_first) = (task.body().traits(), self.stage == Stage::Queued);
        #[cfg(feature = "sim")]
        if self.stage != Stage::CleanUp {
            sim::see(task, if is_first { Moment::Begins } else { Moment::Resumes });
        }
        match self.stage {
            Stage::Queued if !start(task) => return Step::Over,
            // A task that has started gets its first poll, so that `TaskError::started` is exact.
            Stage::Queued => self.stage = Stage::Body,
            Stage::Body => limits::check(task),
            Stage::CleanUp => return clean_up(task, &mut self.cleanup, cx),
        }
        let (mut has_returned, mut panic) = (false, None);
        if is_first || !is_interrupted(task, traits) {
            let code = if traits.is_future { Code::Async } else { Code::Sync };
            let poll = || {
                if is_first {
                    self.body = owner.begin(task);
                }
                has_returned = self.body.as_mut().is_none_or(|future| {
                    probe::poll(task, cx, |cx| future.as_mut().poll_into(task.body(), cx))
                        .is_ready()
                });
            };
            panic = CurrentTask::enter(task, code, traits.shields, poll).err();
            #[cfg(feature = "sim")]
            if panic.is_none() {
                sim::see(task, if has_returned { Moment::Returns } else { Moment::Waits });
            }
            if !has_returned && panic.is_none() && keeps_waiting(task, traits, is_first, cx) {
                return Step::Pending;
            }
        }

        self.stage = Stage::CleanUp;
        if let Some(future) = self.body.take() {
            // A call's future is an async block, which holds nothing once it has returned.
            if traits.is_call && has_returned {
                drop(future);
            } else {
                drop_as(task, future);
            }
            owner.reclaim();
        }
        if let Some(panic) = &panic {
            panicked(task, panic);
        }
        // No timer has watched a body that returned from its first poll.
        if is_first && !traits.keeps_value {
            limits::check(task);
        }
        let is_undone = owner.conclude(task, panic.as_ref());
        if finish(task, traits, is_undone) { Step::Over } else { Step::CleanUp }
    }

    /// Ends a task whose body somebody else has run. What is returned has cleanups to poll.
    pub(super) fn finish(task: &RawTask) -> Option<Self> {
        (!finish(task, task.body().traits(), false))
            .then(|| Self { stage: Stage::CleanUp, ..Self::default() })
    }

    /// Ends a task that nothing will poll again, because the runtime is being dropped.
    #[cold]
    pub(super) fn abort(&mut self, task: &RawTask) {
        cancel::evict_all([(task.clone(), Eviction::FINAL)], &Failure::runtime_dropped());
        if !task.load().is_committed() && !task.has_ended() {
            task.body().discard_output();
        }
        while self.poll(task, &mut (), &mut Context::from_waker(Waker::noop())) != Step::Over {}
    }
}

/// Marks the task as running. If it may not run, this ends it or rewinds it.
#[inline(always)]
pub(super) fn start(task: &RawTask) -> bool {
    limits::check(task);
    if task.load().has_extras() {
        before_start(task);
    }
    task.state().start() || {
        conclude(task);
        false
    }
}

/// Notes the time before the start, so that whoever finds that the task ran also finds when.
#[inline(never)]
fn before_start(task: &RawTask) {
    // A retry keeps the time of its first attempt.
    if !task.load().has_run()
        && !task.load().is_failing()
        && let Some(waited) = task.with_extras(|extras| extras.stamp.as_mut()?.start())
    {
        waited.report();
    }
}

/// Prepares a pending body to be woken. Returns false if it must be dropped instead.
fn keeps_waiting(task: &RawTask, traits: Traits, is_first: bool, cx: &Context<'_>) -> bool {
    // A cancel uses up the waker. If the body outlives that cancel, the next needs a waker too.
    if is_first || task.load().is_failing() {
        wake_on_cancel(task, cx.waker());
        limits::set_timer(task);
    }
    !is_interrupted(task, traits)
}

pub(super) fn wake_on_cancel(task: &RawTask, waker: &Waker) {
    let (waker, mut links) = (waker.clone(), task.lock());
    let _earlier = task.cancel_state(&mut links, |it| it.runner.replace(waker));
    task.state().note_waker();
    drop(links);
}

#[inline]
fn is_interrupted(task: &RawTask, traits: Traits) -> bool {
    let state = task.load();
    state.is_evicted() || state.is_failing() && !traits.is_cooperative && !shield::is_open(task)
}

#[cold]
pub(super) fn panicked(task: &RawTask, panic: &Panic) {
    end::record_failure(task, Stop::Fail, &Failure::panicked(panic));
    cancel::cancel_children(task, "panicked");
}

/// Ends a task whose body is gone. Returns false if cleanups must run first.
#[inline(always)]
fn finish(task: &RawTask, traits: Traits, is_undone: bool) -> bool {
    let holds_more = task.load().has_extras() || traits.keeps_input;
    if holds_more { let_go(task, is_undone) } else { end::succeed(task) || try_fail(task) }
}

/// Likewise, and drops whatever the task still holds before its handle resolves.
#[inline(never)]
fn let_go(task: &RawTask, is_undone: bool) -> bool {
    cancel::cancel_leftovers(task);
    if !task.state().commit() {
        return try_fail(task);
    }
    if task.body().traits().keeps_input {
        task.body().withdraw();
    }
    trace::note_err(task);
    // What a held reply's call has left to do depends on its commit.
    if is_undone || !reply::is_held(task) {
        effects::run(task, !is_undone);
        if is_undone && effects::has_cleanups_due(task) {
            return false;
        }
        effects::drop_all(task);
    }
    reply::send_or_hand_over(task);
    true
}

#[cold]
fn try_fail(task: &RawTask) -> bool {
    task.body().discard_output();
    effects::run(task, false);
    !effects::has_cleanups_due(task) && {
        conclude(task);
        true
    }
}

/// Runs the cleanups, last registered first, and then ends the task.
#[cold]
fn clean_up(
    task: &RawTask,
    current: &mut Option<BoxFuture<'static>>,
    cx: &mut Context<'_>,
) -> Step {
    wake_on_cancel(task, cx.waker());
    while let Some(mut cleanup) = current.take().or_else(|| effects::next_cleanup(task)) {
        if !task.load().skips_cleanups() {
            let poll = || probe::poll(task, cx, |cx| cleanup.as_mut().poll(cx));
            match CurrentTask::enter(task, Code::Cleanup, true, poll) {
                Ok(Poll::Pending) => {
                    *current = Some(cleanup);
                    return Step::Pending;
                }
                Ok(Poll::Ready(())) => {}
                Err(panic) => tracing::error!("a cleanup of {} {}", OneLine(task), OneLine(panic)),
            }
        }
        drop_as(task, cleanup);
    }
    conclude(task);
    // A task that was abandoned has ended long ago, and nothing else would drop the waker.
    let _runner = task.cancel_state(&mut task.lock(), |it| it.runner.take());
    Step::Over
}

/// Ends a task that has taken no effect, or rewinds it for its retry.
#[cold]
fn conclude(task: &RawTask) {
    effects::drop_all(task);
    if task.load().is_committed() {
        reply::send_or_hand_over(task);
    } else if !task.state().rewind() {
        end::fail(task);
    }
}

/// Drops `value` as the task's own code, inside a shield.
pub(super) fn drop_as<T>(task: &RawTask, value: T) {
    log_destructor(CurrentTask::enter(task, Code::Cleanup, true, || drop(value)));
}

/// An async body, with the type of its output erased.
pub(crate) type BodyFuture = Pin<Box<dyn PollInto>>;

pub(crate) trait PollInto: Send {
    /// Polls the future, and stores its output in `body`.
    fn poll_into(self: Pin<&mut Self>, body: &dyn Body, cx: &mut Context<'_>) -> Poll<()>;
}

/// Boxes the future of a task whose body is a `B`.
#[inline]
pub(crate) fn erase<B: Outcome<F::Output>, F: Future + Send + 'static>(future: F) -> BodyFuture {
    Box::pin(Erased { future, body: PhantomData::<fn(B)> })
}

pin_project_lite::pin_project! {
    /// Not an async block, which would hold the future twice.
    struct Erased<B, F> {
        #[pin]
        future: F,
        body: PhantomData<fn(B)>,
    }
}

impl<B: Outcome<F::Output>, F: Future + Send> PollInto for Erased<B, F> {
    #[inline]
    fn poll_into(self: Pin<&mut Self>, body: &dyn Body, cx: &mut Context<'_>) -> Poll<()> {
        let output = ready!(self.project().future.poll(cx));
        (body as &dyn Any)
            .downcast_ref::<B>()
            .expect("a future has its own body")
            .set_output(output);
        Poll::Ready(())
    }
}
