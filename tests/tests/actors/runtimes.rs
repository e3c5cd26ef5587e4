//! One system for each runtime, and references that cross between threads and runtimes.

use std::sync::{Arc, Barrier, mpsc};
use std::task::{Context, Wake, Waker};
use std::thread;
use std::time::Duration;

use callboard::TaskErrorKind::{Cancelled, DeadlineExceeded, DependencyFailed, Shutdown};
use callboard::{
    ActorOptions, CancellationToken, ExitReason, System, TaskHandle, TaskOptions, TaskRef,
    TaskState, after, cancel, context, get_actor, spawn, spawn_task,
};
use callboard_tests::{
    Counter, Gate, HOUR, Host, Journal, Runner, Scheduler, Tray, apply, forever, kind, no_runtime,
    now, output_of_own_process, paused, until,
};
use tokio::runtime::Builder;
use tokio::time::{Instant, sleep};

use crate::service::Plan;

const BOTH: [Scheduler; 2] = [Scheduler::CurrentThread, Scheduler::MultiThread];

#[apply(no_runtime)]
fn runtimes_do_not_see_each_other_even_from_one_thread() {
    let runtimes = BOTH.map(Scheduler::runtime);
    let mut counters = Vec::new();
    for runtime in &runtimes {
        let _entered = runtime.enter();
        counters.push(ActorOptions::new().name("hits").spawn(Counter::default()).unwrap());
        drop(spawn_task(forever()));
    }
    for (runtime, counter) in runtimes.iter().zip(counters) {
        runtime.block_on(async {
            assert_eq!(get_actor::<Counter>("hits").unwrap(), counter);
            let system = System::try_current().unwrap();
            assert_eq!((system.list_actors().len(), system.list_tasks().len()), (1, 1));
        });
    }
}

#[apply(no_runtime)]
fn a_new_runtime_inherits_nothing_from_a_dropped_one() {
    let mut kept = Vec::new();
    for scheduler in BOTH.repeat(10) {
        scheduler.runtime().block_on(async {
            assert_eq!(System::current().list_actors().len(), 0);
            let options = ActorOptions::new().name("hits").keep_alive();
            let counter = options.spawn(Counter::default()).unwrap();
            assert_eq!(counter.add(1).await.unwrap(), 1);
            kept.push((counter, System::current()));
        });
        assert!(System::try_current().is_none());
    }
}

#[apply(no_runtime)]
fn every_handle_resolves_when_the_runtime_is_dropped() {
    for scheduler in BOTH {
        let (runtime, gate, journal) = (scheduler.runtime(), Gate::new(), Journal::new());
        let (actor, mut tasks) = runtime.block_on(async {
            let mut tasks = Vec::new();
            for host in Host::all() {
                tasks.push(host.run(journal.on_drop("body").held_by(gate.pass())));
                tasks.push(host.run_cooperative(forever()));
            }
            gate.reached(4).await;
            let unplaced = ActorOptions::new().resource("gpu", 1).spawn(Runner).unwrap();
            tasks.push(unplaced.plain(|| ()));
            tasks.push(after(spawn_task(forever()), TaskHandle::ready));
            // On one thread, these two are never polled.
            tasks.push(spawn_task(forever()));
            let actor = Plan::new(journal).spawn();
            tasks.push(actor.run(forever()));
            (actor, tasks)
        });
        let waiting = tasks.remove(0);
        let waiter = thread::spawn(move || waiting.blocking_get());
        drop(runtime);

        assert_eq!(kind(waiter.join().unwrap()), Shutdown);
        for task in tasks {
            assert_eq!(kind(now(task).unwrap()), Shutdown);
        }
        assert!(matches!(now(actor.join()).unwrap(), ExitReason::Shutdown));
        assert_eq!((journal.count("body"), journal.count("dropped")), (4, 1));
        assert_eq!(kind(now(actor.note("late")).unwrap()), Shutdown);
        let timed = actor.with(TaskOptions::new().timeout(HOUR));
        assert_eq!(kind(now(timed.note("late")).unwrap()), Shutdown);
        assert_eq!(kind(now(actor.ready()).unwrap()), Shutdown);
    }
}

