//! The tasks of other nodes that this one waits for. Each does as its [`Outgoing`] says.

use std::sync::Arc;

use callboard_core::__private::remote::{Away, Failed, Passport, Sent, Strike};
use callboard_core::TaskId;

use super::endpoint::Outbound;
use super::streams::Credits;
use super::{Engine, PATIENCE, Shared, lost_lease, ticks_in};
use crate::calls::outgoing::{Command, Outgoing};
use crate::calls::route::{Route, Weight};
use crate::calls::{Role, bad_message};
use crate::types::{Key, LifeId, lock};
use crate::wire::{Request, clip_fault};

pub(super) struct Awaited {
    pub(super) state: Outgoing,
    pub(super) task: Task,
}

/// What stands for it in this node's tree.
pub(super) enum Task {
    /// A call that has yet to be answered.
    Call(SentCall),
    /// Any other. A stand-in's listing comes first, so that it is gone when the task is done.
    Other(Option<Listing>, Away),
}

pub(super) struct SentCall {
    pub(super) sent: Sent,
    /// Only a stream uses them.
    pub(super) credits: Credits,
    pub(super) actor: Key,
    /// Until it has started.
    pub(super) weight: Option<Weight>,
}

/// A stand-in's place in the registry.
pub(super) struct Listing(Arc<Shared>, (LifeId, TaskId));

impl Drop for Listing {
    fn drop(&mut self) {
        let stand_in = lock(&self.0.registry).stand_ins.remove(&self.1);
        drop(stand_in);
    }
}

impl SentCall {
    pub(super) fn new(sent: Sent, actor: Key, weight: Weight) -> Self {
        Self { sent, credits: Credits::default(), actor, weight: Some(weight) }
    }
}

impl Awaited {
    pub(super) fn call(whom: LifeId, outlives: bool, call: SentCall) -> Self {
        Self { state: Outgoing::new(whom, Role::Call { outlives }), task: Task::Call(call) }
    }
}

impl Engine {
    /// Makes `away` end as the task that `passport` names does.
    pub(crate) fn follow(&mut self, away: Away, Passport { home, task, .. }: Passport) {
        let listing = Listing(self.node.clone(), (home, task));
        if self.has_ended {
            return away.fail(&Failed::unknown(lost_lease(&self.node)));
        }
        if self.links.is_unreachable(home) {
            return away.fail(&Failed::unknown(self.links.cannot_reach(home)));
        }
        let (id, state) = (away.id(), Outgoing::new(home, Role::Followed));
        self.links.request(home, id, Request::Follow(task));
        self.awaited.insert(id, Awaited { state, task: Task::Other(Some(listing), away) });
    }

    pub(super) fn relay(&mut self, id: TaskId, strike: Strike) {
        let (strike, now) =
            (Strike { fault: clip_fault(strike.fault), ..strike }, self.links.ticks());
        if let Some(awaited) = self.awaited.remove(&id) {
            self.struck.extend(awaited.state.is_live().then_some(id));
            self.advance(id, awaited, &[], |state| Some(state.cancel(strike, now)));
        }
    }

    pub(super) fn review_struck(&mut self) {
        for id in std::mem::take(&mut self.struck) {
            let Some(awaited) = self.awaited.remove(&id) else { continue };
            self.struck.extend(awaited.state.is_live().then_some(id));
            let (now, heard) = (self.links.ticks(), self.links.last_heard(awaited.state.whom()));
            self.advance(id, awaited, &[], |state| state.tick(now, heard, ticks_in(PATIENCE)));
        }
    }

    /// Gives an `event` to each that is `chosen`.
    pub(super) fn advance_all(
        &mut self,
        chosen: impl Fn(&Outgoing) -> bool,
        event: impl Fn(&mut Outgoing) -> Option<Command>,
    ) {
        for (id, awaited) in self.awaited.extract_if(|_, it| chosen(&it.state)).collect::<Vec<_>>()
        {
            self.advance(id, awaited, &[], &event);
        }
    }

