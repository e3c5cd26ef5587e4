//! Actors by key.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use callboard::TaskErrorKind::{ActorDied, Panicked, Store};
use callboard::{ActorOptions, ExitReason, Keyed, SpawnError, System, TaskOptions, context};
use callboard_tests::{
    Counter, Gate, HOUR, Journal, SECOND, apply, assert_mentions, both_schedulers, crash, kind,
    paused, settle,
};
use tokio::time::sleep;

struct Session {
    journal: Journal,
    stop: Option<Gate>,
}

#[callboard::actor]
impl Session {
    fn note(&mut self, event: &str) {
        self.journal.record(format!("{} {event}", context::key().unwrap()));
    }

    fn hold_stop(&mut self, gate: Gate) {
        self.stop = Some(gate);
    }

    async fn wait(&self, time: Duration) {
        sleep(time).await;
    }

    fn crash(&mut self) {
        self.note("crashes");
        crash();
    }

    #[on_stop]
    async fn stop(&mut self) {
        if let Some(gate) = self.stop {
            gate.pass().await;
        }
        self.note("stops");
    }
}

fn sessions(options: &ActorOptions) -> (Keyed<Session>, Journal) {
    let journal = Journal::new();
    let keyed = options.spawn_keyed(async move |key| {
        journal.record(format!("{key} starts"));
        Ok::<_, String>(Session { journal, stop: None })
    });
    (keyed.unwrap(), journal)
}

fn minute() -> ActorOptions {
    ActorOptions::new().idle_after(60 * SECOND)
}

#[apply(paused)]
async fn the_first_call_builds_a_state_and_an_idle_one_goes_while_its_references_work() {
    let (keys, journal) = sessions(&minute());
    let (kept, _unused) = (keys.get("a"), keys.get("b"));
    kept.note("one").await.unwrap();
    sleep(59 * SECOND).await;
    assert_eq!((keys.live_keys(), keys.get("a")), (vec!["a".to_owned()], kept.clone()));
    sleep(32 * SECOND).await;
    assert_eq!(keys.live_keys(), [""; 0]);

    sleep(HOUR).await;
    kept.note("two").await.unwrap();
    assert_eq!(journal.entries(), ["a starts", "a one", "a stops", "a starts", "a two"]);
    assert!(System::current().list_actors().iter().all(|actor| actor.restarts == 0));
}

#[apply(paused)]
async fn a_key_with_no_reference_leaves_nothing_and_a_running_call_is_not_idle() {
    let (keys, journal) = sessions(&minute());
    keys.get("a").wait(HOUR).await.unwrap();
    assert_eq!(journal.count("a stops"), 0);
    sleep(100 * SECOND).await;
    assert_eq!((journal.count("a stops"), System::current().list_actors().len()), (1, 0));
}

#[apply(both_schedulers)]
async fn calls_that_meet_an_eviction_wait_in_order_for_the_only_next_state() {
    let ((keys, journal), gate) = (sessions(&ActorOptions::new()), Gate::new());
    keys.get("a").hold_stop(gate).await.unwrap();
    keys.evict("a");
    gate.reached(1).await;
    let calls = ["one", "two"].map(|event| keys.get("a").note(event));
    gate.open();
    futures::future::try_join_all(calls).await.unwrap();
    assert_eq!(journal.entries(), ["a starts", "a stops", "a starts", "a one", "a two"]);
}

#[apply(both_schedulers)]
async fn under_constant_eviction_no_call_is_lost_or_swapped_and_states_never_overlap() {
    let (keys, journal) = sessions(&ActorOptions::new().idle_after(Duration::ZERO));
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..600 {
        let call = keys.get("a").note(&number.to_string());
        match random.u8(..8) {
            0 => keys.evict("a"),
            1 => call.await.unwrap(),
            2 if number % 8 == 0 => sleep(Duration::from_millis(random.u64(..15))).await,
            _ => {}
        }
    }
    keys.get("a").note("600").await.unwrap();
    let (mut next, mut has_state) = (0, false);
    for entry in journal.entries() {
        match &entry[2..] {
            "starts" => assert!(!std::mem::replace(&mut has_state, true)),
            "stops" => has_state = false,
            number => assert_eq!(
                number,
                std::mem::replace(&mut next, number.parse::<u32>().unwrap() + 1).to_string()
            ),
        }
    }
    assert!(next == 601 && journal.count("a starts") > 1);
}

