//! The actors that the tests steer.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs::File;
use std::future::pending;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use callboard::cluster::{Node, NodeOptions};
use callboard::{
    ActorOptions, SharedHandle, TaskError, TaskHandle, TaskOptions, TaskRef, cancel, context,
    spawn, spawn_blocking,
};
use serde::{Deserialize, Serialize};
use tokio::sync::{SetOnce, watch};

use crate::faults::Ledger;
use crate::{Player, eventually};

/// Joins as a node that builds the tests' actors.
pub async fn worker_node(options: NodeOptions) -> Node {
    // An actor can be placed here before `join` has returned, so the factories wait for that.
    let joined = Arc::new(SetOnce::<Node>::new());
    let (for_workers, for_players) = (joined.clone(), joined.clone());
    let worker = |board| async move {
        Ok::<_, String>(Worker { node: for_workers.wait().await.clone(), board, total: 0 })
    };
    let player = |board| async move {
        Ok::<_, String>(Player::new(for_players.wait().await.clone(), board))
    };
    let node = options.builds(worker).builds(Ledger::open).builds(player).join().await.unwrap();
    joined.set(node.clone()).unwrap();
    node
}

/// Notes that any node can post, and wait for. A note that the test has yet to post is a gate.
#[derive(Debug, Default)]
pub struct Board {
    notes: watch::Sender<Vec<String>>,
    tasks: watch::Sender<BTreeMap<String, TaskRef>>,
}

#[callboard::actor(remote, max_concurrency = 10_000)]
impl Board {
    pub fn post(&self, note: String) {
        self.notes.send_modify(|notes| notes.push(note));
    }

    pub fn count(&self, note: String) -> usize {
        self.notes.borrow().iter().filter(|it| **it == note).count()
    }

    pub async fn wait_for(&self, note: String, times: usize) {
        let is_posted = |notes: &Vec<_>| notes.iter().filter(|it| **it == note).count() >= times;
        self.notes.subscribe().wait_for(is_posted).await.unwrap();
    }

    /// Posts `tag` as the name of a task that has started.
    pub fn enter(&self, tag: String, task: TaskRef) {
        self.tasks.send_modify(|tasks| drop(tasks.insert(tag.clone(), task)));
        self.post(tag);
    }

    pub async fn task(&self, tag: String) -> TaskRef {
        let mut tasks = self.tasks.subscribe();
        tasks.wait_for(|tasks| tasks.contains_key(&tag)).await.unwrap()[&tag].clone()
    }
}

impl BoardRef {
    pub async fn note(&self, note: &str) {
        self.post(note.to_owned()).await.unwrap();
    }

    pub async fn seen(&self, note: &str) -> usize {
        self.count(note.to_owned()).await.unwrap()
    }

    pub async fn until(&self, note: &str) {
        self.wait_for(note.to_owned(), 1).await.unwrap();
    }

    pub async fn started(&self, tag: &str) -> TaskRef {
        self.task(tag.to_owned()).await.unwrap()
    }

    /// Enters the current task as `tag`, and waits for the note `go`.
    async fn stand(&self, tag: &str) {
        let _ = self.enter(tag.to_owned(), context::current().unwrap()).await;
        let _ = self.wait_for("go".to_owned(), 1).await;
    }

    /// Posts the value of `child`, even if its parent `tag` has been cancelled by then.
    fn witness<T>(&self, tag: &str, child: TaskHandle<T>) -> SharedHandle<T>
    where
        T: Clone + Debug + Send + Sync + 'static,
    {
        let child = child.shared();
        let (board, tag, watched) = (self.clone(), tag.to_owned(), child.clone());
        tokio::spawn(async move {
            if let Ok(value) = watched.await {
                drop(board.post(format!("{tag} got {value:?}")));
            }
        });
        child
    }
}

/// A value that is as deep as it is made.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Nest(pub Vec<Nest>);

impl Nest {
    pub fn of_depth(depth: usize) -> Self {
        (1..depth).fold(Self::default(), |inner, _| Self(vec![inner]))
    }
}

/// Without recursion, so that only Callboard could overflow the stack.
impl Drop for Nest {
    fn drop(&mut self) {
        while let Some(mut inner) = self.0.pop() {
            self.0.append(&mut inner.0);
        }
    }
}

/// Makes a file when it is dropped.
struct Trace(PathBuf);

impl Drop for Trace {
    fn drop(&mut self) {
        let _ = File::create(&self.0);
    }
}

#[derive(Debug)]
pub struct Worker {
    node: Node,
    board: BoardRef,
    total: u64,
}

#[callboard::actor(remote)]
#[allow(clippy::unused_self, clippy::needless_pass_by_value)]
impl Worker {
    pub fn add(&mut self, by: u64) -> u64 {
        self.total += by;
        self.total
    }

    pub fn home(&self) -> String {
        self.node.name().to_owned()
    }

    pub fn echo(&self, text: String) -> String {
        text
    }

    pub fn echo_vector(&self, bytes: Vec<u8>) -> Vec<u8> {
        bytes
    }

    pub fn echo_bytes(&self, bytes: Bytes) -> Bytes {
        bytes
    }

    /// The most memory that its process has had, as Linux words it.
    pub fn peak_memory(&self) -> Option<String> {
        let status = std::fs::read_to_string("/proc/self/status").ok()?;
        status.lines().find_map(|line| Some(line.strip_prefix("VmHWM:")?.trim().to_owned()))
    }

    pub fn repeat(&self, text: String, times: usize) -> String {
        text.repeat(times)
    }

    pub fn depth(&self, nest: Nest) -> usize {
        std::iter::successors(Some(&nest), |nest| nest.0.first()).count()
    }

