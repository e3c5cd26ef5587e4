//! Everyday patterns, each built on calls and tasks as users know them.

mod caller;
mod feed;
mod stream;
mod subscription;
mod supervisor;
mod timer;
mod topic;
mod watch;

#[cfg(feature = "wire")]
pub(crate) use stream::remote as remote_stream;
pub use stream::{Emitter, TaskStream, end_stream, stream};
pub use subscription::Subscription;
pub use supervisor::{
    ChildOptions, RestartPolicy, Strategy, Supervisor, SupervisorBuilder, SupervisorError,
};
pub use timer::Timer;
pub use topic::Topic;
pub use watch::Watch;
