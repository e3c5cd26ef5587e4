//! Callboard's own promises, under seeded mixes of calls, cancels, crashes and stops.
//!
//! `CALLBOARD_SIM_SEEDS` makes each of these a long run.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use callboard::TaskErrorKind::{ActorDied, Cancelled, DeadlineExceeded, Panicked, Shutdown};
use callboard::{
    ActorOptions, Emitter, RestartPolicy, Strategy, Supervisor, System, TaskErrorKind, TaskHandle,
    TaskOptions, Topic, context, sim, spawn_task,
};
use futures::future::join_all;

use super::sleep_ms;

/// What the states have seen, which outlives them.
#[derive(Default)]
struct Seen {
    calls: u64,
    /// How often each call has begun.
    begun: BTreeMap<u64, u32>,
    committed: Vec<u64>,
    /// The places of the states that exist.
    live: Vec<usize>,
    /// What a state has found wrong. A panic there would pass for a crash.
    wrong: Vec<String>,
}

type Shared = Arc<Mutex<Seen>>;

/// A state's place among its siblings, until its last clone is dropped.
struct Place(Shared, usize);

impl Drop for Place {
    fn drop(&mut self) {
        let live = &mut self.0.lock().unwrap().live;
        live.remove(live.iter().position(|&place| place == self.1).unwrap());
    }
}

#[derive(Clone)]
struct Subject {
    place: Arc<Place>,
    halves: [u32; 2],
    readers: Arc<AtomicU32>,
    /// Of the calls that it has had alone. A pool promises no order, and its members have `None`.
    latest: Option<u64>,
}

struct Reading(Arc<AtomicU32>);

impl Drop for Reading {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl Subject {
    fn require(&self, holds: bool, promise: &str) {
        self.place.0.lock().unwrap().wrong.extend((!holds).then(|| promise.to_owned()));
    }

    fn begin(&self, call: u64) {
        *self.place.0.lock().unwrap().begun.entry(call).or_default() += 1;
        self.require(self.halves[0] == self.halves[1], "no call sees a torn state");
    }

    fn begin_alone(&mut self, call: u64) {
        self.begin(call);
        self.require(self.readers.load(SeqCst) == 0, "a `&mut self` call runs alone");
        self.require(self.latest < Some(call), "calls keep their order");
        self.latest = self.latest.and(Some(call));
    }
}

/// Waits for nothing, for its turn, or for a time.
async fn dawdle() {
    match sim::random(0..3) {
        0 => {}
        1 => tokio::task::yield_now().await,
        _ => sleep_ms(sim::random(1..4)).await,
    }
}

#[callboard::actor]
impl Subject {
    #[on_start]
    async fn start(&mut self) -> Result<(), &'static str> {
        dawdle().await;
        if sim::fault("a start fails", 0.05) { Err("as planned") } else { Ok(()) }
    }

    #[on_stop]
    async fn stop(&mut self) {
        dawdle().await;
        self.require(self.readers.load(SeqCst) == 0, "`on_stop` follows the last call");
    }

    fn plain(&mut self, call: u64) -> u64 {
        self.begin_alone(call);
        assert!(!sim::fault("a plain call panics", 0.1));
        call
    }

    #[call(atomic)]
    async fn atomic(&mut self, call: u64) -> u64 {
        self.begin_alone(call);
        let seen = self.place.0.clone();
        context::on_commit(move || seen.lock().unwrap().committed.push(call));
        self.halves[0] += 1;
        dawdle().await;
        self.halves[1] += 1;
        call
    }

    #[call(shielded)]
    async fn shielded(&mut self, call: u64) -> u64 {
        self.begin_alone(call);
        self.halves[0] += 1;
        let _ = spawn_task(dawdle()).await;
        self.halves[1] += 1;
        call
    }

    async fn shared(&self, call: u64) -> u64 {
        self.begin(call);
        self.readers.fetch_add(1, SeqCst);
        let _reading = Reading(self.readers.clone());
        let _cleanup = context::on_cancel(dawdle());
        let _ = spawn_task(dawdle()).await;
        assert!(!sim::fault("an async call panics", 0.1));
        call
    }

    #[call(retry)]
    async fn retried(&self, call: u64) -> u64 {
        self.shared(call).await
    }

    #[call(snapshot)]
    fn snapshot(&self, call: u64) -> u64 {
        self.begin(call);
        call
    }

    #[call(blocking)]
    fn blocking(&mut self, call: u64) -> u64 {
        self.begin_alone(call);
        context::is_cancelled();
        call
    }

    #[call(stream)]
    async fn count(&self, to: u64, out: Emitter<u64>) {
        for number in 0..to {
            out.send(number).await;
            self.place.0.lock().unwrap().calls = number + 1;
            if number % 8 == 0 {
                dawdle().await;
            }
        }
    }
}

