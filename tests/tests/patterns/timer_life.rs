//! What ends a timer, and what does not.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use callboard::{
    ActorOptions, ExitReason, System, TaskHandle, TaskOptions, Timer, cancel, context, spawn_task,
};
use callboard_tests::{
    Gate, HOUR, Journal, Logs, SECOND, Scheduler, Tray, apply, assert_mentions, both_schedulers,
    crash, forever, no_runtime, paused, settle, until, yield_times,
};
use tokio::runtime::Handle;
use tokio::time::{sleep, timeout};

use crate::support::{Worker, WorkerRef, worker, worker_with};

const MILLI: Duration = Duration::from_millis(1);

/// Makes calls that record `tick`, and records `gone` when the timer drops it.
fn tick(journal: Journal) -> impl Fn(&WorkerRef) -> TaskHandle<()> + use<> {
    let probe = journal.on_drop("gone");
    move |worker| {
        let _held = &probe;
        worker.note("tick")
    }
}

#[apply(paused)]
async fn a_timer_that_is_cancelled_from_another_thread_never_fires() {
    let journal = Journal::new();
    let worker = worker(journal);
    let timers =
        [worker.call_after(SECOND, tick(journal)), worker.call_every(SECOND, tick(journal))];
    std::thread::scope(|scope| drop(scope.spawn(|| timers.iter().for_each(Timer::cancel))));
    timers[0].cancel();
    sleep(HOUR).await;
    assert_eq!(journal.entries(), ["start", "gone", "gone"]);
}

#[apply(both_schedulers)]
async fn a_cancel_withdraws_a_call_that_is_already_queued() {
    let journal = Journal::new();
    let worker = worker(journal);
    let gate = worker.occupy().await;
    let timers = [worker.call_after(MILLI, tick(journal)), worker.call_every(MILLI, tick(journal))];
    until(|| worker.pending_calls() == 2).await;
    timers.iter().for_each(Timer::cancel);
    assert_eq!(worker.pending_calls(), 0);
    gate.open();
    worker.serial().await.unwrap();
    assert_eq!(journal.count("tick"), 0);
}

#[apply(no_runtime)]
fn a_cancel_that_comes_while_the_closure_runs_stops_its_call() {
    for call_first in [false, true] {
        Scheduler::MultiThread.run(async move || {
            let (journal, in_closure) = (Journal::new(), Gate::new());
            let worker = worker(journal);
            let busy = worker.occupy().await;
            let timer = worker.call_after(Duration::ZERO, move |worker| {
                let early = call_first.then(|| worker.note("tick"));
                tokio::task::block_in_place(|| in_closure.pass_blocking());
                early.unwrap_or_else(|| worker.note("tick"))
            });
            in_closure.reached(1).await;
            timer.cancel();
            busy.open();
            worker.serial().await.unwrap();
            in_closure.open();
            settle().await;
            worker.serial().await.unwrap();
            assert_eq!(journal.count("tick"), 0);
        });
    }
}

#[apply(both_schedulers)]
async fn no_tick_starts_after_a_cancel_at_any_moment() {
    for round in 0..200 {
        let journal = Journal::new();
        let worker = worker(journal);
        let timer = worker.call_after(Duration::ZERO, tick(journal));
        if round % 2 == 0 {
            settle().await;
        }
        yield_times(round % 16).await;
        let cancelled = worker.run(async move {
            timer.cancel();
            journal.record("cancelled");
        });
        cancelled.await.unwrap();
        journal.recorded("gone").await;
        worker.serial().await.unwrap();
        assert!(
            !journal.entries().iter().skip_while(|it| *it != "cancelled").any(|it| it == "tick")
        );
    }
}

#[apply(both_schedulers)]
async fn a_call_that_cancels_its_own_timer_runs_to_its_end_and_is_the_last() {
    let (journal, timer) = (Journal::new(), Tray::<Timer>::new());
    let (worker, probe) = (worker(journal), journal.on_drop("gone"));
    timer.put(worker.call_every(MILLI, move |worker| {
        let _held = &probe;
        worker.run(async move {
            journal.record("tick");
            timer.take().await.cancel();
            spawn_task(sleep(5 * MILLI)).await.unwrap();
            journal.record("finished");
        })
    }));
    journal.recorded("finished").await;
    journal.recorded("gone").await;
    assert_eq!(journal.count("tick"), 1);
}

#[apply(paused)]
async fn a_closure_that_cancels_its_own_timer_makes_no_call() {
    for options in [TaskOptions::new(), TaskOptions::new().detached()] {
        let (journal, slot) = (Journal::new(), Arc::new(OnceLock::<Timer>::new()));
        let (worker, own) = (worker(journal), slot.clone());
        let timer = worker.with(options).call_every(SECOND, move |worker| {
            own.get().unwrap().cancel();
            worker.note("tick")
        });
        slot.set(timer).unwrap();
        sleep(HOUR).await;
        assert_eq!(journal.entries(), ["start"]);
    }
}

#[apply(paused)]
async fn a_timer_and_its_calls_are_nobodys_children() {
    let (worker, gate) = (worker(Journal::new()), Gate::new());
    let inner = worker.clone();
    let setter = TaskOptions::new().cancel_children_on_exit().spawn(async move {
        inner.call_after(SECOND, move |it| it.hold(gate));
    });
    setter.task_ref().subtree_ended().await;
    cancel(&setter, true);
    gate.reached(1).await;
    let tasks = System::current().list_tasks();
    assert_eq!((tasks.len(), tasks[0].parent), (1, None));
}

