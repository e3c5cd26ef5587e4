//! An actor's part in the [wait graph](crate::task::waits).

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::call::Ticket;
use super::life::Phase;
use super::mailbox::Inner;
use super::queue::{LaneId, Place};
use super::{Mailbox, driver, pool, winding};
use crate::runtime::choices;
use crate::task::waiters::Poller;
use crate::task::waits::{Condition, Look, Monitor, Needs, Node, NodeKey, Watch};
use crate::task::{Queued, RawTask};
use crate::types::{Kind, Method, Priority, TaskId};
use crate::util::OneLine;

/// A call that runs alone is logged when it has been held back this long.
const HELD_BACK: Duration = Duration::from_secs(5);

/// What can be waited for, of one actor.
#[derive(Clone, Copy)]
pub(super) enum Awaited {
    /// That nothing runs on it: no call, no hook, and no earlier holder of its name.
    Idle,
    /// That it has a state.
    Start,
    /// That it ends. Until it has been told to, that does not depend on its calls.
    End,
    /// A place in its queue.
    Place,
    /// A slot in this lane.
    Slot(usize),
    /// Of a pool, that some member has room in this lane.
    Member(LaneId),
}

pub(super) fn node(actor: &Arc<Mailbox>, awaited: Awaited) -> Node {
    Node::Condition(Arc::new(ActorCondition { actor: actor.clone(), awaited }))
}

struct ActorCondition {
    actor: Arc<Mailbox>,
    awaited: Awaited,
}

impl Condition for ActorCondition {
    fn key(&self) -> NodeKey {
        let which = match self.awaited {
            Awaited::Idle => 0,
            Awaited::Start => 1,
            Awaited::End => 2,
            Awaited::Place => 3,
            Awaited::Member(lane) => 4 + 2 * lane.map_or(0, |lane| lane + 1),
            Awaited::Slot(lane) => 5 + 2 * lane,
        };
        (Arc::as_ptr(&self.actor).addr(), which)
    }

    fn needs(&self) -> Needs {
        let (actor, members) = (&self.actor, self.actor.members());
        let is_ending = matches!(self.awaited, Awaited::End) && winding::will_end(actor);
        let (idle, task) =
            (|| node(actor, Awaited::Idle), |call: &RawTask| Node::Task(call.clone()));
        let of_members = |awaited| members.iter().map(move |member| node(member, awaited));
        let inner = actor.lock();
        match self.awaited {
            Awaited::Idle => {
                let own = inner.slots.calls().map(task).chain(inner.standby.needs());
                Needs::all_of(own.chain(of_members(Awaited::Idle)))
            }
            Awaited::Start if !members.is_empty() => Needs::all_of(of_members(Awaited::Start)),
            Awaited::Start => Needs::all_of(
                (inner.life.phase() != Phase::Running || inner.life.will_reopen()).then(idle),
            ),
            Awaited::End => Needs::all_of(is_ending.then(idle)),
            Awaited::Place if actor.has_place(&inner) || inner.has_reserved() => Needs::all_of([]),
            Awaited::Place => Needs::one_of(inner.queue.calls(usize::MAX).map(task)),
            Awaited::Slot(lane) if inner.slots.has_room(Some(lane)) => Needs::all_of([]),
            Awaited::Slot(lane) => Needs::one_of(inner.slots.calls_in(Some(lane)).map(task)),
            Awaited::Member(lane) => {
                let last = Place { seq: u64::MAX, lane, priority: Priority::Low };
                let blockers = members.iter().map(|it| blocker_in(it, &it.lock(), last));
                Needs::one_of(blockers)
            }
        }
    }
}

/// What keeps the call at `place` from starting, if it is queued.
pub(super) fn blocker(actor: &Arc<Mailbox>, place: Place) -> Option<Node> {
    let inner = actor.lock();
    let is_queued = inner.queue.contains(place) && !actor.is_proxy();
    is_queued.then(|| blocker_in(actor, &inner, place))
}

fn blocker_in(actor: &Arc<Mailbox>, inner: &Inner, place: Place) -> Node {
    let lane = place.lane;
    let is_pool = actor.settings().members.is_some();
    let is_held_anyway =
        |seq| if is_pool { pool::is_held_anyway(actor, seq) } else { inner.runs_older_than(seq) };
    let awaited = match (lane, inner.queue.barrier(place, is_held_anyway)) {
        (Some(_), Some(call)) if !inner.slots.is_exclusive() => return Node::Task(call.clone()),
        _ if is_pool => Awaited::Member(lane),
        (Some(lane), _)
            if inner.life.phase() == Phase::Running && inner.slots.has_state_for(lane) =>
        {
            Awaited::Slot(lane)
        }
        _ => Awaited::Idle,
    };
    node(actor, awaited)
}

/// The handles that `poller` awaits, and that lead to a call which has been queued on
/// `actor` since the [real time](choices::real_nanos) `since`.
pub(crate) fn awaited_by(actor: &Mailbox, poller: &Poller, since: u64) -> Vec<Node> {
    /// So many of each line are looked at.
    const MOST: usize = 64;
    let queued: Vec<_> = actor.lock().queue.calls(MOST).cloned().collect();
    let later = queued.iter().filter(|call| Ticket::of_call(call).seq() > since);
    later.filter_map(|call| poller.awaited(call)).map(Node::Task).collect()
}

