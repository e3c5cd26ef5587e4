//! Prints the SHA-256 of every regular file below a directory, as `sha256sum` would.
//!
//! ```text
//! cargo run --release -p callboard-examples --example checksum -- [--timeout SECONDS] [DIR]
//! ```
//!
//! Each directory is a task, whose children are its subdirectories and its calls to the hashing
//! actors. So one recursive cancel of the top directory stops everything, however far it has got.
//! Ctrl-C and the timeout are both such a cancel, and what had been finished is still printed.
//! The actors are in `actors.rs`; this file starts them and gathers their results.

#![forbid(unsafe_code)]

mod actors;
mod args;
mod output;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use callboard::TaskOptions;
use callboard::shutdown::{self, CancellationToken, Shutdown};
use tokio::sync::mpsc;

use crate::actors::{Job, Walker};
use crate::args::Args;
use crate::output::{Progress, Results, complain};

/// After a signal, how long a stuck read or a reader that takes no output can delay the exit.
const GRACE: Duration = Duration::from_secs(5);

#[tokio::main]
async fn main() -> ExitCode {
    let args = match Args::parse() {
        Ok(args) => args,
        Err(status) => return status,
    };
    let shutdown = match Shutdown::builder().grace(GRACE).install() {
        Ok(shutdown) => shutdown,
        Err(error) => {
            complain(error);
            return ExitCode::FAILURE;
        }
    };
    let (status, _) = shutdown::run(&shutdown, async |token| checksum(args, token).await).await;
    status
}

async fn checksum(Args { dir, timeout }: Args, interrupt: CancellationToken) -> ExitCode {
    let progress = Arc::new(Progress::default());
    let walker = Walker::spawn(&progress).expect("the actors' limits are valid");
    let (jobs, submitted) = mpsc::unbounded_channel();
    let options = TaskOptions::new().cancel_on(interrupt.clone());
    let top = walker.with(options).visit(dir.clone(), jobs.clone());

    if let Some(timeout) = timeout {
        let top = top.task_ref();
        tokio::spawn(async move {
            tokio::time::sleep(timeout).await;
            // This reaches the whole tree even if the top directory's own task ended long ago.
            callboard::cancel(&top, true);
        });
    }
    let _ = jobs.send((dir, Job::Directory(top)));
    drop(jobs);

    progress.show_during(gather(submitted)).await.print(interrupt.is_cancelled())
}

/// Awaits every task of the tree. The channel closes when no directory is left to visit.
async fn gather(mut submitted: mpsc::UnboundedReceiver<(PathBuf, Job)>) -> Results {
    let mut results = Results::default();
    while let Some((path, job)) = submitted.recv().await {
        let outcome = match job {
            Job::Directory(task) => task.await.map(|listed| listed.map(|()| None)),
            Job::File(task) => task.await.map(|hashed| hashed.map(Some)),
        };
        results.note(path, outcome);
    }
    results
}
