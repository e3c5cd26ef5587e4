//! Which node has which actor.
//!
//! Each actor that the cluster places has one record, and the record names one owner. Only the
//! owner writes it, unless that has died or is handing it over, and always by compare-and-swap.
//! While the actor waits, its owner has a `search` for a place. Once a node has taken it, that
//! node owns it, and `host`s it until it ends.

mod host;
mod reservation;
mod search;

use tokio::time::sleep;

pub(crate) use self::host::Builder;
pub(crate) use self::reservation::Reservation;
pub(super) use self::search::new_placer;
use super::owned::LocalActor;
use super::{Engine, LifeContext};
use crate::io::{Entry, Slot};
use crate::ownership::Ownership;
use crate::types::{LifeId, Result};
use crate::wire::{Address, Exit, GroupRecord, Holders, Record};

impl LifeContext {
    /// Has the engine make a change to what this life owns.
    fn with_owned(&self, change: impl FnOnce(&mut Ownership<LocalActor>) + Send + 'static) {
        self.run(move |engine| engine.with_owned(change));
    }

    /// The life that answers for the actor at `address`, unless that has ended.
    pub(crate) async fn locate(&self, address: &Address) -> Result<Option<LifeId>> {
        let Some(slot) = Slot::at(address) else { return Ok(Some(address.home)) };
        let record = self.resolve(&slot).await?;
        Ok(record.filter(|record| record.key == address.key).and_then(|record| record.owner))
    }

    /// The record in `slot`, with an owner that is not known to be dead. This node adopts one that
    /// has none.
    pub(crate) async fn resolve(&self, slot: &Slot) -> Result<Option<Record>> {
        let store = &self.node.store;
        while let Some(Entry { revision, value: record }) = store.get::<Record>(slot).await? {
            if !self.is_orphan(&record).await {
                return Ok(Some(record));
            }
            let Some(mut record) = record.passed_to(Some(self.life.id), true) else {
                store.delete(revision).await;
                continue;
            };
            let holders = Holders { known: std::mem::take(&mut record.holders), unknown: true };
            if let Some(revision) = store.swap(slot, revision, &record).await {
                let entry = Entry { revision, value: record.clone() };
                self.find_place(entry, holders);
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    async fn is_orphan(&self, record: &Record) -> bool {
        match record.owner {
            Some(owner) => self.life.has_outlived(owner).await,
            None => true,
        }
    }

    /// The oldest node adopts the orphans that no proxy looks for.
    pub(crate) async fn sweep_after_deaths(self) {
        let (mut rosters, mut swept) = (self.life.rosters(), None);
        loop {
            let roster = rosters.borrow_and_update().clone();
            self.run(Engine::reopen_placer);
            if roster.is_oldest(self.life.id) && swept.replace(roster.deaths) != Some(roster.deaths)
            {
                self.sweep(roster.cursor).await;
                self.sweep_groups(roster.cursor).await;
            }
            if rosters.changed().await.is_err() {
                return;
            }
        }
    }

    /// What was written after `horizon` was written by a node that outlived those deaths.
    async fn sweep(&self, horizon: u64) {
        let (store, mut cursor) = (&self.node.store, 0);
        while let Some(entry) = store.next::<Option<Record>>(&Slot::actors(), cursor).await
            && entry.revision <= horizon
            && !self.node.is_draining()
        {
            cursor = entry.revision;
            let resolved = match entry.value {
                Ok(Some(record)) if self.is_orphan(&record).await => {
                    self.resolve(&Slot::of(&record)).await
                }
                Ok(None) if self.has_outlived_writer(cursor) => {
                    store.delete(cursor).await;
                    continue;
                }
                other => other,
            };
            if let Err(error) = resolved {
                tracing::warn!(%error, "an actor of the cluster is left alone");
            }
        }
    }

    /// Deletes the records, up to the revision `horizon`, of the groups whose hubs have died.
    async fn sweep_groups(&self, horizon: u64) {
        let (store, mut cursor) = (&self.node.store, 0);
        while let Some(entry) = store.next::<Option<GroupRecord>>(&Slot::groups(), cursor).await
            && entry.revision <= horizon
        {
            cursor = entry.revision;
            let is_stale = match entry.value {
                Ok(Some(GroupRecord { hub })) => self.life.has_outlived(hub).await,
                Ok(None) => self.has_outlived_writer(cursor),
                Err(_) => false,
            };
            if is_stale {
                store.delete(cursor).await;
            }
        }
    }

    /// For the oldest node, whether a placeholder is sure to be that of a life which has ended.
    fn has_outlived_writer(&self, revision: u64) -> bool {
        revision < self.life.id
    }

    /// Ends this node's ownership of an actor that no longer runs or waits here. If only the node
    /// is going, and the actor is wanted and can be restarted, it is left for another to adopt.
    async fn retire(&self, entry: Entry<Record>, generation: u64, exit: Exit) {
        // It has ended because this life has, which is for the next owner to judge.
        if self.life.has_ended() {
            return;
        }
        let Entry { revision, value: record } = entry;
        let (key, slot, store) = (record.key, Slot::of(&record), &self.node.store);
        let mut next = None;
        if matches!(exit, Exit::Shutdown) {
            let decided = self.consult(move |engine| {
                let is_passed_on = engine.has_passed_on(key);
                engine.owned.decide_departure(record, is_passed_on)
            });
            let Some(decided) = decided.await else { return };
            next = decided.and_then(|record| record.passed_to(None, false));
        }
        if let Some(record) = next {
            store.swap(&slot, revision, &record).await;
            self.with_owned(move |owned| owned.dismiss(key, generation, None));
            // Nobody need adopt it before this node has gone.
            while !record.references.is_empty() {
                sleep(self.node.beat()).await;
                self.keep_alive(&record.references).await;
            }
        } else {
            // First, so that whoever hears of the exit finds the name free.
            store.delete(revision).await;
            self.with_owned(move |owned| owned.note_exit(key, generation, &exit));
        }
    }
}
