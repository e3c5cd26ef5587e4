//! What is kept in which row, and its limits. `docs/stored-format.md` is the contract for all of it.

use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::backend::{Address, Row};
use super::{Result, StoreError, StoreErrorKind};

pub(super) const FORMAT: u64 = 1;
pub(super) const SHARDS: usize = 64;

pub(super) const MAX_KIND: usize = 128;
pub(super) const MAX_KEY: usize = 1024;
pub(super) const MAX_NAME: usize = 255;
pub(super) const MAX_VALUE: usize = 16 << 20;
pub(super) const MAX_COMMIT: usize = 64 << 20;

pub(super) const META: &str = "meta";
pub(super) const SHARD: &str = "shard";
pub(super) const STATE: &str = "state";
pub(super) const REPLY: &str = "reply";
pub(super) const MAIL: &str = "mail";
pub(super) const TIMER: &str = "timer";
pub(super) const DEAD: &str = "dead";

/// How many bytes a letter's number has, at the end of its item.
pub(super) const NUMBER_LENGTH: usize = 24;

pub(super) fn address(space: &'static str, kind: &str, key: &str, item: &str) -> Address {
    Address { space, kind: kind.to_owned(), key: key.to_owned(), item: item.to_owned() }
}

pub(super) fn shard_of(key: &str) -> usize {
    usize::from(xxh3_64(key.as_bytes()).to_le_bytes()[0]) % SHARDS
}

/// What the items of one sender's letters begin with. No sender's is the start of another's.
pub(super) fn sender(kind: &str, key: &str) -> String {
    format!("{}:{kind}{}:{key}", kind.len(), key.len())
}

/// The type and the key in an `item` that begins with a [`sender`].
pub(super) fn sender_of(item: &str) -> Option<(&str, &str)> {
    fn split(text: &str) -> Option<(&str, &str)> {
        let (length, rest) = text.split_once(':')?;
        rest.split_at_checked(length.parse().ok()?)
    }

    let (kind, rest) = split(item)?;
    Some((kind, split(rest)?.0))
}

/// Sorts one sender's letters by their commit, and then by their place in it.
pub(super) fn number(version: u64, index: usize) -> String {
    format!("{version:016x}{index:08x}")
}

pub(super) fn check_length(what: &str, length: usize, most: usize) -> Result<()> {
    let message = || format!("{what} has {length} bytes, and may have {most}");
    if length <= most { Ok(()) } else { Err(StoreError::invalid(message())) }
}

pub(super) fn millis(duration: Duration) -> u64 {
    // Far enough to be never, and near enough to be added to.
    u64::try_from(duration.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX).min(1 << 60)
}

pub(super) fn encode(what: &str, value: &(impl Serialize + ?Sized)) -> Result<Vec<u8>> {
    checked(what, callboard_codec::to_bytes(value))
}

/// Like [`encode`], for a value that will be read as the same type.
pub(super) fn encode_readable<T: Serialize + DeserializeOwned>(
    what: &str,
    value: &T,
) -> Result<Vec<u8>> {
    checked(what, callboard_codec::to_readable_bytes(value))
}

fn checked(what: &str, written: Result<Vec<u8>, String>) -> Result<Vec<u8>> {
    let bytes =
        written.map_err(|why| StoreError::invalid(format!("{what} cannot be stored: {why}")))?;
    check_length(what, bytes.len(), MAX_VALUE).map(|()| bytes)
}

pub(super) fn decode<T: DeserializeOwned>(what: &str, bytes: &[u8]) -> Result<T> {
    callboard_codec::from_bytes(bytes).map_err(|why| unreadable(what, why))
}

pub(super) fn unreadable(what: &str, why: impl std::fmt::Display) -> StoreError {
    StoreError::new(StoreErrorKind::Unreadable, format_args!("{what} cannot be read: {why}"))
}

/// A row's value: a checksum, and then `record`.
pub(super) fn seal(record: &impl Serialize) -> Vec<u8> {
    let bytes =
        callboard_codec::to_bytes(record).expect("a record is plain data, and its parts are small");
    [&xxh3_64(&bytes).to_le_bytes(), &bytes[..]].concat()
}

pub(super) fn unseal<T: DeserializeOwned>(what: &str, row: &Row) -> Result<T> {
    match row.value.split_first_chunk() {
        Some((sum, bytes)) if u64::from_le_bytes(*sum) == xxh3_64(bytes) => decode(what, bytes),
        _ => Err(unreadable(what, "its record is damaged")),
    }
}

/// The version of the actor's type, and the state.
#[derive(Serialize, Deserialize)]
pub(super) struct SavedState(pub(super) u32, pub(super) Bytes);

/// The reply to a call that had an idempotency key.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedReply {
    pub(super) request: [u8; 16],
    pub(super) value: Bytes,
}

/// An outbox call.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Letter {
    pub(super) method: String,
    pub(super) arguments: Bytes,
    /// In milliseconds.
    pub(super) period: Option<u64>,
}

/// A letter that was given up on. Its own row is kept as it was, since that may be damaged.
#[derive(Serialize, Deserialize)]
pub(super) struct Buried {
    pub(super) is_timer: bool,
    pub(super) value: Bytes,
    pub(super) cause: String,
}
