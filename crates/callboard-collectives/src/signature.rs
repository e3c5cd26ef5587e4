//! What the ranks must agree on in each round.

use std::any::{TypeId, type_name};
use std::fmt;
#[cfg(feature = "wire")]
use std::ops::Range;

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[cfg_attr(feature = "wire", derive(serde::Serialize, serde::Deserialize))]
pub(crate) enum Op {
    Barrier,
    Broadcast { root: usize },
    Scatter { root: usize },
    Gather { root: usize },
    Reduce { root: usize },
    AllGather,
    AllReduce,
    AllToAll,
    Finish,
    Split,
}

impl Op {
    pub(crate) fn root(self) -> Option<usize> {
        self.source().or(self.sink())
    }

    /// The one rank that gives, if the others only take.
    pub(crate) fn source(self) -> Option<usize> {
        match self {
            Self::Broadcast { root } | Self::Scatter { root } => Some(root),
            _ => None,
        }
    }

    /// The one rank that takes, if the others only give.
    pub(crate) fn sink(self) -> Option<usize> {
        match self {
            Self::Gather { root } | Self::Reduce { root } => Some(root),
            _ => None,
        }
    }

    /// Whether the operation is lost without `rank`.
    pub(crate) fn needs(self, rank: usize) -> bool {
        self.source().is_none_or(|source| source == rank)
    }

    /// How many values `rank` gives in a group of `size`.
    #[cfg(feature = "wire")]
    pub(crate) fn gives(self, rank: usize, size: usize) -> usize {
        match self {
            Self::Barrier | Self::Finish | Self::Split => 0,
            Self::Broadcast { root } | Self::Scatter { root } if root != rank => 0,
            Self::Scatter { .. } | Self::AllToAll => size,
            _ => 1,
        }
    }

    /// The ranks from which `rank` takes a value each, in a group of `size`.
    #[cfg(feature = "wire")]
    pub(crate) fn givers(self, rank: usize, size: usize) -> Range<usize> {
        match self {
            Self::Barrier | Self::Finish | Self::Split => 0..0,
            Self::Gather { root } | Self::Reduce { root } if root != rank => 0..0,
            Self::Broadcast { root } | Self::Scatter { root } => root..root + 1,
            _ => 0..size,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Barrier => "barrier",
            Self::Broadcast { .. } => "broadcast",
            Self::Scatter { .. } => "scatter",
            Self::Gather { .. } => "gather",
            Self::Reduce { .. } => "reduce",
            Self::AllGather => "all_gather",
            Self::AllReduce => "all_reduce",
            Self::AllToAll => "all_to_all",
            Self::Finish => "send_finish or recv_until_finish",
            Self::Split => "split",
        }
    }
}

/// The operation, tag and value type that one rank called with. It is shown
/// as `gather::<u32>(root 0, tag 7)`.
#[derive(Clone, Debug)]
pub(crate) struct Signature {
    op: Op,
    tag: Option<Box<str>>,
    of: Type,
}

#[derive(Clone, Debug)]
enum Type {
    Known(&'static Known),
    /// A type in another process, where a `TypeId` would mean nothing.
    #[cfg(feature = "wire")]
    Named(Box<str>),
}

#[derive(Debug)]
struct Known {
    id: TypeId,
    name: fn() -> &'static str,
}

impl Signature {
    #[inline]
    pub(crate) fn new<T: 'static>(op: Op, tag: Option<Box<str>>) -> Self {
        let known = const { &Known { id: TypeId::of::<T>(), name: type_name::<T> } };
        Self { op, tag, of: Type::Known(known) }
    }

    /// The signature of a rank in another process.
    #[cfg(feature = "wire")]
    pub(crate) fn named(op: Op, tag: Option<Box<str>>, type_name: Box<str>) -> Self {
        Self { op, tag, of: Type::Named(type_name) }
    }

    #[inline]
    pub(crate) fn op(&self) -> Op {
        self.op
    }

    #[cfg(feature = "wire")]
    pub(crate) fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    pub(crate) fn type_name(&self) -> &str {
        match &self.of {
            Type::Known(known) => (known.name)(),
            #[cfg(feature = "wire")]
            Type::Named(name) => name,
        }
    }

    #[inline]
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let same_type = match (&self.of, &other.of) {
            (Type::Known(ours), Type::Known(theirs)) => ours.id == theirs.id,
            #[cfg(feature = "wire")]
            _ => self.type_name() == other.type_name(),
        };
        self.op == other.op && same_type && self.tag == other.tag
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.op.name())?;
        if !matches!(self.op, Op::Barrier | Op::Finish | Op::Split) {
            write!(f, "::<{}>", self.type_name())?;
        }
        match (self.op.root(), &self.tag) {
            (Some(root), Some(tag)) => write!(f, "(root {root}, tag {tag})"),
            (Some(root), None) => write!(f, "(root {root})"),
            (None, Some(tag)) => write!(f, "(tag {tag})"),
            (None, None) => Ok(()),
        }
    }
}
