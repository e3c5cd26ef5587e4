//! The benchmark's command line.

#![forbid(unsafe_code)]

use std::process::ExitCode;

use benchmarks::{Compare, Sample};
use clap::{Parser, Subcommand};

/// Measures Callboard beside kameo, ractor, xtra, actix and a hand-written actor.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
struct Cli {
    #[command(flatten)]
    compare: Compare,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    Sample(Sample),
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let outcome = match cli.command {
        Some(Command::Sample(sample)) => sample.print(),
        None => cli.compare.run(),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
