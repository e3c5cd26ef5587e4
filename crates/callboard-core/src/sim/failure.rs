//! What a simulation has found.

use std::fmt::{self, Debug, Display, Formatter};
use std::io::{self, BufWriter, Write};

use super::Seed;
use super::run::{Problem, Run};

/// A failure that a search has found prints this many events, and as many faults.
const SHOWN: usize = 60;

/// What a simulation that found nothing has tried.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The runs, less those that only checked that another repeats.
    pub runs: u64,
    /// Those among them that were interrupted.
    pub interruptions: u64,
    /// The steps of all those runs. A step is one poll of one Tokio task.
    pub steps: u64,
}

/// A run that went wrong, shrunk.
///
/// Its text has the problem, the faults that it takes, the events, and the line that replays it. Unless
/// it comes from a replay, those are the last 60 events. `Debug` gives the same text, so that `unwrap` prints it.
#[derive(thiserror::Error)]
pub struct Failure {
    problem: Problem,
    run: Box<Run>,
    shown: usize,
}

/// What went wrong in a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FailureKind {
    /// The scenario panicked.
    Panic,
    /// The scenario returned an `Err`.
    Error,
    /// The scenario did not end within the limits on time and steps.
    Hang,
    /// A task was left that could not end unless time passed. Timers' calls do not count.
    OpenTask,
    /// Blocking code waited for something that the simulator cannot see.
    Blocked,
    /// Two runs of one seed differed.
    Unrepeatable,
    /// A sweep found no point to interrupt the scenario at.
    NothingToInterrupt,
}

impl Failure {
    pub(super) fn new(problem: Problem, run: Run) -> Self {
        Self { problem, run: Box::new(run), shown: SHOWN }
    }

    pub(super) fn in_full(self) -> Self {
        Self { shown: usize::MAX, ..self }
    }

    /// What went wrong.
    pub fn kind(&self) -> FailureKind {
        self.problem.kind
    }

    /// What [`replay`](super::replay) repeats the run from.
    pub fn seed(&self) -> Seed {
        self.run.seed.clone()
    }

    /// The interruption and the [faults](super::fault) that are left after shrinking, in order.
    pub fn faults(&self) -> impl Iterator<Item = &str> {
        self.run.story.faults()
    }

    /// Writes every event in Chrome's trace-event format, which [Perfetto](https://ui.perfetto.dev)
    /// opens. Each task has a row. The axis counts events, and each has its simulated time as an
    /// argument. It buffers and flushes by itself.
    ///
    /// # Errors
    ///
    /// If `out` fails.
    pub fn write_chrome_trace(&self, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        self.run.story.write_chrome_trace(&mut out)?;
        out.flush()
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (problem, Run { seed, story, .. }) = (&self.problem, &*self.run);
        writeln!(f, "{}", problem.text.trim_end())?;
        if self.faults().next().is_some() {
            writeln!(f, "\nIt happens when:")?;
            self.faults().take(self.shown).try_for_each(|fault| writeln!(f, "  {fault}"))?;
            if let more @ 1.. = self.faults().skip(self.shown).count() {
                writeln!(f, "  (and {more} more)")?;
            }
        }
        writeln!(f, "\nIn order:")?;
        story.write(self.shown, f)?;
        writeln!(f, "\nTo replay it, run the test with CALLBOARD_SIM_SEED={seed}")?;
        write!(f, "or call sim::replay(\"{seed}\".parse::<sim::Seed>().unwrap(), scenario)")
    }
}

impl Debug for Failure {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
