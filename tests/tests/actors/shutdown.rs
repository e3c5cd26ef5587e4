//! `System::shutdown` and its report.

use std::time::Duration;

use callboard::TaskErrorKind::{Cancelled, Shutdown};
use callboard::{
    ActorOptions, ExitReason, System, TaskId, TaskInfo, TaskOptions, context, spawn,
    spawn_blocking, spawn_task,
};
use callboard_tests::{
    Counter, Gate, HOUR, Host, Journal, Runner, SECOND, Tray, apply, both_schedulers, forever,
    kind, now, paused, until,
};
use tokio::time::{Instant, sleep};

use crate::service::Plan;

fn ids(tasks: &[TaskInfo]) -> Vec<TaskId> {
    tasks.iter().map(|task| task.id).collect()
}

#[apply(paused)]
async fn an_idle_system_shuts_down_at_once_and_can_do_so_twice() {
    let (system, start, journal) = (System::current(), Instant::now(), Journal::new());
    let actor = Plan::new(journal).spawn_with(ActorOptions::new().keep_alive());
    let unplaced = ActorOptions::new().resource("gpu", 1).spawn(Runner).unwrap();
    actor.ready().await.unwrap();
    for grace in [Duration::MAX, HOUR] {
        let report = system.shutdown(grace).await;
        assert!(report.cancelled.is_empty() && report.abandoned.is_empty(), "{report:?}");
    }
    assert_eq!(start.elapsed(), Duration::ZERO);
    assert!(matches!(now(actor.join()).unwrap(), ExitReason::Shutdown));
    assert!(matches!(now(unplaced.join()).unwrap(), ExitReason::Shutdown));
    assert_eq!(journal.entries(), ["built", "start", "stop", "dropped"]);
    assert_eq!(system.list_actors().len(), 0);
}

#[apply(both_schedulers)]
async fn outside_work_is_refused_while_accepted_work_and_its_children_finish() {
    let (gate, counter) = (Gate::new(), spawn(Counter::default()));
    let hosts: Vec<_> = Host::all().collect();
    let target = counter.clone();
    let accepted = spawn_task(async move {
        gate.pass().await;
        spawn_task(async move { target.add(7).await }).await
    });
    let shutdown = tokio::spawn(System::current().shutdown(HOUR));
    until(|| now(counter.total()).is_some_and(|result| result.is_err())).await;
    for host in hosts {
        for task in [host.run(async {}), host.run_blocking(|| ())] {
            let error = task.await.unwrap_err();
            assert_eq!((error.kind(), error.started()), (Shutdown, false));
        }
    }
    gate.open();
    assert_eq!(accepted.await.unwrap().unwrap().unwrap(), 7);
    let report = shutdown.await.unwrap();
    assert!(report.cancelled.is_empty() && report.abandoned.is_empty(), "{report:?}");
    assert_eq!(kind(spawn_task(async {}).await), Shutdown);
    assert_eq!(kind(spawn(Runner).plain(|| ()).await), Shutdown);
}

#[apply(paused)]
async fn what_outlasts_the_grace_is_cancelled_and_reported() {
    let (actor, journal, start) = (spawn(Runner), Journal::new(), Instant::now());
    let quick = spawn_task(sleep(SECOND));
    let slow = [
        spawn_task(async move {
            context::on_cancel(journal.on_poll("cleanup"));
            forever().await;
        }),
        actor.exclusive(forever()),
        actor.plain(|| ()),
    ];
    let report = System::current().shutdown(5 * SECOND).await;
    assert_eq!(start.elapsed(), 5 * SECOND);
    assert_eq!((report.cancelled.len(), report.abandoned.len()), (3, 0));
    assert_eq!(report.to_string(), "tasks cancelled: 3, abandoned: 0");
    for task in slow {
        assert!(ids(&report.cancelled).contains(&task.id()));
        assert_eq!(kind(now(task).unwrap()), Cancelled);
    }
    quick.await.unwrap();
    assert_eq!(journal.entries(), ["cleanup"]);
}

#[apply(paused)]
async fn its_cancel_turns_no_unwrap_into_a_crash() {
    let (inner, outer) = (spawn(Runner), spawn(Runner));
    drop(inner.exclusive(forever()));
    let target = inner.clone();
    let call = outer.exclusive(async move { target.plain(|| ()).await.unwrap() });
    System::current().shutdown(SECOND).await;
    assert_eq!(kind(call.await), Cancelled);
    assert!(matches!(outer.join().await, ExitReason::Shutdown));
}

#[apply(paused)]
async fn what_outlasts_a_second_grace_is_abandoned() {
    let start = Instant::now();
    let stubborn = TaskOptions::new().name("stubborn").spawn_cooperative(forever());
    let stuck_hook = Plan::new(Journal::new()).stopping_at(Gate::new()).spawn();
    stuck_hook.ready().await.unwrap();
    let report = System::current().shutdown(5 * SECOND).await;
    assert_eq!(start.elapsed(), 10 * SECOND);
    let task = report.abandoned.iter().find(|task| task.id == stubborn.id()).unwrap();
    assert_eq!(task.name, "stubborn");
}

#[apply(both_schedulers)]
async fn a_stuck_blocking_task_is_abandoned() {
    let gate = Gate::new();
    let task = spawn_blocking(move || gate.pass_blocking());
    gate.reached(1).await;
    let report = System::current().shutdown(Duration::from_millis(2)).await;
    gate.open();
    assert_eq!(ids(&report.abandoned), [task.id()]);
    assert_eq!(kind(task.await), Cancelled);
}

#[apply(paused)]
async fn it_never_waits_for_its_own_caller() {
    let start = Instant::now();
    let report = spawn_task(async { System::current().shutdown(HOUR).await }).await.unwrap();
    assert!(report.cancelled.is_empty() && report.abandoned.is_empty(), "{report:?}");
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[apply(paused)]
async fn an_actors_method_can_shut_the_system_down() {
    let (start, reports) = (Instant::now(), Tray::new());
    let (older, actor) = (spawn(Runner), spawn(Runner));
    drop(actor.exclusive(async move { reports.put(System::current().shutdown(HOUR).await) }));
    assert_eq!(reports.take().await.abandoned.len(), 0);
    for actor in [older, actor] {
        assert!(matches!(actor.join().await, ExitReason::Shutdown));
    }
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[apply(paused)]
async fn a_caller_whose_parent_awaits_it_still_gets_its_report() {
    let reports = Tray::new();
    drop(spawn_task(async move {
        spawn_task(async move { reports.put(System::current().shutdown(SECOND).await) }).await
    }));
    let report = tokio::time::timeout(HOUR, reports.take()).await.unwrap();
    assert_eq!(report.abandoned.len(), 0);
}

#[apply(paused)]
async fn a_shielded_call_that_outlasts_the_grace_is_not_reported_as_cancelled() {
    let call = spawn(Runner).shielded(sleep(3 * SECOND));
    let report = System::current().shutdown(2 * SECOND).await;
    assert_eq!((report.cancelled.len(), report.abandoned.len()), (0, 0));
    call.await.unwrap();
}
