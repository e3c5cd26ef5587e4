//! Tasks, actors and supervision for Callboard. Depend on `callboard`, which re-exports all of it.

// The modules are layers. Each uses only those before it in this list, which a test checks:
//
//   util, types, runtime, task, actor, patterns, observe, system, sim
//
// Locks are taken in this order, and each may be skipped:
//
//   1. The names of a runtime's actors, the seats of a pool, or the keys of a `Keyed`.
//   2. A pool's mailbox.
//   3. An actor's mailbox.
//   4. A task. A parent comes before its child, and a scope before either.
//   5. Any other. Nothing is locked under one of these.
//
// None of the user's code runs under any of them, and nothing is woken under 2 to 5. A task's `Payload`
// is no exception: its lock only stands for the ownership that the state word has already decided.

#![forbid(unsafe_code)]
// Where it is used, a profile showed a call's parts being copied through memory between functions.
#![allow(clippy::inline_always)]

mod actor;
mod observe;
mod patterns;
mod runtime;
#[cfg(feature = "sim")]
pub mod sim;
mod system;
mod task;
mod types;
mod util;

pub use actor::{
    Actor, ActorOptions, ActorRef, Callee, Keyed, LocalActor, LookupError, Permit, Pool,
    RestartError, SpawnError, WeakRef, get_actor, spawn, spawn_local,
};
pub use observe::History;
pub use patterns::{
    ChildOptions, Emitter, RestartPolicy, Strategy, Subscription, Supervisor, SupervisorBuilder,
    SupervisorError, TaskStream, Timer, Topic, Watch,
};
pub use system::{ShutdownReport, System};
pub use task::cancel::{Cancel, CancelError, cancel, cancel_with};
pub use task::{
    AsEnded, AsTask, CancelOnDrop, Dependency, Flatten, SharedHandle, TaskHandle, TaskOptions,
    TaskRef, after, as_ended, spawn_blocking, spawn_task, wait,
};
#[doc(no_inline)]
pub use tokio_util::sync::CancellationToken;
pub use types::{
    ActorId, ActorInfo, ActorState, Canceller, Cause, EndedTask, ExitReason, ParseActorIdError,
    ParseTaskIdError, Priority, TaskError, TaskErrorKind, TaskId, TaskInfo, TaskState,
};

pub mod context {
    //! What code can ask of, and do to, the task that it runs in.
    //!
    //! Outside a task, these answer `false`, `None`, or never.

    pub use crate::actor::keyed::key;
    pub use crate::actor::myself;
    pub use crate::task::context::{cancelled, current, deadline, is_cancelled, token};
    pub use crate::task::effects::{Cleanup, on_cancel, on_commit};
    pub use crate::task::shield::shield;
    pub use crate::task::values::{get, set};
}

/// What the code that `#[actor]` generates needs. It is no part of the public API.
#[doc(hidden)]
pub mod __private {
    pub use crate::actor::interface::{Reference, erase, methods};
    pub use crate::actor::{Begun, Bound, Lent, Loan, call, call_retry};
    pub use crate::patterns::{end_stream, stream};
    pub use crate::runtime::{run_blocking, steered};
    #[cfg(feature = "sim")]
    pub use crate::sim::story::Awaited;
    pub use crate::task::spawn_thread;
    pub use crate::types::{
        Access, Ending, Group, Hook, InspectErr, Kind, Method, Spec, State, hook,
    };

    /// What a store needs.
    pub mod stored {
        pub use crate::actor::keyed::KeyFactory;
        pub use crate::task::reply::{
            Reply, fail_call, hold_reply, set_outcome_unknown, take_store_terms,
        };
    }

    /// What the cluster needs.
    #[cfg(feature = "wire")]
    pub mod remote {
        pub use crate::actor::remote::*;
        pub use crate::patterns::remote_stream::*;
        pub use crate::task::remote::*;

        /// Runs the user's code as no task's, and gives a panic's text as an error.
        ///
        /// # Errors
        ///
        /// If the code panicked.
        pub fn contain<R>(code: impl FnOnce() -> R) -> Result<R, String> {
            crate::task::contain(code).map_err(|panic| panic.to_string())
        }
    }

    /// What the dashboard needs.
    pub mod inspect {
        pub use crate::actor::view::ActorView;
        pub use crate::observe::{
            EndedView, Holdup, HoldupKind, Inspector, Node, Nodes, Notice, Recorded, Tree, Wait,
            Word,
        };
        pub use crate::runtime::recorder::{Crash, Deadlock, Deadlocked, Repeated, Totals};
        pub use crate::task::snapshot::Protection;
        pub use crate::types::ActorLabel;
    }

    /// How the collectives put their waits in the wait graph.
    pub mod waits {
        pub use crate::task::waits::foreign::{Awaited, Foreign, ForeignWait, WeakTask};
    }
}
