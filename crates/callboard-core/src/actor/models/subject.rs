//! The actor of the models, written as `#[actor]` would. That macro names the build without loom.

use std::convert::Infallible;
use std::future::ready;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use super::Workers;
use crate::actor::{
    Actor, ActorOptions, ActorRef, Begun, Callee, Loan, LocalActor, call, call_retry,
};
use crate::task::TaskHandle;
use crate::types::{Kind, Method, Priority, Spec, State};

static PLAIN: Method = Method {
    name: "plain",
    kind: Kind::Plain,
    cooperative: false,
    shielded: false,
    retry: false,
    priority: Priority::Normal,
    lane: None,
    share: None,
    save: None,
    inspect_err: None,
};
static SHARED: Method = Method {
    name: "shared",
    kind: Kind::Async,
    lane: Some(0),
    share: Some(State::into_shared::<Subject>),
    ..PLAIN
};
pub(super) static RETRIED: Method = Method { name: "retried", retry: true, ..SHARED };
pub(super) static SHIELDED: Method = Method { name: "shielded", shielded: true, ..RETRIED };

/// What has happened, in order. Loom does not see its lock, so a reading is exact and adds no
/// schedules.
#[derive(Clone, Default)]
pub(super) struct Journal(Arc<Mutex<Vec<&'static str>>>);

impl Journal {
    pub(super) fn note(&self, event: &'static str) {
        self.0.lock().unwrap().push(event);
    }

    pub(super) fn read(&self) -> Vec<&'static str> {
        self.0.lock().unwrap().clone()
    }

    pub(super) fn count(&self, event: &str) -> usize {
        self.read().into_iter().filter(|&noted| noted == event).count()
    }
}

pub(super) struct Subject(Journal);

impl Callee for Subject {
    type Ref = SubjectRef;
}

impl Actor for Subject {}

impl LocalActor for Subject {
    const __SPEC: &'static Spec = &Spec {
        name: "Subject",
        limit: Some(2),
        groups: &[],
        overlaps: true,
        on_start: None,
        on_stop: None,
    };

    fn __into_state(self) -> State {
        State::new(self)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct SubjectRef(ActorRef<Subject>);

impl SubjectRef {
    pub(super) fn spawn(options: &ActorOptions) -> (Self, Journal) {
        let journal = Journal::default();
        let shared = journal.clone();
        let actor = options.spawn_with(|| ready(Ok::<_, Infallible>(Subject(shared))));
        (actor.unwrap(), journal)
    }

    /// An actor that has started and is idle, and whose methods are known to be short.
    pub(super) fn idle(workers: &Workers, options: &ActorOptions) -> (Self, Journal) {
        let (actor, journal) = Self::spawn(options);
        workers.run();
        for method in [&PLAIN, &SHARED] {
            for speed in [true, false].map(|it| actor.mailbox().runtime().speed(method, it)) {
                while !speed.is_short() {
                    speed.watch(&mut crate::runtime::choices::CoarseClock::now(), || ());
                }
            }
        }
        (actor, journal)
    }

    /// A plain `&mut self` call, which writes to the journal.
    pub(super) fn note(&self, event: &'static str) -> TaskHandle<()> {
        call(
            self,
            || &PLAIN,
            move |state| {
                state.access().exclusive::<Subject>().0.note(event);
                Begun::<()>::Now(())
            },
        )
    }

    /// A plain `&mut self` call.
    pub(super) fn plain(&self, body: impl FnOnce() + Send + 'static) -> TaskHandle<()> {
        call(
            self,
            || &PLAIN,
            move |_| {
                body();
                Begun::<()>::Now(())
            },
        )
    }

    /// An async call.
    pub(super) fn run(&self, body: impl Future<Output = ()> + Send + 'static) -> TaskHandle<()> {
        call(self, || &SHARED, |state| Begun::Later(holding(state.into_loan(), body)))
    }

    /// An async call that may be retried.
    pub(super) fn retry<F: Future<Output = ()> + Send + 'static>(
        &self,
        method: &'static Method,
        body: impl FnOnce() -> F + Clone + Send + 'static,
    ) -> TaskHandle<()> {
        call_retry(self, move || method, |state| Begun::Later(holding(state.into_loan(), body())))
    }
}

async fn holding(_state: Loan, body: impl Future<Output = ()>) {
    body.await;
}

impl From<ActorRef<Subject>> for SubjectRef {
    fn from(actor: ActorRef<Subject>) -> Self {
        Self(actor)
    }
}

impl Deref for SubjectRef {
    type Target = ActorRef<Subject>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
