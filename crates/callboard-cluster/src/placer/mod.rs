//! Finding a node for each actor that waits on this one. Nothing here does I/O or reads a clock.
//!
//! A *search* asks a few members for bids, and offers the actor to the least loaded. An offer that is
//! not accepted in time is withdrawn by writing the record again, since its taker swaps on that.
//!
//! # Invariants
//!
//! 1. There is one search at a time, so that each bid counts the actors that were placed before it.
//! 2. Actors that need the same wait in one line, and only the first of a line is searched for.
//! 3. An actor is retired only when no offer of it is open.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fastrand::Rng;

use crate::io::Entry;
use crate::membership::Roster;
use crate::types::{ActorType, Key, LifeId};
use crate::wire::{Exit, Member, Record};

/// How many nodes are compared at a time. A few at random spread the load nearly as well as all.
const BIDDERS: usize = 8;

/// One wait of an actor: the revision that its record had when that began, and its key.
pub(crate) type WaitId = (u64, Key);
/// Tells the answers of one search from those of an earlier one.
pub(crate) type SearchId = u64;

type Needs = BTreeMap<String, u64>;
type Demand = (ActorType, Option<String>, Needs);

#[derive(Debug)]
pub(crate) enum Command {
    /// Ask `from` for a bid, and pass that to [`Placer::hear_bid`].
    AskBid {
        search: SearchId,
        from: LifeId,
        needs: Needs,
    },
    /// Offer the actor, and pass the answer to [`Placer::hear_answer`].
    Offer {
        search: SearchId,
        to: LifeId,
        wait: WaitId,
        entry: Entry<Record>,
    },
    /// Swap the record for itself, and pass the new revision to [`Placer::note_withdrawal`].
    Withdraw {
        wait: WaitId,
        entry: Entry<Record>,
    },
    /// Another owns the actor now, which may be the life `by`.
    Dismiss {
        wait: WaitId,
        by: Option<LifeId>,
    },
    Retire {
        wait: WaitId,
        entry: Entry<Record>,
        exit: Exit,
    },
}

/// What came of an offer.
pub(crate) enum Answer {
    Taken,
    Declined,
    /// The actor cannot be started, for this reason.
    Unfit(String),
}

/// In ticks, how long a bid and the answer to an offer are waited for.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    pub(crate) bid: u64,
    pub(crate) offer: u64,
}

pub(crate) struct Placer {
    waiting: BTreeMap<WaitId, Entry<Record>>,
    lines: BTreeMap<Demand, Line>,
    /// The lines for which there may be room, each once.
    due: VecDeque<Demand>,
    search: Option<Search>,
    searches: SearchId,
    /// The lives that owe a bid which is overdue. They are not asked for another.
    silent: BTreeSet<LifeId>,
    commands: VecDeque<Command>,
    patience: Patience,
    rng: Rng,
}

#[derive(Default)]
struct Line {
    waits: BTreeSet<WaitId>,
    is_due: bool,
}

struct Search {
    wait: WaitId,
    step: Step,
    /// The tick in which the step is given up.
    until: u64,
    /// Why the actor is to end, unless it is taken.
    exit: Option<Exit>,
}

enum Step {
    Bidding { unasked: Vec<LifeId>, awaited: BTreeSet<LifeId>, best: Option<(usize, LifeId)> },
    Offering(LifeId),
    Withdrawing,
}

impl Placer {
    pub(crate) fn new(patience: Patience, rng: Rng) -> Self {
        let (waiting, lines, due, silent, commands) = Default::default();
        Self { waiting, lines, due, search: None, searches: 0, silent, commands, patience, rng }
    }