/// What a mailbox keeps, so that the monitor watches it for as long as its calls hold each other up.
#[derive(Default)]
pub(super) struct Backlog {
    last_seq: u64,
    /// A call that can wait has been accepted since the mailbox was last idle.
    can_wait: bool,
    watched: Watched,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Watched {
    #[default]
    No,
    Yes,
    /// Yes, but the monitor must be told of the next change.
    Asleep,
}

/// What the monitor is to be told once the mailbox is unlocked.
#[must_use]
pub(super) struct News(Watched);

impl Backlog {
    /// Numbers a new call. One that could become part of a deadlock is numbered by the clock, so
    /// that calls to different actors can be compared by age. The others are spared reading it.
    #[inline]
    pub(super) fn number(inner: &mut Inner, method: &Method) -> u64 {
        let can_wait = inner.backlog.can_wait && !inner.is_idle();
        let is_held_up = !inner.slots.has_room(method.lane) || inner.queue.first_in(None).is_some();
        let this = &mut inner.backlog;
        this.last_seq += 1;
        if can_wait && is_held_up || inner.life.phase() != Phase::Running {
            this.last_seq = this.last_seq.max(choices::real_nanos());
        }
        this.can_wait = can_wait || method.kind != Kind::Plain;
        this.last_seq
    }

    pub(super) fn last_seq(&self) -> u64 {
        self.last_seq
    }

    /// Notes a call that has come from a pool.
    pub(super) fn note(&mut self, method: &Method) {
        self.can_wait |= method.kind != Kind::Plain;
    }

    #[inline(always)]
    pub(super) fn needs_monitor(inner: &Inner) -> bool {
        match inner.backlog.watched {
            Watched::No => inner.backlog.can_wait && is_backed_up(inner),
            Watched::Yes => false,
            Watched::Asleep => true,
        }
    }

    pub(super) fn update(actor: &Mailbox, inner: &mut Inner) -> News {
        // A caller on another thread may be back before its last call's slot is free. A timer for
        // that would slow down every thread that parks meanwhile.
        let is_due =
            Self::needs_monitor(inner) && !inner.slots.calls().all(|it| it.load().has_succeeded());
        if actor.is_proxy() || !(is_due || is_pool_backed_up(actor, inner)) {
            return News(Watched::Yes);
        }
        News(std::mem::replace(&mut inner.backlog.watched, Watched::Yes))
    }
}

impl News {
    pub(super) fn tell(self, actor: &Arc<Mailbox>) {
        match self.0 {
            Watched::No => {
                let watch =
                    QueueWatch { actor: actor.clone(), next: None, held_back: None, logged: None };
                Monitor::watch(actor.runtime(), Box::new(watch));
            }
            Watched::Asleep => Monitor::wake(actor.runtime()),
            Watched::Yes => {}
        }
    }
}

#[inline(always)]
fn is_backed_up(inner: &Inner) -> bool {
    let running = inner.slots.len();
    running > 0 && inner.queue.len() > 0 || running > 1 && inner.slots.has_ready()
}

fn is_pool_backed_up(actor: &Mailbox, inner: &Inner) -> bool {
    actor.settings().members.is_some() && inner.queue.len() > 0
}

struct QueueWatch {
    actor: Arc<Mailbox>,
    /// The call that a driver would have polled next, at the last look.
    next: Option<TaskId>,
    /// The first call that waits to run alone, and since when it has been seen to.
    held_back: Option<(TaskId, Instant)>,
    logged: Option<TaskId>,
}

impl Watch for QueueWatch {
    fn look(&mut self, seeds: &mut Vec<Node>) -> Look {
        let (actor, now) = (&self.actor, Instant::now());
        let mut inner = actor.lock();
        if !is_backed_up(&inner) && !is_pool_backed_up(actor, &inner) {
            inner.backlog.watched = Watched::No;
            return Look::Done;
        }
        inner.backlog.watched = Watched::Asleep;
        seeds.extend(inner.queue.fronts().chain(inner.slots.calls()).cloned().map(Node::Task));
        let next = driver::next_poll(&inner)
            .filter(|_| !actor.settings().has_no_state)
            .map(|call| call.id());
        let is_stalled = next.is_some() && std::mem::replace(&mut self.next, next) == next;

        let alone = inner.queue.first_in(None).filter(|_| inner.slots.len() > 0);
        let alone = alone.and_then(|place| inner.queue.call(place)).cloned();
        let seen = |call: &RawTask| {
            self.held_back.filter(|it| it.0 == call.id()).unwrap_or((call.id(), now))
        };
        self.held_back = alone.as_ref().map(seen);
        let due = self
            .held_back
            .filter(|&(id, _)| self.logged != Some(id))
            .map(|(_, since)| since + HELD_BACK);
        let overdue = alone.filter(|_| due.is_some_and(|due| due <= now));
        let holders: Vec<_> = inner.slots.calls().filter(|_| overdue.is_some()).cloned().collect();
        drop(inner);

        if is_stalled {
            driver::relieve(actor);
        }
        if let Some(call) = overdue {
            self.logged = Some(call.id());
            let holders =
                OneLine(holders.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "));
            tracing::warn!(
                "{} must run alone, and has been held back for {HELD_BACK:?} by {holders}",
                OneLine(call)
            );
        }
        if next.is_some() { Look::Again } else { Look::Asleep(due.filter(|&due| due > now)) }
    }
}
