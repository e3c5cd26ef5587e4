//! Listings of the whole cluster, put together from what each node says.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use callboard_core::__private::inspect::Recorded;
use callboard_core::{ActorId, ActorState, TaskId, TaskState};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::Node;
use crate::engine::LifeContext;
use crate::membership::Roster;
use crate::types::{ClusterError, ClusterErrorKind, LifeId, Result};
use crate::wire::{ActorRow, Listing, NodeRow, Question, TaskRow};

const ASKED_AT_ONCE: usize = 64;

/// A node, as [`Node::list_nodes`](crate::Node::list_nodes) gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeInfo {
    /// Its name.
    pub name: String,
    /// The actor types that it builds.
    pub builds: Vec<String>,
    /// Whether it answered within a fifth of the lease. If not, the fields below are empty.
    pub responding: bool,
    /// Whether it is draining.
    pub leaving: bool,
    /// How many actors the cluster has placed on it.
    pub placed_actors: usize,
    /// How much of each of its resources is free.
    pub free_resources: BTreeMap<String, u64>,
}

/// An actor, as [`Node::list_actors`](crate::Node::list_actors) gives it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ActorInfo {
    /// The node that runs it, or `None` while it waits for one.
    pub runs_on: Option<String>,
    /// Its id on that node.
    pub id: Option<ActorId>,
    /// Its name, if it has one.
    pub name: Option<String>,
    /// The name that nodes know its type by.
    pub type_name: String,
    /// What it is doing.
    pub state: ActorState,
    /// How often it has been restarted, on any node.
    pub restarts: u32,
    /// How many calls wait on its node. More may wait on their callers'.
    pub pending_calls: usize,
}

/// A live task, as [`Node::list_tasks`](crate::Node::list_tasks) gives it.
///
/// Ids are unique only within a node, so `node` and `id` together identify a task.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskInfo {
    /// The node that submitted it, where its handle is.
    pub node: String,
    /// The id that its handle has.
    pub id: TaskId,
    /// The name that it was given, or else its method's.
    pub name: String,
    /// Its state.
    pub state: TaskState,
    /// Its parent's `id`.
    pub parent: Option<TaskId>,
    /// Its parent's `node`.
    pub parent_node: Option<String>,
    /// The node where it runs or waits.
    pub runs_on: String,
    /// The id that its actor has on that node, if it is a call that has got there.
    pub actor: Option<ActorId>,
}

impl LifeContext {
    pub(crate) async fn list_nodes(self) -> Result<Vec<NodeInfo>> {
        let (roster, mut rows) = self.survey::<NodeRow>(Listing::Node).await?;
        let nodes = roster.members.iter().map(|(life, member)| {
            let row = rows.remove(life);
            let responding = row.is_some();
            let NodeRow { leaving, actors: placed_actors, free: free_resources } =
                row.unwrap_or_default();
            let name = member.name.clone();
            let builds = member.builds.iter().map(|it| it.name.clone()).collect();
            NodeInfo { name, builds, responding, leaving, placed_actors, free_resources }
        });
        Ok(nodes.collect())
    }

    pub(crate) async fn list_actors(self) -> Result<Vec<ActorInfo>> {
        let (roster, listings) = self.survey::<Vec<ActorRow>>(Listing::Actors).await?;
        let rows = listings.into_iter().flat_map(|(life, rows)| {
            let node = &roster.members[&life].name;
            rows.into_iter().map(move |row| ActorInfo {
                runs_on: row.id.map(|_| node.clone()),
                id: row.id,
                name: row.name,
                type_name: row.type_name,
                state: row.state,
                restarts: row.restarts,
                pending_calls: row.pending_calls,
            })
        });
        Ok(rows.collect())
    }

