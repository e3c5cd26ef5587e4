//! Polling an actor's calls.
//!
//! Whoever polls a call does the same three things: takes its [`Turn`] under the mailbox's lock,
//! polls it with the lock let go, and gives it back. They differ only in which turn they take.
//!
//! | Who | Takes |
//! |---|---|
//! | The [caller](begin_in_caller) | Its own call, for the first poll, if that is next in line and known to be short |
//! | A [driver](drive) | Every turn that is new or ready, until there is none. A local actor's runs at its [home](super::home). |
//! | A Tokio task or a blocking thread of its own | One turn that a driver has [handed off](HandedOff), since it is not known to be short |

use std::sync::Arc;
use std::task::Waker;

use tokio::task::coop;

use super::call::method_of;
use super::mailbox::{Inner, Locked};
use super::run_queue::{self, RunQueue};
use super::turn::Turn;
use super::{Mailbox, control};
use crate::runtime::choices::{self, CoarseClock};
use crate::runtime::{Speed, Worker, budget};
use crate::task::RawTask;
use crate::types::{ExitReason, Kind, Method};

/// What a mailbox knows of its drivers.
#[derive(Default)]
pub(super) struct Drivers {
    /// How many will look at the mailbox again.
    count: u32,
    /// Which kind of turn the next one takes, if it has the choice.
    prefers_ready: bool,
    own_queue: Option<Arc<RunQueue>>,
}

impl Drivers {
    /// For a pool or a proxy, whose calls somebody else always takes.
    pub(super) fn never_needed() -> Self {
        Self { count: 1, ..Self::default() }
    }

    #[inline]
    pub(super) fn is_none(&self) -> bool {
        self.count == 0
    }

    pub(super) fn take_own_queue(&mut self) -> Option<Arc<RunQueue>> {
        self.own_queue.take()
    }
}

/// Unlocks a mailbox that has work and no driver, and sends for one.
#[inline(never)]
pub(super) fn summon(mailbox: &Arc<Mailbox>, mut inner: Locked<'_>) {
    let Drivers { count, own_queue, .. } = &mut inner.drivers;
    *count += 1;
    if let Some(home) = &mailbox.settings().home {
        drop(inner);
        let mailbox = mailbox.clone();
        return home.spawn(async move {
            while !drive(&mailbox, &mut CoarseClock::now()) {
                tokio::task::yield_now().await;
            }
        });
    }
    let own = || own_queue.get_or_insert_with(RunQueue::of_one_actor).clone();
    let own = (!mailbox.settings().inline).then(own);
    drop(inner);
    run_queue::schedule(mailbox, own.as_ref());
}

/// Gives `call` its first poll on this thread, which spares two trips through Tokio's scheduler. A
/// driver was summoned for it all the same, and will find it gone.
pub(super) fn begin_in_caller(
    mailbox: &Arc<Mailbox>,
    call: &RawTask,
    (method, seq): (&'static Method, u64),
    caller: &Waker,
) {
    let (runtime, speed) = (mailbox.runtime(), mailbox.runtime().speed(method, true));
    let may = method.kind != Kind::Blocking && mailbox.settings().inline;
    if !(may && choices::shortcut(speed.is_short()) && runtime.is_current(caller)) {
        return;
    }
    let mut inner = mailbox.lock();
    if let Some(next) = inner.next().filter(|next| next.seq == seq) {
        let queued = inner.queue.pop(next);
        let turn = Turn::new(&mut inner, queued, method);
        drop(inner);
        mailbox.unlock(poll(mailbox, call, turn, speed, &mut CoarseClock::now()));
    }
}

/// Polls the calls of a mailbox that has counted this driver among its [`Drivers`], until none wants a
/// poll. Returns false if Tokio's budget runs out first, and the driver is then still counted.
pub(super) fn drive(mailbox: &Arc<Mailbox>, clock: &mut CoarseClock) -> bool {
    let mut inner = mailbox.lock();
    while inner.drivers.count == 1 && inner.has_work() {
        // With no budget, a call would only be put off at its first await.
        if !(budget::take_step() && coop::has_budget_remaining()) {
            mailbox.unlock(inner);
            return false;
        }
        let (call, turn) = take_work(&mut inner);
        let speed = speed_of(mailbox, &turn);
        if (choices::shortcut(speed.is_short()) || mailbox.settings().home.is_some())
            && !turn.blocks()
        {
            mailbox.unlock(inner);
            inner = poll(mailbox, &call, turn, speed, clock);
        } else {
            // A plain call counts as the actor's driver until it ends, so that the next waits for it.
            let is_driver = turn.method().kind == Kind::Plain;
            inner.drivers.count += u32::from(is_driver);
            mailbox.unlock(inner);
            HandedOff { mailbox: mailbox.clone(), turn: Some((call, turn)), is_driver }.spawn();
            inner = mailbox.lock();
        }
    }
    leave(mailbox, inner);
    true
}

/// Does all that [`drive`] would, if callers have left it nothing to poll. Returns whether they had.
pub(super) fn leave_if_idle(mailbox: &Arc<Mailbox>) -> bool {
    let inner = mailbox.lock();
    (!inner.has_work()).then(|| leave(mailbox, inner)).is_some()
}

#[inline]
fn leave(mailbox: &Arc<Mailbox>, mut inner: Locked<'_>) {
    inner.drivers.count -= 1;
    inner.shrink();
    mailbox.unlock(inner);
}

/// Polls a turn, learns how long that takes, and gives the turn back.
#[inline(always)]
fn poll<'a>(
    mailbox: &'a Arc<Mailbox>,
    call: &RawTask,
    mut turn: Box<Turn>,
    speed: &Speed,
    clock: &mut CoarseClock,
) -> Locked<'a> {
    let step = speed.watch(clock, || turn.poll(mailbox, call));
    turn.give_back(mailbox, call, step)
}