/// Builds the states of one place. If that `is_one_actor`, no two may exist at once.
fn factory(
    seen: &Shared,
    place: usize,
    is_one_actor: bool,
) -> impl FnOnce() -> std::future::Ready<Result<Subject, Infallible>> + Clone + use<> {
    let seen = seen.clone();
    move || {
        let is_taken = seen.lock().unwrap().live.contains(&place);
        seen.lock().unwrap().live.push(place);
        let place = Arc::new(Place(seen, place));
        let subject = Subject {
            place,
            halves: [0; 2],
            readers: Arc::default(),
            latest: is_one_actor.then_some(0),
        };
        subject.require(!(is_taken && is_one_actor), "a state is dropped before the next is built");
        std::future::ready(Ok(subject))
    }
}

/// Makes a call of any kind, and checks its outcome. It may fail in these `ways` without a fault of
/// its own.
async fn call(seen: &Shared, to: SubjectRef, ways: &[TaskErrorKind]) {
    let has_deadline = sim::fault("a call has a deadline", 0.15);
    let timeout = Duration::from_millis(if has_deadline { sim::random(0..4) } else { 60_000 });
    let to = if has_deadline { to.with(TaskOptions::new().timeout(timeout)) } else { to };
    let call = {
        let mut seen = seen.lock().unwrap();
        seen.calls += 1;
        seen.calls
    };
    let kind = sim::random(0..37);
    let handle = match kind / 6 {
        0 => to.plain(call),
        1 => to.atomic(call),
        2 => to.shielded(call),
        3 => to.shared(call),
        4 => to.retried(call),
        5 => to.snapshot(call),
        _ => to.blocking(call),
    };
    let is_cancelled = sim::fault("a call is cancelled", 0.2);
    if is_cancelled {
        dawdle().await;
        callboard::cancel(&handle, true);
    }

    let result = handle.await;
    let seen = seen.lock().unwrap();
    let begun = seen.begun.get(&call).copied().unwrap_or(0);
    assert!(begun <= 1 || kind / 6 == 4, "call {call} ran twice");
    assert_eq!(seen.committed.contains(&call), kind / 6 == 1 && result.is_ok(), "call {call}");
    match result {
        Ok(value) => assert!(value == call && begun > 0),
        Err(error) => {
            assert!(error.started() || begun == 0, "{error}");
            let is_explained = match error.kind() {
                Cancelled if is_cancelled => true,
                DeadlineExceeded => has_deadline,
                Panicked => error.to_string().contains("call panics"),
                other => ways.contains(&other),
            };
            assert!(is_explained, "{error}");
        }
    }
}

/// Three clients, which each make three calls to whatever `choose` gives.
fn clients(
    seen: &Shared,
    ways: &'static [TaskErrorKind],
    choose: impl Fn() -> SubjectRef + Clone + Send + 'static,
) -> Vec<TaskHandle<()>> {
    let client = |_| {
        let (seen, choose) = (seen.clone(), choose.clone());
        spawn_task(async move {
            for _ in 0..3 {
                call(&seen, choose(), ways).await;
            }
        })
    };
    (0..3).map(client).collect()
}

async fn finish(clients: Vec<TaskHandle<()>>) {
    join_all(clients).await.into_iter().for_each(Result::unwrap);
}

async fn assert_all_ended(seen: &Shared) {
    assert_eq!(seen.lock().unwrap().wrong, [""; 0]);
    assert_eq!(seen.lock().unwrap().live, [0; 0], "a state is left");
    assert!(System::current().list_actors().is_empty());
    // A task that was made inside a shield may outlive its actor.
    sleep_ms(5).await;
}

fn any<T: Clone>(items: &[T]) -> T {
    items[usize::try_from(sim::random(0..items.len() as u64)).unwrap()].clone()
}

/// At some moment, it may restart, stop or kill an actor.
async fn meddle(actor: SubjectRef) {
    dawdle().await;
    if sim::fault("an actor is restarted", 0.3) {
        let _ = actor.restart();
    }
    dawdle().await;
    if sim::fault("an actor is stopped", 0.2) {
        actor.stop();
    }
    dawdle().await;
    if sim::fault("an actor is killed", 0.1) {
        actor.kill();
    }
}

#[sim::test(seeds = 0..40)]
async fn an_actor_that_restarts() {
    let (seen, options) =
        (Shared::default(), ActorOptions::new().max_restarts(3).max_concurrency(2));
    let actor =
        options.inline(any(&[true, true, false])).spawn_with(factory(&seen, 0, true)).unwrap();
    let target = actor.clone();
    let clients = clients(&seen, &[ActorDied], move || target.clone());
    meddle(actor.clone()).await;
    finish(clients).await;
    let end = actor.join();
    drop(actor);
    end.await;
    assert_all_ended(&seen).await;
}

#[sim::test(seeds = 0..40)]
async fn a_pool() {
    let (seen, options) = (Shared::default(), ActorOptions::new().max_restarts(any(&[0, 2])));
    let pool = options.max_concurrency(2).spawn_pool(2, factory(&seen, 0, false)).unwrap();
    let (target, by_key) = (pool.clone(), any(&[false, true]));
    let choose = move || if by_key { target.by_key(&sim::random(0..4)) } else { (*target).clone() };
    let clients = clients(&seen, &[ActorDied], choose);
    meddle(any(&[(*pool).clone(), pool.by_key(&0), pool.by_key(&1)])).await;
    finish(clients).await;
    pool.stop();
    pool.join().await;
    assert_all_ended(&seen).await;
}

