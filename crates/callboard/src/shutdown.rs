//! Ctrl-C that always works: signals fire one token, and a second signal exits.
//!
//! [`Shutdown`] serves any program, with or without a runtime. [`run`] joins it to the actors.

use std::time::Duration;

pub use callboard_shutdown::*;

use crate::{ShutdownReport, System, TaskInfo, TaskState};

/// What [`System::shutdown`] gets if no grace period is set. Without a limit, one task that never
/// ends would keep the program from exiting.
const DEFAULT_GRACE: Duration = Duration::from_secs(5);

/// Runs a program's `main`, and then shuts its tasks and actors down, all within one grace period.
///
/// `main` is handed the shutdown's token. When that fires, it should take no new work, finish what
/// it has accepted, and return. Until it has, actors take calls as usual. If it returns without a
/// signal, its token fires then, for the tasks that it was passed on to. [`System::shutdown`] then
/// gives accepted work 70% of what is left of the grace period, and ends the rest by 90%. If none is
/// set, it has 5 s for each.
///
/// If the exit is forced, its message names the tasks that were still running.
///
/// # Panics
///
/// Outside a Tokio runtime.
///
/// # Cancel safety
///
/// Dropping the future drops `main`. A `System::shutdown` that has begun goes on.
///
/// ```no_run
/// use std::time::Duration;
///
/// use callboard::shutdown::{self, Shutdown};
///
/// #[tokio::main]
/// async fn main() -> std::io::Result<()> {
///     let shutdown = Shutdown::builder().grace(Duration::from_secs(8)).install()?;
///     let ((), report) = shutdown::run(&shutdown, async |token| token.cancelled().await).await;
///     println!("{} tasks had to be cancelled", report.cancelled.len());
///     Ok(())
/// }
/// ```
pub async fn run<T>(
    shutdown: &Shutdown,
    main: impl AsyncFnOnce(CancellationToken) -> T,
) -> (T, ShutdownReport) {
    let system = System::current();
    let _running = shutdown.describe_running({
        let system = system.clone();
        move || describe(system.list_tasks())
    });
    let token = shutdown.token();
    let result = main(token.clone()).await;
    token.cancel();

    let shares = shutdown.time_left().map(|left| (left / 10 * 7, left / 5));
    let (grace, more) = shares.unwrap_or((DEFAULT_GRACE, DEFAULT_GRACE));
    let report = system.__shutdown_unevenly(grace, more).await;
    if !report.abandoned.is_empty() {
        // Their threads may hold up the runtime's drop, long after this function has returned.
        let abandoned = describe(report.abandoned.clone());
        std::mem::forget(shutdown.describe_running(move || abandoned.clone()));
    }
    (result, report)
}

/// Only the first few are printed, so the likeliest culprits go first: calls that have started.
fn describe(mut tasks: Vec<TaskInfo>) -> Vec<String> {
    let has_started =
        |it: &TaskInfo| matches!(it.state, TaskState::Running | TaskState::Cancelling);
    tasks.sort_by_key(|task| (!has_started(task), task.actor.is_none()));
    tasks.iter().map(ToString::to_string).collect()
}
