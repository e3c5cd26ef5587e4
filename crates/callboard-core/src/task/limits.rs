//! Deadlines and `cancel_on` tokens: what cancels a task without anybody calling `cancel`.
//!
//! A task [checks](check) its own before each poll, so it never starts or resumes merely because a
//! timer is slow to fire. Setting a timer takes a lock that all of Tokio's workers share, and most
//! calls end within their first poll. So a call gets one only when it [has to wait](set_timer).

use std::sync::Arc;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{RawTask, TaskRef, cancel, tree};
use crate::types::{Canceller, Failure};
use crate::util::unless;

/// How many ancestors are asked whether they already watch a token.
const NEAR: usize = 8;

/// Sees to it that the task expires at its deadline, if it has one. May be repeated.
#[inline]
pub(crate) fn set_timer(task: &RawTask) {
    if task.load().needs_timer() && task.state().claim_timer() {
        set_first_timer(task);
    }
}

fn set_first_timer(task: &RawTask) {
    let Some((deadline, runtime)) = own_deadline(task).zip(task.body().runtime()) else { return };
    if deadline <= Instant::now() {
        return deadline_passed(task);
    }
    let expiring = task.clone();
    let mut timer = runtime.set_timer(deadline, move || deadline_passed(&expiring));
    let mut links = task.lock();
    // Whoever ends the task after this will look for the timer.
    if !task.state().note_waker().has_ended() {
        links.timer().into_iter().for_each(|kept| *kept = timer.take());
    }
    drop(links);
}

/// Starts watching the tokens of a newborn task.
pub(super) fn watch_tokens(task: &RawTask) {
    check(task);
    let Some(runtime) = task.body().runtime() else { return };
    // A watcher keeps its task in the tree, so a chain of successors must share the first's. One on
    // another runtime will not do, since that may be dropped first.
    let watches = |above: &RawTask, token: &CancellationToken| {
        above.body().runtime().is_some_and(|it| Arc::ptr_eq(it, runtime))
            && tokens(above).contains(token)
    };
    for token in tokens(task) {
        if !tree::cancellers(task).take(NEAR).any(|above| watches(above.raw(), &token)) {
            let task = TaskRef::new(task);
            runtime.spawn(async move {
                if unless(task.subtree_ended(), token.cancelled()).await.is_some() {
                    token_fired(task.raw());
                }
            });
        }
    }
}

/// Cancels the task if its own deadline has passed, or one of its tokens has fired.
#[inline(always)]
pub(super) fn check(task: &RawTask) {
    let state = task.load();
    if state.has_deadline() || state.is_limited() && state.has_extras() {
        check_own(task);
    }
}

#[inline(never)]
fn check_own(task: &RawTask) {
    if task.load().has_extras() && has_fired(task) {
        token_fired(task);
    } else if own_deadline(task).is_some_and(|at| at <= Instant::now()) {
        deadline_passed(task);
    }
}

fn token_fired(task: &RawTask) {
    let failure = Failure::cancel(Canceller::Token, None);
    trip(task, has_fired, |task| cancel::cancel_raw(task, &failure, true, false));
}

fn deadline_passed(task: &RawTask) {
    let now = Instant::now();
    trip(task, |task| own_deadline(task).is_some_and(|at| at <= now), cancel::expire);
}

/// Cancels from the highest ancestor that is `tripped` too. A parent that gave a descendant its own
/// token or deadline must be marked first, or it and those between would see the descendant's error.
fn trip(task: &RawTask, tripped: impl Fn(&RawTask) -> bool, cancel: impl Fn(&RawTask)) {
    let (mut highest, mut below) = (None, None);
    for ancestor in limited_ancestors(task) {
        if ancestor.raw().load().cancels_children() {
            // Its cancel may still be on the way down, on another thread.
            cancel::pass_on(ancestor.raw(), below.as_ref().map_or(task, TaskRef::raw));
            break;
        }
        if tripped(ancestor.raw()) {
            highest = Some(ancestor.clone());
        }
        below = Some(ancestor);
    }
    highest.iter().map(TaskRef::raw).chain([task]).for_each(cancel);
}

/// The earliest deadline that can still cancel `task`.
pub(crate) fn deadline(task: &RawTask) -> Option<Instant> {
    let of = |task: &RawTask| {
        let own = own_deadline(task).into_iter();
        #[cfg(feature = "wire")]
        let own = own.chain(super::remote::inherited_deadline(task));
        own.min()
    };
    let above = || limited_ancestors(task).filter_map(|it| of(it.raw()));
    task.load().is_timed().then(|| above().chain(of(task)).min())?
}

pub(super) fn own_deadline(task: &RawTask) -> Option<Instant> {
    task.load().has_deadline().then(|| task.lock().deadline())?.filter(|_| !task.has_ended())
}

fn limited_ancestors(task: &RawTask) -> impl Iterator<Item = TaskRef> {
    tree::cancellers(task).take_while(|task| task.raw().load().is_limited())
}

fn has_fired(task: &RawTask) -> bool {
    tokens(task).iter().any(CancellationToken::is_cancelled)
}

/// A copy, since a token has a lock of its own.
fn tokens(task: &RawTask) -> Vec<CancellationToken> {
    task.if_extras(|extras| extras.tokens.clone()).unwrap_or_default()
}
