//! A turn: one call, with a slot and the loan of the state.

use std::sync::Arc;

use super::life::Phase;
use super::mailbox::{Inner, Locked};
use super::queue::LaneId;
use super::{Kind, Mailbox, State};
use crate::task::Record;
use crate::task::state::{BLOCKING, ENDED, FAILING, SYNC};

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
    /// The call has run its course, and the turn can go back.
    pub(super) over: bool,
}

impl Inner {
    /// Gives a turn to `call`, for which `lane` has room.
    #[inline]
    pub(super) fn lend(&mut self, lane: LaneId, call: Record) -> Turn {
        Turn { loan: self.occupy(lane, call.clone()), call, over: false }
    }

    /// Gives a turn to the next call.
    #[inline]
    pub(super) fn admit(&mut self) -> Option<Turn> {
        let (_, lane) = self.next()?;
        let call = self.queue.pop(lane);
        Some(self.lend(lane, call))
    }

    /// Gives a turn to the next call, if it is a blocking one.
    pub(super) fn admit_blocking(&mut self) -> Option<Turn> {
        self.peek()?.state.load().has(BLOCKING).then(|| self.admit())?
    }

    /// The call that [`admit`](Self::admit) would give a turn to.
    #[inline]
    pub(super) fn peek(&self) -> Option<&Record> {
        self.queue.waiting_in(self.next()?.1).next()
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
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn run_sync(&mut self, call: &Record, actor: &Arc<Mailbox>) -> bool {
        self.started = call.start();
        if !self.started {
            return true;
        }
        if let Err(panic) = call.call(|| drop(call.body.invoke(&mut self.state.0))) {
            actor.call_panicked(call, &panic);
        }
        call.try_finish()
    }
}

impl Turn {
    #[inline]
    pub(super) fn kind(&self) -> Kind {
        let traits = self.call.state.load();
        match (traits.has(SYNC), traits.has(BLOCKING)) {
            (false, _) => Kind::Async,
            (true, false) => Kind::Plain,
            (true, true) => Kind::Blocking,
        }
    }

    /// Runs a call that is not async. If it is not [`over`](Self::over) then, it must clean up.
    #[inline]
    pub(super) fn run_sync(&mut self, actor: &Arc<Mailbox>) {
        self.over = self.loan.run_sync(&self.call, actor);
    }

    /// Whether its call has ended with a value.
    pub(super) fn has_succeeded(&self) -> bool {
        self.call.state.load().only(ENDED | FAILING) == ENDED
    }

    /// Passes the loan of a plain call that has ended straight to the next, if that is another.
    #[inline]
    pub(super) fn renew(&mut self, actor: &Arc<Mailbox>) -> bool {
        if self.loan.lane.is_some() || !self.call.has_ended() {
            return false;
        }
        let mut inner = actor.lock();
        let is_plain = |call: &Record| call.state.load().only(SYNC | BLOCKING) == SYNC;
        let running = inner.life.phase() == Phase::Running;
        let Some(next) = running.then(|| inner.queue.succeed_alone(is_plain)).flatten() else {
            return false;
        };
        actor.unlock(inner);
        (self.call, self.over) = (next, false);
        true
    }

    pub(super) async fn run_async(&mut self, actor: &Arc<Mailbox>) {
        let Self { call, loan, over } = self;
        loan.started = call.start();
        if loan.started {
            let result = match call.call(|| call.body.invoke(&mut loan.state.0)) {
                Ok(Some(body)) => call.drive(body).await.map(drop),
                other => other.map(drop),
            };
            if let Err(panic) = result {
                actor.call_panicked(call, &panic);
            }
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
        // Compiled twice, so that a call that runs alone pays nothing for lanes.
        match lane {
            _ if !self.host.is_current() => {}
            None => self.run_if_next(call, seq, None),
            Some(_) => self.run_if_next(call, seq, lane),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn run_if_next(self: &Arc<Self>, call: &Record, seq: u64, lane: LaneId) {
        let mut inner = self.lock();
        if inner.next().is_none_or(|(next, _)| next != seq) {
            return;
        }
        let queued = inner.queue.pop(lane);
        let mut loan = inner.occupy(lane, queued);
        drop(inner);

        if loan.run_sync(call, self) {
            self.unlock(self.take_back(call, loan));
        } else {
            self.spawn_clean_up(Some(Turn { call: call.clone(), loan, over: false }));
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn take_back(self: &Arc<Self>, call: &Record, loan: Loan) -> Locked<'_> {
        let Loan { state, lane, slot, started } = loan;
        let mut inner = self.lock();
        inner.queue.release(lane, slot);
        match lane {
            None => inner.state = Some(state),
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
