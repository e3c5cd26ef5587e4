//! Everything that can go wrong, and the words for it.

use std::fmt::{self, Display};
use std::sync::{Arc, Once};
use std::time::Duration;

use self::CollectiveErrorKind as Kind;
use crate::signature::Signature;

/// The cause of a [`CollectiveError`](crate::CollectiveError). Each says what
/// [`ranks`](crate::CollectiveError::ranks) holds for it.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[cfg_attr(feature = "wire", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum CollectiveErrorKind {
    /// The two ranks disagree on the operation, its root, its tag or its type.
    Mismatch,
    /// The ranks dropped their communicators, or their nodes died, and they were still needed.
    Left,
    /// The ranks panicked and were still needed.
    Panicked,
    /// The rank called [`abort`](crate::Communicator::abort), or called
    /// [`shrink`](crate::Communicator::shrink) on a group with nothing wrong.
    Aborted,
    /// The ranks were still awaited when a timeout passed.
    TimedOut,
    /// The rank passed a root or destination out of range, the wrong number of values, or a value
    /// that cannot be sent to another node.
    InvalidArgument,
    /// The next message, which the rank sent, is not of the type asked for. It is still queued.
    WrongType,
    /// The rank has too many unread messages to be sent another.
    InboxFull,
    /// The rank called [`shrink`](crate::Communicator::shrink) but has no place in the new group.
    Excluded,
    /// The rank, on another node, gave a value that has the right type's name but is not of that
    /// type as this node knows it. The value is dropped, and the group goes on.
    BadMessage,
    /// A group that spans nodes has lost its hub, and cannot shrink. The ranks are those that ran
    /// on the hub's node, or none if it is this rank that has been cut off.
    Disconnected,
}

/// One failure, shared by every rank that hears of it.
#[derive(Debug)]
#[cfg_attr(feature = "wire", derive(serde::Serialize, serde::Deserialize))]
pub(crate) struct Failure {
    kind: Kind,
    ranks: Vec<usize>,
    /// The rank for which this is not an echo.
    origin: Option<usize>,
    reason: Option<String>,
    message: String,
    /// Completed when a rank other than the origin is first told of this.
    #[cfg_attr(feature = "wire", serde(skip, default = "Once::new"))]
    echoed: Once,
}

