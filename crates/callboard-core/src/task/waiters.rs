//! Who is waiting for a task.

use std::future::poll_fn;
use std::task::{Poll, Waker};

use smallvec::SmallVec;

use super::links::Links;
use super::state::Snapshot;
use super::waits::{self, Node, Wait};
use super::{CurrentTask, RawTask, end, limits, tree};
use crate::types::TaskId;
use crate::util::sync::MutexGuard;

/// Asks that the typed handle's poller be woken when the task ends, and returns its state.
#[inline(never)]
pub(super) fn await_handle(task: &RawTask, waker: &Waker) -> Snapshot {
    limits::set_timer(task);
    let mut links = task.lock();
    // The usual case takes a flag, and no entry among the reported waits.
    let by_parent = CurrentTask::with(|by| links.has_parent(by)) == Some(true);
    let state = task.state().note_awaited(by_parent);
    if state.has_ended() {
        return state;
    }
    let _earlier = (links.waiter().replace(waker.clone()), links.extras().map(|it| it.wait.take()));
    drop(links);
    if by_parent {
        CurrentTask::with(waits::note_change);
    } else if let Some(wait) = Wait::report(waker, || Node::Task(task.clone())) {
        let _late = task.with_extras(|extras| {
            extras.wait = wait;
            task.has_ended().then(|| extras.wait.take())
        });
    } else if let Some(runtime) = task.body().runtime() {
        // The waiter is no task, but it can still close a circle if it is the reader of a stream.
        waits::Monitor::note_change(runtime);
    }
    state
}

/// The typed handle is gone.
pub(super) fn forget_handle(task: &RawTask) {
    let mut links = task.lock();
    task.state().forget_awaited();
    let _gone = (links.waiter().take(), links.extras().map(|extras| extras.wait.take()));
    drop(links);
}

/// Wakes whoever awaits the typed handle, which counts as awaited again only if that polls it.
pub(super) fn probe_handle(task: &RawTask) {
    let mut links = task.lock();
    let waiter = links.waiter().clone().filter(|_| task.load().is_awaited());
    task.state().forget_awaited();
    drop(links);
    waiter.into_iter().for_each(Waker::wake);
}

/// Whoever is polling: a task, or else the owner of a waker.
#[derive(Clone)]
pub(crate) enum Poller {
    Task(TaskId),
    Other(Waker),
}

impl Poller {
    pub(crate) fn current(waker: &Waker) -> Self {
        CurrentTask::with(|task| Self::Task(task.id()))
            .unwrap_or_else(|| Self::Other(waker.clone()))
    }

    /// The task whose handle it awaits, among `task` and the ancestors that await that one.
    pub(crate) fn awaited(&self, task: &RawTask) -> Option<RawTask> {
        let mut task = task.clone();
        while task.load().is_awaited() {
            let parent = tree::parent(&task).filter(|_| task.load().is_awaited_by_parent());
            let is_found = match self {
                Self::Task(id) => parent.as_ref().is_some_and(|parent| parent.id() == *id),
                Self::Other(own) => task.lock().waiter().iter().any(|it| it.will_wake(own)),
            };
            if is_found {
                return Some(task);
            }
            task = parent?.raw().clone();
        }
        None
    }
}

/// Wakes all who wait for a task that has ended, and drops what only a live task needs.
#[inline(never)]
pub(super) fn wake_all(task: &RawTask) {
    let mut links = task.lock();
    let (waiter, _runner) =
        (links.waiter().take(), task.cancel_state(&mut links, |it| it.runner.take()));
    let timer = links.timer().and_then(Option::take);
    if let Some(extras) = links.extras() {
        let _spent = (extras.wait.take(), extras.trace.take(), extras.delegate.take());
        wake_others(links);
    } else {
        links.shrink();
        drop(links);
    }
    drop(timer);
    waiter.into_iter().for_each(Waker::wake);
}

/// Unlocks, and wakes all who wait but the typed handle.
#[inline]
pub(super) fn wake_others(mut links: MutexGuard<'_, Links>) {
    let Some(extras) = links.extras() else { return };
    let wakers: SmallVec<[Waker; 1]> =
        extras.waiters.iter().map(|(_, waker)| waker.clone()).collect();
    drop(links);
    wakers.into_iter().for_each(Waker::wake);
}

/// A place among a task's waiters, other than the typed handle's. Its owner must [leave](Self::leave).
#[derive(Default)]
pub(super) struct Waiter(Option<usize>);

impl Waiter {
    /// Asks to be woken when the task ends and when it is done, and returns its state.
    pub(super) fn register(&mut self, task: &RawTask, waker: &Waker) -> Snapshot {
        limits::set_timer(task);
        let waker = waker.clone();
        task.with_extras(|extras| {
            if let Some(key) = self.0 {
                extras.waiters[key] = waker;
            } else {
                // Most tasks that have such a waiter have only one.
                extras.waiters.reserve_exact(usize::from(extras.waiters.is_empty()));
                self.0 = Some(extras.waiters.insert(waker));
            }
            task.load()
        })
    }

    pub(super) fn leave(&mut self, task: &RawTask) {
        if let Some(key) = self.0.take() {
            task.with_extras(|extras| extras.waiters.remove(key));
        }
    }
}

/// Waits until `test` holds for the task, which must come true when it ends or is done.
pub(super) async fn until(task: &RawTask, test: fn(Snapshot) -> bool) {
    struct Waiting<'a>(&'a RawTask, Waiter);
    impl Drop for Waiting<'_> {
        fn drop(&mut self) {
            self.1.leave(self.0);
        }
    }

    let mut waiting = Waiting(task, Waiter::default());
    poll_fn(|cx| {
        let holds = test(task.load()) || test(waiting.1.register(task, cx.waker()));
        if holds { Poll::Ready(()) } else { Poll::Pending }
    })
    .await;
    end::file(task, task.load());
}
