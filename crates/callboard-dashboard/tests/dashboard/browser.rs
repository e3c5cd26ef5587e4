//! The page, in a real browser. `scripts/test` runs these.

use std::future::pending;

use callboard::pipeline::{Key, Pipeline, Stage};
use callboard::{ExitReason, TaskState};

use crate::support::{MARKUP, Program, until};
use crate::webdriver::{Browser, ENTER, ESCAPE};

#[test]
#[ignore = "needs Chromium"]
fn a_stuck_call_is_found_and_its_subtree_cancelled() {
    let program = Program::start();
    let jam = program.jam();
    let browser = Browser::open(&program.dashboard.url());
    browser.click("Db.hang");
    browser.sees("#detail", "Ancestors");
    browser.click("request");
    browser.sees("#detail h2", "request");

    browser.click("Cancel with subtree…");
    browser.sees("dialog", "It has 1 task below it");
    browser.click("Leave it");
    browser.click("Tasks");
    browser.click("Children of request");
    browser.sees("main tr:nth-child(2) .branch", "Db.hang");
    assert_eq!(jam.request.state(), TaskState::Running);

    browser.click("request");
    browser.click("Cancel with subtree…");
    browser.click("Cancel subtree");
    assert!(program.run(jam.request).unwrap_err().is_cancelled());
    program.run(jam.running.ended());
    assert_eq!(jam.running.state(), TaskState::Cancelled);
    browser.sees("#detail", "cancelled from the dashboard");
    browser.sees("#toast", "Cancelled request");
    until("only the call that was queued is left, and runs", || {
        let rows = browser.text("main tbody");
        rows.contains("report")
            && !["request", "Db.hang", "queued"].iter().any(|it| rows.contains(it))
    });

    browser.click("History");
    browser.sees("main", "(by the dashboard)");

    browser.click("Actors");
    browser.click("Kill orders");
    browser.click("Kill actor");
    assert_eq!(program.run(jam.db.join()), ExitReason::Killed);
    browser.sees("main", "No actor is alive.");
}

#[test]
#[ignore = "needs Chromium"]
fn markup_shows_as_text_in_every_view() {
    let program = Program::start();
    let db = program.db(MARKUP);
    program.run(db.crash(MARKUP.into())).unwrap_err();
    program.spawn(MARKUP, pending());
    let _call = db.hang();
    let stage = Stage::builder(MARKUP).body(async |_| {
        pending::<()>().await;
        Ok(())
    });
    let _entered = program.runtime.enter();
    let _run = Pipeline::new([stage]).unwrap().want(&Key::<()>::new(MARKUP)).start().unwrap();

    let browser = Browser::open(&program.dashboard.url());
    for (view, sign) in [
        ("Overview", "Oldest calls"),
        ("Actors", "Last crash"),
        ("Tasks", "Below"),
        ("History", "Outcome"),
        ("Timeline", "Perfetto"),
        ("Pipelines", "Ranks finished"),
    ] {
        browser.click(view);
        browser.sees("main", sign);
        browser.sees("main", MARKUP);
        assert_eq!(browser.evaluate("document.querySelectorAll('main img, main b').length"), 0);
    }
    assert_eq!(browser.evaluate("document.title"), "Callboard");
    assert_eq!(browser.errors(), [""; 0]);
}

#[test]
#[ignore = "needs Chromium"]
fn the_keyboard_alone_finds_and_cancels_a_task() {
    let program = Program::start();
    let jam = program.jam();
    let browser = Browser::open(&program.dashboard.url());
    browser.sees("#status", "live");
    browser.press("3");
    browser.sees("main", "2 trees");
    browser.press("/report");
    browser.sees("main", "1 found");
    browser.press(&format!("{ESCAPE}j{ENTER}"));
    browser.sees("#detail", "Queued behind");
    // Closing the panel leaves the focus on the row.
    browser.press(&ESCAPE.to_string());
    until("the panel closes", || {
        browser.evaluate("document.querySelector('#detail').hidden") == true
    });
    browser.press(&ENTER.to_string());
    browser.sees("#detail", "Queued behind");
    // Past "Close" and the actor. The dialog then opens on "Leave it".
    browser.press(&format!("\t\t\t{ENTER}"));
    browser.sees("dialog", "alone?");
    browser.press(&format!("\t{ENTER}"));
    assert!(program.run(jam.queued).unwrap_err().is_cancelled());
    browser.sees("main", "No live task matches.");
}
