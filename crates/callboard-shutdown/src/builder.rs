//! The settings, and the one installation that a process has.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use crate::children::Stop;
use crate::state::{Settings, State};
use crate::{InstallError, Shutdown, Signal, lock, sys};

const DEFAULT_DEBOUNCE: Duration = Duration::from_millis(50);

static INSTALLED: OnceLock<Arc<State>> = OnceLock::new();
/// Held while `INSTALLED` is filled, which can fail and so cannot be left to the `OnceLock`. It says
/// whether [`on_exit`] is registered, which a failed install cannot take back.
static INSTALLING: Mutex<bool> = Mutex::new(false);

/// The settings of a [`Shutdown`], made by [`Shutdown::builder`].
///
/// ```
/// use std::time::Duration;
///
/// use callboard_shutdown::{Shutdown, Signal};
///
/// let shutdown = Shutdown::builder()
///     .grace(Duration::from_secs(8))
///     .signals([Signal::Interrupt, Signal::Terminate])
///     .install()?;
/// # Ok::<(), callboard_shutdown::InstallError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "nothing listens for signals until `install` is called"]
pub struct ShutdownBuilder {
    grace: Option<Duration>,
    debounce: Option<Duration>,
    signals: Option<BTreeSet<Signal>>,
}

impl ShutdownBuilder {
    /// Exits with status 1 if the process is still running this long after the shutdown began.
    ///
    /// By default there is no limit.
    pub fn grace(mut self, period: Duration) -> Self {
        self.grace = Some(period);
        self
    }

    /// Counts signals that arrive less than `window` after the first as the same one.
    ///
    /// One Ctrl-C can arrive twice: from the terminal, and from a wrapper script that forwards it.
    /// The default is 50 ms.
    pub fn debounce(mut self, window: Duration) -> Self {
        self.debounce = Some(window);
        self
    }

    /// Listens for these signals only, and leaves the others as they are.
    ///
    /// The default is SIGINT, SIGTERM, SIGHUP and SIGQUIT. With none, only [`Shutdown::trigger`]
    /// starts the shutdown.
    pub fn signals(mut self, signals: impl IntoIterator<Item = Signal>) -> Self {
        self.signals = Some(signals.into_iter().collect());
        self
    }

    /// Starts listening, for the whole process and for good, or shares an earlier install.
    ///
    /// Once this has returned, no chosen signal is missed. One that the process ignores, as under
    /// `nohup`, stays ignored. The first install unblocks the others in the calling thread.
    ///
    /// # Errors
    ///
    /// [`InstallError::Conflict`] if a setting chosen here differs from an earlier install's; a
    /// setting that was not chosen agrees with anything. [`InstallError::Os`] if the operating
    /// system refuses a resource, after which installing can be tried again.
    pub fn install(self) -> Result<Shutdown, InstallError> {
        let mut has_exit_hook = lock(&INSTALLING);
        if let Some(state) = INSTALLED.get() {
            self.agree_with(&state.settings)?;
            return Ok(Shutdown::new(Arc::clone(state)));
        }
        let settings = Settings {
            grace: self.grace,
            debounce: self.debounce.unwrap_or(DEFAULT_DEBOUNCE),
            signals: self.signals.unwrap_or_else(|| Signal::ALL.into()),
        };
        if !*has_exit_hook {
            sys::at_exit(on_exit).map_err(InstallError::Os)?;
            *has_exit_hook = true;
        }
        let state = State::start(settings).map_err(InstallError::Os)?;
        Ok(Shutdown::new(Arc::clone(INSTALLED.get_or_init(|| state))))
    }

    fn agree_with(&self, installed: &Settings) -> Result<(), InstallError> {
        let conflict = |setting, installed, requested| {
            Err(InstallError::Conflict { setting, installed, requested })
        };
        if let Some(grace) = self.grace
            && installed.grace != Some(grace)
        {
            let installed = installed.grace.map_or("no limit".into(), |it| format!("{it:?}"));
            return conflict("grace", installed, format!("{grace:?}"));
        }
        if let Some(window) = self.debounce
            && installed.debounce != window
        {
            let installed = format!("{:?}", installed.debounce);
            return conflict("debounce", installed, format!("{window:?}"));
        }
        if let Some(signals) = &self.signals
            && installed.signals != *signals
        {
            return conflict("signals", list(&installed.signals), list(signals));
        }
        Ok(())
    }
}

fn list(signals: &BTreeSet<Signal>) -> String {
    format!("[{}]", signals.iter().map(Signal::to_string).collect::<Vec<_>>().join(", "))
}

/// Runs when `main` returns or the program calls `exit`.
extern "C" fn on_exit() {
    if let Some(state) = INSTALLED.get() {
        // A `main` that waits for a child wakes when a forced exit kills it, and could report success.
        state.exit_if_forced();
        // An exit drops no guard that another thread, a static or a caller of `exit` holds.
        state.children.stop(Stop::Kill);
    }
}
