//! Lists ended tasks, and exports them as a trace.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use callboard_core::{TaskId, TaskState};
use serde::{Deserialize, Serialize};

use super::paging::{Page, Window};
use super::rows::{EndedRow, ago};
use super::text::{self, Search};
use super::{Params, Reply, Shared};
use crate::program::Program;
use crate::refusal::Refusal;

const ENDED: [TaskState; 3] = [TaskState::Finished, TaskState::Failed, TaskState::Cancelled];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Asked {
    search: Search,
    state: Option<String>,
    listing: Option<String>,
}

pub(super) struct Filter {
    search: Search,
    id: Option<TaskId>,
    state: Option<TaskState>,
}

impl Asked {
    /// Also gives the [listing](crate::kept) that it asks for.
    pub(super) fn parse(self) -> Result<(Filter, Option<String>), Refusal> {
        let Self { search, state, listing } = self;
        let state = state.map(|state| text::choose(&state, &ENDED)).transpose()?;
        Ok((Filter { id: search.id(), search, state }, listing))
    }
}

impl Filter {
    pub(super) fn admits(
        &self,
        id: TaskId,
        state: TaskState,
        name: &str,
        actor: Option<&str>,
    ) -> bool {
        self.state.is_none_or(|wanted| wanted == state)
            && (self.id == Some(id)
                || self.search.finds(name)
                || actor.is_some_and(|name| self.search.finds(name)))
    }
}

#[derive(Serialize)]
pub(super) struct Listed<T> {
    #[serde(flatten)]
    pub(super) page: Page<T>,
    pub(super) listing: Option<String>,
    /// How long ago the listing was made.
    pub(super) age: f64,
}

pub(super) async fn list(
    State(program): Shared,
    asked: Params<Asked>,
    window: Params<Window>,
) -> Reply<Listed<EndedRow>> {
    let ((filter, listing), window) = (asked?.0.parse()?, window?.0);
    let copy =
        |program: &Program| Ok(Arc::new((program.inspector.now(), program.system.history())));
    let (listing, copy) =
        program.histories.get(listing.as_deref(), Arc::clone(&program).run(copy)).await?;
    let page = program.run(move |program| {
        let ((made, history), now) = (&*copy, program.inspector.now());
        let found: Vec<_> = (history.tasks().iter().rev())
            .filter(|it| filter.admits(it.id(), it.state(), it.name(), it.actor_name()))
            .collect();
        let page = window.of(found, |task| EndedRow::new(task, now));
        Ok(Listed { page, listing, age: ago(*made, now) })
    });
    page.await.map(Json)
}

pub(super) async fn trace(State(program): Shared) -> Result<impl IntoResponse, Refusal> {
    let trace = program.run(|program| {
        let mut trace = Vec::new();
        let written = program.system.history().write_chrome_trace(&mut trace);
        written
            .map(|()| trace)
            .map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    });
    let headers = [
        (CONTENT_TYPE, "application/json"),
        (CONTENT_DISPOSITION, "attachment; filename=\"callboard-trace.json\""),
    ];
    Ok((headers, trace.await?))
}
