//! An actor's life as a plain state machine: it decides, and the mailbox acts.
//!
//! ```text
//! Placing ──> Starting ──> Running ──> Retiring ──> Ended
//!                ^  ^                   │  │
//!                │  └───── restart ─────┘  │
//!                └───────── Down <─────────┘   (supervised)
//! ```
//!
//! A failed start and a kill lead to `Retiring` from wherever the actor is.

use std::mem;

use tokio::time::Instant;

use super::{Limit, Recent};
use crate::types::{ActorState, Cause, ExitReason};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Placing,
    Starting,
    Running,
    /// No call is admitted, and the state goes once the running ones have ended.
    Retiring,
    /// It has no state, and waits for its supervisor or its pool.
    Down,
    Ended,
}

/// Who asked the actor to finish its calls and end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    User,
    Shutdown,
}

impl From<Stop> for ExitReason {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::User => Self::Stopped,
            Stop::Shutdown => Self::Shutdown,
        }
    }
}

/// Where a new state comes from after a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Budget {
    NoFactory,
    /// `u32::MAX` is unlimited.
    Left(u32),
    Supervisor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    /// Another state may follow this one.
    Open,
    Last,
    Killed,
}

/// A request to end the state, which holds until the next one is begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Request {
    Restart,
    Suspend,
    /// A suspension that no longer waits for a start or for the stop hook.
    Interrupt,
}

pub(super) struct Life {
    phase: Phase,
    fate: Fate,
    stop: Option<Stop>,
    request: Option<Request>,
    budget: Budget,
    /// Its supervisor replaces even a state that has stopped.
    permanent: bool,
    /// It is a key: a call revives it.
    is_key: bool,
    /// Why the latest state ended, or is ending.
    verdict: Option<ExitReason>,
    restarts: u32,
    /// A call that must not be left half done was dropped, and the state is still there.
    torn: bool,
    failures: Option<Box<Failures>>,
}

/// What is remembered of an actor that has failed.
#[derive(Default)]
struct Failures {
    /// The last, unless a state has started since.
    last: Option<ExitReason>,
    recent: Recent,
}

impl Life {
    pub(super) fn new(phase: Phase, budget: Budget) -> Self {
        Self {
            phase,
            fate: Fate::Open,
            stop: None,
            request: None,
            budget,
            permanent: false,
            is_key: false,
            verdict: None,
            restarts: 0,
            torn: false,
            failures: None,
        }
    }

    #[inline]
    pub(super) fn phase(&self) -> Phase {
        self.phase
    }

    pub(super) fn restarts(&self) -> u32 {
        self.restarts
    }

    #[cfg(feature = "wire")]
    pub(super) fn restarts_left(&self) -> u32 {
        if let Budget::Left(left) = self.budget { left } else { 0 }
    }

    pub(super) fn verdict(&self) -> Option<&ExitReason> {
        self.verdict.as_ref()
    }

    /// The failure that no state has yet made good.
    pub(super) fn last_failure(&self) -> Option<&ExitReason> {
        self.failures.as_ref()?.last.as_ref()
    }

    pub(super) fn note_torn(&mut self) {
        self.torn = true;
    }

    /// What the stop hook is told. It must not take a torn state for a whole one.
    pub(super) fn take_stop_reason(&mut self) -> Option<ExitReason> {
        match (mem::take(&mut self.torn), self.verdict.clone()?) {
            (true, reason) if !reason.is_failure() => {
                Some(ExitReason::Crashed(Cause::new("a call was cut short to stop it".into())))
            }
            (_, reason) => Some(reason),
        }
    }

    pub(super) fn request_made(&self) -> Option<Request> {
        self.request
    }

    pub(super) fn has_factory(&self) -> bool {
        self.budget != Budget::NoFactory
    }

    pub(super) fn is_supervised(&self) -> bool {
        self.budget == Budget::Supervisor
    }

    pub(super) fn is_killed(&self) -> bool {
        self.fate == Fate::Killed
    }

    /// Whether a start or a stop hook that is under way must be dropped.
    pub(super) fn is_interrupted(&self) -> bool {
        self.is_killed() || self.request == Some(Request::Interrupt)
    }

    pub(super) fn is_restart_requested(&self) -> bool {
        self.request.is_some()
    }

    #[inline]
    pub(super) fn is_stopping(&self) -> bool {
        self.stop.is_some()
    }

