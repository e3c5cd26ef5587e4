//! Where a task keeps its input, and then its output.

use std::mem;

use super::discard;
use crate::util::sync::Mutex;

/// The state word decides who may use it, so its lock is all but never contended. That is why a
/// body can [`run`](Self::run) with the lock held: the only other comer, an eviction, does not wait.
pub(crate) struct Payload<I, T>(Mutex<Stage<I, T>>);

enum Stage<I, T> {
    Input(I),
    Empty,
    Output(T),
}

impl<I: 'static, T: 'static> Payload<I, T> {
    #[inline]
    pub(crate) fn new(input: Option<I>) -> Self {
        Self(Mutex::new(if let Some(input) = input { Stage::Input(input) } else { Stage::Empty }))
    }

    /// Hands `body` the input, and stores what it gives back. There is no input if the task was
    /// evicted just as it started.
    #[inline]
    pub(crate) fn run(&self, body: impl FnOnce(Option<I>) -> Option<T>) {
        let mut stage = self.0.lock();
        if let Some(output) = body(stage.take_input()) {
            *stage = Stage::Output(output);
        }
    }

    #[inline]
    pub(crate) fn take_input(&self) -> Option<I> {
        self.0.lock().take_input()
    }

    /// Puts back the input that was taken.
    #[cfg(feature = "wire")]
    pub(crate) fn set_input(&self, input: Option<I>) {
        *self.0.lock() = input.map_or(Stage::Empty, Stage::Input);
    }

    #[inline]
    pub(crate) fn set_output(&self, output: T) {
        *self.0.lock() = Stage::Output(output);
    }

    #[inline]
    pub(crate) fn take_output(&self) -> Option<T> {
        let mut stage = self.0.lock();
        match mem::replace(&mut *stage, Stage::Empty) {
            Stage::Output(output) => Some(output),
            other => {
                *stage = other;
                None
            }
        }
    }

    pub(crate) fn inspect_output(&self, look: impl FnOnce(&T)) {
        if let Stage::Output(output) = &*self.0.lock() {
            look(output);
        }
    }

    /// Drops the input, unless somebody else is just taking it.
    pub(crate) fn discard_input(&self) {
        if let Some(mut stage) = self.0.try_lock() {
            let input = stage.take_input();
            drop(stage);
            discard(input);
        }
    }

    #[inline]
    pub(crate) fn discard_output(&self) {
        if const { mem::needs_drop::<T>() } {
            discard(self.take_output());
        }
    }
}

impl<I, T> Stage<I, T> {
    #[inline]
    fn take_input(&mut self) -> Option<I> {
        match mem::replace(self, Self::Empty) {
            Self::Input(input) => Some(input),
            other => {
                *self = other;
                None
            }
        }
    }
}
