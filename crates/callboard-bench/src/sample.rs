//! One sample: both the process that takes it and the way to start that process.

use std::path::Path;
use std::process::{self, Command, Stdio};
use std::time::Duration;
use std::{env, panic, thread};

use clap::Parser;

use crate::catalog;
use crate::clock::Clock;
use crate::contender::Contender;
use crate::workload::Workload;

/// How long past its time a sample may run before it is taken to have lost a message.
const PATIENCE: Duration = Duration::from_mins(2);

/// Takes one sample in this process and prints its figure, as a profiler needs it
#[derive(Debug, Parser)]
pub struct Sample {
    workload: String,
    runtime: Contender,
    /// How long to repeat the workload, unless it has a fixed size
    #[arg(long, default_value_t = 1000)]
    millis: u32,
}

impl Sample {
    /// Prints the figure. If any thread panics or the workload hangs, the process exits instead.
    ///
    /// # Errors
    ///
    /// If there is no such workload, or the runtime takes no part in it.
    pub fn print(&self) -> Result<(), String> {
        let workload = catalog::find(&self.workload)?;
        if !workload.contenders.contains(&self.runtime) {
            return Err(format!("{} takes no part in {}", self.runtime, workload.name));
        }
        let budget = Duration::from_millis(self.millis.into());
        exit_on_trouble(2 * budget + PATIENCE);
        let program = || (workload.program)(self.runtime, Clock::new(budget));
        println!("{}", workload.stage.run(self.runtime, program));
        Ok(())
    }
}

/// Every library catches its actors' panics, which would hide a failed check.
fn exit_on_trouble(limit: Duration) {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        report(info);
        process::exit(1);
    }));
    thread::spawn(move || {
        thread::sleep(limit);
        panic!("the workload has not ended after {limit:?}");
    });
}

/// Takes a sample in a new process.
pub(crate) fn take(workload: &Workload, contender: Contender, millis: u32) -> Result<f64, String> {
    let myself = env::current_exe().map_err(|error| error.to_string())?;
    let mut command;
    if workload.unit.is_memory() {
        command = memory_binary(&myself);
    } else {
        command = Command::new(myself);
        command.arg("sample");
    }
    command.args([workload.name, &contender.to_string(), "--millis", &millis.to_string()]);
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.map_err(|error| format!("cannot run {command:?}: {error}"))?;
    if !output.status.success() {
        return Err(output.status.to_string());
    }
    let figure = String::from_utf8_lossy(&output.stdout);
    figure.trim().parse().map_err(|_| format!("{figure:?} is not a figure"))
}

/// The one beside this program, so that copies of both go on measuring the code they were built from.
fn memory_binary(myself: &Path) -> Command {
    let beside = myself.with_file_name(format!("memory{}", env::consts::EXE_SUFFIX));
    // `cargo run` has built only the binary that it runs, so the other may be stale.
    if env::var_os("CARGO_MANIFEST_PATH").is_none() && beside.exists() {
        return Command::new(beside);
    }
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["run", "--quiet", "--bin", "memory"]);
    cargo.args(["--manifest-path", env!("CARGO_MANIFEST_PATH")]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release")).arg("--");
    cargo
}
