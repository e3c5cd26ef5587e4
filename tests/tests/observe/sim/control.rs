//! What the simulator varies, what it keeps, and what it notices that it cannot control.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashSet};
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use callboard::sim::{self, FailureKind, Interruption, Simulation};
use callboard::{
    ActorOptions, TaskErrorKind, TaskOptions, context, spawn, spawn_blocking, spawn_task,
};
use futures::future::try_join_all;

use super::{cell, sleep_ms};

/// What the scenario gives under each of 100 seeds.
fn outcomes<T: Ord, F: Future<Output = T>>(scenario: impl Fn() -> F) -> Vec<T> {
    let seen = RefCell::new(BTreeSet::new());
    sim::explore(0..100, async || {
        let outcome = scenario().await;
        seen.borrow_mut().insert(outcome);
    })
    .unwrap();
    seen.into_inner().into_iter().collect()
}

#[test]
fn tasks_timers_and_blocking_bodies_come_in_every_order() {
    let orders = outcomes(async || {
        let log = Arc::new(Mutex::new(String::new()));
        let write = |letter| {
            let log = log.clone();
            move || log.lock().unwrap().push(letter)
        };
        let timer = |write: Box<dyn FnOnce() + Send>| {
            spawn_task(async move {
                sleep_ms(1).await;
                write();
            })
        };
        let first = write('a');
        let tasks = [spawn_task(async move { first() }), spawn_blocking(write('b'))];
        let timers = [timer(Box::new(write('x'))), timer(Box::new(write('y')))];
        try_join_all(tasks.into_iter().chain(timers)).await.unwrap();
        log.lock().unwrap().clone()
    });
    assert_eq!(orders, ["abxy", "abyx", "baxy", "bayx"]);
}

#[test]
fn a_call_begins_in_its_caller_or_not_unless_that_is_turned_off() {
    tokio::task_local!(static CALLER: ());
    struct Peek;

    #[callboard::actor]
    impl Peek {
        #[expect(clippy::unused_self)]
        fn is_in_caller(&self) -> bool {
            CALLER.try_with(|()| ()).is_ok()
        }
    }

    let peek = async |inline| {
        let actor = ActorOptions::new().inline(inline).spawn(Peek).unwrap();
        CALLER.scope((), actor.is_in_caller()).await.unwrap()
    };
    assert_eq!(outcomes(|| peek(true)), [false, true]);
    assert_eq!(outcomes(|| peek(false)), [false]);
}

#[test]
fn one_callers_calls_keep_their_order() {
    let totals = outcomes(async || {
        let total = cell(0);
        try_join_all([total.add(1), total.add(10), total.add(100)]).await.unwrap()
    });
    assert_eq!(totals, [[1, 11, 111]]);
}

#[test]
fn ids_and_the_clock_start_afresh_in_each_run() {
    let firsts = outcomes(async || {
        let (start, actor) = (tokio::time::Instant::now(), cell(0));
        sleep_ms(60_000).await;
        (actor.id().to_string(), actor.get().id().to_string(), start.elapsed())
    });
    assert_eq!(firsts, [("1".to_owned(), "1".to_owned(), Duration::from_mins(1))]);
}

#[sim::test(seeds = 0..20)]
async fn a_loop_that_yields_starves_nobody() {
    let is_set = Arc::new(AtomicBool::new(false));
    let flag = is_set.clone();
    spawn_task(async move { flag.store(true, SeqCst) });
    while !is_set.load(SeqCst) {
        tokio::task::yield_now().await;
    }
}

#[sim::test(seeds = 0..10)]
async fn a_blocking_body_that_keeps_asking_sees_its_deadline() {
    let options = TaskOptions::new().timeout(Duration::from_millis(20));
    let work = options.spawn_blocking(|| while !context::is_cancelled() {});
    assert_eq!(work.await.unwrap_err().kind(), TaskErrorKind::DeadlineExceeded);
}

#[sim::test(seeds = 0..20)]
async fn local_actors_take_part() -> Result<(), Box<dyn std::error::Error>> {
    struct Local(Rc<Cell<i64>>);

    #[callboard::actor(local)]
    impl Local {
        async fn copy(&self, from: super::CellRef) -> i64 {
            self.0.set(from.get().await.unwrap());
            self.0.get()
        }

        fn copy_blocking(&self, from: super::CellRef) -> i64 {
            self.0.get() + from.get().blocking_get().unwrap()
        }
    }

    let apart =
        ActorOptions::new().spawn_on_thread(async || Ok::<_, Infallible>(Local(Rc::default())))?;
    let (here, source) = (callboard::spawn_local(Local(Rc::default())), cell(4));
    let copies = [here.copy(source.clone()), apart.copy(source.clone())];
    assert_eq!(try_join_all(copies).await?, [4, 4]);
    assert_eq!(apart.copy_blocking(source).await?, 8);
    Ok(())
}

