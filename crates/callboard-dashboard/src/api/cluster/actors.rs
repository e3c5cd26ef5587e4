//! Lists the actors of every node.

use axum::extract::State;
use axum::{Extension, Json};
use callboard_cluster::ActorInfo;
use callboard_core::__private::inspect::Word;
use serde::{Deserialize, Serialize};

use super::{Dated, Watched};
use crate::api::paging::{Page, Window};
use crate::api::text::{self, Search};
use crate::api::{Params, Reply, Shared};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Filter {
    search: Search,
    node: Option<String>,
}

impl Filter {
    fn admits(&self, actor: &ActorInfo) -> bool {
        let Self { search, node } = self;
        (node.is_none() || *node == actor.runs_on)
            && (search.finds(&actor.type_name)
                || actor.name.as_deref().is_some_and(|name| search.finds(name))
                || actor.id.is_some_and(|id| search.id() == Some(id)))
    }
}

#[derive(Serialize)]
pub(super) struct ActorRow {
    node: Option<String>,
    id: Option<String>,
    name: Option<String>,
    type_name: String,
    state: &'static str,
    pending_calls: usize,
    restarts: u32,
}

impl ActorRow {
    fn new(actor: &ActorInfo) -> Self {
        Self {
            node: actor.runs_on.clone(),
            id: actor.id.map(|id| id.to_string()),
            name: actor.name.as_deref().map(text::name),
            type_name: text::name(&actor.type_name),
            state: actor.state.word(),
            pending_calls: actor.pending_calls,
            restarts: actor.restarts,
        }
    }
}

pub(super) async fn list(
    State(program): Shared,
    Extension(cluster): Watched,
    filter: Params<Filter>,
    window: Params<Window>,
) -> Reply<Dated<Page<ActorRow>>> {
    let (filter, window, node) = (filter?.0, window?.0, cluster.node.clone());
    let fetch = async move { Ok(node.list_actors().await?) };
    let Dated { value: actors, stale } = cluster.actors.get(fetch).await?;
    let page = program.run(move |_| {
        let found: Vec<_> = actors.iter().filter(|actor| filter.admits(actor)).collect();
        Ok(window.of(found, ActorRow::new))
    });
    Ok(Json(Dated { value: page.await?, stale }))
}
