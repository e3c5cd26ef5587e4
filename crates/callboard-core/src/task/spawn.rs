//! Tasks that belong to no actor. Each has a Tokio task, or a blocking thread, to itself.

use std::any::Any;
use std::sync::{Arc, mpsc};
use std::thread;

use super::record::{Body, Outcome, Record};
use super::state::{BLOCKING, COOPERATIVE, SYNC};
use super::{Birth, Failure, Host, Reins, Slot, TaskErrorKind, TaskHandle, TaskOptions, TaskState};
use crate::sharded::Key;
use crate::sync::Mutex;
use crate::util::BoxFuture;

/// Runs `future` as a task: a child of the current one, if there is one.
///
/// If it is cancelled, the future is dropped at its next await.
///
/// # Panics
///
/// Outside a Tokio runtime.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), callboard::TaskError> {
/// assert_eq!(callboard::spawn_task(async { 6 * 7 }).await?, 42);
/// # Ok(()) }
/// ```
#[track_caller]
pub fn spawn_task<T: Send + 'static>(
    future: impl Future<Output = T> + Send + 'static,
) -> TaskHandle<T> {
    spawn_async(Box::pin(future), 0, None)
}

/// Runs `f` as a task on Tokio's blocking pool.
///
/// If it is cancelled after it has started, it runs on, and should return once
/// [`is_cancelled`](crate::context::is_cancelled) is true. Its value is then discarded.
///
/// # Panics
///
/// Outside a Tokio runtime.
#[track_caller]
pub fn spawn_blocking<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> TaskHandle<T> {
    spawn_sync(f, None)
}

impl TaskOptions {
    /// [`spawn_task`] with these options.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn spawn<T: Send + 'static>(
        &self,
        future: impl Future<Output = T> + Send + 'static,
    ) -> TaskHandle<T> {
        spawn_async(Box::pin(future), 0, Some(self))
    }

    /// Like [`spawn`](Self::spawn), but an ordinary cancel never drops the future. It should watch
    /// [`cancelled`](crate::context::cancelled) and return; its value is then discarded.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn spawn_cooperative<T: Send + 'static>(
        &self,
        future: impl Future<Output = T> + Send + 'static,
    ) -> TaskHandle<T> {
        spawn_async(Box::pin(future), COOPERATIVE, Some(self))
    }

    /// [`spawn_blocking`] with these options.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    #[track_caller]
    pub fn spawn_blocking<T: Send + 'static>(
        &self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> TaskHandle<T> {
        spawn_sync(f, Some(self))
    }
}

#[track_caller]
fn spawn_async<T: Send + 'static>(
    future: BoxFuture<'static, T>,
    flags: u64,
    options: Option<&TaskOptions>,
) -> TaskHandle<T> {
    let (job, handle) = Job::new(Role::Async, future, flags, options);
    job.spawn(|job| async move {
        let task = job.task();
        if task.start() {
            let slot = job.slot::<BoxFuture<'static, T>, T>();
            if let Some(future) = slot.take_input()
                && let Ok(Some(value)) = task.drive(future).await
            {
                slot.set_output(value);
            }
            task.finish().await;
        }
    });
    handle
}

#[track_caller]
fn spawn_sync<F, T>(f: F, options: Option<&TaskOptions>) -> TaskHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    let (job, handle) = Job::new(Role::Blocking, f, SYNC | BLOCKING, options);
    job.host.clone().runtime.spawn_blocking(move || job.run_sync::<F, T>());
    handle
}

/// Like [`TaskOptions::spawn_blocking`], on a thread of its own. Tasks that wait for each other
/// would wait for ever if the blocking pool had no thread left for one of them.
///
/// # Panics
///
/// Outside a Tokio runtime.
#[track_caller]
pub fn spawn_thread<F, T>(options: &TaskOptions, f: F) -> TaskHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    let (job, handle) = Job::new(Role::Blocking, f, SYNC | BLOCKING, Some(options));
    // Sent afterwards, so that it is still here to be failed if there is no thread.
    let (give, take) = mpsc::channel::<Job>();
    let counted = job.host.count_as_blocking();
    let spawned = thread::Builder::new().spawn(move || {
        if let Ok(job) = take.recv() {
            let runtime = job.host.runtime.clone();
            let _runtime = runtime.enter();
            job.run_sync::<F, T>();
        }
        drop(counted);
    });
    match spawned {
        Ok(_) => drop(give.send(job)),
        Err(error) => {
            let detail = format!("the OS gave it no thread: {error}");
            job.task.reject(&Failure::caused_by(TaskErrorKind::Panicked, detail, error));
        }
    }
    handle
}

