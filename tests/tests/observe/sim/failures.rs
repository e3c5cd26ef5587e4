//! What a failure says, and the ways to replay it.

use std::process::Command;

use callboard::sim::{self, Failure, FailureKind, Interruption, Seed, Simulation};
use callboard::{spawn, spawn_task};

use super::{cell, sleep_ms};

async fn race() {
    let row = cell(0);
    let writer = row.clone();
    let write = spawn_task(async move { writer.set(1).await.unwrap() });
    spawn_task(async {}).await.unwrap();
    assert_eq!(row.get().await.unwrap(), 1, "the write is late");
    write.await.unwrap();
}

fn found() -> Failure {
    sim::explore(0..100, race).unwrap_err()
}

#[test]
fn a_failure_tells_what_happened_in_order() {
    let text = found().to_string();
    let mut rest = &*text;
    for words in [
        &format!("the scenario panicked at {}:", file!()),
        "the write is late",
        "0ns  the scenario begins",
        "the scenario spawns task (task 1)",
        "the scenario calls Cell.get (task 3) on Cell (actor 1)",
        "Cell.get (task 3) finishes",
        &format!("CALLBOARD_SIM_SEED={}\n", found().seed()),
    ] {
        rest =
            rest.split_once(words).unwrap_or_else(|| panic!("no {words:?} in place in\n{text}")).1;
    }
}

#[test]
fn only_the_faults_that_it_takes_are_left() {
    let failure = sim::explore(0..100, async || {
        let down: Vec<_> =
            (0..40).filter(|it| sim::fault(format_args!("disk {it} fails"), 0.5)).collect();
        assert!(!(down.contains(&7) && down.contains(&31)));
    });
    assert_eq!(
        failure.unwrap_err().faults().collect::<Vec<_>>(),
        ["disk 7 fails", "disk 31 fails"]
    );
}

#[test]
fn an_await_inside_a_macro_has_its_line() {
    struct Waiter(bool);

    const LINE: u32 = line!() + 7;
    #[callboard::actor]
    impl Waiter {
        #[call(interruptible)]
        async fn wait(&mut self) {
            sleep_ms(1).await;
            self.0 = true;
            tokio::join!(sleep_ms(1), sleep_ms(2));
            self.0 = false;
        }

        fn is_torn(&self) -> bool {
            self.0
        }
    }

    let failure = sim::sweep(async || {
        let waiter = spawn(Waiter(false));
        sim::interrupt(&waiter.wait());
        assert!(!waiter.is_torn().await.unwrap());
    });
    let fault = failure.unwrap_err().faults().collect::<String>();
    assert!(fault.ends_with(&format!("{}:{LINE}", file!())), "{fault}");
}

#[test]
fn each_way_to_fail_has_its_kind() {
    let kind = |found: Result<_, Failure>| found.map(drop).unwrap_err().kind();
    assert_eq!(kind(sim::replay(0, async || Err::<(), _>("no"))), FailureKind::Error);
    assert_eq!(kind(sim::replay(0, std::future::pending::<()>)), FailureKind::Hang);
    assert_eq!(kind(sim::replay(0, async || drop(spawn_task(sleep_ms(1))))), FailureKind::OpenTask);
    assert_eq!(kind(sim::sweep(async || ())), FailureKind::NothingToInterrupt);

    let no_call = async || sim::interrupt(&spawn_task(async {}));
    let crashes = Simulation::new().by([Interruption::Crash]);
    assert_eq!(kind(crashes.sweep(no_call)), FailureKind::NothingToInterrupt);

    let spin = Simulation::new().step_limit(50).replay(0, async || {
        while !sim::has_restarted() {
            tokio::task::yield_now().await;
        }
    });
    assert!(spin.unwrap_err().to_string().contains("50 steps, which is the `step_limit`"));
}

#[test]
fn a_seed_reads_back_and_bad_text_is_refused() {
    for text in
        ["17", "0/cancel:3/order:none/faults:none", "4/process-loss:0/order:1.2,5.1/faults:0.0,9.3"]
    {
        assert_eq!(text.parse::<Seed>().unwrap().to_string(), text);
    }
    for text in
        ["", "-1", "1/", "1/cancel", "1/flood:2", "1/order:3", "1/order:5.1,2.1", "1/faults:"]
    {
        let error = text.parse::<Seed>().unwrap_err().to_string();
        assert!(error.starts_with(&format!("{text:?} is not a seed")), "{error}");
    }
}

#[test]
#[should_panic = "not from async code"]
fn a_simulation_inside_a_runtime_is_refused() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let _ = runtime.block_on(async { sim::explore(0..1, async || ()) });
}

/// Its one seed passes. The test below gives it others.
#[sim::test(seeds = 0..1)]
async fn subject_of_the_environment() {
    let is_chosen =
        ["CALLBOARD_SIM_SEED", "CALLBOARD_SIM_SEEDS"].iter().any(|it| std::env::var(it).is_ok());
    if is_chosen && std::env::var("CALLBOARD_SIM_TRACE").is_ok() {
        race().await;
    }
}

#[test]
fn the_environment_replays_a_failure_and_saves_its_trace() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace.json");
    let run = |name: &str, value: &str| {
        let mut test = Command::new(std::env::current_exe().unwrap());
        test.arg("subject_of_the_environment").env("CALLBOARD_SIM_TRACE", &path).env(name, value);
        let output = test.output().unwrap();
        assert!(!output.status.success());
        String::from_utf8(output.stdout).unwrap()
    };
    let text = found().to_string();
    assert!(run("CALLBOARD_SIM_SEED", "twelve").contains("CALLBOARD_SIM_SEED cannot be read"));
    assert!(run("CALLBOARD_SIM_SEEDS", "100").contains(&text));
    assert!(run("CALLBOARD_SIM_SEED", &found().seed().to_string()).contains(&text));

    let trace: serde_json::Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let find = |name: &str| {
        events.iter().find(|it| it["name"] == name || it["args"]["name"] == name).unwrap()
    };
    assert_eq!(find("Cell.get (task 3) finishes")["tid"], find("Cell.get (task 3)")["tid"]);
}
