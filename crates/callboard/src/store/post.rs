//! Delivering the letters to one type of actor.
//!
//! A *round* is one Tokio task. It delivers one timer, or the mail from one key to another, one letter at
//! a time. A commit in this process starts rounds directly. A search of the store finds the rest: those
//! left by an earlier process or another node, and timers as they fall due.

use std::collections::{HashMap, HashSet};
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use callboard_core::{TaskErrorKind, TaskOptions};
use futures_util::{FutureExt, StreamExt};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::backend::{Address, Backend, Transaction};
use super::format::{self, Letter, MAIL, NUMBER_LENGTH, REPLY, TIMER};
use super::kind::Kind;
use super::letters::Delivery;
use super::ownership::Fence;
use super::{BoxError, Result, StoreError, StoreErrorKind, lock};

const MOST_ROUNDS: usize = 4096;
const PAGE: u32 = 256;
/// How many of one sender's letters are listed at a time.
const LETTERS: u32 = 16;
/// How often a letter may make its target panic.
const TRIES: u32 = 3;
/// The longest time between searches, which also follows a jump of the clock.
const SEARCH: Duration = Duration::from_mins(1);
/// The same, when other nodes write letters.
const SHARED_SEARCH: Duration = Duration::from_millis(100);

/// How long a key is left alone once a letter to it has failed several times, in milliseconds.
const STALL: u64 = 5000;
/// How long a letter waits for a node that knows its method, in milliseconds.
const UPGRADE: u64 = 3_600_000;

#[derive(Default)]
pub(super) struct Post {
    plan: Mutex<Plan>,
    changed: Notify,
}

#[derive(Default)]
struct Plan {
    /// By the start of their letters' addresses, each with whether more may have come since it looked.
    rounds: HashMap<Address, bool>,
    /// When the first timer that has no round is due, if that is known.
    next_timer: Option<u64>,
    /// A round was turned away.
    is_behind: bool,
    /// Keys that take no letters for now, so that their rounds do not crowd out the others.
    stalled: HashSet<String>,
    /// When those are tried again.
    next_retry: Option<u64>,
}

/// Tells of a row that has been written.
pub(super) fn announce(kind: &Arc<Kind>, due: u64, address: Address) {
    if address.space == MAIL || address.space == TIMER && due <= kind.store.backend.now() {
        start_round(kind, address);
    } else if address.space == TIMER {
        let mut plan = lock(&kind.post.plan);
        if plan.next_timer.is_none_or(|next| due < next) {
            plan.next_timer = Some(due);
            kind.post.changed.notify_one();
        }
    }
}

/// Returns false if there is no room for another.
fn start_round(kind: &Arc<Kind>, mut address: Address) -> bool {
    if address.space == MAIL {
        address.item.truncate(
            address.item.floor_char_boundary(address.item.len().saturating_sub(NUMBER_LENGTH)),
        );
    }
    let mut plan = lock(&kind.post.plan);
    if let Some(again) = plan.rounds.get_mut(&address) {
        *again = true;
    } else if plan.stalled.contains(&address.key) {
        return true;
    } else if plan.rounds.len() >= MOST_ROUNDS {
        plan.is_behind = true;
        return false;
    } else {
        plan.rounds.insert(address.clone(), false);
        drop(plan);
        let (kind, closing) = (kind.clone(), kind.store.closing.clone());
        tokio::spawn(
            closing.run_until_cancelled_owned(async move { round(&kind, &address).await }),
        );
    }
    true
}

