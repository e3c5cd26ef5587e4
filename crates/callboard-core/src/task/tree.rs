//! The links between parents and children.
//!
//! Invariants:
//!
//! 1. A task that is not `DONE` is in its parent's list, so a cancel from above finds it.
//! 2. A child of a running parent never touches it: the parent prunes its own list as it submits.
//!    A parent that ends asks the children that are left to report, and `open` counts those that
//!    have yet to. It is `DONE` when the last one has.
//! 3. A task hands its children to its parent only when it has ended and nothing refers to it,
//!    which is checked under the parent's lock. A cancel takes a reference to each child that it
//!    has yet to visit, under that same lock, so no task slips past it.
//! 4. A task that has had children drops all its links when it is `DONE`. So dropping a record
//!    drops at most one other, and nothing recurses.
//! 5. Below a `CROWDED` parent, such a task stays as a *stump*, which users do not see. Its
//!    descendants are spliced into it, so that chains of calls on different threads do not all meet
//!    at one lock. A stump is never `CROWDED`, so stumps do not pile up. One that gets a new parent,
//!    or that many children, is a stump no longer, and is tidied afresh.
//!
//! Locks are taken from parent to child. A task that needs its parent's lock lets go of its own,
//! takes both in order, and checks that the parent is still the same.

use std::sync::Arc;
use std::{mem, ptr};

use smallvec::SmallVec;

use super::TaskRef;
use super::links::{Links, More};
use super::record::{Body, Record, Task};
use super::state::{
    CROWDED, DONE, ENDED, PARENT, PARENT_AWAITS, REPORTS, SHIELDED, Snapshot, State,
};
use crate::sync::MutexGuard;

/// A task with more open children than this keeps them: handing a wide list up a deep chain, a
/// level at a time, would take quadratic time. Such tasks are fewer than the live ones below them.
const WIDEST_SPLICE: u32 = 64;

/// A list this long makes its task `CROWDED`.
const CROWD: usize = if cfg!(test) { 2 } else { 8 };

/// Lists this short are not worth shrinking or compacting.
const SHORT: usize = 32;

#[derive(Default)]
pub(super) struct Children {
    list: SmallVec<[Record; 1]>,
    /// Where pruning goes on from.
    hand: u32,
    /// How many children have yet to report.
    open: u32,
    /// Whether the task has ended and asked its children to report.
    asked: bool,
    is_stump: bool,
}

impl Children {
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn push(&mut self, child: Record, owner: &State) {
        match &mut self.list[..] {
            [] => self.list.push(child),
            // A parent that makes one call at a time.
            [only] if only.state.load().has(DONE) => *only = child,
            _ => self.push_beside_others(child, owner),
        }
    }

    fn push_beside_others(&mut self, child: Record, owner: &State) {
        self.prune();
        self.list.push(child);
        if self.list.len() == CROWD && !self.is_stump {
            owner.set(CROWDED);
        }
    }

