//! `split` and `shrink`, for a group whose ranks are all in this process.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::oneshot;

use crate::abort_handle::AbortHandles;
use crate::awaited::Awaited;
use crate::endpoint::Endpoint;
use crate::error::{CollectiveError, Result};
use crate::failure::Failure;
use crate::group::{Group, Joiner};
use crate::local;
use crate::monitor::Monitor;
use crate::operation::Operation;
use crate::reader::Reader;
use crate::rounds::Presence;
use crate::shrink::ABORTED;
use crate::signature::Signature;

/// Joins the ranks that pass the same `colour`. `finish` makes the new communicator.
pub(crate) fn split<R>(
    endpoint: &Endpoint,
    signature: &Signature,
    colour: usize,
    handles: AbortHandles,
    finish: impl FnOnce(Reader, AbortHandles) -> R + Send + 'static,
) -> Result<Operation<R>> {
    let (joiner, mut formed) = joiner(endpoint, handles);
    let form_all = |joiners: Vec<(usize, Box<dyn Joiner>)>| {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (colour, joiner) in joiners {
            groups.entry(colour).or_default().push(joiner);
        }
        groups.into_values().for_each(Group::form);
    };
    local::combine(endpoint, signature, (colour, joiner), form_all, move |()| {
        let (reader, handles) = formed.try_recv().expect("groups form before the round closes");
        finish(reader, handles)
    })
}

/// Joins the ranks that give up the group. `finish` makes the new communicator.
pub(crate) fn shrink<R>(
    endpoint: &Endpoint,
    handles: AbortHandles,
    finish: impl FnOnce(Reader, AbortHandles) -> R + Send + 'static,
) -> Operation<R> {
    let rank = endpoint.rank();
    let (joiner, formed) = joiner(endpoint, handles);
    if let Err(excluded) = endpoint.group().join_shrink(rank, joiner) {
        return Operation::ready(Err(excluded));
    }
    let waiter = endpoint.waiter_for(Awaited::Shrink, move |group, _| {
        group.time_out_shrink(rank);
        None
    });
    Operation::waiting(waiter, async move {
        let withdrawn = |_| CollectiveError::new(Failure::excluded(rank, ABORTED), rank);
        let (reader, handles) = formed.await.map_err(withdrawn)?;
        reader.group().monitor(reader.rank()).forget();
        Ok(finish(reader, handles))
    })
}

fn joiner(
    endpoint: &Endpoint,
    handles: AbortHandles,
) -> (Box<dyn Joiner>, oneshot::Receiver<(Reader, AbortHandles)>) {
    let (reply, formed) = oneshot::channel();
    let parent_rank = endpoint.rank();
    let monitor = endpoint.group().monitor(parent_rank).clone();
    (Box::new(WaitingRank { parent_rank, monitor, handles, reply }), formed)
}

/// What a rank brings into a new group, and the channel on which it waits for that.
struct WaitingRank {
    parent_rank: usize,
    monitor: Monitor,
    handles: AbortHandles,
    reply: oneshot::Sender<(Reader, AbortHandles)>,
}

impl Joiner for WaitingRank {
    fn parent(&self) -> (usize, Monitor) {
        (self.parent_rank, self.monitor.clone())
    }

    fn prepare(&mut self, group: &Arc<Group>, rank: usize) {
        self.handles.extend_to(group, rank);
    }

    fn deliver(self: Box<Self>, group: &Arc<Group>, rank: usize) {
        let reader = Reader::new(Arc::clone(group), rank);
        // The rank has dropped its future. Remove it before its reader drops, which would record
        // a panic if this thread is unwinding.
        if let Err(_unsent) = self.reply.send((reader, self.handles)) {
            group.remove(rank, Presence::Left);
        }
    }
}