/// Searches the store until it closes.
pub(super) async fn run(kind: Arc<Kind>) {
    let (backend, post) = (&kind.store.backend, &kind.post);
    let (mut next_search, mut next_sweep) = (0, 0);
    loop {
        let now = backend.now();
        let period = if kind.store.is_in_cluster() { SHARED_SEARCH } else { SEARCH };
        // If the clock has been set back, the time for either is too far off.
        let is_due = |time: u64, period| time <= now || time > now + format::millis(period);
        let (is_behind, has_timer) = {
            let plan = &mut *lock(&post.plan);
            let is_behind = plan.is_behind && plan.rounds.len() <= MOST_ROUNDS / 2;
            plan.is_behind &= !is_behind;
            let retries = plan.next_retry.take_if(|next| is_due(*next, SEARCH)).is_some();
            if retries {
                plan.stalled.clear();
            }
            (is_behind || retries, plan.next_timer.take_if(|next| *next <= now).is_some())
        };
        let mut searched = Ok(());
        if is_behind || is_due(next_search, period) {
            next_search = now + format::millis(period);
            searched = search(&kind, MAIL, now).await.and(search(&kind, TIMER, now).await);
        } else if has_timer {
            searched = search(&kind, TIMER, now).await;
        }
        if is_due(next_sweep, SEARCH) {
            next_sweep = now + format::millis(SEARCH);
            searched = searched.and(sweep_replies(&kind, now).await);
        }
        if let Err(error) = searched {
            tracing::warn!("the letters to {} must wait: {error}", kind.name);
            next_search = next_search.min(backend.now() + 1000);
        }
        let next = {
            let plan = lock(&post.plan);
            plan.next_timer.into_iter().chain(plan.next_retry).fold(next_search, u64::min)
        };
        let wait = Duration::from_millis(next.saturating_sub(backend.now()));
        let _ = timeout(wait.min(period), post.changed.notified()).await;
    }
}

async fn search(kind: &Arc<Kind>, space: &'static str, now: u64) -> Result<()> {
    let (store, mut from) = (&kind.store, (0, format::address(space, kind.name, "", "")));
    loop {
        let page = store.backend.list_due(&from, PAGE).await?;
        let is_last = page.len() < PAGE as usize;
        for (due, address) in page {
            from = (due, address.successor());
            if space == TIMER && due > now {
                announce(kind, due, address);
                // Only if it has not fallen due meanwhile is its time noted for those behind it.
                if lock(&kind.post.plan).next_timer.is_some_and(|next| next <= due) {
                    return Ok(());
                }
            } else if is_ours(kind, &address.key).await? && !start_round(kind, address) {
                return Ok(());
            }
        }
        if is_last {
            return Ok(());
        }
    }
}

async fn is_ours(kind: &Kind, key: &str) -> Result<bool> {
    match kind.store.ownership.fence(&*kind.store.backend, key).await {
        Err(error) if error.kind() == StoreErrorKind::Superseded => Ok(false),
        fence => fence.map(|_| true),
    }
}

/// Deletes the replies that need no longer be remembered.
async fn sweep_replies(kind: &Kind, now: u64) -> Result<()> {
    let (backend, mut from) = (&kind.store.backend, (0, format::address(REPLY, kind.name, "", "")));
    loop {
        let mut page = backend.list_due(&from, PAGE).await?;
        page.retain(|(due, _)| *due <= now);
        let Some((due, last)) = page.last() else { return Ok(()) };
        from = (*due, last.successor());
        let mut batch = Vec::new();
        for (due, address) in page {
            // A reply's version is its time of expiry, so one that has been written anew is spared.
            if is_ours(kind, &address.key).await? {
                batch.push(Transaction {
                    expects: vec![(address.clone(), Some(due))],
                    writes: vec![(address, None)],
                });
            }
        }
        if !batch.is_empty() {
            backend.commit(batch).await?;
        }
    }
}

