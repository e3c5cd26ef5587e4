//! Lists the tasks of every node, shows one, and cancels it.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::response::Response;
use axum::{Extension, Json};
use callboard_cluster::__private::{list_recorded, listed_as};
use callboard_cluster::TaskInfo;
use callboard_core::__private::inspect::Word;
use callboard_core::{TaskId, TaskState};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, timeout};

use super::cache::PATIENCE;
use super::forest::{Forest, Key, Task};
use super::{Cluster, Dated, Watched, history, silence};
use crate::api::cancel::{self, How};
use crate::api::paging::{Page, Window};
use crate::api::task::RELATIVES;
use crate::api::tasks::LIVE;
use crate::api::text::{self, Search};
use crate::api::{Params, Reply, Segment, Shared, parse_id};
use crate::refusal::Refusal;

/// Unlike a listing, a cancel is not tried again by itself.
const CANCEL_PATIENCE: Duration = Duration::from_secs(5);

impl Cluster {
    pub(super) async fn forest(&self) -> Result<Dated<Arc<Forest>>, Refusal> {
        let node = self.node.clone();
        let fetch = async move {
            let (other, asked) = (node.clone(), Instant::now());
            let recorded = tokio::spawn(async move { list_recorded(&other).await });
            let (listing, recorded) = (node.list_tasks().await?, recorded.await??);
            Ok(spawn_blocking(move || Forest::new(listing, recorded, asked)).await?)
        };
        self.tasks.get(fetch).await
    }

    /// The key of a task of this process. A call from another node is known by its id there.
    async fn key_of(&self, task: TaskId) -> Result<Key, Refusal> {
        let answer = timeout(PATIENCE, listed_as(&self.node, task)).await;
        let listed = answer.map_err(|_| silence("this node has not answered yet"))??;
        let (node, id) = listed.ok_or_else(|| not_listed(task))?;
        Ok(Key { id, node })
    }
}

fn not_listed(task: impl std::fmt::Display) -> Refusal {
    Refusal::not_found(format!("the cluster lists no live task {task}"))
}

#[derive(Serialize)]
pub(super) struct TaskRow {
    id: String,
    name: String,
    state: &'static str,
    age: Option<f64>,
    parent: Option<String>,
    node: String,
    runs_on: String,
    actor: Option<String>,
    position: usize,
    children: usize,
    descendants: usize,
}

impl TaskRow {
    fn new(task: &Task) -> Self {
        let TaskInfo { node, id, name, state, parent, parent_node, runs_on, actor, .. } =
            &task.info;
        Self {
            id: Key { id: *id, node: node.clone() }.to_string(),
            name: text::name(name),
            state: state.word(),
            age: task.age().map(|age| age.as_secs_f64()),
            parent: parent_node.clone().zip(*parent).map(|(node, id)| Key { id, node }.to_string()),
            node: node.clone(),
            runs_on: runs_on.clone(),
            actor: actor.map(|actor| actor.to_string()),
            position: task.position,
            children: task.children(),
            descendants: task.descendants,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Asked {
    parent: Option<String>,
    search: Search,
    state: Option<String>,
    runs_on: Option<String>,
}

struct Filter {
    parent: Option<Key>,
    search: Search,
    state: Option<TaskState>,
    runs_on: Option<String>,
}

impl Filter {
    fn parse(Asked { parent, search, state, runs_on }: Asked) -> Result<Self, Refusal> {
        Ok(Self {
            parent: parent.as_deref().map(parse_id).transpose()?,
            search,
            state: state.map(|state| text::choose(&state, &LIVE)).transpose()?,
            runs_on,
        })
    }

    fn page(&self, forest: &Forest, window: Window) -> Page<TaskRow> {
        let Self { parent, search, state, runs_on } = self;
        let level = forest.below(parent.as_ref());
        if search.is_empty() && state.is_none() && runs_on.is_none() {
            return window.of(level, TaskRow::new);
        }
        let (id, key) = (search.id::<TaskId>(), search.id::<Key>());
        let admits = |Task { info, .. }: &&Task| {
            let is_info = |key: &Key| key.id == info.id && key.node == info.node.to_lowercase();
            state.is_none_or(|state| state == info.state)
                && runs_on.as_ref().is_none_or(|node| *node == info.runs_on)
                && (id == Some(info.id)
                    || key.as_ref().is_some_and(is_info)
                    || search.finds(&info.name))
        };
        let found: Vec<_> = match parent {
            Some(_) => level.filter(admits).collect(),
            None => forest.all().filter(admits).collect(),
        };
        window.of(found, TaskRow::new)
    }
}

pub(super) async fn list(
    State(program): Shared,
    Extension(cluster): Watched,
    asked: Params<Asked>,
    window: Params<Window>,
) -> Reply<Dated<Page<TaskRow>>> {
    let (filter, window) = (Filter::parse(asked?.0)?, window?.0);
    let Dated { value: forest, stale } = cluster.forest().await?;
    let value = program.run(move |_| Ok(filter.page(&forest, window))).await?;
    Ok(Json(Dated { value, stale }))
}

#[derive(Serialize)]
pub(super) struct Detail {
    #[serde(flatten)]
    task: TaskRow,
    ancestors: Page<TaskRow>,
}

pub(super) async fn show(Extension(cluster): Watched, id: Segment) -> Reply<Dated<Detail>> {
    let id = id?.0;
    let key = match id.parse() {
        Ok(local) => cluster.key_of(local).await?,
        Err(_) => parse_id(&id)?,
    };
    let Dated { value: forest, stale } = cluster.forest().await?;
    let task = forest.get(&key).ok_or_else(|| not_listed(&key))?;
    let ancestors = RELATIVES.of(forest.ancestors(task), TaskRow::new);
    Ok(Json(Dated { value: Detail { task: TaskRow::new(task), ancestors }, stale }))
}

pub(super) async fn show_ended(
    Extension(cluster): Watched,
    id: Segment,
) -> Reply<Dated<history::Row>> {
    let key: Key = parse_id(&id?)?;
    let Dated { value: forest, stale } = cluster.forest().await?;
    let mut copies = [Arc::clone(&forest.ended)].into_iter().chain(cluster.histories.all());
    let missing = || Refusal::not_found(format!("task {key} is not in its node's history"));
    Ok(Json(Dated { value: copies.find_map(|it| it.find(&key)).ok_or_else(missing)?, stale }))
}

pub(super) async fn cancel(
    State(program): Shared,
    Extension(cluster): Watched,
    id: Segment,
    how: Params<How>,
) -> Result<Response, Refusal> {
    let (key, how): (Key, _) = (parse_id(&id?)?, how?.0);
    let Ok(found) = timeout(CANCEL_PATIENCE, cluster.node.find_task(&key.node, key.id)).await
    else {
        return Err(silence(format!(
            "node {:?} did not answer, so nothing was cancelled",
            key.node
        )));
    };
    let task = found?.ok_or_else(|| not_listed(&key))?;
    let reply = cancel::apply(program, task, how).await;
    cluster.tasks.expire();
    reply
}
