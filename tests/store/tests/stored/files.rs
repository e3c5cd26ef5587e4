//! The embedded store, on files that are damaged, shared, full or not its own.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

use callboard::store::Store;
use callboard::store::StoreErrorKind::{InUse, Unavailable, Unreadable};
use callboard_cluster_tests::Process;
use callboard_store_tests::{Account, give_up_root, round};
use callboard_tests::assert_mentions;
use rusqlite::Connection;

use crate::notes::Notes;
use crate::{BANK, cause, for_real};

#[test]
fn every_acknowledged_transfer_survives_kills_exactly_once() {
    for_real(async || {
        let report = round::on_one_machine(BANK.as_ref(), 16, 1).await;
        assert!(report.paid > 0 && report.repeats > 0, "{report:?}");
    });
}

async fn add(path: &Path, line: &str) -> Result<usize, callboard::TaskError> {
    let store = Store::open(path).await.unwrap();
    store.actors::<Notes>().unwrap().get("a").add(line).await.map(Result::unwrap)
}

#[test]
fn it_closes_with_its_last_handle_or_its_runtime_and_opens_again() {
    let folder = tempfile::tempdir().unwrap();
    let (path, kept) =
        (folder.path().join("file: ü?.db"), std::sync::Arc::new(std::sync::OnceLock::new()));
    for count in [1, 3] {
        let (path, kept) = (path.clone(), kept.clone());
        for_real(async move || {
            assert_eq!(
                [add(&path, "x").await.unwrap(), add(&path, "x").await.unwrap()],
                [count, count + 1]
            );
            drop(kept.set(Store::open(path).await.unwrap()));
        });
    }
}

#[test]
fn a_file_that_is_no_store_or_is_from_a_newer_release_is_refused_and_left_alone() {
    for_real(async || {
        let folder = tempfile::tempdir().unwrap();
        let [text, foreign, newer] =
            ["text", "foreign", "newer"].map(|name| folder.path().join(name));
        fs::write(&text, "milk, eggs and bread\n".repeat(100)).unwrap();
        Connection::open(&foreign).unwrap().execute_batch("CREATE TABLE shopping (item)").unwrap();
        Store::open(&newer).await.unwrap().close().await;
        Connection::open(&newer)
            .unwrap()
            .execute_batch("UPDATE callboard SET version = 2")
            .unwrap();

        for (path, says) in
            [(text, "is no store"), (foreign, "another program's"), (newer, "a newer release")]
        {
            let (before, error) = (fs::read(&path).unwrap(), Store::open(&path).await.unwrap_err());
            assert_eq!(error.kind(), Unreadable);
            assert_mentions(&error, says);
            assert!(fs::read(&path).unwrap() == before);
        }
        let error = Store::open(folder.path().join("missing/store")).await.unwrap_err();
        assert_eq!(error.kind(), Unavailable);
        assert_mentions(&error, "its folder is missing");
    });
}

#[test]
fn a_damaged_record_fails_only_its_key_and_stays_as_it_is() {
    for_real(async || {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store");
        add(&path, "100 coins").await.unwrap();
        let edit = |from: &str, to: &str| {
            let query = "UPDATE callboard SET value = CAST(replace(value, ?1, ?2) AS BLOB) WHERE space = 'state' AND key = 'a'";
            assert_eq!(Connection::open(&path).unwrap().execute(query, [from, to]).unwrap(), 1);
        };
        edit("100 coins", "900 coins");

        let notes = Store::open(&path).await.unwrap().actors::<Notes>().unwrap();
        assert_mentions(&notes.get("a").lines().await.unwrap_err(), "its record is damaged");
        assert_eq!(cause(notes.get("a").add("x").await), (Unreadable, false));
        assert_eq!(notes.get("b").add("x").await.unwrap(), Ok(1));
        edit("900 coins", "100 coins");
        assert_eq!(notes.get("a").lines().await.unwrap(), ["100 coins"]);
    });
}

#[test]
fn a_second_process_is_refused_by_any_name_of_the_file() {
    for_real(async || {
        let folder = tempfile::tempdir().unwrap();
        let [path, link] = ["store", "link"].map(|name| folder.path().join(name));
        let mut first = Process::start(Command::new(BANK).arg("teller").arg(&path), true);
        first.expect("open").await;
        std::os::unix::fs::symlink(&path, &link).unwrap();
        assert_eq!(Store::open(link).await.unwrap_err().kind(), InUse);
        first.tell("1 a b 5");
        first.expect("1 paid").await;
    });
}

#[test]
fn a_read_only_folder_is_named() {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o555)).unwrap();
    // Through its descriptor, since the other user may not be let into the build's folder.
    let program = fs::File::open(BANK).unwrap();
    let mut command =
        Command::new(if cfg!(target_os = "linux") { "/proc/self/fd/0" } else { BANK });
    let output = give_up_root(command.arg("teller").arg(folder.path().join("store")))
        .stdin(program)
        .output();
    assert_mentions(&String::from_utf8_lossy(&output.unwrap().stderr), "read-only");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn a_full_disk_fails_calls_with_the_cause_and_loses_none_that_was_acknowledged() {
    for_real(async || {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store");
        // No file may grow past this many blocks.
        let script = r#"trap "" XFSZ; ulimit -f 400; exec "$0" teller "$1""#;
        let mut command = Command::new("sh");
        let mut teller = command
            .args(["-c", script, BANK])
            .arg(&path)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (mut input, mut paid) = (teller.stdin.take().unwrap(), Vec::new());
        let mut answers =
            std::io::BufRead::lines(std::io::BufReader::new(teller.stdout.take().unwrap())).skip(1);
        let refusal = loop {
            let id = paid.len() as u64;
            writeln!(input, "{id} a b 1").unwrap();
            match answers.next().unwrap().unwrap() {
                answer if answer.ends_with("paid") => paid.push(id),
                answer => break answer,
            }
        };
        assert_mentions(&refusal, &format!("cannot use {}: ", path.display()));
        teller.kill().and_then(|()| teller.wait()).unwrap();

        let store = Store::open(&path).await.unwrap();
        let sent = store.actors::<Account>().unwrap().get("a").statement().await.unwrap().sent;
        assert!(
            !paid.is_empty()
                && sent.iter().map(|it| it.0).take(paid.len()).eq(paid.iter().copied())
        );
        assert!(sent.len() == paid.len() || refusal.contains("unknown"));
    });
}
