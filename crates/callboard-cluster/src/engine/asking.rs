//! What this node has asked of others, and what their responses do.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use callboard_core::__private::remote::{Away, Failed, Fault, Passport, Strike, cause, fresh_id};
use callboard_core::{ExitReason, TaskErrorKind, TaskId};
use tokio::sync::oneshot;

use super::chain::Subtree;
use super::endpoint::{Outbound, bad_message};
use super::groups::Rank;
use super::routes::SentCall;
use super::serving::cancel_for;
use super::{Engine, PATIENCE, Shared, TICK, lost_lease};
use crate::placer::{self, SearchId};
use crate::types::{ClusterError, ClusterErrorKind, Key, LifeId, Result, lock};
use crate::wire::{Answer, Frame, Question, Request, Response, clip_fault};

/// What a [`Question`] got.
pub(crate) struct Reply {
    pub(crate) answer: Answer,
    pub(crate) value: Vec<u8>,
}

pub(super) struct Asked {
    pub(super) whom: LifeId,
    pub(super) wait: Wait,
}

impl Asked {
    /// Whether any life that may answer passes `test`.
    fn involves(&self, test: impl Fn(LifeId) -> bool) -> bool {
        test(self.whom) || matches!(&self.wait, Wait::Subtree(it) if it.next().is_some_and(test))
    }
}

/// What a request waits for.
pub(super) enum Wait {
    Call(SentCall),
    /// The end of a task that is followed.
    Task(Away, StandIn),
    /// The end of what a task has left running.
    Subtree(Subtree),
    /// The end of a task whose handle has resolved without it. A cancel still reaches it.
    Abandoned(Subtree),
    Watch(Key),
    Answer(oneshot::Sender<Result<Reply>>),
    Bid(SearchId, LifeId),
    Offer(SearchId),
    /// What a group's hub has to say.
    Rank(Box<Rank>),
}

/// A stand-in's place in the registry.
pub(super) struct StandIn(Arc<Shared>, (LifeId, TaskId));

impl Drop for StandIn {
    fn drop(&mut self) {
        let stand_in = lock(&self.0.registry).stand_ins.remove(&self.1);
        drop(stand_in);
    }
}

impl Engine {
    pub(crate) fn ask(
        &mut self,
        whom: LifeId,
        question: Question,
        reply: oneshot::Sender<Result<Reply>>,
    ) {
        self.send_question(whom, question, &[], Wait::Answer(reply));
    }

    pub(super) fn send_question(
        &mut self,
        whom: LifeId,
        question: Question,
        value: &[u8],
        wait: Wait,
    ) {
        let id = fresh_id();
        self.links.send(whom, &Frame::Request(id, Request::Ask(question)), value);
        self.asked.insert(id, Asked { whom, wait });
    }

    /// Makes `away` end as the task that `passport` names does.
    pub(crate) fn follow(&mut self, away: Away, passport: Passport) {
        let listing = StandIn(self.node.clone(), (passport.home, passport.task));
        if self.has_ended {
            return away.fail(&Failed::unknown(lost_lease(&self.node)));
        }
        self.links.request(passport.home, away.id(), Request::Follow(passport.task));
        self.asked
            .insert(away.id(), Asked { whom: passport.home, wait: Wait::Task(away, listing) });
    }

    pub(super) fn relay(&mut self, task: TaskId, strike: Strike) {
        let Some(asked) = self.asked.get_mut(&task) else { return };
        let strike = Strike { fault: clip_fault(strike.fault), ..strike };
        match &mut asked.wait {
            Wait::Call(_) | Wait::Task(..) => self.struck.push((task, self.links.ticks())),
            Wait::Subtree(subtree) => subtree.remember(&strike),
            _ => {}
        }
        self.links.request(asked.whom, task, Request::Strike(strike));
    }

    /// Ends the cancelled tasks whose nodes have since been silent for too long. A node that is
    /// heard from is waited for, since a shield or a cleanup may be what takes the time.
    pub(super) fn review_struck(&mut self) {
        const LIMIT: u128 = PATIENCE.as_millis() / TICK.as_millis();
        for (id, since) in std::mem::take(&mut self.struck) {
            let Some(&Asked { whom, wait: Wait::Call(_) | Wait::Task(..) }) = self.asked.get(&id)
            else {
                continue;
            };
            let silence = u128::from(self.links.ticks() - since.max(self.links.last_heard(whom)));
            if silence >= LIMIT {
                self.abandon(id, Fault::new(TaskErrorKind::Cancelled, "its node does not answer"));
                continue;
            }
            if silence >= LIMIT / 5 {
                self.links.ping(whom);
            }
            self.struck.push((id, since));
        }
    }

