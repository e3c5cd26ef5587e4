//! Options for an actor, and the checks on them.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::Semaphore;

use super::Limit;
use super::home::Home;
use super::pool::Members;
use super::reference::CallOptions;
use super::resources::Needs;
use super::slots::Slots;
use crate::task::Scope;
use crate::types::{ActorId, Group, Spec};

/// How to spawn an actor.
///
/// ```
/// # struct Database;
/// # #[callboard::actor] impl Database { fn ping(&self) {} }
/// # impl Database { async fn open() -> std::io::Result<Self> { Ok(Self) } }
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let options = callboard::ActorOptions::new().name("db").max_restarts(3);
/// let database = options.spawn_with(Database::open)?;
/// database.ready().await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ActorOptions {
    pub(super) settings: Settings,
    pub(super) max_concurrency: Option<usize>,
    pub(super) groups: BTreeMap<String, usize>,
    pub(super) max_restarts: u32,
    pub(super) backoff: Option<(Duration, Duration)>,
    pub(super) idle_after: Option<Duration>,
    pub(super) max_live_keys: Option<usize>,
}

/// The options that a mailbox goes on consulting.
#[derive(Clone, Debug)]
#[expect(clippy::struct_excessive_bools, reason = "each is an option")]
pub(super) struct Settings {
    pub(super) name: Option<Arc<str>>,
    pub(super) resources: Needs,
    pub(super) max_pending: Option<usize>,
    pub(super) max_task_retries: u32,
    pub(super) survive_panics: bool,
    pub(super) keep_alive: bool,
    pub(super) inline: bool,
    /// It is one of a [`Keyed`](super::Keyed), and its name is its key.
    pub(super) is_key: bool,
    pub(super) is_stored: bool,
    /// The thread that a local actor's code runs on.
    pub(super) home: Option<Home>,
    /// Limits restarts in place of a count over the actor's whole life.
    pub(super) restart_window: Option<Limit>,
    /// A pool's dispatcher, for the pool and its members, or the cluster's end of a proxy.
    pub(super) listener: Option<Arc<dyn Listener>>,
    /// It is a pool or a proxy, whose listener takes its calls elsewhere.
    pub(super) has_no_state: bool,
    /// A pool's members.
    pub(super) members: Option<Arc<Members>>,
    /// The pool that it is a member of.
    pub(super) pool: Option<ActorId>,
    /// The start that spawned it.
    pub(super) maker: Option<Arc<Scope>>,
    /// Its age as a shutdown sees it, if a supervisor has declared another order.
    pub(super) declared_age: Option<Arc<OnceLock<ActorId>>>,
    /// The cluster's end of a proxy.
    #[cfg(feature = "wire")]
    pub(super) wire: Option<Arc<dyn super::remote::Wire>>,
    /// What applies to the calls that the actor makes to itself.
    pub(super) own_calls: Option<Arc<CallOptions>>,
}

/// Somebody who is told of every change to a mailbox, from any thread. It must not wait.
pub(super) trait Listener: Debug + Send + Sync {
    /// If not `life_too`, only the queue and the slots have changed.
    fn changed(&self, life_too: bool);
}

impl Settings {
    pub(super) const DEFAULT: &Self = &Self {
        name: None,
        resources: Needs::new(),
        max_pending: None,
        max_task_retries: 3,
        survive_panics: false,
        keep_alive: false,
        inline: true,
        is_key: false,
        is_stored: false,
        home: None,
        restart_window: None,
        listener: None,
        has_no_state: false,
        members: None,
        pool: None,
        maker: None,
        declared_age: None,
        #[cfg(feature = "wire")]
        wire: None,
        own_calls: None,
    };

    #[inline]
    pub(super) fn max_pending(&self) -> usize {
        self.max_pending.unwrap_or(1 << 22)
    }
}

