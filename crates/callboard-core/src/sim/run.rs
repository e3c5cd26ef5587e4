//! One run of a scenario, on a runtime of its own.

use std::cell::Cell;
use std::future::poll_fn;
use std::panic::{self, AssertUnwindSafe};
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Once};
use std::task::{Context, Poll, Waker};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::runtime::{Builder, LocalOptions, LocalRuntime};
use tokio::time::{Sleep, sleep};

use super::scheduler::Gate;
use super::seed::{Departure, Fault};
use super::story::Story;
use super::world::World;
use super::{FailureKind, Seed, Simulation};
use crate::runtime::{Worker, sim};
use crate::system::System;
use crate::util::catch;

/// Makes the future of one run. Its `Err` is the text of the scenario's own.
pub(super) type Scenario<'a> = &'a dyn Fn() -> LocalBoxFuture<'a, Result<(), String>>;

pub(super) struct Run {
    pub(super) seed: Seed,
    pub(super) problem: Option<Problem>,
    pub(super) story: Story,
    pub(super) steps: u64,
    /// How many choices of order it made.
    pub(super) choices: u32,
    pub(super) departures: Vec<Departure>,
    /// Those of the scenario's that happened.
    pub(super) faults: Vec<Fault>,
    /// How many points for its kind of interruption it reached, if it marked a task.
    pub(super) points: Option<u32>,
}

#[derive(Clone)]
pub(super) struct Problem {
    pub(super) kind: FailureKind,
    pub(super) text: String,
}

impl Problem {
    pub(super) fn new(kind: FailureKind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into() }
    }

    /// Whether the two come from one bug, as far as can be told. A panic's first line is its place.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        self.kind == other.kind
            && (self.kind != FailureKind::Panic
                || self.text.lines().next() == other.text.lines().next())
    }
}

impl Run {
    pub(super) fn new(settings: &Simulation, seed: Seed, scenario: Scenario<'_>) -> Self {
        catch_panics_in_stories();
        let world = Arc::new(World::new(&seed, settings.blocking_limit, settings.prints_panics));
        sim::enter(world.clone(), || {
            let verdict = Cell::new(None);
            // A process that is lost is only frozen, so that no destructor of its can affect the next.
            let mut processes = Vec::new();
            let problem = loop {
                let mut process = Process::start(&world, scenario, &verdict);
                let end = process.run(settings);
                processes.push(process);
                match end {
                    End::Lost => world.restarts.fetch_add(1, Relaxed),
                    End::Passed => break None,
                    End::Failed(problem) => break Some(problem),
                };
            };
            let (steps, (choices, departures)) = {
                let scheduler = world.scheduler.lock();
                (scheduler.steps, scheduler.order.made())
            };
            let points = Some(world.points.lock()).filter(|it| it.has_marks).map(|it| it.count);
            let faults = world.chance.lock().happened.iter().copied().collect();
            let story = std::mem::take(&mut *world.story.lock());
            world.end(|| drop(processes));
            Self { seed, problem, story, steps, choices, departures, faults, points }
        })
    }

    /// How this run differs from `other`, which had the same seed.
    pub(super) fn difference(&self, other: &Self) -> Option<[String; 2]> {
        let summary = |run: &Self| {
            let end = if run.problem.is_some() { "fails" } else { "passes" };
            format!("it {end} after {} steps and {} choices", run.steps, run.choices)
        };
        let key = |run: &Self| (run.steps, run.choices, run.problem.as_ref().map(|it| it.kind));
        (self.story.parting(&other.story))
            .or_else(|| (key(self) != key(other)).then(|| [self, other].map(summary)))
    }
}

enum End {
    Passed,
    Failed(Problem),
    Lost,
}

/// One runtime, with the scenario on it.
struct Process<'a> {
    stepper: Stepper<'a>,
    runtime: LocalRuntime,
}

struct Stepper<'a> {
    world: &'a World,
    /// `None` once it has ended.
    scenario: Option<Gate<dyn Future<Output = ()> + 'a>>,
    /// How the scenario has failed.
    verdict: &'a Cell<Option<Problem>>,
    /// Whether Tokio has had a round since the last step, in which no worker became ready.
    is_settled: bool,
}

impl<'a> Process<'a> {
    fn start<'s: 'a>(
        world: &'a World,
        scenario: Scenario<'s>,
        verdict: &'a Cell<Option<Problem>>,
    ) -> Self {
        // Local, so that the scenario can start local actors.
        let runtime = Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build_local(LocalOptions::default())
            .expect("a runtime with no I/O driver asks nothing of the OS");
        world.scheduler.lock().runtime = Some(runtime.handle().id());
        let work = async move {
            let mut work = pin!(AssertUnwindSafe(async { scenario().await }).catch_unwind());
            let ending = poll_fn(|cx| {
                world.story.lock().set_in_scenario(true);
                let polled = work.as_mut().poll(cx);
                world.story.lock().set_in_scenario(false);
                polled
            });
            verdict.set(match ending.await {
                Ok(Ok(())) => None,
                Ok(Err(error)) => Some(Problem::new(
                    FailureKind::Error,
                    format!("the scenario returned an error: {error}"),
                )),
                Err(payload) => {
                    let told = world.story.lock().last_panic().map(str::to_owned);
                    // The hook has missed it if another has taken its place.
                    let caught = catch::<()>(|| panic::resume_unwind(payload)).unwrap_err();
                    let text = told.filter(|it| it.ends_with(caught.message()));
                    let text = text.unwrap_or_else(|| caught.to_string());
                    Some(Problem::new(FailureKind::Panic, format!("the scenario {text}")))
                }
            });
        };
        let work: Pin<Box<dyn Future<Output = ()> + 'a>> = Box::pin(work);
        let scenario = Some(Gate::new(&world.scheduler, Worker::Independent, work));
        Self { stepper: Stepper { world, scenario, verdict, is_settled: false }, runtime }
    }

