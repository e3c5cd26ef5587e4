//! Does the job of `checksum` on a cluster of three nodes: this process, and two workers.
//!
//! ```text
//! cargo run --release -p callboard-examples --features cluster --example cluster_checksum -- [--timeout SECONDS] [DIR]
//! ```
//!
//! It needs `nats-server` on the `PATH`, and starts and ends that and the workers itself. Kill a
//! worker half way: its hasher restarts on the other, the calls that it had run again there, and
//! the output is the same.

#![forbid(unsafe_code)]

#[path = "../checksum/args.rs"]
mod args;
mod hasher;
mod local;
#[path = "../checksum/output.rs"]
mod output;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, io};

use callboard::cluster::Node;
use callboard::shutdown::{self, CancellationToken, Shutdown};
use callboard::{ActorOptions, TaskHandle, TaskOptions, context};
use tokio::sync::mpsc;

use crate::args::Args;
use crate::hasher::{Hashed, Hasher, HasherRef};
use crate::local::{LocalCluster, WORKERS};
use crate::output::{Progress, Results, complain};

type Jobs = mpsc::UnboundedSender<(PathBuf, TaskHandle<Hashed>)>;

#[tokio::main]
async fn main() -> ExitCode {
    run().await.unwrap_or_else(|error| {
        complain(error);
        ExitCode::FAILURE
    })
}

async fn run() -> Result<ExitCode, Box<dyn Error>> {
    if local::play_role().await? {
        return Ok(ExitCode::SUCCESS);
    }
    let args = match Args::parse() {
        Ok(args) => args,
        Err(status) => return Ok(status),
    };
    let shutdown = Shutdown::install()?;
    // It outlives the shutdown, in which this node leaves.
    let cluster = LocalCluster::start()?;
    let node = cluster.node_options().join().await?;
    shutdown::run(&shutdown, async |token| checksum(&node, args, token).await).await.0
}

async fn checksum(
    node: &Node,
    Args { dir, timeout }: Args,
    interrupt: CancellationToken,
) -> Result<ExitCode, Box<dyn Error>> {
    let options =
        ActorOptions::new().max_restarts(10).max_task_retries(10).max_pending_calls(1 << 28);
    let mut hashers = Vec::new();
    for _ in 0..WORKERS {
        hashers.push(node.spawn::<Hasher>(&options, ()).await?);
    }

    // The calls are children of the walk, so cancelling that reaches them on every node.
    let (jobs, mut submitted) = mpsc::unbounded_channel();
    let walk = TaskOptions::new()
        .cancel_on(interrupt.clone())
        .spawn_blocking(move || walk(dir, &hashers, &jobs));
    if let Some(timeout) = timeout {
        let walk = walk.task_ref();
        tokio::spawn(async move {
            tokio::time::sleep(timeout).await;
            callboard::cancel(&walk, true);
        });
    }

    let (progress, mut results) = (Progress::default(), Results::default());
    let gather = async {
        while let Some((path, call)) = submitted.recv().await {
            let hashed = call.await;
            if let Ok(Ok((_, size))) = hashed {
                progress.add_file();
                progress.add_bytes(size);
            }
            results.note(path, hashed.map(|hashed| hashed.map(|(sum, _)| Some(sum))));
        }
    };
    progress.show_during(gather).await;
    results.note(PathBuf::new(), walk.await.map(|()| Ok::<_, String>(None)));
    Ok(results.print(interrupt.is_cancelled()))
}

/// Deals the regular files below `top` to the hashers in turn. Symbolic links are not followed.
fn walk(top: PathBuf, hashers: &[HasherRef], jobs: &Jobs) {
    let (mut dirs, mut hashers) = (vec![top], hashers.iter().cycle());
    let fail = |path: &Path, error: io::Error| {
        let _ = jobs.send((path.to_owned(), TaskHandle::ready(Err(error.to_string()))));
    };
    while let Some(dir) = dirs.pop().filter(|_| !context::is_cancelled()) {
        for entry in fs::read_dir(&dir).map_err(|error| fail(&dir, error)).into_iter().flatten() {
            match entry.and_then(|entry| Ok((entry.file_type()?, entry.path()))) {
                Ok((kind, path)) if kind.is_dir() => dirs.push(path),
                Ok((kind, path)) if kind.is_file() => {
                    let hasher = hashers.next().expect("there is a hasher");
                    let _ = jobs.send((path.clone(), hasher.hash(path.into_os_string())));
                }
                Ok(_) => {}
                Err(error) => fail(&dir, error),
            }
        }
    }
}
