//! The actors of one runtime, with their names and resources.

use std::any::type_name;
use std::collections::HashMap;
use std::sync::Arc;

use super::reference::StrongRef;
use super::resources::{Grants, Resources};
use super::{LocalActor, Mailbox, control};
use crate::runtime::{Registry, RuntimeContext};
use crate::types::ExitReason;
use crate::util::sharded::{Key, Sharded};
use crate::util::sync::{Mutex, MutexGuard};

pub(super) type Names = HashMap<Arc<str>, Arc<Mailbox>>;

#[derive(Default)]
pub(crate) struct Directory {
    actors: Sharded<Arc<Mailbox>>,
    names: Mutex<Names>,
    resources: Mutex<Resources>,
}

impl Registry for Directory {
    fn index() -> usize {
        2
    }

    fn end_all(&self) {
        self.actors.to_vec().iter().for_each(|actor| control::kill(actor, &ExitReason::Shutdown));
    }
}

impl Directory {
    pub(crate) fn of(runtime: &RuntimeContext) -> &Self {
        runtime.registry()
    }

    pub(super) fn names(&self) -> MutexGuard<'_, Names> {
        self.names.lock()
    }

    pub(super) fn resources(&self) -> MutexGuard<'_, Resources> {
        self.resources.lock()
    }

    pub(super) fn add(&self, make: impl FnOnce(Key) -> Mailbox) -> Arc<Mailbox> {
        self.actors.insert_with(|key| Arc::new(make(key)))
    }

    /// The actors that have not ended, oldest first.
    pub(crate) fn actors(&self) -> Vec<Arc<Mailbox>> {
        let mut actors = self.actors.to_vec();
        actors.sort_unstable_by_key(|actor| actor.id());
        actors
    }

    pub(crate) fn add_resource(&self, name: &str, amount: u64) {
        let grants = self.resources.lock().add(name, amount);
        announce(grants);
    }

    /// Frees all that an actor held.
    pub(super) fn remove(&self, actor: &Mailbox) {
        let settings = actor.settings();
        if let Some(name) = &settings.name {
            let mut names = self.names.lock();
            if names.get(name).is_some_and(|holder| holder.id() == actor.id()) {
                names.remove(name);
            }
        }
        if !settings.resources.is_empty() {
            let grants = self.resources.lock().release(actor.id(), &settings.resources);
            announce(grants);
        }
        self.actors.remove(actor.key());
    }
}

fn announce(grants: Grants) {
    for grant in grants {
        // An actor that no longer listens is ending, and will free its grant then.
        let _ = grant.send(());
    }
}

/// The actor that was spawned on this runtime with the given [name](crate::ActorOptions::name).
///
/// # Errors
///
/// If no actor has the name, if that actor is ending, or if it is not an `A`.
///
/// # Panics
///
/// Outside a Tokio runtime.
#[track_caller]
pub fn get_actor<A: LocalActor>(name: &str) -> Result<A::Ref, LookupError> {
    let holder = Directory::of(&RuntimeContext::current()).names().get(name).cloned();
    let actor = holder.as_ref().and_then(StrongRef::upgrade);
    let actor = actor.ok_or_else(|| LookupError::NotFound { name: name.to_owned() })?;
    let expected = type_name::<A>();
    actor.typed::<A>().map_err(|found| LookupError::WrongType {
        name: name.into(),
        expected,
        found,
    })
}

/// Why a name did not lead to an actor.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LookupError {
    /// No live actor has the name.
    #[error("no actor is named {name:?}")]
    #[non_exhaustive]
    NotFound {
        /// The name.
        name: String,
    },
    /// The actor with that name has another type.
    #[error("the actor named {name:?} has the type {found}, not {expected}")]
    #[non_exhaustive]
    WrongType {
        /// The name.
        name: String,
        /// The type that was asked for.
        expected: &'static str,
        /// The type that the actor has.
        found: &'static str,
    },
}
