//! Which node has which actor.
//!
//! Each actor that the cluster places has one record, and the record names one owner. Only the
//! owner writes it, unless that has died or is handing it over, and always by compare-and-swap.
//! While the actor waits, its owner offers it round in the `market`. Once a node has taken it, that
//! node owns it, and `host`s it until it ends.

mod host;
mod market;

use bytes::Bytes;
use callboard_core::__private::remote::{Blueprint, Profile};
use serde::{Deserialize, Serialize};

pub(crate) use self::host::Builder;
pub(crate) use self::market::Market;
use crate::address::{Address, Key};
use crate::error::Result;
use crate::frame::{Exit, Holders};
use crate::membership::LifeId;
use crate::shared::Agent;
use crate::store::Entry;
use crate::subjects::Slot;

/// All that any node needs to start an actor.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) key: Key,
    pub(crate) type_name: String,
    /// Its `max_restarts` is how many are left.
    pub(crate) blueprint: Blueprint,
    /// The only node that may run it.
    pub(crate) pin: Option<String>,
    pub(crate) arguments: Bytes,
    /// The actors that the arguments refer to, which must outlast every wait for a place.
    pub(crate) references: Vec<Address>,
    /// `None` when a node that has left gave it up.
    pub(crate) owner: Option<LifeId>,
    /// Whether the owner runs it, or is only finding a place for it.
    pub(crate) running: bool,
    pub(crate) restarts: u32,
}

impl Record {
    pub(crate) fn slot(&self) -> Slot {
        Slot::actor(self.blueprint.name.as_deref(), self.key)
    }

    pub(crate) fn address(&self, home: LifeId) -> Address {
        let (type_name, profile) = (self.type_name.clone(), Profile::from(&self.blueprint));
        Address { key: self.key, type_name, profile, placed: true, home }
    }

    /// The record for `owner` to find a new place with, unless the actor's state has been lost and
    /// it may not be restarted. A `crash` uses up a restart.
    fn passed_to(mut self, owner: Option<LifeId>, crash: bool) -> Option<Self> {
        if self.running {
            self.blueprint.max_restarts = match self.blueprint.max_restarts {
                0 => return None,
                u32::MAX => u32::MAX,
                left => left - u32::from(crash),
            };
            self.restarts = self.restarts.saturating_add(1);
        }
        Some(Self { owner, running: false, ..self })
    }
}

impl Agent {
    /// Enters a new actor, and begins to find it a place. Returns false if its name is taken.
    pub(crate) async fn create(&self, mut record: Record) -> Result<bool> {
        record.owner = Some(self.life.id);
        let Some(revision) = self.node.store.insert(&record.slot(), &record).await? else {
            return Ok(false);
        };
        let holders = Holders { known: [self.life.id].into(), unknown: false };
        self.find_place(Entry { revision, value: record }, holders);
        Ok(true)
    }

    /// The life that answers for the actor at `address`, unless that has ended.
    pub(crate) async fn locate(&self, address: &Address) -> Result<Option<LifeId>> {
        let Some(slot) = address.slot() else { return Ok(Some(address.home)) };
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
            let Some(record) = record.passed_to(Some(self.life.id), true) else {
                store.delete(revision).await;
                continue;
            };
            if let Some(revision) = store.swap(slot, revision, &record).await {
                let holders = Holders { unknown: true, ..Holders::default() };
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

    /// The eldest node adopts the orphans that no proxy looks for.
    pub(crate) async fn sweep_after_deaths(self) {
        let (mut rosters, mut swept) = (self.life.rosters(), None);
        loop {
            let roster = rosters.borrow_and_update().clone();
            self.node.market.reopen();
            if roster.is_eldest(self.life.id) && swept.replace(roster.deaths) != Some(roster.deaths)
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
        let mut cursor = 0;
        while let Some(entry) = self.node.store.next::<Record>(&Slot::actors(), cursor).await
            && entry.revision <= horizon
            && !self.node.is_draining()
        {
            cursor = entry.revision;
            let resolved = match entry.value {
                Ok(record) if self.is_orphan(&record).await => self.resolve(&record.slot()).await,
                other => other.map(Some),
            };
            if let Err(error) = resolved {
                tracing::warn!(%error, "an actor of the cluster is left alone");
            }
        }
    }

    /// Ends this node's ownership of an actor that no longer runs or waits here. If only the node
    /// is going, and the actor is wanted and can be restarted, it is left for another to adopt.
    async fn retire(&self, entry: Entry<Record>, generation: u64, exit: Exit) {
        // It has ended because this life has, which is for the next owner to judge.
        if !self.life.lease.is_held() {
            return;
        }
        let Entry { revision, value: record } = entry;
        let (key, slot, store) = (record.key, record.slot(), &self.node.store);
        let moves = matches!(exit, Exit::Shutdown)
            && (record.blueprint.keep_alive
                || self.consult(move |engine| engine.is_wanted_elsewhere(key)).await == Some(true));
        if let Some(record) = record.passed_to(None, false).filter(|_| moves) {
            store.swap(&slot, revision, &record).await;
            self.run(move |engine| engine.dismiss(key, generation, None));
            // Nobody need adopt it before this node has gone.
            self.sustain(&record.references, &self.life.over).await;
        } else {
            // First, so that whoever hears of the exit finds the name free.
            store.delete(revision).await;
            self.run(move |engine| engine.note_exit(key, generation, exit));
        }
    }
}
