//! A turn: one attempt at one call, with a slot and the loan of the state.

use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

use super::call::{Ticket, method_of};
use super::mailbox::{Inner, Locked};
use super::slots::Mode;
use super::{Mailbox, control};
#[cfg(feature = "wire")]
use crate::task::remote::holds_back;
use crate::task::{BodyFuture, Owner, RawTask, Run, Step, discard, effects, end, limits, shield};
use crate::types::{Access, Kind, Method, Spec, State};
use crate::util::Panic;
use crate::util::sync::thread_cell;

/// It is boxed, so that it moves as one word between its slot and whoever polls it.
pub(super) struct Turn {
    run: Run,
    method: &'static Method,
    key: usize,
    /// `None` while the call's future has it.
    state: Option<State>,
    /// Whether that is the state itself, and not a share.
    is_alone: bool,
    /// What a plain atomic call is put back to. Any other leaves its copy in the mailbox.
    saved: Option<State>,
    /// The slot's waker, which is made on first use and then reused.
    waker: Option<Waker>,
}

impl Turn {
    /// Gives `call` a slot, for which there must be room, and lends it the state.
    #[inline(always)]
    #[expect(clippy::unnecessary_box_returns, reason = "the box is reused")]
    pub(super) fn new(inner: &mut Inner, call: RawTask, method: &'static Method) -> Box<Self> {
        let (key, spent) = inner.slots.occupy(method.lane, call);
        let mut turn = spent.unwrap_or_else(|| {
            Box::new(Self {
                run: Run::default(),
                method,
                key,
                state: None,
                is_alone: false,
                saved: None,
                waker: None,
            })
        });
        turn.method = method;
        if method.lane.is_some() {
            turn.state = State::share(&mut inner.state, method);
        }
        turn.is_alone = turn.state.is_none();
        if turn.is_alone {
            mem::swap(&mut turn.state, &mut inner.state);
            inner.slots.set_mode(Mode::Exclusive);
        } else {
            inner.slots.note_shared(method.kind == Kind::Blocking);
        }
        debug_assert!(turn.state.is_some(), "a running actor has its state");
        turn
    }

    /// Leaves a new turn for a driver to begin.
    pub(super) fn park_ready(self: Box<Self>, inner: &mut Inner) {
        inner.slots.park(self.key, self, true);
    }

    #[inline]
    pub(super) fn method(&self) -> &'static Method {
        self.method
    }

    #[inline]
    pub(super) fn has_begun(&self) -> bool {
        self.run.has_begun()
    }

    /// Whether its next poll runs a blocking body.
    #[inline]
    pub(super) fn blocks(&self) -> bool {
        self.method.kind == Kind::Blocking && !self.has_begun()
    }

    /// Polls the call, with `mailbox` as the current actor.
    #[inline(always)]
    pub(super) fn poll(&mut self, mailbox: &Arc<Mailbox>, call: &RawTask) -> Step {
        let Self { run, method, key, state, saved, waker, .. } = self;
        if run.has_begun() && call.load().is_evicted() {
            note_eviction(mailbox, call, method);
        }
        let new_waker = || Arc::new(SlotWaker { mailbox: mailbox.clone(), key: *key }).into();
        if waker.is_none() && (method.kind == Kind::Async || run.has_begun()) {
            *waker = Some(new_waker());
        }
        #[cfg(feature = "wire")]
        if holds_back(call, run.has_begun(), || waker.get_or_insert_with(new_waker)) {
            return Step::Pending;
        }
        let mut cx = Context::from_waker(waker.as_ref().unwrap_or(Waker::noop()));
        mailbox.enter(|| run.poll(call, &mut Lender { mailbox, method, state, saved }, &mut cx))
    }

    /// Parks the turn, or ends it if the `step` was its last. The mailbox is left locked.
    #[inline(always)]
    pub(super) fn give_back<'a>(
        mut self: Box<Self>,
        mailbox: &'a Arc<Mailbox>,
        call: &RawTask,
        step: Step,
    ) -> Locked<'a> {
        // Its share may be the last of a state that an atomic call has left behind.
        if step == Step::Over && self.method.lane == Some(Spec::SNAPSHOT_LANE) {
            discard(self.state.take());
        }
        let mut inner = mailbox.lock();
        if step != Step::Over {
            inner.slots.park(self.key, self, step == Step::CleanUp);
            return inner;
        }
        let has_run = self.has_begun();
        self.run.reset();
        // A share goes before its slot does, since a `&mut self` call must find none.
        if self.is_alone {
            mem::swap(&mut self.state, &mut inner.state);
            inner.slots.set_mode(Mode::Shared);
        } else {
            self.state = None;
        }
        inner.slots.release(self.key, Some(self));
        if call.load().is_decided() { inner } else { requeue(mailbox, inner, call, has_run) }
    }
}

