//! Tasks that belong to no actor. Each has a Tokio task, or a thread, to itself.

use std::future::{pending, poll_fn};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Waker};
use std::thread;

use super::create::{NewTask, announce};
use super::links::CancelState;
use super::state::Eviction;
use super::{
    Body, BodyFuture, CurrentTask, Outcome, Payload, RawTask, Run, Step, TaskHandle, TaskOptions,
    Traits, cancel, end, erase, limits,
};
use crate::runtime::{Registry, RuntimeContext, Worker};
use crate::types::{Failure, State, TaskError, TaskErrorKind, TaskState};
use crate::util::sharded::{Key, Sharded};
use crate::util::sync::Mutex;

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
    spawn_async(future, false, None)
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

#[track_caller]
pub(super) fn spawn_async<F>(
    future: F,
    is_cooperative: bool,
    options: Option<&TaskOptions>,
) -> TaskHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let input = erase::<Spawned<BodyFuture, F::Output>, F>(future);
    let (job, handle) =
        Job::new(if is_cooperative { Role::Cooperative } else { Role::Async }, input, options);
    job.spawn();
    handle
}

#[track_caller]
pub(super) fn spawn_sync<F, T>(f: F, options: Option<&TaskOptions>) -> TaskHandle<T>
where
    F: FnOnce() -> T + Send + 'static,
    T: Send + 'static,
{
    let (job, handle) = Job::new(Role::Blocking, Blocking(f), options);
    job.spawn_blocking();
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
    let (job, handle) = Job::new(Role::Blocking, Blocking(f), Some(options));
    // Sent afterwards, so that it is still here to be failed if there is no thread.
    let (give, take) = mpsc::channel::<Job>();
    let counted = job.runtime().count_as_blocking();
    let spawned = job.runtime().spawn_thread(thread::Builder::new(), move || {
        if let Ok(job) = take.recv() {
            job.run_here();
        }
        drop(counted);
    });
    match spawned {
        Ok(()) => drop(give.send(job)),
        Err(error) => {
            let detail = format!("the OS gave it no thread: {error}");
            end::reject(job.task(), &Failure::caused_by(TaskErrorKind::Panicked, detail, error));
        }
    }
    handle
}

/// Like [`TaskOptions::spawn`], but an `Err` fails the task, with that error's kind and with the
/// error as its source.
#[track_caller]
pub(crate) fn spawn_fallible<T: Send + 'static>(
    options: &TaskOptions,
    future: impl Future<Output = Result<T, TaskError>> + Send + 'static,
) -> TaskHandle<T> {
    options.spawn(async move {
        let error = match future.await {
            Ok(value) => return value,
            Err(error) => error,
        };
        end::fail_current(&Failure::caused_by(error.kind(), error.to_string(), error));
        pending().await
    })
}

pub(super) fn finished<T: Send + 'static>(value: T) -> TaskHandle<T> {
    let body = Spawned::<BodyFuture, T>::new(Role::Async, None, None);
    body.set_output(value);
    let handle = TaskHandle::new(NewTask::below(None, false).with_body(body));
    end::end_as(handle.raw(), None, true);
    handle
}

/// The live tasks of one runtime that belong to no actor.
#[derive(Default)]
pub(crate) struct Spawns(Sharded<RawTask>);

impl Spawns {
    pub(crate) fn list(runtime: &RuntimeContext) -> Vec<RawTask> {
        runtime.registry::<Self>().0.to_vec()
    }

    pub(crate) fn visit(runtime: &RuntimeContext, visit: impl FnMut(RawTask)) {
        runtime.registry::<Self>().0.visit(Arc::clone, visit);
    }
}

impl Registry for Spawns {
    fn index() -> usize {
        0
    }

    fn end_all(&self) {
        let tasks = self.0.to_vec().into_iter().map(|task| (task, Eviction::FINAL));
        cancel::evict_all(tasks, &Failure::runtime_dropped());
    }
}

/// The duty to run a task, which is listed meanwhile. If the duty is dropped undone, the runtime is
/// going away, and the task fails with that cause.
pub(super) struct Job {
    task: RawTask,
    key: Key,
    /// `None` once it is over.
    run: Option<Run>,
}

