//! Runs the examples as a user would.
//!
//! `cargo test -p callboard-examples --all-features` builds them first, but not with `--test`.

#![cfg(unix)]

#[cfg(feature = "cluster")]
#[path = "examples/cluster_checksum.rs"]
mod cluster_checksum;
#[cfg(feature = "dashboard")]
#[path = "examples/dashboard.rs"]
mod dashboard;
#[path = "examples/interrupt.rs"]
mod interrupt;
#[path = "examples/learner.rs"]
mod learner;
#[cfg(feature = "profile")]
#[path = "examples/profile.rs"]
mod profile;

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use tempfile::TempDir;

/// The sums of "abc" and of nothing, from FIPS 180's examples.
const ABC: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
const EMPTY: &str = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

fn example(name: &str) -> PathBuf {
    let test = env::current_exe().unwrap();
    let path = test.parent().unwrap().with_file_name("examples").join(name);
    assert!(path.exists(), "{} is not built: run `cargo build --examples`", path.display());
    path
}

/// A directory in which each of the files holds "abc".
fn tree(files: impl IntoIterator<Item = impl AsRef<Path>>) -> TempDir {
    let dir = TempDir::new().unwrap();
    for file in files {
        let path = dir.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, "abc").unwrap();
    }
    dir
}

fn checksum(dir: &TempDir, args: &[&str]) -> Command {
    let mut command = Command::new(example("checksum"));
    command.current_dir(dir).args(args);
    command
}

/// The output for files that hold "abc".
fn lines(files: &[&str]) -> String {
    files.iter().flat_map(|file| [ABC, "  ./", file, "\n"]).collect()
}

struct Run {
    status: i32,
    stdout: Vec<u8>,
    stderr: String,
}

impl Run {
    fn of(command: &mut Command) -> Self {
        Self::watched(command, |_| ())
    }

    /// Calls `watch` every few milliseconds while the command runs.
    fn watched(command: &mut Command, watch: impl FnMut(&Child)) -> Self {
        let [mut stdout, mut stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let status = wait(command.spawn().unwrap(), watch);
        let stderr = String::from_utf8(contents(&mut stderr)).unwrap();
        Self { status, stdout: contents(&mut stdout), stderr }
    }

    #[track_caller]
    fn assert(&self, status: i32, stdout: &str, stderr: &str) {
        assert_eq!((self.status, self.text(), &*self.stderr), (status, stdout, stderr));
    }

    fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }
}

fn status(command: &mut Command, stdout: impl Into<Stdio>, stderr: impl Into<Stdio>) -> i32 {
    wait(command.stdout(stdout).stderr(stderr).spawn().unwrap(), |_| ())
}

/// Waits for the child's end, which must come within a minute and not by a signal.
fn wait(mut child: Child, mut watch: impl FnMut(&Child)) -> i32 {
    let start = Instant::now();
    while child.try_wait().unwrap().is_none() {
        if start.elapsed() > Duration::from_mins(1) {
            child.kill().unwrap();
        }
        watch(&child);
        thread::sleep(Duration::from_millis(5));
    }
    child.wait().unwrap().code().expect("it hung or was killed")
}

fn contents(file: &mut File) -> Vec<u8> {
    let mut bytes = Vec::new();
    file.rewind().unwrap();
    file.read_to_end(&mut bytes).unwrap();
    bytes
}

fn closed_pipe() -> io::PipeWriter {
    io::pipe().unwrap().1
}

#[test]
fn counter_goes_on_after_a_cancel() {
    let run = Run::of(&mut Command::new(example("counter")));
    let lines: Vec<_> = run.text().lines().collect();
    assert_eq!((run.status, lines[0], lines[2]), (0, "total: 2", "total: 5"));
    assert!(lines[1].contains("cancelled"), "{}", lines[1]);
}

#[test]
fn sums_are_sorted_by_the_bytes_of_their_paths() {
    let files = [".hidden", "B", "a.txt", "a/b/c", "a/z", "b"];
    let dir = tree(files);
    fs::create_dir(dir.path().join("empty")).unwrap();
    Run::of(&mut checksum(&dir, &["."])).assert(0, &lines(&files), "");
}

#[test]
fn empty_files_and_files_of_many_reads_are_summed() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("empty"), "").unwrap();
    fs::write(dir.path().join("million"), "a".repeat(1_000_000)).unwrap();
    let million = "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0";
    let expected = format!("{EMPTY}  ./empty\n{million}  ./million\n");
    Run::of(&mut checksum(&dir, &["."])).assert(0, &expected, "");
}

