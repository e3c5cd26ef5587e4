//! Letters, timers and dead letters.

use std::time::Duration;

use callboard::context;
use callboard::store::{Store, StoreErrorKind, StoredOptions};
use callboard_tests::{HOUR, SECOND, apply, assert_mentions, both_schedulers, paused, settle};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use crate::cause;
use crate::disk::{Disk, Fault};
use crate::notes::{Notes, lines, notes};

#[apply(paused)]
async fn letters_arrive_once_and_in_order_through_failed_commits_and_restarts() {
    for seed in 0..40 {
        let (disk, mut random) = (Disk::default(), fastrand::Rng::with_seed(seed));
        let (mut keys, _) = notes(&disk.open().await).await;
        for number in 0..30 {
            let faults = [None, None, Some(Fault::Refused), Some(Fault::Kept), Some(Fault::Lost)];
            disk.fail([(); 4].map(|()| faults[random.usize(..5)]));
            let (from, line) = (["a", "b"][number % 2], number.to_string());
            let sent = vec![format!("{from}{line}"); 2];
            while keys
                .get(from)
                .with(crate::once(&line))
                .send("to", sent.clone(), "")
                .await
                .is_err()
            {}
            if random.u8(..8) == 0 {
                disk.fail([]);
                keys = notes(&disk.open().await).await.0;
            }
        }
        sleep(60 * SECOND).await;
        let arrived = keys.get("to").lines().await.unwrap();
        for (first, from) in ["a", "b"].into_iter().enumerate() {
            let expected = (first..30)
                .step_by(2)
                .flat_map(|it| [format!("{from}{it}"), format!("{from}{it}")]);
            assert!(
                arrived.iter().filter(|it| it.starts_with(from)).cloned().eq(expected),
                "seed {seed}"
            );
        }
    }
}

#[apply(both_schedulers)]
async fn more_letters_and_senders_than_are_handled_at_once_all_arrive() {
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Fan(u32);

    #[callboard::actor(stored)]
    impl Fan {
        fn spread(&mut self, count: u32) {
            (0..count).for_each(|key| {
                context::outbox::<Self>(&key.to_string()).answer(40 * u32::from(key == 0) + 1);
            });
            self.0 = 0;
        }

        fn answer(&mut self, times: u32) {
            (0..times).for_each(|_| context::outbox::<Self>("hub").count());
            self.0 = times;
        }

        fn count(&mut self) {
            self.0 += 1;
        }

        fn total(&self) -> u32 {
            self.0
        }
    }

    let hub = Store::in_memory().await.actors::<Fan>().unwrap().get("hub");
    hub.spread(4200).await.unwrap();
    while hub.total().await.unwrap() < 4240 {
        sleep(Duration::from_millis(5)).await;
    }
}

#[apply(paused)]
async fn a_call_that_fails_sends_nothing() {
    let (notes, _) = notes(&Store::in_memory().await).await;
    for own in ["err", "panic"] {
        assert!(!matches!(notes.get("a").send("b", lines(&["x"]), own).await, Ok(Ok(_))));
    }
    let too_long = notes.get("a").send(&"k".repeat(1025), lines(&["x"]), "own").await;
    assert_eq!(cause(too_long), (StoreErrorKind::Invalid, false));
    sleep(HOUR).await;
    assert_eq!(
        [notes.get("a").count().await.unwrap(), notes.get("b").count().await.unwrap()],
        [0, 0]
    );
}

#[apply(paused)]
async fn an_err_or_three_panics_make_a_dead_letter_that_later_ones_pass() {
    let store = Store::in_memory().await;
    let (notes, journal) = notes(&store).await;
    notes.get("a").send("b", lines(&["err", "panic", "after"]), "").await.unwrap().unwrap();
    sleep(HOUR).await;
    assert_eq!(notes.get("b").lines().await.unwrap(), ["after"]);
    assert_eq!([journal.count("ran err"), journal.count("ran panic")], [1, 3]);

    store.delete::<Notes>("b").await.unwrap();
    let err = store.dead_letters::<Notes>(None, 1).await.unwrap().remove(0);
    let [panic] = &store.dead_letters::<Notes>(Some(&err), 9).await.unwrap()[..] else { panic!() };
    let parts = [&err.sender_type, &err.sender_key, &err.key, &err.method, &err.cause];
    assert_eq!(parts, ["Notes", "a", "b", "add", "it says err"]);
    assert_mentions(&panic.cause, "boom");

    assert!(store.discard(panic).await.unwrap() && !store.retry(panic).await.unwrap());
    assert!(store.retry(&err).await.unwrap());
    sleep(HOUR).await;
    assert_eq!((journal.count("ran err"), notes.get("b").count().await.unwrap()), (2, 0));
    assert_eq!(store.dead_letters::<Notes>(None, 9).await.unwrap().len(), 1);
}

