//! Tasks, and the tree that they form. Nothing here knows about actors.
//!
//! A task is one allocation, a [`RawTask`]. It is made in [`create`], polled by a [`Run`], stopped
//! by [`cancel`], and ends in [`end`]. It leaves the [`tree`] once its descendants have ended too.
//! Users hold it by a [`TaskHandle`] or a [`TaskRef`].
//!
//! # Who may touch what
//!
//! | Part | Who |
//! |---|---|
//! | The id, and the body's [`Traits`] | Anybody. They never change. |
//! | The [`state`] word | Anybody, through its transitions. |
//! | The [`links`]: parent, children, waiters, cause and extras | Whoever holds the task's lock. |
//! | The input, in the body's [`Payload`] | Whoever starts the task, or else whoever fails it. |
//! | The future | The task's one `Run`, which is polled by one thread at a time. |
//! | The output | The `Run`, until the task has ended. Then the handle, or if that is gone, whoever is the later of the two. |
//!
//! The crate's root states the order of the locks.

mod after;
pub(crate) mod background;
pub(crate) mod cancel;
mod cancel_on_drop;
pub(crate) mod context;
pub(crate) mod create;
mod current;
mod discard;
pub(crate) mod effects;
pub(crate) mod end;
mod flatten;
mod handle;
mod hook;
pub(crate) mod limits;
mod links;
#[cfg(test)]
mod models;
mod options;
mod payload;
mod raw;
mod reference;
#[cfg(feature = "wire")]
pub(crate) mod remote;
pub(crate) mod reply;
mod run;
mod scope;
mod shared;
pub(crate) mod shield;
pub(crate) mod snapshot;
mod spawn;
mod state;
mod trace;
pub(crate) mod tree;
pub(crate) mod values;
mod wait;
pub(crate) mod waiters;
pub(crate) mod waits;

pub use after::{Dependency, after};
pub use cancel_on_drop::CancelOnDrop;
pub use flatten::Flatten;
pub use handle::TaskHandle;
pub use options::TaskOptions;
pub use reference::{AsTask, TaskRef};
pub use shared::SharedHandle;
pub use spawn::{spawn_blocking, spawn_task, spawn_thread};
pub use wait::{AsEnded, as_ended, wait};

pub(crate) use current::CurrentTask;
pub(crate) use discard::{Contained, contain, discard};
pub(crate) use hook::HookTask;
pub(crate) use payload::Payload;
pub(crate) use raw::{Body, Outcome, Queued, RawTask, Task, Traits};
pub(crate) use reference::{Sealed, impl_as_task};
pub(crate) use run::{BodyFuture, Owner, Run, Step, erase};
pub(crate) use scope::{Scope, Scoped};
pub(crate) use spawn::{Spawns, spawn_fallible};
pub(crate) use state::Eviction;
