//! The collective operations of a group whose ranks are all in this process.
//!
//! Each enters the rank's next round, stores the rank's value there, and arrives with a closure
//! that takes the result once the wait is over.

use std::future::poll_fn;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;

use crate::awaited::Awaited;
use crate::endpoint::Endpoint;
use crate::error::Result;
use crate::failure::Failure;
use crate::group::Entry;
use crate::operation::Operation;
use crate::signature::Signature;
use crate::values::{Slots, clone_or_take, empty_slots, unwrap_slots};

/// A round with no values.
#[inline]
pub(crate) fn barrier(endpoint: &Endpoint, signature: &Signature) -> Result<Operation<()>> {
    Ok(arrive(endpoint, enter(endpoint, signature)?, || ()))
}

#[inline]
pub(crate) fn broadcast<T: Clone + Send + Sync + 'static>(
    endpoint: &Endpoint,
    signature: &Signature,
    value: Option<T>,
) -> Result<Operation<T>> {
    let mut entry = enter(endpoint, signature)?;
    let cell = entry.data().shared(OnceLock::new);
    if let Some(value) = value {
        cell.get_or_init(|| value);
    }
    Ok(arrive(endpoint, entry, move || clone_or_take(cell)))
}

pub(crate) fn scatter<T: Send + 'static>(
    endpoint: &Endpoint,
    signature: &Signature,
    values: Option<Vec<T>>,
) -> Result<Operation<T>> {
    let rank = endpoint.rank();
    let mut entry = enter(endpoint, signature)?;
    let slots = entry.data().shared(|| Slots::new(0));
    if let Some(values) = values {
        slots.put_all(values);
    }
    Ok(arrive(endpoint, entry, move || slots.take(rank)))
}

/// A round whose values all go to the root, which passes them through `finish`.
pub(crate) fn gather<T: Send + 'static, R>(
    endpoint: &Endpoint,
    signature: &Signature,
    value: T,
    finish: impl FnOnce(Vec<T>) -> R + Send + 'static,
) -> Result<Operation<Option<R>>> {
    let is_root = signature.op().root() == Some(endpoint.rank());
    let mut entry = enter(endpoint, signature)?;
    let slots = entry.data().shared(|| Slots::new(endpoint.size()));
    slots.put(endpoint.rank(), value);
    Ok(arrive(endpoint, entry, move || is_root.then(|| finish(slots.take_all()))))
}

pub(crate) fn all_gather<T: Clone + Send + Sync + 'static>(
    endpoint: &Endpoint,
    signature: &Signature,
    value: T,
) -> Result<Operation<Vec<T>>> {
    if endpoint.size() == 2 {
        return all_gather_pair(endpoint, signature, value);
    }
    combine(endpoint, signature, value, |values| values, |values| values)
}

/// Each of two ranks keeps its value and leaves a clone for the other.
///
/// That is as many clones as [`combine`] makes, but there one rank makes both while the other
/// waits, and large ones that are then freed together make glibc trim its heap and fault it in
/// again. With more ranks, cloning ahead would keep every rank's result in memory at once.
fn all_gather_pair<T: Clone + Send + 'static>(
    endpoint: &Endpoint,
    signature: &Signature,
    value: T,
) -> Result<Operation<Vec<T>>> {
    let rank = endpoint.rank();
    let clone = fail_on_panic(endpoint, signature, || value.clone());
    let mut entry = enter(endpoint, signature)?;
    let slots = entry.data().shared(|| Slots::new(2));
    slots.put(rank, clone);
    Ok(arrive(endpoint, entry, move || {
        let other = slots.take(1 - rank);
        if rank == 0 { vec![value, other] } else { vec![other, value] }
    }))
}

pub(crate) fn all_to_all<T: Send + 'static>(
    endpoint: &Endpoint,
    signature: &Signature,
    values: Vec<T>,
) -> Result<Operation<Vec<T>>> {
    let (rank, row) = (endpoint.rank(), values.into_iter().map(Some).collect::<Vec<_>>());
    let mut entry = enter(endpoint, signature)?;
    let rows = entry.data().shared(|| Slots::new(endpoint.size()));
    rows.put(rank, row);
    Ok(arrive(endpoint, entry, move || rows.take_column(rank)))
}

/// A round whose last rank passes the values through `merge`. Each rank then passes its copy of the
/// result through `finish`.
#[inline]
pub(crate) fn combine<T: Send + 'static, C: Clone + Send + Sync + 'static, R>(
    endpoint: &Endpoint,
    signature: &Signature,
    value: T,
    merge: impl FnOnce(Vec<T>) -> C,
    finish: impl FnOnce(C) -> R + Send + 'static,
) -> Result<Operation<R>> {
    let mut entry = enter(endpoint, signature)?;
    let cell = entry.data().shared(OnceLock::new);
    entry.data().inputs(|| empty_slots(endpoint.size()))[endpoint.rank()] = Some(value);
    if entry.is_last() {
        let inputs = mem::take(entry.data().inputs(Vec::new));
        // `merge` may be the user's, so it runs outside the lock. The round stays open meanwhile,
        // because this rank has not arrived.
        drop(entry);
        let result = fail_on_panic(endpoint, signature, || merge(unwrap_slots(inputs)));
        cell.get_or_init(|| result);
        entry = enter(endpoint, signature)?;
    }
    Ok(arrive(endpoint, entry, move || finish(clone_or_take(cell))))
}

#[cfg_attr(not(debug_assertions), inline(always))]
fn enter<'a>(endpoint: &'a Endpoint, signature: &Signature) -> Result<Entry<'a>> {
    endpoint.group().enter(endpoint.rank(), signature)
}

/// Arrives, and runs `take` once the values that it reads are there.
#[cfg_attr(not(debug_assertions), inline(always))]
fn arrive<R>(
    endpoint: &Endpoint,
    entry: Entry<'_>,
    take: impl FnOnce() -> R + Send + 'static,
) -> Operation<R> {
    let Some(goal) = entry.arrive(endpoint.window()) else {
        return Operation::ready(Ok(take()));
    };
    let (group, rank) = (endpoint.group_ref(), endpoint.rank());
    let waiter = endpoint.waiter_for(Awaited::Round(goal), move |group, after| {
        group.time_out(rank, goal, after);
        None
    });
    Operation::waiting(waiter, async move {
        let mut waker_index = None;
        poll_fn(|cx| group.get().poll_goal(rank, goal, &mut waker_index, cx)).await?;
        Ok(take())
    })
}

/// Fails the group if `run` panics. The caller may catch the panic and keep its communicator, so
/// the communicator's drop cannot be relied on for that.
fn fail_on_panic<R>(endpoint: &Endpoint, signature: &Signature, run: impl FnOnce() -> R) -> R {
    panic::catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|payload| {
        let rank = endpoint.rank();
        endpoint.group().fail_next_round(rank, Failure::panicked_in(rank, signature));
        panic::resume_unwind(payload)
    })
}
