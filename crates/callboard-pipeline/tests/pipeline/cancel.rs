//! A run is a task tree.

use std::future::pending;
use std::time::Duration;

use callboard::pipeline::StageState::{Cancelled, Failed, Finished, Running};
use callboard::pipeline::{Pipeline, Report, Request, Stage};
use callboard::{
    Cancel, CancellationToken, System, TaskError, TaskErrorKind, TaskOptions, cancel, cancel_with,
    context, spawn_task,
};
use tokio::time::sleep;

use crate::support::{A, Arrivals, B, C, D, Outcome, gives, hangs, soon, states};

/// "a" finishes, two async ranks of "b" and two blocking ranks of "c" never do, and "d" is left.
struct Stuck {
    request: Request,
    started: Arrivals,
    ended: Arrivals,
}

impl Stuck {
    fn new() -> Self {
        let (started, ended) = (Arrivals::new(), Arrivals::new());
        let enter = {
            let (started, ended) = (started.clone(), ended.clone());
            move || {
                started.arrive();
                ended.on_drop()
            }
        };
        let b = Stage::builder("b").ranks(2).input(&A).body({
            let enter = enter.clone();
            async move |_| {
                let _guard = enter();
                pending::<Outcome<usize>>().await
            }
        });
        let c = Stage::builder("c").ranks(2).input(&A).blocking_body(move |mut cx| {
            let _guard = enter();
            Ok(cx.comm.recv::<usize>().blocking_get()?.1)
        });
        let d = Stage::builder("d").input(B.optional(0)).input(&C).never_skip();
        let pipeline = Pipeline::new([gives(Stage::builder("a"), 1), b, c, gives(d, 0)]).unwrap();
        Self { request: pipeline.want(&A).want(&D), started, ended }
    }

    /// Checks what every kind of cancel leaves, and returns its cause.
    fn check(&self, report: &Report) -> TaskError {
        assert_eq!(self.ended.count(), 4);
        assert_eq!(states(report), [Finished, Cancelled, Cancelled, Cancelled]);
        assert_eq!(report.stage("d").unwrap().started, None);
        assert_eq!(*report.get(&A).unwrap(), 1);
        assert!(report.get(&D).unwrap_err().stage_error().unwrap().is_cancelled());
        cause(report)
    }
}

