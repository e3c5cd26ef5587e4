//! Reading other nodes' leases for the [`FailureDetector`], and doing as it says.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;

use super::detector::{Command, FailureDetector, Round};
use super::{Keeper, Life};
use crate::io::{Entry, Slot};
use crate::types::LifeId;
use crate::wire::{Claim, Member, Stage};

const READS_AT_ONCE: usize = 32;
/// How long the records of a node that has gone are kept. Every live node reads them long before.
const KEPT_FOR: Duration = Duration::from_hours(1);

impl Keeper {
    pub(super) async fn watch_others(&self, life: &Life) {
        tokio::join!(biased; self.watch_leases(life), self.clear_tombstones(life));
    }

    async fn watch_leases(&self, life: &Life) {
        let mut detector = FailureDetector::default();
        loop {
            let (watched, mut claims) = (detector.begin_round(life.id, &life.roster()), Vec::new());
            for some in watched.chunks(READS_AT_ONCE) {
                claims.extend(join_all(some.iter().map(|(_, it)| self.claim_of(it))).await);
            }
            let (now, setbacks) = (self.backend.now().steady, self.store.setbacks());
            detector.end_round(Round { now, setbacks, holds_lease: life.is_held() }, self.beat());
            let mut due = Vec::new();
            for ((other, member), claim) in watched.iter().zip(claims) {
                let Some(claim) = claim else { continue };
                if let Some(command) = detector.judge(*other, member, &claim) {
                    due.push(self.carry_out(command, *other, member, claim));
                }
            }
            join_all(due).await;
            sleep(self.beat()).await;
        }
    }

    async fn claim_of(&self, member: &Member) -> Option<Entry<Claim>> {
        self.store.get(&Slot::lease(&member.name)).await.ok()?
    }

    async fn carry_out(
        &self,
        command: Command,
        life: LifeId,
        member: &Member,
        claim: Entry<Claim>,
    ) {
        let node = &member.name;
        match command {
            Command::Revoke => {
                if self.revoke(node, &claim).await {
                    tracing::warn!(node, "a node has not renewed its lease, and is dead");
                    self.remove(life, member).await;
                }
            }
            Command::Remove => self.remove(life, member).await,
            Command::Fence => {
                if self.store.swap(&Slot::lease(node), claim.revision, &claim.value).await.is_some()
                {
                    tracing::warn!(node, "a node runs a release with format 1, and is shut out");
                }
            }
        }
    }

    /// Keeps the store from growing with every name that a node has ever had.
    async fn clear_tombstones(&self, life: &Life) {
        drop(life.rosters().wait_for(|roster| roster.is_oldest(life.id)).await);
        // Ages go by the store's clock, since no node need live for as long as one is kept.
        let own = Slot::lease(&self.member.name);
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
