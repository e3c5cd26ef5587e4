//! A call: a task whose body is a method, and whose queue is a mailbox.

use std::any::Any;
use std::fmt::Display;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use super::gear::{Full, Gear, Lean, Retry};
use super::{Access, ActorRef, Kind, Mailbox, Method};
use crate::sync::Mutex;
use crate::task::state::{
    ATOMIC, BLOCKING, COOPERATIVE, INLINE, KEEPS_INPUT, KEEPS_VALUE, SHIELDS, SYNC, UNFORCIBLE,
};
use crate::task::{
    Birth, Body, Failure, Host, Lent, Outcome, Record, Reins, Slot, Task, TaskHandle, TaskState,
};
use crate::util::BoxFuture;

/// Submits a call.
#[inline]
pub fn call<A, R, F>(actor: &ActorRef<A>, method: &'static Method, body: F) -> TaskHandle<R>
where
    R: Send + 'static,
    F: for<'a> FnOnce(Access<'a>, Output<'a, R>) -> Started<'a, R> + Send + 'static,
{
    submit(actor, Full::new(method), Some(body))
}

/// Submits a call that may be retried.
pub fn call_retry<A, R, F>(actor: &ActorRef<A>, method: &'static Method, body: F) -> TaskHandle<R>
where
    R: Send + 'static,
    F: for<'a> FnOnce(Access<'a>, Output<'a, R>) -> Started<'a, R> + Clone + Send + 'static,
{
    submit(actor, Retry::new(method, body), None)
}

/// Submits a plain call that is never retried, in the smallest record. `method` captures nothing.
#[inline]
pub fn call_plain<A, R, F>(
    actor: &ActorRef<A>,
    method: impl Fn() -> &'static Method + Send + Sync + 'static,
    body: F,
) -> TaskHandle<R>
where
    R: Send + 'static,
    F: for<'a> FnOnce(Access<'a>, Output<'a, R>) -> Started<'a, R> + Send + 'static,
{
    submit(actor, Lean(method), Some(body))
}

/// Without a `body`, each attempt runs a copy from the `gear`.
#[inline]
fn submit<A, R: Send + 'static, F: MethodBody<R>>(
    actor: &ActorRef<A>,
    gear: impl Gear<F>,
    body: Option<F>,
) -> TaskHandle<R> {
    let (mailbox, method) = (actor.mailbox(), gear.method());
    let flags = traits(mailbox, method) | if body.is_none() { KEEPS_INPUT } else { 0 };
    let birth = Birth::new(method.name, flags, actor.options(), &mailbox.host);
    let ticket = Ticket::new(mailbox);
    let task = birth.deliver(MethodCall { ticket, gear, slot: Slot::new(body) });
    mailbox.submit(task.clone(), &task.body.ticket, method, actor.via.as_deref());
    TaskHandle::new(task)
}

#[inline]
fn traits(mailbox: &Mailbox, method: &Method) -> u64 {
    let kind = match method.kind {
        Kind::Plain if mailbox.settings().inline => SYNC | KEEPS_VALUE | INLINE,
        Kind::Plain => SYNC | KEEPS_VALUE,
        Kind::Async if method.cooperative => COOPERATIVE,
        Kind::Async => 0,
        Kind::Blocking => SYNC | BLOCKING,
    };
    let atomic = if method.save.is_some() { ATOMIC } else { 0 };
    UNFORCIBLE | kind | atomic | if method.shielded { SHIELDS | KEEPS_VALUE } else { 0 }
}

/// The part of a call that does not depend on its types.
pub(super) struct Ticket {
    /// The mailbox that the call was made to. A pool's calls run on another.
    pub(super) home: Arc<Mailbox>,
    /// Its place in the order of submission. Zero until it is accepted, under the mailbox's lock.
    seq: AtomicU64,
}

impl Ticket {
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn new(home: &Arc<Mailbox>) -> Self {
        Self { home: home.clone(), seq: AtomicU64::new(0) }
    }

    #[inline]
    pub(super) fn of(task: &Task<dyn Body>) -> Option<&Self> {
        task.body.ticket()?.downcast_ref()
    }

    #[inline]
    pub(super) fn seq(&self) -> u64 {
        self.seq.load(Relaxed)
    }

    #[inline]
    pub(super) fn set_seq(&self, seq: u64) {
        self.seq.store(seq, Relaxed);
    }
}

impl Task<dyn Body> {
    /// The ticket of a task that is known to be a call.
    #[inline]
    pub(super) fn ticket(&self) -> &Ticket {
        Ticket::of(self).expect("a mailbox holds only calls")
    }

    pub(super) fn has_retries_left(&self) -> bool {
        let limit = self.ticket().home.settings().max_task_retries;
        limit == u32::MAX || self.retries() < limit
    }
}

/// The closure that `#[actor]` makes of a method and its arguments.
trait MethodBody<R>:
    for<'a> FnOnce(Access<'a>, Output<'a, R>) -> Started<'a, R> + Send + 'static
{
}

impl<R, F> MethodBody<R> for F where
    F: for<'a> FnOnce(Access<'a>, Output<'a, R>) -> Started<'a, R> + Send + 'static
{
}

struct MethodCall<G, F, R> {
    ticket: Ticket,
    gear: G,
    slot: Slot<F, R>,
}

impl<G: Gear<F>, F: MethodBody<R>, R: Send + 'static> Body for MethodCall<G, F, R> {
    fn name(&self) -> &'static str {
        self.gear.method().name
    }

    fn waiting(&self) -> TaskState {
        self.ticket.home.waiting_state()
    }

    fn withdraw(&self) {
        self.ticket.home.withdraw(&self.ticket, self.lane());
        self.slot.discard_input();
        self.gear.discard_original();
    }

    fn discard_output(&self) {
        self.slot.discard_output();
    }

    fn invoke<'a>(&'a self, lent: &'a mut Lent) -> Option<BoxFuture<'a>> {
        let mut future = None;
        self.slot.run(|body| {
            let body = body.or_else(|| self.gear.copy())?;
            match body(Access(lent), Output(&self.slot)).0 {
                Progress::Done(value) => return Some(value),
                Progress::Begun(rest) => future = Some(rest),
            }
            None
        });
        future
    }

    fn save(&self, lent: &mut Lent) -> Option<Lent> {
        Some(self.gear.method().save?(Access(lent)).0)
    }

    fn inspect_err(&self, look: &mut dyn FnMut(&dyn Display)) {
        if let Some(inspect) = self.gear.method().inspect_err {
            self.slot.inspect_output(|value| inspect(value, look));
        }
    }

    fn obstacle(&self) -> Option<Arc<Failure>> {
        self.ticket.home.obstacle()
    }

    fn host(&self) -> Option<&Arc<Host>> {
        Some(&self.ticket.home.host)
    }

    fn run_inline(&self, task: &Record) {
        self.ticket.home.run_inline(task, self.ticket.seq(), self.lane());
    }

    fn reins(&self) -> Option<&Mutex<Reins>> {
        self.gear.reins()
    }

    fn ticket(&self) -> Option<&dyn Any> {
        Some(&self.ticket)
    }

    fn lane(&self) -> Option<usize> {
        self.gear.method().lane
    }
}

