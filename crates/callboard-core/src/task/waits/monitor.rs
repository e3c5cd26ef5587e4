//! Looking for deadlocks, when and only when there could be a new one.
//!
//! Parents that await their children form no circle by themselves. So every circle has a reported
//! wait, or a call that is queued behind a running one, and the search starts from those *seeds*. It
//! is made in rounds, a short time after each change to the graph. With no change, no timer runs.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst, fence};
use std::task::Waker;
use std::time::Duration;

use tokio::time::{Instant, Sleep};

use super::deadlock::Graph;
use super::{Edge, Node, Waits, probe};
use crate::runtime::recorder::Deadlock;
use crate::runtime::{Registry, RuntimeContext};
use crate::task::{Eviction, Queued, RawTask, cancel, end, snapshot, waiters};
use crate::types::{Failure, TaskErrorKind, TaskId};
use crate::util::sharded::{Key, Sharded};
use crate::util::sync::Mutex;
use crate::util::{OneLine, catch};

/// The time between rounds, unless deadlocks are to be found sooner.
const PERIOD: Duration = Duration::from_millis(250);

/// A round over a large graph is followed by a rest of this much for each node, so that searching
/// takes a small share of one core.
const REST_A_NODE: Duration = Duration::from_micros(20);

/// There are no seeds.
const IDLE: u8 = 0;
/// A round is coming.
const DUE: u8 = 1;
/// There are seeds, but nothing has changed since the last round began.
const ASLEEP: u8 = 2;

/// A queue whose calls wait behind running ones.
pub(crate) trait Watch: Send {
    /// Adds the calls to search from.
    fn look(&mut self, seeds: &mut Vec<Node>) -> Look;
}

/// What a [`Watch`] wants next.
pub(crate) enum Look {
    /// Its queue has cleared.
    Done,
    /// Another round soon.
    Again,
    /// No round until it [says so](Monitor::wake), or until this time.
    Asleep(Option<Instant>),
}

pub(crate) struct Monitor {
    phase: AtomicU8,
    edges: Sharded<Edge>,
    inner: Mutex<Inner>,
}

struct Inner {
    deadlock_after: Option<Duration>,
    watches: Vec<Box<dyn Watch>>,
    /// `None` while a round has them.
    suspects: Option<Suspects>,
    timer: Option<Pin<Box<Sleep>>>,
    /// When the rest after the last round is over.
    rested: Option<Instant>,
}

/// The tasks that have been stuck in every round: since when, and for how long as of the latest.
type Suspects = HashMap<TaskId, (Instant, Duration)>;

impl Default for Monitor {
    fn default() -> Self {
        let (deadlock_after, suspects) = (Some(Duration::from_secs(1)), Some(Suspects::new()));
        let inner =
            Inner { deadlock_after, watches: Vec::new(), suspects, timer: None, rested: None };
        Self { phase: IDLE.into(), edges: Sharded::default(), inner: Mutex::new(inner) }
    }
}

impl Registry for Monitor {
    fn index() -> usize {
        1
    }

    fn end_all(&self) {
        let mut inner = self.inner.lock();
        let _circular = (mem::take(&mut inner.watches), inner.timer.take());
        drop(inner);
    }
}

impl Monitor {
    pub(crate) fn set_deadlock_after(runtime: &Arc<RuntimeContext>, after: Option<Duration>) {
        runtime.registry::<Self>().inner.lock().deadlock_after = after;
        Self::note_change(runtime);
    }

    pub(crate) fn watch(runtime: &Arc<RuntimeContext>, watch: Box<dyn Watch>) {
        let this = runtime.registry::<Self>();
        this.inner.lock().watches.push(watch);
        Self::wake(runtime);
        if runtime.is_dropped() {
            this.end_all();
        }
    }

    /// There is a new edge, which matters only if there are seeds.
    #[inline]
    pub(crate) fn note_change(runtime: &Arc<RuntimeContext>) {
        if runtime.registry::<Self>().phase.load(SeqCst) == ASLEEP {
            Self::wake(runtime);
        }
    }

