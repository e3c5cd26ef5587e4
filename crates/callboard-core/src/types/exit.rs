//! Why an actor ended.

use std::error::Error;
use std::fmt;
use std::sync::Arc;

use crate::util::{BoxError, Panic};

/// Why an actor, or one of its states, ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExitReason {
    /// It was told to stop, or its last reference was dropped.
    Stopped,
    /// It was killed.
    Killed,
    /// The system shut down, or the Tokio runtime was dropped.
    Shutdown,
    /// A call panicked, or a restart was requested.
    Crashed(Cause),
    /// Its factory or `on_start` hook failed or panicked.
    StartFailed(Cause),
    /// Its `on_stop` hook failed or panicked, or its destructor panicked.
    StopFailed(Cause),
}

impl ExitReason {
    /// What went wrong, if anything did.
    pub fn cause(&self) -> Option<&Cause> {
        match self {
            Self::Stopped | Self::Killed | Self::Shutdown => None,
            Self::Crashed(cause) | Self::StartFailed(cause) | Self::StopFailed(cause) => {
                Some(cause)
            }
        }
    }

    pub(crate) fn is_failure(&self) -> bool {
        self.cause().is_some()
    }
}

impl fmt::Display for ExitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stopped => f.write_str("stopped"),
            Self::Killed => f.write_str("killed"),
            Self::Shutdown => f.write_str("shut down"),
            Self::Crashed(cause) => write!(f, "crashed: {cause}"),
            Self::StartFailed(cause) => write!(f, "failed to start: {cause}"),
            Self::StopFailed(cause) => write!(f, "failed to stop: {cause}"),
        }
    }
}

/// The error or panic behind an [`ExitReason`]. A cause equals only its own clones.
#[derive(Clone, Debug)]
pub struct Cause(Arc<dyn Error + Send + Sync>);

impl Cause {
    pub(crate) fn new(error: BoxError) -> Self {
        Self(error.into())
    }

    /// The error that a hook or factory returned, if it is an `E`.
    pub fn downcast_ref<E: Error + 'static>(&self) -> Option<&E> {
        self.0.downcast_ref()
    }

    pub(crate) fn from_panic(panic: Panic) -> Self {
        Self(Arc::new(panic))
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Error for Cause {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source()
    }
}

impl PartialEq for Cause {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Cause {}
