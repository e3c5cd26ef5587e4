//! When a call begins inside the poll of whoever awaits it.
//!
//! These tests use one thread, so that a driver cannot get to the call first.

use std::time::Duration;

use callboard::TaskErrorKind::{DeadlineExceeded, Panicked};
use callboard::{
    ActorOptions, TaskHandle, TaskOptions, TaskState, cancel, context, spawn, spawn_task,
};
use callboard_tests::{
    Gate, HOUR, Journal, Logs, Runner, RunnerRef, SECOND, Scheduler, Serial, Tray, apply, crash,
    forever, kind, no_runtime, now, paused, settle,
};
use tokio::task::{block_in_place, yield_now};

tokio::task_local!(static CALLER: ());

fn sees_caller() -> bool {
    CALLER.try_with(|()| ()).is_ok()
}

async fn runs_inline(call: TaskHandle<bool>) -> bool {
    CALLER.scope((), call).await.unwrap()
}

/// How many calls it takes for a method to be known as short.
const TRIALS: usize = 3;

/// An idle actor whose methods are known to be short.
async fn idle(options: ActorOptions) -> RunnerRef {
    let actor = options.spawn(Runner).unwrap();
    for _ in 0..TRIALS {
        actor.plain(|| ()).await.unwrap();
        actor.plain_shared(|| ()).await.unwrap();
        actor.exclusive(async {}).await.unwrap();
        actor.shared(async {}).await.unwrap();
    }
    settle().await;
    actor
}

#[apply(paused)]
async fn a_plain_call_on_an_idle_actor_runs_in_its_callers_poll() {
    let serial = spawn(Serial::default());
    let runner = idle(ActorOptions::new()).await;
    for _ in 0..TRIALS {
        assert!(!runs_inline(serial.plain(sees_caller)).await, "it is not yet known to be short");
    }
    assert!(runs_inline(serial.plain(sees_caller)).await);
    assert!(runs_inline(runner.plain(sees_caller)).await);
}

#[apply(paused)]
async fn nothing_runs_during_submission() {
    let (actor, journal) = (idle(ActorOptions::new()).await, Journal::new());
    let call = actor.plain(move || journal.record("ran"));
    assert_eq!((call.state(), journal.count("ran")), (TaskState::Queued, 0));
}

#[apply(paused)]
async fn the_option_turns_it_off() {
    let actor = idle(ActorOptions::new().inline(false)).await;
    assert!(!runs_inline(actor.plain(sees_caller)).await);
    assert!(!runs_inline(actor.plain_shared(sees_caller)).await);
    assert!(!runs_inline(actor.exclusive(async { sees_caller() })).await);
}

#[apply(paused)]
async fn an_async_call_begins_there_and_goes_on_elsewhere() {
    let actor = idle(ActorOptions::new()).await;
    let body = || async {
        let first = sees_caller();
        yield_now().await;
        (first, sees_caller())
    };
    for call in [RunnerRef::exclusive, RunnerRef::shared] {
        settle().await;
        assert_eq!(CALLER.scope((), call(&actor, body())).await.unwrap(), (true, false));
    }
}

#[apply(paused)]
async fn a_blocking_call_never_does() {
    let actor = idle(ActorOptions::new()).await;
    for _ in 0..=TRIALS {
        assert!(!runs_inline(actor.blocking(sees_caller)).await);
    }
}

#[apply(paused)]
async fn a_call_with_a_deadline_does_and_still_expires() {
    let actor = idle(ActorOptions::new()).await;
    let timed = || TaskOptions::new().timeout(HOUR);
    assert!(runs_inline(actor.with(timed()).plain(sees_caller)).await);
    let (began, start) = (Tray::new(), tokio::time::Instant::now());
    let call = actor.with(timed()).exclusive(async move {
        began.put(sees_caller());
        forever().await;
    });
    assert_eq!(kind(CALLER.scope((), call).await), DeadlineExceeded);
    assert!(began.take().await);
    assert_eq!(start.elapsed(), HOUR);
    let inherited = timed().spawn(async move { runs_inline(actor.plain(sees_caller)).await });
    assert!(inherited.await.unwrap());
}

