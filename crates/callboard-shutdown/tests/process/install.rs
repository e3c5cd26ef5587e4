//! Installing, more than once and with settings.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::sync::Barrier;
use std::time::Duration;
use std::{io, iter, thread};

use callboard_shutdown::{
    ChildGuard, InstallError, RunningGuard, Shutdown, ShutdownBuilder, Signal,
};
use nix::sys::signal::Signal::{SIGHUP, SIGINT, SIGTERM};
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::program::{Program, await_shutdown, hang, runtime, say, say_reason};

const _: () = {
    const fn shareable<T: Send + Sync + 'static>() {}
    shareable::<(Shutdown, ShutdownBuilder, ChildGuard, RunningGuard, InstallError)>();
};

#[test]
fn installs_that_race_share_one_shutdown() {
    let program = Program::start(|| {
        let start = Barrier::new(8);
        let install = || {
            start.wait();
            Shutdown::install().unwrap()
        };
        let all = thread::scope(|scope| {
            [(); 8].map(|()| scope.spawn(install)).map(|thread| thread.join().unwrap())
        });
        let tokens = all.each_ref().map(Shutdown::token);
        await_shutdown(&all[0]);
        assert!(tokens.iter().all(callboard_shutdown::CancellationToken::is_cancelled));
        say_reason(&Shutdown::install().unwrap());
    });
    program.expect("ready");
    program.send(SIGINT);
    let exit = program.exits_with(0);
    assert_eq!(exit.said, ["triggered", "SIGINT 1"]);
    assert_eq!(exit.stderr.lines().count(), 1, "{exit:?}");
}

#[test]
fn dropping_every_handle_undoes_nothing() {
    let program = Program::start(|| {
        let token = Shutdown::install().unwrap().token();
        say("ready");
        runtime().block_on(token.cancelled_owned());
        say("triggered");
        hang();
    });
    program.interrupt_twice();
    program.exits_with(1);
}

#[test]
fn a_second_install_that_disagrees_names_the_setting() {
    let program = Program::start(|| {
        let shutdown = Shutdown::install().unwrap();
        for builder in [
            Shutdown::builder().grace(Duration::from_secs(5)),
            Shutdown::builder().debounce(Duration::ZERO),
            Shutdown::builder().signals([Signal::Terminate]),
        ] {
            say(io::Error::from(builder.install().unwrap_err()));
        }
        assert_eq!(shutdown.time_left(), None);
    });
    let endings = [
        "`grace` set to no limit, not 5s",
        "`debounce` set to 50ms, not 0ns",
        "`signals` set to [SIGINT, SIGTERM, SIGHUP, SIGQUIT], not [SIGTERM]",
    ];
    let messages = endings.map(|ending| format!("shutdown is already installed with {ending}"));
    assert_eq!(program.exits_with(0).said, messages);
}

#[test]
fn a_second_install_agrees_if_it_repeats_settings_or_leaves_them_out() {
    let program = Program::start(|| {
        let grace = Duration::from_secs(5);
        let builder = Shutdown::builder().grace(grace).debounce(Duration::ZERO);
        builder.clone().signals([Signal::Interrupt, Signal::Quit]).install().unwrap();
        builder.signals([Signal::Quit, Signal::Interrupt, Signal::Quit]).install().unwrap();
        assert_eq!(Shutdown::install().unwrap().time_left(), Some(grace));
        let longer = Shutdown::builder().grace(grace * 2).install();
        assert!(matches!(longer, Err(InstallError::Conflict { setting: "grace", .. })));
    });
    program.exits_with(0);
}

#[test]
fn a_program_can_keep_hangup_for_reloading() {
    let program = Program::start(|| {
        let chosen = [Signal::Interrupt, Signal::Terminate];
        let shutdown = Shutdown::builder().signals(chosen).install().unwrap();
        runtime().block_on(async {
            let mut hangup = signal(SignalKind::hangup()).unwrap();
            say("ready");
            hangup.recv().await;
            say("reloaded");
            shutdown.wait().await;
        });
        say_reason(&shutdown);
    });
    program.expect("ready");
    program.send(SIGHUP);
    program.expect("reloaded");
    program.send(SIGTERM);
    assert_eq!(program.exits_with(0).said, ["SIGTERM 1"]);
}

#[test]
fn a_signal_that_was_not_chosen_keeps_its_default_action() {
    let program = Program::start(|| {
        await_shutdown(&Shutdown::builder().signals([]).install().unwrap());
    });
    program.expect("ready");
    program.send(SIGTERM);
    assert_eq!(program.finish().status.signal(), Some(SIGTERM as i32));
}

#[test]
fn an_install_that_the_system_refuses_can_be_tried_again() {
    let program = Program::start(|| {
        let files = use_up_files();
        let error = Shutdown::install().unwrap_err().to_string();
        assert!(error.starts_with("cannot listen for shutdown signals: Too many open"), "{error}");
        drop(files);
        await_shutdown(&Shutdown::install().unwrap());
        hang();
    });
    program.interrupt_twice();
    assert_eq!(program.exits_with(1).stderr.lines().count(), 2);
}

#[cfg(target_os = "linux")]
#[test]
fn an_install_that_the_system_refuses_leaves_no_thread() {
    let program = Program::start(|| {
        let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
        let before = threads();
        let files = use_up_files();
        for _ in 0..3 {
            assert!(matches!(Shutdown::install(), Err(InstallError::Os(_))));
        }
        drop(files);
        // The kernel lists a thread for a moment after it has been joined.
        crate::program::until(|| threads() == before);
        Shutdown::install().unwrap();
        assert_eq!(threads(), before + 4);
    });
    program.exits_with(0);
}

fn use_up_files() -> Vec<File> {
    setrlimit(Resource::Nofile, Rlimit { current: Some(32), maximum: Some(32) }).unwrap();
    iter::from_fn(|| File::open("/dev/null").ok()).collect()
}
