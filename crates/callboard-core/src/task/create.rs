//! Making a task, and putting it below the one whose code is running.

use std::sync::Arc;

use super::current::Code;
use super::links::{Links, More};
use super::state::Initial;
use super::trace::Trace;
use super::{
    Body, CurrentTask, RawTask, Scope, Task, TaskOptions, background, cancel, limits, tree,
};
#[cfg(feature = "sim")]
use crate::runtime::sim::{self, Moment};
use crate::runtime::{RuntimeContext, choices};
use crate::types::{ActorId, TaskId};

/// A task's header, while it is being put together. Only [`with_body`](Self::with_body) is generic,
/// so that little is compiled for each method.
pub(crate) struct NewTask {
    id: TaskId,
    initial: Initial,
    parent: Option<RawTask>,
    more: Option<Box<More>>,
}

impl NewTask {
    /// Prepares a child of the running task.
    #[inline(always)]
    pub(crate) fn new(
        name: &'static str,
        options: Option<&TaskOptions>,
        runtime: &RuntimeContext,
    ) -> Self {
        let parent =
            if options.is_some_and(TaskOptions::is_detached) { None } else { CurrentTask::get() };
        let is_shielded = parent.is_some() && CurrentTask::is_shielded();
        let inherits = parent.as_ref().is_some_and(|parent| parent.load().has_values());
        let Self { id, initial, parent, .. } = Self::below(parent, is_shielded);
        let is_bare =
            !(options.is_some() || inherits || Trace::is_wanted() || runtime.recorder().is_on());
        let (initial, more) = if is_bare {
            (initial, None)
        } else {
            furnish((id, name), initial, parent.as_deref(), options, runtime)
        };
        Self { id, initial, parent, more }
    }

    #[inline(always)]
    pub(super) fn below(parent: Option<RawTask>, is_shielded: bool) -> Self {
        let initial = Initial::new(parent.as_ref().map(|it| it.load()), is_shielded);
        Self { id: choices::task_id(), initial, parent, more: None }
    }

    /// Allocates the task, with one handle for the caller to wrap. Until it is [announced](announce),
    /// no cancel can reach it.
    #[inline(always)]
    pub(crate) fn with_body<B>(self, body: B) -> Arc<Task<B>> {
        Task::new(self.id, self.initial, Links::new(self.parent, self.more), body)
    }
}

/// Adds what the options, the parent, the recorder and the span call for.
#[inline(never)]
fn furnish(
    (id, name): (TaskId, &'static str),
    initial: Initial,
    parent: Option<&Task<dyn Body>>,
    options: Option<&TaskOptions>,
    runtime: &RuntimeContext,
) -> (Initial, Option<Box<More>>) {
    let mut links = Links::default();
    let inherits_deadline = options.is_some_and(|options| options.apply(&mut links));
    let has_deadline = links.deadline().is_some();
    if has_deadline {
        // Now, so that the panic comes before anything is linked.
        runtime.assert_time_driver();
    }
    let listed_parent = || parent.filter(|it| !background::is_sender(it)).map(Task::id);
    if let Some(stamp) = runtime.recorder().stamp(name, listed_parent) {
        links.make_extras().stamp = Some(stamp);
    }
    let name = options.and_then(TaskOptions::given_name).unwrap_or(name);
    let is_detached = options.is_some_and(TaskOptions::is_detached);
    if let Some(trace) = Trace::open(name, id, parent, is_detached) {
        links.make_extras().trace = Some(trace);
    }
    let inherited = parent.filter(|it| it.load().has_values());
    let mut values =
        inherited.and_then(|it| it.if_extras(|it| it.values.clone())).unwrap_or_default();
    if let Some(options) = options {
        values = options.values().or(&values);
    }
    let initial = initial.with_values(!values.is_empty());
    if !values.is_empty() {
        links.make_extras().values = values;
    }
    let initial = initial.with_guard(options.is_some_and(TaskOptions::cancels_on_drop));
    let initial = initial.with_token(options.is_some_and(TaskOptions::has_tokens));
    let initial = initial.with_deadline(has_deadline, inherits_deadline);
    #[cfg(feature = "wire")]
    let initial = initial.with_gate(links.gate().is_some());
    (initial.with_extras(links.extras().is_some()), links.into_more())
}

/// A task that is running from the first, and that has no handle, no parent and no listing.
pub(super) fn unlisted(body: impl Body) -> RawTask {
    let task: RawTask = NewTask::below(None, false).with_body(body);
    task.state().start();
    task.state().release_handle();
    task
}

/// Exposes a newborn task to cancels and tokens. It is a call if it has a `callee`.
///
/// It may be cancelled at once, so whoever queues it must look for that under the queue's lock.
#[inline(always)]
pub(crate) fn announce(task: &RawTask, options: Option<&TaskOptions>, callee: Option<ActorId>) {
    #[cfg(feature = "sim")]
    sim::see(task, Moment::Submitted);
    if options.is_none() && CurrentTask::code() == Code::Outside {
        return;
    }
    if let Some(scope) = Scope::current(options) {
        scope.adopt(task, callee);
    }
    if !options.is_some_and(TaskOptions::is_detached) {
        CurrentTask::with(|parent| join(task, parent));
    }
    if options.is_some_and(TaskOptions::has_tokens) {
        limits::watch_tokens(task);
    }
}

/// Puts `child` in the list of its `parent`, whose code is running.
#[inline(always)]
pub(super) fn join(child: &RawTask, parent: &RawTask) {
    let state = tree::adopt(parent, child.clone());
    let is_late = state.cancels_children() || state.is_evicted() || state.has_ended();
    if is_late && !child.load().is_shielded() {
        cancel::pass_on(parent, child);
    }
    // The parent may block on the child, and its deadline must still reach that.
    if state.needs_timer() {
        limits::set_timer(parent);
    }
}
