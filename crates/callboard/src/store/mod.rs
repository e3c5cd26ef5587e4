//! Actors by key, with state that survives. The manual's page on stored actors has the rules.
//!
//! ```
//! use callboard::store::Store;
//! use callboard::{TaskOptions, context};
//!
//! #[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
//! struct Account { balance: u64 }
//!
//! #[callboard::actor(stored)]
//! impl Account {
//!     fn deposit(&mut self, amount: u64) -> u64 { self.balance += amount; self.balance }
//!
//!     fn pay(&mut self, to: &str, amount: u64) -> Result<(), String> {
//!         self.balance = self.balance.checked_sub(amount).ok_or("too little")?;
//!         context::outbox::<Account>(to).deposit(amount); // Sent if and only if this call commits.
//!         Ok(())
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let store = Store::in_memory().await; // Or `Store::open("bank.db").await?`.
//! let alice = store.actors::<Account>()?.get("alice");
//! let once = alice.with(TaskOptions::new().idempotency_key("req-7"));
//! assert_eq!((once.deposit(5).await?, once.deposit(5).await?), (5, 5));
//! alice.pay("bob", 2).await??;
//! # Ok(()) }
//! ```

// How a call is committed:
//
// 1. `kind` loads a key's state, with a `cell` that knows the version that was read.
// 2. `call` wraps the method, and puts the new state, the reply and the `outbox` in one transaction.
// 3. The `committer` writes a batch of those to the `backend`, and then sends their replies.
// 4. `post` delivers each letter by a call, whose own transaction deletes it.

pub mod backend;
pub(crate) mod call;
mod cell;
mod committer;
pub(crate) mod endpoint;
mod error;
mod fingerprint;
mod format;
mod handle;
mod kind;
mod letters;
mod options;
pub(crate) mod outbox;
mod ownership;
mod post;
#[cfg(feature = "dashboard")]
mod probe;
#[cfg(feature = "cluster")]
mod shards;
mod shared;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use endpoint::{OldState, StoredActor};
pub use error::{StoreError, StoreErrorKind};
pub use handle::Store;
pub use letters::DeadLetter;
pub use options::StoredOptions;
pub use outbox::Outbox;

type BoxError = Box<dyn std::error::Error + Send + Sync>;
type Result<T, E = StoreError> = std::result::Result<T, E>;

/// None of the user's code runs under these locks, so a poisoned one guards nothing torn.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
