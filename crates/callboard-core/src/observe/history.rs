//! A copy of the history.

use std::io::{self, BufWriter, Write};

use super::chrome;
use crate::types::EndedTask;

/// The tasks that had ended lately at one moment, from [`System::history`](crate::System::history).
#[derive(Clone, Debug)]
pub struct History(Vec<EndedTask>);

impl History {
    pub(crate) fn new(tasks: Vec<EndedTask>) -> Self {
        Self(tasks)
    }

    /// The tasks, in the order that they ended.
    pub fn tasks(&self) -> &[EndedTask] {
        &self.0
    }

    /// Writes a timeline in Chrome's trace-event format, which [Perfetto](https://ui.perfetto.dev)
    /// opens. It buffers and flushes by itself.
    ///
    /// Each actor has a track, with as many rows as its calls overlapped, and the other tasks share
    /// one. A task is a slice for as long as it ran, or a mark if it never started. An arrow leads
    /// to it from where its parent submitted it, if both are in the history and ran.
    ///
    /// ```no_run
    /// # #[tokio::main] async fn main() -> std::io::Result<()> {
    /// let history = callboard::System::current().history();
    /// history.write_chrome_trace(std::fs::File::create("trace.json")?)?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// If `out` fails.
    pub fn write_chrome_trace(&self, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        chrome::write(&self.0, &mut out)?;
        out.flush()
    }
}
