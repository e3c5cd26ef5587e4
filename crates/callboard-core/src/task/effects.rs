//! What is to happen once it is known whether a task has taken effect: cleanups, and effects.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use super::current::Code;
use super::{CurrentTask, RawTask, discard, run};
use crate::util::{BoxFuture, OneLine};

#[derive(Default)]
pub(super) struct Effects {
    cleanups: BTreeMap<u64, BoxFuture<'static>>,
    registered: u64,
    /// Each after whether it is for a task that took effect, or for one that did not.
    deferred: VecDeque<(bool, Box<dyn FnOnce() + Send>)>,
}

/// Registers `cleanup` to run if the current task is cut short: by a cancel, a deadline, its own
/// panic or its actor's crash. It also runs if an `atomic` call is put back after an `Err`.
///
/// Cleanups run after the body has been dropped or has returned, last registered first, and the
/// task's handle resolves when they have finished. They are shielded, so the calls that they make
/// are not cancelled. They still hold the task's concurrency slot, so they must not await a call
/// that needs it. A forced cancel and [`kill`](crate::ActorRef::kill) skip them. Outside a task,
/// `cleanup` never runs.
///
/// ```
/// # use callboard::context;
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// callboard::spawn_task(async {
///     let undo = context::on_cancel(async { println!("releasing the seat") });
///     tokio::task::yield_now().await; // Take the payment.
///     undo.dismiss();
/// });
/// # }
/// ```
pub fn on_cancel(cleanup: impl Future<Output = ()> + Send + 'static) -> Cleanup {
    Cleanup(CurrentTask::get().map(|task| {
        let cleanup = Box::pin(cleanup);
        let key = task.with_extras(|extras| {
            let Effects { cleanups, registered, .. } = &mut extras.effects;
            *registered += 1;
            cleanups.insert(*registered, cleanup);
            *registered
        });
        (task, key)
    }))
}

/// A cleanup that [`on_cancel`] registered. Dropping this leaves it armed.
pub struct Cleanup(Option<(RawTask, u64)>);

impl Cleanup {
    /// Drops the cleanup without running it, unless it has already begun.
    pub fn dismiss(self) {
        discard(
            self.0.and_then(|(task, key)| task.with_extras(|it| it.effects.cleanups.remove(&key))),
        );
    }
}

impl fmt::Debug for Cleanup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cleanup")
            .field("task", &self.0.as_ref().map(|(task, _)| task.id()))
            .finish()
    }
}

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
    match CurrentTask::get() {
        Some(task) => {
            task.with_extras(|it| it.effects.deferred.push_back((true, Box::new(effect))));
        }
        None => effect(),
    }
}

/// Runs `undo` if the running code is an atomic call's body, and that call is put back.
pub(crate) fn on_undo(undo: impl FnOnce() + Send + 'static) {
    if let Some(task) = CurrentTask::get().filter(|_| in_atomic_body()) {
        task.with_extras(|it| it.effects.deferred.push_back((false, Box::new(undo))));
    }
}

/// Whether what the running code does to its actor's state may yet be put back.
pub(crate) fn in_atomic_body() -> bool {
    let is_atomic = |task: &RawTask| task.body().method().is_some_and(|it| it.save.is_some());
    CurrentTask::code() != Code::Cleanup && CurrentTask::with(is_atomic) == Some(true)
}

/// Decides whether an atomic call whose body is gone takes effect. If it does not, `saved` replaces
/// `state`. Returns whether the call keeps its value all the same, which is then an `Err`.
pub(crate) fn keep_or_restore<T>(task: &RawTask, state: &mut T, mut saved: T) -> bool {
    // A cancel that comes after this leaves the value alone, so state and result agree.
    let has_value = task.state().commit();
    let is_undone = has_value && task.returned_err();
    if !has_value || is_undone {
        std::mem::swap(state, &mut saved);
    }
    run::drop_as(task, saved);
    is_undone
}

/// Runs the effects that are for this outcome, and drops the others.
pub(super) fn run(task: &RawTask, took_effect: bool) {
    while let Some(Some((when, effect))) = task.if_extras(|it| it.effects.deferred.pop_front()) {
        if when != took_effect {
            run::drop_as(task, effect);
        } else if let Err(panic) = CurrentTask::enter(task, Code::Cleanup, true, effect) {
            tracing::error!("an `on_commit` of {} {}", OneLine(task), OneLine(panic));
        }
    }
}

pub(super) fn has_cleanups_due(task: &RawTask) -> bool {
    !task.load().skips_cleanups()
        && task.if_extras(|it| it.effects.cleanups.is_empty()) == Some(false)
}

pub(super) fn next_cleanup(task: &RawTask) -> Option<BoxFuture<'static>> {
    task.if_extras(|it| it.effects.cleanups.pop_last())?.map(|(_, cleanup)| cleanup)
}

/// Drops the cleanups that are left, and the effects that those have registered.
pub(super) fn drop_all(task: &RawTask) {
    while let Some(cleanup) = next_cleanup(task) {
        run::drop_as(task, cleanup);
    }
    run(task, false);
}
