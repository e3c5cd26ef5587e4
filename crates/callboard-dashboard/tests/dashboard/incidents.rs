//! The answers that the page gives about a program in trouble. They share one browser.

use std::future::pending;

use callboard::pipeline::{Key, Pipeline, Stage};
use callboard::{ActorOptions, System, TaskErrorKind, TaskState};

use crate::support::{Hub, Program, until};
use crate::webdriver::Browser;

const FIRST_HOLDUP: &str = "#holdups tbody tr";

#[test]
#[ignore = "needs Chromium"]
fn the_page_names_the_culprit() {
    let browser = Browser::open("about:blank");
    a_late_rank(&browser);
    a_blocking_call_among_long_polls(&browser);
    a_deadlock_and_a_restart_loop(&browser);
    a_shielded_call_that_is_cancelled(&browser);
    assert_eq!(browser.errors(), [""; 0]);
}

fn a_late_rank(browser: &Browser) {
    let program = Program::start();
    let train = Stage::builder("train").ranks(8).body(async |mut cx| {
        if cx.rank() == 5 {
            pending::<()>().await;
        }
        Ok(cx.comm.all_reduce(1_u8, |a, b| a + b).await?)
    });
    let _entered = program.runtime.enter();
    let _run = Pipeline::new([train]).unwrap().want(&Key::<u8>::new("train")).start().unwrap();
    until("all wait for it", || program.get("overview")["holdups"]["items"][0]["holds_up"] == 9);

    browser.visit(&program.dashboard.url());
    browser.sees(FIRST_HOLDUP, "train[5]");
    browser.click("Pipelines");
    browser.sees("main td:last-child", "train[5]");
    assert!(!browser.text("main").contains("among others"));
    browser.click("Unfinished ranks of train");
    browser.sees("main", "8 tasks");
    browser.click("train[0]");
    browser.sees("#detail", "rank 5 to join all_reduce");
    browser.visit("about:blank");
}

fn a_blocking_call_among_long_polls(browser: &Browser) {
    let program = Program::start();
    for number in 0..250 {
        let idle = program.hub(&format!("idle {number}"));
        if number < 6 {
            program.request(move || idle.poll());
        } else {
            idle.poll();
        }
    }
    let orders = program.hub("orders");
    orders.block();
    for orders in vec![orders; 30] {
        program.request(move || orders.poll());
    }
    let _entered = program.runtime.enter();
    let pool = ActorOptions::new().name("crew").spawn_pool(2, || async { Ok::<_, String>(Hub) });
    let _calls = [(); 3].map(|()| pool.as_ref().unwrap().block());
    until("the pool is full", || program.get("actors?search=crew")["items"][0]["running"] == 2);

    browser.visit(&program.dashboard.url());
    browser.sees(FIRST_HOLDUP, "orders");
    browser.sees(FIRST_HOLDUP, "60 tasks");
    browser.sees("main footer", "and 3 more");
    browser.click("Show more");
    browser.sees("#holdups tr:nth-child(8)", "and 1 alike");

    browser.visit(&format!("{}#actors?sort=queue", program.dashboard.url()));
    for (row, name, slots) in [
        (1, "orders", "full: 1 running"),
        (2, "pool of 2", "full: 2 running"),
        (3, "member of crew", "full: 1 running"),
        (4, "member of crew", "full: 1 running"),
        (5, "idle 0", "1 of 1,000"),
    ] {
        browser.sees(&format!("tbody tr:nth-child({row})"), name);
        browser.sees(&format!("tbody tr:nth-child({row})"), slots);
    }

    browser.click("Timeline");
    browser.sees("main footer", "Only 50 of 254 tracks fit");
    browser.sees("main", "32 more not shown");
    browser.sees("main", "orders");
    browser.visit("about:blank");
}

fn a_deadlock_and_a_restart_loop(browser: &Browser) {
    let program = Program::start();
    program.run(async { System::current().set_deadlock_after(None) });
    let ledger = program.db("ledger");
    let _stuck = ledger.call_myself();
    for name in ["rare"].into_iter().chain(["looping"; 8]) {
        let db = program.db(name);
        program.run(db.crash("out of ink".into())).unwrap_err();
        db.kill();
        program.run(db.join());
    }
    until("it stands", || program.get("overview")["deadlocks"]["total"] == 1);
    let victim = ledger.hang();

    browser.visit(&program.dashboard.url());
    browser.sees(FIRST_HOLDUP, "A deadlock");
    let shows = |selector, text: &str| {
        let words = || browser.text(selector).split_whitespace().collect::<Vec<_>>().join(" ");
        until(&format!("{selector} shows {text:?}"), || words().contains(text));
    };
    shows("#deadlocks", "on ledger → back to the first");
    shows("main", "out of ink 8");
    shows("main", "rare Db.crash");
    browser.click("Db.call_myself");
    browser.sees("#detail", "It is in a deadlock");
    assert!(!browser.text("#detail").contains("held up by"));
    browser.visit(&format!("{}#overview?task={}", program.dashboard.url(), victim.id()));
    browser.sees("#culprit", "A deadlock");
    browser.visit("about:blank");
}

fn a_shielded_call_that_is_cancelled(browser: &Browser) {
    let program = Program::start();
    let call = program.hub("journal").flush();
    until("it runs", || call.state() == TaskState::Running);
    browser.visit(&format!("{}#tasks?task={}", program.dashboard.url(), call.id()));
    browser.click("Cancel alone…");
    browser.sees("dialog", "It is a shielded call");
    browser.click("Cancel task");
    browser.sees("#toast", "runs on. It is a shielded call");
    browser.sees("#detail", "Killing its actor would end it");
    browser.click("Kill its actor…");
    browser.click("Kill actor");
    assert_eq!(program.run(call).unwrap_err().kind(), TaskErrorKind::ActorDied);
    browser.visit("about:blank");
}
