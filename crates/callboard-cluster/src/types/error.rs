//! Why a node could not do what it was asked.

use std::error::Error;
use std::sync::Arc;

use callboard_core::SpawnError;

pub(crate) type Result<T, E = ClusterError> = std::result::Result<T, E>;

/// Why a node could not join its cluster, or spawn or find an actor there.
///
/// Calls between nodes fail with a [`TaskError`](callboard_core::TaskError), like any others.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ClusterError {
    kind: ClusterErrorKind,
    message: String,
    source: Option<Arc<dyn Error + Send + Sync>>,
}

/// The kinds of [`ClusterError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ClusterErrorKind {
    /// An option or a name is not allowed, or an argument cannot be written or is too large.
    InvalidArgument,
    /// No NATS server could be reached, or TLS with it failed.
    Connect,
    /// The server has no JetStream for this account, or would not make the cluster's stream.
    NoJetStream,
    /// The server did not accept the credentials.
    Unauthorized,
    /// Another node, or another actor, has the name.
    NameTaken,
    /// No live node or actor has the name.
    NotFound,
    /// The actor with that name has another type, the node does not build that type, or two types
    /// have one name.
    WrongType,
    /// What another node sent or stored cannot be read. It may run another version.
    BadMessage,
    /// This node is cut off from the cluster, or the one that it asked has died.
    Unavailable,
    /// This node is leaving the cluster, or has left.
    Shutdown,
    /// The server is too old to replicate safely, or a live node runs a release with another format.
    Unsupported,
}

impl ClusterError {
    pub(crate) fn new(kind: ClusterErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), source: None }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ClusterErrorKind::InvalidArgument, message)
    }

    pub(crate) fn caused_by(self, source: impl Error + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(source)), ..self }
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ClusterErrorKind {
        self.kind
    }
}

impl From<SpawnError> for ClusterError {
    fn from(error: SpawnError) -> Self {
        let kind = match error {
            SpawnError::NameTaken { .. } => ClusterErrorKind::NameTaken,
            SpawnError::WrongType { .. } => ClusterErrorKind::WrongType,
            SpawnError::Shutdown => ClusterErrorKind::Shutdown,
            _ => ClusterErrorKind::InvalidArgument,
        };
        Self::new(kind, error.to_string())
    }
}

/// So that `?` works in a function that returns [`io::Result`](std::io::Result).
impl From<ClusterError> for std::io::Error {
    fn from(error: ClusterError) -> Self {
        Self::other(error)
    }
}
