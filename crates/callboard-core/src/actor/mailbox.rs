//! The mailbox: all that an actor's references, calls and workers share, under one lock.
//!
//! Invariants:
//!
//! 1. Whenever there is work that no worker has been told of, one is summoned. Every change goes
//!    through [`Mailbox::unlock`], which sees to that.
//! 2. An accepted call that has not ended is in the queue, waiting or running, once any
//!    [batch](super::batch) has been recalled. So it is listed, and a kill finds it. It leaves under
//!    the same lock that it is checked for a cancel under.
//! 3. The state is here unless a call that runs alone has it, or the resident has.
//!
//! No user code runs, and nothing is woken or spawned, under the lock. A pool's lock comes before
//! its members', and a task's lock is never held while taking this one.

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Acquire};

use tokio::sync::Notify;

use super::call::Ticket;
use super::crew::Crew;
use super::life::{Life, Phase};
use super::options::Settings;
use super::queue::{LaneId, Queue};
use super::reference::Via;
use super::reserve::Room;
use super::watchdog::Watch;
use super::{ActorId, ActorState, ExitReason, Method, Spec, State};
use crate::sharded::Key;
use crate::sync::{Mutex, MutexGuard};
use crate::task::state::FAILING;
use crate::task::{Failure, Host, Record, TaskErrorKind, TaskState, discard};

/// With no limit chosen, this many pending calls earn a warning.
const WARN_AT: usize = 10_000;

pub(crate) struct Mailbox {
    pub(crate) id: ActorId,
    pub(crate) spec: &'static Spec,
    /// The actor's type, and that type's full name.
    pub(super) identity: fn() -> (TypeId, &'static str),
    pub(crate) host: Arc<Host>,
    /// Its place in the directory.
    pub(super) key: Key,
    /// How many references keep the actor alive.
    pub(super) refs: AtomicUsize,
    pub(super) settings: Option<Box<Settings>>,
    /// Notified when the life changes, and when an actor that is not running becomes unwanted.
    pub(super) changed: Notify,
    pub(super) inner: Mutex<Inner>,
}

pub(super) struct Inner {
    pub(super) life: Life,
    pub(super) queue: Queue,
    pub(super) state: Option<State>,
    pub(super) crew: Crew,
    pub(super) watch: Watch,
    pub(super) room: Option<Box<Room>>,
    pub(super) warned: bool,
}

pub(super) type Locked<'a> = MutexGuard<'a, Inner>;

impl Mailbox {
    #[inline]
    pub(super) fn settings(&self) -> &Settings {
        self.settings.as_deref().unwrap_or(Settings::DEFAULT)
    }

    #[inline]
    pub(super) fn lock(&self) -> Locked<'_> {
        let mut inner = self.lock_beside_batch();
        inner.queue.recall();
        inner
    }

