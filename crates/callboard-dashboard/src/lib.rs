//! A live web view of Callboard's tasks and actors. Depend on `callboard` with the feature
//! `dashboard`, which re-exports this as `callboard::dashboard`.

#![forbid(unsafe_code)]

// A request comes in through `server`, or the user's own app, and passes `guard`. Then `page`
// answers with a file, or `api` with JSON from `program`, which holds `snapshot`, `samples`
// and `kept`.
mod api;
mod dashboard;
mod guard;
mod kept;
mod options;
mod page;
mod program;
mod refusal;
mod samples;
mod server;
mod snapshot;
mod stores;
mod token;

pub use dashboard::{Dashboard, Mount, start};
pub use options::DashboardOptions;

/// For `callboard`. It is no part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::stores::{Backlog, StoreProbe, StoreView, TypeView};
}
