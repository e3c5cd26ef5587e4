//! What a topic's subscribers get.

use callboard::{ActorOptions, System, Topic, cancel, context, spawn_task};
use callboard_tests::{
    Gate, Journal, Logs, Panic, SECOND, apply, assert_mentions, both_schedulers, crash, paused,
};
use futures::future::try_join_all;
use tokio::time::sleep;

use crate::support::{WorkerRef, pool, worker, worker_with};

#[apply(both_schedulers)]
async fn each_subscriber_gets_what_is_published_after_it_subscribed_in_order() {
    let (topic, early, late) = (Topic::new(), worker(Journal::new()), worker(Journal::new()));
    assert_eq!(topic.publish(0), 0);
    topic.subscribe(&early, WorkerRef::push);
    assert_eq!(topic.publish(1), 1);
    topic.clone().subscribe(&late, |it, item| it.push(item * 10));
    assert_eq!(topic.publish(2), 2);
    early.push(3);
    topic.publish(4);
    assert_eq!(early.items().await.unwrap(), [1, 2, 3, 4]);
    assert_eq!(late.items().await.unwrap(), [20, 40]);
}

#[apply(both_schedulers)]
async fn with_many_publishers_each_message_is_handled_in_order_or_counted_as_missed() {
    for limit in [1, 7, usize::MAX] {
        let (topic, worker) = (Topic::new(), worker(Journal::new()));
        let subscription = topic.subscribe(&worker, WorkerRef::push);
        subscription.set_limit(limit);
        let publishers = (0..4).map(|publisher| {
            let topic = topic.clone();
            tokio::task::spawn_blocking(move || {
                for item in 0..1000 {
                    topic.publish(publisher * 1000 + item);
                }
            })
        });
        try_join_all(publishers).await.unwrap();
        let items = worker.items().await.unwrap();
        assert_eq!(items.len() as u64 + subscription.missed(), 4000);
        assert!(limit < usize::MAX || subscription.missed() == 0);
        for publisher in 0..4 {
            assert!(items.iter().filter(|item| *item / 1000 == publisher).is_sorted());
        }
    }
}

#[apply(both_schedulers)]
async fn a_slow_subscriber_loses_its_oldest_messages_and_holds_up_nobody() {
    let (topic, slow, quick) = (Topic::new(), worker(Journal::new()), worker(Journal::new()));
    let (lagging, keeping_up) =
        (topic.subscribe(&slow, WorkerRef::push), topic.subscribe(&quick, WorkerRef::push));
    lagging.set_limit(3);
    let gate = slow.occupy().await;
    slow.push(1000);
    for item in 0..100 {
        assert_eq!(topic.publish(item), 2);
    }
    assert_eq!(quick.items().await.unwrap(), (0..100).collect::<Vec<_>>());
    assert_eq!((slow.pending_calls(), lagging.missed(), keeping_up.missed()), (4, 97, 0));
    gate.open();
    assert_eq!(slow.items().await.unwrap(), [1000, 97, 98, 99]);
}

#[apply(both_schedulers)]
async fn no_message_is_lost_by_default_and_a_limit_applies_from_the_next_message() {
    let (topic, worker) = (Topic::new(), worker(Journal::new()));
    let subscription = topic.subscribe(&worker, WorkerRef::push);
    let gate = worker.occupy().await;
    for item in 0..2000 {
        topic.publish(item);
    }
    assert_eq!(worker.pending_calls(), 2000);
    subscription.set_limit(1);
    topic.publish(2000);
    gate.open();
    assert_eq!((worker.items().await.unwrap(), subscription.missed()), (vec![2000], 2000));
}

#[apply(both_schedulers)]
async fn a_message_that_is_being_handled_is_not_pushed_out() {
    let (topic, worker, gate) = (Topic::new(), worker(Journal::new()), Gate::new());
    let subscription = topic.subscribe(&worker, WorkerRef::hold);
    subscription.set_limit(1);
    topic.publish(gate);
    gate.reached(1).await;
    topic.publish(gate);
    gate.open();
    gate.reached(2).await;
    assert_eq!(subscription.missed(), 0);
}

