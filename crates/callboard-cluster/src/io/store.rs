//! A table with compare-and-swap, which turns the doubtful tries of [`Records`] into definite answers.
//!
//! An operation tries until it has one. Callers bound that by their life.
//!
//! A try that was given up may still arrive, however late. That is harmless for a swap, since no
//! revision comes back, but a slot can be empty again. So a record that may soon be deleted never
//! goes into an empty slot. A *placeholder* does, which counts as no record, and which anyone may
//! swap for one.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use tokio::time::{sleep, timeout};

use super::{Attempt, Backend, Found, Records, Slot, Written};
use crate::types::{ClusterError, ClusterErrorKind, Result};
use crate::wire::{Stored, decode, encode};

/// The revision of a slot that is empty.
pub(crate) const EMPTY: u64 = 0;

const PAUSE: Duration = Duration::from_millis(50);
/// How often a slot must be found empty, with a pause between, before its writer believes that.
const DOUBTS: u32 = 3;

#[derive(Clone, Debug)]
pub(crate) struct Entry<T> {
    pub(crate) revision: u64,
    pub(crate) value: T,
}

pub(crate) struct Store {
    records: Arc<dyn Records>,
    backend: Arc<dyn Backend>,
    /// How long one try may take.
    patience: Duration,
    setbacks: AtomicU64,
}

impl Store {
    pub(crate) fn new(
        records: Arc<dyn Records>,
        backend: Arc<dyn Backend>,
        lease: Duration,
    ) -> Self {
        // Many tries fit in a lease, since one that went to a dead server is never answered.
        let patience = (lease / 10).max(Duration::from_millis(500));
        Self { records, backend, patience, setbacks: AtomicU64::new(0) }
    }

    /// How many tries have failed, or gone unanswered.
    pub(crate) fn setbacks(&self) -> u64 {
        self.setbacks.load(Relaxed)
    }

    pub(crate) async fn get<T: Stored>(&self, slot: &Slot) -> Result<Option<Entry<T>>> {
        let Some(found) = self.read(slot, None).await else { return Ok(None) };
        let value: Option<T> = decode(&found.payload)?;
        Ok(value.map(|value| Entry { revision: found.revision, value }))
    }

    /// Among the slots that match `pattern`, the entry with the first revision after `after`.
    /// Where there may be placeholders, `T` must be an `Option`.
    pub(crate) async fn next<T: Stored>(
        &self,
        pattern: &Slot,
        after: u64,
    ) -> Option<Entry<Result<T>>> {
        self.read(pattern, Some(after)).await.map(decoded)
    }

    /// As [`next`](Self::next), for a caller that asks again anyway, and so can bear a wrong `None`.
    pub(crate) async fn poll_next<T: Stored>(
        &self,
        pattern: &Slot,
        after: u64,
    ) -> Option<Entry<Result<T>>> {
        self.persist(|| self.records.read(pattern, Some(after))).await.map(decoded)
    }

    /// When the slot was last written, by the store's clock.
    pub(crate) async fn written_at(&self, slot: &Slot) -> Option<SystemTime> {
        Some(self.read(slot, None).await?.written_at)
    }

    /// Writes `value` if the slot has no record, and returns its revision.
    pub(crate) async fn insert<T: Stored>(&self, slot: &Slot, value: &T) -> Result<Option<u64>> {
        let Some(placeholder) = self.reserve::<T>(slot).await? else { return Ok(None) };
        self.fill(slot, placeholder, value).await
    }

    /// The first half of an insert. Returns the revision of a placeholder, unless there is a record.
    pub(crate) async fn reserve<T: Stored>(&self, slot: &Slot) -> Result<Option<u64>> {
        let payload = encode(self.backend.random(), &None::<T>);
        if let Some(revision) = self.write(slot, EMPTY, &payload).await.map_err(full)? {
            return Ok(Some(revision));
        }
        let is_placeholder = |it: &Found| matches!(decode::<Option<T>>(&it.payload), Ok(None));
        Ok(self.read(slot, None).await.filter(is_placeholder).map(|it| it.revision))
    }