impl ActorOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            settings: Settings::DEFAULT.clone(),
            max_concurrency: None,
            groups: BTreeMap::new(),
            max_restarts: 0,
            backoff: None,
            idle_after: None,
            max_live_keys: None,
        }
    }

    /// A name that [`get_actor`](crate::get_actor) finds it by. It does not keep the actor alive.
    ///
    /// If the name's holder is ending, the new actor takes the name and starts when that has ended.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.settings.name = Some(name.into().into());
        self
    }

    /// How many `&self` calls outside any group may run at once, in place of what `#[actor]` says.
    pub fn max_concurrency(self, limit: usize) -> Self {
        Self { max_concurrency: Some(limit), ..self }
    }

    /// How many calls of a group may run at once, in place of what `#[actor]` says.
    pub fn group(mut self, name: impl Into<String>, limit: usize) -> Self {
        self.groups.insert(name.into(), limit);
        self
    }

    /// How many calls may wait. One more resolves to
    /// [`MailboxFull`](crate::TaskErrorKind::MailboxFull).
    ///
    /// The default is 2<sup>22</sup>, with one warning at 10,000.
    pub fn max_pending_calls(mut self, limit: usize) -> Self {
        self.settings.max_pending = Some(limit);
        self
    }

    /// An amount of a [resource](crate::System::add_resource) that the actor holds from its start
    /// to its end, through restarts. It starts once all that it needs is free at one time.
    pub fn resource(mut self, name: impl Into<String>, amount: u64) -> Self {
        self.settings.resources.insert(name.into(), amount);
        self
    }

    /// How many crashes and failed starts are followed by a new state. The default is 0, and
    /// `u32::MAX` is unlimited. It needs [`spawn_with`](Self::spawn_with).
    pub fn max_restarts(mut self, max_restarts: u32) -> Self {
        self.settings.restart_window = None;
        Self { max_restarts, ..self }
    }

    /// Allows this many restarts within any `period`, in place of a count over the actor's whole
    /// life. So rare crashes never end the actor, and a start that always fails does.
    pub fn max_restarts_within(mut self, restarts: u32, period: Duration) -> Self {
        self.settings.restart_window = Some(Limit { restarts, period });
        Self { max_restarts: u32::MAX, ..self }
    }

    /// How often a `#[call(retry)]` call that crashes have interrupted is run again. The default is
    /// 3, and `u32::MAX` is unlimited.
    pub fn max_task_retries(mut self, retries: u32) -> Self {
        self.settings.max_task_retries = retries;
        self
    }

    /// Waits `min` before a restart, and twice as long before each further one, up to `max`. A
    /// state that lasts for `max` begins the series anew.
    ///
    /// By default a crashed actor restarts at once, and failed starts wait from 10 ms to 5 s. A
    /// failed start always waits at least 1 ms.
    pub fn restart_backoff(self, min: Duration, max: Duration) -> Self {
        Self { backoff: Some((min, max)), ..self }
    }

    /// Lets a panic fail only its own call. The state is kept as the panic left it.
    pub fn survive_panics(mut self) -> Self {
        self.settings.survive_panics = true;
        self
    }

    /// Keeps the actor alive when it has no reference and no call.
    pub fn keep_alive(mut self) -> Self {
        self.settings.keep_alive = true;
        self
    }

    /// Whether a call to a method that has been seen to be short may begin inside its caller's poll,
    /// or in the Tokio task that has just run another actor's call. The default is true.
    ///
    /// That is several times faster. But the method can then see its caller's Tokio task-locals, its
    /// `block_in_place` panics if the caller is in a `LocalSet`, and the first time that it is slow,
    /// its caller's `select!` cannot pre-empt it.
    pub fn inline(mut self, inline: bool) -> Self {
        self.settings.inline = inline;
        self
    }

    /// The slots of an actor of the type `spec`.
    pub(super) fn slots(options: Option<&Self>, spec: &Spec) -> Slots {
        let limit = |group: &Group| {
            options.and_then(|it| it.groups.get(group.name)).copied().unwrap_or(group.limit)
        };
        let ungrouped = options.and_then(|it| it.max_concurrency).or(spec.limit);
        Slots::new(ungrouped, spec.groups.iter().map(limit), spec.overlaps)
    }

    pub(super) fn check(&self, spec: &Spec, has_factory: bool) -> Result<(), SpawnError> {
        let check = |group: &str, setting: &str, limit: Option<usize>| match limit {
            Some(limit) if !(1..=Semaphore::MAX_PERMITS).contains(&limit) => {
                let setting =
                    if group.is_empty() { setting.to_owned() } else { format!("group {group:?}") };
                Err(SpawnError::InvalidLimit { setting, limit, max: Semaphore::MAX_PERMITS })
            }
            _ => Ok(()),
        };
        check("", "max_pending_calls", self.settings.max_pending)?;
        check("", "max_concurrency", self.max_concurrency.or(spec.limit))?;
        for (group, &limit) in &self.groups {
            if spec.lane_of(group).is_none() {
                return Err(SpawnError::UnknownGroup { actor: spec.name, group: group.clone() });
            }
            check(group, "group", Some(limit))?;
        }
        for group in spec.groups.iter().filter(|it| !self.groups.contains_key(it.name)) {
            check(group.name, "group", Some(group.limit))?;
        }
        check("", "max_live_keys", self.max_live_keys)?;
        match self.backoff {
            _ if !self.settings.is_key
                && (self.idle_after.is_some() || self.max_live_keys.is_some()) =>
            {
                Err(SpawnError::OnlyForKeys)
            }
            Some((min, max)) if min > max => Err(SpawnError::InvalidBackoff { min, max }),
            _ if self.max_restarts > 0 && !has_factory => Err(SpawnError::NoFactory),
            _ => Ok(()),
        }
    }
}

