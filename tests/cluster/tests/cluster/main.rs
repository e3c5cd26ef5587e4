//! Clusters. Most tests run twice: in memory on paused time, and with real servers and node processes.
//! `scripts/test` obtains the servers for the latter.

#![allow(clippy::doc_markdown)]

/// Declares tests that run on both back ends, and that fail if they take too long.
macro_rules! tests {
    ($(async fn $name:ident() $body:block)*) => {$(
        async fn $name() $body

        mod $name {
            memory_tests! { async fn memory() { super::$name().await } }
            nats_tests! { async fn nats() { super::$name().await } }
        }
    )*};
}

macro_rules! memory_tests {
    ($(async fn $name:ident() $body:block)*) => {$(
        #[tokio::test(start_paused = true)]
        async fn $name() {
            let patience = 8 * callboard_cluster_tests::PATIENCE;
            tokio::time::timeout(patience, Box::pin(async $body)).await.expect("the test hangs");
        }
    )*};
}

macro_rules! nats_tests {
    ($(async fn $name:ident() $body:block)*) => {$(
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        #[ignore = "needs nats-server: run scripts/test"]
        async fn $name() {
            let patience = callboard_cluster_tests::PATIENCE;
            tokio::time::timeout(patience, Box::pin(async $body)).await.expect("the test hangs");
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
mod histories;
mod input;
mod joining;
mod leaving;
mod listing;
mod memory;
mod methods;
mod moving;
mod names;
mod outages;
mod partitions;
mod patterns;
mod placement;
mod seeds;
mod stand_in;
mod streams;
mod upgrade;

use std::fmt::Debug;
use std::path::Path;
use std::time::Duration;

use callboard::cluster::{ClusterErrorKind, NodeOptions};
use callboard::{TaskError, TaskErrorKind, TaskId, TaskRef, TaskState};
use callboard_cluster_tests::{Cluster, SHORT_LEASE, Servers, Setup, eventually};
use tokio::runtime::{Handle, RuntimeFlavor};

fn program() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_node"))
}

/// Only the tests in memory run on one thread.
fn is_in_memory() -> bool {
    Handle::current().runtime_flavor() == RuntimeFlavor::CurrentThread
}

fn servers() -> Servers {
    if is_in_memory() { Servers::Memory(0) } else { Servers::One }
}

/// A cluster in which no lease runs out before the test has failed.
async fn cluster(names: &[&str]) -> Cluster {
    let setup = Setup {
        lease: Duration::from_mins(if is_in_memory() { 10 } else { 2 }),
        servers: servers(),
    };
    Cluster::start(program(), setup, names).await
}

/// A cluster that notices a death soon.
async fn mortal_cluster(names: &[&str]) -> Cluster {
    Cluster::start(program(), Setup { lease: SHORT_LEASE, servers: servers() }, names).await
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
