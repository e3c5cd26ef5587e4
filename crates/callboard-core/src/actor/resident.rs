//! The worker that lives as long as its actor: it builds each state, serves calls, and retires it.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::backoff::Backoff;
use super::life::Phase;
use super::mailbox::Inner;
use super::worker::Worker;
use super::{Cause, ExitReason, Mailbox, State};
use crate::observe::OneLine;
use crate::task::{Contained, Frame, Scope, discard};
use crate::util::{BoxError, BoxFuture, unless};

/// A start that has waited this long for something else is logged.
const LONG_WAIT: Duration = Duration::from_secs(5);

/// How long a start's cancelled tasks have to let go of what the next start may need, such as a
/// port. It is bounded, since a blocking or cooperative one may never end.
const SCOPE_WAIT: Duration = Duration::from_secs(1);

pub(super) type Factory = Box<dyn FnMut() -> BoxFuture<'static, Result<State, BoxError>> + Send>;

/// What an actor needs that does not simply begin with the state that it was given.
pub(super) struct Plan {
    pub(super) factory: Factory,
    pub(super) backoff: Backoff,
    /// An actor that still holds what goes with this one's name.
    pub(super) predecessor: Option<Arc<Mailbox>>,
    pub(super) first_delay: Duration,
    pub(super) resources: Option<oneshot::Receiver<()>>,
    /// What the latest start has made.
    pub(super) scope: Option<Arc<Scope>>,
    /// When the latest state started.
    pub(super) since: Instant,
}

/// Dropping it ends the actor: in good order if it has [left](Self::leave), and otherwise because
/// the runtime is being dropped.
pub(super) struct Resident {
    worker: Worker,
    plan: Option<Box<Plan>>,
    left: bool,
}

impl Resident {
    pub(super) fn new(mailbox: Arc<Mailbox>, plan: Option<Box<Plan>>) -> Self {
        Self { worker: Worker::resident(mailbox), plan, left: false }
    }

    pub(super) fn mailbox(&self) -> &Arc<Mailbox> {
        &self.worker.mailbox
    }

    pub(super) fn spawn(mut self) {
        // Most steps are boxed, so that an actor carries room only for those that it takes.
        self.mailbox().clone().spawn(async move {
            let mut running = self.plan.is_none() || Box::pin(self.start()).await;
            while running {
                if self.worker.next_async_turn().await {
                    Box::pin(self.worker.serve()).await;
                }
                running = Box::pin(self.retire()).await && Box::pin(self.start()).await;
            }
            self.leave();
        });
    }

    pub(super) fn leave(&mut self) {
        self.left = true;
    }

    /// Builds a state, again and again if that fails. Returns false if the actor must end instead.
    async fn start(&mut self) -> bool {
        let mailbox = &self.worker.mailbox;
        let plan = self.plan.as_mut().expect("only an actor with a plan is started");
        loop {
            let abandoned = |inner: &Inner| {
                inner.life.exit().is_some()
                    || !inner.life.is_supervised() && mailbox.is_unwanted(inner)
            };
            let needless = || {
                mailbox
                    .until(|inner| (abandoned(inner) || inner.life.is_interrupted()).then_some(()))
            };
            // A first start that waits for nothing goes ahead even if the actor is unwanted, so
            // that its hooks run as they would have a moment earlier.
            let at_once = {
                let life = &mailbox.lock().life;
                life.phase() == Phase::Starting
                    && life.verdict().is_none()
                    && plan.resources.is_none()
                    && plan.predecessor.is_none()
            };
            if !at_once && unless(needless(), plan.wait(mailbox)).await.is_none() {
                // A call may have come since, through a reference that a hook made.
                if mailbox.change(|inner| abandoned(inner).then(|| inner.life.drained())).is_some()
                {
                    // The name is not free until its earlier holder has ended too.
                    if let Some(predecessor) = &plan.predecessor {
                        predecessor.join().await;
                    }
                    return false;
                }
                mailbox.change(|inner| inner.life.is_interrupted() && inner.life.retired());
                continue;
            }

            if !mailbox.change(|inner| inner.life.begin()) {
                return false;
            }
            match unless(mailbox.interrupted(), plan.build(mailbox)).await {
                Some(Ok(state)) => {
                    plan.since = Instant::now();
                    mailbox.change(|inner| {
                        inner.state = Some(state);
                        inner.life.started();
                    });
                    return true;
                }
                Some(Err(cause)) => mailbox.fail(&ExitReason::StartFailed(cause), None),
                None => {}
            }
            plan.end_scope(mailbox).await;
            if !mailbox.change(|inner| inner.life.retired()) {
                return false;
            }
        }
    }