/// A call that counts on not being dropped is about to be, to break a deadlock. That may tear the
/// state, so the actor crashes.
#[cold]
fn note_eviction(mailbox: &Arc<Mailbox>, call: &RawTask, method: &Method) {
    if method.lane.is_none()
        && method.save.is_none()
        && shield::is_protected(call)
        && let Some(deadlock) = end::deadlock_error(call)
    {
        control::crash(mailbox, call, deadlock.into());
    }
}

/// Puts an evicted call back in its place. For `mailbox`'s own, that happens under the lock that
/// freed its slot, so no later call can overtake it.
#[cold]
pub(super) fn requeue<'a>(
    mailbox: &'a Arc<Mailbox>,
    inner: Locked<'a>,
    call: &RawTask,
    has_run: bool,
) -> Locked<'a> {
    let ticket = Ticket::of_call(call);
    if has_run {
        call.count_retry();
    }
    let home = ticket.home();
    let mut inner = if Arc::ptr_eq(home, mailbox) {
        inner
    } else {
        mailbox.unlock(inner);
        home.lock()
    };
    let exit = inner.life.exit().cloned();
    if exit.is_none() && !call.load().is_failing() {
        inner.queue.reinsert(ticket.place(method_of(call)), call.clone());
    }
    home.unlock(inner);
    match exit {
        Some(reason) => end::reject(call, &home.failure(&reason)),
        None => limits::set_timer(call),
    }
    mailbox.lock()
}

struct SlotWaker {
    mailbox: Arc<Mailbox>,
    key: usize,
}

impl Wake for SlotWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut inner = self.mailbox.lock();
        inner.slots.wake(self.key);
        self.mailbox.unlock(inner);
    }
}

/// A turn's side of [`Run::poll`].
struct Lender<'a> {
    mailbox: &'a Arc<Mailbox>,
    method: &'static Method,
    state: &'a mut Option<State>,
    saved: &'a mut Option<State>,
}

impl Lender<'_> {
    /// Leaves the saved copy in the mailbox for snapshot calls, or takes it back, as `mode` says.
    #[inline(never)]
    fn move_copy(&mut self, mode: Mode) {
        let mut inner = self.mailbox.lock();
        mem::swap(self.saved, &mut inner.state);
        inner.slots.set_mode(mode);
        self.mailbox.unlock_reordered(inner);
    }
}

impl Owner for Lender<'_> {
    #[inline(always)]
    fn begin(&mut self, call: &RawTask) -> Option<BodyFuture> {
        if let Some((save, state)) = self.method.save.zip(self.state.as_mut()) {
            *self.saved = Some(save(state.access()));
            if self.method.kind != Kind::Plain {
                self.move_copy(Mode::Snapshot);
            }
        }
        call.body().begin(self.state)
    }

    #[inline]
    fn reclaim(&mut self) {
        *self.state = RETURNED.try_with(|returned| returned.take()).ok().flatten();
    }

    #[inline(always)]
    fn conclude(&mut self, call: &RawTask, panic: Option<&Panic>) -> bool {
        // Before the handle resolves, so that whoever sees the panic finds the old state gone.
        if let Some(panic) = panic.filter(|_| !self.mailbox.settings().survive_panics) {
            control::crash(self.mailbox, call, format!("{call} {panic}").into());
        }
        if self.method.save.is_some() && self.method.kind != Kind::Plain {
            self.move_copy(Mode::Exclusive);
        }
        self.saved.is_some() && effects::keep_or_restore(call, self.state, self.saved.take())
    }
}

// Empty but for an instant, so it can do without the check that a destructor adds to each access.
thread_cell!(static RETURNED: ManuallyDrop<Cell<Option<State>>> = const { ManuallyDrop::new(Cell::new(None)) });

/// The state, as an async method's future owns it. Owning it lets the future move between threads.
///
/// However the future ends, it drops this last, which hands the state back to the turn.
#[derive(Debug)]
pub struct Loan(Option<State>);

impl Loan {
    #[inline]
    pub(super) fn new(state: Option<State>) -> Self {
        Self(state)
    }

    /// Borrows the state.
    #[inline]
    #[expect(clippy::missing_panics_doc, reason = "it has the state until it is dropped")]
    pub fn access(&mut self) -> Access<'_> {
        self.0.as_mut().expect("the state is lent").access()
    }
}

impl Drop for Loan {
    #[inline]
    fn drop(&mut self) {
        let _ = RETURNED.try_with(|returned| returned.set(self.0.take()));
    }
}
