//! Ending all the work of a system, in order and within a known time.

use std::collections::HashSet;
use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::stopping::{Stopping, with_dependents};
use super::{ActorInfo, System, TaskInfo};
use crate::actor::{ActorId, Directory, ExitReason, Mailbox, Stop};
use crate::task::{Eviction, Failure, Frame, Record, Task, TaskId, TaskRef, cancel_all};
use crate::util::unless;

/// A longer grace period is taken to be this one, which the clock can hold.
const LONGEST: Duration = Duration::from_hours(24 * 365 * 10);

/// What [`System::shutdown`] had to cut short. It prints as one line, with the counts of tasks and
/// the name of every actor that was killed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ShutdownReport {
    /// The tasks that outlasted the grace period, and ended when they were cancelled.
    pub cancelled: Vec<TaskInfo>,
    /// The tasks that had not ended after the second grace period either.
    pub abandoned: Vec<TaskInfo>,
    /// The actors that had not ended by then, whose `on_stop` was dropped or never ran.
    pub killed: Vec<ActorInfo>,
}

impl fmt::Display for ShutdownReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "tasks cancelled: {}, abandoned: {}",
            self.cancelled.len(),
            self.abandoned.len()
        )?;
        for (index, actor) in self.killed.iter().enumerate() {
            write!(f, "{} {actor}", if index == 0 { "; actors killed:" } else { "," })?;
        }
        Ok(())
    }
}

impl System {
    /// Ends every task and actor, taking at most twice `grace`.
    ///
    /// 1. Whatever is submitted from outside any task or hook is refused with
    ///    [`Shutdown`](crate::TaskErrorKind::Shutdown), from now on and for good. Timers stop,
    ///    except while an accepted `&self` call of their actor could be waiting for one.
    /// 2. Accepted work, starts that are under way, and what they submit, have `grace` to finish.
    ///    The rest is cancelled.
    /// 3. Actors stop one at a time, so that each `on_stop` can call those that come later. The
    ///    newest goes first, except that a supervisor's children go in the reverse of their declared
    ///    order, and that what a start has spawned follows the actor that it started.
    /// 4. If that has not finished in a quarter of the time that is left, hooks begin to overlap, in
    ///    the same order. All have begun by half of it, unless a call holds up their actor. Actors
    ///    without an `on_stop` go on serving them until the last moment.
    /// 5. What has not ended after twice `grace` is abandoned: its handle resolves, async bodies are
    ///    dropped, and actors are killed.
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
        let grace = grace.min(LONGEST);
        let deadline = Instant::now() + 2 * grace;
        if timeout(grace, self.wait_for_work()).await.is_err() {
            self.cancel_round(self.live());
        }
        let _ = timeout_at(deadline, async {
            self.stop_actors(deadline).await;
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

    async fn stop_actors(&mut self, deadline: Instant) {
        let second_quarter = || {
            let quarter = (deadline - Instant::now()) / 4;
            (Instant::now() + quarter, quarter)
        };
        let mut hurry = second_quarter();
        let quarter = hurry.1;
        let last_moment = deadline - quarter / 4;
        // No further round may follow, since it would take the calls of hooks for leftovers.
        let _ = timeout(quarter, self.cancel_tasks(quarter / 2)).await;
        let mut tasks: Vec<_> = self.live().into_iter().map(|(task, _)| task).collect();
        tasks.retain(|task| task.record().is_cancelled());

        let mut stopping = Stopping::new(tasks, self.spared_actors.clone());
        let mut is_done = false;
        // A stop hook may spawn an actor, so this looks again now and then.
        while (stopping.add(self.actors(), hurry).await || !is_done) && Instant::now() < last_moment
        {
            is_done = stopping.follow_until(last_moment.min(Instant::now() + quarter)).await;
            hurry = second_quarter();
        }
        let actors = self.actors();
        actors.iter().rev().for_each(|actor| actor.stop(Stop::Shutdown));
        for actor in actors.iter().filter(|actor| !self.spared_actors.contains(&actor.id)) {
            actor.join().await;
        }
    }

    fn abandon(mut self) -> ShutdownReport {
        let live = self.live();
        let abandoned: Vec<_> = live
            .iter()
            .filter_map(|(task, actor)| TaskInfo::if_live(task.record(), *actor))
            .collect();
        let evicted = live.iter().map(|(task, _)| (task.record().clone(), Eviction::FINAL));
        Task::evict_all(evicted, &Failure::shutting_down());
        let (spared, left): (Vec<_>, _) =
            self.actors().into_iter().partition(|actor| self.spared_actors.contains(&actor.id));
        let killed: Vec<_> =
            left.iter().filter(|actor| !actor.is_proxy()).map(|it| ActorInfo::new(it)).collect();
        spared.iter().for_each(|actor| actor.stop(Stop::Shutdown));
        left.iter().for_each(|actor| actor.kill(ExitReason::Shutdown));

        let ids: HashSet<_> = abandoned.iter().map(|task| task.id).collect();
        self.cancelled.retain(|task| !ids.contains(&task.id));
        let report = ShutdownReport { cancelled: self.cancelled, abandoned, killed };
        if !report.killed.is_empty() {
            tracing::warn!("the shutdown ran out of time, with {report}");
        }
        report
    }
}
