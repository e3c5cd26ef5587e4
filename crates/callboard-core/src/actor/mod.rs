//! Actors: state that is reached only through calls, each of which is a task.
//!
//! A [`call`] waits in the [`queue`] of a [`mailbox`] until one of the [`slots`] is free. It then gets
//! a [`turn`]: the slot, and the loan of the state. Its caller may poll that once, and a [`driver`]
//! does the rest. The [`lifecycle`] builds and retires each state, as the actor's [`life`] dictates.

mod backoff;
mod call;
pub(crate) mod control;
mod directory;
mod driver;
mod life;
mod lifecycle;
mod limit;
mod mailbox;
#[cfg(test)]
mod models;
mod options;
mod pool;
mod queue;
mod reference;
#[cfg(feature = "wire")]
pub(crate) mod remote;
mod reserve;
mod resources;
mod run_queue;
mod slots;
mod spawn;
mod supervised;
mod turn;
pub(crate) mod view;
pub(crate) mod waits;
pub(crate) mod winding;

use std::fmt::Debug;
use std::hash::Hash;
use std::ops::Deref;

pub use call::{Begun, Lent, call, call_retry};
pub use control::RestartError;
pub use directory::{LookupError, get_actor};
pub use options::{ActorOptions, SpawnError};
pub use pool::Pool;
pub use reference::{ActorRef, WeakRef, myself};
pub use reserve::Permit;
pub use spawn::spawn;
pub use turn::Loan;

pub(crate) use directory::Directory;
pub(crate) use life::Stop;
pub(crate) use limit::{Limit, Recent};
pub(crate) use mailbox::Mailbox;
pub(crate) use supervised::{Age, Event, Supervised};

use crate::types::{Spec, State};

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
