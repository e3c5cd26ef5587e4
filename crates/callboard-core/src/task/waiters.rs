//! Who is waiting for a task.

use std::task::{Poll, Waker};
use std::time::Duration;

use smallvec::SmallVec;
use tokio::time::Instant;

use super::links::Links;
use super::record::{Body, Record, Task};
use super::state::{ENDED, PARENT_AWAITS, Snapshot, State, WATCHED};

/// A task that awaits another's result, for the deadlock detector.
pub(super) struct Edge {
    by: Record,
    /// When it was woken to show that it still does, if it has not polled since.
    probed: Option<Instant>,
}

impl Edge {
    fn new(by: &Record) -> Self {
        Self { by: by.clone(), probed: None }
    }
}

/// Any waiter but the typed handle.
pub(super) struct Waiter {
    waker: Waker,
    edge: Option<Edge>,
}

impl Links {
    /// The wakers of all who wait but the typed handle.
    pub(super) fn other_wakers(&self) -> SmallVec<[Waker; 1]> {
        let Some(extras) = self.any_extras() else { return SmallVec::new() };
        extras.waiters.iter().map(|(_, waiter)| waiter.waker.clone()).collect()
    }

    /// The tasks whose last poll of a handle of this one found it pending.
    pub(super) fn awaiters(&self, state: Snapshot) -> impl Iterator<Item = &Record> {
        let extras = self.any_extras();
        let parent = self.parent.as_ref().filter(|_| state.has(PARENT_AWAITS));
        let typed = parent.or_else(|| Some(&extras?.edge.as_ref()?.by));
        let others = extras.into_iter().flat_map(|extras| &extras.waiters);
        let others = others.filter_map(|(_, other)| Some(&other.edge.as_ref()?.by));
        typed.filter(|_| self.waiter.is_some()).into_iter().chain(others)
    }

    /// Every edge, with the waker that makes its task poll again.
    fn edges(&mut self, state: &State) -> impl Iterator<Item = (&mut Edge, &Waker)> + use<'_> {
        if state.take(PARENT_AWAITS) {
            self.extras().edge = self.parent.as_ref().map(Edge::new);
        }
        let waker = self.waiter.as_ref();
        self.more.iter_mut().flat_map(|more| &mut more.extras).flat_map(move |extras| {
            let others = extras.waiters.iter_mut();
            let others = others.filter_map(|(_, other)| Some((other.edge.as_mut()?, &other.waker)));
            extras.edge.as_mut().zip(waker).into_iter().chain(others)
        })
    }
}

/// A place among a task's waiters, other than the typed handle's. Its owner must vacate it.
#[derive(Default)]
pub(super) struct Seat(Option<usize>);

impl Seat {
    /// Asks to be woken when the task ends and when it is done, and returns its state.
    pub(super) fn take(
        &mut self,
        task: &Task<dyn Body>,
        waker: &Waker,
        by: Option<&Record>,
    ) -> Snapshot {
        let waiter = Waiter { waker: waker.clone(), edge: by.map(Edge::new) };
        let mut links = task.links.lock();
        let waiters = &mut links.extras().waiters;
        if let Some(key) = self.0 {
            waiters[key] = waiter;
        } else {
            // Most tasks that have such a waiter have only one.
            waiters.reserve_exact(usize::from(waiters.is_empty()));
            self.0 = Some(waiters.insert(waiter));
        }
        task.state.set(WATCHED)
    }

    pub(super) fn vacate(&mut self, task: &Task<dyn Body>) {
        if let Some(key) = self.0.take() {
            let _waiter = task.links.lock().extras().waiters.remove(key);
        }
    }
}

impl Task<dyn Body> {
    /// Asks that the typed handle's poller be woken when the task ends, and returns its state.
    pub(super) fn register(&self, waker: &Waker, by: Option<&Record>) -> Snapshot {
        let mut links = self.links.lock();
        // The usual case takes a flag, rather than an allocation and a reference count.
        let by_parent = by.is_some_and(|by| links.has_parent(by));
        if !by_parent {
            self.state.take(PARENT_AWAITS);
        }
        let state = self.state.set(if by_parent { WATCHED | PARENT_AWAITS } else { WATCHED });
        if !state.has(ENDED) {
            links.waiter = Some(waker.clone());
            let edge = by.filter(|_| !by_parent).map(Edge::new);
            if edge.is_some() || links.any_extras().is_some() {
                links.extras().edge = edge;
            }
        }
        state
    }

    /// Waits until the task has `flag`, which is `ENDED` or `DONE`.
    pub(super) async fn reached(&self, flag: u64) {
        struct Waiting<'a>(&'a Task<dyn Body>, Seat);
        impl Drop for Waiting<'_> {
            fn drop(&mut self) {
                self.1.vacate(self.0);
            }
        }

        let mut waiting = Waiting(self, Seat::default());
        std::future::poll_fn(|cx| {
            let reached =
                self.state.load().has(flag) || waiting.1.take(self, cx.waker(), None).has(flag);
            if reached { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        self.file(self.state.load());
    }

    /// The tasks that have polled a handle of this one, less those that have left a
    /// [`probe`](Self::probe) unanswered for `patience`.
    pub(crate) fn awaited_by(&self, patience: Duration) -> Vec<Record> {
        let now = Instant::now();
        let mut links = self.links.lock();
        let answered = links
            .edges(&self.state)
            .filter(|(edge, _)| edge.probed.is_none_or(|at| now - at < patience));
        answered.map(|(edge, _)| edge.by.clone()).collect()
    }

    /// Wakes the tasks that await this one. Those that still do will poll it again.
    pub(crate) fn probe(&self) {
        let now = Instant::now();
        let mut wakers = Vec::new();
        for (edge, waker) in
            self.links.lock().edges(&self.state).filter(|(edge, _)| edge.probed.is_none())
        {
            edge.probed = Some(now);
            wakers.push(waker.clone());
        }
        wakers.into_iter().for_each(Waker::wake);
    }
}
