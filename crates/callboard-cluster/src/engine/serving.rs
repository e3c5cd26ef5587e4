//! The tasks of this node that others wait for. Each is reported as its [`Incoming`] says.

use std::sync::Arc;
use std::task::Waker;

use callboard_core::__private::remote::{Failed, Fault, Guest, Progress, Terms};
use callboard_core::{TaskId, TaskRef};
use tokio::time::Instant;
use tracing::Span;

use super::Engine;
use super::endpoint::{Accepted, EncodeResult, Inbound};
use super::gate::GuestGate;
use super::owned::LocalActor;
use super::streams::{CREDITS, Source};
use super::values::Encoded;
use crate::calls::incoming::{Command, Incoming};
use crate::calls::{Role, bad_message};
use crate::types::{LifeId, lock};
use crate::wire::{Baggage, Frame, Response};

pub(super) struct Served {
    pub(super) state: Incoming,
    pub(super) guest: Guest,
    pub(super) gate: Arc<GuestGate>,
    encode_result: EncodeResult,
    /// A stream has them until it has ended.
    items: Option<Box<dyn Source>>,
    /// Higher for a later call, which a task's id need not be.
    arrival: u64,
}

impl Served {
    /// Drops what its method emits from now on.
    pub(super) fn close_stream(&mut self) {
        self.items.iter_mut().for_each(|items| items.close());
    }

    /// Keeps it from waiting for a caller that is lost.
    fn lose_caller(&mut self, why: &Fault) {
        if let Some(strike) = self.state.lose_caller(why, self.items.is_some()) {
            self.guest.strike(&strike);
        }
        self.gate.attempts.stop_counting();
        self.close_stream();
    }
}

impl Engine {
    pub(super) fn submit(
        &self,
        (caller, id): (LifeId, TaskId),
        local: &LocalActor,
        method: &str,
        terms: Terms,
        baggage: Option<Box<Baggage>>,
        arguments: &[u8],
    ) -> Result<Served, String> {
        let node = &self.node.name;
        let Some(endpoint) = local.endpoints.iter().find(|it| it.is_for(method)) else {
            let method = format!("{}.{method}", local.address.type_name);
            return Err(format!(
                "node {node:?} knows no method {method:?}: it may run another version"
            ));
        };
        let outlives = terms.outlives;
        let gate = Arc::new(GuestGate {
            is_placed: local.address.placed,
            outlives,
            inherited: terms.inherited.and_then(|left| Instant::now().checked_add(left)),
            earlier_retries: terms.retries,
            ..GuestGate::plain(self.links.caller(caller), id)
        });
        let mut options = terms.into_options(gate.clone());
        let span = baggage.map(|it| self.node.propagation.unpack(*it, &mut options)).transpose();
        let span = span.map_err(|why| format!("node {node:?} cannot read its context: {why}"))?;
        let _entered = span.as_ref().map(Span::enter);
        let inbound = Inbound { node: &self.node, actor: &local.actor, options, arguments };
        let Accepted { guest, encode_result, items } = (endpoint.serve)(inbound)
            .map_err(|why| format!("node {node:?} cannot read its arguments: {why}"))?;
        let state = Incoming::new(Role::Call { outlives }, items.as_ref().map_or(0, |_| CREDITS));
        Ok(Served { state, guest, gate, encode_result, items, arrival: self.arrivals })
    }

    /// Reports to `caller` on a task that was there before.
    pub(super) fn follow_for(
        &mut self,
        (caller, id): (LifeId, TaskId),
        task: TaskRef,
        state: Incoming,
    ) {
        let gate = Arc::new(GuestGate::plain(self.links.caller(caller), id));
        let (mut guest, arrival) = (Guest::follow(task), self.arrivals);
        guest.watch(&gate.clone().into());
        let encode_result = |_: &Arc<_>, _: &mut _| None;
        self.receive_guest(Served { state, guest, gate, encode_result, items: None, arrival });
        self.progress(caller, id);
    }

    pub(super) fn receive_guest(&mut self, served: Served) {
        let ((caller, id), is_stream) = (served.gate.key(), served.items.is_some());
        self.arrivals += 1;
        let earlier = self.served.insert((caller, id), served);
        debug_assert!(earlier.is_none(), "a link delivers each request once");
        if is_stream {
            self.progress(caller, id);
        }
    }

    /// Lets other nodes follow `tasks`, if they ask within a lease.
    pub(crate) fn offer(&mut self, tasks: &[TaskRef]) {
        for task in tasks {
            self.offered.insert(task.id(), (task.clone(), self.owned.grace()));
        }
    }

