//! What other nodes ask of this one.

use std::sync::Arc;
use std::task::Wake;

use callboard_core::__private::remote::{
    Failed, Fault, Gate, Guest, Progress, Strike, Terms, has_free, is_forcible,
};
use callboard_core::{TaskErrorKind, TaskId, TaskRef};
use tokio::time::Instant;

use super::{Engine, Event, lost_lease};
use crate::address::Key;
use crate::endpoint::{Accepted, Harvest, Inbound, bad_message};
use crate::frame::{Answer, Frame, Question, Request, Response, clip, clip_fault};
use crate::membership::{LifeId, Standing};
use crate::shared::{Agent, lock};
use crate::value::Encoded;

/// A task of this node that another waits for.
pub(super) struct Served {
    pub(super) guest: Guest,
    role: Role,
    /// Higher for a later one, which a task's id need not be.
    arrival: u64,
    /// Whether its end has been reported.
    ended: bool,
}

enum Role {
    Call { harvest: Option<Harvest>, outlives: bool },
    Followed,
}

impl Served {
    pub(super) fn is_call(&self) -> bool {
        matches!(self.role, Role::Call { .. })
    }
}

/// Stands at the start of a guest, and tells the engine of its progress.
#[derive(Debug)]
struct Usher {
    agent: Agent,
    caller: LifeId,
    id: TaskId,
    outlives: bool,
    inherited: Option<Instant>,
}

impl Wake for Usher {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.agent.node.tell(Event::Progress(self.caller, self.id));
    }
}

impl Gate for Usher {
    fn admit(&self) -> Result<(), Fault> {
        let Agent { node, life } = &self.agent;
        if !life.lease.is_held() {
            return Err(lost_lease(node));
        }
        // The engine cancels such calls one by one, and none may start in between.
        if !self.outlives && life.standing(self.caller) == Standing::Dead {
            return Err(Fault::new(TaskErrorKind::Cancelled, "its caller's node died"));
        }
        lock(&life.begun).push((self.caller, self.id));
        Ok(())
    }

    fn inherited_deadline(&self) -> Option<Instant> {
        self.inherited
    }
}

impl Engine {
    pub(super) fn serve(&mut self, from: LifeId, id: TaskId, request: Request<'_>, value: &[u8]) {
        let response = match request {
            Request::Call { actor, watch, .. } if !self.takes_calls(actor, from, watch) => {
                Some(Response::Bounced)
            }
            Request::Call { actor, method, terms, .. } => {
                let refusal = self.submit(from, id, actor, method, terms, value).err();
                refusal.map(|why| Response::Refused(clip(why)))
            }
            Request::Follow(task) => self.lend(from, id, task).err().map(Response::Refused),
            Request::Strike(strike) => {
                self.served.get(&(from, id)).inspect(|served| served.guest.strike(&strike));
                None
            }
            Request::Watch(actor, interest) => Some(self.add_watcher(actor, from, id, interest)),
            Request::Order(actor, order) => self.obey(actor, from, order),
            Request::Ask(question) => self.answer(from, id, question),
            Request::Group(frame) => return self.serve_rank((from, id), frame),
        };
        if let Some(response) = response {
            self.post.respond(from, id, response);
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
            None => self.post.respond(from, id, Response::Refused(why)),
        }
    }

    fn submit(
        &mut self,
        caller: LifeId,
        id: TaskId,
        actor: Key,
        method: &str,
        terms: Terms,
        arguments: &[u8],
    ) -> Result<(), String> {
        let node = &self.node.name;
        let resident = self.resident(actor).ok_or("the actor has ended")?;
        let endpoint = resident.endpoints.iter().find(|it| it.name == method).ok_or_else(|| {
            format!("node {node:?} knows no method {method:?}: it may run another version")
        })?;
        let inherited = terms.inherited.and_then(|left| Instant::now().checked_add(left));
        let outlives = terms.outlives;
        let usher = Arc::new(Usher { agent: self.agent(), caller, id, outlives, inherited });
        let options = terms.into_options(usher.clone());
        let inbound = Inbound { node: &self.node, actor: &resident.actor, options, arguments };
        let Accepted { task, harvest } = (endpoint.serve)(inbound)
            .map_err(|why| format!("node {node:?} cannot read its arguments: {why}"))?;
        let role = Role::Call { harvest: Some(harvest), outlives };
        self.receive_guest(caller, id, Guest::own(task, usher.into()), role);
        Ok(())
    }

    /// Lets another node follow a task.
    fn lend(&mut self, caller: LifeId, id: TaskId, task: TaskId) -> Result<(), String> {
        let found = self.find_task(task).ok_or_else(|| {
            format!("node {:?} no longer knows how task {task} ended", self.node.name)
        })?;
        let usher = Usher { agent: self.agent(), caller, id, outlives: true, inherited: None };
        let guest = Guest::follow(found, &Arc::new(usher).into());
        self.receive_guest(caller, id, guest, Role::Followed);
        Ok(())
    }

    fn find_task(&self, id: TaskId) -> Option<TaskRef> {
        let offered = self.offered.get(&id).map(|(task, _)| task.clone());
        offered.or_else(|| self.node.system.find_task(id))
    }

