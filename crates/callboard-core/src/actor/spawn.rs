//! Bringing an actor to life.

use std::any::{TypeId, type_name};
use std::sync::Arc;
use std::time::Duration;

use super::backoff::Backoff;
use super::directory::Names;
use super::driver::Drivers;
use super::life::{Budget, Life, Phase};
use super::lifecycle::{Factory, Lifecycle, Plan};
use super::mailbox::{Identity, Inner};
use super::options::Settings;
use super::reference::StrongRef;
use super::{
    Actor, ActorOptions, ActorRef, Directory, LocalActor, Mailbox, SpawnError, Stop, control,
    winding,
};
use crate::runtime::{RuntimeContext, choices};
use crate::task::{CurrentTask, Scope};
use crate::types::{ExitReason, Spec, State};
use crate::util::BoxError;
use crate::util::sync::MutexGuard;

/// Starts an actor with the default [options](ActorOptions), and returns its reference.
///
/// The actor is nobody's child. It stops when it has no reference and no call left. One that is
/// spawned from outside any task while the system shuts down refuses every call.
///
/// # Panics
///
/// Outside a Tokio runtime.
#[track_caller]
#[must_use = "an actor stops when its last reference is dropped"]
pub fn spawn<A: Actor>(actor: A) -> A::Ref {
    spawn_unchecked(None, actor)
}

/// For `options` that have no name, and are known to be valid.
#[track_caller]
#[inline]
pub(super) fn spawn_unchecked<A: LocalActor>(options: Option<&ActorOptions>, actor: A) -> A::Ref {
    let draft = Draft::new::<A>(options, RuntimeContext::current());
    ActorRef::new(draft.open(Origin::State(actor.__into_state()), None).launch(), None).into()
}

impl ActorOptions {
    /// Starts an actor with these options.
    ///
    /// # Errors
    ///
    /// If an option is invalid, the name is taken, or the system is shutting down.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn spawn<A: Actor>(&self, actor: A) -> Result<A::Ref, SpawnError> {
        self.spawn_from::<A>(Origin::State(actor.__into_state()))
    }

    /// Starts an actor whose state `factory` builds, now and at each restart.
    ///
    /// It returns at once, and calls wait until the state is there. To learn whether it could be
    /// built, await [`ready`](ActorRef::ready).
    ///
    /// # Errors
    ///
    /// As for [`spawn`](Self::spawn).
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn spawn_with<A, E, Fut>(
        &self,
        factory: impl FnOnce() -> Fut + Clone + Send + 'static,
    ) -> Result<A::Ref, SpawnError>
    where
        A: Actor,
        E: Into<BoxError>,
        Fut: Future<Output = Result<A, E>> + Send + 'static,
    {
        self.spawn_from::<A>(Origin::Factory(erase(factory)))
    }

    /// The actor that has this [name](Self::name), or else `actor`, started under it.
    ///
    /// Of many that race, one spawns, and the rest drop their `actor`. An actor that is ending is
    /// never returned: the new one takes its name, and starts when it has ended.
    ///
    /// # Errors
    ///
    /// If there is no name or its holder has another type, and as for [`spawn`](Self::spawn).
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn get_or_spawn<A: Actor>(&self, actor: A) -> Result<A::Ref, SpawnError> {
        self.get_or_spawn_from::<A>(Origin::State(actor.__into_state()))
    }

    /// Like [`get_or_spawn`](Self::get_or_spawn), with a factory that runs only if it spawns.
    ///
    /// # Errors
    ///
    /// As for [`get_or_spawn`](Self::get_or_spawn).
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn get_or_spawn_with<A, E, Fut>(
        &self,
        factory: impl FnOnce() -> Fut + Clone + Send + 'static,
    ) -> Result<A::Ref, SpawnError>
    where
        A: Actor,
        E: Into<BoxError>,
        Fut: Future<Output = Result<A, E>> + Send + 'static,
    {
        self.get_or_spawn_from::<A>(Origin::Factory(erase(factory)))
    }

    #[track_caller]
    pub(super) fn spawn_from<A: LocalActor>(&self, origin: Origin) -> Result<A::Ref, SpawnError> {
        Ok(ActorRef::new(self.open::<A>(origin)?.launch(), None).into())
    }

    /// Makes the mailbox and claims the name.
    #[track_caller]
    pub(super) fn open<A: LocalActor>(&self, origin: Origin) -> Result<Opened, SpawnError> {
        let draft = self.draft::<A>(&origin)?;
        let Some(name) = &self.settings.name else { return Ok(draft.open(origin, None)) };
        let names = Directory::of(&draft.runtime).names();
        // What an ended state's start spawned is in the way only of the next start.
        let is_stale = |holder: &Mailbox| {
            draft.maker.is_some()
                && holder.settings().maker.as_ref().is_some_and(|it| it.has_ended())
        };
        if names.get(name).is_some_and(|holder| !winding::is_ending(holder) && !is_stale(holder)) {
            return Err(SpawnError::NameTaken { name: name.to_string() });
        }
        Ok(draft.open_as(name, names, origin))
    }

    /// Makes the mailbox of an actor whose name, if it has one, is only shown.
    #[cfg(feature = "wire")]
    pub(super) fn open_unclaimed<A: Actor>(
        &self,
        runtime: &Arc<RuntimeContext>,
        origin: Origin,
    ) -> Opened {
        Draft::new::<A>(Some(self), runtime.clone()).open(origin, None)
    }

    #[track_caller]
    fn get_or_spawn_from<A: Actor>(&self, origin: Origin) -> Result<A::Ref, SpawnError> {
        let name = self.settings.name.as_ref().ok_or(SpawnError::NoName)?;
        let draft = self.draft::<A>(&origin)?;
        let names = Directory::of(&draft.runtime).names();
        if let Some(holder) = names.get(name).and_then(StrongRef::upgrade) {
            drop(names);
            let expected = std::any::type_name::<A>();
            let wrong = |found| SpawnError::WrongType { name: name.to_string(), expected, found };
            return holder.typed::<A>().map_err(wrong);
        }
        Ok(ActorRef::new(draft.open_as(name, names, origin).launch(), None).into())
    }

    #[track_caller]
    fn draft<A: LocalActor>(&self, origin: &Origin) -> Result<Draft<'_>, SpawnError> {
        let runtime = RuntimeContext::current();
        self.check(A::__SPEC, !matches!(origin, Origin::State(_)))?;
        if !CurrentTask::may_submit(&runtime) {
            return Err(SpawnError::Shutdown);
        }
        Ok(Draft::new::<A>(Some(self), runtime))
    }
}

