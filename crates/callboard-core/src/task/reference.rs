//! Untyped references to tasks.

use std::hash::{Hash, Hasher};

use super::state::Snapshot;
use super::waits::{Node, reported};
use super::{RawTask, tree, waiters};
use crate::types::{TaskId, TaskState};

/// Keeps [`AsTask`] to this crate's types.
pub trait Sealed {
    /// As `state().has_ended()`, without the lock that telling how a task waits may take.
    #[doc(hidden)]
    fn __has_ended(&self) -> bool;
}

/// Anything that names a task: a [`TaskRef`], every kind of handle, or a reference to one of those.
pub trait AsTask: Sealed {
    /// The task's id.
    fn id(&self) -> TaskId;

    /// The task's state at this moment.
    fn state(&self) -> TaskState;

    /// An untyped reference to the task.
    fn task_ref(&self) -> TaskRef;
}

impl<T: AsTask> Sealed for &T {
    fn __has_ended(&self) -> bool {
        T::__has_ended(self)
    }
}

impl<T: AsTask> AsTask for &T {
    fn id(&self) -> TaskId {
        T::id(self)
    }

    fn state(&self) -> TaskState {
        T::state(self)
    }

    fn task_ref(&self) -> TaskRef {
        T::task_ref(self)
    }
}

/// Implements [`AsTask`] and `Debug`, and gives the type the same methods as its own. The closure
/// leads from the type to its `RawTask`.
macro_rules! impl_as_task {
    ($name:ident $(<$t:ident>)?, |$this:ident| $task:expr) => {
        impl$(<$t>)? $name$(<$t>)? {
            /// The task's id.
            pub fn id(&self) -> $crate::types::TaskId {
                let $this = self;
                $task.id()
            }

            /// The task's state at this moment.
            pub fn state(&self) -> $crate::types::TaskState {
                let $this = self;
                $task.public_state()
            }

            /// An untyped reference to the task.
            #[must_use]
            pub fn task_ref(&self) -> $crate::task::TaskRef {
                let $this = self;
                $crate::task::TaskRef::new(&$task)
            }

            /// Waits until the task has ended: its body and cleanups are gone, and its handle has
            /// resolved.
            ///
            /// # Cancel safety
            ///
            /// Dropping the future loses nothing.
            pub fn ended(&self) -> impl Future<Output = ()> + Send + use<$($t)?> {
                self.task_ref().into_ended()
            }

            /// Waits until the task and every descendant, shielded ones included, have ended.
            ///
            /// # Cancel safety
            ///
            /// Dropping the future loses nothing.
            pub fn subtree_ended(&self) -> impl Future<Output = ()> + Send + use<$($t)?> {
                self.task_ref().into_subtree_ended()
            }
        }

        impl$(<$t>)? $crate::task::Sealed for $name$(<$t>)? {
            fn __has_ended(&self) -> bool {
                let $this = self;
                $task.has_ended()
            }
        }

        impl$(<$t>)? $crate::task::AsTask for $name$(<$t>)? {
            fn id(&self) -> $crate::types::TaskId {
                self.id()
            }

            fn state(&self) -> $crate::types::TaskState {
                self.state()
            }

            fn task_ref(&self) -> $crate::task::TaskRef {
                self.task_ref()
            }
        }

        impl$(<$t>)? std::fmt::Debug for $name$(<$t>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let mut out = f.debug_struct(stringify!($name));
                out.field("id", &self.id()).field("state", &self.state()).finish()
            }
        }
    };
}
pub(crate) use impl_as_task;

/// A reference to a task, by which it can be cancelled or waited for, but which gives no result.
pub struct TaskRef(RawTask);

impl_as_task!(TaskRef, |this| this.0);

impl TaskRef {
    pub(crate) fn new(task: &RawTask) -> Self {
        task.state().add_ref();
        Self(task.clone())
    }

    /// A reference to a task that was found rather than held. One that has ended may already have
    /// been spliced out, so it gives none.
    pub(crate) fn if_live(task: &RawTask) -> Option<Self> {
        Some(Self::new(task)).filter(|task| !task.0.has_ended())
    }

    /// Likewise, if a cancel through it would still reach the task or its descendants.
    pub(crate) fn if_in_tree(task: &RawTask) -> Option<Self> {
        // The reference first, so that no splice follows the look, which is under the lock.
        Some(Self::new(task))
            .filter(|_| !task.has_ended() || !tree::children(task, |_| true).is_empty())
    }

    pub(crate) fn raw(&self) -> &RawTask {
        &self.0
    }

    pub(crate) async fn into_ended(self) {
        reported(|| Node::end_of(&self.0, false), waiters::until(&self.0, Snapshot::has_ended))
            .await;
    }

    pub(crate) async fn into_subtree_ended(self) {
        reported(|| Node::end_of(&self.0, true), waiters::until(&self.0, Snapshot::is_done)).await;
    }
}

impl Clone for TaskRef {
    fn clone(&self) -> Self {
        Self::new(&self.0)
    }
}

impl Drop for TaskRef {
    fn drop(&mut self) {
        if self.0.state().release_ref().release_frees_it() {
            tree::tidy(&self.0);
        }
    }
}

impl PartialEq for TaskRef {
    fn eq(&self, other: &Self) -> bool {
        self.id() == other.id()
    }
}

impl Eq for TaskRef {}

impl Hash for TaskRef {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id().hash(state);
    }
}
