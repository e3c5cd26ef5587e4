//! A turn: one call, with a slot and the loan of the state.

use std::sync::Arc;
use std::task::{Context, Poll, ready};

use super::batch::{self, Batch};
use super::life::Phase;
use super::mailbox::{Inner, Locked};
use super::queue::LaneId;
use super::{Kind, Mailbox, State, relay};
use crate::pace;
use crate::task::state::{ATOMIC, BLOCKING, ENDED, FAILING, SYNC};
use crate::task::{Contained, Lent, Record};
use crate::util::{BoxFuture, Panic};

/// What a call is lent while it runs.
pub(super) struct Loan {
    state: State,
    lane: LaneId,
    slot: usize,
    started: bool,
}

/// A call and its loan, as a worker carries them.
pub(super) struct Turn {
    call: Record,
    loan: Loan,
    pub(super) kind: Kind,
    /// The call has run its course, and the turn can go back.
    pub(super) over: bool,
}

impl Inner {
    /// Gives a turn to `call`, for which `lane` has room.
    #[inline]
    pub(super) fn lend(&mut self, lane: LaneId, call: Record) -> Turn {
        let loan = self.occupy(lane, call.clone());
        Turn::new(call, loan)
    }

    /// Gives a turn to the next call.
    #[inline]
    pub(super) fn admit(&mut self) -> Option<Turn> {
        let (_, lane) = self.next()?;
        let call = self.queue.pop(lane);
        Some(self.lend(lane, call))
    }

    /// The calls that may follow `turn` without the lock. Those who wait for room must hear of each.
    #[inline]
    pub(super) fn deal(&mut self, turn: &Turn) -> Option<Arc<Batch>> {
        let leads = turn.kind == Kind::Plain && turn.loan.lane.is_none() && !self.has_waiters();
        leads.then(|| self.queue.deal())?
    }

    /// Gives a turn to the next call, if it is a blocking one.
    pub(super) fn admit_blocking(&mut self) -> Option<Turn> {
        self.peek()?.state.load().has(BLOCKING).then(|| self.admit())?
    }

    /// The call that [`admit`](Self::admit) would give a turn to.
    #[inline]
    pub(super) fn peek(&self) -> Option<&Record> {
        self.queue.first_in(self.next()?.1)
    }

    #[inline]
    pub(super) fn next(&self) -> Option<(u64, LaneId)> {
        if self.life.phase() == Phase::Running { self.queue.next() } else { None }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn occupy(&mut self, lane: LaneId, call: Record) -> Loan {
        let state =
            if lane.is_some() { self.state.as_ref().map(State::share) } else { self.state.take() };
        let state = state.expect("a running actor has its state");
        Loan { state, lane, slot: self.queue.occupy(lane, call), started: false }
    }
}

impl Loan {
    /// Runs a call that is not async. Returns false if its cleanups are due.
    #[inline(never)]
    fn run_sync(&mut self, call: &Record, actor: &Arc<Mailbox>) -> bool {
        self.started = call.start();
        if !self.started {
            return true;
        }
        let (state, mut saved) = (&mut self.state.0, None);
        let result = call.call(|| drop(invoke(call, state, &mut saved)));
        conclude(call, state, saved, result, actor);
        call.try_finish()
    }
}

/// Runs a body or makes its future. An atomic one first leaves a copy of the state in `saved`.
#[inline]
fn invoke<'a>(
    call: &'a Record,
    state: &'a mut Lent,
    saved: &mut Option<Lent>,
) -> Option<BoxFuture<'a>> {
    if call.state.load().has(ATOMIC) {
        *saved = call.body.save(state);
    }
    call.body.invoke(state)
}

/// Deals with the state, once a body is gone.
#[inline]
fn conclude(
    call: &Record,
    state: &mut Lent,
    saved: Option<Lent>,
    result: Result<(), Panic>,
    actor: &Arc<Mailbox>,
) {
    if let Err(panic) = result {
        actor.call_panicked(call, &panic);
    }
    if let Some(saved) = saved {
        call.keep_or_restore(state, saved);
    }
}

#[inline]
fn kind_of(call: &Record) -> Kind {
    let traits = call.state.load();
    match (traits.has(SYNC), traits.has(BLOCKING)) {
        (false, _) => Kind::Async,
        (true, false) => Kind::Plain,
        (true, true) => Kind::Blocking,
    }
}

impl Turn {
    #[inline]
    fn new(call: Record, loan: Loan) -> Self {
        Self { kind: kind_of(&call), call, loan, over: false }
    }

    /// Runs a call that is not async. If it is not [`over`](Self::over) then, it must clean up.
    #[inline]
    pub(super) fn run_sync(&mut self, actor: &Arc<Mailbox>) {
        self.over = self.loan.run_sync(&self.call, actor);
    }

    /// Whether its call has ended with a value.
    pub(super) fn has_succeeded(&self) -> bool {
        self.call.has_succeeded()
    }

