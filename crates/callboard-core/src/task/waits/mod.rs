//! The wait graph: who waits for whom. The deadlock detector, the dump and the dashboard share it.
//!
//! A node is a task, or a [`Condition`] such as "this actor has a free slot". An edge comes from one
//! of four places:
//!
//! | Who waits | For | Where that is noted |
//! |---|---|---|
//! | A task | A child whose handle it awaits | A flag on the child, since this is on every call's path |
//! | A queued call | Its actor | Nowhere: its queue is asked |
//! | A task or a hook | Anything else | A [`Wait`], in a table of its runtime's |
//! | A task | The other ranks of a group | A [`foreign`] wait, in a second table |
//!
//! [`Waits::needs`] joins the first three for one node, and the detector searches those. A snapshot
//! of the tasks reads all four, in bulk.
//!
//! A future that was pending may since have lost a `select!`. So a wait can be *probed*: it is
//! forgotten and its waiter is woken. If that still waits, it polls again, and so reports it again.

mod deadlock;
pub(crate) mod foreign;
mod monitor;
pub(super) mod probe;

use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::pin;
use std::ptr;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

pub(crate) use self::monitor::{Look, Monitor, Watch};
use super::{CurrentTask, RawTask, tree};
use crate::runtime::RuntimeContext;
use crate::types::TaskId;
use crate::util::sharded::Key;

#[derive(Clone)]
pub(crate) enum Node {
    /// That this task gives its result.
    Task(RawTask),
    Condition(Arc<dyn Condition>),
}

/// Something to wait for that is no task.
pub(crate) trait Condition: Send + Sync {
    /// Equal for values that stand for the same condition.
    fn key(&self) -> NodeKey {
        (ptr::from_ref(self).addr(), 0)
    }

    /// What it is waiting for now.
    fn needs(&self) -> Needs;

    /// How many clones of its waker a future keeps while it waits for this.
    fn wakers(&self) -> usize {
        1
    }
}

/// An address, and which of the conditions at that address is meant.
pub(crate) type NodeKey = (usize, usize);

/// What a node waits for. It is stuck if at least `stuck_at` of those are.
pub(crate) struct Needs {
    pub(crate) nodes: Vec<Node>,
    pub(crate) stuck_at: usize,
}

impl Needs {
    pub(crate) fn all_of(nodes: impl IntoIterator<Item = Node>) -> Self {
        Self { nodes: nodes.into_iter().collect(), stuck_at: 1 }
    }

    pub(crate) fn one_of(nodes: impl IntoIterator<Item = Node>) -> Self {
        let nodes: Vec<_> = nodes.into_iter().collect();
        Self { stuck_at: nodes.len().max(1), nodes }
    }
}

impl Node {
    /// That `task` ends, and with `descendants`, that they do too.
    pub(super) fn end_of(task: &RawTask, descendants: bool) -> Self {
        Self::Condition(Arc::new(End { task: task.clone(), descendants }))
    }

    pub(crate) fn key(&self) -> NodeKey {
        match self {
            Self::Task(task) => (Arc::as_ptr(task).addr(), 0),
            Self::Condition(condition) => condition.key(),
        }
    }

    fn wakers(&self) -> usize {
        if let Self::Condition(condition) = self { condition.wakers() } else { 1 }
    }

    pub(crate) fn task(&self) -> Option<&RawTask> {
        if let Self::Task(task) = self { Some(task) } else { None }
    }
}

struct End {
    task: RawTask,
    descendants: bool,
}

impl Condition for End {
    fn key(&self) -> NodeKey {
        (Arc::as_ptr(&self.task).addr(), 1 + usize::from(self.descendants))
    }

    fn needs(&self) -> Needs {
        let own = (!self.task.has_ended()).then(|| Node::Task(self.task.clone()));
        let children = self.descendants.then(|| tree::children(&self.task, |it| !it.is_done()));
        let below = children.iter().flatten().map(|child| Node::end_of(child, true));
        Needs::all_of(own.into_iter().chain(below))
    }
}

/// An entry in the table of waits.
#[derive(Clone)]
struct Edge {
    by: RawTask,
    on: Node,
    /// `None` once the wait has been probed.
    waker: Option<Waker>,
}

/// Keeps a wait in the graph until it is dropped.
#[derive(Default)]
pub(crate) struct Wait(Option<(Arc<RuntimeContext>, Key)>);

