//! Actors, incidents and totals, as the dashboard reads them.

use std::thread;
use std::time::Duration;

use callboard::__private::inspect::{Protection, Wait};
use callboard::{ActorId, ActorOptions, ExitReason, TaskErrorKind, cancel, spawn};
use callboard::{System, context, spawn_task};
use callboard_tests::{
    Counter, Gate, Runner, SECOND, Scheduler, apply, assert_mentions, crash, forever, kind,
    no_runtime, now, paused, settle,
};
use tokio::time::sleep;

use crate::support::{inspector, named};

#[apply(paused)]
async fn an_actor_shows_its_slots_and_its_queue() {
    let inspector = inspector();
    let actor = ActorOptions::new().max_concurrency(3).max_pending_calls(9).spawn(Runner).unwrap();
    for _ in 0..5 {
        actor.shared(forever());
    }
    settle().await;
    let [view] = &inspector.actors()[..] else { panic!("one actor") };
    assert_eq!((view.running, view.limit), (3, 3));
    assert_eq!((view.pending_calls, view.max_pending_calls), (2, Some(9)));
}

#[apply(paused)]
async fn an_actor_whose_next_call_cannot_start_is_full() {
    let inspector = inspector();
    let [alone, sharing, barred] = [(); 3].map(|()| spawn(Runner));
    alone.exclusive(forever());
    for actor in [&sharing, &barred] {
        actor.shared(forever());
    }
    barred.plain(|| ());
    settle().await;
    let slots = inspector.actors().into_iter().map(|it| (it.running, it.limit, it.is_full));
    assert_eq!(slots.collect::<Vec<_>>(), [(1, 1, true), (1, 1000, false), (1, 1000, true)]);
}

#[apply(paused)]
async fn a_pool_has_the_slots_of_its_members() {
    let inspector = inspector();
    let pool = ActorOptions::new().spawn_pool(2, || async { Ok::<_, String>(Runner) }).unwrap();
    for expected in [(1, 1001, false), (2, 2, true), (2, 2, true)] {
        pool.exclusive(forever());
        settle().await;
        let [view, members @ ..] = &inspector.actors()[..] else { panic!("a pool") };
        assert_eq!(((view.running, view.limit, view.is_full), view.members), (expected, Some(2)));
        assert!(members.iter().all(|member| member.family() == pool.id()));
    }
}

#[apply(paused)]
async fn a_crash_that_repeats_pushes_no_other_out() {
    let inspector = inspector();
    let once = ActorOptions::new().name("once").spawn(Runner).unwrap();
    once.with(named("rare")).plain(crash).await.unwrap_err();
    for _ in 0..300 {
        spawn(Runner).plain(crash).await.unwrap_err();
    }
    settle().await;
    assert_eq!(inspector.crashes().iter().map(|it| it.count).collect::<Vec<_>>(), [1, 300]);
    assert_eq!(inspector.failures().iter().map(|it| it.count).collect::<Vec<_>>(), [1, 300]);
}

#[apply(paused)]
async fn a_task_that_outlasts_a_cancel_says_why() {
    let inspector = inspector();
    let section = || context::shield(async || forever().await);
    let tasks = [
        (spawn(Runner).shielded(forever()), Protection::Shielded),
        (spawn(Runner).cooperative(forever()), Protection::Cooperative),
        (spawn_task(section()), Protection::Section),
    ];
    settle().await;
    for (task, protection) in tasks {
        assert!(!inspector.tree().get(task.id()).unwrap().was_cancelled());
        cancel(&task, true);
        settle().await;
        let tree = inspector.tree();
        let node = tree.get(task.id()).unwrap();
        assert_eq!((node.was_cancelled(), node.protection()), (true, Some(protection)));
    }
}

#[apply(paused)]
async fn a_last_crash_outlasts_the_restart_and_the_crashes_of_others() {
    let inspector = inspector();
    let options = ActorOptions::new().max_restarts(1);
    let actor = options.spawn_with(|| async { Ok::<_, String>(Runner) }).unwrap();
    let call = actor.plain(crash).id();
    actor.plain(|| ()).await.unwrap();
    for number in 0..300 {
        let name = format!("other {number}");
        let other = ActorOptions::new().name(&*name).spawn(Runner).unwrap();
        other.with(named(&name)).plain(crash).await.unwrap_err();
    }
    settle().await;

    let [view] = &inspector.actors()[..] else { panic!("one actor") };
    let last = view.last_crash.as_ref().unwrap();
    assert_eq!((view.restarts, last.task), (1, Some(call)));
    assert_mentions(&last.message, "panicked: boom");
    assert_mentions(&System::current().dump(), "ago it crashed: Runner.plain");
    assert_eq!((inspector.crashes().len(), inspector.failures().len()), (256, 256));
}

