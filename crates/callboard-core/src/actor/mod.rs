//! Actors: state that is reached only through calls, each of which is a task.
//!
//! A [`call`] waits in the [`queue`] of a [`mailbox`] until it is given a [`turn`]: a slot, and the
//! loan of the state. A [`worker`] runs the turn, or else the caller does. One worker is the
//! [`resident`], which also builds and retires the state as the actor's [`life`] dictates.

mod backoff;
mod batch;
mod call;
mod control;
mod crew;
mod deadlock;
mod directory;
mod dispatcher;
mod exit;
mod gear;
mod life;
mod limit;
mod line;
mod mailbox;
#[cfg(test)]
mod models;
mod options;
mod pool;
mod queue;
mod reference;
mod relay;
pub(crate) mod remote;
mod reserve;
mod resident;
mod resources;
mod roster;
mod spawn;
mod spec;
mod supervised;
mod survey;
mod turn;
mod wanted;
mod watchdog;
mod worker;

use std::fmt::Debug;
use std::hash::Hash;
use std::ops::Deref;

pub use call::{Output, Started, call, call_plain, call_retry};
pub use control::RestartError;
pub use directory::{LookupError, get_actor};
pub use exit::{Cause, ExitReason};
pub use life::ActorState;
pub use options::{ActorOptions, SpawnError};
pub use pool::Pool;
pub use reference::{ActorId, ActorRef, ParseActorIdError, WeakRef, myself};
pub use reserve::Permit;
pub use spawn::spawn;
pub use spec::{Access, Hook, HookResult, InspectErr, Kind, Lane, Method, Spec, State, hook};

pub(crate) use directory::Directory;
pub(crate) use life::Stop;
pub(crate) use limit::{Limit, Recent};
pub(crate) use mailbox::Mailbox;
pub(crate) use supervised::{Age, Event, Supervised};
pub(crate) use survey::Place;

/// A type whose `impl` block is marked `#[callboard::actor]`. Only that macro implements it.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not an actor",
    note = "put `#[callboard::actor]` on one `impl` block of `{Self}`"
)]
pub trait Actor: Send + Sized + 'static {
    /// The reference that the macro generates, with a method for each of the actor's.
    type Ref: Clone
        + Debug
        + Eq
        + Hash
        + Deref<Target = ActorRef<Self>>
        + From<ActorRef<Self>>
        + Send
        + Sync
        + 'static;

    #[doc(hidden)]
    const __SPEC: &'static Spec;

    #[doc(hidden)]
    fn __into_state(self) -> State;
}
