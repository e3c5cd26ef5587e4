//! Listing, deleting and expiring keys, and their limits.

use callboard::store::Store;
use callboard::store::StoreErrorKind::Invalid;
use callboard_tests::{HOUR, SECOND, apply, assert_mentions, paused};
use tokio::time::sleep;

use crate::disk::Disk;
use crate::notes::{Notes, lines, notes};
use crate::{cause, once};

/// In the order of their bytes.
const ODD_KEYS: [&str; 8] =
    ["", "\0", "%", "'; DROP TABLE callboard; --", "1:a", "a", "a\0b", "é\n🦀"];

/// Uses each odd key as a key, an idempotency key and a timer's name, and the longest of each too.
pub(crate) async fn any_text_is_a_key(store: &Store) {
    let mut random = fastrand::Rng::with_seed(1);
    let [longest, other] =
        [(); 2].map(|()| (0..1024).map(|_| random.uppercase()).collect::<String>());
    let (notes, journal) = notes(store).await;
    for key in ODD_KEYS {
        notes
            .get(key)
            .with(once(key))
            .send(key, lines(&[&format!("to {key}")]), key)
            .await
            .unwrap()
            .unwrap();
        journal.recorded(&format!("committed to {key}")).await;
        notes.evict(key);
        assert_eq!(notes.get(key).lines().await.unwrap(), [key, &format!("to {key}")]);
    }
    let mut listed = store.keys::<Notes>(None, 3).await.unwrap();
    listed.extend(store.keys::<Notes>(Some(&listed[2]), 100).await.unwrap());
    assert_eq!(listed, ODD_KEYS);

    notes
        .get(&longest)
        .with(once(&other))
        .remind(&other, &other[..255], SECOND / 1000, false)
        .await
        .unwrap();
    journal.recorded(&format!("committed {}", &other[..255])).await;
}

#[apply(paused)]
async fn any_text_is_a_key_in_memory() {
    any_text_is_a_key(&Store::in_memory().await).await;
}

#[apply(paused)]
async fn what_is_past_a_limit_is_refused_and_changes_nothing() {
    let disk = Disk::default();
    let (notes, _) = notes(&disk.open().await).await;
    let (long, reads) = ("k".repeat(1025), disk.reads());
    assert_mentions(
        &notes.get(&long).add("x").await.unwrap_err(),
        "a key has 1025 bytes, and may have 1024",
    );
    assert_eq!(disk.reads(), reads);

    let note = notes.get("a");
    note.add("one").await.unwrap().unwrap();
    assert_eq!(cause(note.with(once(&long)).add("x").await), (Invalid, false));
    assert_eq!(cause(note.think("x".repeat(16 << 20), SECOND).await), (Invalid, false));
    assert_eq!(
        cause(note.remind("a", "tick", std::time::Duration::ZERO, true).await),
        (Invalid, false)
    );
    assert_eq!(note.add("two").await.unwrap(), Ok(2));
}

#[apply(paused)]
async fn a_deleted_key_is_not_listed_and_its_own_timers_do_not_bring_it_back() {
    let store = Store::in_memory().await;
    let (notes, _) = notes(&store).await;
    let note = notes.get("a");
    for number in 0..40 {
        drop(note.remind("a", &number.to_string(), HOUR, true));
    }
    drop(note.remind("b", "promised", HOUR, false));
    drop(note.with(once("1")).add("one"));
    store.delete::<Notes>("a").await.unwrap();
    assert_eq!(note.with(once("1")).add("one").await.unwrap(), Ok(1));

    sleep(2 * HOUR).await;
    assert_eq!(
        (note.count().await.unwrap(), store.keys::<Notes>(None, 9).await.unwrap()),
        (0, lines(&["b"]))
    );
    assert_eq!(note.add("anew").await.unwrap(), Ok(1));
}

#[apply(paused)]
async fn a_time_to_live_can_be_moved_and_lifted() {
    let store = Store::in_memory().await;
    for (key, later) in [("moved", Some(3 * HOUR)), ("lifted", None)] {
        store.actors::<Notes>().unwrap().get(key).add("line").await.unwrap().unwrap();
        store.expire::<Notes>(key, Some(HOUR)).await.unwrap();
        store.expire::<Notes>(key, later).await.unwrap();
    }
    for left in [&["lifted", "moved"][..], &["lifted"]] {
        sleep(2 * HOUR).await;
        assert_eq!(store.keys::<Notes>(None, 9).await.unwrap(), left);
    }
}
