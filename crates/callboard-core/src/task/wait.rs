//! Waiting for some of many tasks.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, Stream, StreamExt};
use slab::Slab;

use super::state::Snapshot;
use super::waiters::until;
use super::waits::{Condition, Needs, Node, Wait, reported};
use super::{AsTask, RawTask};
use crate::util::BoxFuture;
use crate::util::sync::Mutex;

/// Waits until `count` of `tasks` have ended or `timeout` has passed, and splits them into those
/// that have ended and the rest.
///
/// The first list holds at most `count`, and both keep the order of `tasks`. A task has ended
/// whether it finished, failed or was cancelled. A `count` above the number of tasks means all.
///
/// A call may look at every task. To take many tasks one at a time, use [`as_ended`].
///
/// # Cancel safety
///
/// Dropping the future drops `tasks`. To keep them, pass references.
///
/// ```
/// # use callboard::{spawn_task, wait};
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let tasks = vec![spawn_task(std::future::pending()), spawn_task(async { "quick" })];
/// let (ended, rest) = wait(tasks, 1, None).await;
/// assert_eq!((ended.len(), rest.len()), (1, 1));
/// # }
/// ```
pub async fn wait<H: AsTask>(
    mut tasks: Vec<H>,
    count: usize,
    timeout: Option<Duration>,
) -> (Vec<H>, Vec<H>) {
    let count = count.min(tasks.len());
    if tasks.iter().filter(|task| task.__has_ended()).take(count).count() < count {
        let refs: Vec<_> = tasks.iter().map(AsTask::task_ref).collect();
        let ends: FuturesUnordered<_> =
            refs.iter().map(|task| until(task.raw(), Snapshot::has_ended)).collect();
        let enough = ends.take(count).count();
        if let Some(timeout) = timeout {
            let _ = tokio::time::timeout(timeout, enough).await;
        } else {
            let all = Arc::new(SomeOf {
                tasks: Mutex::new(refs.iter().map(|it| it.raw().clone()).enumerate().collect()),
                count,
            });
            reported(|| Node::Condition(all.clone()), enough).await;
        }
    }
    let ended = tasks.extract_if(.., |task| task.__has_ended()).take(count).collect();
    (ended, tasks)
}

/// A stream of `tasks`, each as soon as it has ended, in constant time for each.
///
/// ```
/// # use callboard::{as_ended, spawn_task};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), callboard::TaskError> {
/// let mut tasks = as_ended((1..=3).map(|n| spawn_task(async move { n })));
/// let mut sum = 0;
/// while let Some(task) = tasks.next().await {
///     sum += task.await?;
/// }
/// assert_eq!(sum, 6);
/// # Ok(()) }
/// ```
pub fn as_ended<H: AsTask>(tasks: impl IntoIterator<Item = H>) -> AsEnded<H> {
    let unended = Arc::new(SomeOf { tasks: Mutex::default(), count: 1 });
    let mut stream = AsEnded {
        tasks: Slab::new(),
        ends: FuturesUnordered::new(),
        unended,
        wait: Wait::default(),
    };
    tasks.into_iter().for_each(|task| stream.push(task));
    stream
}

/// The stream that [`as_ended`] makes. Dropping it drops the handles that it still has.
///
/// # Cancel safety
///
/// Waiting for a task and giving up loses none.
#[must_use = "it does nothing unless it is read"]
pub struct AsEnded<H> {
    tasks: Slab<H>,
    /// Each gives its task's key.
    ends: FuturesUnordered<BoxFuture<'static, usize>>,
    /// The same tasks, under the same keys.
    unended: Arc<SomeOf>,
    wait: Wait,
}

impl<H: AsTask> AsEnded<H> {
    /// Adds a task, even after the stream has run dry.
    pub fn push(&mut self, task: H) {
        let (task, key) = (task.task_ref(), self.tasks.insert(task));
        self.unended.tasks.lock().insert(task.raw().clone());
        self.ends.push(Box::pin(async move {
            until(task.raw(), Snapshot::has_ended).map(|()| key).await
        }));
    }

    /// How many tasks it has yet to give.
    pub fn len(&self) -> usize {
        self.tasks.len()
    }

    /// Whether it has given every task.
    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    /// The next task to end, or `None` if none is left.
    pub async fn next(&mut self) -> Option<H> {
        StreamExt::next(self).await
    }
}

impl<H> Unpin for AsEnded<H> {}

impl<H> Stream for AsEnded<H> {
    type Item = H;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<H>> {
        let Self { tasks, ends, unended, wait } = &mut *self;
        let key =
            ready!(wait.note(ends.poll_next_unpin(cx), cx, || Node::Condition(unended.clone())));
        key.map(|key| unended.tasks.lock().remove(key));
        Poll::Ready(key.map(|key| tasks.remove(key)))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.ends.size_hint()
    }
}

impl<H> fmt::Debug for AsEnded<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsEnded").field("len", &self.tasks.len()).finish_non_exhaustive()
    }
}

/// That `count` of the `tasks` have ended.
struct SomeOf {
    tasks: Mutex<Slab<RawTask>>,
    count: usize,
}

impl Condition for SomeOf {
    fn needs(&self) -> Needs {
        let tasks = self.tasks.lock();
        let live = tasks.iter().filter(|(_, task)| !task.has_ended());
        let nodes = live.map(|(_, task)| Node::Task(task.clone())).collect();
        Needs { nodes, stuck_at: (tasks.len() + 1).saturating_sub(self.count).max(1) }
    }
}
