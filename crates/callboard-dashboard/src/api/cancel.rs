//! Cancels a task, and finds out what came of that.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use callboard_core::__private::inspect::{Inspector, Word};
use callboard_core::{TaskError, TaskRef};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::text;
use crate::program::Program;
use crate::refusal::Refusal;

/// A task that has not ended this long after a cancel is said to run on.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
pub(super) struct How {
    /// It has no default, so that a misspelling cannot cancel more or less than was meant.
    recursive: bool,
    #[serde(default)]
    force: bool,
    #[serde(default = "default_reason")]
    reason: String,
    #[serde(default)]
    wait: bool,
}

fn default_reason() -> String {
    "cancelled from the dashboard".to_owned()
}

#[derive(Serialize)]
struct Outcome {
    state: &'static str,
    error: Option<&'static str>,
    reason: Option<String>,
    protection: Option<&'static str>,
    /// Its node fell silent, so it may be running there, whatever its state is here.
    unknown: bool,
    /// Whether all that the cancel was meant for has ended.
    complete: bool,
}

pub(super) async fn apply(
    program: Arc<Program>,
    task: TaskRef,
    How { recursive, force, reason, wait }: How,
) -> Result<Response, Refusal> {
    let cancel = move |program: &Program| {
        if program.change(|| Inspector::cancel(&task, recursive, force, reason)) {
            return Ok(task);
        }
        Err(Refusal::malformed(format!(
            "task {} is an actor call, which cannot be cancelled by force: \
             cancel it without force, or kill the actor",
            task.id()
        )))
    };
    let task = Arc::clone(&program).run(cancel).await?;
    if !wait {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let end = async { if recursive { task.subtree_ended().await } else { task.ended().await } };
    let complete = timeout(PATIENCE, end).await.is_ok();
    // The error may hold the last reference to a value of the program's.
    let outcome = move |program: &Program| {
        Ok(program.change(move || {
            let (state, error) = (task.state(), Inspector::fault(&task));
            Outcome {
                state: state.word(),
                error: error.as_ref().map(|error| error.kind().word()),
                unknown: error.as_ref().is_some_and(TaskError::outcome_unknown),
                reason: error.map(|error| text::message(&error.to_string())),
                protection: Inspector::protection(&task).map(Word::word),
                complete,
            }
        }))
    };
    Ok(Json(program.run(outcome).await?).into_response())
}
