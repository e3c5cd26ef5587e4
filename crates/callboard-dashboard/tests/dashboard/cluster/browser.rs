//! The page.

use callboard::dashboard::DashboardOptions;
use callboard_cluster_tests::SHORT_LEASE;

use super::support::{Cluster, EAST, ODD, live_tasks};
use crate::support::{MARKUP, block, until};
use crate::webdriver::Browser;

#[test]
#[ignore = "needs nats-server and Chromium"]
fn a_local_call_is_followed_across_nodes_and_cancelled_and_markup_stays_text() {
    let cluster = Cluster::with(DashboardOptions::new(), |node| node.lease(2 * SHORT_LEASE));
    let _request = cluster.chain();
    let browser = Browser::open(&cluster.program.dashboard.url());
    let shows_as_text = |selector| {
        browser.sees(selector, MARKUP);
        let markup = "document.querySelectorAll(':is(main, #detail, dialog) :is(img, b)').length";
        assert_eq!(browser.evaluate(markup), 0);
    };
    browser.sees("#views", "Cluster");
    let asked = "performance.getEntries().some((it) => it.name.includes('api/cluster'))";
    assert_eq!(browser.evaluate(asked), false);
    browser.press("7");
    shows_as_text("#nodes");
    assert_eq!(browser.evaluate(asked), true);
    browser.click("The cluster’s actors");
    browser.sees("#listing", "first");
    shows_as_text("#listing");

    // Here, the call from the other node is a root.
    browser.click("Tasks");
    browser.click("hop 3");
    browser.click("Show in the cluster’s tree");
    browser.sees("#listing tr:nth-child(4).chosen", "hop 3");
    browser.sees("#listing tr:nth-child(3) td:nth-child(3)", ODD);
    browser.click("hop 2");
    browser.sees("#detail h2", "hop 2");
    shows_as_text("#detail");

    browser.click("Cancel with subtree…");
    browser.sees("dialog", "1 task below it");
    browser.click("Cancel subtree");
    until("the subtree has ended", || {
        live_tasks(&cluster.odd).is_empty() && !browser.text("#listing").contains("hop 3")
    });
    browser.sees("#listing", "hop 1");
    browser.sees("#toast", "Cancelled hop 2");
    browser.sees("#detail", "cancelled from the dashboard");
    assert!(browser.text("#listing tr:nth-child(2) td:last-child").ends_with('s'));
    browser.click("The cluster’s history");
    browser.sees("#listing", "Outcome");
    browser.click(EAST);
    browser.sees("#listing tbody", "hop 2");
    assert_eq!(browser.evaluate("document.title"), "Callboard");
    // Chromium logs the 404 for a task that has ended.
    assert!(browser.errors().iter().all(|error| error["source"] == "network"));

    // A frozen node takes no cancel, and then dies.
    let gates = block(&cluster.east);
    browser.click("Tasks");
    browser.click("Children of request");
    browser.click("hop 1");
    browser.click("Cancel alone…");
    browser.click("Cancel task");
    browser.sees("#toast", "may still be running. Its node has not reported its end");
    browser.sees("#status", "1 node silent");
    cluster.east.shutdown_background();
    drop(gates);
    browser.click("1 node died");
    browser.sees("#nodes", "It stopped responding");

    let _gates = block(&cluster.program.runtime);
    browser.sees("main", "The cluster is slow to answer");
    browser.click("Actors");
    browser.sees("main", "Slots in use");
}
