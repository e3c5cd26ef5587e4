//! Decides which ranks are in the group that `shrink` forms, and when it forms.

use std::collections::BTreeMap;
use std::mem;
use std::sync::Arc;

use crate::failure::Failure;
use crate::rounds::{Presence, Rounds};

/// Why a rank that has aborted is excluded.
pub(crate) const ABORTED: &str = "it has aborted";

/// The ranks that have called `shrink`, each with a `J` by which to answer it.
pub(crate) struct Shrink<J> {
    joiners: BTreeMap<usize, J>,
    /// One of them has timed out.
    overdue: bool,
    formed: bool,
}

impl<J> Shrink<J> {
    pub(crate) fn new() -> Self {
        Self { joiners: BTreeMap::new(), overdue: false, formed: false }
    }

    /// Takes `rank` out of `rounds` to wait for the new group, if it has a place there.
    pub(crate) fn join(
        &mut self,
        rounds: &mut Rounds,
        rank: usize,
        joiner: J,
    ) -> Result<(), Arc<Failure>> {
        let why = match rounds.presence(rank) {
            Presence::Present if self.formed => "it came after a timeout",
            Presence::Present => {
                rounds.shrink(rank);
                self.joiners.insert(rank, joiner);
                return Ok(());
            }
            Presence::Shrinking => "it has called shrink before",
            _ => ABORTED,
        };
        Err(Failure::excluded(rank, why))
    }

    /// Takes `rank` out, if it is waiting for the new group.
    pub(crate) fn withdraw(&mut self, rank: usize) -> Option<J> {
        self.joiners.remove(&rank)
    }

    pub(crate) fn time_out(&mut self, rank: usize) {
        self.overdue |= self.joiners.contains_key(&rank);
    }

    /// The ranks of the new group, if now is the time to form it. `undecided` ranks have
    /// neither joined nor left.
    pub(crate) fn take_if_due(&mut self, undecided: usize) -> Option<BTreeMap<usize, J>> {
        if self.joiners.is_empty() || (undecided > 0 && !self.overdue) {
            return None;
        }
        self.formed = true;
        Some(mem::take(&mut self.joiners))
    }
}
