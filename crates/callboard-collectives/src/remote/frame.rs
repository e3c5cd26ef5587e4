//! What passes over a link. No frame holds more than one value, so a carrier that limits the size
//! of its messages limits each value, not a whole operation's.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::inbox::Message;
use crate::rounds::Presence;
use crate::signature::Op;

/// Matches a request with its answer. It numbers the operations on one link, from 1.
pub(super) type Ticket = u64;

/// Stands for one of a link's groups: the ticket of the operation that formed it, or 0.
pub(super) type GroupKey = u64;

/// A frame from a rank to the relay.
#[derive(Debug, Serialize, Deserialize)]
pub struct Request(GroupKey, Command);

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Command {
    /// A value for the group's next `Enter`.
    Give(Bytes),
    Enter {
        ticket: Ticket,
        op: Op,
        tag: Option<Box<str>>,
        type_name: Box<str>,
        window: usize,
    },
    Split {
        ticket: Ticket,
        tag: Option<Box<str>>,
        colour: usize,
    },
    Shrink {
        ticket: Ticket,
    },
    /// The rank has waited too long for a round.
    TimeOut {
        ticket: Ticket,
        after: Duration,
    },
    /// The rank has waited too long for the others to shrink.
    Overdue,
    /// The rank has passed a bad argument.
    Refuse {
        call: String,
        problem: String,
    },
    Abort {
        reason: String,
    },
    Send {
        to: usize,
        #[serde(rename = "letter")]
        message: EncodedMessage,
    },
    /// The rank has taken a message.
    Read {
        from: usize,
    },
    Leave {
        panicked: bool,
    },
    /// The rank, which has left, will read no more.
    Close,
    /// Answers a `Fold`, with no value if that failed.
    Folded {
        ticket: Ticket,
        value: Option<Bytes>,
    },
}

/// A message from one rank to another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct EncodedMessage {
    phase: u64,
    type_name: String,
    value: Bytes,
}

impl EncodedMessage {
    pub(super) fn new(phase: u64, type_name: &str, value: Bytes) -> Self {
        Self { phase, type_name: type_name.into(), value }
    }

    /// The sender's phase, and the message as an inbox holds it.
    pub(super) fn into_message(self, from: usize) -> (u64, Message) {
        (self.phase, Message::encoded(from, self.type_name.into(), self.value))
    }
}

/// A frame from the relay to a rank.
#[derive(Debug, Serialize, Deserialize)]
pub struct Notice(GroupKey, Event);

impl Notice {
    pub(super) fn new(key: GroupKey, event: Event) -> Self {
        Self(key, event)
    }

    pub(super) fn into_parts(self) -> (GroupKey, Event) {
        (self.0, self.1)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Event {
    /// A value for the link's next `Done`.
    Take(Bytes),
    Done {
        ticket: Ticket,
    },
    Denied {
        ticket: Ticket,
        failure: Arc<Failure>,
    },
    /// The notice's key stands for a new group. `links` has each rank's number in the first group.
    Formed {
        rank: usize,
        parent_ranks: Vec<usize>,
        links: Vec<usize>,
    },
    #[serde(rename = "News")]
    Update(Update),
    /// The rank is to fold the values that it has taken, for all who wait in that `all_reduce`.
    Fold {
        ticket: Ticket,
    },
}

/// What a mirror is told.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Update {
    Failed(Arc<Failure>),
    Message {
        from: usize,
        #[serde(rename = "letter")]
        message: EncodedMessage,
    },
    Read {
        by: usize,
    },
    Left {
        rank: usize,
        #[serde(rename = "standing")]
        presence: Presence,
    },
    Closed {
        rank: usize,
    },
}

/// What a frame weighs beside the parts whose size varies.
const OVERHEAD: usize = 128;

impl Request {
    pub(super) fn new(key: GroupKey, command: Command) -> Self {
        Self(key, command)
    }

    pub(super) fn into_parts(self) -> (GroupKey, Command) {
        (self.0, self.1)
    }

    /// Roughly how many bytes it takes to send.
    pub fn weight(&self) -> usize {
        let varies = match &self.1 {
            Command::Give(value) | Command::Folded { value: Some(value), .. } => value.len(),
            Command::Enter { tag, type_name, .. } => {
                tag.as_deref().map_or(0, str::len) + type_name.len()
            }
            Command::Split { tag, .. } => tag.as_deref().map_or(0, str::len),
            Command::Refuse { call, problem } => call.len() + problem.len(),
            Command::Abort { reason } => reason.len(),
            Command::Send { message, .. } => message.type_name.len() + message.value.len(),
            _ => 0,
        };
        OVERHEAD + varies
    }
}

/// A frame that no sound peer sends. The link should be ended.
#[derive(Debug, thiserror::Error)]
#[error("a frame of the group's {0}")]
pub struct Violation(&'static str);

impl Violation {
    /// `problem` continues the sentence "a frame of the group's".
    pub(super) fn new(problem: &'static str) -> Self {
        Self(problem)
    }
}

pub(super) const WRONG_COUNT: &str = "has the wrong number of values";

/// `problem` continues the sentence "a frame of the group's".
pub(super) fn require(holds: bool, problem: &'static str) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(Violation(problem)) }
}

pub(super) fn require_rank(rank: usize, size: usize) -> Result<(), Violation> {
    require(rank < size, "names a rank that is out of range")
}
