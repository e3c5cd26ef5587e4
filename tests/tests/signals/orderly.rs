//! Programs that end by themselves.

use std::thread;
use std::time::Duration;

use callboard::shutdown::{self, Reason, Shutdown, Signal};
use callboard::{ExitReason, TaskErrorKind, TaskInfo, TaskOptions, context, spawn, spawn_task};
use callboard_tests::{
    Counter, Gate, HOUR, Journal, SECOND, Scheduler, apply, forever, in_own_process, isolated,
    kind, now,
};
use tokio::time::{Instant, sleep};

use crate::{install, terminate};

/// Its stop hook records its reason, and then waits at the gate.
struct Store(Journal, Gate);

#[callboard::actor]
impl Store {
    #[on_stop]
    async fn close(&mut self, reason: &ExitReason) {
        self.0.record(format!("closed: {reason:?}"));
        self.1.pass().await;
    }

    fn write(&mut self, entry: &'static str) {
        self.0.record(entry);
    }
}

fn names(tasks: &[TaskInfo]) -> Vec<&str> {
    tasks.iter().map(|task| &*task.name).collect()
}

#[apply(isolated)]
async fn main_can_call_actors_after_the_signal_and_its_result_comes_back() {
    let (shutdown, counter) = (install(HOUR), spawn(Counter::default()));
    let (total, report) = shutdown::run(&shutdown, async |token| {
        counter.add(1).await.unwrap();
        terminate(&token).await;
        counter.add_async(2).await.unwrap();
        spawn_task(counter.add(4)).await.unwrap().unwrap()
    })
    .await;
    assert_eq!((total, shutdown.reason()), (7, Some(Reason::Signal(Signal::Terminate))));
    assert!(report.cancelled.is_empty() && report.abandoned.is_empty(), "{report:?}");
    assert_eq!(kind(counter.total().await), TaskErrorKind::Shutdown);
}

#[apply(isolated)]
async fn stop_hooks_run_after_main_and_the_calls_that_it_left() {
    let (shutdown, journal, gate) = (install(HOUR), Journal::new(), Gate::new());
    gate.open();
    let store = spawn(Store(journal, gate));
    shutdown::run(&shutdown, async |token| {
        terminate(&token).await;
        store.write("awaited").await.unwrap();
        drop(store.write("left"));
    })
    .await;
    assert_eq!(journal.entries(), ["awaited", "left", "closed: Shutdown"]);
    assert!(matches!(now(store.join()), Some(ExitReason::Shutdown)));
}

/// The grace period is in real time and the phases are in Tokio's, which is paused here.
#[test]
fn every_phase_fits_in_what_main_has_left_of_the_grace_period() {
    let path = "signals::orderly::every_phase_fits_in_what_main_has_left_of_the_grace_period";
    in_own_process(path, || {
        Scheduler::Paused.run(async || {
            let (shutdown, journal) = (install(100 * SECOND), Journal::new());
            let stuck = spawn(Store(journal, Gate::new()));
            stuck.ready().await.unwrap();
            let ((left, ended), report) = shutdown::run(&shutdown, async |token| {
                terminate(&token).await;
                thread::sleep(Duration::from_millis(100));
                let named = |name| TaskOptions::new().name(name);
                drop(named("quick").spawn(sleep(SECOND)));
                drop(named("stubborn").spawn_cooperative(forever()));
                drop(named("slow").spawn(async move {
                    context::on_cancel(journal.on_poll("cleanup"));
                    forever().await;
                }));
                (shutdown.time_left().unwrap(), Instant::now())
            })
            .await;

            // Each of the two phases may be rounded up to a whole millisecond.
            let limit = left * 9 / 10 + Duration::from_millis(2);
            assert!((left / 2..=limit).contains(&ended.elapsed()), "{:?}", ended.elapsed());
            assert_eq!(names(&report.cancelled), ["slow"]);
            assert_eq!(names(&report.abandoned), ["stubborn"]);
            assert_eq!(journal.entries(), ["cleanup", "closed: Shutdown"]);
        });
    });
}

#[test]
fn accepted_work_has_most_of_the_grace_period() {
    in_own_process("signals::orderly::accepted_work_has_most_of_the_grace_period", || {
        Scheduler::Paused.run(async || {
            let shutdown = Shutdown::builder().grace(1000 * SECOND).install().unwrap();
            let sleep = |seconds| TaskOptions::new().spawn(tokio::time::sleep(seconds * SECOND));
            let (short, long) = (sleep(650), sleep(750));
            shutdown.trigger();
            shutdown::run(&shutdown, async |_| ()).await;
            assert!(short.await.is_ok() && long.await.unwrap_err().is_cancelled());
        });
    });
}

#[test]
fn with_no_signal_and_no_grace_period_each_phase_has_five_seconds() {
    let path = "signals::orderly::with_no_signal_and_no_grace_period_each_phase_has_five_seconds";
    in_own_process(path, || {
        Scheduler::Paused.run(async || {
            let (shutdown, start) = (Shutdown::install().unwrap(), Instant::now());
            let _stubborn = TaskOptions::new().name("stubborn").spawn_cooperative(forever());
            let ((), report) = shutdown::run(&shutdown, async |_| ()).await;
            assert_eq!((start.elapsed(), shutdown.reason()), (10 * SECOND, None));
            assert_eq!(names(&report.abandoned), ["stubborn"]);
        });
    });
}
