//! Passing the shutdown on to child processes.
//!
//! The children share the program's standard output, so `exits_with` fails if one is left behind.

use std::io::ErrorKind;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process;
use std::time::Duration;

use callboard_shutdown::Shutdown;
use nix::sys::signal::Signal::{SIGINT, SIGKILL, SIGTERM};

use crate::program::{Program, await_shutdown, runtime, say, shell, until};

/// A child that only SIGKILL ends.
const STUBBORN: &str = "trap '' TERM; say deaf; read _";

#[test]
fn a_child_is_terminated_and_can_clean_up() {
    let program = Program::start(|| {
        let shutdown = Shutdown::install().unwrap();
        let script = "trap 'say cleaned; exit 7' TERM; say listening; while :; do sleep 0.05; done";
        let mut child = shell(script).spawn().unwrap();
        let _guard = shutdown.register_child(child.id()).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(7));
        assert!(shutdown.is_triggered());
    });
    program.expect("listening");
    program.send(SIGINT);
    assert_eq!(program.exits_with(0).said, ["cleaned"]);
}

#[test]
fn a_child_is_terminated_even_if_the_program_exits_at_once() {
    let program = Program::start(|| {
        let shutdown = Shutdown::install().unwrap();
        let _guard = shutdown.register_child(shell("read _").spawn().unwrap().id()).unwrap();
        await_shutdown(&shutdown);
        // Unlike `process::exit`, this kills no child, so only the SIGTERM can have ended it.
        signal_hook::low_level::exit(0);
    });
    program.expect("ready");
    program.send(SIGINT);
    program.exits_with(0);
}

#[test]
fn a_tokio_child_registered_after_the_shutdown_began_is_terminated() {
    let program = Program::start(|| {
        let shutdown = Shutdown::install().unwrap();
        shutdown.trigger();
        runtime().block_on(async {
            let mut child = tokio::process::Command::from(shell("read _")).spawn().unwrap();
            let _guard = shutdown.register_child(child.id().unwrap()).unwrap();
            assert_eq!(child.wait().await.unwrap().signal(), Some(SIGTERM as i32));
        });
    });
    program.exits_with(0);
}

/// Runs `STUBBORN` and exits with status 0 the moment that it ends.
fn wait_for_stubborn_child(shutdown: &Shutdown) {
    let mut child = shell(STUBBORN).spawn().unwrap();
    let _guard = shutdown.register_child(child.id()).unwrap();
    until(|| shutdown.is_triggered());
    say("triggered");
    child.wait().unwrap();
    process::exit(0);
}

#[test]
fn a_stubborn_child_is_killed_when_the_grace_period_ends() {
    let program = Program::start(|| {
        let grace = Duration::from_millis(200);
        wait_for_stubborn_child(&Shutdown::builder().grace(grace).install().unwrap());
    });
    program.expect("deaf");
    program.send(SIGTERM);
    program.exits_with(1);
}

#[test]
fn a_stubborn_child_is_killed_by_a_second_signal() {
    let program = Program::start(|| wait_for_stubborn_child(&Shutdown::install().unwrap()));
    program.expect("deaf");
    program.send(SIGINT);
    program.expect("triggered");
    program.send_later(SIGINT);
    program.exits_with(1);
}

#[test]
fn dropping_the_guard_kills_a_child_that_still_runs() {
    let program = Program::start(|| {
        let mut child = shell("read _").spawn().unwrap();
        drop(Shutdown::install().unwrap().register_child(child.id()).unwrap());
        assert_eq!(child.wait().unwrap().signal(), Some(SIGKILL as i32));
    });
    program.exits_with(0);
}

#[test]
fn an_exit_that_drops_no_guard_kills_the_child_and_keeps_its_status() {
    let program = Program::start(|| {
        let shutdown = Shutdown::install().unwrap();
        let _guard = shutdown.register_child(shell("read _").spawn().unwrap().id()).unwrap();
        process::exit(3);
    });
    program.exits_with(3);
}

#[test]
fn the_group_that_a_child_leads_is_terminated_with_it() {
    let program = Program::start(|| {
        let shutdown = Shutdown::install().unwrap();
        let mut child = shell("cat | (say piped; cat)").process_group(0).spawn().unwrap();
        let _guard = shutdown.register_child(child.id()).unwrap();
        child.wait().unwrap();
    });
    program.expect("piped");
    program.send(SIGINT);
    program.exits_with(0);
}

#[test]
fn a_child_that_is_not_registered_is_left_alone() {
    let program = Program::start(|| {
        let shutdown = Shutdown::install().unwrap();
        let mut other = shell("read _").spawn().unwrap();
        let mut child = shell("exit 3").spawn().unwrap();
        let guard = shutdown.register_child(child.id()).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(3));
        shutdown.trigger();
        drop(guard);
        say("triggered");
        assert!(other.wait().unwrap().success());
    });
    program.expect("triggered");
    program.open_gate();
    program.exits_with(0);
}

#[test]
fn only_a_child_can_be_registered() {
    let program = Program::start(|| {
        let shutdown = Shutdown::install().unwrap();
        let mut reaped = shell("exit").spawn().unwrap();
        reaped.wait().unwrap();
        for pid in [reaped.id(), process::id(), 0, u32::MAX] {
            let error = shutdown.register_child(pid).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidInput);
            assert!(error.to_string().starts_with(&format!("process {pid} is not a child")));
        }
    });
    program.exits_with(0);
}

/// macOS has no real-time signals.
#[cfg(target_os = "linux")]
#[test]
fn a_child_that_a_real_time_signal_has_ended_is_still_a_child() {
    use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

    let program = Program::start(|| {
        let shutdown = Shutdown::install().unwrap();
        let mut child = shell("kill -s RTMIN $$").spawn().unwrap();
        let ended = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pid(Pid::from_child(&child)), ended).unwrap();
        let _guard = shutdown.register_child(child.id()).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGRTMIN()));
    });
    program.exits_with(0);
}
