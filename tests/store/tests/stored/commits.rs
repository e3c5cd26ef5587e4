//! One commit for each call, and what waits for it.

use callboard::TaskErrorKind::{Cancelled, Panicked};
use callboard::store::Store;
use callboard::store::StoreErrorKind::{Closed, Doubtful, KeyReused, Superseded, Unavailable};
use callboard::{System, TaskState, cancel};
use callboard_tests::{
    HOUR, SECOND, apply, assert_mentions, both_schedulers, kind, now, paused, settle,
};
use futures::future::join_all;
use tokio::time::sleep;

use crate::disk::{Disk, Fault};
use crate::notes::{Notes, held, lines, notes};
use crate::{cause, once};

#[apply(both_schedulers)]
async fn only_a_call_that_returns_ok_is_there_after_a_restart() {
    let disk = Disk::default();
    let note = notes(&disk.open().await).await.0.get("a");
    let (one, err, panic, two) =
        (note.add("one"), note.add("err"), note.add("panic"), note.add("two"));
    assert_eq!((one.await.unwrap(), two.await.unwrap()), (Ok(1), Ok(2)));
    assert!(err.await.unwrap().is_err());
    assert_eq!(kind(panic.await), Panicked);
    let cancelled = note.think("cancelled".into(), HOUR);
    assert_eq!(note.count().await.unwrap(), 2);
    cancel(&cancelled, true);
    assert_eq!(kind(cancelled.await), Cancelled);

    assert_eq!(note.lines().await.unwrap(), ["one", "two"]);
    assert_eq!(notes(&disk.open().await).await.0.get("a").lines().await.unwrap(), ["one", "two"]);
}

#[apply(paused)]
async fn the_reply_its_effects_and_later_reads_wait_for_the_disk_and_the_actor_does_not() {
    let disk = Disk::default();
    let ((notes, journal), gate) = (notes(&disk.open().await).await, disk.hold());
    let note = notes.get("a");
    let (first, second) = (note.send("b", lines(&["sent"]), "one"), note.add("two"));
    let (read, refused, mut stream) =
        (note.lines(), note.add("err"), note.dictate(lines(&["three"])));
    held(gate).await;
    cancel(&first, true);

    assert_eq!(journal.entries(), ["ran one", "ran two", "ran err", "undone err"]);
    assert_eq!(
        [first.state(), second.state(), read.state(), refused.state()],
        [TaskState::Running; 4]
    );
    assert_eq!(System::current().list_tasks().len(), 5);
    assert_eq!(stream.next().await.unwrap().unwrap(), 3);
    assert!(now(stream.next()).is_none());
    assert_eq!(notes.get("b").lines().await.unwrap(), [""; 0]);

    gate.open();
    assert_eq!((first.await.unwrap(), read.await.unwrap()), (Ok(1), lines(&["one", "two"])));
    assert!(stream.next().await.is_none());
    journal.recorded("committed sent").await;
    assert_eq!(journal.entries()[4..6], ["committed one", "committed two"]);
}

#[apply(paused)]
async fn many_calls_and_keys_share_a_sync() {
    let disk = Disk::default();
    let ((notes, _), gate, before) = (notes(&disk.open().await).await, disk.hold(), disk.syncs());
    let calls: Vec<_> =
        (0..1000).map(|it| notes.get(&(it % 100).to_string()).add("line")).collect();
    held(gate).await;
    gate.open();
    assert!(join_all(calls).await.iter().all(Result::is_ok));
    assert!(disk.syncs() - before <= 2);
}

#[apply(paused)]
async fn a_slow_disk_holds_calls_back_before_they_fill_memory() {
    let disk = Disk::default();
    let ((notes, _), gate) = (notes(&disk.open().await).await, disk.hold());
    let note = notes.get("a");
    drop(note.think("x".repeat(4 << 20), std::time::Duration::ZERO));
    let calls: Vec<_> = (0..20).map(|_| note.add("line")).collect();
    held(gate).await;
    assert_eq!(note.pending_calls(), 5);
    gate.open();
    assert!(join_all(calls).await.iter().all(Result::is_ok));
}

