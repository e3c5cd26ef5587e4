//! Clusters in memory, or of NATS servers and node processes on loopback, and the actors that the tests run on them.

#![allow(
    missing_docs,
    clippy::doc_markdown,
    clippy::missing_errors_doc,
    clippy::missing_panics_doc
)]

mod actors;
mod cluster;
mod detour;
pub mod faults;
mod peer;
mod player;
mod process;
mod server;

use std::time::Duration;

pub use actors::{Board, BoardRef, Nest, Worker, WorkerRef, worker_node};
pub use cluster::{Cluster, SHORT_LEASE, Servers, Setup};
pub use detour::detour;
pub use peer::{Peer, milliseconds, obey};
pub use player::{Player, PlayerRef, Told};
pub use process::Process;
pub use server::{Server, free_port};

/// Longer than anything takes on a busy machine.
pub const PATIENCE: Duration = Duration::from_mins(1);

/// Asks until there is an answer, for what no event announces. The caller bounds the time.
pub async fn eventually<T>(mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    loop {
        if let Some(answer) = ask().await {
            return answer;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// Prints the nodes' warnings, which the test harness shows if a test fails.
pub fn show_warnings() {
    let level = tracing_subscriber::filter::LevelFilter::WARN;
    let _ = tracing_subscriber::fmt().with_max_level(level).with_writer(std::io::stderr).try_init();
}