#[apply(paused)]
async fn it_never_begins_in_the_poll_of_anybody_but_its_caller() {
    let actor = idle(ActorOptions::new()).await;
    let calls = Tray::new();
    // It is spawned first, so it polls the handle before the call's driver runs.
    let other = spawn_task(async move { runs_inline(calls.take().await).await });
    calls.put(actor.plain(sees_caller));
    assert!(!other.await.unwrap());
}

#[apply(paused)]
async fn a_caller_that_is_dropped_leaves_its_call_running() {
    let (actor, gate, journal) = (idle(ActorOptions::new()).await, Gate::new(), Journal::new());
    let call = actor.exclusive(async move {
        journal.record(format!("began in its caller: {}", sees_caller()));
        gate.pass().await;
        journal.record("ended");
    });
    assert!(now(CALLER.scope((), call)).is_none());
    assert_eq!(journal.entries(), ["began in its caller: true"]);
    gate.open();
    journal.recorded("ended").await;
}

#[apply(paused)]
async fn every_poll_has_the_same_spans_and_the_caller_gets_its_own_back() {
    let (logs, actor) = (Logs::capture(), idle(ActorOptions::new()).await);
    let caller = spawn_task(CALLER.scope((), async move {
        let call = actor.exclusive(async {
            tracing::info!(inline = sees_caller());
            yield_now().await;
            tracing::info!(inline = sees_caller());
        });
        call.await.unwrap();
        tracing::info!("after");
    }));
    caller.await.unwrap();
    let [first, later, after] = logs.lines().try_into().unwrap();
    assert!(first.text.contains("true") && later.text.contains("false"));
    assert_eq!((first.scope.len(), &first.scope), (2, &later.scope));
    assert_eq!(after.scope, first.scope[..1]);
}

#[apply(no_runtime)]
fn it_never_happens_in_another_runtime_that_its_caller_blocks_on() {
    let runtime = Scheduler::MultiThread.runtime();
    let caller = runtime.spawn(async {
        let actor = idle(ActorOptions::new()).await;
        while !runs_inline(actor.plain(sees_caller)).await {}
        let elsewhere = || Scheduler::CurrentThread.runtime();
        block_in_place(|| elsewhere().block_on(runs_inline(actor.plain(sees_caller))))
    });
    assert!(!runtime.block_on(caller).unwrap());
}

#[apply(paused)]
async fn only_a_few_calls_nest_on_one_stack() {
    /// How many calls of the route ran on the first caller's stack.
    fn descend(mut route: Vec<RunnerRef>) -> TaskHandle<usize> {
        let Some(next) = route.pop() else { return TaskHandle::ready(0) };
        next.exclusive(async move { usize::from(sees_caller()) + descend(route).await.unwrap() })
    }

    let _warm = idle(ActorOptions::new()).await;
    let route = (0..10_000).map(|_| spawn(Runner)).collect();
    assert_eq!(CALLER.scope((), descend(route)).await.unwrap(), 4);
}

#[apply(paused)]
async fn a_caller_whose_calls_all_end_in_its_poll_still_yields() {
    let (actor, journal) = (idle(ActorOptions::new()).await, Journal::new());
    tokio::spawn(journal.on_poll("other"));
    let mut calls = 0;
    while journal.count("other") == 0 {
        actor.exclusive(async {}).await.unwrap();
        calls += 1;
        assert!(calls < 100_000, "the caller has kept the thread");
    }
}

#[apply(paused)]
async fn under_paused_time_no_real_clock_decides() {
    let actor = idle(ActorOptions::new()).await;
    actor.plain(|| std::thread::sleep(Duration::from_millis(30))).await.unwrap();
    assert!(runs_inline(actor.plain(sees_caller)).await);
}

#[apply(no_runtime)]
fn a_method_that_turns_slow_no_longer_begins_in_its_caller() {
    Scheduler::CurrentThread.runtime().block_on(async {
        let actor = idle(ActorOptions::new()).await;
        while !runs_inline(actor.plain(sees_caller)).await {}
        actor.plain(|| std::thread::sleep(Duration::from_millis(30))).await.unwrap();
        for _ in 0..100 {
            assert!(!runs_inline(actor.plain(sees_caller)).await);
        }
    });
}

