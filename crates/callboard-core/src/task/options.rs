//! Options for one task.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::TaskHandle;
use super::links::Links;
use super::spawn::{spawn_async, spawn_sync};
use super::values::Values;
use crate::types::Priority;
use crate::util::fits_a_timer;

#[cfg(feature = "wire")]
mod remote;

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
    name: Option<Arc<str>>,
    timeout: Option<Duration>,
    deadline: Option<Instant>,
    tokens: Vec<CancellationToken>,
    detached: bool,
    cancel_children: bool,
    cancel_on_drop: bool,
    priority: Option<Priority>,
    values: Values,
    /// An idempotency key, or else what a store attaches to a call of its own.
    store_terms: Option<Arc<dyn Any + Send + Sync>>,
    #[cfg(feature = "wire")]
    gate: Option<Arc<dyn super::remote::Gate>>,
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

    /// Dropping the task's handle before it gives its result cancels the task recursively.
    ///
    /// On a reference, this makes `tokio::time::timeout`, `select!` and `try_join_all` leave no call
    /// running. A call whose handle is dropped at once is then cancelled at once, but the calls of
    /// timers, watches and subscriptions are not.
    pub fn cancel_on_drop(self) -> Self {
        Self { cancel_on_drop: true, ..self }
    }

    /// The call's [`Priority`], in place of its method's. Its children do not inherit it, and a task
    /// that is no call waits in no queue.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority: Some(priority), ..self }
    }

    /// A value that the task and its descendants can [`get`](crate::context::get) by its type.
    pub fn context<T: Clone + Send + Sync + 'static>(self, value: T) -> Self {
        Self { values: Values::of(value).or(&self.values), ..self }
    }

    /// Makes a call to a stored actor safe to repeat. If a `&mut self` call with this key has been
    /// committed for the same actor, this one gives that one's reply and runs nothing.
    ///
    /// The key is any text of up to 1,024 bytes. A call to an actor that is in no store is refused.
    pub fn idempotency_key(self, key: impl Into<String>) -> Self {
        self.__store_terms(Arc::new(key.into()))
    }

    #[doc(hidden)]
    pub fn __store_terms(self, terms: Arc<dyn Any + Send + Sync>) -> Self {
        Self { store_terms: Some(terms), ..self }
    }

    /// [`spawn_task`](crate::spawn_task) with these options.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn spawn<T: Send + 'static>(
        &self,
        future: impl Future<Output = T> + Send + 'static,
    ) -> TaskHandle<T> {
        spawn_async(future, false, Some(self))
    }

    /// Like [`spawn`](Self::spawn), but an ordinary cancel never drops the future. It should watch
    /// [`cancelled`](crate::context::cancelled) and return; its value is then discarded.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn spawn_cooperative<T: Send + 'static>(
        &self,
        future: impl Future<Output = T> + Send + 'static,
    ) -> TaskHandle<T> {
        spawn_async(future, true, Some(self))
    }

    /// [`spawn_blocking`](crate::spawn_blocking) with these options.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn spawn_blocking<T: Send + 'static>(
        &self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> TaskHandle<T> {
        spawn_sync(f, Some(self))
    }

    #[inline]
    pub(crate) fn is_detached(&self) -> bool {
        self.detached
    }

    #[inline]
    pub(super) fn has_tokens(&self) -> bool {
        !self.tokens.is_empty()
    }

    #[inline]
    pub(crate) fn chosen_priority(&self) -> Option<Priority> {
        self.priority
    }

    #[inline]
    pub(crate) fn has_store_terms(&self) -> bool {
        self.store_terms.is_some()
    }

    pub(super) fn cancels_on_drop(&self) -> bool {
        self.cancel_on_drop
    }

    pub(super) fn values(&self) -> &Values {
        &self.values
    }

    pub(super) fn given_name(&self) -> Option<&str> {
        self.name.as_deref()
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
            cancel_on_drop: self.cancel_on_drop || earlier.cancel_on_drop,
            priority: self.priority.or(earlier.priority),
            values: self.values.or(&earlier.values),
            store_terms: self.store_terms.or_else(|| earlier.store_terms.clone()),
            #[cfg(feature = "wire")]
            gate: self.gate.or_else(|| earlier.gate.clone()),
        }
    }

    /// Writes them into a task that is being made. Returns whether it has inherited a deadline on
    /// another node.
    #[inline]
    pub(super) fn apply(&self, links: &mut Links) -> bool {
        let timeout = self.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        if let Some(deadline) = timeout.into_iter().chain(self.deadline).filter(fits_a_timer).min()
        {
            links.set_deadline(deadline);
        }
        if self.name.is_some()
            || self.has_tokens()
            || self.cancel_children
            || self.has_store_terms()
        {
            let extras = links.make_extras();
            (extras.name, extras.tokens) = (self.name.clone(), self.tokens.clone());
            extras.cancels_children_on_exit = self.cancel_children;
            extras.store_terms.clone_from(&self.store_terms);
        }
        #[cfg(feature = "wire")]
        if let Some(gate) = &self.gate {
            links.set_gate(gate.clone());
            if let retries @ 1.. = gate.earlier_retries() {
                links.make_extras().retries = retries;
            }
            return gate.inherited_deadline().is_some();
        }
        false
    }
}
