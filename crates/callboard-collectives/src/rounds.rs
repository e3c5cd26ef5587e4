//! Every decision about a group's collective operations, as a plain state machine. It holds no
//! value, waker, lock or clock.
//!
//! Each rank's `n`th operation belongs to round `n`. A round opens when the first rank comes to
//! it, and closes when every rank has arrived or left.
//!
//! # Invariants
//!
//! 1. Ranks arrive in order, so rounds close in order. One counter says which have closed, and
//!    nothing is kept about them.
//! 2. No open round lacks a rank that it needs and that has left: such a round fails at once. So a
//!    closed round has all its data.
//! 3. The group fails *from* some round on. Those rounds are forgotten and admit nobody, while
//!    earlier ones go on. A later failure can move that point back, but the first cause stands.
//!
//! It follows that the answer of [`Rounds::outcome`] never changes once there is one.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use crate::failure::Failure;
use crate::signature::Signature;
use crate::util::pop_and_trim;

#[cfg(test)]
mod tests;

pub(crate) struct Rounds {
    ranks: Box<[RankState]>,
    /// How many ranks are [`Presence::Present`].
    present: usize,
    /// How many rounds have closed, which is also the number of the first open one.
    closed: u64,
    open: VecDeque<Round>,
    /// The first round that fails, and why.
    failed: Option<(u64, Arc<Failure>)>,
}

#[derive(Clone, Copy)]
struct RankState {
    /// The first round that it has not arrived at.
    next: u64,
    presence: Presence,
}

/// Whether a rank is still in the group, and if not, how it went.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[cfg_attr(feature = "wire", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Presence {
    Present,
    Left,
    Panicked,
    /// Its node died.
    Lost,
    Aborted,
    /// It has called `shrink`.
    #[cfg_attr(feature = "wire", serde(rename = "Regrouping"))]
    Shrinking,
}

struct Round {
    signature: Signature,
    /// The rank that gave the signature.
    opener: usize,
    /// How many ranks have neither arrived nor left.
    awaited: usize,
}

/// What a rank waits for after it has arrived.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct Goal {
    round: u64,
    /// The rank whose arrival is enough. Without one, the round must close.
    source: Option<usize>,
}

impl Goal {
    /// The wait for `round` to close.
    #[cfg(test)]
    pub(crate) fn close_of(round: u64) -> Self {
        Self { round, source: None }
    }

    #[inline]
    pub(crate) fn round(self) -> u64 {
        self.round
    }

    /// Whether the wait ends when the root arrives, rather than when the round closes.
    #[inline]
    pub(crate) fn needs_only_source(self) -> bool {
        self.source.is_some()
    }
}

impl Rounds {
    pub(crate) fn new(size: usize) -> Self {
        let ranks = vec![RankState { next: 0, presence: Presence::Present }; size].into();
        Self { ranks, present: size, closed: 0, open: VecDeque::new(), failed: None }
    }

    pub(crate) fn closed(&self) -> u64 {
        self.closed
    }

    pub(crate) fn open(&self) -> usize {
        self.open.len()
    }

    pub(crate) fn present(&self) -> usize {
        self.present
    }

    pub(crate) fn presence(&self, rank: usize) -> Presence {
        self.ranks[rank].presence
    }

    pub(crate) fn present_ranks(&self) -> impl Iterator<Item = usize> {
        (0..self.ranks.len()).filter(|&rank| self.presence(rank) == Presence::Present)
    }

    pub(crate) fn failure(&self) -> Option<&Arc<Failure>> {
        self.failed.as_ref().map(|(_, failure)| failure)
    }

    /// The place of a round, which must not have closed, among the open ones.
    #[inline]
    pub(crate) fn index(&self, round: u64) -> usize {
        usize::try_from(round - self.closed).expect("open rounds fit in memory")
    }

    /// Checks `rank`'s next operation against the others', opening its round if need be, and
    /// returns the round's [`index`](Self::index). It may be repeated before [`Self::arrive`].
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn admit(
        &mut self,
        rank: usize,
        signature: &Signature,
    ) -> Result<usize, Arc<Failure>> {
        let number = self.ranks[rank].next;
        if let Some(failure) = self.failure_of(number) {
            return Err(failure);
        }
        let index = self.index(number);
        let fault = match self.open.get(index) {
            Some(round) if round.signature.agrees_with(signature) => return Ok(index),
            Some(round) => {
                Failure::mismatch(number, (round.opener, &round.signature), (rank, signature))
            }
            None if self.lacks_a_rank(signature) => self.absence(number, signature),
            None => {
                let signature = signature.clone();
                self.open.push_back(Round { signature, opener: rank, awaited: self.present });
                return Ok(index);
            }
        };
        Err(self.fail(number, fault))
    }

    /// Whether the open round at `index` awaits just one more rank.
    #[inline]
    pub(crate) fn awaits_one(&self, index: usize) -> bool {
        self.open[index].awaited == 1
    }

    /// Counts `rank` into the round that has just admitted it, and says what it must wait for.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(crate) fn arrive(&mut self, rank: usize, window: usize) -> Option<Goal> {
        let number = self.ranks[rank].next;
        self.ranks[rank].next += 1;
        let index = self.index(number);
        let round = &mut self.open[index];
        round.awaited -= 1;
        if round.awaited == 0 {
            self.close_oldest();
            return None;
        }

