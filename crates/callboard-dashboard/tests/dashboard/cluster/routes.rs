//! The JSON routes.

use std::future::pending;
use std::time::Duration;

use callboard::dashboard::DashboardOptions;
use callboard::{ActorOptions, TaskState};
use callboard_cluster_tests::SHORT_LEASE;
use serde_json::{Value, json};

use super::support::{Cluster, EAST, ODD, encode, live_tasks};
use crate::http::request;
use crate::support::{MARKUP, Program, block, column, until};

const LISTINGS: [&str; 3] = ["cluster/nodes", "cluster/actors", "cluster/tasks"];

#[test]
fn there_is_no_cluster_unless_one_is_given() {
    let program = Program::start();
    assert_eq!(program.get("status")["node"], Value::Null);
    assert_eq!(LISTINGS.map(|route| program.ask("GET", route).status), [404; 3]);
    assert!(program.ask("GET", "cluster/nodes").body.contains("given no cluster"));
}

#[test]
#[ignore = "needs nats-server"]
fn nodes_and_actors_are_listed() {
    let cluster = Cluster::start();
    let _placed = cluster.relay(EAST, &ActorOptions::new().name("placed").resource("gpu", 1));
    let _waiting = cluster.relay(EAST, &ActorOptions::new().name("waiting").resource("gpu", 3));
    let _local = cluster.program.db("orders");
    assert_eq!(cluster.program.get("status")["node"], "main");

    let placed = cluster.once("actors?node=East", |page| page["items"][0]["state"] == "running");
    assert_eq!(column(&placed, "name"), ["placed"]);
    let by_id = format!("actors?node=East&search=%23{}", column(&placed, "id")[0]);
    assert_eq!(cluster.get(&by_id)["items"], placed["items"]);
    let waiting = &cluster.once("actors?search=WAIT", |page| page["total"] == 1)["items"][0];
    assert_eq!([&waiting["node"], &waiting["id"]], [&Value::Null; 2]);
    assert_eq!(waiting["state"], "waiting_for_resources");
    assert_eq!(column(&cluster.get("actors?search=db"), "node"), ["main"]);
    // Until its spawner has heard of the placement, an actor is also listed as waiting.
    let page = cluster.once("actors?limit=1", |page| page["total"] == 3);
    assert_eq!(column(&page, "state").len(), 1);

    let nodes = cluster.once("nodes", |it| it["silent"] == 0 && it["items"][1]["actors"] == 1);
    assert_eq!(column(&nodes, "name"), ["main", EAST, ODD]);
    let one = |item| json!({ "total": 1, "offset": 0, "items": [item] });
    let east = json!({
        "name": EAST, "responding": true, "leaving": false, "actors": 1,
        "free_resources": one(json!({ "name": "gpu", "amount": 1 })), "builds": one(json!("Relay")),
    });
    assert_eq!(nodes["items"][1], east);
}

#[test]
#[ignore = "needs nats-server"]
fn a_tree_is_followed_down_and_up_across_nodes() {
    let cluster = Cluster::start();
    let request = cluster.chain();
    let mut page = cluster.get("tasks");
    assert_eq!(page["items"][0]["descendants"], 3);
    assert_eq!(column(&page, "id"), [format!("{}@main", request.id())]);
    for (name, node, runs_on, descendants) in
        [("hop 1", "main", EAST, 2), ("hop 2", EAST, ODD, 1), ("hop 3", ODD, "main", 0)]
    {
        let parent = column(&page, "id").remove(0);
        page = cluster.get(&format!("tasks?parent={}", encode(&parent)));
        let found = ["name", "node", "runs_on", "parent"].map(|field| column(&page, field));
        assert_eq!(found, [[name], [node], [runs_on], [&parent]]);
        assert_eq!(page["items"][0]["descendants"], descendants);
    }
    let ancestors = &cluster.get(&format!("tasks/{}", cluster.id("hop 3")))["ancestors"];
    assert_eq!(column(ancestors, "name"), ["hop 2", "hop 1", "request"]);

    let names = |query: &str| column(&cluster.get(&format!("tasks?{query}")), "name");
    assert_eq!(names("search=HOP&runs_on=East"), ["hop 1"]);
    assert_eq!(names(&format!("search={}", cluster.id("hop 2"))), ["hop 2"]);
    assert_eq!(names(&format!("search=%23{}", request.id())), ["request"]);
    assert_eq!(names(&format!("search=hop&parent={}", cluster.id("hop 1"))), ["hop 2"]);
    assert_eq!(names("state=queued"), [""; 0]);
    assert_eq!(names(&format!("parent={}@East", request.id())), [""; 0]);
}

