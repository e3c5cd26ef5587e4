//! The worker that lives as long as its actor: it builds each state, serves calls, and retires it.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use super::backoff::Backoff;
use super::life::Phase;
use super::mailbox::Inner;
use super::worker::Worker;
use super::{Cause, ExitReason, Mailbox, State};
use crate::observe::OneLine;
use crate::task::{Contained, Frame, discard};
use crate::util::{BoxError, BoxFuture, unless};

pub(super) type Factory = Box<dyn FnMut() -> BoxFuture<'static, Result<State, BoxError>> + Send>;

/// What an actor needs that does not simply begin with the state that it was given.
pub(super) struct Plan {
    pub(super) factory: Factory,
    pub(super) backoff: Backoff,
    /// An actor that still holds what goes with this one's name.
    pub(super) predecessor: Option<Arc<Mailbox>>,
    pub(super) resources: Option<oneshot::Receiver<()>>,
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
            if !mailbox.change(|inner| inner.life.retired()) {
                return false;
            }
        }
    }

    /// Runs the stop hook and drops the state. Returns whether another state may follow.
    async fn retire(&mut self) -> bool {
        let mailbox = &self.worker.mailbox;
        let (mut state, reason) =
            mailbox.change(|inner| (inner.state.take(), inner.life.verdict().cloned()));
        let mut result = Ok(());
        if let (Some(on_stop), Some(state), Some(reason)) =
            (mailbox.spec.on_stop, &mut state, &reason)
        {
            let hook = run_hook(|| on_stop(state.access(), reason));
            result = unless(mailbox.interrupted(), hook).await.unwrap_or(Ok(()));
        }
        let dropped = Frame::enter_hook(|| drop(state)).map_err(Cause::from_panic);
        if let Err(cause) = result.and(dropped) {
            tracing::error!("{mailbox} failed to stop: {}", OneLine(&cause));
            mailbox.change(|inner| inner.life.stop_failed(cause.clone()));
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
            predecessor.join().await;
            self.predecessor = None;
        }
        if let Some(granted) = &mut self.resources {
            mailbox.change(|inner| inner.life.unplaced());
            // The sender is dropped unused only when this actor has ended.
            let _ = granted.await;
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
            tokio::time::sleep(delay).await;
        }
    }

    async fn build(&mut self, mailbox: &Mailbox) -> Result<State, Cause> {
        mailbox.note_build();
        let mut state = Contained::new(run_hook(&mut self.factory).await?);
        if let Some(on_start) = mailbox.spec.on_start {
            run_hook(|| on_start(state.get().access())).await?;
        }
        Ok(state.into_inner())
    }
}

/// Runs user code that is no task, and so nobody's parent.
async fn run_hook<'a, T>(
    make: impl FnOnce() -> BoxFuture<'a, Result<T, BoxError>>,
) -> Result<T, Cause> {
    let mut hook = Contained::new(Frame::enter_hook(make).map_err(Cause::from_panic)?);
    poll_fn(|cx| match Frame::enter_hook(|| hook.get().as_mut().poll(cx)) {
        Ok(polled) => polled.map_err(Cause::new),
        Err(panic) => Poll::Ready(Err(Cause::from_panic(panic))),
    })
    .await
}
