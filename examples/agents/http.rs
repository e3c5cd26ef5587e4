//! The routes. Each request is a task, so a client's disconnect cancels its turn and that turn's tools.

use std::convert::Infallible;
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::routing::{get, post};
use callboard::tower::TaskLayer;
use callboard::{Keyed, TaskError, TaskOptions};
use futures_util::{Stream, stream};

use crate::chat::{Chat, ChatRef};

type Chats = State<Keyed<Chat>>;
type Failure = (StatusCode, String);

pub(crate) fn router(chats: Keyed<Chat>) -> Router {
    Router::new()
        .route("/chats/{id}", get(history).post(turn))
        .route("/chats/{id}/reminders", post(remind))
        .layer(TaskLayer::new().options(|_, options| options.timeout(Duration::from_mins(5))))
        .with_state(chats)
}

/// With the header `Idempotency-Key`, a client can safely send a request again.
fn chat(chats: &Chats, id: &str, headers: &HeaderMap) -> ChatRef {
    let key = headers.get("idempotency-key").map(|key| key.as_bytes().escape_ascii().to_string());
    chats.get(id).with(key.into_iter().fold(TaskOptions::new(), TaskOptions::idempotency_key))
}

#[expect(clippy::needless_pass_by_value, reason = "it is for `map_err`")]
fn failure(error: TaskError) -> Failure {
    (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n"))
}

/// Sends an event for each word, and then `done` if the turn is stored, or else `error`.
async fn turn(
    chats: Chats,
    Path(id): Path<String>,
    headers: HeaderMap,
    question: String,
) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    let words = chat(&chats, &id, &headers).turn(&question);
    let events = stream::unfold(Some(words), async |words| {
        let mut words = words?;
        Some(match words.next().await {
            Some(Ok(word)) => (Ok(Event::default().data(word)), Some(words)),
            Some(Err(error)) => (Ok(Event::default().event("error").data(error.to_string())), None),
            None => (Ok(Event::default().event("done").data("stored")), None),
        })
    });
    Sse::new(events).keep_alive(KeepAlive::new())
}

async fn history(chats: Chats, Path(id): Path<String>) -> Result<String, Failure> {
    let lines = chats.get(&id).history().await.map_err(failure)?;
    Ok(lines.into_iter().map(|line| line + "\n").collect())
}

#[derive(serde::Deserialize)]
struct Delay {
    seconds: u64,
}

async fn remind(
    chats: Chats,
    Path(id): Path<String>,
    Query(delay): Query<Delay>,
    headers: HeaderMap,
    text: String,
) -> Result<StatusCode, Failure> {
    chat(&chats, &id, &headers).remind(&text, delay.seconds).await.map_err(failure)?;
    Ok(StatusCode::ACCEPTED)
}
