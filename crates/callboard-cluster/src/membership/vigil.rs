//! Noticing that other nodes have died.
//!
//! Each node reads the leases of the next few on the ring of lives, so the traffic for each stays
//! the same as the cluster grows. Times are its own: no two nodes' clocks are compared.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use tokio::time::sleep;

use super::lease::Claim;
use super::{Desk, Life, LifeId, Member, Stage};
use crate::store::Entry;
use crate::subjects::Slot;

/// How many nodes that are seen to renew each one watches. It also watches all that lie between.
const WATCHED: usize = 3;
const READS_AT_ONCE: usize = 32;
/// How long the records of a node that has gone are kept. Every live node reads them long before.
const KEPT_FOR: Duration = Duration::from_hours(1);

/// What has been seen of one lease.
#[derive(Clone, Copy)]
struct Sighting {
    revision: u64,
    /// When that revision was first read, which is after it was written.
    since: Instant,
    /// Whether an earlier one was read too.
    renewed: bool,
}

impl Desk {
    pub(super) async fn keep_vigil(&self, life: &Life) {
        tokio::join!(self.watch_leases(life), self.clear_graves(life));
    }

    async fn watch_leases(&self, life: &Life) {
        let mut sightings = HashMap::<LifeId, Sighting>::new();
        loop {
            let (roster, mut healthy) = (life.roster(), 0);
            let watched = roster.ring(life.id).take_while(|(other, member)| {
                let seen = sightings.get(other);
                let needed = healthy < WATCHED;
                healthy += usize::from(seen.is_some_and(|seen| seen.is_healthy(member)));
                needed
            });
            let looks = watched.map(|(other, member)| {
                let last = sightings.get(&other).copied();
                async move { Some((other, self.look(other, member, last).await?)) }
            });
            let looks = stream::iter(looks).buffer_unordered(READS_AT_ONCE);
            let next = looks.filter_map(std::future::ready).collect().await;
            sightings = next;
            sleep(self.beat()).await;
        }
    }

    /// Reads a lease, and buries its holder if that is due.
    async fn look(
        &self,
        life: LifeId,
        member: &Arc<Member>,
        last: Option<Sighting>,
    ) -> Option<Sighting> {
        let claim = self.store.get::<Claim>(&Slot::lease(&member.name)).await.ok()??;
        if claim.value.token != member.token || claim.value.term.is_none() {
            // What is older than the member's own record comes from a replica that is behind.
            if claim.revision > life {
                self.bury(life, member).await;
            }
            return None;
        }
        let Some(last) = last.filter(|last| claim.revision <= last.revision) else {
            let (since, renewed) = (Instant::now(), last.is_some());
            return Some(Sighting { revision: claim.revision, since, renewed });
        };
        if last.since.elapsed() >= member.term && self.revoke(&member.name, &claim).await {
            tracing::warn!(node = member.name, "a node has not renewed its lease, and is dead");
            self.bury(life, member).await;
        }
        Some(last)
    }

    /// Keeps the store from growing with every name that a node has ever had.
    async fn clear_graves(&self, life: &Life) {
        drop(life.rosters().wait_for(|roster| roster.is_eldest(life.id)).await);
        // Ages go by the server's clock, since no node need live for as long as a grave is kept.
        let own = Slot::lease(&self.application.member.name);
        loop {
            let (now, mut cursor) = (self.store.written_at(&own).await, 0);
            while let Some(entry) = self.store.next::<Member>(&Slot::members(), cursor).await {
                cursor = entry.revision;
                let Some(member) = entry.value.ok().filter(|it| it.stage == Stage::Gone) else {
                    continue;
                };
                let then = self.store.written_at(&Slot::member(&member.name)).await;
                let age = now.zip(then).and_then(|(now, then)| now.duration_since(then).ok());
                if age.is_none_or(|age| age < KEPT_FOR) {
                    break;
                }
                if let Ok(Some(Entry { revision, value: Claim { term: None, .. } })) =
                    self.store.get(&Slot::lease(&member.name)).await
                {
                    self.store.delete(revision).await;
                }
                self.store.delete(cursor).await;
            }
            sleep(KEPT_FOR).await;
        }
    }
}

impl Sighting {
    fn is_healthy(&self, member: &Member) -> bool {
        self.renewed && self.since.elapsed() < member.term / 2
    }
}
