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
use super::{Edge, Node, Waits, foreign, probe};
use crate::runtime::recorder::{Deadlock, Deadlocked};
use crate::runtime::{Registry, RuntimeContext};
use crate::task::{Eviction, Queued, RawTask, cancel, end, waiters};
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
    foreign: Sharded<foreign::Edge>,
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
        let (edges, foreign) = Default::default();
        Self { phase: IDLE.into(), edges, foreign, inner: Mutex::new(inner) }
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

    pub(super) fn edges(runtime: &RuntimeContext) -> &Sharded<Edge> {
        &runtime.registry::<Self>().edges
    }

    pub(super) fn foreign(runtime: &RuntimeContext) -> &Sharded<foreign::Edge> {
        &runtime.registry::<Self>().foreign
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
        let stuck = graph.stuck();
        for (index, task) in &stuck {
            if suspects.get(&task.id()).zip(after).is_none_or(|(it, after)| it.1 < after) {
                graph.release(*index);
            }
        }
        break_circles(runtime, &mut graph, &mut waits);
        probe_stuck(&stuck, &waits, &mut suspects);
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
        if runtime.is_dropped() {
            self.end_all();
        } else if is_due {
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
fn probe_stuck(stuck: &[(usize, RawTask)], waits: &Waits, suspects: &mut Suspects) {
    let now = Instant::now();
    let since = |task: &RawTask| suspects.get(&task.id()).map_or(now, |&(since, _)| since);
    *suspects = stuck.iter().map(|(_, it)| (it.id(), (since(it), now - since(it)))).collect();
    // All are flagged before any is woken.
    for (_, task) in stuck {
        task.state().note_probed();
    }
    for (_, task) in stuck {
        waiters::probe_handle(task);
    }
    let mut wakers = Vec::new();
    for runtime in waits.runtimes.iter().filter(|_| !suspects.is_empty()) {
        let probe = |edge: &mut Edge| {
            wakers.extend(edge.waker.take_if(|_| suspects.contains_key(&edge.by.id())));
        };
        runtime.registry::<Monitor>().edges.for_each(probe);
    }
    wakers.into_iter().for_each(Waker::wake);
}

/// Fails one task in each circle: its youngest queued call, which loses no work, or else a task with a
/// reported wait. Every runtime's monitor chooses the same.
fn break_circles(runtime: &RuntimeContext, graph: &mut Graph, waits: &mut Waits) {
    // Waits on handles are taken at their word, for as long as only a queued call is to pay.
    doubt(graph, waits, |reported| reported.iter().any(|(node, _)| node.task().is_none()));
    let seq = |task: &RawTask| task.body().queue().map(Queued::seq);
    let mut queued = graph.stuck();
    queued.retain(|(_, task)| !task.load().has_started());
    queued.sort_by_cached_key(|(_, task)| Reverse((seq(task), task.id())));
    for (index, call) in queued {
        report(runtime, graph, index).inspect(|failure| end::reject(&call, failure));
    }

    doubt(graph, waits, |_| true);
    let mut running = graph.stuck();
    running.retain(|(_, it)| !waits.reported_by(it).is_empty() && !it.load().skips_cleanups());
    running.sort_by_key(|(_, task)| Reverse(task.id()));
    for (index, task) in running {
        if let Some(failure) = report(runtime, graph, index) {
            // If it was failing already, it may be a cleanup that waits.
            let run_cleanups = !task.load().is_failing() && !task.load().is_committed();
            cancel::evict_all([(task, Eviction { run_cleanups, ..Eviction::FINAL })], &failure);
        }
    }
}

/// Allows for a `select!` in each stuck task whose reported waits pass `test`.
fn doubt(graph: &mut Graph, waits: &mut Waits, test: fn(&[(Node, usize)]) -> bool) {
    for (index, task) in graph.stuck() {
        let reported = waits.reported_by(&task);
        if task.load().has_started() && task.body().traits().is_future && test(reported) {
            if probe::only_waits(&task, reported) {
                graph.needs_only_one(index);
            } else {
                graph.release(index);
            }
        }
    }
}

/// If the task at `index` is in a circle, reports that and returns what the task is to fail with.
fn report(runtime: &RuntimeContext, graph: &mut Graph, index: usize) -> Option<Arc<Failure>> {
    let circle = graph.circle_from(index)?;
    let path: Vec<_> = circle.iter().chain(&circle[..1]).map(ToString::to_string).collect();
    let detail = format!("each waits for the next: {}", path.join(" -> "));
    tracing::error!("a deadlock was broken by failing its first task, where {}", OneLine(&detail));
    if runtime.recorder().keeps_history() {
        let note = |task: &RawTask| {
            let actor = task.body().queue().map(Queued::callee);
            Deadlocked { id: task.id(), name: task.name().to_string(), actor }
        };
        let circle = circle.into_iter().map(note).collect();
        runtime.recorder().incidents().add_deadlock(Deadlock { at: Instant::now(), circle });
    }
    graph.release(index);
    Some(Failure::new(TaskErrorKind::Deadlock, detail))
}
