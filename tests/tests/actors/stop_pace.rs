//! A shutdown keeps its order while time allows, and runs every hook that can finish.

use std::future::ready;
use std::time::Duration;

use callboard::{
    ActorOptions, ChildOptions, ExitReason, RestartPolicy, Strategy, Supervisor, System, get_actor,
    spawn,
};
use callboard_tests::{Gate, HOUR, Journal, SECOND, Tray, apply, assert_mentions, forever, paused};
use tokio::time::{Instant, sleep};

use crate::service::{Plan, Service, ServiceRef};

const MILLI: Duration = Duration::from_millis(1);

/// Takes `time` to stop, and then writes to its store, or else to the journal.
struct Saver {
    time: Duration,
    journal: Journal,
    store: Option<ServiceRef>,
}

#[callboard::actor]
impl Saver {
    #[on_stop]
    async fn save(&mut self) {
        sleep(self.time).await;
        match &self.store {
            Some(store) => _ = store.note("saved").await,
            None => self.journal.record("saved"),
        }
    }
}

fn savers(
    count: usize,
    time: Duration,
    journal: Journal,
    store: Option<&ServiceRef>,
) -> Vec<SaverRef> {
    (0..count).map(|_| spawn(Saver { time, journal, store: store.cloned() })).collect()
}

#[apply(paused)]
async fn a_stuck_hook_spares_every_hook_that_fits_in_the_grace_period() {
    let journal = Journal::new();
    let _healthy = [MILLI, 4900 * MILLI].map(|time| savers(3, time, journal, None));
    let plan = Plan::new(Journal::new()).stopping_at(Gate::new());
    let stuck = plan.spawn_with(ActorOptions::new().name("stuck"));
    let start = Instant::now();
    let report = System::current().shutdown(5 * SECOND).await;
    assert_eq!((journal.count("saved"), start.elapsed()), (6, 10 * SECOND));
    assert_eq!(report.killed.iter().map(|actor| actor.id).collect::<Vec<_>>(), [stuck.id()]);
    assert_mentions(&report, "actors killed: Service \"stuck\"");
}

#[apply(paused)]
async fn very_many_quick_hooks_all_run_and_reach_their_store() {
    let journal = Journal::new();
    let store = Plan::new(journal).spawn();
    let _sessions = savers(10_000, 200 * MILLI, journal, Some(&store));
    let report = System::current().shutdown(5 * SECOND).await;
    assert_eq!((journal.count("saved"), journal.count("stop"), report.killed), (10_000, 1, vec![]));
}

#[apply(paused)]
async fn a_hook_that_awaits_a_stuck_actor_holds_up_no_other() {
    let journal = Journal::new();
    let _healthy = savers(3, SECOND, journal, None);
    let stuck = Plan::new(Journal::new()).spawn();
    let _waiting = Plan::new(Journal::new())
        .on_stop(move || {
            let call = stuck.run(forever());
            async { call.await.map_err(|_| "lost") }
        })
        .spawn();
    let report = System::current().shutdown(5 * SECOND).await;
    assert_eq!((journal.count("saved"), report.killed.len()), (3, 2));
}

#[apply(paused)]
async fn the_hooks_of_a_large_pool_overlap_too() {
    let journal = Journal::new();
    let build = move || ready(Ok::<_, &str>(Saver { time: SECOND, journal, store: None }));
    let _pool = ActorOptions::new().spawn_pool(100, build).unwrap();
    let report = System::current().shutdown(5 * SECOND).await;
    assert_eq!((journal.count("saved"), report.killed), (100, vec![]));
}

#[apply(paused)]
async fn a_supervisors_declared_order_counts_and_not_the_order_of_creation() {
    let journal = Journal::new();
    let mut inner = Supervisor::builder(Strategy::OneForOne);
    let client = async move || {
        get_actor::<Service>("store").map(|store| Saver {
            time: MILLI,
            journal,
            store: Some(store),
        })
    };
    let _pool = inner.pool(ActorOptions::new(), 2, client).unwrap();
    let _client = inner.child(ActorOptions::new(), client).unwrap();
    let mut root = Supervisor::builder(Strategy::RestForOne);
    let store = move || ready(Ok::<_, &str>(Plan::new(journal).build()));
    let _store = root.child(ActorOptions::new().name("store"), store).unwrap();
    root.nest(RestartPolicy::Permanent, inner);
    let _root = root.start().await.unwrap();
    System::current().shutdown(HOUR).await;
    assert_eq!(journal.entries()[2..], ["saved", "saved", "saved", "stop", "dropped"]);
}

#[apply(paused)]
async fn an_actor_can_call_what_its_start_spawned() {
    let journal = Journal::new();
    let build = async move || {
        Ok::<_, &str>(Saver { time: MILLI, journal, store: Some(Plan::new(journal).spawn()) })
    };
    let _owner = ActorOptions::new().spawn_with(build).unwrap();
    System::current().shutdown(HOUR).await;
    assert_eq!(journal.entries()[2..], ["saved", "stop", "dropped"]);
}

struct Ledger(Tray<ExitReason>);

#[callboard::actor]
impl Ledger {
    #[call(shielded)]
    async fn post(&mut self, gate: Gate) {
        gate.pass().await;
    }

    #[on_stop]
    fn save(&self, reason: &ExitReason) {
        self.0.put(reason.clone());
    }
}

#[apply(paused)]
async fn a_hook_is_told_of_a_crash_if_its_supervisor_tore_the_state_to_stop_it() {
    let (gate, reasons) = (Gate::new(), Tray::new());
    let mut builder = Supervisor::builder(Strategy::OneForOne);
    let options = ChildOptions::new(ActorOptions::new());
    let ledger = builder.child(options, move || ready(Ok::<_, &str>(Ledger(reasons)))).unwrap();
    let supervisor = builder.start().await.unwrap();
    ledger.post(gate);
    gate.reached(1).await;
    supervisor.stop();
    assert!(matches!(reasons.take().await, ExitReason::Crashed(_)));
}
