//! What a run came to.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::data::Readings;
use crate::progress::Status;
use crate::{DataError, Key, StageError, StageReport};

/// The outputs that a run was asked for, and how each stage ended. It prints as a table.
#[must_use = "the run may have failed"]
pub struct Report {
    status: Status,
    outputs: Readings,
}

impl Report {
    pub(crate) fn new(status: Status, outputs: Readings) -> Self {
        Self { status, outputs }
    }

    /// Whether every stage finished, those behind optional inputs included.
    ///
    /// # Errors
    ///
    /// The error of the first stage to fail or be cancelled. Outputs that do not require that
    /// stage can still be read.
    pub fn result(&self) -> Result<(), StageError> {
        self.status.first_error().cloned().map_or(Ok(()), Err)
    }

    /// The one value of an output.
    ///
    /// # Errors
    ///
    /// As for [`get_all`](Self::get_all), and if there are several values.
    pub fn get<T: Send + Sync + 'static>(&self, key: &Key<T>) -> Result<Arc<T>, DataError> {
        self.outputs.get(key)
    }

    /// Every value of an output: its producers' in registration order, each one's in rank order.
    ///
    /// # Errors
    ///
    /// If it was not asked for or has been taken, or a producer did not finish or put nothing out.
    pub fn get_all<T: Send + Sync + 'static>(
        &self,
        key: &Key<T>,
    ) -> Result<Vec<Arc<T>>, DataError> {
        self.outputs.get_all(key)
    }

    /// Takes the one value of an output. It is cloned only if something else still holds it.
    ///
    /// # Errors
    ///
    /// As for [`get`](Self::get).
    pub fn take<T: Clone + Send + Sync + 'static>(&mut self, key: &Key<T>) -> Result<T, DataError> {
        self.outputs.take(key)
    }

    /// The stages that the run needed, in registration order.
    pub fn stages(&self) -> &[StageReport] {
        &self.status.stages
    }

    /// The stage called `name`, if the run needed it. This searches [`stages`](Self::stages).
    pub fn stage(&self, name: &str) -> Option<&StageReport> {
        self.stages().iter().find(|stage| stage.name == name)
    }

    /// The time from the start of the run to the end of its last stage.
    pub fn elapsed(&self) -> Duration {
        self.status.elapsed
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// One long name should not push every row off the screen.
        const WIDEST: usize = 40;

        let shown = |stage: &StageReport| one_line(&stage.name);
        let widths = self.stages().iter().map(|stage| shown(stage).chars().count());
        let width = widths.max().unwrap_or(0).clamp("stage".len(), WIDEST);
        write!(f, "{:width$}  outcome    ranks       time", "stage")?;
        for stage in self.stages() {
            let StageReport { state, ranks, elapsed, .. } = stage;
            let time = stage.started.map_or("-".to_owned(), |_| format!("{elapsed:.1?}"));
            write!(f, "\n{:width$}  {state:9}  {ranks:5}  {time:>9}", shown(stage))?;
            if let Some(error) = &stage.error {
                write!(f, "  {}", one_line(&error.to_string()))?;
            }
        }
        Ok(())
    }
}

fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Report")
            .field("stages", &self.stages())
            .field("elapsed", &self.elapsed())
            .finish_non_exhaustive()
    }
}
