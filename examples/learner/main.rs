//! Players balance a pole on a cart, while a learner trains on their episodes.
//!
//! ```text
//! cargo run --release -p callboard-examples --example learner -- [--updates N] [--out FILE]
//! ```
//!
//! After `N` updates or Ctrl-C, the players are cancelled and the actors shut down, and the
//! learner's stop hook saves the weights. The actors are in `actors.rs`, the task in `cart.rs`, and
//! the learning rule in `policy.rs`.

#![forbid(unsafe_code)]

mod actors;
mod args;
mod cart;
mod policy;

use std::error::Error;
use std::fs::File;
use std::process::ExitCode;
use std::time::Duration;

use callboard::collectives::latest;
use callboard::shutdown::{self, Shutdown};
use callboard::{ExitReason, TaskOptions};

use crate::actors::{Learner, Player};
use crate::args::Args;

/// How long each player rests after an episode, as if it ran on a slower machine.
const RESTS_MS: [u64; 4] = [1, 1, 2, 200];

#[tokio::main]
async fn main() -> ExitCode {
    let args = match Args::parse() {
        Ok(args) => args,
        Err(status) => return status,
    };
    match train(args).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("learner: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn train(Args { updates, out }: Args) -> Result<(), Box<dyn Error>> {
    let shutdown = Shutdown::builder().grace(Duration::from_secs(10)).install()?;
    // Better to hear of a bad path now than after the training.
    let opened = File::options().append(true).create(true).open(&out);
    opened.map_err(|error| format!("{}: {error}", out.display()))?;

    let (publish, weights) = latest::channel();
    // Spawned first, so that the shutdown stops it last.
    let learner = callboard::spawn(Learner::new(publish, updates, out, shutdown.clone()));
    let players = RESTS_MS
        .map(|rest| callboard::spawn(Player::new(weights.clone(), Duration::from_millis(rest))));

    shutdown::run(&shutdown, async |token| {
        let until_stopped = TaskOptions::new().cancel_on(token);
        let games =
            players.each_ref().map(|it| it.with(until_stopped.clone()).play(learner.clone()));
        for game in games {
            // A game ends by that cancel, or because the learner has died, which `join` reports.
            let _ = game.await;
        }
    })
    .await;

    match learner.join().await {
        ExitReason::Shutdown => Ok(()),
        reason => Err(format!("the learner ended badly: {reason}").into()),
    }
}
