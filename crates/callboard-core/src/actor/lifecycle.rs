//! The Tokio task that builds an actor's states and retires them.
//!
//! It exists only while there is such work. [`Mailbox::unlock`] resumes it when a state is to go.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::{Instant, sleep, timeout};

use super::backoff::Backoff;
use super::life::Phase;
use super::mailbox::Inner;
use super::waits::{self, Awaited};
use super::{Mailbox, control};
use crate::task::waits::Node;
use crate::task::{Contained, HookTask, Scope, contain, discard};
use crate::types::{Cause, ExitReason, State};
use crate::util::{BoxError, BoxFuture, OneLine, unless};

/// A start that has waited this long for something else is logged.
const LONG_WAIT: Duration = Duration::from_secs(5);

/// How long a start's cancelled tasks have to let go of what the next start may need, such as a
/// port. It is bounded, since a blocking or cooperative one may never end.
const SCOPE_WAIT: Duration = Duration::from_secs(1);

pub(crate) type Factory = Box<dyn FnMut() -> BoxFuture<'static, Result<State, BoxError>> + Send>;

pub(super) struct Lifecycle {
    mailbox: Arc<Mailbox>,
    /// `None` for an actor that simply began with the state that it was given.
    plan: Option<Box<Plan>>,
    next: Next,
}

/// What a mailbox keeps of its lifecycle.
pub(super) struct Standby {
    /// Whether a [`Lifecycle`] exists. Between those, its `plan` is kept here.
    is_active: bool,
    plan: Option<Box<Plan>>,
    /// The hook that it is running, or the actor that it waits for.
    needs: Option<Box<Node>>,
}

impl Standby {
    pub(super) fn new(is_active: bool) -> Self {
        Self { is_active, plan: None, needs: None }
    }

    pub(super) fn is_active(&self) -> bool {
        self.is_active
    }

    pub(super) fn needs(&self) -> Option<Node> {
        self.needs.as_deref().cloned()
    }
}

/// What a lifecycle does next, or what dropping it means.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    Start,
    Retire,
    /// The actor is running. Dropping it does nothing.
    Rest,
    /// Dropping it ends the actor. In any earlier step, that means that the runtime is going.
    End,
}

impl Lifecycle {
    /// The lifecycle of a new actor. A pool or a proxy has no `plan`, and only holds this.
    pub(super) fn new(mailbox: Arc<Mailbox>, plan: Option<Box<Plan>>) -> Self {
        Self { mailbox, plan, next: Next::Start }
    }

    pub(super) fn resume(mailbox: &Arc<Mailbox>, inner: &mut Inner) -> Self {
        inner.standby.is_active = true;
        Self { mailbox: mailbox.clone(), plan: inner.standby.plan.take(), next: Next::Retire }
    }

    pub(super) fn mailbox(&self) -> &Arc<Mailbox> {
        &self.mailbox
    }

    /// Lets the actor end in good order when this is dropped.
    pub(super) fn end(&mut self) {
        self.next = Next::End;
    }

