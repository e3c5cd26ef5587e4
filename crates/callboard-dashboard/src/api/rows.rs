//! The objects that several routes send. Ids are strings, and times are in seconds.

use std::cmp::Reverse;
use std::time::Duration;

use callboard_core::__private::inspect::{ActorLabel, ActorView, Crash, EndedView, Node, Word};
use callboard_core::{ActorId, EndedTask, TaskId};
use serde::Serialize;
use tokio::time::Instant;

use super::text;

pub(super) fn ago(then: Instant, now: Instant) -> f64 {
    now.saturating_duration_since(then).as_secs_f64()
}

/// A sort key. A task without an age is older than the history.
pub(super) fn oldest_first(task: &Node<'_>) -> (Reverse<Duration>, TaskId) {
    (Reverse(task.age().unwrap_or(Duration::MAX)), task.id())
}

#[derive(Serialize)]
pub(super) struct ActorName {
    id: String,
    name: Option<String>,
    type_name: String,
    pool: Option<Box<Self>>,
}

impl ActorName {
    fn new(id: ActorId, name: Option<&str>, type_name: &str) -> Self {
        let (name, type_name) = (name.map(text::name), text::name(type_name));
        Self { id: id.to_string(), name, type_name, pool: None }
    }

    pub(super) fn of(actor: &ActorView) -> Self {
        let pool = actor.pool.as_ref().map(|pool| Box::new(pool.into()));
        Self { pool, ..Self::from(&actor.label()) }
    }
}

impl From<&ActorLabel> for ActorName {
    fn from(actor: &ActorLabel) -> Self {
        Self::new(actor.id, actor.name.as_deref(), actor.type_name)
    }
}

#[derive(Serialize)]
pub(super) struct TaskName {
    id: String,
    name: String,
}

impl TaskName {
    pub(super) fn new(id: TaskId, name: &str) -> Self {
        Self { id: id.to_string(), name: text::name(name) }
    }

    pub(super) fn of(task: Node<'_>) -> Self {
        Self::new(task.id(), &task.name())
    }
}

#[derive(Serialize)]
pub(super) struct TaskRow {
    id: String,
    name: String,
    state: &'static str,
    parent: Option<String>,
    actor: Option<ActorName>,
    age: Option<f64>,
    running: Option<f64>,
    wait: &'static str,
    purpose: Option<String>,
    /// The oldest of the tasks that it waits on.
    blocker: Option<TaskName>,
    blockers: usize,
    holds_up: usize,
    position: usize,
    children: usize,
    descendants: usize,
}

impl TaskRow {
    pub(super) fn new(task: Node<'_>) -> Self {
        Self {
            id: task.id().to_string(),
            name: text::name(&task.name()),
            state: task.state().word(),
            parent: task.parent().map(|parent| parent.id().to_string()),
            actor: task.actor().map(ActorName::of),
            age: task.age().map(|age| age.as_secs_f64()),
            running: task.running().map(|time| time.as_secs_f64()),
            wait: task.wait().word(),
            purpose: task.purpose().map(text::name),
            blocker: task.waits_on().next().map(TaskName::of),
            blockers: task.waits_on().len(),
            holds_up: task.holds_up(),
            position: task.position(),
            children: task.children().len(),
            descendants: task.descendants(),
        }
    }
}

#[derive(Serialize)]
pub(super) struct EndedRow {
    id: String,
    name: String,
    state: &'static str,
    parent: Option<String>,
    actor: Option<ActorName>,
    ago: f64,
    queued: f64,
    running: Option<f64>,
    error: Option<&'static str>,
    reason: Option<String>,
    cancelled_by: Option<String>,
}

impl EndedRow {
    pub(super) fn new(task: &EndedTask, now: Instant) -> Self {
        Self::of(EndedView::new(task, now), |id| id.to_string())
    }

    /// `id` writes the id of a task of the same node.
    pub(super) fn of(task: EndedView, id: impl Fn(TaskId) -> String) -> Self {
        Self {
            id: id(task.id),
            name: text::name(&task.name),
            state: task.state.word(),
            parent: task.parent.map(id),
            actor: task.actor.map(|(id, kind, name)| ActorName::new(id, name.as_deref(), &kind)),
            ago: task.ago.as_secs_f64(),
            queued: task.time_queued.as_secs_f64(),
            running: task.time_running.map(|time| time.as_secs_f64()),
            error: task.error_kind.map(Word::word),
            reason: task.reason.as_deref().map(text::message),
            cancelled_by: task.cancelled_by,
        }
    }
}

#[derive(Serialize)]
pub(super) struct CrashRow {
    actor: ActorName,
    ago: f64,
    task: Option<String>,
    message: String,
}

impl CrashRow {
    pub(super) fn new(crash: &Crash, now: Instant) -> Self {
        Self {
            actor: ActorName::new(crash.actor, crash.name.as_deref(), crash.type_name),
            ago: ago(crash.at, now),
            task: crash.task.map(|task| task.to_string()),
            message: text::message(&crash.message),
        }
    }
}
