//! The routes about the whole cluster. Its nodes are watched all the time, so that a death is seen.
//! Its tasks and actors are listed only on a request.

mod actors;
mod cache;
mod forest;
mod history;
mod nodes;
mod roll;
mod tasks;

use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Extension, Router};
use callboard_cluster::{ActorInfo, ClusterError, ClusterErrorKind, Node, NodeInfo};
use serde::Serialize;

use self::cache::Cache;
use self::forest::Forest;
use self::history::Ended;
use self::roll::Roll;
use super::{Routes, text};
use crate::kept::Kept;
use crate::refusal::Refusal;

pub(crate) struct Cluster {
    node: Node,
    nodes: Cache<Vec<NodeInfo>>,
    actors: Cache<Vec<ActorInfo>>,
    tasks: Cache<Forest>,
    histories: Kept<Ended>,
    roll: Arc<Mutex<Roll>>,
}

impl Cluster {
    /// Watches from the current runtime, until the result is dropped.
    pub(crate) fn watch(node: Node) -> Arc<Self> {
        let (nodes, actors, tasks) = (Cache::new(), Cache::new(), Cache::new());
        let (histories, roll) = (Kept::new(), Arc::default());
        let cluster = Arc::new(Self { node, nodes, actors, tasks, histories, roll });
        tokio::spawn(nodes::watch(Arc::downgrade(&cluster)));
        cluster
    }

    pub(crate) fn name(&self) -> &str {
        self.node.name()
    }
}

type Watched = Extension<Arc<Cluster>>;

pub(super) fn routes(cluster: &Arc<Cluster>) -> Routes {
    Router::new()
        .route("/api/cluster/nodes", get(nodes::list))
        .route("/api/cluster/actors", get(actors::list))
        .route("/api/cluster/history", get(history::list))
        .route("/api/cluster/tasks", get(tasks::list))
        .route("/api/cluster/tasks/{id}", get(tasks::show))
        .route("/api/cluster/tasks/{id}/cancel", post(tasks::cancel))
        .route("/api/cluster/history/{id}", get(tasks::show_ended))
        .route_layer(Extension(Arc::clone(cluster)))
}

/// A listing, or a reply that is made from one.
#[derive(Debug, Serialize)]
struct Dated<T> {
    #[serde(flatten)]
    value: T,
    /// The listing's age, if a newer one is overdue.
    stale: Option<f64>,
}

fn silence(why: impl Into<String>) -> Refusal {
    Refusal::new(StatusCode::GATEWAY_TIMEOUT, why)
}

impl From<ClusterError> for Refusal {
    fn from(error: ClusterError) -> Self {
        let status = match error.kind() {
            ClusterErrorKind::InvalidArgument => StatusCode::BAD_REQUEST,
            ClusterErrorKind::NotFound => StatusCode::NOT_FOUND,
            ClusterErrorKind::BadMessage => StatusCode::BAD_GATEWAY,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, text::message(&error.to_string()))
    }
}