#[test]
#[ignore = "needs nats-server"]
fn a_local_id_leads_to_the_task_in_the_cluster() {
    let cluster = Cluster::start();
    let _request = cluster.chain();
    // The first is a call to another node, and the second a call from one.
    for (name, caller) in [("hop 1", "main"), ("hop 3", ODD)] {
        let local = cluster.program.get(&format!("tasks?search={}", encode(name)));
        let task = cluster.get(&format!("tasks/{}", column(&local, "id")[0]));
        assert_eq!([&task["name"], &task["node"]], [name, caller]);
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_recursive_cancel_crosses_nodes_with_its_reason() {
    let cluster = Cluster::start();
    let request = cluster.chain();
    let route = format!("cluster/tasks/{}/cancel?recursive=true&reason=slow", cluster.id("hop 2"));
    assert_eq!(cluster.program.post(&route), 204);
    until("the subtree has ended on every node", || {
        let ended = cluster.program.get("history?search=hop+3");
        ended["items"][0]["reason"] == "slow"
            && live_tasks(&cluster.odd).is_empty()
            && live_tasks(&cluster.east) == ["hop 1"]
    });
    assert_eq!(request.state(), TaskState::Running);
    let roots = cluster.once("tasks", |page| page["items"][0]["descendants"] == 1);
    assert!(roots["items"][0]["age"].is_f64());
}

#[test]
#[ignore = "needs nats-server"]
fn a_plain_cancel_leaves_the_children_as_roots() {
    let cluster = Cluster::start();
    let _request = cluster.chain();
    let cancel = |id| cluster.program.post(&format!("cluster/tasks/{id}/cancel?recursive=false"));
    assert_eq!(cancel(cluster.id("hop 2")), 204);
    let roots =
        cluster.once("tasks", |page| page["total"] == 2 && page["items"][1]["descendants"] == 1);
    assert_eq!(column(&roots, "name"), ["hop 3", "request"]);
    assert!(roots["items"][0]["parent"].as_str().unwrap().ends_with("@East"));
    assert_eq!([&roots["items"][0]["position"], &roots["items"][1]["position"]], [0, 1]);
    assert_eq!(roots["items"][0]["state"], "running");

    let own = cluster.program.spawn("own", pending());
    assert_eq!(cancel(format!("{}@main", own.id())), 204);
    let error = cluster.program.run(own).unwrap_err();
    assert_eq!(error.reason(), Some("cancelled from the dashboard"));
}

#[test]
#[ignore = "needs nats-server"]
fn the_token_and_read_only_mode_guard_the_cluster_too() {
    let cluster = Cluster::with(DashboardOptions::new().read_only(true), |node| node);
    let _request = cluster.chain();
    let (program, task) = (&cluster.program, format!("cluster/tasks/{}", cluster.id("hop 2")));
    let cancel = format!("{task}/cancel?recursive=true");
    let reads = LISTINGS.into_iter().chain([&*task]).map(|route| format!("GET /api/{route}"));
    for line in reads.chain([format!("POST /api/{cancel}")]) {
        assert_eq!(request(program.address(), &line, "").status, 401, "{line}");
    }
    assert_eq!(program.post(&cancel), 403);
    assert!(program.ask("GET", &cancel).json()["error"].as_str().unwrap().contains("POST"));
    cluster.once("actors", |page| page["total"] == 3);
    assert_eq!(live_tasks(&cluster.odd), ["hop 2", "hop 3"]);
}

#[test]
#[ignore = "needs nats-server"]
fn bad_requests_are_refused_and_long_names_are_cut() {
    let cluster = Cluster::start();
    let task = cluster.program.spawn(&MARKUP.repeat(100), pending());
    let listed = cluster.once("tasks", |page| page["total"] == 1);
    assert_eq!(column(&listed, "name")[0].chars().count(), 201);
    let id = task.id();
    let cancel = |id: String| format!("tasks/{id}/cancel?recursive=true");
    for (method, route, status, named) in [
        ("GET", "nodes?limit=501".into(), 400, "at most 500"),
        ("GET", "actors?offset=-1".into(), 400, "offset"),
        ("GET", "tasks?state=asleep".into(), 400, "asleep"),
        ("GET", "tasks?parent=1".into(), 400, "NUMBER@NODE"),
        ("GET", "tasks/one@main".into(), 400, "NUMBER@NODE"),
        ("GET", "tasks/1@".into(), 400, "NUMBER@NODE"),
        ("POST", format!("tasks/{id}@main/cancel"), 400, "recursive"),
        ("POST", cancel(id.to_string()), 400, "NUMBER@NODE"),
        ("POST", cancel(format!("{id}@{}", "n".repeat(256))), 400, "255 bytes"),
        ("POST", cancel(format!("{id}@nowhere")), 404, "nowhere"),
        ("POST", cancel(format!("{id}@East")), 404, "no live task"),
        ("GET", format!("tasks/{id}@East"), 404, "no live task"),
    ] {
        let reply = cluster.program.ask(method, &format!("cluster/{route}"));
        assert_eq!(reply.status, status, "{route}: {reply:?}");
        assert!(reply.json()["error"].as_str().unwrap().contains(named), "{route}: {reply:?}");
    }
    assert!(!task.state().has_ended());
}

#[test]
#[ignore = "needs nats-server"]
fn a_silent_node_comes_first_and_a_cancel_says_that_it_failed() {
    let cluster = Cluster::start();
    let _request = cluster.chain();
    let route = format!("cluster/tasks/{}/cancel?recursive=true", cluster.id("hop 2"));
    let gates = block(&cluster.east);
    let nodes = cluster.once("nodes", |page| page["silent"] == 1);
    assert_eq!(column(&nodes, "name"), [EAST, "main", ODD]);
    assert_eq!(nodes["items"][0]["responding"], false);
    assert_eq!(cluster.program.post(&route), 504);

    drop(gates);
    cluster.once("nodes", |page| page["silent"] == 0);
    assert_eq!(live_tasks(&cluster.odd), ["hop 2", "hop 3"]);
}

#[test]
#[ignore = "needs nats-server"]
fn blocked_workers_leave_the_last_listing_and_the_local_routes() {
    let cluster = Cluster::start();
    cluster.once("nodes", |page| page["silent"] == 0);
    let _gates = block(&cluster.program.runtime);
    assert_eq!(cluster.once("nodes", |page| page["stale"].is_number())["total"], 3);
    assert_eq!(cluster.program.ask("GET", "cluster/tasks").status, 504);
    assert_eq!(cluster.program.get("tasks")["total"], 0);
}

#[test]
#[ignore = "needs nats-server"]
fn a_node_that_is_cut_off_or_has_left_says_so() {
    let mut cluster = Cluster::with(DashboardOptions::new(), |node| node.lease(SHORT_LEASE));
    let says = |program: &Program, text: &str| {
        until(&format!("the reply says {text:?}"), || {
            let reply = program.ask("GET", "cluster/nodes");
            reply.status == 503 && reply.body.contains(text)
        });
    };
    cluster.server.kill();
    says(&cluster.program, "has no lease");
    cluster.program.run(cluster.server.restart());
    cluster.once("nodes", |page| column(page, "name").contains(&"main".to_owned()));
    cluster.program.run(cluster.node.leave(Duration::ZERO));
    says(&cluster.program, "has left");
}
