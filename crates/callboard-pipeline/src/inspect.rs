//! The runs that are under way, as the dashboard sees them.

use std::cmp::Reverse;
use std::time::Duration;

use callboard_core::__private::inspect::Inspector;
use callboard_core::TaskId;

use crate::{Progress, StageReport};

/// A run at one moment.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunView {
    /// The task at its root.
    pub task: TaskId,
    /// That task's name.
    pub name: String,
    /// How long ago it was started.
    pub elapsed: Duration,
    /// The stages that it needs, in registration order, each with its task once that has started.
    pub stages: Vec<(StageReport, Option<TaskId>)>,
}

/// The runs whose task has started and not ended, oldest first.
pub fn running(inspector: &Inspector) -> Vec<RunView> {
    let now = inspector.now();
    let runs = inspector.notices::<Progress>().into_iter().map(|(task, progress)| {
        let status = progress.status_at(now);
        let elapsed = now - status.began;
        let stages = status.stages.into_iter().zip(status.tasks).collect();
        RunView { task: task.id, name: task.name, elapsed, stages }
    });
    let mut runs: Vec<_> = runs.collect();
    runs.sort_by_key(|run| Reverse(run.elapsed));
    runs
}
