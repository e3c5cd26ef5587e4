//! The error that a rank sees.

use std::fmt;
use std::sync::Arc;

use crate::failure::{CollectiveErrorKind, Failure};

pub(crate) type Result<T> = std::result::Result<T, CollectiveError>;

/// Why an operation failed, and which ranks are at fault.
///
/// A group fails once. Every rank is told of that first failure, whatever goes wrong afterwards.
#[derive(Clone, thiserror::Error)]
#[error("{}", failure.message())]
pub struct CollectiveError {
    failure: Arc<Failure>,
    echo: bool,
}

impl CollectiveError {
    /// `failure` as `rank` sees it.
    pub(crate) fn new(failure: Arc<Failure>, rank: usize) -> Self {
        Self { echo: failure.origin() != Some(rank), failure }
    }

    /// The cause.
    pub fn kind(&self) -> CollectiveErrorKind {
        self.failure.kind()
    }

    /// The ranks at fault, in ascending order, as numbered in the group where it happened.
    pub fn ranks(&self) -> &[usize] {
        self.failure.ranks()
    }

    /// Whether this only passes on what happened at another rank.
    ///
    /// It is false for the one rank where the failure arose: the one that passed the bad argument,
    /// aborted, gave up waiting, or came second to a mismatch. A rank that left or panicked has
    /// its own outcome to tell why, so everyone else's error is an echo.
    ///
    /// To report a job's failure, prefer anything else to an echo. To learn whether this rank is
    /// at fault, look at [`ranks`](Self::ranks): one that gave up waiting is not.
    pub fn is_echo(&self) -> bool {
        self.echo
    }

    /// The reason that was given to [`abort`](crate::Communicator::abort), if that is the cause.
    pub fn reason(&self) -> Option<&str> {
        self.failure.reason()
    }
}

/// So that `?` works in a function that returns [`io::Result`](std::io::Result).
impl From<CollectiveError> for std::io::Error {
    fn from(error: CollectiveError) -> Self {
        match error.kind() {
            CollectiveErrorKind::TimedOut => Self::new(std::io::ErrorKind::TimedOut, error),
            _ => Self::other(error),
        }
    }
}

impl fmt::Debug for CollectiveError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CollectiveError")
            .field("kind", &self.kind())
            .field("message", &self.failure.message())
            .field("echo", &self.echo)
            .finish()
    }
}
