//! Members that end are replaced, and a pool can be a supervisor's child.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use callboard::TaskErrorKind::{ActorDied, Panicked};
use callboard::{ActorOptions, ExitReason, Strategy, Supervisor, System};
use callboard_tests::{
    Counter, Gate, HOUR, Journal, SECOND, apply, assert_mentions, both_schedulers, kind, now,
    paused, settle,
};
use futures::future::try_join_all;
use tokio::time::sleep;

use crate::support::{Worker, WorkerRef, factory, open_gate, pool};

/// A factory that fails while the switch is on.
fn flaky(journal: Journal) -> (Arc<AtomicBool>, impl Fn() -> Built + Clone + Send + 'static) {
    let (broken, build) = (Arc::new(AtomicBool::new(false)), factory(journal));
    (broken.clone(), move || if broken.load(SeqCst) { ready(Err("no disk")) } else { build() })
}

type Built = std::future::Ready<Result<Worker, &'static str>>;

#[apply(both_schedulers)]
async fn a_key_keeps_its_order_when_its_member_stops() {
    let (journal, gate) = (Journal::new(), Gate::new());
    let pool = pool(2, ActorOptions::new(), journal).await;
    let held = pool.by_key("key").hold(gate);
    pool.by_key("key").stop();
    let (later, old) = (Gate::new(), pool.by_key("key"));
    // The old member takes these, since it still has a call from before its stop.
    old.hold(later);
    old.note("first");
    gate.open();
    held.await.unwrap();
    let last = pool.by_key("key").note("second");
    assert_ne!(pool.by_key("key"), old);
    settle().await;
    later.open();
    last.await.unwrap();
    assert_eq!(journal.entries()[2..], ["first", "stop", "start", "second"]);
}

#[apply(both_schedulers)]
async fn a_member_is_replaced_however_it_ends() {
    let ends: [fn(&WorkerRef); 3] = [|it| it.stop(), |it| it.kill(), |it| drop(it.crash())];
    for end in ends {
        let pool = pool(2, ActorOptions::new(), Journal::new()).await;
        for member in pool.members() {
            end(&member);
            member.join().await;
        }
        let gate = Gate::new();
        let calls = [pool.hold(gate), pool.hold(gate)];
        gate.reached(2).await;
        gate.open();
        try_join_all(calls).await.unwrap();
        let ended = pool.join();
        drop(pool);
        assert_eq!(ended.await, ExitReason::Stopped);
        assert_eq!(System::current().list_actors(), []);
    }
}

#[apply(paused)]
async fn no_call_that_waits_in_the_pool_is_lost_to_crashes() {
    let pool = pool(1, ActorOptions::new(), Journal::new()).await;
    let calls: Vec<_> = (0..20).map(|item| (pool.crash(), pool.push(item))).collect();
    for (crash, push) in calls {
        assert_eq!(kind(crash.await), Panicked);
        push.await.unwrap();
    }
}

#[apply(paused)]
async fn a_seat_is_filled_again_after_an_outage() {
    let (journal, gate) = (Journal::new(), Gate::new());
    let (broken, build) = flaky(journal);
    let pool = ActorOptions::new().spawn_pool(2, build).unwrap();
    pool.ready().await.unwrap();
    broken.store(true, SeqCst);
    pool.members()[0].kill();
    sleep(60 * SECOND).await;
    pool.serial().await.unwrap();
    broken.store(false, SeqCst);
    let _calls = [pool.hold(gate), pool.hold(gate)];
    gate.reached(2).await;
    assert_eq!(System::current().list_actors().len(), 3);
}

#[apply(paused)]
async fn a_pool_fails_with_the_cause_once_no_member_can_start() {
    let (broken, build) = flaky(Journal::new());
    let pool = ActorOptions::new().spawn_pool(2, build).unwrap();
    pool.ready().await.unwrap();
    broken.store(true, SeqCst);
    pool.members().iter().for_each(|member| member.kill());
    assert_mentions(&pool.serial().await.unwrap_err(), "no disk");
    assert!(matches!(pool.join().await, ExitReason::StartFailed(_)));
}

#[apply(both_schedulers)]
async fn a_kill_of_the_pool_reaches_a_member_that_is_leaving() {
    let pool = pool(1, ActorOptions::new(), Journal::new()).await;
    let gate = Gate::new();
    let first = pool.by_key(&0).hold(gate);
    pool.by_key(&0).stop();
    let call = pool.by_key(&0).hold(Gate::new());
    gate.open();
    first.await.unwrap();
    let later = pool.by_key(&0).serial();
    pool.kill();
    assert_eq!((kind(call.await), kind(later.await)), (ActorDied, ActorDied));
    assert_eq!(pool.join().await, ExitReason::Killed);
}