#[test]
fn a_sweep_tries_both_ends_of_each_await_in_the_marked_tree_only() {
    let reached = RefCell::new(Vec::new());
    let report = sim::sweep(async || {
        let (progress, bystander) = (cell(0), spawn_task(sleep_ms(1)));
        let total = progress.clone();
        let marked = spawn_task(async move {
            total.add(1).await.unwrap();
            sleep_ms(1).await;
        });
        sim::interrupt(&marked);
        let is_done = marked.await.is_ok();
        bystander.await.unwrap();
        let progress = progress.get().await.unwrap();
        reached.borrow_mut().push((is_done, progress));
    });
    // The task begins, has two awaits and returns. Its call begins and returns.
    assert_eq!(report.unwrap().interruptions, 1 + 2 * 2 + 1 + 2);
    let mut reached = reached.into_inner();
    reached.dedup();
    assert_eq!(reached, [(true, 1), (false, 0), (false, 1)]);
}

#[test]
fn a_handle_that_has_resolved_is_still_a_point() {
    let points = |awaits_again: bool| {
        let report = sim::sweep(async || {
            let marked = spawn_task(async move {
                let child = spawn_task(async {});
                child.ended().await;
                if awaits_again {
                    child.await.unwrap();
                }
            });
            sim::interrupt(&marked);
            let _ = marked.await;
        });
        report.unwrap().interruptions
    };
    assert_eq!(points(true), points(false) + 2);
}

#[test]
fn a_lost_process_runs_no_destructor_that_its_successor_could_see() {
    struct Flush(Arc<AtomicBool>);

    impl Drop for Flush {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }

    let (restarts, disks) = (Cell::new(0), RefCell::new(Vec::new()));
    let simulation = Simulation::new().by([Interruption::ProcessLoss]).check_repeats(false);
    let report = simulation.sweep(async || {
        let flushed = sim::durable("disk", Arc::<AtomicBool>::default);
        restarts.set(restarts.get() + u64::from(sim::has_restarted()));
        assert!(!flushed.load(SeqCst));
        disks.borrow_mut().push(flushed.clone());
        let (_flush, work) = (Flush(flushed), spawn_task(sleep_ms(1)));
        sim::interrupt(&work);
        work.await.unwrap();
    });
    assert_eq!(report.unwrap().interruptions, restarts.get());
    assert!(restarts.get() >= 3, "before the task, in its wait, and after it");
    let disks = disks.into_inner();
    let is_freed = |disk: &Arc<_>| {
        Arc::strong_count(disk) == disks.iter().filter(|it| Arc::ptr_eq(it, disk)).count()
    };
    assert!(disks.iter().all(is_freed));
}

#[sim::test(seeds = 0..20)]
async fn idle_actors_timers_and_calls_that_need_no_time_are_not_open_tasks() {
    struct Slow;

    #[callboard::actor]
    impl Slow {
        async fn tick(&self) {
            spawn_task(sleep_ms(100)).await.unwrap();
        }
    }

    let slow = ActorOptions::new().keep_alive().spawn(Slow).unwrap();
    slow.call_every(Duration::from_millis(1), SlowRef::tick);
    sleep_ms(2).await;
    assert_eq!(callboard::System::current().list_tasks().len(), 2);
    cell(0).add(1);
}

#[test]
fn what_is_outside_its_control_is_reported() {
    let select = sim::explore(0..100, async || {
        tokio::select! {
            () = async {} => drop(cell(0).get()),
            () = async {} => drop(cell(0).add(1)),
        }
    });
    let hashed = async || {
        for number in (0..20).collect::<HashSet<_>>() {
            sim::note(number);
        }
    };
    let runs = Cell::new(0);
    let outlived = sim::explore(0..1, async || assert!(runs.replace(1) > 0, "the first run"));
    assert!(outlived.as_ref().unwrap_err().to_string().contains("the first run"));

    for found in [select, sim::explore(0..100, hashed), outlived] {
        let failure = found.unwrap_err();
        assert_eq!(failure.kind(), FailureKind::Unrepeatable);
        assert!(failure.to_string().contains("`select!` that is not `biased`"), "{failure}");
    }
    assert_eq!(Simulation::new().seeds(0..5).check_repeats(false).explore(hashed).unwrap().runs, 5);
}

