//! A call: a task whose body is a method, and whose queue is a mailbox.

use std::any::Any;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::Waker;

use super::queue::Place;
use super::turn::Loan;
use super::{ActorRef, Mailbox, driver, waits};
use crate::runtime::RuntimeContext;
use crate::task::background::Timing;
use crate::task::create::NewTask;
use crate::task::waits::Node;
use crate::task::{
    Body, BodyFuture, Outcome, Payload, Queued, RawTask, Task, TaskHandle, Traits, discard, erase,
};
use crate::types::{Access, ActorLabel, Failure, Kind, Method, Priority, State, TaskState};
use crate::util::sync::Mutex;

/// Submits a call. `method` captures nothing, and so takes no room in it.
#[inline(always)]
pub fn call<A, R: Send + 'static, B: Future<Output = R> + Send + 'static>(
    actor: &ActorRef<A>,
    method: impl Fn() -> &'static Method + Send + Sync + 'static,
    body: impl FnOnce(Lent<'_>) -> Begun<R, B> + Send + 'static,
) -> TaskHandle<R> {
    TaskHandle::of_call(submit(actor, method, Some(body), ()))
}

/// Submits a call that may be retried. Each attempt runs a copy of `body`.
pub fn call_retry<A, R: Send + 'static, B: Future<Output = R> + Send + 'static>(
    actor: &ActorRef<A>,
    method: impl Fn() -> &'static Method + Send + Sync + 'static,
    body: impl FnOnce(Lent<'_>) -> Begun<R, B> + Clone + Send + 'static,
) -> TaskHandle<R> {
    TaskHandle::of_call(submit(actor, method, None, Mutex::new(Some(body))))
}

fn submit<A, M, F, R, O>(
    actor: &ActorRef<A>,
    method: M,
    body: Option<F>,
    original: O,
) -> Arc<Task<Call<M, F, R, O>>>
where
    M: Fn() -> &'static Method,
    Call<M, F, R, O>: Body,
    F: 'static,
    R: 'static,
{
    let (mailbox, descriptor) = (actor.mailbox(), method());
    let task = NewTask::new(descriptor.name, actor.options(), mailbox.runtime());
    let task = task.with_body(Call {
        ticket: Ticket::new(mailbox),
        method,
        payload: Payload::new(body),
        original,
    });
    mailbox.submit(task.clone(), &task.body().ticket, descriptor, actor.call_options());
    task
}

/// The part of a call that does not depend on its types.
pub(super) struct Ticket {
    /// The mailbox that the call was made to. A pool's calls run on another.
    home: Arc<Mailbox>,
    /// Its place in the order of submission, above two bits each for its [`Priority`] and its
    /// [`Timing`]. It is written once, under the mailbox's lock.
    word: AtomicU64,
}

impl Ticket {
    #[inline(always)]
    pub(super) fn new(home: &Arc<Mailbox>) -> Self {
        Self { home: home.clone(), word: AtomicU64::new(0) }
    }

    pub(super) fn of(task: &RawTask) -> Option<&Self> {
        (task.body().queue()? as &dyn Any).downcast_ref()
    }

    /// The ticket of a task that is known to be a call.
    pub(super) fn of_call(call: &RawTask) -> &Self {
        Self::of(call).expect("a mailbox holds only calls")
    }

    #[inline]
    pub(super) fn home(&self) -> &Arc<Mailbox> {
        &self.home
    }

    #[inline]
    pub(super) fn accept(&self, place: Place, background: Option<Timing>) {
        let timing = background.map_or(0, |timing| 1 + u64::from(timing == Timing::Late));
        self.word.store(place.seq << 4 | (place.priority as u64) << 2 | timing, Relaxed);
    }

    /// Where the call waits, or did. `method` is its own.
    #[inline]
    pub(super) fn place(&self, method: &Method) -> Place {
        let word = self.word.load(Relaxed);
        let priority = [Priority::Low, Priority::Normal, Priority::High, Priority::High];
        Place { seq: word >> 4, lane: method.lane, priority: priority[(word >> 2 & 3) as usize] }
    }

    /// When it came, if it is a background call.
    pub(super) fn background(&self) -> Option<Timing> {
        [None, Some(Timing::InTime), Some(Timing::Late), None]
            [(self.word.load(Relaxed) & 3) as usize]
    }
}

impl Queued for Ticket {
    fn callee(&self) -> ActorLabel {
        self.home.label()
    }

    #[inline]
    fn seq(&self) -> u64 {
        self.word.load(Relaxed) >> 4
    }

    fn blocked_by(&self, method: &Method) -> Option<Node> {
        waits::blocker(&self.home, self.place(method))
    }

    fn obstacle(&self) -> Option<Arc<Failure>> {
        self.home.obstacle()
    }
}

/// The method of a task that is known to be a call.
#[inline]
pub(super) fn method_of(call: &RawTask) -> &'static Method {
    call.body().method().expect("a mailbox holds only calls")
}

pub(super) fn has_retries_left(call: &RawTask) -> bool {
    let limit = Ticket::of_call(call).home.settings().max_task_retries;
    method_of(call).retry && (limit == u32::MAX || call.retries() < limit)
}

struct Call<M, F, R, O> {
    ticket: Ticket,
    method: M,
    payload: Payload<F, R>,
    original: O,
}

impl<M, F, R, B, O> Body for Call<M, F, R, O>
where
    M: Fn() -> &'static Method + Send + Sync + 'static,
    F: FnOnce(Lent<'_>) -> Begun<R, B> + Send + 'static,
    R: Send + 'static,
    B: Future<Output = R> + Send + 'static,
    O: Original<F>,
{
    fn name(&self) -> &'static str {
        (self.method)().name
    }

    fn traits(&self) -> Traits {
        let Method { kind, cooperative, shielded, retry, .. } = *(self.method)();
        Traits {
            is_future: kind == Kind::Async,
            keeps_value: kind == Kind::Plain || shielded,
            is_cooperative: cooperative,
            shields: shielded,
            is_call: true,
            keeps_input: retry,
        }
    }

    fn runtime(&self) -> Option<&Arc<RuntimeContext>> {
        Some(self.ticket.home.runtime())
    }

    fn begin(&self, state: &mut Option<State>) -> Option<BodyFuture> {
        let mut future = None;
        self.payload.run(|body| {
            let body = body.or_else(|| self.original.copy())?;
            match body(Lent(state)) {
                Begun::Now(value) => return Some(value),
                Begun::Later(later) => future = Some(erase::<Self, B>(later)),
            }
            None
        });
        future
    }

    fn withdraw(&self) {
        self.ticket.home.withdraw((self.method)(), &self.ticket);
        self.payload.discard_input();
        self.original.discard();
    }

    #[cfg(feature = "wire")]
    fn move_output(&self, place: &mut dyn Any) {
        if let Some(place) = place.downcast_mut() {
            *place = self.payload.take_output();
        }
    }

    fn discard_output(&self) {
        self.payload.discard_output();
    }

    fn inspect_err(&self, look: &mut dyn FnMut(&dyn Display)) {
        if let Some(inspect) = (self.method)().inspect_err {
            self.payload.inspect_output(|value| inspect(value, look));
        }
    }

    fn waiting(&self) -> TaskState {
        self.ticket.home.waiting_state()
    }

    fn method(&self) -> Option<&'static Method> {
        Some((self.method)())
    }

    fn queue(&self) -> Option<&dyn Queued> {
        Some(&self.ticket)
    }

    fn begin_in_caller(&self, task: &RawTask, caller: &Waker) {
        driver::begin_in_caller(
            &self.ticket.home,
            task,
            ((self.method)(), self.ticket.seq()),
            caller,
        );
    }
}