#[apply(paused)]
async fn an_actor_is_stopped_or_killed_by_its_id() {
    let inspector = inspector();
    let (stopped, killed) = (spawn(Runner), spawn(Runner));
    let parse = |id: ActorId| id.to_string().parse().unwrap();
    assert!(inspector.stop_actor(parse(stopped.id())) && inspector.kill_actor(parse(killed.id())));
    assert_eq!(stopped.join().await, ExitReason::Stopped);
    assert_eq!(killed.join().await, ExitReason::Killed);
    assert!(!inspector.stop_actor(stopped.id()) && !inspector.kill_actor(killed.id()));
    assert_mentions(&"db".parse::<ActorId>().unwrap_err(), "\"db\" is not an actor id");
}

#[apply(paused)]
async fn a_deadlock_is_kept_with_its_circle() {
    let inspector = inspector();
    let actor = spawn(Runner);
    let myself = actor.clone();
    let outer = actor.exclusive(async move { myself.plain(|| ()).await });
    let (outer, inner) = (outer.id(), outer.await.unwrap().unwrap_err().task_id());
    let [deadlock] = &inspector.deadlocks()[..] else { panic!("one deadlock") };
    assert_eq!(deadlock.latest.circle.iter().map(|it| it.id).collect::<Vec<_>>(), [inner, outer]);
    assert_eq!(deadlock.latest.circle[0].actor.as_ref().unwrap().id, actor.id());
}

#[apply(paused)]
async fn a_failure_outlasts_a_flood_of_successes_and_cancels() {
    let inspector = inspector();
    let failed = spawn_task(async { crash() }).await.unwrap_err().task_id();
    let counter = spawn(Counter::default());
    for _ in 0..1000 {
        counter.add(1).await.unwrap();
        cancel(&counter.add(1), true);
    }
    assert_eq!(inspector.failures().iter().map(|it| it.latest.id()).collect::<Vec<_>>(), [failed]);
    assert_eq!((inspector.recent(5).len(), inspector.recent(5000).len()), (5, 1000));
    let totals = inspector.totals();
    assert_eq!((totals.finished, totals.failed, totals.cancelled), (1000, 1, 1000));
}

#[apply(paused)]
async fn two_totals_give_the_latency_between_them() {
    let inspector = inspector();
    spawn_task(sleep(100 * SECOND)).await.unwrap();
    let before = inspector.totals();
    assert_eq!(before.since(&before).latency(0.5), None);
    for millis in 1..=100 {
        spawn_task(sleep(Duration::from_millis(millis))).await.unwrap();
    }
    let between = inspector.totals().since(&before);
    assert_eq!(between.ended(), 100);
    for percent in 1..=100 {
        let latency = between.latency(f64::from(percent) / 100.0 - 1e-9).unwrap();
        let ratio = latency.as_secs_f64() * 1000.0 / f64::from(percent);
        assert!((0.87..1.13).contains(&ratio), "{percent}%: {latency:?}");
    }
}

#[apply(no_runtime)]
fn a_plain_thread_finds_and_cancels_a_call_while_every_worker_is_blocked() {
    let runtime = Scheduler::MultiThread.runtime();
    let (inspector, actors) =
        runtime.block_on(async { (inspector(), [(); 2].map(|()| spawn(Runner))) });
    let gate = Gate::new();
    let mut blocked = Vec::new();
    for actor in &actors {
        blocked.push(actor.plain(move || gate.pass_blocking()).id());
        while gate.arrivals() < blocked.len() {
            thread::yield_now();
        }
    }
    let queued = actors[0].plain(|| ());

    let tree = inspector.tree();
    let node = tree.get(queued.id()).unwrap();
    assert_eq!((node.wait(), node.waits_on().next().unwrap().id()), (Wait::Slot, blocked[0]));
    cancel(&node.task_ref().unwrap(), true);
    assert_eq!(kind(now(queued).unwrap()), TaskErrorKind::Cancelled);
    assert!(inspector.kill_actor(actors[1].id()));
    assert_eq!((inspector.actors().len(), inspector.recent(10).len()), (2, 2));

    gate.open();
    assert!(!inspector.is_closed());
    drop(runtime);
    assert!(inspector.is_closed());
    assert_eq!(inspector.tree().live(), 0);
}
