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
mod home;
pub(crate) mod interface;
pub(crate) mod keyed;
mod life;
mod lifecycle;
mod limit;
mod local;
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
mod traits;
mod turn;
pub(crate) mod view;
pub(crate) mod waits;
pub(crate) mod winding;

pub use call::{Begun, Lent, call, call_retry};
pub use control::RestartError;
pub use directory::{LookupError, get_actor};
pub use keyed::Keyed;
pub use local::{Bound, spawn_local};
pub use options::{ActorOptions, SpawnError};
pub use pool::Pool;
pub use reference::{ActorRef, WeakRef, myself};
pub use reserve::Permit;
pub use spawn::spawn;
pub use traits::{Actor, Callee, LocalActor};
pub use turn::Loan;

pub(crate) use directory::Directory;
pub(crate) use home::Venue;
pub(crate) use life::Stop;
pub(crate) use lifecycle::Factory;
pub(crate) use limit::{Limit, Recent};
pub(crate) use local::bind;
pub(crate) use mailbox::Mailbox;
pub(crate) use spawn::erase;
pub(crate) use supervised::{Age, Event, Supervised};
