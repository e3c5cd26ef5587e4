//! What the routes say about a program.

use std::future::pending;
use std::time::Duration;

use callboard::pipeline::{Key, Pipeline, Stage};
use callboard::{System, TaskOptions};
use serde_json::json;

use crate::support::{MARKUP, Program, column, until};

#[test]
fn the_overview_points_at_the_stuck_call() {
    let program = Program::start();
    let jam = program.jam();
    let overview = program.get("overview");
    assert_eq!(overview["states"], json!({ "running": 2, "queued": 1 }));
    assert_eq!((&overview["tasks"], &overview["actors"]), (&json!(3), &json!(1)));
    assert_eq!(column(&overview["oldest_calls"], "id"), [jam.running.id().to_string()]);
    assert_eq!(overview["oldest_calls"]["items"][0]["holds_up"], 2);
    assert_eq!(overview["oldest_tasks"]["total"], 0);
    let queued = &program.get("tasks?state=queued")["items"][0];
    assert_eq!((&queued["blocker"]["name"], &queued["blockers"]), (&json!("Db.hang"), &json!(1)));
}

#[test]
fn the_tree_is_read_level_by_level_or_searched() {
    let program = Program::start();
    let jam = program.jam();
    let names = |query: &str| column(&program.get(&format!("tasks?{query}")), "name");
    assert_eq!(names(""), ["request", "report"]);
    assert_eq!(names("offset=1"), ["report"]);
    assert_eq!(names(&format!("offset={}", usize::MAX)), [""; 0]);
    assert_eq!(names(&format!("parent={}", jam.request.id())), ["Db.hang"]);
    assert_eq!(names("search=+dB.HANG+"), ["Db.hang"]);
    assert_eq!(names("search=orders"), ["Db.hang", "report"]);
    assert_eq!(names(&format!("search=%23{}", jam.queued.id())), ["report"]);
    assert_eq!(names("state=queued"), ["report"]);
    assert_eq!(names(&format!("actor={}&state=running", jam.db.id())), ["Db.hang"]);
}

#[test]
fn a_task_shows_its_ancestors_waits_and_deadline() {
    let program = Program::start();
    let jam = program.jam();
    let running = &program.get(&format!("tasks/{}", jam.running.id()))["live"];
    assert_eq!(column(&running["ancestors"], "name"), ["request"]);
    assert_eq!((&running["deadline_in"], &running["held_up_by"]), (&json!(null), &json!(null)));

    let (db, limited) = (jam.db.clone(), TaskOptions::new().timeout(Duration::from_hours(1)));
    let late = program.run(async { Some(limited.spawn(async move { db.hang().await })) }).unwrap();
    let detail = || program.get(&format!("tasks/{}", late.id()))["live"].take();
    until("it awaits its call", || detail()["wait"] == "tasks");
    let late = detail();
    assert_eq!(column(&late["waits_on"], "wait"), ["slot"]);
    assert_eq!(late["held_up_by"]["id"], jam.running.id().to_string());
    assert!((3000.0..=3600.0).contains(&late["deadline_in"].as_f64().unwrap()));
}

#[test]
fn actors_show_their_load_and_last_crash() {
    let program = Program::start();
    let flaky = program.db("flaky");
    let _jam = program.jam();
    program.run(flaky.crash("out of ink".into())).unwrap_err();
    until("it has restarted", || program.get("actors")["items"][0]["restarts"] == 1);

    let by_queue = program.get("actors?sort=queue");
    assert_eq!(column(&by_queue, "name"), ["orders", "flaky"]);
    let load = ["pending_calls", "running", "limit"].map(|field| &by_queue["items"][0][field]);
    assert_eq!(load, [1, 1, 1]);
    let crash = &by_queue["items"][1]["last_crash"];
    assert!(crash["message"].as_str().unwrap().ends_with("out of ink"), "{crash}");
    assert_eq!(column(&program.get("actors?search=FLA"), "name"), ["flaky"]);
}

