//! Clusters, with real servers and node processes. `scripts/test` obtains the server and runs these.

#![allow(clippy::doc_markdown)]

/// Declares tests that need `nats-server`, and that fail if they take too long.
macro_rules! tests {
    ($($(#[$meta:meta])* async fn $name:ident() $body:block)*) => {$(
        $(#[$meta])*
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        #[ignore = "needs nats-server: run scripts/test"]
        async fn $name() {
            let test = Box::pin(async $body);
            let ended = tokio::time::timeout(callboard_cluster_tests::PATIENCE, test).await;
            ended.expect("the test hangs");
        }
    )*};
}

mod access;
mod calls;
mod cancel;
mod deaths;
mod distance;
mod faults;
mod groups;
mod input;
mod joining;
mod leaving;
mod listing;
mod moving;
mod placement;
mod stand_in;

use std::fmt::Debug;
use std::path::Path;
use std::time::Duration;

use callboard::cluster::{ClusterErrorKind, NodeOptions};
use callboard::{TaskError, TaskErrorKind, TaskId, TaskRef, TaskState};
use callboard_cluster_tests::{Cluster, SHORT_LEASE, Setup, eventually};

fn program() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_node"))
}

/// A cluster in which no lease runs out before the test has failed.
async fn cluster(names: &[&str]) -> Cluster {
    let setup = Setup { lease: Duration::from_mins(2), three_servers: false };
    Cluster::start(program(), setup, names).await
}

/// A cluster that notices a death soon.
async fn mortal_cluster(names: &[&str]) -> Cluster {
    Cluster::start(program(), Setup { lease: SHORT_LEASE, three_servers: false }, names).await
}

/// The error's kind, and whether it says that the call may have started.
#[track_caller]
fn failure<T: Debug>(outcome: Result<T, TaskError>) -> (TaskErrorKind, bool) {
    let error = outcome.unwrap_err();
    (error.kind(), error.started())
}

#[track_caller]
fn assert_says(error: impl std::fmt::Display, text: &str) {
    assert!(error.to_string().contains(text), "{text:?} is missing from: {error}");
}

async fn assert_refused(options: NodeOptions, kind: ClusterErrorKind, advice: &str) {
    let error = options.join().await.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    assert_says(error, advice);
}

async fn until_sent(cluster: &Cluster, call: TaskId, node: &str) {
    eventually(async || {
        let tasks = cluster.node.list_tasks().await.unwrap();
        tasks.iter().find(|task| task.id == call && task.runs_on == node).map(drop)
    })
    .await;
}

/// Waits for the end of an actor on `node` whose only reference was sent away and dropped.
async fn one_lease(cluster: &Cluster, node: &str) {
    let exit = cluster.worker_on(node).await.spawn_local().await.unwrap().join();
    exit.await;
}

async fn end_of(task: &TaskRef) -> TaskState {
    task.ended().await;
    task.state()
}