#[test]
fn the_default_directory_is_the_projects_crates() {
    let run = Run::of(&mut checksum(&TempDir::new().unwrap(), &[]));
    assert_eq!(run.status, 0, "{}", run.stderr);
    assert!(run.text().contains("/crates/callboard/Cargo.toml\n"));
}

#[test]
fn names_are_escaped_as_sha256sum_does() {
    let dir = tree([" space ", "*star", "back\\slash", "new\nline/file", "return\r"]);
    let expected = format!(
        "{ABC}  ./ space \n{ABC}  ./*star\n\\{ABC}  ./back\\\\slash\n\
         \\{ABC}  ./new\\nline/file\n\\{ABC}  ./return\\r\n"
    );
    Run::of(&mut checksum(&dir, &["."])).assert(0, &expected, "");
}

/// Other systems may refuse such names, and have no `sha256sum`.
#[cfg(target_os = "linux")]
#[test]
fn sha256sum_accepts_odd_names_and_bytes_that_are_not_utf8() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let dir = tree([&b"-"[..], b"a\\n\nb", b"\xff\xfe/\xe9"].map(OsStr::from_bytes));
    let run = Run::of(&mut checksum(&dir, &["."]));
    assert!(run.stdout.ends_with(b"  ./\xff\xfe/\xe9\n"));

    fs::write(dir.path().join("sums"), run.stdout).unwrap();
    let mut check = Command::new("sha256sum");
    let check = Run::of(check.current_dir(&dir).env("LC_ALL", "C").args(["-c", "sums"]));
    assert_eq!((check.status, &*check.stderr), (0, ""));
    assert_eq!(String::from_utf8_lossy(&check.stdout).matches(": OK\n").count(), 3);
}

#[test]
fn symbolic_links_are_not_followed() {
    let dir = tree(["dir/file"]);
    for (link, target) in [("to-file", "dir/file"), ("to-dir", "dir"), ("up", "."), ("gone", "x")] {
        symlink(target, dir.path().join(link)).unwrap();
    }
    Run::of(&mut checksum(&dir, &["."])).assert(0, &lines(&["dir/file"]), "");
}

#[test]
fn fifos_and_sockets_are_skipped() {
    let dir = tree(["file"]);
    assert!(Command::new("mkfifo").arg(dir.path().join("fifo")).status().unwrap().success());
    let _socket = std::os::unix::net::UnixListener::bind(dir.path().join("socket")).unwrap();
    Run::of(&mut checksum(&dir, &["."])).assert(0, &lines(&["file"]), "");
}

#[test]
fn a_dir_that_is_missing_or_a_file_is_named() {
    let dir = tree(["file"]);
    let missing = "checksum: \"missing\": No such file or directory (os error 2)\n";
    Run::of(&mut checksum(&dir, &["missing"])).assert(1, "", missing);
    let file = "checksum: \"file\": Not a directory (os error 20)\n";
    Run::of(&mut checksum(&dir, &["file"])).assert(1, "", file);
}

#[test]
fn what_is_unreadable_is_named_and_the_rest_is_done() {
    let dir = tree(["data/a", "data/locked/file", "data/secret", "data/z"]);
    let chmod = |path, mode| {
        fs::set_permissions(dir.path().join(path), Permissions::from_mode(mode)).unwrap();
    };
    // Root can read anything, so it runs the example as nobody, from where nobody can reach it.
    // `cp` makes the copy, since another test's fork could inherit our handle and keep it busy.
    let copy = Command::new("cp").arg(example("checksum")).arg(dir.path()).status();
    assert!(copy.unwrap().success());
    let mut command = Command::new(dir.path().join("checksum"));
    if dir.path().metadata().unwrap().uid() == 0 {
        command.uid(65534).gid(65534);
    }
    for path in [".", "checksum", "data", "data/a", "data/z"] {
        chmod(path, 0o755);
    }
    chmod("data/locked", 0);
    chmod("data/secret", 0);
    let run = Run::of(command.current_dir(dir.path().join("data")).arg("."));
    chmod("data/locked", 0o755);

    assert_eq!((run.status, run.text()), (1, &*lines(&["a", "z"])));
    for path in ["./locked", "./secret"] {
        assert!(run.stderr.contains(&format!("{path:?}: Permission denied")), "{}", run.stderr);
    }
}