    /// Runs the stop hook and drops the state. Returns whether another state may follow.
    async fn retire(&mut self) -> bool {
        let mailbox = &self.worker.mailbox;
        let (mut state, reason) =
            mailbox.change(|inner| (inner.state.take(), inner.life.take_stop_reason()));
        let mut result = Ok(());
        if let (Some(on_stop), Some(state), Some(reason)) =
            (mailbox.spec.on_stop, &mut state, &reason)
        {
            let hook = run_hook(None, || on_stop(state.access(), reason));
            result = unless(mailbox.interrupted(), hook).await.unwrap_or(Ok(()));
        }
        let dropped = Frame::enter_hook(|| drop(state)).map_err(Cause::from_panic);
        if let Err(cause) = result.and(dropped) {
            tracing::error!("{mailbox} failed to stop: {}", OneLine(&cause));
            mailbox.change(|inner| inner.life.stop_failed(cause.clone()));
        }
        // Only now, since the hook may wait for a task of the start's to finish.
        if let Some(plan) = &mut self.plan {
            plan.end_scope(mailbox).await;
        }
        mailbox.change(|inner| inner.life.retired())
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        if !self.left {
            self.mailbox().kill(ExitReason::Shutdown);
        }
        self.worker.return_turn();
        discard(self.plan.take());
        self.mailbox().change(|inner| inner.crew.vacate());
    }
}

impl Plan {
    /// Waits for whatever must come before the next state.
    async fn wait(&mut self, mailbox: &Arc<Mailbox>) {
        let lived = self.since.elapsed();
        mailbox.until(|inner| (inner.life.phase() != Phase::Down).then_some(())).await;
        if let Some(predecessor) = &self.predecessor {
            let what = || format!("for {predecessor}, whose place it takes, to end");
            warn_if_long(mailbox, what, predecessor.join()).await;
            self.predecessor = None;
        }
        if !self.first_delay.is_zero() {
            sleep(self.first_delay).await;
            self.first_delay = Duration::ZERO;
        }
        if let Some(granted) = &mut self.resources {
            mailbox.change(|inner| inner.life.unplaced());
            // The sender is dropped unused only when this actor has ended.
            let what = || format!("for its resources, {:?}", mailbox.settings().resources);
            warn_if_long(mailbox, what, granted).await;
            self.resources = None;
        }
        mailbox.change(|inner| inner.life.placed());

        let (requested, verdict) = {
            let life = &mailbox.lock().life;
            (life.is_restart_requested(), life.verdict().cloned())
        };
        let delay = match verdict {
            Some(ExitReason::StartFailed(_)) => self.backoff.after_failed_start(),
            Some(ExitReason::Crashed(_)) if !requested => self.backoff.after_crash(lived),
            Some(_) => self.backoff.after_request(lived),
            None => Duration::ZERO,
        };
        if !delay.is_zero() {
            sleep(delay).await;
        }
    }

    async fn build(&mut self, mailbox: &Mailbox) -> Result<State, Cause> {
        mailbox.note_build();
        let scope = Some(&*self.scope.insert(Scope::new(mailbox.id.number())));
        let mut state = Contained::new(run_hook(scope, &mut self.factory).await?);
        if let Some(on_start) = mailbox.spec.on_start {
            run_hook(scope, || on_start(state.get().access())).await?;
        }
        Ok(state.into_inner())
    }

    /// Ends what the latest start made.
    async fn end_scope(&mut self, mailbox: &Mailbox) {
        let Some(scope) = self.scope.take() else { return };
        let is_last_and_whole = {
            let life = &mailbox.lock().life;
            !life.is_killed() && life.exit().is_some_and(|reason| !reason.is_failure())
        };
        let cancelled = scope.end(is_last_and_whole);
        if !cancelled.is_empty() {
            let ends = async {
                for task in cancelled {
                    task.ended().await;
                }
            };
            let _ = timeout(SCOPE_WAIT, ends).await;
        }
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        // Its timers may be on another runtime, which outlives this one.
        self.scope.take().map(|scope| scope.end(true));
    }
}

async fn warn_if_long(mailbox: &Mailbox, what: impl FnOnce() -> String, wait: impl Future) {
    let mut wait = pin!(wait);
    if timeout(LONG_WAIT, &mut wait).await.is_err() {
        tracing::warn!("{mailbox} cannot start: it has waited {LONG_WAIT:?} {}", OneLine(what()));
        wait.await;
    }
}

/// Runs user code that is no task, and so nobody's parent. A start's has a `scope`.
async fn run_hook<'a, T>(
    scope: Option<&Arc<Scope>>,
    make: impl FnOnce() -> BoxFuture<'a, Result<T, BoxError>>,
) -> Result<T, Cause> {
    fn enter<R>(scope: Option<&Arc<Scope>>, code: impl FnOnce() -> R) -> Result<R, Cause> {
        let result =
            if let Some(scope) = scope { scope.enter(code) } else { Frame::enter_hook(code) };
        result.map_err(Cause::from_panic)
    }

    let mut hook = Contained::new(enter(scope, make)?);
    poll_fn(|cx| enter(scope, || hook.get().as_mut().poll(cx))?.map_err(Cause::new)).await
}
