//! This node's part of a cluster-wide listing.

use std::collections::{HashMap, HashSet};

use callboard_core::__private::inspect::Recorded;
use callboard_core::__private::remote::free_resources;
use callboard_core::{ActorState, TaskId};
use serde::Serialize;

use super::Engine;
use super::kept::Stay;
use crate::membership::LifeId;
use crate::survey::{ActorRow, NodeRow, TaskRow, Topic};
use crate::value::MAX_VALUE;

impl Engine {
    pub(super) fn census(&self, topic: Topic) -> Result<Vec<u8>, String> {
        let listing = match topic {
            Topic::Node => write(&NodeRow {
                leaving: self.node.is_draining(),
                actors: self.load,
                free: free_resources(&self.node.system),
            }),
            Topic::Actors => write(&self.actor_rows()),
            Topic::Tasks => write(&self.task_rows()),
            Topic::Recorded => write(&Recorded::of(&self.node.system)),
        };
        if listing.len() > MAX_VALUE {
            let (node, limit) = (&self.node.name, MAX_VALUE >> 20);
            return Err(format!("the listing of node {node:?} has more than {limit} MiB"));
        }
        Ok(listing)
    }

    fn actor_rows(&self) -> Vec<ActorRow> {
        let (mut rows, mut earlier) = (Vec::new(), HashMap::new());
        for kept in self.kept.values() {
            match &kept.stay {
                Stay::Here(it) => drop(earlier.insert(it.actor.id(), it.earlier_restarts)),
                Stay::Waiting(vagrant) => rows.push(ActorRow {
                    id: None,
                    name: vagrant.record.blueprint.name.clone(),
                    type_name: vagrant.record.type_name.clone(),
                    state: ActorState::WaitingForResources,
                    restarts: vagrant.record.restarts,
                    pending_calls: 0,
                }),
                Stay::Ended(_) => {}
            }
        }
        let mut hidden = self.proxy_ids();
        hidden.extend(self.node.sentry.get());
        let own = self.node.system.list_actors().into_iter().filter(|it| !hidden.contains(&it.id));
        rows.extend(own.map(|actor| ActorRow {
            id: Some(actor.id),
            name: actor.name,
            type_name: actor.type_name.to_owned(),
            state: actor.state,
            restarts: actor.restarts.saturating_add(earlier.get(&actor.id).copied().unwrap_or(0)),
            pending_calls: actor.pending_calls,
        }));
        rows
    }

    fn task_rows(&self) -> Vec<TaskRow> {
        let calls = self.served.iter().filter(|(_, served)| served.is_call());
        let guests: HashMap<_, _> = calls.map(|(key, served)| (served.guest.id(), *key)).collect();
        let identify = |id| guests.get(&id).copied().unwrap_or((self.life.id, id));
        let proxies = self.proxy_ids();
        let tasks = self.node.system.list_tasks().into_iter();
        let rows = tasks.map(|task| TaskRow {
            id: identify(task.id),
            is_guest: guests.contains_key(&task.id),
            name: task.name,
            state: task.state,
            parent: task.parent.map(identify),
            actor: task.actor.filter(|actor| !proxies.contains(actor)),
        });
        rows.collect()
    }

    /// The life that submitted a task of this node, and the id that it has there.
    pub(crate) fn origin_of(&self, task: TaskId) -> (LifeId, TaskId) {
        let call = self.served.iter().find(|(_, it)| it.is_call() && it.guest.id() == task);
        call.map_or((self.life.id, task), |(origin, _)| *origin)
    }

    fn proxy_ids(&self) -> HashSet<callboard_core::ActorId> {
        self.outposts.values().map(|outpost| outpost.proxy().id()).collect()
    }
}

fn write(listing: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(listing).expect("a listing has a fixed shape")
}
