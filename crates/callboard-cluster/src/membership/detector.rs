//! Deciding that another node has died. Nothing here does I/O or reads a clock.
//!
//! In each round, a node reads the leases of the next few on the ring of lives, so its traffic stays
//! the same as the cluster grows. A lease that has not changed for a term is to be revoked. Only
//! time in which this node could use the store counts, since the holder may have had the same trouble.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::Roster;
use crate::io::Entry;
use crate::types::LifeId;
use crate::wire::{Claim, Member};

/// How many nodes that are seen to renew each one watches. It also watches all that lie between.
const WATCHED: usize = 3;

#[derive(Default)]
pub(super) struct FailureDetector {
    sightings: BTreeMap<LifeId, Sighting>,
    /// When the last round ended.
    last_round: Option<Round>,
}

/// How things stand once the reads of a round have been answered.
#[derive(Clone, Copy)]
pub(super) struct Round {
    pub(super) now: Duration,
    /// How many tries at the store have failed so far.
    pub(super) setbacks: u64,
    pub(super) holds_lease: bool,
}

/// What has been seen of one lease.
#[derive(Clone, Copy)]
struct Sighting {
    revision: u64,
    /// How long it is known to have had that revision while the store was there.
    silence: Duration,
    /// Whether an earlier one was read too.
    renewed: bool,
}

/// What is to be done about a life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Command {
    /// Revoke its claim, and if that succeeds, take it off the roster.
    Revoke,
    /// Take it off the roster, since its claim is gone.
    Remove,
    /// Write its claim in the current format. It can then neither renew that nor claim again.
    Fence,
}

impl FailureDetector {
    /// Whose leases `own` is to read in the next round.
    pub(super) fn begin_round(
        &mut self,
        own: LifeId,
        roster: &Roster,
    ) -> Vec<(LifeId, Arc<Member>)> {
        let (earlier, mut healthy) = (std::mem::take(&mut self.sightings), 0);
        let mut watched = Vec::new();
        for (life, member) in roster.ring(own) {
            if healthy == WATCHED {
                break;
            }
            if let Some(&seen) = earlier.get(&life) {
                healthy += usize::from(seen.renewed && seen.silence < member.term / 2);
                self.sightings.insert(life, seen);
            }
            watched.push((life, member.clone()));
        }
        watched
    }

    /// Notes that the round's reads have been answered. Rounds are meant to be a `beat` apart.
    pub(super) fn end_round(&mut self, round: Round, beat: Duration) {
        let Some(last) = self.last_round.replace(round) else { return };
        let elapsed = round.now.saturating_sub(last.now);
        // After a longer gap, this node was not running, and cannot vouch for the store.
        if round.setbacks == last.setbacks && round.holds_lease && elapsed <= 2 * beat {
            self.sightings.values_mut().for_each(|seen| seen.silence += elapsed);
        }
    }

    /// Judges a claim that was read in the round that has just ended.
    pub(super) fn judge(
        &mut self,
        life: LifeId,
        member: &Member,
        &Entry { revision, value: claim }: &Entry<Claim>,
    ) -> Option<Command> {
        if claim.token != member.token || claim.term.is_none() {
            self.sightings.remove(&life);
            // What is older than the member's own record comes from a replica that is behind.
            return (revision > life).then_some(Command::Remove);
        }
        if claim.is_format_1 {
            return Some(Command::Fence);
        }
        match self.sightings.get(&life) {
            Some(seen) if revision <= seen.revision => (revision == seen.revision
                && seen.silence >= member.term)
                .then_some(Command::Revoke),
            seen => {
                let renewed = seen.is_some();
                self.sightings
                    .insert(life, Sighting { revision, silence: Duration::ZERO, renewed });
                None
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEAT: Duration = Duration::from_secs(1);

    /// The first round, if any, in which a lease of five beats that is never renewed is revoked.
    fn revoked_in(rounds: impl IntoIterator<Item = (u32, u64, bool)>) -> Option<usize> {
        let member = Member { term: 5 * BEAT, ..Member::default() };
        let claim = Claim { token: 0, term: Some(member.term), is_format_1: false };
        let mut detector = FailureDetector::default();
        rounds.into_iter().position(|(beats, setbacks, holds_lease)| {
            detector.end_round(Round { now: beats * BEAT, setbacks, holds_lease }, BEAT);
            detector.judge(1, &member, &Entry { revision: 2, value: claim })
                == Some(Command::Revoke)
        })
    }

    #[test]
    fn only_time_in_which_the_store_was_there_counts() {
        assert_eq!(revoked_in((0..20).map(|beat| (beat, 0, true))), Some(5));
        assert_eq!(revoked_in((0..20).map(|beat| (beat, beat.min(3).into(), true))), Some(8));
        assert_eq!(revoked_in((0..20).map(|beat| (beat, 0, beat > 3))), Some(8));
        assert_eq!(revoked_in((0..20).map(|beat| (100 * beat, 0, true))), None);
    }
}
