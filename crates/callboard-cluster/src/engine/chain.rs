//! The middle's and the tail's steps of a [shortcut](crate::calls#shortcuts).

use std::ops::Bound;

use callboard_core::TaskId;

use super::Engine;
use crate::calls::Role;
use crate::calls::incoming::Incoming;
use crate::types::LifeId;
use crate::wire::{Request, Response};

/// How many lingering calls one tick looks at.
const BATCH: usize = 2048;

/// A call as its node knows it: its caller, and the id that it has there.
type Call = (LifeId, TaskId);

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
            if served.state.may_offer_shortcut()
                && self.rng.bool()
                && let Some(call) = served.guest.only_lingering_call()
                && let Some(awaited) = self.awaited.get_mut(&call)
                && let Some(tail) = awaited.state.offer_shortcut()
            {
                served.state.set_shortcut(Some(call));
                self.links.respond(head, id, Response::Shortcut(tail));
            }
        }
    }

    pub(super) fn hear_of_shortcut(&mut self, call: Call, is_taken: bool) {
        if is_taken {
            // Behind the events of any cancel that has come before.
            self.context().run(move |engine| engine.drop_out(call));
        } else if let Some(served) = self.served.get_mut(&call) {
            let offer = served.state.set_shortcut(None);
            self.withdraw_shortcut(offer);
        }
    }

    pub(super) fn withdraw_shortcut(&mut self, offer: Option<TaskId>) {
        if let Some(awaited) = offer.and_then(|call| self.awaited.get_mut(&call)) {
            awaited.state.withdraw_shortcut();
        }
    }

    /// Step 3. If the subtree has ended meanwhile, the head hears that instead.
    fn drop_out(&mut self, to: Call) {
        if let Some(served) = self.served.get(&to)
            && let (Some(call), Role::Call { outlives }) =
                (served.state.shortcut(), served.state.role())
            && let Some(awaited) = self.awaited.remove(&call)
        {
            self.served.remove(&to);
            self.links.request(awaited.state.whom(), call, Request::Transfer { to, outlives });
        }
    }

    /// Step 4.
    pub(super) fn transfer(&mut self, from: Call, (head, id): Call, outlives: bool) {
        let Some(served) = self.served.remove(&from) else {
            return self.links.respond(head, id, Response::Done);
        };
        self.withdraw_shortcut(served.state.shortcut());
        self.links.respond(head, id, Response::Transferred);
        self.follow_for((head, id), served.guest.task(), Incoming::ended(outlives));
    }
}
