//! What a node says of itself when the cluster is listed.

use std::collections::BTreeMap;

use callboard_core::{ActorId, ActorState, TaskId, TaskState};
use serde::{Deserialize, Serialize};

use crate::types::LifeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Listing {
    Node,
    Actors,
    Tasks,
    Recorded,
    /// Nothing, but it switches the history on.
    StartRecording,
}

// The rows are part of the format, so unlike the public types they cannot gain fields.

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct NodeRow {
    pub(crate) leaving: bool,
    pub(crate) actors: usize,
    pub(crate) free: BTreeMap<String, u64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ActorRow {
    pub(crate) id: Option<ActorId>,
    pub(crate) name: Option<String>,
    pub(crate) type_name: String,
    pub(crate) state: ActorState,
    pub(crate) restarts: u32,
    pub(crate) pending_calls: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct TaskRow {
    pub(crate) id: (LifeId, TaskId),
    /// Whether this is a call as the node that runs it sees it. Its caller's lists it too.
    pub(crate) is_guest: bool,
    pub(crate) name: String,
    pub(crate) state: TaskState,
    pub(crate) parent: Option<(LifeId, TaskId)>,
    pub(crate) actor: Option<ActorId>,
}
