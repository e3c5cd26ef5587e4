//! The error that a rank sees.

use std::fmt;
use std::sync::Arc;

use crate::failure::Failure;

pub(crate) type Result<T> = std::result::Result<T, CollectiveError>;

/// Why an operation failed, and which ranks are at fault.
///
/// A group fails once. Every rank is told of that first failure, whatever goes wrong afterwards.
#[derive(Clone, thiserror::Error)]
#[error("{}", failure.message)]
pub struct CollectiveError {
    failure: Arc<Failure>,
    echo: bool,
}

/// The cause of a [`CollectiveError`]. Each says what [`CollectiveError::ranks`] holds for it.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[cfg_attr(feature = "wire", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum CollectiveErrorKind {
    /// The two ranks disagree on the operation, its root, its tag or its type.
    Mismatch,
    /// The ranks dropped their communicators, or their nodes died, and they were still needed.
    Left,
    /// The ranks panicked and were still needed.
    Panicked,
    /// The rank called [`abort`](crate::Communicator::abort), or called
    /// [`shrink`](crate::Communicator::shrink) on a group with nothing wrong.
    Aborted,
    /// The ranks were still awaited when a timeout passed.
    TimedOut,
    /// The rank passed a root or destination out of range, the wrong number of values, or a value
    /// that cannot be sent to another node.
    InvalidArgument,
    /// The next message, which the rank sent, is not of the type asked for. It is still queued.
    WrongType,
    /// The rank has too many unread messages to be sent another.
    InboxFull,
    /// The rank called [`shrink`](crate::Communicator::shrink) but has no place in the new group.
    Excluded,
    /// The rank, on another node, gave a value that has the right type's name but is not of that
    /// type as this node knows it. The value is dropped, and the group goes on.
    BadMessage,
    /// A group that spans nodes has lost its hub, and cannot shrink. The ranks are those that ran
    /// on the hub's node, or none if it is this rank that has been cut off.
    Disconnected,
}

impl CollectiveError {
    /// `failure` as `rank` sees it.
    pub(crate) fn new(failure: Arc<Failure>, rank: usize) -> Self {
        Self { echo: failure.origin != Some(rank), failure }
    }

    /// The cause.
    pub fn kind(&self) -> CollectiveErrorKind {
        self.failure.kind
    }

    /// The ranks at fault, in ascending order, as numbered in the group where it happened.
    pub fn ranks(&self) -> &[usize] {
        &self.failure.ranks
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
        self.failure.reason.as_deref()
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
            .field("message", &self.failure.message)
            .field("echo", &self.echo)
            .finish()
    }
}
