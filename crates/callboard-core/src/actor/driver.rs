//! Polling an actor's calls.
//!
//! Whoever polls a call does the same three things: takes its [`Turn`] under the mailbox's lock,
//! polls it with the lock let go, and gives it back. They differ only in which turn they take.
//!
//! | Who | Takes |
//! |---|---|
//! | The [caller](begin_in_caller) | Its own call, for the first poll, if that is next in line and known to be short |
//! | A [driver](drive) | Every turn that is new or ready, until there is none |
//! | A Tokio task or a blocking thread of its own | The one turn that a driver has [handed off](HandedOff), since it may take long |

use std::sync::Arc;

use super::call::method_of;
use super::mailbox::{Inner, Locked};
use super::turn::Turn;
use super::{Mailbox, control};
use crate::runtime::budget;
use crate::task::{RawTask, discard};
use crate::types::{ExitReason, Kind, Method};

/// Gives `call` its first poll on this thread, which spares two trips through Tokio's scheduler. A
/// driver was summoned for it all the same, and will find it gone.
pub(super) fn begin_in_caller(
    mailbox: &Arc<Mailbox>,
    call: &RawTask,
    method: &'static Method,
    seq: u64,
) {
    let runtime = mailbox.runtime();
    let may = method.kind != Kind::Blocking && mailbox.settings().inline;
    if !(may && runtime.speed(method).of_poll(true).is_short() && runtime.is_current()) {
        return;
    }
    let mut inner = mailbox.lock();
    if inner.next().is_some_and(|(next, _)| next == seq) {
        let queued = inner.queue.pop(method.lane);
        let turn = Turn::new(&mut inner, queued, method);
        drop(inner);
        mailbox.unlock(poll(mailbox, call, method, turn));
    }
}

/// Polls a turn, learns how long that takes, and gives the turn back.
#[inline(always)]
fn poll<'a>(
    mailbox: &'a Arc<Mailbox>,
    call: &RawTask,
    method: &'static Method,
    mut turn: Turn,
) -> Locked<'a> {
    let speed = mailbox.runtime().speed(method).of_poll(!turn.has_begun());
    let step = speed.watch(|| turn.poll(mailbox, call, method));
    turn.give_back(mailbox, call, step)
}

/// What else is waiting for a driver's thread.
pub(super) trait Company {
    fn any(&self) -> bool;

    /// Notes that a Tokio task was spawned. No other thread can take the last such task from this
    /// one, so it counts as waiting.
    fn add_spawned(&mut self);
}

/// Polls the calls of a mailbox that has counted this driver, until none wants a poll. Returns false
/// if Tokio's budget runs out first, and the driver is then still counted.
pub(super) fn drive(mailbox: &Arc<Mailbox>, company: &mut impl Company) -> bool {
    let mut inner = mailbox.lock();
    // Two drivers would only fight over the lock.
    while inner.has_work() && inner.drivers == 1 {
        if !budget::take_step() {
            mailbox.unlock(inner);
            return false;
        }
        let (call, turn) = take_work(&mut inner);
        let method = method_of(&call);
        let blocks = method.kind == Kind::Blocking && !turn.has_begun();
        let is_long = !mailbox.runtime().speed(method).of_poll(!turn.has_begun()).is_short();
        if blocks || is_long && (inner.has_work() || company.any()) {
            mailbox.unlock(inner);
            HandedOff::spawn(mailbox, call, turn);
            company.add_spawned();
            inner = mailbox.lock();
        } else {
            // During a long poll, whatever work comes must summon another driver.
            inner.drivers -= u32::from(is_long);
            mailbox.unlock(inner);
            inner = poll(mailbox, &call, method, turn);
            inner.drivers += u32::from(is_long);
        }
    }
    inner.drivers -= 1;
    inner.shrink();
    mailbox.unlock(inner);
    true
}

/// Takes a turn that is ready or new. The two kinds alternate, so that neither starves the other.
#[inline(always)]
fn take_work(inner: &mut Inner) -> (RawTask, Turn) {
    let next = inner.next();
    if inner.slots.has_ready() {
        inner.prefers_ready = !inner.prefers_ready;
        if (next.is_none() || inner.prefers_ready)
            && let Some(ready) = inner.slots.take_ready()
        {
            return ready;
        }
    }
    let call = inner.queue.pop(next.expect("there is work").1);
    let turn = Turn::new(inner, call.clone(), method_of(&call));
    (call, turn)
}

