//! The one thread that a local actor's code runs on.
//!
//! Only an actor's drivers and its lifecycle touch its state, its futures and its factory. A local
//! actor sends those to its [`Home`] in place of Tokio, and a [`Host`] on that thread runs them. So the
//! mailbox, and all that works through it, are as for any actor.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::thread;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::{mpsc, oneshot};
use tokio::task::LocalSet;

use super::call::method_of;
use super::spawn::Origin;
use super::{ActorOptions, LocalActor, Mailbox, SpawnError, control, driver};
use crate::runtime::{RuntimeContext, spawn_local};
use crate::task::RawTask;
use crate::types::{ExitReason, Kind};
use crate::util::{BoxFuture, block_on, unless};

/// Where an actor runs.
#[derive(Clone, Copy)]
pub(crate) enum Venue {
    /// On the runtime's workers.
    Anywhere,
    /// On the current `LocalSet` or local runtime.
    Here,
    OwnThread,
}

impl Venue {
    #[track_caller]
    pub(super) fn spawn<A: LocalActor>(
        self,
        options: &ActorOptions,
        origin: Origin,
    ) -> Result<A::Ref, SpawnError> {
        let thread = match self {
            Self::Anywhere => return options.spawn_from::<A>(origin),
            Self::Here => None,
            Self::OwnThread => Some(OwnThread::start(A::__SPEC.name)?),
        };
        let (options, sent) = Home::open(options);
        let actor = options.spawn_from::<A>(origin)?;
        let host = Host::new(actor.mailbox(), sent);
        match thread {
            Some(thread) => thread.host(host),
            None => spawn_local(host.run()),
        }
        Ok(actor)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Home(mpsc::UnboundedSender<BoxFuture<'static>>);

type Sent = mpsc::UnboundedReceiver<BoxFuture<'static>>;

impl Home {
    /// Adds a home to `options`. The actor's [`Host`] needs the other half.
    pub(super) fn open(options: &ActorOptions) -> (ActorOptions, Sent) {
        let ((home, sent), mut options) =
            (mpsc::unbounded_channel(), options.clone().inline(false));
        options.settings.home = Some(Self(home));
        (options, sent)
    }

    pub(super) fn spawn(&self, job: impl Future<Output = ()> + Send + 'static) {
        // The host is there until the actor has ended, and a job then has nothing left to do.
        let _ = self.0.send(Box::pin(job));
    }
}

/// Runs an actor's jobs. Dropping it kills the actor, and drops all of the actor's on this thread.
pub(super) struct Host {
    mailbox: Arc<Mailbox>,
    sent: Sent,
    jobs: FuturesUnordered<BoxFuture<'static>>,
}

impl Host {
    pub(super) fn new(mailbox: &Arc<Mailbox>, sent: Sent) -> Self {
        Self { mailbox: mailbox.clone(), sent, jobs: FuturesUnordered::new() }
    }

    pub(super) async fn run(mut self) {
        let Self { mailbox, sent, jobs } = &mut self;
        let serve = poll_fn(|cx| {
            while let Poll::Ready(Some(job)) = sent.poll_recv(cx) {
                jobs.push(job);
            }
            while let Poll::Ready(Some(())) = jobs.poll_next_unpin(cx) {}
            Poll::<()>::Pending
        });
        unless(control::join(mailbox), serve).await;
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        control::kill(&self.mailbox, &ExitReason::Shutdown);
        loop {
            self.mailbox.unlock(driver::drop_evicted(&self.mailbox));
            // A lifecycle that is dropped ends the actor, unless a call still holds a slot.
            self.jobs.clear();
            while self.sent.try_recv().is_ok() {}
            // A blocking call has a state that is `Send`, and may be waiting for this very thread.
            let blocks = |call: &RawTask| method_of(call).kind == Kind::Blocking;
            let calls = self.mailbox.calls();
            if self.mailbox.has_ended() || !calls.is_empty() && calls.iter().all(blocks) {
                return;
            }
            // Another thread is about to send a job, or to wake a call.
            thread::sleep(Duration::from_micros(100));
        }
    }
}

/// A thread that waits to be given a host. It ends when this is dropped, or when its actor has ended.
struct OwnThread {
    give: oneshot::Sender<Host>,
    hold: oneshot::Sender<()>,
    /// Disconnected once the thread has nothing left.
    ended: std::sync::mpsc::Receiver<()>,
}

impl OwnThread {
    #[track_caller]
    fn start(name: &str) -> Result<Self, SpawnError> {
        let ((give, take), (hold, released)) = (oneshot::channel::<Host>(), oneshot::channel());
        let (running, ended) = std::sync::mpsc::channel();
        let thread = thread::Builder::new().name(name.to_owned());
        let spawned = RuntimeContext::current().spawn_thread(thread, move || {
            let _running = running;
            let Ok(host) = take.blocking_recv() else { return };
            let tasks = LocalSet::new();
            let host = tasks.spawn_local(host.run());
            // Not Tokio's `block_on`, inside which a method's blocking calls would panic.
            block_on(tasks.run_until(unless(released, host)));
        });
        spawned.map_err(|error| SpawnError::NoThread { cause: error.to_string() })?;
        Ok(Self { give, hold, ended })
    }

    fn host(self, host: Host) {
        let Self { give, hold, ended } = self;
        let guard = ThreadGuard { actor: host.mailbox.clone(), hold: Some(hold), ended };
        let _ = give.send(host);
        guard.actor.runtime().clone().spawn(async move {
            let guard = guard;
            control::join(&guard.actor.clone()).await;
        });
    }
}

/// Lives in a Tokio task, so that dropping the runtime ends the thread, and waits for its state to go.
struct ThreadGuard {
    actor: Arc<Mailbox>,
    hold: Option<oneshot::Sender<()>>,
    ended: std::sync::mpsc::Receiver<()>,
}

impl ThreadGuard {
    /// A method may be waiting for a Tokio task that is dropped only after this one.
    const LONGEST_WAIT: Duration = Duration::from_secs(5);
}

impl Drop for ThreadGuard {
    fn drop(&mut self) {
        if !self.actor.has_ended() {
            // From here, since the thread may be in a method that waits to be told.
            control::kill(&self.actor, &ExitReason::Shutdown);
            self.hold = None;
            let _ = self.ended.recv_timeout(Self::LONGEST_WAIT);
        }
    }
}
