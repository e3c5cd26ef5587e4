//! Getting about in the page while the program changes under it. These share one browser.

use std::future::pending;
use std::net::TcpListener;

use axum::Router;
use callboard::dashboard::DashboardOptions;
use callboard::{System, TaskOptions, cancel};
use tokio::runtime::Runtime;

use crate::support::{Program, block, runtime, until};
use crate::webdriver::{Browser, ENTER};

#[test]
#[ignore = "needs Chromium"]
fn the_page_keeps_its_place_and_says_when_it_is_out_of_date() {
    let browser = Browser::open("about:blank");
    a_history_that_turns_over(&browser);
    rows_under_the_pointer(&browser);
    a_link_into_a_wide_tree_with_long_names(&browser);
    a_mounted_program_that_stops_and_restarts(&browser);
}

fn a_history_that_turns_over(browser: &Browser) {
    let program = Program::start();
    program.run(async { System::current().set_history(120) });
    let end = |batch: &str| {
        for number in 0..120 {
            program.run(program.spawn(&format!("{batch} {number}"), async {})).unwrap();
        }
    };
    end("early");
    browser.visit(&format!("{}#history", program.dashboard.url()));
    browser.sees("tbody tr", "early 119");
    browser.press("p");
    browser.sees("#status", "paused");
    end("late");
    browser.click("Next");
    browser.sees("tbody tr", "early 69");
    browser.click("early 69");
    browser.sees("#detail", "Ran for");
    browser.click("First");
    browser.click("Resume");
    browser.sees("tbody tr", "late 119");
}

fn rows_under_the_pointer(browser: &Browser) {
    let program = Program::start();
    let [first, _second] = ["first", "second"].map(|name| program.spawn(name, pending()));
    browser.visit(&format!("{}#tasks", program.dashboard.url()));
    browser.sees("tbody tr:nth-child(2)", "second");
    browser.point_at("tbody tr:nth-child(2) a");
    cancel(&first, true);
    program.run(first).unwrap_err();
    browser.hurry();
    browser.sees("#status", "held under the pointer");
    browser.sees("tr[data-gone]", "first");
    assert!(browser.text("tbody tr:hover").contains("second"));
    browser.point_at("h1");
    browser.hurry();
    browser.sees("tbody tr", "second");
}

fn a_link_into_a_wide_tree_with_long_names(browser: &Browser) {
    let program = Program::start();
    let long = "W".repeat(200);
    let db = program.db(&long);
    for _ in 0..60 {
        program.spawn("other", pending());
    }
    program.spawn("root", async move {
        let callee = db.with(TaskOptions::new().name(long));
        futures::future::join_all((0..45).map(|_| callee.hang())).await;
    });
    let last_call = || program.get("tasks?state=queued&offset=43")["items"][0]["id"].take();
    until("all are queued", || last_call().is_string());
    let (url, id) = (program.dashboard.url(), last_call());

    browser.visit(&format!("{url}#tasks?task={}", id.as_str().unwrap()));
    browser.sees("tr.chosen", "the slot of");
    let is_in_view = "((cell) => cell.bottom <= innerHeight \
        && cell.right <= document.querySelector('#detail').getBoundingClientRect().left) \
        (document.querySelector('tr.chosen td:last-child').getBoundingClientRect())";
    assert_eq!(browser.evaluate(is_in_view), true);
    browser.click("Close");
    browser.reload();
    browser.sees("main", "41–45 of 45");

    browser.visit(&format!("{url}#tasks?offset=5000"));
    browser.sees("main footer", "51–61 of 61");
    browser.visit(&format!("{url}#cluster"));
    browser.sees("main", "This dashboard shows no cluster");
    assert_eq!(browser.evaluate("document.querySelector('#banner').hidden"), true);
}

/// One run of a program that has a task of this `name`. The test keeps the port between runs.
fn serve(port: &TcpListener, options: DashboardOptions, name: &str) -> (Runtime, String) {
    let (runtime, port) = (runtime(), port.try_clone().unwrap());
    let token = runtime.block_on(async {
        let dashboard = options.read_only(true).mount().unwrap();
        let app = Router::<()>::new().nest("/ops/board", dashboard.router());
        let listener = tokio::net::TcpListener::from_std(port).unwrap();
        tokio::spawn(axum::serve(listener, app).into_future());
        TaskOptions::new().name(name).spawn(pending::<()>());
        dashboard.token().to_owned()
    });
    (runtime, token)
}

fn a_mounted_program_that_stops_and_restarts(browser: &Browser) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap();
    port.set_nonblocking(true).unwrap();
    let (first, token) = serve(&port, DashboardOptions::new(), "first run");
    browser.visit(&format!("http://{}/ops/board?token=wrong#tasks", port.local_addr().unwrap()));
    let enter = |text: &str| {
        browser.evaluate("document.querySelector('#banner input').focus()");
        browser.press(&format!("{text}{ENTER}"));
    };
    browser.sees("#banner", "the token is missing or wrong");
    enter(&token);
    browser.sees("#status", "read-only");
    browser.click("first run");
    browser.sees("#detail", "Deadline");
    assert!(!browser.text("#detail").contains("Cancel"));

    // To the page, this is as `SIGSTOP`: the system takes its requests, and nobody answers.
    let gates = block(&first);
    browser.hurry();
    browser.sees("#status", "stale");
    browser.sees("#banner", "This is what it showed");
    drop(gates);
    browser.sees("#status", "live");

    drop(first);
    let (second, token) = serve(&port, DashboardOptions::new(), "second run");
    browser.hurry();
    browser.sees("#banner", "The program has restarted, and has a new token.");
    enter(&format!("http://localhost/?token={token}"));
    browser.sees("main", "second run");
    assert_eq!(browser.evaluate("location.hash"), "#tasks");
    browser.click("Dismiss");

    drop(second);
    let third = serve(&port, DashboardOptions::new().token(token), "third run");
    browser.hurry();
    browser.sees("main", "third run");
    browser.sees("#toast", "The program has restarted.");

    drop((third, port));
    browser.hurry();
    browser.sees("#status", "disconnected");
    browser.sees("#banner", "The program does not answer.");
}
