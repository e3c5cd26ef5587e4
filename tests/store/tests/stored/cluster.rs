//! One store on several nodes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use callboard::cluster::{Network, Node, NodeOptions};
use callboard::store::StoreErrorKind::KeyReused;
use callboard::store::backend::Memory;
use callboard::store::{Store, StoreErrorKind};
use callboard::{CancellationToken, Keyed, TaskErrorKind, cancel};
use callboard_store_tests::round;
use callboard_tests::{HOUR, SECOND, apply, kind, paused};
use futures::TryStreamExt;
use futures::future::{join_all, try_join_all};
use tokio::time::sleep;

use crate::notes::{Notes, lines};
use crate::{BANK, cause, for_real, once};

struct Cluster(Network, Memory);

#[derive(Clone)]
struct Member {
    store: Store,
    node: Node,
    notes: Keyed<Notes>,
}

impl Cluster {
    fn new() -> Self {
        Self(Network::new(1), Memory::new())
    }

    async fn join(&self, name: &str) -> Member {
        let store = Store::new(self.1.clone()).await.unwrap();
        let node = store.join(NodeOptions::in_memory(&self.0).name(name)).await.unwrap();
        Member { notes: store.actors().unwrap(), store, node }
    }
}

async fn shards(node: &Node) -> Vec<usize> {
    node.list_nodes().await.unwrap().iter().map(|node| node.placed_actors).collect()
}

#[apply(paused)]
async fn any_node_reaches_any_key_and_the_shards_follow_the_nodes() {
    let cluster = Cluster::new();
    let a = cluster.join("a").await;
    sleep(SECOND).await;
    assert_eq!(shards(&a.node).await, [64]);
    let (b, c) = (cluster.join("b").await, cluster.join("c").await);
    sleep(15 * SECOND).await;
    assert!(shards(&a.node).await.iter().all(|count| (20..=22).contains(count)));

    for key in ["w", "x", "y", "z"] {
        let [here, there] = [&a, &b].map(|member| member.notes.get(key));
        assert_eq!(here.with(once("1")).send("to", lines(&[key]), "one").await.unwrap(), Ok(1));
        assert_eq!(there.with(once("1")).send("to", lines(&[key]), "one").await.unwrap(), Ok(1));
        assert_eq!(cause(there.with(once("1")).add("other").await), (KeyReused, false));
        assert_eq!(
            there.dictate(lines(&["two", "three"])).try_collect::<Vec<_>>().await.unwrap(),
            [2, 3]
        );
        assert!(here.add("err").await.unwrap().is_err());
        assert_eq!(kind(here.add("panic").await), TaskErrorKind::Panicked);

        let slow = here.think("slow".into(), HOUR);
        sleep(SECOND).await;
        assert_eq!(there.count().await.unwrap(), 3);
        cancel(&slow, true);
        assert_eq!(there.lines().await.unwrap().len(), 3);
        c.store.delete::<Notes>(key).await.unwrap();
        assert_eq!(here.count().await.unwrap(), 0);
    }
    assert_eq!(c.notes.get("to").lines().await.unwrap(), ["w", "x", "y", "z"]);
}

#[apply(paused)]
async fn during_a_rolling_upgrade_under_load_no_call_fails_or_swaps() {
    let (cluster, done) = (Cluster::new(), CancellationToken::new());
    let mut members = join_all(["a", "b", "c"].map(|name| cluster.join(name))).await;
    let front = Arc::new(Mutex::new(members[2].notes.clone()));
    let client = |key: u32| {
        let (front, done) = (front.clone(), done.clone());
        tokio::spawn(async move {
            let mut count = 0;
            while !done.is_cancelled() {
                let note = front.lock().unwrap().get(&key.to_string());
                let calls = try_join_all([note.add("x"), note.add("x")]).await.unwrap();
                assert_eq!(calls, [Ok(count + 1), Ok(count + 2)]);
                count += 2;
                sleep(SECOND / 3).await;
            }
            count
        })
    };
    let clients: Vec<_> = (0..12).map(client).collect();
    for name in ["d", "e", "f"] {
        sleep(3 * SECOND).await;
        let old = members.remove(0);
        old.node.leave(10 * SECOND).await;
        old.store.close().await;
        members.push(cluster.join(name).await);
        *front.lock().unwrap() = members[2].notes.clone();
    }
    done.cancel();
    assert!(try_join_all(clients).await.unwrap().iter().all(|&count| count > 20));
}

#[apply(paused)]
async fn a_dead_nodes_keys_and_timers_go_to_the_others() {
    let cluster = Cluster::new();
    let (a, b) = (cluster.join("a").await, cluster.join("b").await);
    sleep(15 * SECOND).await;
    let keys: BTreeMap<_, _> =
        (0..20).map(|it| (it.to_string(), b.notes.get(&it.to_string()))).collect();
    try_join_all(keys.iter().map(|(key, note)| note.remind(key, "rang", 60 * SECOND, false)))
        .await
        .unwrap();
    cluster.0.crash("a");
    sleep(61 * SECOND).await;
    assert_eq!(shards(&b.node).await, [64]);
    for note in keys.values() {
        assert_eq!(note.lines().await.unwrap(), ["rang"]);
    }
    drop(a);
}

#[test]
fn an_embedded_store_or_one_in_use_cannot_join() {
    for_real(async || {
        let folder = tempfile::tempdir().unwrap();
        let used = Store::in_memory().await;
        let _notes = used.actors::<Notes>();
        for store in [Store::open(folder.path().join("store")).await.unwrap(), used] {
            let error = store.join(NodeOptions::in_memory(&Network::new(1))).await.unwrap_err();
            assert_eq!(error.kind(), StoreErrorKind::Invalid);
        }
    });
}

#[test]
#[ignore = "needs Postgres and NATS"]
fn transfers_survive_a_freeze_a_kill_and_a_crash_of_the_database() {
    for_real(async || {
        let report = round::on_three_nodes(BANK.as_ref(), 3, 1).await;
        assert!(report.paid > 0 && report.repeats > 0, "{report:?}");
    });
}
