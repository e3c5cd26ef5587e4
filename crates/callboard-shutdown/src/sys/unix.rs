//! The system calls, on Unix.
//!
//! Signals are caught by handlers, not blocked and waited for: `exec` resets a handler, whereas a
//! mask would pass to every child.

use std::collections::BTreeSet;
use std::sync::mpsc;
use std::{io, mem, ptr, thread};

use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal as OsSignal, kill, killpg};
use nix::unistd::{self, Pid, getpgid};
use signal_hook::iterator::Signals;
pub(crate) use signal_hook::low_level::exit as exit_now;

use crate::Signal;
use crate::children::Stop;

/// Calls `on_signal`, on a new thread, for each of `signals` that arrives after this returns.
pub(crate) fn listen(
    signals: &BTreeSet<Signal>,
    on_signal: impl Fn(Signal) + Send + 'static,
) -> io::Result<()> {
    let signals: Vec<_> = signals.iter().copied().filter(|&it| !is_ignored(it)).collect();
    let mask: SigSet = signals.iter().copied().map(to_os).collect();
    let (ready, outcome) = mpsc::sync_channel(1);
    // A handler cannot be taken back, so the thread that serves it has to exist first.
    let listener = thread::Builder::new().name("shutdown-signal".into()).spawn(move || {
        let mut incoming = match Signals::new(mask.iter().map(|signal| signal as i32)) {
            Ok(incoming) => incoming,
            Err(error) => return drop(ready.send(Err(error))),
        };
        // Only now that they have handlers: the process may have inherited them as blocked.
        unblock(mask);
        drop(ready.send(Ok(())));
        for number in &mut incoming {
            if let Some(&signal) = signals.iter().find(|&&it| to_os(it) as i32 == number) {
                on_signal(signal);
            }
        }
    })?;
    if let Err(error) = outcome.recv().map_err(io::Error::other).flatten() {
        drop(listener.join());
        return Err(error);
    }
    // Threads and children that the caller starts would otherwise inherit a blocked signal.
    unblock(mask);
    Ok(())
}

fn unblock(mask: SigSet) {
    // This fails only for an unknown way of changing the mask.
    let _ = mask.thread_unblock();
}

fn to_os(signal: Signal) -> OsSignal {
    match signal {
        Signal::Interrupt => OsSignal::SIGINT,
        Signal::Terminate => OsSignal::SIGTERM,
        Signal::Hangup => OsSignal::SIGHUP,
        Signal::Quit => OsSignal::SIGQUIT,
    }
}

#[expect(unsafe_code, reason = "no library reads a disposition without changing it")]
fn is_ignored(signal: Signal) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`. Given no new action, the call only writes to it.
    unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(to_os(signal) as i32, ptr::null(), &raw mut current) == 0
            && current.sa_sigaction == libc::SIG_IGN
    }
}

/// Has `hook` called when `main` returns or the program calls `exit`.
#[expect(unsafe_code, reason = "nix does not wrap `atexit`")]
pub(crate) fn at_exit(hook: extern "C" fn()) -> io::Result<()> {
    // SAFETY: `hook` is a safe function of the type that `atexit` expects, and cannot unwind.
    match unsafe { libc::atexit(hook) } {
        0 => Ok(()),
        _ => Err(io::ErrorKind::OutOfMemory.into()),
    }
}

/// Keeps this thread's writes from killing the process (a broken pipe, where the program has
/// restored SIGPIPE) or suspending it (a background job's terminal).
pub(crate) fn survive_failed_writes() {
    // This fails only for an unknown way of changing the mask.
    let _ = (OsSignal::SIGPIPE | OsSignal::SIGTTOU).thread_block();
}

/// Writes what it can, without the lock of `io::stderr`, which a stuck thread may hold.
pub(crate) fn write_stderr(text: &str) {
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        match unistd::write(io::stderr(), rest) {
            Ok(written @ 1..) => rest = &rest[written..],
            Err(Errno::EINTR) => {}
            Ok(0) | Err(_) => return,
        }
    }
}

pub(crate) fn check_child(pid: u32) -> io::Result<()> {
    unreaped_child(pid).map(drop).ok_or_else(|| {
        let message = format!("process {pid} is not a child of this one, or has been waited for");
        io::Error::new(io::ErrorKind::InvalidInput, message)
    })
}

/// Signals the child, or the process group that it leads.
pub(crate) fn stop_child(pid: u32, stop: Stop) {
    let Some(pid) = unreaped_child(pid) else { return };
    let signal = match stop {
        Stop::Terminate => OsSignal::SIGTERM,
        Stop::Kill => OsSignal::SIGKILL,
    };
    // A failure means that the child has just ended, or is now another user's. Neither can be helped.
    let _ = if getpgid(Some(pid)) == Ok(pid) { killpg(pid, signal) } else { kill(pid, signal) };
}

/// A child keeps its id until it is waited for. After that, the id may be a stranger's.
fn unreaped_child(pid: u32) -> Option<Pid> {
    // To `kill`, zero means this process's own group.
    let pid = Pid::from_raw(pid.try_into().ok().filter(|&pid| pid > 0)?);
    can_wait_for(pid).then_some(pid)
}

#[expect(unsafe_code, reason = "nix lacks `waitid` on macOS, among others")]
fn can_wait_for(pid: Pid) -> bool {
    let peek = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: all zeroes is a valid `siginfo_t`, and the call only writes to it.
    libc::id_t::try_from(pid.as_raw()).is_ok_and(|id| unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        libc::waitid(libc::P_PID, id, &raw mut info, peek) == 0
    })
}