    pub(super) fn stop_request(&self) -> Option<Stop> {
        self.stop
    }

    /// Whether new calls are accepted.
    #[inline]
    pub(super) fn is_open(&self) -> bool {
        self.fate == Fate::Open && self.stop.is_none()
    }

    /// Whether it has a state, and takes calls.
    pub(super) fn is_serving(&self) -> bool {
        self.phase == Phase::Running && self.is_open()
    }

    /// Whether it has been told to stop, and its supervisor is to start it again.
    pub(super) fn will_reopen(&self) -> bool {
        self.is_stopping() && self.fate == Fate::Open && self.is_supervised() && self.permanent
    }

    /// Why the actor ends, once it is certain that no further call will run.
    pub(super) fn exit(&self) -> Option<&ExitReason> {
        self.verdict.as_ref().filter(|_| self.fate != Fate::Open)
    }

    /// Why new calls are refused, if they are.
    pub(super) fn refusal(&self) -> Option<ExitReason> {
        self.exit().cloned().or_else(|| self.stop.map(Into::into))
    }

    pub(super) fn public_state(&self) -> ActorState {
        match self.phase {
            _ if self.is_dormant() => ActorState::Dormant,
            Phase::Retiring if self.is_key => ActorState::Stopping,
            _ if self.will_reopen() => ActorState::Restarting,
            _ if !self.is_open() => ActorState::Stopping,
            Phase::Placing => ActorState::WaitingForResources,
            Phase::Running => ActorState::Running,
            Phase::Starting | Phase::Down if self.restarts == 0 && self.verdict.is_none() => {
                ActorState::Starting
            }
            _ => ActorState::Restarting,
        }
    }

    pub(super) fn stop(&mut self, stop: Stop) {
        self.stop.get_or_insert(stop);
    }

    pub(super) fn make_permanent(&mut self) {
        self.permanent = true;
    }

    pub(super) fn make_key(&mut self) {
        (self.permanent, self.is_key) = (true, true);
    }

    /// Whether it is a key that has no state, and is building none.
    pub(super) fn is_dormant(&self) -> bool {
        self.is_key && self.phase == Phase::Down
    }

    /// A dormant key with no call has done all that a `stop` asks.
    pub(super) fn forget_stop(&mut self) {
        self.stop.take_if(|stop| *stop == Stop::User);
    }

    /// Revives a dormant key. An eviction counts as no restart.
    pub(super) fn wake(&mut self) {
        if self.is_dormant() {
            self.verdict.take_if(|verdict| !verdict.is_failure());
            self.revive();
        }
    }

    /// Takes the actor from its supervisor.
    pub(super) fn disown(&mut self) {
        if self.is_supervised() {
            self.budget = Budget::Left(0);
            self.request = None;
            self.revive();
        }
    }

    /// A start finds that it must wait for resources.
    pub(super) fn unplaced(&mut self) {
        if self.phase == Phase::Starting {
            self.phase = Phase::Placing;
        }
    }

    pub(super) fn placed(&mut self) {
        if self.phase == Phase::Placing {
            self.phase = Phase::Starting;
        }
    }

    /// A state is about to be built, unless this returns false.
    pub(super) fn begin(&mut self) -> bool {
        if self.fate == Fate::Open {
            self.restarts = self.restarts.saturating_add(self.verdict.take().is_some().into());
            self.request = self.request.filter(|&request| request != Request::Restart);
        }
        self.fate == Fate::Open
    }

    /// The state has been built and started.
    pub(super) fn started(&mut self) {
        if self.phase == Phase::Starting {
            self.phase = Phase::Running;
            self.failures.iter_mut().for_each(|failures| failures.last = None);
            if let Some(request) = self.request.take() {
                // An interruption that came too late for the start must not hit the stop hook.
                self.request(request.min(Request::Suspend));
            }
        }
    }

    /// Asks for the state to be replaced. Returns whether it was running.
    pub(super) fn request(&mut self, request: Request) -> bool {
        // A new state is coming anyway, and the supervisor must learn why the old one ended.
        if request == Request::Restart && self.is_supervised() && self.phase == Phase::Retiring {
            return false;
        }
        self.request = self.request.max(Some(request));
        let running = self.phase == Phase::Running;
        if running {
            self.retire(match request {
                Request::Restart => {
                    ExitReason::Crashed(Cause::new("a restart was requested".into()))
                }
                Request::Suspend | Request::Interrupt => ExitReason::Stopped,
            });
        }
        running
    }

