//! Shows one task, and cancels it.

use std::iter::successors;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::Response;
use callboard_core::__private::inspect::{HoldupKind, Node, Word};
use callboard_core::{EndedTask, TaskId};
use serde::Serialize;
use tokio::time::Instant;

use super::cancel::{self, How};
use super::holdups::CulpritRow;
use super::paging::{Page, Window};
use super::rows::{EndedRow, TaskRow};
use super::{Params, Reply, Segment, Shared, parse_id};
use crate::program::Program;
use crate::refusal::Refusal;

pub(super) const RELATIVES: Window = Window::first(20);

/// A task that has ended above live ones has both.
#[derive(Serialize)]
pub(super) struct Detail {
    live: Option<Live>,
    ended: Option<EndedRow>,
}

#[derive(Serialize)]
struct Live {
    #[serde(flatten)]
    task: TaskRow,
    deadline_in: Option<f64>,
    shielded: bool,
    cancelled: bool,
    protection: Option<&'static str>,
    in_circle: bool,
    holdup: Option<CulpritRow>,
    ancestors: Page<TaskRow>,
    waits_on: Page<TaskRow>,
    held_up_by: Option<TaskRow>,
}

impl Live {
    fn new(task: Node<'_>, now: Instant) -> Self {
        let ancestors: Vec<_> = successors(task.parent(), |task| task.parent()).collect();
        let holdup = CulpritRow::of(task);
        let end =
            task.held_up_by().filter(|it| matches!(it.kind(), HoldupKind::Task | HoldupKind::Wait));
        Self {
            task: TaskRow::new(task),
            deadline_in: task.deadline().map(|at| at.saturating_duration_since(now).as_secs_f64()),
            shielded: task.is_shielded(),
            cancelled: task.was_cancelled(),
            protection: task.protection().map(Word::word),
            in_circle: holdup.is_some() && task.is_in_circle(),
            holdup,
            ancestors: RELATIVES.of(ancestors, TaskRow::new),
            waits_on: RELATIVES.of(task.waits_on(), TaskRow::new),
            held_up_by: end.filter(|_| task.waits_on().len() > 0).map(|it| TaskRow::new(it.task())),
        }
    }
}

/// A task may have left the history, and still be in a copy that somebody is looking at.
fn find_ended(program: &Program, id: TaskId) -> Option<EndedTask> {
    program.inspector.find_ended(id).or_else(|| {
        let copies = program.histories.all();
        copies.iter().flat_map(|copy| copy.1.tasks()).find(|task| task.id() == id).cloned()
    })
}

pub(super) async fn show(State(program): Shared, id: Segment) -> Reply<Detail> {
    let id = parse_id(&id?)?;
    let detail = program.run(move |program| {
        let (tree, now) = (program.snapshots.get(&program.inspector), program.inspector.now());
        let live = tree.get(id).map(|task| Live::new(task, now));
        let ended = find_ended(program, id).map(|task| EndedRow::new(&task, now));
        if live.is_none() && ended.is_none() {
            return Err(Refusal::not_found(format!(
                "task {id} is neither live nor in the history"
            )));
        }
        Ok(Detail { live, ended })
    });
    detail.await.map(Json)
}

pub(super) async fn cancel(
    State(program): Shared,
    id: Segment,
    how: Params<How>,
) -> Result<Response, Refusal> {
    let (id, how) = (parse_id(&id?)?, how?.0);
    let task = Arc::clone(&program).run(move |program| {
        let find = || program.snapshots.get(&program.inspector).get(id).and_then(Node::task_ref);
        // It may be newer than a snapshot that is being shared.
        let find_anew = || {
            program.snapshots.expire();
            find()
        };
        find()
            .or_else(find_anew)
            .ok_or_else(|| Refusal::not_found(format!("no live task has the id {id}")))
    });
    cancel::apply(program, task.await?, how).await
}
