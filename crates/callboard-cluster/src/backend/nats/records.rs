//! Records in a JetStream stream that keeps one message for each subject.
//!
//! A revision is a sequence number of the stream. The stream is used directly because only then can
//! it be read in that order without a consumer, which is blind for seconds after the server restarts.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use async_nats::Client;
use async_nats::jetstream::context::{
    CreateStreamError, CreateStreamErrorKind, PublishError, PublishErrorKind,
};
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{
    Config, DeleteMessageErrorKind, RawMessageErrorKind, StorageType, Stream,
};
use async_nats::jetstream::{self, Context, ErrorCode};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde::Deserialize;

use crate::io::{Attempt, Found, Records, Slot, Written};
use crate::types::{ClusterError, ClusterErrorKind, Result};

pub(super) struct JetStream {
    client: Client,
    /// Without a timeout of its own to speak of, since its callers have theirs.
    context: Context,
    stream: Stream<()>,
    name: String,
    prefix: String,
    replicas: Option<usize>,
}

impl JetStream {
    pub(super) async fn new(client: Client, cluster: &str, replicas: Option<usize>) -> Self {
        let (name, prefix) = (format!("callboard_{cluster}"), format!("callboard.{cluster}.store"));
        let mut context = jetstream::new(client.clone());
        context.set_timeout(Duration::from_mins(1));
        let stream = context.get_stream_no_info(&name).await.expect("only its name is checked");
        Self { client, context, stream, name, prefix, replicas }
    }

    fn subject(&self, slot: &Slot) -> String {
        format!("{}.{}", self.prefix, slot.as_str())
    }

    /// Returns how many replicas the stream has.
    async fn get_or_create(&self, replicas: usize) -> Result<usize, CreateStreamError> {
        const RACES: [ErrorCode; 2] =
            [ErrorCode::STREAM_NAME_EXIST, ErrorCode::STREAM_SUBJECT_OVERLAP];
        let config = Config {
            name: self.name.clone(),
            subjects: vec![format!("{}.>", self.prefix)],
            max_messages_per_subject: 1,
            // In memory, revisions would count from 1 again after the server restarts.
            storage: StorageType::File,
            num_replicas: replicas,
            ..Config::default()
        };
        let context = jetstream::new(self.client.clone());
        let stream = match context.get_or_create_stream(config.clone()).await {
            // Another node has just made it: with other settings, or at the same moment.
            Err(error) if code_of(&error).is_some_and(|code| RACES.contains(&code)) => {
                context.get_or_create_stream(config).await
            }
            stream => stream,
        };
        Ok(stream?.cached_info().config.num_replicas)
    }

    async fn ensure_stream(&self) -> Result<()> {
        let server = self.client.server_info();
        let (is_one_of_several, version) = (server.cluster.is_some(), server.version);
        let wanted = self.replicas.unwrap_or(if is_one_of_several { 3 } else { 1 });
        let is_safe = |replicas| replicas == 1 || is_2_11_or_later(&version);
        let found = if is_safe(wanted) {
            match self.get_or_create(wanted).await {
                // A lone server may have a cluster's name all the same.
                Err(error)
                    if self.replicas.is_none()
                        && code_of(&error) == Some(ErrorCode::STREAM_REPLICAS_NOT_SUPPORTED) =>
                {
                    return self.get_or_create(1).await.map(drop).map_err(explain);
                }
                found => found.map_err(explain)?,
            }
        } else {
            let stream = jetstream::new(self.client.clone()).get_stream(&self.name).await;
            stream.map_or(wanted, |stream| stream.cached_info().config.num_replicas)
        };
        if !is_safe(found) {
            let message = format!(
                "nats-server {version} cannot keep the cluster's records on {found} servers, since \
                 racing writes may all succeed there: upgrade the servers to 2.11 or later, or for \
                 a new cluster that need not survive the loss of one, set `NodeOptions::replicas(1)`"
            );
            return Err(ClusterError::new(ClusterErrorKind::Unsupported, message));
        }
        if !is_2_11_or_later(&version) && self.account().await?.has_limit() {
            let message = format!(
                "nats-server {version} cannot keep the cluster's records in an account with a \
                 storage limit, since a write that it refuses for that deletes the record: \
                 upgrade the server to 2.11 or later, or limit the server in place of the account"
            );
            return Err(ClusterError::new(ClusterErrorKind::Unsupported, message));
        }
        if found < wanted {
            tracing::warn!(
                "the cluster's stream was made with {found} of the {wanted} replicas that are \
                 wanted: raise that with `nats stream edit {} --replicas {wanted}`",
                self.name
            );
        }
        Ok(())
    }