impl Job {
    #[track_caller]
    pub(super) fn new<I: Input<T>, T: Send + 'static>(
        role: Role,
        input: I,
        options: Option<&TaskOptions>,
    ) -> (Self, TaskHandle<T>) {
        let runtime = RuntimeContext::current();
        let new = NewTask::new(role.name(), options, &runtime);
        let handle = TaskHandle::new(new.with_body(Spawned::new(role, Some(input), Some(runtime))));
        (Self::list(handle.raw().clone(), options), handle)
    }

    fn list(task: RawTask, options: Option<&TaskOptions>) -> Self {
        #[cfg(feature = "wire")]
        super::remote::inherit_gate(&task);
        announce(&task, options, None);
        limits::set_timer(&task);
        let runtime = task.body().runtime().expect("a job has a runtime");
        let key = runtime.registry::<Spawns>().0.insert(task.clone());
        if !CurrentTask::may_submit(runtime) {
            end::reject(&task, &Failure::shutting_down());
        }
        Self { task, key, run: Some(Run::default()) }
    }

    /// Lists a call that has left its mailbox, and has nothing to be polled for now.
    pub(super) fn adopt(task: RawTask) -> Self {
        let runtime = task.body().runtime().expect("a call has a runtime");
        let key = runtime.registry::<Spawns>().0.insert(task.clone());
        runtime.note_activity();
        Self { task, key, run: None }
    }

    /// Runs the cleanups that are left, if any are.
    pub(super) fn finish(self) {
        if self.run.is_some() {
            self.spawn();
        }
    }

    pub(super) fn task(&self) -> &RawTask {
        &self.task
    }

    pub(super) fn runtime(&self) -> &Arc<RuntimeContext> {
        self.task.body().runtime().expect("a job has a runtime")
    }

    fn spawn(mut self) {
        self.runtime().clone().spawn_as(Worker::Independent, poll_fn(move |cx| self.poll(cx)));
    }

    fn spawn_blocking(self) {
        self.runtime().clone().spawn_blocking(move || {
            // Its node may have lost its lease while it waited for a thread.
            #[cfg(feature = "wire")]
            if super::remote::holds_back(&self.task, true, Waker::noop) {
                return drop(self.runtime().clone().spawn(async move {
                    super::remote::wait_for_gate(&self.task).await;
                    self.spawn_blocking();
                }));
            }
            self.run_here();
        });
    }

    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        #[cfg(feature = "wire")]
        if super::remote::holds_back(&self.task, true, || cx.waker()) {
            return Poll::Pending;
        }
        loop {
            match self.step(cx) {
                Step::Pending => return Poll::Pending,
                Step::CleanUp => {}
                Step::Over => return Poll::Ready(()),
            }
        }
    }

    /// Runs a body that is no future. Its cleanups get a Tokio task.
    fn run_here(mut self) {
        if self.step(&mut Context::from_waker(Waker::noop())) != Step::Over {
            self.spawn();
        }
    }

    fn step(&mut self, cx: &mut Context<'_>) -> Step {
        let step = self.run.as_mut().map_or(Step::Over, |run| run.poll(&self.task, &mut (), cx));
        self.run.take_if(|_| step == Step::Over);
        step
    }

    /// For a job whose owner has run the body itself: says what is left to do, if anything is.
    pub(super) fn set_run(&mut self, run: Option<Run>) {
        self.run = run;
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        if let Some(run) = &mut self.run {
            run.abort(&self.task);
        }
        self.runtime().registry::<Spawns>().0.remove(self.key);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Async,
    Cooperative,
    Blocking,
    After,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Async | Self::Cooperative => "task",
            Self::Blocking => "blocking task",
            Self::After => "after",
        }
    }
}

/// What a task that gives a `T` is spawned with.
pub(super) trait Input<T>: Sized + Send + 'static {
    fn begin(payload: &Payload<Self, T>) -> Option<BodyFuture>;
}

impl<T: 'static> Input<T> for BodyFuture {
    fn begin(payload: &Payload<Self, T>) -> Option<BodyFuture> {
        payload.take_input()
    }
}

struct Blocking<F>(F);

impl<F: FnOnce() -> T + Send + 'static, T: 'static> Input<T> for Blocking<F> {
    fn begin(payload: &Payload<Self, T>) -> Option<BodyFuture> {
        payload.run(|f| f.map(|f| f.0()));
        None
    }
}

/// The input stays here until the task starts, so that a cancel can drop it at once.
pub(super) struct Spawned<I, T> {
    role: Role,
    runtime: Option<Arc<RuntimeContext>>,
    cancel: Mutex<CancelState>,
    payload: Payload<I, T>,
}

impl<I: 'static, T: 'static> Spawned<I, T> {
    fn new(role: Role, input: Option<I>, runtime: Option<Arc<RuntimeContext>>) -> Self {
        Self { role, runtime, cancel: Mutex::default(), payload: Payload::new(input) }
    }

    pub(super) fn payload(&self) -> &Payload<I, T> {
        &self.payload
    }
}

impl<I: Input<T>, T: Send + 'static> Body for Spawned<I, T> {
    fn name(&self) -> &'static str {
        self.role.name()
    }

    fn traits(&self) -> Traits {
        // The inner call of an `after` decides how a cancel ends.
        let is_cooperative = matches!(self.role, Role::Cooperative | Role::After);
        Traits { is_future: self.role != Role::Blocking, is_cooperative, ..Traits::default() }
    }

    fn runtime(&self) -> Option<&Arc<RuntimeContext>> {
        self.runtime.as_ref()
    }

    fn begin(&self, _: &mut Option<State>) -> Option<BodyFuture> {
        I::begin(&self.payload)
    }

    fn waiting(&self) -> TaskState {
        if self.role == Role::After { TaskState::WaitingForArgs } else { TaskState::Queued }
    }

    fn withdraw(&self) {
        self.payload.discard_input();
    }

    fn discard_output(&self) {
        self.payload.discard_output();
    }

    fn cancel_state(&self) -> Option<&Mutex<CancelState>> {
        Some(&self.cancel)
    }
}

impl<I: Input<T>, T: Send + 'static> Outcome<T> for Spawned<I, T> {
    fn take_output(&self) -> Option<T> {
        self.payload.take_output()
    }

    fn set_output(&self, output: T) {
        self.payload.set_output(output);
    }
}