#[test]
fn a_failure_keeps_its_text_in_every_route() {
    let program = Program::start();
    let db = program.db(MARKUP);
    let call = db.crash(MARKUP.into());
    let id = call.id();
    program.run(call).unwrap_err();
    until("it is in the history", || program.get("history?state=failed")["total"] == 1);
    let detail = program.get(&format!("tasks/{id}"));
    for row in [
        &detail["ended"],
        &program.get("overview")["failures"]["items"][0],
        &program.get("history?search=crash")["items"][0],
        &program.get("timeline?seconds=600")["ended"][0],
    ] {
        assert_eq!([&row["actor"]["name"], &row["reason"]], [MARKUP; 2]);
        assert_eq!(row["error"], "panicked");
    }
    assert_eq!(program.get("history?state=finished")["total"], 0);
    assert!(program.get("trace").to_string().contains("Db.crash"));
}

#[test]
fn a_deadlock_shows_its_circle() {
    let program = Program::start();
    program.run(async { System::current().set_deadlock_after(Some(Duration::from_millis(10))) });
    let db = program.db("db");
    program.run(db.call_myself()).unwrap();
    until("it is reported", || program.get("overview")["deadlocks"]["total"] == 1);
    let circle = &program.get("overview")["deadlocks"]["items"][0]["circle"];
    assert_eq!(column(circle, "name"), ["Db.hang", "Db.call_myself"]);
    assert_eq!(circle["items"][0]["actor"]["name"], "db");
}

#[test]
fn a_circle_that_nothing_breaks_is_shown_until_it_is_cancelled() {
    let program = Program::start();
    program.run(async { System::current().set_deadlock_after(None) });
    let call = program.db("db").call_myself();
    until("it is reported", || program.get("overview")["deadlocks"]["total"] == 1);
    let deadlock = &program.get("overview")["deadlocks"]["items"][0];
    assert!(deadlock["ago"].is_null());
    let mut names = column(&deadlock["circle"], "name");
    names.sort();
    assert_eq!(names, ["Db.call_myself", "Db.hang"]);
    let live = &program.get(&format!("tasks/{}", call.id()))["live"];
    assert_eq!([&live["in_circle"], &live["held_up_by"]], [&json!(true), &json!(null)]);

    assert_eq!(program.post(&format!("tasks/{}/cancel?recursive=true", call.id())), 204);
    program.run(call).unwrap_err();
    assert_eq!(program.get("overview")["deadlocks"]["total"], 0);
}

#[test]
fn ended_tasks_reach_the_charts() {
    let program = Program::start();
    program.run(program.spawn("brief", async {})).unwrap();
    until("a sample has a rate and a latency", || {
        let samples = program.get("overview")["samples"].take();
        let counts = |it: &serde_json::Value| it["rate"].as_f64() > Some(0.0) && it["p99"].is_f64();
        samples.as_array().unwrap().iter().any(counts)
    });
}

#[test]
fn a_pipeline_shows_each_stage_s_progress() {
    const READ: Key<()> = Key::new("read");
    const WRITE: Key<()> = Key::new("write");
    let program = Program::start();
    let read = Stage::builder("read").ranks(3).body(async |cx| {
        if cx.rank() == 0 {
            pending::<()>().await;
        }
        Ok(())
    });
    let write = Stage::builder("write").input(&READ).body(async |_| Ok(()));
    let _entered = program.runtime.enter();
    let _run = Pipeline::new([read, write]).unwrap().want(&WRITE).start().unwrap();
    // Null until the run's task has started, and is listed.
    let stages = || program.get("pipelines")["items"][0]["stages"].clone();
    until("two ranks have finished", || stages()["items"][0]["ranks_finished"] == 2);
    assert_eq!(column(&stages(), "state"), ["running", "waiting"]);
}

#[test]
fn a_failure_is_shown_among_more_stages_than_fit() {
    const ALL: Key<()> = Key::new("all");
    let program = Program::start();
    let stages = (0..150).map(|index| {
        Stage::builder(index.to_string()).output(&ALL).body(async move |_| match index {
            120 => Err("broken".into()),
            _ => pending::<Result<(), _>>().await,
        })
    });
    let _entered = program.runtime.enter();
    let _run = Pipeline::new(stages).unwrap().want(&ALL).start().unwrap();
    let first = || program.get("pipelines")["items"][0]["stages"]["items"][0].clone();
    until("the failed stage is first", || first()["state"] == "failed");
    assert_eq!(first()["name"], "120");
}
