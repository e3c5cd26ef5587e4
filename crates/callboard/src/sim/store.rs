//! A store that outlasts the process, and whose troubles are drawn from the seed.

use std::time::Duration;

use tokio::task::yield_now;

use super::{durable, elapsed, fault};
use crate::store::backend::{Address, Backend, BoxFuture, Memory, Row, Transaction};
use crate::store::{Store, StoreError, StoreErrorKind};

const DELAY: Duration = Duration::from_millis(100);

/// Opens this run's store, which is in memory and [durable](durable()). Each call opens it anew, as a
/// process that has restarted would, or another node.
///
/// Each of these [faults](fault) has this `chance`: a read or a commit is slow, or fails, and a commit
/// is doubtful, having been made or not.
///
/// # Panics
///
/// Outside a simulation, or if `chance` is not at least 0 and under 1.
pub async fn store(chance: f64) -> Store {
    assert!(
        (0.0..1.0).contains(&chance),
        "a store's chance of a fault is from 0 to under 1, and not {chance}"
    );
    loop {
        let rows = durable("callboard::sim::store", Memory::new);
        if let Ok(store) = Store::new(Troubled { rows, chance }).await {
            return store;
        }
    }
}

struct Troubled {
    rows: Memory,
    chance: f64,
}

impl Troubled {
    /// Others run on the way to the disk and back, and the process may be lost there.
    async fn travel(&self) {
        if fault("the store is slow", self.chance) {
            tokio::time::sleep(DELAY).await;
        } else {
            yield_now().await;
        }
    }

    fn fail(&self, kind: StoreErrorKind, name: &str) -> Result<(), StoreError> {
        if fault(name, self.chance) { Err(StoreError::new(kind, name)) } else { Ok(()) }
    }

    fn read<'a, T: Send + 'a>(
        &'a self,
        read: impl FnOnce() -> BoxFuture<'a, Result<T, StoreError>> + Send + 'a,
    ) -> BoxFuture<'a, Result<T, StoreError>> {
        Box::pin(async move {
            self.fail(StoreErrorKind::Unavailable, "a read fails")?;
            let found = read().await;
            self.travel().await;
            found
        })
    }
}

impl Backend for Troubled {
    fn get<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, Result<Option<Row>, StoreError>> {
        self.read(|| self.rows.get(address))
    }

    fn list<'a>(
        &'a self,
        from: &'a Address,
        limit: u32,
    ) -> BoxFuture<'a, Result<Vec<Address>, StoreError>> {
        self.read(move || self.rows.list(from, limit))
    }

    fn list_due<'a>(
        &'a self,
        from: &'a (u64, Address),
        limit: u32,
    ) -> BoxFuture<'a, Result<Vec<(u64, Address)>, StoreError>> {
        self.read(move || self.rows.list_due(from, limit))
    }

    fn commit(&self, batch: Vec<Transaction>) -> BoxFuture<'_, Result<Vec<bool>, StoreError>> {
        Box::pin(async move {
            self.travel().await;
            self.fail(StoreErrorKind::Unavailable, "a commit fails")?;
            self.fail(StoreErrorKind::Doubtful, "a commit is doubtful, and was not made")?;
            let applied = self.rows.commit(batch).await;
            self.travel().await;
            self.fail(StoreErrorKind::Doubtful, "a commit is doubtful, and was made")?;
            applied
        })
    }

    /// Not Tokio's clock, which starts afresh with each runtime.
    fn now(&self) -> u64 {
        u64::try_from(elapsed().as_millis()).unwrap_or(u64::MAX)
    }
}