    /// Locks, and lets a [batch](super::batch) go on. The queue may then overstate how many wait.
    #[inline]
    pub(super) fn lock_beside_batch(&self) -> Locked<'_> {
        self.inner.lock()
    }

    /// Unlocks after a change, and tells whoever it concerns.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn unlock(self: &Arc<Self>, inner: Locked<'_>) {
        // An actor with nothing unusual about it has nobody to tell but a worker.
        let usual = inner.life.phase() == Phase::Running
            && !inner.watch.is_due(&inner.queue)
            && inner.room.is_none()
            && self.settings.as_ref().is_none_or(|settings| settings.pool_bell.is_none());
        if !usual {
            self.unlock_and_tell(inner);
        } else if !inner.crew.is_alert() && self.has_work(&inner) {
            self.unlock_and_summon(inner);
        }
    }

    fn unlock_and_summon(self: &Arc<Self>, mut inner: Locked<'_>) {
        let summons = inner.summon();
        drop(inner);
        summons.deliver(self);
    }

    #[inline(never)]
    fn unlock_and_tell(self: &Arc<Self>, mut inner: Locked<'_>) {
        let summons = (!inner.crew.is_alert() && self.has_work(&inner)).then(|| inner.summon());
        let Inner { watch, queue, .. } = &mut *inner;
        let watchdog = watch.begin(queue);
        let room = inner.room.is_some().then(|| self.offer_room(&mut inner));
        let unwanted = inner.life.phase() != Phase::Running && self.is_unwanted(&inner);
        let serves = inner.life.is_serving();
        let vacant = inner.queue.turns() == 0 && inner.crew.take_vacancy();
        drop(inner);

        if let Some(summons) = summons {
            summons.deliver(self);
        }
        if watchdog {
            self.spawn_watchdog();
        }
        if let Some(offer) = room {
            offer.deliver(self);
        }
        if unwanted {
            self.changed.notify_waiters();
        }
        if let Some(bell) = &self.settings().pool_bell {
            if !serves {
                bell.note_life();
            }
            bell.ring();
        }
        if let Some(wire) = &self.settings().wire {
            wire.ring();
        }
        if vacant {
            self.finish();
        }
    }

    /// Changes the life, and wakes those who wait on it.
    pub(super) fn change<R>(self: &Arc<Self>, change: impl FnOnce(&mut Inner) -> R) -> R {
        let mut inner = self.lock();
        // It may hold the user's error, which must not be dropped under the lock.
        let verdict = inner.life.verdict().filter(|verdict| verdict.is_failure()).cloned();
        let failure = inner.life.last_failure().cloned();
        let result = change(&mut inner);
        self.settings().pool_bell.iter().for_each(|bell| bell.note_life());
        self.unlock(inner);
        discard(verdict);
        discard(failure);
        self.changed.notify_waiters();
        result
    }

    /// Waits until `check` finds something in the life.
    pub(super) async fn until<T>(&self, mut check: impl FnMut(&Inner) -> Option<T>) -> T {
        loop {
            // It hears `notify_waiters` from the moment that it is made.
            let changed = self.changed.notified();
            if let Some(found) = check(&self.lock()) {
                return found;
            }
            changed.await;
        }
    }

    #[inline]
    fn has_work(&self, inner: &Inner) -> bool {
        match inner.life.phase() {
            Phase::Running => {
                inner.queue.next().is_some()
                    || inner.queue.turns() == 0 && inner.crew.has_spares()
                    || self.is_unwanted(inner)
            }
            Phase::Retiring => inner.queue.turns() == 0,
            _ => false,
        }
    }

    /// Whether no call is left, and no more can come.
    #[inline]
    pub(super) fn is_unwanted(&self, inner: &Inner) -> bool {
        inner.queue.is_idle()
            && (inner.life.is_stopping()
                || self.refs.load(Acquire) == 0 && !self.settings().keep_alive)
    }

    /// Accepts a newborn call, or fails it. `ticket` is the call's own.
    pub(super) fn submit(
        self: &Arc<Self>,
        call: Record,
        ticket: &Ticket,
        method: &Method,
        via: Option<&Via>,
    ) {
        call.announce(via.and_then(|via| via.options.as_ref()), &self.host, Some(self.id.number()));
        let reserved = via.is_some_and(Via::spend_permit);
        let is_late = via.is_some_and(|via| via.is_late && (reserved || via.permit.is_none()));
        if is_late && reserved {
            self.limit_late_call(&call);
        }
        let mut inner = self.lock_beside_batch();
        if reserved {
            inner.give_back_place();
        }
        // The limit and the warning go by the exact count.
        if !self.has_place(&inner) || inner.queue.waiting() + 1 >= WARN_AT && self.may_warn(&inner)
        {
            inner.queue.recall();
        }
        if call.state.load().has(FAILING) {
            return self.unlock(inner);
        }
        let is_open = inner.life.is_open() || is_late && inner.life.exit().is_none();
        if !(is_open && (reserved || self.has_place(&inner)) && self.host.accepts()) {
            return self.refuse(inner, &call);
        }

        let Inner { watch, queue, .. } = &mut *inner;
        let seq = watch.sequence(method, queue);
        ticket.set_seq(seq);
        queue.push(method.lane, seq, call);
        let warn = queue.waiting() == WARN_AT && self.may_warn(&inner);
        inner.warned |= warn;
        self.unlock(inner);
        if warn {
            self.warn_of_backlog();
        }
    }

    fn may_warn(&self, inner: &Inner) -> bool {
        !inner.warned && self.settings().max_pending.is_none()
    }

    #[cold]
    fn warn_of_backlog(&self) {
        tracing::warn!(
            "{self} has {WARN_AT} pending calls: its callers outrun it. \
             `ActorOptions::max_pending_calls` and `ActorRef::reserve` give backpressure"
        );
    }

    #[cold]
    fn refuse(self: &Arc<Self>, inner: Locked<'_>, call: &Record) {
        let (refusal, full) = (inner.life.refusal(), !self.has_place(&inner));
        self.unlock(inner);
        call.reject(&match refusal {
            Some(reason) => self.failure(&reason),
            None if full && self.host.accepts() => {
                let limit = self.settings().max_pending();
                let detail = format!("the mailbox of {self} is full, at {limit} pending calls");
                Failure::new(TaskErrorKind::MailboxFull, detail)
            }
            None => Failure::shutting_down(),
        });
    }

    /// Takes a call out of the queue, if it is waiting there.
    pub(super) fn withdraw(self: &Arc<Self>, ticket: &Ticket, lane: LaneId) {
        let mut inner = self.lock();
        if let Some(_call) = inner.queue.remove(lane, ticket.seq()) {
            self.unlock(inner);
        }
    }

    /// What calls fail with when the actor ends for `reason`.
    pub(super) fn failure(&self, reason: &ExitReason) -> Arc<Failure> {
        let kind = match reason {
            ExitReason::Shutdown => TaskErrorKind::Shutdown,
            _ => TaskErrorKind::ActorDied,
        };
        match reason.cause() {
            Some(cause) => Failure::caused_by(kind, format!("{self} {reason}"), cause.clone()),
            None => Failure::new(kind, format!("{self} was {reason}")),
        }
    }

    /// The failure that keeps calls waiting, if one does.
    pub(super) fn obstacle(&self) -> Option<Arc<Failure>> {
        let own = self.lock().life.last_failure().cloned();
        let of_members = || self.members().iter().find_map(|member| member.obstacle());
        own.map(|reason| self.failure(&reason)).or_else(of_members)
    }

    pub(super) fn waiting_state(&self) -> TaskState {
        match self.lock().life.phase() {
            Phase::Running => TaskState::Queued,
            _ => TaskState::WaitingForActor,
        }
    }

    pub(super) fn is<A: 'static>(&self) -> bool {
        (self.identity)().0 == TypeId::of::<A>()
    }

    /// Whether it only stands for an actor on another node.
    pub(crate) fn is_proxy(&self) -> bool {
        self.settings().wire.is_some()
    }

    pub(crate) fn name(&self) -> Option<&str> {
        self.settings().name.as_deref()
    }

    /// The state, the number of pending calls and the number of restarts, at one moment.
    pub(crate) fn status(&self) -> (ActorState, usize, u32) {
        let inner = self.lock();
        (inner.life.public_state(), inner.pending(), inner.life.restarts())
    }

    /// Every accepted call, running ones first.
    pub(crate) fn calls(&self) -> Vec<Record> {
        self.lock().queue.calls().cloned().collect()
    }

    /// The mailbox that `task` was submitted to, if it is a call.
    pub(crate) fn of(task: &Record) -> Option<&Arc<Self>> {
        Ticket::of(task).map(|ticket| &ticket.home)
    }
}

impl fmt::Debug for Mailbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Mailbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.spec.name)?;
        if let Some(name) = self.name() {
            write!(f, "{name:?} ")?;
        }
        write!(f, "(actor {})", self.id)
    }
}
