//! Finding a simpler run that fails in the same way.

use super::run::{Problem, Run, Scenario};
use super::{FailureKind, Seed, Simulation};

/// What the search may spend. Neither is a time, so that its result repeats.
const RUNS: u32 = 1500;
const STEPS: u64 = 300_000;

/// A longer list of departures or faults is no use to a reader, so those are left to the seed's number.
const LONGEST: usize = 24;

/// At most this many departures are kept while the rest are replaced.
const KEPT: usize = 4;

struct Search<'a, 's> {
    settings: &'a Simulation,
    scenario: Scenario<'s>,
    problem: Problem,
    best: Run,
    /// How many choices the latest attempt made.
    choices: u32,
    runs: u32,
    steps: u64,
}

/// Takes away what a failed run does not need: first its interruption and its faults, then its
/// departures from the plain order.
pub(super) fn shrink(settings: &Simulation, scenario: Scenario<'_>, run: Run) -> Run {
    let Some(problem) = run.problem.clone() else { return run };
    let original = run.seed.clone();
    let mut search =
        Search { settings, scenario, problem, best: run, choices: 0, runs: 0, steps: 0 };
    search.attempt(|seed| seed.order = Some(Vec::new()));
    search.attempt(|seed| seed.interruption = None);
    search.fewer_faults();
    if search.best.faults.len() > LONGEST {
        return search.or_again(original);
    }
    if search.best.seed.order.is_none() {
        let drawn = search.best.seed.clone();
        search.fewer_departures();
        search.replace_departures();
        search.fewer_departures();
        search.fewer_faults();
        if search.best.departures.len() > LONGEST {
            return search.or_again(drawn);
        }
    }
    search.best
}

impl Search<'_, '_> {
    /// The run of an earlier `seed`, unless that fails no longer, as it may if it does not repeat.
    fn or_again(self, seed: Seed) -> Run {
        let again = Run::new(self.settings, seed, self.scenario);
        if again.problem.is_some() { again } else { self.best }
    }

    /// Runs the best seed with a `change`, and keeps that if it fails likewise.
    fn attempt(&mut self, change: impl FnOnce(&mut Seed)) -> bool {
        let mut seed = self.best.seed.clone();
        change(&mut seed);
        if seed == self.best.seed || self.is_spent() {
            return false;
        }
        let mut run = Run::new(self.settings, seed, self.scenario);
        (self.runs, self.steps) = (self.runs + 1, self.steps + run.steps);
        self.choices = run.choices;
        // Each such run takes the whole `blocking_limit`.
        if run.problem.as_ref().is_some_and(|it| it.kind == FailureKind::Blocked) {
            self.runs = RUNS;
        }
        let fails = run.problem.as_ref().is_some_and(|it| it.is_like(&self.problem));
        if fails {
            // What was listed and never came up is dropped.
            run.seed.order.iter_mut().for_each(|order| order.clone_from(&run.departures));
            run.seed.faults.iter_mut().for_each(|faults| faults.clone_from(&run.faults));
            self.best = run;
        }
        fails
    }

    fn fewer_faults(&mut self) {
        self.remove_chunks(|run| &run.faults, |seed, faults| seed.faults = Some(faults));
    }

    fn fewer_departures(&mut self) {
        self.remove_chunks(|run| &run.departures, |seed, order| seed.order = Some(order));
    }

    /// Removes ever smaller chunks of a list, until no single item can go. It works from the end, since
    /// taking away a choice may renumber the later ones.
    fn remove_chunks<T: Clone>(&mut self, list: fn(&Run) -> &[T], set: fn(&mut Seed, Vec<T>)) {
        let mut size = list(&self.best).len();
        while size > 0 {
            let before = list(&self.best).len();
            for start in (0..before).step_by(size).rev() {
                if self.is_spent() {
                    return;
                }
                let mut rest = list(&self.best).to_vec();
                if start < rest.len() {
                    rest.drain(start..(start + size).min(rest.len()));
                    self.attempt(|seed| set(seed, rest));
                }
            }
            if size > 1 || list(&self.best).len() >= before {
                size /= 2;
            }
        }
    }

    /// That renumbering leaves many lists that cannot be cut down, though most bugs need only a few
    /// departures. So this keeps the first few, and tries each single departure in place of the rest.
    fn replace_departures(&mut self) {
        for (choice, kept) in (1..=2).flat_map(|choice| (0..=KEPT).map(move |kept| (choice, kept)))
        {
            let first: Vec<_> = self.best.departures.iter().copied().take(kept).collect();
            for index in first.last().map_or(0, |last| last.0 + 1).. {
                if self.best.departures.len() <= kept + 1 || self.is_spent() {
                    break;
                }
                self.attempt(|seed| seed.order = Some([&first[..], &[(index, choice)]].concat()));
                if index >= self.choices {
                    break;
                }
            }
        }
    }

    fn is_spent(&self) -> bool {
        self.runs >= RUNS || self.steps >= STEPS
    }
}
