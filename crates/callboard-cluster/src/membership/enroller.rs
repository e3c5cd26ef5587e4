//! The steps by which a life begins. Nothing here does I/O or reads a clock.
//!
//! A node claims the lease on its name, and then writes its member record, whose revision is the
//! life's id. A step that loses its compare-and-swap goes back to the read that it was based on.

use std::time::Duration;

use fastrand::Rng;

use super::BEATS;
use super::lease::Lease;
use crate::io::{EMPTY, Entry, Moment};
use crate::types::{ClusterError, ClusterErrorKind, LifeId, Result};
use crate::wire::{Claim, Member, Stage};

/// How often entering may use up half of the lease, before that is taken to be the rule.
const SLOW_TRIES: u32 = 5;

/// What to do next. Each but the last is answered with an [`Event`].
#[derive(Debug)]
pub(super) enum Command {
    ReadRoster,
    /// Wait so long, and read the claim on this node's name.
    ReadClaim(Duration),
    /// Swap that claim, from the entry's revision.
    WriteClaim(Entry<Claim>),
    ReadMember,
    /// Swap this node's member record likewise.
    WriteMember(Entry<Member>),
    /// Tell the others, and read the roster.
    Announce,
    Begin(LifeId, Lease, Entry<Claim>),
}

#[derive(Debug)]
pub(super) enum Event {
    RosterRead,
    Claim(Option<Entry<Claim>>),
    Member(Option<Entry<Member>>),
    /// The new revision, unless the swap was lost.
    Written(Option<u64>),
}

pub(super) struct Enroller {
    member: Member,
    /// The tokens of this node's claims that may still be in the store.
    tokens: Vec<u64>,
    slow_tries: u32,
    step: Step,
    rng: Rng,
}

#[derive(Debug)]
enum Step {
    ReadingRoster,
    ReadingClaim,
    Outwaiting(ClaimWatch),
    Claiming(Try),
    ReadingMember(Try),
    /// The claim is renewed, which proves that the member record just read is no successor's.
    Proving(Try, Entry<Stage>),
    Entering(Try),
    Announcing(Try, LifeId),
}

/// One try at a life.
#[derive(Debug)]
struct Try {
    claim: Entry<Claim>,
    /// From before the claim was first sent.
    asked: Moment,
}

impl Enroller {
    pub(super) fn new(member: Member, rng: Rng) -> Self {
        Self { member, tokens: Vec::new(), slow_tries: 0, step: Step::ReadingRoster, rng }
    }

    /// Whether a claim or a member record with this token is this node's.
    pub(super) fn owns(&self, token: u64) -> bool {
        self.tokens.contains(&token)
    }

    /// The roster comes first, so that its size takes nothing from the lease.
    pub(super) fn start(&mut self) -> Command {
        (self.step, self.slow_tries) = (Step::ReadingRoster, 0);
        Command::ReadRoster
    }

    /// Takes the answer to the last command. So many tries at the store have been `setbacks`.
    pub(super) fn advance(&mut self, event: Event, now: Moment, setbacks: u64) -> Result<Command> {
        let (step, command) = match (std::mem::replace(&mut self.step, Step::ReadingRoster), event)
        {
            (Step::ReadingRoster, Event::RosterRead) => {
                (Step::ReadingClaim, Command::ReadClaim(Duration::ZERO))
            }
            (Step::ReadingClaim, Event::Claim(found)) => {
                let foreign = found.as_ref().filter(|it| !self.owns(it.value.token));
                match foreign.and_then(|it| ClaimWatch::new(it, setbacks)) {
                    Some(watch) => (Step::Outwaiting(watch), Command::ReadClaim(watch.pause)),
                    None => self.claim(found.map_or(EMPTY, |it| it.revision), now),
                }
            }
            (Step::Outwaiting(mut watch), Event::Claim(found)) => {
                match watch.judge(found.as_ref(), setbacks) {
                    None => (Step::Outwaiting(watch), Command::ReadClaim(watch.pause)),
                    Some(Fate::Lapsed) => self.claim(watch.revision, now),
                    Some(Fate::Changed) => (Step::ReadingRoster, Command::ReadRoster),
                    Some(Fate::Renewed) => return Err(self.name_taken()),
                }
            }
            (Step::Claiming(mut it), Event::Written(Some(revision))) => {
                it.claim.revision = revision;
                (Step::ReadingMember(it), Command::ReadMember)
            }
            (Step::ReadingMember(it), Event::Member(before)) => {
                let (revision, value) = match before {
                    None => (EMPTY, Stage::First),
                    Some(gone) if gone.value.stage == Stage::Gone => (gone.revision, Stage::Later),
                    Some(unnoticed) => (unnoticed.revision, Stage::Restarted),
                };
                let renewal = Command::WriteClaim(it.claim.clone());
                (Step::Proving(it, Entry { revision, value }), renewal)
            }
            (Step::Proving(mut it, before), Event::Written(Some(revision))) => {
                it.claim.revision = revision;
                let (token, stage) = (it.claim.value.token, before.value);
                let value = Member { token, stage, ..self.member.clone() };
                (
                    Step::Entering(it),
                    Command::WriteMember(Entry { revision: before.revision, value }),
                )
            }
            (Step::Claiming(_) | Step::Proving(..), Event::Written(None)) => {
                (Step::ReadingRoster, Command::ReadRoster)
            }
            (Step::Entering(it), Event::Written(None)) => {
                (Step::ReadingMember(it), Command::ReadMember)
            }
            (Step::Entering(it), Event::Written(Some(id))) => {
                (Step::Announcing(it, id), Command::Announce)
            }
            (Step::Announcing(it, id), Event::RosterRead) => {
                (Step::ReadingRoster, self.finish(it, id, now)?)
            }
            (step, event) => unreachable!("{event:?} does not answer {step:?}"),
        };
        self.step = step;
        Ok(command)
    }

