//! A NATS server and three nodes, each with a runtime of its own. The first has the dashboard.

use std::fmt::Write;
use std::future::pending;

use callboard::cluster::{Node, NodeOptions};
use callboard::dashboard::DashboardOptions;
use callboard::{ActorOptions, System, TaskHandle, TaskOptions};
use callboard_cluster_tests::Server;
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::support::{MARKUP, Program, runtime, until};

/// The names of the other two nodes.
pub(super) const EAST: &str = "East";
pub(super) const ODD: &str = MARKUP;

pub(super) struct Relay;

#[callboard::actor(remote)]
impl Relay {
    /// Calls the next of `rest`, and never ends.
    async fn pass(&self, mut rest: Vec<RelayRef>) {
        if let Some(next) = rest.pop() {
            let name = format!("hop {}", 3 - rest.len());
            _ = next.with(TaskOptions::new().name(name)).pass(rest).await;
        }
        pending::<()>().await;
    }
}

pub(super) struct Cluster {
    pub(super) program: Program,
    pub(super) node: Node,
    pub(super) east: Runtime,
    pub(super) odd: Runtime,
    pub(super) server: Server,
}

impl Cluster {
    pub(super) fn start() -> Self {
        Self::with(DashboardOptions::new(), |node| node)
    }

    pub(super) fn with(options: DashboardOptions, set: fn(NodeOptions) -> NodeOptions) -> Self {
        let (runtime, east, odd) = (runtime(), runtime(), runtime());
        let server = runtime.block_on(Server::start(&["--jetstream"]));
        let named = |name: &str| {
            let node = NodeOptions::new(server.url(), "test").name(name);
            set(node).builds(|(): ()| async { Ok::<_, String>(Relay) })
        };
        let node = runtime.block_on(named("main").join()).unwrap();
        east.block_on(named(EAST).resource("gpu", 2).join()).unwrap();
        odd.block_on(named(ODD).resource(MARKUP, 1).join()).unwrap();
        let options = options.announce(false).cluster(&node);
        let dashboard = runtime.block_on(async { options.start() }).unwrap();
        Self { program: Program { dashboard, runtime }, node, east, odd, server }
    }

    pub(super) fn relay(&self, node: &str, options: &ActorOptions) -> RelayRef {
        self.program.run(self.node.spawn_on::<Relay>(node, options, ())).unwrap()
    }

    /// The task `request` here calls `hop 1` on [`EAST`], which calls `hop 2` on [`ODD`], which
    /// calls `hop 3` here.
    pub(super) fn chain(&self) -> TaskHandle<()> {
        let relay = |node, name: &str| self.relay(node, &ActorOptions::new().name(name));
        let (first, rest) = (relay(EAST, "first"), vec![relay("main", "last"), relay(ODD, MARKUP)]);
        let request = self.program.spawn("request", async move {
            _ = first.with(TaskOptions::new().name("hop 1")).pass(rest).await;
            pending::<()>().await;
        });
        until("the last call runs", || {
            self.program.get("tasks?search=hop+3&state=running")["total"] == 1
        });
        request
    }

    /// The first reply of a route that `holds`. Listings lag, and on a busy machine, are overdue.
    #[track_caller]
    pub(super) fn once(&self, route: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let mut json = Value::Null;
        until(&format!("{route} is as expected"), || {
            let reply = self.program.ask("GET", &format!("cluster/{route}"));
            json = reply.json();
            reply.status == 200 && holds(&json)
        });
        json
    }

    #[track_caller]
    pub(super) fn get(&self, route: &str) -> Value {
        self.once(route, |_| true)
    }

    /// The id in the cluster of the task with this name, ready for a URL.
    #[track_caller]
    pub(super) fn id(&self, name: &str) -> String {
        let page = self.once(&format!("tasks?search={}", encode(name)), |page| page["total"] == 1);
        encode(page["items"][0]["id"].as_str().unwrap())
    }
}

/// The names of a node's live tasks, as it sees them itself.
pub(super) fn live_tasks(node: &Runtime) -> Vec<String> {
    let _entered = node.enter();
    let mut names: Vec<_> = System::current().list_tasks().into_iter().map(|it| it.name).collect();
    names.sort();
    names
}

pub(super) fn encode(text: &str) -> String {
    text.bytes().fold(String::new(), |mut encoded, byte| {
        write!(encoded, "%{byte:02X}").unwrap();
        encoded
    })
}
