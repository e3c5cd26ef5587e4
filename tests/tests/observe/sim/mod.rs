//! The simulator, the bugs that it must find, and Callboard itself under it.

mod callboard_itself;
mod control;
mod failures;
mod interruptions;
mod races;

use callboard::sim::{Failure, FailureKind, Report, Simulation};

/// Checks a program that has a bug unless it is told that it `is_fixed`. The `search` must find a
/// failure of this `kind` with these `words`, which then replays 100 times. It must pass the fix.
#[track_caller]
fn plant<F: Future<Output = ()>>(
    search: Search,
    (kind, words): (FailureKind, &str),
    program: impl Fn(bool) -> F,
) -> Failure {
    let failure = search.find(0..1000, || program(false)).expect_err("the bug is found");
    let text = failure.to_string();
    assert!(failure.kind() == kind && text.contains(words), "{text}");

    let seed: callboard::sim::Seed = failure.seed().to_string().parse().unwrap();
    let replay =
        || callboard::sim::replay(seed.clone(), || program(false)).unwrap_err().to_string();
    let whole = replay();
    assert!(
        text.lines().all(|line| whole.contains(line)
            || line.contains("a replay prints")
            || line.contains("0ns")),
        "{whole}"
    );
    for _ in 1..100 {
        assert_eq!(replay(), whole);
    }
    search.find(0..50, || program(true)).unwrap();
    failure
}

#[derive(Clone, Copy)]
enum Search {
    Explore,
    Sweep(callboard::sim::Interruption),
}

impl Search {
    fn find<F: Future<Output = ()>>(
        self,
        seeds: std::ops::Range<u64>,
        scenario: impl Fn() -> F,
    ) -> Result<Report, Failure> {
        match self {
            Self::Explore => Simulation::new().seeds(seeds).explore(scenario),
            Self::Sweep(by) => Simulation::new().by([by]).sweep(scenario),
        }
    }
}

/// One number, which stands for a row in a database.
struct Cell(i64);

#[callboard::actor]
impl Cell {
    fn get(&self) -> i64 {
        self.0
    }

    fn set(&mut self, value: i64) {
        self.0 = value;
    }

    fn add(&mut self, by: i64) -> i64 {
        self.0 += by;
        self.0
    }
}

fn cell(value: i64) -> CellRef {
    callboard::spawn(Cell(value))
}

async fn sleep_ms(millis: u64) {
    tokio::time::sleep(std::time::Duration::from_millis(millis)).await;
}