    /// Resolves a task's handle without its node's word.
    fn abandon(&mut self, id: TaskId, why: Fault) {
        let Some(Asked { whom, wait }) = self.asked.remove(&id) else { return };
        let failed = Failed::unknown(why);
        let wait = match wait {
            Wait::Call(call) => {
                Wait::Abandoned(Subtree::new(self.settle(call).end(Err(failed), true), None))
            }
            Wait::Task(mut away, listing) => {
                away.linger();
                away.fail(&failed);
                Wait::Abandoned(Subtree::new(away, Some(listing)))
            }
            wait => wait,
        };
        self.asked.insert(id, Asked { whom, wait });
    }

    /// Ends every wait that a user could be held up by, and cancels the calls among them.
    pub(super) fn give_up_waiting(&mut self, why: &Fault) {
        let account = why.detail.clone().unwrap_or_default();
        for id in self.asked.keys().copied().collect::<Vec<_>>() {
            match self.asked[&id] {
                Asked { whom, wait: Wait::Call(_) } => {
                    self.links.request(whom, id, Request::Strike(cancel_for(why)));
                    self.links.request(whom, id, Request::Unread);
                    self.abandon(id, why.clone());
                }
                Asked { wait: Wait::Task(..), .. } => self.abandon(id, why.clone()),
                Asked { whom, wait: Wait::Rank(_) } => self.mishear(whom, id, &account),
                _ => {}
            }
        }
    }

    fn take_asked(&mut self, from: LifeId, id: TaskId) -> Option<Wait> {
        match self.asked.entry(id) {
            Entry::Occupied(asked) if asked.get().involves(|life| life == from) => {
                Some(asked.remove().wait)
            }
            _ => None,
        }
    }

    pub(super) fn hear(&mut self, from: LifeId, id: TaskId, response: Response, value: &[u8]) {
        if let Some(wait) = self.take_asked(from, id)
            && let Some(wait) = self.advance((from, id), wait, response, value)
        {
            self.asked.insert(id, Asked { whom: from, wait });
        }
    }

    /// Handles a response that cannot be read.
    pub(super) fn mishear(&mut self, from: LifeId, id: TaskId, why: &str) {
        if let Some(wait) = self.take_asked(from, id) {
            self.misunderstand(wait, why, true);
        }
    }