#[test]
fn blocking_code_that_waits_unseen_is_reported() {
    let simulation = Simulation::new().blocking_limit(Duration::from_millis(20));
    let failure = simulation.explore(async || {
        let (_send, receive) = mpsc::channel::<()>();
        spawn_blocking(move || receive.recv()).await.unwrap().unwrap_err();
    });
    assert_eq!(failure.unwrap_err().kind(), FailureKind::Blocked);
}

#[test]
fn a_run_that_fails_leaves_no_thread_behind() {
    let held = Arc::new(());
    let failure = Simulation::new().seeds(0..1).explore(async || {
        let (held, never) = (held.clone(), spawn_task(std::future::pending::<()>()));
        let _ = spawn_blocking(move || (never.blocking_get(), held)).await;
    });
    assert_eq!(failure.unwrap_err().kind(), FailureKind::Hang);
    assert_eq!(Arc::strong_count(&held), 1);
}

#[test]
fn an_ordinary_runtime_is_not_simulated_afterwards() {
    let ordinary = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        runtime.block_on(async {
            let actor = spawn(super::Cell(1));
            let call = actor.get();
            sim::interrupt(&call);
            assert!(!sim::fault("never", 1.0));
            assert_eq!(call.await.unwrap(), 1);
            actor.id()
        })
    };
    let before = ordinary();
    sim::explore(0..1, async || assert!(sim::fault("always", 1.0))).unwrap();
    assert!(ordinary() > before);
}

struct Spinner(Rc<()>);

#[callboard::actor(local)]
impl Spinner {
    fn count(&self) -> usize {
        Rc::strong_count(&self.0)
    }

    #[expect(clippy::unused_self)]
    fn ask(&self, times: usize) -> bool {
        (0..times).any(|_| context::is_cancelled())
    }
}

#[sim::test(seeds = 0..20)]
async fn a_local_actor_runs_on_a_local_set_of_the_scenarios_own() {
    let count = async { callboard::spawn_local(Spinner(Rc::new(()))).count().await };
    assert_eq!(tokio::task::LocalSet::new().run_until(count).await.unwrap(), 1);
}

#[sim::test(seeds = 0..2)]
async fn an_actor_on_its_own_thread_can_ask_often_whether_it_is_cancelled() {
    let build = || async { Ok::<_, Infallible>(Spinner(Rc::new(()))) };
    let spinner = ActorOptions::new().spawn_on_thread(build).unwrap();
    let start = tokio::time::Instant::now();
    for _ in 0..20 {
        assert!(!spinner.ask(1).await.unwrap());
    }
    assert_eq!(start.elapsed(), Duration::ZERO);
    assert!(!spinner.ask(200).await.unwrap());
}

struct Waiter;

#[callboard::actor]
impl Waiter {
    async fn hear(&self, bell: Arc<tokio::sync::Notify>) {
        bell.notified().await;
    }

    async fn outlive(&self, supervisor: callboard::Supervisor) {
        supervisor.join().await;
    }
}

#[test]
fn waking_a_call_of_a_lost_process_runs_nothing() {
    let report = Simulation::new().by([Interruption::ProcessLoss]).sweep(async || {
        let bell = sim::durable("bell", Arc::<tokio::sync::Notify>::default);
        bell.notify_waiters();
        let task = spawn_task(async move {
            let heard = spawn(Waiter).hear(bell.clone());
            sleep_ms(1).await;
            bell.notify_waiters();
            heard.await.unwrap();
        });
        sim::interrupt(&task);
        task.await
    });
    assert!(report.unwrap().interruptions >= 3);
}

#[sim::test(seeds = 0..16)]
async fn those_that_wait_for_a_supervisor_wake_in_an_order_that_repeats() {
    let mut builder = callboard::Supervisor::builder(callboard::Strategy::OneForOne);
    let _child = builder.child(ActorOptions::new(), async || Ok::<_, Infallible>(Waiter)).unwrap();
    let supervisor = builder.start().await.unwrap();
    let waits: Vec<_> = (0..4).map(|_| spawn(Waiter).outlive(supervisor.clone())).collect();
    sleep_ms(1).await;
    supervisor.stop();
    try_join_all(waits).await.unwrap();
}
