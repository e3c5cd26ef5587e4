//! What nodes say to each other over a link.
//!
//! A frame is a header in postcard, and then a user's value if it has one. The order of every
//! variant and field here, and in the types that they hold, is part of the format. A
//! variant can be added at the end: a node that lacks it refuses that request and no other.

use std::collections::{BTreeMap, BTreeSet};

use bytes::{BufMut, Bytes, BytesMut};
use callboard_core::__private::remote::{Failed, Fault, Strike, Terms, cause};
use callboard_core::{ActorState, ExitReason, TaskId};
use serde::{Deserialize, Serialize};

use super::{FromHub, Listing, ToHub};
use crate::codec::MAX_VALUE;
use crate::types::{Key, LifeId};

/// A value at its limit, and room for a header.
pub(crate) const MAX_FRAME: usize = MAX_VALUE + (1 << 20);

/// The id is the asker's own. Everything that follows from a request carries the same one.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Frame<'a> {
    Request(TaskId, #[serde(borrow)] Request<'a>),
    Response(TaskId, Response),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request<'a> {
    /// Calls the actor that the sender has `watch` on, with the frame's value as the arguments.
    Call {
        #[serde(with = "postcard::fixint::le")]
        actor: Key,
        watch: TaskId,
        method: &'a str,
        /// `None` stands for the default ones.
        terms: Option<Terms>,
        baggage: Option<Box<Baggage>>,
    },
    /// Asks how one of the receiver's tasks ends.
    Follow(TaskId),
    /// Cancels the task that was called or is followed.
    Strike(Strike),
    /// Asks for an actor's status until it ends or moves.
    Watch(Key, Interest),
    /// Tells an actor that is watched what to do.
    Order(Key, Order),
    Ask(Question),
    Group(ToHub),
    /// Says nothing. Its receipt shows that the receiver is there.
    Ping,
    /// Lets a call that is `Retrying` run.
    Proceed,
    /// Lets a stream send so many more items.
    Credit(u32),
    /// Nobody reads the stream any more.
    Unread,
    /// Gives the frame's value to the subscribers of a topic.
    Publish(&'a str),
    /// The sender has no subscriber of this topic.
    Mute(&'a str),
    /// Whether the sender agrees to a `Shortcut`.
    TakeShortcut(bool),
    /// What lingers of the sender's call is now followed by this life, under this id.
    Transfer {
        to: (LifeId, TaskId),
        outlives: bool,
    },
}

/// A call's request context and trace context, each by name.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Baggage {
    pub(crate) values: Vec<(String, Bytes)>,
    pub(crate) trace: Vec<(String, String)>,
}

/// What a node's references mean for an actor's life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Interest {
    /// It has a reference or a call.
    Holds,
    None,
    /// It has none, but has sent one to a node that may not have spoken up yet.
    PassedOn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Order {
    Note(Interest),
    Restart,
    Stop,
    Kill,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Question {
    /// Whether the resources are free. The answer is `Load`, or `No`.
    Bid(BTreeMap<String, u64>),
    /// Offers an actor that is waiting. The frame's value is its record, which has this revision.
    Take { revision: u64, holders: Holders },
    /// Whether an actor will take calls. `Unknown` if it is not here to stay.
    IsOpen(Key),
    /// Makes a task ready to be followed. The answer is `Task`, or `No`.
    Find(TaskId),
    /// The answer is `Yes`, with a listing as the frame's value.
    Survey(Listing),
    /// Keeps an actor alive for one more lease.
    Keep(Key),
    /// Takes back the asker's `Mute` of a topic.
    Unmute(String),
}

/// Who keeps an actor alive.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Holders {
    pub(crate) known: BTreeSet<LifeId>,
    /// Whether there may be others, which get one lease to speak up.
    pub(crate) unknown: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Response {
    /// The request could not be understood or met.
    Refused(String),
    /// The call's body runs.
    Started,
    /// The task has ended: if it has not `failed`, with the frame's value. If descendants of it
    /// linger, `Done` follows.
    Ended {
        failed: Option<Failed>,
        lingers: bool,
    },
    Done,
    /// The call was not taken, and no later one on its watch will be.
    Bounced,
    /// The actor waits for a node that can run it.
    Waiting,
    Status {
        state: ActorState,
        restarts: u32,
    },
    /// The actor is not here, or no longer. The life is where it may be.
    Moved(Option<LifeId>),
    Exited(Exit),
    Answer(Answer),
    Group(FromHub),
    /// The call had started, and was cut short only because its node is leaving.
    Interrupted(Fault),
    /// A crash has interrupted the call. It runs again once the caller has counted that.
    Retrying,
    /// The frame's value is the stream's next item.
    Item,
    /// The order will be carried out, wherever the actor goes.
    Obeyed(Order),
    /// All that lingers of the call is on that life, which can report in the sender's place.
    Shortcut(LifeId),
    /// The sender reports on what lingers from now on.
    Transferred,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Answer {
    Yes,
    No,
    Unknown,
    /// How many actors the cluster has placed there.
    Load(usize),
    Task {
        forcible: bool,
    },
}

/// An [`ExitReason`], as it travels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Exit {
    Stopped,
    Killed,
    Shutdown,
    Crashed(String),
    StartFailed(String),
    StopFailed(String),
}

impl From<ExitReason> for Exit {
    fn from(reason: ExitReason) -> Self {
        match reason {
            ExitReason::Stopped => Self::Stopped,
            ExitReason::Killed => Self::Killed,
            ExitReason::Shutdown => Self::Shutdown,
            ExitReason::Crashed(cause) => Self::Crashed(clip(cause.to_string())),
            ExitReason::StartFailed(cause) => Self::StartFailed(clip(cause.to_string())),
            ExitReason::StopFailed(cause) => Self::StopFailed(clip(cause.to_string())),
            other => Self::Crashed(clip(other.to_string())),
        }
    }
}

impl From<Exit> for ExitReason {
    fn from(exit: Exit) -> Self {
        match exit {
            Exit::Stopped => Self::Stopped,
            Exit::Killed => Self::Killed,
            Exit::Shutdown => Self::Shutdown,
            Exit::Crashed(text) => Self::Crashed(cause(text)),
            Exit::StartFailed(text) => Self::StartFailed(cause(text)),
            Exit::StopFailed(text) => Self::StopFailed(cause(text)),
        }
    }
}

/// Shortens a name, a reason or a cause, so that any header fits in a frame.
pub(crate) fn clip(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(64 << 10));
    text
}

pub(crate) fn clip_fault(fault: Fault) -> Fault {
    Fault { detail: fault.detail.map(clip), ..fault }
}

/// A frame that cannot be read.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Garbled {
    /// What it was, if that much can be told.
    pub(crate) about: Option<About>,
    pub(crate) why: String,
}

/// How every [`Frame`] begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(crate) enum About {
    Request(TaskId),
    Response(TaskId),
}

impl<'a> Frame<'a> {
    pub(crate) fn write(&self, value: &[u8], out: &mut BytesMut) {
        postcard::to_io(self, out.writer()).expect("a header has a fixed shape");
        out.extend_from_slice(value);
    }

    /// The header, and the value after it.
    pub(crate) fn read(bytes: &'a [u8]) -> Result<(Self, &'a [u8]), Garbled> {
        postcard::take_from_bytes(bytes)
            .map_err(|error| Garbled::new(bytes, format!("a message is malformed ({error})")))
    }
}

impl Garbled {
    fn new(bytes: &[u8], why: String) -> Self {
        Self { about: postcard::from_bytes(bytes).ok(), why }
    }

    pub(crate) fn too_large(stub: &[u8]) -> Self {
        Self::new(stub, format!("a message has more than {MAX_FRAME} bytes"))
    }
}
