//! What a rank waits for, told to an onlooker: in words, and as the tasks of the ranks concerned.

use std::ptr;

use crate::failure::Ranks;
use crate::group::Group;
use crate::report;
use crate::rounds::Goal;

#[derive(Clone, Copy)]
pub(crate) enum Awaited {
    Round(Goal),
    /// That this rank reads its messages.
    Reader(usize),
    Message,
    Shrink,
    /// An answer from the relay of a group that spans processes.
    #[cfg(feature = "wire")]
    Relay,
}

impl Awaited {
    /// Equal for the ranks of `group` that wait for the same thing.
    pub(crate) fn key(self, group: &Group) -> (usize, u64, usize) {
        let (kind, number) = match self {
            Self::Round(goal) => (usize::from(goal.needs_only_source()), goal.round()),
            Self::Reader(rank) => (2, rank as u64),
            Self::Message => (3, 0),
            Self::Shrink => (4, 0),
            #[cfg(feature = "wire")]
            Self::Relay => (5, 0),
        };
        (ptr::from_ref(group).addr(), number, kind)
    }

    /// Gives nothing if the wait is known to be over.
    pub(crate) fn describe(self, group: &Group) -> Option<report::Awaited> {
        let task = |&rank: &usize| group.task(rank);
        let all_of = |ranks: Vec<usize>, to_do: &str| report::Awaited {
            purpose: format!("{} to {to_do}", Ranks(&ranks)),
            tasks: ranks.iter().filter_map(task).collect(),
        };
        Some(match self {
            Self::Round(goal) => {
                let (signature, ranks) = group.awaited(goal)?;
                all_of(ranks, &format!("join {signature}"))
            }
            Self::Reader(rank) => all_of(vec![rank], "read its messages"),
            // Any rank will do. So if one has no known task, the others are not to blame.
            Self::Message => {
                let tasks: Option<_> = group.present_ranks().iter().map(task).collect();
                let unnamed = all_of(Vec::new(), "send a message");
                report::Awaited { tasks: tasks.unwrap_or_default(), ..unnamed }
            }
            Self::Shrink => all_of(group.present_ranks(), "call shrink"),
            #[cfg(feature = "wire")]
            Self::Relay => all_of(Vec::new(), "join an operation across nodes"),
        })
    }
}
