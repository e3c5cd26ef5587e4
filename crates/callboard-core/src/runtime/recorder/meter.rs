//! Reporting through the `metrics` crate.
//!
//! Keys are kept, since they cost allocations to make. Handles are not: an exporter may be installed
//! late, or forget a series that has been idle. An exporter is the user's code, so it is called
//! under no lock, and its panic goes no further.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use metrics::{Gauge, Key, Label, Level, Metadata, Unit, with_recorder};

use crate::types::{TaskErrorKind, outcome};
use crate::util::{OneLine, catch};

const CALLS: &str = "callboard_calls_total";
const QUEUE: &str = "callboard_queued_calls";
const QUEUED: &str = "callboard_call_queued_seconds";
const RUNNING: &str = "callboard_call_running_seconds";
const RESTARTS: &str = "callboard_actor_restarts_total";

static METADATA: Metadata<'static> = Metadata::new("callboard", Level::INFO, Some(module_path!()));

pub(super) fn describe() {
    with_recorder(|to| {
        to.describe_counter(CALLS.into(), None, "Calls that have ended".into());
        to.describe_gauge(QUEUE.into(), None, "Calls that wait to start".into());
        let seconds = Some(Unit::Seconds);
        to.describe_histogram(QUEUED.into(), seconds, "Time from submission to start".into());
        to.describe_histogram(RUNNING.into(), seconds, "Time from start to end".into());
        to.describe_counter(RESTARTS.into(), None, "Restarts of actors".into());
    });
}

pub(super) fn restarted(actor: &'static str) {
    let key = Key::from_parts(RESTARTS, vec![Label::new("actor", actor)]);
    report(|to| to.register_counter(&key, &METADATA).increment(1));
}

fn report<T>(report: impl FnOnce(&dyn metrics::Recorder) -> T) -> Option<T> {
    let result = catch(|| with_recorder(report));
    result.inspect_err(|panic| tracing::error!("the metrics exporter {}", OneLine(panic))).ok()
}

/// The keys of one method.
struct Keys {
    queue: Key,
    queued: Key,
    running: Key,
    finished: Key,
}

impl Keys {
    fn new(actor: &'static str, method: &'static str) -> Arc<Self> {
        let labels = [Label::new("actor", actor), Label::new("method", method)];
        let [queue, queued, running] =
            [QUEUE, QUEUED, RUNNING].map(|name| Key::from_parts(name, labels.to_vec()));
        Arc::new(Self { finished: calls(&queue, None), queue, queued, running })
    }
}

/// The key that counts one outcome of the method that `queue` is of.
fn calls(queue: &Key, error: Option<TaskErrorKind>) -> Key {
    let labels = queue.labels().cloned().chain([Label::new("outcome", outcome(error))]);
    Key::from_parts(CALLS, labels.collect::<Vec<_>>())
}

/// One call's part in the metrics.
pub(super) struct Meter {
    keys: Arc<Keys>,
    /// The gauge that counts the call while it waits. The same one must be lowered as was raised.
    queue: Option<Gauge>,
}

impl Meter {
    /// Counts a task into its queue, if its default name is a method's.
    pub(super) fn submitted(name: &'static str) -> Option<Self> {
        thread_local!(static KEYS: RefCell<HashMap<&'static str, Arc<Keys>>> = RefCell::default());

        let (actor, method) = name.split_once('.')?;
        let make = || Keys::new(actor, method);
        let kept = KEYS.try_with(|keys| keys.borrow_mut().entry(name).or_insert_with(make).clone());
        let keys = kept.unwrap_or_else(|_| make());
        let queue = report(|to| {
            let queue = to.register_gauge(&keys.queue, &METADATA);
            queue.increment(1);
            queue
        });
        Some(Self { keys, queue })
    }

    pub(super) fn started(&mut self, time: Duration) -> Option<Waited> {
        Some(Waited { queue: self.queue.take()?, keys: self.keys.clone(), time })
    }

    pub(super) fn ended(self, error: Option<TaskErrorKind>, running: Option<Duration>) -> Outcome {
        Outcome { meter: self, error, running }
    }
}

/// A call has started.
pub(crate) struct Waited {
    keys: Arc<Keys>,
    queue: Gauge,
    time: Duration,
}

impl Waited {
    pub(crate) fn report(self) {
        report(|to| {
            self.queue.decrement(1);
            to.register_histogram(&self.keys.queued, &METADATA).record(self.time);
        });
    }
}

/// A call has ended.
pub(crate) struct Outcome {
    meter: Meter,
    error: Option<TaskErrorKind>,
    running: Option<Duration>,
}

impl Outcome {
    pub(crate) fn report(self) {
        let Meter { keys, queue } = self.meter;
        let failed = self.error.map(|kind| calls(&keys.queue, Some(kind)));
        report(|to| {
            if let Some(queue) = queue {
                queue.decrement(1);
            }
            if let Some(running) = self.running {
                to.register_histogram(&keys.running, &METADATA).record(running);
            }
            to.register_counter(failed.as_ref().unwrap_or(&keys.finished), &METADATA).increment(1);
        });
    }
}
