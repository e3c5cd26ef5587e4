//! Which actors a shutdown must not wait for.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::actor::{ActorId, Mailbox};
use crate::task::TaskId;

/// The calls that have had their time, and the actors that could not end when that was found.
#[derive(Default)]
pub(super) struct Stuck {
    calls: HashSet<TaskId>,
    actors: HashSet<ActorId>,
    /// Those of them that wait for a name, each with the oldest stuck actor that has it.
    heirs: HashMap<ActorId, Arc<Mailbox>>,
}

impl Stuck {
    /// `busy` are the actors that have those `calls` or are held up, among `all`.
    pub(super) fn new(
        calls: HashSet<TaskId>,
        busy: HashSet<ActorId>,
        all: &[Arc<Mailbox>],
    ) -> Self {
        let actors = with_dependents(busy, all);
        let (mut holders, mut heirs) = (HashMap::new(), HashMap::new());
        for actor in all.iter().filter(|actor| actors.contains(&actor.id)) {
            let holder = actor.name().map(|name| *holders.entry(name).or_insert(actor));
            heirs.extend(holder.filter(|it| it.id != actor.id).map(|it| (actor.id, it.clone())));
        }
        Self { calls, actors, heirs }
    }

    pub(super) fn add(&mut self, other: Self) {
        self.calls.extend(other.calls);
        self.actors.extend(other.actors);
        self.heirs.extend(other.heirs);
    }

    /// Whether `actor` was stuck and still is. One that has come free has a hook to wait for.
    pub(super) fn holds(&self, actor: &Mailbox) -> bool {
        self.actors.contains(&actor.id)
            && (actor.is_held_up()
                || self.heirs.get(&actor.id).is_some_and(|holder| self.holds(holder))
                || actor.calls().iter().any(|it| !it.has_ended() && self.calls.contains(&it.id))
                || actor.members().iter().any(|member| self.holds(member)))
    }
}

/// Adds those of `actors`, oldest first, that cannot end before one of `ids` has: its pool, and the
/// heirs to its name.
pub(super) fn with_dependents(
    mut ids: HashSet<ActorId>,
    actors: &[Arc<Mailbox>],
) -> HashSet<ActorId> {
    let mut names = HashSet::new();
    for actor in actors {
        if ids.contains(&actor.id)
            || actor.members().iter().any(|member| ids.contains(&member.id))
            || actor.name().is_some_and(|name| names.contains(name))
        {
            ids.insert(actor.id);
            names.extend(actor.name());
        }
    }
    ids
}
