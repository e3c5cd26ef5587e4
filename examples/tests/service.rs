//! Runs the `service` and `agents` examples as processes, and talks to them over a socket.
//!
//! `cargo test -p callboard-examples --all-features` builds them first. A lock on the database serves
//! as a gate.

#![cfg(unix)]

#[path = "service/agents.rs"]
mod agents;

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, thread};

use rusqlite::Connection;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_mins(1);

/// Arguments for a free port, and a deadline that no test reaches.
const UNHURRIED: &[&str] = &["primes.db", "0", "3600"];

/// A request that would take hours.
const ENDLESS: &str = "POST /primes/4294967295";

struct Process {
    child: Child,
    dir: TempDir,
}

impl Process {
    fn spawn(args: &[&str]) -> Self {
        Self::spawn_example("service", args)
    }

    fn spawn_example(name: &str, args: &[&str]) -> Self {
        let program = env::current_exe().unwrap().parent().unwrap().with_file_name("examples");
        let dir = TempDir::new().unwrap();
        let output = File::create(dir.path().join("output")).unwrap();
        let mut command = Command::new(program.join(name));
        command.current_dir(&dir).args(args).stdout(output.try_clone().unwrap()).stderr(output);
        Self { child: command.spawn().expect("the example has been built"), dir }
    }

    fn serve(args: &[&str]) -> (Self, Client) {
        Self::serve_example("service", args)
    }

