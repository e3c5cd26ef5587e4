//! The names of the store's slots. Users' names go into them as hex, which has no dots or wildcards.

use crate::types::Key;
use crate::wire::{Address, Record};

/// A place in the store, as `KIND.NAME`, or the pattern `KIND.*`.
#[derive(Clone, Debug)]
pub(crate) struct Slot(String);

impl Slot {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn lease(node: &str) -> Self {
        Self(format!("lease.{}", hex::encode(node)))
    }

    pub(crate) fn member(node: &str) -> Self {
        Self(format!("member.{}", hex::encode(node)))
    }

    pub(crate) fn members() -> Self {
        Self("member.*".to_owned())
    }

    pub(crate) fn named_actor(name: &str) -> Self {
        Self(format!("actor.n{}", hex::encode(name)))
    }

    fn actor(name: Option<&str>, key: Key) -> Self {
        name.map_or_else(|| Self(format!("actor.k{key:016x}")), Self::named_actor)
    }

    pub(crate) fn of(record: &Record) -> Self {
        Self::actor(record.blueprint.name.as_deref(), record.key)
    }

    /// Where the record of the actor at `address` is, if it has one.
    pub(crate) fn at(address: &Address) -> Option<Self> {
        address.placed.then(|| Self::actor(address.profile.name.as_deref(), address.key))
    }

    pub(crate) fn actors() -> Self {
        Self("actor.*".to_owned())
    }

    pub(crate) fn group(name: &str) -> Self {
        Self(format!("group.{}", hex::encode(name)))
    }

    pub(crate) fn groups() -> Self {
        Self("group.*".to_owned())
    }
}
