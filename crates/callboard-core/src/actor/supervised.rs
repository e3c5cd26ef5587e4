//! What a supervisor can do to its child.
//!
//! A supervised actor builds no state by itself. Whenever it has none it is *down*: its calls wait,
//! and it does nothing until it is revived or released.

use std::sync::{Arc, OnceLock};
use std::{fmt, iter};

use super::life::{Life, Phase, Request};
use super::mailbox::Inner;
use super::reference::StrongRef;
use super::spawn::Origin;
use super::{
    Actor, ActorOptions, Factory, LocalActor, Mailbox, Pool, SpawnError, Stop, Venue, control,
};
use crate::types::{ActorId, ExitReason};
use crate::util::BoxError;

/// What a supervisor learns of a child that it has started.
#[derive(Clone, Debug)]
pub(crate) enum Event {
    Started,
    /// It has no state, and can be started again.
    Down(ExitReason),
    /// It cannot be started again.
    Ended(ExitReason),
}

/// A supervisor's hold on an actor. It keeps the actor alive, and dropping it stops the actor.
pub(crate) struct Supervised(StrongRef);

impl Supervised {
    /// Spawns an actor that is down. When a `permanent` one stops, it is down again; any other ends.
    #[track_caller]
    pub(crate) fn spawn<A: LocalActor>(
        options: &ActorOptions,
        permanent: bool,
        venue: Venue,
        factory: Factory,
    ) -> Result<(Self, A::Ref), SpawnError> {
        if options.max_restarts > 0 {
            return Err(SpawnError::SupervisedRestarts);
        }
        let actor = venue.spawn::<A>(&declared(options), Origin::Supervised(factory))?;
        Ok((Self::new(actor.mailbox(), permanent), actor))
    }

    /// Likewise, a pool. It looks after its own members, and is down only if none can start.
    #[track_caller]
    pub(crate) fn spawn_pool<A, E, Fut>(
        options: &ActorOptions,
        permanent: bool,
        size: usize,
        factory: impl FnOnce() -> Fut + Clone + Send + 'static,
    ) -> Result<(Self, Pool<A>), SpawnError>
    where
        A: Actor,
        E: Into<BoxError>,
        Fut: Future<Output = Result<A, E>> + Send + 'static,
    {
        let pool: Pool<A> = declared(options).open_pool(size, true, factory)?;
        Ok((Self::new(pool.mailbox(), permanent), pool))
    }

    fn new(actor: &Arc<Mailbox>, permanent: bool) -> Self {
        if permanent {
            actor.lock().life.make_permanent();
        }
        Self(StrongRef::new(actor))
    }

    pub(crate) fn age(&self) -> Age {
        let age = self.0.settings().declared_age.clone();
        Age { born: self.0.id(), declared: age.expect("a supervised actor has room for one") }
    }

    /// The actor, or the pool and its members, if a [`suspend`](Self::suspend) is under way.
    fn suspending(&self) -> impl Iterator<Item = Arc<Mailbox>> {
        let actor = &*self.0;
        let is_supervised = actor.lock().life.is_supervised();
        iter::once(actor.clone()).chain(actor.members()).filter(move |_| is_supervised)
    }

    /// Lets an actor that is down build a state.
    pub(crate) fn revive(&self) {
        self.0.change(|inner| inner.life.revive());
    }

    /// Waits until the actor is down or has ended, or, if it is `starting`, has started.
    pub(crate) fn event(&self, starting: bool) -> impl Future<Output = Event> + Send + use<> {
        let mailbox = Arc::clone(&self.0);
        let event = move |life: &Life| match life.phase() {
            Phase::Running if starting => Some(Event::Started),
            Phase::Down => {
                Some(Event::Down(life.verdict().cloned().unwrap_or(ExitReason::Stopped)))
            }
            // A blocking call may hold up the end of a killed actor for ever.
            phase if phase == Phase::Ended || life.is_killed() => {
                // Only shutdown takes a child from a supervisor that still follows it. If the child
                // then fails, the supervisor must not stop the others out of shutdown's order.
                let exit = if life.is_supervised() { life.exit()? } else { &ExitReason::Shutdown };
                Some(Event::Ended(exit.clone()))
            }
            _ => None,
        };
        async move { mailbox.until(|inner| event(&inner.life)).await }
    }

