//! A table with compare-and-swap, in a JetStream stream that keeps one message for each subject.
//!
//! A revision is a sequence number of the stream, so revisions rise across all slots. The stream is
//! used directly because only then can it be read in that order without a consumer, which is blind
//! for seconds after the server restarts.
//!
//! An operation tries until it has a definite answer. Callers bound that by their lease.

use std::error::Error;
use std::fmt::Display;
use std::time::{Duration, SystemTime};

use async_nats::jetstream::context::{PublishError, PublishErrorKind};
use async_nats::jetstream::message::{PublishMessage, StreamMessage};
use async_nats::jetstream::stream::{DeleteMessageErrorKind, RawMessageErrorKind, Stream};
use async_nats::jetstream::{self, Context, ErrorCode};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{sleep, timeout};

use crate::FORMAT;
use crate::error::{ClusterError, ClusterErrorKind, Result};
use crate::shared::random;
use crate::subjects::{Slot, Subjects};

/// The revision of a slot that is empty.
pub(crate) const EMPTY: u64 = 0;

const PAUSE: Duration = Duration::from_millis(50);

#[derive(Clone, Debug)]
pub(crate) struct Entry<T> {
    pub(crate) revision: u64,
    pub(crate) value: T,
}

#[derive(Clone, Debug)]
pub(crate) struct Store {
    context: Context,
    stream: Stream<()>,
    subjects: Subjects,
    /// How long one try may take.
    patience: Duration,
}

impl Store {
    pub(crate) async fn new(
        client: async_nats::Client,
        subjects: Subjects,
        lease: Duration,
    ) -> Self {
        // Many tries fit in a lease, since one that went to a dead server is never answered.
        let patience = (lease / 10).max(Duration::from_millis(500));
        let mut context = jetstream::new(client);
        context.set_timeout(patience);
        let stream = context.get_stream_no_info(subjects.stream()).await;
        Self { stream: stream.expect("only its name is checked"), context, subjects, patience }
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, slot: &Slot) -> Result<Option<Entry<T>>> {
        let Some(message) = self.read(slot, None).await else { return Ok(None) };
        Ok(Some(Entry { revision: message.sequence, value: decode(&message.payload)? }))
    }

    /// Among the slots that match `pattern`, the entry with the first revision after `after`.
    pub(crate) async fn next<T: DeserializeOwned>(
        &self,
        pattern: &Slot,
        after: u64,
    ) -> Option<Entry<Result<T>>> {
        let message = self.read(pattern, Some(after)).await?;
        Some(Entry { revision: message.sequence, value: decode(&message.payload) })
    }

    /// When the slot was last written, by the server's clock.
    pub(crate) async fn written_at(&self, slot: &Slot) -> Option<SystemTime> {
        Some(self.read(slot, None).await?.time.into())
    }

    /// Writes `value` if the slot is empty, and returns its revision.
    pub(crate) async fn insert(&self, slot: &Slot, value: &impl Serialize) -> Result<Option<u64>> {
        self.write(slot, EMPTY, &encode(random(), value)).await.map_err(|why| {
            let message = format!("the cluster's store is full ({why}): raise JetStream's limits");
            ClusterError::new(ClusterErrorKind::Unavailable, message)
        })
    }

    /// Writes `value` if the slot has the revision `expected`, and returns the new one. If the store
    /// is full, it waits for room.
    pub(crate) async fn swap(
        &self,
        slot: &Slot,
        expected: u64,
        value: &impl Serialize,
    ) -> Option<u64> {
        let payload = encode(random(), value);
        loop {
            match self.write(slot, expected, &payload).await {
                Ok(revision) => return revision,
                Err(error) => tracing::warn!(%error, "the cluster's store is full"),
            }
            sleep(self.patience).await;
        }
    }

