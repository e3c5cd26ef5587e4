//! An HTTP service that counts primes on a pool of workers, and keeps its results in a database.
//!
//! ```text
//! cargo run -p callboard-examples --example service --features service -- primes.db [PORT] [DEADLINE_SECONDS]
//!
//! curl -X POST localhost:3000/primes/1000000   # counts the primes below a number, and saves that
//! curl localhost:3000/primes                   # what has been saved
//! curl localhost:3000/tasks                    # what is running
//! curl -X POST localhost:3000/crash            # crashes the database actor
//! ```
//!
//! This file starts and ends the actors of `actors.rs`, and `http.rs` makes each request a task.

#![forbid(unsafe_code)]

mod actors;
mod http;

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use callboard::shutdown::{self, Shutdown};
use callboard::{ActorOptions, CancellationToken, Strategy, Supervisor};
use lexopt::ValueExt;
use tokio::net::TcpListener;

use crate::actors::{Database, Worker};
use crate::http::App;

type Error = Box<dyn std::error::Error + Send + Sync>;

#[tokio::main]
async fn main() -> ExitCode {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    match run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("service: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run() -> Result<(), Error> {
    let args = Args::parse()
        .map_err(|error| format!("{error}\nusage: service FILE [PORT] [DEADLINE_SECONDS]"))?;
    // Long enough for a request that was accepted just before the signal.
    let shutdown = Shutdown::builder().grace(args.deadline + Duration::from_secs(5)).install()?;
    // Once `serve` has returned, this stops the actors, which closes the database.
    let (result, _report) = shutdown::run(&shutdown, async |token| serve(args, token).await).await;
    result
}

async fn serve(args: Args, signalled: CancellationToken) -> Result<(), Error> {
    let Args { file, port, deadline } = args;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener = listener.map_err(|error| format!("port {port}: {error}"))?;

    let mut builder =
        Supervisor::builder(Strategy::OneForOne).max_restarts(5, Duration::from_mins(1));
    let database = builder.child(ActorOptions::new(), move || Database::open(file, deadline))?;
    let supervisor = builder.start().await?;
    // A worker has no state to lose, so it needs no supervisor.
    let workers =
        ActorOptions::new().survive_panics().spawn_pool(4, async || Ok::<_, Infallible>(Worker))?;

    println!("listening on {}", listener.local_addr()?);
    // A service whose database keeps crashing had better exit than answer with errors for ever.
    let gave_up = supervisor.join();
    let (signal, app) = (signalled.clone(), App { database, workers, deadline });
    axum::serve(listener, app.router())
        .with_graceful_shutdown(async move { drop(signal.run_until_cancelled(gave_up).await) })
        .await?;
    match signalled.run_until_cancelled(supervisor.join()).await {
        Some(reason) => Err(reason.to_string().into()),
        None => Ok(()),
    }
}

struct Args {
    file: PathBuf,
    port: u16,
    deadline: Duration,
}

impl Args {
    fn parse() -> Result<Self, lexopt::Error> {
        let mut args = std::env::args_os().skip(1);
        let file = args.next().ok_or("the database's FILE is missing")?.into();
        let port = args.next().map_or(Ok(3000), |port| port.parse())?;
        let seconds: u16 = args.next().map_or(Ok(5), |seconds| seconds.parse())?;
        match args.next() {
            Some(surplus) => Err(lexopt::Error::UnexpectedArgument(surplus)),
            None => Ok(Self { file, port, deadline: Duration::from_secs(seconds.into()) }),
        }
    }
}
