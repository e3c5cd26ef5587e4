//! Looking up the tree.
//!
//! A task that is spliced out forgets its parent, so a walk that stood on it would end early. Each
//! step therefore takes a [`TaskRef`], which keeps its task in place. Dropping one may tidy the
//! tree, so no lock may be held meanwhile.

use std::iter::successors;

use super::TaskRef;
use super::record::{Body, Task};
use super::state::SHIELDED;

impl Task<dyn Body> {
    /// The parent as users see it.
    pub(crate) fn parent(&self) -> Option<TaskRef> {
        let parent = self.hold_parent()?;
        let is_stump = parent.record().has_ended() && parent.record().links.lock().is_stump();
        if is_stump { parent.record().parent() } else { Some(parent) }
    }

    /// The tasks above this one, nearest first.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = TaskRef> + use<> {
        successors(self.parent(), |task| task.record().parent())
    }

    /// The ancestors whose recursive cancel reaches this task, nearest first.
    pub(super) fn lineage(&self) -> impl Iterator<Item = TaskRef> + use<> {
        // The parent first, since a splice passes its shield down.
        let step = |task: &Self| task.hold_parent().filter(|_| !task.state.load().has(SHIELDED));
        successors(step(self), move |task| step(task.record()))
    }

    fn hold_parent(&self) -> Option<TaskRef> {
        loop {
            let held = TaskRef::new(self.links.lock().parent.as_ref()?);
            let parent = held.record();
            if !parent.has_ended() {
                return Some(held);
            }
            // A splice that began before the reference was counted moves this task under that lock.
            drop(parent.links.lock());
            if self.links.lock().has_parent(parent) {
                return Some(held);
            }
        }
    }
}
