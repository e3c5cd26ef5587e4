//! Runs a scenario in many orders, or with a cancel at each of its awaits, and replays what fails.
//! It is behind the feature `sim`, which belongs in `[dev-dependencies]`.
//!
//! | To | Use |
//! |---|---|
//! | Make a scenario a test | [`#[sim::test]`](macro@test) |
//! | Try many orders of events | [`explore`] |
//! | Try a cancel at every await | [`sweep`], [`interrupt()`] |
//! | Try deadlines, crashes and the loss of the process | [`Simulation`], [`Interruption`], [`durable`] |
//! | Make a mock fail by chance | [`fault`], [`random`] |
//! | Trouble a cluster or a store | `network`, `disturb` and `store`, with the features `cluster` and `store` |
//! | Act on what is found | [`Failure`], [`replay`], [`note`] |
//!
//! The code under test is the code that ships, on a stock Tokio runtime with a paused clock. The
//! simulator steers Callboard's tasks. It does not control sockets, your own threads, the system clock,
//! the order of a `HashMap`, tasks from `tokio::spawn`, or the random choices in Tokio's `select!` and
//! `watch`. It runs some seeds twice, and reports a scenario that does not repeat itself.

#[cfg(feature = "cluster")]
mod network;
#[cfg(feature = "store")]
mod store;

#[cfg(feature = "cluster")]
pub use self::network::{disturb, network};
#[cfg(feature = "store")]
pub use self::store::store;
pub use callboard_core::sim::*;
/// Makes an `async fn` a test that [explores](explore) it, and if it [marks](interrupt()) a task,
/// [sweeps](sweep) it too.
///
/// Each argument sets what the method of that name on [`Simulation`] does. The variants of
/// [`Interruption`] need no path there.
///
/// ```
/// use callboard::sim;
///
/// #[sim::test(seeds = 0..100, by = [Cancel, Deadline])]
/// async fn a_task_gives_its_value_or_is_cancelled() {
///     let task = callboard::spawn_task(async { 7 });
///     sim::interrupt(&task);
///     assert!(task.await.map_or_else(|error| error.is_cancelled(), |value| value == 7));
/// }
/// ```
#[doc(inline)]
pub use callboard_macros::sim_test as test;
