//! Remembers the nodes that have gone, which the cluster itself forgets. It has no clock and no I/O.

use std::collections::{BTreeMap, VecDeque};

use tokio::time::Instant;

const KEPT: usize = 100;

/// A node that leaves in good order can miss one question as it goes, but not this many.
const FATAL_SILENCES: u32 = 2;

/// A node, as one listing gave it.
pub(super) struct Seen<'a> {
    pub(super) name: &'a str,
    pub(super) is_responding: bool,
    pub(super) is_leaving: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    /// It stopped responding, and then the cluster gave it up.
    Died,
    Left,
    /// It went between two listings.
    Gone,
}

#[derive(Clone)]
pub(super) struct Departure {
    pub(super) name: String,
    pub(super) fate: Fate,
    /// When it was first silent, or else found to be missing.
    pub(super) at: Instant,
    /// Whether a node has joined under its name since.
    pub(super) is_back: bool,
}

#[derive(Default)]
pub(super) struct Roll {
    present: BTreeMap<String, Present>,
    /// Oldest first, and only the latest for each name and fate.
    departures: VecDeque<Departure>,
}

#[derive(Default)]
struct Present {
    has_begun_to_leave: bool,
    /// Since when it has been silent, and in how many listings.
    silence: Option<(Instant, u32)>,
}

impl Roll {
    /// Takes in a listing. Returns whether it has a node that has come, or begun to respond again.
    pub(super) fn call<'a>(&mut self, nodes: impl Iterator<Item = Seen<'a>>, now: Instant) -> bool {
        let (mut missing, mut has_news) = (std::mem::take(&mut self.present), false);
        for Seen { name, is_responding, is_leaving } in nodes {
            let known = missing.remove(name);
            has_news |= is_responding && known.as_ref().is_none_or(|it| it.silence.is_some());
            let Present { has_begun_to_leave, silence } = known.unwrap_or_default();
            let (since, times) = silence.unwrap_or((now, 0));
            let present = Present {
                has_begun_to_leave: is_leaving || has_begun_to_leave && !is_responding,
                silence: (!is_responding).then_some((since, times.saturating_add(1))),
            };
            self.present.insert(name.to_owned(), present);
        }
        for departure in &mut self.departures {
            departure.is_back |= self.present.contains_key(&departure.name);
        }
        for (name, last) in missing {
            let (fate, at) = match last.silence {
                Some((since, FATAL_SILENCES..)) => (Fate::Died, since),
                _ if last.has_begun_to_leave => (Fate::Left, now),
                _ => (Fate::Gone, now),
            };
            self.add(Departure { name, fate, at, is_back: false });
        }
        has_news
    }

    /// How many nodes will have died if they go now.
    pub(super) fn silent(&self) -> usize {
        self.present
            .values()
            .filter(|node| matches!(node.silence, Some((_, FATAL_SILENCES..))))
            .count()
    }

    /// Deaths first, and then newest first.
    pub(super) fn departures(&self) -> Vec<Departure> {
        let mut all: Vec<_> = self.departures.iter().rev().cloned().collect();
        all.sort_by_key(|departure| departure.fate != Fate::Died);
        all
    }

    /// A rolling upgrade pushes out no death.
    fn add(&mut self, departure: Departure) {
        self.departures.retain(|it| (&it.name, it.fate) != (&departure.name, departure.fate));
        self.departures.push_back(departure);
        if self.departures.len() > KEPT {
            let orderly = self.departures.iter().position(|it| it.fate != Fate::Died);
            self.departures.remove(orderly.unwrap_or(0));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The fate of a node that is `r`esponding, `l`eaving, `s`ilent or absent in each listing.
    fn fate(listings: &str) -> Option<(Fate, bool)> {
        let mut roll = Roll::default();
        for state in listings.chars() {
            let node = Seen { name: "a", is_responding: state != 's', is_leaving: state == 'l' };
            roll.call((state != '-').then_some(node).into_iter(), Instant::now());
        }
        roll.departures().first().map(|it| (it.fate, it.is_back))
    }

    #[test]
    fn only_a_lasting_silence_makes_a_death() {
        assert_eq!(fate("rsssr"), None);
        assert_eq!(fate("rss--"), Some((Fate::Died, false)));
        assert_eq!(fate("rlss-rl-"), Some((Fate::Died, true)));
        assert_eq!(fate("rls-"), Some((Fate::Left, false)));
        assert_eq!(fate("ssrs-"), Some((Fate::Gone, false)));
    }

    #[test]
    fn a_death_outlasts_many_orderly_departures() {
        let mut roll = Roll::default();
        for number in [0].into_iter().chain(0..3 * KEPT) {
            let name = &number.to_string();
            let node = Seen { name, is_responding: number > 0, is_leaving: true };
            roll.call([node].into_iter(), Instant::now());
        }
        let departures = roll.departures();
        assert_eq!((departures.len(), departures[0].fate), (KEPT, Fate::Died));
    }
}
