//! All that it takes to repeat a run.

use std::fmt;
use std::str::FromStr;

use super::Interruption;

/// Names one run of a scenario, for [`replay`](super::replay).
///
/// A number is a seed. So is the text that a [`Failure`](super::Failure) prints, which adds where the
/// run was interrupted, and what is left of its choices after shrinking. What
/// [`Display`](fmt::Display) writes, [`FromStr`] reads back. A seed holds for one scenario and one
/// version of Callboard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Seed {
    pub(super) number: u64,
    /// With the index of its point.
    pub(super) interruption: Option<(Interruption, u32)>,
    /// If there is no list, the order is drawn from the number.
    pub(super) order: Option<Vec<Departure>>,
    /// Likewise: which of the faults that the scenario offers happen.
    pub(super) faults: Option<Vec<Fault>>,
}

/// A choice that is not the plain one: its index among the run's choices, and what was chosen.
pub(super) type Departure = (u32, u32);

/// A fault that happens: its kind, and how often that has been offered before.
pub(super) type Fault = (u32, u32);

/// The text was not a [`Seed`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a seed: expected a whole number, or what a failure printed")]
pub struct ParseSeedError(String);

impl Seed {
    /// The plain order, with no faults.
    pub(super) fn plain() -> Self {
        Self { order: Some(Vec::new()), faults: Some(Vec::new()), ..0.into() }
    }

    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.trim().split('/');
        let mut seed = Self::from(parts.next()?.parse::<u64>().ok()?);
        for part in parts {
            match part.split_once(':')? {
                ("order", list) => seed.order = Some(parse_list(list)?),
                ("faults", list) => seed.faults = Some(parse_list(list)?),
                (name, point) => {
                    let by = Interruption::ALL.into_iter().find(|it| it.name() == name)?;
                    seed.interruption = Some((by, point.parse().ok()?));
                }
            }
        }
        Some(seed)
    }
}

fn parse_list(list: &str) -> Option<Vec<(u32, u32)>> {
    let pair = |text: &str| {
        let (first, second) = text.split_once('.')?;
        first.parse().ok().zip(second.parse().ok())
    };
    let pairs = list.split(',').filter(|_| list != "none").map(pair);
    pairs.collect::<Option<Vec<_>>>().filter(|pairs| pairs.is_sorted())
}

fn write_list(list: &[(u32, u32)]) -> String {
    let pairs = list.iter().map(|(first, second)| format!("{first}.{second}"));
    pairs.reduce(|all, pair| all + "," + &pair).unwrap_or_else(|| "none".to_owned())
}

impl From<u64> for Seed {
    fn from(number: u64) -> Self {
        Self { number, interruption: None, order: None, faults: None }
    }
}

impl FromStr for Seed {
    type Err = ParseSeedError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text).ok_or_else(|| ParseSeedError(text.to_owned()))
    }
}

impl fmt::Display for Seed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.number)?;
        if let Some((by, point)) = self.interruption {
            write!(f, "/{}:{point}", by.name())?;
        }
        if let Some(order) = &self.order {
            write!(f, "/order:{}", write_list(order))?;
        }
        if let Some(faults) = &self.faults {
            write!(f, "/faults:{}", write_list(faults))?;
        }
        Ok(())
    }
}