#[apply(paused)]
async fn a_letter_that_its_target_cannot_read_waits_as_a_dead_one_for_a_version_that_can() {
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Changed {}

    #[callboard::actor(stored, name = "Notes")]
    impl Changed {
        #[expect(clippy::unused_self)]
        fn add(&mut self, _number: u32) {}
    }

    let disk = Disk::default();
    notes(&disk.open().await).await.0.get("a").remind("b", "x", HOUR, false).await.unwrap();
    let store = disk.open().await;
    let _changed = store.actors::<Changed>().unwrap();
    assert_mentions(&store.actors::<Notes>().unwrap_err(), "both stored as Notes");
    sleep(2 * HOUR).await;
    let dead = store.dead_letters::<Changed>(None, 9).await.unwrap();
    assert_mentions(&dead[0].cause, "its arguments cannot be read");

    let store = disk.open().await;
    let (notes, _) = notes(&store).await;
    assert!(store.retry(&dead[0]).await.unwrap());
    settle().await;
    assert_eq!(notes.get("b").lines().await.unwrap(), ["x"]);
}

#[apply(paused)]
async fn timers_wake_an_evicted_key_survive_a_restart_and_are_replaced_or_cancelled_by_name() {
    let disk = Disk::default();
    let store = disk.open().await;
    let note = store.actors::<Notes>().unwrap().get("a");
    for (name, hours, repeats) in
        [("tick", 2, true), ("moved", 1, false), ("moved", 3, false), ("gone", 1, false)]
    {
        note.remind("a", name, hours * HOUR, repeats).await.unwrap();
    }
    note.forget("a", "gone").await.unwrap();
    store.close().await;

    let (keys, journal) = notes(&disk.open().await).await;
    let start = tokio::time::Instant::now();
    journal.recorded("committed moved").await;
    assert_eq!(start.elapsed().as_secs(), 3 * 3600);
    sleep(HOUR + SECOND).await;
    keys.get("a").forget("a", "tick").await.unwrap();
    sleep(9 * HOUR).await;
    assert_eq!(keys.live_keys(), [""; 0]);
    assert_eq!(keys.get("a").lines().await.unwrap(), ["tick", "moved", "tick"]);
}

#[apply(paused)]
async fn ticks_that_fall_in_an_outage_become_one_and_keep_their_beat() {
    let disk = Disk::default();
    let store = disk.open().await;
    store.actors::<Notes>().unwrap().get("a").remind("b", "tick", HOUR, true).await.unwrap();
    store.close().await;
    sleep(10 * HOUR + HOUR / 2).await;
    let target = disk.open().await.actors_with::<Notes>(StoredOptions::new()).unwrap().get("b");
    for (wait, ticks) in [(1799 * SECOND, 1), (2 * SECOND, 2)] {
        sleep(wait).await;
        assert_eq!(target.count().await.unwrap(), ticks);
    }
}

#[apply(paused)]
async fn a_timer_that_is_cancelled_while_its_call_waits_never_runs_and_fails_no_other() {
    let (notes, _) = notes(&Store::in_memory().await).await;
    let note = notes.get("a");
    note.remind("a", "late", SECOND, false).await.unwrap();
    let calls = [note.think("busy".into(), 2 * SECOND), note.forget("a", "late")];
    sleep(SECOND + SECOND / 2).await;
    assert_eq!(note.pending_calls(), 2);
    assert_eq!(note.add("next").await.unwrap(), Ok(2));
    futures::future::try_join_all(calls).await.unwrap();
    sleep(HOUR).await;
    assert_eq!(note.lines().await.unwrap(), ["busy", "next"]);
}

#[apply(paused)]
async fn a_timer_that_its_sender_renews_during_its_call_fails_no_call_of_the_target() {
    let (notes, _) = notes(&Store::in_memory().await).await;
    let (watchdog, target) = (notes.get("watchdog"), notes.get("target"));
    watchdog.think_later("target", SECOND).await.unwrap();
    sleep(SECOND + SECOND / 2).await;
    let behind = target.add("behind");
    watchdog.think_later("target", HOUR).await.unwrap();
    assert_eq!(behind.await.unwrap(), Ok(1));
}

#[apply(paused)]
async fn letters_to_a_key_that_cannot_be_read_wait_for_it_and_hold_up_no_others() {
    use callboard::store::backend::{Address, Backend, Row, Transaction};

    let disk = Disk::default();
    let store = disk.open().await;
    let (notes, journal) = notes(&store).await;
    let address =
        Address { space: "state", kind: "Notes".into(), key: "bad".into(), item: String::new() };
    let writes = vec![(address, Some(Row { version: 1, due: None, value: vec![0] }))];
    disk.commit(vec![Transaction { expects: Vec::new(), writes }]).await.unwrap();
    let sends =
        (0..4200).map(|from| notes.get(&from.to_string()).think_later("bad", Duration::ZERO));
    futures::future::try_join_all(sends).await.unwrap();
    notes.get("a").send("good", lines(&["through"]), "").await.unwrap().unwrap();
    sleep(SECOND).await;
    assert_eq!(journal.count("committed through"), 1);

    store.delete::<Notes>("bad").await.unwrap();
    sleep(10 * SECOND).await;
    assert!(notes.get("bad").count().await.unwrap() > 0);
}