#[apply(both_schedulers)]
async fn a_supervised_pool_starts_restarts_and_stops_in_its_place() {
    let journal = Journal::new();
    let mut builder = Supervisor::builder(Strategy::RestForOne);
    let first = builder.child(ActorOptions::new(), factory(journal)).unwrap();
    let pool = builder.pool(ActorOptions::new(), 2, factory(journal)).unwrap();
    let early = pool.by_key(&1).serial();
    settle().await;
    assert_eq!(journal.count("start"), 0);
    let supervisor = builder.start().await.unwrap();
    assert_eq!(journal.count("start"), 3);
    early.await.unwrap();

    // The running call is cut short, and the one behind it is kept for the new state.
    let (gate, member) = (Gate::new(), pool.by_key(&1));
    let (running, kept) = (member.hold(gate), member.serial());
    gate.reached(1).await;
    assert_eq!(kind(first.crash().await), Panicked);
    assert_eq!(kind(running.await), ActorDied);
    assert!(kept.await.unwrap() >= 2);
    pool.ready().await.unwrap();
    assert_eq!((journal.count("stop"), journal.count("start")), (3, 6));

    let accepted: Vec<_> = (0..10).map(|_| pool.hold(open_gate())).collect();
    supervisor.stop();
    assert_eq!(supervisor.join().await, ExitReason::Stopped);
    try_join_all(accepted).await.unwrap();
    assert_eq!((journal.count("stop"), System::current().list_actors()), (6, vec![]));
}

#[apply(paused)]
async fn a_members_crash_is_the_pools_affair_and_an_outage_is_the_supervisors() {
    let (journal, (broken, build)) = (Journal::new(), flaky(Journal::new()));
    let mut builder = Supervisor::builder(Strategy::OneForAll).max_restarts(2, HOUR);
    let _sibling = builder.child(ActorOptions::new(), factory(journal)).unwrap();
    let pool = builder.pool(ActorOptions::new(), 2, build).unwrap();
    let supervisor = builder.start().await.unwrap();
    for _ in 0..5 {
        assert_eq!(kind(pool.crash().await), Panicked);
    }
    pool.serial().await.unwrap();
    assert_eq!(journal.count("start"), 1);

    broken.store(true, SeqCst);
    pool.members().iter().for_each(|member| member.kill());
    let waiting = pool.serial();
    assert_mentions(&supervisor.join().await, "no disk");
    assert_mentions(&waiting.await.unwrap_err(), "no disk");
    assert_eq!((journal.count("start"), System::current().list_actors()), (3, vec![]));
}

#[apply(both_schedulers)]
async fn a_permanent_pool_comes_back_after_a_stop() {
    let journal = Journal::new();
    let mut builder = Supervisor::builder(Strategy::OneForOne);
    let pool = builder.pool(ActorOptions::new(), 2, factory(journal)).unwrap();
    let _supervisor = builder.start().await.unwrap();
    pool.stop();
    pool.ready().await.unwrap();
    assert!(pool.serial().await.unwrap() >= 2);
    System::current().shutdown(HOUR).await;
    assert_eq!((journal.count("stop"), now(pool.join())), (4, Some(ExitReason::Shutdown)));
}

#[apply(paused)]
async fn a_pool_whose_supervisor_never_starts_ends_with_it() {
    let mut builder = Supervisor::builder(Strategy::OneForOne);
    let build = || ready(Ok::<_, &str>(Counter::default()));
    let pool = builder.pool(ActorOptions::new(), 2, build).unwrap();
    let calls = [pool.add(1), pool.by_key(&1).add(1)];
    drop(builder);
    for call in calls {
        assert_eq!(kind(call.await), ActorDied);
    }
    assert_eq!(pool.join().await, ExitReason::Stopped);
}

#[apply(paused)]
async fn a_member_that_stops_as_it_starts_is_not_replaced_without_a_pause() {
    struct Quitter(Journal);

    #[callboard::actor]
    impl Quitter {
        #[on_start]
        fn start(&self) {
            self.0.record("start");
            callboard::context::myself::<Self>().unwrap().stop();
        }
    }

    let journal = Journal::new();
    let build = move || ready(Ok::<_, &str>(Quitter(journal)));
    let _pool = ActorOptions::new().spawn_pool(1, build).unwrap();
    sleep(SECOND).await;
    assert!((2..=101).contains(&journal.count("start")), "{}", journal.count("start"));
}
