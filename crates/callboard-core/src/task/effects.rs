//! What is to happen once it is known whether a task has taken effect.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use super::Frame;
use super::frame::Code;
use super::record::{Body, Lent, Task};
use super::state::{ATOMIC, CLEANUPS, UNDONE};
use crate::observe::OneLine;

/// Runs `effect` if the current call or task takes effect, and drops it otherwise.
///
/// This is how an `atomic` method tells others of a change that may yet be put back. Effects run in
/// the order that they were registered, once nothing can undo the call and before its handle
/// resolves. They are shielded, so no cancel from above reaches the calls that they make.
///
/// Any other task takes effect when it ends with its value. Outside a task, `effect` runs at once.
///
/// ```
/// use callboard::{Topic, context};
///
/// #[derive(Clone)]
/// struct Stock { left: u32, changes: Topic<u32> }
///
/// #[callboard::actor]
/// impl Stock {
///     #[call(atomic)]
///     fn take(&mut self, count: u32) -> Result<(), &'static str> {
///         self.left = self.left.checked_sub(count).ok_or("too few")?;
///         let (changes, left) = (self.changes.clone(), self.left);
///         context::on_commit(move || _ = changes.publish(left));
///         if self.left == 0 { Err("the last one is not for sale") } else { Ok(()) }
///     }
/// }
/// ```
pub fn on_commit(effect: impl FnOnce() + Send + 'static) {
    match Frame::current_task() {
        Some(task) => task.add_effect(true, Box::new(effect)),
        None => effect(),
    }
}

/// Runs `undo` if the running code is an atomic call's body, and that call is put back.
pub(crate) fn on_undo(undo: impl FnOnce() + Send + 'static) {
    if let Some(task) = Frame::current_task().filter(|_| in_atomic_body()) {
        task.add_effect(false, Box::new(undo));
    }
}

/// Whether what the running code does to its actor's state may yet be put back.
pub(crate) fn in_atomic_body() -> bool {
    Frame::current_is(|frame| frame.code != Code::Aside && frame.task.state.load().has(ATOMIC))
}

type Effect = Box<dyn FnOnce() + Send>;

/// Each effect, after whether it is for a task that took effect or for one that did not.
#[derive(Default)]
pub(super) struct Effects(VecDeque<(bool, Effect)>);

impl Task<dyn Body> {
    fn add_effect(&self, on_commit: bool, effect: Effect) {
        self.links.lock().extras().effects.0.push_back((on_commit, effect));
        self.state.set(CLEANUPS);
    }

    /// Runs the effects that are for this outcome, and drops the others.
    pub(super) fn run_effects(self: &Arc<Self>, committed: bool) {
        let next = || self.links.lock().extras().effects.0.pop_front();
        while self.state.load().has(CLEANUPS)
            && let Some((on_commit, effect)) = next()
        {
            if on_commit != committed {
                self.drop_shielded(effect);
            } else if let Err(panic) = self.aside().enter(effect) {
                tracing::error!("an `on_commit` of {} {}", OneLine(self), OneLine(panic));
            }
        }
    }

    /// Decides whether an atomic call whose body is gone takes effect. If not, `saved` replaces
    /// `state`.
    pub(crate) fn keep_or_restore(self: &Arc<Self>, state: &mut Lent, mut saved: Lent) {
        // A cancel that comes after this leaves the value alone, so state and result agree.
        let has_value = self.state.commit();
        if has_value && self.returned_err() {
            self.state.set(UNDONE);
        }
        if !has_value || self.state.load().has(UNDONE) {
            mem::swap(state, &mut saved);
        }
        self.drop_shielded(saved);
    }
}