    pub(super) fn spawn(mut self) {
        let (home, runtime) =
            (self.mailbox.settings().home.clone(), self.mailbox.runtime().clone());
        let work = async move {
            let mailbox = self.mailbox.clone();
            loop {
                // The steps are boxed, so that the task has room only for the one that it takes.
                let mut step: BoxFuture<'_, Next> = match self.next {
                    Next::Start => Box::pin(self.start()),
                    Next::Retire => Box::pin(self.retire()),
                    Next::Rest | Next::End => return,
                };
                let next = poll_fn(|cx| mailbox.enter(|| step.as_mut().poll(cx))).await;
                drop(step);
                self.next = next;
            }
        };
        match home {
            Some(home) => home.spawn(work),
            None => drop(runtime.handle().spawn(work)),
        }
    }

    /// Builds a state, again and again if that fails.
    async fn start(&mut self) -> Next {
        let mailbox = &self.mailbox;
        let plan = self.plan.as_mut().expect("only an actor with a plan is started");
        let is_abandoned = |inner: &Inner| {
            inner.life.exit().is_some() || !inner.life.is_supervised() && mailbox.is_unwanted(inner)
        };
        loop {
            // A first start that waits for nothing goes ahead even if the actor is unwanted, so that
            // its hooks run as they would have a moment earlier.
            let is_due = {
                let life = &mailbox.lock().life;
                life.phase() == Phase::Starting
                    && life.verdict().is_none()
                    && plan.waits_for_nobody()
            };
            let needless =
                mailbox.until(|it| (is_abandoned(it) || it.life.is_interrupted()).then_some(()));
            if !is_due && unless(needless, plan.wait(mailbox)).await.is_none() {
                // A call may have come since, through a reference that a hook made.
                if mailbox
                    .change(|inner| is_abandoned(inner).then(|| inner.life.drained()))
                    .is_some()
                {
                    // The name is not free until its earlier holder has ended too.
                    plan.follow_predecessor(mailbox).await;
                    return Next::End;
                }
                mailbox.change(|inner| inner.life.is_interrupted() && inner.life.retired());
                continue;
            }

            if !mailbox.change(|inner| inner.life.begin()) {
                return Next::End;
            }
            match unless(interrupted(mailbox), plan.build(mailbox)).await {
                Some(Ok(state)) => {
                    mailbox.change(|inner| {
                        inner.state = Some(state);
                        inner.life.started();
                    });
                    return Next::Retire;
                }
                Some(Err(cause)) => control::fail(mailbox, &ExitReason::StartFailed(cause), None),
                None => {}
            }
            plan.end_scope(mailbox).await;
            if !mailbox.change(|inner| inner.life.retired()) {
                return Next::End;
            }
        }
    }

    /// Runs the stop hook and drops the state, if it is time to.
    async fn retire(&mut self) -> Next {
        let Self { mailbox, plan, next } = self;
        let retiring = mailbox.change(|inner| {
            if inner.life.phase() == Phase::Running && mailbox.is_unwanted(inner) {
                inner.life.drained();
            }
            if !inner.can_retire() {
                (inner.standby.is_active, inner.standby.plan, *next) =
                    (false, plan.take(), Next::Rest);
            }
            inner.can_retire().then(|| (inner.state.take(), inner.life.take_stop_reason()))
        });
        let Some((state, reason)) = retiring else { return Next::Rest };

        let (mut state, mut result) = (Contained::new(state), Ok(()));
        if let (Some(on_stop), Some(state), Some(reason)) =
            (mailbox.spec().on_stop, state.get(), &reason)
        {
            let (hook, _needed) = hook(mailbox, "on_stop", None);
            let stopped = hook.run(|| on_stop(state.access(), reason));
            result = unless(interrupted(mailbox), stopped).await.unwrap_or(Ok(()));
        }
        let dropped = contain(|| drop(state.into_inner())).map_err(Cause::from_panic);
        if let Err(cause) = result.and(dropped) {
            tracing::error!("{mailbox} failed to stop: {}", OneLine(&cause));
            mailbox.change(|inner| inner.life.stop_failed(cause.clone()));
        }
        // Only now, since the hook may wait for a task of the start's to finish.
        if let Some(plan) = plan {
            plan.end_scope(mailbox).await;
        }
        if mailbox.change(|inner| inner.life.retired()) { Next::Start } else { Next::End }
    }
}

impl Drop for Lifecycle {
    fn drop(&mut self) {
        match self.next {
            Next::Rest => return,
            Next::Start | Next::Retire => control::kill(&self.mailbox, &ExitReason::Shutdown),
            Next::End => {}
        }
        discard(self.plan.take());
        // While a call still holds a slot, the end is left to the lifecycle that that will resume.
        let mut inner = self.mailbox.lock();
        inner.standby.is_active = inner.slots.len() == 0;
        let is_over = inner.standby.is_active;
        drop(inner);
        if is_over {
            control::finish(&self.mailbox);
        }
    }
}

/// Where an actor's states come from, and what must come before the first.
pub(super) struct Plan {
    factory: Factory,
    backoff: Backoff,
    /// An actor that still holds what goes with this one's name or seat.
    predecessor: Option<Arc<Mailbox>>,
    first_delay: Duration,
    resources: Option<oneshot::Receiver<()>>,
    /// What the latest start has made.
    scope: Option<Arc<Scope>>,
    /// When the latest state started.
    since: Instant,
}

