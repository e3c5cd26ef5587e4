//! Why a supervisor could not keep its children running.

use std::error::Error;
use std::fmt;

use super::child::Child;
use super::link::Link;
use crate::actor::Limit;
use crate::types::ExitReason;

/// Why a [`Supervisor`](super::Supervisor) did not start, or gave up later. Its text names the
/// child at fault, and what happened to it.
#[derive(Clone, Debug)]
pub struct SupervisorError {
    message: String,
    reason: ExitReason,
}

impl SupervisorError {
    /// What happened to the child. That of a nested supervisor is
    /// [`Crashed`](ExitReason::Crashed), with another `SupervisorError` as its cause.
    pub fn exit_reason(&self) -> &ExitReason {
        &self.reason
    }

    pub(super) fn gave_up(link: &Link, limit: Limit, child: &Child, reason: ExitReason) -> Self {
        let Limit { restarts, period } = limit;
        let message =
            format!("{link} gave up at its restart limit of {restarts} in {period:?}: {child}");
        Self { message, reason }
    }

    pub(super) fn lost(link: &Link, child: &Child, reason: ExitReason) -> Self {
        Self { message: format!("{link} lost a permanent child for good: {child}"), reason }
    }

    /// The error of a start that ended with the supervisor's end.
    pub(super) fn from_exit(link: &Link, reason: ExitReason) -> Self {
        let own = reason.cause().and_then(|cause| cause.downcast_ref().cloned());
        own.unwrap_or_else(|| Self { message: format!("{link} did not start: the system"), reason })
    }
}

impl fmt::Display for SupervisorError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let was = if self.reason.is_failure() { "" } else { "was " };
        write!(f, "{} {was}{}", self.message, self.reason)
    }
}

impl Error for SupervisorError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.reason.cause().map(|cause| cause as _)
    }
}
