//! Streaming calls between nodes.

use std::future::pending;
use std::time::Duration;

use callboard::TaskErrorKind::{ActorDied, BadMessage, Cancelled, ReturnedErr};
use callboard::{ActorOptions, Emitter, cancel, context};
use callboard_cluster_tests::{BoardRef, Cluster, Nest};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::{assert_says, cluster, end_of, failure, mortal_cluster};

struct Numbers(BoardRef);

#[callboard::actor(remote)]
impl Numbers {
    #[call(stream)]
    async fn up_to(&self, end: u32, out: Emitter<u32>) -> Result<(), String> {
        for number in 0..end {
            out.send(number).await;
        }
        if end == 40 { Err("that is enough".to_owned()) } else { Ok(()) }
    }

    #[call(stream)]
    async fn noted(&self, out: Emitter<u32>) {
        self.0.enter("call".into(), context::current().unwrap()).await.unwrap();
        for number in 0.. {
            out.send(number).await;
            self.0.note("sent").await;
        }
    }

    #[call(stream, shielded)]
    async fn until_closed(&self, out: Emitter<u32>) {
        while !out.is_closed() {
            out.send(0).await;
        }
        self.0.note("closed").await;
    }

    #[call(stream)]
    async fn nests(&self, out: Emitter<Nest>) {
        for depth in [1, 1000, 1] {
            out.send(Nest::of_depth(depth)).await;
        }
        pending::<()>().await;
    }
}

mod other {
    pub(super) struct Numbers;

    #[callboard::actor(remote, name = "Numbers")]
    #[allow(clippy::unused_async)]
    impl Numbers {
        #[call(stream)]
        pub(super) async fn noted(&self, _out: callboard::Emitter<String>) {}
    }
}

async fn numbers(cluster: &Cluster) -> NumbersRef {
    let options =
        cluster.options().name("host").builds(async |board| Ok::<_, String>(Numbers(board)));
    options.join().await.unwrap();
    cluster.node.spawn::<Numbers>(&ActorOptions::new(), &cluster.board).await.unwrap()
}

tests! {
    async fn items_arrive_in_order_and_before_the_methods_error() {
        let cluster = cluster(&[]).await;
        let numbers = numbers(&cluster).await;
        for end in [0, 1, 16, 33, 1000] {
            assert_eq!(numbers.up_to(end).try_collect::<Vec<_>>().await.unwrap(), (0..end).collect::<Vec<_>>());
        }
        let mut items: Vec<_> = numbers.up_to(40).collect().await;
        let error = items.pop().unwrap().unwrap_err();
        assert_eq!((items.len(), error.kind()), (40, ReturnedErr));
        assert_says(error, "that is enough");
    }

    async fn an_idle_reader_holds_the_method_up_and_can_still_cancel_it() {
        let cluster = cluster(&[]).await;
        let stream = numbers(&cluster).await.noted();
        cluster.board.wait_for("sent".into(), 32).await.unwrap();
        cancel(&stream, true);
        stream.ended().await;
        let mut items: Vec<_> = stream.collect().await;
        assert_eq!(failure(items.pop().unwrap()), (Cancelled, true));
        assert_eq!(items.into_iter().map(Result::unwrap).collect::<Vec<_>>(), (0..32).collect::<Vec<_>>());
    }

    async fn dropping_a_stream_cancels_its_call_or_closes_a_shielded_ones_emitter() {
        let cluster = cluster(&[]).await;
        let numbers = numbers(&cluster).await;
        for mut stream in [numbers.noted(), numbers.until_closed()] {
            assert_eq!(stream.next().await.unwrap().unwrap(), 0);
        }
        assert_eq!(end_of(&cluster.board.started("call").await).await, callboard::TaskState::Cancelled);
        cluster.board.until("closed").await;
    }

    async fn an_item_that_cannot_be_written_or_read_ends_the_stream_and_its_call() {
        let cluster = cluster(&[]).await;
        let mut items: Vec<_> = numbers(&cluster).await.nests().collect().await;
        assert_says(items.pop().unwrap().unwrap_err(), "an item cannot be sent: the nesting");
        assert_eq!(items.len(), 1);

        let newer = cluster.options().join().await.unwrap();
        let numbers = newer.spawn::<other::Numbers>(&ActorOptions::new(), &cluster.board).await.unwrap();
        assert_eq!(failure(numbers.noted().next().await.unwrap()), (BadMessage, true));
        end_of(&cluster.board.started("call").await).await;
    }
}

memory_tests! {
    async fn a_method_gets_no_further_ahead_than_the_two_buffers() {
        let cluster = cluster(&[]).await;
        let mut stream = numbers(&cluster).await.noted();
        for read in 0..100 {
            sleep(Duration::from_millis(50)).await;
            assert!((read + 16..=read + 32).contains(&cluster.board.seen("sent").await));
            stream.next().await.unwrap().unwrap();
        }
    }

    async fn a_stream_whose_node_dies_ends_with_an_error() {
        let cluster = mortal_cluster(&[]).await;
        let mut stream = numbers(&cluster).await.up_to(1000);
        stream.next().await.unwrap().unwrap();
        cluster.network.as_ref().unwrap().crash("host");
        let error = stream.try_collect::<Vec<_>>().await.unwrap_err();
        assert_eq!((error.kind(), error.outcome_unknown()), (ActorDied, true));
    }
}

memory_tests! {
    async fn busy_streams_do_not_starve_each_other() {
        let cluster = cluster(&[]).await;
        let (numbers, (stop, stopped)) = (numbers(&cluster).await, watch::channel(false));
        let read = |_| {
            let (mut items, stop, stopped) = (numbers.up_to(1000), stop.clone(), stopped.clone());
            tokio::spawn(async move {
                let mut count = 0;
                while !*stopped.borrow() && items.next().await.is_some() {
                    count += 1;
                }
                stop.send_replace(true);
                count
            })
        };
        let counts = try_join_all((0..60).map(read)).await.unwrap();
        assert!(counts.iter().all(|&count| count >= 500), "{counts:?}");
    }
}
