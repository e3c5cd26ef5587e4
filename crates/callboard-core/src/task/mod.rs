//! Tasks and the tree that they form. Nothing here knows about actors.
//!
//! A task is one allocation, a [`Task`], whose [`state`] is one atomic word. It is born in
//! [`birth`], runs inside a [`Frame`], is cancelled by [`cancel`], ends in [`end`], and leaves the
//! [`tree`] once its descendants have ended too. Users hold it by a [`TaskHandle`] or a [`TaskRef`].

mod after;
mod birth;
mod cancel;
mod cancel_on_drop;
mod canceller;
mod cleanup;
pub(crate) mod context;
mod effects;
mod end;
mod errand;
mod error;
mod fallible;
mod frame;
mod handle;
mod host;
mod id;
mod lineage;
mod links;
#[cfg(test)]
mod models;
mod observed;
mod options;
mod record;
mod reference;
pub(crate) mod remote;
mod run;
mod scope;
mod shared;
mod shield;
mod slot;
mod spawn;
pub(crate) mod state;
mod timers;
mod trace;
mod tree;
mod tripwire;
mod wait;
mod waiters;
mod walk;

pub use after::{Dependency, after};
pub use cancel::{Cancel, CancelError, cancel, cancel_with};
pub use cancel_on_drop::CancelOnDrop;
pub use canceller::Canceller;
pub use cleanup::{Cleanup, on_cancel};
pub use effects::on_commit;
pub use error::{TaskError, TaskErrorKind};
pub use handle::TaskHandle;
pub use id::{ParseTaskIdError, TaskId};
pub use options::TaskOptions;
pub use reference::{AsTask, TaskRef, TaskState};
pub use shared::SharedHandle;
pub use shield::shield;
pub use spawn::{spawn_blocking, spawn_task, spawn_thread};
pub use wait::{AsEnded, as_ended, wait};

pub(crate) use birth::Birth;
pub(crate) use cancel::{Eviction, cancel_all};
pub(crate) use effects::{in_atomic_body, on_undo};
pub(crate) use errand::Errand;
pub(crate) use error::Failure;
pub(crate) use frame::{Contained, Frame, discard};
pub(crate) use host::{Extension, Host};
pub(crate) use links::Reins;
pub(crate) use observed::{Glimpse, Name};
pub(crate) use record::{Body, Lent, Outcome, Record, Task};
pub(crate) use reference::{Sealed, impl_as_task};
pub(crate) use scope::{Scope, Scoped};
pub(crate) use slot::Slot;
