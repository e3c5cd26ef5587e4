//! Making a run's choices, from its seed.
//!
//! Every choice has a *plain* answer, which is zero: the worker that has been ready for longest, no
//! shortcut, no fault. A run is thus described by its departures from those. That list is what
//! [`shrink`](super::shrink) cuts down, whichever way it was first drawn.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::Seed;
use super::scheduler::Ready;
use super::seed::{Departure, Fault};

/// The order of events: who goes next, and which shortcuts are taken.
pub(super) struct Order {
    source: Source,
    asked: u32,
    departures: Vec<Departure>,
}

enum Source {
    Listed(Vec<Departure>),
    Drawn(Strategy),
}

impl Order {
    pub(super) fn new(seed: &Seed) -> Self {
        let drawn = || Source::Drawn(Strategy::new(seed.number));
        let source = seed.order.clone().map_or_else(drawn, Source::Listed);
        Self { source, asked: 0, departures: Vec::new() }
    }

    /// The index of the worker that goes next.
    pub(super) fn pick(&mut self, ready: &[Ready]) -> usize {
        if ready.len() == 1 { 0 } else { self.choose(ready.len(), |it| it.pick(ready)) }
    }

    pub(super) fn takes_shortcut(&mut self) -> bool {
        self.choose(2, |it| (it.rng.f32() < it.shortcuts).into()) == 1
    }

    /// How many choices there have been, and the departures among them.
    pub(super) fn made(&self) -> (u32, Vec<Departure>) {
        (self.asked, self.departures.clone())
    }

    fn choose(&mut self, among: usize, draw: impl FnOnce(&mut Strategy) -> usize) -> usize {
        let choice = match &mut self.source {
            Source::Drawn(strategy) => draw(strategy),
            Source::Listed(list) => (list.binary_search_by_key(&self.asked, |it| it.0))
                .map_or(0, |found| (list[found].1 as usize).min(among - 1)),
        };
        if choice > 0 {
            self.departures.push((self.asked, choice.try_into().unwrap_or(u32::MAX)));
        }
        self.asked += 1;
        choice
    }
}

/// How one seed draws its order.
///
/// A uniform choice holds a worker back for `k` steps once in `2^k` runs. So most seeds use PCT
/// (Burckhardt et al., ASPLOS 2010): each worker has a random priority, the highest runs, and at a few
/// *change points* that one drops below all others. The paper draws those from the length of the run.
/// Here each seed has a chance of one at each step, so that it depends on no earlier run.
struct Strategy {
    rng: Rng,
    is_uniform: bool,
    /// Whether a carrier has the priority of whoever it works for, so that a chain of calls races as
    /// one thread would.
    inherits: bool,
    changes: f32,
    shortcuts: f32,
    /// By worker.
    priorities: Vec<i64>,
    lowest: i64,
}

impl Strategy {
    fn new(number: u64) -> Self {
        let mut rng = stream(number, 0);
        Self {
            is_uniform: rng.u8(..4) == 0,
            inherits: rng.bool(),
            changes: 0.5_f32.powi(rng.i32(2..10)),
            shortcuts: [0.0, 0.0, 0.5, 0.9][usize::from(rng.u8(..4))],
            priorities: Vec::new(),
            lowest: 0,
            rng,
        }
    }

    fn pick(&mut self, ready: &[Ready]) -> usize {
        if self.is_uniform {
            // Not `usize`, whose draws depend on its width.
            return self.rng.u32(..ready.len().try_into().unwrap_or(u32::MAX)) as usize;
        }
        let known = ready.iter().map(|it| it.id + 1).fold(self.priorities.len(), usize::max);
        self.priorities.resize_with(known, || self.rng.i64(0..));
        let inherits = self.inherits;
        let owner = |it: &Ready| if inherits { it.origin } else { it.id };
        let highest = |priorities: &[i64]| {
            let rank =
                |&index: &usize| (priorities[owner(&ready[index])], priorities[ready[index].id]);
            (0..ready.len()).max_by_key(rank).unwrap_or(0)
        };
        if self.rng.f32() < self.changes {
            let demoted = owner(&ready[highest(&self.priorities)]);
            self.lowest -= 1;
            self.priorities[demoted] = self.lowest;
        }
        highest(&self.priorities)
    }
}

/// What the scenario asks of chance.
///
/// A fault is known by a hash of its name, and by how often that was offered before. So taking one away
/// renumbers no other kind.
pub(super) struct Chance {
    listed: Option<Vec<Fault>>,
    faults: Rng,
    /// Apart from the faults', so that shrinking those leaves these alone.
    pub(super) values: Rng,
    offered: BTreeMap<u32, u32>,
    pub(super) happened: BTreeSet<Fault>,
}

impl Chance {
    pub(super) fn new(seed: &Seed) -> Self {
        let (faults, values) = (stream(seed.number, 1), stream(seed.number, 2));
        let (offered, happened) = Default::default();
        Self { listed: seed.faults.clone(), faults, values, offered, happened }
    }

    pub(super) fn fault(&mut self, name: &str, chance: f64) -> bool {
        // Short, for the sake of a seed's text. Names that collide only share a count.
        let kind = name.bytes().fold(0, |hash, byte| (hash * 31 + u32::from(byte)) % 997);
        let offered = self.offered.entry(kind).or_default();
        let fault = (kind, std::mem::replace(offered, *offered + 1));
        let happens = match &self.listed {
            Some(listed) => listed.binary_search(&fault).is_ok(),
            None => self.faults.f64() < chance,
        };
        self.happened.extend(happens.then_some(fault));
        happens
    }
}

/// One of a seed's independent generators.
fn stream(number: u64, index: u64) -> Rng {
    Rng::with_seed(Rng::with_seed(number).u64(..) ^ Rng::with_seed(!index).u64(..))
}
