//! An actor or a nested supervisor, as its supervisor handles it. Every stop here is bounded.

use std::fmt;
use std::time::Duration;

use tokio::time::timeout;

use super::link::Owned;
use crate::actor::{Event, Supervised};
use crate::types::ExitReason;
use crate::util::BoxFuture;

pub(super) enum Child {
    Actor(Supervised, Timeouts),
    /// It needs no timeouts, since each of its own children has them.
    Supervisor(Owned),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Timeouts {
    pub(super) drain: Duration,
    pub(super) stop: Duration,
}

impl Child {
    pub(super) fn revive(&self) {
        match self {
            Self::Actor(actor, _) => actor.revive(),
            Self::Supervisor(Owned(link)) => link.revive(),
        }
    }

    /// Waits until it is down or has ended, or, if it is `starting`, has started.
    pub(super) fn event(&self, starting: bool) -> BoxFuture<'static, Event> {
        match self {
            Self::Actor(actor, _) => Box::pin(actor.event(starting)),
            Self::Supervisor(Owned(link)) => Box::pin(link.event(starting)),
        }
    }

    /// Takes its state down and keeps its waiting calls. If nothing else will do that, kills it.
    pub(super) async fn suspend(&self) {
        match self {
            Self::Actor(actor, Timeouts { drain, stop }) => {
                let is_down_within = async |limit| timeout(limit, actor.event(false)).await.is_ok();
                actor.suspend();
                if is_down_within(*drain).await {
                    return;
                }
                actor.evict();
                if is_down_within(*stop).await {
                    return;
                }
                tracing::warn!("{actor} did not stop within {stop:?}, and is interrupted");
                actor.interrupt();
                if !is_down_within(*stop).await {
                    tracing::warn!("{actor} could not be interrupted, and is killed");
                    actor.kill();
                }
            }
            Self::Supervisor(Owned(link)) => {
                link.suspend();
                link.event(false).await;
            }
        }
    }

    /// Gives up restarting it. If it is down, it ends, for `reason` unless it has failed by itself.
    pub(super) fn release(&self, reason: &ExitReason) {
        match self {
            Self::Actor(actor, _) => actor.release(reason),
            Self::Supervisor(Owned(link)) => link.release(reason),
        }
    }

    /// Tells it that the runtime is going, which is then why the calls that wait for it fail.
    pub(super) fn orphan(&self) {
        match self {
            Self::Actor(actor, _) => actor.orphan(),
            Self::Supervisor(Owned(link)) => link.stop(ExitReason::Shutdown),
        }
    }

    /// Ends a child that has been [released](Self::release).
    pub(super) async fn stop(&self, reason: &ExitReason) {
        match self {
            Self::Actor(actor, Timeouts { stop, .. }) => {
                let ends_in_time = async || timeout(*stop, actor.join()).await.is_ok();
                actor.stop();
                if ends_in_time().await {
                    return;
                }
                tracing::warn!("{actor} did not stop within {stop:?}, and its calls are failed");
                actor.fail_calls();
                if ends_in_time().await {
                    return;
                }
                tracing::warn!("{actor} has still not stopped, and is killed");
                actor.kill();
                if !ends_in_time().await {
                    tracing::warn!("{actor} is stuck in blocking code, and is left behind");
                }
            }
            Self::Supervisor(Owned(link)) => {
                link.stop(reason.clone());
                link.join().await;
            }
        }
    }
}

impl fmt::Display for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Actor(actor, _) => actor.fmt(f),
            Self::Supervisor(Owned(link)) => link.fmt(f),
        }
    }
}
