//! The links between parents and children.
//!
//! 1. A task that is not done is in its parent's list, so a cancel from above finds it.
//! 2. While a parent runs, its children never touch it. It prunes its own list as it adds to it.
//! 3. When a parent ends, it asks the children that are left to report to it, and counts them. It is
//!    done when the last has reported.
//! 4. A task that has ended, and that nothing refers to, is *spliced out*: its live children become
//!    its parent's. So a task that keeps starting its successor takes constant memory. Whoever walks
//!    the tree holds a [`TaskRef`] to each task that it has yet to pass, which prevents that.
//! 5. A parent drops all its links when it is done. So dropping a task drops at most one other, and
//!    nothing recurses.
//!
//! Locks are taken from parent to child. A task that needs its parent's lock lets go of its own,
//! takes both in order, and checks that the parent is still the same.

use std::iter::successors;
use std::sync::Arc;
use std::{ptr, slice};

use smallvec::SmallVec;

use super::links::Links;
use super::state::Snapshot;
use super::{RawTask, TaskRef, waiters};
use crate::util::sync::MutexGuard;

/// A task with more live children than this keeps them: handing a wide list up a deep chain, a
/// level at a time, would take quadratic time. Such tasks are fewer than the live ones below them.
const WIDEST_SPLICE: u32 = 64;

/// Lists this short are not worth shrinking or compacting.
const SHORT: usize = 32;

#[derive(Default)]
pub(super) struct Children {
    list: SmallVec<[RawTask; 1]>,
    /// Where pruning goes on from.
    hand: u32,
    /// How many children have yet to report.
    open: u32,
    /// Whether the task has ended and asked its children to report.
    asked: bool,
}

impl<'a> IntoIterator for &'a Children {
    type Item = &'a RawTask;
    type IntoIter = slice::Iter<'a, RawTask>;

    fn into_iter(self) -> Self::IntoIter {
        self.list.iter()
    }
}

impl Children {
    /// Whether it is as it was made.
    #[inline]
    pub(super) fn is_unused(&self) -> bool {
        self.list.is_empty() && !self.list.spilled() && self.open == 0 && !self.asked
    }

    #[inline(always)]
    fn push(&mut self, child: RawTask) {
        match &mut self.list[..] {
            [] => self.list.push(child),
            // A parent that makes one call at a time.
            [only] if only.load().is_done() => *only = child,
            _ => {
                self.prune();
                self.list.push(child);
            }
        }
    }

    /// Adds `child` in the place of one that is `done`, if that is quickly found. That one is then
    /// freed by the thread that ran it, and no other child is looked at.
    fn replace(&mut self, done: &RawTask, child: RawTask) {
        let mut newest = self.list.iter_mut().rev().take(SHORT);
        match newest.find(|other| ptr::addr_eq(Arc::as_ptr(other), Arc::as_ptr(done))) {
            Some(place) => *place = child,
            None => self.push(child),
        }
    }

    /// Forgets children that are done, until two in a row are live. The hand thus laps the list
    /// faster than the list grows, at a constant cost for each child.
    fn prune(&mut self) {
        let list = &mut self.list[..];
        let (mut hand, mut len, mut live) = (self.hand as usize, list.len(), 0);
        while live < len.min(2) {
            if hand >= len {
                hand = 0;
            }
            if list[hand].load().is_done() {
                len -= 1;
                list.swap(hand, len);
                live = 0;
            } else {
                hand += 1;
                live += 1;
            }
        }
        self.hand = u32::try_from(hand).unwrap_or(0);
        self.truncate(len);
    }

    fn ask_to_report(&mut self) {
        self.asked = true;
        let (list, mut live) = (&mut self.list[..], 0);
        for index in 0..list.len() {
            let before = Some(list[index].load()).filter(|seen| seen.is_done());
            let before = before.unwrap_or_else(|| list[index].state().ask_to_report());
            if !before.is_done() {
                self.open += u32::from(!before.reports());
                list.swap(live, index);
                live += 1;
            }
        }
        self.truncate(live);
    }

    /// Returns the children that it has let go of, if it is time to compact the list.
    fn take_report(&mut self) -> Vec<RawTask> {
        self.open -= 1;
        if !self.asked || self.list.len() <= 2 * self.open as usize + SHORT {
            return Vec::new();
        }
        let all = std::mem::take(&mut self.list).into_iter();
        let (done, live) = all.partition(|child| child.load().is_done());
        self.list = SmallVec::from_vec(live);
        done
    }

    #[inline]
    fn truncate(&mut self, len: usize) {
        if len < self.list.len() {
            self.list.truncate(len);
            if self.list.capacity() > 4 * len + SHORT {
                self.list.grow(2 * len);
            }
        }
    }
}

/// Links a newborn child, and returns its parent's state at that moment.
#[inline(always)]
pub(super) fn adopt(parent: &RawTask, child: RawTask) -> Snapshot {
    let mut links = parent.lock();
    let state = parent.state().become_parent();
    if state.has_ended() {
        // An abandoned body runs on, but its task has left the tree.
        child.lock().replace_parent(None);
    } else {
        links.children_mut().push(child);
    }
    state
}

/// Counts a child on another node, unless the task has ended. It is to [`report`] like any other.
#[cfg(feature = "wire")]
pub(super) fn adopt_remote(parent: &RawTask) -> bool {
    let mut links = parent.lock();
    let is_live = !parent.state().become_parent().has_ended();
    links.children_mut().open += u32::from(is_live);
    is_live
}

