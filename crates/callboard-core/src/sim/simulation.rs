//! Choosing which runs to make, and judging them.

use std::env::{self, VarError};
use std::fmt::Display;
use std::fs::File;
use std::ops::Range;
use std::str::FromStr;
use std::time::Duration;

use futures_util::FutureExt;

use super::run::{Problem, Run, Scenario};
use super::shrink::shrink;
use super::{Failure, FailureKind, Interruption, Report, Seed};

/// A simulation's settings, for when [`explore`](super::explore), [`sweep`](super::sweep) and
/// [`replay`](super::replay) do not suit as they are.
///
/// Each method that runs a scenario builds Tokio runtimes of its own, on this thread.
///
/// ```
/// use callboard::sim::{self, Interruption, Simulation};
///
/// let simulation = Simulation::new().by([Interruption::Cancel, Interruption::Deadline]).orders(5);
/// let report = simulation.sweep(|| async {
///     let task = callboard::spawn_task(tokio::task::yield_now());
///     sim::interrupt(&task);
///     assert!(task.await.err().is_none_or(|error| error.is_cancelled()));
/// })?;
/// assert!(report.interruptions > 0);
/// # Ok::<(), sim::Failure>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Simulation {
    seeds: Range<u64>,
    by: Vec<Interruption>,
    orders: u64,
    checks_repeats: bool,
    pub(super) time_limit: Duration,
    pub(super) step_limit: u64,
    pub(super) blocking_limit: Duration,
    pub(super) prints_panics: bool,
}

/// What a scenario may return: nothing, or a `Result` whose `Err` is a failure.
pub trait Verdict {
    /// The text of the error, if it is one.
    fn into_error(self) -> Option<String>;
}

impl Verdict for () {
    fn into_error(self) -> Option<String> {
        None
    }
}

impl<E: Display> Verdict for Result<(), E> {
    fn into_error(self) -> Option<String> {
        self.err().map(|error| error.to_string())
    }
}

impl Simulation {
    /// The defaults, which each setting gives.
    pub fn new() -> Self {
        Self {
            seeds: 0..1000,
            by: vec![Interruption::Cancel],
            orders: 0,
            checks_repeats: true,
            time_limit: Duration::from_hours(1),
            step_limit: 200_000,
            blocking_limit: Duration::from_secs(10),
            prints_panics: false,
        }
    }

    /// The seeds to explore. The default is `0..1000`.
    ///
    /// # Panics
    ///
    /// If there are none.
    #[track_caller]
    pub fn seeds(self, seeds: Range<u64>) -> Self {
        assert!(!seeds.is_empty(), "a simulation needs a seed, and {seeds:?} has none");
        Self { seeds, ..self }
    }

    /// The interruptions to sweep with, each in runs of its own. The default is a cancel.
    ///
    /// # Panics
    ///
    /// If there are none.
    #[track_caller]
    pub fn by(self, interruptions: impl IntoIterator<Item = Interruption>) -> Self {
        let by: Vec<_> = interruptions.into_iter().collect();
        assert!(!by.is_empty(), "a sweep needs a kind of interruption");
        Self { by, ..self }
    }

    /// After the plain order, sweeps the orders and faults of this many seeds too, from the first. The
    /// default is none.
    pub fn orders(self, orders: u64) -> Self {
        Self { orders, ..self }
    }

    /// Whether a run that does not repeat itself is a failure, as it is by default. If not, a scenario
    /// that is partly outside the simulator's control is still explored, but its failures may not replay.
    pub fn check_repeats(self, checks_repeats: bool) -> Self {
        Self { checks_repeats, ..self }
    }

    /// After this much simulated time, a run is a hang. The default is an hour.
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// After this many steps, a run is a hang. The default is 200,000.
    pub fn step_limit(self, step_limit: u64) -> Self {
        Self { step_limit, ..self }
    }

    /// For how much real time blocking code may keep everything else waiting. The default is 10 s.
    pub fn blocking_limit(self, blocking_limit: Duration) -> Self {
        Self { blocking_limit, ..self }
    }

