//! What a start has made ends with its state.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use callboard::{
    ActorOptions, Strategy, Supervisor, System, TaskOptions, Topic, context, spawn, spawn_task,
};
use callboard_tests::{
    Gate, HOUR, Journal, Runner, SECOND, Tray, apply, crash, forever, paused, settle,
};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::sleep;

use crate::support::{factory, worker};

type Start = Arc<dyn Fn(OwnerRef) -> BoxFuture<'static, ()> + Send + Sync>;

struct Owner(Start, Journal);

#[callboard::actor]
impl Owner {
    #[on_start]
    async fn start(&self) {
        (self.0)(context::myself::<Self>().unwrap()).await;
    }

    fn note(&self, entry: &'static str) {
        self.1.record(entry);
    }

    fn tick_and_rearm(&self) {
        self.1.record("tick");
        context::myself::<Self>().unwrap().call_after(SECOND, OwnerRef::tick_and_rearm);
    }

    fn crash(&self) {
        self.1.record("crash");
        crash();
    }
}

fn owner<F>(journal: Journal, start: impl Fn(OwnerRef) -> F + Send + Sync + 'static) -> OwnerRef
where
    F: Future<Output = ()> + Send + 'static,
{
    let start: Start = Arc::new(move |owner| start(owner).boxed());
    let build = move || ready(Ok::<_, &str>(Owner(start, journal)));
    ActorOptions::new().max_restarts(3).spawn_with(build).unwrap()
}

async fn crash_three_times(owner: &OwnerRef) {
    for _ in 0..3 {
        owner.crash().await.unwrap_err();
    }
    owner.ready().await.unwrap();
}

#[apply(paused)]
async fn restarts_add_no_timer_subscription_watch_or_task() {
    let (journal, topic, target) = (Journal::new(), Topic::new(), spawn(Runner));
    let (news, watched) = (topic.clone(), target.clone());
    let owner = owner(journal, move |me| {
        me.call_every(SECOND, |it| it.note("tick"));
        news.subscribe(&me, OwnerRef::note);
        me.watch(&watched, |it, _| it.note("ended"));
        spawn_task(async move {
            sleep(SECOND).await;
            journal.record("task");
        });
        ready(())
    });
    crash_three_times(&owner).await;
    assert_eq!(topic.publish("message"), 1);
    target.kill();
    sleep(Duration::from_millis(1500)).await;
    assert_eq!(["tick", "message", "ended", "task"].map(|it| journal.count(it)), [1; 4]);
}

#[apply(paused)]
async fn a_timer_that_sets_its_successor_still_belongs_to_the_start() {
    let journal = Journal::new();
    let owner = owner(journal, |me| async move { drop(me.tick_and_rearm()) });
    sleep(Duration::from_millis(2500)).await;
    crash_three_times(&owner).await;
    settle().await;
    let before = journal.count("tick");
    sleep(10 * SECOND).await;
    assert_eq!(journal.count("tick") - before, 10);
}

#[apply(paused)]
async fn what_is_detached_or_shielded_is_spared() {
    let journal = Journal::new();
    let owner = owner(journal, move |me| async move {
        let later = move || sleep(SECOND).map(move |()| journal.record("spared"));
        TaskOptions::new().detached().spawn(later());
        me.with(TaskOptions::new().detached()).call_after(SECOND, |it| it.note("spared"));
        context::shield(async move || {
            spawn_task(later());
            me.call_after(SECOND, |it| it.note("spared"));
        })
        .await;
    });
    crash_three_times(&owner).await;
    sleep(HOUR).await;
    assert_eq!(journal.count("spared"), 4 * 4);
}

#[apply(paused)]
async fn the_old_task_is_gone_before_the_next_start() {
    let journal = Journal::new();
    let owner = owner(journal, move |_| {
        journal.record("bound");
        spawn_task(journal.on_drop("released").held_by(forever()));
        settle()
    });
    owner.crash().await.unwrap_err();
    owner.ready().await.unwrap();
    owner.kill();
    owner.join().await;
    assert_eq!(journal.entries(), ["bound", "crash", "released", "bound", "released"]);
}

#[apply(paused)]
async fn a_failed_start_leaves_nothing() {
    let options = ActorOptions::new().max_restarts(3);
    let build = async || {
        spawn_task(forever());
        Err::<Runner, _>("no disk")
    };
    options.spawn_with(build).unwrap().join().await;
    assert_eq!(System::current().list_tasks(), []);
}

#[apply(paused)]
async fn a_message_that_waits_at_a_crash_reaches_the_next_state() {
    let (journal, topic) = (Journal::new(), Topic::new());
    let news = topic.clone();
    let owner = owner(journal, move |me| {
        news.subscribe(&me, OwnerRef::note);
        ready(())
    });
    owner.ready().await.unwrap();
    owner.crash();
    topic.publish("message");
    owner.note("after").await.unwrap();
    assert_eq!(journal.entries(), ["crash", "message", "after"]);
}

#[apply(paused)]
async fn a_call_to_another_actor_survives_an_orderly_end_and_not_a_crash() {
    for crashes in [false, true] {
        let journal = Journal::new();
        let audit = worker(journal);
        let (gate, log) = (audit.occupy().await, audit.clone());
        let owner = owner(Journal::new(), move |_| {
            log.note("opened");
            ready(())
        });
        if crashes {
            crash_three_times(&owner).await;
        }
        owner.stop();
        owner.join().await;
        gate.open();
        audit.serial().await.unwrap();
        assert_eq!(journal.count("opened"), 1, "only the last start's is left");
    }
}

#[apply(paused)]
async fn what_another_actor_made_for_a_start_is_that_actors() {
    let (gate, tasks, other) = (Gate::new(), Tray::new(), spawn(Runner));
    let owner = owner(Journal::new(), move |_| {
        other.plain(move || tasks.put(spawn_task(gate.pass()))).map(Result::unwrap)
    });
    crash_three_times(&owner).await;
    gate.open();
    tasks.take().await.await.unwrap();
}

#[apply(paused)]
async fn a_supervisor_that_a_start_started_ends_with_it() {
    let journal = Journal::new();
    let owner = owner(Journal::new(), move |_| async move {
        let mut builder = Supervisor::builder(Strategy::OneForOne);
        let _child = builder.child(ActorOptions::new().name("child"), factory(journal)).unwrap();
        builder.start().await.unwrap();
    });
    crash_three_times(&owner).await;
    assert_eq!((journal.count("start"), journal.count("stop")), (4, 3));
}

#[apply(paused)]
async fn a_watch_that_a_start_sets_on_its_own_actor_tells_of_the_end() {
    let journal = Journal::new();
    let watcher = worker(journal);
    let told = watcher.clone();
    let owner = owner(Journal::new(), move |me| {
        told.watch(&me, |it, _| it.note("ended"));
        ready(())
    });
    owner.ready().await.unwrap();
    owner.stop();
    sleep(HOUR).await;
    assert_eq!(journal.count("ended"), 1);
}
