//! The cluster's say in when a task starts, and when it is polled.

use std::fmt::Debug;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, Waker};

use tokio::time::Instant;

use super::Fault;
use crate::runtime::OnRuntime;
use crate::task::{CurrentTask, Eviction, RawTask, Spawns, cancel, limits, run};

/// Has the last word on whether a task may start, and may go on.
pub trait Gate: Debug + Send + Sync {
    /// Asked before each poll of the task. An error ends the task. While the answer is pending,
    /// `waker` is woken when it may have changed.
    fn poll_pass(&self, has_begun: bool, waker: &Waker) -> Poll<Result<(), Fault>>;

    /// The gate of the tasks that its code spawns.
    fn for_children(self: Arc<Self>) -> Option<Arc<dyn Gate>>;

    /// The task has ended.
    fn note_end(&self) {}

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
fn gate_of(task: &RawTask) -> Option<Arc<dyn Gate>> {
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

/// Whether the task must not be polled now. One that is only to be dropped may be. A gate is nearly
/// always open, and a plain call then needs no `waker`.
#[inline]
pub(crate) fn holds_back<'a>(
    task: &RawTask,
    has_begun: bool,
    waker: impl FnOnce() -> &'a Waker,
) -> bool {
    gate_of(task).is_some_and(|gate| {
        is_shut(&*gate, task, has_begun, Waker::noop()) && waits(&*gate, task, has_begun, waker())
    })
}

#[cold]
fn waits(gate: &dyn Gate, task: &RawTask, has_begun: bool, waker: &Waker) -> bool {
    is_shut(gate, task, has_begun, waker) && {
        run::wake_on_cancel(task, waker);
        limits::set_timer(task);
        let state = task.load();
        !state.has_ended() && !state.is_evicted()
    }
}

/// Asks the gate, and ends the task if that refuses it.
fn is_shut(gate: &dyn Gate, task: &RawTask, has_begun: bool, waker: &Waker) -> bool {
    let answer = gate.poll_pass(has_begun, waker);
    if let Poll::Ready(Err(fault)) = &answer {
        cancel::evict_all([(task.clone(), Eviction::FINAL)], &fault.failure());
    }
    answer.is_pending()
}

/// Ends the spawned tasks that their gates refuse. One that nothing wakes would never ask.
pub fn end_refused_tasks(system: &impl OnRuntime) {
    for task in Spawns::list(system.context()) {
        gate_of(&task).inspect(|gate| _ = is_shut(&**gate, &task, true, Waker::noop()));
    }
}

/// Waits until a task that is no future may go on.
pub(in crate::task) async fn wait_for_gate(task: &RawTask) {
    poll_fn(
        |cx| if holds_back(task, true, || cx.waker()) { Poll::Pending } else { Poll::Ready(()) },
    )
    .await;
}

pub(in crate::task) fn note_end(task: &RawTask) {
    gate_of(task).inspect(|gate| gate.note_end());
}

/// Puts a task that the running code has spawned behind that code's gate.
#[inline]
pub(in crate::task) fn inherit_gate(task: &RawTask) {
    set_gate(task, CurrentTask::with_waiter(gate_of).flatten().and_then(Gate::for_children));
}

/// The deadline of an ancestor on another node. It is known only while the task lives.
pub(in crate::task) fn inherited_deadline(task: &RawTask) -> Option<Instant> {
    gate_of(task).filter(|_| !task.has_ended())?.inherited_deadline()
}
