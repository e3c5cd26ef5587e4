//! An actor runtime on Tokio in which every call is a task: it has an id, a state and a parent, and
//! can be cancelled, alone or with everything that it started.
//!
//! ```
//! struct Counter {
//!     total: u64,
//! }
//!
//! #[callboard::actor]
//! impl Counter {
//!     fn add(&mut self, by: u64) -> u64 {
//!         self.total += by;
//!         self.total
//!     }
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), callboard::TaskError> {
//!     let counter = callboard::spawn(Counter { total: 0 });
//!     assert_eq!(counter.add(2).await?, 2);
//!     Ok(())
//! }
//! ```
//!
//! | To | See |
//! |---|---|
//! | Define and start an actor | [`actor`], [`spawn`], [`ActorOptions`], [`ActorRef`] |
//! | Call different actors through one type, or mock one | [`interface`] |
//! | Keep state that is not `Send` | [`spawn_local`], [`ActorOptions::spawn_on_thread`] |
//! | Start other tasks | [`spawn_task`], [`spawn_blocking`], [`after`], [`TaskOptions`] |
//! | Wait for them | [`TaskHandle`], [`TaskRef`], [`wait`] |
//! | Cancel them, or withstand a cancel | [`cancel`], [`cancel_with`], [`context`] |
//! | Survive crashes | [`ActorOptions::spawn_with`], [`Supervisor`], [`ActorRef::watch`] |
//! | Use the everyday patterns | [`Pool`], [`TaskStream`], [`Timer`], [`Topic`] |
//! | See what is running, and end it all | [`System`], [`shutdown`] |
//! | Find out why it is slow or stuck | [`System::dump`], [`System::set_history`], [`History`] |
//! | Split a job over ranks | [`collectives`], [`pipeline`] |
//! | Keep an actor for each key, or one whose state survives | [`Keyed`], and `store`, behind the feature of that name |
//! | Serve requests with axum or hyper | `tower`, behind the feature of that name |
//! | Go past one machine | `cluster`, behind the feature of that name |

#![forbid(unsafe_code)]

#[cfg(feature = "cluster")]
pub mod cluster;
#[cfg(feature = "collectives")]
pub mod collectives;
#[cfg(feature = "dashboard")]
pub mod dashboard;
#[cfg(feature = "pipeline")]
pub mod pipeline;
#[cfg(feature = "shutdown")]
pub mod shutdown;
#[cfg(feature = "store")]
pub mod store;
#[cfg(feature = "tower")]
pub mod tower;

pub mod context {
    //! What code can ask of, and do to, the task that it runs in.
    //!
    //! Outside a task, these answer `false`, `None`, or never.

    pub use callboard_core::context::*;

    #[cfg(feature = "store")]
    pub use crate::store::outbox::outbox;
}

pub use callboard_core::*;
#[doc = include_str!("actor.md")]
#[doc(inline)]
pub use callboard_macros::actor;
#[doc = include_str!("interface.md")]
#[doc(inline)]
pub use callboard_macros::interface;

#[doc(hidden)]
pub mod __private;
#[cfg(all(doctest, feature = "pipeline", feature = "shutdown"))]
mod manual;
