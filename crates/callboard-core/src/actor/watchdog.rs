//! Watching an actor whose calls wait behind running ones.
//!
//! A deadlock needs a queued call and a running one that can wait. So a watchdog is spawned only
//! when a mailbox has both, and ends when it no longer has. It looks further only if the oldest
//! queued call is the same as last time.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::deadlock::Stuck;
use super::queue::Queue;
use super::{Kind, Mailbox, Method};
use crate::observe::OneLine;
use crate::task::{Record, TaskId};

/// A call that runs alone is logged when it has been held back this long.
const HELD_BACK: Duration = Duration::from_secs(5);

/// The time between looks, unless deadlocks are to be found sooner or the wait is already long.
const PERIOD: Duration = Duration::from_millis(250);

/// What a mailbox keeps for its watchdog.
#[derive(Default)]
pub(super) struct Watch {
    last_seq: u64,
    /// A call that can wait has been accepted since the mailbox was last idle.
    lingering: bool,
    watched: bool,
}

impl Watch {
    /// The watch of a mailbox that never gets a watchdog.
    pub(super) fn never() -> Self {
        Self { watched: true, ..Self::default() }
    }

    /// Numbers a new call. One that could become part of a deadlock is numbered by the clock, so
    /// that calls to different actors can be compared by age. The others are spared reading it.
    #[inline]
    pub(super) fn sequence(&mut self, method: &Method, queue: &Queue) -> u64 {
        static EPOCH: LazyLock<std::time::Instant> = LazyLock::new(std::time::Instant::now);

        self.last_seq += 1;
        self.lingering &= !queue.is_idle();
        if self.lingering && !queue.has_slot_to_spare(method.lane) {
            let now = u64::try_from(EPOCH.elapsed().as_nanos()).unwrap_or(0);
            self.last_seq = self.last_seq.max(now);
        }
        self.note(method.kind);
        self.last_seq
    }

    #[inline]
    pub(super) fn note(&mut self, kind: Kind) {
        self.lingering |= kind != Kind::Plain;
    }

    #[inline]
    pub(super) fn is_due(&self, queue: &Queue) -> bool {
        self.lingering && !self.watched && is_backed_up(queue)
    }

    /// Whether a watchdog must be spawned now.
    pub(super) fn begin(&mut self, queue: &Queue) -> bool {
        // A caller on another thread may be back before its last call's turn is. A timer for that
        // would slow down every thread that parks meanwhile.
        let begin = self.is_due(queue) && !queue.running().all(|call| call.has_succeeded());
        self.watched |= begin;
        begin
    }
}

#[inline]
fn is_backed_up(queue: &Queue) -> bool {
    queue.waiting() > 0 && queue.turns() > 0
}

/// A call at the front of a line, and when it was first seen there.
#[derive(Clone, Copy)]
struct Sighting {
    id: TaskId,
    since: Instant,
}

impl Sighting {
    /// Notes who is at the front now, and returns how long that call has been seen there.
    fn update(last: &mut Option<Self>, front: Option<TaskId>) -> Option<Duration> {
        let same = last.filter(|last| Some(last.id) == front);
        *last = same.or_else(|| front.map(|id| Self { id, since: Instant::now() }));
        same.map(|same| same.since.elapsed())
    }
}

struct Watchdog {
    mailbox: Arc<Mailbox>,
    oldest: Option<Sighting>,
    held_back: Option<Sighting>,
    logged: Option<TaskId>,
    /// Tasks that have been stuck at every look: for how long, as of the latest, and since when.
    suspects: HashMap<TaskId, (Duration, Instant)>,
}

impl Mailbox {
    #[cold]
    pub(super) fn spawn_watchdog(self: &Arc<Self>) {
        let mailbox = self.clone();
        let watchdog = Watchdog {
            mailbox,
            oldest: None,
            held_back: None,
            logged: None,
            suspects: HashMap::new(),
        };
        self.host.chore(watchdog.run());
    }
}

impl Watchdog {
    async fn run(mut self) {
        // The first look only takes note, even of a queue that has cleared: ending at once would
        // cost a busy actor a new watchdog for every burst.
        self.look_at_queue();
        let mut pause = self.period();
        loop {
            sleep(pause).await;
            {
                let mut inner = self.mailbox.lock();
                if !is_backed_up(&inner.queue) {
                    inner.watch.watched = false;
                    return;
                }
            }
            pause = self.period();
            let Some(waited) = self.look_at_queue() else { continue };
            if self.look_for_deadlock() {
                // There may be more, whose time is also up.
                pause /= 8;
            } else {
                // Paused time would otherwise step through a year's wait a period at a time.
                pause = pause.max(waited / 10_000);
            }
        }
    }

    fn deadlock_after(&self) -> Option<Duration> {
        *self.mailbox.directory().deadlock_after.lock()
    }

    fn period(&self) -> Duration {
        self.deadlock_after()
            .map_or(PERIOD, |after| (after / 4).clamp(Duration::from_millis(1), PERIOD))
    }

    /// Logs a call that is held back, and returns how long the oldest call has been seen to wait.
    fn look_at_queue(&mut self) -> Option<Duration> {
        let inner = self.mailbox.lock();
        let queue = &inner.queue;
        let fronts = queue.lanes().chain([None]).filter_map(|lane| queue.first_in(lane));
        let oldest = fronts.min_by_key(|call| call.ticket().seq()).map(|call| call.id);
        let waited = Sighting::update(&mut self.oldest, oldest);

        let alone = queue.first_in(None);
        let held = Sighting::update(&mut self.held_back, alone.map(|call| call.id));
        if let Some(call) =
            alone.filter(|call| held >= Some(HELD_BACK) && self.logged != Some(call.id))
        {
            let call: Record = call.clone();
            let holders: Vec<Record> = queue.running().cloned().collect();
            drop(inner);
            self.logged = Some(call.id);
            let holders = holders.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            tracing::warn!(
                "{} must run alone, and has been held back for {HELD_BACK:?} by {}",
                OneLine(call),
                OneLine(holders)
            );
        }
        waited
    }

    /// Returns whether it broke one.
    ///
    /// A handle that was polled once may since have lost a `select!`. So each look probes the stuck
    /// tasks, and a wait counts only up to the latest probe that it answered by polling again.
    fn look_for_deadlock(&mut self) -> bool {
        let Some(after) = self.deadlock_after() else {
            self.suspects.clear();
            return false;
        };
        let stuck = Stuck::behind(&self.mailbox, self.period() / 2);
        let broke = stuck.break_circle(|id| {
            self.suspects.get(&id).is_some_and(|&(stuck_for, _)| stuck_for >= after)
        });
        let now = Instant::now();
        let since = |id| self.suspects.get(&id).map_or(now, |&(_, since)| since);
        self.suspects =
            stuck.tasks().map(|task| (task.id, (now - since(task.id), since(task.id)))).collect();
        stuck.tasks().for_each(|task| task.probe());
        broke
    }
}