/// Where an actor's states come from.
pub(super) enum Origin {
    State(State),
    Factory(Factory),
    /// A factory that a supervisor decides when to run.
    Supervised(Factory),
    /// A pool's factory. The first state waits for `delay`, and for the pool if that is `down`.
    Member {
        factory: Factory,
        delay: Duration,
        down: bool,
    },
    /// It has none: it is a pool's mailbox, or a proxy.
    Elsewhere {
        supervised: bool,
    },
}

pub(crate) fn erase<A, E, Fut>(factory: impl FnOnce() -> Fut + Clone + Send + 'static) -> Factory
where
    A: Actor,
    E: Into<BoxError>,
    Fut: Future<Output = Result<A, E>> + Send + 'static,
{
    Box::new(move || {
        let build = factory.clone()();
        Box::pin(async move { build.await.map(A::__into_state).map_err(Into::into) })
    })
}

pub(super) fn identity_of<A: 'static>() -> Identity {
    || (TypeId::of::<A>(), type_name::<A>())
}

/// An actor to be, with its type erased.
pub(super) struct Draft<'a> {
    spec: &'static Spec,
    identity: Identity,
    options: Option<&'a ActorOptions>,
    runtime: Arc<RuntimeContext>,
    maker: Option<Arc<Scope>>,
}

impl<'a> Draft<'a> {
    fn new<A: LocalActor>(options: Option<&'a ActorOptions>, runtime: Arc<RuntimeContext>) -> Self {
        Self {
            spec: A::__SPEC,
            identity: identity_of::<A>(),
            options,
            runtime,
            maker: Scope::starting(),
        }
    }

