//! The values and the wakers of one open round.

use std::any::Any;
use std::mem;
use std::sync::Arc;
use std::task::Waker;

use smallvec::SmallVec;

const ONE_TYPE: &str = "ranks that agree on a signature use the same types";

#[derive(Default)]
pub(crate) struct RoundData {
    /// A container from [`values`](crate::values), which ranks read without the group's lock.
    shared: Option<Arc<dyn Any + Send + Sync>>,
    /// Values that only the last rank to arrive reads, which need no lock of their own.
    inputs: Option<Box<dyn Any + Send>>,
    awaiting_source: Wakers,
    awaiting_close: Wakers,
}

impl RoundData {
    /// The round's shared container, which the first rank to ask for it makes.
    #[inline]
    pub(crate) fn shared<T: Any + Send + Sync>(&mut self, make: impl FnOnce() -> T) -> Arc<T> {
        let shared = self.shared.get_or_insert_with(|| Arc::new(make()));
        Arc::clone(shared).downcast().expect(ONE_TYPE)
    }

    /// The values for the round's last rank, which the first rank to ask for them makes.
    #[inline]
    pub(crate) fn inputs<T: Any + Send>(&mut self, make: impl FnOnce() -> T) -> &mut T {
        self.inputs.get_or_insert_with(|| Box::new(make())).downcast_mut().expect(ONE_TYPE)
    }

    /// The ranks that wait for the root of a broadcast or scatter.
    #[inline]
    pub(crate) fn awaiting_source(&mut self) -> &mut Wakers {
        &mut self.awaiting_source
    }

    /// The ranks that wait for the round to close.
    #[inline]
    pub(crate) fn awaiting_close(&mut self) -> &mut Wakers {
        &mut self.awaiting_close
    }

    /// Wakes every rank. Call it before dropping this, because a value's destructor may panic.
    #[inline]
    pub(crate) fn wake_all(&mut self) {
        self.awaiting_source.wake_all();
        self.awaiting_close.wake_all();
    }
}

/// Wakers that are all woken together, once. Until then each keeps its index.
#[derive(Default)]
pub(crate) struct Wakers(SmallVec<[Waker; 1]>);

impl Wakers {
    /// Stores `waker` at `index`, choosing one at the first call, in a group of `size` ranks.
    /// Returns the waker that it replaces, for the caller to drop outside the lock.
    #[inline]
    pub(crate) fn register(
        &mut self,
        index: &mut Option<usize>,
        waker: &Waker,
        size: usize,
    ) -> Option<Waker> {
        if let Some(index) = *index {
            let stored = &mut self.0[index];
            return (!stored.will_wake(waker)).then(|| mem::replace(stored, waker.clone()));
        }
        if self.0.len() == 1 {
            // Once, rather than at every doubling while the others wait for the lock.
            self.0.reserve_exact(size - 1);
        }
        *index = Some(self.0.len());
        self.0.push(waker.clone());
        None
    }

    #[inline]
    pub(crate) fn wake_all(&mut self) {
        while let Some(waker) = self.0.pop() {
            waker.wake();
        }
    }
}
