//! The `cluster_checksum` example.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::{Run, checksum, contents, example, tree, wait};

#[test]
fn without_a_server_it_says_what_to_install() {
    let run = Run::of(Command::new(example("cluster_checksum")).env("PATH", "/nonexistent"));
    assert_eq!((run.status, run.text()), (1, ""));
    assert!(run.stderr.contains("apt install nats-server"), "{}", run.stderr);
}

/// Only Linux tells how much a process has read.
#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs nats-server: run scripts/test"]
fn killing_a_worker_half_way_changes_nothing() {
    use std::os::unix::ffi::OsStrExt;

    let dir = tree([&b"a/b"[..], b"new\nline", b"\xff"].map(std::ffi::OsStr::from_bytes));
    for index in 0..16 {
        fs::write(dir.path().join(index.to_string()), vec![index; 1 << 20]).unwrap();
    }
    let mut stdout = tempfile::tempfile().unwrap();
    let mut command = Command::new(example("cluster_checksum"));
    command.current_dir(&dir).arg(".").stdout(stdout.try_clone().unwrap()).stderr(Stdio::piped());
    let temporary = tempfile::tempdir().unwrap();
    let mut child = command.env("TMPDIR", temporary.path()).spawn().unwrap();
    let mut stderr = BufReader::new(child.stderr.take().unwrap()).lines();
    let greeting = stderr.next().unwrap().unwrap();
    let worker = greeting.rsplit_once("process ").expect(&greeting).1;

    // Its settings file is below `TMPDIR`, which is this run's own.
    let has_server = || {
        let lines = fs::read_dir("/proc").unwrap().map(|it| it.unwrap().path().join("cmdline"));
        let mut lines = lines.filter_map(|path| fs::read_to_string(path).ok());
        lines.any(|line| line.contains(temporary.path().to_str().unwrap()))
    };
    assert!(has_server());

    let mut killed = false;
    let status = wait(child, |_| {
        let io = fs::read_to_string(format!("/proc/{worker}/io")).unwrap_or_default();
        let read = io.lines().find_map(|line| line.strip_prefix("rchar: ")?.parse::<u64>().ok());
        if !killed && read > Some(1 << 20) {
            let kill = format!("kill -KILL {worker}");
            killed = Command::new("sh").args(["-c", &kill]).status().unwrap().success();
        }
    });
    // It ends only when no process is left that could write to it.
    let rest: Vec<_> = stderr.map(Result::unwrap).collect();
    assert_eq!((status, killed), (0, true), "{rest:?}");
    assert!(!has_server());
    assert!(contents(&mut stdout) == Run::of(&mut checksum(&dir, &["."])).stdout);
}
