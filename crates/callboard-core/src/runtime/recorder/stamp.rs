//! What a task carries while it is recorded.

use std::sync::Arc;

use tokio::time::Instant;

use super::log::Log;
use super::meter::{Meter, Outcome, Waited};
use crate::types::{ActorLabel, EndedTask, Failure, Name, TaskId, Times};

/// It is used under its task's lock. An exporter is the user's code, so what is meant for one is
/// handed back, to be reported once the lock is let go.
pub(crate) struct Stamp {
    submitted: Instant,
    started: Option<Instant>,
    /// As at birth: the tree forgets a parent that has ended.
    parent: Option<TaskId>,
    log: Option<Arc<Log>>,
    meter: Option<Meter>,
}

impl Stamp {
    pub(super) fn new(parent: Option<TaskId>, log: Option<Arc<Log>>, meter: Option<Meter>) -> Self {
        Self { submitted: Instant::now(), started: None, parent, log, meter }
    }

    /// When the task was submitted, and when it started.
    pub(crate) fn times(&self) -> (Instant, Option<Instant>) {
        (self.submitted, self.started)
    }

    pub(crate) fn start(&mut self) -> Option<Waited> {
        let now = *self.started.insert(Instant::now());
        self.meter.as_mut()?.started(now - self.submitted)
    }

    /// Puts a task that has ended into the history.
    pub(crate) fn file(
        self,
        task: (TaskId, Name),
        callee: Option<ActorLabel>,
        ran: bool,
        failure: Option<&Failure>,
    ) -> Option<Outcome> {
        let Self { submitted, started, parent, log, meter } = self;
        let times = Times { submitted, started: started.filter(|_| ran), ended: Instant::now() };
        if let Some(log) = log {
            log.add(EndedTask::new(task, parent, callee, times, failure));
        }
        let running = times.started.map(|started| times.ended - started);
        meter.map(|meter| meter.ended(failure.map(Failure::kind), running))
    }
}
