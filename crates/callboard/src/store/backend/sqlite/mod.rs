//! The embedded backend.

mod channel;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, thread};

use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior};

use self::channel::Channel;
use super::{Address, Backend, BoxFuture, Row, Transaction};
use crate::store::StoreErrorKind::{Doubtful, InUse, Unavailable, Unreadable};
use crate::store::{Result, StoreError, lock};

/// `Clbd`, which marks a file as a store.
const APPLICATION_ID: i32 = 0x436c_6264;

const SCHEMA: &str = "
    CREATE TABLE callboard (
        space TEXT NOT NULL, kind TEXT NOT NULL, key TEXT NOT NULL, item TEXT NOT NULL,
        version INTEGER NOT NULL, due INTEGER, value BLOB NOT NULL,
        PRIMARY KEY (space, kind, key, item)
    ) STRICT;
    CREATE INDEX callboard_due ON callboard (space, kind, due, key, item) WHERE due IS NOT NULL;";

/// A SQLite file in WAL mode, synced at every commit. One process has it at a time.
#[derive(Debug)]
pub struct Sqlite {
    path: PathBuf,
    reader: Arc<Channel>,
    writer: Arc<Channel>,
    /// A file of its own, since closing any handle to the database would undo SQLite's locks.
    claim: Mutex<Option<File>>,
}

impl Sqlite {
    /// Opens the file, or makes it.
    ///
    /// # Errors
    ///
    /// If it cannot be written or is no store, or if another process still has it after two seconds.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self> {
        // To SQLite, a relative `:memory:` or `file:x` would be no file's name.
        let path = std::path::absolute(&path).map_err(|error| unavailable(path.as_ref(), error))?;
        let opened = tokio::task::spawn_blocking(move || Self::open_now(path)).await;
        opened.map_err(|_| StoreError::closed())?
    }

    fn open_now(path: PathBuf) -> Result<Self> {
        let explain = |error| explain(&path, &error);
        let mut writer = Connection::open(&path).map_err(explain)?;
        if writer.is_readonly(rusqlite::MAIN_DB).map_err(explain)? {
            return Err(unavailable(&path, "the file is read-only"));
        }
        // Before anything is written, in the file or beside it.
        is_empty(&writer, &path)?;
        let claim = claim(&path)?;
        if is_empty(&writer, &path)? {
            let setup = writer.transaction().map_err(explain)?;
            setup.pragma_update(None, "application_id", APPLICATION_ID).map_err(explain)?;
            setup.execute_batch(SCHEMA).and_then(|()| setup.commit()).map_err(explain)?;
        }
        // `fullfsync` is for macOS, whose `fsync` leaves the data in the drive's cache.
        let settings =
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON";
        writer.execute_batch(settings).map_err(explain)?;
        let reader = Connection::open(&path).map_err(explain)?;
        let [reader, writer] = [reader, writer].map(Channel::new);
        Ok(Self { path, reader, writer, claim: Mutex::new(Some(claim)) })
    }

    async fn on<T: Send + 'static>(
        &self,
        channel: &Arc<Channel>,
        work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        channel
            .run(work)
            .await
            .ok_or_else(StoreError::closed)?
            .map_err(|it| explain(&self.path, &it))
    }
}

/// Refuses a database that is another program's.
fn is_empty(connection: &Connection, path: &Path) -> Result<bool> {
    let query =
        "SELECT application_id, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id";
    match connection.query_row(query, [], |row| <(i32, i64)>::try_from(row)) {
        Ok((APPLICATION_ID, _)) => Ok(false),
        Ok((0, 0)) => Ok(true),
        Ok(_) => {
            let message = format!("{} is another program's database, and no store", path.display());
            Err(StoreError::new(Unreadable, message))
        }
        Err(error) => Err(explain(path, &error)),
    }
}

fn claim(path: &Path) -> Result<File> {
    let mut name = path.canonicalize().map_err(|it| unavailable(path, it))?.into_os_string();
    name.push("-lock");
    let file = File::create(&name).map_err(|error| unavailable(name.as_ref(), error))?;
    // The last holder may be closing.
    for _ in 0..200 {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(10)),
            Err(TryLockError::Error(error)) => return Err(unavailable(name.as_ref(), error)),
        }
    }
    let message =
        format!("{} is open in another process, or elsewhere in this one", path.display());
    Err(StoreError::new(InUse, message))
}

fn unavailable(path: &Path, cause: impl fmt::Display) -> StoreError {
    StoreError::new(Unavailable, format_args!("cannot use {}: {cause}", path.display()))
}