    /// Whether [`poll`](Self::poll) has nothing to do, now or at a later tick.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.search.is_none() && self.due.is_empty() && self.commands.is_empty()
    }

    pub(crate) fn add(&mut self, entry: Entry<Record>) {
        let (wait, demand) = ((entry.revision, entry.value.key), demand(&entry.value));
        self.waiting.insert(wait, entry);
        let line = self.lines.entry(demand.clone()).or_default();
        line.waits.insert(wait);
        if line.waits.first() == Some(&wait) {
            self.mark_due(demand);
        }
    }

    /// Gives an actor up. With no `exit`, somebody else has seen to it.
    pub(crate) fn end(&mut self, wait: WaitId, exit: Option<Exit>) {
        if let Some(search) = self.search.as_mut().filter(|search| search.wait == wait) {
            if !matches!(search.step, Step::Bidding { .. }) {
                search.exit = exit;
                return;
            }
            self.search = None;
        }
        if let Some((entry, exit)) = self.remove(wait).zip(exit) {
            self.commands.push_back(Command::Retire { wait, entry, exit });
        }
    }

    /// Notes that an actor which found no room might now.
    pub(crate) fn reopen(&mut self) {
        for (demand, line) in self.lines.iter_mut().filter(|(_, line)| !line.is_due) {
            line.is_due = true;
            self.due.push_back(demand.clone());
        }
    }

    /// A node has room and this `load`, or else has none, or has died.
    pub(crate) fn hear_bid(&mut self, search: SearchId, from: LifeId, load: Option<usize>) {
        if self.silent.remove(&from) {
            self.reopen();
        }
        if search == self.searches
            && let Some(Search { step: Step::Bidding { awaited, best, .. }, .. }) = &mut self.search
            && awaited.remove(&from)
            && let Some(load) = load
            && best.is_none_or(|(least, _)| load < least)
        {
            *best = Some((load, from));
        }
    }

    pub(crate) fn hear_answer(&mut self, id: SearchId, answer: Answer) {
        let Some(search) = self.search.as_mut().filter(|_| id == self.searches) else { return };
        let Step::Offering(to) = search.step else { return };
        match answer {
            Answer::Taken => return self.dismiss(Some(to)),
            Answer::Declined => {}
            Answer::Unfit(why) => search.exit = Some(Exit::StartFailed(why)),
        }
        search.until = 0;
    }

    /// With no `revision`, the offer was taken after all.
    pub(crate) fn note_withdrawal(&mut self, revision: Option<u64>) {
        let Some(revision) = revision else { return self.dismiss(None) };
        let Search { wait, step, exit, .. } = self.search.take().expect("a search has withdrawn");
        debug_assert!(matches!(step, Step::Withdrawing), "only the store ends that step");
        let entry = self.waiting.get_mut(&wait).expect("a search has its actor");
        entry.revision = revision;
        let demand = demand(&entry.value);
        if exit.is_some() { self.end(wait, exit) } else { self.mark_due(demand) }
    }

    /// The next thing to do, as of the tick `now`.
    pub(crate) fn poll(&mut self, now: u64, roster: &Roster) -> Option<Command> {
        while self.commands.is_empty() && (self.advance(now) || self.begin_search(roster)) {}
        self.commands.pop_front()
    }

    fn begin_search(&mut self, roster: &Roster) -> bool {
        let Some(demand) = self.search.is_none().then(|| self.due.pop_front()).flatten() else {
            return false;
        };
        let Some(line) = self.lines.get_mut(&demand) else { return true };
        line.is_due = false;
        let wait = *line.waits.first().expect("an empty line is removed");
        let mut unasked = candidates(roster, &self.waiting[&wait].value);
        unasked.retain(|life| !self.silent.contains(life));
        self.rng.shuffle(&mut unasked);
        let step = Step::Bidding { unasked, awaited: BTreeSet::new(), best: None };
        self.search = Some(Search { wait, step, until: 0, exit: None });
        self.searches += 1;
        true
    }

    /// Takes the search's next step, if that is due.
    fn advance(&mut self, now: u64) -> bool {
        let Some(Search { wait, step, until, .. }) = &mut self.search else { return false };
        let (search, wait, entry) = (self.searches, *wait, &self.waiting[&*wait]);
        match step {
            Step::Bidding { unasked, awaited, best } if awaited.is_empty() || now >= *until => {
                self.silent.append(awaited);
                if let Some((_, to)) = *best {
                    (*step, *until) = (Step::Offering(to), now + self.patience.offer);
                    self.commands.push_back(Command::Offer {
                        search,
                        to,
                        wait,
                        entry: entry.clone(),
                    });
                } else if unasked.is_empty() {
                    self.search = None;
                } else {
                    *until = now + self.patience.bid;
                    for from in unasked.drain(unasked.len().saturating_sub(BIDDERS)..) {
                        awaited.insert(from);
                        let needs = entry.value.blueprint.resources.clone();
                        self.commands.push_back(Command::AskBid { search, from, needs });
                    }
                }
            }
            Step::Offering(_) if now >= *until => {
                *step = Step::Withdrawing;
                self.commands.push_back(Command::Withdraw { wait, entry: entry.clone() });
            }
            _ => return false,
        }
        true
    }

    fn dismiss(&mut self, by: Option<LifeId>) {
        let wait = self.search.take().expect("only an offer can be taken").wait;
        self.remove(wait);
        self.commands.push_back(Command::Dismiss { wait, by });
    }

    fn remove(&mut self, wait: WaitId) -> Option<Entry<Record>> {
        let entry = self.waiting.remove(&wait)?;
        let demand = demand(&entry.value);
        let line = self.lines.get_mut(&demand).expect("an actor waits in its line");
        let was_first = line.waits.first() == Some(&wait);
        line.waits.remove(&wait);
        if line.waits.is_empty() {
            self.lines.remove(&demand);
        } else if was_first {
            self.mark_due(demand);
        }
        Some(entry)
    }

    fn mark_due(&mut self, demand: Demand) {
        if self
            .lines
            .get_mut(&demand)
            .is_some_and(|line| !std::mem::replace(&mut line.is_due, true))
        {
            self.due.push_back(demand);
        }
    }
}

fn demand(Record { actor_type, pin, blueprint, .. }: &Record) -> Demand {
    (actor_type.clone(), pin.clone(), blueprint.resources.clone())
}

/// The members that may run an actor. Those whose version lacks one of its methods count only if
/// all do, as after a method has been removed.
fn candidates(roster: &Roster, Record { actor_type, pin, .. }: &Record) -> Vec<LifeId> {
    let is_allowed = |member: &Member| pin.as_ref().is_none_or(|pin| *pin == member.name);
    let allowed = roster.members.iter().filter(|(_, member)| is_allowed(member));
    let (whole, lacking): (Vec<_>, Vec<_>) = allowed
        .filter_map(|(life, member)| Some((*life, member.version_of(actor_type)?)))
        .partition(|(_, version)| version.covers(actor_type));
    if whole.is_empty() { lacking } else { whole }.into_iter().map(|(life, _)| life).collect()
}
