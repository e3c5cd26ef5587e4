//! The ids of tasks and actors.

use std::fmt;
use std::str::FromStr;

macro_rules! id {
    ($(#[$docs:meta])* $name:ident, $(#[$error_docs:meta])* $error:ident, $message:literal) => {
        $(#[$docs])*
        ///
        /// What [`Display`](fmt::Display) writes, [`FromStr`] reads back.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[cfg_attr(feature = "wire", derive(serde::Serialize, serde::Deserialize))]
        pub struct $name(u64);

        impl $name {
            #[inline]
            pub(crate) fn new(number: u64) -> Self {
                Self(number)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = $error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self).map_err(|_| $error(text.to_owned()))
            }
        }

        $(#[$error_docs])*
        #[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
        #[error($message, .0)]
        pub struct $error(String);
    };
}

id! {
    /// Identifies a task. No two tasks of one process share an id, but ids say nothing about age.
    TaskId,
    /// The text was not a [`TaskId`].
    ParseTaskIdError,
    "{:?} is not a task id: expected a whole number"
}

id! {
    /// Identifies an actor, through all its restarts. An actor that was spawned later has a greater id.
    ActorId,
    /// The text was not an [`ActorId`].
    ParseActorIdError,
    "{:?} is not an actor id: expected a whole number"
}

impl TaskId {
    #[inline]
    pub(crate) fn number(self) -> u64 {
        self.0
    }
}
