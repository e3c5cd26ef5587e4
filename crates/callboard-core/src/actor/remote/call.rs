//! A call to a proxy.

use std::any::Any;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::actor::call::{Ticket, has_retries_left};
use crate::actor::mailbox::{Inner, Locked};
use crate::actor::reserve::Reservations;
use crate::actor::{ActorRef, Mailbox, turn};
use crate::runtime::RuntimeContext;
use crate::task::create::NewTask;
use crate::task::remote::{Away, Failed, Fault, Relay, Terms};
use crate::task::{
    Body, Outcome, Payload, Queued, RawTask, TaskHandle, TaskOptions, Traits, discard, end,
};
use crate::types::{Method, TaskId, TaskState};

/// A call's encoded arguments, or its decoded result.
pub type Parcel = Box<dyn Any + Send>;

/// Submits a call to a proxy. Without `arguments`, it fails at once.
pub fn call<A, R: Send + 'static>(
    actor: &ActorRef<A>,
    method: &'static Method,
    arguments: Result<Parcel, Fault>,
) -> TaskHandle<R> {
    let (mailbox, options) = (actor.mailbox(), actor.options());
    let (arguments, fault) = match arguments {
        Ok(arguments) => (Some(arguments), None),
        Err(fault) => (None, Some(fault)),
    };
    let handle = TaskHandle::new(NewTask::new(method.name, options, mailbox.runtime()).with_body(
        RemoteCall {
            ticket: Ticket::new(mailbox),
            method,
            payload: Payload::new(arguments),
            detached: options.is_some_and(TaskOptions::is_detached),
            begun: AtomicBool::new(false),
        },
    ));
    let call = handle.raw();
    if let Some(fault) = fault {
        end::reject(call, &fault.failure());
    }
    mailbox.submit(call.clone(), Ticket::of_call(call), method, actor.call_options());
    handle
}

struct RemoteCall {
    ticket: Ticket,
    method: &'static Method,
    payload: Payload<Parcel, Parcel>,
    detached: bool,
    /// The actor's node has said that the body runs.
    begun: AtomicBool,
}

impl RemoteCall {
    fn of(call: &RawTask) -> &Self {
        (call.body() as &dyn Any).downcast_ref().expect("a proxy holds only remote calls")
    }
}

impl Body for RemoteCall {
    fn name(&self) -> &'static str {
        self.method.name
    }

    fn waiting(&self) -> TaskState {
        if self.begun.load(Relaxed) {
            TaskState::Running
        } else {
            self.ticket.home().waiting_state()
        }
    }

    fn withdraw(&self) {
        self.ticket.home().withdraw(self.method, &self.ticket);
        self.payload.discard_input();
    }

    fn discard_output(&self) {
        self.payload.discard_output();
    }

    fn inspect_err(&self, look: &mut dyn FnMut(&dyn Display)) {
        if let Some(inspect) = self.method.inspect_err {
            self.payload.inspect_output(|value| inspect(&**value, look));
        }
    }

    fn traits(&self) -> Traits {
        Traits { is_call: true, ..Traits::default() }
    }

    fn runtime(&self) -> Option<&Arc<RuntimeContext>> {
        Some(self.ticket.home().runtime())
    }

    fn relay(&self) -> Option<&dyn Relay> {
        Some(self.ticket.home().settings().wire.as_deref()?)
    }

    fn queue(&self) -> Option<&dyn Queued> {
        Some(&self.ticket)
    }

    fn method(&self) -> Option<&'static Method> {
        Some(self.method)
    }
}

impl<R: Send + 'static> Outcome<R> for RemoteCall {
    fn take_output(&self) -> Option<R> {
        Some(*self.payload.take_output()?.downcast().expect("a result has its method's type"))
    }

    fn set_output(&self, output: R) {
        self.payload.set_output(Box::new(output));
    }
}

/// A call that has left its proxy's queue, and has yet to be answered. Dropping it fails the call.
#[derive(Debug)]
pub struct Sent {
    slot: SentSlot,
    away: Away,
    arguments: Contents,
}

/// A call's slot in its proxy, which is freed when this is dropped.
#[derive(Debug)]
struct SentSlot {
    /// `None` once it has been freed.
    proxy: Option<Arc<Mailbox>>,
    key: usize,
    /// It still counts as pending, since it may be waiting on the other node.
    is_pending: bool,
}

