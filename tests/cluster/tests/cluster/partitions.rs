//! Two nodes that keep their leases, and cannot reach each other.

use std::future::pending;
use std::time::Duration;

use bytes::Bytes;
use callboard::TaskErrorKind::ActorDied;
use callboard::cluster::ClusterErrorKind::{NameTaken, Unavailable};
use callboard::{ActorOptions, Emitter, ExitReason, TaskOptions, spawn};
use callboard_cluster_tests::{Cluster, Worker, eventually};
use futures::StreamExt;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use crate::{assert_says, failure, mortal_cluster, until_sent};

struct Lock;

#[callboard::actor(remote, interruptible)]
#[allow(clippy::unused_self)]
impl Lock {
    async fn hold(&mut self) {
        pending::<()>().await;
    }

    fn pass(&mut self) {}

    async fn rest(&self, time: Duration) {
        sleep(time).await;
    }

    #[call(stream)]
    async fn ticks(&self, period: Duration, out: Emitter<()>) {
        loop {
            sleep(period).await;
            out.send(()).await;
        }
    }
}

struct Reader(mpsc::UnboundedSender<usize>);

#[callboard::actor]
#[allow(clippy::needless_pass_by_value)]
impl Reader {
    fn read(&mut self, message: Bytes) {
        self.0.send(message.len()).unwrap();
    }
}

fn set_parted_from(cluster: &Cluster, node: &str, is_parted: bool) {
    cluster.network.as_ref().unwrap().set_partitioned("main", node, is_parted);
}

/// Ends the partition, and waits until the two have heard from each other.
async fn heal(cluster: &Cluster, node: &str) {
    set_parted_from(cluster, node, false);
    let task = callboard::spawn_task(async {}).id();
    eventually(async || cluster.node.find_task(node, task).await.ok()).await;
}