/// A call that wants a poll, and whether that is its first.
pub(super) fn next_poll(inner: &Inner) -> Option<(&RawTask, bool)> {
    let ready = inner.slots.first_ready().map(|(call, turn)| (call, !turn.has_begun()));
    ready.or_else(|| Some((inner.queue.front(inner.next()?.1)?.1, true)))
}

/// Whether the next poll may share a driver with other actors' calls.
pub(super) fn is_next_short(mailbox: &Mailbox, inner: &Inner) -> bool {
    next_poll(inner).is_some_and(|(call, is_first)| {
        let method = method_of(call);
        method.kind == Kind::Blocking
            || mailbox.runtime().speed(method).of_poll(is_first).is_short()
    })
}

/// Hands off every turn that wants a poll. This is for a mailbox whose driver is stuck in a method
/// that had been short until now.
pub(super) fn relieve(mailbox: &Arc<Mailbox>) {
    let (mut inner, mut turns) = (mailbox.lock(), Vec::new());
    while inner.has_work() {
        turns.push(take_work(&mut inner));
    }
    mailbox.unlock(inner);
    turns.into_iter().for_each(|(call, turn)| HandedOff::spawn(mailbox, call, turn));
}

/// Stands in for a counted driver that will never run, because the runtime is being dropped.
pub(super) fn abandon(mailbox: Arc<Mailbox>) {
    struct Abandoned(Arc<Mailbox>);
    impl Drop for Abandoned {
        fn drop(&mut self) {
            let mailbox = &self.0;
            // Every call is then evicted, so a poll only drops it.
            control::kill(mailbox, &ExitReason::Shutdown);
            let mut inner = mailbox.lock();
            while let Some((call, turn)) = inner.slots.take_ready() {
                drop(inner);
                inner = poll(mailbox, &call, method_of(&call), turn);
            }
            inner.drivers -= 1;
            mailbox.unlock(inner);
        }
    }

    // One actor's calls may wake another's as they go, and `discard` keeps that from recursing.
    discard(Some(Abandoned(mailbox)));
}

/// A turn on its way to a Tokio task or a blocking thread of its own.
struct HandedOff {
    mailbox: Arc<Mailbox>,
    turn: Option<(RawTask, Turn)>,
}

impl HandedOff {
    /// How many blocking calls one thread runs in a row. Others may be waiting for the thread.
    const IN_A_ROW: usize = 32;

    fn spawn(mailbox: &Arc<Mailbox>, call: RawTask, turn: Turn) {
        let blocks = method_of(&call).kind == Kind::Blocking && !turn.has_begun();
        let mut this = Self { mailbox: mailbox.clone(), turn: Some((call, turn)) };
        if blocks {
            mailbox.runtime().handle().spawn_blocking(move || this.run_blocking());
        } else {
            mailbox.runtime().handle().spawn(async move { this.run() });
        }
    }

    fn run(&mut self) {
        if let Some((call, turn)) = self.turn.take() {
            let mut inner = poll(&self.mailbox, &call, method_of(&call), turn);
            inner.shrink();
            self.mailbox.unlock(inner);
        }
    }

    /// Goes on with the blocking calls that are next in line, which spares each a trip to a driver.
    fn run_blocking(&mut self) {
        let mailbox = &self.mailbox;
        for left in (0..Self::IN_A_ROW).rev() {
            let Some((call, mut turn)) = self.turn.take() else { return };
            let step = turn.poll(mailbox, &call, method_of(&call));
            let mut inner = turn.give_back(mailbox, &call, step);
            let next = inner.next().and_then(|(_, lane)| inner.queue.front(lane));
            let blocks = next.is_some_and(|(_, call)| method_of(call).kind == Kind::Blocking);
            if left > 0 && blocks && !inner.slots.has_ready() {
                self.turn = Some(take_work(&mut inner));
            }
            inner.shrink();
            mailbox.unlock(inner);
        }
    }
}

impl Drop for HandedOff {
    /// If it still has its turn, the runtime is being dropped.
    fn drop(&mut self) {
        if self.turn.is_some() {
            control::kill(&self.mailbox, &ExitReason::Shutdown);
            self.run();
        }
    }
}
