//! The user's handle to a store.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use callboard_core::{Keyed, TaskError};

use super::backend::{Backend, Memory, Row, Sqlite, Transaction};
use super::endpoint::{self, StoredActor};
use super::format::{self, DEAD, FORMAT, MAX_KIND, META, STATE};
use super::kind::Kind;
use super::shared::Shared;
use super::{DeadLetter, Result, StoreError, StoreErrorKind, StoredOptions, lock, post};

/// Where stored actors keep their states, their replies and their outboxes.
///
/// Clones are the same store. It belongs to the Tokio runtime that opened it, and
/// [closes](Self::close) with that, or once it has no handle, no [`Keyed`] and no reference left.
#[derive(Clone)]
pub struct Store(Arc<Handle>);

struct Handle(Arc<Shared>);

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.closing.cancel();
    }
}

impl Store {
    /// Opens the embedded store in a SQLite file, which is made if it is not there.
    ///
    /// # Errors
    ///
    /// If the file cannot be written, is no store, is from a newer release, or is open elsewhere.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(Sqlite::open(path).await?).await
    }

    /// Opens the store in a Postgres database, as [`Postgres::connect`](super::backend::Postgres::connect)
    /// does.
    ///
    /// # Errors
    ///
    /// If that fails, or the store is from a newer release.
    #[cfg(feature = "postgres")]
    pub async fn postgres(url: &str) -> Result<Self> {
        Self::new(super::backend::Postgres::connect(url).await?).await
    }

    /// An empty store in [`Memory`], for tests.
    #[expect(clippy::missing_panics_doc, reason = "memory cannot fail")]
    pub async fn in_memory() -> Self {
        Self::new(Memory::new()).await.expect("an empty backend in memory opens")
    }

    /// Opens the store in any backend.
    ///
    /// # Errors
    ///
    /// If the backend fails, or the store is from a newer release.
    pub async fn new(backend: impl Backend) -> Result<Self> {
        let address = format::address(META, "", "format", "");
        let found = loop {
            if let Some(row) = backend.get(&address).await? {
                break row.version;
            }
            let row = Row { version: FORMAT, due: None, value: Vec::new() };
            let (expects, writes) =
                (vec![(address.clone(), None)], vec![(address.clone(), Some(row))]);
            backend.commit(vec![Transaction { expects, writes }]).await?;
        };
        if found != FORMAT {
            let why = format!(
                "a newer release has given it format {found}, and this one knows only {FORMAT}"
            );
            return Err(format::unreadable("the store", why));
        }
        Ok(Self(Arc::new(Handle(Shared::start(Box::new(backend))))))
    }

    pub(super) fn shared(&self) -> &Arc<Shared> {
        &self.0.0
    }

    /// The actors of the type `A`, by key. From the first call of this on, the letters and timers that
    /// wait for them are delivered. Later ones give the same actors.
    ///
    /// # Errors
    ///
    /// If another type has the same name in this store, or the store has been closed.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn actors<A: StoredActor>(&self) -> Result<Keyed<A>> {
        self.register(None)
    }

    /// Like [`actors`](Self::actors), with options.
    ///
    /// # Errors
    ///
    /// Also if an option is wrong, or this is not the first call for `A`.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn actors_with<A: StoredActor>(&self, options: StoredOptions<A>) -> Result<Keyed<A>> {
        self.register(Some(options))
    }

    #[track_caller]
    fn register<A: StoredActor>(&self, options: Option<StoredOptions<A>>) -> Result<Keyed<A>> {
        let (store, name) = (self.shared(), A::__NAME);
        format::check_length("a stored actor's name", name.len(), MAX_KIND)?;
        let has_options = options.is_some();
        let kind =
            store.kind(name).map_or_else(|| Kind::new(store, options.unwrap_or_default()), Ok)?;
        let mut kinds = lock(&store.kinds);
        if store.closing.is_cancelled() {
            return Err(StoreError::closed());
        }
        let is_first = !kinds.contains_key(name);
        let kind = kinds.entry(name).or_insert_with(|| kind.clone()).clone();
        drop(kinds);
        if is_first {
            tokio::spawn(store.closing.clone().run_until_cancelled_owned(post::run(kind.clone())));
        }
        match kind.keys::<A>() {
            None => Err(StoreError::invalid(format!(
                "{} and another type are both stored as {name}: give one another name with \
                 `#[actor(stored, name = \"..\")]`",
                std::any::type_name::<A>()
            ))),
            Some(_) if has_options && !is_first => Err(StoreError::invalid(format!(
                "{name} already has its options in this store: call `actors_with` once, before any other use"
            ))),
            Some(keys) => Ok(keys.front.__keeping(self.0.clone())),
        }
    }

    /// Up to `limit` of the keys of `A` that have a stored state, in the order of their bytes. For the next
    /// page, pass the last as `after`.
    ///
    /// # Errors
    ///
    /// If the store cannot be read.
    pub async fn keys<A: StoredActor>(
        &self,
        after: Option<&str>,
        limit: u32,
    ) -> Result<Vec<String>> {
        let from = format::address(STATE, A::__NAME, after.unwrap_or_default(), "");
        let from = if after.is_some() { from.successor() } else { from };
        let page = self.shared().backend.list(&from, limit).await?;
        Ok(page.into_iter().map(|address| address.key).collect())
    }

    /// Deletes a key's state, and the timers that it has set for itself, in its turn among the key's
    /// calls. It works on a state that cannot be read, too.
    ///
    /// What the key has sent to others is still delivered, and its replies are still remembered. A later
    /// call or letter finds the default state.
    ///
    /// # Errors
    ///
    /// If the commit fails.
    pub async fn delete<A: StoredActor>(&self, key: &str) -> Result<()> {
        let (actor, backend) = (self.actors::<A>()?.get(key), &self.shared().backend);
        match endpoint::delete::<A>(&actor).await.map_err(explain) {
            Err(error) if error.kind() == StoreErrorKind::Unreadable => {
                // No process can have loaded it, so none holds a state that this would make stale.
                let address = format::address(STATE, A::__NAME, key, "");
                let expects =
                    vec![(address.clone(), backend.get(&address).await?.map(|row| row.version))];
                backend
                    .commit(vec![Transaction { expects, writes: vec![(address, None)] }])
                    .await?;
                endpoint::delete::<A>(&actor).await.map_err(explain)
            }
            deleted => deleted,
        }
    }

    /// Has a key [deleted](Self::delete) when `time_to_live` has passed, in place of any earlier such
    /// time. `None` lets it live.
    ///
    /// # Errors
    ///
    /// If the commit fails.
    pub async fn expire<A: StoredActor>(
        &self,
        key: &str,
        time_to_live: Option<Duration>,
    ) -> Result<()> {
        let actor = self.actors::<A>()?.get(key);
        endpoint::expire::<A>(&actor, time_to_live).await.map_err(explain)
    }

    /// Up to `limit` of the dead letters to actors of the type `A`. For the next page, pass the last as
    /// `after`.
    ///
    /// # Errors
    ///
    /// If the store cannot be read.
    pub async fn dead_letters<A: StoredActor>(
        &self,
        after: Option<&DeadLetter>,
        limit: u32,
    ) -> Result<Vec<DeadLetter>> {
        let from = after
            .map_or_else(|| format::address(DEAD, A::__NAME, "", ""), |it| it.address.successor());
        let (backend, mut letters) = (&self.shared().backend, Vec::new());
        for address in backend.list(&from, limit).await? {
            letters.extend(backend.get(&address).await?.map(|row| DeadLetter::new(address, &row)));
        }
        Ok(letters)
    }

    /// Has a dead letter delivered again. Returns false if it is no longer there, or if a newer timer has
    /// its name.
    ///
    /// # Errors
    ///
    /// If the commit fails.
    pub async fn retry(&self, letter: &DeadLetter) -> Result<bool> {
        let address = letter.settle(&*self.shared().backend, true).await?;
        Ok(address.map(|address| self.shared().announce(0, address)).is_some())
    }

    /// Deletes a dead letter. Returns false if it is no longer there.
    ///
    /// # Errors
    ///
    /// If the commit fails.
    pub async fn discard(&self, letter: &DeadLetter) -> Result<bool> {
        Ok(letter.settle(&*self.shared().backend, false).await?.is_some())
    }

    /// Lets the calls that have been accepted finish, and closes the file or the connections. Later
    /// calls fail, and letters wait for the next time that it is opened.
    ///
    /// Nothing is lost without it, since every reply has waited for its commit.
    pub async fn close(&self) {
        self.shared().closing.cancel();
        self.shared().closed.cancelled().await;
    }
}

fn explain(error: TaskError) -> StoreError {
    let kind = if error.outcome_unknown() {
        StoreErrorKind::Doubtful
    } else {
        StoreErrorKind::Unavailable
    };
    StoreError::behind(&error).cloned().unwrap_or_else(|| StoreError::new(kind, error))
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&lock(&self.shared().kinds).keys()).finish()
    }
}
