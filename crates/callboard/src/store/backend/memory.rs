//! A backend for tests.

use std::collections::{BTreeMap, BTreeSet};
use std::future::ready;
use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use super::{Address, Backend, BoxFuture, Row, Transaction};
use crate::store::{Result, lock};

/// Rows in memory, for tests. Clones are the same one, so a second [`Store`](crate::store::Store) on it
/// stands for a restart.
///
/// Its clock is Tokio's, so with time paused, delays and expiries take none.
#[derive(Clone, Debug, Default)]
pub struct Memory(Arc<Mutex<Table>>);

#[derive(Debug, Default)]
struct Table {
    rows: BTreeMap<Address, Row>,
    due: BTreeSet<(&'static str, String, u64, Address)>,
    /// When its clock was first read.
    origin: Option<Instant>,
}

impl Memory {
    /// An empty one.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Table {
    fn apply(&mut self, Transaction { expects, writes }: Transaction) -> bool {
        let version = |address| self.rows.get(address).map(|row| row.version);
        if expects.iter().any(|(address, expected)| version(address) != *expected) {
            return false;
        }
        for (address, row) in writes {
            if let Some(due) = self.rows.remove(&address).and_then(|earlier| earlier.due) {
                self.due.remove(&entry(due, &address));
            }
            self.due.extend(row.iter().filter_map(|row| Some(entry(row.due?, &address))));
            self.rows.extend(row.map(|row| (address, row)));
        }
        true
    }
}

fn entry(due: u64, address: &Address) -> (&'static str, String, u64, Address) {
    (address.space, address.kind.clone(), due, address.clone())
}

fn is_beside(one: &Address, other: &Address) -> bool {
    one.space == other.space && one.kind == other.kind
}

impl Backend for Memory {
    fn get<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, Result<Option<Row>>> {
        Box::pin(ready(Ok(lock(&self.0).rows.get(address).cloned())))
    }

    fn list<'a>(&'a self, from: &'a Address, limit: u32) -> BoxFuture<'a, Result<Vec<Address>>> {
        let table = lock(&self.0);
        let found = table.rows.range(from..).map(|it| it.0).take_while(|it| is_beside(it, from));
        Box::pin(ready(Ok(found.take(limit as usize).cloned().collect())))
    }

    fn list_due<'a>(
        &'a self,
        (due, from): &'a (u64, Address),
        limit: u32,
    ) -> BoxFuture<'a, Result<Vec<(u64, Address)>>> {
        let table = lock(&self.0);
        let found = table.due.range(entry(*due, from)..).take_while(|it| is_beside(&it.3, from));
        Box::pin(ready(Ok(found.take(limit as usize).map(|it| (it.2, it.3.clone())).collect())))
    }

    fn commit(&self, batch: Vec<Transaction>) -> BoxFuture<'_, Result<Vec<bool>>> {
        let mut table = lock(&self.0);
        Box::pin(ready(Ok(batch.into_iter().map(|it| table.apply(it)).collect())))
    }

    fn now(&self) -> u64 {
        let elapsed = lock(&self.0).origin.get_or_insert_with(Instant::now).elapsed();
        u64::try_from(elapsed.as_millis()).unwrap_or(u64::MAX)
    }
}