#[inline]
fn speed_of<'a>(mailbox: &'a Mailbox, turn: &Turn) -> &'a Speed {
    mailbox.runtime().speed(turn.method(), !turn.has_begun())
}

/// Takes a turn that is ready or new. The two kinds alternate, so that neither starves the other.
#[inline(always)]
fn take_work(inner: &mut Inner) -> (RawTask, Box<Turn>) {
    let next = inner.next();
    if inner.slots.has_ready() {
        inner.drivers.prefers_ready = !inner.drivers.prefers_ready;
        if (next.is_none() || inner.drivers.prefers_ready)
            && let Some(ready) = inner.slots.take_ready()
        {
            return ready;
        }
    }
    let call = inner.queue.pop(next.expect("there is work"));
    let turn = Turn::new(inner, call.clone(), method_of(&call));
    (call, turn)
}

/// A call that wants a poll.
pub(super) fn next_poll(inner: &Inner) -> Option<&RawTask> {
    inner.slots.first_ready().or_else(|| inner.queue.call(inner.next()?))
}

/// Hands off every turn that wants a poll. This is for a mailbox whose driver is stuck in a method.
/// No other thread can help a local actor.
pub(super) fn relieve(mailbox: &Arc<Mailbox>) {
    if mailbox.settings().home.is_some() {
        return;
    }
    let (mut inner, mut turns) = (mailbox.lock(), Vec::new());
    while inner.has_work() {
        turns.push(take_work(&mut inner));
    }
    mailbox.unlock(inner);
    let is_plain = |it: &HandedOff| it.turn.iter().any(|it| it.1.method().kind == Kind::Plain);
    let hand_off =
        |turn| HandedOff { mailbox: mailbox.clone(), turn: Some(turn), is_driver: false };
    let (plain, others): (Vec<_>, Vec<_>) = turns.into_iter().map(hand_off).partition(is_plain);
    others.into_iter().for_each(HandedOff::spawn);
    // In one Tokio task, which keeps their order.
    mailbox.runtime().spawn(async move {
        for mut it in plain {
            it.run();
        }
    });
}

/// Stands in for a counted driver that will never run, because the runtime is being dropped.
pub(super) fn abandon(mailbox: Arc<Mailbox>) {
    // Not here, which may be inside a wake, under a lock that the calls' destructors take.
    mailbox.runtime().clone().at_drop(move || {
        control::kill(&mailbox, &ExitReason::Shutdown);
        leave(&mailbox, drop_evicted(&mailbox));
    });
}

/// Polls the ready turns of a killed actor, which only drops their calls.
pub(super) fn drop_evicted(mailbox: &Arc<Mailbox>) -> Locked<'_> {
    let mut inner = mailbox.lock();
    while let Some((call, mut turn)) = inner.slots.take_ready() {
        drop(inner);
        let step = turn.poll(mailbox, &call);
        inner = turn.give_back(mailbox, &call, step);
    }
    inner
}

/// A turn on its way to a Tokio task or a blocking thread of its own.
struct HandedOff {
    mailbox: Arc<Mailbox>,
    turn: Option<(RawTask, Box<Turn>)>,
    /// Whether the mailbox counts it as a driver.
    is_driver: bool,
}

impl HandedOff {
    /// How many blocking calls one thread runs in a row. Others may be waiting for the thread.
    const IN_A_ROW: usize = 32;

    fn spawn(mut self) {
        let runtime = self.mailbox.runtime().clone();
        if self.turn.as_ref().is_some_and(|(_, turn)| turn.blocks()) {
            runtime.spawn_blocking(move || self.run_blocking());
        } else {
            runtime.spawn_as(Worker::Carrier, async move { self.run() });
        }
    }

    fn run(&mut self) {
        if let Some((call, turn)) = self.turn.take() {
            let speed = speed_of(&self.mailbox, &turn);
            let mut inner = poll(&self.mailbox, &call, turn, speed, &mut CoarseClock::now());
            inner.drivers.count -= u32::from(self.is_driver);
            inner.shrink();
            self.mailbox.unlock(inner);
        }
    }

    /// Goes on with the blocking calls that are next in line, which spares each a trip to a driver.
    fn run_blocking(&mut self) {
        let mailbox = &self.mailbox;
        for left in (0..Self::IN_A_ROW).rev() {
            let Some((call, mut turn)) = self.turn.take() else { return };
            let step = turn.poll(mailbox, &call);
            let mut inner = turn.give_back(mailbox, &call, step);
            let blocks = next_poll(&inner).is_some_and(|it| method_of(it).kind == Kind::Blocking);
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
