//! Actors by key.
//!
//! A key has one mailbox for as long as it has a state or a reference, so its calls keep their order
//! and it never has two states. To its [`Life`](super::life::Life) it is a permanent child, whose
//! supervisor is whoever calls it: an eviction or a crash takes it down, and a waiting call revives it.

mod sweeper;

use std::any::Any;
use std::collections::HashMap;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::Notify;

use super::life::{Phase, Request};
use super::mailbox::{Identity, Inner};
use super::reference::{CallOptions, StrongRef};
use super::spawn::{Draft, Origin, identity_of};
use super::{Actor, ActorOptions, ActorRef, Mailbox, SpawnError, Stop, control};
use crate::runtime::RuntimeContext;
use crate::task::CurrentTask;
use crate::types::{Spec, State};
use crate::util::{BoxError, BoxFuture, lock};

/// An actor for each key, made on first use. [`ActorOptions::spawn_keyed`] makes it.
///
/// A key's state is built by its first call, and dropped when it is *evicted*: after
/// [`idle_after`](ActorOptions::idle_after), or by a crash. The next call builds another.
/// References stay good throughout, and a call that meets an eviction waits for the next state. If a
/// state cannot be built, the calls that wait for it fail with the cause.
///
/// A key's [`stop`](ActorRef::stop) refuses calls until the accepted ones have finished, and then evicts it.
/// Its [`kill`](ActorRef::kill) ends the references that there are, and `get` gives a new one.
///
/// Clones are the same set. Once all are dropped, each key ends with its last reference.
///
/// ```
/// use std::convert::Infallible;
/// use std::time::Duration;
///
/// struct Session(Vec<String>);
///
/// #[callboard::actor]
/// impl Session {
///     fn say(&mut self, line: &str) -> usize { self.0.push(line.into()); self.0.len() }
/// }
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let options = callboard::ActorOptions::new().idle_after(Duration::from_secs(300));
/// let sessions = options.spawn_keyed(async |_key: String| Ok::<_, Infallible>(Session(Vec::new())))?;
/// assert_eq!(sessions.get("s-17").say("hello").await?, 1);
/// assert_eq!(sessions.get("s-17").say("again").await?, 2);
/// assert_eq!(sessions.get("s-18").say("hello").await?, 1);
/// # Ok(()) }
/// ```
#[must_use = "its actors stop when it is dropped"]
pub struct Keyed<A> {
    hold: Arc<Hold>,
    /// What its references carry.
    options: Option<Arc<CallOptions>>,
    actor: PhantomData<fn() -> A>,
}

/// Builds the state of a key.
pub type KeyFactory =
    Arc<dyn Fn(Arc<str>) -> BoxFuture<'static, Result<State, BoxError>> + Send + Sync>;

/// What the handles share with the sweeper. The lock comes before any mailbox's.
struct Keys {
    options: ActorOptions,
    kind: (&'static Spec, Identity),
    runtime: Arc<RuntimeContext>,
    factory: KeyFactory,
    table: Mutex<Table>,
    /// Has the sweeper look at once.
    urgent: Notify,
    swept: Notify,
}

#[derive(Default)]
struct Table {
    actors: HashMap<Arc<str>, StrongRef>,
    /// With this many, the next sweep does not wait.
    crowded_at: usize,
    has_sweeper: bool,
    /// No handle is left.
    is_dropped: bool,
}

struct Hold(Arc<Keys>);

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.table().is_dropped = true;
        self.0.urgent.notify_one();
    }
}

impl Keys {
    fn table(&self) -> MutexGuard<'_, Table> {
        lock(&self.table)
    }

    /// Waits for a sweep if that is overdue, so that new keys cannot outrun the sweeper.
    async fn keep_pace(&self) {
        let swept = self.swept.notified();
        let is_overdue = {
            let Table { actors, crowded_at, has_sweeper, .. } = &*self.table();
            *has_sweeper && actors.len() >= crowded_at.saturating_add(crowded_at / 8 + 16)
        };
        if is_overdue {
            self.urgent.notify_one();
            swept.await;
        }
    }

    fn all(&self) -> Vec<Arc<Mailbox>> {
        let mut all: Vec<_> = self.table().actors.values().map(|actor| Arc::clone(actor)).collect();
        // So that the table's order decides nothing.
        all.sort_by_cached_key(|actor| actor.id());
        all
    }

    fn get(self: &Arc<Self>, key: &str) -> StrongRef {
        let mut table = self.table();
        let earlier = match table.actors.get(key) {
            Some(actor) if actor.lock().life.exit().is_none() => return actor.clone(),
            killed => killed.map(|actor| Arc::clone(actor)),
        };
        let (key, factory, mut options) =
            (Arc::<str>::from(key), self.factory.clone(), self.options.clone());
        options.settings.name = Some(key.clone());
        let (own, keys) = (key.clone(), Arc::downgrade(self));
        let origin = Origin::Supervised(Box::new(move || {
            let (build, keys) = (factory(own.clone()), keys.upgrade());
            Box::pin(async move {
                if let Some(keys) = keys {
                    keys.keep_pace().await;
                }
                build.await
            })
        }));
        let opened = Draft::of_kind(self.kind, &self.runtime, &options).open(origin, earlier);
        opened.actor.lock().life.make_key();
        let _replaced = table.actors.insert(key, opened.actor.clone());
        let is_crowded = table.actors.len() >= table.crowded_at;
        let needs_sweeper = !std::mem::replace(&mut table.has_sweeper, true);
        drop(table);
        if needs_sweeper {
            self.runtime.spawn(sweeper::run(self.clone()));
        } else if is_crowded {
            self.urgent.notify_one();
        }
        opened.launch()
    }
}

