//! Prints each span name's count, total and percentiles, from traces in Chrome's JSON format. A file
//! whose name ends in `.gz` is unpacked.
//!
//! ```text
//! cargo run --release -p callboard-examples --features profile --example profile -- [--ranks N] [FILE]...
//! ```
//!
//! It is a pipeline of two stages. In the first, each rank parses its share of the files. In the
//! second, ranks exchange the spans so that each name has one owner, which alone can tell its
//! percentiles, and rank 0 gathers the rows. Durations are whole
//! nanoseconds, so the result does not depend on the order in which they are added.

#![forbid(unsafe_code)]

mod args;
mod pairs;
mod table;
mod trace;

use std::collections::HashMap;
use std::error::Error;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use callboard::pipeline::{Key, Pipeline, Stage, StageContext};
use callboard::shutdown::Shutdown;
use callboard::{TaskOptions, context};

use crate::args::Args;
use crate::table::Row;

/// The durations of each name, in nanoseconds.
type Spans = HashMap<String, Vec<u64>>;
type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const SPANS: Key<Spans> = Key::new("spans");
const ROWS: Key<Vec<Row>> = Key::new("rows");

#[tokio::main]
async fn main() -> ExitCode {
    let args = match Args::parse() {
        Ok(args) => args,
        Err(status) => return status,
    };
    match profile(args).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("profile: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn profile(Args { ranks, files }: Args) -> Result<()> {
    let files = Arc::<[PathBuf]>::from(files);
    let pipeline = Pipeline::new([
        Stage::builder("parse")
            .ranks(ranks)
            .output(&SPANS)
            .blocking_body(move |cx| parse(&cx, &files)),
        (Stage::builder("summarise").ranks(ranks).input(SPANS.own_rank()).output(&ROWS))
            .blocking_body(summarise),
    ])?;

    let options = TaskOptions::new().name("profile").cancel_on(Shutdown::install()?.token());
    let mut report = pipeline.want(&ROWS).options(options).start()?.await;
    match report.result() {
        Ok(()) => {}
        Err(error) if error.is_cancelled() => return Err("interrupted".into()),
        // Which rank read a broken file is of no interest to the user.
        Err(error) => return Err(error.inner().to_string().into()),
    }

    match io::stdout().write_all(table::format(report.take(&ROWS)?).as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Reads every `ranks`th file.
fn parse(cx: &StageContext, files: &[PathBuf]) -> Result<()> {
    let mut spans = Spans::new();
    let share = files.iter().skip(cx.rank()).step_by(cx.ranks());
    for path in share.take_while(|_| !context::is_cancelled()) {
        // A name must not start a line of its own, or drive the terminal.
        let name = path.to_string_lossy().replace(char::is_control, " ");
        let about = |text: &dyn std::fmt::Display| format!("{name}: {text}");
        if let Some(warning) = trace::read(path, &mut spans).map_err(|error| about(&error))? {
            eprintln!("profile: {}", about(&warning));
        }
    }
    Ok(cx.put(&SPANS, spans)?)
}

/// Sends each name's durations to the rank that owns the name, and gathers the owners' rows.
fn summarise(mut cx: StageContext) -> Result<()> {
    // Not `RandomState`: every rank must find the same owner.
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let mut outgoing = vec![Vec::new(); cx.ranks()];
    for (name, durations) in cx.take(&SPANS)? {
        let owner = usize::try_from(hasher.hash_one(&name) % cx.ranks() as u64)?;
        outgoing[owner].push((name, durations));
    }

    let mut owned = Spans::new();
    for (name, durations) in cx.comm.all_to_all(outgoing).blocking_get()?.into_iter().flatten() {
        owned.entry(name).or_default().extend(durations);
    }

    let rows: Vec<_> =
        owned.into_iter().map(|(name, durations)| Row::new(name, durations)).collect();
    if let Some(rows) = cx.comm.gather(0, rows).blocking_get()? {
        cx.put(&ROWS, rows.concat())?;
    }
    Ok(())
}
