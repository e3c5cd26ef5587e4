//! Lists the pipelines that are running, with their stages.

use axum::Json;
use axum::extract::State;
use callboard_pipeline::__private::{RunView, running};
use callboard_pipeline::{StageReport, StageState};
use serde::Serialize;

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
}

pub(super) async fn list(State(program): Shared, window: Params<Window>) -> Reply<Page<RunRow>> {
    let window = window?.0;
    let page = program.run(move |program| Ok(window.of(running(&program.inspector), run_row)));
    page.await.map(Json)
}

fn run_row(RunView { task, name, elapsed, mut stages, .. }: RunView) -> RunRow {
    if stages.len() > MAX_STAGES {
        // Not all fit, so those that have failed go first, and then those that are under way.
        stages.sort_by_key(|it| (it.state != StageState::Failed, it.state != StageState::Running));
    }
    RunRow {
        id: task.to_string(),
        name: text::name(&name),
        elapsed: elapsed.as_secs_f64(),
        stages: Window::first(MAX_STAGES).of(&stages, stage_row),
    }
}

fn stage_row(stage: &StageReport) -> StageRow {
    StageRow {
        name: text::name(&stage.name),
        state: text::variant(stage.state),
        ranks: stage.ranks,
        ranks_finished: stage.ranks_finished,
        started: stage.started.map(|time| time.as_secs_f64()),
        elapsed: stage.elapsed.as_secs_f64(),
        error: stage.error.as_ref().map(|error| text::message(&error.to_string())),
    }
}