#[apply(no_runtime)]
fn a_dependent_that_runs_while_its_runtime_is_dropped_ends_with_shutdown() {
    /// Holds up the worker that is dropping tasks until this one has ended.
    struct Stall(TaskRef);
    impl Wake for Stall {
        fn wake(self: Arc<Self>) {
            spin_until_ended(&self.0);
        }
    }
    fn spin_until_ended(task: &TaskRef) {
        while !task.state().has_ended() {
            thread::yield_now();
        }
    }

    // Tokio drops tasks in an order that depends on their ids.
    for _ in 0..50 {
        let runtime = Builder::new_multi_thread().worker_threads(2).build().unwrap();
        let (made, tasks) = mpsc::channel();
        runtime.spawn(async move {
            let dependency = spawn_task(forever());
            let (first, mut ended) = (dependency.task_ref(), Box::pin(dependency.ended()));
            // Spawned last, it waits for this worker, which waits for the dependency to be dropped.
            let dependent = after(dependency, TaskHandle::ready);
            let stall = Waker::from(Arc::new(Stall(dependent.task_ref())));
            assert!(ended.as_mut().poll(&mut Context::from_waker(&stall)).is_pending());
            made.send((dependent, ended)).unwrap();
            spin_until_ended(&first);
        });
        let (dependent, _ended) = tasks.recv().unwrap();
        drop(runtime);
        assert_eq!(kind(now(dependent).unwrap()), Shutdown);
    }
}

#[apply(no_runtime)]
fn a_dependency_on_a_runtime_that_is_dropped_fails_a_dependent_on_another() {
    let [dropped, kept] = BOTH.map(Scheduler::runtime);
    let (dependency,) = dropped.block_on(async { (spawn_task(forever()),) });
    let (dependent,) = kept.block_on(async { (after(dependency, TaskHandle::ready),) });
    drop(dropped);
    assert_eq!(kind(dependent.blocking_get()), DependencyFailed);
}

#[apply(no_runtime)]
fn a_blocking_body_is_told_when_the_runtime_is_dropped() {
    for scheduler in BOTH {
        let (runtime, gate) = (scheduler.runtime(), Gate::new());
        gate.open();
        let tasks = runtime.block_on(async {
            let body = move || {
                gate.pass_blocking();
                futures::executor::block_on(context::token().cancelled());
            };
            let tasks: Vec<_> = Host::all().map(|host| host.run_blocking(body)).collect();
            gate.reached(4).await;
            tasks
        });
        // Tokio waits here for every blocking thread.
        drop(runtime);
        for task in tasks {
            assert_eq!(kind(now(task).unwrap()), Shutdown);
        }
    }
}

#[apply(no_runtime)]
fn a_deadline_that_is_set_while_the_runtime_is_dropped_prints_no_panic() {
    const NAME: &str =
        "runtimes::a_deadline_that_is_set_while_the_runtime_is_dropped_prints_no_panic";
    // More threads than cores, so that the drop finds some of them stopped half way.
    let drop_under_callers = || {
        let runtime = Scheduler::CurrentThread.runtime();
        let calling = &Barrier::new(9);
        thread::scope(|scope| {
            for _ in 0..8 {
                let actor = runtime.block_on(async { spawn(Runner) });
                let actor = actor.with(TaskOptions::new().timeout(HOUR));
                scope.spawn(move || {
                    calling.wait();
                    while actor.plain(|| ()).state() == TaskState::Queued
                        && actor.pending_calls() < 500
                    {}
                });
            }
            calling.wait();
            thread::yield_now();
            drop(runtime);
        });
    };
    if let Some(output) =
        output_of_own_process(NAME, || (0..100).for_each(|_| drop_under_callers()))
    {
        assert!(output.status.success() && output.stderr.is_empty());
    }
}

#[apply(no_runtime)]
fn a_task_spawned_on_a_dropped_runtime_resolves() {
    for scheduler in BOTH {
        let handle = scheduler.runtime().handle().clone();
        let _entered = handle.enter();
        for host in Host::all() {
            assert_eq!(kind(now(host.run(async {})).unwrap()), Shutdown);
            assert_eq!(kind(now(host.run_blocking(|| ())).unwrap()), Shutdown);
        }
    }
}

#[apply(no_runtime)]
fn a_thread_with_no_runtime_can_use_every_part_of_a_reference() {
    let runtime = Scheduler::MultiThread.runtime();
    let (actor, system) = runtime.block_on(async { (spawn(Runner), System::current()) });
    assert_eq!(actor.plain(|| 1).blocking_get().unwrap(), 1);
    assert_eq!(actor.shared(async { 2 }).blocking_get().unwrap(), 2);
    assert_eq!(actor.blocking(|| 3).blocking_get().unwrap(), 3);

    let timed = actor.with(TaskOptions::new().timeout(Duration::from_millis(1)));
    assert_eq!(kind(timed.exclusive(forever()).blocking_get()), DeadlineExceeded);
    let token = tokio_util::sync::CancellationToken::new();
    let call = actor.with(TaskOptions::new().cancel_on(token.clone())).exclusive(forever());
    token.cancel();
    assert_eq!(kind(call.blocking_get()), Cancelled);

    assert_eq!(system.list_actors().len(), 1);
    futures::executor::block_on(system.shutdown(HOUR));
    assert!(matches!(now(actor.join()).unwrap(), ExitReason::Shutdown));
}

