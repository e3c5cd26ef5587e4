//! A call to a proxy.

use std::any::Any;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::actor::call::Ticket;
use crate::actor::{ActorRef, Mailbox, Method};
use crate::task::remote::{Away, Failed, Fault, Strike, Terms};
use crate::task::state::{STARTED, UNFORCIBLE};
use crate::task::{
    Birth, Body, Host, Outcome, Record, Slot, TaskHandle, TaskId, TaskState, discard,
};

/// A call's encoded arguments, or its decoded result.
pub type Parcel = Box<dyn Any + Send>;

/// Submits a call to a proxy. Without `arguments`, it fails at once.
pub fn call<A, R: Send + 'static>(
    actor: &ActorRef<A>,
    method: &'static Method,
    retry: bool,
    arguments: Result<Parcel, Fault>,
) -> TaskHandle<R> {
    let (mailbox, options) = (actor.mailbox(), actor.options());
    let (arguments, fault) = match arguments {
        Ok(arguments) => (Some(arguments), None),
        Err(fault) => (None, Some(fault)),
    };
    let birth = Birth::new(method.name, Away::TRAITS | UNFORCIBLE, options, &mailbox.host);
    let handle = TaskHandle::new(birth.deliver(RemoteCall {
        ticket: Ticket::new(mailbox),
        method,
        slot: Slot::new(arguments),
        retry,
        detached: options.is_some_and(|options| options.detached),
        begun: AtomicBool::new(false),
    }));
    if let Some(fault) = fault {
        handle.task.reject(&fault.failure());
    }
    mailbox.submit(handle.task.clone(), handle.task.ticket(), method, actor.via.as_deref());
    handle
}

struct RemoteCall {
    ticket: Ticket,
    method: &'static Method,
    slot: Slot<Parcel, Parcel>,
    retry: bool,
    detached: bool,
    /// The actor's node has said that the body runs.
    begun: AtomicBool,
}

impl RemoteCall {
    fn of(call: &Record) -> &Self {
        (&call.body as &dyn Any).downcast_ref().expect("a proxy holds only remote calls")
    }
}

impl Body for RemoteCall {
    fn name(&self) -> &'static str {
        self.method.name
    }

    fn waiting(&self) -> TaskState {
        if self.begun.load(Relaxed) { TaskState::Running } else { self.ticket.home.waiting_state() }
    }

    fn withdraw(&self) {
        self.ticket.home.withdraw(&self.ticket, self.method.lane);
        self.slot.discard_input();
    }

    fn discard_output(&self) {
        self.slot.discard_output();
    }

    fn inspect_err(&self, look: &mut dyn FnMut(&dyn Display)) {
        if let Some(inspect) = self.method.inspect_err {
            self.slot.inspect_output(|value| inspect(&**value, look));
        }
    }

    fn host(&self) -> Option<&Arc<Host>> {
        Some(&self.ticket.home.host)
    }

    fn relay(&self, task: TaskId, strike: Strike) {
        if let Some(wire) = &self.ticket.home.settings().wire {
            wire.relay(task, strike);
        }
    }

    fn ticket(&self) -> Option<&dyn Any> {
        Some(&self.ticket)
    }

    fn lane(&self) -> Option<usize> {
        self.method.lane
    }
}

impl<R: 'static> Outcome<R> for RemoteCall {
    fn take_output(&self) -> Option<R> {
        Some(*self.slot.take_output()?.downcast().expect("a result has its method's type"))
    }
}

/// A call that has left its proxy's queue, and has yet to be answered. Dropping it fails the call.
#[derive(Debug)]
pub struct Sent {
    seat: Seat,
    away: Away,
    arguments: Contents,
    method: &'static Method,
}

/// Gives up its place when it is dropped.
#[derive(Debug)]
pub(super) struct Seat {
    pub(super) proxy: Arc<Mailbox>,
    pub(super) place: Place,
}