#[apply(both_schedulers)]
async fn a_crash_evicts_the_key_and_a_kill_ends_only_its_references() {
    let (keys, journal) = sessions(&ActorOptions::new());
    let actor = keys.get("a");
    let (crashed, queued) = (actor.crash(), actor.note("after"));
    assert_eq!(kind(crashed.await), Panicked);
    queued.await.unwrap();
    assert_eq!(journal.entries(), ["a starts", "a crashes", "a stops", "a starts", "a after"]);

    actor.kill();
    assert_eq!(kind(actor.note("lost").await), ActorDied);
    keys.get("a").note("anew").await.unwrap();
}

#[apply(paused)]
async fn a_start_that_fails_fails_the_waiting_calls_with_its_cause_and_a_later_call_tries_again() {
    let works = Arc::new(AtomicBool::new(false));
    let switch = works.clone();
    let build =
        async move |_| if switch.load(SeqCst) { Ok(Counter::default()) } else { Err("no disk") };
    let counter = ActorOptions::new().spawn_keyed(build).unwrap().get("a");
    for call in [counter.add(1), counter.add(1)] {
        assert_mentions(&call.await.unwrap_err(), "no disk");
    }
    assert_mentions(&counter.ready().await.unwrap_err(), "no disk");
    works.store(true, SeqCst);
    counter.ready().await.unwrap();
    assert_eq!(counter.add(1).await.unwrap(), 1);
}

#[apply(paused)]
async fn a_stop_lets_the_accepted_calls_finish_and_never_outlasts_the_state() {
    let (keys, journal) = sessions(&ActorOptions::new());
    let actor = keys.get("a");
    actor.stop();
    let accepted = actor.note("one");
    actor.stop();
    assert_eq!(kind(actor.note("refused").await), ActorDied);
    accepted.await.unwrap();
    settle().await;
    actor.note("two").await.unwrap();
    assert_eq!(journal.entries(), ["a starts", "a one", "a stops", "a starts", "a two"]);
}

#[apply(paused)]
async fn a_timer_wakes_a_key_that_nothing_else_refers_to() {
    let (keys, journal) = sessions(&minute());
    keys.get("a").call_after(HOUR, |session| session.note("rings"));
    sleep(2 * HOUR).await;
    assert_eq!(journal.entries(), ["a starts", "a rings", "a stops"]);
    assert_eq!(System::current().list_actors().len(), 0);
}

#[apply(paused)]
async fn a_crowd_evicts_the_longest_idle_first() {
    let (keys, _) = sessions(&ActorOptions::new().max_live_keys(100));
    for number in 0..1000 {
        keys.get(&number.to_string()).note("").await.unwrap();
        keys.get("busy").note("").await.unwrap();
        settle().await;
        assert!(keys.live_keys().len() <= 130);
    }
    assert!(["busy", "999"].iter().all(|key| keys.live_keys().contains(&(*key).to_owned())));
}

#[apply(paused)]
async fn without_handles_each_key_ends_with_its_last_reference() {
    let (keys, journal) = sessions(&ActorOptions::new());
    let kept = keys.get("kept");
    kept.note("").await.unwrap();
    keys.get("lost").note("").await.unwrap();
    drop(keys);
    sleep(HOUR).await;
    assert_eq!([journal.count("kept stops"), journal.count("lost stops")], [0, 1]);
    let ended = kept.join();
    drop(kept);
    assert_eq!((ended.await, journal.count("kept stops")), (ExitReason::Stopped, 1));
}

#[apply(both_schedulers)]
async fn a_shutdown_stops_live_keys_and_starts_no_dormant_one() {
    let (keys, journal) = sessions(&ActorOptions::new());
    let _dormant = keys.get("dormant");
    drop(keys.get("live").note("works"));
    assert_eq!(System::current().shutdown(HOUR).await.killed, []);
    assert_eq!(journal.entries(), ["live starts", "live works", "live stops"]);
}

#[apply(paused)]
async fn options_that_would_do_nothing_are_refused() {
    let build = async |_| Ok::<_, String>(Counter::default());
    assert_mentions(&ActorOptions::new().name("a").spawn_keyed(build).unwrap_err(), "name");
    assert_eq!(minute().spawn(Counter::default()).unwrap_err(), SpawnError::OnlyForKeys);
    let counter = minute().spawn_keyed(build).unwrap().get("a");
    assert_eq!(kind(counter.with(TaskOptions::new().idempotency_key("1")).add(1).await), Store);
}
