//! A run under way.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::{fmt, mem};

use callboard_core::__private::inspect::Notice;
use callboard_core::{TaskHandle, TaskOptions, TaskRef};

use crate::data::{Part, Readings};
use crate::driver::{Driver, Wanted};
use crate::graph::Graph;
use crate::progress::Board;
use crate::schedule::Schedule;
use crate::util::lock;
use crate::{Progress, Report, StageError};

/// A pipeline's run: a task whose children are the stages, and whose grandchildren are the ranks.
///
/// Await it for the [`Report`], which it gives however the run ends. By then every rank has ended,
/// unless a cancel was forced. Like a task's handle, it cancels nothing when it is dropped.
///
/// # Cancel safety
///
/// A run that is polled by reference and loses a `select!` keeps its report.
///
/// # Panics
///
/// If it is polled again after it has given its report.
#[must_use = "only its report tells whether the run failed"]
pub struct Run {
    task: TaskHandle<()>,
    graph: Arc<Graph>,
    wanted: Wanted,
    progress: Progress,
}

impl Run {
    #[track_caller]
    pub(crate) fn start(graph: Arc<Graph>, wanted: Vec<usize>, options: &TaskOptions) -> Self {
        let (board, progress) = Board::new(&graph, Schedule::new(&graph, wanted.clone()).waiting());
        let wanted = wanted.into_iter().map(|data| (data, None)).collect();
        let wanted = Arc::new(Mutex::new(wanted));
        let task = options.spawn_cooperative({
            let (graph, wanted) = (graph.clone(), wanted.clone());
            let progress = progress.clone();
            async move {
                let _listed = Notice::post(progress);
                Driver::new(&graph, board, wanted).run(&graph).await;
            }
        });
        Self { task, graph, wanted, progress }
    }

    /// Cancels every rank, and every stage that has not started. It never waits.
    #[track_caller]
    pub fn cancel(&self) {
        callboard_core::cancel(&self.task, true);
    }

    /// The run's task, to cancel recursively from elsewhere, with a reason or by force.
    #[must_use]
    pub fn task_ref(&self) -> TaskRef {
        self.task.task_ref()
    }

    /// A way to watch the stages while they run.
    pub fn progress(&self) -> Progress {
        self.progress.clone()
    }
}

impl Future for Run {
    type Output = Report;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Report> {
        let ended = ready!(Pin::new(&mut self.task).poll(cx));
        // Taken first: whatever was complete by then comes from stages that the status shows ended.
        let wanted = mem::take(&mut *lock(&self.wanted));
        let mut status = self.progress.status();
        let cause = |stage: &str| {
            let error = ended.clone().expect_err("a driver that finishes leaves nothing open");
            StageError::of_task(stage.into(), error)
        };
        status.cut_short(cause);

        let errors: HashMap<_, _> =
            status.stages.iter().filter_map(|it| Some((&*it.name, it.error.as_ref()?))).collect();
        let mut outputs = Readings::new("among the outputs that the run was asked for");
        for (data, view) in wanted {
            let data = &self.graph.data[data];
            let producer = &self.graph.nodes[data.producers[0]].stage.name;
            let view = view.unwrap_or_else(|| {
                let own = errors.get(&**producer).map(|&error| error.clone());
                Arc::new([Part::Failed(own.unwrap_or_else(|| cause(producer)))])
            });
            outputs.insert(data.port.clone(), view, None);
        }
        Poll::Ready(Report::new(status, outputs))
    }
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run").field("task", &self.task).finish_non_exhaustive()
    }
}
