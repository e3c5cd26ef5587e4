//! Tasks, actors and supervision for Callboard. Depend on `callboard`, which re-exports all of it.

#![forbid(unsafe_code)]
// Where it is used, a profile showed a call's parts being copied through memory between functions.
// A debug build leaves it out, and compiles faster.
#![allow(clippy::inline_always)]
// What only a cluster reaches is then dead, so that no code is generated for it.
#![cfg_attr(not(feature = "wire"), allow(dead_code, unreachable_pub, unused_imports))]

mod actor;
mod observe;
mod pace;
mod patterns;
mod sharded;
mod sync;
mod system;
mod task;
mod util;

pub use actor::{
    Actor, ActorId, ActorOptions, ActorRef, ActorState, Cause, ExitReason, LookupError,
    ParseActorIdError, Permit, Pool, RestartError, SpawnError, WeakRef, get_actor, spawn,
};
pub use observe::{EndedTask, History};
pub use patterns::{
    ChildOptions, Emitter, RestartPolicy, Strategy, Subscription, Supervisor, SupervisorBuilder,
    SupervisorError, TaskStream, Timer, Topic, Watch,
};
pub use system::{ActorInfo, ShutdownReport, System, TaskInfo};
pub use task::{
    AsEnded, AsTask, Cancel, CancelError, CancelOnDrop, Canceller, Dependency, ParseTaskIdError,
    SharedHandle, TaskError, TaskErrorKind, TaskHandle, TaskId, TaskOptions, TaskRef, TaskState,
    after, as_ended, cancel, cancel_with, spawn_blocking, spawn_task, wait,
};
#[doc(no_inline)]
pub use tokio_util::sync::CancellationToken;

pub mod context {
    //! What code can ask of, and do to, the task that it runs in.
    //!
    //! Outside a task, these answer `false`, `None`, or never.

    pub use crate::actor::myself;
    pub use crate::task::context::{cancelled, current, deadline, is_cancelled, token};
    pub use crate::task::{Cleanup, on_cancel, on_commit, shield};
}

/// What the code that `#[actor]` generates needs. It is no part of the public API.
#[doc(hidden)]
pub mod __private {
    pub use crate::actor::{
        Access, Hook, HookResult, InspectErr, Kind, Lane, Method, Output, Spec, Started, State,
        call, call_plain, call_retry, hook,
    };
    pub use crate::patterns::stream;
    pub use crate::task::spawn_thread;

    /// What the cluster needs.
    #[cfg(feature = "wire")]
    pub mod remote {
        pub use crate::actor::remote::*;
        pub use crate::task::remote::*;

        /// Runs the user's code as no task's, and gives a panic's text as an error.
        ///
        /// # Errors
        ///
        /// If the code panicked.
        pub fn contain<R>(code: impl FnOnce() -> R) -> Result<R, String> {
            crate::task::Frame::enter_hook(code).map_err(|panic| panic.to_string())
        }
    }

    /// What the dashboard needs.
    pub mod inspect {
        pub use crate::observe::{
            ActorView, Crash, Deadlock, Inspector, Node, Nodes, Notice, Totals, Tree, Wait,
        };
    }
}
