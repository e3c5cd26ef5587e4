//! What all the parts of a node share.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use async_nats::{Client, Subject};
use bytes::Bytes;
use callboard_core::__private::remote::{Away, Passport, Relay, Strike};
use callboard_core::{ActorId, System, TaskId, TaskRef};
use futures_util::FutureExt;
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::coop::unconstrained;
use tokio_util::sync::CancellationToken;

use crate::FORMAT;
use crate::address::Registry;
use crate::engine::{Engine, Event, Reply};
use crate::error::{ClusterError, ClusterErrorKind, Result};
use crate::frame::Question;
use crate::membership::{BEATS, Life, LifeId};
use crate::placement::{Builder, Market};
use crate::store::Store;
use crate::subjects::{News, Subjects};

pub(crate) struct Shared {
    pub(crate) name: String,
    pub(crate) cluster: String,
    pub(crate) lease: Duration,
    pub(crate) subjects: Subjects,
    pub(crate) builders: BTreeMap<&'static str, Builder>,
    pub(crate) system: System,
    pub(crate) runtime: Handle,
    pub(crate) client: Client,
    pub(crate) store: Store,
    pub(crate) events: mpsc::UnboundedSender<Event>,
    /// The grace period, once the node has been asked to leave.
    pub(crate) grace: watch::Sender<Option<Duration>>,
    /// The latest life, which may have ended.
    pub(crate) lives: watch::Sender<Arc<Life>>,
    pub(crate) registry: Mutex<Registry>,
    pub(crate) market: Market,
    /// The actor that stands for the node in its system.
    pub(crate) sentry: OnceLock<ActorId>,
    /// Fires when the system begins to shut down.
    pub(crate) closed: CancellationToken,
    /// Fires when the node takes no more work from others.
    pub(crate) draining: CancellationToken,
    /// Fires when the engine has ended.
    pub(crate) left: CancellationToken,
}

impl Shared {
    pub(crate) fn life(&self) -> Arc<Life> {
        self.lives.borrow().clone()
    }

    /// How often leases are renewed. It is also how long others are waited for where that is
    /// optional.
    pub(crate) fn beat(&self) -> Duration {
        self.lease / BEATS
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    /// The entry that lets other nodes follow `task` if they ask within a lease.
    pub(crate) fn offer(&self, task: &TaskRef) -> (TaskId, (TaskRef, Instant)) {
        (task.id(), (task.clone(), Instant::now() + self.lease))
    }

    /// Returns false if the engine has ended.
    pub(crate) fn tell(&self, event: Event) -> bool {
        self.events.send(event).is_ok()
    }

    /// Has the engine run `code`, after all that it has been told before.
    pub(crate) fn run(&self, code: impl FnOnce(&mut Engine) + Send + 'static) -> bool {
        self.tell(Event::Run(Box::new(code)))
    }

    /// Never waits. A message that finds the connection's queue full is lost, as any may be.
    pub(crate) fn publish(&self, subject: Subject, payload: Bytes) {
        unconstrained(self.client.publish(subject, payload)).now_or_never();
    }

    pub(crate) fn announce_vacancy(&self) {
        self.market.reopen();
        self.publish(self.subjects.news(News::Vacancy), Bytes::from_static(&[FORMAT]));
    }

    /// A stand-in for a task of another node.
    pub(crate) fn follow(self: &Arc<Self>, passport: Passport) -> TaskRef {
        let (key, mut registry) = ((passport.home, passport.task), lock(&self.registry));
        if let Some(task) = registry.stand_ins.get(&key) {
            return task.clone();
        }
        let (away, task) = Away::stand_in(self.clone(), passport.forcible);
        // Under the lock, so that the engine has the stand-in before anyone can cancel it.
        if self.run(move |engine| engine.follow(away, passport)) {
            registry.stand_ins.insert(key, task.clone());
        }
        task
    }

    /// Runs `job` in the current life, as a task of its own, so that it is never cut off between a
    /// write to the store and what follows from that.
    pub(crate) async fn within_life<T, F>(
        self: &Arc<Self>,
        job: impl FnOnce(Agent) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let agent = Agent { node: self.clone(), life: self.life() };
        let (job, (answer, answered)) = (job(agent.clone()), oneshot::channel());
        agent.spawn(async move { drop(answer.send(job.await)) });
        answered.await.unwrap_or_else(|_| Err(self.absence()))
    }

    /// Why this node cannot act.
    pub(crate) fn absence(&self) -> ClusterError {
        let name = &self.name;
        if self.is_draining() {
            let message = format!("node {name:?} is leaving the cluster, or has left");
            ClusterError::new(ClusterErrorKind::Shutdown, message)
        } else {
            let message = format!("node {name:?} has lost its lease, and is trying to join again");
            ClusterError::new(ClusterErrorKind::Unavailable, message)
        }
    }
}

impl Relay for Shared {
    fn relay(&self, task: TaskId, strike: Strike) {
        self.tell(Event::Relay(task, strike));
    }
}

impl fmt::Debug for Shared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut node = f.debug_struct("Node");
        node.field("cluster", &self.cluster).field("name", &self.name).finish_non_exhaustive()
    }
}

/// Acts for a node during one of its lives. Nothing that it starts goes on after that.
#[derive(Clone, Debug)]
pub(crate) struct Agent {
    pub(crate) node: Arc<Shared>,
    pub(crate) life: Arc<Life>,
}

impl Agent {
    pub(crate) fn spawn(&self, job: impl Future<Output = ()> + Send + 'static) {
        let over = self.life.over.clone();
        // `run_until_cancelled` would poll the job once more.
        self.node.runtime.spawn(async move {
            tokio::select! {
                biased;
                () = over.cancelled() => {}
                () = job => {}
            }
        });
    }

    pub(crate) fn run(&self, code: impl FnOnce(&mut Engine) + Send + 'static) {
        let life = self.life.id;
        self.node.run(move |engine| {
            if engine.is_in(life) {
                code(engine);
            }
        });
    }

    /// What `code` returns, or `None` if the life is over.
    pub(crate) async fn consult<T: Send + 'static>(
        &self,
        code: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> Option<T> {
        let (answer, answered) = oneshot::channel();
        self.run(move |engine| drop(answer.send(code(engine))));
        answered.await.ok()
    }

    pub(crate) async fn ask(&self, whom: LifeId, question: Question) -> Result<Reply> {
        let (answer, answered) = oneshot::channel();
        self.run(move |engine| engine.ask(whom, question, answer));
        answered.await.unwrap_or_else(|_| Err(self.node.absence()))
    }
}

/// Waits longer the more `tries` have failed, and not at all before the first.
pub(crate) async fn back_off(tries: u32) {
    if tries > 0 {
        tokio::time::sleep(Duration::from_millis(2 << tries.min(7))).await;
    }
}

/// No user code runs under these locks, so a panic leaves nothing half done.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A number that no other node will draw. Processes that start together must not share a seed.
pub(crate) fn random() -> u64 {
    getrandom::u64().expect("the OS gives random numbers")
}