    /// Returns what is still to wait for.
    fn advance(
        &mut self,
        (from, id): (LifeId, TaskId),
        wait: Wait,
        response: Response,
        value: &[u8],
    ) -> Option<Wait> {
        match (wait, response) {
            (wait, Response::Refused(why)) => self.misunderstand(wait, &why, false),
            (Wait::Call(mut call), Response::Started) => {
                self.note_start(&mut call);
                return Some(Wait::Call(call));
            }
            (Wait::Call(call), Response::Retrying) => {
                call.sent.count_retry();
                self.links.request(from, id, Request::Proceed);
                return Some(Wait::Call(call));
            }
            (Wait::Call(mut call), Response::Item) => {
                let Err(why) = self.deliver_item(&mut call, value) else {
                    return Some(Wait::Call(call));
                };
                let fault = bad_message(format_args!("an item cannot be read: {why}"));
                self.links.request(from, id, Request::Strike(cancel_for(&fault)));
                let away = self.settle(call).end(Err(Failed::new(fault, true)), true);
                return Some(Wait::Abandoned(Subtree::new(away, None)));
            }
            (Wait::Abandoned(subtree), Response::Ended { lingers, .. }) => {
                return lingers.then_some(Wait::Subtree(subtree));
            }
            (Wait::Abandoned(subtree), Response::Item) => {
                self.links.request(from, id, Request::Unread);
                return Some(Wait::Abandoned(subtree));
            }
            (wait @ Wait::Abandoned(_), Response::Started | Response::Retrying) => {
                return Some(wait);
            }
            (Wait::Call(call), Response::Ended { failed, lingers }) => {
                let sent = self.settle(call);
                let outcome = failed.map_or(Ok(()), Err).and_then(|()| {
                    (Outbound::of(&sent).read_result)(&self.node, value).map_err(|why| {
                        let fault = bad_message(format_args!("its result cannot be read: {why}"));
                        Failed::new(fault, true)
                    })
                });
                let away = sent.end(outcome, lingers);
                return lingers.then(|| Wait::Subtree(Subtree::new(away, None)));
            }
            (Wait::Call(call), Response::Bounced) => self.turn_back(call).bounce(),
            (Wait::Call(call), Response::Interrupted(why)) => {
                self.turn_back(call).lose(Failed::new(why, true));
            }
            (Wait::Task(mut away, listing), Response::Ended { failed, lingers }) => {
                if lingers {
                    away.linger();
                }
                match failed {
                    Some(failed) => away.fail(&failed),
                    None => drop(away.succeed()),
                }
                return lingers.then(|| Wait::Subtree(Subtree::new(away, Some(listing))));
            }
            (Wait::Subtree(mut subtree), Response::Shortcut(next)) => {
                self.consider_shortcut((from, id), &mut subtree, next);
                return Some(Wait::Subtree(subtree));
            }
            (Wait::Subtree(mut subtree), Response::Transferred) => {
                self.finish_shortcut((from, id), &mut subtree);
                return Some(Wait::Subtree(subtree));
            }
            (Wait::Subtree(_), Response::Done) => {}
            (Wait::Watch(key), Response::Obeyed(order)) => {
                self.note_obeyed(key, order);
                return Some(Wait::Watch(key));
            }
            (Wait::Watch(key), Response::Waiting) => {
                self.note_status(key, None);
                return Some(Wait::Watch(key));
            }
            (Wait::Watch(key), Response::Status { state, restarts }) => {
                self.note_status(key, Some((state, restarts)));
                return Some(Wait::Watch(key));
            }
            (Wait::Watch(key), Response::Moved(to)) => self.note_move(key, to),
            (Wait::Watch(key), Response::Exited(exit)) => self.close_proxy(key, exit.into()),
            (Wait::Answer(reply), Response::Answer(answer)) => {
                let _ = reply.send(Ok(Reply { answer, value: value.to_vec() }));
            }
            (Wait::Bid(search, _), Response::Answer(answer)) => {
                let load = if let Answer::Load(load) = answer { Some(load) } else { None };
                self.placer.hear_bid(search, from, load);
            }
            (Wait::Offer(search), Response::Answer(Answer::Yes)) => {
                self.placer.hear_answer(search, placer::Answer::Taken);
            }
            (Wait::Offer(search), Response::Answer(_)) => {
                self.placer.hear_answer(search, placer::Answer::Declined);
            }
            (Wait::Rank(rank), Response::Group(frame)) => {
                return self.hear_hub(rank, frame).map(Wait::Rank);
            }
            (wait, _) => self.misunderstand(wait, "the answer does not fit the request", true),
        }
        None
    }

    fn misunderstand(&mut self, wait: Wait, why: &str, started: bool) {
        match wait {
            Wait::Call(call) => {
                let failed = Failed { fault: bad_message(why), started, outcome_unknown: started };
                self.settle(call).end(Err(failed), false);
            }
            Wait::Task(away, _) => away.fail(&Failed::unknown(bad_message(why))),
            Wait::Subtree(_) | Wait::Abandoned(_) => {}
            Wait::Watch(key) => self.release_proxy(key, ExitReason::Crashed(cause(why.to_owned()))),
            Wait::Bid(search, from) => self.placer.hear_bid(search, from, None),
            Wait::Offer(search) => {
                self.placer.hear_answer(search, placer::Answer::Unfit(why.to_owned()));
            }
            Wait::Rank(rank) => self.break_off(*rank, why),
            Wait::Answer(reply) => {
                let _ = reply.send(Err(ClusterError::new(ClusterErrorKind::BadMessage, why)));
            }
        }
    }

    /// Gives up on all that was asked of the lives that are `gone`.
    pub(super) fn lose_asked(&mut self, gone: impl Fn(LifeId) -> bool, fault: &Fault) {
        let why = fault.detail.clone().unwrap_or_default();
        let lost: Vec<_> = self.asked.extract_if(|_, asked| asked.involves(&gone)).collect();
        for (_, Asked { wait, .. }) in lost {
            match wait {
                Wait::Call(call) => self.settle(call).lose(Failed::unknown(fault.clone())),
                Wait::Task(away, _) => away.fail(&Failed::unknown(fault.clone())),
                Wait::Subtree(_) | Wait::Abandoned(_) => {}
                Wait::Watch(key) => self.note_silence(key, &why),
                Wait::Bid(search, from) => self.placer.hear_bid(search, from, None),
                Wait::Offer(search) => self.placer.hear_answer(search, placer::Answer::Declined),
                Wait::Rank(rank) => self.lose_hub(*rank, &why),
                Wait::Answer(reply) => {
                    let kind = match fault.kind {
                        TaskErrorKind::Shutdown => ClusterErrorKind::Shutdown,
                        _ => ClusterErrorKind::Unavailable,
                    };
                    let _ = reply.send(Err(ClusterError::new(kind, why.clone())));
                }
            }
        }
    }
}
