//! What other nodes ask of this one.

use std::sync::Arc;
use std::task::Waker;

use callboard_core::__private::remote::{
    Failed, Fault, Guest, Progress, Strike, Terms, is_forcible,
};
use callboard_core::{TaskErrorKind, TaskId, TaskRef};
use tokio::time::Instant;

use super::Engine;
use super::endpoint::{Accepted, EncodeResult, Inbound, bad_message, without_type};
use super::gate::{Attempts, GuestGate};
use super::streams::{CREDITS, Source};
use super::values::Encoded;
use crate::types::{Key, LifeId, lock};
use crate::wire::{self, Answer, Baggage, Frame, Question, Request, Response, clip, clip_fault};

/// A task of this node that another waits for.
pub(super) struct Served {
    pub(super) guest: Guest,
    gate: Arc<GuestGate>,
    pub(super) role: Role,
    /// Higher for a later one, which a task's id need not be.
    arrival: u64,
    /// Whether its end has been reported.
    ended: bool,
    /// The call that the caller has been offered to follow in its place.
    pub(super) shortcut: Option<TaskId>,
}

pub(super) enum Role {
    Call { encode_result: Option<EncodeResult>, stream: Option<Box<Stream>>, outlives: bool },
    Followed,
}

pub(super) struct Stream {
    items: Box<dyn Source>,
    credits: u32,
    /// Why an item could not be sent. The call fails with this, however it ends.
    fault: Option<Fault>,
}

impl Served {
    pub(super) fn is_call(&self) -> bool {
        matches!(self.role, Role::Call { .. })
    }

    fn stream(&mut self) -> Option<&mut Stream> {
        if let Role::Call { stream, .. } = &mut self.role { stream.as_deref_mut() } else { None }
    }
}

