//! What it takes to put a rank's waits in Callboard's wait graph. Without the feature `tasks`, these
//! do nothing, and the crate does not depend on Callboard.

#[cfg(feature = "tasks")]
pub(crate) use callboard_core::__private::waits::{Awaited, Foreign, ForeignWait, WeakTask};

#[cfg(not(feature = "tasks"))]
pub(crate) use self::absent::*;

#[cfg(not(feature = "tasks"))]
#[expect(dead_code, clippy::unused_self, reason = "nobody is there to ask")]
mod absent {
    pub(crate) trait Foreign {
        fn key(&self) -> (usize, u64, usize);
        fn awaited(&self) -> Option<Awaited>;
    }

    pub(crate) struct Awaited {
        pub(crate) purpose: String,
        pub(crate) tasks: Vec<WeakTask>,
    }

    #[derive(Clone, Debug)]
    pub(crate) struct WeakTask;

    impl WeakTask {
        pub(crate) fn current_unless(_: Option<&Self>) -> Option<Self> {
            None
        }

        pub(crate) fn is_live(&self) -> bool {
            false
        }
    }

    #[derive(Default)]
    pub(crate) struct ForeignWait {}

    impl ForeignWait {
        pub(crate) fn new<F: Foreign>(_: impl FnOnce() -> F) -> Self {
            Self {}
        }

        pub(crate) fn begin(&mut self) {}

        pub(crate) fn end(&mut self) {}
    }
}
