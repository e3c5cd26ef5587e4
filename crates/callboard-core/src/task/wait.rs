//! Waiting for some of many tasks.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, Stream, StreamExt};
use slab::Slab;

use super::AsTask;
use crate::util::BoxFuture;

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
        let ends: FuturesUnordered<_> = tasks.iter().map(|task| task.task_ref().ended()).collect();
        let enough = ends.take(count).count();
        match timeout {
            Some(timeout) => drop(tokio::time::timeout(timeout, enough).await),
            None => drop(enough.await),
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
    let mut stream = AsEnded { tasks: Slab::new(), ends: FuturesUnordered::new() };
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
}

impl<H: AsTask> AsEnded<H> {
    /// Adds a task, even after the stream has run dry.
    pub fn push(&mut self, task: H) {
        let (ended, key) = (task.task_ref().ended(), self.tasks.insert(task));
        self.ends.push(Box::pin(ended.map(move |()| key)));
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
        self.ends.poll_next_unpin(cx).map(|key| Some(self.tasks.remove(key?)))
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
