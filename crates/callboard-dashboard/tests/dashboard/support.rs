//! A program with a dashboard, driven from the test's own thread.

use std::future::pending;
use std::net::SocketAddr;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use callboard::dashboard::{Dashboard, DashboardOptions};
use callboard::{ActorOptions, TaskHandle, TaskOptions, TaskState};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

use crate::http::{self, Reply};

pub(crate) const PATIENCE: Duration = Duration::from_mins(1);
pub(crate) const WORKERS: usize = 2;
pub(crate) const MARKUP: &str = "<img src=x onerror=\"document.title='run'\"><b>&amp;</b>";
pub(crate) const VIEWS: [&str; 9] = [
    "status",
    "overview",
    "actors",
    "tasks",
    "history",
    "trace",
    "timeline",
    "pipelines",
    "stores",
];

pub(crate) struct Db;

#[callboard::actor(max_concurrency = 1)]
impl Db {
    pub(crate) async fn hang(&self) {
        pending::<()>().await;
    }

    #[expect(clippy::unused_self, reason = "only a method is a call")]
    pub(crate) fn crash(&self, message: String) {
        std::panic::panic_any(message);
    }

    pub(crate) async fn call_myself(&self) {
        _ = callboard::context::myself::<Self>().unwrap().hang().await;
    }
}

/// Unlike a [`Db`], it has many slots.
pub(crate) struct Hub;

#[callboard::actor(interruptible)]
impl Hub {
    pub(crate) async fn poll(&self) {
        pending::<()>().await;
    }

    pub(crate) async fn block(&mut self) {
        pending::<()>().await;
    }

    #[call(shielded)]
    pub(crate) async fn flush(&mut self) {
        pending::<()>().await;
    }
}

pub(crate) struct Program {
    pub(crate) dashboard: Dashboard,
    pub(crate) runtime: Runtime,
}

/// A task named `request`, which awaits `running`, and a call that is queued behind that.
pub(crate) struct Jam {
    pub(crate) db: DbRef,
    pub(crate) request: TaskHandle<()>,
    pub(crate) running: callboard::TaskRef,
    pub(crate) queued: TaskHandle<()>,
}

pub(crate) fn runtime() -> Runtime {
    Builder::new_multi_thread().worker_threads(WORKERS).enable_all().build().unwrap()
}

impl Program {
    pub(crate) fn start() -> Self {
        Self::with(DashboardOptions::new())
    }

    pub(crate) fn with(options: DashboardOptions) -> Self {
        let runtime = runtime();
        let dashboard = runtime.block_on(async { options.announce(false).start() }).unwrap();
        Self { dashboard, runtime }
    }

    pub(crate) fn run<T>(&self, future: impl IntoFuture<Output = T>) -> T {
        let limited = async { tokio::time::timeout(PATIENCE, future).await };
        self.runtime.block_on(limited).expect("it ends in time")
    }

    pub(crate) fn spawn(
        &self,
        name: &str,
        body: impl Future<Output = ()> + Send + 'static,
    ) -> TaskHandle<()> {
        let _entered = self.runtime.enter();
        TaskOptions::new().name(name.to_owned()).spawn(body)
    }

    pub(crate) fn db(&self, name: &str) -> DbRef {
        let _entered = self.runtime.enter();
        let options = ActorOptions::new().name(name).max_restarts(1);
        options.spawn_with(|| async { Ok::<_, std::io::Error>(Db) }).unwrap()
    }

    pub(crate) fn hub(&self, name: &str) -> HubRef {
        let _entered = self.runtime.enter();
        ActorOptions::new().name(name).spawn(Hub).unwrap()
    }

    /// Starts a task that awaits a call, and waits until it does.
    pub(crate) fn request(&self, call: impl FnOnce() -> TaskHandle<()> + Send + 'static) {
        let route = format!("tasks/{}", self.spawn("request", async { _ = call().await }).id());
        until("it awaits its call", || self.get(&route)["live"]["wait"] == "tasks");
    }

    pub(crate) fn jam(&self) -> Jam {
        let db = self.db("orders");
        let (tell, told) = tokio::sync::oneshot::channel();
        let callee = db.clone();
        let request = self.spawn("request", async move {
            let call = callee.hang();
            tell.send(call.task_ref()).unwrap();
            _ = call.await;
            pending::<()>().await;
        });
        let running = self.run(told).unwrap();
        until("the call runs, and is awaited", || {
            running.state() == TaskState::Running
                && self.get(&format!("tasks/{}", request.id()))["live"]["wait"] == "tasks"
        });
        Jam { queued: db.with(TaskOptions::new().name("report")).hang(), db, request, running }
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.dashboard.local_addr()
    }

    /// The header that shows the token.
    pub(crate) fn pass(&self) -> String {
        format!("Authorization: Bearer {}\r\n", self.dashboard.token())
    }

    pub(crate) fn ask(&self, method: &str, route: &str) -> Reply {
        http::request(self.address(), &format!("{method} /api/{route}"), &self.pass())
    }

    #[track_caller]
    pub(crate) fn get(&self, route: &str) -> Value {
        let reply = self.ask("GET", route);
        assert_eq!(reply.status, 200, "{route}: {reply:?}");
        reply.json()
    }

    pub(crate) fn post(&self, route: &str) -> u16 {
        self.ask("POST", route).status
    }
}

/// Blocks every worker of a runtime until the result is dropped. A node keeps its lease meanwhile.
pub(crate) fn block(runtime: &Runtime) -> Vec<mpsc::Sender<()>> {
    let block_one = |_| {
        let ((gate, opened), (tell, blocked)) = (mpsc::channel(), mpsc::channel());
        runtime.spawn(async move {
            tell.send(()).unwrap();
            _ = opened.recv();
        });
        blocked.recv_timeout(PATIENCE).unwrap();
        gate
    };
    (0..WORKERS).map(block_one).collect()
}

/// Waits for what another thread or process gives no signal of.
#[track_caller]
pub(crate) fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "still waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// One text field of each item in a page.
#[track_caller]
pub(crate) fn column(page: &Value, field: &str) -> Vec<String> {
    let items = page["items"].as_array().unwrap();
    items.iter().map(|item| item[field].as_str().unwrap().to_owned()).collect()
}