impl Failure {
    fn new(kind: Kind, ranks: Vec<usize>, origin: Option<usize>, message: String) -> Arc<Self> {
        Arc::new(Self { kind, ranks, origin, reason: None, message, echoed: Once::new() })
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    pub(crate) fn ranks(&self) -> &[usize] {
        &self.ranks
    }

    pub(crate) fn origin(&self) -> Option<usize> {
        self.origin
    }

    pub(crate) fn reason(&self) -> Option<&str> {
        self.reason.as_deref()
    }

    pub(crate) fn message(&self) -> &str {
        &self.message
    }

    /// Calls `notify` with each of the [causes](Self::causes), the first time only.
    pub(crate) fn notify_causes_once(&self, notify: impl FnMut(usize)) {
        self.echoed.call_once(|| self.causes().iter().copied().for_each(notify));
    }

    /// The ranks whose own outcomes can say what lies behind this.
    pub(crate) fn causes(&self) -> &[usize] {
        if self.origin.is_some() { self.origin.as_slice() } else { &self.ranks }
    }

    pub(crate) fn mismatch(
        number: u64,
        (first, expected): (usize, &Signature),
        (second, found): (usize, &Signature),
    ) -> Arc<Self> {
        let message = format!(
            "ranks disagree on operation {number}: \
             rank {first} called {expected}, but rank {second} called {found}"
        );
        let ranks = vec![first.min(second), first.max(second)];
        Self::new(Kind::Mismatch, ranks, Some(second), message)
    }

    /// `context` continues the sentence "rank 2 left the group".
    pub(crate) fn left(ranks: Vec<usize>, context: impl Display) -> Arc<Self> {
        let message = if ranks.is_empty() {
            format!("the group has no other rank{context}")
        } else {
            format!("{} left the group{context}", Ranks(&ranks))
        };
        Self::new(Kind::Left, ranks, None, message)
    }

    /// `context` continues the sentence "rank 2 went down with its node".
    pub(crate) fn lost(ranks: Vec<usize>, context: impl Display) -> Arc<Self> {
        let nodes = if ranks.len() == 1 { "its node" } else { "their nodes" };
        let message = format!("{} went down with {nodes}{context}", Ranks(&ranks));
        Self::new(Kind::Left, ranks, None, message)
    }

    /// `context` continues the sentence "rank 2 panicked".
    pub(crate) fn panicked(ranks: Vec<usize>, context: impl Display) -> Arc<Self> {
        let message = format!("{} panicked{context}", Ranks(&ranks));
        Self::new(Kind::Panicked, ranks, None, message)
    }

    pub(crate) fn panicked_in(rank: usize, signature: &Signature) -> Arc<Self> {
        let message = format!("rank {rank} panicked in {signature}");
        Self::new(Kind::Panicked, vec![rank], Some(rank), message)
    }

    pub(crate) fn aborted(rank: usize, reason: String) -> Arc<Self> {
        Arc::new(Self {
            kind: Kind::Aborted,
            ranks: vec![rank],
            origin: Some(rank),
            message: format!("rank {rank} aborted: {reason}"),
            reason: Some(reason),
            echoed: Once::new(),
        })
    }

    pub(crate) fn shrinking(rank: usize) -> Arc<Self> {
        let message = format!("rank {rank} gave up this group to form a new one");
        Self::new(Kind::Aborted, vec![rank], Some(rank), message)
    }

    /// `to_do` continues the sentence "waiting for rank 2 to".
    pub(crate) fn timed_out(
        rank: usize,
        after: Duration,
        awaited: Vec<usize>,
        to_do: impl Display,
    ) -> Arc<Self> {
        let message = format!(
            "rank {rank} timed out after {after:?} waiting for {} to {to_do}",
            Ranks(&awaited)
        );
        Self::new(Kind::TimedOut, awaited, Some(rank), message)
    }

    /// `problem` continues the sentence "rank 2 called scatter".
    pub(crate) fn invalid(rank: usize, call: impl Display, problem: impl Display) -> Arc<Self> {
        let message = format!("rank {rank} called {call} {problem}");
        Self::new(Kind::InvalidArgument, vec![rank], Some(rank), message)
    }

    pub(crate) fn wrong_type(rank: usize, wanted: &str, from: usize, sent: &str) -> Arc<Self> {
        let message = format!(
            "rank {rank} asked for a message of type {wanted}, \
             but the next one, from rank {from}, is of type {sent}"
        );
        Self::new(Kind::WrongType, vec![from], Some(rank), message)
    }

    #[cfg(feature = "wire")]
    pub(crate) fn undecodable(rank: usize, wanted: &str, from: usize, why: &str) -> Arc<Self> {
        let message = format!("rank {rank} cannot decode the {wanted} from rank {from}: {why}");
        Self::new(Kind::BadMessage, vec![from], Some(rank), message)
    }

    #[cfg(feature = "wire")]
    pub(crate) fn disconnected(beside_hub: Vec<usize>, why: &str) -> Arc<Self> {
        let message = if beside_hub.is_empty() {
            format!("the group has lost its hub: {why}")
        } else {
            format!("the group has lost its hub, on the node of {}: {why}", Ranks(&beside_hub))
        };
        Self::new(Kind::Disconnected, beside_hub, None, message)
    }

    pub(crate) fn inbox_full(rank: usize, to: usize, limit: usize) -> Arc<Self> {
        let message = format!(
            "rank {rank} cannot send to rank {to}, which has reached the limit of {limit} unread \
             messages; `send_paced` waits for a slow receiver"
        );
        Self::new(Kind::InboxFull, vec![to], Some(rank), message)
    }

    pub(crate) fn excluded(rank: usize, why: &str) -> Arc<Self> {
        let message = format!("rank {rank} cannot join the new group: {why}");
        Self::new(Kind::Excluded, vec![rank], Some(rank), message)
    }
}

/// Reads "rank 1" or "ranks 1, 2 and 5", cut short before it fills a screen.
pub(crate) struct Ranks<'a>(pub(crate) &'a [usize]);

impl Display for Ranks<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 64;

        let joined =
            |ranks: &[usize]| ranks.iter().map(usize::to_string).collect::<Vec<_>>().join(", ");
        match self.0 {
            [] => f.write_str("another rank"),
            [only] => write!(f, "rank {only}"),
            all if all.len() > SHOWN => {
                write!(f, "ranks {} and {} more", joined(&all[..SHOWN]), all.len() - SHOWN)
            }
            [rest @ .., last] => write!(f, "ranks {} and {last}", joined(rest)),
        }
    }
}
