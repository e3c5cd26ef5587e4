//! Aborting a group on behalf of a rank whose communicator is out of targets.

use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use crate::group::Group;
use crate::util::{lock, push_and_prune};

/// Lets whoever started a rank [abort](crate::Communicator::abort) in its name, even while that
/// rank is blocked in a wait, or after it has left.
///
/// It follows the rank into every group that later calls to
/// [`split`](crate::Communicator::split) and [`shrink`](crate::Communicator::shrink) form from this
/// one, at any depth. It does not keep the rank in any group.
///
/// ```
/// let [mut stuck, _idle] = callboard_collectives::group(2).try_into().unwrap();
/// let handle = stuck.abort_handle();
/// let rank = std::thread::spawn(move || stuck.recv::<u8>().blocking_get());
///
/// handle.abort("time is up");
/// assert_eq!(rank.join().unwrap().unwrap_err().to_string(), "rank 0 aborted: time is up");
/// ```
#[derive(Clone)]
pub struct AbortHandle {
    targets: Arc<Mutex<Targets>>,
    rank: usize,
    _alive: Arc<()>,
}

/// What a handle and its clones act on.
struct Targets {
    /// Each group, with the rank's number in it.
    groups: Vec<(Weak<Group>, usize)>,
    /// Set by the first abort, for the groups that form after it.
    reason: Option<String>,
    /// Alive while a handle is.
    handles: Weak<()>,
}

impl Targets {
    /// Whether a handle is alive or has been used. An abort stands after its handle is dropped.
    fn is_live(this: &Arc<Mutex<Self>>) -> bool {
        let this = lock(this);
        this.handles.strong_count() > 0 || this.reason.is_some()
    }
}

/// The abort handles of one communicator, which also apply to the groups formed from it.
#[derive(Clone, Default)]
pub(crate) struct AbortHandles(Vec<Arc<Mutex<Targets>>>);

impl AbortHandles {
    /// Makes a handle for `rank` in `group`, and adds it to the list.
    pub(crate) fn new_handle(&mut self, group: &Arc<Group>, rank: usize) -> AbortHandle {
        let groups = vec![(Arc::downgrade(group), rank)];
        let alive = Arc::new(());
        let handles = Arc::downgrade(&alive);
        let targets = Arc::new(Mutex::new(Targets { groups, reason: None, handles }));
        push_and_prune(&mut self.0, Arc::clone(&targets), Targets::is_live);
        AbortHandle { targets, rank, _alive: alive }
    }

    /// Adds `group` to each handle's targets, and aborts in it if one of them has been used.
    pub(crate) fn extend_to(&mut self, group: &Arc<Group>, rank: usize) {
        self.0.retain(Targets::is_live);
        for targets in &self.0 {
            let mut targets = lock(targets);
            if let Some(reason) = targets.reason.clone() {
                drop(targets);
                return group.abort(rank, reason);
            }
            let entry = (Arc::downgrade(group), rank);
            push_and_prune(&mut targets.groups, entry, |(group, _)| group.strong_count() > 0);
        }
    }
}

impl AbortHandle {
    /// Does what [`abort`](crate::Communicator::abort) would, in each of the handle's groups. A
    /// group that forms with this rank afterwards has failed from the start.
    pub fn abort(&self, reason: impl Into<String>) {
        let reason = reason.into();
        let groups = {
            let mut targets = lock(&self.targets);
            targets.reason.get_or_insert_with(|| reason.clone());
            targets.groups.clone()
        };
        for (group, rank) in groups {
            if let Some(group) = group.upgrade() {
                group.abort(rank, reason.clone());
            }
        }
    }
}

impl fmt::Debug for AbortHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AbortHandle").field("rank", &self.rank).finish_non_exhaustive()
    }
}
