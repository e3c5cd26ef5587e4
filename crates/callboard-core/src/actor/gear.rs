//! What a call carries besides its ticket and its slot. Most calls are plain, and carry nothing.

use super::Method;
use crate::sync::Mutex;
use crate::task::{Reins, discard};

/// The gear of a call whose body is an `F`.
pub(super) trait Gear<F>: Send + Sync + 'static {
    fn method(&self) -> &'static Method;

    fn reins(&self) -> Option<&Mutex<Reins>> {
        None
    }

    /// A body for the next attempt of a call that may be retried.
    fn copy(&self) -> Option<F> {
        None
    }

    /// Drops what [`copy`](Self::copy) copies.
    fn discard_original(&self) {}
}

/// Takes no room: the method is in the closure's type.
pub(super) struct Lean<M>(pub(super) M);

impl<F, M: Fn() -> &'static Method + Send + Sync + 'static> Gear<F> for Lean<M> {
    #[inline]
    fn method(&self) -> &'static Method {
        (self.0)()
    }
}

/// For a body that may wait, or block.
pub(super) struct Full {
    method: &'static Method,
    reins: Mutex<Reins>,
}

impl Full {
    #[inline]
    pub(super) fn new(method: &'static Method) -> Self {
        Self { method, reins: Mutex::default() }
    }
}

impl<F> Gear<F> for Full {
    #[inline]
    fn method(&self) -> &'static Method {
        self.method
    }

    fn reins(&self) -> Option<&Mutex<Reins>> {
        Some(&self.reins)
    }
}

/// Keeps the body of a call that may be retried. Each attempt runs a copy.
pub(super) struct Retry<F> {
    full: Full,
    original: Mutex<Option<F>>,
}

impl<F> Retry<F> {
    pub(super) fn new(method: &'static Method, body: F) -> Self {
        Self { full: Full::new(method), original: Mutex::new(Some(body)) }
    }
}

impl<F: Clone + Send + 'static> Gear<F> for Retry<F> {
    fn method(&self) -> &'static Method {
        self.full.method
    }

    fn reins(&self) -> Option<&Mutex<Reins>> {
        Some(&self.full.reins)
    }

    fn copy(&self) -> Option<F> {
        // Taken out meanwhile, since `clone` is the user's code.
        let body = self.original.lock().take()?;
        let copy = body.clone();
        *self.original.lock() = Some(body);
        Some(copy)
    }

    fn discard_original(&self) {
        let original = self.original.lock().take();
        discard(original);
    }
}