impl SentSlot {
    fn release(&mut self, inner: &mut Inner) {
        Reservations::count_sent(inner, &mut self.is_pending, false);
        inner.slots.release(self.key, None);
        // A proxy has no driver to do this.
        inner.shrink();
    }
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
    /// Starts a call that has left its proxy's queue, unless it has just been cancelled.
    pub(super) fn start(mut inner: Locked<'_>, call: &RawTask) -> Option<Self> {
        let RemoteCall { ticket, payload, .. } = RemoteCall::of(call);
        let key = inner.slots.occupy(Some(0), call.clone()).0;
        let mut slot = SentSlot { proxy: Some(ticket.home().clone()), key, is_pending: false };
        Reservations::count_sent(&mut inner, &mut slot.is_pending, true);
        // Nobody is told: the call is as pending as it was.
        drop(inner);
        let away = Away::start(call)?;
        // They are gone only if the call was evicted as it started.
        Some(Self { slot, away, arguments: Contents(Some(payload.take_input()?)) })
    }

    fn body(&self) -> &RemoteCall {
        RemoteCall::of(self.away.raw())
    }

    /// The call's id.
    pub fn id(&self) -> TaskId {
        self.away.id()
    }

    /// The method that it calls, and its options as of now.
    pub fn terms(&self) -> (&'static Method, Terms) {
        let RemoteCall { ticket, method, detached, .. } = self.body();
        (method, self.away.terms(*detached, ticket.place(method).priority))
    }

    /// The call as a task.
    pub fn task(&self) -> &Away {
        &self.away
    }

    /// What was passed to [`call`].
    #[expect(clippy::missing_panics_doc, reason = "only methods that consume it take them")]
    pub fn arguments(&self) -> &(dyn Any + Send) {
        self.arguments.0.as_deref().expect("a sent call has its arguments")
    }

    /// Notes that the body runs.
    pub fn begin(&mut self) {
        let RemoteCall { ticket, begun, .. } = RemoteCall::of(self.away.raw());
        begun.store(true, Relaxed);
        let mut inner = ticket.home().lock();
        Reservations::count_sent(&mut inner, &mut self.slot.is_pending, false);
        ticket.home().unlock(inner);
    }

    /// Ends the call. If it has descendants that `linger`, the result holds its place in the tree.
    pub fn end(self, outcome: Result<Parcel, Failed>, lingers: bool) -> Away {
        let Self { slot, mut away, arguments } = self;
        // First, so that a caller who sees the result finds the call no longer pending.
        drop((slot, arguments));
        if lingers {
            away.linger();
        }
        let payload = &RemoteCall::of(away.raw()).payload;
        match outcome {
            Ok(value) => {
                payload.set_output(value);
                if !away.succeed() {
                    payload.discard_output();
                }
            }
            Err(mut failed) => {
                failed.started |= away.raw().retries() > 0;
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
    pub fn lose(self, failed: Failed) {
        if has_retries_left(self.away.raw()) {
            self.away.note_doubt(&failed);
            self.requeue(true);
        } else {
            self.end(Err(failed), false);
        }
    }

    /// Notes that the other node is about to run it again.
    pub fn count_retry(&self) {
        self.away.raw().count_retry();
    }

    fn requeue(self, may_have_run: bool) {
        let Self { mut slot, away, mut arguments } = self;
        let call = away.raw();
        let RemoteCall { payload, begun, .. } = RemoteCall::of(call);
        begun.store(false, Relaxed);
        payload.set_input(arguments.0.take());
        let ran = may_have_run || call.retries() > 0;
        away.recall(ran);
        if let Some(proxy) = slot.proxy.take_if(|_| !call.load().has_started()) {
            // Under one lock, so that the proxy never looks idle.
            let mut inner = proxy.lock();
            slot.release(&mut inner);
            proxy.unlock(turn::requeue(&proxy, inner, call, may_have_run));
        }
    }
}

impl Drop for SentSlot {
    fn drop(&mut self) {
        if let Some(proxy) = self.proxy.take() {
            let mut inner = proxy.lock();
            self.release(&mut inner);
            proxy.unlock(inner);
        }
    }
}
