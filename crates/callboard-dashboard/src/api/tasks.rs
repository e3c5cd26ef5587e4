//! Lists live tasks: one level of the tree, or those that match a filter.

use axum::Json;
use axum::extract::State;
use callboard_core::__private::inspect::{Node, Tree};
use callboard_core::{ActorId, TaskId, TaskState};
use serde::Deserialize;

use super::paging::{Page, Window};
use super::rows::{TaskRow, oldest_first};
use super::text::{self, Search};
use super::{Params, Reply, Shared, parse_id};
use crate::refusal::Refusal;

pub(super) const LIVE: [TaskState; 5] = [
    TaskState::WaitingForArgs,
    TaskState::WaitingForActor,
    TaskState::Queued,
    TaskState::Running,
    TaskState::Cancelling,
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Asked {
    parent: Option<String>,
    search: Search,
    state: Option<String>,
    actor: Option<String>,
}

struct Filter {
    parent: Option<TaskId>,
    search: Search,
    state: Option<TaskState>,
    actor: Option<ActorId>,
}

pub(super) async fn list(
    State(program): Shared,
    asked: Params<Asked>,
    window: Params<Window>,
) -> Reply<Page<TaskRow>> {
    let (filter, window) = (Filter::parse(asked?.0)?, window?.0);
    let page = program
        .run(move |program| Ok(filter.page(&program.snapshots.get(&program.inspector), window)));
    page.await.map(Json)
}

impl Filter {
    fn parse(Asked { parent, search, state, actor }: Asked) -> Result<Self, Refusal> {
        Ok(Self {
            parent: parent.as_deref().map(parse_id).transpose()?,
            search,
            state: state.map(|state| text::choose(&state, &LIVE)).transpose()?,
            actor: actor.as_deref().map(parse_id).transpose()?,
        })
    }

    fn page(&self, tree: &Tree, window: Window) -> Page<TaskRow> {
        let narrows = !self.search.is_empty() || self.state.is_some() || self.actor.is_some();
        let id = self.search.id();
        let admits = |task: &Node<'_>| self.admits(*task, id);
        let among = match self.parent.map(|parent| tree.get(parent)) {
            // A task that has left the tree has no live children.
            Some(None) => return window.of([], TaskRow::new),
            Some(Some(parent)) => parent.children(),
            None if narrows => {
                return window.of_sorted(tree.nodes().filter(admits), oldest_first, TaskRow::new);
            }
            None => tree.roots(),
        };
        if !narrows {
            return window.of(among, TaskRow::new);
        }
        window.of_sorted(among.filter(admits), oldest_first, TaskRow::new)
    }

    fn admits(&self, task: Node<'_>, searched_id: Option<TaskId>) -> bool {
        let actor_name = task.actor().and_then(|actor| {
            actor.pool.as_ref().map_or(&actor.name, |pool| &pool.name).as_deref()
        });
        let is_on = |id| task.actor().is_some_and(|actor| actor.id == id || actor.family() == id);
        self.state.is_none_or(|state| state == task.state())
            && self.actor.is_none_or(is_on)
            && (self.search.is_empty()
                || searched_id == Some(task.id())
                || self.search.finds(&task.name())
                || actor_name.is_some_and(|name| self.search.finds(name)))
    }
}
