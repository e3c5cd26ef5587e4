//! A server that is away, and nodes that cannot renew their leases.

use std::future::pending;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;

use callboard::TaskErrorKind::ActorDied;
use callboard::cluster::{ClusterErrorKind, Faults, Network, Node, NodeOptions};
use callboard::{ActorOptions, TaskHandle, TaskOptions, spawn_task};
use callboard_cluster_tests::{Cluster, PATIENCE, SHORT_LEASE, eventually};
use tokio::sync::SetOnce;
use tokio::time::{sleep, timeout};

use crate::{assert_says, failure, mortal_cluster};

/// Counts in a task that its start spawns, in one that a call spawns, in a timer and in a call.
struct Busy(Arc<AtomicU64>);

async fn count(steps: Arc<AtomicU64>) {
    loop {
        steps.fetch_add(1, SeqCst);
        sleep(Duration::from_millis(10)).await;
    }
}

#[callboard::actor(remote)]
impl Busy {
    #[on_start]
    fn start(&mut self) {
        spawn_task(count(self.0.clone()));
        let myself = callboard::context::myself::<Self>().unwrap();
        myself.call_every(Duration::from_millis(10), BusyRef::step);
    }

    fn step(&self) {
        self.0.fetch_add(1, SeqCst);
    }

    async fn count(&self) {
        spawn_task(count(self.0.clone()));
        count(self.0.clone()).await;
    }

    /// Leaves a task that counts, and one that nothing wakes.
    fn count_detached(&self) {
        let (detached, steps) = (TaskOptions::new().detached(), self.0.clone());
        detached.spawn(count(steps.clone()));
        detached.spawn(async move {
            pending::<()>().await;
            drop(steps);
        });
    }
}

/// Counts in a blocking task.
struct Blocker(Arc<AtomicU64>);

#[callboard::actor(remote)]
impl Blocker {
    fn block(&self) {
        let steps = self.0.clone();
        callboard::spawn_blocking(move || steps.fetch_add(1, SeqCst));
    }
}

#[test]
fn a_blocking_task_that_waits_for_a_thread_waits_for_the_lease_too() {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.max_blocking_threads(1).enable_time().start_paused(true).build().unwrap();
    let steps = Arc::new(AtomicU64::new(0));
    let scenario = async {
        let (mut cluster, own) = (mortal_cluster(&[]).await, steps.clone());
        let options = cluster.options().builds(|()| async { Ok::<_, String>(Blocker(own)) });
        let host = options.join().await.unwrap();
        let blocker = host.spawn::<Blocker>(&ActorOptions::new(), ()).await.unwrap();
        blocker.ready().await.unwrap();
        let (release, released) = std::sync::mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || released.recv_timeout(PATIENCE));
        blocker.block().await.unwrap();

        cluster.set_server_down(true).await;
        // The clock does not move by itself while a thread blocks.
        tokio::time::advance(cluster.lease).await;
        drop(release);
        tokio::task::spawn_blocking(|| ()).await.unwrap();
        assert_eq!(steps.load(SeqCst), 0);
        cluster.set_server_down(false).await;
        eventually(async || (steps.load(SeqCst) == 1).then_some(())).await;
    };
    runtime.block_on(async { timeout(PATIENCE, scenario).await }).expect("the test hangs");
}

/// Waits at a gate and then for a detached task, and says whether that ran.
#[derive(Clone)]
struct Stuck(Arc<Barrier>, Arc<SetOnce<bool>>);

#[callboard::actor(remote)]
impl Stuck {
    #[call(blocking)]
    fn wait(&self) {
        self.0.wait();
        self.0.wait();
        let task = TaskOptions::new().detached().spawn_blocking(|| ());
        self.1.set(task.blocking_get().is_ok()).unwrap();
    }
}

#[tokio::test]
async fn a_blocking_call_that_waits_for_a_task_of_a_lost_life_is_not_stuck() {
    let (cluster, stuck) =
        (mortal_cluster(&[]).await, Stuck(Barrier::new(2).into(), Arc::default()));
    let (own, gate) = (stuck.clone(), stuck.0.clone());
    let pass = || {
        tokio::task::spawn_blocking({
            let gate = gate.clone();
            move || gate.wait()
        })
    };
    let options = cluster.options().name("a").builds(|()| async { Ok::<_, String>(own) });
    let host = options.join().await.unwrap();
    let _call = cluster.node.spawn::<Stuck>(&ActorOptions::new(), ()).await.unwrap().wait();
    pass().await.unwrap();
    cluster.network.as_ref().unwrap().crash("a");
    eventually(async || host.list_nodes().await.err()).await;
    pass().await.unwrap();
    assert_eq!(timeout(PATIENCE, stuck.1.wait()).await, Ok(&false));
}

