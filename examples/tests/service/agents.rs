//! The `agents` example, on the embedded store.

use std::io::{BufRead, BufReader};

use crate::{Client, Process, answer, ok, wait_for};

const TURN: &str = "POST /chats/ada";
const ONE_TURN: &str = "user: add 2 40\nagent: The tool says: 42\n";

fn start(folder: &tempfile::TempDir) -> (Process, Client) {
    let file = folder.path().join("agents.db");
    Process::serve_example("agents", &["--port", "0", "--file", file.to_str().unwrap()])
}

#[test]
fn a_turn_is_streamed_and_one_that_fails_or_loses_its_client_leaves_no_trace() {
    let folder = tempfile::tempdir().unwrap();
    let (mut process, client) = start(&folder);
    let once = "Idempotency-Key: 1\r\n";
    let (_, events) = answer(client.send_with(TURN, once, "add 2 40"));
    assert!(events.contains("data: 42\n") && events.contains("event: done"), "{events}");
    assert!(answer(client.send_with(TURN, once, "add 2 40")).1.contains("event: done"));
    assert!(answer(client.send_with(TURN, "", "add two")).1.contains("is no whole number"));

    let mut endless = BufReader::new(client.send_with(TURN, "", "wait 9999")).lines();
    assert!(endless.any(|line| line.unwrap().contains("(using wait)")));
    assert_eq!(client.ask("GET /chats/ada"), ok(ONE_TURN));
    drop(endless);
    assert!(answer(client.send_with(TURN, "", "hello")).1.contains("data: 3\n"));
    process.terminate();
    assert_eq!(process.exit_code(), Some(0));
}

#[test]
fn a_reminder_comes_after_a_kill() {
    let folder = tempfile::tempdir().unwrap();
    let (process, client) = start(&folder);
    assert_eq!(answer(client.send_with("POST /chats/ada/reminders?seconds=1", "", "tea")).0, 202);
    drop(process);
    let (_process, client) = start(&folder);
    let all = ok("agent: I will remind you in 1 s.\nreminder: tea\n");
    wait_for("the reminder", || (client.ask("GET /chats/ada") == all).then_some(()));
}
