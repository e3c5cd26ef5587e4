//! A mailbox that stands for an actor on another node.
//!
//! Its calls wait in its queue like any others, in the order that the actor's lanes allow. Once sent,
//! each holds one of its unlimited slots until it is answered, so that it is listed and a kill finds it.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;

use futures_util::future::{Either, select};
use tokio::sync::Semaphore;

use super::call::Sent;
use super::{AnyActor, Held, Profile, Wire};
use crate::actor::life::Stop;
use crate::actor::lifecycle::Lifecycle;
use crate::actor::options::Listener;
use crate::actor::queue::LaneId;
use crate::actor::slots::Slots;
use crate::actor::spawn::{Opened, Origin};
use crate::actor::{Actor, ActorOptions, ActorRef, Mailbox};
use crate::runtime::OnRuntime;
use crate::task::remote::Fault;
use crate::task::{Eviction, cancel};
use crate::types::{ActorId, ActorState, ExitReason, Failure};

/// The cluster's hold on a proxy. Dropping it ends the proxy, and leaves the actor alone.
pub struct Proxy(Lifecycle);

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

/// Awaits `wait`. If `actor` is a proxy, that fails whenever its waiting calls do.
pub(in crate::actor) async fn while_in_reach(
    actor: &Mailbox,
    wait: impl Future<Output = Result<(), Arc<Failure>>>,
) -> Result<(), Arc<Failure>> {
    let Some(wire) = &actor.settings().wire else { return wait.await };
    match select(pin!(wait), wire.next_give_up()).await {
        Either::Left((outcome, _)) => outcome,
        Either::Right((fault, _)) => Err(fault.failure()),
    }
}

impl Proxy {
    /// Opens a proxy in `system`, whose actor is taken to be waiting for a place.
    #[expect(clippy::missing_panics_doc, reason = "a mailbox with no state has a lifecycle")]
    pub fn open<A: Actor>(
        system: &impl OnRuntime,
        profile: &Profile,
        wire: Arc<dyn Wire>,
    ) -> (Self, Held) {
        let mut options = ActorOptions::new().max_task_retries(profile.max_task_retries);
        options.settings.name = profile.name.as_deref().map(Into::into);
        options.settings.max_pending = profile.max_pending_calls;
        options.settings.listener = Some(Arc::new(Ring(wire.clone())));
        (options.settings.has_no_state, options.settings.wire) = (true, Some(wire));
        let origin = Origin::Elsewhere { supervised: false };
        let Opened { lifecycle, actor, .. } = options.open_unclaimed::<A>(system.context(), origin);

        let mut inner = actor.lock();
        let groups = A::__SPEC.groups.iter().map(|_| Semaphore::MAX_PERMITS);
        inner.slots = Slots::new(Some(Semaphore::MAX_PERMITS), groups, true);
        inner.life.become_proxy(profile.has_factory);
        drop(inner);
        (Self(lifecycle.expect("a proxy has no state")), Held(actor))
    }

    fn mailbox(&self) -> &Arc<Mailbox> {
        self.0.mailbox()
    }

    /// The id that references to it have.
    pub fn id(&self) -> ActorId {
        self.mailbox().id()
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
            let next = inner.queue.next(&mut fits, |_| false)?;
            let call = inner.queue.pop(next);
            if let Some(sent) = Sent::start(inner, &call) {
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
            Some(Stop::User) => (inner.queue.len() == 0).then_some(Wish::Stop),
            _ => proxy.is_unwanted(&inner).then_some(Wish::Leave),
        }
    }

    /// Whether no call waits here or elsewhere.
    pub fn is_idle(&self) -> bool {
        self.mailbox().lock().is_idle()
    }

    /// Shows the actor's state as its own.
    pub fn mirror(&self, state: ActorState, restarts: u32) {
        self.mailbox().change(|inner| inner.life.mirror(state, restarts));
    }

    /// Fails the calls that have not been sent.
    pub fn fail_waiting(&self, fault: &Fault) {
        let proxy = self.mailbox();
        if proxy.lock().queue.len() > 0 {
            let calls = proxy.change(|inner| inner.queue.drain());
            let calls = calls.into_iter().map(|call| (call, Eviction::FINAL));
            cancel::evict_all(calls, &fault.failure());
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
        cancel::evict_all(calls.into_iter().map(|call| (call, Eviction::FINAL)), &failure);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        if self.mailbox().lock().life.exit().is_some() {
            self.0.end();
        }
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Proxy").field(self.mailbox()).finish()
    }
}

#[derive(Debug)]
struct Ring(Arc<dyn Wire>);

impl Listener for Ring {
    fn changed(&self, _: bool) {
        self.0.ring();
    }
}
