//! The store, over records that misbehave as NATS may.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;

use super::memory::{Network, Port};
use crate::io::{Attempt, Found, Records, Slot, Store, Written};
use crate::types::Result;
use crate::wire::GroupRecord;

/// Every other read finds nothing, and every other write takes effect and reports an error.
struct Unsound {
    port: Port,
    has_lied: AtomicBool,
    has_failed: AtomicBool,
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
    let port = Port::open(&Network::new(0), "a");
    let records = Unsound { port: port.clone(), has_lied: false.into(), has_failed: false.into() };
    let store = Store::new(Arc::new(records), Arc::new(port), Duration::from_secs(1));
    let (slot, record) = (Slot::group("g"), |hub| GroupRecord { hub });

    let first = store.insert(&slot, &record(1)).await.unwrap().unwrap();
    let second = store.swap(&slot, first, &record(2)).await.unwrap();
    assert_eq!(store.swap(&slot, first, &record(3)).await, None);
    assert_eq!(store.get::<GroupRecord>(&slot).await.unwrap().unwrap().value, record(2));
    assert_eq!(store.next::<GroupRecord>(&Slot::groups(), 0).await.unwrap().revision, second);
    store.delete(second).await;
    assert_eq!(store.swap(&slot, second, &record(4)).await, None);
}