    /// Reports how far a guest has come, if that is news.
    pub(super) fn progress(&mut self, caller: LifeId, id: TaskId) {
        let Some(mut served) = self.served.remove(&(caller, id)) else { return };
        // A call's gate tells only of its own end.
        if served.guest.progress() == Progress::Lingering {
            served.guest.watch(&served.gate.clone().into());
        }
        let progress = served.guest.progress();
        match served.state.poll(progress, self.links.has_backlog(caller)) {
            None => {}
            Some(Command::SendItems) => self.send_items(&mut served, false),
            Some(Command::Postpone) => self.unsent.entry(caller).or_default().push_back(id),
            Some(Command::End) => self.report_end(&mut served, progress != Progress::Done),
            Some(Command::Done) => self.links.respond(caller, id, Response::Done),
        }
        if served.state.may_offer_shortcut() {
            self.lingering.insert((caller, id));
        }
        if !served.state.is_over() {
            self.served.insert((caller, id), served);
        }
    }

    fn send_items(&mut self, served: &mut Served, has_ended: bool) {
        let Served { state, guest, gate, items: Some(items), .. } = served else { return };
        let waker = (!has_ended).then(|| Waker::from(gate.clone()));
        while state.may_send_item(has_ended)
            && let Some(item) = items.next(&self.node, waker.as_ref())
        {
            match item {
                Ok(item) => {
                    state.note_item();
                    let frame = Frame::Response(gate.id, Response::Item);
                    self.links.send(gate.caller.life, &frame, &item.bytes);
                    self.offer(item.tasks());
                }
                Err(why) => {
                    items.close();
                    guest.strike(&state.reject_item(&why));
                }
            }
        }
    }

    fn report_end(&mut self, served: &mut Served, lingers: bool) {
        self.send_items(served, true);
        served.close_stream();
        served.items = None;
        let (failed, value) = match (served.encode_result)(&self.node, &mut served.guest) {
            Some(Ok(value)) => (None, value),
            Some(Err(why)) => {
                let fault = bad_message(format_args!("its result cannot be sent: {why}"));
                (Some(Failed::new(fault, true)), Encoded::default())
            }
            None => (served.guest.failed(), Encoded::default()),
        };
        let (caller, id) = served.gate.key();
        let was_cut_short =
            served.guest.was_cut_short() && caller != self.life.id && self.node.is_draining();
        let response = served.state.end(failed, lingers, was_cut_short);
        self.links.send(caller, &Frame::Response(id, response), &value.bytes);
        self.offer(value.tasks());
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
            if self.served.get(&(caller, id)).is_some_and(|served| served.state.is_live()) {
                self.links.respond(caller, id, Response::Started);
            }
        }
    }

    /// Forgets the guests of the callers that are `gone`, and cancels those that were their calls.
    pub(super) fn forget_served(&mut self, gone: impl Fn(LifeId) -> bool, why: &Fault) {
        self.unsent.retain(|caller, _| !gone(*caller));
        let abandoned: Vec<_> = self.served.extract_if(|(caller, _), _| gone(*caller)).collect();
        for (_, mut served) in abandoned {
            served.lose_caller(why);
            self.withdraw_shortcut(served.state.shortcut());
        }
    }

    /// Cancels the calls that a `caller` which cannot be reached is about to give up.
    pub(super) fn give_up_served(&mut self, caller: LifeId, why: &Fault) {
        let calls =
            self.served.iter_mut().filter(|(key, it)| key.0 == caller && it.state.is_live());
        let mut streams = Vec::new();
        for served in newest_first(calls.map(|(_, served)| served)) {
            served.lose_caller(why);
            streams.extend(served.items.as_ref().map(|_| served.gate.id));
        }
        for id in streams {
            self.progress(caller, id);
        }
    }

    /// Cancels every call that other nodes, or this one, have made here.
    pub(crate) fn cancel_served(&mut self) {
        let reason = format!("node {:?} is leaving the cluster", self.node.name);
        let calls = self.served.values_mut().filter(|served| served.state.is_call());
        newest_first(calls).for_each(|served| served.guest.cut_short(&reason));
    }
}

/// The order to cancel in, or the end of each call would start the next.
fn newest_first<'a>(
    calls: impl Iterator<Item = &'a mut Served>,
) -> impl Iterator<Item = &'a mut Served> {
    let mut calls: Vec<_> = calls.collect();
    calls.sort_by_key(|served| std::cmp::Reverse(served.arrival));
    calls.into_iter()
}
