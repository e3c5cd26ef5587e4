//! The checks that every backend must pass.

use futures_util::future::join_all;

use super::{Address, Backend, Row, Transaction};

/// Keys in the order of their bytes, which is not that of any language.
const KEYS: [&str; 9] =
    ["", "\0", "\0a", "%_\\", "'; DROP TABLE callboard; --", "1e3", "Z", "a", "é🦀"];

/// Checks that a backend keeps the rules of [`Backend`]. `one` and `other` are two handles to the same
/// empty one, as two processes would have, or if it is exclusive, the same handle twice.
///
/// It cannot check that a commit survives a loss of power.
///
/// # Panics
///
/// At the first rule that is broken.
///
/// ```
/// use callboard::store::backend::{Memory, check};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let backend = Memory::new();
/// check(&backend, &backend.clone()).await;
/// # }
/// ```
pub async fn check(one: &dyn Backend, other: &dyn Backend) {
    rows_come_back_whole(one, other).await;
    listings_go_by_bytes(one, other).await;
    transactions_are_whole_and_in_turn(one, other).await;
    one_of_many_racers_wins(one, other).await;
}

fn at(kind: &str, key: &str, item: &str) -> Address {
    Address { space: "check", kind: kind.into(), key: key.into(), item: item.into() }
}

fn row(version: u64, due: Option<u64>) -> Row {
    Row { version, due, value: Vec::new() }
}

async fn commit(backend: &dyn Backend, batch: Vec<Transaction>) -> Vec<bool> {
    backend.commit(batch).await.expect("a commit")
}

async fn write(backend: &dyn Backend, writes: Vec<(Address, Option<Row>)>) {
    let applied = commit(backend, vec![Transaction { expects: Vec::new(), writes }]).await;
    assert_eq!(applied, [true], "a transaction that expects nothing is applied");
}

async fn get(backend: &dyn Backend, address: &Address) -> Option<Row> {
    backend.get(address).await.expect("a read")
}

async fn rows_come_back_whole(one: &dyn Backend, other: &dyn Backend) {
    // Text that does not compress.
    let noise = |count: u64| -> String {
        (0..count)
            .map(|it| char::from(33 + (xxhash_rust::xxh3::xxh3_64(&it.to_le_bytes()) % 90) as u8))
            .collect()
    };
    let (longest, largest) = (at("whole", &noise(1100), &noise(2590)[1100..]), u64::MAX / 2);
    let full = Row {
        version: largest,
        due: Some(largest),
        value: (0..=255).cycle().take(1 << 20).collect(),
    };
    for row in [Some(full), Some(row(0, Some(0))), Some(row(1, None)), None, None] {
        write(one, vec![(longest.clone(), row.clone())]).await;
        assert!(get(other, &longest).await == row, "a row is read as it was last written");
    }
}

async fn listings_go_by_bytes(one: &dyn Backend, other: &dyn Backend) {
    let all: Vec<_> = KEYS.iter().flat_map(|key| KEYS.map(|item| at("list", key, item))).collect();
    let due = |index: usize| [None, Some(10), Some(9)][index % 3];
    let rows = all.iter().enumerate().map(|(index, it)| (it.clone(), Some(row(1, due(index)))));
    let strangers =
        [at("lisu", "", ""), at("List", "", ""), Address { space: "checks", ..at("list", "", "") }];
    write(one, rows.rev().chain(strangers.map(|it| (it, Some(row(1, Some(9)))))).collect()).await;

    for (first, limit) in [(0, 1000), (13, 7), (80, 7)] {
        let expected: Vec<_> = all[first..].iter().take(limit as usize).cloned().collect();
        let found = other.list(&all[first], limit).await.expect("a listing");
        assert_eq!(found, expected, "a listing has one space and kind, in the order of bytes");
    }
    write(one, vec![(all[1].clone(), Some(row(2, None))), (all[2].clone(), None)]).await;
    let timed =
        all.iter().enumerate().skip(3).filter_map(|(index, it)| Some((due(index)?, it.clone())));
    let mut timed: Vec<_> = timed.collect();
    timed.sort();
    let found = other.list_due(&(0, at("list", "", "")), 1000).await.expect("a listing");
    assert_eq!(found, timed, "the rows that are due are listed by time, and then by address");
    let found = other.list_due(&timed[23], 7).await.expect("a listing");
    assert_eq!(found, timed[23..30], "such a listing begins where it is told to");
}

async fn transactions_are_whole_and_in_turn(one: &dyn Backend, other: &dyn Backend) {
    let [a, b, c] = ["a", "b", "c"].map(|key| at("turn", key, ""));
    let put = |address: &Address, version| (address.clone(), Some(row(version, None)));
    let batch = [
        (vec![(a.clone(), None)], vec![put(&a, 1), put(&b, 7), put(&b, 1)]),
        (vec![(a.clone(), Some(1)), (b.clone(), None)], vec![put(&a, 5), put(&c, 5)]),
        (vec![(c.clone(), None), (a.clone(), Some(1))], vec![put(&a, 2), (b.clone(), None)]),
        (vec![(a.clone(), Some(1)), (c.clone(), None)], vec![put(&c, 6)]),
        (vec![(b.clone(), Some(1))], vec![put(&c, 7)]),
    ];
    let applied =
        commit(one, batch.map(|(expects, writes)| Transaction { expects, writes }).into()).await;
    assert_eq!(applied, [true, false, true, false, false], "each sees what those before it wrote");
    let found = [get(other, &a).await, get(other, &b).await, get(other, &c).await];
    assert_eq!(found, [Some(row(2, None)), None, None], "one that is refused writes nothing");
}

async fn one_of_many_racers_wins(one: &dyn Backend, other: &dyn Backend) {
    for round in 0..20 {
        let (address, mut expected) = (at("race", &round.to_string(), ""), None);
        for first in [10, 20] {
            let racers = (first..).zip([one, other, one, other]).map(|(version, backend)| {
                let expects = vec![(address.clone(), expected)];
                commit(
                    backend,
                    vec![Transaction {
                        expects,
                        writes: vec![(address.clone(), Some(row(version, None)))],
                    }],
                )
            });
            let winners = (first..).zip(join_all(racers).await).filter(|it| it.1 == [true]);
            let winners: Vec<_> = winners.map(|it| it.0).collect();
            expected = get(other, &address).await.map(|row| row.version);
            assert_eq!(
                winners,
                expected.as_slice(),
                "one of the writers that expect a version wins"
            );
        }
    }
}