#[apply(paused)]
async fn what_a_full_mailbox_refuses_is_counted_and_logged() {
    let logs = Logs::capture();
    let worker = worker_with(&ActorOptions::new().max_pending_calls(2), Journal::new());
    let topic = Topic::new();
    let subscription = topic.subscribe(&worker, WorkerRef::push);
    subscription.set_limit(3);
    let gate = worker.occupy().await;
    assert_eq!([1, 2, 3, 4, 5, 6].map(|item| topic.publish(item)), [1, 1, 0, 0, 0, 0]);
    gate.open();
    let items = worker.reserve().await.unwrap().call(WorkerRef::items).await.unwrap();
    assert_eq!((items, subscription.missed()), (vec![1, 2], 4));
    assert_mentions(&logs.warnings()[0], "is full");
}

#[apply(paused)]
async fn a_flood_of_refused_messages_takes_a_few_lines_of_the_log() {
    let logs = Logs::capture();
    let worker = worker_with(&ActorOptions::new().max_pending_calls(1), Journal::new());
    let topic = Topic::new();
    topic.subscribe(&worker, WorkerRef::push);
    let accepted: usize = (0..5000).map(|item| topic.publish(item)).sum();
    sleep(2 * SECOND).await;
    assert_eq!((accepted, logs.warnings().len()), (1, 4));
    assert_mentions(&logs.warnings()[3], "4996 more");
}

#[apply(both_schedulers)]
async fn a_message_outlives_a_cancel_of_its_publisher() {
    let (topic, worker) = (Topic::new(), worker(Journal::new()));
    topic.subscribe(&worker, WorkerRef::push);
    let gate = worker.occupy().await;
    let publisher = spawn_task(async move {
        topic.publish(1);
        cancel(&context::current().unwrap(), true);
        topic.publish(2);
    });
    publisher.task_ref().subtree_ended().await;
    assert!(System::current().list_tasks().iter().all(|task| task.parent.is_none()));
    gate.open();
    assert_eq!(worker.items().await.unwrap(), [1, 2]);
}

#[apply(paused)]
async fn a_subscriber_can_publish_for_ever_without_nesting_spans() {
    let (logs, done) = (Logs::capture(), Gate::new());
    let (topic, worker) = (Topic::new(), worker(Journal::new()));
    let again = topic.clone();
    topic.subscribe(&worker, move |worker, left: u32| {
        let topic = again.clone();
        worker.run(async move {
            match left.checked_sub(1) {
                Some(left) => assert_eq!(topic.publish(left), 1),
                None => done.pass().await,
            }
        })
    });
    topic.publish(100);
    done.reached(1).await;
    assert_eq!(logs.spans().iter().map(|span| span.depth).max(), Some(16));
}

#[apply(both_schedulers)]
async fn a_closure_can_use_its_own_topic() {
    let (topic, worker) = (Topic::new(), worker(Journal::new()));
    let own = topic.clone();
    topic.subscribe(&worker, move |worker, item: u32| {
        if item > 0 {
            own.publish(item - 1);
        }
        worker.push(item)
    });
    topic.publish(2);
    assert_eq!(worker.items().await.unwrap(), [0, 1, 2]);
}

#[apply(both_schedulers)]
async fn a_pool_handles_each_message_once() {
    let (topic, journal) = (Topic::new(), Journal::new());
    let pool = pool(3, ActorOptions::new(), journal).await;
    topic.subscribe(&pool, WorkerRef::note);
    for _ in 0..50 {
        topic.publish("news");
    }
    pool.stop();
    pool.join().await;
    assert_eq!(journal.count("news"), 50);
}

#[apply(paused)]
async fn a_panic_in_one_closure_is_logged_and_ends_only_that_subscription() {
    let logs = Logs::capture();
    let (topic, worker) = (Topic::new(), worker(Journal::new()));
    topic.subscribe(&worker, |worker, item| {
        crash();
        worker.push(item)
    });
    topic.subscribe(&worker, WorkerRef::push);
    assert_eq!([topic.publish(1), topic.publish(2), topic.subscriber_count()], [1, 1, 1]);
    assert_eq!((worker.items().await.unwrap(), logs.warnings().len()), (vec![1, 2], 1));
    assert_mentions(&logs.warnings()[0], "boom");
}

#[apply(paused)]
async fn a_limit_of_zero_is_refused_at_the_callers_line() {
    let subscription = Topic::new().subscribe(&worker(Journal::new()), WorkerRef::push);
    let panic = Panic::of(|| subscription.set_limit(0)).unwrap();
    assert_mentions(&panic.message, "at least 1");
    assert_eq!(panic.file, file!());
}