impl Plan {
    pub(super) fn new(
        factory: Factory,
        backoff: Backoff,
        predecessor: Option<Arc<Mailbox>>,
        first_delay: Duration,
        resources: Option<oneshot::Receiver<()>>,
    ) -> Self {
        Self {
            factory,
            backoff,
            predecessor,
            first_delay,
            resources,
            scope: None,
            since: Instant::now(),
        }
    }

    fn waits_for_nobody(&self) -> bool {
        self.resources.is_none() && self.predecessor.is_none()
    }

    async fn follow_predecessor(&mut self, mailbox: &Arc<Mailbox>) {
        if let Some(predecessor) = &self.predecessor {
            let _needed = Needed::new(mailbox, waits::node(predecessor, Awaited::Idle));
            let what = || format!("for {predecessor}, whose place it takes, to end");
            warn_if_long(mailbox, what, control::join(predecessor)).await;
        }
        self.predecessor = None;
    }

    /// Waits for whatever must come before the next state.
    async fn wait(&mut self, mailbox: &Arc<Mailbox>) {
        let lived = self.since.elapsed();
        mailbox.until(|inner| (inner.life.phase() != Phase::Down).then_some(())).await;
        self.follow_predecessor(mailbox).await;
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

    async fn build(&mut self, mailbox: &Arc<Mailbox>) -> Result<State, Cause> {
        let recorder = mailbox.runtime().recorder();
        if recorder.is_on() && mailbox.lock().life.restarts() > 0 {
            recorder.restarted(mailbox.spec().name);
        }
        let scope = self.scope.insert(Scope::new(mailbox.id())).clone();
        let (hook, _needed) = hook(mailbox, "on_start", Some(scope));
        let mut state = Contained::new(hook.run(&mut self.factory).await?);
        if let Some(on_start) = mailbox.spec().on_start {
            hook.run(|| on_start(state.get().access())).await?;
        }
        self.since = Instant::now();
        Ok(state.into_inner())
    }

    /// Ends what the latest start made.
    async fn end_scope(&mut self, mailbox: &Mailbox) {
        let Some(scope) = self.scope.take() else { return };
        let (is_last, has_failed) = {
            let life = &mailbox.lock().life;
            (
                life.exit().is_some(),
                life.is_killed() || life.verdict().is_some_and(ExitReason::is_failure),
            )
        };
        let cancelled = scope.end(is_last, has_failed);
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
        self.scope.take().map(|scope| scope.end(true, false));
    }
}

/// Shows the wait graph what the lifecycle waits for, until it is dropped.
struct Needed<'a>(&'a Mailbox);

impl<'a> Needed<'a> {
    fn new(mailbox: &'a Arc<Mailbox>, node: Node) -> Self {
        mailbox.change(|inner| inner.standby.needs = Some(Box::new(node)));
        Self(mailbox)
    }
}

impl Drop for Needed<'_> {
    fn drop(&mut self) {
        let _node = self.0.lock().standby.needs.take();
    }
}

fn hook<'a>(
    mailbox: &'a Arc<Mailbox>,
    name: &str,
    scope: Option<Arc<Scope>>,
) -> (HookTask, Needed<'a>) {
    let hook =
        HookTask::new(format!("{}.{name}", mailbox.spec().name), mailbox.runtime().clone(), scope);
    #[cfg(feature = "wire")]
    hook.share_gate(mailbox.settings().own_calls.as_ref().and_then(|calls| calls.task()));
    let needed = Needed::new(mailbox, Node::Task(hook.raw().clone()));
    (hook, needed)
}

/// Resolves when a start or a stop hook that is under way must be dropped.
async fn interrupted(mailbox: &Mailbox) {
    mailbox.until(|inner| inner.life.is_interrupted().then_some(())).await;
}

async fn warn_if_long(mailbox: &Mailbox, what: impl FnOnce() -> String, wait: impl Future) {
    let mut wait = pin!(wait);
    if timeout(LONG_WAIT, &mut wait).await.is_err() {
        tracing::warn!("{mailbox} cannot start: it has waited {LONG_WAIT:?} {}", OneLine(what()));
        wait.await;
    }
}
