//! A chat service with a stored actor for each conversation.
//!
//! ```text
//! cargo run -p callboard-examples --example agents --features agents
//!
//! curl -N localhost:3000/chats/ada -d 'add 2 40'       # streams the answer; Ctrl-C undoes the turn
//! curl localhost:3000/chats/ada                        # the conversation, even during a turn
//! curl 'localhost:3000/chats/ada/reminders?seconds=30' -d tea   # comes even after a restart
//! ```
//!
//! It keeps its state in `agents.db`, or in `--file FILE`. For several nodes, start each with a
//! `--port` of its own, and the same `--postgres URL --nats URL`.
//!
//! This file starts and ends the actors of `chat.rs` and `tools.rs`, and `http.rs` has the routes.

#![forbid(unsafe_code)]

mod chat;
mod http;
mod tools;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use callboard::CancellationToken;
use callboard::cluster::NodeOptions;
use callboard::shutdown::{self, Shutdown};
use callboard::store::{Store, StoredOptions};
use lexopt::Arg::Long;
use lexopt::ValueExt;
use tokio::net::TcpListener;

use crate::chat::Chat;

type Error = Box<dyn std::error::Error + Send + Sync>;

const GRACE: Duration = Duration::from_secs(30);

#[tokio::main]
async fn main() -> ExitCode {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    match run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("agents: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run() -> Result<(), Error> {
    let usage = "usage: agents [--port PORT] [--file FILE | --postgres URL [--nats URL]]";
    let args = Args::parse().map_err(|error| format!("{error}\n{usage}"))?;
    let shutdown = Shutdown::builder().grace(GRACE).install()?;
    shutdown::run(&shutdown, async |token| serve(args, token).await).await.0
}

async fn serve(args: Args, signalled: CancellationToken) -> Result<(), Error> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, args.port)).await;
    let listener = listener.map_err(|error| format!("port {}: {error}", args.port))?;
    let store = match &args.postgres {
        Some(url) => Store::postgres(url).await?,
        None => Store::open(&args.file).await?,
    };
    let node = match &args.nats {
        Some(url) => Some(store.join(NodeOptions::new(url, "agents")).await?),
        None => None,
    };
    let tools = tools::start();
    let chats = store
        .actors_with(StoredOptions::new().prepare(move |_, chat: &mut Chat| chat.equip(&tools)))?;

    println!("listening on {}", listener.local_addr()?);
    axum::serve(listener, http::router(chats))
        .with_graceful_shutdown(signalled.cancelled_owned())
        .await?;
    if let Some(node) = node {
        // Its conversations pass to the other nodes, without a failed call.
        node.leave(GRACE / 3).await;
    }
    store.close().await;
    Ok(())
}

struct Args {
    port: u16,
    file: PathBuf,
    postgres: Option<String>,
    nats: Option<String>,
}

impl Args {
    fn parse() -> Result<Self, lexopt::Error> {
        let mut args = Self { port: 3000, file: "agents.db".into(), postgres: None, nats: None };
        let mut parser = lexopt::Parser::from_env();
        while let Some(arg) = parser.next()? {
            match arg {
                Long("port") => args.port = parser.value()?.parse()?,
                Long("file") => args.file = parser.value()?.into(),
                Long("postgres") => args.postgres = Some(parser.value()?.string()?),
                Long("nats") => args.nats = Some(parser.value()?.string()?),
                _ => return Err(arg.unexpected()),
            }
        }
        if args.nats.is_some() && args.postgres.is_none() {
            return Err("--nats needs --postgres, since nodes cannot share a file".into());
        }
        Ok(args)
    }
}
