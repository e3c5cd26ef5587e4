//! The decisions about calls between nodes. Nothing here does I/O, reads a clock or touches a task.
//!
//! On the caller's node, a [`Route`](route::Route) says when and where a proxy's calls may go, and
//! an [`Outgoing`](outgoing::Outgoing) follows each that has gone. On the actor's node, an
//! [`Incoming`](incoming::Incoming) says what to report of it. The engine carries out their commands.
//!
//! # Shortcuts
//!
//! A chain of successors that crosses nodes must stay short. Say that a call from the *head* has
//! ended on the *middle* node, and all that lingers of it is an ended call to the *tail*. The middle
//! only passes cancels down and the end up, so it drops out:
//!
//! 1. The middle offers the head a `Shortcut` to the tail.
//! 2. The head agrees. It keeps any cancel from now on, since that may find nobody.
//! 3. The middle forgets both calls, and tells the tail to `Transfer` its own to the head.
//! 4. The tail tells the head, which repeats the cancel that it has kept.
//!
//! Neighbours must not drop out at once. So a middle refuses offers while its own is open, and makes
//! none while it is a head between steps 2 and 4. Each offers at random ticks, so some get through.

pub(crate) mod incoming;
pub(crate) mod outgoing;
pub(crate) mod route;
#[cfg(test)]
mod tests;

use std::fmt::Display;

use callboard_core::__private::remote::{Fault, Strike};
use callboard_core::TaskErrorKind;

/// What a task is to the node that waits for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// That node has made it. Unless it `outlives` its caller, losing that node cancels it.
    Call { outlives: bool },
    /// That node only has a reference to it.
    Followed,
}

impl Role {
    /// What to do to the task when its two nodes have lost each other.
    fn cancel_on_loss(self, why: &Fault) -> Option<Strike> {
        (self == Self::Call { outlives: false }).then(|| cancel_for(why))
    }
}

/// A recursive cancel, with the account that `fault` has.
fn cancel_for(fault: &Fault) -> Strike {
    let fault = Fault { kind: TaskErrorKind::Cancelled, ..fault.clone() };
    Strike { fault, recursive: true, force: false }
}

pub(crate) fn bad_message(why: impl Display) -> Fault {
    Fault::new(TaskErrorKind::BadMessage, why.to_string())
}
