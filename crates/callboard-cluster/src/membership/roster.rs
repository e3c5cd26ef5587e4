//! Who is in the cluster, as far as this node has read. Nothing here does I/O.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::io::Entry;
use crate::types::LifeId;
use crate::wire::{Member, Stage};

/// What a roster can tell of a life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// It has not been declared dead yet.
    Live,
    /// Its lease has ended. This is certain, even if the reads came from a replica that is behind.
    Dead,
    /// It is younger than anything that has been read.
    Unread,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Roster {
    pub(crate) members: BTreeMap<LifeId, Arc<Member>>,
    /// Records have been read in order, up to this revision.
    pub(crate) cursor: u64,
    /// Rises whenever a life has ended, even one that was never seen alive.
    pub(crate) deaths: u64,
}

impl Roster {
    pub(crate) fn note(&mut self, Entry { revision, value: member }: Entry<Member>) {
        self.cursor = revision;
        if member.stage != Stage::First {
            self.members.retain(|_, other| other.name != member.name);
            self.deaths += 1;
        }
        if member.stage != Stage::Gone {
            self.members.insert(revision, Arc::new(member));
        }
    }

    pub(crate) fn standing(&self, life: LifeId) -> Standing {
        if self.members.contains_key(&life) {
            Standing::Live
        } else if life <= self.cursor {
            Standing::Dead
        } else {
            Standing::Unread
        }
    }

    pub(crate) fn find(&self, name: &str) -> Option<(LifeId, &Arc<Member>)> {
        self.members.iter().find(|(_, it)| it.name == name).map(|(life, member)| (*life, member))
    }

    /// The oldest member does the chores that only one should.
    pub(crate) fn is_oldest(&self, life: LifeId) -> bool {
        self.members.keys().next() == Some(&life)
    }

    /// The other members, beginning after `life` and going round.
    pub(crate) fn ring(&self, life: LifeId) -> impl Iterator<Item = (LifeId, &Arc<Member>)> {
        let others = self.members.range(life + 1..).chain(self.members.range(..life));
        others.map(|(life, member)| (*life, member))
    }
}
