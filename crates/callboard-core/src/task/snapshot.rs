//! What an onlooker can read of a task.

use tokio::time::Instant;

use super::{RawTask, TaskRef, background, shield, tree};
use crate::runtime::recorder::Stamp;
use crate::types::{ActorId, TaskError, TaskId, TaskInfo};

/// A task's header at one moment.
pub(crate) struct TaskSnapshot {
    /// It may be one that no listing shows, which [`parent`] leaves out.
    pub(crate) parent: Option<TaskId>,
    pub(crate) submitted: Option<Instant>,
    pub(crate) started: Option<Instant>,
    /// Its own, unless that has lapsed.
    pub(crate) deadline: Option<Instant>,
    pub(crate) is_shielded: bool,
    pub(crate) is_awaited_by_parent: bool,
}

#[inline]
pub(crate) fn take(task: &RawTask) -> TaskSnapshot {
    let (mut links, state) = (task.lock(), task.load());
    let is_live = !state.has_ended();
    let times =
        links.extras().and_then(|it| it.stamp.as_ref()).filter(|_| is_live).map(Stamp::times);
    TaskSnapshot {
        parent: links.parent().map(|parent| parent.id()),
        submitted: times.map(|(submitted, _)| submitted),
        started: times.and_then(|(_, started)| started).filter(|_| state.has_started()),
        deadline: links.deadline().filter(|_| is_live),
        is_shielded: state.is_shielded(),
        is_awaited_by_parent: is_live && state.is_awaited_by_parent(),
    }
}

/// The task above `task`, as far as users know.
pub(crate) fn parent(task: &RawTask) -> Option<TaskRef> {
    tree::parent(task).filter(|parent| !background::is_sender(parent.raw()))
}

/// Whether the deadlock detector has ever suspected it.
pub(crate) fn was_probed(task: &RawTask) -> bool {
    task.load().is_probed()
}

pub(crate) fn error(task: &RawTask) -> Option<TaskError> {
    let state = task.load();
    (state.has_ended() && state.is_failing()).then(|| task.error())
}

/// Why a task that has started runs on after a cancel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// It is a `shielded` call.
    Shielded,
    /// It is a call to a plain `fn`.
    Plain,
    /// It has a thread to itself.
    Blocking,
    /// It chooses where to stop.
    Cooperative,
    /// It is inside `context::shield`.
    Section,
    /// It runs on another node, which has to be told.
    Remote,
}

pub(crate) fn protection(task: &RawTask) -> Option<Protection> {
    let (state, traits) = (task.load(), task.body().traits());
    Some(match () {
        () if !state.has_started() || state.has_ended() => return None,
        #[cfg(feature = "wire")]
        () if task.body().relay().is_some() => Protection::Remote,
        () if traits.shields => Protection::Shielded,
        () if traits.keeps_value => Protection::Plain,
        () if !traits.is_future => Protection::Blocking,
        () if traits.is_cooperative => Protection::Cooperative,
        () => return shield::is_open(task).then_some(Protection::Section),
    })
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