    pub(crate) async fn list_tasks(self) -> Result<Vec<TaskInfo>> {
        let (roster, listings) = self.survey::<Vec<TaskRow>>(Listing::Tasks).await?;
        let name = |(life, id)| Some((roster.members.get(&life)?.name.clone(), id));
        let mut tasks = BTreeMap::new();
        for (life, rows) in listings {
            for row in rows {
                let Some((node, id)) = name(row.id) else { continue };
                let (parent_node, parent) = row.parent.and_then(name).unzip();
                let task = TaskInfo {
                    node,
                    id,
                    name: row.name,
                    state: row.state,
                    parent,
                    parent_node,
                    runs_on: roster.members[&life].name.clone(),
                    actor: row.actor,
                };
                // Only the caller's node knows a call's parent, and only the actor's the rest.
                match tasks.entry(row.id) {
                    Entry::Vacant(entry) => drop(entry.insert(task)),
                    Entry::Occupied(entry) => {
                        let (key, other) = entry.remove_entry();
                        let (guest, TaskInfo { parent, parent_node, .. }) =
                            if row.is_guest { (task, other) } else { (other, task) };
                        tasks.insert(key, TaskInfo { parent, parent_node, ..guest });
                    }
                }
            }
        }
        Ok(tasks.into_values().collect())
    }

    /// The answers of the nodes that give one in time.
    async fn survey<T: DeserializeOwned>(
        &self,
        listing: Listing,
    ) -> Result<(Arc<Roster>, BTreeMap<LifeId, T>)> {
        let roster = self.life.fresh_roster().await;
        // A long listing takes time to send.
        let patience =
            if listing == Listing::Node { self.node.beat() } else { self.node.lease / 2 };
        let ask = |life: LifeId| async move {
            match timeout(patience, self.ask(life, Question::Survey(listing))).await {
                Ok(Ok(reply)) => Some(read(&reply.value).map(|listing| (life, listing))),
                Ok(Err(error)) if error.kind() != ClusterErrorKind::Unavailable => Some(Err(error)),
                Ok(Err(_)) | Err(_) => None,
            }
        };
        let lives: Vec<_> = roster.members.keys().copied().collect();
        let answers = stream::iter(lives).map(ask).buffer_unordered(ASKED_AT_ONCE);
        let answers = answers.filter_map(std::future::ready).try_collect().await?;
        Ok((roster, answers))
    }
}

/// The `node` and `id` under which a task of this process is listed. For a call from another node,
/// those are its caller's, and `None` if that is not in the roster.
///
/// # Errors
///
/// If this node is cut off, or has left.
pub async fn listed_as(node: &Node, task: TaskId) -> Result<Option<(String, TaskId)>> {
    let look_up = move |context: LifeContext| async move {
        let origin = context.consult(move |engine| engine.origin_of(task)).await;
        let (life, id) = origin.ok_or_else(|| context.node.absence())?;
        Ok(context.life.roster().members.get(&life).map(|member| (member.name.clone(), id)))
    };
    node.0.within_life(look_up).await
}

/// The times and the history of each node that answers, after its name.
///
/// # Errors
///
/// As for [`Node::list_tasks`].
pub async fn list_recorded(node: &Node) -> Result<Vec<(String, Recorded)>> {
    let list = |context: LifeContext| async move {
        let (roster, answers) = context.survey(Listing::Recorded).await?;
        Ok(answers.into_iter().map(|(life, it)| (roster.members[&life].name.clone(), it)).collect())
    };
    node.0.within_life(list).await
}

/// Switches on the history of each node that answers.
pub async fn start_recording(node: &Node) {
    let ask =
        |context: LifeContext| async move { context.survey::<()>(Listing::StartRecording).await };
    let _ = node.0.within_life(ask).await;
}

fn read<T: DeserializeOwned>(listing: &[u8]) -> Result<T> {
    postcard::from_bytes(listing).map_err(|error| {
        let message = format!("a node's listing is malformed ({error})");
        ClusterError::new(ClusterErrorKind::BadMessage, message)
    })
}
