//! Faults under load, with a history that is checked afterwards.

mod check;
mod history;
mod load;
mod seeded;

use std::path::Path;
use std::time::Duration;

use callboard::ActorOptions;
use fastrand::Rng;
use tokio::time::{sleep, timeout};

pub use self::check::{Summary, check};
use self::history::History;
pub use self::history::{Event, Kind};
pub(crate) use self::load::Ledger;
use self::load::Load;
pub use self::seeded::seeded_round;
use crate::{Cluster, PATIENCE, Setup, eventually};

const ACTORS: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// SIGKILL of a node that runs an actor. A new node takes its place.
    KillNode,
    /// SIGSTOP of one until its actors run elsewhere, and then SIGCONT.
    FreezeNode,
    /// SIGKILL of a server, which is started again at once.
    RestartServer,
    /// SIGKILL of a server. The only one stays down for a lease. One of three stays down until the
    /// actors answer again.
    LoseServer,
    /// The same with SIGSTOP, which closes no connection.
    FreezeServer,
}

impl Fault {
    pub const ALL: [Self; 5] = [
        Self::KillNode,
        Self::FreezeNode,
        Self::RestartServer,
        Self::LoseServer,
        Self::FreezeServer,
    ];
}

/// Causes `faults` one after another, and panics if the history breaks a rule.
pub async fn round(program: &Path, seed: u64, setup: Setup, faults: &[Fault]) -> Summary {
    let mut rng = Rng::with_seed(seed);
    let start = Cluster::start(program, setup, &["a", "b", "c"]);
    let mut cluster = timeout(PATIENCE, start).await.expect("the cluster starts");
    let file = tempfile::NamedTempFile::new().unwrap();

    let options =
        ActorOptions::new().max_restarts(u32::MAX).max_task_retries(u32::MAX).keep_alive();
    let mut ledgers = Vec::new();
    for actor in 0..ACTORS {
        ledgers.push(cluster.node.spawn::<Ledger>(&options, (file.path(), actor)).await.unwrap());
    }
    let load = Load::start(ledgers, History::open(file.path()).unwrap(), &mut rng);
    timeout(PATIENCE, load.progress()).await.expect("the actors answer");
    for (step, &fault) in faults.iter().enumerate() {
        let survive = async {
            cause(fault, &mut cluster, &load, &mut rng, step).await;
            load.progress().await;
        };
        let survived = timeout(2 * PATIENCE, survive).await;
        assert!(survived.is_ok(), "seed {seed}: no recovery from step {step}, {fault:?}");
    }
    // The history shows any handle that this leaves unresolved.
    let _ = timeout(PATIENCE, load.finish()).await;
    cluster.node.leave(Duration::ZERO).await;
    drop(cluster);
    check(&History::read(file.path())).unwrap_or_else(|why| panic!("seed {seed}: {why}"))
}

async fn cause(fault: Fault, cluster: &mut Cluster, load: &Load, rng: &mut Rng, step: usize) {
    let ledger = rng.choice(&load.ledgers).unwrap();
    let node = eventually(async || cluster.node.node_of(ledger)).await;
    let server = rng.usize(..cluster.servers.len());
    match fault {
        Fault::KillNode => {
            cluster.processes.remove(&node);
            cluster.until_listed(&node, false).await;
            cluster.add(&format!("spare-{step}")).await;
        }
        Fault::FreezeNode => {
            cluster.process(&node).set_frozen(true);
            cluster.until_listed(&node, false).await;
            load.progress().await;
            cluster.process(&node).set_frozen(false);
            cluster.until_listed(&node, true).await;
        }
        Fault::RestartServer => cluster.servers[server].restart().await,
        Fault::LoseServer => {
            cluster.servers[server].kill();
            outage(cluster, load).await;
            cluster.servers[server].restart().await;
        }
        Fault::FreezeServer => {
            cluster.servers[server].set_frozen(true);
            outage(cluster, load).await;
            cluster.servers[server].set_frozen(false);
        }
    }
}

async fn outage(cluster: &Cluster, load: &Load) {
    sleep(cluster.lease).await;
    if cluster.servers.len() > 1 {
        load.progress().await;
    }
}
