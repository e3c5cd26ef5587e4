//! Seeing what has run, what is running, and why it is stuck.
//!
//! The past is what the runtime's recorder has kept. The present needs no recording: a [`tree`] is
//! read from the tasks themselves. Readers take short locks and never wait for a worker.

mod chrome;
mod dump;
mod history;
mod inspector;
mod node;
mod notice;
mod tree;

pub use history::History;
pub use inspector::Inspector;
pub use node::{Node, Nodes, Wait};
pub use notice::Notice;
pub use tree::Tree;

pub(crate) use dump::Dump;
