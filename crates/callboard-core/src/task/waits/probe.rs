//! Finding out whether anything but its Callboard waits can wake a task.
//!
//! A wait that is one branch of a `select!`, or is inside a `timeout`, looks like any other. But the
//! other branch keeps a clone of the task's waker. So a task that seems to be stuck is polled with a
//! waker whose clones can be counted.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::task::{Context, Wake, Waker};

use super::Node;
use crate::task::{RawTask, tree};

pub(in crate::task) struct Counted {
    waker: Waker,
    is_poll_over: AtomicBool,
    is_woken: AtomicBool,
}

impl Wake for Counted {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, SeqCst);
        self.waker.wake_by_ref();
    }
}

/// Polls `task`'s code with `cx`, or if the task has been probed, with a waker that is counted.
#[inline(always)]
pub(in crate::task) fn poll<R>(
    task: &RawTask,
    cx: &Context<'_>,
    code: impl FnOnce(&mut Context<'_>) -> R,
) -> R {
    let counted = task.load().is_probed().then(|| count_clones(task, cx.waker()));
    let result = code(&mut Context::from_waker(counted.as_ref().map_or(cx.waker(), |it| &it.1)));
    if let Some((counted, _)) = counted {
        counted.is_poll_over.store(true, SeqCst);
    }
    result
}

#[cold]
fn count_clones(task: &RawTask, waker: &Waker) -> (Arc<Counted>, Waker) {
    let (is_poll_over, is_woken) = (false.into(), false.into());
    let counted = Arc::new(Counted { waker: waker.clone(), is_poll_over, is_woken });
    task.with_extras(|extras| extras.counted = Arc::downgrade(&counted));
    (counted.clone(), counted.into())
}

/// Tells wakers apart without keeping a clone.
pub(super) fn address(waker: &Waker) -> usize {
    waker.data().addr()
}

/// Whether nothing can wake `task` but the children that it awaits and its `reported` waits, each of
/// which comes with the address of its waker.
pub(super) fn only_waits(task: &RawTask, reported: &[(Node, usize)]) -> bool {
    let Some(Some(counted)) = task.if_extras(|extras| Weak::upgrade(&extras.counted)) else {
        return false;
    };
    let (own, was_over) = (Arc::as_ptr(&counted).addr(), counted.is_poll_over.load(SeqCst));
    let children = tree::children(task, |it| it.is_awaited_by_parent() && !it.has_ended());
    // A combinator that has wakers of its own hides what else it is waiting for.
    let is_direct = reported.iter().all(|&(_, waker)| waker == own)
        && children.iter().all(|it| it.lock().waiter().as_ref().map(address) == Some(own));
    // The table of waits has a clone for each, and so has this function.
    let known = reported.iter().map(|(node, _)| 1 + node.wakers()).sum::<usize>() + children.len();
    let is_all = Arc::strong_count(&counted) == known + 1;
    was_over && is_direct && is_all && !counted.is_woken.load(SeqCst)
}
