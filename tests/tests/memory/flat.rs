//! Work that goes on for ever must not use ever more memory.

use std::future::ready;
use std::sync::LazyLock;

use callboard::{
    ActorOptions, Strategy, Supervisor, TaskOptions, cancel, context, spawn, spawn_task,
};
use callboard_tests::{
    Counter, Gate, HOUR, Runner, Scheduler, Tray, apply, crash, forever, isolated, kind, settle,
};
use tokio_util::sync::CancellationToken;

use crate::meter::live_bytes;

const MILLION: usize = 1_000_000;

/// Less than a byte for each of 100,000 rounds, and room for a few queues to double.
const SLACK: usize = 96 << 10;

/// Runs `batch` `count` times, and checks that memory never rises above where the first tenth of
/// them left it.
async fn assert_flat<F: Future<Output = ()>>(count: usize, mut batch: impl FnMut() -> F) {
    let mut levels = [0; 10];
    for level in &mut levels {
        for _ in 0..count / 10 {
            batch().await;
        }
        settle().await;
        *level = live_bytes();
    }
    assert_level(&levels);
}

fn assert_level(levels: &[usize]) {
    eprintln!("bytes in use: {levels:?}");
    assert!(levels.iter().all(|&level| level <= levels[0] + SLACK));
}

/// Runs `test` as the body of a task, which is then the parent of all that it submits.
async fn below_one_parent(test: impl Future<Output = ()> + Send + 'static) {
    spawn_task(test).await.unwrap();
}

#[apply(isolated)]
async fn keys_that_have_been_evicted() {
    let build = async |_| Ok::<_, String>(Counter::default());
    let (keys, before) =
        (ActorOptions::new().max_live_keys(10).spawn_keyed(build).unwrap(), live_bytes());
    for key in 0..10_000 {
        assert_eq!(keys.get(&key.to_string()).add(1).await.unwrap(), 1);
        // However far the sweeper is behind.
        assert!(live_bytes() <= before + (1 << 20));
    }
    while live_bytes() > before + SLACK {
        // The last are forgotten on a timer.
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
}

#[apply(isolated)]
async fn a_million_calls_below_one_parent() {
    below_one_parent(async {
        let counter = spawn(Counter::default());
        assert_flat(MILLION / 100, || async {
            for _ in 0..25 {
                drop((counter.add(1), counter.add_async(1)));
                counter.add(1).await.unwrap();
                counter.add(1).await.unwrap();
            }
        })
        .await;
        assert_eq!(counter.total().await.unwrap(), MILLION as u64);
    })
    .await;
}

#[apply(isolated)]
async fn a_million_actors_started_and_stopped() {
    assert_flat(MILLION / 20, || async {
        let counters = [(); 20].map(|()| spawn(Counter::default()));
        for counter in &counters {
            counter.stop();
        }
        for counter in counters {
            counter.join().await;
        }
    })
    .await;
}

#[apply(isolated)]
async fn a_million_calls_cancelled_behind_one_that_never_ends() {
    below_one_parent(async {
        let actor = spawn(Runner);
        drop(actor.exclusive(forever()));
        // A live call at the head, so that reclaiming only from the front is not enough.
        let _head = actor.plain(|| ());
        assert_flat(MILLION / 2, || async {
            let calls = (actor.plain(|| ()), actor.shared(async {}));
            cancel(&calls.0, true);
            cancel(&calls.1, true);
        })
        .await;
        assert_eq!(actor.pending_calls(), 1);
    })
    .await;
}

/// A task that starts its successor and ends, and reports the memory in use ten times.
fn successor(left: usize, every: usize, levels: Tray<usize>, start: fn(Box<dyn FnOnce() + Send>)) {
    if left.is_multiple_of(every) {
        levels.put(live_bytes());
    }
    match left {
        0 => drop(spawn_task(forever())),
        _ => start(Box::new(move || successor(left - 1, every, levels, start))),
    }
}

async fn assert_flat_chain(length: usize, start: fn(Box<dyn FnOnce() + Send>)) {
    let (tray, mut levels) = (Tray::new(), [0; 10]);
    let root = spawn(Runner).plain(move || successor(length - 1, length / 10, tray, start));
    for level in &mut levels {
        *level = tray.take().await;
    }
    assert_level(&levels);
    // The root still reaches the endless task at the far end.
    assert!(callboard_tests::now(root.task_ref().subtree_ended()).is_none());
    cancel(&root, true);
    root.task_ref().subtree_ended().await;
}

#[apply(isolated)]
async fn a_million_tasks_that_each_start_their_successor() {
    assert_flat_chain(MILLION, |next| drop(spawn_task(async { next() }))).await;
}

#[apply(isolated)]
async fn successors_that_all_watch_one_token() {
    static TOKEN: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);
    assert_flat_chain(100_000, |next| {
        drop(TaskOptions::new().cancel_on(TOKEN.clone()).spawn(async { next() }));
    })
    .await;
}