    /// [`explore`](super::explore), with these settings.
    ///
    /// # Errors
    ///
    /// At the first run that fails.
    pub fn explore<F: Future<Output: Verdict>>(
        &self,
        scenario: impl Fn() -> F,
    ) -> Result<Report, Failure> {
        self.search(scenario, &|search| search.explore())
    }

    /// [`sweep`](super::sweep), with these settings.
    ///
    /// # Errors
    ///
    /// At the first run that fails, or if there is no point for one of the interruptions.
    pub fn sweep<F: Future<Output: Verdict>>(
        &self,
        scenario: impl Fn() -> F,
    ) -> Result<Report, Failure> {
        self.search(scenario, &|search| search.sweep())
    }

    /// Explores the scenario, and if it marks a task, sweeps it too. This is what `#[sim::test]` does.
    ///
    /// # Errors
    ///
    /// At the first run that fails.
    pub fn run<F: Future<Output: Verdict>>(
        &self,
        scenario: impl Fn() -> F,
    ) -> Result<Report, Failure> {
        self.search(scenario, &|search| {
            search.explore()?;
            if search.has_marks { search.sweep() } else { Ok(()) }
        })
    }

    /// [`replay`](super::replay), with these settings.
    ///
    /// # Errors
    ///
    /// If the run fails.
    pub fn replay<F: Future<Output: Verdict>>(
        &self,
        seed: impl Into<Seed>,
        scenario: impl Fn() -> F,
    ) -> Result<Report, Failure> {
        let seed = seed.into();
        self.conduct(scenario, &|search| search.judge(seed.clone(), Care::Replay).map(drop))
            .map_err(Failure::in_full)
    }

    fn search<F: Future<Output: Verdict>>(
        &self,
        scenario: impl Fn() -> F,
        plan: Plan<'_>,
    ) -> Result<Report, Failure> {
        if let Some(seed) = variable::<Seed>("CALLBOARD_SIM_SEED") {
            return Self { prints_panics: true, ..self.clone() }.replay(seed, scenario);
        }
        let (first, count) =
            (self.seeds.start, variable::<std::num::NonZeroU64>("CALLBOARD_SIM_SEEDS"));
        let seeds =
            count.map_or(self.seeds.clone(), |count| first..first.saturating_add(count.get()));
        Self { seeds, ..self.clone() }.conduct(scenario, plan)
    }

    fn conduct<F: Future<Output: Verdict>>(
        &self,
        scenario: impl Fn() -> F,
        plan: Plan<'_>,
    ) -> Result<Report, Failure> {
        assert!(
            tokio::runtime::Handle::try_current().is_err(),
            "a simulation builds its own runtimes, so start it from a plain `#[test]`, and not from async code"
        );
        let scenario = || scenario().map(|it| it.into_error().map_or(Ok(()), Err)).boxed_local();
        let (report, has_marks) = (Report::default(), false);
        let mut search = Search { settings: self, scenario: &scenario, report, has_marks };
        plan(&mut search).map(|()| search.report).inspect_err(save_trace)
    }
}

impl Default for Simulation {
    fn default() -> Self {
        Self::new()
    }
}

fn variable<T: FromStr<Err: Display>>(name: &str) -> Option<T> {
    let parsed = match env::var(name) {
        Err(VarError::NotPresent) => return None,
        Ok(text) if text.is_empty() => return None,
        Ok(text) => text.parse().map_err(|error: T::Err| error.to_string()),
        Err(error) => Err(error.to_string()),
    };
    Some(parsed.unwrap_or_else(|error| panic!("{name} cannot be read: {error}")))
}

fn save_trace(failure: &Failure) {
    if let Some(path) = variable::<String>("CALLBOARD_SIM_TRACE")
        && let Err(error) = File::create(&path).and_then(|file| failure.write_chrome_trace(file))
    {
        eprintln!(
            "the trace could not be written to {path}, which CALLBOARD_SIM_TRACE names: {error}"
        );
    }
}

