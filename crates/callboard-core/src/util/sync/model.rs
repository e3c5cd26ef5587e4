//! Loom's primitives, in the shape of the real ones.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::sync::atomic::Ordering;

pub(crate) use loom::sync::MutexGuard;
use loom::thread::AccessError;

thread_local! {
    /// Whether a load may see an old value, as the memory model allows. For a model of a whole
    /// actor, that makes too many executions.
    pub(crate) static STALE_LOADS: Cell<bool> = const { Cell::new(true) };
}

#[derive(Debug)]
pub(crate) struct AtomicU64(loom::sync::atomic::AtomicU64);

impl AtomicU64 {
    pub(crate) fn new(value: u64) -> Self {
        Self(value.into())
    }

    pub(crate) fn load(&self, order: Ordering) -> u64 {
        if STALE_LOADS.get() { self.0.load(order) } else { self.0.fetch_or(0, order) }
    }

    pub(crate) fn fetch_update(
        &self,
        set: Ordering,
        fetch: Ordering,
        mut update: impl FnMut(u64) -> Option<u64>,
    ) -> Result<u64, u64> {
        let mut seen = self.load(fetch);
        loop {
            match self.0.compare_exchange(seen, update(seen).ok_or(seen)?, set, fetch) {
                Ok(before) => return Ok(before),
                Err(now) => seen = now,
            }
        }
    }
}

impl Deref for AtomicU64 {
    type Target = loom::sync::atomic::AtomicU64;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

#[derive(Default)]
pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap()
    }

    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock().ok()
    }
}

/// Loom's threads share one of the OS, and its keys lack the methods that ours need.
pub(crate) struct Local<T: 'static>(pub(crate) &'static loom::thread::LocalKey<T>);

impl<T: Copy> Local<Cell<T>> {
    pub(crate) fn get(&self) -> T {
        self.0.with(Cell::get)
    }

    pub(crate) fn set(&self, value: T) {
        self.replace(value);
    }

    pub(crate) fn replace(&self, value: T) -> T {
        self.0.with(|cell| cell.replace(value))
    }
}

impl<T> Local<T> {
    pub(crate) fn try_with<R>(&self, code: impl FnOnce(&T) -> R) -> Result<R, AccessError> {
        self.0.try_with(code)
    }
}

impl<T: Clone> Local<RefCell<Option<T>>> {
    pub(crate) fn set<R>(&self, value: &T, code: impl FnOnce() -> R) -> R {
        let outer = self.0.with(|cell| cell.replace(Some(value.clone())));
        let result = code();
        self.0.with(|cell| cell.replace(outer));
        result
    }

    pub(crate) fn is_set(&self) -> bool {
        self.0.with(|cell| cell.borrow().is_some())
    }

    pub(crate) fn with<R>(&self, look: impl FnOnce(&T) -> R) -> R {
        look(&self.0.with(|cell| cell.borrow().clone()).unwrap())
    }
}

macro_rules! thread_cell {
    (static $name:ident: $type:ty = $value:expr) => {
        static $name: $crate::util::sync::Local<$type> = {
    loom::thread_local!(static KEY: $type = $value);
            $crate::util::sync::Local(&KEY)
        };
    };
}

macro_rules! scoped_cell {
    (static $name:ident: $type:ty) => {
        $crate::util::sync::thread_cell!(static $name: std::cell::RefCell<Option<$type>> = None.into());
    };
}

pub(crate) use {scoped_cell, thread_cell};