    fn run(&mut self, settings: &Simulation) -> End {
        let Self { stepper, runtime } = self;
        runtime.block_on(async {
            stepper.world.story.lock().start_clock();
            let mut time_up = pin!(sleep(settings.time_limit));
            poll_fn(|cx| {
                stepper.world.scheduler.lock().attend(cx.waker());
                stepper.poll(settings, time_up.as_mut(), cx)
            })
            .await
        })
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        let _entered = self.runtime.enter();
        // The verdict is in, and a destructor's panic must not take its place.
        let _ = catch(|| self.stepper.scenario = None);
    }
}

impl Stepper<'_> {
    /// Grants one step. Tokio runs whatever else it has before it polls this again, and lets time
    /// pass only if no worker is ready.
    fn poll(
        &mut self,
        settings: &Simulation,
        time_up: Pin<&mut Sleep>,
        cx: &mut Context<'_>,
    ) -> Poll<End> {
        let world = self.world;
        if world.scheduler.lock().is_in_step() {
            self.scenario.take_if(|scenario| Pin::new(scenario).poll(cx).is_ready());
            let is_stuck = time_up.is_elapsed() && world.scheduler.lock().is_in_step();
            let stuck = || End::Failed(Problem::new(FailureKind::Hang, "a step has never ended"));
            return if is_stuck { Poll::Ready(stuck()) } else { Poll::Pending };
        }
        if let Some(problem) = self.verdict.take().or_else(|| self.overrun(settings, time_up, cx)) {
            return Poll::Ready(End::Failed(problem));
        }
        if !world.scheduler.lock().has_ready() {
            return if self.scenario.is_some() { Poll::Pending } else { self.settle(cx) };
        }
        if self.lose_process() {
            return Poll::Ready(End::Lost);
        }
        self.is_settled = false;
        let worker = world.scheduler.lock().grant();
        worker.into_iter().for_each(Waker::wake);
        // The step may be the scenario's, which is no Tokio task.
        self.scenario.take_if(|scenario| Pin::new(scenario).poll(cx).is_ready());
        Poll::Pending
    }

    fn overrun(
        &self,
        settings: &Simulation,
        time_up: Pin<&mut Sleep>,
        cx: &mut Context<'_>,
    ) -> Option<Problem> {
        let Simulation { time_limit, step_limit, blocking_limit, .. } = settings;
        let (steps, has_panicked) = {
            let scheduler = self.world.scheduler.lock();
            (scheduler.steps, scheduler.has_panicked)
        };
        let hang = if has_panicked {
            return Some(Problem::new(
                FailureKind::Panic,
                "Callboard itself panicked, which is a bug",
            ));
        } else if self.world.is_blocked.load(Relaxed) {
            let text = format!(
                "blocking code has run for {blocking_limit:?} of real time, which is the \
                 `blocking_limit`.\nOnly one worker runs at a time, so it must not wait for another \
                 through a channel, a lock or a barrier.\n`blocking_get` and `blocking_send` can wait."
            );
            return Some(Problem::new(FailureKind::Blocked, text));
        } else if steps >= *step_limit {
            format!("{steps} steps, which is the `step_limit`")
        } else if time_up.poll(cx).is_ready() {
            format!("{time_limit:?} of simulated time, which is the `time_limit`")
        } else {
            return None;
        };
        let dump = System::current().dump();
        Some(Problem::new(
            FailureKind::Hang,
            format!("the scenario has not ended after {hang}:\n{dump}"),
        ))
    }

    fn lose_process(&self) -> bool {
        let (world, mut ended) = (self.world, Vec::new());
        let mut points = world.points.lock();
        if !points.is_process_lost(&mut ended) {
            drop(points);
            return false;
        }
        let mut story = world.story.lock();
        let latest = story.latest(|id| points.is_member(id));
        let when =
            latest.map_or("before the marked task begins".to_owned(), |it| format!("after {it}"));
        story.fault(format!("the process is lost {when}"));
        drop((story, points));
        world.scheduler.lock().freeze();
        true
    }

    /// The scenario has ended, and so has all that could without time passing.
    fn settle(&mut self, cx: &Context<'_>) -> Poll<End> {
        if !std::mem::replace(&mut self.is_settled, true) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let system = System::current();
        let open = system.list_tasks();
        let story = self.world.story.lock();
        let Some(task) = open.iter().find(|task| !story.is_background(task.id)) else {
            return Poll::Ready(End::Passed);
        };
        drop(story);
        let text = format!(
            "{} (task {}) is still open at the scenario's end:\n{}",
            task.name,
            task.id,
            system.dump()
        );
        Poll::Ready(End::Failed(Problem::new(FailureKind::OpenTask, text)))
    }
}

/// Shrinking panics hundreds of times. So on a simulation's threads, a panic goes into the story, with
/// its place, and is not printed. Any other thread's goes to the hook that there was.
fn catch_panics_in_stories() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let is_told = World::with(|world| {
                let story = world.story.try_lock();
                story.map(|mut story| story.panic(info.to_string())).is_some()
                    && !world.prints_panics
            });
            if is_told != Some(true) {
                usual(info);
            }
        }));
    });
}