    pub(crate) fn offer(&mut self, tasks: &[TaskRef]) {
        self.offered.extend(tasks.iter().map(|task| self.node.offer(task)));
    }

    fn receive_guest(&mut self, caller: LifeId, id: TaskId, mut guest: Guest, role: Role) {
        let has_ended = guest.progress() != Progress::Live;
        self.arrivals += 1;
        let served = Served { guest, role, arrival: self.arrivals, ended: false };
        self.served.insert((caller, id), served);
        if has_ended {
            self.progress(caller, id);
        }
    }

    /// Reports how far a guest has come, if that is news.
    pub(super) fn progress(&mut self, caller: LifeId, id: TaskId) {
        let Some(served) = self.served.get_mut(&(caller, id)) else { return };
        let progress = served.guest.progress();
        if progress == Progress::Live {
            return;
        }
        if !std::mem::replace(&mut served.ended, true) {
            let harvest = match &mut served.role {
                Role::Call { harvest, .. } => harvest.take(),
                Role::Followed => None,
            };
            let (failed, value) = match harvest.and_then(|harvest| harvest(&self.node)) {
                Some(Ok(value)) => (None, value),
                Some(Err(why)) => {
                    let fault = bad_message(format_args!("its result cannot be sent: {why}"));
                    (Some(Failed { fault, started: true }), Encoded::default())
                }
                None => (served.guest.failed(), Encoded::default()),
            };
            let failed = failed.map(|it| Failed { fault: clip_fault(it.fault), ..it });
            // Such a call is for the actor's next home, as far as that is safe.
            if served.is_call()
                && caller != self.life.id
                && let Some(Failed { fault, started }) = &failed
                && self.node.is_draining()
                && served.guest.was_cut_short()
            {
                let fault = Fault { kind: TaskErrorKind::Shutdown, ..fault.clone() };
                let response =
                    if *started { Response::Interrupted(fault) } else { Response::Bounced };
                self.served.remove(&(caller, id));
                return self.post.respond(caller, id, response);
            }
            let ended = Response::Ended { failed, lingers: progress == Progress::Lingering };
            self.post.send(caller, &Frame::Response(id, ended), &value.bytes);
            self.offer(value.tasks());
        } else if progress == Progress::Done {
            self.post.respond(caller, id, Response::Done);
        }
        if progress == Progress::Done {
            self.served.remove(&(caller, id));
        }
    }

    /// Most calls end within a tick, and so cost no frame for their start.
    pub(super) fn report_starts(&mut self) {
        let begun = std::mem::take(&mut *lock(&self.life.begun));
        for (caller, id) in begun {
            if self.served.get(&(caller, id)).is_some_and(|served| !served.ended) {
                self.post.respond(caller, id, Response::Started);
            }
        }
    }

    /// Forgets the guests of the callers that are `gone`, and cancels those that were their calls.
    pub(super) fn abandon_served(&mut self, gone: impl Fn(LifeId) -> bool, why: &Fault) {
        let fault = Fault { kind: TaskErrorKind::Cancelled, ..why.clone() };
        let strike = Strike { fault, recursive: true, force: false };
        for (_, served) in self.served.extract_if(|(caller, _), _| gone(*caller)) {
            if let Role::Call { outlives: false, .. } = served.role {
                served.guest.strike(&strike);
            }
        }
    }

    /// Cancels every call that other nodes, or this one, have made here.
    pub(crate) fn cancel_served(&mut self) {
        let reason = format!("node {:?} is leaving the cluster", self.node.name);
        let mut calls: Vec<_> = self.served.values().filter(|served| served.is_call()).collect();
        // Newest first, or the end of each would start the next.
        calls.sort_by_key(|served| std::cmp::Reverse(served.arrival));
        for served in calls {
            served.guest.cut_short(&reason);
        }
    }

    /// Returns `None` if the response is sent in some other way.
    fn answer(&mut self, from: LifeId, id: TaskId, question: Question) -> Option<Response> {
        let answer = match question {
            Question::Bid(needs) => {
                let fits = !self.node.is_draining() && has_free(&self.node.system, &needs);
                if fits { Answer::Load(self.load) } else { Answer::No }
            }
            Question::Take { revision, record, holders } => {
                let done = move |engine: &mut Self, response| {
                    engine.taking -= 1;
                    engine.post.respond(from, id, response);
                };
                let refusal = self.agent().take(revision, *record, holders, done);
                self.taking += usize::from(refusal.is_none());
                return refusal;
            }
            Question::IsOpen(actor) => self.is_open(actor, from),
            Question::Keep(actor) if self.extend_grace(actor) => Answer::Yes,
            Question::Keep(_) => Answer::No,
            Question::Find(task) => self.find_task(task).map_or(Answer::No, |task| {
                let forcible = is_forcible(&task);
                self.offer(&[task]);
                Answer::Task { forcible }
            }),
            Question::Survey(topic) => match self.census(topic) {
                Ok(listing) => {
                    let frame = Frame::Response(id, Response::Answer(Answer::Yes));
                    self.post.send(from, &frame, &listing);
                    return None;
                }
                Err(why) => return Some(Response::Refused(why)),
            },
        };
        Some(Response::Answer(answer))
    }
}
