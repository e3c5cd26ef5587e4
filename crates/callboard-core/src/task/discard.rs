//! Dropping the user's values, whose destructors may panic, submit calls or nest deeply.

use std::any::Any;
use std::cell::{Cell, RefCell};

use super::CurrentTask;
use crate::util::{OneLine, Panic};

/// Runs the user's `code` as no task's, and catches its panic.
pub(crate) fn contain<R>(code: impl FnOnce() -> R) -> Result<R, Panic> {
    CurrentTask::enter_loose(code)
}

/// Drops a value of the user's as no task's code, and keeps a panic from going further.
#[inline]
pub(crate) fn discard<T: 'static>(mut value: Option<T>) {
    // A constant, so that nothing is compiled for a type that has no destructor.
    if const { std::mem::needs_drop::<T>() } {
        let Some(_) = value else { return };
        discard_now_or_next(&mut value);
    }
}

/// All that is compiled for each type that is discarded.
trait Discardable {
    fn drop_now(&mut self);

    fn take_boxed(&mut self) -> Box<dyn Any>;
}

impl<T: 'static> Discardable for Option<T> {
    fn drop_now(&mut self) {
        drop(self.take());
    }

    fn take_boxed(&mut self) -> Box<dyn Any> {
        Box::new(self.take())
    }
}

/// A value may hold a handle whose drop discards another value, and so on without end. Past a few
/// levels, the outermost call takes over, so that the stack stays shallow.
fn discard_now_or_next(value: &mut dyn Discardable) {
    const DEEPEST: u32 = 8;
    thread_local! {
        static DEPTH: Cell<u32> = const { Cell::new(0) };
        static DEFERRED: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
    }

    // The list is out of reach only while the thread exits, and the caller then drops the value.
    let depth = DEPTH.get();
    if depth == DEEPEST {
        let _ = DEFERRED.try_with(|deferred| deferred.borrow_mut().push(value.take_boxed()));
        return;
    }
    DEPTH.set(depth + 1);
    log_destructor(contain(|| value.drop_now()));
    while depth == 0
        && let Ok(Some(next)) = DEFERRED.try_with(|deferred| deferred.borrow_mut().pop())
    {
        log_destructor(contain(|| drop(next)));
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
        log_destructor(contain(|| drop(self.0.take())));
    }
}