    /// Sees to it that a round is coming.
    pub(crate) fn wake(runtime: &Arc<RuntimeContext>) {
        let this = runtime.registry::<Self>();
        if this.phase.load(SeqCst) != DUE && this.phase.swap(DUE, SeqCst) != DUE {
            this.schedule(runtime, None);
        }
    }

    pub(super) fn add(runtime: &Arc<RuntimeContext>, edge: Edge) -> Key {
        let key = runtime.registry::<Self>().edges.insert(edge);
        Self::wake(runtime);
        key
    }

    pub(super) fn remove(runtime: &RuntimeContext, key: Key) {
        runtime.registry::<Self>().edges.remove(key);
    }

    pub(super) fn edges(runtime: &RuntimeContext) -> Vec<Edge> {
        runtime.registry::<Self>().edges.to_vec()
    }

    /// Sets the timer for a round: soon, or if it is asleep, at the time `at`.
    fn schedule(&self, runtime: &Arc<RuntimeContext>, at: Option<Instant>) {
        let _entered = runtime.handle().enter();
        let (after, rested) = {
            let inner = self.inner.lock();
            (inner.deadlock_after, inner.rested)
        };
        let period =
            after.map_or(PERIOD, |after| (after / 4).clamp(Duration::from_millis(1), PERIOD));
        let soon = (Instant::now() + period).max(rested.unwrap_or_else(Instant::now));
        let later = runtime.clone();
        let round = move || later.registry::<Self>().round(&later);
        // Without a time driver this panics, once, and no round ever comes.
        let mut timer =
            catch(|| runtime.set_timer(at.map_or(soon, |at| at.max(soon)), round)).ok().flatten();
        let mut inner = self.inner.lock();
        // One that has fired already must not displace the timer that its round has set.
        let is_ahead = timer.as_ref().is_some_and(|timer| !timer.is_elapsed());
        if is_ahead && !runtime.is_dropped() && (at.is_none() || self.phase.load(SeqCst) != DUE) {
            mem::swap(&mut inner.timer, &mut timer);
        }
        drop(inner);
    }

    fn round(&self, runtime: &Arc<RuntimeContext>) {
        // From here on, whoever changes the graph asks for another round.
        self.phase.store(ASLEEP, SeqCst);
        fence(SeqCst);
        let mut inner = self.inner.lock();
        let Some(mut suspects) = inner.suspects.take() else {
            drop(inner);
            return Self::wake(runtime);
        };
        let (after, mut watches) = (inner.deadlock_after, mem::take(&mut inner.watches));
        drop(inner);

        let mut waits = Waits::default();
        let mut seeds = waits.load(runtime);
        let (mut is_due, mut times) = (false, Vec::new());
        watches.retain_mut(|watch| {
            match watch.look(&mut seeds) {
                Look::Done => return false,
                Look::Again => is_due = true,
                Look::Asleep(until) => times.extend(until),
            }
            true
        });
        let has_seeds = !seeds.is_empty() || !watches.is_empty();
        let mut graph =
            Graph::explore(&mut waits, if after.is_some() { seeds } else { Vec::new() });
        if let Some(after) = after {
            break_circles(runtime, &mut graph, &waits, |task| {
                suspects.get(&task.id()).is_some_and(|it| it.1 >= after)
            });
        }
        probe_stuck(&graph, &waits, &mut suspects);
        // Another runtime's changes do not wake this monitor.
        is_due |= !suspects.is_empty() || waits.runtimes.len() > 1;

        // Rounds that keep finding the same suspects thin out, so that a paused clock can skip ahead.
        let youngest = suspects.values().map(|&(_, age)| age).min().unwrap_or_default();
        let rest = REST_A_NODE * u32::try_from(graph.len()).unwrap_or(u32::MAX) + youngest / 10_000;

        let mut inner = self.inner.lock();
        inner.watches.append(&mut watches);
        inner.suspects = Some(suspects);
        inner.rested = Some(Instant::now() + rest);
        drop(inner);
        if is_due {
            Self::wake(runtime);
        } else if let Some(at) = times.into_iter().chain(graph.deadline()).min() {
            self.schedule(runtime, Some(at));
        } else if !has_seeds {
            let _ = self.phase.compare_exchange(ASLEEP, IDLE, SeqCst, SeqCst);
        }
    }
}