#[apply(both_schedulers)]
async fn a_timer_keeps_no_actor_alive_and_goes_with_it() {
    let ends: [fn(&WorkerRef); 4] = [|_| (), |it| it.stop(), |it| it.kill(), |it| drop(it.crash())];
    let idle = {
        drop(System::current());
        Handle::current().metrics().num_alive_tasks()
    };
    for end in ends {
        let journal = Journal::new();
        let worker = worker(journal);
        let _timers =
            [worker.call_after(HOUR, tick(journal)), worker.call_every(HOUR, tick(journal))];
        end(&worker);
        drop(worker);
        until(|| Handle::current().metrics().num_alive_tasks() == idle).await;
        assert_eq!(journal.count("gone"), 2);
    }
}

#[apply(paused)]
async fn timers_whose_calls_overlap_do_not_keep_each_other_going() {
    let worker = worker(Journal::new());
    for period in [2, 3, 5] {
        worker.call_every(period * SECOND, |it| it.run(sleep(7 * SECOND)));
    }
    sleep(20 * SECOND).await;
    let ended = worker.join();
    drop(worker);
    assert_eq!(timeout(HOUR, ended).await.unwrap(), ExitReason::Stopped);
}

#[apply(both_schedulers)]
async fn timers_that_wait_for_room_do_not_keep_each_other_going() {
    let journal = Journal::new();
    let options = ActorOptions::new().max_pending_calls(1).max_concurrency(1);
    let worker = worker_with(&options, journal);
    let slow = move |it: &WorkerRef| {
        journal.record("tick");
        it.run(async { sleep(3 * MILLI).await })
    };
    let timers: Vec<_> = (0..8).map(|_| worker.call_every(MILLI, slow)).collect();
    until(|| journal.count("tick") > 8).await;
    timers[..2].iter().for_each(Timer::cancel);
    worker.reserve().await.unwrap().call(WorkerRef::serial).await.unwrap();
    let ended = worker.join();
    drop(worker);
    assert_eq!(ended.await, ExitReason::Stopped);
}

#[apply(paused)]
async fn a_timer_fires_while_only_a_call_keeps_its_actor_alive() {
    let (journal, gate) = (Journal::new(), Gate::new());
    gate.open();
    worker(journal).run(async move {
        context::myself::<Worker>().unwrap().call_every(10 * SECOND, move |it| it.share(gate));
        forever().await;
    });
    sleep(35 * SECOND).await;
    assert_eq!(gate.arrivals(), 3);
}

#[apply(paused)]
async fn a_timer_survives_restarts_and_ticks_once_for_a_long_one() {
    let journal = Journal::new();
    let options = ActorOptions::new().max_restarts(1).restart_backoff(55 * SECOND, HOUR);
    let worker = worker_with(&options, journal);
    worker.call_every(10 * SECOND, tick(journal));
    worker.crash();
    sleep(65 * SECOND).await;
    assert_eq!(journal.entries(), ["start", "stop", "start", "tick", "tick"]);
}

#[apply(paused)]
async fn a_timer_that_the_state_holds_is_replaced_at_a_restart() {
    struct Heart(Journal, Option<Timer>);
    #[callboard::actor]
    impl Heart {
        #[on_start]
        fn start(&mut self) {
            let myself = context::myself::<Self>().unwrap();
            self.1 = Some(myself.call_every(10 * SECOND, HeartRef::beat).cancel_on_drop());
        }

        fn beat(&self) {
            self.0.record("beat");
        }
    }
    let journal = Journal::new();
    let factory = move || async move { Ok::<_, &str>(Heart(journal, None)) };
    let heart = ActorOptions::new().spawn_with(factory).unwrap();
    for _ in 0..3 {
        heart.ready().await.unwrap();
        heart.restart().unwrap();
    }
    sleep(25 * SECOND).await;
    assert_eq!(journal.count("beat"), 2);
}

#[apply(paused)]
async fn timers_stop_when_shutdown_begins() {
    let journal = Journal::new();
    let worker = worker(journal);
    worker.call_every(SECOND, tick(journal));
    let inner = worker.clone();
    spawn_task(async move {
        sleep(10 * SECOND).await;
        inner.call_after(Duration::ZERO, tick(journal));
        sleep(10 * SECOND).await;
    });
    let report = System::current().shutdown(HOUR).await;
    assert_eq!(report.cancelled, []);
    settle().await;
    assert_eq!(journal.entries(), ["start", "stop", "gone", "gone"]);
}

#[apply(paused)]
async fn a_panic_in_the_closure_is_logged_and_ends_only_the_timer() {
    let logs = Logs::capture();
    let worker = worker(Journal::new());
    worker.call_every(SECOND, |worker| {
        crash();
        worker.serial()
    });
    sleep(HOUR).await;
    assert_eq!(logs.warnings().len(), 1);
    assert_mentions(&logs.warnings()[0], "boom");
    worker.serial().await.unwrap();
}

#[apply(no_runtime)]
fn a_timer_goes_with_its_runtime_and_can_be_set_and_cancelled_afterwards() {
    let journal = Journal::new();
    let (worker, timer) = Scheduler::CurrentThread.runtime().block_on(async {
        let worker = worker(journal);
        let timer = worker.call_every(HOUR, tick(journal));
        (worker, timer)
    });
    worker.call_every(MILLI, tick(journal)).cancel();
    timer.cancel();
    assert_eq!(journal.count("gone"), 2);
}