    /// The second half. Returns the record's revision, unless the `placeholder` has gone.
    pub(crate) async fn fill(
        &self,
        slot: &Slot,
        placeholder: u64,
        value: &impl Stored,
    ) -> Result<Option<u64>> {
        let payload = encode(self.backend.random(), value);
        let why = match self.write(slot, placeholder, &payload).await {
            Ok(revision) => return Ok(revision),
            Err(why) => why,
        };
        // An earlier try can land until the placeholder has gone.
        loop {
            self.delete(placeholder).await;
            match self.read(slot, None).await {
                Some(found) if found.payload == payload => return Ok(Some(found.revision)),
                Some(found) if found.revision <= placeholder => sleep(PAUSE).await,
                _ => return Err(full(why)),
            }
        }
    }

    /// Writes `value` if the slot has the revision `expected`, and returns the new one. If the store
    /// is full, it waits for room.
    pub(crate) async fn swap(
        &self,
        slot: &Slot,
        expected: u64,
        value: &impl Stored,
    ) -> Option<u64> {
        let payload = encode(self.backend.random(), value);
        loop {
            match self.write(slot, expected, &payload).await {
                Ok(revision) => return revision,
                Err(error) => tracing::warn!(%error, "the cluster's store is full"),
            }
            self.setbacks.fetch_add(1, Relaxed);
            sleep(self.patience).await;
        }
    }

    /// It fails only if the store is full.
    async fn write(
        &self,
        slot: &Slot,
        expected: u64,
        payload: &Bytes,
    ) -> Result<Option<u64>, String> {
        let mut doubts = 0;
        loop {
            let full =
                match self.persist(|| self.records.write(slot, expected, payload.clone())).await {
                    Written::As(revision) => return Ok(Some(revision)),
                    Written::Conflict => None,
                    Written::Full(why) => Some(why),
                };
            // What is in the way may be an earlier try, whose answer was lost.
            match (self.read(slot, None).await, full) {
                (Some(found), _) if found.payload == payload => return Ok(Some(found.revision)),
                (Some(found), _) if found.revision > expected => return Ok(None),
                (_, Some(why)) => return Err(why),
                (None, None) if expected != EMPTY => doubts += 1,
                // A replica that is behind gave the answer, or the slot has been emptied again.
                _ => {}
            }
            if doubts == DOUBTS {
                return Ok(None);
            }
            sleep(PAUSE).await;
        }
    }

    /// Empties the slot that has this revision, if any still does.
    pub(crate) async fn delete(&self, revision: u64) {
        self.persist(|| self.records.delete(revision)).await;
    }

    /// Asks twice, since NATS 2.9 answers "no message" for any error in reading its files.
    async fn read(&self, slot: &Slot, after: Option<u64>) -> Option<Found> {
        let read = || self.persist(|| self.records.read(slot, after));
        match read().await {
            None => read().await,
            found => found,
        }
    }

    async fn persist<'a, T>(&self, attempt: impl Fn() -> Attempt<'a, T>) -> T {
        loop {
            match timeout(self.patience, attempt()).await {
                Ok(Ok(answer)) => return answer,
                Ok(Err(error)) => tracing::debug!(%error, "the cluster's store gave an error"),
                Err(_) => tracing::debug!("the cluster's store did not answer"),
            }
            self.setbacks.fetch_add(1, Relaxed);
            sleep(PAUSE).await;
        }
    }
}

#[expect(clippy::needless_pass_by_value, reason = "it is mapped over a result")]
fn full(why: String) -> ClusterError {
    let message = format!("the cluster's store is full ({why}): raise JetStream's limits");
    ClusterError::new(ClusterErrorKind::Unavailable, message)
}

#[expect(clippy::needless_pass_by_value, reason = "it is mapped over an option")]
fn decoded<T: Stored>(found: Found) -> Entry<Result<T>> {
    Entry { revision: found.revision, value: decode(&found.payload) }
}