/// If an ended task waits for just one child, that child, unless it is remote or about to report.
#[cfg(feature = "wire")]
#[expect(clippy::option_option, reason = "the two absences differ")]
pub(super) fn last_open_child(task: &RawTask) -> Option<Option<RawTask>> {
    let links = task.lock();
    let children = links.children().filter(|children| children.asked && children.open == 1)?;
    Some(children.list.iter().find(|child| !child.load().is_done()).cloned())
}

/// Does the tree's part when a task ends. `before` is its state just before.
#[inline(never)]
pub(super) fn leave(task: &RawTask, before: Snapshot) {
    let mut links = task.lock();
    if before.is_parent() {
        links.children_mut().ask_to_report();
        report(tidy_one(task, links));
    } else {
        let parent = links.replace_parent(None);
        drop(links);
        report(parent);
    }
}

/// Splices out a task that has ended and lost its last reference.
pub(super) fn tidy(task: &RawTask) {
    report(tidy_one(task, task.lock()));
}

/// Tells `parent` that a child is done, and tidies it and its ancestors.
pub(super) fn report(mut parent: Option<RawTask>) {
    while let Some(task) = parent {
        let mut links = task.lock();
        // Freed after unlocking, since their siblings are waiting to report.
        let _done = links.children_mut().take_report();
        parent = tidy_one(&task, links);
    }
}

/// Splices the task out if it can be, and marks it done if it is. Returns its parent if that is owed
/// a report.
fn tidy_one<'a>(task: &'a RawTask, mut links: MutexGuard<'a, Links>) -> Option<RawTask> {
    let can_splice = |links: &Links| {
        let has_few = |it: &Children| {
            it.asked && (1..=WIDEST_SPLICE).contains(&it.open) && !it.list.is_empty()
        };
        links.children().is_some_and(has_few) && task.load().refs() == 0
    };
    while can_splice(&links) {
        let Some(parent) = links.parent().cloned() else {
            if splice(task, &mut links, None) {
                return None;
            }
            break;
        };
        drop(links);
        let mut above = parent.lock();
        links = task.lock();
        if links.has_parent(&parent)
            && can_splice(&links)
            && splice(task, &mut links, Some(above.children_mut()))
        {
            return None;
        }
    }

    if links.children().is_none_or(|children| !children.asked || children.open > 0) {
        return None;
    }
    let before = task.state().mark_done();
    let (parent, _children) = (links.replace_parent(None), links.take_children());
    waiters::wake_others(links);
    parent.filter(|_| before.reports())
}

/// Moves the live children to `above`, the list of the task's parent. Returns whether that has left
/// the task done. It has not if a child was done already, and is about to report.
#[inline(always)]
fn splice(task: &RawTask, links: &mut Links, mut above: Option<&mut Children>) -> bool {
    let (mut parent, is_shielded) = (links.replace_parent(None), task.load().is_shielded());
    let children = links.children_mut();
    while let Some(child) = children.list.pop() {
        let mut below = child.lock();
        if child.load().is_done() {
            continue;
        }
        if is_shielded {
            child.state().shield();
        }
        child.state().forget_awaited();
        children.open -= 1;
        below.replace_parent(if children.open == 0 { parent.take() } else { parent.clone() });
        drop(below);
        match above.as_deref_mut() {
            Some(above) if children.open == 0 => {
                // The task's own report, while the lock is held anyway. The child takes its place in
                // the count, so nothing follows from it.
                above.open += u32::from(!task.state().mark_done().reports());
                above.replace(task, child);
            }
            Some(above) => {
                above.open += 1;
                above.push(child);
            }
            None if children.open == 0 => _ = task.state().mark_done(),
            None => {}
        }
    }
    let is_done = children.open == 0;
    if is_done {
        links.take_children();
    } else {
        links.replace_parent(parent);
    }
    is_done
}

/// The task above `task`. Dropping the reference may tidy the tree, so no lock may be held then.
pub(crate) fn parent(task: &RawTask) -> Option<TaskRef> {
    loop {
        let held = TaskRef::new(task.lock().parent()?);
        if !held.raw().has_ended() {
            return Some(held);
        }
        // A splice that began before the reference was counted moves `task` under that lock.
        drop(held.raw().lock());
        if task.lock().has_parent(held.raw()) {
            return Some(held);
        }
    }
}

/// The tasks above `task`, nearest first.
pub(crate) fn ancestors(task: &RawTask) -> impl Iterator<Item = TaskRef> + use<> {
    successors(parent(task), |task| parent(task.raw()))
}

/// The ancestors whose recursive cancel reaches `task`, nearest first.
pub(super) fn cancellers(task: &RawTask) -> impl Iterator<Item = TaskRef> + use<> {
    // The parent first, since a splice passes its shield down.
    let step = |task: &RawTask| parent(task).filter(|_| !task.load().is_shielded());
    successors(step(task), move |task| step(task.raw()))
}

/// The children that pass `test`.
pub(super) fn children(task: &RawTask, test: fn(Snapshot) -> bool) -> Vec<RawTask> {
    let links = task.lock();
    links.children().into_iter().flatten().filter(|child| test(child.load())).cloned().collect()
}
