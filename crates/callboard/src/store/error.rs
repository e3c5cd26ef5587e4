//! Why a store refused or failed.

use std::fmt;
use std::sync::Arc;

/// The kinds of [`StoreError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum StoreErrorKind {
    /// The disk or the database failed. Nothing was written.
    Unavailable,
    /// A write was not confirmed, and may have been made.
    Doubtful,
    /// Another process has the file.
    InUse,
    /// The file is no store, or a record or a state cannot be read. It is left as it is.
    Unreadable,
    /// A key or a value is too large or cannot be written, or an option is wrong.
    Invalid,
    /// An idempotency key was repeated with another method or other arguments.
    KeyReused,
    /// Another owner has the actor's key, or has written to it.
    Superseded,
    /// The store has been closed.
    Closed,
}

/// Why a store refused or failed. [`behind`](Self::behind) finds it in a stored call's error.
#[derive(Clone, Debug)]
pub struct StoreError {
    kind: StoreErrorKind,
    message: Arc<str>,
}

impl StoreError {
    /// An error for a [`Backend`](super::backend::Backend) to give.
    pub fn new(kind: StoreErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string().into() }
    }

    /// The store's error that led to `error`, such as a call's [`TaskError`](crate::TaskError),
    /// whether the commit failed or the actor could not be loaded.
    pub fn behind<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a Self> {
        std::iter::successors(Some(error), |it| it.source()).find_map(|it| {
            it.downcast_ref::<crate::Cause>().map_or(it.downcast_ref(), |it| it.downcast_ref())
        })
    }

    /// What kind of thing happened.
    pub fn kind(&self) -> StoreErrorKind {
        self.kind
    }

    pub(super) fn invalid(message: impl fmt::Display) -> Self {
        Self::new(StoreErrorKind::Invalid, message)
    }

    pub(super) fn closed() -> Self {
        Self::new(StoreErrorKind::Closed, "the store has been closed")
    }
}

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for StoreError {}
