//! The request context and the trace context that travel with a call.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use callboard_core::__private::remote::{Away, contain};
use callboard_core::TaskOptions;
use tracing::Span;

use super::Portable;
use crate::codec;
use crate::wire::Baggage;

/// It goes into a frame's header.
const MAX_BAGGAGE: usize = 64 << 10;

type Headers = HashMap<String, String>;
type Inject = dyn Fn(&Span) -> Headers + Send + Sync;
type Extract = dyn Fn(&Headers) -> Span + Send + Sync;

/// What a node has been told to carry.
#[derive(Clone, Default)]
pub(crate) struct Propagation {
    values: BTreeMap<String, Carried>,
    traces: Option<(Arc<Inject>, Arc<Extract>)>,
}

/// One type of request context.
#[derive(Clone, Copy)]
struct Carried {
    write: fn(&Away) -> Result<Option<Vec<u8>>, String>,
    read: fn(TaskOptions, &[u8]) -> Result<TaskOptions, String>,
}

impl Propagation {
    /// Returns false if the name is in use.
    pub(crate) fn carry<T: Portable + Clone + Sync>(&mut self, name: String) -> bool {
        let carried = Carried {
            write: |call| call.with_context(codec::to_readable_bytes::<T>).transpose(),
            read: |options, bytes| Ok(options.context(codec::from_bytes::<T>(bytes)?)),
        };
        self.values.insert(name, carried).is_none()
    }

    pub(crate) fn trace(&mut self, inject: Arc<Inject>, extract: Arc<Extract>) {
        self.traces = Some((inject, extract));
    }

    pub(super) fn pack(&self, call: &Away) -> Result<Option<Box<Baggage>>, String> {
        if self.values.is_empty() && self.traces.is_none() {
            return Ok(None);
        }
        let mut baggage = Baggage::default();
        for (name, carried) in &self.values {
            let value = (carried.write)(call).map_err(|why| format!("{name:?}: {why}"))?;
            baggage.values.extend(value.map(|value| (name.clone(), value.into())));
        }
        if let Some((inject, _)) = &self.traces
            && let Some(span) = call.span()
        {
            baggage.trace.extend(contain(|| inject(&span))?);
        }
        let values = baggage.values.iter().map(|(name, value)| name.len() + value.len());
        let trace = baggage.trace.iter().map(|(name, value)| name.len() + value.len());
        if values.chain(trace).sum::<usize>() > MAX_BAGGAGE {
            return Err(format!("the limit is {} KiB", MAX_BAGGAGE >> 10));
        }
        let is_empty = baggage.values.is_empty() && baggage.trace.is_empty();
        Ok((!is_empty).then(|| Box::new(baggage)))
    }

    /// Adds to `options` the values that this node knows. The call belongs in the span.
    pub(super) fn unpack(
        &self,
        Baggage { values, trace }: Baggage,
        options: &mut TaskOptions,
    ) -> Result<Span, String> {
        for (name, value) in values {
            if let Some(carried) = self.values.get(&name) {
                let read = (carried.read)(std::mem::take(options), &value);
                *options = read.map_err(|why| format!("{name:?}: {why}"))?;
            }
        }
        match self.traces.as_ref().filter(|_| !trace.is_empty()) {
            Some((_, extract)) => contain(|| extract(&trace.into_iter().collect())),
            None => Ok(Span::none()),
        }
    }
}