fn explain(path: &Path, error: &rusqlite::Error) -> StoreError {
    let unreadable =
        |what| StoreError::new(Unreadable, format_args!("{} is {what}: {error}", path.display()));
    match error.sqlite_error_code() {
        Some(ErrorCode::NotADatabase) => unreadable("no store"),
        Some(ErrorCode::DatabaseCorrupt) => unreadable("damaged"),
        Some(ErrorCode::CannotOpen) => unavailable(
            path,
            "its folder is missing or read-only, or it is no file that can be opened",
        ),
        _ => unavailable(path, error),
    }
}

fn parts(address: &Address) -> (&str, &str, &str, &str) {
    (address.space, &address.kind, &address.key, &address.item)
}

const AT: &str = "FROM callboard WHERE (space, kind, key, item) = (?1, ?2, ?3, ?4)";

fn apply(connection: &Connection, batch: &[Transaction]) -> rusqlite::Result<Vec<bool>> {
    let mut version = connection.prepare_cached(&format!("SELECT version {AT}"))?;
    let mut delete = connection.prepare_cached(&format!("DELETE {AT}"))?;
    let mut put = connection.prepare_cached(
        "INSERT INTO callboard VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) \
         ON CONFLICT DO UPDATE SET version = ?5, due = ?6, value = ?7",
    )?;
    let apply = |transaction: &Transaction| {
        for (address, expected) in &transaction.expects {
            let found = version.query_row(parts(address), |row| row.get(0)).optional()?;
            if found.map(i64::cast_unsigned) != *expected {
                return Ok(false);
            }
        }
        for (address, row) in &transaction.writes {
            let at @ (space, kind, key, item) = parts(address);
            match row {
                Some(Row { version, due, value }) => put.execute((
                    space,
                    kind,
                    key,
                    item,
                    version.cast_signed(),
                    due.map(u64::cast_signed),
                    value,
                ))?,
                None => delete.execute(at)?,
            };
        }
        Ok(true)
    };
    batch.iter().map(apply).collect()
}

impl Backend for Sqlite {
    fn get<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, Result<Option<Row>>> {
        let address = address.clone();
        Box::pin(self.on(&self.reader, move |connection| {
            let mut query =
                connection.prepare_cached(&format!("SELECT version, due, value {AT}"))?;
            let found =
                query.query_row(parts(&address), |row| <(i64, Option<i64>, _)>::try_from(row));
            Ok(found.optional()?.map(|(version, due, value)| Row {
                version: version.cast_unsigned(),
                due: due.map(i64::cast_unsigned),
                value,
            }))
        }))
    }

    fn list<'a>(&'a self, from: &'a Address, limit: u32) -> BoxFuture<'a, Result<Vec<Address>>> {
        let from = from.clone();
        Box::pin(self.on(&self.reader, move |connection| {
            let mut query = connection.prepare_cached(
                "SELECT key, item FROM callboard WHERE space = ?1 AND kind = ?2 \
                 AND (key, item) >= (?3, ?4) ORDER BY key, item LIMIT ?5",
            )?;
            let (space, kind, key, item) = parts(&from);
            let read = |row: &rusqlite::Row<'_>| Ok(from.beside(row.get(0)?, row.get(1)?));
            query.query_map((space, kind, key, item, limit), read)?.collect()
        }))
    }

    fn list_due<'a>(
        &'a self,
        from: &'a (u64, Address),
        limit: u32,
    ) -> BoxFuture<'a, Result<Vec<(u64, Address)>>> {
        let (due, from) = from.clone();
        Box::pin(self.on(&self.reader, move |connection| {
            let mut query = connection.prepare_cached(
                "SELECT due, key, item FROM callboard WHERE space = ?1 AND kind = ?2 AND due IS NOT NULL \
                 AND (due, key, item) >= (?3, ?4, ?5) ORDER BY due, key, item LIMIT ?6",
            )?;
            let (space, kind, key, item) = parts(&from);
            let read = |row: &rusqlite::Row<'_>| {
                Ok((row.get::<_, i64>(0)?.cast_unsigned(), from.beside(row.get(1)?, row.get(2)?)))
            };
            query.query_map((space, kind, due.cast_signed(), key, item, limit), read)?.collect()
        }))
    }

    fn commit(&self, batch: Vec<Transaction>) -> BoxFuture<'_, Result<Vec<bool>>> {
        Box::pin(async move {
            let committed = self.on(&self.writer, move |connection| {
                let all = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
                let applied = apply(&all, &batch)?;
                Ok(all.commit().map(|()| applied))
            });
            committed.await?.map_err(|error| match error.sqlite_error_code() {
                // The log then lacks the end of the commit. After a failed sync it may have it.
                Some(ErrorCode::DiskFull) => unavailable(&self.path, error),
                _ => StoreError::new(Doubtful, unavailable(&self.path, error)),
            })
        })
    }

    fn is_exclusive(&self) -> bool {
        true
    }

    fn close(&self) {
        for channel in [&self.reader, &self.writer] {
            channel.close();
        }
        *lock(&self.claim) = None;
    }
}
