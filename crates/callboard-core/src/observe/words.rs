//! The words for states and kinds that other programs read.
//!
//! They are spelled out, so that renaming a variant changes none. They are in this crate, so that a
//! new variant does not compile without one.

use super::{HoldupKind, Wait};
use crate::task::snapshot::Protection;
use crate::types::{ActorState, TaskErrorKind, TaskState, outcome};

/// A value that has a word in JSON.
pub trait Word: Copy {
    /// That word.
    fn word(self) -> &'static str;
}

macro_rules! words {
    ($($kind:ident { $($variant:ident: $word:literal,)+ })+) => {$(
        #[doc(hidden)]
        impl Word for $kind {
            fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }
    )+};
}

words! {
    TaskState {
        WaitingForArgs: "waiting_for_args",
        WaitingForActor: "waiting_for_actor",
        Queued: "queued",
        Running: "running",
        Cancelling: "cancelling",
        Finished: "finished",
        Failed: "failed",
        Cancelled: "cancelled",
    }
    ActorState {
        WaitingForResources: "waiting_for_resources",
        Starting: "starting",
        Running: "running",
        Restarting: "restarting",
        Dormant: "dormant",
        Stopping: "stopping",
    }
    Wait {
        Tasks: "tasks",
        Slot: "slot",
        Actor: "actor",
        Group: "group",
        Node: "node",
        Worker: "worker",
        Unknown: "unknown",
        Nothing: "nothing",
    }
    HoldupKind {
        Task: "task",
        Deadlock: "deadlock",
        Circle: "circle",
        Wait: "wait",
    }
    Protection {
        Shielded: "shielded",
        Plain: "plain",
        Blocking: "blocking",
        Cooperative: "cooperative",
        Section: "section",
        Remote: "remote",
    }
}

#[doc(hidden)]
impl Word for TaskErrorKind {
    fn word(self) -> &'static str {
        outcome(Some(self))
    }
}