/// Counts once a task that is none of its own has ended.
#[derive(Clone)]
struct Follower(Arc<Mutex<Option<TaskHandle<()>>>>, Arc<AtomicU64>);

#[callboard::actor(remote)]
impl Follower {
    fn follow(&self) {
        let (other, steps) = (self.0.lock().unwrap().take().unwrap(), self.1.clone());
        callboard::after(other, move |()| {
            steps.fetch_add(1, SeqCst);
            spawn_task(async {})
        });
    }
}

async fn until_paused(node: &Node) {
    let refusal = eventually(async || node.list_nodes().await.err()).await;
    assert_eq!(refusal.kind(), ClusterErrorKind::Unavailable);
}

async fn restarts(cluster: &Cluster) -> u32 {
    let actors = eventually(async || cluster.node.list_actors().await.ok()).await;
    actors.iter().map(|actor| actor.restarts).sum()
}

tests! {
    async fn an_outage_pauses_all_of_an_actors_work_and_loses_none_of_it() {
        let mut cluster = mortal_cluster(&["a"]).await;
        let steps = Arc::new(AtomicU64::new(0));
        let own = steps.clone();
        let host = cluster.options().builds(|()| async { Ok::<_, String>(Busy(own)) }).join().await.unwrap();
        let restartable = ActorOptions::new().max_restarts(9);
        let (busy, worker) = (host.spawn::<Busy>(&restartable, ()).await.unwrap(), cluster.worker(&restartable).await);
        let (counting, standing) = (busy.count(), worker.stand("call".into()));
        busy.step().await.unwrap();
        cluster.board.until("call").await;
        let earlier = worker.add(5);

        cluster.set_server_down(true).await;
        until_paused(&host).await;
        // A poll that had begun may still end.
        let before = steps.load(SeqCst) + 4;
        let later = worker.add(1);
        sleep(cluster.lease).await;
        assert!(steps.load(SeqCst) <= before);

        cluster.set_server_down(false).await;
        cluster.board.note("go").await;
        assert_eq!((standing.await.unwrap(), earlier.await.unwrap(), later.await.unwrap()), ("a".into(), 5, 6));
        eventually(async || (steps.load(SeqCst) > before + 20).then_some(())).await;
        assert!(!counting.state().has_ended());
        assert_eq!(restarts(&cluster).await, 0);
    }
}

