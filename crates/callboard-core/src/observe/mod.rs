//! Seeing what has run, what is running, and why it is stuck.
//!
//! The past is what the runtime's recorder has kept. The present needs no recording: a [`tree`] is
//! read from the tasks themselves. Readers take short locks and never wait for a worker.

mod chrome;
mod dump;
mod history;
mod inspector;
mod notice;
mod recorded;
mod tree;
mod words;

pub use history::History;
pub use inspector::Inspector;
pub use notice::Notice;
pub use recorded::{EndedView, Recorded};
pub use tree::{Holdup, HoldupKind, Node, Nodes, Tree, Wait};
pub use words::Word;

pub(crate) use dump::Dump;
