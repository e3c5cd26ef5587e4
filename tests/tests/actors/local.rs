//! Actors whose state and futures are not `Send`.

use std::cell::RefCell;
use std::rc::Rc;
use std::thread::{self, ThreadId};

use callboard::TaskErrorKind::{ActorDied, Cancelled, DeadlineExceeded, Panicked, Shutdown};
use callboard::{
    ActorOptions, Emitter, ExitReason, SpawnError, Strategy, Supervisor, System, TaskOptions,
    cancel, context, spawn_local,
};
use callboard_tests::{
    Gate, Journal, Runner, SECOND, Scheduler, apply, both_schedulers, crash, kind, no_runtime,
    paused,
};
use tokio::task::LocalSet;

/// Notes its drop, and whether that was on the thread that made it.
struct Homebound(ThreadId, Journal, &'static str);

impl Homebound {
    fn new(journal: Journal, name: &'static str) -> Rc<Self> {
        Rc::new(Self(thread::current().id(), journal, name))
    }
}

impl Drop for Homebound {
    fn drop(&mut self) {
        let place = if thread::current().id() == self.0 { "at home" } else { "ABROAD" };
        self.1.record(format!("{} dropped {place}", self.2));
    }
}

#[derive(Clone)]
struct Notes {
    seen: Rc<RefCell<u32>>,
    total: u32,
    home: Rc<Homebound>,
}

impl Notes {
    fn new(journal: Journal) -> Self {
        Self { seen: Rc::default(), total: 0, home: Homebound::new(journal, "state") }
    }

    fn factory(
        journal: Journal,
    ) -> impl FnOnce() -> std::future::Ready<Result<Self, String>> + Clone {
        move || std::future::ready(Ok(Self::new(journal)))
    }
}

#[callboard::actor(local)]
impl Notes {
    #[on_stop]
    async fn close(&mut self) {
        let home = self.home.clone();
        tokio::task::yield_now().await;
        home.1.record("stopped");
    }

    #[call(atomic)]
    async fn add(&mut self, gate: Gate) -> u32 {
        let _held = Homebound::new(self.home.1, "future");
        self.total += 1;
        gate.pass().await;
        self.total
    }

    async fn look(&self, gate: Gate) -> u32 {
        let seen = self.seen.clone();
        gate.pass().await;
        *seen.borrow_mut() += 1;
        tokio::task::spawn_local(async move { *seen.borrow() }).await.unwrap()
    }

    #[call(stream)]
    async fn count(&self, out: Emitter<u32>) {
        for number in (0..40).map(Rc::new) {
            out.send(*number).await;
        }
    }

    #[call(snapshot)]
    fn total(&self) -> u32 {
        self.total
    }

    fn thread(&self) -> ThreadId {
        assert!(context::myself::<Self>().is_some());
        self.home.0
    }

    fn spin(&self, gate: Gate) {
        gate.open();
        while !context::is_cancelled() {
            thread::yield_now();
        }
    }

    fn block(&self, other: &callboard_tests::CounterRef) -> u64 {
        let (sender, receiver) = tokio::sync::oneshot::channel();
        tokio::spawn(async { sender.send(1) });
        other.add(receiver.blocking_recv().unwrap()).blocking_get().unwrap()
    }

    fn crash(&self) {
        crash();
    }
}

fn open() -> Gate {
    let gate = Gate::new();
    gate.open();
    gate
}

/// Runs `test` on an actor in a `LocalSet`, and then on one with its own thread.
async fn on_both(options: ActorOptions, test: impl AsyncFn(NotesRef, Journal)) {
    for has_thread in [false, true] {
        let journal = Journal::new();
        let run = async {
            let factory = Notes::factory(journal);
            let notes = if has_thread {
                options.spawn_on_thread(factory)
            } else {
                options.spawn_local_with(factory)
            };
            let (notes, here) = (notes.unwrap(), thread::current().id());
            assert_eq!(notes.thread().await.unwrap() != here, has_thread);
            let ended = notes.join();
            test(notes, journal).await;
            ended.await;
        };
        LocalSet::new().run_until(run).await;
        assert!(journal.count("state dropped at home") > 0);
        assert!(!journal.entries().concat().contains("ABROAD"), "{:?}", journal.entries());
    }
}

#[apply(both_schedulers)]
async fn calls_come_from_any_thread_and_overlap_as_usual() {
    on_both(ActorOptions::new(), async |notes, journal| {
        let gate = Gate::new();
        let looks = [notes.clone(), notes.clone()]
            .map(|it| tokio::spawn(async move { it.look(gate).await }));
        gate.reached(2).await;
        gate.open();
        for look in looks {
            assert!(look.await.unwrap().unwrap() > 0);
        }
        let items = futures::TryStreamExt::try_collect::<Vec<_>>(notes.count());
        assert_eq!(items.await.unwrap(), (0..40).collect::<Vec<_>>());
        notes.stop();
        assert_eq!(notes.join().await, ExitReason::Stopped);
        assert_eq!(journal.entries(), ["stopped", "state dropped at home"]);
    })
    .await;
}

#[apply(both_schedulers)]
async fn a_cancel_from_another_thread_drops_the_future_at_home_and_puts_the_state_back() {
    on_both(ActorOptions::new(), async |notes, journal| {
        let gate = Gate::new();
        let call = notes.add(gate);
        gate.reached(1).await;
        assert_eq!(notes.total().await.unwrap(), 0);
        assert!(System::current().list_tasks().iter().any(|task| task.id == call.id()));
        let task = call.task_ref();
        thread::spawn(move || cancel(&task, true)).join().unwrap();
        assert_eq!(kind(call.await), Cancelled);
        assert_eq!(journal.entries(), ["future dropped at home"]);
        assert_eq!(notes.add(open()).await.unwrap(), 1);
    })
    .await;
}

#[apply(both_schedulers)]
async fn a_restart_builds_the_next_state_on_the_same_thread_and_a_kill_ends_it() {
    on_both(ActorOptions::new().max_restarts(1), async |notes, _| {
        let before = notes.thread().await.unwrap();
        notes.add(open()).await.unwrap();
        assert_eq!(kind(notes.crash().await), Panicked);
        assert_eq!((notes.total().await.unwrap(), notes.thread().await.unwrap()), (0, before));

        let gate = Gate::new();
        let call = notes.add(gate);
        gate.reached(1).await;
        thread::spawn(move || notes.kill()).join().unwrap();
        assert_eq!(kind(call.await), ActorDied);
    })
    .await;
}

#[apply(both_schedulers)]
async fn on_its_own_thread_a_method_may_block_and_no_wake_up_is_lost_meanwhile() {
    let notes = ActorOptions::new().spawn_on_thread(Notes::factory(Journal::new())).unwrap();
    let counter = callboard::spawn(callboard_tests::Counter::default());
    for round in 0..200 {
        let (first, second) = (notes.block(&counter), notes.block(&counter));
        assert_eq!((first.await.unwrap(), second.await.unwrap()), (2 * round + 1, 2 * round + 2));
    }
}

#[apply(both_schedulers)]
async fn dropping_the_local_set_does_not_wait_for_a_blocking_call() {
    let (gate, tasks) = (Gate::new(), LocalSet::new());
    let actor = tasks.run_until(async { spawn_local(Runner) }).await;
    let call = actor.blocking(move || gate.pass_blocking());
    tasks.run_until(gate.reached(1)).await;
    drop(tasks);
    assert_eq!(kind(call.await), Shutdown);
    gate.open();
    assert_eq!(actor.join().await, ExitReason::Shutdown);
}

#[apply(paused)]
async fn a_deadline_holds() {
    let run = async {
        let notes = spawn_local(Notes::new(Journal::new()));
        notes.with(TaskOptions::new().timeout(SECOND)).add(Gate::new()).await
    };
    assert_eq!(kind(LocalSet::new().run_until(run).await), DeadlineExceeded);
}

#[apply(both_schedulers)]
async fn a_supervisor_restarts_both_kinds_with_their_sibling() {
    let journal = Journal::new();
    let run = async {
        let mut tree = Supervisor::builder(Strategy::OneForAll);
        let here = tree.child_local(ActorOptions::new(), Notes::factory(journal)).unwrap();
        let there = tree.child_on_thread(ActorOptions::new(), Notes::factory(journal)).unwrap();
        let sibling = tree.child(ActorOptions::new(), async || Ok::<_, String>(Runner)).unwrap();
        let tree = tree.start().await.unwrap();
        for notes in [&here, &there] {
            notes.add(open()).await.unwrap();
        }
        assert_eq!(kind(sibling.plain(crash).await), Panicked);
        sibling.plain(|| ()).await.unwrap();
        assert_eq!((here.total().await.unwrap(), there.total().await.unwrap()), (0, 0));
        tree.stop();
        let _ = tree.join().await;
    };
    LocalSet::new().run_until(run).await;
    assert_eq!((journal.count("stopped"), journal.count("state dropped at home")), (4, 4));
}

#[apply(both_schedulers)]
async fn dropping_the_local_set_ends_the_actor_and_every_call() {
    let (journal, gate, tasks) = (Journal::new(), Gate::new(), LocalSet::new());
    let held = Homebound::new(journal, "factory");
    let factory = move || Notes::factory(held.1)();
    let notes =
        tasks.run_until(async { ActorOptions::new().spawn_local_with(factory) }).await.unwrap();
    let calls = [notes.add(gate), notes.add(gate)];
    tasks.run_until(gate.reached(1)).await;
    drop(tasks);

    let mut entries = journal.entries();
    entries.sort();
    assert_eq!(
        entries,
        ["factory dropped at home", "future dropped at home", "state dropped at home"]
    );
    for call in calls.into_iter().chain([notes.total()]) {
        assert_eq!(kind(call.await), Shutdown);
    }
    assert_eq!(notes.join().await, ExitReason::Shutdown);
}

#[apply(no_runtime)]
fn dropping_the_local_set_while_other_threads_end_the_actor_leaves_nothing_abroad() {
    let runtime = Scheduler::MultiThread.runtime();
    for round in 0..300 {
        let (journal, gate, tasks) = (Journal::new(), Gate::new(), LocalSet::new());
        let notes = tasks.block_on(&runtime, async {
            let notes = ActorOptions::new().spawn_local_with(Notes::factory(journal)).unwrap();
            drop(notes.look(gate));
            gate.reached(1).await;
            notes
        });
        let other = runtime.spawn(async move {
            [
                |it: &NotesRef| it.kill(),
                |it: &NotesRef| it.stop(),
                |it: &NotesRef| _ = it.restart(),
            ][round % 3](&notes);
            notes.join().await
        });
        drop(tasks);
        assert_eq!(journal.entries(), ["state dropped at home"]);
        runtime.block_on(other).unwrap();
    }
}

#[apply(no_runtime)]
fn dropping_the_runtime_tells_the_thread_and_waits_for_it() {
    for scheduler in [Scheduler::CurrentThread, Scheduler::MultiThread] {
        let (runtime, journal, gate) = (scheduler.runtime(), Journal::new(), Gate::new());
        let notes = runtime.block_on(async {
            let notes = ActorOptions::new().spawn_on_thread(Notes::factory(journal)).unwrap();
            drop(notes.spin(gate));
            gate.pass().await;
            notes
        });
        drop(runtime);
        assert_eq!(journal.entries(), ["state dropped at home"]);
        assert_eq!(kind(notes.total().blocking_get()), Shutdown);
    }
}

#[apply(both_schedulers)]
async fn a_shutdown_runs_its_stop_hook_and_a_name_finds_it() {
    let (journal, options) = (Journal::new(), ActorOptions::new().name("notes"));
    let notes = options.spawn_on_thread(Notes::factory(journal)).unwrap();
    let twin = options.spawn_on_thread(Notes::factory(journal));
    assert!(matches!(twin, Err(SpawnError::NameTaken { .. })));
    assert_eq!(callboard::get_actor::<Notes>("notes").unwrap(), notes);
    notes.ready().await.unwrap();
    System::current().shutdown(60 * SECOND).await;
    assert_eq!(journal.entries(), ["stopped", "state dropped at home"]);
}

#[apply(no_runtime)]
fn it_runs_on_a_local_runtime() {
    let runtime = tokio::runtime::LocalRuntime::new().unwrap();
    let total =
        runtime.block_on(async { spawn_local(Notes::new(Journal::new())).add(open()).await });
    assert_eq!(total.unwrap(), 1);
}
