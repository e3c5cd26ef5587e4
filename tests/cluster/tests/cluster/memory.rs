//! What must not pile up: results on their way, and the links of a chain of successors.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use callboard::cluster::{Faults, Network, Node, NodeOptions};
use callboard::{ActorOptions, TaskRef, cancel, context};
use callboard_cluster_tests::eventually;
use serde::{Deserialize, Serialize, Serializer};
use tokio::time::sleep;

thread_local! {
    static MADE: AtomicUsize = const { AtomicUsize::new(0) };
    static WRITTEN: AtomicUsize = const { AtomicUsize::new(0) };
}

/// It is 1 MiB once it is written.
#[derive(Deserialize)]
struct Large(String);

impl Serialize for Large {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        WRITTEN.with(|count| count.fetch_add(1, SeqCst));
        serializer.serialize_str(&self.0.repeat(1 << 20))
    }
}

struct Source;

#[callboard::actor(remote, interruptible)]
#[allow(clippy::unused_self)]
impl Source {
    async fn pause(&mut self) {
        sleep(Duration::from_secs(1)).await;
    }

    fn quick(&mut self) -> Large {
        MADE.with(|count| count.fetch_add(1, SeqCst));
        Large("x".to_owned())
    }

    async fn slow(&mut self) -> Large {
        sleep(Duration::from_millis(1)).await;
        self.quick()
    }
}

/// Passes a count round a ring for ever.
struct Relay {
    ring: Arc<OnceLock<Vec<RelayRef>>>,
    hops: Arc<AtomicUsize>,
}

#[callboard::actor(remote)]
impl Relay {
    async fn pass(&self, next: usize, last: usize) {
        sleep(Duration::from_millis(1)).await;
        let ring = self.ring.get().unwrap();
        if self.hops.fetch_add(1, SeqCst) < last && !context::is_cancelled() {
            drop(ring[next % ring.len()].pass(next + 1, last));
        }
    }

    /// A reference of its own node's.
    fn learn(&self, ring: Vec<RelayRef>) {
        self.ring.set(ring).unwrap();
    }
}

/// Starts a chain over so many nodes, and returns its first call and its count.
async fn chain(network: &Network, nodes: usize, last: usize) -> (TaskRef, Arc<AtomicUsize>, Node) {
    let (hops, mut ring) = (Arc::new(AtomicUsize::new(0)), Vec::new());
    let driver = NodeOptions::in_memory(network).join().await.unwrap();
    for _ in 0..nodes {
        let hops = hops.clone();
        let relay = |()| async { Ok::<_, String>(Relay { ring: Arc::default(), hops }) };
        let node = NodeOptions::in_memory(network).builds(relay).join().await.unwrap();
        let kept = ActorOptions::new().keep_alive();
        ring.push(driver.spawn_on::<Relay>(node.name(), &kept, ()).await.unwrap());
    }
    for relay in &ring {
        relay.learn(ring.clone()).await.unwrap();
    }
    (ring[0].pass(1, last).task_ref(), hops, driver)
}

memory_tests! {
    async fn results_that_cannot_be_sent_yet_are_neither_made_nor_copied() {
        for is_slow in [false, true] {
            let network = Network::new(0);
            let options = NodeOptions::in_memory(&network);
            let _host = options.clone().name("a").builds(async |()| Ok::<_, String>(Source)).join().await.unwrap();
            let node = options.name("b").join().await.unwrap();
            let source = node.spawn::<Source>(&ActorOptions::new(), ()).await.unwrap();
            drop(source.pause());
            let calls: Vec<_> = (0..40).map(|_| if is_slow { source.slow() } else { source.quick() }).collect();
            sleep(Duration::from_millis(500)).await;
            network.set_partitioned("a", "b", true);
            let counts = || [&MADE, &WRITTEN].map(|count| count.with(|count| count.swap(0, SeqCst)));
            counts();
            sleep(Duration::from_secs(5)).await;

            let [made, written] = counts();
            assert!(written == 16 && (made <= 17 || !is_slow), "{made} made, {written} written");
            network.set_partitioned("a", "b", false);
            for call in calls {
                assert_eq!(call.await.unwrap().0.len(), 1 << 20);
            }
        }
    }

    async fn a_chain_of_successors_across_nodes_stays_short() {
        for nodes in 1..=3 {
            let network = Network::new(0);
            let (first, hops, _driver) = chain(&network, nodes, usize::MAX).await;
            eventually(async || (hops.load(SeqCst) > 2000).then_some(())).await;
            // A cancel passes each link, and so does the end.
            let before = network.traffic().messages;
            cancel(&first, true);
            first.subtree_ended().await;
            let messages = network.traffic().messages - before;
            assert!(messages < 400, "{messages} messages on {nodes} nodes");
        }
    }

    async fn a_chain_that_is_being_shortened_ends_when_it_does_or_when_it_is_cancelled() {
        for seed in 0..40 {
            let (network, is_endless) = (Network::new(seed), seed % 2 == 0);
            let last = if is_endless { usize::MAX } else { 40 };
            let (first, hops, _driver) = chain(&network, 2 + usize::from(seed % 4 > 1), last).await;
            network.set_faults(Faults::new().delay(Duration::from_millis(30)).repeat(0.1));
            if is_endless {
                sleep(Duration::from_millis(300 + 13 * seed)).await;
                cancel(&first, true);
            }
            first.subtree_ended().await;
            let counted = hops.load(SeqCst);
            sleep(Duration::from_secs(1)).await;
            assert_eq!(hops.load(SeqCst), counted, "seed {seed}");
        }
    }
}
