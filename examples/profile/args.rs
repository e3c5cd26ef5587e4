//! The command line.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use lexopt::prelude::*;

const USAGE: &str = "usage: profile [--ranks N] [FILE]...";

pub(crate) struct Args {
    pub(crate) ranks: usize,
    pub(crate) files: Vec<PathBuf>,
}

impl Args {
    /// Returns the exit status instead if it has printed help or a complaint.
    pub(crate) fn parse() -> Result<Self, ExitCode> {
        let (mut ranks, mut files) = (4, Vec::new());
        let mut parser = lexopt::Parser::from_env();
        let misused = |error| {
            eprintln!("profile: {error}\n{USAGE}");
            ExitCode::from(2)
        };
        while let Some(arg) = parser.next().map_err(misused)? {
            match arg {
                Long("ranks") => {
                    ranks = parser.value().and_then(|it| it.parse_with(width)).map_err(misused)?;
                }
                Long("help") | Short('h') => {
                    println!(
                        "{USAGE}\nSums up the spans in Chrome traces (.json or .json.gz), by name."
                    );
                    return Err(ExitCode::SUCCESS);
                }
                Value(path) => files.push(path.into()),
                _ => return Err(misused(arg.unexpected())),
            }
        }
        if files.is_empty() {
            files.push(Path::new(env!("CARGO_MANIFEST_DIR")).join("profile/sample.json"));
        }
        Ok(Self { ranks, files })
    }
}

/// Each rank needs a thread of Tokio's blocking pool.
fn width(text: &str) -> Result<usize, &'static str> {
    let ranks = text.parse().ok().filter(|ranks| (1..=256).contains(ranks));
    ranks.ok_or("--ranks takes a number from 1 to 256")
}