#[apply(paused)]
async fn a_failed_commit_fails_all_that_rests_on_it_and_the_key_is_read_again() {
    for (fault, why, stays) in [
        (Fault::Refused, (Unavailable, false), false),
        (Fault::Lost, (Doubtful, true), false),
        (Fault::Kept, (Doubtful, true), true),
    ] {
        let disk = Disk::default();
        let ((notes, journal), gate) = (notes(&disk.open().await).await, disk.hold());
        let note = notes.get("a");
        let first = note.with(once("1")).send("b", lines(&["sent"]), "one");
        held(gate).await;
        let (second, read) = (note.add("two"), note.lines());
        settle().await;
        disk.fail([Some(fault)]);
        gate.open();

        assert_eq!(cause(first.await), why);
        assert_eq!([cause(second.await), cause(read.await)], [(Unavailable, false); 2]);
        assert_eq!(
            [journal.count("undone one"), journal.count("undone two")],
            [usize::from(!why.1), 1]
        );
        assert_eq!(journal.count("committed one"), 0);
        assert_eq!(note.lines().await.unwrap().len(), usize::from(stays));

        assert_eq!(note.with(once("1")).send("b", lines(&["sent"]), "one").await.unwrap(), Ok(1));
        settle().await;
        assert_eq!(notes.get("b").lines().await.unwrap(), ["sent"]);
    }
}

#[apply(paused)]
async fn a_key_that_is_evicted_before_its_commit_is_not_read_until_that_is_made() {
    let disk = Disk::default();
    let ((notes, _), gate) = (notes(&disk.open().await).await, disk.hold());
    let first = notes.get("a").add("one");
    held(gate).await;
    notes.get("a").kill();
    let second = notes.get("a").add("two");
    settle().await;
    gate.open();
    assert_eq!((first.await.unwrap(), second.await.unwrap()), (Ok(1), Ok(2)));
}

#[apply(paused)]
async fn an_idempotency_key_gives_the_first_reply_for_a_day() {
    let disk = Disk::default();
    let (keys, journal) = notes(&disk.open().await).await;
    let (first, failed) = (keys.get("a").with(once("1")), keys.get("a").with(once("2")));
    let calls = [first.add("one"), first.add("one"), failed.add("err"), failed.add("err")];
    let replies: Vec<_> = join_all(calls).await.into_iter().map(Result::unwrap).collect();
    assert_eq!((&replies[..2], &replies[2]), (&[Ok(1), Ok(1)][..], &replies[3]));
    assert_eq!([journal.count("ran one"), journal.count("ran err")], [1, 1]);
    assert_eq!(cause(first.add("other").await), (KeyReused, false));
    assert_eq!(cause(first.think("one".into(), SECOND).await), (KeyReused, false));
    assert_eq!(keys.get("b").with(once("1")).add("other").await.unwrap(), Ok(1));

    let (keys, journal) = notes(&disk.open().await).await;
    sleep(23 * HOUR).await;
    assert_eq!(keys.get("a").with(once("1")).add("one").await.unwrap(), Ok(1));
    assert!(keys.get("a").with(once("2")).add("err").await.unwrap().is_err());
    assert_eq!(journal.entries(), [""; 0]);
    sleep(HOUR + 100 * SECOND).await;
    let first = callboard::store::backend::Address {
        space: "reply",
        kind: "Notes".into(),
        key: String::new(),
        item: String::new(),
    };
    assert_eq!(callboard::store::backend::Backend::list(&disk, &first, 9).await.unwrap(), []);
    assert_eq!(keys.get("a").with(once("1")).add("one").await.unwrap(), Ok(2));
}