#[apply(no_runtime)]
fn a_slow_method_does_not_defeat_its_callers_timeout() {
    Scheduler::MultiThread.runtime().block_on(async {
        let (actor, gate) = (spawn(Runner), Gate::new());
        let (release, released) = std::sync::mpsc::channel::<()>();
        let call = actor.plain(move || {
            gate.open();
            released.recv().unwrap_err();
        });
        tokio::time::timeout(SECOND / 20, call).await.unwrap_err();
        gate.pass().await;
        drop(release);
    });
}

#[apply(paused)]
async fn it_never_happens_inside_another_plain_call() {
    for inline in [true, false] {
        let outer = idle(ActorOptions::new().inline(inline)).await;
        let inner = idle(ActorOptions::new()).await;
        let ran_nested = outer.plain(move || now(inner.plain(|| ())).is_some());
        assert!(!ran_nested.await.unwrap());
    }
}

#[apply(paused)]
async fn it_never_happens_on_another_runtime_or_a_plain_thread() {
    let actor = idle(ActorOptions::new()).await;
    // The actor's only thread waits here, so a result could only come from the poll itself.
    let poll = || now(actor.plain(|| ())).is_some();
    std::thread::scope(|scope| {
        assert!(!scope.spawn(poll).join().unwrap());
    });
    settle().await;
    std::thread::scope(|scope| {
        let elsewhere = scope.spawn(|| {
            Scheduler::CurrentThread.runtime().block_on(async {
                spawn_task(async {}).await.unwrap();
                poll()
            })
        });
        assert!(!elsewhere.join().unwrap());
    });
}

#[apply(paused)]
async fn it_overtakes_neither_a_queued_nor_a_running_call() {
    let (actor, gate, journal) = (idle(ActorOptions::new()).await, Gate::new(), Journal::new());
    drop(actor.plain(move || journal.record("first")));
    actor.plain(move || journal.record("second")).await.unwrap();
    assert_eq!(journal.entries(), ["first", "second"]);

    drop(actor.shared(gate.pass()));
    gate.reached(1).await;
    assert!(now(actor.plain(|| ())).is_none());
}

#[apply(paused)]
async fn the_call_has_its_own_context_and_the_caller_gets_its_own_back() {
    let actor = idle(ActorOptions::new()).await;
    let mut caller = spawn_task(CALLER.scope((), async move {
        let mut call = actor.plain(|| (sees_caller(), context::current(), spawn_task(forever())));
        let (inline, current, child) = (&mut call).await.unwrap();
        assert!(inline);
        assert_eq!(current, Some(call.task_ref()));
        assert!(context::myself::<Runner>().is_none());
        cancel(&call, true);
        assert!(child.await.unwrap_err().is_cancelled());
        context::current()
    }));
    assert_eq!((&mut caller).await.unwrap(), Some(caller.task_ref()));
}

#[apply(paused)]
async fn its_panic_crashes_the_actor_and_not_the_caller() {
    let (actor, inline) = (idle(ActorOptions::new()).await, Tray::new());
    let call = actor.plain(move || {
        inline.put(sees_caller());
        crash();
    });
    assert_eq!(kind(CALLER.scope((), call).await), Panicked);
    assert!(matches!(actor.join().await, callboard::ExitReason::Crashed(_)));
    assert!(inline.take().await);
}

#[apply(no_runtime)]
fn it_never_happens_in_a_task_of_another_runtime_on_the_same_thread() {
    let [home, other] = [(); 2].map(|()| Scheduler::Paused.runtime());
    let actor = home.block_on(idle(ActorOptions::new()));
    let ran_inline = [&home, &other].map(|runtime| {
        let actor = actor.clone();
        runtime.block_on(runtime.spawn(async move { now(actor.plain(|| ())).is_some() })).unwrap()
    });
    assert_eq!(ran_inline, [true, false]);
}
