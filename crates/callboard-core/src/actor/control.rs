//! Ending an actor's state, and waiting for that: stop, kill, crash, restart, `ready` and `join`.

use std::sync::Arc;

use futures_util::TryFutureExt;
use tokio::time::Instant;

use super::call::{Ticket, has_retries_left, method_of};
use super::life::{Phase, Request, Stop};
use super::mailbox::Inner;
use super::{Directory, Mailbox, pool};
use crate::runtime::choices;
use crate::runtime::recorder::Crash;
use crate::task::{Eviction, RawTask, cancel, discard, shield};
use crate::types::{Cause, ExitReason, Failure, Name, TaskError, TaskId};
use crate::util::{BoxError, OneLine};

/// Why [`ActorRef::restart`](crate::ActorRef::restart) did nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RestartError {
    /// There is nothing to build a new state with.
    #[error("the actor has no factory to restart with: spawn it with `ActorOptions::spawn_with`")]
    NoFactory,
    /// The actor is ending, or has ended.
    #[error("the actor cannot restart, because it has ended or is ending ({0})")]
    Ended(ExitReason),
}

pub(crate) fn stop(actor: &Arc<Mailbox>, stop: Stop) {
    actor.change(|inner| {
        inner.life.stop(stop);
        if stop == Stop::Shutdown {
            let was_down = inner.life.phase() == Phase::Down;
            inner.life.disown();
            // Only a waiting call is worth a state that its supervisor did not ask for.
            if was_down && inner.is_idle() {
                inner.life.drained();
            }
        }
    });
}

pub(crate) fn kill(actor: &Arc<Mailbox>, reason: &ExitReason) {
    end_state(actor, None, |inner| inner.life.kill(reason.clone()));
    actor.members().iter().for_each(|member| kill(member, reason));
}

pub(super) fn restart(actor: &Arc<Mailbox>) -> Result<(), RestartError> {
    let mut result = Ok(());
    end_state(actor, None, |inner| {
        result = match inner.life.refusal() {
            _ if !inner.life.has_factory() => Err(RestartError::NoFactory),
            Some(reason) => Err(RestartError::Ended(reason)),
            #[cfg(feature = "wire")]
            None if actor.is_proxy() => return inner.life.forward_restart(),
            None => return inner.life.request(Request::Restart),
        };
        false
    });
    pool::pass_on_restart(actor);
    result
}

/// Crashes the actor because of `call`.
#[cold]
pub(super) fn crash(actor: &Arc<Mailbox>, call: &RawTask, cause: BoxError) {
    fail(actor, &ExitReason::Crashed(Cause::new(cause)), Some(call.id()));
}

/// A crash or a failed start.
pub(crate) fn fail(actor: &Arc<Mailbox>, reason: &ExitReason, culprit: Option<TaskId>) {
    let window = actor.settings().restart_window.map(|limit| (limit, Instant::now()));
    if !end_state(actor, culprit, |inner| inner.life.fail(reason.clone(), window)) {
        return;
    }
    let recorder = actor.runtime().recorder();
    if recorder.keeps_history() {
        let (at, label, message) = (Instant::now(), actor.label(), reason.to_string().into());
        let crash = Crash {
            at,
            actor: label.id,
            type_name: label.type_name,
            name: label.name,
            task: culprit,
            message,
        };
        recorder.incidents().add_crash(Arc::<Mailbox>::downgrade(actor), crash);
    }
    tracing::error!("{actor} {}", OneLine(reason));
}

/// Ends an actor that will get no further state.
pub(super) fn give_up(actor: &Arc<Mailbox>, reason: ExitReason) {
    end_state(actor, None, |inner| inner.life.give_up(reason));
}

