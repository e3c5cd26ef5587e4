//! Making a task, and putting it below the one whose code is running.

use std::sync::Arc;

use super::links::{Extras, Links, More};
use super::record::{Body, Record, Task};
use super::state::{
    CANCEL_BELOW, ENDED, EVICTED, GATED, SHIELDED, SWEEPS, State, TETHERED, TIMED, TRACED,
    TRIPWIRE, WATCHED,
};
use super::trace::Trace;
use super::{Frame, Host, Scope, TaskId, TaskOptions, observed};
use crate::sync::Mutex;

/// A task's header, while it is being put together. Only [`deliver`](Self::deliver) is generic, so
/// that little is compiled for each method.
pub(crate) struct Birth {
    flags: u64,
    parent: Option<Record>,
    more: Option<Box<More>>,
    id: TaskId,
}

impl Birth {
    /// Prepares a task with the given traits, as a child of the running one.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn new(
        name: &'static str,
        flags: u64,
        options: Option<&TaskOptions>,
        host: &Host,
    ) -> Self {
        let attached = !options.is_some_and(|options| options.detached);
        let parent = if attached { Frame::current_task() } else { None };
        let flags = flags | parent.as_ref().map_or(0, |parent| parent.heritage());
        let id = TaskId::next();
        let (more, added) = if options.is_some() || Trace::wanted() || host.recorder.is_on() {
            // A clone, so that `parent` itself can stay in a register on the plain path.
            furnish(name, id, parent.clone().as_ref(), options, host)
        } else {
            (None, 0)
        };
        Self { flags: flags | added, parent, more, id }
    }

    pub(super) fn below(parent: Option<&Record>, flags: u64) -> Self {
        Self { flags, parent: parent.cloned(), more: None, id: TaskId::next() }
    }

    /// Allocates the task, with one handle for the caller to wrap. Until it is
    /// [announced](Task::announce), no cancel can reach it.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn deliver<B>(self, body: B) -> Arc<Task<B>> {
        let Self { flags, parent, more, id } = self;
        let links = Mutex::new(Links { parent, waiter: None, more });
        Arc::new(Task { id, state: State::new(flags), links, body })
    }
}

/// What the options, the stamp and the span add to a task, with the flags that they call for.
fn furnish(
    name: &'static str,
    id: TaskId,
    parent: Option<&Record>,
    options: Option<&TaskOptions>,
    host: &Host,
) -> (Option<Box<More>>, u64) {
    let (mut extras, mut flags) = (None::<Box<Extras>>, 0);
    if let Some(options) = options {
        let tripwire = options.tripwire();
        let timed = tripwire.deadline.is_some();
        if timed {
            // Now, so that the panic comes before anything is linked.
            host.assert_time_driver();
        }
        if timed || !tripwire.tokens.is_empty() || options.name.is_some() {
            let extras = extras.insert(Box::default());
            (extras.name, extras.tripwire) = (options.name.clone(), tripwire);
        }
        let inherits =
            options.gate.as_ref().is_some_and(|gate| gate.inherited_deadline().is_some());
        let flag = |flags, wanted| if wanted { flags } else { 0 };
        flags |= flag(TRIPWIRE | TIMED | WATCHED, timed)
            | flag(TRIPWIRE | TETHERED, !options.tokens.is_empty())
            | flag(GATED, options.gate.is_some())
            | flag(TIMED, inherits)
            | flag(SWEEPS, options.cancel_children);
    }
    flags |= observed::stamp(&mut extras, name, parent, host);
    let name = options.and_then(|options| options.name.as_deref()).unwrap_or(name);
    let detached = options.is_some_and(|options| options.detached);
    if Trace::wanted()
        && let Some(trace) = Trace::open(name, id, parent, detached)
    {
        extras.get_or_insert_default().trace = Some(Arc::new(trace));
        flags |= TRACED | WATCHED;
    }
    let gate = options.and_then(|options| options.gate.clone());
    let is_needed = extras.is_some() || gate.is_some();
    (is_needed.then(|| Box::new(More { gate, extras, ..More::default() })), flags)
}

impl Task<dyn Body> {
    /// The flags that a child gets from this task, whose code is running.
    #[inline]
    fn heritage(&self) -> u64 {
        if Frame::is_shielded() { SHIELDED } else { self.state.load().only(TIMED | TETHERED) }
    }

    /// Exposes a newborn task to cancels, deadlines and tokens.
    ///
    /// It may be cancelled at once, so whoever queues it must look for `FAILING` under the queue's
    /// lock.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn announce(
        self: &Arc<Self>,
        options: Option<&TaskOptions>,
        host: &Arc<Host>,
        callee: Option<u64>,
    ) {
        if let Some(scope) = Scope::current(options) {
            scope.adopt(self, callee);
        }
        if !options.is_some_and(|options| options.detached)
            && let Some(Some(parent)) = Frame::with_current(|frame| self.join(frame.task))
        {
            parent.pass_cancel_to(self);
        }
        if self.state.load().has(TRIPWIRE) {
            self.arm(host);
        }
    }

    /// Goes into `parent`'s list. Returns the parent if it has a cancel to pass on.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn join(self: &Arc<Self>, parent: &Record) -> Option<Record> {
        let is_late = parent.adopt(self.clone()).any(CANCEL_BELOW | EVICTED | ENDED);
        (is_late && !self.state.load().has(SHIELDED)).then(|| parent.clone())
    }
}
