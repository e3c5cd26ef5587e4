//! The options that the cluster sets, and those that travel with a reference.

use std::sync::Arc;

use tokio::time::Instant;

use super::TaskOptions;
use crate::task::remote::{Gate, RefOptions};

impl TaskOptions {
    pub(crate) fn gated(gate: Arc<dyn Gate>) -> Self {
        Self { gate: Some(gate), ..Self::new() }
    }

    pub(in crate::task) fn gate(&self) -> Option<Arc<dyn Gate>> {
        self.gate.clone()
    }

    /// What travels of these, or `None` if they are the defaults.
    pub(crate) fn for_travel(&self) -> Result<Option<RefOptions>, &'static str> {
        let Self {
            name,
            timeout,
            deadline,
            tokens,
            detached,
            cancel_children,
            cancel_on_drop,
            priority,
            values,
            store_terms,
            gate: _,
        } = self;
        if !tokens.is_empty() {
            return Err("a reference that has a `cancel_on` token cannot leave its node: \
                        send one without, and cancel the call that carries it");
        }
        if !values.is_empty() {
            return Err("a reference that has request context cannot leave its node: \
                        send one without, and give the context to the call that carries it");
        }
        if store_terms.is_some() {
            return Err("a reference that has an idempotency key cannot leave its node");
        }
        let options = RefOptions {
            name: name.as_deref().map(str::to_owned),
            timeout: *timeout,
            deadline: deadline.map(|at| at.saturating_duration_since(Instant::now())),
            detached: *detached,
            sweeps: *cancel_children,
            cancel_on_drop: *cancel_on_drop,
            priority: *priority,
        };
        Ok(Some(options).filter(|options| *options != RefOptions::default()))
    }
}

impl From<RefOptions> for TaskOptions {
    fn from(options: RefOptions) -> Self {
        let RefOptions { name, timeout, deadline, detached, sweeps, cancel_on_drop, priority } =
            options;
        Self {
            name: name.map(Into::into),
            timeout,
            deadline: deadline.and_then(|left| Instant::now().checked_add(left)),
            detached,
            cancel_children: sweeps,
            cancel_on_drop,
            priority,
            ..Self::new()
        }
    }
}
