//! Lists the ended tasks of every node.

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};
use callboard_core::__private::inspect::EndedView;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::forest::Key;
use super::{Dated, Watched};
use crate::api::history::{Asked, Listed};
use crate::api::paging::Window;
use crate::api::rows::EndedRow;
use crate::api::{Params, Reply, Shared};

/// The latest tasks to end on each node that answered.
pub(super) struct Ended {
    asked: Instant,
    /// Newest first, each after its node's name.
    tasks: Vec<(Arc<str>, EndedView)>,
}

impl Ended {
    pub(super) fn new(mut tasks: Vec<(Arc<str>, EndedView)>, asked: Instant) -> Self {
        tasks.sort_by_key(|(_, task)| task.ago);
        Self { asked, tasks }
    }

    pub(super) fn find(&self, key: &Key) -> Option<Row> {
        let found = self.tasks.iter().find(|(node, task)| task.id == key.id && **node == key.node);
        found.map(|task| self.row(task))
    }

    fn row(&self, (node, task): &(Arc<str>, EndedView)) -> Row {
        let task = EndedView { ago: task.ago + self.asked.elapsed(), ..task.clone() };
        let task = EndedRow::of(task, |id| Key { id, node: node.to_string() }.to_string());
        Row { task, node: node.to_string() }
    }
}

#[derive(Serialize)]
pub(super) struct Row {
    #[serde(flatten)]
    task: EndedRow,
    node: String,
}

#[derive(Deserialize)]
pub(super) struct Place {
    node: Option<String>,
}

pub(super) async fn list(
    State(program): Shared,
    Extension(cluster): Watched,
    (asked, place, window): (Params<Asked>, Params<Place>, Params<Window>),
) -> Reply<Dated<Listed<Row>>> {
    let ((filter, listing), on, window) = (asked?.0.parse()?, place?.0.node, window?.0);
    let mut stale = None;
    let latest = async {
        let forest = cluster.forest().await?;
        stale = forest.stale;
        Ok(Arc::clone(&forest.value.ended))
    };
    let (listing, ended) = cluster.histories.get(listing.as_deref(), latest).await?;
    let page = program.run(move |_| {
        let admits = |(node, task): &&(Arc<str>, EndedView)| {
            let actor = task.actor.as_ref().and_then(|(_, _, name)| name.as_deref());
            on.as_deref().is_none_or(|on| *on == **node)
                && filter.admits(task.id, task.state, &task.name, actor)
        };
        let found: Vec<_> = ended.tasks.iter().filter(admits).collect();
        let age = ended.asked.elapsed().as_secs_f64();
        Ok(Listed { page: window.of(found, |task| ended.row(task)), listing, age })
    });
    Ok(Json(Dated { value: page.await?, stale }))
}
