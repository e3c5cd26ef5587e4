//! The order in which a shutdown stops actors, and how long it keeps to that order.
//!
//! An actor stops when all before it have ended, so that their hooks can call it. But one slow hook,
//! or very many quick ones, must not take the time of the rest. So each actor with a hook also has a
//! latest time to stop, in the second quarter of the time that is left, and every hook has at least
//! half of it to run in. An actor without a hook loses nothing by waiting, and goes on serving.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet, VecDeque};
use std::iter::successors;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use crate::actor::{Mailbox, Stop, control, view};
use crate::task::TaskRef;
use crate::types::ActorId;

/// What has yet to end, in order.
pub(super) struct Stopping {
    /// Cancelled tasks, whose cleanups may call any actor.
    tasks: Vec<TaskRef>,
    actors: VecDeque<Arc<Mailbox>>,
    known: HashSet<ActorId>,
    spared: HashSet<ActorId>,
}

impl Stopping {
    /// The `spared` actors are told to stop, and not waited for.
    pub(super) fn new(tasks: Vec<TaskRef>, spared: HashSet<ActorId>) -> Self {
        Self { tasks, actors: VecDeque::new(), known: HashSet::new(), spared }
    }

    /// Gives their turn to those of `actors` that have had none, over the span `hurry`. Returns
    /// whether there were any.
    pub(super) async fn add(
        &mut self,
        mut actors: Vec<Arc<Mailbox>>,
        hurry: (Instant, Duration),
    ) -> bool {
        sort(&mut actors);
        actors.retain(|actor| self.known.insert(actor.id()));
        let (any, mut pace) = (!actors.is_empty(), Pace::new(&actors, hurry));
        for actor in actors {
            if has_stop_hook(&actor) {
                self.follow_until(pace.latest(&actor)).await;
                control::stop(&actor, Stop::Shutdown);
            }
            self.actors.push_back(actor);
        }
        any
    }

    /// Stops one actor after another. Returns whether all had ended by `limit`.
    pub(super) async fn follow_until(&mut self, limit: Instant) -> bool {
        let follow = async {
            while let Some(task) = self.tasks.last() {
                task.ended().await;
                self.tasks.pop();
            }
            while let Some(actor) = self.actors.front() {
                control::stop(actor, Stop::Shutdown);
                if !self.spared.contains(&actor.id()) {
                    control::wound_up(actor).await;
                }
                self.actors.pop_front();
            }
        };
        timeout_at(limit, follow).await.is_ok()
    }
}

fn has_stop_hook(actor: &Mailbox) -> bool {
    actor.spec().on_stop.is_some() && !actor.is_proxy()
}

/// Newest first, except that an actor comes just before those that serve it.
fn sort(actors: &mut [Arc<Mailbox>]) {
    let by_number: HashMap<_, _> = actors.iter().map(|it| (it.id(), it.clone())).collect();
    actors.sort_by_cached_key(|actor| {
        let owners = successors(Some(actor), |actor| by_number.get(&view::owner(actor)?));
        let mut path: Vec<_> = owners.map(|actor| Reverse(view::age(actor))).collect();
        path.reverse();
        path
    });
}

/// Shares a span out among the types of actor, and each share among that type's actors. So one
/// store waits as long for a thousand sessions as all of those wait for each other.
struct Pace {
    latest: Instant,
    steps: HashMap<&'static str, Duration>,
}

impl Pace {
    fn new(actors: &[Arc<Mailbox>], (from, span): (Instant, Duration)) -> Self {
        let mut counts = HashMap::<_, u32>::new();
        for actor in actors.iter().filter(|actor| has_stop_hook(actor)) {
            *counts.entry(actor.spec().name).or_default() += 1;
        }
        let share = span / u32::try_from(counts.len().max(1)).unwrap_or(u32::MAX);
        let steps = counts.into_iter().map(|(name, count)| (name, share / count)).collect();
        Self { latest: from, steps }
    }

    fn latest(&mut self, actor: &Mailbox) -> Instant {
        self.latest += self.steps[actor.spec().name];
        self.latest
    }
}

/// Adds those of `actors`, oldest first, that cannot end before one of `ids` has: its pool, and those
/// that take its name after it.
pub(super) fn with_dependents(
    mut ids: HashSet<ActorId>,
    actors: &[Arc<Mailbox>],
) -> HashSet<ActorId> {
    let mut names = HashSet::new();
    for actor in actors {
        if ids.contains(&actor.id())
            || actor.members().iter().any(|member| ids.contains(&member.id()))
            || actor.name().is_some_and(|name| names.contains(name))
        {
            ids.insert(actor.id());
            names.extend(actor.name());
        }
    }
    ids
}
