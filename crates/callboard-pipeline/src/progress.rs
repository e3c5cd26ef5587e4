//! How far each stage of a run has got.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use callboard_core::{TaskId, context};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::StageError;
use crate::graph::Graph;

/// Where a stage is in a run.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum StageState {
    /// It has not started.
    Waiting,
    /// It has started, and some rank has yet to end.
    Running,
    /// Every rank returned a value.
    Finished,
    /// A rank returned an error or panicked.
    Failed,
    /// It never started, because a stage that it requires failed.
    Skipped,
    /// It, or a stage that it requires, was ended by a cancel or a deadline.
    Cancelled,
}

impl fmt::Display for StageState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::Cancelled => "cancelled",
        })
    }
}

/// One stage of a run, at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StageReport {
    /// Its name.
    pub name: String,
    /// How far it has got, or its outcome.
    pub state: StageState,
    /// How many ranks it has.
    pub ranks: usize,
    /// How many of them have returned a value, up to the stage's first failure.
    pub ranks_finished: usize,
    /// How long after the run it started, if it has.
    pub started: Option<Duration>,
    /// How long it ran, or has been running.
    pub elapsed: Duration,
    /// Why it did not finish, or will not, since a rank has failed while others run on. For want of
    /// an input, this is the error of the stage at fault.
    pub error: Option<StageError>,
}

impl StageReport {
    fn has_ended(&self) -> bool {
        !matches!(self.state, StageState::Waiting | StageState::Running)
    }

    /// Brings the time of a running stage up to `now`, which counts from the start of the run.
    fn advance(&mut self, now: Duration) {
        if let (StageState::Running, Some(started)) = (self.state, self.started) {
            self.elapsed = now.saturating_sub(started);
        }
    }
}

/// Watches a [`Run`](crate::Run). It can be cloned, and keeps none of the run's data alive.
#[derive(Clone, Debug)]
pub struct Progress {
    status: watch::Receiver<Status>,
}

impl Progress {
    /// The stages that the run needs, in registration order, as they are now.
    pub fn stages(&self) -> Vec<StageReport> {
        self.status().stages
    }

    /// Waits until a stage has started, failed or ended, or a rank has finished, since this last
    /// returned. Several changes may come as one. It returns `false` once the run has ended and
    /// there is no change left to tell of.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses no change.
    pub async fn changed(&mut self) -> bool {
        self.status.changed().await.is_ok()
    }

    pub(crate) fn status(&self) -> Status {
        self.status_at(Instant::now())
    }

    pub(crate) fn status_at(&self, now: Instant) -> Status {
        let mut status = self.status.borrow().clone();
        let now = now - status.began;
        status.stages.iter_mut().for_each(|stage| stage.advance(now));
        status
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Status {
    pub(crate) began: Instant,
    pub(crate) stages: Vec<StageReport>,
    /// For each of the stages, its task, once that has started.
    pub(crate) tasks: Vec<Option<TaskId>>,
    /// When the latest stage to end did so.
    pub(crate) elapsed: Duration,
    /// The row that was the first to have an error.
    first_error: Option<usize>,
}

impl Status {
    pub(crate) fn first_error(&self) -> Option<&StageError> {
        self.stages[self.first_error?].error.as_ref()
    }

    fn set_error(&mut self, row: usize, error: StageError) {
        self.first_error.get_or_insert(row);
        // A cancel that follows a failure does not replace it.
        let known = &mut self.stages[row].error;
        if known.is_none() || !error.is_cancelled() {
            *known = Some(error);
        }
    }

    fn end(&mut self, row: usize, error: Option<StageError>) {
        if let Some(error) = error {
            self.set_error(row, error);
        }
        self.elapsed = self.began.elapsed();
        let stage = &mut self.stages[row];
        stage.advance(self.elapsed);
        stage.state = match &stage.error {
            None => StageState::Finished,
            Some(error) if error.is_cancelled() => StageState::Cancelled,
            Some(error) if error.stage() == stage.name => StageState::Failed,
            Some(_) => StageState::Skipped,
        };
    }

    /// Gives a cause to each stage that the driver left without an outcome.
    pub(crate) fn cut_short(&mut self, cause: impl Fn(&str) -> StageError) {
        for row in 0..self.stages.len() {
            let stage = &self.stages[row];
            if !stage.has_ended() || stage.state != StageState::Finished && stage.error.is_none() {
                self.end(row, Some(cause(&stage.name)));
            }
        }
    }
}

/// The writing end of [`Progress`]. Its methods take a stage's place in the graph.
pub(crate) struct Board {
    status: watch::Sender<Status>,
    /// The place in [`Status::stages`] of each stage that the run needs.
    rows: Vec<usize>,
}

impl Board {
    pub(crate) fn new(graph: &Graph, needed: impl Iterator<Item = usize>) -> (Arc<Self>, Progress) {
        let (mut stages, mut rows) = (Vec::new(), vec![usize::MAX; graph.nodes.len()]);
        for index in needed {
            let stage = &graph.nodes[index].stage;
            rows[index] = stages.len();
            stages.push(StageReport {
                name: stage.name.to_string(),
                state: StageState::Waiting,
                ranks: stage.ranks,
                ranks_finished: 0,
                started: None,
                elapsed: Duration::ZERO,
                error: None,
            });
        }
        let (began, tasks) = (Instant::now(), vec![None; stages.len()]);
        let (status, receiver) = watch::channel(Status {
            began,
            stages,
            tasks,
            elapsed: Duration::ZERO,
            first_error: None,
        });
        (Arc::new(Self { status, rows }), Progress { status: receiver })
    }

    /// The stage's own task calls it.
    pub(crate) fn started(&self, stage: usize) {
        let task = context::current().map(|task| task.id());
        self.status.send_modify(|status| {
            status.tasks[self.rows[stage]] = task;
            let stage = &mut status.stages[self.rows[stage]];
            stage.state = StageState::Running;
            stage.started = Some(status.began.elapsed());
        });
    }

    pub(crate) fn rank_finished(&self, stage: usize) {
        self.status.send_modify(|status| status.stages[self.rows[stage]].ranks_finished += 1);
    }

    pub(crate) fn failing(&self, stage: usize, error: StageError) {
        self.status.send_modify(|status| status.set_error(self.rows[stage], error));
    }

    pub(crate) fn ended(&self, stage: usize, error: Option<StageError>) {
        self.status.send_modify(|status| status.end(self.rows[stage], error));
    }
}

impl Drop for Board {
    /// A run that never started, or was ended by force, must not look as if it were under way.
    fn drop(&mut self) {
        self.status.send_if_modified(|status| {
            let now = status.began.elapsed();
            let mut modified = false;
            for stage in status.stages.iter_mut().filter(|stage| !stage.has_ended()) {
                stage.advance(now);
                stage.state =
                    if stage.error.is_some() { StageState::Failed } else { StageState::Cancelled };
                modified = true;
            }
            modified
        });
    }
}
