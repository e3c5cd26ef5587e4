//! What everything on one Tokio runtime shares.

pub(crate) mod budget;
pub(crate) mod choices;
mod context;
pub(crate) mod recorder;
#[cfg(feature = "sim")]
pub(crate) mod sim;
mod speed;
mod workers;

pub(crate) use context::{OnRuntime, Registry, RuntimeContext};
pub(crate) use speed::Speed;
pub(crate) use workers::{Worker, spawn_local};
pub use workers::{run_blocking, steered};
