//! A communicator's operations, as requests to the relay.

use std::any::type_name;
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use super::frame::{Command, EncodedMessage, Ticket};
use super::link::{Answer, Fold, Uplink};
use super::type_name::portable;
use crate::endpoint::Endpoint;
use crate::error::Result;
use crate::failure::Failure;
use crate::group::Group;
use crate::inbox::Message;
use crate::message::{self, CaughtUp, Next};
use crate::operation::Operation;
use crate::reader::Reader;
use crate::signature::Signature;
use crate::transport::Codec;
use crate::util::lock;

/// Whether `group` stands for one whose ranks are in several processes.
#[inline]
pub(crate) fn is_mirror(group: &Group) -> bool {
    group.observer().is_some()
}

/// Gives `values` to a round, and passes those that this rank takes through `finish`.
pub(crate) fn exchange<T: 'static, R>(
    endpoint: &Endpoint,
    codec: Codec<T>,
    signature: &Signature,
    values: impl IntoIterator<Item = T>,
    finish: impl FnOnce(Vec<T>) -> R + Send + 'static,
) -> Result<Operation<R>> {
    exchange_or_fold(endpoint, codec, signature, values, None, finish)
}

/// A round whose values are folded by one rank for all, or failing that, by each.
pub(crate) fn all_reduce<T: 'static>(
    endpoint: &Endpoint,
    codec: Codec<T>,
    signature: &Signature,
    value: T,
    fold: impl FnMut(T, T) -> T + Send + 'static,
) -> Result<Operation<T>> {
    let fold = Arc::new(Mutex::new(fold));
    let fold_all = move |values: Vec<T>| {
        values.into_iter().reduce(&mut *lock(&fold)).expect("a group has a rank")
    };
    let for_others = fold_all.clone();
    let for_others: Fold = Arc::new(move |values| {
        let values =
            values.iter().map(|value| (codec.decode)(value).ok()).collect::<Option<_>>()?;
        (codec.encode)(&for_others(values)).ok().map(Bytes::from)
    });
    exchange_or_fold(endpoint, codec, signature, [value], Some(for_others), fold_all)
}

fn exchange_or_fold<T: 'static, R>(
    endpoint: &Endpoint,
    codec: Codec<T>,
    signature: &Signature,
    values: impl IntoIterator<Item = T>,
    fold: Option<Fold>,
    finish: impl FnOnce(Vec<T>) -> R + Send + 'static,
) -> Result<Operation<R>> {
    let encoded = values.into_iter().map(|value| {
        (codec.encode)(&value).map_err(|why| endpoint.bad_argument(signature, &unsendable(&why)))
    });
    for value in encoded.collect::<Result<Vec<_>>>()? {
        Uplink::of(endpoint.group()).send(Command::Give(value.into()));
    }
    let rank = endpoint.rank();
    let givers = signature.op().givers(rank, endpoint.size());
    Ok(enter(endpoint, signature, fold, move |mirror, values| {
        let values = givers.zip(values).map(|(from, v)| decode(mirror, codec, rank, from, &v));
        values.collect::<Result<_>>().map(finish)
    }))
}

/// A round with no values.
pub(crate) fn barrier(endpoint: &Endpoint, signature: &Signature) -> Operation<()> {
    enter(endpoint, signature, None, |_, _| Ok(()))
}

/// `finish` makes the new communicator.
pub(crate) fn split<R>(
    endpoint: &Endpoint,
    signature: &Signature,
    colour: usize,
    finish: impl FnOnce(Reader) -> R + Send + 'static,
) -> Operation<R> {
    let split = |ticket| Command::Split { ticket, tag: signature.tag().map(Box::from), colour };
    ask_round(endpoint, None, None, split, |_, answer| Ok(finish(answer.into_group())))
}

/// `finish` makes the new communicator.
pub(crate) fn shrink<R>(
    endpoint: &Endpoint,
    finish: impl FnOnce(Reader) -> R + Send + 'static,
) -> Operation<R> {
    let (mirror, rank) = (Arc::clone(endpoint.group()), endpoint.rank());
    let (_, answer) = Uplink::of(&mirror).ask(None, None, |ticket| Command::Shrink { ticket });
    let waiter = endpoint.waiter(|mirror, _| {
        Uplink::of(mirror).send(Command::Overdue);
        None
    });
    Operation::waiting(waiter, async move {
        // Report the cut itself. The rank already knows the failure that made it shrink.
        let answer = answer.await.unwrap_or_else(|_| Err(Uplink::of(&mirror).disconnection()));
        Ok(finish(answer.map_err(|failure| mirror.error_for(rank, failure))?.into_group()))
    })
}

