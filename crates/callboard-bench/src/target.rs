//! What Callboard's figures should be, and whether they are.

use std::fmt;

use crate::contender::Contender;
use crate::series::Row;

/// What still counts as flat. Ten or a hundred times the tasks no longer fit the caches.
const FLAT: f64 = 2.0;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Target {
    /// At least that many times as fast as the best of those contenders.
    Faster {
        times: f64,
        than: &'static [Contender],
    },
    AtLeast(f64),
    AtMost(f64),
    /// Costs at most [`FLAT`] times what it does in that workload.
    Flat {
        from: &'static str,
    },
}

#[derive(Debug, PartialEq)]
pub(crate) struct Verdict {
    /// The ratio or figure that the target bounds.
    pub(crate) value: f64,
    pub(crate) met: bool,
}

impl Target {
    /// Judges `contender` in `row`, if the run holds every figure that this takes.
    pub(crate) fn judge(self, contender: Contender, row: &Row, run: &[Row]) -> Option<Verdict> {
        let ours = row.median(contender)?;
        let at_least = |value, bound| Verdict { value, met: value >= bound };
        let at_most = |value, bound| Verdict { value, met: value <= bound };
        Some(match self {
            Self::Faster { times, than } => {
                let best = than
                    .iter()
                    .try_fold(f64::INFINITY, |best, &peer| Some(best.min(row.median(peer)?)))?;
                at_least(best / ours, times)
            }
            Self::AtLeast(bound) => at_least(ours, bound),
            Self::AtMost(bound) => at_most(ours, bound),
            Self::Flat { from } => {
                let small = run.iter().find(|row| row.workload.name == from)?;
                at_most(ours / small.median(contender)?, FLAT)
            }
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Faster { times, than } => {
                let peers: Vec<_> = than.iter().map(Contender::to_string).collect();
                write!(f, "{times}x as fast as {}", peers.join(" and "))
            }
            Self::AtLeast(bound) => write!(f, "at least {bound}"),
            Self::AtMost(bound) => write!(f, "at most {bound}"),
            Self::Flat { from } => write!(f, "at most {FLAT}x the cost in {from}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use Contender::{Callboard, Kameo, Ractor};

    use super::*;
    use crate::catalog;
    use crate::series::Series;

    const FIVE_TIMES: Target = Target::Faster { times: 5.0, than: &[Kameo, Ractor] };

    fn row(name: &str, figures: &[(Contender, f64)]) -> Row {
        let series = figures.iter().map(|&(who, figure)| (who, Series::new(vec![figure])));
        Row { workload: catalog::find(name).unwrap(), series: series.collect() }
    }

    #[test]
    fn the_faster_peer_sets_the_bar() {
        let row = row("round-trip", &[(Callboard, 100.0), (Kameo, 900.0), (Ractor, 400.0)]);
        let verdict = FIVE_TIMES.judge(Callboard, &row, &[]);
        assert_eq!(verdict, Some(Verdict { value: 4.0, met: false }));
    }

    #[test]
    fn a_missing_peer_gives_no_verdict() {
        let row = row("round-trip", &[(Callboard, 100.0), (Kameo, 900.0)]);
        assert_eq!(FIVE_TIMES.judge(Callboard, &row, &[]), None);
    }

    #[test]
    fn flatness_compares_with_the_small_tree() {
        let run = [row("wide-10k", &[(Callboard, 100.0)]), row("wide-1m", &[(Callboard, 150.0)])];
        let verdict = Target::Flat { from: "wide-10k" }.judge(Callboard, &run[1], &run);
        assert_eq!(verdict, Some(Verdict { value: 1.5, met: true }));
    }
}