impl Wait {
    /// Reports that the running task or hook, if there is one, waits for `on`.
    pub(super) fn report(waker: &Waker, on: impl FnOnce() -> Node) -> Option<Self> {
        let by = CurrentTask::with_waiter(Arc::clone)?;
        let runtime = by.body().runtime()?.clone();
        let key = Monitor::add(&runtime, Edge { by, on: on(), waker: Some(waker.clone()) });
        Some(Self(Some((runtime, key))))
    }

    /// Passes on the result of a poll, and reports a wait for as long as that is pending.
    pub(crate) fn note<T>(
        &mut self,
        polled: Poll<T>,
        cx: &Context<'_>,
        on: impl FnOnce() -> Node,
    ) -> Poll<T> {
        *self =
            polled.is_pending().then(|| Self::report(cx.waker(), on)).flatten().unwrap_or_default();
        polled
    }

    pub(super) fn take(&mut self) -> Self {
        std::mem::take(self)
    }
}

impl Drop for Wait {
    fn drop(&mut self) {
        if let Some((runtime, key)) = self.0.take() {
            Monitor::remove(&runtime, key);
        }
    }
}

/// Awaits `future`, which waits for `on`.
pub(crate) async fn reported<F: Future>(on: impl Fn() -> Node, future: F) -> F::Output {
    let (mut future, mut wait) = (pin!(future), Wait::default());
    poll_fn(|cx| wait.note(future.as_mut().poll(cx), cx, &on)).await
}

/// Tells the monitor that `task` has begun a wait that is in no table.
#[inline]
pub(super) fn note_change(task: &RawTask) {
    task.body().runtime().into_iter().for_each(Monitor::note_change);
}

/// What keeps `task` from starting, if it is a queued call.
pub(crate) fn blocker(task: &RawTask) -> Option<Node> {
    let (state, body) = (task.load(), task.body());
    let is_queued = !state.has_started() && !state.is_decided();
    body.queue().filter(|_| is_queued)?.blocked_by(body.method()?)
}

/// The waits in the table of `runtime`, each after its waiter.
pub(crate) fn reported_in(runtime: &RuntimeContext) -> Vec<(TaskId, Node)> {
    let mut all = Vec::new();
    let copy = |edge: &Edge| edge.waker.as_ref().map(|_| (edge.by.id(), edge.on.clone()));
    Monitor::edges(runtime).visit(copy, |edge| all.extend(edge));
    all
}

/// Reads the graph. Each runtime's table is copied when it is first needed.
#[derive(Default)]
pub(crate) struct Waits {
    runtimes: Vec<Arc<RuntimeContext>>,
    /// What each task waits for, and the address of the waker that it left.
    reported: HashMap<TaskId, Vec<(Node, usize)>>,
}

impl Waits {
    pub(crate) fn needs(&mut self, node: &Node) -> Needs {
        let task = match node {
            Node::Task(task) => task,
            Node::Condition(condition) => return condition.needs(),
        };
        let state = task.load();
        if !state.has_started() && task.body().queue().is_some() {
            return Needs::all_of(blocker(task));
        }
        let is_awaited = |child: super::state::Snapshot| child.is_awaited_by_parent();
        let children =
            if state.is_parent() { tree::children(task, is_awaited) } else { Vec::new() };
        let all = children
            .into_iter()
            .map(Node::Task)
            .chain(self.reported_by(task).iter().map(|it| it.0.clone()));
        Needs::all_of(all.filter(|node| !node.task().is_some_and(|task| task.has_ended())))
    }

    fn reported_by(&mut self, task: &RawTask) -> &[(Node, usize)] {
        task.body().runtime().into_iter().for_each(|runtime| _ = self.load(runtime));
        self.reported.get(&task.id()).map_or(&[], Vec::as_slice)
    }

    /// Copies the table of `runtime`, unless it has been. Returns the tasks that wait in it.
    fn load(&mut self, runtime: &Arc<RuntimeContext>) -> Vec<Node> {
        if self.runtimes.iter().any(|known| Arc::ptr_eq(known, runtime)) {
            return Vec::new();
        }
        self.runtimes.push(runtime.clone());
        let note = |Edge { by, on, waker }| {
            let waker = probe::address(&waker?);
            self.reported.entry(by.id()).or_default().push((on, waker));
            Some(Node::Task(by))
        };
        Monitor::edges(runtime).to_vec().into_iter().filter_map(note).collect()
    }
}
