//! A task of another node that this one waits for.
//!
//! # Invariants
//!
//! 1. Its handle is resolved, or its call queued again, by exactly one command: that which ends the
//!    stage `Live`.
//! 2. It lasts until its node has said that its whole subtree has ended, or has died. So a cancel
//!    always has a way there.

use callboard_core::__private::remote::{Failed, Fault, Strike};
use callboard_core::TaskErrorKind;

use super::{Role, bad_message, cancel_for};
use crate::types::LifeId;
use crate::wire::{Request, Response};

#[derive(Debug)]
pub(crate) enum Command {
    /// Show the call as running.
    Start,
    /// Count a retry of the call, and tell its node to proceed.
    CountRetry,
    /// Give the frame's value to the stream's reader.
    DeliverItem,
    /// Resolve the handle, and if the task has not failed, with the frame's value.
    End(Option<Failed>),
    /// Resolve the handle without the node's word. Tell that so, and send it the cancel, if any.
    Abandon(Failed, Option<Strike>),
    /// Queue the call again, since it was not taken. Or if it was cut short, as far as that is safe.
    TurnBack(Option<Fault>),
    /// Its node has died, so queue the call again as far as that is safe.
    Lose(Fault),
    /// Agree to a shortcut to this life.
    TakeShortcut(LifeId),
    Send(Request<'static>),
    /// See to it that its node has something to answer.
    Ping,
}

#[derive(Debug)]
pub(crate) struct Outgoing {
    whom: LifeId,
    role: Role,
    stage: Stage,
}

#[derive(Debug)]
enum Stage {
    /// Its handle has yet to resolve. It may have been cancelled, in this tick.
    Live(Option<u64>),
    /// Its handle has resolved, and it may still run.
    Abandoned,
    /// It has ended, and its descendants have not.
    Lingering,
    /// Likewise, and this node is the middle of a shortcut.
    Offering,
    /// Likewise, and this node is the head, which waits to hear from the life `next`.
    Switching {
        next: LifeId,
        cancel: Option<Box<Strike>>,
    },
    Over,
}

impl Outgoing {
    pub(crate) fn new(whom: LifeId, role: Role) -> Self {
        Self { whom, role, stage: Stage::Live(None) }
    }

    pub(crate) fn whom(&self) -> LifeId {
        self.whom
    }

    pub(crate) fn is_live(&self) -> bool {
        matches!(self.stage, Stage::Live(_))
    }

    pub(crate) fn is_over(&self) -> bool {
        matches!(self.stage, Stage::Over)
    }

    /// Whether any life that may answer passes `test`.
    pub(crate) fn involves(&self, test: impl Fn(LifeId) -> bool) -> bool {
        test(self.whom) || matches!(self.stage, Stage::Switching { next, .. } if test(next))
    }

    pub(crate) fn hear(&mut self, from: LifeId, response: Response) -> Option<Command> {
        if !self.involves(|life| life == from) {
            return None;
        }
        let is_call = self.role != Role::Followed;
        let after_end = |lingers| if lingers { Stage::Lingering } else { Stage::Over };
        let (stage, command) = match (&mut self.stage, response) {
            (_, Response::Refused(why)) => return self.misread(&why, false),
            (Stage::Live(_), Response::Ended { failed, lingers }) => {
                (after_end(lingers), Some(Command::End(failed)))
            }
            (Stage::Live(_), Response::Started) if is_call => return Some(Command::Start),
            (Stage::Live(_), Response::Retrying) if is_call => return Some(Command::CountRetry),
            (Stage::Live(_), Response::Item) if is_call => return Some(Command::DeliverItem),
            (Stage::Live(_), Response::Bounced) if is_call => {
                (Stage::Over, Some(Command::TurnBack(None)))
            }
            (Stage::Live(_), Response::Interrupted(why)) if is_call => {
                (Stage::Over, Some(Command::TurnBack(Some(why))))
            }

            (Stage::Abandoned, Response::Ended { lingers, .. }) => (after_end(lingers), None),
            (Stage::Abandoned, Response::Started | Response::Item) => return None,
            // One that outlives its caller would else hold up its actor for good.
            (Stage::Abandoned, Response::Retrying) => return Some(Command::Send(Request::Proceed)),

            (Stage::Lingering, Response::Shortcut(next)) => {
                (Stage::Switching { next, cancel: None }, Some(Command::TakeShortcut(next)))
            }
            (Stage::Offering | Stage::Switching { .. }, Response::Shortcut(_)) => {
                return Some(Command::Send(Request::TakeShortcut(false)));
            }
            (Stage::Switching { cancel, .. }, Response::Transferred) => {
                self.whom = from;
                (Stage::Lingering, cancel.take().map(|it| Command::Send(Request::Strike(*it))))
            }
            (Stage::Lingering | Stage::Offering | Stage::Switching { .. }, Response::Done) => {
                (Stage::Over, None)
            }
            _ => return self.misread("the answer does not fit the request", true),
        };
        self.stage = stage;
        command
    }

