//! The store, over records that misbehave as NATS may.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;

use super::memory::{Network, Port};
use crate::io::{Attempt, Found, Records, Slot, Store, Written};
use crate::types::{Result, lock};
use crate::wire::GroupRecord;

/// Every other read finds nothing, and every other write takes effect and reports an error.
struct Unsound {
    port: Port,
    has_lied: AtomicBool,
    has_failed: AtomicBool,
    writes: Mutex<Vec<(u64, Bytes)>>,
}

fn store() -> (Store, Arc<Unsound>) {
    let port = Port::open(&Network::new(0), "a");
    let (has_lied, has_failed, writes) = Default::default();
    let records = Arc::new(Unsound { port: port.clone(), has_lied, has_failed, writes });
    (Store::new(records.clone(), Arc::new(port), Duration::from_secs(1)), records)
}

impl Records for Unsound {
    fn open(&self) -> BoxFuture<'_, Result<()>> {
        Records::open(&self.port)
    }

    fn read<'a>(&'a self, slot: &'a Slot, after: Option<u64>) -> Attempt<'a, Option<Found>> {
        if self.has_lied.fetch_not(SeqCst) {
            self.port.read(slot, after)
        } else {
            Box::pin(async { Ok(None) })
        }
    }

    fn write<'a>(&'a self, slot: &'a Slot, expected: u64, payload: Bytes) -> Attempt<'a, Written> {
        lock(&self.writes).push((expected, payload.clone()));
        Box::pin(async move {
            let written = self.port.write(slot, expected, payload).await;
            if self.has_failed.fetch_not(SeqCst) { written } else { Err("lost".to_owned()) }
        })
    }

    fn delete(&self, revision: u64) -> Attempt<'_, ()> {
        self.port.delete(revision)
    }
}

#[tokio::test(start_paused = true)]
async fn neither_a_lost_answer_nor_a_wrong_no_message_loses_a_record() {
    let (store, _) = store();
    let (slot, record) = (Slot::group("g"), |hub| GroupRecord { hub });

    let first = store.insert(&slot, &record(1)).await.unwrap().unwrap();
    let second = store.swap(&slot, first, &record(2)).await.unwrap();
    assert_eq!(store.swap(&slot, first, &record(3)).await, None);
    assert_eq!(store.get::<GroupRecord>(&slot).await.unwrap().unwrap().value, record(2));
    assert_eq!(store.next::<GroupRecord>(&Slot::groups(), 0).await.unwrap().revision, second);
    store.delete(second).await;
    assert_eq!(store.swap(&slot, second, &record(4)).await, None);
}

#[tokio::test(start_paused = true)]
async fn a_late_copy_of_an_insert_does_not_bring_a_deleted_record_back() {
    let ((store, records), slot) = (store(), Slot::group("g"));
    let revision = store.insert(&slot, &GroupRecord { hub: 1 }).await.unwrap().unwrap();
    store.delete(revision).await;
    let copies = lock(&records.writes).clone();
    for (expected, payload) in copies {
        records.port.write(&slot, expected, payload).await.unwrap();
    }
    assert!(store.get::<GroupRecord>(&slot).await.unwrap().is_none());
    assert!(store.insert(&slot, &GroupRecord { hub: 2 }).await.unwrap().is_some());
    assert!(store.insert(&slot, &GroupRecord { hub: 3 }).await.unwrap().is_none());
}
