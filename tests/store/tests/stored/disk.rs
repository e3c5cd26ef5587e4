//! A backend in memory whose commits can be held up and made to fail.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use callboard::store::backend::{Address, Backend, BoxFuture, Memory, Row, Transaction};
use callboard::store::{Store, StoreError, StoreErrorKind};
use callboard_tests::Gate;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    Refused,
    /// It is not confirmed, though it is made.
    Kept,
    /// It is not confirmed, and is not made.
    Lost,
}

#[derive(Clone, Default)]
pub(crate) struct Disk {
    pub(crate) rows: Memory,
    plan: Arc<Mutex<Plan>>,
}

#[derive(Default)]
struct Plan {
    gate: Option<Gate>,
    faults: VecDeque<Option<Fault>>,
    syncs: usize,
    reads: usize,
}

impl Disk {
    pub(crate) async fn open(&self) -> Store {
        Store::new(self.clone()).await.unwrap()
    }

    /// Commits wait from now on, until the gate opens.
    pub(crate) fn hold(&self) -> Gate {
        *self.plan.lock().unwrap().gate.insert(Gate::new())
    }

    /// Says how the next commits go.
    pub(crate) fn fail(&self, faults: impl IntoIterator<Item = Option<Fault>>) {
        self.plan.lock().unwrap().faults = faults.into_iter().collect();
    }

    pub(crate) fn syncs(&self) -> usize {
        self.plan.lock().unwrap().syncs
    }

    pub(crate) fn reads(&self) -> usize {
        self.plan.lock().unwrap().reads
    }
}

impl Backend for Disk {
    fn get<'a>(&'a self, at: &'a Address) -> BoxFuture<'a, Result<Option<Row>, StoreError>> {
        self.plan.lock().unwrap().reads += 1;
        self.rows.get(at)
    }

    fn list<'a>(
        &'a self,
        from: &'a Address,
        limit: u32,
    ) -> BoxFuture<'a, Result<Vec<Address>, StoreError>> {
        self.rows.list(from, limit)
    }

    fn list_due<'a>(
        &'a self,
        from: &'a (u64, Address),
        limit: u32,
    ) -> BoxFuture<'a, Result<Vec<(u64, Address)>, StoreError>> {
        self.rows.list_due(from, limit)
    }

    fn commit(&self, batch: Vec<Transaction>) -> BoxFuture<'_, Result<Vec<bool>, StoreError>> {
        Box::pin(async move {
            let gate = self.plan.lock().unwrap().gate;
            if let Some(gate) = gate {
                gate.pass().await;
            }
            let fault = {
                let mut plan = self.plan.lock().unwrap();
                plan.syncs += 1;
                plan.faults.pop_front().flatten()
            };
            match fault {
                None => return self.rows.commit(batch).await,
                Some(Fault::Refused) => {
                    return Err(StoreError::new(StoreErrorKind::Unavailable, "the disk is full"));
                }
                Some(Fault::Kept) => drop(self.rows.commit(batch).await),
                Some(Fault::Lost) => {}
            }
            Err(StoreError::new(StoreErrorKind::Doubtful, "the connection broke"))
        })
    }

    fn now(&self) -> u64 {
        self.rows.now()
    }
}
