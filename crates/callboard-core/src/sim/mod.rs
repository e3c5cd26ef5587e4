//! Runs a scenario in many orders, or with a cancel at each of its awaits, and replays what fails.
//!
//! Depend on `callboard`, whose `sim` module documents it.

// A `simulation` chooses the runs. Each `run` has a `world`, which the layers below see through
// `runtime::sim`. In that, the `scheduler` lets one worker go at a time, `choose` says which,
// `interrupt` strikes at the planned point, and the `story` records it all. A run that fails goes
// through `shrink`, and becomes a `failure`.

mod choose;
mod failure;
mod interrupt;
mod run;
mod scheduler;
mod seed;
mod shrink;
mod simulation;
pub(crate) mod story;
mod world;

use std::any::Any;
use std::fmt::Display;
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use self::failure::{Failure, FailureKind, Report};
pub use self::interrupt::Interruption;
use self::interrupt::Mark;
pub use self::seed::{ParseSeedError, Seed};
pub use self::simulation::{Simulation, Verdict};
use self::world::World;
use crate::task::AsTask;

/// Runs `scenario` once for each seed, each with its own order of events, on paused time.
///
/// # Errors
///
/// At the first run that fails, which is then shrunk.
///
/// # Panics
///
/// Inside a Tokio runtime, or if there are no seeds.
///
/// ```
/// use callboard::{sim, spawn_task};
///
/// let found = sim::explore(0..100, || async {
///     let (first, second) = (spawn_task(async {}), spawn_task(async {}));
///     second.await.unwrap();
///     assert!(first.state().has_ended(), "nothing promises this");
/// });
/// assert_eq!(found.unwrap_err().kind(), sim::FailureKind::Panic);
/// ```
#[track_caller]
pub fn explore<F: Future<Output: Verdict>>(
    seeds: Range<u64>,
    scenario: impl Fn() -> F,
) -> Result<Report, Failure> {
    Simulation::new().seeds(seeds).explore(scenario)
}

/// Runs `scenario` with a recursive cancel of the [marked](interrupt()) task at each point in turn:
/// before that task or a descendant begins, at both ends of each of their awaits, and as they return.
///
/// # Errors
///
/// At the first run that fails, or if the scenario marks no task.
///
/// # Panics
///
/// Inside a Tokio runtime.
pub fn sweep<F: Future<Output: Verdict>>(scenario: impl Fn() -> F) -> Result<Report, Failure> {
    Simulation::new().sweep(scenario)
}

/// Runs `scenario` once, as it ran under `seed`.
///
/// # Errors
///
/// If the run fails.
///
/// # Panics
///
/// Inside a Tokio runtime.
pub fn replay<F: Future<Output: Verdict>>(
    seed: impl Into<Seed>,
    scenario: impl Fn() -> F,
) -> Result<Report, Failure> {
    Simulation::new().replay(seed, scenario)
}

/// Marks `task` as the one that a [`sweep`] interrupts. If several are marked, each run interrupts one.
///
/// Outside a sweep, it does nothing.
#[track_caller]
pub fn interrupt(task: &impl AsTask) {
    let mark = Mark { root: task.task_ref(), location: Location::caller() };
    World::with(|world| world.points.lock().mark(mark));
}

/// Whether the fault with this `name` happens now. The seed decides, with this `chance` from 0 to 1.
///
/// A failure lists the fewest faults that still cause it. None happens in a sweep's plain order, or
/// outside a simulation.
///
/// # Panics
///
/// If `chance` is not between 0 and 1.
#[track_caller]
pub fn fault(name: impl Display, chance: f64) -> bool {
    assert!((0.0..=1.0).contains(&chance), "a fault's chance is from 0 to 1, and not {chance}");
    if !crate::runtime::sim::is_on() {
        return false;
    }
    let name = name.to_string();
    let happens = World::with(|world| world.chance.lock().fault(&name, chance)) == Some(true);
    if happens {
        World::with(|world| world.story.lock().fault(name));
    }
    happens
}

/// A number in `range`, drawn from the seed.
///
/// # Panics
///
/// Outside a simulation, or if `range` is empty.
#[track_caller]
pub fn random(range: Range<u64>) -> u64 {
    assert!(!range.is_empty(), "there is no number in {range:?}");
    World::with(|world| world.chance.lock().values.u64(range))
        .expect("`sim::random` needs a simulation")
}

/// Adds a line to the events that a failure prints. Two runs of one seed must note the same.
///
/// Outside a simulation, it does nothing.
pub fn note(text: impl Display) {
    if crate::runtime::sim::is_on() {
        let text = text.to_string();
        World::with(|world| world.story.lock().note(text));
    }
}

/// A clone of the value with this `name`, which `make` makes once in each run. It outlasts a
/// [`ProcessLoss`](Interruption::ProcessLoss), so a value whose clones share their contents can stand
/// for a disk, or for another system.
///
/// # Panics
///
/// Outside a simulation, or if the name has a value of another type.
#[track_caller]
pub fn durable<T: Clone + Send + Sync + 'static>(name: &str, make: impl FnOnce() -> T) -> T {
    let find =
        |world: &World| world.durables.lock().iter().find(|it| it.0 == name).map(|it| it.1.clone());
    let found = World::with(find).expect("`sim::durable` needs a simulation");
    let value = found.unwrap_or_else(|| {
        let value: Arc<dyn Any + Send + Sync> = Arc::new(make());
        World::with(|world| world.durables.lock().push((name.to_owned(), value.clone())));
        value
    });
    let Some(value) = value.downcast_ref::<T>() else {
        panic!("the durable {name:?} has another type")
    };
    value.clone()
}

/// The simulated time since the run began. Unlike Tokio's clock, it goes on through a
/// [`ProcessLoss`](Interruption::ProcessLoss). Outside a simulation, it is zero.
pub fn elapsed() -> Duration {
    World::with(|world| world.story.lock().elapsed()).unwrap_or_default()
}

/// Whether the scenario has started again after a [`ProcessLoss`](Interruption::ProcessLoss).
pub fn has_restarted() -> bool {
    World::with(|world| world.restarts.load(Relaxed) > 0) == Some(true)
}
