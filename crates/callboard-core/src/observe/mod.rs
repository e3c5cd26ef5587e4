//! Seeing what has run, what is running, and why it is stuck.
//!
//! The past is written by the [`recorder`], once it is switched on: each task gets a [`stamp`],
//! which at its end goes into a [`log`] and to the [`meter`]. The present needs no recording: a
//! [`tree`] is read from the tasks themselves. Readers take short locks and never wait for a worker.

mod chrome;
mod dump;
mod ended;
mod history;
mod incidents;
mod inspector;
mod log;
#[cfg_attr(not(feature = "metrics"), path = "no_meter.rs")]
mod meter;
mod node;
mod notice;
mod recorder;
mod stamp;
mod text;
mod totals;
mod tree;
mod unseen;

pub use ended::EndedTask;
pub use history::History;
pub use incidents::{Crash, Deadlock};
pub use inspector::{ActorView, Inspector};
pub use node::{Node, Nodes, Wait};
pub use notice::Notice;
pub use totals::Totals;
pub use tree::Tree;

pub(crate) use dump::Dump;
pub(crate) use ended::Callee;
pub(crate) use recorder::Recorder;
pub(crate) use stamp::{Ending, Stamp};
pub(crate) use text::OneLine;
pub(crate) use unseen::Unseen;
