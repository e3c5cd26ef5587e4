//! A task that waits for another's result before it begins.

use std::any::Any;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use super::current::Code;
use super::spawn::{Input, Job, Role, Spawned};
use super::state::{Eviction, Snapshot};
use super::{
    AsTask, BodyFuture, CurrentTask, Payload, RawTask, Run, SharedHandle, TaskHandle, cancel,
    discard, effects, end, run,
};
use crate::runtime::Worker;
use crate::types::{Failure, TaskError, TaskErrorKind};

/// What [`after`] can wait for: a [`TaskHandle`] or a [`SharedHandle`].
pub trait Dependency<T>:
    AsTask + Future<Output = Result<T, TaskError>> + Send + Unpin + 'static
{
}

impl<T: Send + 'static> Dependency<T> for TaskHandle<T> {}
impl<T: Clone + Send + Sync + 'static> Dependency<T> for SharedHandle<T> {}

/// Makes a call once `dependency` has its value, and resolves as that call does.
///
/// Until then the task is [`WaitingForArgs`](crate::TaskState::WaitingForArgs), and holds no place
/// in any mailbox. Cancelling it leaves the dependency alone, and reaches the inner call once that
/// exists. If the dependency is cancelled, so is this task. If it fails, this task ends with
/// [`DependencyFailed`](crate::TaskErrorKind::DependencyFailed).
///
/// # Panics
///
/// Outside a Tokio runtime.
///
/// ```
/// # use callboard::{after, spawn_task};
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), callboard::TaskError> {
/// let width = spawn_task(async { 6 });
/// let area = after(width, |width| spawn_task(async move { width * 7 }));
/// assert_eq!(area.await?, 42);
/// # Ok(()) }
/// ```
#[track_caller]
pub fn after<T: Send + 'static, U: Send + 'static>(
    dependency: impl Dependency<T>,
    f: impl FnOnce(T) -> TaskHandle<U> + Send + 'static,
) -> TaskHandle<U> {
    spawn_after(dependency, f)
}

#[track_caller]
fn spawn_after<T, U, F>(mut dependency: impl Dependency<T>, f: F) -> TaskHandle<U>
where
    T: Send + 'static,
    U: Send + 'static,
    F: FnOnce(T) -> TaskHandle<U> + Send + 'static,
{
    let (mut job, handle) = Job::new(Role::After, Continuation(f), None);
    job.runtime().clone().spawn_as(Worker::Independent, async move {
        let task = &job.task().clone();
        let body: &dyn Any = task.body();
        let payload =
            body.downcast_ref::<Spawned<Continuation<F>, U>>().expect("it was just made").payload();
        let result =
            poll_fn(|cx| poll_handle(task, &mut dependency, Snapshot::is_failing, cx)).await;
        discard(Some(dependency));
        let value = match result.transpose() {
            Ok(value) => value,
            Err(error) => {
                // A runtime that is being dropped ends its tasks in any order, on several threads.
                if error.kind() == TaskErrorKind::Shutdown && job.runtime().is_being_dropped().await
                {
                    return;
                }
                end::reject(task, &error.for_dependent());
                None
            }
        };
        #[cfg(feature = "wire")]
        super::remote::wait_for_gate(task).await;
        if !run::start(task) {
            job.set_run(None);
            return discard(value);
        }
        let call = |(Continuation(f), value): (Continuation<F>, T)| {
            CurrentTask::enter(task, Code::Sync, false, || f(value))
                .inspect_err(|it| run::panicked(task, it))
        };
        if let Some(Ok(mut inner)) = payload.take_input().zip(value).map(call) {
            let delegate = inner.task_ref();
            cancel::delegate(task, &delegate);
            if let Some(Ok(value)) =
                poll_fn(|cx| poll_handle(task, &mut inner, Snapshot::is_evicted, cx)).await
            {
                payload.set_output(value);
            }
            let outcome = delegate.raw().load();
            effects::run(task, outcome.has_succeeded());
            effects::drop_all(task);
            let failure = outcome.is_failing().then(|| delegate.raw().failure());
            if end::end_as(task, failure, outcome.has_run()) {
                return job.set_run(None);
            }
        }
        job.set_run(Run::finish(task));
        poll_fn(|cx| job.poll(cx)).await;
    });
    handle
}

struct Continuation<F>(F);

impl<F: Send + 'static, U> Input<U> for Continuation<F> {
    /// The task is never run this way, since it waits before it starts.
    fn begin(_: &Payload<Self, U>) -> Option<BodyFuture> {
        None
    }
}

/// Polls a handle on behalf of `task`, until `gives_up` holds for that.
fn poll_handle<T>(
    task: &RawTask,
    handle: &mut (impl Future<Output = Result<T, TaskError>> + Unpin),
    gives_up: fn(Snapshot) -> bool,
    cx: &mut Context<'_>,
) -> Poll<Option<Result<T, TaskError>>> {
    run::wake_on_cancel(task, cx.waker());
    if gives_up(task.load()) {
        return Poll::Ready(None);
    }
    match CurrentTask::enter(task, Code::Cleanup, true, || Pin::new(handle).poll(cx)) {
        Ok(polled) => polled.map(Some),
        // A shared value's `clone` panicked, or the handle had already given its result.
        Err(panic) => {
            cancel::evict_all([(task.clone(), Eviction::FINAL)], &Failure::panicked(&panic));
            Poll::Ready(None)
        }
    }
}