#[apply(paused)]
async fn a_repeat_may_have_its_maps_in_another_order_and_a_trailing_none() {
    use std::collections::HashMap;

    macro_rules! version {
        ($name:ident $(, $extra:ident)?) => {
            #[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
            struct $name(usize);

            #[callboard::actor(stored, name = "Cart")]
            impl $name {
                fn order(&mut self, items: &HashMap<u32, Vec<u8>> $(, $extra: Option<u8>)?) -> usize {
                    self.0 += items.len() $(+ $extra.map_or(0, usize::from))?;
                    self.0
                }
            }
        };
    }
    version!(Old);
    version!(New, tip);

    let (disk, items) = (Disk::default(), |byte| (0..50).map(|it| (it, vec![byte; 20])).collect());
    let old = disk.open().await.actors::<Old>().unwrap().get("a").with(once("1"));
    assert_eq!(old.order(&items(0)).await.unwrap(), 50);
    let new = disk.open().await.actors::<New>().unwrap().get("a").with(once("1"));
    assert_eq!(new.order(&items(0), None).await.unwrap(), 50);
    for other in [new.order(&items(0), Some(0)), new.order(&items(1), None)] {
        assert_eq!(cause(other.await), (KeyReused, false));
    }
}

#[apply(paused)]
async fn a_repeat_of_a_doubtful_call_is_in_doubt_too() {
    let disk = Disk::default();
    let ((notes, _), gate) = (notes(&disk.open().await).await, disk.hold());
    let calls = [(); 2].map(|()| notes.get("a").with(once("1")).add("one"));
    held(gate).await;
    disk.fail([Some(Fault::Kept)]);
    gate.open();
    assert!(join_all(calls).await.into_iter().all(|call| cause(call).1));
}

#[apply(paused)]
async fn an_owner_that_only_reads_learns_of_its_successor_within_a_second() {
    let disk = Disk::default();
    let old = notes(&disk.open().await).await.0.get("a");
    old.count().await.unwrap();
    notes(&disk.open().await).await.0.get("a").add("new").await.unwrap().unwrap();
    sleep(SECOND).await;
    assert_eq!(cause(old.count().await), (Superseded, false));
}

#[apply(paused)]
async fn an_owner_that_was_frozen_in_a_commit_cannot_make_it() {
    let disk = Disk::default();
    let ((old, _), gate) = (notes(&disk.open().await).await, disk.hold());
    let late = old.get("a").add("late");
    held(gate).await;
    let (new, _) = notes(&Store::new(disk.rows.clone()).await.unwrap()).await;
    assert_eq!(new.get("a").lines().await.unwrap(), [""; 0]);

    gate.open();
    assert_eq!(cause(late.await), (Superseded, false));
    assert_eq!(cause(old.get("a").lines().await), (Superseded, false));
    assert_eq!(new.get("a").add("new").await.unwrap(), Ok(1));
}

#[apply(paused)]
async fn closing_and_a_shutdown_wait_for_the_commits_of_accepted_calls() {
    for closes in [true, false] {
        let disk = Disk::default();
        let store = disk.open().await;
        let ((notes, _), gate) = (notes(&store).await, disk.hold());
        let call = notes.get("a").add("one");
        let ending = tokio::spawn(async move {
            if closes { store.close().await } else { drop(System::current().shutdown(HOUR).await) }
        });
        held(gate).await;
        assert!(!ending.is_finished());
        gate.open();
        ending.await.unwrap();
        assert_eq!(now(call).unwrap().unwrap(), Ok(1));
        if closes {
            assert_eq!(cause(notes.get("a").lines().await), (Closed, false));
        }
    }
}

#[apply(both_schedulers)]
async fn outside_a_store_it_is_an_ordinary_atomic_actor_with_no_outbox() {
    let note = callboard::spawn(Notes::default());
    assert!(note.add("err").await.unwrap().is_err());
    assert_eq!(note.add("one").await.unwrap(), Ok(1));
    assert_mentions(&note.send("b", lines(&["x"]), "two").await.unwrap_err(), "that is in a store");
}