memory_tests! {
    async fn a_continuation_waits_for_the_lease_too() {
        let mut cluster = mortal_cluster(&[]).await;
        let (go, gone) = tokio::sync::oneshot::channel();
        let (other, steps) = (spawn_task(async { gone.await.unwrap() }), Arc::new(AtomicU64::new(0)));
        let follower = Follower(Arc::new(Mutex::new(Some(other))), steps.clone());
        let host = cluster.options().builds(|()| async { Ok::<_, String>(follower) }).join().await.unwrap();
        let follower = host.spawn::<Follower>(&ActorOptions::new(), ()).await.unwrap();
        follower.follow().await.unwrap();

        cluster.set_server_down(true).await;
        until_paused(&host).await;
        go.send(()).unwrap();
        sleep(cluster.lease).await;
        assert_eq!(steps.load(SeqCst), 0);
        cluster.set_server_down(false).await;
        eventually(async || (steps.load(SeqCst) == 1).then_some(())).await;
    }

    async fn a_detached_task_ends_with_a_life_that_is_lost_and_outlasts_one_that_leaves() {
        for end in ["isolation", "crash", "leave"] {
            let cluster = mortal_cluster(&[]).await;
            let (network, steps) = (cluster.network.as_ref().unwrap(), Arc::new(AtomicU64::new(0)));
            let own = Arc::downgrade(&steps);
            let host = cluster.options().name("a").builds(|()| async move { own.upgrade().map(Busy).ok_or("gone") }).join().await.unwrap();
            let busy = cluster.node.spawn::<Busy>(&ActorOptions::new(), ()).await.unwrap();
            busy.count_detached().await.unwrap();
            match end {
                "isolation" => network.set_isolated("a", true),
                "crash" => network.crash("a"),
                _ => host.leave(SHORT_LEASE).await,
            }
            busy.join().await;
            let before = steps.load(SeqCst);
            network.set_isolated("a", false);
            sleep(SHORT_LEASE).await;
            assert_eq!(steps.load(SeqCst) > before, end == "leave", "after {end}");
            assert_eq!(Arc::strong_count(&steps), if end == "leave" { 3 } else { 1 }, "after {end}");
        }
    }

    async fn a_spawn_that_fails_has_no_effect_whenever_its_node_is_cut_off() {
        let mut failures = 0;
        for seed in 0..40 {
            let (network, starts) = (Network::new(seed), Arc::new(AtomicU64::new(0)));
            let (options, own) = (NodeOptions::in_memory(&network).lease(SHORT_LEASE), starts.clone());
            let build = |()| async move {
                own.fetch_add(1, SeqCst);
                Ok::<_, String>(Follower(Arc::default(), own))
            };
            let _host = options.clone().builds(build).join().await.unwrap();
            let spawner = options.name("spawner").join().await.unwrap();
            network.set_faults(Faults::new().delay(Duration::from_millis(10)));
            let outage = async {
                sleep(Duration::from_millis(2 * seed)).await;
                // Alone, it is declared dead. With the others, it only pauses.
                network.set_isolated("spawner", true);
                network.set_server_down(seed % 2 == 0);
                sleep(2 * SHORT_LEASE).await;
                network.set_isolated("spawner", false);
                network.set_server_down(false);
                sleep(SHORT_LEASE).await;
            };
            let kept = ActorOptions::new().name("kept").keep_alive();
            let (outcome, ()) = tokio::join!(spawner.spawn::<Follower>(&kept, ()), outage);
            assert_eq!(starts.load(SeqCst), u64::from(outcome.is_ok()), "seed {seed}: {outcome:?}");
            failures += usize::from(outcome.is_err());
        }
        assert!((1..40).contains(&failures), "{failures} spawns failed");
    }

    async fn a_long_outage_fails_the_calls_that_wait_and_still_keeps_the_states() {
        let mut cluster = mortal_cluster(&["a", "b", "c"]).await;
        let worker = cluster.worker(&ActorOptions::new().max_restarts(9)).await;
        assert_eq!(worker.add(5).await.unwrap(), 5);
        cluster.set_server_down(true).await;
        let error = worker.add(0).await.unwrap_err();
        assert_eq!((error.kind(), error.outcome_unknown()), (ActorDied, true));
        assert_says(error, "node \"main\" is cut off");
        assert_eq!(failure(worker.add(1).await), (ActorDied, false));
        sleep(20 * cluster.lease).await;

        cluster.set_server_down(false).await;
        assert_eq!(restarts(&cluster).await, 0);
        assert_eq!(worker.add(1).await.unwrap(), 6);
    }

    async fn a_restart_that_is_on_its_way_when_its_giver_loses_its_lease_is_given_again() {
        let cluster = mortal_cluster(&["a"]).await;
        let (worker, network) = (cluster.worker_on("a").await, cluster.network.as_ref().unwrap());
        assert_eq!(worker.add(5).await.unwrap(), 5);
        network.set_isolated("main", true);
        worker.restart().unwrap();
        sleep(cluster.lease * 8 / 5).await;
        network.set_isolated("main", false);
        assert_eq!(worker.add(1).await.unwrap(), 1);
    }

    async fn a_node_that_is_killed_and_started_again_at_once_is_reported() {
        let cluster = mortal_cluster(&[]).await;
        let log = tempfile::NamedTempFile::new().unwrap();
        let subscriber = tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).finish();
        let _default = tracing::subscriber::set_default(subscriber);
        let has_warned = || std::fs::read_to_string(&log).unwrap().contains("died and started again");
        let join = async || cluster.options().name("a").join().await.unwrap();
        join().await.leave(Duration::ZERO).await;
        join().await;
        assert!(!has_warned());
        // So that nobody else notices the death.
        cluster.node.leave(Duration::ZERO).await;
        cluster.network.as_ref().unwrap().crash("a");
        join().await;
        assert!(has_warned());
    }
}

nats_tests! {
    async fn a_node_whose_workers_are_all_blocked_is_declared_dead_and_joins_again() {
        let cluster = mortal_cluster(&[]).await;
        let options = cluster.options().name("stuck").lease(Duration::from_secs(1));
        let ((free, freed), (end, ended)) = (std::sync::mpsc::channel::<()>(), tokio::sync::oneshot::channel::<()>());
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                let _node = options.join().await.unwrap();
                let _ = (freed.recv(), ended.await);
            });
        });
        cluster.until_listed("stuck", true).await;
        cluster.until_listed("stuck", false).await;
        sleep(Duration::from_millis(500)).await;
        assert!(cluster.node.list_nodes().await.iter().flatten().all(|node| node.name != "stuck"));
        drop(free);
        cluster.until_listed("stuck", true).await;
        drop(end);
    }
}