impl Default for ActorOptions {
    fn default() -> Self {
        Self::new()
    }
}

/// Why an actor was not spawned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SpawnError {
    /// A limit is zero, or too great.
    #[error("{setting} is {limit}, but must be from 1 to {max}")]
    #[non_exhaustive]
    InvalidLimit {
        /// Which limit.
        setting: String,
        /// Its value.
        limit: usize,
        /// The most that it may be.
        max: usize,
    },
    /// The options name a group that the actor does not declare.
    #[error("{actor} has no group {group:?}: declare it with `#[actor(group(..))]`")]
    #[non_exhaustive]
    UnknownGroup {
        /// The actor's type.
        actor: &'static str,
        /// The group.
        group: String,
    },
    /// The shortest backoff is longer than the longest.
    #[error("restart_backoff has a minimum of {min:?}, which is above its maximum of {max:?}")]
    #[non_exhaustive]
    InvalidBackoff {
        /// The shortest wait.
        min: Duration,
        /// The longest wait.
        max: Duration,
    },
    /// Restarts were asked for, with nothing to build a new state.
    #[error("max_restarts needs a factory to build new states: use `spawn_with`")]
    NoFactory,
    /// A supervisor's child was given a limit of restarts of its own.
    #[error(
        "a supervised actor has no max_restarts of its own: use `SupervisorBuilder::max_restarts`"
    )]
    SupervisedRestarts,
    /// `get_or_spawn` was given no name to look for.
    #[error("get_or_spawn needs a name: set one with `ActorOptions::name`")]
    NoName,
    /// Another actor has the name.
    #[error("the name {name:?} is taken by another actor")]
    #[non_exhaustive]
    NameTaken {
        /// The name.
        name: String,
    },
    /// `get_or_spawn` found an actor of another type under the name.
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
    /// An option for keys was given to another kind of actor.
    #[error("only a key can come back after `idle_after` or `max_live_keys`: use `spawn_keyed`")]
    OnlyForKeys,
    /// Actors by key were given an option that they have no use for.
    #[error("{option} cannot be set for actors by key")]
    #[non_exhaustive]
    NotForKeys {
        /// The option.
        option: &'static str,
    },
    /// The OS gave the actor no thread.
    #[error("the OS gave the actor no thread: {cause}")]
    #[non_exhaustive]
    NoThread {
        /// What the OS said.
        cause: String,
    },
    /// The system is shutting down.
    #[error("the system is shutting down")]
    Shutdown,
    /// An actor that a cluster places was given an option that holds only on one machine.
    #[error("{option} cannot be set for an actor that a cluster places")]
    #[non_exhaustive]
    LocalOnly {
        /// The option.
        option: &'static str,
    },
}