    fn claim(&mut self, revision: u64, asked: Moment) -> (Step, Command) {
        let (token, term) = (self.rng.u64(..), Some(self.member.term));
        self.tokens.push(token);
        let claim = Entry { revision, value: Claim { token, term, is_format_1: false } };
        (Step::Claiming(Try { claim: claim.clone(), asked }), Command::WriteClaim(claim))
    }

    /// Begins the life, unless too little is left of its lease.
    fn finish(&mut self, Try { claim, asked }: Try, id: LifeId, now: Moment) -> Result<Command> {
        debug_assert!(claim.revision < id, "a life is entered under its lease");
        self.tokens = vec![claim.value.token];
        let term = self.member.term;
        let lease = Lease::new(asked, term);
        if lease.left(now).is_some_and(|left| left >= term / 2) {
            return Ok(Command::Begin(id, lease, claim));
        }
        self.slow_tries += 1;
        if self.slow_tries < SLOW_TRIES {
            return Ok(Command::ReadRoster);
        }
        let message = format!(
            "the cluster's store takes {:.1?} to enter a node, which is too slow for a lease of \
             {term:?}: set a longer one with `NodeOptions::lease`",
            now.steady.saturating_sub(asked.steady)
        );
        Err(ClusterError::new(ClusterErrorKind::Unavailable, message))
    }

    fn name_taken(&self) -> ClusterError {
        let message = format!(
            "a live node is named {:?} already: give this one another name with \
             `NodeOptions::name`",
            self.member.name
        );
        ClusterError::new(ClusterErrorKind::NameTaken, message)
    }
}

/// Watches another process's claim for a term, as a node must that restarts after a crash.
#[derive(Clone, Copy, Debug)]
pub(super) struct ClaimWatch {
    /// How long to wait before each read.
    pub(super) pause: Duration,
    revision: u64,
    /// In how many pauses the store was there, and the claim unchanged.
    beats: u32,
    setbacks: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Lapsed,
    Renewed,
    /// It was revoked or deleted, and its slot must be read again.
    Changed,
}

impl ClaimWatch {
    /// A claim that has been revoked needs none.
    pub(super) fn new(claim: &Entry<Claim>, setbacks: u64) -> Option<Self> {
        Some(Self {
            pause: claim.value.term? / BEATS,
            revision: claim.revision,
            beats: 0,
            setbacks,
        })
    }

    /// Takes what was read after a pause. Returns `None` if another must follow.
    pub(super) fn judge(&mut self, found: Option<&Entry<Claim>>, setbacks: u64) -> Option<Fate> {
        match found {
            Some(claim) if claim.revision <= self.revision => {}
            Some(claim) if claim.value.term.is_some() => return Some(Fate::Renewed),
            _ => return Some(Fate::Changed),
        }
        self.beats += u32::from(std::mem::replace(&mut self.setbacks, setbacks) == setbacks);
        (self.beats == BEATS).then_some(Fate::Lapsed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TERM: Duration = Duration::from_secs(5);

    fn advance(enroller: &mut Enroller, event: Event) -> Command {
        enroller.advance(event, Moment { steady: TERM, wall: TERM }, 0).unwrap()
    }

    /// It has claimed the lease with the revision 1, and renews that to prove its read.
    fn proving() -> Enroller {
        let member = Member { term: TERM, ..Member::default() };
        let mut enroller = Enroller::new(member, Rng::with_seed(0));
        for event in [Event::RosterRead, Event::Claim(None), Event::Written(Some(1))] {
            advance(&mut enroller, event);
        }
        let renewal = advance(&mut enroller, Event::Member(None));
        assert!(matches!(renewal, Command::WriteClaim(Entry { revision: 1, .. })));
        enroller
    }

    #[test]
    fn a_member_record_is_written_only_after_a_renewal_that_follows_its_read() {
        assert!(matches!(advance(&mut proving(), Event::Written(None)), Command::ReadRoster));

        let mut enroller = proving();
        advance(&mut enroller, Event::Written(Some(2)));
        assert!(matches!(advance(&mut enroller, Event::Written(None)), Command::ReadMember));
        let before = Entry { revision: 3, value: Member::default() };
        let renewal = advance(&mut enroller, Event::Member(Some(before)));
        assert!(matches!(renewal, Command::WriteClaim(Entry { revision: 2, .. })));
        let Command::WriteMember(entry) = advance(&mut enroller, Event::Written(Some(4))) else {
            panic!("the member record is due");
        };
        assert_eq!((entry.revision, entry.value.stage), (3, Stage::Restarted));
    }

    #[test]
    fn a_claim_lapses_only_in_time_in_which_the_store_was_there() {
        let value = Claim { token: 1, term: Some(TERM), is_format_1: false };
        let claim = Entry { revision: 1, value };
        let mut watch = ClaimWatch::new(&claim, 0).unwrap();
        for setbacks in [0, 1, 2, 2, 2, 2] {
            assert_eq!(watch.judge(Some(&claim), setbacks), None);
        }
        assert_eq!(watch.judge(Some(&claim), 2), Some(Fate::Lapsed));
    }
}
