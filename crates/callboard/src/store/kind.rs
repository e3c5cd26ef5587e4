//! One type of actor in one store: its keys, and how a key's state is loaded.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use callboard_core::__private::State;
use callboard_core::__private::stored::KeyFactory;
use callboard_core::{Keyed, TaskOptions};
use futures_util::future::BoxFuture;

use super::call::{Held, Link};
use super::cell::Cell;
use super::endpoint::{self, Endpoint, Items, OldState, StoredActor};
use super::format::{self, MAX_KEY, STATE, SavedState};
use super::options::{Prepare, StoredOptions};
use super::post::Post;
use super::shared::Shared;
use super::{Result, StoreError, lock};

pub(super) struct Kind {
    pub(super) name: &'static str,
    pub(super) store: Arc<Shared>,
    /// How long a reply is kept, in milliseconds.
    pub(super) remember_for: u64,
    pub(super) post: Post,
    /// For each key that has some, how many calls wait for a commit.
    queued: Mutex<HashMap<Arc<str>, usize>>,
    /// Set as soon as it is made.
    keys: OnceLock<Box<dyn AnyKeys>>,
}

/// The part of a [`Kind`] that knows the actor's type.
pub(super) struct Keys<A> {
    /// Those whose states are in this process.
    home: Keyed<A>,
    /// What users call. In a cluster, these only pass each call on to its key's owner.
    pub(super) front: Keyed<A>,
    endpoints: Vec<Endpoint>,
    prepare: Option<Prepare<A>>,
}

trait AnyKeys: Any + Send + Sync {
    fn submit(
        &self,
        key: &str,
        method: &str,
        arguments: &[u8],
        options: TaskOptions,
    ) -> Result<Items>;
    fn evict(&self, key: &str);
    #[cfg(feature = "dashboard")]
    fn live_keys(&self) -> Vec<String>;
    fn stop(&self) -> BoxFuture<'_, ()>;
}

impl<A: StoredActor> AnyKeys for Keys<A> {
    fn submit(
        &self,
        key: &str,
        method: &str,
        arguments: &[u8],
        options: TaskOptions,
    ) -> Result<Items> {
        let endpoint = self.endpoints.iter().find(|it| it.name == method);
        let unknown = || StoreError::invalid(format!("{} has no method {method:?}", A::__NAME));
        (endpoint.ok_or_else(unknown)?.submit)(&self.home.get(key).with(options), arguments)
    }

    fn evict(&self, key: &str) {
        self.home.evict(key);
    }

    #[cfg(feature = "dashboard")]
    fn live_keys(&self) -> Vec<String> {
        self.home.live_keys()
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            self.front.__stop().await;
            self.home.__stop().await;
        })
    }
}

impl Kind {
    #[track_caller]
    pub(super) fn new<A: StoredActor>(
        store: &Arc<Shared>,
        options: StoredOptions<A>,
    ) -> Result<Arc<Self>> {
        let this = Arc::new(Self {
            name: A::__NAME,
            store: store.clone(),
            remember_for: format::millis(options.remember_for),
            post: Post::default(),
            queued: Mutex::default(),
            keys: OnceLock::new(),
        });
        let keyed =
            |options, factory| Keyed::__stored(options, factory).map_err(StoreError::invalid);
        let home = keyed(&options.actor, factory(&this, load::<A>))?;
        let front = home.clone();
        #[cfg(feature = "cluster")]
        let front = if store.is_in_cluster() {
            keyed(&options.actor, factory(&this, stand_in::<A>))?
        } else {
            front
        };
        let keys = Keys { home, front, endpoints: endpoint::all::<A>(), prepare: options.prepare };
        this.keys.get_or_init(|| Box::new(keys));
        Ok(this)
    }

    fn any_keys(&self) -> &dyn AnyKeys {
        &**self.keys.get().expect("they are set with the kind")
    }

    pub(super) fn keys<A: StoredActor>(&self) -> Option<&Keys<A>> {
        (self.any_keys() as &dyn Any).downcast_ref()
    }

