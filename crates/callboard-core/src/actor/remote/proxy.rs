//! A mailbox that stands for an actor on another node.
//!
//! Its queue has the actor's lanes, which keep the order that calls may be sent in, and one more,
//! whose slots the sent calls hold. So they are listed, and a kill finds them.

use std::fmt;
use std::sync::Arc;

use tokio::sync::Semaphore;

use super::call::{Place, Seat, Sent};
use super::{AnyActor, Held, Profile, Wire};
use crate::System;
use crate::actor::life::Stop;
use crate::actor::mailbox::Inner;
use crate::actor::queue::{LaneId, Queue};
use crate::actor::resident::Resident;
use crate::actor::spawn::{Opened, Origin};
use crate::actor::watchdog::Watch;
use crate::actor::{Actor, ActorId, ActorOptions, ActorRef, ActorState, ExitReason, Mailbox};
use crate::task::remote::Fault;
use crate::task::{Eviction, Task};

/// The cluster's hold on a proxy. Dropping it ends the proxy, and leaves the actor alone.
pub struct Proxy(Resident);

/// What the holders of a proxy want done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wish {
    /// Stop the actor. No call is left to send first.
    Stop,
    /// Kill the actor.
    Kill,
    /// Let go of the actor: no call is left, and either no reference is or the system is ending.
    Leave,
}

/// The cluster's end of `actor`, if that is a proxy.
#[inline]
pub fn wire<A>(actor: &ActorRef<A>) -> Option<&Arc<dyn Wire>> {
    actor.mailbox().settings().wire.as_ref()
}

impl Proxy {
    /// Opens a proxy in `system`, whose actor is taken to be waiting for a place.
    pub fn open<A: Actor>(system: &System, profile: &Profile, wire: Arc<dyn Wire>) -> (Self, Held) {
        let mut options = ActorOptions::new().max_task_retries(profile.max_task_retries);
        options.settings.name = profile.name.as_deref().map(Into::into);
        options.settings.max_pending = profile.max_pending_calls;
        options.settings.wire = Some(wire);
        let Opened { resident, anchor, .. } =
            options.open_unclaimed::<A>(&system.0, Origin::Elsewhere { supervised: false });

        let mut inner = anchor.0.lock();
        let lanes = A::__SPEC.lanes.len() + 1;
        inner.queue = Queue::new(std::iter::repeat_n(Semaphore::MAX_PERMITS, lanes));
        inner.watch = Watch::never();
        // A mailbox with a room never skips the telling of a change, which rings the wire.
        inner.room.get_or_insert_default();
        inner.life.become_proxy(profile.has_factory);
        drop(inner);
        (Self(resident), Held(anchor))
    }

    fn mailbox(&self) -> &Arc<Mailbox> {
        self.0.mailbox()
    }

    /// The id that references to it have.
    pub fn id(&self) -> ActorId {
        self.mailbox().id
    }

    /// A way to make more references to it.
    pub fn actor(&self) -> AnyActor {
        AnyActor(self.mailbox().clone())
    }

    /// Takes the oldest call that may go next, and whose lane `fits`.
    pub fn next(&self, mut fits: impl FnMut(LaneId) -> bool) -> Option<Sent> {
        let proxy = self.mailbox();
        loop {
            let mut inner = proxy.lock();
            // A call that follows a restart must not get there first.
            if inner.life.is_restart_requested() {
                return None;
            }
            let (_, lane) = inner.queue.next_where(&mut fits)?;
            let call = inner.queue.pop(lane);
            let slot = Some(inner.queue.occupy(Some(proxy.spec.lanes.len()), call.clone()));
            let mut pending = false;
            inner.count_sent(&mut pending, true);
            // Nobody is told: the call is as pending as it was.
            drop(inner);
            let seat = Seat { proxy: proxy.clone(), place: Place { slot, pending } };
            if let Some(sent) = Sent::start(&call, seat) {
                return Some(sent);
            }
        }
    }

    /// Whether a restart has been asked for since this was last called.
    pub fn take_restart(&self) -> bool {
        self.mailbox().lock().life.take_restart()
    }

    /// What its holders want done.
    pub fn wish(&self) -> Option<Wish> {
        let proxy = self.mailbox();
        let inner = proxy.lock();
        match inner.life.stop_request() {
            _ if inner.life.is_killed() => Some(match inner.life.verdict() {
                Some(ExitReason::Shutdown) => Wish::Leave,
                _ => Wish::Kill,
            }),
            Some(Stop::User) => (inner.queue.waiting() == 0).then_some(Wish::Stop),
            _ => proxy.is_unwanted(&inner).then_some(Wish::Leave),
        }
    }

    /// Whether no call waits here or elsewhere.
    pub fn is_idle(&self) -> bool {
        self.mailbox().lock().queue.is_idle()
    }

    /// Shows the actor's state as its own.
    pub fn mirror(&self, state: ActorState, restarts: u32) {
        self.mailbox().change(|inner| inner.life.mirror(state, restarts));
    }

    /// Fails the calls that have not been sent.
    pub fn fail_waiting(&self, fault: &Fault) {
        let proxy = self.mailbox();
        if proxy.lock().queue.waiting() > 0 {
            let calls = proxy.change(|inner| inner.queue.drain());
            let calls = calls.into_iter().map(|call| (call, Eviction::FINAL));
            Task::evict_all(calls, &fault.failure());
        }
    }

    /// Notes that the actor has ended. Calls that were sent still get their answers.
    pub fn close(&self, reason: ExitReason) {
        let proxy = self.mailbox();
        let failure = proxy.failure(&reason);
        let calls = proxy.change(|inner| {
            inner.life.give_up(reason);
            inner.queue.drain()
        });
        Task::evict_all(calls.into_iter().map(|call| (call, Eviction::FINAL)), &failure);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if self.mailbox().lock().life.exit().is_some() {
            self.0.leave();
        }
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Proxy").field(self.mailbox()).finish()
    }
}

impl Inner {
    /// Takes a call from among those that have been sent.
    pub(super) fn vacate(&mut self, proxy: &Mailbox, place: &mut Place) {
        self.count_sent(&mut place.pending, false);
        if let Some(slot) = place.slot.take() {
            self.queue.release(Some(proxy.spec.lanes.len()), slot);
        }
        // A proxy has no worker to do this.
        if self.queue.is_idle() {
            self.queue.shrink();
        }
    }

    /// Sets whether a sent call counts as pending, which `counted` remembers.
    pub(super) fn count_sent(&mut self, counted: &mut bool, pending: bool) {
        let room = self.room.get_or_insert_default();
        room.sent = room.sent + usize::from(pending) - usize::from(*counted);
        *counted = pending;
    }
}