    /// A crash or a failed start. Returns false if the state was lost already.
    pub(super) fn fail(&mut self, reason: ExitReason, window: Option<(Limit, Instant)>) -> bool {
        if self.fate != Fate::Open || matches!(self.verdict, Some(ExitReason::Crashed(_))) {
            return false;
        }
        self.retire(reason.clone());
        let failures = self.failures.get_or_insert_default();
        failures.last = Some(reason);
        if window.is_some_and(|(limit, now)| !failures.recent.allow(limit, now)) {
            self.budget = Budget::Left(0);
        }
        match &mut self.budget {
            Budget::Supervisor | Budget::Left(u32::MAX) => {}
            Budget::NoFactory | Budget::Left(0) => self.fate = Fate::Last,
            Budget::Left(left) => *left -= 1,
        }
        true
    }

    /// No call is left, and the actor has been told to stop or has no reference.
    pub(super) fn drained(&mut self) {
        if self.fate != Fate::Open {
            return;
        }
        if !matches!(self.verdict, Some(ExitReason::StopFailed(_))) {
            self.retire(self.stop.unwrap_or(Stop::User).into());
        }
        if self.is_supervised() && self.permanent {
            self.stop = None;
        } else {
            self.fate = Fate::Last;
        }
    }

    /// No further state will be built. Returns false if that was known.
    pub(super) fn give_up(&mut self, reason: ExitReason) -> bool {
        let news = self.fate == Fate::Open;
        if news {
            self.retire(reason);
            self.fate = Fate::Last;
        }
        news
    }

    /// Returns false if there is nothing left to kill.
    pub(super) fn kill(&mut self, reason: ExitReason) -> bool {
        if self.phase == Phase::Ended || self.is_killed() {
            return false;
        }
        // A failure that has sealed the actor's fate stays its cause.
        if !self.exit().is_some_and(ExitReason::is_failure) {
            self.retire(reason);
        }
        self.fate = Fate::Killed;
        true
    }

    /// The stop hook or the state's destructor failed. An earlier cause stands.
    pub(super) fn stop_failed(&mut self, cause: Cause) {
        if !self.is_killed() && !self.verdict.as_ref().is_some_and(ExitReason::is_failure) {
            self.verdict = Some(ExitReason::StopFailed(cause));
        }
    }

    /// The state is gone. Returns whether another may follow.
    pub(super) fn retired(&mut self) -> bool {
        if self.fate == Fate::Open {
            let down = self.request.map_or(self.is_supervised(), |it| it != Request::Restart);
            self.phase = if down { Phase::Down } else { Phase::Starting };
            self.request.take_if(|_| down);
        }
        self.fate == Fate::Open
    }

    pub(super) fn revive(&mut self) {
        if self.phase == Phase::Down {
            self.phase = Phase::Starting;
            self.request = None;
        }
    }

    pub(super) fn end(&mut self) {
        self.phase = Phase::Ended;
    }

    fn retire(&mut self, reason: ExitReason) {
        self.phase = Phase::Retiring;
        self.verdict = Some(reason);
    }
}

/// A proxy has no state to build or retire. Until it ends, its phase only shows its actor's.
#[cfg(feature = "wire")]
impl Life {
    pub(super) fn become_proxy(&mut self, has_factory: bool) {
        self.unplaced();
        if !has_factory {
            self.budget = Budget::NoFactory;
        }
    }

    pub(super) fn mirror(&mut self, state: ActorState, restarts: u32) {
        if self.fate == Fate::Open && self.request.is_none() {
            self.restarts = restarts;
            self.phase = match state {
                ActorState::WaitingForResources => Phase::Placing,
                ActorState::Starting | ActorState::Restarting => Phase::Starting,
                ActorState::Running => Phase::Running,
                ActorState::Stopping | ActorState::Dormant => self.phase,
            };
        }
    }

    /// Notes a restart for the actor's own node to carry out. It ends no state here.
    pub(super) fn forward_restart(&mut self) -> bool {
        self.request = Some(Request::Restart);
        if self.phase == Phase::Running {
            self.phase = Phase::Starting;
        }
        false
    }

    pub(super) fn take_restart(&mut self) -> bool {
        self.request.take().is_some()
    }
}