    /// The client's own type for this has fields that older servers lack.
    async fn account(&self) -> Result<Account> {
        jetstream::new(self.client.clone()).request("INFO", b"").await.map_err(|error| {
            let message = format!("cannot read the account's limits from JetStream ({error})");
            ClusterError::new(ClusterErrorKind::Unavailable, message).caused_by(error)
        })
    }
}

#[derive(Deserialize)]
struct Account {
    limits: Limits,
    #[serde(default)]
    tiers: BTreeMap<String, Self>,
}

#[derive(Deserialize)]
struct Limits {
    max_storage: i64,
}

impl Account {
    fn has_limit(&self) -> bool {
        self.limits.max_storage > 0 || self.tiers.values().any(Self::has_limit)
    }
}

/// Whether the server keeps a swap atomic among replicas, and checks an account's limit before it
/// replaces a message.
fn is_2_11_or_later(version: &str) -> bool {
    let mut numbers = version.split(['.', '-']).map(|number| number.parse::<u32>().ok());
    (numbers.next().flatten(), numbers.next().flatten()) >= (Some(2), Some(11))
}

impl Records for JetStream {
    fn open(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.ensure_stream())
    }

    fn read<'a>(&'a self, slot: &'a Slot, after: Option<u64>) -> Attempt<'a, Option<Found>> {
        Box::pin(async move {
            let (request, subject) = (self.stream.raw_message_builder(), self.subject(slot));
            let request = match after {
                Some(revision) => request.sequence(revision + 1).next_by_subject(subject),
                None => request.last_by_subject(subject),
            };
            match request.send().await {
                Ok(it) => {
                    let written_at = it.time.into();
                    Ok(Some(Found { revision: it.sequence, payload: it.payload, written_at }))
                }
                Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
                Err(error) => Err(error.to_string()),
            }
        })
    }

    fn write<'a>(&'a self, slot: &'a Slot, expected: u64, payload: Bytes) -> Attempt<'a, Written> {
        let message =
            PublishMessage::build().payload(payload).expected_last_subject_sequence(expected);
        Box::pin(async move {
            match async { self.context.send_publish(self.subject(slot), message).await?.await }
                .await
            {
                Ok(ack) => Ok(Written::As(ack.sequence)),
                Err(error) if is_full(&error) => Ok(Written::Full(error.to_string())),
                Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => {
                    Ok(Written::Conflict)
                }
                Err(error) => Err(error.to_string()),
            }
        })
    }

    fn delete(&self, revision: u64) -> Attempt<'_, ()> {
        let is_gone = |code| {
            [ErrorCode::SEQUENCE_NOT_FOUND, ErrorCode::STREAM_MESSAGE_DELETE_FAILED].contains(&code)
        };
        Box::pin(async move {
            let Err(error) = self.stream.delete_message(revision).await else { return Ok(()) };
            match error.kind() {
                DeleteMessageErrorKind::JetStream(why) if is_gone(why.error_code()) => Ok(()),
                _ => Err(error.to_string()),
            }
        })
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

fn code_of(error: &CreateStreamError) -> Option<ErrorCode> {
    match error.kind() {
        CreateStreamErrorKind::JetStream(why) => Some(why.error_code()),
        _ => None,
    }
}

fn explain(error: CreateStreamError) -> ClusterError {
    let (kind, advice) = match (error.kind(), code_of(&error)) {
        (CreateStreamErrorKind::JetStreamUnavailable, _)
        | (
            _,
            Some(ErrorCode::JETSTREAM_NOT_ENABLED | ErrorCode::JETSTREAM_NOT_ENABLED_FOR_ACCOUNT),
        ) => (
            ClusterErrorKind::NoJetStream,
            "start the server with `--jetstream`, and enable JetStream for this account",
        ),
        (CreateStreamErrorKind::TimedOut, _) | (_, Some(ErrorCode::CLUSTER_NOT_AVAILABLE)) => (
            ClusterErrorKind::Unavailable,
            "check that JetStream is on, that most of its servers are up, \
             and that this user may publish to `$JS.API.>`",
        ),
        _ => (
            ClusterErrorKind::NoJetStream,
            "check the account's limits, and that `NodeOptions::replicas`, which is 3 for several \
             servers unless it is set, is at most the number of those that are up",
        ),
    };
    let message = format!("cannot open the cluster's stream in JetStream ({error}): {advice}");
    ClusterError::new(kind, message).caused_by(error)
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_are_compared_as_numbers() {
        let versions = ["2.9.10", "2.10.27", "", "2.11.0-RC.1", "2.15.1", "3.0.0"];
        let expected = [false, false, false, true, true, true];
        assert_eq!(versions.map(super::is_2_11_or_later), expected);
    }
}
