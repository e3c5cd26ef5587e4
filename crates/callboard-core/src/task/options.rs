//! Options for one task.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::remote::Gate;
use super::tripwire::Tripwire;
use crate::util::fits_a_timer;

/// Options for a task, or through [`ActorRef::with`](crate::ActorRef::with), for actor calls.
///
/// ```
/// # use std::time::Duration;
/// # use callboard::{TaskErrorKind, TaskOptions};
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let options = TaskOptions::new().name("fetch").timeout(Duration::from_secs(1));
/// let error = options.spawn(std::future::pending::<()>()).await.unwrap_err();
/// assert_eq!(error.kind(), TaskErrorKind::DeadlineExceeded);
/// # }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TaskOptions {
    pub(super) name: Option<Arc<str>>,
    timeout: Option<Duration>,
    deadline: Option<Instant>,
    pub(super) tokens: Vec<CancellationToken>,
    pub(crate) detached: bool,
    pub(super) cancel_children: bool,
    pub(super) gate: Option<Arc<dyn Gate>>,
}

impl TaskOptions {
    /// No options.
    pub fn new() -> Self {
        Self::default()
    }

    /// The name that errors, spans and listings show.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into().into()), ..self }
    }

    /// A [`deadline`](Self::deadline) this long after the task is submitted. A timeout too long for
    /// the clock is none.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Cancels the task recursively if it has not ended by then, with the kind
    /// [`DeadlineExceeded`](crate::TaskErrorKind::DeadlineExceeded). Time in a queue counts. With a
    /// timeout as well, the earlier of the two applies.
    pub fn deadline(self, deadline: impl Into<Instant>) -> Self {
        Self { deadline: Some(deadline.into()), ..self }
    }

    /// Cancels the task recursively when `token` fires, for as long as any of its subtree lives.
    /// With several tokens, any one does.
    pub fn cancel_on(mut self, token: CancellationToken) -> Self {
        self.tokens.push(token);
        self
    }

    /// Gives the task no parent, so that it outlives a cancel of the task that submits it.
    pub fn detached(self) -> Self {
        Self { detached: true, ..self }
    }

    /// When the task ends, cancels whatever it has left running.
    pub fn cancel_children_on_exit(self) -> Self {
        Self { cancel_children: true, ..self }
    }

    pub(crate) fn gated(gate: Arc<dyn Gate>) -> Self {
        Self { gate: Some(gate), ..Self::new() }
    }

    /// These options, with what they leave unset taken from `earlier`.
    pub(crate) fn or(mut self, earlier: &Self) -> Self {
        self.tokens.extend_from_slice(&earlier.tokens);
        Self {
            name: self.name.or_else(|| earlier.name.clone()),
            timeout: self.timeout.or(earlier.timeout),
            deadline: self.deadline.or(earlier.deadline),
            tokens: self.tokens,
            detached: self.detached || earlier.detached,
            cancel_children: self.cancel_children || earlier.cancel_children,
            gate: self.gate.or_else(|| earlier.gate.clone()),
        }
    }

    pub(super) fn tripwire(&self) -> Tripwire {
        let timeout = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        let deadline = timeout.into_iter().chain(self.deadline).filter(fits_a_timer).min();
        Tripwire { deadline, tokens: self.tokens.clone(), runtime: None }
    }
}
