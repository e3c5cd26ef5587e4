//! Containers, the loom shim, and small helpers for panics, futures and text.

#[cfg(feature = "sim")]
pub(crate) mod coroutine;
pub(crate) mod sharded;
pub(crate) mod sync;
mod text;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::{Pin, pin};
use std::sync::atomic::{
    AtomicBool,
    Ordering::{Acquire, Release},
};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use futures_util::future::{Either, select};
use tokio::time::Instant;

pub(crate) use self::text::{Json, OneLine};

pub(crate) type BoxFuture<'a, T = ()> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;
pub(crate) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A caught panic, reduced to its message. It is one word, since every poll returns room for one.
#[derive(Clone, Debug, thiserror::Error)]
#[error("panicked: {0}")]
pub(crate) struct Panic(Arc<String>);

impl Panic {
    pub(crate) fn message(&self) -> &str {
        &self.0
    }

    #[cold]
    fn new(payload: Box<dyn Any + Send>) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
        let panic = Self(text.unwrap_or("the panic's payload is not a string").to_owned().into());
        // The payload is the user's value, so its destructor may panic in turn.
        if let Err(again) = catch_unwind(AssertUnwindSafe(|| drop(payload))) {
            std::mem::forget(again);
        }
        panic
    }
}

/// Runs user code. Unwind safety is asserted because a panic ends whatever it may have torn.
#[inline]
pub(crate) fn catch<R>(code: impl FnOnce() -> R) -> Result<R, Panic> {
    catch_unwind(AssertUnwindSafe(code)).map_err(Panic::new)
}

/// Takes a standard lock, poisoned or not. Those are for sections too long to [spin](sync) on.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work`, unless `interruption` is ready first or at the same time.
pub(crate) async fn unless<T>(
    interruption: impl Future,
    work: impl Future<Output = T>,
) -> Option<T> {
    match select(pin!(interruption), pin!(work)).await {
        Either::Left(_) => None,
        Either::Right((output, _)) => Some(output),
    }
}

/// Awaits `future`, or waits for ever if there is none.
pub(crate) async fn maybe<F: Future>(future: Option<F>) -> F::Output {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}

/// Blocks this thread on a future that needs no runtime. Panics in async code.
#[track_caller]
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    /// The flag keeps a wake-up whose token has gone to blocking code inside the future.
    struct Unpark(Thread, AtomicBool);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.1.store(true, Release);
            self.0.unpark();
        }
    }

    // Only Tokio knows whether this thread may block, and only its blocking calls tell.
    let (_, closed) = tokio::sync::oneshot::channel::<()>();
    let _ = closed.blocking_recv();

    let mut future = pin!(future);
    #[cfg(feature = "sim")]
    if let Some(output) = coroutine::block_on(future.as_mut()) {
        return output;
    }
    let unpark = Arc::new(Unpark(thread::current(), AtomicBool::new(false)));
    let waker = Waker::from(unpark.clone());
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        while !unpark.1.swap(false, Acquire) {
            thread::park();
        }
    }
}

/// Tokio rounds a deadline up to the next millisecond, and panics if that overflows.
pub(crate) fn fits_a_timer(deadline: &Instant) -> bool {
    deadline.checked_add(Duration::from_millis(1)).is_some()
}
