//! Ending all the work of a system, in order and within a known time.

use std::collections::HashSet;
use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::System;
use super::stopping::{Stopping, with_dependents};
use crate::actor::control::{self, Busy};
use crate::actor::{Directory, Mailbox, Stop, view};
use crate::task::cancel::{cancel_all, evict_all};
use crate::task::{CurrentTask, Eviction, RawTask, TaskRef, snapshot, tree};
use crate::types::{ActorId, ActorInfo, ExitReason, Failure, TaskId, TaskInfo};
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

/// Accepted work has `grace`, and the rest ends within `more` after that.
pub(super) async fn run(system: System, grace: Duration, more: Duration) -> ShutdownReport {
    system.0.close();
    let runtime = system.0.handle().clone();
    // If the runtime is dropped first, it has ended everything itself.
    runtime.spawn(Shutdown::new(system).run(grace, more)).await.unwrap_or_default()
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
        let line_of =
            |task: RawTask| tree::ancestors(&task).map(|task| task.id()).chain([task.id()]);
        let spared_tasks: HashSet<_> = CurrentTask::get().into_iter().flat_map(line_of).collect();
        let busy = system.tasks().filter(|(task, _)| spared_tasks.contains(&task.id()));
        let own = Mailbox::current().map(|actor| actor.id());
        let hosts = busy.filter_map(|(_, actor)| actor).chain(own).collect();
        let spared_actors = with_dependents(hosts, &Directory::of(&system.0).actors());
        Self { system, spared_tasks, spared_actors, cancelled: Vec::new() }
    }

    async fn run(mut self, grace: Duration, more: Duration) -> ShutdownReport {
        let grace = grace.min(LONGEST);
        let deadline = Instant::now() + grace + more.min(LONGEST);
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
                self.system.tasks().filter(|(task, _)| !self.spared_tasks.contains(&task.id()));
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
        actors.retain(|actor| {
            !self.spared_actors.contains(&actor.id()) && Busy::StartOrAbandonedCall.is(actor)
        });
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
                Busy::StartOrAbandonedCall.ended(&actor).await;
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
            retiring.retain(|actor| {
                !self.spared_actors.contains(&actor.id()) && Busy::StopHook.is(actor)
            });
            let hooks = async {
                for actor in &retiring {
                    Busy::StopHook.ended(actor).await;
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
            .filter_map(|(task, actor)| Some((task.clone(), snapshot::info(task.raw(), *actor)?)))
            .collect();

        let ids: HashSet<_> = live.iter().map(|(task, _)| task.id()).collect();
        let is_root =
            |task: &TaskRef| !tree::ancestors(task.raw()).any(|it| ids.contains(&it.id()));
        let roots: Vec<_> = live.into_iter().map(|(task, _)| task).filter(is_root).collect();
        cancel_all(roots.clone(), &Failure::closing("the system is shutting down"));

        let struck = listed.into_iter().filter(|(task, _)| task.raw().load().is_cancelled());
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
        tasks.retain(|task| task.raw().load().is_cancelled());

        let mut stopping = Stopping::new(tasks, self.spared_actors.clone());
        let mut is_done = false;
        // A stop hook may spawn an actor, so this looks again now and then.
        while (stopping.add(self.actors(), hurry).await || !is_done) && Instant::now() < last_moment
        {
            is_done = stopping.follow_until(last_moment.min(Instant::now() + quarter)).await;
            hurry = second_quarter();
        }
        let actors = self.actors();
        actors.iter().rev().for_each(|actor| control::stop(actor, Stop::Shutdown));
        for actor in actors.iter().filter(|actor| !self.spared_actors.contains(&actor.id())) {
            control::join(actor).await;
        }
    }

    fn abandon(mut self) -> ShutdownReport {
        let live = self.live();
        let abandoned: Vec<_> =
            live.iter().filter_map(|(task, actor)| snapshot::info(task.raw(), *actor)).collect();
        let evicted = live.iter().map(|(task, _)| (task.raw().clone(), Eviction::FINAL));
        evict_all(evicted, &Failure::shutting_down());
        let (spared, left): (Vec<_>, _) =
            self.actors().into_iter().partition(|actor| self.spared_actors.contains(&actor.id()));
        let killed: Vec<_> =
            left.iter().filter(|actor| !actor.is_proxy()).map(|it| view::info(it)).collect();
        for actor in &spared {
            control::stop(actor, Stop::Shutdown);
        }
        for actor in &left {
            control::kill(actor, &ExitReason::Shutdown);
        }

        let ids: HashSet<_> = abandoned.iter().map(|task| task.id).collect();
        self.cancelled.retain(|task| !ids.contains(&task.id));
        let report = ShutdownReport { cancelled: self.cancelled, abandoned, killed };
        if !report.killed.is_empty() {
            tracing::warn!("the shutdown ran out of time, with {report}");
        }
        report
    }
}
