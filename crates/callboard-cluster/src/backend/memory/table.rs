//! The records of a network in memory.

use std::collections::BTreeMap;
use std::time::SystemTime;

use bytes::Bytes;

use crate::io::{EMPTY, Found, Slot, Written};

#[derive(Default)]
pub(super) struct Table {
    slots: BTreeMap<String, Found>,
    /// For each kind of slot, their names by revision.
    kinds: BTreeMap<String, BTreeMap<u64, String>>,
    last_revision: u64,
}

impl Table {
    pub(super) fn read(&self, slot: &Slot, after: Option<u64>) -> Option<Found> {
        let name = match after {
            Some(after) => self.kinds.get(kind(slot))?.range(after + 1..).next()?.1,
            None => slot.as_str(),
        };
        self.slots.get(name).cloned()
    }

    pub(super) fn has(&self, slot: &str) -> bool {
        self.slots.contains_key(slot)
    }

    pub(super) fn write(
        &mut self,
        slot: &Slot,
        expected: u64,
        payload: Bytes,
        at: SystemTime,
    ) -> Written {
        if self.slots.get(slot.as_str()).map_or(EMPTY, |found| found.revision) != expected {
            return Written::Conflict;
        }
        self.last_revision += 1;
        let (revision, name) = (self.last_revision, slot.as_str().to_owned());
        let names = self.kinds.entry(kind(slot).to_owned()).or_default();
        names.remove(&expected);
        names.insert(revision, name.clone());
        self.slots.insert(name, Found { revision, payload, written_at: at });
        Written::As(revision)
    }

    pub(super) fn delete(&mut self, revision: u64) {
        if let Some(name) = self.kinds.values_mut().find_map(|names| names.remove(&revision)) {
            self.slots.remove(&name);
        }
    }
}

fn kind(slot: &Slot) -> &str {
    slot.as_str().split('.').next().unwrap_or_default()
}