/// Retires the state once the running calls have ended, if `is_due`.
fn evict(actor: &Arc<Mailbox>, is_due: impl FnOnce(&Inner) -> bool) {
    actor.change(|inner| {
        let has_state = matches!(inner.life.phase(), Phase::Starting | Phase::Running);
        has_state
            && inner.life.is_supervised()
            && is_due(inner)
            && inner.life.request(Request::Suspend)
    });
}

impl<A: Actor> Keyed<A> {
    /// The reference for `key`, which is any text. It never waits, and works from any thread.
    pub fn get(&self, key: &str) -> A::Ref {
        ActorRef::new(self.hold.0.get(key), self.options.clone()).into()
    }

    /// Drops the key's state, if it has one, once its running calls have ended.
    pub fn evict(&self, key: &str) {
        let actor = self.hold.0.table().actors.get(key).map(|actor| Arc::clone(actor));
        if let Some(actor) = actor {
            evict(&actor, |_| true);
        }
    }

    /// The keys that have a state, or are getting one, in order.
    pub fn live_keys(&self) -> Vec<String> {
        let live =
            self.hold.0.all().into_iter().filter(|actor| !actor.is_dormant() && !actor.has_ended());
        let mut keys: Vec<_> = live.filter_map(|actor| actor.name().map(str::to_owned)).collect();
        keys.sort_unstable();
        keys
    }
}

impl<A> Clone for Keyed<A> {
    fn clone(&self) -> Self {
        Self { hold: self.hold.clone(), options: self.options.clone(), actor: PhantomData }
    }
}

impl<A> fmt::Debug for Keyed<A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Keyed").field(&self.hold.0.kind.0.name).finish()
    }
}

impl ActorOptions {
    /// Evicts a [key](Keyed) that has had no call for this long, or up to half as long again. By
    /// default a key is kept, and a stored one is evicted after a minute.
    pub fn idle_after(self, idle_after: Duration) -> Self {
        Self { idle_after: Some(idle_after), ..self }
    }

    /// Evicts idle [keys](Keyed) early, the longest idle first, when there are more than this many. By
    /// default there is no limit, and for stored keys it is 100,000.
    pub fn max_live_keys(self, limit: usize) -> Self {
        Self { max_live_keys: Some(limit), ..self }
    }

    /// Makes a [`Keyed`] whose states `factory` builds. The other options are each key's.
    ///
    /// # Errors
    ///
    /// If the options have a name, `max_restarts` or `keep_alive`, and as for [`spawn`](Self::spawn).
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn spawn_keyed<A, E, Fut>(
        &self,
        factory: impl FnOnce(String) -> Fut + Clone + Send + Sync + 'static,
    ) -> Result<Keyed<A>, SpawnError>
    where
        A: Actor,
        E: Into<BoxError>,
        Fut: Future<Output = Result<A, E>> + Send + 'static,
    {
        open(
            self,
            Arc::new(move |key| {
                let build = factory.clone()(key.to_string());
                Box::pin(async move { build.await.map(A::__into_state).map_err(Into::into) })
            }),
        )
    }
}

#[track_caller]
fn open<A: Actor>(options: &ActorOptions, factory: KeyFactory) -> Result<Keyed<A>, SpawnError> {
    let (runtime, mut options) = (RuntimeContext::current(), options.clone());
    let unfit = [
        (options.settings.name.is_some(), "name"),
        (options.max_restarts > 0, "max_restarts"),
        (options.settings.keep_alive, "keep_alive"),
    ];
    if let Some((_, option)) = unfit.into_iter().find(|(is_set, _)| *is_set) {
        return Err(SpawnError::NotForKeys { option });
    }
    options.settings.is_key = true;
    options.check(A::__SPEC, true)?;
    if !CurrentTask::may_submit(&runtime) {
        return Err(SpawnError::Shutdown);
    }
    // Only a call leads to a start, so starts that fail cannot spin.
    options.backoff.get_or_insert_default();
    let table =
        Table { crowded_at: options.max_live_keys.unwrap_or(usize::MAX), ..Table::default() };
    let (kind, table) = ((A::__SPEC, identity_of::<A>()), table.into());
    let (urgent, swept) = (Notify::new(), Notify::new());
    let keys = Arc::new(Keys { options, kind, runtime, factory, table, urgent, swept });
    Ok(Keyed { hold: Arc::new(Hold(keys)), options: None, actor: PhantomData })
}

/// The key of the actor whose call, hook or factory is running, if it [has one](Keyed).
pub fn key() -> Option<Arc<str>> {
    Mailbox::current().filter(|actor| actor.settings().is_key)?.settings().name.clone()
}

/// What a store needs.
impl<A: Actor> Keyed<A> {
    #[doc(hidden)]
    #[track_caller]
    pub fn __stored(options: &ActorOptions, factory: KeyFactory) -> Result<Self, SpawnError> {
        let mut options = options.clone().survive_panics();
        options.idle_after.get_or_insert(Duration::from_mins(1));
        options.max_live_keys.get_or_insert(100_000);
        options.settings.is_stored = true;
        open(&options, factory)
    }

    /// A clone that keeps `owner`, as its references do.
    #[doc(hidden)]
    pub fn __keeping(&self, owner: Arc<dyn Any + Send + Sync>) -> Self {
        Self { options: Some(CallOptions::keeping(owner)), ..self.clone() }
    }

    /// Ends the keys that there are now, once they have finished their calls.
    #[doc(hidden)]
    pub async fn __stop(&self) {
        let actors = self.hold.0.all();
        for actor in &actors {
            control::stop(actor, Stop::Shutdown);
        }
        join_all(actors.iter().map(|actor| control::join(actor))).await;
    }
}
