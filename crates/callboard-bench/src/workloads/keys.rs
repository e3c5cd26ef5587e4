//! Actors by key, and stored actors. Laps alternate with those of what they are held against.

use std::convert::Infallible;

use callboard::ActorOptions;
use callboard::store::Store;
use futures::future::join_all;
use rusqlite::Connection;

use crate::clock::Clock;

struct Tally(u64);

#[callboard::actor]
impl Tally {
    fn add(&mut self) -> u64 {
        self.0 += 1;
        self.0
    }
}

/// Each call looks its key up, among 1,000.
pub(crate) async fn live(clock: Clock) -> f64 {
    const CALLS: u32 = 1000;
    let keys = ActorOptions::new().spawn_keyed(async |_| Ok::<_, Infallible>(Tally(0)));
    let (keys, plain) = (keys.expect("the options are valid"), callboard::spawn(Tally(0)));
    join_all((0..1000).map(|key| keys.get(&format!("session-{key}")).ready())).await;
    let (mut by_key, mut direct) = (clock.clone(), clock);
    while by_key.is_running() || direct.is_running() {
        let (before, plain_before) = (by_key.operations(), direct.operations());
        let lap = async {
            for count in 1..=u64::from(CALLS) {
                assert_eq!(
                    keys.get("session-17").add().await.expect("it succeeds"),
                    before + count
                );
            }
        };
        by_key.time(CALLS, lap).await;
        let lap = async {
            for count in 1..=u64::from(CALLS) {
                assert_eq!(plain.add().await.expect("it succeeds"), plain_before + count);
            }
        };
        direct.time(CALLS, lap).await;
    }
    direct.mean() / by_key.mean()
}

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
struct Account {
    balance: u64,
}

#[callboard::actor(stored)]
impl Account {
    fn deposit(&mut self) -> u64 {
        self.balance += 1;
        self.balance
    }
}

/// Both files are in WAL mode with full syncing, in the folder for temporary files.
pub(crate) async fn stored(clock: Clock, keys: u32) -> f64 {
    const CALLS: u32 = 10;
    let folder = tempfile::tempdir().expect("a temporary folder");
    let store = Store::open(folder.path().join("store")).await.expect("a new store");
    let accounts = store.actors::<Account>().expect("its first type");
    let by_hand = Connection::open(folder.path().join("by-hand")).expect("a new database");
    let setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
        CREATE TABLE accounts (key TEXT PRIMARY KEY, balance INTEGER); INSERT INTO accounts VALUES ('0', 0)";
    by_hand.execute_batch(setup).expect("a table");
    let by_hand = std::sync::Mutex::new(by_hand);

    let (mut ours, mut theirs) = (clock.clone(), clock);
    while ours.is_running() || theirs.is_running() {
        let before = ours.operations() / u64::from(keys);
        let caller = |key: u32| {
            let account = accounts.get(&key.to_string());
            tokio::spawn(async move {
                for count in 1..=u64::from(CALLS) {
                    assert_eq!(account.deposit().await.expect("it is committed"), before + count);
                }
            })
        };
        let lap = async { futures::future::try_join_all((0..keys).map(caller)).await };
        ours.time(keys * CALLS, lap).await.expect("no caller panics");
        let lap = async {
            let connection = by_hand.lock().expect("nothing has panicked");
            let mut deposit = connection
                .prepare_cached("UPDATE accounts SET balance = balance + 1 WHERE key = '0'")
                .expect("it is valid");
            (0..CALLS).for_each(|_| assert_eq!(deposit.execute([]), Ok(1)));
        };
        theirs.time(CALLS, lap).await;
    }
    store.close().await;
    theirs.mean() / ours.mean()
}
