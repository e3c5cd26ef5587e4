//! This node's requests that are about no task, and whom their responses are for.

use std::collections::hash_map::Entry;

use callboard_core::__private::remote::{Fault, cause, fresh_id};
use callboard_core::{ExitReason, TaskErrorKind, TaskId};
use tokio::sync::oneshot;

use super::Engine;
use super::groups::Rank;
use crate::placer::{self, SearchId};
use crate::types::{ClusterError, ClusterErrorKind, Key, LifeId, Result};
use crate::wire::{Answer, Frame, Question, Request, Response};

/// What a [`Question`] got.
pub(crate) struct Reply {
    pub(crate) answer: Answer,
    pub(crate) value: Vec<u8>,
}

pub(super) struct Asked {
    pub(super) whom: LifeId,
    pub(super) wait: Wait,
}

/// Who waits for the response.
pub(super) enum Wait {
    Watch(Key),
    Answer(oneshot::Sender<Result<Reply>>),
    Bid(SearchId),
    Offer(SearchId),
    Rank(Box<Rank>),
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
        let (id, asked) = (fresh_id(), Asked { whom, wait });
        let is_reachable = !self.links.is_unreachable(whom);
        // The link may hold a `Mute`, which must not arrive alone.
        if is_reachable || matches!(question, Question::Unmute(_)) {
            self.links.send(whom, &Frame::Request(id, Request::Ask(question)), value);
        }
        if is_reachable {
            self.asked.insert(id, asked);
        } else {
            self.lose(asked, &self.links.cannot_reach(whom));
        }
    }

    fn take_asked(&mut self, from: LifeId, id: TaskId) -> Option<Asked> {
        match self.asked.entry(id) {
            Entry::Occupied(asked) if asked.get().whom == from => Some(asked.remove()),
            _ => None,
        }
    }

    pub(super) fn hear(&mut self, from: LifeId, id: TaskId, response: Response, value: &[u8]) {
        if let Some(awaited) = self.awaited.remove(&id) {
            self.advance(id, awaited, value, |state| state.hear(from, response));
        } else if let Some(asked) = self.take_asked(from, id)
            && let Some(wait) = self.pass_on(asked, response, value)
        {
            self.asked.insert(id, Asked { whom: from, wait });
        }
    }

    /// Handles a response that cannot be read.
    pub(super) fn mishear(&mut self, from: LifeId, id: TaskId, why: &str) {
        if let Some(awaited) = self.awaited.remove(&id) {
            let is_its = awaited.state.involves(|life| life == from);
            self.advance(id, awaited, &[], |state| is_its.then(|| state.misread(why, true))?);
        } else if let Some(asked) = self.take_asked(from, id) {
            self.misunderstand(asked, why);
        }
    }

    /// Returns who still waits.
    fn pass_on(&mut self, asked: Asked, response: Response, value: &[u8]) -> Option<Wait> {
        let Asked { whom, wait } = asked;
        match (wait, response) {
            (wait, Response::Refused(why)) => self.misunderstand(Asked { whom, wait }, &why),
            (Wait::Watch(key), Response::Obeyed(order)) => {
                self.routes.get_mut(&key)?.route.note_obeyed(order);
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
            (Wait::Watch(key), Response::Moved(to)) => self.note_move(key, |it| it.note_move(to)),
            (Wait::Watch(key), Response::Exited(exit)) => self.close_proxy(key, exit.into()),
            (Wait::Answer(reply), Response::Answer(answer)) => {
                let _ = reply.send(Ok(Reply { answer, value: value.to_vec() }));
            }
            (Wait::Bid(search), Response::Answer(answer)) => {
                let load = if let Answer::Load(load) = answer { Some(load) } else { None };
                self.placer.hear_bid(search, whom, load);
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
            (wait, _) => {
                self.misunderstand(Asked { whom, wait }, "the answer does not fit the request");
            }
        }
        None
    }

    fn misunderstand(&mut self, Asked { whom, wait }: Asked, why: &str) {
        match wait {
            Wait::Watch(key) => self.release_proxy(key, ExitReason::Crashed(cause(why.to_owned()))),
            Wait::Bid(search) => self.placer.hear_bid(search, whom, None),
            Wait::Offer(search) => {
                self.placer.hear_answer(search, placer::Answer::Unfit(why.to_owned()));
            }
            Wait::Rank(rank) => self.break_off(*rank, ClusterErrorKind::BadMessage, why),
            Wait::Answer(reply) => {
                let _ = reply.send(Err(ClusterError::new(ClusterErrorKind::BadMessage, why)));
            }
        }
    }

    /// Ends a wait that will get no response.
    pub(super) fn lose(&mut self, Asked { whom, wait }: Asked, fault: &Fault) {
        let why = fault.detail.clone().unwrap_or_default();
        match wait {
            // The next life begins where this one did.
            Wait::Watch(key) if self.has_ended => {
                self.note_move(key, |it| it.note_move(Some(whom)));
            }
            Wait::Watch(key) => self.note_move(key, |route| route.note_death(why)),
            Wait::Bid(search) => self.placer.hear_bid(search, whom, None),
            Wait::Offer(search) => self.placer.hear_answer(search, placer::Answer::Declined),
            Wait::Rank(rank) => self.lose_hub(*rank, &why),
            Wait::Answer(reply) => {
                let kind = match fault.kind {
                    TaskErrorKind::Shutdown => ClusterErrorKind::Shutdown,
                    _ => ClusterErrorKind::Unavailable,
                };
                let _ = reply.send(Err(ClusterError::new(kind, why)));
            }
        }
    }
}