#[test]
fn a_closed_pipe_is_no_panic() {
    let dir = tree(["file"]);
    let mut stderr = tempfile::tempfile().unwrap();
    assert_eq!(status(&mut checksum(&dir, &["."]), closed_pipe(), stderr.try_clone().unwrap()), 0);
    assert_eq!(contents(&mut stderr), b"");
    assert_eq!(status(&mut checksum(&dir, &["missing"]), closed_pipe(), closed_pipe()), 1);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_a_failure() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    assert_eq!(status(&mut checksum(&tree(["file"]), &["."]), full, Stdio::null()), 1);
}

#[test]
fn a_timeout_interrupts_a_huge_file_and_keeps_what_was_finished() {
    let dir = tree(["a", "deep/er/z"]);
    File::create(dir.path().join("deep/er/huge")).unwrap().set_len(1 << 40).unwrap();
    let run = Run::of(&mut checksum(&dir, &["--timeout", "2", "."]));
    run.assert(1, &lines(&["a", "deep/er/z"]), "checksum: timed out: 1 task was cancelled\n");
}

/// Only Linux tells how much a process has read.
#[cfg(target_os = "linux")]
#[test]
fn ctrl_c_interrupts_a_huge_file_and_keeps_what_was_finished() {
    let dir = tree(["a", "deep/z"]);
    fs::create_dir(dir.path().join("deep/er")).unwrap();
    File::create(dir.path().join("deep/er/huge")).unwrap().set_len(1 << 40).unwrap();
    let bytes_read = |child: &Child| -> Option<u64> {
        let io = fs::read_to_string(format!("/proc/{}/io", child.id())).ok()?;
        io.lines().find_map(|line| line.strip_prefix("rchar: "))?.parse().ok()
    };

    // A shell script's background job, as this test may be, passes SIGINT on as ignored.
    let mut command = Command::new("env");
    command.current_dir(&dir).arg("--default-signal=INT").arg(example("checksum")).arg(".");
    let mut sent = false;
    let run = Run::watched(&mut command, |child| {
        if !sent && bytes_read(child) > Some(32 << 20) {
            let kill = format!("kill -INT {}", child.id());
            sent = Command::new("sh").args(["-c", &kill]).status().unwrap().success();
        }
    });
    let stderr = "received SIGINT, shutting down; a second signal will force the exit\n\
                  checksum: interrupted: 1 task was cancelled\n";
    run.assert(1, &lines(&["a", "deep/z"]), stderr);
}

#[test]
fn a_timeout_counts_queued_calls_too() {
    let dir = TempDir::new().unwrap();
    for name in 0..300 {
        File::create(dir.path().join(name.to_string())).unwrap().set_len(1 << 40).unwrap();
    }
    let run = Run::of(&mut checksum(&dir, &["--timeout=2", "."]));
    run.assert(1, "", "checksum: timed out: 300 tasks were cancelled\n");
}

#[test]
fn a_timeout_that_is_not_reached_is_not_waited_for() {
    let run = Run::of(&mut checksum(&tree(["file"]), &[".", "--timeout", "1e18"]));
    run.assert(0, &lines(&["file"]), "");
}

#[test]
fn open_files_stay_bounded() {
    let dir = tree((0..2_000).map(|file| format!("{}/{file}", file % 500)));
    let limit = 20 + 2 * thread::available_parallelism().unwrap().get();
    let mut shell = Command::new("sh");
    shell.current_dir(&dir).args(["-c", &format!("ulimit -n {limit} && exec \"$0\" .")]);
    let run = Run::of(shell.arg(example("checksum")));
    assert_eq!((run.status, run.text().lines().count(), &*run.stderr), (0, 2_000, ""));
}

#[test]
fn bad_arguments_are_named_with_the_usage() {
    let dir = tree(["file"]);
    for (args, cause) in [
        (&["--timeout"][..], "--timeout"),
        (&["--timeout", "soon"], "soon"),
        (&["--timeout", "-1"], "-1"),
        (&["--timeout", "NaN"], "NaN"),
        (&["--fast"], "--fast"),
        (&[".", "second"], "second"),
    ] {
        let run = Run::of(&mut checksum(&dir, args));
        let (complaint, usage) = run.stderr.split_once('\n').unwrap();
        assert_eq!((run.status, run.text()), (2, ""), "{args:?}");
        assert!(complaint.contains(cause) && usage.starts_with("usage:"), "{}", run.stderr);
    }
}

#[test]
fn help_goes_to_standard_output() {
    let run = Run::of(&mut checksum(&TempDir::new().unwrap(), &["--help"]));
    assert_eq!((run.status, &*run.stderr), (0, ""));
    assert!(run.text().starts_with("usage: checksum"));
}
