//! Running a factory or a hook.
//!
//! To users these are no tasks: they are not listed, and are nobody's parent. But they wait for
//! calls, and calls wait for them, so each has a task to stand for it in the wait graph.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use super::current::Code;
use super::waits::probe;
use super::{Body, Contained, CurrentTask, RawTask, Scope, Traits, create, end, run};
use crate::runtime::RuntimeContext;
use crate::types::Cause;
use crate::util::{BoxError, BoxFuture};

pub(crate) struct HookTask(RawTask);

impl HookTask {
    /// A start has a `scope`.
    pub(crate) fn new(
        name: String,
        runtime: Arc<RuntimeContext>,
        scope: Option<Arc<Scope>>,
    ) -> Self {
        let task = create::unlisted(Hook(runtime));
        task.with_extras(|extras| (extras.name, extras.scope) = (Some(name.into()), scope));
        Self(task)
    }

    /// Puts it behind the gate of its actor's calls.
    #[cfg(feature = "wire")]
    pub(crate) fn share_gate(&self, calls: Option<&super::TaskOptions>) {
        super::remote::set_gate(&self.0, calls.and_then(super::TaskOptions::gate));
    }

    pub(crate) fn raw(&self) -> &RawTask {
        &self.0
    }

    /// Runs the future that `make` makes. It is dropped if it is found to be in a deadlock.
    pub(crate) async fn run<'a, T>(
        &self,
        make: impl FnOnce() -> BoxFuture<'a, Result<T, BoxError>>,
    ) -> Result<T, Cause> {
        let task = &self.0;
        let mut hook = Contained::new(
            CurrentTask::enter(task, Code::Hook, false, make).map_err(Cause::from_panic)?,
        );
        poll_fn(|cx| {
            run::wake_on_cancel(task, cx.waker());
            if task.load().is_failing() {
                return Poll::Ready(Err(Cause::new(task.error().into())));
            }
            #[cfg(feature = "wire")]
            if super::remote::holds_back(task, true, || cx.waker()) {
                return Poll::Pending;
            }
            let poll = || probe::poll(task, cx, |cx| hook.get().as_mut().poll(cx));
            let polled = CurrentTask::enter(task, Code::Hook, false, poll);
            polled.map_err(Cause::from_panic)?.map_err(Cause::new)
        })
        .await
    }
}

impl Drop for HookTask {
    fn drop(&mut self) {
        // Its failure has been reported as the hook's.
        if !end::succeed(&self.0) {
            self.0.state().fail();
        }
    }
}

struct Hook(Arc<RuntimeContext>);

impl Body for Hook {
    fn name(&self) -> &'static str {
        "hook"
    }

    fn traits(&self) -> Traits {
        Traits { is_future: true, ..Traits::default() }
    }

    fn runtime(&self) -> Option<&Arc<RuntimeContext>> {
        Some(&self.0)
    }
}