type Plan<'a> = &'a dyn Fn(&mut Search<'_>) -> Result<(), Failure>;

struct Search<'a> {
    settings: &'a Simulation,
    scenario: Scenario<'a>,
    report: Report,
    has_marks: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Care {
    /// It is run again only if it fails.
    Once,
    Twice,
    /// It is neither run again nor shrunk.
    Replay,
}

impl Care {
    /// The first few runs are checked, and then enough to find what only some orders bring out.
    fn of(index: u64) -> Self {
        if index < 16 || index.is_multiple_of(16) { Self::Twice } else { Self::Once }
    }
}

impl Search<'_> {
    fn explore(&mut self) -> Result<(), Failure> {
        for (index, number) in (0..).zip(self.settings.seeds.clone()) {
            self.judge(number.into(), Care::of(index))?;
        }
        Ok(())
    }

    fn sweep(&mut self) -> Result<(), Failure> {
        let Simulation { by, seeds, orders, .. } = self.settings;
        for &by in by {
            let before = self.report.interruptions;
            let plain = self.sweep_order(by, &Seed::plain())?;
            for number in seeds.start..seeds.start.saturating_add(*orders) {
                self.sweep_order(by, &number.into())?;
            }
            if self.report.interruptions == before {
                let text = if plain.points.is_some() {
                    format!(
                        "the marked task has no point for a {}: it has ended, or it makes no call",
                        by.name()
                    )
                } else {
                    "the scenario marks no task: pass one to `sim::interrupt`".to_owned()
                };
                return Err(Failure::new(
                    Problem::new(FailureKind::NothingToInterrupt, text),
                    plain,
                ));
            }
        }
        Ok(())
    }

    /// Counts the points in a run that is interrupted at none, which it returns, and then tries each.
    fn sweep_order(&mut self, by: Interruption, order: &Seed) -> Result<Run, Failure> {
        let at = |point| Seed { interruption: Some((by, point)), ..order.clone() };
        let whole = self.judge(at(u32::MAX), Care::Twice)?;
        for point in 0..whole.points.unwrap_or(0) {
            self.judge(at(point), Care::of(point.into()))?;
        }
        Ok(whole)
    }

    fn judge(&mut self, seed: Seed, care: Care) -> Result<Run, Failure> {
        let Self { settings, scenario, .. } = *self;
        let mut run = Run::new(settings, seed, scenario);
        let is_interrupted =
            run.seed.interruption.zip(run.points).is_some_and(|(it, reached)| it.1 < reached);
        self.report.runs += 1;
        self.report.interruptions += u64::from(is_interrupted);
        self.report.steps += run.steps;
        self.has_marks |= run.points.is_some();

        let kind = run.problem.as_ref().map(|problem| problem.kind);
        // Each run that is blocked takes the whole limit.
        if care != Care::Replay && kind != Some(FailureKind::Blocked) {
            if settings.checks_repeats && (care == Care::Twice || kind.is_some()) {
                run = self.repeat(run)?;
            }
            run = shrink(settings, scenario, run);
            if settings.checks_repeats && kind.is_some() {
                run = self.repeat(run)?;
            }
        }
        match run.problem.clone() {
            Some(problem) => Err(Failure::new(problem, run)),
            None => Ok(run),
        }
    }

    fn repeat(&self, run: Run) -> Result<Run, Failure> {
        let again = Run::new(self.settings, run.seed.clone(), self.scenario);
        let Some([first, second]) = run.difference(&again) else { return Ok(run) };
        let run = if run.problem.is_none() && again.problem.is_some() { again } else { run };
        let failed = run.problem.as_ref().map(|it| format!("\nIn one of them, {}", it.text));
        let text = format!(
            "the scenario does not repeat itself. Two runs of one seed part where\n  \
             in one, {first}\n  in the other, {second}\n\
             The usual causes are a `select!` that is not `biased`, several receivers of one `watch`, \
             the order of a `HashMap`,\nrandom numbers, the system clock, real threads or sockets, and \
             a static that outlives a run.{}",
            failed.unwrap_or_default()
        );
        Err(Failure::new(Problem::new(FailureKind::Unrepeatable, text), run))
    }
}
