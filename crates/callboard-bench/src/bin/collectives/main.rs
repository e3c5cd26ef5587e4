//! Times Callboard's collectives beside Open MPI's on shared memory, and at 100 against 1,000 ranks.
//!
//! `docs/collectives.md` describes the method. `ranks.rs` and `ranks.c` are the two sides of it.

mod floor;
mod mpi;
mod payload;
mod ranks;

use std::process::ExitCode;
use std::sync::Arc;
use std::{env, thread};

use tokio::runtime::{Builder, Runtime};

use crate::mpi::Mpi;
use crate::ranks::{Op, measure};

type Error = Box<dyn std::error::Error + Send + Sync>;

const USAGE: &str = "\
usage: collectives [--host-network] [PART]...

A PART is a number of ranks, from 2 to 64, to compare with Open MPI, or `scaling`.
The default is: 2 8 64 scaling

  --host-network  do not confine mpirun, which then listens on every interface";

/// The `u64`s in 1 MiB.
const LARGE: usize = 1 << 17;

/// A workload's speed as a multiple of Open MPI's in the same run, and what it should be.
struct Verdict {
    size: usize,
    op: Op,
    bytes: &'static str,
    ratio: f64,
    target: f64,
}

impl Verdict {
    fn is_met(&self) -> bool {
        self.ratio >= self.target
    }
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Error> {
    let (mut sizes, mut scaling, mut confine) = (Vec::new(), false, true);
    for argument in env::args().skip(1) {
        match (argument.as_str(), argument.parse()) {
            (_, Ok(size @ 2..=64)) => sizes.push(size),
            ("scaling", _) => scaling = true,
            ("--host-network", _) => confine = false,
            ("-h" | "--help", _) => {
                println!("{USAGE}");
                return Ok(());
            }
            _ => return Err(format!("unexpected argument {argument:?}\n\n{USAGE}").into()),
        }
    }
    if sizes.is_empty() && !scaling {
        (sizes, scaling) = (vec![2, 8, 64], true);
    }

    let cores = thread::available_parallelism()?.get();
    let runtime = Builder::new_multi_thread().worker_threads(cores).build()?;
    if !sizes.is_empty() {
        let mpi = Mpi::build(cores, confine)?;
        println!("Microseconds for each operation, on {cores} cores.\n");
        println!("| Ranks | Operation | Bytes | Open MPI | Copied | Ratio | Shared | Ratio |");
        println!("|--:|---|--:|--:|--:|--:|--:|--:|");
        let mut verdicts = Vec::new();
        for size in sizes {
            verdicts.extend(compare(&runtime, &mpi, size)?);
        }
        println!();
        report(&verdicts);
    }
    if scaling {
        scale(&runtime)?;
    }
    Ok(())
}

/// Prints a row for each workload, and judges those that have a target.
fn compare(runtime: &Runtime, mpi: &Mpi, size: usize) -> Result<Vec<Verdict>, Error> {
    let small = Op::ALL.map(|op| (op, 1));
    let large = [Op::Broadcast, Op::AllGather, Op::AllReduce].map(|op| (op, LARGE));
    let workloads = [&small[..], &large].concat();

    let mut verdicts = Vec::new();
    for (&(op, words), theirs) in workloads.iter().zip(mpi.measure(size, &workloads)?) {
        let cells = |ours: f64| format!("{} | {}x", figure(ours * 1e6), figure(theirs / ours));
        let (bytes, copied, shared) = if words == LARGE {
            let copied = measure::<Vec<u64>>(runtime, size, op, words)?;
            ("1 MiB", copied, cells(measure::<Arc<Vec<u64>>>(runtime, size, op, words)?))
        } else {
            let bytes = if op == Op::Barrier { "0" } else { "8" };
            (bytes, measure::<u64>(runtime, size, op, words)?, "|".to_owned())
        };
        if let Some(target) = target(size, op, words) {
            verdicts.push(Verdict { size, op, bytes, ratio: theirs / copied, target });
        }
        let (name, theirs) = (op.name(), figure(theirs * 1e6));
        println!("| {size} | {name} | {bytes} | {theirs} | {} | {shared} |", cells(copied));
        if (size, op) == (2, Op::Barrier) {
            println!(
                "| 2 | bare Tokio barrier | 0 | {theirs} | {} | | |",
                cells(floor::measure(runtime)?)
            );
        }
    }
    Ok(verdicts)
}

/// How many times as fast as Open MPI a workload with copied values should be.
fn target(size: usize, op: Op, words: usize) -> Option<f64> {
    match (size, op, words) {
        (_, Op::AllGather, LARGE) => Some(0.8),
        (2, ..) => Some(1.0),
        _ => None,
    }
}

fn report(verdicts: &[Verdict]) {
    println!("| Ranks | Operation | Bytes | Ratio | Target | Met |");
    println!("|--:|---|--:|--:|--:|---|");
    for verdict @ Verdict { size, op, bytes, ratio, target } in verdicts {
        let met = if verdict.is_met() { "yes" } else { "no" };
        println!("| {size} | {} | {bytes} | {}x | {target}x | {met} |", op.name(), figure(*ratio));
    }
    let met = verdicts.iter().filter(|verdict| verdict.is_met()).count();
    println!("\n{met} of {} targets are met.\n", verdicts.len());
}

fn scale(runtime: &Runtime) -> Result<(), Error> {
    println!("Microseconds for each operation, with 8 bytes from each rank.\n");
    println!("| Operation | 100 ranks | 1,000 ranks | Time grows | Data delivered grows |");
    println!("|---|--:|--:|--:|--:|");
    for op in Op::ALL {
        let few = measure::<u64>(runtime, 100, op, 1)?;
        let many = measure::<u64>(runtime, 1000, op, 1)?;
        let [few, many, growth] = [few * 1e6, many * 1e6, many / few].map(figure);
        let data = if op == Op::AllGather { 100 } else { 10 };
        println!("| {} | {few} | {many} | {growth}x | {data}x |", op.name());
    }
    Ok(())
}

fn figure(value: f64) -> String {
    let decimals = [1.0, 10.0, 100.0].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$}")
}
