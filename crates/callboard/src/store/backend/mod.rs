//! Where a [`Store`](super::Store) keeps its rows. Implement [`Backend`] to bring another database,
//! and run [`check`] on it.

mod conformance;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
mod sqlite;

use std::time::SystemTime;

pub use conformance::check;
pub use futures_util::future::BoxFuture;
pub use memory::Memory;
#[cfg(feature = "postgres")]
pub use postgres::Postgres;
pub use sqlite::Sqlite;

use super::StoreError;

/// An ordered table of rows, with transactions that name the versions that they have read.
///
/// A read sees every commit that has returned. Each method should end in bounded time, with an error if
/// need be.
pub trait Backend: Send + Sync + 'static {
    /// The row at `address`.
    fn get<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, Result<Option<Row>, StoreError>>;

    /// The first `limit` addresses from `from` on, in order, among those of its space and kind.
    fn list<'a>(
        &'a self,
        from: &'a Address,
        limit: u32,
    ) -> BoxFuture<'a, Result<Vec<Address>, StoreError>>;

    /// The first `limit` pairs of a row's [`due`](Row::due) and its address from `from` on, in order,
    /// among those of its space and kind.
    fn list_due<'a>(
        &'a self,
        from: &'a (u64, Address),
        limit: u32,
    ) -> BoxFuture<'a, Result<Vec<(u64, Address)>, StoreError>>;

    /// Tries each transaction in turn, and says which were applied, once all that is durable.
    ///
    /// An error means that none was, unless its kind is
    /// [`Doubtful`](super::StoreErrorKind::Doubtful). Even then, each is applied whole or not at all, and
    /// before any later read is answered.
    fn commit(&self, batch: Vec<Transaction>) -> BoxFuture<'_, Result<Vec<bool>, StoreError>>;

    /// Whether no other process can write to it while it is open, so that writes need no fence.
    fn is_exclusive(&self) -> bool {
        false
    }

    /// The time by which rows fall due, in milliseconds since 1970.
    fn now(&self) -> u64 {
        let elapsed = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX)
    }

    /// Lets go of files and connections. It may block, and may be repeated.
    fn close(&self) {}
}

/// Where a row is. Addresses are ordered by their fields in turn, and text by its bytes.
///
/// The fields are any text, NUL included, and have at most 2,600 bytes in all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address {
    /// What sort of row it is, such as `state` or `mail`.
    pub space: &'static str,
    /// An actor's type.
    pub kind: String,
    /// An actor's key.
    pub key: String,
    /// Tells apart one key's rows in a space.
    pub item: String,
}

impl Address {
    /// Another in the same space and kind.
    #[must_use]
    pub fn beside(&self, key: String, item: String) -> Self {
        Self { space: self.space, kind: self.kind.clone(), key, item }
    }

    /// The least that is greater.
    pub(super) fn successor(&self) -> Self {
        self.beside(self.key.clone(), format!("{}\0", self.item))
    }
}

/// What is kept at an [`Address`]. Its numbers are below 2<sup>63</sup>.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// What a transaction can expect.
    pub version: u64,
    /// When it needs attention, if ever.
    pub due: Option<u64>,
    /// Its bytes.
    pub value: Vec<u8>,
}

/// Writes that are made together, or not at all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Transaction {
    /// It is applied only if each of these has the given version, or for `None`, has no row.
    pub expects: Vec<(Address, Option<u64>)>,
    /// The rows to put, or for `None`, to delete, in order.
    pub writes: Vec<(Address, Option<Row>)>,
}
