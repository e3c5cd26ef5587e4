//! Programs whose grace period runs out.

use std::thread;
use std::time::Duration;

use callboard::{TaskOptions, shutdown, spawn, spawn_task};
use callboard_tests::{
    Gate, Runner, SECOND, Scheduler, assert_mentions, forever, output_of_own_process,
};

use crate::{install, terminate};

/// Runs `program` as a process, and checks that its exit is forced with a message that names just
/// the tasks in `running`, which is sorted. Returns the process's standard error.
fn assert_forced(
    scheduler: Scheduler,
    running: &[&str],
    program: impl AsyncFnOnce() + Send + 'static,
) -> String {
    let output =
        output_of_own_process(thread::current().name().unwrap(), || scheduler.run(program));
    let output = output.expect("the exit should have been forced");
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert_mentions(&stderr, "forced exit: the grace period of");

    let mut names: Vec<_> = (stderr.lines())
        .filter_map(|line| Some(line.strip_prefix("  still running: ")?.split_once(" (task ")?.0))
        .collect();
    names.sort_unstable();
    assert_eq!(names, running);
    stderr
}

#[test]
fn the_message_names_the_tasks_that_main_still_waits_for() {
    let running = ["Runner.exclusive", "Runner.plain", "upload"];
    assert_forced(Scheduler::MultiThread, &running, async || {
        shutdown::run(&install(Duration::from_millis(100)), async |token| {
            spawn_task(async {}).await.unwrap();
            let actor = spawn(Runner);
            let _calls = (actor.exclusive(forever()), actor.plain(|| ()));
            let upload = TaskOptions::new().name("upload").spawn(forever());
            terminate(&token).await;
            upload.await.unwrap();
        })
        .await;
    });
}

#[test]
fn the_message_names_running_calls_before_all_else() {
    let running: Vec<_> = ["Runner.exclusive"].into_iter().chain(["idle"; 19]).collect();
    assert_forced(Scheduler::MultiThread, &running, async || {
        shutdown::run(&install(Duration::from_millis(100)), async |token| {
            let (actor, gate) = (spawn(Runner), Gate::new());
            let idle = TaskOptions::new().name("idle");
            (0..30).for_each(|_| drop(idle.spawn(gate.pass())));
            let stuck = actor.exclusive(gate.pass());
            (0..30).for_each(|_| drop(actor.plain(|| ())));
            gate.reached(31).await;
            terminate(&token).await;
            stuck.await.unwrap();
        })
        .await;
    });
}

#[test]
fn the_message_names_a_task_that_blocks_the_only_thread() {
    assert_forced(Scheduler::CurrentThread, &["hog"], async || {
        shutdown::run(&install(SECOND), async |token| {
            let gate = Gate::new();
            drop(TaskOptions::new().name("hog").spawn(async move {
                gate.pass().await;
                Gate::new().pass_blocking();
            }));
            terminate(&token).await;
            gate.open();
        })
        .await;
    });
}

#[test]
fn the_message_names_an_abandoned_blocking_task_that_holds_up_the_runtimes_drop() {
    let stderr = assert_forced(Scheduler::Paused, &["stuck"], async || {
        let ((), report) = shutdown::run(&install(2 * SECOND), async |token| {
            let gate = Gate::new();
            drop(TaskOptions::new().name("stuck").spawn_blocking(move || gate.pass_blocking()));
            gate.reached(1).await;
            terminate(&token).await;
            // A paused clock does not jump by itself while a blocking task runs.
            tokio::spawn(async {
                loop {
                    tokio::time::advance(SECOND).await;
                }
            });
        })
        .await;
        eprintln!("returned with {} abandoned", report.abandoned.len());
    });
    assert_mentions(&stderr, "returned with 1 abandoned\nforced exit");
}
