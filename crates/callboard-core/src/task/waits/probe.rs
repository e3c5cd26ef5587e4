//! Finding out whether anything but its Callboard waits can wake a task.
//!
//! A wait that is one branch of a `select!`, or is inside a `timeout`, looks like any other. But the
//! other branch keeps a clone of the task's waker. So a task that seems to be stuck is polled with a
//! waker whose clones can be counted.

use std::sync::{Arc, Weak};
use std::task::{Wake, Waker};

use crate::task::RawTask;

pub(in crate::task) struct Counted(Waker);

impl Wake for Counted {
    fn wake(self: Arc<Self>) {
        self.0.wake_by_ref();
    }
}

/// What to poll `task` with in the place of `waker`, if it has been probed.
#[inline]
pub(in crate::task) fn waker_for(task: &RawTask, waker: &Waker) -> Option<Waker> {
    task.load().is_probed().then(|| count_clones(task, waker))
}

#[cold]
fn count_clones(task: &RawTask, waker: &Waker) -> Waker {
    let counted = Arc::new(Counted(waker.clone()));
    task.with_extras(|extras| extras.counted = Arc::downgrade(&counted));
    counted.into()
}

/// How many clones of its waker the task's latest poll has left.
pub(super) fn clones(task: &RawTask) -> usize {
    task.if_extras(|extras| Weak::strong_count(&extras.counted)).unwrap_or(0)
}