async fn round(kind: &Kind, first: &Address) {
    let (mut failures, mut panics) = (0, 0);
    loop {
        // It writes the user's replies, which may panic.
        let delivered =
            AssertUnwindSafe(deliver_all(kind, first, &mut panics)).catch_unwind().await;
        let failure = delivered.unwrap_or_else(|_| Err("writing its reply panicked".into())).err();
        failures = if failure.is_some() { failures + 1 } else { 0 };
        if (1..2 * TRIES).contains(&failures) {
            sleep(Duration::from_millis(5 << failures)).await;
            continue;
        }
        let mut plan = lock(&kind.post.plan);
        if failure.is_none() && plan.rounds.get_mut(first).is_some_and(std::mem::take) {
            continue;
        }
        plan.rounds.remove(first);
        let is_news = failure.is_some() && plan.next_retry.is_none();
        if failure.is_some() {
            plan.stalled.insert(first.key.clone());
            plan.next_retry.get_or_insert(kind.store.backend.now() + STALL);
        }
        if is_news || plan.is_behind && plan.rounds.len() <= MOST_ROUNDS / 2 {
            kind.post.changed.notify_one();
        }
        drop(plan);
        if let Some(error) = failure.filter(|_| is_news) {
            tracing::warn!("a letter to {} {:?} must wait: {error}", kind.name, first.key);
        }
        return;
    }
}

/// A page of the addresses from `from` on, of the letters whose addresses begin as `first`.
pub(super) async fn letters_from(
    backend: &dyn Backend,
    first: &Address,
    from: &Address,
) -> Result<Vec<Address>> {
    let mut page = backend.list(from, LETTERS).await?;
    page.retain(|it| it.key == first.key && it.item.starts_with(&first.item));
    Ok(page)
}

async fn deliver_all(kind: &Kind, first: &Address, panics: &mut u32) -> Result<(), BoxError> {
    let backend = &*kind.store.backend;
    while is_ours(kind, &first.key).await? {
        let is_mail = first.space == MAIL;
        let page =
            if is_mail { letters_from(backend, first, first).await? } else { vec![first.clone()] };
        let has_more = page.len() == LETTERS as usize;
        for address in page {
            let row = backend.get(&address).await?;
            if let Some(row) = row.filter(|row| is_mail || row.due <= Some(backend.now())) {
                deliver(kind, Delivery { address, row, period: None }, panics).await?;
                *panics = 0;
            }
        }
        if !has_more {
            break;
        }
    }
    Ok(())
}

/// Fails if the letter is to be tried again.
async fn deliver(kind: &Kind, mut delivery: Delivery, panics: &mut u32) -> Result<(), BoxError> {
    let letter = format::unseal::<Letter>("the letter", &delivery.row);
    delivery.period = letter.as_ref().ok().and_then(|letter| letter.period);
    let delivery = Arc::new(delivery);
    let call = letter.and_then(|Letter { method, arguments, .. }| {
        kind.submit(
            &delivery.address.key,
            &method,
            &arguments,
            TaskOptions::new().__store_terms(delivery.clone()),
        )
    });
    let cause = match call {
        Err(unknown)
            if unknown.kind() == StoreErrorKind::Invalid && may_await_upgrade(kind, &delivery) =>
        {
            return Err(unknown.into());
        }
        Err(unreadable) => unreadable.to_string(),
        Ok(mut call) => {
            let Some(Err(error)) = call.next().await else { return Ok(()) };
            let is_too_large =
                StoreError::behind(&error).is_some_and(|it| it.kind() == StoreErrorKind::Invalid);
            *panics += u32::from(error.kind() == TaskErrorKind::Panicked || is_too_large);
            if *panics < TRIES {
                return Err(error.into());
            }
            error.to_string()
        }
    };
    let Address { key, .. } = &delivery.address;
    tracing::warn!("a letter to {} {key:?} is dead: {cause:?}", kind.name);
    let mut burial = delivery.bury(&cause);
    burial
        .expects
        .extend(kind.store.ownership.fence(&*kind.store.backend, key).await?.map(Fence::expected));
    kind.store.backend.commit(vec![burial]).await?;
    Ok(())
}

fn may_await_upgrade(kind: &Kind, delivery: &Delivery) -> bool {
    kind.store.is_in_cluster()
        && delivery.row.due.is_some_and(|due| kind.store.backend.now() < due + UPGRADE)
}
