//! Messages from one rank to another.

use std::sync::Arc;

use tokio::sync::oneshot;

use crate::awaited::Awaited;
use crate::endpoint::Endpoint;
use crate::error::Result;
use crate::failure::Failure;
use crate::group::Group;
use crate::inbox::{Message, PushError};
use crate::operation::Operation;
use crate::reader::Reader;

/// Fires when a receiver that had fallen behind has caught up. See [`Inbox::push`].
///
/// [`Inbox::push`]: crate::inbox::Inbox::push
pub(crate) type CaughtUp = oneshot::Receiver<()>;

/// The next message with its sender, or `None` if none is queued.
pub(crate) type Next<T> = Result<Option<(usize, T)>>;

/// Queues `message` for rank `to`, and says what to wait for if that is more than `window` behind.
pub(crate) fn enqueue(
    endpoint: &Endpoint,
    to: usize,
    phase: u64,
    message: Message,
    window: usize,
) -> Result<Option<CaughtUp>> {
    let (group, rank, limit) = (endpoint.group(), endpoint.rank(), endpoint.send_limit());
    let failure = if to >= group.size() {
        let size = group.size();
        let problem = format_args!("to rank {to}, out of range for a group of {size}");
        Failure::invalid(rank, "send", problem)
    } else if let Some(failure) = group.failure() {
        failure
    } else {
        match group.inbox(to).push(phase, message, limit, window) {
            Ok(caught_up) => return Ok(caught_up),
            Err(PushError::Full) => Failure::inbox_full(rank, to, limit),
            Err(PushError::Closed) => why_unreachable(group, to),
        }
    };
    Err(group.error_for(rank, failure))
}

/// The wait of a paced send to rank `to`.
pub(crate) fn wait_for_receiver(
    endpoint: &Endpoint,
    to: usize,
    caught_up: CaughtUp,
) -> Operation<()> {
    let (group, rank) = (Arc::clone(endpoint.group()), endpoint.rank());
    let waiter = endpoint.waiter_for(Awaited::Reader(to), move |group, after| {
        Some(group.error_for(rank, Failure::timed_out(rank, after, vec![to], "read its messages")))
    });
    Operation::waiting(waiter, async move {
        // If the group failed during `enqueue`, it may have interrupted this inbox before
        // `caught_up` was in it, and then nothing would close the channel.
        if group.failure().is_none() && caught_up.await.is_ok() {
            return Ok(());
        }
        Err(group.error_for(rank, why_unreachable(&group, to)))
    })
}

fn why_unreachable(group: &Group, to: usize) -> Arc<Failure> {
    let left = || group.departure(|rank| rank == to, ", and cannot be sent messages");
    group.failure().unwrap_or_else(left)
}

/// Waits until `pop` finds a message of any phase, or none can come.
pub(crate) fn recv<T>(
    endpoint: &Endpoint,
    reader: Arc<Reader>,
    pop: impl Fn(&Reader, u64) -> Next<T> + Send + 'static,
) -> Operation<(usize, T)> {
    let rank = endpoint.rank();
    let waiter = endpoint.waiter_for(Awaited::Message, move |group, after| {
        let others = group.present_ranks_except(rank);
        Some(group.error_for(rank, Failure::timed_out(rank, after, others, "send a message")))
    });
    Operation::waiting(waiter, async move {
        let group = reader.group();
        let failure = loop {
            // All three come before the look at the queue, so that no last message is missed.
            let changed = reader.inbox().changed();
            let alone = reader.inbox().is_alone();
            let failure = group.failure();
            if let Some(message) = pop(&reader, u64::MAX)? {
                return Ok(message);
            }
            match failure {
                Some(failure) => break failure,
                None if alone => {
                    let context = format_args!(", so no message will come for rank {rank}");
                    break group.departure(|other| other != rank, context);
                }
                None => changed.await,
            }
        };
        Err(group.error_for(rank, failure))
    })
}
