//! What other nodes ask of this one, and whom each request is for.

use callboard_core::__private::remote::{Fault, Strike, is_forcible};
use callboard_core::{TaskErrorKind, TaskId, TaskRef};

use super::Engine;
use super::serving::Served;
use crate::calls::Role;
use crate::calls::incoming::Incoming;
use crate::types::LifeId;
use crate::wire::{self, Answer, Frame, Question, Request, Response, clip};

impl Engine {
    pub(super) fn serve(&mut self, from: LifeId, id: TaskId, request: Request<'_>, value: &[u8]) {
        let call = (from, id);
        match request {
            Request::Call { actor, watch, method, terms, baggage } => {
                let Some(local) = self.owned.callee(actor, from, watch) else {
                    return self.links.respond(from, id, Response::Bounced);
                };
                match self.submit(call, local, method, terms.unwrap_or_default(), baggage, value) {
                    Ok(served) => self.receive_guest(served),
                    Err(why) => self.links.respond(from, id, Response::Refused(clip(why))),
                }
            }
            Request::Follow(task) => {
                let Some(found) = self.find_task(task) else {
                    let node = &self.node.name;
                    let why = format!("node {node:?} no longer knows how task {task} ended");
                    return self.links.respond(from, id, Response::Refused(why));
                };
                self.follow_for(call, found, Incoming::new(Role::Followed, 0));
            }
            Request::Strike(strike) => {
                self.served.get(&call).inspect(|served| served.guest.strike(&strike));
            }
            Request::Proceed => {
                self.served.get(&call).inspect(|served| served.gate.attempts.note_counted());
            }
            Request::Credit(credits) => {
                self.served.entry(call).and_modify(|served| served.state.set_credits(credits));
                self.progress(from, id);
            }
            Request::Unread => drop(self.served.entry(call).and_modify(Served::close_stream)),
            Request::Watch(key, interest) => {
                self.with_owned(|it| it.watch(key, from, id, interest));
            }
            Request::Order(key, order) => self.with_owned(|it| it.obey(key, from, id, order)),
            Request::Ask(question) => {
                if let Some(response) = self.answer(from, id, question, value) {
                    self.links.respond(from, id, response);
                }
            }
            Request::Group(frame) => self.serve_rank(call, frame),
            Request::Publish(topic) => self.deliver_message(from, id, topic, value),
            Request::Mute(topic) => self.topics.mute(topic, from),
            Request::TakeShortcut(agrees) => self.hear_of_shortcut(call, agrees),
            Request::Transfer { to, outlives } => self.transfer(call, to, outlives),
            Request::Ping => {}
        }
    }

    /// Handles a request that cannot be read.
    pub(super) fn refuse(&mut self, from: LifeId, id: TaskId, why: String) {
        match self.served.get(&(from, id)) {
            // Only a cancel follows a call, and a refusal would say that the call never started.
            Some(served) => {
                let fault = Fault::new(TaskErrorKind::Cancelled, why);
                served.guest.strike(&Strike { fault, recursive: false, force: false });
            }
            None => self.links.respond(from, id, Response::Refused(why)),
        }
    }

    fn find_task(&self, id: TaskId) -> Option<TaskRef> {
        let offered = self.offered.get(&id).map(|(task, _)| task.clone());
        offered.or_else(|| self.node.system.find_task(id))
    }

    /// Returns `None` if the response is sent in some other way.
    fn answer(
        &mut self,
        from: LifeId,
        id: TaskId,
        question: Question,
        value: &[u8],
    ) -> Option<Response> {
        let answer = match question {
            Question::Bid(needs) if self.node.has_room_for(&needs) => {
                Answer::Load(self.owned.load())
            }
            Question::Take { revision, holders } => {
                let record = match wire::decode(value) {
                    Ok(record) => record,
                    Err(error) => return Some(Response::Refused(error.to_string())),
                };
                let done = move |engine: &mut Self, response| {
                    engine.taking -= 1;
                    engine.links.respond(from, id, response);
                };
                let refusal = self.context().take(revision, record, holders, done);
                self.taking += usize::from(refusal.is_none());
                return refusal;
            }
            Question::IsOpen(actor) => self.owned.is_open(actor, from),
            Question::Keep(actor) if self.with_owned(|it| it.extend_grace(actor)) => Answer::Yes,
            Question::Bid(_) | Question::Keep(_) => Answer::No,
            Question::Unmute(topic) => {
                self.topics.unmute(&topic, from);
                Answer::Yes
            }
            Question::Find(task) => self.find_task(task).map_or(Answer::No, |task| {
                let forcible = is_forcible(&task);
                self.offer(&[task]);
                Answer::Task { forcible }
            }),
            Question::Survey(topic) => match self.list(topic) {
                Ok(listing) => {
                    let frame = Frame::Response(id, Response::Answer(Answer::Yes));
                    self.links.send(from, &frame, &listing);
                    return None;
                }
                Err(why) => return Some(Response::Refused(why)),
            },
        };
        Some(Response::Answer(answer))
    }
}