    /// Starts no more calls, and retires the state once the running ones have ended. Waiting calls
    /// are kept for the next state.
    pub(crate) fn suspend(&self) {
        self.0.change(|Inner { life, .. }| {
            life.is_supervised() && is_up(life) && life.request(Request::Suspend)
        });
    }

    /// Ends the calls that hold up a [`suspend`](Self::suspend), as a crash would, or the start.
    pub(crate) fn evict(&self) {
        for actor in self.suspending() {
            control::end_state(&actor, None, |inner| match inner.life.phase() {
                _ if !is_up(&inner.life) => false,
                Phase::Retiring => true,
                _ => inner.life.request(Request::Interrupt),
            });
        }
    }

    /// Drops the stop hook that holds up a [`suspend`](Self::suspend), if that is what does.
    pub(crate) fn interrupt(&self) {
        for actor in self.suspending() {
            actor.change(|inner| {
                let in_hook = is_up(&inner.life) && inner.slots.len() == 0;
                in_hook && inner.life.request(Request::Interrupt)
            });
        }
    }

    /// Makes the state that is running or being built the last. With none, the actor ends, for
    /// `reason` unless it has failed by itself.
    pub(crate) fn release(&self, reason: &ExitReason) {
        control::end_state(&self.0, None, |inner| {
            let life = &mut inner.life;
            let has_state = matches!(life.phase(), Phase::Starting | Phase::Running)
                && life.verdict().is_none();
            if has_state || !life.is_supervised() {
                life.disown();
                return false;
            }
            let own = life.verdict().filter(|own| own.is_failure() && !life.is_restart_requested());
            life.give_up(own.unwrap_or(reason).clone())
        });
    }

    /// Ends it because the runtime is going. A lifecycle that is still running may get to it before
    /// Tokio drops it, and must find the same reason.
    pub(crate) fn orphan(&self) {
        self.release(&ExitReason::Shutdown);
        control::stop(&self.0, Stop::Shutdown);
    }

    /// Stops a [released](Self::release) actor, once it has finished the calls that it has accepted.
    pub(crate) fn stop(&self) {
        control::stop(&self.0, Stop::User);
    }

    /// Fails the calls that hold up a [`stop`](Self::stop), so that the stop hook can run.
    pub(crate) fn fail_calls(&self) {
        control::give_up(&self.0, ExitReason::Stopped);
        self.0.members().iter().for_each(|member| control::give_up(member, ExitReason::Stopped));
    }

    pub(crate) fn kill(&self) {
        control::kill(&self.0, &ExitReason::Killed);
    }

    pub(crate) async fn join(&self) {
        control::join(&self.0).await;
    }
}

fn is_up(life: &Life) -> bool {
    life.phase() != Phase::Down && life.exit().is_none()
}

fn declared(options: &ActorOptions) -> ActorOptions {
    let mut options = options.clone();
    options.settings.declared_age = Some(Arc::default());
    options
}

/// How old a shutdown takes a supervised actor to be.
pub(crate) struct Age {
    born: ActorId,
    declared: Arc<OnceLock<ActorId>>,
}

impl Age {
    /// Deals the actors' ages out again, so that a shutdown stops the last of them first.
    pub(crate) fn declare(in_order: &[Self]) {
        let mut births: Vec<_> = in_order.iter().map(|age| age.born).collect();
        births.sort_unstable();
        for (age, birth) in in_order.iter().zip(births) {
            age.declared.get_or_init(|| birth);
        }
    }
}

impl Drop for Supervised {
    fn drop(&mut self) {
        self.release(&ExitReason::Stopped);
        self.stop();
    }
}

impl fmt::Display for Supervised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
