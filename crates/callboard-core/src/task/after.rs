//! A task that waits for another's result before it begins.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use super::record::{Body, Task};
use super::spawn::{Job, Role};
use super::state::{COOPERATIVE, EVICTED, FAILING};
use super::{
    AsTask, Eviction, Failure, SharedHandle, TaskError, TaskErrorKind, TaskHandle, discard,
};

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
    // Cooperative, because the inner call decides how a cancel ends.
    let (job, handle) = Job::new(Role::After, f, COOPERATIVE, None);
    job.spawn(|job| async move {
        let (task, slot) = (job.task(), job.slot::<F, U>());
        let result = poll_fn(|cx| task.poll_handle(&mut dependency, FAILING, cx)).await;
        discard(Some(dependency));
        let value = match result.transpose() {
            Ok(value) => value,
            Err(error) => {
                // A runtime that is being dropped ends its tasks in any order, on several threads.
                if error.kind() == TaskErrorKind::Shutdown && job.host().is_being_dropped().await {
                    return;
                }
                task.reject(&error.for_dependent());
                None
            }
        };
        if !task.start() {
            return discard(value);
        }
        let inner = slot.take_input().zip(value).map(|(f, value)| task.call(|| f(value)));
        let Some(Ok(mut inner)) = inner else { return task.finish().await };

        let delegate = inner.task_ref();
        task.delegate_to(&delegate);
        if let Some(Ok(value)) = poll_fn(|cx| task.poll_handle(&mut inner, EVICTED, cx)).await {
            slot.set_output(value);
        }
        task.run_effects(delegate.record().has_succeeded());
        task.drop_cleanups();
        if task.state.load().has(EVICTED) || !task.end_like(delegate.record()) {
            task.finish().await;
        }
    });
    handle
}

impl Task<dyn Body> {
    /// Polls a handle on behalf of this task, until the task gets `flag`.
    fn poll_handle<T>(
        self: &Arc<Self>,
        handle: &mut (impl Future<Output = Result<T, TaskError>> + Unpin),
        flag: u64,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<T, TaskError>>> {
        self.wake_on_cancel(cx);
        if self.state.load().has(flag) {
            return Poll::Ready(None);
        }
        match self.aside().enter(|| Pin::new(handle).poll(cx)) {
            Ok(polled) => polled.map(Some),
            // A shared value's `clone` panicked, or the handle had already given its result.
            Err(panic) => {
                Self::evict_all([(self.clone(), Eviction::FINAL)], &Failure::panicked(&panic));
                Poll::Ready(None)
            }
        }
    }
}
