//! Ending all the work of a system, in order and within a known time.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::stuck::{Stuck, with_dependents};
use super::{System, TaskInfo};
use crate::actor::{ActorId, Directory, ExitReason, Mailbox, Stop};
use crate::task::{Eviction, Failure, Frame, Record, Task, TaskId, TaskRef, cancel_all};
use crate::util::unless;

/// What [`System::shutdown`] had to cut short. It prints as one line, with the counts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShutdownReport {
    /// The tasks that outlasted the grace period, and ended when they were cancelled.
    pub cancelled: Vec<TaskInfo>,
    /// The tasks that had not ended after the second grace period either.
    pub abandoned: Vec<TaskInfo>,
}

impl fmt::Display for ShutdownReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "tasks cancelled: {}, abandoned: {}", self.cancelled.len(), self.abandoned.len())
    }
}

impl System {
    /// Ends every task and actor, taking at most twice `grace`.
    ///
    /// 1. Timers stop, and whatever is submitted from outside any task or hook is refused with
    ///    [`Shutdown`](crate::TaskErrorKind::Shutdown), from now on and for good.
    /// 2. Accepted work, starts that are under way, and what they submit, have `grace` to finish.
    /// 3. The rest is cancelled, and has half of another `grace` for its cleanups to call actors.
    ///    An actor that stops meanwhile has a quarter of it for the calls of its `on_stop`.
    /// 4. Actors stop one at a time, newest first, so each `on_stop` can call older actors. An
    ///    actor that is stuck in a call or a start does not hold up the older ones. A call that a
    ///    hook leaves running counts as stuck after half of the time that is left. A hook that
    ///    awaits a stuck actor does hold them up. A pool empties its queue before its members
    ///    stop, unless one of them is stuck.
    /// 5. What has not ended after that second `grace` is abandoned: its handle resolves, async
    ///    bodies are dropped, and actors are killed.
    ///
    /// It neither waits for nor cancels the task that awaits it, or that task's ancestors. The
    /// actors that they run on are told to stop, and do so when those calls have ended.
    ///
    /// # Cancel safety
    ///
    /// Once the future has been polled, the shutdown goes on even if it is dropped.
    pub fn shutdown(&self, grace: Duration) -> impl Future<Output = ShutdownReport> + Send + use<> {
        let system = self.clone();
        async move {
            system.0.close();
            let runtime = system.0.runtime.clone();
            // If the runtime is dropped first, it has ended everything itself.
            runtime.spawn(Shutdown::new(system).run(grace)).await.unwrap_or_default()
        }
    }
}

struct Shutdown {
    system: System,
    /// The caller and its ancestors.
    spared_tasks: HashSet<TaskId>,
    spared_actors: HashSet<ActorId>,
    cancelled: Vec<TaskInfo>,
}

impl Shutdown {
    fn new(system: System) -> Self {
        let line_of = |task: Record| task.ancestors().map(|task| task.id()).chain([task.id]);
        let spared_tasks: HashSet<_> =
            Frame::current_task().into_iter().flat_map(line_of).collect();
        let busy = system.tasks().filter(|(task, _)| spared_tasks.contains(&task.id));
        let own = Mailbox::current().map(|actor| actor.id);
        let hosts = busy.filter_map(|(_, actor)| actor).chain(own).collect();
        let spared_actors = with_dependents(hosts, &Directory::of(&system.0).actors());
        Self { system, spared_tasks, spared_actors, cancelled: Vec::new() }
    }

    async fn run(mut self, grace: Duration) -> ShutdownReport {
        let finished = timeout(grace, self.wait_for_work()).await.is_ok();
        let end = pin!(sleep(grace));
        let deadline = end.deadline();
        if !finished {
            self.cancel_round(self.live());
        }
        unless(end, async {
            // If this runs out, what is left counts as stuck.
            let cancelled = timeout(grace / 2, self.cancel_tasks(grace / 4)).await.is_ok();
            let stuck = if finished && cancelled { Stuck::default() } else { self.stuck(|_| true) };
            self.stop_actors(stuck, deadline).await;
            // The stop hooks may have left work behind.
            self.cancel_tasks(Duration::ZERO).await;
        })
        .await;
        self.abandon()
    }

    /// The live tasks. None means that at one moment there was none.
    fn live(&self) -> Vec<(TaskRef, Option<ActorId>)> {
        loop {
            let before = self.system.0.accepted_late();
            let others =
                self.system.tasks().filter(|(task, _)| !self.spared_tasks.contains(&task.id));
            let live: Vec<_> = others
                .filter_map(|(task, actor)| Some((TaskRef::if_live(&task)?, actor)))
                .collect();
            if !live.is_empty() || self.system.0.accepted_late() == before {
                return live;
            }
        }
    }

    /// The actors that are busy with something other than a live task.
    fn held_up(&self) -> Vec<Arc<Mailbox>> {
        let mut actors = self.actors();
        actors.retain(|actor| !self.spared_actors.contains(&actor.id) && actor.is_held_up());
        actors
    }

