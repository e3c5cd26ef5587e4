//! Entering a new actor in two steps, of which the first can be given up.

use crate::engine::LifeContext;
use crate::io::{Entry, Slot};
use crate::membership::Standing;
use crate::types::Result;
use crate::wire::{Address, Holders, Record};

/// A placeholder in the slot of a new actor. Dropped unfilled, it is deleted.
pub(crate) struct Reservation {
    context: LifeContext,
    record: Record,
    placeholder: Option<u64>,
}

impl Reservation {
    /// Returns `None` if the actor's name is taken.
    pub(crate) async fn new(context: LifeContext, record: Record) -> Result<Option<Self>> {
        let record = Record { owner: Some(context.life.id), ..record };
        let placeholder = context.node.store.reserve::<Record>(&Slot::of(&record)).await?;
        Ok(placeholder.is_some().then(|| Self { context, record, placeholder }))
    }

    pub(crate) fn address(&self) -> Address {
        self.record.address(self.context.life.id)
    }

    /// Enters the actor, and begins to find it a place. Returns false if a rival came first.
    ///
    /// If the life has ended meanwhile, the actor is an orphan, which its proxy adopts.
    pub(crate) async fn fill(mut self) -> Result<bool> {
        let placeholder = self.placeholder.take().expect("it is filled once");
        let (LifeContext { node, life }, record) = (&self.context, &self.record);
        let slot = Slot::of(record);
        if let Some(revision) = node.store.fill(&slot, placeholder, record).await? {
            let holders = Holders { known: [life.id].into(), unknown: false };
            self.context.find_place(Entry { revision, value: record.clone() }, holders);
            return Ok(true);
        }
        // After this life, a try whose answer was lost may have been adopted, and even have ended.
        let is_over =
            life.fresh_roster().await.standing(life.id) == Standing::Dead || life.has_ended();
        let is_ours = |found: Entry<Record>| found.value.key == record.key;
        Ok(is_over && node.store.get(&slot).await?.is_none_or(is_ours))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(placeholder) = self.placeholder {
            let node = self.context.node.clone();
            self.context.spawn(async move { node.store.delete(placeholder).await });
        }
    }
}
