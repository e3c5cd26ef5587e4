//! What all the parts of a node share.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use callboard_core::__private::remote::{Away, Passport, Relay, Strike, has_free};
use callboard_core::{ActorId, System, TaskId, TaskRef};
use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::address::Registry;
use super::placement::Builder;
use super::{Engine, Event, Propagation, Reply};
use crate::io::{Backend, Channel, Store, Transport};
use crate::membership::{BEATS, Life};
use crate::types::{ClusterError, ClusterErrorKind, FORMAT, LifeId, Result, lock};
use crate::wire::Question;

/// How long a node may be silent before a caller that has a choice stops waiting for it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Shared {
    pub(crate) name: String,
    pub(crate) cluster: String,
    pub(crate) lease: Duration,
    pub(crate) builders: BTreeMap<String, Builder>,
    pub(crate) propagation: Propagation,
    pub(crate) system: System,
    /// What the system puts before the names of this node's resources.
    pub(crate) resource_prefix: String,
    pub(crate) runtime: Handle,
    pub(crate) backend: Arc<dyn Backend>,
    pub(crate) transport: Arc<dyn Transport>,
    pub(crate) store: Store,
    pub(crate) events: mpsc::UnboundedSender<Event>,
    /// The grace period, once the node has been asked to leave.
    pub(crate) grace: watch::Sender<Option<Duration>>,
    /// The latest life, which may have ended.
    pub(crate) lives: watch::Sender<Arc<Life>>,
    pub(crate) registry: Mutex<Registry>,
    /// The other nodes' calls that have started since the engine last looked.
    pub(crate) begun: Mutex<Vec<(LifeId, TaskId)>>,
    /// The actor that stands for the node in its system.
    pub(crate) node_actor: OnceLock<ActorId>,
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

    pub(crate) fn spawn_task(
        &self,
        work: impl Future<Output = ()> + Send + 'static,
    ) -> JoinHandle<()> {
        self.runtime.spawn(self.backend.host(Box::pin(work)))
    }

    /// How often leases are renewed. It is also how long others are waited for where that is
    /// optional.
    pub(crate) fn beat(&self) -> Duration {
        self.lease / BEATS
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    pub(crate) fn add_resource(&self, name: &str, amount: u64) {
        self.system.add_resource(&format!("{}{name}", self.resource_prefix), amount);
    }

    /// These `needs`, as the system knows them.
    pub(crate) fn own_resources(&self, needs: &BTreeMap<String, u64>) -> BTreeMap<String, u64> {
        let own = |(name, amount): (&String, &u64)| (self.resource_prefix.clone() + name, *amount);
        needs.iter().map(own).collect()
    }

    /// Whether it would take an actor with these `needs`.
    pub(crate) fn has_room_for(&self, needs: &BTreeMap<String, u64>) -> bool {
        !self.is_draining() && has_free(&self.system, &self.own_resources(needs))
    }

    /// Returns false if the engine has ended.
    pub(crate) fn tell(&self, event: Event) -> bool {
        self.events.send(event).is_ok()
    }

    /// Has the engine run `code`, after all that it has been told before.
    pub(crate) fn run(&self, code: impl FnOnce(&mut Engine) + Send + 'static) -> bool {
        self.tell(Event::Run(Box::new(code)))
    }

    pub(crate) fn announce_vacancy(&self) {
        self.run(Engine::reopen_placer);
        self.transport.outlet(Channel::Vacancy)(Bytes::from_static(&[FORMAT]));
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
    /// write to the store and what follows from that. If the lease lapses, this fails while the job
    /// goes on, so dropping the job's value must undo whatever a user could notice.
    pub(crate) async fn within_life<T, F>(
        self: &Arc<Self>,
        job: impl FnOnce(LifeContext) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let context = LifeContext { node: self.clone(), life: self.life() };
        if !context.life.is_held() {
            return Err(self.absence());
        }
        let (job, (answer, answered)) = (job(context.clone()), oneshot::channel());
        context.spawn(async move { drop(answer.send(job.await)) });
        tokio::select! {
            biased;
            answer = answered => answer.unwrap_or_else(|_| Err(self.absence())),
            () = context.life.lapse() => Err(self.absence()),
        }
    }

    /// Why this node cannot act.
    pub(crate) fn absence(&self) -> ClusterError {
        let name = &self.name;
        if self.is_draining() {
            let message = format!("node {name:?} is leaving the cluster, or has left");
            ClusterError::new(ClusterErrorKind::Shutdown, message)
        } else {
            let message = format!("node {name:?} has no lease, and is trying to get one");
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
pub(crate) struct LifeContext {
    pub(crate) node: Arc<Shared>,
    pub(crate) life: Arc<Life>,
}

impl LifeContext {
    pub(crate) fn spawn(&self, job: impl Future<Output = ()> + Send + 'static) {
        let over = self.life.over.clone();
        // `run_until_cancelled` would poll the job once more.
        self.node.spawn_task(async move {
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