    /// Gives an `event`, which came with `value`, to one that has been taken out of the table. It is
    /// put back unless it is over.
    pub(super) fn advance(
        &mut self,
        id: TaskId,
        Awaited { mut state, task }: Awaited,
        value: &[u8],
        event: impl FnOnce(&mut Outgoing) -> Option<Command>,
    ) {
        let task = match event(&mut state) {
            Some(command) => self.act_for_task(id, &mut state, task, command, value),
            None => Some(task),
        };
        if let Some(task) = task.filter(|_| !state.is_over()) {
            self.awaited.insert(id, Awaited { state, task });
        }
    }

    /// Returns what is left of the task.
    fn act_for_task(
        &mut self,
        id: TaskId,
        state: &mut Outgoing,
        mut task: Task,
        command: Command,
        value: &[u8],
    ) -> Option<Task> {
        let whom = state.whom();
        match (command, &mut task) {
            (Command::End(failed), _) => {
                return Some(self.resolve(task, failed, value, !state.is_over()));
            }
            (Command::Abandon(failed, cancel), abandoned) => {
                // Whoever looks for the task from now on must not be given this failure.
                if let Task::Other(listing, _) = abandoned {
                    *listing = None;
                }
                for request in cancel.map(Request::Strike).into_iter().chain([Request::Unread]) {
                    self.links.request(whom, id, request);
                }
                return Some(self.resolve(task, Some(failed), &[], true));
            }
            (Command::Send(request), _) => self.links.request(whom, id, request),
            (Command::Ping, _) => self.links.ping(whom),
            (Command::TakeShortcut(next), _) => {
                // Only the death of a peer is reported.
                self.links.ping(next);
                self.links.request(whom, id, Request::TakeShortcut(true));
            }
            (Command::Start, Task::Call(call)) => {
                self.recount(call.actor, |route| route.note_start(&mut call.weight));
                call.sent.begin();
            }
            (Command::CountRetry, Task::Call(call)) => {
                call.sent.count_retry();
                self.links.request(whom, id, Request::Proceed);
            }
            (Command::DeliverItem, Task::Call(call)) => {
                if let Err(why) = self.deliver_item(call, value) {
                    let command = state.reject_item(&why);
                    return self.act_for_task(id, state, task, command, &[]);
                }
            }
            (Command::TurnBack(why), Task::Call(call)) => {
                self.recount(call.actor, Route::note_turned_back);
                self.requeue(task, why.map(|why| Failed::new(why, true)));
                return None;
            }
            (Command::Lose(why), Task::Call(_)) => {
                self.requeue(task, Some(Failed::unknown(why)));
                return None;
            }
            (command, Task::Other(..)) => unreachable!("{command:?} is only for a live call"),
        }
        Some(task)
    }

    /// Puts a call back in its proxy's queue. One that has `failed` goes only if it may be retried.
    fn requeue(&mut self, task: Task, failed: Option<Failed>) {
        let Task::Call(call) = task else { return };
        let sent = self.settle(call);
        match failed {
            Some(failed) => sent.lose(failed),
            None => sent.bounce(),
        }
    }

    /// Resolves a task's handle. If it `lingers`, what is returned holds its place in the tree.
    fn resolve(&mut self, task: Task, failed: Option<Failed>, value: &[u8], lingers: bool) -> Task {
        match task {
            Task::Call(call) => {
                let sent = self.settle(call);
                let outcome = failed.map_or(Ok(()), Err).and_then(|()| {
                    (Outbound::of(&sent).read_result)(&self.node, value).map_err(|why| {
                        let fault = bad_message(format_args!("its result cannot be read: {why}"));
                        Failed::new(fault, true)
                    })
                });
                Task::Other(None, sent.end(outcome, lingers))
            }
            Task::Other(listing, mut away) => {
                if lingers {
                    away.linger();
                }
                match failed {
                    Some(failed) => away.fail(&failed),
                    None => drop(away.succeed()),
                }
                Task::Other(listing, away)
            }
        }
    }
}
