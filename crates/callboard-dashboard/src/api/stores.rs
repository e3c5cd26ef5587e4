//! Lists the open stores, with their live keys and what waits in their outboxes.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use super::paging::{Page, Window};
use super::text::{self, Search};
use super::{Params, Reply, Shared};
use crate::stores::{Backlog, StoreProbe, StoreView};

/// How long the stores may take to count their letters.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    search: Search,
}

#[derive(Serialize)]
pub(super) struct Stores {
    types: Page<TypeRow>,
    keys: Page<KeyRow>,
}

#[derive(Serialize)]
struct TypeRow {
    name: String,
    live_keys: usize,
    committing: usize,
    commit_p50: Option<f64>,
    commit_p99: Option<f64>,
    backlog: Option<Backlog>,
    error: Option<String>,
}

#[derive(Serialize)]
struct KeyRow {
    type_name: String,
    key: String,
}

pub(super) async fn list(
    State(program): Shared,
    filter: Params<Filter>,
    window: Params<Window>,
) -> Reply<Stores> {
    let (search, window) = (filter?.0.search, window?.0);
    let look = program.clone().run(move |program| {
        let probes = program.inspector.standing_notices::<StoreProbe>();
        let stores: Vec<_> = probes.iter().filter_map(|probe| probe.0()).collect();
        let types = stores.iter().flat_map(|store| &store.types);
        let keys = types.flat_map(|it| it.live_keys.iter().map(|key| (it.name, key)));
        let found: Vec<_> = keys.filter(|(_, key)| search.finds(key)).collect();
        let keys = window
            .of(found, |(name, key)| KeyRow { type_name: text::name(name), key: text::name(key) });
        Ok((stores, keys))
    });
    let (stores, keys) = look.await?;

    // All are asked before any is awaited, so that a slow store does not use up the others' time.
    let (deadline, mut asked, mut rows) = (Instant::now() + PATIENCE, Vec::new(), Vec::new());
    for StoreView { mut latencies, types } in stores {
        latencies.sort_unstable();
        let percentile =
            |percent| latencies.get(latencies.len() * percent / 100).map(Duration::as_secs_f64);
        for view in types {
            asked.push(program.spawn(view.backlog));
            rows.push(TypeRow {
                name: text::name(view.name),
                live_keys: view.live_keys.len(),
                committing: view.committing,
                commit_p50: percentile(50),
                commit_p99: percentile(99),
                backlog: None,
                error: None,
            });
        }
    }
    for (row, mut counting) in rows.iter_mut().zip(asked) {
        match timeout_at(deadline, &mut counting).await {
            Ok(Ok(Ok(backlog))) => row.backlog = Some(backlog),
            Ok(Ok(Err(why))) => row.error = Some(text::message(&why)),
            _ => row.error = Some("the store has not answered".to_owned()),
        }
        counting.abort();
    }
    Ok(Json(Stores { types: Window::first(100).of(rows, |row| row), keys }))
}
