//! Calls between nodes beside bare NATS requests, large values, and the traffic of large clusters.
//! `scripts/cluster-bench` builds and runs it.

#![allow(clippy::cast_precision_loss, clippy::doc_markdown)]

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use async_nats::Client;
use callboard::ActorOptions;
use callboard::cluster::{Network, NodeOptions, Traffic};
use callboard_cluster_tests::{Board, Cluster, Servers, Setup, Worker, WorkerRef, worker_node};
use futures::{StreamExt, stream};
use tokio::runtime::Builder;
use tokio::time::sleep;

const ROUNDS: usize = 21;
const TEXT: &str = "sixteen letters.";
const LEASE: Duration = Duration::from_secs(15);

fn main() {
    let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    runtime.block_on(on_a_server());
    for nodes in [25, 200] {
        let runtime =
            Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(in_memory(nodes));
    }
}

async fn on_a_server() {
    let program = std::env::current_exe().unwrap().with_file_name("node");
    let setup = Setup { lease: LEASE, servers: Servers::One };
    let mut cluster = Cluster::start(&program, setup, &["0"]).await;
    let client = async_nats::connect(cluster.urls()).await.unwrap();
    cluster.command("0", "echo bare").await;
    let worker = cluster.worker_on("0").await;
    tokio::spawn(compare(worker.clone(), client)).await.unwrap();
    tokio::spawn(large_values(worker)).await.unwrap();
    cluster.board.until("stopped at 0").await;
    cluster.node.leave(Duration::ZERO).await;
}

async fn large_values(worker: WorkerRef) {
    let vector: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(1_000_000).collect();
    let (mut vectors, mut bytes) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        vectors.push(time(async { worker.echo_vector(vector.clone()).await.unwrap() }, 1).await);
        bytes
            .push(time(async { worker.echo_bytes(vector.clone().into()).await.unwrap() }, 1).await);
    }
    println!("an echo of 1 MB: `Vec<u8>` {}, `Bytes` {}", median(vectors).1, median(bytes).1);

    let before = worker.peak_memory().await.unwrap();
    let calls: Vec<_> = (0..1000).map(|_| worker.repeat("x".to_owned(), 1 << 20)).collect();
    for call in calls {
        assert_eq!(call.await.unwrap().len(), 1 << 20);
    }
    if let Some((before, after)) = before.zip(worker.peak_memory().await.unwrap()) {
        println!("1,000 results of 1 MiB: the serving node's peak goes from {before} to {after}");
    }
}

async fn compare(worker: WorkerRef, client: Client) {
    println!("Microseconds for each, as the median (least to most) of {ROUNDS} rounds in turn.");
    for (in_flight, count) in [(1, 1000), (1000, 20_000)] {
        let (mut ours, mut bare) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            ours.push(time(calls(&worker, in_flight, count), count).await);
            bare.push(time(requests(&client, in_flight, count), count).await);
        }
        let ((ours, our_text), (bare, bare_text)) = (median(ours), median(bare));
        let (time, rate) = (ours / bare, bare / ours);
        println!("{in_flight} in flight: call {our_text}, request {bare_text}");
        println!("    {time:.2}x the time, {rate:.2}x the rate");
    }
}

/// A call is on its way once it is made, so a queue of handles will do.
async fn calls(worker: &WorkerRef, in_flight: usize, count: usize) {
    let mut calls = (0..count).map(|_| worker.echo(TEXT.to_owned()));
    let mut window: VecDeque<_> = calls.by_ref().take(in_flight).collect();
    while let Some(call) = window.pop_front() {
        assert_eq!(call.await.unwrap(), TEXT);
        window.extend(calls.next());
    }
}

/// A request goes only when it is polled.
async fn requests(client: &Client, in_flight: usize, count: usize) {
    let requests = stream::iter(0..count).map(|_| client.request("bare", TEXT.into()));
    let mut replies = requests.buffer_unordered(in_flight);
    while let Some(reply) = replies.next().await {
        assert_eq!(reply.unwrap().payload, TEXT);
    }
}

async fn time(work: impl Future, count: usize) -> f64 {
    let start = Instant::now();
    work.await;
    start.elapsed().as_secs_f64() * 1e6 / count as f64
}

fn median(mut times: Vec<f64>) -> (f64, String) {
    times.sort_by(f64::total_cmp);
    let median = times[times.len() / 2];
    (median, format!("{median:.1} ({:.1} to {:.1})", times[0], times[times.len() - 1]))
}

/// Counts what a cluster of `size` sends, on paused time.
async fn in_memory(size: u64) {
    println!("{size} nodes in memory: messages, their bytes, reads and writes.");
    let network = Network::new(0);
    let (options, mut nodes) = (NodeOptions::in_memory(&network).lease(LEASE), Vec::new());
    let joining = count(&network, async {
        for _ in 0..size {
            nodes.push(worker_node(options.clone()).await);
            sleep(Duration::from_millis(1)).await;
        }
    });
    show("starting them all, one after another", joining.await, 1);
    sleep(2 * LEASE).await;
    let idle = count(&network, sleep(20 * LEASE)).await;
    show("an idle node, in one lease", idle, 20 * size);

    let (board, mut workers) = (callboard::spawn(Board::default()), Vec::new());
    let restartable = ActorOptions::new().max_restarts(1);
    let spawns = count(&network, async {
        for _ in 0..5 * size {
            workers.push(nodes[0].spawn::<Worker>(&restartable, &board).await.unwrap());
            workers.last().unwrap().ready().await.unwrap();
        }
    });
    show("a spawn", spawns.await, 5 * size);
    let away = |worker: &&WorkerRef| nodes[0].node_of(worker).unwrap() != nodes[0].name();
    let worker = workers.iter().find(away).unwrap();
    let calls = count(&network, async {
        for _ in 0..1000 {
            worker.echo(TEXT.to_owned()).await.unwrap();
        }
    });
    show("a call", calls.await, 1000);

    sleep(2 * LEASE).await;
    let quiet = count(&network, sleep(2 * LEASE)).await;
    network.crash(&nodes[0].node_of(worker).unwrap());
    let death = count(&network, sleep(2 * LEASE)).await;
    worker.home().await.unwrap();
    let extra = std::array::from_fn(|index| {
        death[index].saturating_sub(quiet[index] - quiet[index] / size)
    });
    show("a death, with five actors to a node, beyond the others' idle traffic", extra, 1);
}

async fn count(network: &Network, work: impl Future) -> [u64; 4] {
    let totals = || {
        let Traffic { messages, bytes, reads, writes, .. } = network.traffic();
        [messages, bytes, reads, writes]
    };
    let before = totals();
    work.await;
    std::array::from_fn(|index| totals()[index] - before[index])
}

fn show(what: &str, counts: [u64; 4], times: u64) {
    println!("    {what}: {:.1?}", counts.map(|count| count as f64 / times as f64));
}