/// A call's place among those that its proxy has sent.
#[derive(Debug)]
pub(super) struct Place {
    pub(super) slot: Option<usize>,
    /// It still counts as pending, since it may be waiting on the other node.
    pub(super) pending: bool,
}

/// Arguments keep the references in them alive, so dropping them may run any code.
#[derive(Debug)]
struct Contents(Option<Parcel>);

impl Drop for Contents {
    fn drop(&mut self) {
        discard(self.0.take());
    }
}

impl Sent {
    /// Starts a call that has been given `seat`, unless it has just been cancelled.
    pub(super) fn start(call: &Record, seat: Seat) -> Option<Self> {
        let away = call.start().then(|| Away::new(call))?;
        // They are gone only if the call was evicted as it started.
        let RemoteCall { slot, method, .. } = RemoteCall::of(call);
        Some(Self { seat, away, arguments: Contents(Some(slot.take_input()?)), method })
    }

    fn body(&self) -> &RemoteCall {
        RemoteCall::of(self.away.record())
    }

    /// The call's id.
    pub fn id(&self) -> TaskId {
        self.away.id()
    }

    /// The method that it calls.
    pub fn method(&self) -> &'static Method {
        self.method
    }

    /// Its options as of now.
    pub fn terms(&self) -> Terms {
        self.away.terms(self.body().detached)
    }

    /// What was passed to [`call`].
    #[cfg_attr(
        feature = "wire",
        expect(clippy::missing_panics_doc, reason = "only methods that consume it take them")
    )]
    pub fn arguments(&self) -> &(dyn Any + Send) {
        self.arguments.0.as_deref().expect("a sent call has its arguments")
    }

    /// Notes that the body runs.
    pub fn begin(&mut self) {
        self.body().begun.store(true, Relaxed);
        if self.seat.place.pending {
            let mut inner = self.seat.proxy.lock();
            inner.count_sent(&mut self.seat.place.pending, false);
            self.seat.proxy.unlock(inner);
        }
    }

    /// Ends the call. If it has descendants that `linger`, the result holds its place in the tree.
    pub fn end(self, outcome: Result<Parcel, Failed>, lingers: bool) -> Away {
        let Self { seat, mut away, arguments, .. } = self;
        // First, so that a caller who sees the result finds the call no longer pending.
        drop((seat, arguments));
        if lingers {
            away.linger();
        }
        let slot = &RemoteCall::of(away.record()).slot;
        match outcome {
            Ok(value) => {
                slot.set_output(value);
                if !away.succeed() {
                    slot.discard_output();
                }
            }
            Err(mut failed) => {
                failed.started |= away.record().retries() > 0;
                away.fail(&failed);
            }
        }
        away
    }

    /// Puts a call that the other node did not take back in its place in the queue.
    pub fn bounce(self) {
        self.requeue(false);
    }

    /// Gives up on an answer. A `retry` call goes back to the queue, and any other fails.
    pub fn lose(self, fault: Fault) {
        if self.body().retry && self.away.record().has_retries_left() {
            self.requeue(true);
        } else {
            self.end(Err(Failed { fault, started: true }), false);
        }
    }

    fn requeue(self, may_have_run: bool) {
        let Self { mut seat, away, mut arguments, .. } = self;
        let call = away.record();
        let RemoteCall { ticket, slot, begun, .. } = RemoteCall::of(call);
        begun.store(false, Relaxed);
        slot.set_input(arguments.0.take());
        let ran = may_have_run || call.retries() > 0;
        call.recall(ran);
        if !call.state.load().has(STARTED) {
            // Under one lock, so that the proxy never looks idle.
            let proxy = &ticket.home;
            let mut inner = proxy.lock();
            inner.vacate(proxy, &mut seat.place);
            proxy.unlock(proxy.requeue(inner, call, may_have_run));
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        if self.place.slot.is_some() {
            let mut inner = self.proxy.lock();
            inner.vacate(&self.proxy, &mut self.place);
            self.proxy.unlock(inner);
        }
    }
}
