//! What a recorder knows, in a form that can go to the dashboard of another node.

use std::time::Duration;

use tokio::time::Instant;

use super::Inspector;
use crate::runtime::OnRuntime;
use crate::types::{ActorId, EndedTask, TaskErrorKind, TaskId, TaskState};

/// How many ended tasks are sent.
const ENDED: usize = 1000;

/// A text is cut after this many characters, which is more than a dashboard shows.
const LONGEST: usize = 1024;

/// One node's times and history. Its fields are part of the cluster's format.
#[derive(Debug, Default)]
#[cfg_attr(feature = "wire", derive(serde::Serialize, serde::Deserialize))]
pub struct Recorded {
    /// Of the live tasks that have one.
    pub ages: Vec<(TaskId, Duration)>,
    /// The latest tasks to end, in that order.
    pub ended: Vec<EndedView>,
}

impl Recorded {
    /// Reads `system`. Like a dashboard of its own, this switches its history on.
    pub fn of(system: &impl OnRuntime) -> Self {
        let inspector = Inspector::new(system);
        inspector.keep_history();
        let ages = inspector.tree().nodes().filter_map(|it| Some((it.id(), it.age()?))).collect();
        let (ended, now) = (inspector.recent(ENDED), inspector.now());
        Self { ages, ended: ended.iter().map(|task| EndedView::new(task, now)).collect() }
    }
}

/// An [`EndedTask`] that needs no clock. Its fields are part of the cluster's format.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "wire", derive(serde::Serialize, serde::Deserialize))]
#[expect(missing_docs, reason = "the fields are `EndedTask`'s methods")]
pub struct EndedView {
    pub id: TaskId,
    pub name: String,
    pub state: TaskState,
    pub parent: Option<TaskId>,
    /// Its id, type and name.
    pub actor: Option<(ActorId, String, Option<String>)>,
    /// How long ago it ended.
    pub ago: Duration,
    pub time_queued: Duration,
    pub time_running: Option<Duration>,
    pub error_kind: Option<TaskErrorKind>,
    pub reason: Option<String>,
    pub cancelled_by: Option<String>,
}

impl EndedView {
    /// `task`, as seen at the time `now`.
    pub fn new(task: &EndedTask, now: Instant) -> Self {
        let cut = |text: &str| text.chars().take(LONGEST).collect();
        Self {
            id: task.id(),
            name: cut(task.name()),
            state: task.state(),
            parent: task.parent(),
            actor: task.callee().map(|it| (it.id, cut(it.type_name), it.name.as_deref().map(cut))),
            ago: now - task.ended_at(),
            time_queued: task.time_queued(),
            time_running: task.time_running(),
            error_kind: task.error_kind(),
            reason: task.reason().map(cut),
            cancelled_by: task.cancelled_by().map(|canceller| canceller.to_string()),
        }
    }
}