    /// A pool's member, or a key.
    pub(super) fn of_kind(
        (spec, identity): (&'static Spec, Identity),
        runtime: &Arc<RuntimeContext>,
        options: &'a ActorOptions,
    ) -> Self {
        Self { spec, identity, options: Some(options), runtime: runtime.clone(), maker: None }
    }

    /// Takes `name`, and follows its holder if it has one.
    fn open_as(&self, name: &Arc<str>, mut names: MutexGuard<'_, Names>, origin: Origin) -> Opened {
        let holder = names.get(name).cloned();
        let opened = self.open(origin, holder.clone());
        names.insert(name.clone(), Arc::clone(&opened.actor));
        drop(names);
        // One that merely had no reference could hand one out yet, and so never make way.
        if let Some(holder) = holder {
            control::stop(&holder, Stop::User);
        }
        opened
    }

    pub(super) fn open(&self, origin: Origin, predecessor: Option<Arc<Mailbox>>) -> Opened {
        let Self { spec, identity, options, .. } = *self;
        let (id, directory) = (choices::actor_id(), Directory::of(&self.runtime));
        let needs =
            options.map(|options| &options.settings.resources).filter(|needs| !needs.is_empty());
        let resources = needs.and_then(|needs| directory.resources().request(id, needs));
        let is_placed = resources.is_none() && predecessor.is_none();
        let first = if is_placed { Phase::Starting } else { Phase::Placing };

        let restarts = Budget::Left(options.map_or(0, |options| options.max_restarts));
        let (mut state, mut first_delay) = (None, Duration::ZERO);
        let (phase, budget, factory) = match origin {
            Origin::State(given) if is_placed && spec.on_start.is_none() => {
                state = Some(given);
                (Phase::Running, Budget::NoFactory, None)
            }
            Origin::State(given) => (first, Budget::NoFactory, Some(once(given))),
            Origin::Factory(factory) => (first, restarts, Some(factory)),
            Origin::Supervised(factory) => (Phase::Down, Budget::Supervisor, Some(factory)),
            Origin::Member { factory, delay, down } => {
                first_delay = delay;
                (if down { Phase::Down } else { first }, restarts, Some(factory))
            }
            Origin::Elsewhere { supervised: true } => (Phase::Down, Budget::Supervisor, None),
            Origin::Elsewhere { .. } => (Phase::Starting, Budget::Left(0), None),
        };
        let backoff = Backoff::new(options.and_then(|options| options.backoff));
        let plan = factory.map(|it| {
            Box::new(Plan::new(it, backoff, predecessor.clone(), first_delay, resources))
        });

        let slots = ActorOptions::slots(options, spec);
        let mut inner = Inner::new(Life::new(phase, budget), slots, state);
        let mut settings = options.map(|options| Box::new(options.settings.clone()));
        if self.maker.is_some() {
            settings
                .get_or_insert_with(|| Box::new(Settings::DEFAULT.clone()))
                .maker
                .clone_from(&self.maker);
        }
        if options.is_some_and(|options| options.settings.has_no_state) {
            inner.drivers = Drivers::never_needed();
        }
        let has_lifecycle = inner.standby.is_active();
        let mailbox = directory.add(|key| {
            Mailbox::new((id, spec, identity), self.runtime.clone(), key, settings, inner)
        });
        let lifecycle = has_lifecycle.then(|| Lifecycle::new(mailbox.clone(), plan));
        Opened { lifecycle, actor: StrongRef::first(mailbox), predecessor }
    }
}

/// The factory of an actor that has one state, and never restarts.
fn once(state: State) -> Factory {
    let mut state = Some(state);
    Box::new(move || Box::pin(std::future::ready(Ok(state.take().expect("it starts once")))))
}

/// An actor that is listed and takes calls, but whose lifecycle has not been spawned.
pub(super) struct Opened {
    /// `None` if it has its state already.
    pub(super) lifecycle: Option<Lifecycle>,
    pub(super) actor: StrongRef,
    /// The actor that must end before it starts.
    pub(super) predecessor: Option<Arc<Mailbox>>,
}

impl Opened {
    pub(super) fn launch(self) -> StrongRef {
        if !CurrentTask::may_submit(self.actor.runtime()) {
            control::kill(&self.actor, &ExitReason::Shutdown);
        }
        self.lifecycle.into_iter().for_each(Lifecycle::spawn);
        self.actor
    }
}
