//! What the dashboard says about stored actors.

use std::time::Duration;

use callboard::context::outbox;
use callboard::store::Store;
use serde_json::json;

use crate::support::{MARKUP, Program, column, until};
use crate::webdriver::Browser;

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
struct Inbox(usize);

#[callboard::actor(stored)]
impl Inbox {
    fn write(&mut self) {
        self.0 += 1;
        outbox::<Self>("ada").refuse();
        outbox::<Self>("ada").after(Duration::from_hours(1)).refuse();
    }

    fn refuse(&mut self) -> Result<(), usize> {
        Err(self.0)
    }
}

fn written(program: &Program) -> Store {
    program.run(async {
        let store = Store::in_memory().await;
        store.actors::<Inbox>().unwrap().get(MARKUP).write().await.unwrap();
        store
    })
}

#[test]
fn a_store_shows_its_live_keys_its_commits_and_its_backlog_until_it_closes() {
    let program = Program::start();
    let store = written(&program);
    let inbox = || program.get("stores")["types"]["items"][0].take();
    until("the letter is dead, and the timer waits", || {
        inbox()["backlog"] == json!({ "due": 0, "oldest": null, "timers": 1, "dead": 1 })
    });
    assert_eq!((&inbox()["name"], &inbox()["live_keys"]), (&json!("Inbox"), &json!(2)));
    assert!(inbox()["commit_p99"].as_f64().unwrap() > 0.0);
    assert_eq!(column(&program.get("stores")["keys"], "key"), [MARKUP, "ada"]);
    assert_eq!(column(&program.get("stores?search=ADA")["keys"], "key"), ["ada"]);
    assert_eq!(program.get("status")["stores"], 1);

    program.run(store.close());
    assert_eq!(program.get("stores")["types"]["total"], 0);
}

#[test]
#[ignore = "needs Chromium"]
fn the_page_lists_keys_as_text() {
    let program = Program::start();
    let _store = written(&program);
    let browser = Browser::open(&program.dashboard.url());
    browser.click("Stores");
    browser.sees("main", "Dead letters");
    browser.sees("main", MARKUP);
    assert_eq!(browser.evaluate("document.querySelectorAll('main img, main b').length"), 0);
    browser.click("ada");
    browser.sees("main", "Last crash");
    assert_eq!(browser.errors(), [""; 0]);
}