    /// It fails only if the store is full.
    async fn write(
        &self,
        slot: &Slot,
        expected: u64,
        payload: &Bytes,
    ) -> Result<Option<u64>, PublishError> {
        let subject = self.subjects.stored(slot);
        let write = || async {
            let message = PublishMessage::build()
                .payload(payload.clone())
                .expected_last_subject_sequence(expected);
            match async { self.context.send_publish(subject.clone(), message).await?.await }.await {
                Ok(ack) => Ok(Ok(ack.sequence)),
                Err(error) if is_full(&error) => Ok(Err(Some(error))),
                Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => Ok(Err(None)),
                Err(error) => Err(error),
            }
        };
        loop {
            let full = match self.persist(write).await {
                Ok(revision) => return Ok(Some(revision)),
                Err(full) => full,
            };
            // What is in the way may be an earlier try, whose answer was lost.
            match (self.read(slot, None).await, full) {
                (Some(found), _) if found.payload == payload => return Ok(Some(found.sequence)),
                (Some(found), _) if found.sequence > expected => return Ok(None),
                (None, _) if expected != EMPTY => return Ok(None),
                (_, Some(error)) => return Err(error),
                // A replica that is behind gave the answer, or the slot has been emptied again.
                _ => sleep(PAUSE).await,
            }
        }
    }

    /// Empties the slot that has this revision, if any still does.
    pub(crate) async fn delete(&self, revision: u64) {
        let is_gone = |code| {
            [ErrorCode::SEQUENCE_NOT_FOUND, ErrorCode::STREAM_MESSAGE_DELETE_FAILED].contains(&code)
        };
        let delete = || async {
            let Err(error) = self.stream.delete_message(revision).await else { return Ok(()) };
            match error.kind() {
                DeleteMessageErrorKind::JetStream(why) if is_gone(why.error_code()) => Ok(()),
                _ => Err(error),
            }
        };
        self.persist(delete).await;
    }

    async fn read(&self, slot: &Slot, after: Option<u64>) -> Option<StreamMessage> {
        let read = || async {
            let (request, subject) =
                (self.stream.raw_message_builder(), self.subjects.stored(slot));
            let request = match after {
                Some(revision) => request.sequence(revision + 1).next_by_subject(subject),
                None => request.last_by_subject(subject),
            };
            match request.send().await {
                Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
                other => other.map(Some),
            }
        };
        self.persist(read).await
    }

    async fn persist<T, E: Display, F>(&self, attempt: impl Fn() -> F) -> T
    where
        F: Future<Output = Result<T, E>>,
    {
        loop {
            // The client's own timeout does not cover the wait for room in its queue.
            match timeout(self.patience, attempt()).await {
                Ok(Ok(answer)) => return answer,
                Ok(Err(error)) => tracing::debug!(%error, "the cluster's store gave an error"),
                Err(_) => tracing::debug!("the cluster's store did not answer"),
            }
            sleep(PAUSE).await;
        }
    }
}

fn is_full(error: &PublishError) -> bool {
    const LIMITS: [ErrorCode; 4] = [
        ErrorCode::ACCOUNT_RESOURCES_EXCEEDED,
        ErrorCode::INSUFFICIENT_RESOURCES,
        ErrorCode::STORAGE_RESOURCES_EXCEEDED,
        ErrorCode::STREAM_MESSAGE_EXCEEDS_MAXIMUM,
    ];
    let answer = error.source().and_then(|source| source.downcast_ref::<jetstream::Error>());
    answer.is_some_and(|answer| LIMITS.contains(&answer.error_code()))
}

/// The `nonce` lets a writer tell its own write from another's of the same value.
pub(crate) fn encode(nonce: u64, value: &impl Serialize) -> Bytes {
    let record = (FORMAT, nonce.to_be_bytes(), value);
    postcard::to_stdvec(&record).expect("a record has a fixed shape").into()
}

pub(crate) fn decode<T: DeserializeOwned>(payload: &[u8]) -> Result<T> {
    let why = match payload {
        [FORMAT, rest @ ..] => match postcard::from_bytes::<([u8; 8], T)>(rest) {
            Ok((_nonce, value)) => return Ok(value),
            Err(error) => format!("it is malformed ({error})"),
        },
        [format, ..] => format!("it has format {format}, and this node knows format {FORMAT}"),
        [] => "it is empty".to_owned(),
    };
    let message = format!("a record in the cluster's store cannot be read: {why}");
    Err(ClusterError::new(ClusterErrorKind::BadMessage, message))
}
