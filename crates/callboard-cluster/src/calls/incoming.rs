//! A task of this node that another waits for.
//!
//! # Invariants
//!
//! 1. Its end is reported once, and nothing but `Done` or a shortcut follows that.
//! 2. Until it ends, an item of its stream is sent only for a credit.

use callboard_core::__private::remote::{Failed, Fault, Progress, Strike};
use callboard_core::{TaskErrorKind, TaskId};

use super::{Role, bad_message, cancel_for};
use crate::wire::{Response, clip_fault};

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Command {
    /// Send its stream's items, while [`Incoming::may_send_item`].
    SendItems,
    /// Ask again once the caller's link has room. Encoding a result copies it, so that waits.
    Postpone,
    /// Send the last items, and then what [`Incoming::end`] gives.
    End,
    /// Tell the caller that its descendants have ended too.
    Done,
}

#[derive(Debug)]
pub(crate) struct Incoming {
    role: Role,
    stage: Stage,
    credits: u32,
    /// Why its stream lacks an item. The call fails with this, however it ends.
    fault: Option<Box<Fault>>,
    /// Its stream is closed, and its method may go on for ever, so the reader is not kept waiting.
    is_cut_off: bool,
}

#[derive(Debug, PartialEq, Eq)]
enum Stage {
    /// Its end has yet to be reported.
    Live,
    /// Its descendants go on. The caller may have been offered to follow this call in its place.
    Lingering(Option<TaskId>),
    Over,
}

impl Incoming {
    /// Only a stream has `credits`.
    pub(crate) fn new(role: Role, credits: u32) -> Self {
        Self { role, stage: Stage::Live, credits, fault: None, is_cut_off: false }
    }

    /// A call whose end its caller knows of already, as after a shortcut.
    pub(crate) fn ended(outlives: bool) -> Self {
        Self { stage: Stage::Lingering(None), ..Self::new(Role::Call { outlives }, 0) }
    }

    pub(crate) fn role(&self) -> Role {
        self.role
    }

    pub(crate) fn is_call(&self) -> bool {
        self.role != Role::Followed
    }

    pub(crate) fn is_live(&self) -> bool {
        self.stage == Stage::Live
    }

    pub(crate) fn is_over(&self) -> bool {
        self.stage == Stage::Over
    }

    /// What is due for a task that has come so far.
    pub(crate) fn poll(&mut self, progress: Progress, has_backlog: bool) -> Option<Command> {
        match (&self.stage, progress) {
            (Stage::Live, Progress::Live) if !self.is_cut_off => {
                self.may_send_item(false).then_some(Command::SendItems)
            }
            (Stage::Live, _) if has_backlog => Some(Command::Postpone),
            (Stage::Live, _) => Some(Command::End),
            (Stage::Lingering(_), Progress::Done) => {
                self.stage = Stage::Over;
                Some(Command::Done)
            }
            _ => None,
        }
    }

    /// The report of its end. A call that `was_cut_short` by this node's leaving is for the actor's
    /// next home, as far as that is safe.
    pub(crate) fn end(
        &mut self,
        failed: Option<Failed>,
        lingers: bool,
        was_cut_short: bool,
    ) -> Response {
        debug_assert!(self.is_live(), "an end is reported once");
        let outcome_unknown = self.is_cut_off;
        let own = self.fault.take().map(|it| Failed { fault: *it, started: true, outcome_unknown });
        let failed = own.or(failed);
        let response = match failed.map(|it| Failed { fault: clip_fault(it.fault), ..it }) {
            Some(Failed { started: false, .. }) if was_cut_short && self.is_call() => {
                Response::Bounced
            }
            Some(Failed { fault, .. }) if was_cut_short && self.is_call() => {
                Response::Interrupted(Fault { kind: TaskErrorKind::Shutdown, ..fault })
            }
            failed => Response::Ended { failed, lingers },
        };
        let goes_on = matches!(response, Response::Ended { lingers: true, .. });
        self.stage = if goes_on { Stage::Lingering(None) } else { Stage::Over };
        response
    }

    pub(crate) fn set_credits(&mut self, credits: u32) {
        self.credits = credits;
    }

    /// What a method had emitted when it ended needs no credit.
    pub(crate) fn may_send_item(&self, has_ended: bool) -> bool {
        self.fault.is_none() && (has_ended || self.credits > 0)
    }

    pub(crate) fn note_item(&mut self) {
        self.credits = self.credits.saturating_sub(1);
    }

    /// An item cannot be sent. Returns what stops the method.
    pub(crate) fn reject_item(&mut self, why: &str) -> Strike {
        let fault = bad_message(format_args!("an item cannot be sent: {why}"));
        cancel_for(self.fault.insert(Box::new(fault)))
    }

    /// Its caller's node is lost, and so is what its stream emits, if it `has_stream`. Returns what
    /// to do to the task.
    pub(crate) fn lose_caller(&mut self, why: &Fault, has_stream: bool) -> Option<Strike> {
        // The caller may come back, and must not take the rest for the whole.
        if has_stream {
            self.fault.get_or_insert_with(|| Box::new(cancel_for(why).fault));
        }
        let cancel = self.role.cancel_on_loss(why);
        self.is_cut_off = has_stream && cancel.is_none();
        cancel
    }

    pub(crate) fn may_offer_shortcut(&self) -> bool {
        self.is_call() && self.stage == Stage::Lingering(None)
    }

    /// The call that its caller has been offered to follow in its place.
    pub(crate) fn shortcut(&self) -> Option<TaskId> {
        if let Stage::Lingering(call) = self.stage { call } else { None }
    }

    /// Opens an offer or closes it, and returns the one that was open.
    pub(crate) fn set_shortcut(&mut self, call: Option<TaskId>) -> Option<TaskId> {
        debug_assert!(call.is_none() || self.may_offer_shortcut(), "one offer is open at a time");
        let Stage::Lingering(offer) = &mut self.stage else { return None };
        std::mem::replace(offer, call)
    }
}
