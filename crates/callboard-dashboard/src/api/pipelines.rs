//! Lists the pipelines that are running, with their stages.

use std::cell::LazyCell;

use axum::Json;
use axum::extract::State;
use callboard_core::__private::inspect::Tree;
use callboard_core::TaskId;
use callboard_pipeline::__private::{RunView, running};
use callboard_pipeline::{StageReport, StageState};
use serde::Serialize;

use super::holdups::CulpritRow;
use super::paging::{Page, Window};
use super::{Params, Reply, Shared, text};

const MAX_STAGES: usize = 100;

#[derive(Serialize)]
pub(super) struct RunRow {
    id: String,
    name: String,
    elapsed: f64,
    stages: Page<StageRow>,
}

#[derive(Serialize)]
struct StageRow {
    name: String,
    state: String,
    ranks: usize,
    ranks_finished: usize,
    started: Option<f64>,
    elapsed: f64,
    error: Option<String>,
    task: Option<String>,
    holdup: Option<CulpritRow>,
}

pub(super) async fn list(State(program): Shared, window: Params<Window>) -> Reply<Page<RunRow>> {
    let window = window?.0;
    let page = program.run(move |program| {
        let tree = LazyCell::new(|| program.snapshots.get(&program.inspector));
        Ok(window.of(running(&program.inspector), |run| run_row(run, &tree)))
    });
    page.await.map(Json)
}

fn run_row(RunView { task, name, elapsed, mut stages, .. }: RunView, tree: &Tree) -> RunRow {
    if stages.len() > MAX_STAGES {
        // Not all fit, so those that have failed go first, and then those that are under way.
        stages.sort_by_key(|(it, _)| {
            (it.state != StageState::Failed, it.state != StageState::Running)
        });
    }
    RunRow {
        id: task.to_string(),
        name: text::name(&name),
        elapsed: elapsed.as_secs_f64(),
        stages: Window::first(MAX_STAGES).of(&stages, |(it, task)| stage_row(it, *task, tree)),
    }
}

fn stage_row(stage: &StageReport, task: Option<TaskId>, tree: &Tree) -> StageRow {
    StageRow {
        name: text::name(&stage.name),
        state: stage.state.to_string(),
        ranks: stage.ranks,
        ranks_finished: stage.ranks_finished,
        started: stage.started.map(|time| time.as_secs_f64()),
        elapsed: stage.elapsed.as_secs_f64(),
        error: stage.error.as_ref().map(|error| text::message(&error.to_string())),
        task: task.map(|task| task.to_string()),
        holdup: task.and_then(|task| CulpritRow::of(tree.get(task)?)),
    }
}