/// Two children, and a nested supervisor with a third.
fn tree(seen: &Shared) -> (callboard::SupervisorBuilder, Vec<SubjectRef>) {
    let strategy = || any(&[Strategy::OneForOne, Strategy::OneForAll, Strategy::RestForOne]);
    let limit = |builder: callboard::SupervisorBuilder| {
        builder.max_restarts(any(&[1, 9]), Duration::from_secs(5))
    };
    let [mut root, mut nested] = [(); 2].map(|()| limit(Supervisor::builder(strategy())));
    let first = root.child(ActorOptions::new(), factory(seen, 0, true)).unwrap();
    let second = nested.child(ActorOptions::new(), factory(seen, 1, true)).unwrap();
    root.nest(RestartPolicy::Permanent, nested);
    let third = root.child(ActorOptions::new(), factory(seen, 2, true)).unwrap();
    (root, vec![first, second, third])
}

#[sim::test(seeds = 0..40)]
async fn a_tree_of_supervisors() {
    let seen = Shared::default();
    let (root, children) = tree(&seen);
    let targets = children.clone();
    let clients = clients(&seen, &[ActorDied], move || any(&targets));
    if let Ok(root) = root.start().await {
        meddle(any(&children)).await;
        if sim::fault("the supervisor is stopped early", 0.3) {
            root.stop();
        }
        finish(clients).await;
        root.stop();
        root.join().await;
    } else {
        finish(clients).await;
    }
    assert_all_ended(&seen).await;
}

#[sim::test(seeds = 0..40)]
async fn a_shutdown_at_any_moment() {
    let seen = Shared::default();
    let (root, mut targets) = tree(&seen);
    let pool = ActorOptions::new().spawn_pool(2, factory(&seen, 3, false)).unwrap();
    targets.push((*pool).clone());
    targets[0].call_every(Duration::from_millis(2), |it| it.snapshot(0));
    let clients = clients(&seen, &[ActorDied, Cancelled, Shutdown], move || any(&targets));
    let _root = root.start().await;
    dawdle().await;

    let (grace, start) = (Duration::from_millis(any(&[0, 4, 1000])), tokio::time::Instant::now());
    let report = System::current().shutdown(grace).await;
    assert!(start.elapsed() <= 2 * grace, "it took {:?}", start.elapsed());

    if grace.as_secs() > 0 {
        assert!(report.abandoned.is_empty() && report.killed.is_empty(), "{report:?}");
    }
    if report.abandoned.is_empty() && report.killed.is_empty() {
        assert!(System::current().list_tasks().is_empty());
    } else {
        // What was abandoned or killed has yet to be dropped.
        sleep_ms(1).await;
    }
    for result in join_all(clients).await {
        assert!(result.as_ref().err().is_none_or(|it| it.kind() != Panicked), "{result:?}");
    }

    assert_all_ended(&seen).await;
}

#[sim::test(seeds = 0..40, by = [Cancel, Deadline, Crash], orders = 1)]
async fn a_stream_gives_what_was_sent_and_then_its_end() {
    let seen = Shared::default();
    let actor = ActorOptions::new().max_restarts(9).spawn_with(factory(&seen, 0, true)).unwrap();
    let (mut numbers, mut read) = (actor.count(20), 0);
    sim::interrupt(&numbers);
    let meddler = spawn_task(meddle(actor.clone()));
    sleep_ms(sim::random(0..6)).await;
    let error = loop {
        match numbers.next().await {
            Some(Ok(number)) => assert_eq!(number, read),
            end => break end,
        }
        read += 1;
    };
    assert!(read == seen.lock().unwrap().calls && (read == 20 || error.is_some()));
    assert!(numbers.next().await.is_none());
    meddler.await.unwrap();
    actor.stop();
    actor.join().await;
    assert_all_ended(&seen).await;
}

#[sim::test(seeds = 0..40)]
async fn no_message_or_tick_starts_after_its_cancel() {
    let (seen, topic) = (Shared::default(), Topic::new());
    let actor = ActorOptions::new().max_restarts(9).spawn_with(factory(&seen, 0, true)).unwrap();
    let subscription = topic.subscribe(&actor, SubjectRef::plain);
    let timer = actor.call_every(Duration::from_millis(1), |it| it.snapshot(0));
    let publisher = spawn_task(async move {
        for message in 1..6 {
            topic.publish(message);
            dawdle().await;
        }
    });
    meddle(actor.clone()).await;
    subscription.cancel();
    timer.cancel();
    let begun = seen.lock().unwrap().begun.clone();
    publisher.await.unwrap();
    sleep_ms(5).await;
    actor.stop();
    actor.join().await;
    assert_eq!(seen.lock().unwrap().begun, begun);
    assert_all_ended(&seen).await;
}
