//! What the harness knows about a workload.

use clap::ValueEnum;
use futures::future::BoxFuture;

use crate::clock::Clock;
use crate::contender::Contender;
use crate::stage::Stage;
use crate::target::Target;

/// Builds the future that runs a workload, checks its result and returns its figure.
pub(crate) type Program = fn(Contender, Clock) -> BoxFuture<'static, f64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Nanoseconds,
    Milliseconds,
    /// The only unit of which more is better.
    Speedup,
    /// A time divided by the one that it is held against.
    Ratio,
    Allocations,
    Bytes,
}

impl Unit {
    pub(crate) fn symbol(self) -> &'static str {
        match self {
            Self::Nanoseconds => "ns",
            Self::Milliseconds => "ms",
            Self::Speedup => "x",
            Self::Ratio => "ratio",
            Self::Allocations => "allocations",
            Self::Bytes => "bytes",
        }
    }

    /// Whether a sample needs the counting allocator.
    pub(crate) fn is_memory(self) -> bool {
        matches!(self, Self::Allocations | Self::Bytes)
    }
}

/// A row of the comparison.
#[derive(Debug)]
pub(crate) struct Workload {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    pub(crate) program: Program,
    pub(crate) unit: Unit,
    pub(crate) stage: Stage,
    pub(crate) contenders: Vec<Contender>,
    pub(crate) targets: Vec<Target>,
    /// Unless the command line says otherwise.
    pub(crate) rounds: usize,
}

impl Workload {
    /// A timed workload that every contender runs.
    pub(crate) fn new(name: &'static str, about: &'static str, program: Program) -> Self {
        Self {
            name,
            about,
            program,
            unit: Unit::Nanoseconds,
            stage: Stage::Usual,
            contenders: Contender::value_variants().to_vec(),
            targets: Vec::new(),
            rounds: 7,
        }
    }

    pub(crate) fn unit(self, unit: Unit) -> Self {
        Self { unit, ..self }
    }

    pub(crate) fn stage(self, stage: Stage) -> Self {
        Self { stage, ..self }
    }

    pub(crate) fn rounds(self, rounds: usize) -> Self {
        Self { rounds, ..self }
    }

    pub(crate) fn only(mut self, contenders: &[Contender]) -> Self {
        self.contenders.retain(|contender| contenders.contains(contender));
        self
    }

    pub(crate) fn without(mut self, contenders: &[Contender]) -> Self {
        self.contenders.retain(|contender| !contenders.contains(contender));
        self
    }

    pub(crate) fn target(mut self, target: Target) -> Self {
        self.targets.push(target);
        self
    }
}
