//! The task that evicts idle keys, and forgets those that have no state and no reference.
//!
//! It tells that a key is idle by its mailbox's count of calls, so a call pays nothing for it. It runs
//! only while there are keys.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::coop::consume_budget;
use tokio::time::{Instant, timeout};

use super::{Keys, evict};
use crate::actor::life::Phase;
use crate::actor::{Mailbox, control};
use crate::types::{ActorId, ExitReason};

/// Bounds on the time between two sweeps.
const PERIOD: (Duration, Duration) = (Duration::from_millis(1), Duration::from_secs(30));

/// For each idle key, the number of its last call, and since when that has been so.
type Idle = HashMap<ActorId, (u64, Instant)>;

pub(super) async fn run(keys: Arc<Keys>) {
    let idle_after = keys.options.idle_after.unwrap_or(Duration::MAX);
    let most = keys.options.max_live_keys.unwrap_or(usize::MAX);
    let (mut idle, mut has_evicted) = (Idle::new(), false);
    loop {
        // What has just been evicted is forgotten as soon as its state has gone.
        let period = if has_evicted { PERIOD.0 * 10 } else { idle_after / 4 };
        let period =
            if keys.table().is_dropped { period.min(Duration::from_secs(1)) } else { period };
        let _ = timeout(period.clamp(PERIOD.0, PERIOD.1), keys.urgent.notified()).await;
        let is_dropped = keys.table().is_dropped;
        let (mut resting, mut live, now) = (Vec::new(), 0_usize, Instant::now());
        for actor in keys.all() {
            consume_budget().await;
            if !forget(&keys, &actor) && !actor.is_dormant() {
                live += 1;
                let inner = actor.lock();
                if inner.life.phase() == Phase::Running && inner.is_idle() {
                    let last = inner.backlog.last_seq();
                    let since =
                        idle.get(&actor.id()).filter(|it| it.0 == last).map_or(now, |it| it.1);
                    drop(inner);
                    // With no handle left, nothing can reach a key that has no reference.
                    let is_lost = is_dropped && actor.has_one_holder();
                    resting.push(((!is_lost).then_some(since), last, actor));
                }
            }
        }

        resting.sort_unstable_by_key(|(since, _, actor)| (*since, actor.id()));
        // A quarter more than it must, so that sweeps are that many new keys apart.
        let surplus = if live >= most { live - (most - most / 4) } else { 0 };
        let due = resting
            .partition_point(|(since, ..)| since.is_none_or(|it| now - it >= idle_after))
            .max(surplus);
        let (evicted, kept) = resting.split_at(due.min(resting.len()));
        for (_, last, actor) in evicted {
            consume_budget().await;
            evict(actor, |inner| inner.backlog.last_seq() == *last);
        }
        idle = kept
            .iter()
            .map(|(since, last, actor)| (actor.id(), (*last, since.unwrap_or(now))))
            .collect();
        has_evicted = !evicted.is_empty();

        let mut table = keys.table();
        let count = table.actors.len();
        table.crowded_at = most.max(count + count / 8 + 1);
        if table.actors.capacity() > 4 * count {
            table.actors.shrink_to(2 * count);
        }
        table.has_sweeper = count > 0;
        drop(table);
        keys.swept.notify_waiters();
        if count == 0 {
            return;
        }
    }
}

/// Ends a key that has no state and no reference, and drops one that was killed. Returns whether it did.
fn forget(keys: &Keys, actor: &Arc<Mailbox>) -> bool {
    let mut table = keys.table();
    // In this order, since a call can come only through a reference.
    if !(actor.has_one_holder() && actor.is_dormant() || actor.has_ended()) {
        return false;
    }
    let key = actor.name().expect("a key is its actor's name");
    let is_listed = table.actors.get(key).is_some_and(|listed| listed.id() == actor.id());
    let _listed = is_listed.then(|| table.actors.remove(key));
    drop(table);
    control::give_up(actor, ExitReason::Stopped);
    true
}
