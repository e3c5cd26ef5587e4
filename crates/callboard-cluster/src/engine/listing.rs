//! This node's part of a cluster-wide listing.

use std::collections::{BTreeMap, HashMap, HashSet};

use callboard_core::__private::inspect::{Inspector, Recorded};
use callboard_core::__private::remote::free_resources;
use callboard_core::{ActorState, TaskId};
use serde::Serialize;

use super::Engine;
use crate::codec::MAX_VALUE;
use crate::types::LifeId;
use crate::wire::{ActorRow, Listing, NodeRow, TaskRow};

impl Engine {
    pub(super) fn list(&self, listing: Listing) -> Result<Vec<u8>, String> {
        let listing = match listing {
            Listing::Node => write(&NodeRow {
                leaving: self.node.is_draining(),
                actors: self.owned.load(),
                free: self.free_resources(),
            }),
            Listing::Actors => write(&self.actor_rows()),
            Listing::Tasks => write(&self.task_rows()),
            Listing::Recorded => write(&Recorded::of(&self.node.system)),
            Listing::StartRecording => {
                Inspector::new(&self.node.system).keep_history();
                Vec::new()
            }
        };
        if listing.len() > MAX_VALUE {
            let (node, limit) = (&self.node.name, MAX_VALUE >> 20);
            return Err(format!("the listing of node {node:?} has more than {limit} MiB"));
        }
        Ok(listing)
    }

    fn free_resources(&self) -> BTreeMap<String, u64> {
        let own = |(name, free): (String, u64)| {
            Some((name.strip_prefix(&self.node.resource_prefix)?.to_owned(), free))
        };
        free_resources(&self.node.system).into_iter().filter_map(own).collect()
    }

    fn actor_rows(&self) -> Vec<ActorRow> {
        let residents: HashMap<_, _> =
            self.owned.residents().map(|it| (it.hosted.actor.id(), it)).collect();
        let waiting = self.owned.waiting().map(|record| ActorRow {
            id: None,
            name: record.blueprint.name.clone(),
            type_name: record.actor_type.name.clone(),
            state: ActorState::WaitingForResources,
            restarts: record.restarts,
            pending_calls: 0,
        });
        let mut rows: Vec<_> = waiting.collect();
        let mut hidden = self.proxy_ids();
        hidden.extend(self.node.node_actor.get());
        let shares_system = self.node.backend.shares_system();
        let is_own =
            |id| if shares_system { residents.contains_key(&id) } else { !hidden.contains(&id) };
        let own = self.node.system.list_actors().into_iter().filter(|it| is_own(it.id));
        rows.extend(own.map(|actor| {
            ActorRow {
                id: Some(actor.id),
                name: actor.name,
                type_name: residents
                    .get(&actor.id)
                    .map_or(actor.type_name, |it| &it.hosted.address.type_name)
                    .to_owned(),
                state: actor.state,
                restarts: actor
                    .restarts
                    .saturating_add(residents.get(&actor.id).map_or(0, |it| it.earlier_restarts())),
                pending_calls: actor.pending_calls,
            }
        }));
        rows
    }

    fn task_rows(&self) -> Vec<TaskRow> {
        let calls = self.served.iter().filter(|(_, served)| served.state.is_call());
        let guests: HashMap<_, _> = calls.map(|(key, served)| (served.guest.id(), *key)).collect();
        let identify = |id| guests.get(&id).copied().unwrap_or((self.life.id, id));
        let proxies = self.proxy_ids();
        let mut tasks = self.node.system.list_tasks();
        if self.node.backend.shares_system() {
            let residents = self.owned.residents().map(|it| it.hosted.actor.id());
            let own: HashSet<_> = residents.chain(proxies.iter().copied()).collect();
            tasks.retain(|task| task.actor.is_some_and(|actor| own.contains(&actor)));
        }
        let rows = tasks.into_iter().map(|task| TaskRow {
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
        let call = self.served.iter().find(|(_, it)| it.state.is_call() && it.guest.id() == task);
        call.map_or((self.life.id, task), |(origin, _)| *origin)
    }

    fn proxy_ids(&self) -> HashSet<callboard_core::ActorId> {
        self.routes.values().map(|routed| routed.proxy.id()).collect()
    }
}

fn write(listing: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(listing).expect("a listing has a fixed shape")
}
