//! Types that change, and the format that must not.

use callboard::store::StoreErrorKind::Unreadable;
use callboard::store::{OldState, Store, StoreError};
use callboard_tests::{apply, assert_mentions, paused};
use serde::{Deserialize, Serialize};

use crate::disk::Disk;
use crate::notes::{Notes, lines, notes};
use crate::{cause, for_real, once};

/// Serde writes the tag, and passes over it when it reads.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(tag = "type")]
struct Wider {
    lines: Vec<String>,
    #[serde(default)]
    stars: u32,
}

#[callboard::actor(stored, name = "Notes")]
impl Wider {
    fn star(&mut self) -> (usize, u32) {
        self.stars += 1;
        (self.lines.len(), self.stars)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Text(String);

#[callboard::actor(stored, name = "Notes", version = 2, migrate = Self::from_lines)]
impl Text {
    fn from_lines(old: OldState) -> Result<Self, StoreError> {
        assert_eq!(old.version(), 1);
        Ok(Self(old.read::<Wider>()?.lines.join(" ")))
    }

    fn append(&mut self, text: &str) -> String {
        self.0 += text;
        self.0.clone()
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Unrelated {
    total: u64,
}

#[callboard::actor(stored, name = "Notes")]
impl Unrelated {
    fn bump(&mut self) {
        self.total += 1;
    }
}

#[apply(paused)]
async fn a_type_gains_a_field_and_migrates_and_a_state_that_cannot_be_read_is_never_replaced() {
    let disk = Disk::default();
    let note = notes(&disk.open().await).await.0.get("a");
    let stored = ["one", "two"];
    for line in stored {
        note.add(line).await.unwrap().unwrap();
    }

    let unrelated = disk.open().await.actors::<Unrelated>().unwrap();
    assert_mentions(&unrelated.get("a").bump().await.unwrap_err(), "missing field `total`");
    unrelated.get("other").bump().await.unwrap();

    for stars in 1..=2 {
        let wider = disk.open().await.actors::<Wider>().unwrap().get("a");
        assert_eq!(wider.star().await.unwrap(), (stored.len(), stars));
        let narrower = disk.open().await.actors::<Notes>().unwrap().get("a");
        assert_mentions(&narrower.add("x").await.unwrap_err(), "the field `stars`");
    }
    for end in ["!", "!!"] {
        let text = disk.open().await.actors::<Text>().unwrap().get("a");
        assert_eq!(text.append("!").await.unwrap(), stored.join(" ") + end);
    }

    let store = disk.open().await;
    let old = store.actors::<Notes>().unwrap().get("a");
    assert_mentions(&old.lines().await.unwrap_err(), "it has version 2, and this program only 1");
    assert_eq!(cause(old.add("x").await), (Unreadable, false));
    store.delete::<Notes>("a").await.unwrap();
    assert_eq!(old.add("x").await.unwrap(), Ok(1));
}

/// Every kind of row that format 1 has. It is never to be written again.
const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/format-1.db");

#[test]
fn a_store_of_format_1_opens_whole() {
    for_real(async || {
        let folder = tempfile::tempdir().unwrap();
        std::fs::copy(SAMPLE, folder.path().join("store")).unwrap();
        let store = Store::open(folder.path().join("store")).await.unwrap();
        let (keys, journal) = notes(&store).await;

        assert_eq!(
            keys.get("é").with(once("1")).send("dead", lines(&["err"]), "kept").await.unwrap(),
            Ok(1)
        );
        assert_eq!(keys.get("é").lines().await.unwrap(), ["kept"]);
        let [dead] = &store.dead_letters::<Notes>(None, 9).await.unwrap()[..] else { panic!() };
        assert_eq!([&dead.sender_key, &dead.method, &dead.cause], ["é", "add", "it says err"]);
        journal.recorded("committed second").await;
        journal.recorded("committed tick").await;
        let mut read = keys.get("reader").lines().await.unwrap();
        read.retain(|line| line != "tick");
        assert_eq!(read, ["first", "second"]);
    });
}
