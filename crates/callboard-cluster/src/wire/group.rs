//! What a rank and its hub say to each other. It all has the id of the rank's `Join`.
//!
//! The order of every variant and field here, and in the types that they hold, is part of the
//! format.

use callboard_collectives::__private::{Notice, Request};
use serde::{Deserialize, Serialize};

use crate::types::{ClusterError, ClusterErrorKind, MAX_NAME, Result, check_name};

/// Each rank hears of every other's departure, so a group's end takes the square of this in frames.
const MAX_SIZE: usize = 1024;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum ToHub {
    /// The sender has read the roster up to `horizon`.
    Join {
        entrant: Entrant,
        horizon: u64,
    },
    Say(Request),
    /// The rank has said all that it will.
    End,
    /// The rank has given up, because a frame could not be sent or understood.
    Break,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum FromHub {
    /// The rank has no seat, and should look the name up again.
    Later,
    /// The rank has its seat, and others are yet to come.
    Seated,
    Clash(Clash),
    /// Every rank has come. These are on the hub's node.
    Complete(Vec<usize>),
    Notice(Notice),
}

/// Who a rank says that it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entrant {
    pub(crate) name: String,
    pub(crate) rank: usize,
    pub(crate) size: usize,
}

impl Entrant {
    pub(crate) fn check(&self) -> Result<()> {
        let Self { name, rank, size } = self;
        check_name("a group", name, MAX_NAME)?;
        let message = if !(1..=MAX_SIZE).contains(size) {
            format!("a group across nodes must have 1 to {MAX_SIZE} ranks, not {size}")
        } else if rank >= size {
            format!("rank {rank} is out of range for a group of {size}")
        } else {
            return Ok(());
        };
        Err(ClusterError::invalid(message))
    }
}

/// What two ranks disagree on, with words that show both sides.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Clash {
    Size(String),
    Rank(String),
}

impl From<Clash> for ClusterError {
    fn from(clash: Clash) -> Self {
        match clash {
            Clash::Size(message) => Self::invalid(message),
            Clash::Rank(message) => Self::new(ClusterErrorKind::NameTaken, message),
        }
    }
}