    /// Adds `heir` in the place of a child that is done, if that is quickly found. Its record is then
    /// freed by the thread that ran it, and no other child is looked at.
    fn replace(&mut self, done: &Task<dyn Body>, heir: Record, owner: &State) {
        let mut newest = self.list.iter_mut().rev().take(SHORT);
        match newest.find(|child| ptr::addr_eq(Arc::as_ptr(child), done)) {
            Some(place) => *place = heir,
            None => self.push(heir, owner),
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
            if list[hand].state.load().has(DONE) {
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
            let state = &list[index].state;
            let before = Some(state.load()).filter(|seen| seen.has(DONE));
            let before = before.unwrap_or_else(|| state.set(REPORTS));
            self.open += u32::from(!before.any(DONE | REPORTS));
            if !before.has(DONE) {
                list.swap(live, index);
                live += 1;
            }
        }
        self.truncate(live);
    }

    /// Returns the children that it has let go of, if it is time to compact the list.
    fn take_report(&mut self) -> Vec<Record> {
        self.open -= 1;
        if !self.asked || self.list.len() <= 2 * self.open as usize + SHORT {
            return Vec::new();
        }
        let all = mem::take(&mut self.list).into_iter();
        let (done, live) = all.partition(|child| child.state.load().has(DONE));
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

impl Links {
    pub(super) fn children(&self) -> &[Record] {
        self.more.as_ref().map_or(&[], |more| &more.children.list)
    }

    fn can_hand_over(&self, state: Snapshot) -> bool {
        self.more.as_deref().is_some_and(|More { children, .. }| {
            let few = (1..=WIDEST_SPLICE).contains(&children.open);
            children.asked && few && !children.list.is_empty() && state.refs() == 0
        })
    }

    #[inline]
    pub(super) fn has_parent(&self, task: &Record) -> bool {
        self.parent.as_ref().is_some_and(|parent| Arc::ptr_eq(parent, task))
    }

    pub(super) fn is_stump(&self) -> bool {
        self.more.as_ref().is_some_and(|more| more.children.is_stump)
    }

    #[inline]
    fn brood(&mut self) -> &mut Children {
        &mut self.more().children
    }
}

impl Task<dyn Body> {
    /// Links a newborn child, and returns this task's state at that moment.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn adopt(&self, child: Record) -> Snapshot {
        let mut links = self.links.lock();
        let mut state = self.state.load();
        if !state.has(PARENT) {
            state = self.state.set(PARENT);
        }
        if state.has(ENDED) {
            // An abandoned body runs on, but its task has left the tree.
            child.links.lock().parent = None;
        } else {
            links.brood().push(child, &self.state);
        }
        state
    }

    /// Counts a child on another node, unless the task has ended. Returns whether it did.
    pub(super) fn hold_open(&self) -> bool {
        let mut links = self.links.lock();
        let live = !self.state.set(PARENT).has(ENDED);
        links.brood().open += u32::from(live);
        live
    }

    /// Takes the report of the child that [`hold_open`](Self::hold_open) counted.
    pub(super) fn let_close(self: &Arc<Self>) {
        self.report_to();
    }

    /// Does the tree's part when a task ends. `before` is its state just before.
    #[inline]
    pub(super) fn leave_tree(self: &Arc<Self>, before: Snapshot) {
        if before.any(PARENT | REPORTS) {
            self.unlink(before);
        }
    }

    #[inline(never)]
    fn unlink(self: &Arc<Self>, before: Snapshot) {
        if before.has(PARENT) {
            let mut links = self.links.lock();
            links.brood().ask_to_report();
            if let Some(parent) = self.tidy_one(links) {
                parent.report_to();
            }
        } else {
            let parent = self.links.lock().parent.take();
            if let Some(parent) = parent {
                parent.report_to();
            }
        }
    }

    /// Splices out an ended task if it can be, and marks it `DONE` if it is; then its ancestors.
    pub(super) fn tidy(self: &Arc<Self>) {
        if let Some(parent) = self.tidy_one(self.links.lock()) {
            parent.report_to();
        }
    }

    /// Tells this task that a child is done, and tidies it and its ancestors.
    fn report_to(&self) {
        let mut next = self.take_report();
        while let Some(task) = next {
            next = task.take_report();
        }
    }

    fn take_report(&self) -> Option<Record> {
        let mut links = self.links.lock();
        // Freed after unlocking, since their siblings are waiting to report.
        let _done = links.brood().take_report();
        self.tidy_one(links)
    }

    /// Returns the parent if it is owed a report.
    fn tidy_one<'a>(&'a self, links: MutexGuard<'a, Links>) -> Option<Record> {
        // Tasks that cease to be stumps. Dropping these tidies them, so they outlive the lock.
        let mut stumps = Vec::new();
        let mut links = links;
        while links.can_hand_over(self.state.load()) {
            let Some(parent) = &links.parent else {
                if self.hand_over(&mut links, None, &mut stumps) {
                    return None;
                }
                break;
            };
            // A shield must pass to the children, where users look for it.
            if parent.state.load().has(CROWDED) && !self.state.load().any(CROWDED | SHIELDED) {
                links.brood().is_stump = true;
                return None;
            }
            let parent = parent.clone();
            drop(links);
            let mut above = parent.links.lock();
            links = self.links.lock();
            if links.has_parent(&parent)
                && links.can_hand_over(self.state.load())
                && self.hand_over(&mut links, Some(above.brood()), &mut stumps)
            {
                return None;
            }
        }

        if links.more.as_ref().is_none_or(|more| !more.children.asked || more.children.open > 0) {
            return None;
        }
        let before = self.state.set(DONE);
        let (parent, _children) = (links.parent.take(), links.take_children());
        let wakers = links.other_wakers();
        drop(links);
        wakers.into_iter().for_each(std::task::Waker::wake);
        parent.filter(|_| before.has(REPORTS))
    }

    /// Moves the live children to the list of this task's parent. Returns whether it is now `DONE`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn hand_over(
        &self,
        links: &mut Links,
        above: Option<&mut Children>,
        stumps: &mut Vec<TaskRef>,
    ) -> bool {
        let Links { parent, more: Some(more), .. } = links else { return false };
        let (children, mut above) = (&mut more.children, above.zip(parent.as_ref()));
        let shielded = self.state.load().has(SHIELDED);
        let mut heir = None;
        while let Some(child) = children.list.pop() {
            if child.move_below(parent.as_ref(), shielded, stumps) {
                children.open -= 1;
                if let Some((above, parent)) = &mut above {
                    above.open += 1;
                    match children.open {
                        0 => heir = Some(child),
                        _ => above.push(child, &parent.state),
                    }
                }
            }
        }
        if children.open > 0 {
            return false;
        }
        let reports = self.state.set(DONE).has(REPORTS);
        if let Some(((above, parent), heir)) = above.zip(heir) {
            // Its report, while the lock is held anyway. The parent's count has just grown, so
            // nothing follows from it.
            above.open -= u32::from(reports);
            above.replace(self, heir, &parent.state);
            // Chains that fork and die out would all come to share one stump.
            if above.is_stump && above.open as usize >= CROWD {
                above.is_stump = false;
                parent.state.set(CROWDED);
                stumps.push(TaskRef::new(parent));
            }
        }
        *parent = None;
        links.take_children();
        true
    }

    /// Gives the task a new parent, unless it is done: then it has reported, or is about to.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn move_below(
        self: &Arc<Self>,
        parent: Option<&Record>,
        shielded: bool,
        stumps: &mut Vec<TaskRef>,
    ) -> bool {
        let (state, mut links) = (&self.state, self.links.lock());
        if state.load().has(DONE) {
            return false;
        }
        if shielded {
            state.set(SHIELDED);
        }
        if links.is_stump() {
            links.brood().is_stump = false;
            stumps.push(TaskRef::new(self));
        }
        links.parent = parent.cloned();
        state.take(PARENT_AWAITS);
        true
    }
}
