//! What everything on one Tokio runtime shares.

pub(crate) mod budget;
pub(crate) mod choices;
mod context;
pub(crate) mod recorder;
mod speed;

pub(crate) use context::{OnRuntime, Registry, RuntimeContext};
pub(crate) use speed::Speed;