    pub fn nest(&self, depth: usize) -> Nest {
        Nest::of_depth(depth)
    }

    pub fn crash(&mut self) {
        panic!("told to crash");
    }

    pub async fn note(&self, note: String) {
        self.board.note(&note).await;
    }

    /// Returns its node's name once the gate is open.
    pub async fn stand(&self, tag: String) -> String {
        self.board.stand(&tag).await;
        self.home()
    }

    #[call(retry)]
    pub async fn stand_again(&self, tag: String) -> String {
        self.stand(tag).await
    }

    #[call(shielded)]
    pub async fn stand_shielded(&self, tag: String) -> String {
        self.stand(tag).await
    }

    /// As `stand_again`, with files for notes, since a node that has lost its lease sends nothing.
    #[call(retry, interruptible)]
    pub async fn stand_on_disk(&mut self, dir: PathBuf) -> String {
        let file = |note| dir.join(format!("{note} {}", self.home()));
        let _left = Trace(file("left"));
        File::create(file("entered")).unwrap();
        let go = file("go");
        eventually(async move || go.exists().then_some(())).await;
        self.home()
    }

    pub fn pass_back(&self, other: WorkerRef) -> WorkerRef {
        other
    }

    pub fn create(&mut self, file: PathBuf) {
        File::create(file).unwrap();
    }

    /// Notes the cancel that it gets, and does not end.
    #[call(retry, cooperative)]
    pub async fn ignore_cancel(&self, tag: String) {
        self.board.note(&tag).await;
        context::cancelled().await;
        context::shield(async || self.board.note("cancel seen").await).await;
        pending::<()>().await;
    }

    /// Cancels itself, which its caller does not hear of, and waits at the gate all the same.
    #[call(retry, shielded)]
    pub async fn call_off_first(&self, tag: String) {
        cancel(&context::current().unwrap(), false);
        self.board.stand(&tag).await;
    }

    /// Cancels itself once something else has.
    #[call(retry, cooperative)]
    pub async fn call_off_second(&self, tag: String) {
        self.board.stand(&tag).await;
        cancel(&context::current().unwrap(), false);
    }

    /// Makes a call after it has been cancelled, and notes how that went.
    #[call(cooperative)]
    pub async fn call_when_cancelled(&self, other: WorkerRef) {
        self.board.note("waiting").await;
        context::cancelled().await;
        let error = other.note("child ran".to_owned()).await.unwrap_err();
        let note = format!("child {:?}, started {}", error.kind(), error.started());
        context::shield(async || self.board.note(&note).await).await;
    }

    /// Its cleanup adds 1 to `other`.
    pub async fn sleep_with_cleanup(&self, other: WorkerRef, tag: String) {
        let _cleanup = context::on_cancel(async move { drop(other.add(1).await) });
        self.board.note(&tag).await;
        pending::<()>().await;
    }

    /// Starts a blocking task and a call on `other`, and waits for both.
    pub async fn fork(&self, other: WorkerRef, tag: String) {
        let _ = self.board.enter(tag.clone(), context::current().unwrap()).await;
        let (board, name) = (self.board.clone(), format!("{tag} blocking"));
        let blocking = spawn_blocking(move || {
            let _ = board.enter(name.clone(), context::current().unwrap()).blocking_get();
            let _ = board.wait_for("go".to_owned(), 1).blocking_get();
            name
        });
        let call = other.stand(format!("{tag} call"));
        let _ = tokio::join!(self.board.witness(&tag, blocking), self.board.witness(&tag, call));
    }

    /// Calls the next of `rest`. The last one waits at the gate.
    pub async fn chain(&self, mut rest: Vec<WorkerRef>) -> Result<usize, TaskError> {
        let tag = format!("link {}", rest.len());
        let Some(next) = rest.pop() else {
            self.board.stand(&tag).await;
            return Ok(1);
        };
        self.board.enter(tag.clone(), context::current().unwrap()).await?;
        Ok(self.board.witness(&tag, next.chain(rest)).await?? + 1)
    }

    /// Returns at once, and leaves two calls to `other` running.
    pub fn leave_behind(&self, other: WorkerRef) {
        drop(other.stand("child".to_owned()));
        drop(other.with(TaskOptions::new().detached()).stand("detached".to_owned()));
    }

    /// Makes a call to `other` inside a shield, and waits for it.
    pub async fn call_in_shield(&self, other: WorkerRef) {
        let _ = context::shield(async || other.stand("shielded".to_owned()).await).await;
    }

    pub fn cancel_task(&self, task: TaskRef) {
        cancel(&task, true);
    }

    pub fn are_equal(&self, first: TaskRef, second: TaskRef) -> bool {
        first == second
    }

    pub fn time_left(&self) -> Option<Duration> {
        context::deadline().map(|deadline| deadline - tokio::time::Instant::now())
    }

    pub fn myself(&self) -> WorkerRef {
        context::myself::<Self>().unwrap()
    }

    /// An ordinary actor of this node.
    pub fn spawn_local(&self) -> WorkerRef {
        spawn(Self { node: self.node.clone(), board: self.board.clone(), total: 0 })
    }

    pub async fn get_or_spawn(&self, name: String) -> WorkerRef {
        let (node, options) = (&self.node, ActorOptions::new().name(name));
        node.get_or_spawn::<Self>(&options, &self.board).await.unwrap()
    }

    /// Looks an actor up once the gate is open.
    pub async fn look_up(&self, name: String) -> WorkerRef {
        self.board.stand("looking").await;
        self.node.get_actor::<Self>(&name).await.unwrap()
    }

    #[on_stop]
    fn note_stop(&mut self) {
        drop(self.board.post(format!("stopped at {}", self.total)));
    }
}
