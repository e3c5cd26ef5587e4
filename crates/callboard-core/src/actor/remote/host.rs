//! An actor that other nodes call, as its own node's cluster code holds it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::{Blueprint, Profile};
use crate::actor::mailbox::Inner;
use crate::actor::reference::{CallOptions, StrongRef};
use crate::actor::spawn::{Origin, erase};
use crate::actor::{Actor, ActorRef, Directory, Mailbox, SpawnError, Stop, control};
use crate::runtime::OnRuntime;
use crate::task::TaskOptions;
use crate::task::remote::{Gate, RefOptions};
use crate::types::{ActorId, ActorState, Cause, ExitReason};
use crate::util::BoxError;

/// Starts an actor for the cluster, which owns its name. Its hooks and its own calls pass `gate`.
///
/// Its mailbox has no limit: each calling node's proxy keeps that.
///
/// # Errors
///
/// If the blueprint does not suit an `A`.
pub fn host<A, E, Fut>(
    system: &impl OnRuntime,
    blueprint: Blueprint,
    gate: Arc<dyn Gate>,
    factory: impl FnOnce() -> Fut + Clone + Send + 'static,
) -> Result<Held, SpawnError>
where
    A: Actor,
    E: Into<BoxError>,
    Fut: Future<Output = Result<A, E>> + Send + 'static,
{
    let mut options = blueprint.into_options().max_pending_calls(Semaphore::MAX_PERMITS);
    options.check(A::__SPEC, true)?;
    options.settings.own_calls = Some(CallOptions::new(TaskOptions::gated(gate)));
    Ok(Held(
        options.open_unclaimed::<A>(system.context(), Origin::Factory(erase(factory))).launch(),
    ))
}

/// An actor of any type. It does not keep the actor alive.
#[derive(Clone, Debug)]
pub struct AnyActor(pub(super) Arc<Mailbox>);

/// Keeps an actor of any type alive.
#[derive(Clone)]
pub struct Held(pub(super) StrongRef);

impl Held {
    /// Keeps `actor` alive.
    pub fn new<A>(actor: &ActorRef<A>) -> Self {
        Self(StrongRef::new(actor.mailbox()))
    }

    /// The actor.
    pub fn actor(&self) -> AnyActor {
        AnyActor(Arc::clone(&self.0))
    }
}

impl fmt::Debug for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Held").field(&*self.0).finish()
    }
}

impl AnyActor {
    /// The actor's id.
    pub fn id(&self) -> ActorId {
        self.0.id()
    }

    /// Keeps it alive, unless it has ended or is ending.
    pub fn hold(&self) -> Option<Held> {
        StrongRef::upgrade(&self.0).map(Held)
    }

    /// A reference whose calls get `options`, if it is an `A`.
    pub fn reference<A: Actor>(&self, options: Option<TaskOptions>) -> Option<A::Ref> {
        self.0
            .is::<A>()
            .then(|| ActorRef::new(StrongRef::new(&self.0), options.map(CallOptions::new)).into())
    }

    /// What a proxy must know of it.
    pub fn profile(&self) -> Profile {
        let settings = self.0.settings();
        Profile {
            name: self.0.name().map(str::to_owned),
            max_pending_calls: settings.max_pending,
            max_task_retries: settings.max_task_retries,
            has_factory: self.0.lock().life.has_factory(),
        }
    }

    /// Its state, and how often it has restarted.
    pub fn status(&self) -> (ActorState, u32) {
        status(&self.0.lock())
    }

    /// Whether it has its state, and no call.
    pub fn is_idle(&self) -> bool {
        let inner = self.0.lock();
        inner.life.is_serving() && inner.is_idle()
    }

    /// Whether it is ending, and its stop hook is all that is left to run.
    pub fn awaits_stop_hook(&self) -> bool {
        let is_ending = |inner: &Inner| !inner.life.is_open() && inner.is_idle();
        self.0.spec().on_stop.is_some() && is_ending(&self.0.lock()) && !self.0.has_ended()
    }

    /// How many more failures it would be restarted after.
    pub fn restarts_left(&self) -> u32 {
        self.0.lock().life.restarts_left()
    }

    /// Whether [`stop`](Self::stop) has been called, and before any shutdown.
    pub fn was_told_to_stop(&self) -> bool {
        self.0.lock().life.stop_request() == Some(Stop::User)
    }

    /// Waits until its status is not `last`.
    pub async fn changed(&self, last: (ActorState, u32)) -> (ActorState, u32) {
        self.0.until(|inner| Some(status(inner)).filter(|&now| now != last)).await
    }

    /// As [`ActorRef::join`].
    pub async fn join(&self) -> ExitReason {
        control::join(&self.0).await
    }

    /// As [`ActorRef::stop`].
    pub fn stop(&self) {
        control::stop(&self.0, Stop::User);
    }

    /// Stops it as the system's shutdown would.
    pub fn shut_down(&self) {
        control::stop(&self.0, Stop::Shutdown);
    }

    /// As [`ActorRef::kill`], for `reason`.
    #[expect(clippy::needless_pass_by_value, reason = "every caller makes the reason")]
    pub fn kill(&self, reason: ExitReason) {
        control::kill(&self.0, &reason);
    }

    /// As [`ActorRef::restart`]. Returns whether it will.
    pub fn restart(&self) -> bool {
        control::restart(&self.0).is_ok()
    }
}

fn status(inner: &Inner) -> (ActorState, u32) {
    (inner.life.public_state(), inner.life.restarts())
}

/// The options of `actor`, as they travel.
///
/// # Errors
///
/// If one of them cannot.
pub fn options_of<A>(actor: &ActorRef<A>) -> Result<Option<RefOptions>, &'static str> {
    actor.options().map_or(Ok(None), TaskOptions::for_travel)
}

/// Whether `actor` lacks a state, and how many calls it has, unless it takes no more.
pub fn load_of<A>(actor: &ActorRef<A>) -> Option<(bool, usize)> {
    let inner = actor.mailbox().lock();
    inner.life.is_open().then(|| (!inner.life.is_serving(), inner.queue.len() + inner.slots.len()))
}

/// A cause that is only its text.
pub fn cause(text: String) -> Cause {
    Cause::new(text.into())
}

/// A token that fires when `system` begins to shut down.
pub fn closed(system: &impl OnRuntime) -> CancellationToken {
    system.context().closed()
}

/// Whether an actor with these `needs` would start at once.
pub fn has_free(system: &impl OnRuntime, needs: &BTreeMap<String, u64>) -> bool {
    Directory::of(system.context()).resources().fits(needs)
}

/// How much of each resource is free.
pub fn free_resources(system: &impl OnRuntime) -> BTreeMap<String, u64> {
    Directory::of(system.context()).resources().free()
}