impl<M, F: 'static, R: 'static, O> Outcome<R> for Call<M, F, R, O>
where
    Self: Body,
{
    fn take_output(&self) -> Option<R> {
        self.payload.take_output()
    }

    fn set_output(&self, output: R) {
        self.payload.set_output(output);
    }
}

/// Keeps the body of a call that may be retried. Any other has `()`.
trait Original<F>: Send + Sync + 'static {
    fn copy(&self) -> Option<F> {
        None
    }

    fn discard(&self) {}
}

impl<F> Original<F> for () {}

impl<F: Clone + Send + 'static> Original<F> for Mutex<Option<F>> {
    fn copy(&self) -> Option<F> {
        // Taken out meanwhile, since `clone` is the user's code.
        let body = self.lock().take()?;
        let copy = body.clone();
        *self.lock() = Some(body);
        Some(copy)
    }

    fn discard(&self) {
        let original = self.lock().take();
        discard(original);
    }
}

/// The state, as it is handed to a method that is about to begin.
#[derive(Debug)]
pub struct Lent<'a>(&'a mut Option<State>);

impl<'a> Lent<'a> {
    /// For a method that runs in one piece.
    #[inline]
    #[expect(clippy::missing_panics_doc, reason = "a turn begins with the state")]
    pub fn access(self) -> Access<'a> {
        self.0.as_mut().expect("the state is lent").access()
    }

    /// For an async method, whose future keeps the state.
    #[inline]
    pub fn into_loan(self) -> Loan {
        Loan::new(self.0.take())
    }
}

/// What beginning a method gives.
#[derive(Debug)]
pub enum Begun<R, F = std::future::Pending<R>> {
    /// The value of a method that is not async.
    Now(R),
    /// The future of one that is.
    Later(F),
}