#[apply(isolated)]
async fn successors_that_each_have_many_children_and_outlive_the_next_ones_start() {
    assert_flat_chain(20_000, |next| {
        spawn_task(async {
            let crowd = [(); 20].map(|()| spawn_task(async {}));
            let go_between = spawn_task(async { next() });
            go_between.await.unwrap();
            drop(crowd);
        });
    })
    .await;
}

#[apply(isolated)]
async fn calls_that_each_make_their_successor() {
    assert_flat_chain(100_000, |next| drop(context::myself::<Runner>().unwrap().plain(next))).await;
}

#[apply(isolated)]
async fn trees_whose_middle_task_ends_before_the_root_is_cancelled() {
    below_one_parent(assert_flat(20_000, || async {
        let mut root = spawn_task(async { spawn_task(async { (spawn_task(forever()),) }).await });
        let (leaf,) = (&mut root).await.unwrap().unwrap();
        cancel(&root, true);
        assert_eq!(kind(leaf.await), callboard::TaskErrorKind::Cancelled);
    }))
    .await;
}

#[apply(isolated)]
async fn calls_with_a_far_deadline_and_a_token_that_never_fires() {
    let options = TaskOptions::new().timeout(HOUR).cancel_on(CancellationToken::new());
    let counter = spawn(Counter::default()).with(options);
    assert_flat(20_000, || async {
        counter.add(1).await.unwrap();
    })
    .await;
}

#[apply(isolated)]
async fn waits_and_cleanups_that_are_given_up() {
    below_one_parent(async {
        let (actor, gate) = (ActorOptions::new().max_pending_calls(1).spawn(Runner), Gate::new());
        let actor = actor.unwrap();
        let running = actor.exclusive(gate.pass()).shared();
        gate.reached(1).await;
        let _queued = actor.plain(|| ());
        assert_flat(20_000, || async {
            context::on_cancel(forever()).dismiss();
            drop(context::token());
            let task = running.task_ref();
            let waits = async {
                tokio::join!(
                    task.ended(),
                    task.subtree_ended(),
                    running.clone(),
                    actor.join(),
                    actor.reserve()
                )
            };
            assert!(callboard_tests::now(waits).is_none());
        })
        .await;
    })
    .await;
}

#[apply(isolated)]
async fn a_hundred_thousand_restarts() {
    let options = ActorOptions::new().max_restarts(u32::MAX);
    let actor = options.spawn_with(|| ready(Ok::<_, &str>(Runner))).unwrap();
    assert_flat(100_000, || async {
        actor.plain(crash).await.unwrap_err();
    })
    .await;
    actor.ready().await.unwrap();
    assert_eq!(callboard::System::current().list_actors()[0].restarts, 100_000);
}

#[apply(isolated)]
async fn a_hundred_thousand_restarts_under_a_supervisor() {
    let mut builder = Supervisor::builder(Strategy::OneForAll).max_restarts(u32::MAX, HOUR);
    let mut child = || builder.child(ActorOptions::new(), || ready(Ok::<_, &str>(Runner))).unwrap();
    let (_sibling, actor) = (child(), child());
    builder.start().await.unwrap();
    assert_flat(50_000, || async {
        actor.plain(crash).await.unwrap_err();
    })
    .await;
    actor.ready().await.unwrap();
    let actors = callboard::System::current().list_actors();
    assert_eq!(actors.iter().map(|actor| actor.restarts).sum::<u32>(), 100_000);
}

#[apply(isolated)]
async fn a_thousand_runtimes_each_with_a_system() {
    let live_and_die = || {
        Scheduler::CurrentThread.runtime().block_on(async {
            let options = ActorOptions::new().name("hits").keep_alive();
            options.spawn(Counter::default()).unwrap().add(1).await.unwrap();
            drop(spawn_task(forever()));
        });
    };
    assert_flat(1000, || async { tokio::task::spawn_blocking(live_and_die).await.unwrap() }).await;
}

#[apply(isolated)]
async fn a_history_stays_within_its_capacity() {
    callboard::System::current().set_history(100);
    let counter = spawn(Counter::default());
    assert_flat(100_000, || async {
        counter.add(1).await.unwrap();
    })
    .await;
}