    fn serve_example(name: &str, args: &[&str]) -> (Self, Client) {
        let process = Self::spawn_example(name, args);
        let address = wait_for("the service to listen", || {
            process.output().strip_prefix("listening on ")?.split_once('\n')?.0.parse().ok()
        });
        (process, Client(address))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn output(&self) -> String {
        fs::read_to_string(self.path("output")).unwrap()
    }

    /// Holds up every write until the connection is dropped.
    fn lock_database(&self) -> Connection {
        let connection = Connection::open(self.path("primes.db")).unwrap();
        connection.execute_batch("BEGIN IMMEDIATE").unwrap();
        connection
    }

    fn terminate(&self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
    }

    fn exit_code(&mut self) -> Option<i32> {
        wait_for("the service to exit", || self.child.try_wait().unwrap()).code()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

struct Client(SocketAddr);

impl Client {
    fn send(&self, request: &str) -> TcpStream {
        self.send_with(request, "", "")
    }

    fn send_with(&self, request: &str, headers: &str, body: &str) -> TcpStream {
        let mut socket = TcpStream::connect(self.0).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let text = format!(
            "{request} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{headers}Content-Length: {}\r\n\r\n{body}",
            body.len()
        );
        socket.write_all(text.as_bytes()).unwrap();
        socket
    }

    fn ask(&self, request: &str) -> (u16, String) {
        answer(self.send(request))
    }

    /// Waits until exactly `count` live tasks have `name` in theirs.
    fn wait_for_tasks(&self, name: &str, count: usize) {
        wait_for(&format!("{count} tasks named {name:?}"), || {
            let (_, tasks) = self.ask("GET /tasks");
            (tasks.lines().filter(|task| task.contains(name)).count() == count).then_some(())
        });
    }
}

/// The status and the body.
fn answer(mut socket: TcpStream) -> (u16, String) {
    let mut text = String::new();
    socket.read_to_string(&mut text).unwrap();
    let (head, body) = text.split_once("\r\n\r\n").expect("an answer");
    (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
}

fn ok(body: &str) -> (u16, String) {
    (200, body.to_owned())
}

fn wait_for<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn counts_are_right_and_are_saved() {
    let (_process, client) = Process::serve(UNHURRIED);
    for (below, count) in [(0, "0\n"), (3, "1\n"), (97, "24\n"), (100_000, "9592\n")] {
        assert_eq!(client.ask(&format!("POST /primes/{below}")), ok(count));
    }
    assert_eq!(client.ask("POST /primes/many").0, 400);
    assert_eq!(client.ask("GET /primes"), ok("0 0\n3 1\n97 24\n100000 9592\n"));
}

#[test]
fn a_client_that_disconnects_cancels_its_running_and_queued_calls() {
    let (_process, client) = Process::serve(UNHURRIED);
    let socket = client.send(ENDLESS);
    client.wait_for_tasks("Worker.count_primes", 8);
    drop(socket);
    client.wait_for_tasks("", 0);
    assert_eq!(client.ask("POST /primes/10"), ok("4\n"));
    assert_eq!(client.ask("GET /primes"), ok("10 4\n"));
}

#[test]
fn a_request_that_passes_its_deadline_is_answered_and_leaves_no_work_behind() {
    let (_process, client) = Process::serve(&["primes.db", "0", "1"]);
    assert_eq!(client.ask(ENDLESS).0, 504);
    client.wait_for_tasks("", 0);
}

#[test]
fn a_crash_loses_neither_an_acknowledged_write_nor_a_queued_one() {
    let (process, client) = Process::serve(UNHURRIED);
    assert_eq!(client.ask("POST /primes/10"), ok("4\n"));

    let lock = process.lock_database();
    let crash = client.send("POST /crash");
    client.wait_for_tasks("Database.crash", 1);
    let queued = client.send("POST /primes/100");
    client.wait_for_tasks("Database.save", 1);
    drop(lock);

    let (status, body) = answer(crash);
    assert!(status == 500 && body.contains("a crash was requested"), "{status} {body}");
    assert_eq!(answer(queued), ok("25\n"));
    assert_eq!(client.ask("GET /primes"), ok("10 4\n100 25\n"));
}

#[test]
fn a_database_that_keeps_crashing_ends_the_service() {
    let (mut process, client) = Process::serve(UNHURRIED);
    for _ in 0..6 {
        assert_eq!(client.ask("POST /crash").0, 500);
    }
    assert_eq!(process.exit_code(), Some(1));
    let output = process.output();
    assert!(output.lines().last().unwrap().contains("gave up"), "{output}");
}

#[test]
fn after_sigterm_accepted_requests_are_answered_and_new_ones_are_refused() {
    let (mut process, client) = Process::serve(UNHURRIED);
    let lock = process.lock_database();
    let accepted = [client.send("POST /primes/10"), client.send("POST /primes/100")];
    client.wait_for_tasks("Database.save", 2);

    process.terminate();
    wait_for("the port to close", || TcpStream::connect(client.0).err());
    drop(lock);
    assert_eq!(accepted.map(answer), [ok("4\n"), ok("25\n")]);
    assert_eq!(process.exit_code(), Some(0));

    let database = Connection::open(process.path("primes.db")).unwrap();
    assert_eq!(database.query_row("SELECT sum(count) FROM primes", [], |row| row.get(0)), Ok(29));
}

#[test]
fn after_sigterm_the_database_is_closed() {
    let (mut process, client) = Process::serve(UNHURRIED);
    assert_eq!(client.ask("POST /primes/10"), ok("4\n"));
    // SQLite removes its log when the last connection is closed, and not when a process just exits.
    let log = process.path("primes.db-wal");
    assert!(log.exists());
    process.terminate();
    assert_eq!(process.exit_code(), Some(0));
    assert!(!log.exists());
    assert!(process.output().contains("closing the database: shut down"), "{}", process.output());
}

#[test]
fn a_bad_argument_or_database_is_named() {
    for (args, cause) in [
        (&[][..], "FILE is missing"),
        (&["primes.db", "http"], "\"http\""),
        (&["primes.db", "0", "1", "extra"], "\"extra\""),
        (&["missing/primes.db", "0"], "missing/primes.db"),
    ] {
        let mut process = Process::spawn(args);
        assert_eq!(process.exit_code(), Some(1));
        let output = process.output();
        assert!(output.rsplit_once("service: ").unwrap().1.contains(cause), "{output}");
    }
}
