//! Ending an actor's state: stop, kill, crash and restart.

use std::sync::Arc;

use tokio::time::Instant;

use super::dispatcher::pass_on_restart;
use super::life::{Phase, Request, Stop};
use super::mailbox::Inner;
use super::{Cause, ExitReason, Mailbox};
use crate::observe::OneLine;
use crate::task::state::{ENDED, EVICTED, KEEPS_INPUT, SYNC};
use crate::task::{Eviction, Record, Task, TaskError, TaskId, discard};
use crate::util::Panic;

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

impl Mailbox {
    pub(crate) fn stop(self: &Arc<Self>, stop: Stop) {
        self.change(|inner| {
            inner.life.stop(stop);
            if stop == Stop::Shutdown {
                let was_down = inner.life.phase() == Phase::Down;
                inner.life.disown();
                // Only a waiting call is worth a state that its supervisor did not ask for.
                if was_down && inner.queue.is_idle() {
                    inner.life.drained();
                }
            }
        });
    }

    #[expect(clippy::needless_pass_by_value, reason = "every caller makes the reason")]
    pub(crate) fn kill(self: &Arc<Self>, reason: ExitReason) {
        self.end_state(None, |inner| inner.life.kill(reason.clone()));
        for member in self.members() {
            member.kill(reason.clone());
        }
    }

    pub(super) fn restart(self: &Arc<Self>) -> Result<(), RestartError> {
        let mut result = Ok(());
        self.end_state(None, |inner| {
            result = match inner.life.refusal() {
                _ if !inner.life.has_factory() => Err(RestartError::NoFactory),
                Some(reason) => Err(RestartError::Ended(reason)),
                None if self.is_proxy() => return inner.life.forward_restart(),
                None => return inner.life.request(Request::Restart),
            };
            false
        });
        pass_on_restart(self);
        result
    }

    /// Crashes the actor. This comes before the call's handle resolves, so that whoever sees the
    /// panic finds the old state already gone.
    #[cold]
    pub(super) fn call_panicked(self: &Arc<Self>, call: &Record, panic: &Panic) {
        if !self.settings().survive_panics {
            let cause = Cause::new(format!("{call} {panic}").into());
            self.fail(&ExitReason::Crashed(cause), Some(call.id));
        }
    }

    pub(super) fn fail(self: &Arc<Self>, reason: &ExitReason, culprit: Option<TaskId>) {
        let window = self.settings().restart_window.map(|limit| (limit, Instant::now()));
        if self.end_state(culprit, |inner| inner.life.fail(reason.clone(), window)) {
            self.note_crash(reason, culprit);
            tracing::error!("{self} {}", OneLine(reason));
        }
    }

    /// Ends an actor that has no state and will get none.
    pub(super) fn give_up(self: &Arc<Self>, reason: ExitReason) {
        self.end_state(None, |inner| inner.life.give_up(reason));
    }

    /// If `change` says that it ended the state, evicts the running calls other than `spared`. If
    /// no state is to follow, fails the waiting calls too.
    pub(super) fn end_state(
        self: &Arc<Self>,
        spared: Option<TaskId>,
        change: impl FnOnce(&mut Inner) -> bool,
    ) -> bool {
        let ended = self.change(|inner| {
            let reason = change(inner).then(|| inner.life.verdict().cloned())??;
            let last = inner.life.exit().is_some();
            let mut calls = Vec::new();
            for call in inner.queue.running().filter(|call| Some(call.id) != spared) {
                let how = Eviction {
                    // A pool outlives its member.
                    requeue: !last || call.ticket().home.id != self.id,
                    retry: call.state.load().has(KEEPS_INPUT) && call.has_retries_left(),
                    run_cleanups: !inner.life.is_killed(),
                };
                calls.push((call.clone(), how));
            }
            if calls.iter().any(|(call, _)| call.body.lane().is_none() && call.is_protected()) {
                inner.life.note_torn();
            }
            if last {
                calls.extend(inner.queue.drain().into_iter().map(|call| (call, Eviction::FINAL)));
            }
            Some((reason, calls))
        });
        let Some((reason, calls)) = ended else { return false };
        if !calls.is_empty() {
            Task::evict_all(calls, &self.failure(&reason));
        }
        true
    }

    /// Whether it cannot end before some code has that is no live task: a start, or a body that
    /// could not be interrupted when its call was failed.
    pub(crate) fn is_held_up(&self) -> bool {
        self.holds_up(&self.lock())
    }

    /// Waits until it is not [held up](Self::is_held_up).
    pub(crate) async fn unhindered(&self) {
        self.until(|inner| (!self.holds_up(inner)).then_some(())).await;
    }

    fn holds_up(&self, Inner { life, queue, .. }: &Inner) -> bool {
        match life.phase() {
            // A verdict is left only during the backoff, and a pool builds no state.
            Phase::Starting => life.verdict().is_none() && self.settings().roster.is_none(),
            Phase::Retiring => {
                queue.running().any(|it| it.state.load().has(SYNC | EVICTED | ENDED))
            }
            _ => false,
        }
    }

    /// Whether a state is ending that no call has any more, so that its stop hook may be running.
    pub(crate) fn is_retiring(&self) -> bool {
        self.lock().is_retiring()
    }

    /// Waits until it is not [retiring](Self::is_retiring).
    pub(crate) async fn retired(&self) {
        self.until(|inner| (!inner.is_retiring()).then_some(())).await;
    }

    /// The last step of an actor's life, taken once its resident and its turns are all gone.
    pub(super) fn finish(self: &Arc<Self>) {
        let state = self.lock().state.take();
        discard(state);
        self.directory().remove(self);
        self.change(|inner| inner.life.end());
    }

    pub(crate) async fn join(&self) -> ExitReason {
        self.until(|inner| {
            inner.life.exit().filter(|_| inner.life.phase() == Phase::Ended).cloned()
        })
        .await
    }

    /// Waits until it has ended. Of a pool, waits only until nothing is left but its members' ends.
    pub(crate) async fn wound_up(&self) {
        if self.settings().roster.is_none() {
            self.join().await;
        } else {
            self.until(|inner| inner.life.exit().map(drop)).await;
        }
    }

    pub(super) async fn killed(&self) {
        self.until(|inner| inner.life.is_killed().then_some(())).await;
    }

    pub(super) async fn ready(&self) -> Result<(), TaskError> {
        let outcome = self.until(|inner| match inner.life.exit() {
            Some(reason) => Some(Err(reason.clone())),
            None if inner.life.will_reopen() => None,
            None => (inner.life.phase() == Phase::Running).then_some(Ok(())),
        });
        outcome.await.map_err(|reason| self.error("ready", &reason))
    }

    /// The error of a wait on this actor that is no task of its own.
    pub(super) fn error(&self, wait: &str, reason: &ExitReason) -> TaskError {
        let name = format!("{}.{wait}", self.spec.name);
        TaskError::new(TaskId::next(), name.into(), false, self.failure(reason))
    }
}

impl Inner {
    fn is_retiring(&self) -> bool {
        self.life.phase() == Phase::Retiring && self.queue.turns() == 0
    }
}
