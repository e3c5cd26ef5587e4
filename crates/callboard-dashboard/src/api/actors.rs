//! Lists actors, and stops or kills one.

use std::cmp::Reverse;
use std::collections::HashMap;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use callboard_core::__private::inspect::{ActorView, Inspector, Word};
use callboard_core::ActorId;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::paging::{Page, Window};
use super::rows::{ActorName, CrashRow};
use super::text::Search;
use super::{Params, Reply, Segment, Shared, parse_id};
use crate::refusal::Refusal;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    search: Search,
    sort: Order,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Order {
    #[default]
    Age,
    Queue,
    Restarts,
}

impl Order {
    fn weight(&self, actor: &ActorView) -> usize {
        match self {
            Self::Age => 0,
            Self::Queue => actor.pending_calls,
            Self::Restarts => actor.restarts as usize,
        }
    }
}

#[derive(Serialize)]
pub(super) struct ActorRow {
    #[serde(flatten)]
    name: ActorName,
    state: &'static str,
    pending_calls: usize,
    max_pending_calls: Option<usize>,
    running: usize,
    limit: usize,
    full: bool,
    remote: bool,
    members: Option<usize>,
    restarts: u32,
    last_crash: Option<CrashRow>,
}

impl ActorRow {
    fn new(actor: &ActorView, now: Instant) -> Self {
        Self {
            name: ActorName::of(actor),
            state: actor.state.word(),
            pending_calls: actor.pending_calls,
            max_pending_calls: actor.max_pending_calls,
            running: actor.running,
            limit: actor.limit,
            full: actor.is_full,
            remote: actor.is_remote,
            members: actor.members,
            restarts: actor.restarts,
            last_crash: actor.last_crash.as_ref().map(|crash| CrashRow::new(crash, now)),
        }
    }
}

pub(super) async fn list(
    State(program): Shared,
    filter: Params<Filter>,
    window: Params<Window>,
) -> Reply<Page<ActorRow>> {
    let (Filter { search, sort }, window) = (filter?.0, window?.0);
    let page = program.run(move |program| {
        let (mut actors, id) = (program.inspector.actors(), search.id());
        let finds = |name: Option<&str>| name.is_some_and(|name| search.finds(name));
        actors.retain(|actor| {
            [Some(actor.id), Some(actor.family())].contains(&id)
                || search.finds(actor.type_name)
                || finds(actor.name.as_deref())
                || finds(actor.pool.as_ref().and_then(|pool| pool.name.as_deref()))
        });
        // A pool's members follow it, and all go where the first of them would.
        let mut weights = HashMap::new();
        for actor in &actors {
            let weight = weights.entry(actor.family()).or_default();
            *weight = sort.weight(actor).max(*weight);
        }
        actors.sort_by_cached_key(|actor| (Reverse(weights[&actor.family()]), actor.family()));
        let now = program.inspector.now();
        Ok(window.of(&actors, |actor| ActorRow::new(actor, now)))
    });
    page.await.map(Json)
}

pub(super) async fn stop(program: Shared, id: Segment) -> Result<StatusCode, Refusal> {
    end(program, id, Inspector::stop_actor).await
}

pub(super) async fn kill(program: Shared, id: Segment) -> Result<StatusCode, Refusal> {
    end(program, id, Inspector::kill_actor).await
}

async fn end(
    State(program): Shared,
    id: Segment,
    how: fn(&Inspector, ActorId) -> bool,
) -> Result<StatusCode, Refusal> {
    let id = parse_id(&id?)?;
    let found = program.run(move |program| Ok(program.change(|| how(&program.inspector, id))));
    if !found.await? {
        return Err(Refusal::not_found(format!("no live actor has the id {id}")));
    }
    Ok(StatusCode::NO_CONTENT)
}
