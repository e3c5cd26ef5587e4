//! The cluster's say in when a task starts, and when it is polled.

use std::fmt::Debug;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use tokio::time::Instant;

use super::Fault;
use crate::runtime::OnRuntime;
use crate::task::{CurrentTask, Eviction, RawTask, Spawns, cancel, end, limits, run};

/// Has the last word on whether a task may start, and may go on.
pub trait Gate: Debug + Send + Sync {
    /// Whether the task may be polled now. If not, `waker` is woken when that may have changed.
    fn is_open(&self, has_begun: bool, waker: &Waker) -> bool;

    /// What the task ends with, if the gate will never open again.
    fn closed_for_good(&self) -> Option<Fault>;

    /// The gate of the tasks that its code spawns.
    fn for_children(self: Arc<Self>) -> Option<Arc<dyn Gate>>;

    /// Called just before the body would run.
    ///
    /// # Errors
    ///
    /// With what the task fails with instead.
    fn admit(&self) -> Result<(), Fault> {
        Ok(())
    }

    /// The deadline of an ancestor on another node, which that node enforces.
    fn inherited_deadline(&self) -> Option<Instant> {
        None
    }

    /// How many of its retries the call has used on other nodes.
    fn earlier_retries(&self) -> u32 {
        0
    }
}

#[inline]
pub(crate) fn gate_of(task: &RawTask) -> Option<Arc<dyn Gate>> {
    if task.load().has_gate() { task.lock().gate().cloned() } else { None }
}

/// Puts a task that has yet to be polled behind `gate`.
#[inline]
pub(in crate::task) fn set_gate(task: &RawTask, gate: Option<Arc<dyn Gate>>) {
    if let Some(gate) = gate {
        let mut links = task.lock();
        links.set_gate(gate);
        task.state().note_gate();
    }
}

/// Whether the task must not be polled now. One that is only to be dropped may be.
pub(crate) fn holds_back(
    gate: &dyn Gate,
    task: &RawTask,
    has_begun: bool,
    cx: &Context<'_>,
) -> bool {
    if gate.is_open(has_begun, cx.waker()) {
        return false;
    }
    if end_if_shut_out(gate, task) {
        return false;
    }
    run::wake_on_cancel(task, cx);
    limits::set_timer(task);
    let state = task.load();
    !state.has_ended() && !state.is_evicted()
}

/// Ends the tasks whose gates have closed for good. One that nothing wakes would never notice.
pub fn end_shut_out(system: &impl OnRuntime) {
    for task in Spawns::list(system.context()) {
        if let Some(gate) = gate_of(&task) {
            end_if_shut_out(&*gate, &task);
        }
    }
}

fn end_if_shut_out(gate: &dyn Gate, task: &RawTask) -> bool {
    let Some(fault) = gate.closed_for_good() else { return false };
    cancel::evict_all([(task.clone(), Eviction::FINAL)], &fault.failure());
    true
}

/// Waits until a task that is no future may go on.
pub(in crate::task) async fn wait_for_gate(task: &RawTask) {
    let Some(gate) = gate_of(task) else { return };
    poll_fn(|cx| if holds_back(&*gate, task, true, cx) { Poll::Pending } else { Poll::Ready(()) })
        .await;
}

/// Puts a task that the running code has spawned behind that code's gate.
#[inline]
pub(in crate::task) fn inherit_gate(task: &RawTask) {
    set_gate(task, CurrentTask::with_waiter(gate_of).flatten().and_then(Gate::for_children));
}

/// Fails the task unless its gate admits it.
pub(in crate::task) fn pass_gate(task: &RawTask) {
    if let Some(Err(fault)) =
        gate_of(task).filter(|_| !task.load().is_failing()).map(|gate| gate.admit())
    {
        end::reject(task, &fault.failure());
    }
}

/// The deadline of an ancestor on another node. It is known only while the task lives.
pub(in crate::task) fn inherited_deadline(task: &RawTask) -> Option<Instant> {
    gate_of(task).filter(|_| !task.has_ended())?.inherited_deadline()
}
