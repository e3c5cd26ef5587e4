//! The handle that programs hold.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use tokio_util::sync::CancellationToken;

use crate::state::State;
use crate::{ChildGuard, InstallError, Reason, RunningGuard, ShutdownBuilder};

/// A handle to the shutdown of this process.
///
/// A process has one shutdown, and all handles share it. Dropping them undoes nothing.
///
/// ```
/// use callboard_shutdown::{Reason, Shutdown};
///
/// let shutdown = Shutdown::install()?;
/// let worker = std::thread::spawn({
///     let shutdown = shutdown.clone();
///     move || shutdown.wait_blocking()
/// });
///
/// shutdown.trigger();
/// worker.join().unwrap();
/// assert_eq!(shutdown.reason(), Some(Reason::Trigger));
/// # Ok::<(), callboard_shutdown::InstallError>(())
/// ```
#[derive(Clone)]
pub struct Shutdown {
    state: Arc<State>,
}

impl Shutdown {
    pub(crate) fn new(state: Arc<State>) -> Self {
        Self { state }
    }

    /// Starts listening for SIGINT, SIGTERM, SIGHUP and SIGQUIT, with no limit on the cleanup.
    ///
    /// After an earlier install, this shares that one, whatever its settings. See
    /// [`ShutdownBuilder::install`].
    ///
    /// # Errors
    ///
    /// [`InstallError::Os`] if the operating system refuses a resource.
    pub fn install() -> Result<Self, InstallError> {
        Self::builder().install()
    }

    /// Returns a builder, to choose the grace period or the signals.
    pub fn builder() -> ShutdownBuilder {
        ShutdownBuilder::default()
    }

    /// Returns a token that fires when the shutdown begins, or has fired if it has begun.
    ///
    /// Cancelling the token affects only it, its clones and its children. To start the shutdown,
    /// call [`trigger`](Self::trigger).
    pub fn token(&self) -> CancellationToken {
        self.state.token.child_token()
    }

    /// Waits until the shutdown has begun. The future does not borrow `self`, and runs on any
    /// executor.
    ///
    /// Afterwards, every [`token`](Self::token) has fired, [`reason`](Self::reason) is `Some`, and
    /// every registered child has been sent SIGTERM.
    ///
    /// # Cancel safety
    ///
    /// Dropping the future loses nothing: a later wait sees the same shutdown.
    pub fn wait(&self) -> impl Future<Output = ()> + Send + Sync + use<> {
        self.state.token.clone().cancelled_owned()
    }

    /// Blocks this thread until the shutdown has begun. In async code, use [`wait`](Self::wait).
    ///
    /// The same is true afterwards as after `wait`.
    pub fn wait_blocking(&self) {
        self.state.wait_blocking();
    }

    /// Returns whether the shutdown has begun. Until it has, this costs one atomic load.
    pub fn is_triggered(&self) -> bool {
        self.reason().is_some()
    }

    /// Begins the shutdown and its grace period, unless they have begun.
    ///
    /// The same is true afterwards as after [`wait`](Self::wait). This is not a signal: it still
    /// takes two of those to force the exit.
    pub fn trigger(&self) {
        self.state.trigger();
    }

    /// Returns what began the shutdown, or `None` if it has not begun. Later causes change nothing.
    pub fn reason(&self) -> Option<Reason> {
        self.state.reason()
    }

    /// Returns how many signals have arrived. Those within the [`debounce`](ShutdownBuilder::debounce)
    /// window count as one.
    pub fn signal_count(&self) -> usize {
        self.state.signal_count()
    }

    /// Returns what is left of the [grace period](ShutdownBuilder::grace), or `None` if there is none.
    ///
    /// Until the shutdown begins, that is all of it. It runs on the real clock, even while Tokio's
    /// is paused.
    pub fn time_left(&self) -> Option<Duration> {
        self.state.time_left()
    }

    /// Has a forced exit print the names that `describe` returns, while the guard lives.
    ///
    /// The first 20 go to standard error, one to a line. `describe` is called at most once, on
    /// another thread. It may block or panic: the exit allows 250 ms for its whole message.
    ///
    /// ```
    /// # let shutdown = callboard_shutdown::Shutdown::install()?;
    /// # fn flush() {}
    /// let flushing = shutdown.describe_running(|| vec!["flushing the journal".into()]);
    /// flush();
    /// drop(flushing);
    /// # Ok::<(), callboard_shutdown::InstallError>(())
    /// ```
    pub fn describe_running(
        &self,
        describe: impl Fn() -> Vec<String> + Send + Sync + 'static,
    ) -> RunningGuard {
        self.state.running.register(Arc::new(describe))
    }

    /// Passes the shutdown on to the child process with the id `pid`.
    ///
    /// The child is sent SIGTERM when the shutdown begins, or now if it has begun. It is sent
    /// SIGKILL when the program exits or the guard is dropped, so wait for it first. If it leads a
    /// process group, the signals go to the whole group. Once it has been waited for, none is sent.
    ///
    /// ```no_run
    /// # let shutdown = callboard_shutdown::Shutdown::install()?;
    /// let mut child = std::process::Command::new("sleep").arg("600").spawn()?;
    /// let _guard = shutdown.register_child(child.id())?;
    /// child.wait()?;
    /// # Ok::<(), std::io::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](io::ErrorKind::InvalidInput) if `pid` is not a child of this process, or
    /// has been waited for. [`Unsupported`](io::ErrorKind::Unsupported) on Windows.
    pub fn register_child(&self, pid: u32) -> io::Result<ChildGuard> {
        self.state.children.register(pid)
    }
}

impl fmt::Debug for Shutdown {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shutdown")
            .field("settings", &self.state.settings)
            .field("reason", &self.reason())
            .field("signal_count", &self.signal_count())
            .finish()
    }
}
