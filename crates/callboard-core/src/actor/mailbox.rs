//! The mailbox: all that an actor's references, calls and drivers share.
//!
//! # Who may touch what
//!
//! | Part | Who |
//! |---|---|
//! | The id, spec, runtime and settings | Anybody. They never change. |
//! | The count of references | Anybody. Whoever takes it to zero then locks and unlocks. |
//! | Everything in [`Inner`] | Whoever holds the lock. No user code runs, and nothing is woken or spawned, under it. |
//! | The actor's state | Whoever has taken it out of `Inner`: a [`Turn`](super::turn::Turn), or the [`Lifecycle`]. `&self` calls get shares. While an atomic call has it, `Inner` may have a copy. |
//!
//! # Invariants
//!
//! 1. Whenever there is work, somebody is on the way to it. Every change ends in [`Mailbox::unlock`],
//!    which sees to that.
//! 2. An accepted call that has not ended is in the queue or holds a slot, so it is listed and a kill
//!    finds it. It enters the queue under the same lock that it is checked for a cancel under.
//! 3. A queued call with a deadline has a timer, unless it could start at once.

use std::any::TypeId;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{
    AtomicU64,
    Ordering::{AcqRel, Acquire, Relaxed},
};

use tokio::sync::Notify;

use super::call::Ticket;
use super::driver::{self, Drivers};
use super::life::{Life, Phase};
use super::lifecycle::{Lifecycle, Standby};
use super::options::Settings;
use super::queue::{Place, Queue};
use super::reference::CallOptions;
use super::reserve::Reservations;
use super::slots::{Mode, Slots};
use super::waits::Backlog;
use super::winding;
use crate::runtime::RuntimeContext;
use crate::task::background::{self, Timing};
use crate::task::waits::Monitor;
use crate::task::{CurrentTask, Queued, RawTask, TaskOptions, create, discard, end, limits};
use crate::types::{
    ActorId, ActorLabel, ExitReason, Failure, Kind, Method, Spec, State, TaskErrorKind, TaskState,
};
use crate::util::sharded::Key;
use crate::util::sync::{Mutex, MutexGuard, scoped_cell};

/// With no limit chosen, this many pending calls earn a warning.
const WARN_AT: usize = 10_000;

const WEAK: u64 = 1 << 32;

scoped_cell!(static CURRENT: Arc<Mailbox>);