/// If `change` says that it ended the state, evicts the running calls other than `spared`. If no
/// state is to follow, fails the waiting calls too.
pub(super) fn end_state(
    actor: &Arc<Mailbox>,
    spared: Option<TaskId>,
    change: impl FnOnce(&mut Inner) -> bool,
) -> bool {
    let ended = actor.change(|inner| {
        let reason = change(inner).then(|| inner.life.verdict().cloned())??;
        let (is_last, run_cleanups) = (inner.life.exit().is_some(), !inner.life.is_killed());
        let evict = |call: &RawTask| {
            // A pool outlives its member.
            let requeue = !is_last || !Arc::ptr_eq(Ticket::of_call(call).home(), actor);
            (call.clone(), Eviction { requeue, retry: has_retries_left(call), run_cleanups })
        };
        let mut calls: Vec<_> =
            inner.slots.calls().filter(|it| Some(it.id()) != spared).map(evict).collect();
        if inner
            .slots
            .calls_in(None)
            .any(|call| method_of(call).save.is_none() && shield::is_protected(call))
        {
            inner.life.note_torn();
        }
        // A key tries again only for a new call.
        if is_last || actor.settings().is_key && matches!(reason, ExitReason::StartFailed(_)) {
            calls.extend(inner.queue.drain().into_iter().map(|call| (call, Eviction::FINAL)));
        }
        Some((reason, calls))
    });
    let Some((reason, calls)) = ended else { return false };
    if !calls.is_empty() {
        cancel::evict_all(calls, &actor.failure(&reason));
    }
    true
}

/// The last step of an actor's life, taken once no call holds a slot.
pub(super) fn finish(actor: &Arc<Mailbox>) {
    let state = actor.lock().state.take();
    discard(state);
    Directory::of(actor.runtime()).remove(actor);
    let own_queue = actor.change(|inner| {
        inner.slots.clear();
        inner.life.end();
        inner.drivers.take_own_queue()
    });
    own_queue.inspect(|queue| queue.close());
}

pub(crate) async fn join(actor: &Mailbox) -> ExitReason {
    actor.until(|it| it.life.exit().filter(|_| it.life.phase() == Phase::Ended).cloned()).await
}

/// Like [`join`], but of a pool, waits only until nothing is left but its members' ends.
pub(crate) async fn wound_up(actor: &Mailbox) {
    if actor.settings().members.is_none() {
        join(actor).await;
    } else {
        actor.until(|inner| inner.life.exit().map(drop)).await;
    }
}

pub(super) async fn ready(actor: &Arc<Mailbox>) -> Result<(), TaskError> {
    if actor.settings().is_key {
        actor.until(|inner| (inner.life.phase() != Phase::Retiring).then_some(())).await;
        actor.change(|inner| inner.life.wake());
    }
    let outcome = actor.until(|inner| match inner.life.exit() {
        Some(reason) => Some(Err(reason.clone())),
        None if inner.life.is_dormant() => {
            Some(inner.life.last_failure().cloned().map_or(Ok(()), Err))
        }
        None if inner.life.will_reopen() => None,
        None => (inner.life.phase() == Phase::Running).then_some(Ok(())),
    });
    let outcome = outcome.map_err(|reason| actor.failure(&reason));
    #[cfg(feature = "wire")]
    let outcome = super::remote::while_in_reach(actor, outcome);
    outcome.await.map_err(|failure| wait_error(actor, "ready", failure))
}

/// The error of a wait on `actor` that is no task of its own.
pub(super) fn wait_error(actor: &Mailbox, wait: &str, failure: Arc<Failure>) -> TaskError {
    let name = Name::Given(format!("{}.{wait}", actor.spec().name).into());
    TaskError::new(choices::task_id(), name, false, failure)
}

/// What an actor can be busy with that is no live task, as a shutdown needs to know.
#[derive(Clone, Copy)]
pub(crate) enum Busy {
    /// A start, or a body that could not be interrupted when its call was failed.
    StartOrAbandonedCall,
    StopHook,
}

impl Busy {
    pub(crate) fn is(self, actor: &Mailbox) -> bool {
        self.holds(actor, &actor.lock())
    }

    pub(crate) async fn ended(self, actor: &Mailbox) {
        actor.until(|inner| (!self.holds(actor, inner)).then_some(())).await;
    }

    fn holds(self, actor: &Mailbox, inner: &Inner) -> bool {
        let is_abandoned = |call: &RawTask| {
            call.load().is_evicted() && call.has_ended() && !call.body().traits().is_future
        };
        match (self, inner.life.phase()) {
            (Self::StopHook, _) => inner.can_retire(),
            // A verdict is left only during the backoff, and a pool builds no state.
            (_, Phase::Starting) => {
                inner.life.verdict().is_none() && actor.settings().members.is_none()
            }
            (_, Phase::Retiring) => inner.slots.calls().any(is_abandoned),
            _ => false,
        }
    }
}
