//! Whose code is running on this thread.

use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::RawTask;
use crate::runtime::{RuntimeContext, choices};
use crate::util::sync::{scoped_cell, thread_cell};
use crate::util::{Panic, catch};

scoped_cell!(static TASK: RawTask);
thread_cell!(static MODE: Cell<Mode> = const { Cell::new(Mode::OUTSIDE) });

/// No call begins inside more than this many others, so that a caller's stack stays shallow.
const DEEPEST: u8 = 4;

/// What kind of code is running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Code {
    /// None that Callboard started.
    Outside,
    /// A destructor, or other code of the user's that belongs to no task.
    Loose,
    /// A factory or a hook. It has a task that can wait, but that is nobody's parent.
    Hook,
    /// A task's body that runs in one piece.
    Sync,
    /// A task's async body, which a cancel may drop.
    Async,
    /// A task's destructors, cleanups and effects.
    Cleanup,
    /// The closure of a timer, a watch or a subscription.
    Background,
}

#[derive(Clone, Copy)]
struct Mode {
    code: Code,
    /// What is submitted now is out of reach of cancels from above.
    is_shielded: bool,
    /// The task has a [`Scope`](super::Scope).
    is_scoped: bool,
    depth: u8,
}

impl Mode {
    const OUTSIDE: Self =
        Self { code: Code::Outside, is_shielded: false, is_scoped: false, depth: 0 };

    #[inline(always)]
    fn scope<R>(self, code: impl FnOnce() -> R) -> R {
        struct Restore(Mode);
        impl Drop for Restore {
            #[inline]
            fn drop(&mut self) {
                MODE.set(self.0);
            }
        }

        let _restore = Restore(MODE.replace(self));
        code()
    }
}

/// The running task, if there is one.
pub(crate) struct CurrentTask;

impl CurrentTask {
    #[inline(always)]
    pub(crate) fn with<R>(look: impl FnOnce(&RawTask) -> R) -> Option<R> {
        let is_task = !matches!(Self::code(), Code::Outside | Code::Loose | Code::Hook);
        is_task.then(|| TASK.with(look))
    }

    #[inline]
    pub(crate) fn get() -> Option<RawTask> {
        Self::with(Arc::clone)
    }

    /// Like [`with`](Self::with), but a hook's task counts too.
    #[inline(always)]
    pub(super) fn with_waiter<R>(look: impl FnOnce(&RawTask) -> R) -> Option<R> {
        (!matches!(Self::code(), Code::Outside | Code::Loose)).then(|| TASK.with(look))
    }

    #[inline]
    pub(super) fn code() -> Code {
        MODE.get().code
    }

    /// What a destructor submits while a panic unwinds is shielded, as it is after a cancel.
    #[inline]
    pub(super) fn is_shielded() -> bool {
        MODE.get().is_shielded || std::thread::panicking()
    }

    #[inline]
    pub(super) fn is_scoped() -> bool {
        MODE.get().is_scoped && !Self::is_shielded()
    }

    /// Whether `runtime` accepts work from the running code. Ask under the lock of the list that it
    /// is going into, or afterwards, so that a shutdown's scan either finds it or sees activity.
    #[inline]
    pub(crate) fn may_submit(runtime: &RuntimeContext) -> bool {
        !runtime.is_closing() || {
            let is_inside = Self::code() != Code::Outside;
            is_inside.then(|| runtime.note_activity()).is_some()
        }
    }

    /// Whether the running code is part of a body that will be dropped rather than finish.
    #[inline]
    pub(super) fn is_doomed() -> bool {
        let Mode { code, is_shielded, .. } = MODE.get();
        code == Code::Async
            && TASK.with(|task| {
                let state = task.load();
                state.is_evicted()
                    || state.is_failing() && !is_shielded && !task.body().traits().is_cooperative
            })
    }

    /// Whether another task's code may run inside the running code.
    #[inline]
    pub(super) fn can_nest() -> bool {
        let Mode { code, depth, .. } = MODE.get();
        !matches!(code, Code::Sync | Code::Loose | Code::Background)
            && depth < DEEPEST
            && !Self::is_doomed()
    }

    /// A number for whoever is running: a task, or else a Tokio task, or else a thread.
    #[inline]
    pub(super) fn identity() -> u32 {
        #[derive(Default)]
        struct LowBits(u64);
        impl Hasher for LowBits {
            #[inline]
            fn write(&mut self, bytes: &[u8]) {
                self.0 = u64::from_ne_bytes(bytes.try_into().unwrap_or_default());
            }

            #[inline]
            fn finish(&self) -> u64 {
                self.0
            }
        }

        let number = Self::with_waiter(|task| 2 * task.id().number()).unwrap_or_else(|| {
            let Some(id) = tokio::task::try_id() else { return 2 * choices::thread_number() };
            let mut bits = LowBits::default();
            id.hash(&mut bits);
            2 * bits.finish() + 1
        });
        #[expect(clippy::cast_possible_truncation, reason = "it only has to tell a few apart")]
        return number as u32;
    }

    /// Runs the user's `code` as `task`'s, inside its span.
    #[inline(always)]
    pub(super) fn enter<R>(
        task: &RawTask,
        kind: Code,
        is_shielded: bool,
        code: impl FnOnce() -> R,
    ) -> Result<R, Panic> {
        let (span, is_scoped) =
            if task.load().has_extras() { enter_extras(task) } else { (None, false) };
        let mode =
            Mode { code: kind, is_shielded, is_scoped, depth: MODE.get().depth.saturating_add(1) };
        let result = TASK.set(task, || mode.scope(|| catch(code)));
        drop(span);
        result
    }

    /// Runs the user's `code` as no task's.
    pub(super) fn enter_loose<R>(code: impl FnOnce() -> R) -> Result<R, Panic> {
        Mode { code: Code::Loose, ..Mode::OUTSIDE }.scope(|| catch(code))
    }

    /// Shields what `code` submits.
    pub(super) fn shielding<R>(code: impl FnOnce() -> R) -> R {
        Mode { is_shielded: true, ..MODE.get() }.scope(code)
    }
}

/// Enters the task's span, and tells whether it has a scope. Boxed, so that a task with no extras
/// has one word to carry.
#[inline(never)]
fn enter_extras(task: &RawTask) -> (Option<Box<tracing::span::EnteredSpan>>, bool) {
    let (trace, is_scoped) =
        task.with_extras(|extras| (extras.trace.clone(), extras.scope.is_some()));
    (trace.map(|trace| Box::new(trace.enter())), is_scoped)
}