/// An actor's type, and that type's full name.
pub(super) type Identity = fn() -> (TypeId, &'static str);

pub(crate) struct Mailbox {
    id: ActorId,
    spec: &'static Spec,
    identity: Identity,
    runtime: Arc<RuntimeContext>,
    /// Its place in the directory.
    key: Key,
    /// How many references keep the actor alive, and above [`WEAK`], how many do not.
    refs: AtomicU64,
    settings: Option<Box<Settings>>,
    /// Notified when the life changes, and when an actor that is not running becomes unwanted.
    changed: Notify,
    inner: Mutex<Inner>,
}

/// The parts that one lock guards. Each keeps its own fields to itself.
pub(super) struct Inner {
    pub(super) life: Life,
    pub(super) queue: Queue,
    pub(super) slots: Slots,
    pub(super) state: Option<State>,
    pub(super) backlog: Backlog,
    pub(super) reservations: Option<Box<Reservations>>,
    pub(super) drivers: Drivers,
    pub(super) standby: Standby,
    pub(super) limits_late_calls: bool,
    has_warned: bool,
}

pub(super) type Locked<'a> = MutexGuard<'a, Inner>;

impl Inner {
    /// The calls at the front of the queue whose deadlines have no timer yet.
    fn untimed(&self) -> Vec<RawTask> {
        self.queue.fronts().filter(|call| call.load().needs_timer()).cloned().collect()
    }

    pub(super) fn new(life: Life, slots: Slots, state: Option<State>) -> Self {
        Self {
            life,
            queue: Queue::default(),
            slots,
            standby: Standby::new(state.is_none()),
            state,
            backlog: Backlog::default(),
            reservations: None,
            drivers: Drivers::default(),
            limits_late_calls: false,
            has_warned: false,
        }
    }

    /// The call to give a slot to next.
    #[inline(always)]
    pub(super) fn next(&self) -> Option<Place> {
        if self.queue.len() == 0 || self.life.phase() != Phase::Running {
            return None;
        }
        let fits = |lane| self.slots.has_room(lane);
        match self.slots.mode() {
            Mode::Shared => self.queue.next(fits, |seq| self.runs_older_than(seq)),
            Mode::Exclusive => None,
            Mode::Snapshot => {
                self.queue.first_in(Some(Spec::SNAPSHOT_LANE)).filter(|it| fits(it.lane))
            }
        }
    }

    pub(super) fn runs_older_than(&self, seq: u64) -> bool {
        self.slots.calls().any(|call| Ticket::of_call(call).seq() < seq)
    }

    /// Whether there is anything for a driver to do.
    #[inline(always)]
    pub(super) fn has_work(&self) -> bool {
        self.slots.has_ready() || self.next().is_some()
    }

    #[inline]
    pub(super) fn is_idle(&self) -> bool {
        self.queue.len() == 0 && self.slots.len() == 0
    }

    /// Whether the actor's state is to go and no call is running, so that its stop hook may run.
    pub(super) fn can_retire(&self) -> bool {
        self.life.phase() == Phase::Retiring && self.slots.len() == 0
    }

    /// How many calls have been accepted and not yet started.
    pub(super) fn pending(&self) -> usize {
        self.queue.len() + self.reservations.as_deref().map_or(0, Reservations::sent)
    }

    /// Whether anybody waits for a place in the queue.
    #[inline]
    fn has_waiters(&self) -> bool {
        self.reservations.as_deref().is_some_and(Reservations::has_waiters)
    }

    pub(super) fn has_reserved(&self) -> bool {
        self.reservations.as_deref().is_some_and(|it| it.taken() > 0)
    }

    /// Every accepted call, running ones first.
    pub(super) fn calls(&self) -> impl Iterator<Item = &RawTask> {
        self.slots.calls().chain(self.queue.calls(usize::MAX))
    }

    /// Gives back the memory of a burst that is over.
    #[inline]
    pub(super) fn shrink(&mut self) {
        self.queue.shrink();
        self.slots.shrink();
    }
}

impl Mailbox {
    /// It starts out with one reference.
    pub(super) fn new(
        (id, spec, identity): (ActorId, &'static Spec, Identity),
        runtime: Arc<RuntimeContext>,
        key: Key,
        settings: Option<Box<Settings>>,
        inner: Inner,
    ) -> Self {
        let (refs, changed, inner) = (AtomicU64::new(1), Notify::new(), Mutex::new(inner));
        Self { id, spec, identity, runtime, key, refs, settings, changed, inner }
    }

    #[inline]
    pub(crate) fn id(&self) -> ActorId {
        self.id
    }

    pub(crate) fn spec(&self) -> &'static Spec {
        self.spec
    }

    pub(super) fn identity(&self) -> Identity {
        self.identity
    }

    pub(super) fn is<A: 'static>(&self) -> bool {
        (self.identity)().0 == TypeId::of::<A>()
    }

    #[inline]
    pub(crate) fn runtime(&self) -> &Arc<RuntimeContext> {
        &self.runtime
    }

    pub(super) fn key(&self) -> Key {
        self.key
    }

    #[inline]
    pub(super) fn settings(&self) -> &Settings {
        self.settings.as_deref().unwrap_or(Settings::DEFAULT)
    }

    pub(crate) fn name(&self) -> Option<&str> {
        self.settings().name.as_deref()
    }

    pub(crate) fn label(&self) -> ActorLabel {
        ActorLabel { id: self.id, type_name: self.spec.name, name: self.settings().name.clone() }
    }

    /// Whether it only stands for an actor on another node.
    pub(crate) fn is_proxy(&self) -> bool {
        self.settings().has_no_state && self.settings().members.is_none()
    }

    /// Every member that may not have ended, if this is a pool's mailbox.
    pub(crate) fn members(&self) -> Vec<Arc<Self>> {
        self.settings().members.as_ref().map_or_else(Vec::new, |members| members.all())
    }

    /// The actor whose call or hook is running.
    pub(crate) fn current() -> Option<Arc<Self>> {
        CURRENT.is_set().then(|| CURRENT.with(Arc::clone))
    }

    /// Runs `code` with this as the current actor.
    #[inline(always)]
    pub(super) fn enter<R>(self: &Arc<Self>, code: impl FnOnce() -> R) -> R {
        CURRENT.set(self, code)
    }

    /// The mailbox that `task` was submitted to, if it is a call.
    pub(crate) fn of(task: &RawTask) -> Option<&Arc<Self>> {
        Ticket::of(task).map(Ticket::home)
    }

    #[inline]
    pub(super) fn add_ref(&self) {
        self.refs.fetch_add(1, Relaxed);
    }

    #[inline]
    pub(super) fn release_ref(self: &Arc<Self>) {
        if self.refs.fetch_sub(1, AcqRel) % WEAK == 1 {
            self.unlock(self.lock());
        }
    }

    #[inline]
    pub(super) fn is_referred_to(&self) -> bool {
        !self.refs.load(Acquire).is_multiple_of(WEAK) || self.settings().keep_alive
    }

    pub(super) fn add_weak_ref(&self) {
        self.refs.fetch_add(WEAK, Relaxed);
    }

    pub(super) fn release_weak_ref(&self) {
        self.refs.fetch_sub(WEAK, AcqRel);
    }

    /// Whether it has one reference, and no weak one such as a timer's.
    pub(super) fn has_one_holder(&self) -> bool {
        self.refs.load(Acquire) == 1
    }

    /// Whether it is a key with no state and no call.
    pub(crate) fn is_dormant(&self) -> bool {
        let inner = self.lock();
        inner.life.is_dormant() && inner.is_idle()
    }

    /// Whether no call is left, and no more can come.
    #[inline]
    pub(super) fn is_unwanted(&self, inner: &Inner) -> bool {
        inner.is_idle() && (inner.life.is_stopping() || !self.is_referred_to())
    }

    #[inline]
    pub(super) fn has_place(&self, inner: &Inner) -> bool {
        let taken = inner.reservations.as_deref().map_or(0, Reservations::taken);
        inner.queue.len() + taken < self.settings().max_pending()
    }

    #[inline]
    pub(super) fn lock(&self) -> Locked<'_> {
        self.inner.lock()
    }

    /// Unlocks after a change, and tells whoever it concerns.
    #[inline(always)]
    pub(super) fn unlock(self: &Arc<Self>, inner: Locked<'_>) {
        let is_usual = inner.life.phase() == Phase::Running
            && !inner.has_waiters()
            && self.settings.as_ref().is_none_or(|settings| settings.listener.is_none())
            && !Backlog::needs_monitor(&inner)
            && !self.is_unwanted(&inner);
        if !is_usual {
            self.unlock_and_tell(inner);
        } else if inner.drivers.is_none() && inner.has_work() {
            driver::summon(self, inner);
        }
    }

    /// Like [`unlock`](Self::unlock), after a change that may hold up a call that was about to start.
    #[inline(never)]
    pub(super) fn unlock_reordered(self: &Arc<Self>, inner: Locked<'_>) {
        let untimed = inner.untimed();
        self.unlock(inner);
        untimed.iter().for_each(limits::set_timer);
    }

    #[inline(never)]
    fn unlock_and_tell(self: &Arc<Self>, mut inner: Locked<'_>) {
        // A proxy has no driver, lifecycle or monitor, and comes here twice for each call.
        #[cfg(feature = "wire")]
        if let Some(wire) = &self.settings().wire
            && inner.life.is_serving()
            && !inner.has_waiters()
        {
            drop(inner);
            return wire.ring();
        }
        let wakes = inner.life.is_dormant() && inner.queue.len() > 0;
        if wakes {
            inner.life.wake();
        } else if inner.life.is_dormant() {
            inner.life.forget_stop();
        }
        let (is_running, is_unwanted) =
            (inner.life.phase() == Phase::Running, self.is_unwanted(&inner));
        let is_due =
            !inner.standby.is_active() && (inner.can_retire() || is_running && is_unwanted);
        let lifecycle = is_due.then(|| Lifecycle::resume(self, &mut inner));
        let monitor = Backlog::update(self, &mut inner);
        let offer = Reservations::offer(self, &mut inner);
        let untimed = if is_running { Vec::new() } else { inner.untimed() };
        let is_serving = inner.life.is_serving();
        if inner.drivers.is_none() && inner.has_work() {
            driver::summon(self, inner);
        } else {
            drop(inner);
        }

        lifecycle.into_iter().for_each(Lifecycle::spawn);
        monitor.tell(self);
        offer.deliver(self);
        untimed.iter().for_each(limits::set_timer);
        if wakes || is_unwanted && !is_running {
            self.changed.notify_waiters();
        }
        if let Some(listener) = &self.settings().listener {
            listener.changed(!is_serving);
        }
    }

    /// Changes the life, and wakes those who wait on it.
    pub(super) fn change<R>(self: &Arc<Self>, change: impl FnOnce(&mut Inner) -> R) -> R {
        let mut inner = self.lock();
        // They may hold the user's error, which must not be dropped under the lock.
        let verdict = inner.life.verdict().filter(|verdict| verdict.is_failure()).cloned();
        let failure = inner.life.last_failure().cloned();
        let result = change(&mut inner);
        self.unlock(inner);
        discard(verdict);
        discard(failure);
        self.changed.notify_waiters();
        self.settings().listener.iter().for_each(|listener| listener.changed(true));
        Monitor::note_change(&self.runtime);
        result
    }

    /// Resolves at the first change to the life after this is called.
    pub(super) fn changed(&self) -> impl Future<Output = ()> {
        self.changed.notified()
    }

    /// Waits until `check` finds something in the life.
    pub(super) async fn until<T>(&self, mut check: impl FnMut(&Inner) -> Option<T>) -> T {
        loop {
            let changed = self.changed();
            if let Some(found) = check(&self.lock()) {
                return found;
            }
            changed.await;
        }
    }

    /// Accepts a newborn call, or fails it. `ticket` is the call's own.
    pub(super) fn submit(
        self: &Arc<Self>,
        call: RawTask,
        ticket: &Ticket,
        method: &Method,
        options: Option<&CallOptions>,
    ) {
        create::announce(&call, options.and_then(CallOptions::task), Some(self.id));
        if options.and_then(CallOptions::task).is_some_and(TaskOptions::has_store_terms)
            && !self.settings().is_stored
        {
            let detail =
                format!("it has an idempotency key, and {self} is in no store to keep that");
            end::reject(&call, &Failure::new(TaskErrorKind::Store, detail));
        }
        let is_reserved = options.is_some_and(CallOptions::spend_permit);
        let mut background = background::timing(self.id);
        let mut inner = self.lock();
        if is_reserved {
            Reservations::give_back(&mut inner);
        }
        if call.load().is_failing() {
            return self.unlock(inner);
        }
        if !inner.life.is_open() && background.is_some() && winding::is_needed(self, &inner) {
            background = Some(Timing::Late);
        }
        let is_late = background == Some(Timing::Late);
        let is_open = inner.life.is_open()
            || (is_late || options.is_some_and(CallOptions::passes_stop))
                && inner.life.exit().is_none();
        if !(is_open
            && (is_reserved || is_late || self.has_place(&inner))
            && CurrentTask::may_submit(&self.runtime))
        {
            return self.refuse(inner, &call);
        }

        // A blocking call waits for a thread, and a pool's or a proxy's for somebody else's slot.
        let is_next = || {
            (inner.queue.len() == 0 && inner.slots.has_room(method.lane))
                && (inner.life.phase() == Phase::Running && method.kind != Kind::Blocking)
                && !self.settings().has_no_state
        };
        let untimed = (call.load().needs_timer() && !is_next()).then(|| call.clone());
        let chosen = options.and_then(|options| options.task()?.chosen_priority());
        let (seq, priority) =
            (Backlog::number(&mut inner, method), chosen.unwrap_or(method.priority));
        let place = Place { seq, lane: method.lane, priority };
        ticket.accept(place, background);
        inner.queue.push(place, call);
        let warns = inner.queue.len() == WARN_AT
            && !inner.has_warned
            && self.settings().max_pending.is_none();
        inner.has_warned |= warns;
        if inner.queue.has_priorities() {
            self.unlock_reordered(inner);
        } else {
            self.unlock(inner);
        }
        if warns {
            self.warn_of_backlog();
        }
        if is_late {
            winding::limit_late_calls(self);
        }
        untimed.iter().for_each(limits::set_timer);
    }

    #[cold]
    fn warn_of_backlog(&self) {
        tracing::warn!(
            "{self} has {WARN_AT} pending calls: its callers outrun it. \
             `ActorOptions::max_pending_calls` and `ActorRef::reserve` give backpressure"
        );
    }

    #[cold]
    fn refuse(self: &Arc<Self>, inner: Locked<'_>, call: &RawTask) {
        let (refusal, is_full) = (inner.life.refusal(), !self.has_place(&inner));
        self.unlock(inner);
        let failure = match refusal {
            Some(reason) => self.failure(&reason),
            None if is_full && CurrentTask::may_submit(&self.runtime) => {
                let limit = self.settings().max_pending();
                let detail = format!("the mailbox of {self} is full, at {limit} pending calls");
                Failure::new(TaskErrorKind::MailboxFull, detail)
            }
            None => Failure::shutting_down(),
        };
        end::reject(call, &failure);
    }

    /// Takes a call out of the queue, if it is waiting there.
    pub(super) fn withdraw(self: &Arc<Self>, method: &Method, ticket: &Ticket) {
        let mut inner = self.lock();
        // Its number is read only now, since it may just be getting one.
        if let Some(_call) = inner.queue.remove(ticket.place(method)) {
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

    /// Whether `join` would resolve.
    pub(crate) fn has_ended(&self) -> bool {
        self.lock().life.phase() == Phase::Ended
    }

    /// Every accepted call, running ones first.
    pub(crate) fn calls(&self) -> Vec<RawTask> {
        self.lock().calls().cloned().collect()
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