memory_tests! {
    async fn calls_and_lookups_resolve_and_the_actor_keeps_its_state() {
        let cluster = mortal_cluster(&["a"]).await;
        let named = ActorOptions::new().name("worker");
        let worker = cluster.worker(&named).await;
        assert_eq!(worker.add(5).await.unwrap(), 5);
        set_parted_from(&cluster, "a", true);

        let sent = worker.add(0);
        let (task, error) = (sent.id(), sent.await.unwrap_err());
        assert_eq!((error.kind(), error.outcome_unknown()), (ActorDied, true));
        assert_says(error, "node \"main\" cannot reach node \"a\"");
        assert_eq!(failure(worker.add(1).await), (ActorDied, false));
        assert_eq!(cluster.node.find_task("a", task).await.unwrap_err().kind(), Unavailable);
        assert_eq!(cluster.node.get_actor::<Worker>("worker").await.unwrap(), worker);
        assert_eq!(cluster.node.spawn::<Worker>(&named, ()).await.unwrap_err().kind(), NameTaken);

        heal(&cluster, "a").await;
        assert_eq!(worker.add(1).await.unwrap(), 6);
    }

    async fn a_call_that_had_arrived_is_given_up_at_both_ends_and_a_slow_one_is_not() {
        let cluster = mortal_cluster(&[]).await;
        let options = cluster.options().name("a").builds(async |()| Ok::<_, String>(Lock));
        let host = options.join().await.unwrap();
        let lock = cluster.node.spawn::<Lock>(&ActorOptions::new().name("lock"), ()).await.unwrap();
        let held = lock.hold();
        until_sent(&cluster, held.id(), "a").await;
        let behind = host.get_actor::<Lock>("lock").await.unwrap().pass();
        sleep(10 * cluster.lease).await;
        assert!(!held.state().has_ended() && !behind.state().has_ended());

        set_parted_from(&cluster, "a", true);
        assert!(held.await.unwrap_err().outcome_unknown());
        behind.await.unwrap();
    }

    async fn the_first_call_that_is_sent_after_a_partition_is_not_given_up() {
        // The caller's node tries again first, and a beat of the host's may come before that does.
        for step in 0..12 {
            let cluster = mortal_cluster(&[]).await;
            let options = cluster.options().name("a").builds(async |()| Ok::<_, String>(Lock));
            let _host = options.join().await.unwrap();
            let lock = cluster.node.spawn::<Lock>(&ActorOptions::new(), ()).await.unwrap();
            let held = lock.hold();
            sleep(Duration::from_millis(100)).await;
            set_parted_from(&cluster, "a", true);
            lock.pass().await.unwrap_err();
            held.await.unwrap_err();
            sleep(cluster.lease + Duration::from_millis(500) * step).await;
            set_parted_from(&cluster, "a", false);
            let sent = async || match lock.rest(cluster.lease).await {
                Err(error) if !error.started() => None,
                outcome => Some(outcome),
            };
            eventually(sent).await.unwrap();
        }
    }

    async fn a_reference_that_came_during_a_partition_follows_its_actor_to_the_next_node() {
        let mut cluster = mortal_cluster(&[]).await;
        sleep(Duration::from_millis(250)).await;
        cluster.add("a").await;
        let kept = ActorOptions::new().name("worker").keep_alive().max_restarts(1);
        let other = cluster.options().join().await.unwrap();
        other.spawn::<Worker>(&kept, &cluster.board).await.unwrap().add(0).await.unwrap();
        let silent = cluster.worker_on("a").await;
        silent.add(0).await.unwrap();
        set_parted_from(&cluster, "a", true);
        silent.add(0).await.unwrap_err();

        let worker = cluster.node.get_actor::<Worker>("worker").await.unwrap();
        worker.stop();
        cluster.add("b").await;
        cluster.process("a").kill();
        assert_eq!(worker.join().await, ExitReason::Stopped);
    }

    async fn ready_fails_while_the_node_cannot_be_reached_and_join_hears_of_an_end_afterwards() {
        let cluster = mortal_cluster(&[]).await;
        let start = 10 * cluster.lease;
        let build = move |()| async move { Ok::<_, String>((sleep(start).await, Lock).1) };
        let host = cluster.options().name("a").builds(build).join().await.unwrap();
        let lock = cluster.node.spawn::<Lock>(&ActorOptions::new().name("lock"), ()).await.unwrap();
        sleep(cluster.lease).await;
        set_parted_from(&cluster, "a", true);
        let error = lock.ready().await.unwrap_err();
        assert_eq!(error.kind(), ActorDied);
        assert_says(error, "node \"main\" cannot reach node \"a\"");
        heal(&cluster, "a").await;
        lock.ready().await.unwrap();

        set_parted_from(&cluster, "a", true);
        host.get_actor::<Lock>("lock").await.unwrap().kill();
        timeout(10 * cluster.lease, lock.join()).await.unwrap_err();
        // The reference alone has found the node silent, so this is not sent.
        assert_eq!(failure(lock.pass().await), (ActorDied, false));
        heal(&cluster, "a").await;
        assert_eq!(lock.join().await, ExitReason::Killed);
    }

    async fn a_detached_stream_goes_on_or_fails_wherever_a_partition_ends() {
        let mut failures = 0;
        for step in 0..12 {
            let cluster = mortal_cluster(&[]).await;
            sleep(cluster.lease / 10).await;
            let options = cluster.options().name("a").builds(async |()| Ok::<_, String>(Lock));
            let _host = options.join().await.unwrap();
            let lock = cluster.node.spawn::<Lock>(&ActorOptions::new(), ()).await.unwrap();
            let mut ticks = lock.with(TaskOptions::new().detached()).ticks(cluster.lease / 50);
            ticks.next().await.unwrap().unwrap();
            set_parted_from(&cluster, "a", true);
            sleep(cluster.lease / 10 * (33 + step)).await;
            set_parted_from(&cluster, "a", false);
            let items: Vec<_> = ticks.take(50).collect().await;
            failures += usize::from(items.last().unwrap().is_err());
        }
        assert!((1..12).contains(&failures), "{failures} of the streams failed");
    }

    async fn a_task_that_was_given_up_can_be_found_again() {
        let cluster = mortal_cluster(&["a"]).await;
        let task = callboard::spawn_task(pending::<()>());
        let first = cluster.node.find_task("a", task.id()).await.unwrap().unwrap();
        set_parted_from(&cluster, "a", true);
        first.ended().await;
        heal(&cluster, "a").await;
        let second = cluster.node.find_task("a", task.id()).await.unwrap().unwrap();
        assert!(!second.state().has_ended());
    }

    async fn an_actor_is_found_though_the_node_that_it_waited_on_cannot_be_reached() {
        let mut cluster = mortal_cluster(&["a"]).await;
        let spawner = cluster.options().name("spawner").join().await.unwrap();
        let options = ActorOptions::new().name("worker").resource("gpu", 1);
        let _own = spawner.spawn::<Worker>(&options, &cluster.board).await.unwrap();
        let worker = cluster.node.get_actor::<Worker>("worker").await.unwrap();
        set_parted_from(&cluster, "spawner", true);
        cluster.command("a", "resource gpu").await;
        assert_eq!(eventually(async || worker.home().await.ok()).await, "a");
    }

    async fn a_topics_messages_do_not_pile_up_at_their_publisher() {
        let cluster = mortal_cluster(&[]).await;
        let (sender, mut sizes) = mpsc::unbounded_channel();
        let (other, reader) = (cluster.options().name("a").join().await.unwrap(), spawn(Reader(sender)));
        other.topic("t").unwrap().subscribe(&reader, ReaderRef::read).await.unwrap();
        let topic = cluster.node.topic::<Bytes>("t").unwrap();
        // A short partition keeps 64 MiB, and a lasting one nothing more.
        for (leases, size, kept) in [(1, 1 << 20, 64), (5, 2, 0)] {
            set_parted_from(&cluster, "a", true);
            topic.publish(vec![0].into()).unwrap();
            sleep(leases * cluster.lease).await;
            let message = Bytes::from(vec![0; size]);
            (0..70).for_each(|_| topic.publish(message.clone()).unwrap());
            sleep(cluster.lease).await;
            heal(&cluster, "a").await;
            topic.publish(Bytes::new()).unwrap();
            for expected in [vec![1], vec![size; kept], vec![0]].concat() {
                assert_eq!(sizes.recv().await, Some(expected));
            }
        }
    }

    async fn a_subscription_that_was_made_during_a_partition_holds_from_its_end() {
        let cluster = mortal_cluster(&[]).await;
        let (sender, mut sizes) = mpsc::unbounded_channel();
        let (other, reader) = (cluster.options().name("a").join().await.unwrap(), spawn(Reader(sender)));
        let (network, topic) = (cluster.network.as_ref().unwrap(), cluster.node.topic::<Bytes>("t").unwrap());
        heal(&cluster, "a").await;
        // A message arrives, and the answer that the node has no subscriber is kept from its publisher.
        network.set_frozen("a", true);
        topic.publish(Bytes::new()).unwrap();
        sleep(Duration::from_millis(1)).await;
        set_parted_from(&cluster, "a", true);
        network.set_frozen("a", false);
        sleep(6 * cluster.lease).await;

        other.topic("t").unwrap().subscribe(&reader, ReaderRef::read).await.unwrap();
        heal(&cluster, "a").await;
        topic.publish(vec![0; 3].into()).unwrap();
        assert_eq!(sizes.recv().await, Some(3));
    }

    async fn a_group_loses_the_rank_that_its_hub_cannot_reach() {
        let cluster = mortal_cluster(&[]).await;
        let other = cluster.options().name("a").join().await.unwrap();
        let (first, second) = tokio::join!(cluster.node.communicator("g", 0, 2), other.communicator("g", 1, 2));
        let (mut first, mut second) = (first.unwrap(), second.unwrap());
        set_parted_from(&cluster, "a", true);
        let sums = tokio::join!(first.all_reduce(1, |a, b| a + b), second.all_reduce(1, |a, b| a + b));
        assert!(sums.0.is_err() && sums.1.is_err(), "{sums:?}");
    }
}