/// Probes the waits of the stuck tasks, and makes those the suspects. A wait thus counts only up to
/// the latest probe that it has answered.
fn probe_stuck(graph: &Graph, waits: &Waits, suspects: &mut Suspects) {
    let now = Instant::now();
    let since = |task: &RawTask| suspects.get(&task.id()).map_or(now, |&(since, _)| since);
    *suspects =
        graph.stuck().map(|(_, task)| (task.id(), (since(task), now - since(task)))).collect();
    graph.stuck().for_each(|(_, task)| task.state().note_probed());
    graph.stuck().for_each(|(_, task)| waiters::probe_handle(task));
    let mut wakers = Vec::new();
    for runtime in waits.runtimes.iter().filter(|_| !suspects.is_empty()) {
        let probe = |edge: &mut Edge| {
            wakers.extend(edge.waker.take_if(|_| suspects.contains_key(&edge.by.id())));
        };
        runtime.registry::<Monitor>().edges.for_each(probe);
    }
    wakers.into_iter().for_each(Waker::wake);
}

/// Fails one task in each circle whose tasks are all `confirmed`: its youngest queued call, which
/// loses no work, or else a task with a reported wait. Every runtime's monitor chooses the same.
fn break_circles(
    runtime: &RuntimeContext,
    graph: &mut Graph,
    waits: &Waits,
    confirmed: impl Fn(&RawTask) -> bool,
) {
    let seq = |task: &RawTask| {
        task.body().queue().filter(|_| !task.load().has_started()).map(Queued::seq)
    };
    let can_fail = |task: &RawTask| {
        seq(task).is_some()
            || waits.reported.contains_key(&task.id()) && !task.load().skips_cleanups()
    };
    let victims = graph.stuck().filter(|(_, task)| confirmed(task) && can_fail(task));
    let mut victims: Vec<_> = victims.map(|(index, task)| (index, task.clone())).collect();
    victims.sort_by_cached_key(|(_, task)| Reverse((seq(task), task.id())));

    for &(index, ref victim) in &victims {
        let Some(circle) = graph.circle_from(index) else { continue };
        // A wait on a handle is taken at its word, if no running task is to pay for it.
        let is_certain = |&(index, task): &(usize, &RawTask)| {
            let reported = waits.reported.get(&task.id()).map_or(&[][..], Vec::as_slice);
            let is_plain = seq(victim).is_some() && reported.iter().all(|it| it.task().is_some());
            let can_select = task.load().has_started() && task.body().traits().is_future;
            let known_wakers = || reported.len() + graph.stuck_wakers(index);
            confirmed(task) && (is_plain || !can_select || probe::clones(task) == known_wakers())
        };
        if !circle.iter().all(is_certain) {
            continue;
        }
        let circle: Vec<_> = circle.into_iter().map(|(_, task)| task).collect();
        let path: Vec<_> = circle.iter().chain(&circle[..1]).map(ToString::to_string).collect();
        let detail = format!("each waits for the next: {}", path.join(" -> "));
        tracing::error!(
            "a deadlock was broken by failing its first task, where {}",
            OneLine(&detail)
        );
        if runtime.recorder().keeps_history() {
            let info = |task: &&RawTask| {
                snapshot::info(task, task.body().queue().map(|it| it.callee().id))
            };
            let deadlock =
                Deadlock { at: Instant::now(), circle: circle.iter().filter_map(info).collect() };
            runtime.recorder().incidents().add_deadlock(deadlock);
        }
        let failure = Failure::new(TaskErrorKind::Deadlock, detail);
        if seq(victim).is_some() {
            end::reject(victim, &failure);
        } else {
            // If it was failing already, it may be a cleanup that waits.
            let run_cleanups = !victim.load().is_failing() && !victim.load().is_committed();
            cancel::evict_all(
                [(victim.clone(), Eviction { run_cleanups, ..Eviction::FINAL })],
                &failure,
            );
        }
        graph.release(index);
    }
}
