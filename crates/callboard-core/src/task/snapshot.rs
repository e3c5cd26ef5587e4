//! What an onlooker can read of a task.

use tokio::time::Instant;

use super::{RawTask, TaskRef, background, tree};
use crate::runtime::recorder::Stamp;
use crate::types::{ActorId, Name, TaskInfo};

/// A task's header at one moment.
pub(crate) struct TaskSnapshot {
    pub(crate) name: Name,
    pub(crate) parent: Option<TaskRef>,
    pub(crate) submitted: Option<Instant>,
    pub(crate) started: Option<Instant>,
    /// Its own, unless that has lapsed.
    pub(crate) deadline: Option<Instant>,
}

pub(crate) fn take(task: &RawTask) -> TaskSnapshot {
    let parent = tree::parent(task).filter(|parent| !background::is_sender(parent.raw()));
    let (mut links, state) = (task.lock(), task.load());
    let is_live = !state.has_ended();
    let times =
        links.extras().and_then(|it| it.stamp.as_ref()).filter(|_| is_live).map(Stamp::times);
    TaskSnapshot {
        name: task.name_in(&mut links),
        parent,
        submitted: times.map(|(submitted, _)| submitted),
        started: times.and_then(|(_, started)| started).filter(|_| state.has_started()),
        deadline: links.deadline().filter(|_| is_live),
    }
}

/// What listings say of a task that waits or runs on `actor`, unless it has ended.
pub(crate) fn info(task: &RawTask, actor: Option<ActorId>) -> Option<TaskInfo> {
    let (state, parent) = (task.public_state(), tree::parent(task).map(|parent| parent.id()));
    (!task.has_ended()).then(|| TaskInfo {
        id: task.id(),
        name: task.name().to_string(),
        state,
        parent,
        actor,
    })
}
