//! Running the ranks of a group as the children of one task.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use callboard_collectives::__private::{AbortHandle, MAX_RANKS};
use callboard_collectives::{Communicator, group};
use callboard_core::__private::spawn_thread;
use callboard_core::{
    Cancel, CancellationToken, TaskError, TaskHandle, TaskOptions, cancel_with, context,
};
use tokio::time::{Instant, timeout, timeout_at};

use crate::children::Children;
use crate::inquiry::Inquiry;
use crate::util::BoxError;

/// How long the other ranks have to act on a failure before they are cancelled.
const GRACE: Duration = Duration::from_secs(1);
/// How long a rank that has left its group, and so failed the others, has to say why.
const PATIENCE: Duration = Duration::from_mins(1);

/// Runs `body` on `size` ranks, each with its communicator, and gives their results in rank order.
///
/// The ranks are the children of the task that is returned, so one recursive cancel ends them all.
/// When the handle resolves, every rank has ended, unless the cancel was forced. Each rank runs its
/// own clone of `body`, so put large captures in an [`Arc`]. With a `size` of 0, nothing runs.
///
/// When a rank returns an error, panics or is cancelled, the group fails, and every wait in it ends
/// with an error that names that rank. The result is that first failure, not one of these
/// [echoes](callboard_collectives::CollectiveError::is_echo). Ranks that are still running a second
/// after it are cancelled. So ranks that are to [go on](Communicator::shrink) without a failed one
/// should be spawned one by one, from a [`group`].
///
/// If a rank merely returned too early, the result is the first echo, which names it. The same goes
/// for one that drops its communicator, unless it fails within a minute of that echo.
///
/// # Panics
///
/// Outside a Tokio runtime, or if `size` is over 65,536.
///
/// ```
/// use callboard::collectives::spawn_ranks;
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let sums = spawn_ranks(4, async |mut comm| Ok(comm.all_reduce(comm.rank(), |a, b| a + b).await?));
/// assert_eq!(sums.await??, [6, 6, 6, 6]);
///
/// let broken = spawn_ranks(4, async |mut comm| match comm.rank() {
///     2 => Err("the disk is full".into()),
///     _ => Ok(comm.barrier().await?),
/// });
/// assert_eq!(broken.await?.unwrap_err().to_string(), "rank 2 failed: the disk is full");
/// # Ok(()) }
/// ```
#[track_caller]
pub fn spawn_ranks<T, Fut>(
    size: usize,
    body: impl FnOnce(Communicator) -> Fut + Clone + Send + 'static,
) -> TaskHandle<Result<Vec<T>, RankError>>
where
    T: Send + 'static,
    Fut: Future<Output = Result<T, Box<dyn Error + Send + Sync>>> + Send + 'static,
{
    spawn_group(size, move |options, comm| {
        let body = body.clone();
        options.spawn(async move { body(comm).await })
    })
}

/// Like [`spawn_ranks`], with each rank on a thread of its own.
///
/// A cancel fails the group, which ends the ranks' waits. Between waits, a rank should check
/// [`is_cancelled`](context::is_cancelled).
///
/// # Panics
///
/// Outside a Tokio runtime, or if `size` is over 65,536.
#[track_caller]
pub fn spawn_blocking_ranks<T: Send + 'static>(
    size: usize,
    body: impl FnOnce(Communicator) -> Result<T, Box<dyn Error + Send + Sync>> + Clone + Send + 'static,
) -> TaskHandle<Result<Vec<T>, RankError>> {
    spawn_group(size, move |options, comm| {
        let (body, abort) = (body.clone(), comm.abort_handle());
        spawn_thread(options, move || abort_on_cancel(abort, || body(comm)))
    })
}

pub(crate) type RankHandle<T> = TaskHandle<Result<T, BoxError>>;

#[track_caller]
fn spawn_group<T: Send + 'static>(
    size: usize,
    start: impl FnMut(&TaskOptions, Communicator) -> RankHandle<T> + Send + 'static,
) -> TaskHandle<Result<Vec<T>, RankError>> {
    // Here, so that the panic is the caller's and not the task's.
    assert!(size <= MAX_RANKS, "a group can have at most {MAX_RANKS} ranks, not {size}");
    TaskOptions::new().name("ranks").spawn_cooperative(run("rank", size, start, || (), |_| ()))
}

