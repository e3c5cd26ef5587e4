//! The headline, the targets and the figures as Markdown that also reads well in a terminal.

use std::collections::BTreeSet;
use std::{fmt, iter};

use super::figure;
use crate::contender::Contender::{self, Callboard, CallboardMain, CallboardTask};
use crate::series::Row;
use crate::stage::Stage;

/// The workloads that a user chooses by, in the order that they are shown.
const HEADLINE: [&str; 7] =
    ["async-mut", "deadline", "agent", "concurrent", "round-trip", "no-reply", "spawn"];

pub(crate) struct Tables<'a>(pub(crate) &'a [Row]);

impl fmt::Display for Tables<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let headline = self.headline();
        if !headline.is_empty() {
            writeln!(f, "## At a glance\n\n{headline}")?;
        }
        self.targets(f)?;
        self.figures(f)
    }
}

impl Tables<'_> {
    fn contenders(&self) -> BTreeSet<Contender> {
        self.0.iter().flat_map(|row| row.workload.contenders.iter().copied()).collect()
    }

    fn figures(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let contenders = self.contenders();
        let mut table = Table::new(&["workload", "measures", "unit", "rounds"], &contenders);
        for row in self.0 {
            let workload = &row.workload;
            let rounds = workload.rounds.to_string();
            table.push(
                &[workload.name, workload.about, workload.unit.symbol(), &rounds],
                contenders.iter().map(|&contender| summary(row, contender)),
            );
        }
        writeln!(f, "## Every figure\n\nMedians, ± half the range of the rounds:\n\n{table}")
    }

    fn targets(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ours = [Callboard, CallboardTask, CallboardMain];
        let mut table = Table::new(&["workload", "target"], ours);
        let mut met = Vec::new();
        for row in self.0 {
            for target in &row.workload.targets {
                let cells = ours.map(|contender| match target.judge(contender, row, self.0) {
                    _ if !is_placed_like_peers(contender, row) => String::new(),
                    Some(verdict) => {
                        met.push(verdict.met);
                        let word = if verdict.met { "met" } else { "MISSED" };
                        format!("{} {word}", figure(verdict.value))
                    }
                    None if row.has_failed(contender) => {
                        met.push(false);
                        "FAILED".to_owned()
                    }
                    None => String::new(),
                });
                table.push(&[row.workload.name, &target.to_string()], cells);
            }
        }
        if table.is_empty() {
            return Ok(());
        }
        let count = met.iter().filter(|&&met| met).count();
        writeln!(f, "## Targets\n\n{count} of {} are met:\n\n{table}", met.len())
    }

    /// Callboard's time and how it compares with the best-known peers'. Empty if the run has none.
    pub(super) fn headline(&self) -> String {
        let peers = [Contender::Kameo, Contender::Ractor, Contender::Actix];
        let columns = iter::once("Callboard".to_owned()).chain(peers.map(|it| format!("vs {it}")));
        let mut table = Table::new(&["workload", "measures"], columns);
        for name in HEADLINE {
            let Some(row) = self.0.iter().find(|row| row.workload.name == name) else { continue };
            let Some(ours) = row.median(Callboard) else { continue };
            let time = format!("{} {}", figure(ours), row.workload.unit.symbol());
            let ratio = |peer| row.median(peer).map(|theirs| format!("{:.1}x", theirs / ours));
            let ratios = peers.map(|peer| ratio(peer).unwrap_or_default());
            table.push(&[name, row.workload.about], iter::once(time).chain(ratios));
        }
        if table.is_empty() {
            return String::new();
        }
        format!(
            "Callboard's median time, and how many times as fast as each peer that is:\n\n{table}"
        )
    }
}

/// Targets hold for these. `main` is another thread, so it counts only where the peers are there too.
fn is_placed_like_peers(ours: Contender, row: &Row) -> bool {
    (ours == CallboardMain) == (row.workload.stage == Stage::Main)
}

fn summary(row: &Row, contender: Contender) -> String {
    match row.series.get(&contender).map(|series| (figure(series.median()), series.spread())) {
        Some((median, Some(spread))) => format!("{median} ±{:.0}%", spread * 100.0),
        Some((median, None)) => median,
        None if row.has_failed(contender) => "FAILED".to_owned(),
        None => String::new(),
    }
}

/// Columns of labels, then columns of figures.
struct Table {
    labels: usize,
    /// The heading comes first.
    lines: Vec<Vec<String>>,
}

impl Table {
    fn new(labels: &[&str], columns: impl IntoIterator<Item: ToString>) -> Self {
        let names = columns.into_iter().map(|column| column.to_string());
        let heading = labels.iter().map(ToString::to_string).chain(names).collect();
        Self { labels: labels.len(), lines: vec![heading] }
    }

    /// Adds a line, unless it has no figure.
    fn push(&mut self, labels: &[&str], figures: impl IntoIterator<Item = String>) {
        let line: Vec<_> = labels.iter().map(ToString::to_string).chain(figures).collect();
        if line[self.labels..].iter().any(|figure| !figure.is_empty()) {
            self.lines.push(line);
        }
    }

    fn is_empty(&self) -> bool {
        self.lines.len() == 1
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (heading, body) = self.lines.split_first().expect("a table has a heading");
        let widest = |column: usize| {
            self.lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0)
        };
        let widths: Vec<_> = (0..heading.len()).map(widest).collect();
        let rule = widths.iter().enumerate().map(|(column, width)| {
            "-".repeat(width - 1) + if column < self.labels { "-" } else { ":" }
        });
        for line in iter::once(heading).chain([&rule.collect()]).chain(body) {
            for (column, (cell, &width)) in line.iter().zip(&widths).enumerate() {
                if column < self.labels {
                    write!(f, "| {cell:<width$} ")?;
                } else {
                    write!(f, "| {cell:>width$} ")?;
                }
            }
            writeln!(f, "|")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use Contender::{Kameo, Ractor};

    use super::*;
    use crate::catalog;
    use crate::series::Series;

    fn row(name: &str, figures: &[(Contender, f64)]) -> Row {
        let series = figures.iter().map(|&(who, figure)| (who, Series::new(vec![figure])));
        let contenders: Vec<_> = figures.iter().map(|&(who, _)| who).collect();
        Row { workload: catalog::find(name).unwrap().only(&contenders), series: series.collect() }
    }

    #[test]
    fn the_headline_has_its_own_order() {
        let run: Vec<_> = HEADLINE.iter().rev().map(|it| row(it, &[(Callboard, 1.0)])).collect();
        let headline = Tables(&run).headline();
        let places = HEADLINE.map(|name| headline.find(&format!("| {name} ")).unwrap());
        assert!(places.is_sorted(), "{headline}");
    }

    #[test]
    fn main_is_judged_only_where_the_peers_are_there_too() {
        let figures = [(CallboardMain, 1.0), (Kameo, 30.0), (Ractor, 30.0)];
        let run = [row("async-mut", &figures), row("async-from-main", &figures)];
        let tables = Tables(&run).to_string();
        assert!(tables.contains("1 of 1 are met"), "{tables}");
    }
}
