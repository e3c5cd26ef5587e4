//! A whole run: pick workloads, take their samples in turns, report.

use std::fs::{self, File};
use std::io::{self, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};

use clap::Args;

use crate::contender::Contender;
use crate::report::{Chart, Tables, pages};
use crate::series::{Row, Series};
use crate::workload::Workload;
use crate::{catalog, sample};

/// The options of a comparison.
#[derive(Debug, Args)]
pub struct Compare {
    /// The workloads to run [default: all]
    workloads: Vec<String>,
    /// List the workloads and run none
    #[arg(long)]
    list: bool,
    /// The runtimes to run, with commas between them [default: all]
    #[arg(long, short, value_delimiter = ',')]
    runtime: Vec<Contender>,
    /// Leave out the workloads that time Cargo, which are the slowest
    #[arg(long)]
    skip_builds: bool,
    /// Samples of each runtime in each workload [default: 7, fewer for long workloads]
    #[arg(long)]
    rounds: Option<NonZero<usize>>,
    /// How long a sample repeats its workload, unless that has a fixed size
    #[arg(long, default_value_t = 50)]
    millis: u32,
    /// Also write the tables to this file
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Draw the figures in this file
    #[arg(long, value_name = "FILE")]
    svg: Option<PathBuf>,
    /// Run everything, and put the figures in docs/performance.md, its chart and the README
    #[arg(long, conflicts_with_all = ["workloads", "runtime", "list"])]
    publish: bool,
}

impl Compare {
    /// Runs the comparison and prints its tables.
    ///
    /// # Errors
    ///
    /// If the options select nothing, a report cannot be written or a sample fails. A missed target
    /// is no error.
    pub fn run(&self) -> Result<(), String> {
        let workloads = self.select()?;
        if self.list {
            let lines = workloads.iter().map(|it| format!("{:16} {}\n", it.name, it.about));
            return print(&lines.collect::<String>());
        }
        if cfg!(debug_assertions) {
            eprintln!("warning: timings mean nothing without --release");
        }
        if self.publish {
            pages::check()?;
        }
        // A bad path should not cost a whole run, nor an interrupted run the last report.
        for path in self.markdown.iter().chain(&self.svg) {
            let file = File::options().create(true).append(true).open(path);
            file.map_err(|error| cannot_write(path, &error))?;
        }

        let count = workloads.len();
        let mut rows = Vec::new();
        for (done, workload) in workloads.into_iter().enumerate() {
            eprint!("[{:2}/{count}] {} ", done + 1, workload.name);
            rows.push(self.measure(workload));
            eprintln!();
        }

        let tables = Tables(&rows).to_string();
        for (path, text) in [(&self.markdown, &tables), (&self.svg, &Chart(&rows).to_string())] {
            if let Some(path) = path {
                fs::write(path, text).map_err(|error| cannot_write(path, &error))?;
            }
        }
        print(&tables)?;
        if rows.iter().any(|row| row.series.len() < row.workload.contenders.len()) {
            return Err("some samples failed".to_owned());
        }
        if self.publish { pages::publish(&rows) } else { Ok(()) }
    }

    fn select(&self) -> Result<Vec<Workload>, String> {
        let mut workloads = if self.workloads.is_empty() {
            catalog::all()
        } else {
            self.workloads.iter().map(|name| catalog::find(name)).collect::<Result<_, _>>()?
        };
        if self.skip_builds {
            let builds = catalog::building();
            workloads.retain(|workload| builds.iter().all(|build| build.name != workload.name));
        }
        if !self.runtime.is_empty() {
            workloads = workloads.into_iter().map(|it| it.only(&self.runtime)).collect();
            workloads.retain(|workload| !workload.contenders.is_empty());
        }
        if workloads.is_empty() {
            return Err("those options leave no workload to run".to_owned());
        }
        Ok(workloads)
    }

    /// A contender that fails once is out of this workload, and the others go on.
    fn measure(&self, mut workload: Workload) -> Row {
        workload.rounds = self.rounds.map_or(workload.rounds, NonZero::get);
        let mut turns: Vec<_> = workload.contenders.iter().map(|&it| (it, Vec::new())).collect();
        for _ in 0..workload.rounds {
            turns.retain_mut(|(contender, samples)| {
                eprint!(".");
                sample::take(&workload, *contender, self.millis)
                    .map(|figure| samples.push(figure))
                    .inspect_err(|error| eprintln!("{contender} failed: {error}"))
                    .is_ok()
            });
            if !turns.is_empty() {
                turns.rotate_left(1);
            }
        }
        let series = turns.into_iter().map(|(it, samples)| (it, Series::new(samples)));
        Row { workload, series: series.collect() }
    }
}

fn cannot_write(path: &Path, error: &io::Error) -> String {
    format!("cannot write {}: {error}", path.display())
}

fn print(text: &str) -> Result<(), String> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot print: {error}"))
        }
        _ => Ok(()),
    }
}
