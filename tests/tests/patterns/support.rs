//! An actor that the tests of every pattern can use.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use callboard::{ActorId, ActorOptions, Pool, TaskHandle, context};
use callboard_tests::{Gate, Journal, crash};

/// Records `start` and `stop` in its journal. Each state that one factory builds has a new serial.
pub(crate) struct Worker {
    journal: Journal,
    serial: u32,
    items: Vec<u32>,
}

#[callboard::actor(max_concurrency = 2, group(side = 1))]
impl Worker {
    #[on_start]
    fn started(&self) {
        self.journal.record("start");
    }

    #[on_stop]
    fn stopped(&self) {
        self.journal.record("stop");
    }

    pub(crate) fn push(&mut self, item: u32) {
        self.items.push(item);
    }

    pub(crate) fn items(&mut self) -> Vec<u32> {
        self.items.clone()
    }

    pub(crate) fn note(&mut self, entry: &'static str) {
        self.journal.record(entry);
    }

    pub(crate) fn serial(&mut self) -> u32 {
        self.serial
    }

    /// Holds the whole actor until `gate` opens, and says which actor that was.
    #[call(interruptible)]
    pub(crate) async fn hold(&mut self, gate: Gate) -> ActorId {
        self.share(gate).await
    }

    pub(crate) async fn share(&self, gate: Gate) -> ActorId {
        gate.pass().await;
        me()
    }

    #[call(group = "side")]
    pub(crate) async fn aside(&self, gate: Gate) -> ActorId {
        self.share(gate).await
    }

    #[call(retry)]
    pub(crate) async fn persist(&self, gate: Gate) -> u32 {
        gate.pass().await;
        self.serial
    }

    #[call(retry)]
    pub(crate) async fn persist_tidily(&self, gate: Gate) {
        context::on_cancel(self.journal.on_poll("cleanup"));
        gate.pass().await;
    }

    #[call(retry, blocking)]
    pub(crate) fn persist_blocking(&self, gate: Gate) -> u32 {
        gate.pass_blocking();
        self.serial
    }

    pub(crate) async fn run<R: Send + 'static>(
        &self,
        body: impl Future<Output = R> + Send + 'static,
    ) -> R {
        body.await
    }
}

fn me() -> ActorId {
    context::myself::<Worker>().unwrap().id()
}

impl WorkerRef {
    /// Panics in a call that can run beside others.
    pub(crate) fn crash(&self) -> TaskHandle<()> {
        self.run(async { crash() })
    }

    /// Returns once a call holds the whole actor, which it does until the gate is opened.
    pub(crate) async fn occupy(&self) -> Gate {
        let gate = Gate::new();
        self.hold(gate);
        gate.reached(1).await;
        gate
    }
}

type Built = std::future::Ready<Result<Worker, &'static str>>;

pub(crate) fn factory(journal: Journal) -> impl Fn() -> Built + Clone + Send + 'static {
    let serials = Arc::new(AtomicU32::new(0));
    move || ready(Ok(Worker { journal, serial: serials.fetch_add(1, SeqCst), items: Vec::new() }))
}

pub(crate) fn worker(journal: Journal) -> WorkerRef {
    ActorOptions::new().spawn_with(factory(journal)).unwrap()
}

pub(crate) fn worker_with(options: &ActorOptions, journal: Journal) -> WorkerRef {
    options.spawn_with(factory(journal)).unwrap()
}

/// A pool whose members have all started.
pub(crate) async fn pool(size: usize, options: ActorOptions, journal: Journal) -> Pool<Worker> {
    let pool = options.spawn_pool(size, factory(journal)).unwrap();
    pool.ready().await.unwrap();
    pool
}

pub(crate) fn open_gate() -> Gate {
    let gate = Gate::new();
    gate.open();
    gate
}