    async fn wait_for_work(&self) {
        loop {
            // In this order, since a start that ends meanwhile may leave tasks.
            let (held_up, live) = (self.held_up(), self.live());
            if held_up.is_empty() && live.is_empty() {
                return;
            }
            for actor in held_up {
                actor.unhindered().await;
            }
            for (task, _) in live {
                task.ended().await;
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Cancels in rounds, since cleanups and shields may leave new tasks behind.
    ///
    /// An actor that a cancelled task has let go of stops at once, and its hook's calls would look
    /// like those tasks. So for as long as `patience` lasts, such hooks end first.
    async fn cancel_tasks(&mut self, patience: Duration) {
        let mut patience = pin!(sleep(patience));
        loop {
            // In this order, so that the hook behind any of these tasks is seen, or has ended.
            let (live, mut retiring) = (self.live(), self.actors());
            if live.is_empty() {
                return;
            }
            retiring.retain(|actor| !self.spared_actors.contains(&actor.id) && actor.is_retiring());
            let hooks = async {
                for actor in &retiring {
                    actor.retired().await;
                }
            };
            if retiring.is_empty() || unless(patience.as_mut(), hooks).await.is_none() {
                for root in self.cancel_round(live) {
                    root.ended().await;
                }
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    /// Cancels the `live` tasks that have no live ancestor, and returns them. A call that was made
    /// in a shield is thus left alone for as long as its caller lives.
    fn cancel_round(&mut self, live: Vec<(TaskRef, Option<ActorId>)>) -> Vec<TaskRef> {
        let known: HashSet<_> = self.cancelled.iter().map(|task| task.id).collect();
        let listed: Vec<_> = (live.iter().filter(|(task, _)| !known.contains(&task.id())))
            .filter_map(|(task, actor)| {
                Some((task.clone(), TaskInfo::if_live(task.record(), *actor)?))
            })
            .collect();

        let ids: HashSet<_> = live.iter().map(|(task, _)| task.id()).collect();
        let is_root = |task: &TaskRef| !task.record().ancestors().any(|it| ids.contains(&it.id()));
        let roots: Vec<_> = live.into_iter().map(|(task, _)| task).filter(is_root).collect();
        cancel_all(roots.clone(), &Failure::closing(Failure::shutting_down().detail.clone()));

        let struck = listed.into_iter().filter(|(task, _)| task.record().is_cancelled());
        self.cancelled.extend(struck.map(|(_, info)| info));
        roots
    }

    fn actors(&self) -> Vec<Arc<Mailbox>> {
        Directory::of(&self.system.0).actors()
    }

    /// What cannot end until some start has, or a call that `counts`.
    fn stuck(&self, counts: impl Fn(TaskId) -> bool) -> Stuck {
        let calls = self.live().into_iter().filter_map(|(task, actor)| Some((task.id(), actor?)));
        let (calls, mut actors): (_, HashSet<_>) = calls.filter(|&(id, _)| counts(id)).unzip();
        actors.extend(self.held_up().iter().map(|actor| actor.id));
        Stuck::new(calls, actors, &self.actors())
    }

    async fn stop_actors(&self, mut stuck: Stuck, deadline: Instant) {
        let mut told = HashSet::new();
        loop {
            // A stop hook may spawn an actor, which is then the newest.
            let mut actors = self.actors();
            actors.retain(|actor| told.insert(actor.id));
            if actors.is_empty() {
                break;
            }
            // A pool goes just before its members, since it needs them for what is in its queue.
            actors.sort_by_key(|it| (Reverse(it.members().last().unwrap_or(it).id), it.id));
            for actor in actors {
                let waits = !stuck.holds(&actor) && !self.spared_actors.contains(&actor.id);
                actor.stop(Stop::Shutdown);
                if waits && let Err(more) = self.join_unless_stuck(&actor, deadline).await {
                    stuck.add(more);
                }
            }
        }
        for actor in self.actors().iter().filter(|actor| !self.spared_actors.contains(&actor.id)) {
            actor.join().await;
        }
    }

    /// A newer actor's hook may have left `actor` a call that never ends. If so, this gives up after
    /// half of the time that is left, and returns all that has been stuck meanwhile.
    async fn join_unless_stuck(&self, actor: &Mailbox, deadline: Instant) -> Result<(), Stuck> {
        let quarter = (deadline - Instant::now()) / 4;
        if timeout(quarter, actor.wound_up()).await.is_ok() {
            return Ok(());
        }
        let earlier: HashSet<_> = self.live().iter().map(|(task, _)| task.id()).collect();
        if timeout(quarter, actor.wound_up()).await.is_ok() {
            return Ok(());
        }
        let stuck = self.stuck(|id| earlier.contains(&id));
        if stuck.holds(actor) {
            return Err(stuck);
        }
        // Its own hook is slow, and the actors that are busy with that one's calls are fine.
        actor.wound_up().await;
        Ok(())
    }

    fn abandon(mut self) -> ShutdownReport {
        let live = self.live();
        let abandoned: Vec<_> = live
            .iter()
            .filter_map(|(task, actor)| TaskInfo::if_live(task.record(), *actor))
            .collect();
        let evicted = live.iter().map(|(task, _)| (task.record().clone(), Eviction::FINAL));
        Task::evict_all(evicted, &Failure::shutting_down());
        for actor in self.actors() {
            if self.spared_actors.contains(&actor.id) {
                actor.stop(Stop::Shutdown);
            } else {
                tracing::warn!("{actor} did not stop within the grace period, and was killed");
                actor.kill(ExitReason::Shutdown);
            }
        }

        let ids: HashSet<_> = abandoned.iter().map(|task| task.id).collect();
        self.cancelled.retain(|task| !ids.contains(&task.id));
        ShutdownReport { cancelled: self.cancelled, abandoned }
    }
}
