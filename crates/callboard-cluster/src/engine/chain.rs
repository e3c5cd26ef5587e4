//! Keeping a chain of successors short when it crosses nodes.
//!
//! Say that a call from the *head* has ended on the *middle* node, and all that lingers of it is an
//! ended call to the *tail*. The middle only passes cancels down and the end up, so it drops out:
//!
//! 1. The middle offers the head a `Shortcut` to the tail.
//! 2. The head agrees. It keeps any cancel from now on, since that may find nobody.
//! 3. The middle forgets both calls, and tells the tail to `Transfer` its own to the head.
//! 4. The tail tells the head, which repeats the cancel that it has kept.
//!
//! Neighbours must not drop out at once. So a middle refuses offers while its own is open, and makes
//! none while it is a head between steps 2 and 4. Each offers at random ticks, so some get through.

use std::ops::Bound;

use callboard_core::__private::remote::{Away, Strike};
use callboard_core::TaskId;

use super::Engine;
use super::asking::{Asked, StandIn, Wait};
use super::serving::Role;
use crate::types::LifeId;
use crate::wire::{Request, Response};

/// How many lingering calls one tick looks at.
const BATCH: usize = 2048;

/// A call as its node knows it: its caller, and the id that it has there.
type Call = (LifeId, TaskId);

/// Keeps an ended task in the tree for what it has left running on another node.
pub(super) struct Subtree {
    // First, so that a stand-in is unlisted by the time that it is done.
    stand_in: Option<StandIn>,
    _away: Away,
    step: Step,
}

enum Step {
    Steady,
    /// This node is a middle.
    Offering,
    /// This node is a head, which waits to hear from the life `next`.
    Switching {
        next: LifeId,
        cancel: Option<Strike>,
    },
}

impl Subtree {
    pub(super) fn new(away: Away, stand_in: Option<StandIn>) -> Self {
        Self { stand_in, _away: away, step: Step::Steady }
    }

    pub(super) fn next(&self) -> Option<LifeId> {
        if let Step::Switching { next, .. } = self.step { Some(next) } else { None }
    }

    pub(super) fn remember(&mut self, strike: &Strike) {
        if let Step::Switching { cancel, .. } = &mut self.step
            && strike.recursive
            && cancel.as_ref().is_none_or(|earlier| strike.force && !earlier.force)
        {
            *cancel = Some(strike.clone());
        }
    }
}

impl Engine {
    /// Step 1.
    pub(super) fn offer_shortcuts(&mut self) {
        let start = self.lingering_cursor.map_or(Bound::Unbounded, Bound::Excluded);
        let calls: Vec<_> =
            self.lingering.range((start, Bound::Unbounded)).take(BATCH).copied().collect();
        self.lingering_cursor = calls.get(BATCH - 1).copied();
        for (head, id) in calls {
            let Some(served) = self.served.get_mut(&(head, id)) else {
                self.lingering.remove(&(head, id));
                continue;
            };
            if served.shortcut.is_none()
                && self.rng.bool()
                && let Some(call) = served.guest.only_lingering_call()
                && let Some(Asked { whom, wait: Wait::Subtree(subtree) }) =
                    self.asked.get_mut(&call)
                && let Subtree { stand_in: None, step: step @ Step::Steady, .. } = subtree
            {
                (*step, served.shortcut) = (Step::Offering, Some(call));
                self.links.respond(head, id, Response::Shortcut(*whom));
            }
        }
    }

    /// Step 2.
    pub(super) fn consider_shortcut(
        &mut self,
        (middle, id): Call,
        subtree: &mut Subtree,
        next: LifeId,
    ) {
        let agrees = matches!(subtree.step, Step::Steady);
        if agrees {
            subtree.step = Step::Switching { next, cancel: None };
            // Only the death of a peer is reported.
            self.links.ping(next);
        }
        self.links.request(middle, id, Request::TakeShortcut(agrees));
    }

    pub(super) fn hear_of_shortcut(&mut self, call: Call, is_taken: bool) {
        if is_taken {
            // Behind the events of any cancel that has come before.
            self.context().run(move |engine| engine.drop_out(call));
        } else if let Some(served) = self.served.get_mut(&call) {
            let offer = served.shortcut.take();
            self.withdraw_shortcut(offer);
        }
    }

    pub(super) fn withdraw_shortcut(&mut self, offer: Option<TaskId>) {
        if let Some(Asked { wait: Wait::Subtree(subtree), .. }) =
            offer.and_then(|call| self.asked.get_mut(&call))
        {
            subtree.step = Step::Steady;
        }
    }

    /// Step 3. If the subtree has ended meanwhile, the head hears that instead.
    fn drop_out(&mut self, to: Call) {
        if let Some(served) = self.served.get(&to)
            && let (Some(call), &Role::Call { outlives, .. }) = (served.shortcut, &served.role)
            && let Some(asked) = self.asked.remove(&call)
        {
            self.served.remove(&to);
            self.links.request(asked.whom, call, Request::Transfer { to, outlives });
        }
    }

    /// Step 4, at the tail.
    pub(super) fn transfer(&mut self, from: Call, (head, id): Call, outlives: bool) {
        let Some(served) = self.served.remove(&from) else {
            return self.links.respond(head, id, Response::Done);
        };
        self.withdraw_shortcut(served.shortcut);
        self.links.respond(head, id, Response::Transferred);
        let role = Role::Call { encode_result: None, stream: None, outlives };
        self.follow_for(head, id, served.guest.task().clone(), role, true);
    }

    /// Step 4, at the head.
    pub(super) fn finish_shortcut(&mut self, (tail, id): Call, subtree: &mut Subtree) {
        if let Step::Switching { cancel: Some(strike), .. } =
            std::mem::replace(&mut subtree.step, Step::Steady)
        {
            self.links.request(tail, id, Request::Strike(strike));
        }
    }
}
