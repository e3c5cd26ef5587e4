//! Whose code is running on this thread.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use super::record::Record;
use super::state::{COOPERATIVE, EVICTED, FAILING, SCOPED};
use crate::observe::OneLine;
use crate::sync::thread_cell;
use crate::util::{Panic, catch};

// Empty when its thread ends, so it can do without the check that a destructor adds to each access.
thread_cell!(static TASK: ManuallyDrop<RefCell<Option<Record>>> = const { ManuallyDrop::new(RefCell::new(None)) });
thread_cell!(static MODE: Cell<Mode> = const { Cell::new(Mode::of(Code::Outside)) });

/// What kind of code is running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Code {
    /// None that Callboard started.
    Outside,
    /// A hook, a factory or a destructor that belongs to no task, and so is nobody's parent.
    Hook,
    /// A task's body that runs in one piece.
    Sync,
    /// A task's async body, which a cancel may drop.
    Async,
    /// Other code of a task's, such as its cleanups.
    Aside,
}

#[derive(Clone, Copy)]
struct Mode {
    code: Code,
    /// What is submitted now is out of reach of cancels from above.
    shielded: bool,
    /// It is the code of a start, or of a task that has a start's scope.
    scoped: bool,
}

impl Mode {
    const fn of(code: Code) -> Self {
        Self { code, shielded: false, scoped: false }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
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

/// The running task, and how its code is running.
#[derive(Clone, Copy)]
pub(crate) struct Frame<'a> {
    pub(super) task: &'a Record,
    pub(super) code: Code,
    pub(super) shielded: bool,
}

impl Frame<'_> {
    /// Looks at the running task, if there is one. `look` must not run any task's code.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn with_current<R>(look: impl FnOnce(Frame<'_>) -> R) -> Option<R> {
        let Mode { code, shielded, .. } = MODE.get();
        if matches!(code, Code::Outside | Code::Hook) {
            return None;
        }
        // Unlike `with`, this is always inlined.
        let look = |task: &Record| look(Frame { task, code, shielded });
        TASK.try_with(|task| task.borrow().as_ref().map(look)).ok()?
    }

    /// Whether a task is running, and passes `test`.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn current_is(test: impl FnOnce(Frame<'_>) -> bool) -> bool {
        Frame::with_current(test).unwrap_or(false)
    }

    #[inline]
    pub(crate) fn current_task() -> Option<Record> {
        Frame::with_current(|frame| frame.task.clone())
    }

    /// Whether the running code belongs to no task and no hook.
    pub(crate) fn is_outside() -> bool {
        MODE.get().code == Code::Outside
    }

    #[inline]
    pub(super) fn is_shielded() -> bool {
        MODE.get().shielded
    }

    /// Runs user code in this frame.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn enter<R>(self, code: impl FnOnce() -> R) -> Result<R, Panic> {
        let scoped = self.task.state.load().has(SCOPED);
        let mode = Mode { code: self.code, shielded: self.shielded, scoped };
        let span = self.task.enter_span();
        let outer = swap_task(Some(self.task.clone()));
        let result = mode.scope(|| catch(code));
        swap_task(outer);
        if let Some(span) = span {
            span.exit();
        }
        result
    }

    /// Runs user code that is no task's.
    pub(crate) fn enter_hook<R>(code: impl FnOnce() -> R) -> Result<R, Panic> {
        Mode::of(Code::Hook).scope(|| catch(code))
    }

    pub(super) fn enter_start<R>(code: impl FnOnce() -> R) -> Result<R, Panic> {
        Mode { scoped: true, ..Mode::of(Code::Hook) }.scope(|| catch(code))
    }

    /// Whether what is made now belongs to a scope.
    #[inline]
    pub(super) fn is_scoped() -> bool {
        let mode = MODE.get();
        mode.scoped && !mode.shielded
    }

    /// Shields what `code` submits.
    pub(super) fn shielding<R>(code: impl FnOnce() -> R) -> R {
        Mode { shielded: true, ..MODE.get() }.scope(code)
    }

    /// Whether the running code is part of a body that will be dropped rather than finish.
    #[inline]
    pub(super) fn is_doomed(self) -> bool {
        self.code == Code::Async && {
            let state = self.task.state.load();
            state.has(EVICTED) || state.has(FAILING) && !state.has(COOPERATIVE) && !self.shielded
        }
    }
}

#[inline]
fn swap_task(task: Option<Record>) -> Option<Record> {
    TASK.try_with(|current| current.replace(task)).ok()?
}

/// Drops a value of the user's as no task's code, and keeps a panic from going further.
#[inline]
pub(crate) fn discard<T: 'static>(value: Option<T>) {
    // A constant, so that nothing is compiled for a type that has no destructor.
    if const { std::mem::needs_drop::<T>() } {
        let Some(value) = value else { return };
        discard_now_or_next(value);
    }
}

/// A value may hold a handle whose drop discards another value, and so on without end. Past a few
/// levels, the outermost call takes over, so that the stack stays shallow.
fn discard_now_or_next<T: 'static>(value: T) {
    const DEEPEST: u32 = 8;
    thread_local! {
        static DEPTH: Cell<u32> = const { Cell::new(0) };
        static DEFERRED: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
    }

    // The list is out of reach only while the thread exits, and the value is then dropped here.
    let depth = DEPTH.get();
    if depth == DEEPEST {
        let _ = DEFERRED.try_with(|deferred| deferred.borrow_mut().push(Box::new(value)));
        return;
    }
    DEPTH.set(depth + 1);
    log_destructor(Frame::enter_hook(|| drop(value)));
    while depth == 0
        && let Ok(Some(next)) = DEFERRED.try_with(|deferred| deferred.borrow_mut().pop())
    {
        log_destructor(Frame::enter_hook(|| drop(next)));
    }
    DEPTH.set(depth);
}

pub(super) fn log_destructor(result: Result<(), Panic>) {
    if let Err(panic) = result {
        tracing::error!("a destructor {}", OneLine(panic));
    }
}

/// A value of the user's whose destructor may run at any await of ours, and must not unwind there.
pub(crate) struct Contained<T>(Option<T>);

impl<T> Contained<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(Some(value))
    }

    pub(crate) fn get(&mut self) -> &mut T {
        self.0.as_mut().expect("only `into_inner` takes the value")
    }

    pub(crate) fn into_inner(mut self) -> T {
        self.0.take().expect("only `into_inner` takes the value")
    }
}

impl<T> Drop for Contained<T> {
    fn drop(&mut self) {
        log_destructor(Frame::enter_hook(|| drop(self.0.take())));
    }
}