fn cause(report: &Report) -> TaskError {
    report.result().unwrap_err().inner().downcast_ref::<TaskError>().unwrap().clone()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancel_reaches_every_rank_and_leaves_a_report() {
    let stuck = Stuck::new();
    let run = stuck.request.start().unwrap();
    stuck.started.wait_for(4).await;
    cancel_with(&run.task_ref(), Cancel::new().reason("enough")).unwrap();
    assert_eq!(stuck.check(&soon(run).await).reason(), Some("enough"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_reaches_every_rank() {
    let (stuck, token) = (Stuck::new(), CancellationToken::new());
    let request = stuck.request.clone().options(TaskOptions::new().cancel_on(token.clone()));
    let run = request.start().unwrap();
    stuck.started.wait_for(4).await;
    token.cancel();
    assert_eq!(stuck.check(&soon(run).await).kind(), TaskErrorKind::Cancelled);
}

#[tokio::test(start_paused = true)]
async fn a_deadline_reaches_every_rank() {
    let stuck = Stuck::new();
    let timeout = Duration::from_secs(5);
    let run = stuck.request.clone().options(TaskOptions::new().timeout(timeout)).start().unwrap();
    stuck.started.wait_for(4).await;
    tokio::time::advance(timeout).await;
    let report = soon(run).await;
    assert_eq!(stuck.check(&report).kind(), TaskErrorKind::DeadlineExceeded);
    assert_eq!(report.stage("b").unwrap().elapsed, timeout);
}

#[tokio::test(flavor = "multi_thread")]
async fn ranks_are_below_their_stage_and_the_run_is_below_its_caller() {
    let stuck = Stuck::new();
    let request = stuck.request.clone();
    let caller = TaskOptions::new().name("caller").spawn(async move { request.start() });
    let top = caller.task_ref();
    let run = caller.await.unwrap().unwrap();
    stuck.started.wait_for(4).await;

    let tasks = System::current().list_tasks();
    let rank = tasks.iter().find(|task| task.name == "c[1]");
    let above =
        std::iter::successors(rank, |task| tasks.iter().find(|it| Some(it.id) == task.parent));
    assert_eq!(above.map(|task| &task.name).collect::<Vec<_>>(), ["c[1]", "c", "pipeline"]);

    cancel(&top, true);
    stuck.check(&soon(run).await);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_cancelled_before_it_starts_runs_nothing() {
    let run = Stuck::new().request.start().unwrap();
    let mut progress = run.progress();
    run.cancel();
    let report = soon(run).await;
    assert_eq!(states(&report), [Cancelled; 4]);
    assert!(!cause(&report).started());
    assert!(report.get(&A).unwrap_err().stage_error().unwrap().is_cancelled());

    while soon(progress.changed()).await {}
    assert!(progress.stages().iter().all(|stage| stage.state == Cancelled));
}

#[tokio::test(start_paused = true)]
async fn a_forced_cancel_leaves_a_report_too() {
    let pipeline =
        Pipeline::new([gives(Stage::builder("a"), 1), hangs(Stage::builder("b").input(&A))]);
    let run = pipeline.unwrap().want(&A).want(&B).start().unwrap();
    sleep(Duration::from_secs(1)).await;
    cancel_with(&run.task_ref(), Cancel::new().force(true)).unwrap();
    let report = soon(run).await;
    assert_eq!((states(&report), *report.get(&A).unwrap()), (vec![Finished, Cancelled], 1));
}

#[tokio::test(start_paused = true)]
async fn a_cancel_does_not_hide_an_earlier_failure() {
    let a = Stage::builder("a").ranks(2).body(async |cx| match cx.rank() {
        0 => pending::<Outcome<usize>>().await,
        _ => Err("broken".into()),
    });
    let options = TaskOptions::new().timeout(Duration::from_millis(100));
    let report = soon(Pipeline::new([a]).unwrap().want(&A).options(options).start().unwrap()).await;
    assert_eq!((states(&report), report.result().unwrap_err().rank()), (vec![Failed], Some(1)));
}

#[tokio::test(start_paused = true)]
async fn no_cancel_hides_the_failure_of_a_stage_that_has_yet_to_end() {
    for force in [false, true] {
        let a = Stage::builder("a").ranks(2).body(async |cx| match cx.rank() {
            0 => {
                context::shield(async || sleep(Duration::from_secs(10)).await).await;
                Ok(0_usize)
            }
            _ => Err("broken".into()),
        });
        let pipeline = Pipeline::new([hangs(Stage::builder("b")), a]).unwrap();
        let run = pipeline.want(&A).want(&B).start().unwrap();
        sleep(Duration::from_secs(2)).await;
        let failing = run.progress().stages().pop().unwrap();
        assert_eq!((failing.state, failing.error.unwrap().rank()), (Running, Some(1)));

        cancel_with(&run.task_ref(), Cancel::new().force(force)).unwrap();
        let report = soon(run).await;
        assert_eq!(states(&report), [Cancelled, Failed]);
        assert_eq!(report.result().unwrap_err().inner().to_string(), "broken");
        assert_eq!(report.get(&A).unwrap_err().stage_error().unwrap().rank(), Some(1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_plain_cancel_spares_the_running_stages_and_starts_no_other() {
    let a = Stage::builder("a").body(async |_| {
        sleep(Duration::from_secs(2)).await;
        Ok(1_usize)
    });
    let pipeline = Pipeline::new([a, gives(Stage::builder("b").input(&A), 2)]).unwrap();
    let run = pipeline.want(&B).start().unwrap();
    sleep(Duration::from_secs(1)).await;
    cancel(&run.task_ref(), false);
    let report = soon(run).await;
    assert_eq!(states(&report), [Finished, Cancelled]);
    assert_eq!(report.stage("b").unwrap().started, None);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_reaches_what_a_finished_stage_left_running() {
    let ended = Arrivals::new();
    let a = Stage::builder("a").body({
        let ended = ended.clone();
        async move |_| {
            let guard = ended.on_drop();
            spawn_task(async move {
                let _guard = guard;
                pending::<()>().await;
            });
            Ok(0_usize)
        }
    });
    let mut run = Pipeline::new([a]).unwrap().want(&A).start().unwrap();
    soon(&mut run).await.result().unwrap();
    assert_eq!(ended.count(), 0);
    run.cancel();
    ended.wait_for(1).await;
}
