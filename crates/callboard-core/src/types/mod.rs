//! Ids, states, errors, and what `#[actor]` says of a type. Nothing here runs anything.

mod ended;
mod error;
mod exit;
mod id;
mod info;
mod priority;
mod spec;
mod state;

pub use ended::EndedTask;
pub use error::{Canceller, TaskError, TaskErrorKind};
pub use exit::{Cause, ExitReason};
pub use id::{ActorId, ParseActorIdError, ParseTaskIdError, TaskId};
pub use info::{ActorInfo, ActorLabel, TaskInfo};
pub use priority::Priority;
pub use spec::{Access, Ending, Group, Hook, InspectErr, Kind, Method, Spec, State, hook};
pub use state::{ActorState, TaskState};

pub(crate) use ended::{Times, outcome};
pub(crate) use error::Failure;
pub(crate) use info::Name;
