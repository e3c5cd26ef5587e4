//! Cancelling, stopping and killing.

use std::future::pending;
use std::io::Read;

use callboard::{ExitReason, TaskErrorKind, TaskState};
use serde_json::json;

use crate::http;
use crate::support::{Program, until};

#[test]
fn a_recursive_cancel_ends_the_subtree_with_the_reason() {
    let program = Program::start();
    let jam = program.jam();
    let id = jam.request.id();
    assert_eq!(program.post(&format!("tasks/{id}/cancel?recursive=true&reason=too+slow")), 204);
    assert_eq!(program.run(jam.request).unwrap_err().reason(), Some("too slow"));
    program.run(jam.running.ended());
    assert_eq!(jam.running.state(), TaskState::Cancelled);
    until("the history has the reason", || {
        program.ask("GET", &format!("tasks/{id}")).json()["ended"]["reason"] == "too slow"
    });
    let below = program.get(&format!("tasks/{}", jam.running.id()));
    assert_eq!(below["ended"]["cancelled_by"], "the dashboard");
}

#[test]
fn a_plain_cancel_leaves_the_children_for_a_later_recursive_one() {
    let program = Program::start();
    let jam = program.jam();
    let route = format!("tasks/{}/cancel?recursive=", jam.request.id());
    assert_eq!(program.post(&format!("{route}false")), 204);
    let _kept = jam.request.task_ref();
    let error = program.run(jam.request).unwrap_err();
    assert_eq!(error.reason(), Some("cancelled from the dashboard"));
    assert_eq!(jam.running.state(), TaskState::Running);

    assert_eq!(program.post(&format!("{route}true")), 204);
    program.run(jam.running.ended());
}

#[test]
fn a_cancel_that_waits_gives_the_outcome_and_force_is_only_for_plain_tasks() {
    let program = Program::start();
    let task = program.spawn("stubborn", callboard::context::shield(async || pending().await));
    let detail = || program.get(&format!("tasks/{}", task.id()))["live"].take();
    until("it is in its shield", || detail()["protection"] == "section");
    let route = format!("tasks/{}/cancel?recursive=true", task.id());
    assert_eq!(program.post(&route), 204);
    assert_eq!([&detail()["cancelled"], &detail()["state"]], [&json!(true), &json!("cancelling")]);
    assert_eq!(program.post(&format!("{route}&force=true")), 204);
    assert!(program.run(task).unwrap_err().is_cancelled());

    let jam = program.jam();
    let route = format!("tasks/{}/cancel?recursive=true", jam.queued.id());
    let refusal = program.ask("POST", &format!("{route}&force=true"));
    assert!(refusal.status == 400 && refusal.body.contains("kill the actor"), "{refusal:?}");
    assert_eq!(program.post(&format!("{route}&run=an-earlier-one")), 409);
    assert_eq!(jam.queued.state(), TaskState::Queued);
    let outcome = program.ask("POST", &format!("{route}&wait=true")).json();
    assert_eq!([&outcome["state"], &outcome["error"]], ["cancelled"; 2]);
    assert_eq!(outcome["complete"], true);
}

#[test]
fn stop_lets_accepted_calls_run_and_kill_fails_them() {
    let program = Program::start();
    let jam = program.jam();
    let id = jam.db.id();
    assert_eq!(program.post(&format!("actors/{id}/stop")), 204);
    assert_eq!(program.get("actors")["items"][0]["state"], "stopping");
    assert_eq!(jam.queued.state(), TaskState::Queued);

    assert_eq!(program.post(&format!("actors/{id}/kill")), 204);
    assert_eq!(program.run(jam.queued).unwrap_err().kind(), TaskErrorKind::ActorDied);
    assert_eq!(program.run(jam.db.join()), ExitReason::Killed);
}

#[test]
fn what_does_not_exist_is_not_found() {
    let program = Program::start();
    assert_eq!(program.post("tasks/1/cancel?recursive=true"), 404);
    assert_eq!(program.post("actors/1/kill"), 404);
    assert_eq!(program.ask("GET", "tasks/1").status, 404);
}

#[test]
fn stopping_the_dashboard_closes_its_connections_and_spares_the_program() {
    let program = Program::start();
    let task = program.spawn("idle", pending());
    let mut open = http::connect(program.address());
    // Connections are accepted in order, so by now the first one has been.
    program.get("status");
    program.dashboard.stop();
    assert_eq!(open.read(&mut [0]).unwrap(), 0);
    assert!(matches!(task.state(), TaskState::Queued | TaskState::Running));
}