/// Starts the ranks as children of the current task, and waits until all have ended. That task
/// should be cooperative, so that a cancel does not end it before them. `on_failed` hears of a
/// failure before that wait, and the result may give a better account of it.
pub(crate) async fn run<T>(
    name: &str,
    size: usize,
    mut start: impl FnMut(&TaskOptions, Communicator) -> RankHandle<T>,
    mut on_finished: impl FnMut(),
    on_failed: impl FnOnce(RankError),
) -> Result<Vec<T>, RankError> {
    let comms = group(size);
    let mut inquiry = Inquiry::new(comms.iter().map(Communicator::monitor).collect());
    let mut tasks = Vec::with_capacity(size);
    let mut running = Children::new();
    for comm in comms {
        let (rank, abort, monitor) = (comm.rank(), comm.abort_handle(), comm.monitor());
        let task = start(&TaskOptions::new().name(format!("{name}[{rank}]")), comm);
        let task = task.cancel_on_drop();
        tasks.push(task.task_ref());
        monitor.set_owner(&tasks[rank]);
        running.push(async move {
            let error = match task.await {
                Ok(Ok(value)) => return Ok((rank, value)),
                Ok(Err(error)) => RankError { rank, inner: error.into(), cancelled: false },
                Err(error) => RankError::of_task(rank, error),
            };
            // Leaving is not enough: it would not end a `recv` that another rank could satisfy.
            abort.abort(error.inner.to_string());
            Err(error)
        });
    }
    drop(start);

    let mut values: Vec<_> = tasks.iter().map(|_| None).collect();
    let mut deadline = None;
    while !inquiry.is_settled() {
        let next = match deadline {
            Some(deadline) => timeout_at(deadline, running.next()).await,
            None => Ok(running.next().await),
        };
        let Ok(next) = next else { break };
        match next {
            Some(Ok((rank, value))) => {
                values[rank] = Some(value);
                inquiry.finished(rank);
                on_finished();
            }
            Some(Err(error)) => {
                deadline.get_or_insert_with(|| Instant::now() + PATIENCE);
                inquiry.failed(error);
            }
            None => return Ok(values.into_iter().flatten().collect()),
        }
    }

    on_failed(inquiry.verdict().expect("only a failure settles an inquiry"));
    let in_time = timeout(GRACE, async {
        while let Some(outcome) = running.next().await {
            if let Err(error) = outcome {
                inquiry.failed(error);
            }
        }
    });
    let in_time = in_time.await.is_ok();
    let failure = inquiry.verdict().expect("there was one before");
    if !in_time {
        let how = Cancel::new().reason(failure.to_string());
        for task in &tasks {
            cancel_with(task, how.clone()).expect("only a forced cancel can be refused");
        }
        running.drain().await;
    }
    Err(failure)
}

/// Runs a blocking rank. A cancel cannot drop it, so its waits are ended by failing the group.
pub(crate) fn abort_on_cancel<T>(abort: AbortHandle, body: impl FnOnce() -> T) -> T {
    /// Acts when dropped, which covers a runtime that goes away too.
    struct Watcher {
        abort: AbortHandle,
        returned: CancellationToken,
    }

    impl Drop for Watcher {
        fn drop(&mut self) {
            if !self.returned.is_cancelled() {
                self.abort.abort("it was cancelled");
            }
        }
    }

    let watcher = Watcher { abort, returned: CancellationToken::new() };
    let _returned = watcher.returned.clone().drop_guard();
    let cancelled = context::token().cancelled_owned();
    tokio::spawn(async move { watcher.returned.run_until_cancelled(cancelled).await });
    body()
}

/// The first failure among a group's ranks.
#[derive(Clone, Debug)]
pub struct RankError {
    rank: usize,
    pub(crate) inner: Arc<dyn Error + Send + Sync>,
    /// Whether the rank's own task was cancelled, as against one that it awaited.
    cancelled: bool,
}

impl RankError {
    fn of_task(rank: usize, error: TaskError) -> Self {
        Self { rank, cancelled: error.is_cancelled(), inner: Arc::new(error) }
    }

    /// The rank that failed.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// Whether a cancel or a deadline ended the rank.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled
    }

    /// The error that the rank returned, or a [`TaskError`] if it panicked or was cancelled.
    pub fn inner(&self) -> &(dyn Error + Send + Sync + 'static) {
        &*self.inner
    }
}

impl fmt::Display for RankError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} failed: {}", self.rank, self.inner)
    }
}

impl Error for RankError {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.inner.source()
    }
}