    /// Makes a call that has come as bytes, to a key whose state belongs here.
    pub(super) fn submit(
        &self,
        key: &str,
        method: &str,
        arguments: &[u8],
        options: TaskOptions,
    ) -> Result<Items> {
        self.any_keys().submit(key, method, arguments, options)
    }

    pub(super) fn evict(&self, key: &str) {
        self.any_keys().evict(key);
    }

    #[cfg(feature = "dashboard")]
    pub(super) fn live_keys(&self) -> Vec<String> {
        self.any_keys().live_keys()
    }

    /// How many calls wait for a commit.
    #[cfg(feature = "dashboard")]
    pub(super) fn committing(&self) -> usize {
        lock(&self.queued).values().sum()
    }

    pub(super) async fn stop(&self) {
        self.any_keys().stop().await;
    }

    /// `state`, made ready to be the state of `key`.
    pub(super) fn prepared<A: StoredActor>(&self, key: &str, mut state: A) -> A {
        if let Some(prepare) = self.keys::<A>().and_then(|keys| keys.prepare.as_ref()) {
            prepare(key, &mut state);
        }
        state
    }

    pub(super) fn note_queued(&self, key: &Arc<str>) {
        *lock(&self.queued).entry(key.clone()).or_default() += 1;
    }

    pub(super) fn note_settled(&self, key: &str) {
        let mut queued = lock(&self.queued);
        let count = queued.get_mut(key).expect("it was counted");
        *count -= 1;
        if *count == 0 {
            queued.remove(key);
        }
    }

    pub(super) fn has_queued(&self, key: &str) -> bool {
        lock(&self.queued).contains_key(key)
    }

    /// Waits until the store has, or will never get, all that has been queued for `key`.
    pub(super) async fn settled(&self, key: &str) {
        if self.has_queued(key) {
            self.store.committer.flush().await;
        }
    }
}

fn factory<A, F>(kind: &Arc<Kind>, build: fn(Arc<Kind>, Arc<str>) -> F) -> KeyFactory
where
    A: StoredActor,
    F: Future<Output = Result<Held<A>>> + Send + 'static,
{
    let kind = Arc::downgrade(kind);
    Arc::new(move |key| {
        let kind = Weak::upgrade(&kind).filter(|kind| !kind.store.closed.is_cancelled());
        Box::pin(async move {
            format::check_length("a key", key.len(), MAX_KEY)?;
            Ok(State::new(build(kind.ok_or_else(StoreError::closed)?, key).await?))
        })
    })
}

async fn load<A: StoredActor>(kind: Arc<Kind>, key: Arc<str>) -> Result<Held<A>> {
    let backend = &*kind.store.backend;
    let fence = kind.store.ownership.fence(backend, &key).await?;
    kind.settled(&key).await;
    let row = backend.get(&format::address(STATE, kind.name, &key, "")).await?;
    let read = |row| {
        let what = format!("the state of {} {key:?}", kind.name);
        let SavedState(version, bytes) = format::unseal(&what, row)?;
        match version.cmp(&A::__VERSION) {
            std::cmp::Ordering::Equal => callboard_codec::whole_from_bytes(&bytes)
                .map_err(|why| format::unreadable(&what, why)),
            std::cmp::Ordering::Less => {
                A::__migrate(OldState::new(version, bytes)).map_err(|why| {
                    format::unreadable(&what, format_args!("it has version {version}: {why}"))
                })
            }
            std::cmp::Ordering::Greater => {
                let why =
                    format!("it has version {version}, and this program only {}", A::__VERSION);
                Err(format::unreadable(&what, why))
            }
        }
    };
    let state = kind.prepared(&key, row.as_ref().map_or_else(|| Ok(A::default()), read)?);
    let cell = Cell::new(kind, key, fence, row.map(|row| row.version));
    Ok(Held::linked(state, Link::Home(Arc::new(cell))))
}

#[cfg(feature = "cluster")]
async fn stand_in<A: StoredActor>(kind: Arc<Kind>, key: Arc<str>) -> Result<Held<A>> {
    Ok(Held::linked(A::default(), Link::Away(kind, key)))
}
