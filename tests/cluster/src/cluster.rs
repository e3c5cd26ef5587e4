//! A cluster whose first node is this process.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use callboard::cluster::{ClusterErrorKind, Network, Node, NodeOptions};
use callboard::{ActorOptions, spawn};

use crate::{
    Board, BoardRef, Peer, Process, Server, Worker, WorkerRef, eventually, show_warnings,
    worker_node,
};

/// For tests that wait for a death. A busy machine still renews it in time.
pub const SHORT_LEASE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub lease: Duration,
    pub servers: Servers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Servers {
    /// None, but a network in memory with this seed.
    Memory(u64),
    One,
    Three,
}

#[derive(Debug)]
pub struct Cluster {
    /// It is named `main`, and builds nothing.
    pub node: Node,
    pub board: BoardRef,
    pub processes: BTreeMap<String, Peer>,
    pub servers: Vec<Server>,
    pub network: Option<Network>,
    pub lease: Duration,
    program: PathBuf,
}

impl Cluster {
    /// Starts the `node` program once for each of `names`.
    pub async fn start(program: &Path, setup: Setup, names: &[&str]) -> Self {
        show_warnings();
        let (servers, network) = match setup.servers {
            Servers::Memory(seed) => (Vec::new(), Some(Network::new(seed))),
            Servers::One => (vec![Server::start(&["--jetstream"]).await], None),
            Servers::Three => (Server::start_three().await, None),
        };
        let options = options(&servers, network.as_ref()).name("main").lease(setup.lease);
        // Three servers need some seconds to find each other.
        let node = eventually(async || match options.clone().join().await {
            Err(error) if servers.len() > 1 && error.kind() != ClusterErrorKind::Connect => None,
            joined => Some(joined.unwrap()),
        });
        let mut this = Self {
            node: node.await,
            board: spawn(Board::default()),
            processes: BTreeMap::new(),
            servers,
            network,
            program: program.to_owned(),
            lease: setup.lease,
        };
        for name in names {
            this.add(name).await;
        }
        this
    }

    pub fn urls(&self) -> String {
        urls(&self.servers)
    }

    /// For another node in this process.
    pub fn options(&self) -> NodeOptions {
        options(&self.servers, self.network.as_ref()).lease(self.lease)
    }

    /// Kills the only server, or starts it again.
    pub async fn set_server_down(&mut self, is_down: bool) {
        match &self.network {
            Some(network) => network.set_server_down(is_down),
            None if is_down => self.servers[0].kill(),
            None => self.servers[0].restart().await,
        }
    }

    /// Starts a node, and waits until this one knows of it.
    pub async fn add(&mut self, name: &str) {
        let peer = if let Some(network) = self.network.clone() {
            let node = worker_node(self.options().name(name)).await;
            Peer::Memory { network, node, commands: Vec::new() }
        } else {
            let mut command = Command::new(&self.program);
            command.args([&self.urls(), name, &self.lease.as_millis().to_string()]);
            let mut process = Process::start(&mut command, true);
            process.expect("joined").await;
            Peer::Process(process)
        };
        self.processes.insert(name.to_owned(), peer);
        self.until_listed(name, true).await;
    }

    pub async fn until_listed(&self, name: &str, listed: bool) {
        eventually(async || {
            let nodes = self.node.list_nodes().await.ok()?;
            (nodes.iter().any(|node| node.name == name) == listed).then_some(())
        })
        .await;
    }

    pub fn process(&mut self, name: &str) -> &mut Peer {
        self.processes.get_mut(name).unwrap()
    }

    /// Gives a node one of the `node` program's commands, and waits until it is carried out.
    pub async fn command(&mut self, name: &str, command: &str) {
        self.process(name).tell(command);
        self.process(name).done().await;
    }

    pub async fn worker(&self, options: &ActorOptions) -> WorkerRef {
        self.node.spawn::<Worker>(options, &self.board).await.unwrap()
    }

    pub async fn worker_on(&self, node: &str) -> WorkerRef {
        self.worker_on_with(node, &ActorOptions::new()).await
    }

    pub async fn worker_on_with(&self, node: &str, options: &ActorOptions) -> WorkerRef {
        self.node.spawn_on::<Worker>(node, options, &self.board).await.unwrap()
    }
}

fn options(servers: &[Server], network: Option<&Network>) -> NodeOptions {
    network.map_or_else(|| NodeOptions::new(urls(servers), "test"), NodeOptions::in_memory)
}

fn urls(servers: &[Server]) -> String {
    servers.iter().map(Server::url).collect::<Vec<_>>().join(",")
}