        let op = round.signature.op();
        match (op.source(), op.sink()) {
            (Some(source), _) if source != rank => (self.ranks[source].next <= number)
                .then_some(Goal { round: number, source: Some(source) }),
            (None, sink) if sink.is_none_or(|sink| sink == rank) => {
                Some(Goal { round: number, source: None })
            }
            // It only gives, so it waits only when it is too far ahead. It then waits for half the
            // window, so as not to be woken for every round.
            _ => (index >= window)
                .then(|| Goal { round: number - (window / 2) as u64, source: None }),
        }
    }

    /// How the wait for `goal` ends, or `None` if it goes on. In that case its round is open.
    #[inline]
    pub(crate) fn outcome(&self, goal: Goal) -> Option<Result<(), Arc<Failure>>> {
        let passed = goal.source.map_or(self.closed, |source| self.ranks[source].next);
        if passed > goal.round { Some(Ok(())) } else { self.failure_of(goal.round).map(Err) }
    }

    /// Fails the round that `rank` would come to next.
    pub(crate) fn fail_next(&mut self, rank: usize, failure: Arc<Failure>) -> Arc<Failure> {
        self.fail(self.ranks[rank].next, failure)
    }

    /// Takes `rank` out of the group, unless it is out already.
    pub(crate) fn leave(&mut self, rank: usize, presence: Presence) {
        if self.presence(rank) != Presence::Present {
            return;
        }
        self.ranks[rank].presence = presence;
        self.present -= 1;

        for number in self.ranks[rank].next..self.closed + self.open.len() as u64 {
            let index = self.index(number);
            if self.open[index].signature.op().needs(rank) {
                self.fail(number, self.absence(number, &self.open[index].signature));
                break;
            }
            self.open[index].awaited -= 1;
        }
        while self.open.front().is_some_and(|round| round.awaited == 0) {
            self.close_oldest();
        }
    }

    /// Takes `rank` out, and ends every wait.
    pub(crate) fn abort(&mut self, rank: usize, reason: String) {
        self.fail(self.closed, Failure::aborted(rank, reason));
        self.leave(rank, Presence::Aborted);
    }

    /// Takes `rank` out to form a new group. That fails this one, so that the others follow.
    pub(crate) fn shrink(&mut self, rank: usize) {
        let failure = match self.failure() {
            Some(failure) => Arc::clone(failure),
            None if self.present < self.ranks.len() => self.departure(|_| true, ""),
            None => Failure::shrinking(rank),
        };
        self.fail_next(rank, failure);
        self.leave(rank, Presence::Shrinking);
    }

    /// `rank` gives up on `goal`. Every wait ends, since earlier rounds may await the same ranks.
    pub(crate) fn time_out(&mut self, rank: usize, goal: Goal, after: Duration) {
        if self.outcome(goal).is_some() {
            return;
        }
        // Not just a broadcast's root, which may itself be held up by one of the others.
        let awaited = self.yet_to_reach(goal.round).collect();
        let signature = &self.open[self.index(goal.round)].signature;
        let to_do = format_args!("join operation {}, {signature}", goal.round);
        let failure = Failure::timed_out(rank, after, awaited, to_do);
        self.fail(self.closed, failure);
    }

    /// The operation that `goal` is in, and the ranks that it waits for, unless that wait is over.
    pub(crate) fn awaited(&self, goal: Goal) -> Option<(Signature, Vec<usize>)> {
        let is_needed = |&rank: &usize| goal.source.is_none_or(|source| source == rank);
        self.outcome(goal).is_none().then(|| {
            let signature = self.open[self.index(goal.round)].signature.clone();
            (signature, self.yet_to_reach(goal.round).filter(is_needed).collect())
        })
    }

    fn yet_to_reach(&self, round: u64) -> impl Iterator<Item = usize> {
        self.present_ranks().filter(move |&rank| self.ranks[rank].next <= round)
    }

    /// Blames those of the `suspects` that have gone. If some panicked or were lost, the others
    /// probably left because of it, and are not named.
    pub(crate) fn departure(
        &self,
        suspects: impl Fn(usize) -> bool,
        context: impl Display,
    ) -> Arc<Failure> {
        let gone = (0..self.ranks.len())
            .filter(|&rank| self.presence(rank) != Presence::Present && suspects(rank));
        let gone_as = |presence| {
            let ranks: Vec<_> = gone.clone().filter(|&r| self.presence(r) == presence).collect();
            (!ranks.is_empty()).then_some(ranks)
        };
        if let Some(ranks) = gone_as(Presence::Panicked) {
            Failure::panicked(ranks, context)
        } else if let Some(ranks) = gone_as(Presence::Lost) {
            Failure::lost(ranks, context)
        } else {
            Failure::left(gone.collect(), context)
        }
    }

    /// Whether a new round would break invariant 2.
    #[inline]
    fn lacks_a_rank(&self, signature: &Signature) -> bool {
        match signature.op().source() {
            Some(source) => self.presence(source) != Presence::Present,
            None => self.present < self.ranks.len(),
        }
    }

    #[cold]
    fn absence(&self, number: u64, signature: &Signature) -> Arc<Failure> {
        self.departure(
            |rank| self.ranks[rank].next <= number && signature.op().needs(rank),
            format_args!(" before operation {number}, {signature}"),
        )
    }

    #[inline]
    fn close_oldest(&mut self) {
        pop_and_trim(&mut self.open);
        self.closed += 1;
    }

    #[inline]
    fn failure_of(&self, round: u64) -> Option<Arc<Failure>> {
        let (from, failure) = self.failed.as_ref()?;
        (*from <= round).then(|| Arc::clone(failure))
    }

    /// Fails the rounds from `number` on, and returns the group's first failure.
    #[cold]
    fn fail(&mut self, number: u64, failure: Arc<Failure>) -> Arc<Failure> {
        self.open.truncate(self.index(number));
        let (from, first) = self.failed.get_or_insert((number, failure));
        *from = number.min(*from);
        Arc::clone(first)
    }
}