#[apply(no_runtime)]
fn a_call_from_another_runtime_runs_at_home_and_is_still_a_child() {
    let home = Scheduler::MultiThread.runtime();
    let (actor, id) = (home.block_on(async { spawn(Runner) }), home.handle().id());
    for scheduler in BOTH {
        let actor = actor.clone();
        scheduler.runtime().block_on(async {
            let here = || tokio::runtime::Handle::current().id();
            assert_eq!(actor.plain(here).await.unwrap(), id);
            assert_eq!(actor.shared(async move { here() }).await.unwrap(), id);
            assert_eq!(actor.blocking(here).await.unwrap(), id);

            let mut parent = spawn_task(async move { actor.exclusive(forever()) });
            let call = (&mut parent).await.unwrap();
            cancel(&parent, true);
            assert_eq!(kind(call.await), Cancelled);
        });
    }
}

#[apply(no_runtime)]
fn a_deadline_uses_the_actors_timer_even_while_another_runtime_is_entered() {
    let timerless = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let other = timerless.handle().clone();
    let caller = async move {
        let timed = spawn(Runner).with(TaskOptions::new().timeout(HOUR));
        timed.plain(|| ()).await.unwrap();
        let call = {
            let _entered = other.enter();
            timed.plain(|| 7)
        };
        call.await.unwrap()
    };
    let home = Scheduler::CurrentThread.runtime();
    assert_eq!(home.block_on(home.spawn(caller)).unwrap(), 7);
}

#[apply(no_runtime)]
fn a_task_that_has_entered_another_runtime_still_runs_none_of_its_calls() {
    let idle = Scheduler::CurrentThread.runtime();
    let other = idle.handle().clone();
    let caller = async move {
        let actor = {
            let _entered = other.enter();
            TaskOptions::new().timeout(HOUR).spawn(async {});
            spawn(Runner)
        };
        now(actor.plain(|| ())).is_some()
    };
    let home = Scheduler::CurrentThread.runtime();
    assert!(!home.block_on(home.spawn(caller)).unwrap());
}

#[apply(paused)]
async fn an_idle_system_holds_no_timer() {
    let (actor, other) = (spawn(Runner), spawn(Runner));
    let far = actor.with(TaskOptions::new().timeout(1000 * HOUR));
    let busy = far.shared(async move { other.exclusive(sleep(HOUR)).await });
    far.plain(|| ()).await.unwrap();
    busy.await.unwrap().unwrap();
    sleep(HOUR).await;

    // While the runtime waits for this thread, its clock would jump to any timer that is left.
    let (start, woken) = (Instant::now(), Tray::new());
    thread::spawn(move || {
        thread::sleep(Duration::from_millis(20));
        woken.put(());
    });
    woken.take().await;
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[apply(no_runtime)]
fn a_method_that_blocks_in_place_is_told_when_its_runtime_is_dropped() {
    let (runtime, gate) = (Scheduler::MultiThread.runtime(), Gate::new());
    let calls = runtime.block_on(async {
        let actor = spawn(Runner);
        let running = actor.exclusive(async move {
            tokio::task::block_in_place(|| {
                gate.pass_blocking();
                while !context::is_cancelled() {
                    thread::yield_now();
                }
            });
        });
        gate.reached(1).await;
        let queued = actor.plain(|| ());
        gate.open();
        [running, queued]
    });
    drop(runtime);
    assert_eq!(calls.map(|call| kind(now(call).unwrap())), [Shutdown; 2]);
}

#[apply(no_runtime)]
fn a_calls_own_token_outlasts_the_runtime_of_a_parent_that_had_it_too() {
    let [first, second] = BOTH.map(Scheduler::runtime);
    let token = CancellationToken::new();
    let tethered = TaskOptions::new().cancel_on(token.clone());
    let actor = second.block_on(async { spawn(Runner) }).with(tethered.clone());
    let parent = async { tethered.spawn(async move { [actor.exclusive(forever())] }).await };
    let [call] = first.block_on(parent).unwrap();
    second.block_on(until(|| call.state() == TaskState::Running));
    drop(first);
    token.cancel();
    assert_eq!(kind(second.block_on(call)), Cancelled);
}