    /// Its node could not read the request, or this one the answer. The task `may_have_run`.
    pub(crate) fn misread(&mut self, why: &str, may_have_run: bool) -> Option<Command> {
        let started = may_have_run || self.role == Role::Followed;
        let failed = Failed { fault: bad_message(why), started, outcome_unknown: started };
        self.finish().then_some(Command::End(Some(failed)))
    }

    /// An item of its stream cannot be read.
    pub(crate) fn reject_item(&mut self, why: &str) -> Command {
        let fault = bad_message(format_args!("an item cannot be read: {why}"));
        let cancel = cancel_for(&fault);
        self.abandon(Failed::new(fault, true), Some(cancel))
    }

    /// It has been cancelled in the tick `now`.
    pub(crate) fn cancel(&mut self, strike: Strike, now: u64) -> Command {
        match &mut self.stage {
            Stage::Live(struck) => *struck = struck.or(Some(now)),
            Stage::Switching { cancel, .. }
                if strike.recursive
                    && cancel.as_ref().is_none_or(|earlier| strike.force && !earlier.force) =>
            {
                *cancel = Some(Box::new(strike.clone()));
            }
            _ => {}
        }
        Command::Send(Request::Strike(strike))
    }

    /// Gives up on a cancelled task whose node has since been silent for `patience` ticks. A node that
    /// is `heard` from is waited for, since a shield or a cleanup may be what takes the time.
    pub(crate) fn tick(&mut self, now: u64, heard: u64, patience: u64) -> Option<Command> {
        let Stage::Live(Some(struck)) = self.stage else { return None };
        let silence = now - struck.max(heard);
        if silence < patience {
            return (silence >= patience / 5).then_some(Command::Ping);
        }
        let fault = Fault::new(TaskErrorKind::Cancelled, "its node does not answer");
        Some(self.abandon(Failed::unknown(fault), None))
    }

    /// Its node lives, and has been out of reach for too long.
    pub(crate) fn give_up(&mut self, why: &Fault) -> Option<Command> {
        let cancel = self.role.cancel_on_loss(why);
        self.is_live().then(|| self.abandon(Failed::unknown(why.clone()), cancel))
    }

    /// Its node has died, or this one's life has ended.
    pub(crate) fn lose(&mut self, why: &Fault) -> Option<Command> {
        self.finish().then(|| match self.role {
            Role::Call { .. } => Command::Lose(why.clone()),
            Role::Followed => Command::End(Some(Failed::unknown(why.clone()))),
        })
    }

    /// Makes this node the middle of a shortcut if it can be, and returns the tail.
    pub(crate) fn offer_shortcut(&mut self) -> Option<LifeId> {
        (matches!(self.stage, Stage::Lingering) && self.role != Role::Followed).then(|| {
            self.stage = Stage::Offering;
            self.whom
        })
    }

    pub(crate) fn withdraw_shortcut(&mut self) {
        debug_assert!(matches!(self.stage, Stage::Offering), "an offer is withdrawn once");
        self.stage = Stage::Lingering;
    }

    fn abandon(&mut self, failed: Failed, cancel: Option<Strike>) -> Command {
        debug_assert!(self.is_live(), "a handle resolves once");
        self.stage = Stage::Abandoned;
        Command::Abandon(failed, cancel)
    }

    /// Returns whether its handle had yet to resolve.
    fn finish(&mut self) -> bool {
        matches!(std::mem::replace(&mut self.stage, Stage::Over), Stage::Live(_))
    }
}
