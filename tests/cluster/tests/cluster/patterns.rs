//! Topics and pools across nodes.

use std::collections::BTreeSet;

use callboard::cluster::ClusterErrorKind::InvalidArgument;
use callboard::{ActorOptions, ExitReason, spawn};
use callboard_cluster_tests::{Board, BoardRef, Worker, eventually};
use futures::future::join_all;
use tokio::sync::mpsc;

use crate::{cluster, mortal_cluster};

struct Reader(mpsc::UnboundedSender<u32>);

#[callboard::actor]
impl Reader {
    fn read(&mut self, number: u32) {
        self.0.send(number).unwrap();
    }
}

tests! {
    async fn subscribers_get_each_message_in_order_though_other_nodes_are_lost() {
        let mut cluster = mortal_cluster(&["a"]).await;
        let topic = cluster.node.topic::<u32>("a.b >").unwrap();
        let mut inboxes = Vec::new();
        for node in [cluster.options().join().await.unwrap(), cluster.node.clone()] {
            // Its node answers that it has no subscriber.
            cluster.until_listed(node.name(), true).await;
            topic.publish(999).unwrap();
            cluster.node.list_nodes().await.unwrap();
            let (sender, inbox) = mpsc::unbounded_channel();
            let reader = spawn(Reader(sender));
            node.topic("a.b >").unwrap().subscribe(&reader, ReaderRef::read).await.unwrap();
            inboxes.push((reader, inbox));
        }
        assert_eq!(inboxes[0].1.recv().await, Some(999));
        for number in 0..200 {
            topic.publish(number).unwrap();
            if number == 100 {
                cluster.process("a").kill();
                cluster.until_listed("a", false).await;
            }
        }
        for (_reader, mut inbox) in inboxes {
            for number in 0..200 {
                assert_eq!(inbox.recv().await, Some(number));
            }
        }
    }

    async fn a_subscriber_misses_only_what_it_cannot_read_or_has_cancelled() {
        let cluster = cluster(&[]).await;
        let (topic, other) = (cluster.node.topic::<String>("notes").unwrap(), spawn(Board::default()));
        let subscription = topic.subscribe(&other, BoardRef::post).await.unwrap();
        topic.subscribe(&cluster.board, BoardRef::post).await.unwrap();
        subscription.cancel();
        cluster.node.topic::<u32>("notes").unwrap().publish(1).unwrap();
        topic.publish("note".to_owned()).unwrap();
        cluster.board.until("note").await;
        assert_eq!(other.seen("note").await, 0);
        assert_eq!(cluster.node.topic::<u32>("").unwrap_err().kind(), InvalidArgument);
    }

    async fn a_pool_is_spread_over_the_nodes_and_replaces_the_members_that_it_loses() {
        let mut cluster = mortal_cluster(&["a", "b", "c"]).await;
        let pool = cluster.node.spawn_pool::<Worker>(3, &ActorOptions::new(), &cluster.board).await.unwrap();
        pool.ready().await.unwrap();
        // A member that has a call is passed over.
        let calls = [(); 3].map(|()| pool.stand("call".into()));
        cluster.board.note("go").await;
        let homes: BTreeSet<_> = join_all(calls).await.into_iter().map(Result::unwrap).collect();
        assert_eq!(Vec::from_iter(homes), ["a", "b", "c"]);
        assert_eq!([pool.by_key("k").add(1).await.unwrap(), pool.by_key("k").add(1).await.unwrap()], [1, 2]);

        cluster.process("a").kill();
        cluster.process("b").kill();
        for member in pool.members() {
            assert_eq!(eventually(async || member.home().await.ok()).await, "c");
        }
        pool.stop();
        assert_eq!(pool.join().await, vec![ExitReason::Stopped; 3]);
        for (size, options) in [(0, ActorOptions::new()), (1, ActorOptions::new().name("pool"))] {
            let refused = cluster.node.spawn_pool::<Worker>(size, &options, ()).await;
            assert_eq!(refused.unwrap_err().kind(), InvalidArgument);
        }
    }
}
