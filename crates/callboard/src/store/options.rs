//! Options for one type of stored actor.

use std::fmt;
use std::time::Duration;

use callboard_core::ActorOptions;

pub(super) type Prepare<A> = Box<dyn Fn(&str, &mut A) + Send + Sync>;

/// How to run one type of stored actor, for [`Store::actors_with`](super::Store::actors_with).
#[must_use]
pub struct StoredOptions<A> {
    pub(super) actor: ActorOptions,
    pub(super) remember_for: Duration,
    pub(super) prepare: Option<Prepare<A>>,
}

impl<A> StoredOptions<A> {
    /// The defaults.
    pub fn new() -> Self {
        Self { actor: ActorOptions::new(), remember_for: Duration::from_hours(24), prepare: None }
    }

    /// Each key's options, such as [`idle_after`](ActorOptions::idle_after).
    pub fn actor(self, actor: ActorOptions) -> Self {
        Self { actor, ..self }
    }

    /// How long an idempotency key gives its first reply. The default is 24 hours.
    pub fn remember_replies_for(self, remember_for: Duration) -> Self {
        Self { remember_for, ..self }
    }

    /// Hands `prepare` each key and its state as that is loaded, to fill in the fields that are
    /// `#[serde(skip)]`, such as references to other actors.
    pub fn prepare(self, prepare: impl Fn(&str, &mut A) + Send + Sync + 'static) -> Self {
        Self { prepare: Some(Box::new(prepare)), ..self }
    }
}

impl<A> Default for StoredOptions<A> {
    fn default() -> Self {
        Self::new()
    }
}

impl<A> fmt::Debug for StoredOptions<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut out = f.debug_struct("StoredOptions");
        out.field("actor", &self.actor)
            .field("remember_for", &self.remember_for)
            .finish_non_exhaustive()
    }
}
