//! Untyped references to tasks.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::TaskId;
use super::record::Record;
use super::state::REF;

/// Where a task is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "wire", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum TaskState {
    /// It was made by [`after`](crate::after), and its dependency has not ended.
    WaitingForArgs,
    /// Its actor is waiting for resources, starting or restarting.
    WaitingForActor,
    /// It is waiting for its turn.
    Queued,
    /// Its body has started.
    Running,
    /// It has been cancelled, and its body or cleanups have yet to end.
    Cancelling,
    /// It ended with a value.
    Finished,
    /// It ended with an error other than a cancel.
    Failed,
    /// It ended by a cancel or a deadline.
    Cancelled,
}

impl TaskState {
    /// Whether the task is over, so that its handle gives its result without waiting.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let task = callboard::spawn_task(std::future::pending::<()>());
    /// assert!(!task.state().has_ended());
    /// callboard::cancel(&task, true);
    /// assert!(task.state().has_ended());
    /// # }
    /// ```
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Finished | Self::Failed | Self::Cancelled)
    }
}

impl fmt::Display for TaskState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::WaitingForArgs => "waiting for its arguments",
            Self::WaitingForActor => "waiting for its actor",
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Cancelling => "cancelling",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        })
    }
}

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
/// leads from the type to its task's record.
macro_rules! impl_as_task {
    ($name:ident $(<$t:ident>)?, |$this:ident| $task:expr) => {
        impl$(<$t>)? $name$(<$t>)? {
            /// The task's id.
            pub fn id(&self) -> $crate::TaskId {
                let $this = self;
                $task.id
            }

            /// The task's state at this moment.
            pub fn state(&self) -> $crate::TaskState {
                let $this = self;
                $task.public_state()
            }

            /// An untyped reference to the task.
            #[must_use]
            pub fn task_ref(&self) -> $crate::TaskRef {
                let $this = self;
                $crate::TaskRef::new(&$task)
            }

            /// Waits until the task has ended: its body and cleanups are gone, and its handle has
            /// resolved.
            ///
            /// # Cancel safety
            ///
            /// Dropping the future loses nothing.
            pub fn ended(&self) -> impl Future<Output = ()> + Send + use<$($t)?> {
                self.task_ref().reached($crate::task::state::ENDED)
            }

            /// Waits until the task and every descendant, shielded ones included, have ended.
            ///
            /// # Cancel safety
            ///
            /// Dropping the future loses nothing.
            pub fn subtree_ended(&self) -> impl Future<Output = ()> + Send + use<$($t)?> {
                self.task_ref().reached($crate::task::state::DONE)
            }
        }

        impl$(<$t>)? $crate::task::Sealed for $name$(<$t>)? {
            fn __has_ended(&self) -> bool {
                let $this = self;
                $task.has_ended()
            }
        }

        impl$(<$t>)? $crate::AsTask for $name$(<$t>)? {
            fn id(&self) -> $crate::TaskId {
                self.id()
            }

            fn state(&self) -> $crate::TaskState {
                self.state()
            }

            fn task_ref(&self) -> $crate::TaskRef {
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
pub struct TaskRef(Record);

impl_as_task!(TaskRef, |this| this.0);

impl TaskRef {
    pub(crate) fn new(task: &Record) -> Self {
        task.state.add_ref();
        Self(task.clone())
    }

    /// A reference to a task that was found rather than held. One that has ended may already have
    /// been spliced out, so it gives none.
    pub(crate) fn if_live(task: &Record) -> Option<Self> {
        Some(Self::new(task)).filter(|task| !task.0.has_ended())
    }

    pub(crate) fn record(&self) -> &Record {
        &self.0
    }

    /// Waits until the task has `flag`, which is `ENDED` or `DONE`.
    pub(crate) async fn reached(self, flag: u64) {
        self.0.reached(flag).await;
    }
}

impl Clone for TaskRef {
    fn clone(&self) -> Self {
        Self::new(&self.0)
    }
}

impl Drop for TaskRef {
    fn drop(&mut self) {
        if self.0.state.release(REF).release_frees_it() {
            self.0.tidy();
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