impl<G: Gear<F>, F: MethodBody<R>, R: Send + 'static> Outcome<R> for MethodCall<G, F, R> {
    fn take_output(&self) -> Option<R> {
        self.slot.take_output()
    }
}

/// What came of invoking a method.
#[expect(missing_debug_implementations, reason = "users never see it")]
pub struct Started<'a, R>(Progress<'a, R>);

enum Progress<'a, R> {
    Done(R),
    Begun(BoxFuture<'a>),
}

/// Where a method's value goes.
#[expect(missing_debug_implementations, reason = "users never see it")]
pub struct Output<'a, R>(&'a dyn Store<R>);

/// A [`Slot`] without its input's type, which could not appear in that input's own signature.
trait Store<R>: Sync {
    fn store(&self, value: R);
}

impl<F: Send + 'static, R: Send + 'static> Store<R> for Slot<F, R> {
    fn store(&self, value: R) {
        self.set_output(value);
    }
}

impl<'a, R> Output<'a, R> {
    /// Takes the value of a method that is not async.
    #[inline]
    pub fn put(self, value: R) -> Started<'a, R> {
        Started(Progress::Done(value))
    }

    /// Takes the value of an async method, once it has one.
    #[inline]
    pub fn fill(self, future: impl Future<Output = R> + Send + 'a) -> Started<'a, R> {
        Started(Progress::Begun(Box::pin(Fill { future, output: self })))
    }
}

pin_project_lite::pin_project! {
    /// Not an async block, which would hold the future twice.
    struct Fill<'a, F, R> {
        #[pin]
        future: F,
        output: Output<'a, R>,
    }
}

impl<F: Future<Output = R>, R> Future for Fill<'_, F, R> {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        this.output.0.store(ready!(this.future.poll(cx)));
        Poll::Ready(())
    }
}