/// The duty to run a task, which is listed with its host meanwhile. If the duty is dropped undone,
/// the runtime is going away, and the task fails with that cause.
pub(super) struct Job {
    task: Record,
    host: Arc<Host>,
    key: Key,
}

impl Job {
    #[track_caller]
    pub(super) fn new<I: Send + 'static, T: Send + 'static>(
        role: Role,
        input: I,
        flags: u64,
        options: Option<&TaskOptions>,
    ) -> (Self, TaskHandle<T>) {
        let host = Host::current();
        let body = Spawned::<I, T> { role, reins: Mutex::default(), slot: Slot::new(Some(input)) };
        let handle = TaskHandle::new(Birth::new(body.name(), flags, options, &host).deliver(body));
        handle.task.announce(options, &host, None);
        let (key, task) = host.tasks.insert_with(|_| handle.task.clone());
        if !host.accepts() {
            task.reject(&Failure::shutting_down());
        }
        (Self { task, host, key }, handle)
    }

    /// Hands the job to a Tokio task.
    pub(super) fn spawn<F: Future<Output = ()> + Send + 'static>(
        self,
        run: impl FnOnce(Self) -> F,
    ) {
        self.host.clone().runtime.spawn(run(self));
    }

    fn run_sync<F: FnOnce() -> T + 'static, T: 'static>(self) {
        let task = self.task();
        if task.start() {
            // A panic has been recorded as the task's cause.
            let _ = task.call(|| self.slot::<F, T>().run(|f| f.map(|f| f())));
            if !task.try_finish() {
                self.spawn(|job| async move { job.task().clean_up().await });
            }
        }
    }

    pub(super) fn task(&self) -> &Record {
        &self.task
    }

    pub(super) fn host(&self) -> &Host {
        &self.host
    }

    /// The slot, given the types that the job was made with.
    pub(super) fn slot<I: 'static, T: 'static>(&self) -> &Slot<I, T> {
        let body: &dyn Any = &self.task.body;
        &body.downcast_ref::<Spawned<I, T>>().expect("the types are the job's own").slot
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.task.abort();
        self.host.tasks.remove(self.key);
    }
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    Async,
    Blocking,
    After,
}

/// The input stays in the record until the task starts, so that a cancel can drop it at once.
pub(super) struct Spawned<I, T> {
    role: Role,
    reins: Mutex<Reins>,
    slot: Slot<I, T>,
}

impl<T: 'static> Spawned<(), T> {
    pub(super) fn finished(value: T) -> Self {
        let slot = Slot::new(None);
        slot.set_output(value);
        Self { role: Role::Async, reins: Mutex::default(), slot }
    }
}

impl<I: Send + 'static, T: Send + 'static> Body for Spawned<I, T> {
    fn name(&self) -> &'static str {
        match self.role {
            Role::Async => "task",
            Role::Blocking => "blocking task",
            Role::After => "after",
        }
    }

    fn waiting(&self) -> TaskState {
        match self.role {
            Role::Async | Role::Blocking => TaskState::Queued,
            Role::After => TaskState::WaitingForArgs,
        }
    }

    fn withdraw(&self) {
        self.slot.discard_input();
    }

    fn discard_output(&self) {
        self.slot.discard_output();
    }

    fn reins(&self) -> Option<&Mutex<Reins>> {
        Some(&self.reins)
    }
}

impl<I: Send + 'static, T: Send + 'static> Outcome<T> for Spawned<I, T> {
    fn take_output(&self) -> Option<T> {
        self.slot.take_output()
    }
}
