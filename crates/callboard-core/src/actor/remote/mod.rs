//! The two halves of an actor that is called across nodes. The cluster crate joins them.
//!
//! A caller's reference leads to a [`Proxy`]: a mailbox with no state, whose life mirrors the
//! actor's. Its calls wait there like any others until they are [`Sent`]. On the node that runs
//! it, the actor is an ordinary one, reached as an [`AnyActor`].

mod call;
mod host;
mod proxy;

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::Duration;

pub use call::{Parcel, Sent, call};
pub use host::{
    AnyActor, Held, cause, closed, free_resources, has_free, host, load_of, options_of,
};
pub(super) use proxy::while_in_reach;
pub use proxy::{Proxy, Wish, wire};

use super::{ActorOptions, SpawnError};
use crate::task::remote::{Fault, Relay};
use crate::types::Spec;
use crate::util::BoxFuture;

/// The cluster's end of a proxy.
pub trait Wire: Any + Debug + Relay {
    /// Called after every change to the proxy, from any thread. It must not wait.
    fn ring(&self);

    /// Resolves when the cluster next gives up waiting for the actor's node.
    fn next_give_up(&self) -> BoxFuture<'_, Fault>;
}

/// [`ActorOptions`], as they travel and are stored.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[allow(missing_docs, reason = "each field is the option of the same name")]
pub struct Blueprint {
    pub name: Option<String>,
    pub resources: BTreeMap<String, u64>,
    pub max_pending_calls: Option<usize>,
    pub max_concurrency: Option<usize>,
    pub groups: BTreeMap<String, usize>,
    pub max_restarts: u32,
    pub max_task_retries: u32,
    pub restart_backoff: Option<(Duration, Duration)>,
    pub survive_panics: bool,
    pub keep_alive: bool,
    pub inline: bool,
}

impl Blueprint {
    /// Writes down `options`.
    ///
    /// # Errors
    ///
    /// If they are invalid for an actor of the type `spec`.
    pub fn new(options: &ActorOptions, spec: &Spec) -> Result<Self, SpawnError> {
        options.check(spec, true)?;
        let settings = &options.settings;
        if settings.restart_window.is_some() {
            return Err(SpawnError::LocalOnly { option: "max_restarts_within" });
        }
        Ok(Self {
            name: settings.name.as_deref().map(str::to_owned),
            resources: settings.resources.clone(),
            max_pending_calls: settings.max_pending,
            max_concurrency: options.max_concurrency,
            groups: options.groups.clone(),
            max_restarts: options.max_restarts,
            max_task_retries: settings.max_task_retries,
            restart_backoff: options.backoff,
            survive_panics: settings.survive_panics,
            keep_alive: settings.keep_alive,
            inline: options.settings.inline,
        })
    }

    fn into_options(self) -> ActorOptions {
        let mut options = ActorOptions::new()
            .max_restarts(self.max_restarts)
            .max_task_retries(self.max_task_retries)
            .inline(self.inline);
        options.max_concurrency = self.max_concurrency;
        options.groups = self.groups;
        options.backoff = self.restart_backoff;
        let settings = &mut options.settings;
        settings.name = self.name.map(Into::into);
        settings.resources = self.resources;
        settings.max_pending = self.max_pending_calls;
        settings.survive_panics = self.survive_panics;
        settings.keep_alive = self.keep_alive;
        options
    }
}

/// What a proxy must know of its actor.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Profile {
    /// The name to show.
    pub name: Option<String>,
    /// How many of one node's calls may wait.
    pub max_pending_calls: Option<usize>,
    /// How often a `retry` call is sent again.
    pub max_task_retries: u32,
    /// Whether it can be restarted.
    pub has_factory: bool,
}

impl From<&Blueprint> for Profile {
    fn from(blueprint: &Blueprint) -> Self {
        Self {
            name: blueprint.name.clone(),
            max_pending_calls: blueprint.max_pending_calls,
            max_task_retries: blueprint.max_task_retries,
            has_factory: true,
        }
    }
}