    /// Passes the loan of a plain call that is over to each call of `batch` in turn, for as long as
    /// they are plain and simply end.
    #[inline]
    pub(super) fn run_batch(
        &mut self,
        batch: &Batch,
        actor: &Arc<Mailbox>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        if !self.over || !self.call.has_ended() {
            return Poll::Ready(());
        }
        for (index, call) in batch.calls() {
            ready!(pace::poll_step(cx, batch::UNIT));
            if kind_of(call) != Kind::Plain || !batch.claim(index) {
                break;
            }
            self.over = relay::observe(|| self.loan.run_sync(call, actor));
            if !self.over || !call.has_ended() {
                self.call = call.clone();
                break;
            }
        }
        Poll::Ready(())
    }

    pub(super) async fn run_async(&mut self, actor: &Arc<Mailbox>) {
        let Self { call, loan, over, .. } = self;
        loan.started = call.start();
        if loan.started {
            let (state, mut saved) = (&mut loan.state.0, Contained::new(None));
            let result = match call.call(|| invoke(call, state, saved.get())) {
                Ok(Some(body)) => call.drive(body).await.map(drop),
                other => other.map(drop),
            };
            conclude(call, state, saved.into_inner(), result, actor);
            call.finish().await;
        }
        *over = true;
    }

    pub(super) async fn clean_up(&mut self) {
        self.call.clean_up().await;
        self.over = true;
    }

    /// Ends the turn, and leaves the mailbox locked for the next change. The call fails unless it
    /// has run its course.
    #[inline]
    pub(super) fn give_back(self, actor: &Arc<Mailbox>) -> Locked<'_> {
        if !self.over {
            self.call.abort();
        }
        actor.take_back(&self.call, self.loan)
    }
}

impl Mailbox {
    /// Runs `call` on this thread if it is next in line, which spares two trips through Tokio's
    /// scheduler. A worker was summoned for it all the same, and will find it gone.
    pub(super) fn run_inline(self: &Arc<Self>, call: &Record, seq: u64, lane: LaneId) {
        if !self.host.is_current() {
            return;
        }
        let inner = self.lock_beside_batch();
        if inner.next().is_some_and(|(next, _)| next == seq) {
            self.unlock(self.run_next(inner, call, lane, drop));
        }
    }

    /// Runs `call`, which is plain and next in line, without a worker. It hands the lock to
    /// `let_go` for that time.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn run_next<'a>(
        self: &'a Arc<Self>,
        inner: Locked<'a>,
        call: &Record,
        lane: LaneId,
        let_go: impl FnOnce(Locked<'a>),
    ) -> Locked<'a> {
        // Compiled twice, so that a call that runs alone pays nothing for lanes.
        match lane {
            None => self.run_next_in(inner, call, None, let_go),
            Some(_) => self.run_next_in(inner, call, lane, let_go),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn run_next_in<'a>(
        self: &'a Arc<Self>,
        mut inner: Locked<'a>,
        call: &Record,
        lane: LaneId,
        let_go: impl FnOnce(Locked<'a>),
    ) -> Locked<'a> {
        let queued = inner.queue.pop(lane);
        let mut loan = inner.occupy(lane, queued);
        let_go(inner);

        if loan.run_sync(call, self) {
            self.take_back(call, loan)
        } else {
            self.spawn_clean_up(Some(Turn::new(call.clone(), loan)));
            self.lock()
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn take_back(self: &Arc<Self>, call: &Record, loan: Loan) -> Locked<'_> {
        let Loan { state, lane, slot, started } = loan;
        let mut inner = self.lock();
        inner.queue.release(lane, slot);
        match lane {
            // It is empty. Assigning would compile in a drop of the user's state.
            None => _ = inner.state.get_or_insert(state),
            // Before the lock is let go, or a call that runs alone could find it still shared.
            Some(_) => drop(state),
        }
        if call.state.load().any(ENDED | FAILING) {
            inner
        } else {
            self.requeue(inner, call, started)
        }
    }

    /// Puts an evicted call back in its place. For this actor's own, that happens under the lock
    /// that freed its slot, so no later call can overtake it.
    #[cold]
    pub(super) fn requeue<'a>(
        self: &'a Arc<Self>,
        inner: Locked<'a>,
        call: &Record,
        started: bool,
    ) -> Locked<'a> {
        let ticket = call.ticket();
        if started {
            call.count_retry();
        }
        let home = &ticket.home;
        let mut inner = if home.id == self.id {
            inner
        } else {
            self.unlock(inner);
            home.lock()
        };
        let exit = inner.life.exit().cloned();
        if exit.is_none() && !call.state.load().has(FAILING) {
            inner.queue.reinsert(call.body.lane(), ticket.seq(), call.clone());
        }
        home.unlock(inner);
        if let Some(reason) = exit {
            call.reject(&home.failure(&reason));
        }
        self.lock()
    }
}