/// Sends `value` to rank `to`, leaving a placeholder in the mirror of its inbox.
pub(crate) fn send<T>(
    endpoint: &Endpoint,
    codec: Codec<T>,
    to: usize,
    phase: u64,
    value: &T,
    window: usize,
) -> Result<Option<CaughtUp>> {
    let (mirror, from, type_name) = (endpoint.group(), endpoint.rank(), type_name::<T>());
    let value: Bytes = (codec.encode)(value)
        .map_err(|why| mirror.error_for(from, Failure::invalid(from, "send", unsendable(&why))))?
        .into();
    if to == from {
        let message = Message::encoded(from, type_name.into(), value);
        return message::enqueue(endpoint, to, phase, message, window);
    }
    let caught_up = message::enqueue(endpoint, to, phase, Message::new(from, ()), window)?;
    let message = EncodedMessage::new(phase, type_name, value);
    Uplink::of(mirror).send(Command::Send { to, message });
    Ok(caught_up)
}

/// Takes the next message of `last_phase` or earlier, if it is a `T`, and tells its sender.
pub(crate) fn pop<T>(reader: &Reader, codec: Codec<T>, last_phase: u64) -> Next<T> {
    let is_wanted = |next: &Message| {
        let (theirs, ours) = (next.type_name(), type_name::<T>());
        theirs == ours || portable(theirs) == portable(ours)
    };
    let Some(message) = reader.take::<T>(last_phase, is_wanted)? else { return Ok(None) };
    let (from, value) = message.open::<Bytes>();
    if from != reader.rank() {
        Uplink::of(reader.group()).send(Command::Read { from });
    }
    Ok(Some((from, decode(reader.group(), codec, reader.rank(), from, &value)?)))
}

fn enter<R>(
    endpoint: &Endpoint,
    signature: &Signature,
    fold: Option<Fold>,
    finish: impl FnOnce(&Group, Vec<Bytes>) -> Result<R> + Send + 'static,
) -> Operation<R> {
    let (op, window) = (signature.op(), endpoint.window());
    let (tag, type_name) = (signature.tag().map(Box::from), portable(signature.type_name()).into());
    let enter = |ticket| Command::Enter { ticket, op, tag, type_name, window };
    let values = op.givers(endpoint.rank(), endpoint.size()).len();
    ask_round(endpoint, Some(values), fold, enter, |mirror, answer| {
        finish(mirror, answer.into_values())
    })
}

/// Sends a request that joins a round. See [`Uplink::ask`] for `values`.
fn ask_round<R>(
    endpoint: &Endpoint,
    values: Option<usize>,
    fold: Option<Fold>,
    command: impl FnOnce(Ticket) -> Command,
    finish: impl FnOnce(&Group, Answer) -> Result<R> + Send + 'static,
) -> Operation<R> {
    let (mirror, rank) = (Arc::clone(endpoint.group()), endpoint.rank());
    let (ticket, answer) = Uplink::of(&mirror).ask(values, fold, command);
    // Only the relay knows whether the round is still open, and who is late.
    let waiter = endpoint.waiter(move |mirror, after| {
        Uplink::of(mirror).send(Command::TimeOut { ticket, after });
        None
    });
    Operation::waiting(waiter, async move {
        let cut = |_| Err(mirror.failure().unwrap_or_else(|| Uplink::of(&mirror).disconnection()));
        let answer = answer.await.unwrap_or_else(cut);
        finish(&mirror, answer.map_err(|failure| mirror.error_for(rank, failure))?)
    })
}

fn decode<T>(mirror: &Group, codec: Codec<T>, rank: usize, from: usize, value: &[u8]) -> Result<T> {
    (codec.decode)(value).map_err(|why| {
        mirror.error_for(rank, Failure::undecodable(rank, type_name::<T>(), from, &why))
    })
}

fn unsendable(why: &str) -> String {
    format!("with a value that cannot be sent: {why}")
}
