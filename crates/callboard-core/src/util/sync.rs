//! The primitives that loom replaces. This crate's unit tests are loom models, so they get loom's;
//! every other test goes through the public API, and gets the real ones.

#[cfg(test)]
pub(crate) use self::model::*;
#[cfg(not(test))]
pub(crate) use self::real::*;

#[cfg(not(test))]
mod real {
    pub(crate) use std::sync::atomic::AtomicU64;
    pub(crate) use std::thread_local as thread_cell;
    use std::time::Duration;
    use std::{hint, thread};

    pub(crate) use scoped_tls::scoped_thread_local as scoped_cell;
    use spin::mutex::SpinMutex;
    pub(crate) use spin::mutex::SpinMutexGuard as MutexGuard;

    /// A lock for short sections: nobody ever waits on one while user code runs under it.
    ///
    /// A call takes five locks. This one unlocks with a plain store, because it has no waiters to
    /// wake: they back off instead. `docs/performance.md` compares it with the standard one.
    #[derive(Default)]
    pub(crate) struct Mutex<T>(SpinMutex<T>);

    impl<T> Mutex<T> {
        #[inline]
        pub(crate) fn new(value: T) -> Self {
            Self(SpinMutex::new(value))
        }

        #[inline]
        pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
            let mut attempt = 0;
            loop {
                if let Some(guard) = self.0.try_lock() {
                    return guard;
                }
                attempt = wait_while(&|| self.0.is_locked(), attempt);
            }
        }

        pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
            self.0.try_lock()
        }
    }

    /// Spins at first. A holder that takes longer has been pre-empted, or is listing a long queue,
    /// and then the core is better given away. The sleep lets a holder of lower priority run.
    ///
    /// The count of attempts carries over when the lock is lost again. Standing back for longer lets
    /// the core that has the data get several things done.
    #[cold]
    fn wait_while(is_locked: &dyn Fn() -> bool, mut attempt: u32) -> u32 {
        loop {
            match attempt {
                0..6 => (0..4 << attempt).for_each(|_| hint::spin_loop()),
                6..16 => thread::yield_now(),
                _ => thread::sleep(Duration::from_micros(50)),
            }
            attempt = attempt.saturating_add(1);
            if !is_locked() {
                return attempt;
            }
        }
    }
}

#[cfg(test)]
mod model;