impl Engine {
    pub(super) fn serve(&mut self, from: LifeId, id: TaskId, request: Request<'_>, value: &[u8]) {
        let response = match request {
            Request::Call { actor, watch, .. } if !self.takes_calls(actor, from, watch) => {
                Some(Response::Bounced)
            }
            Request::Call { actor, method, terms, baggage, .. } => {
                let refusal = self.submit((from, id), actor, method, terms, baggage, value).err();
                refusal.map(|why| Response::Refused(clip(why)))
            }
            Request::Follow(task) => self.lend(from, id, task).err().map(Response::Refused),
            Request::Strike(strike) => {
                self.served.get(&(from, id)).inspect(|served| served.guest.strike(&strike));
                None
            }
            Request::Proceed => {
                self.served.get(&(from, id)).inspect(|served| served.gate.attempts.note_counted());
                None
            }
            Request::Credit(credits) => {
                if let Some(stream) = self.served.get_mut(&(from, id)).and_then(Served::stream) {
                    stream.credits = credits;
                }
                return self.progress(from, id);
            }
            Request::Unread => {
                if let Some(stream) = self.served.get_mut(&(from, id)).and_then(Served::stream) {
                    stream.items.close();
                }
                None
            }
            Request::Watch(actor, interest) => Some(self.add_watcher(actor, from, id, interest)),
            Request::Order(actor, order) => return self.obey(actor, from, id, order),
            Request::Ask(question) => self.answer(from, id, question, value),
            Request::Group(frame) => return self.serve_rank((from, id), frame),
            Request::Publish(topic) => return self.deliver_message(from, id, topic, value),
            Request::Mute(topic) => return self.topics.mute(topic, from),
            Request::TakeShortcut(agrees) => return self.hear_of_shortcut((from, id), agrees),
            Request::Transfer { to, outlives } => return self.transfer((from, id), to, outlives),
            Request::Ping => None,
        };
        if let Some(response) = response {
            self.links.respond(from, id, response);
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

    fn submit(
        &mut self,
        (caller, id): (LifeId, TaskId),
        actor: Key,
        method: &str,
        terms: Terms,
        baggage: Baggage,
        arguments: &[u8],
    ) -> Result<(), String> {
        let node = &self.node.name;
        let resident = self.resident(actor).ok_or("the actor has ended")?;
        // The first test is much the quicker.
        let is_named = |name: &str| name.ends_with(method) && without_type(name) == method;
        let Some(endpoint) = resident.endpoints.iter().find(|it| is_named(it.name)) else {
            let method = format!("{}.{method}", resident.address.type_name);
            return Err(format!(
                "node {node:?} knows no method {method:?}: it may run another version"
            ));
        };
        let outlives = terms.outlives;
        let gate = Arc::new(GuestGate {
            is_placed: resident.address.placed,
            outlives,
            inherited: terms.inherited.and_then(|left| Instant::now().checked_add(left)),
            earlier_retries: terms.retries,
            room: self.links.room(caller),
            ..self.plain_gate(caller, id)
        });
        let (options, span) =
            (self.node.propagation.unpack(baggage, terms.into_options(gate.clone())))
                .map_err(|why| format!("node {node:?} cannot read its context: {why}"))?;
        let inbound = Inbound { node: &self.node, actor: &resident.actor, options, arguments };
        let Accepted { task, encode_result, items } =
            span.in_scope(|| (endpoint.serve)(inbound))
                .map_err(|why| format!("node {node:?} cannot read its arguments: {why}"))?;
        let stream = items.map(|items| Box::new(Stream { items, credits: CREDITS, fault: None }));
        let role = Role::Call { encode_result: Some(encode_result), stream, outlives };
        self.receive_guest(Guest::own(task, gate.clone().into()), gate, role, false);
        Ok(())
    }

    fn plain_gate(&self, caller: LifeId, id: TaskId) -> GuestGate {
        GuestGate {
            context: self.context(),
            caller,
            id,
            is_placed: false,
            outlives: true,
            inherited: None,
            earlier_retries: 0,
            room: None,
            attempts: Attempts::default(),
        }
    }

    /// Lets another node follow a task.
    fn lend(&mut self, caller: LifeId, id: TaskId, task: TaskId) -> Result<(), String> {
        let found = self.find_task(task).ok_or_else(|| {
            format!("node {:?} no longer knows how task {task} ended", self.node.name)
        })?;
        self.follow_for(caller, id, found, Role::Followed, false);
        Ok(())
    }

    /// Reports on `task` to `caller`, which may know already that it has `ended`.
    pub(super) fn follow_for(
        &mut self,
        caller: LifeId,
        id: TaskId,
        task: TaskRef,
        role: Role,
        ended: bool,
    ) {
        let gate = Arc::new(self.plain_gate(caller, id));
        self.receive_guest(Guest::follow(task, &gate.clone().into()), gate, role, ended);
    }

    fn find_task(&self, id: TaskId) -> Option<TaskRef> {
        let offered = self.offered.get(&id).map(|(task, _)| task.clone());
        offered.or_else(|| self.node.system.find_task(id))
    }

    /// Lets other nodes follow `tasks`, if they ask within a lease.
    pub(crate) fn offer(&mut self, tasks: &[TaskRef]) {
        let until = self.grace();
        self.offered.extend(tasks.iter().map(|task| (task.id(), (task.clone(), until))));
    }

    fn receive_guest(&mut self, guest: Guest, gate: Arc<GuestGate>, role: Role, ended: bool) {
        let (caller, id) = (gate.caller, gate.id);
        self.arrivals += 1;
        let mut served =
            Served { guest, gate, role, arrival: self.arrivals, ended, shortcut: None };
        let is_due = served.stream().is_some() || served.guest.progress() != Progress::Live;
        let earlier = self.served.insert((caller, id), served);
        debug_assert!(earlier.is_none(), "a link delivers each request once");
        if is_due {
            self.progress(caller, id);
        }
    }

    /// Sends the items that a stream has credit for, or all if its call `has_ended`.
    fn send_items(&mut self, caller: LifeId, id: TaskId, has_ended: bool) {
        while let Some(served) = self.served.get_mut(&(caller, id))
            && let waker = (!has_ended).then(|| Waker::from(served.gate.clone()))
            && let Some(stream) = served.stream()
            && (has_ended || stream.credits > 0)
            && stream.fault.is_none()
            && let Some(item) = stream.items.next(&self.node, waker.as_ref())
        {
            stream.credits = stream.credits.saturating_sub(1);
            match item {
                Ok(item) => {
                    self.links.send(caller, &Frame::Response(id, Response::Item), &item.bytes);
                    self.offer(item.tasks());
                }
                Err(why) => {
                    let fault = bad_message(format_args!("an item cannot be sent: {why}"));
                    stream.items.close();
                    stream.fault = Some(fault.clone());
                    served.guest.strike(&cancel_for(&fault));
                }
            }
        }
    }

    /// Reports how far a guest has come, if that is news.
    pub(super) fn progress(&mut self, caller: LifeId, id: TaskId) {
        let Some(mut served) = self.served.get_mut(&(caller, id)) else { return };
        let progress = served.guest.progress();
        // Encoding a result copies it, so that waits while the caller's link has a backlog.
        if progress != Progress::Live && !served.ended && self.links.has_backlog(caller) {
            return self.unsent.entry(caller).or_default().push_back(id);
        }
        if served.stream().is_some() {
            self.send_items(caller, id, progress != Progress::Live);
            served = self.served.get_mut(&(caller, id)).expect("sending items removes no guest");
        }
        if progress == Progress::Live {
            return;
        }
        if progress == Progress::Lingering && served.is_call() {
            self.lingering.insert((caller, id));
        }
        if !std::mem::replace(&mut served.ended, true) {
            let (encode_result, fault) = match &mut served.role {
                Role::Call { encode_result, stream, .. } => {
                    let stream = stream.take().map(|mut stream| {
                        stream.items.close();
                        stream.fault
                    });
                    (encode_result.take(), stream.flatten())
                }
                Role::Followed => (None, None),
            };
            let (failed, value) =
                match (encode_result.and_then(|encode_result| encode_result(&self.node)), fault) {
                    (_, Some(fault)) => (Some(Failed::new(fault, true)), Encoded::default()),
                    (Some(Ok(value)), _) => (None, value),
                    (Some(Err(why)), _) => {
                        let fault = bad_message(format_args!("its result cannot be sent: {why}"));
                        (Some(Failed::new(fault, true)), Encoded::default())
                    }
                    (None, _) => (served.guest.failed(), Encoded::default()),
                };
            let failed = failed.map(|it| Failed { fault: clip_fault(it.fault), ..it });
            // Such a call is for the actor's next home, as far as that is safe.
            if served.is_call()
                && caller != self.life.id
                && let Some(Failed { fault, started, .. }) = &failed
                && self.node.is_draining()
                && served.guest.was_cut_short()
            {
                let fault = Fault { kind: TaskErrorKind::Shutdown, ..fault.clone() };
                let response =
                    if *started { Response::Interrupted(fault) } else { Response::Bounced };
                self.served.remove(&(caller, id));
                return self.links.respond(caller, id, response);
            }
            let ended = Response::Ended { failed, lingers: progress == Progress::Lingering };
            self.links.send(caller, &Frame::Response(id, ended), &value.bytes);
            self.offer(value.tasks());
        } else if progress == Progress::Done {
            self.links.respond(caller, id, Response::Done);
        }
        if progress == Progress::Done {
            self.served.remove(&(caller, id));
        }
    }

    /// Reports the ends that have waited for room in the link to `caller`.
    pub(super) fn report_unsent(&mut self, caller: LifeId) {
        while let Some(unsent) = self.unsent.get_mut(&caller)
            && !self.links.has_backlog(caller)
        {
            match unsent.pop_front() {
                Some(id) => self.progress(caller, id),
                None => drop(self.unsent.remove(&caller)),
            }
        }
    }

    /// Most calls end within a tick, and so cost no frame for their start.
    pub(super) fn report_starts(&mut self) {
        let begun = std::mem::take(&mut *lock(&self.node.begun));
        for (caller, id) in begun {
            if self.served.get(&(caller, id)).is_some_and(|served| !served.ended) {
                self.links.respond(caller, id, Response::Started);
            }
        }
    }

    /// Forgets the guests of the callers that are `gone`, and cancels those that were their calls.
    pub(super) fn abandon_served(&mut self, gone: impl Fn(LifeId) -> bool, why: &Fault) {
        self.unsent.retain(|caller, _| !gone(*caller));
        let abandoned: Vec<_> = self.served.extract_if(|(caller, _), _| gone(*caller)).collect();
        for (_, mut served) in abandoned {
            if let Role::Call { outlives: false, .. } = served.role {
                served.guest.strike(&cancel_for(why));
            }
            served.gate.attempts.stop_counting();
            served.stream().into_iter().for_each(|stream| stream.items.close());
            self.withdraw_shortcut(served.shortcut);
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
    fn answer(
        &mut self,
        from: LifeId,
        id: TaskId,
        question: Question,
        value: &[u8],
    ) -> Option<Response> {
        let answer = match question {
            Question::Bid(needs) if self.node.has_room_for(&needs) => Answer::Load(self.load),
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
            Question::IsOpen(actor) => self.is_open(actor, from),
            Question::Keep(actor) if self.extend_grace(actor) => Answer::Yes,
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

/// A recursive cancel, with the account that `fault` has.
pub(super) fn cancel_for(fault: &Fault) -> Strike {
    let fault = Fault { kind: TaskErrorKind::Cancelled, ..fault.clone() };
    Strike { fault, recursive: true, force: false }
}
