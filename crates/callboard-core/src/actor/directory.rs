//! The actors of one runtime, with their names and resources.

use std::any::type_name;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use super::reference::Anchor;
use super::resources::{Grants, Resources};
use super::{Actor, ActorRef, ExitReason, Mailbox};
use crate::sharded::Sharded;
use crate::sync::Mutex;
use crate::task::{Extension, Host};

pub(super) type Names = HashMap<Arc<str>, Arc<Mailbox>>;

/// The lock on the names comes before every other.
pub(crate) struct Directory {
    pub(super) actors: Sharded<Arc<Mailbox>>,
    pub(super) names: Mutex<Names>,
    pub(super) resources: Mutex<Resources>,
    pub(crate) deadlock_after: Mutex<Option<Duration>>,
}

impl Default for Directory {
    fn default() -> Self {
        Self {
            actors: Sharded::default(),
            names: Mutex::default(),
            resources: Mutex::default(),
            deadlock_after: Mutex::new(Some(Duration::from_secs(1))),
        }
    }
}

impl Extension for Directory {
    fn end_all(&self) {
        self.actors.to_vec().iter().for_each(|actor| actor.kill(ExitReason::Shutdown));
    }
}

impl Directory {
    pub(crate) fn of(host: &Host) -> &Self {
        host.extension()
    }

    /// The actors that have not ended, oldest first.
    pub(crate) fn actors(&self) -> Vec<Arc<Mailbox>> {
        let mut actors = self.actors.to_vec();
        actors.sort_unstable_by_key(|actor| actor.id);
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
            if names.get(name).is_some_and(|holder| holder.id == actor.id) {
                names.remove(name);
            }
        }
        if !settings.resources.is_empty() {
            let grants = self.resources.lock().release(actor.id, &settings.resources);
            announce(grants);
        }
        self.actors.remove(actor.key);
    }
}

fn announce(grants: Grants) {
    for grant in grants {
        // An actor that no longer listens is ending, and will free its grant then.
        let _ = grant.send(());
    }
}

impl Mailbox {
    pub(super) fn directory(&self) -> &Directory {
        Directory::of(&self.host)
    }
}

impl Anchor {
    /// The typed reference, or else the name of the type that the actor has.
    pub(super) fn typed<A: Actor>(self) -> Result<A::Ref, &'static str> {
        if self.0.is::<A>() { Ok(ActorRef::new(self).into()) } else { Err((self.0.identity)().1) }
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
pub fn get_actor<A: Actor>(name: &str) -> Result<A::Ref, LookupError> {
    let holder = Directory::of(&Host::current()).names.lock().get(name).cloned();
    let anchor = holder.as_ref().and_then(Anchor::upgrade);
    let anchor = anchor.ok_or_else(|| LookupError::NotFound { name: name.to_owned() })?;
    let expected = type_name::<A>();
    anchor.typed::<A>().map_err(|found| LookupError::WrongType {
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
