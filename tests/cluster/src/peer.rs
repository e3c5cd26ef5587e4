//! A node that a test steers: a process of its own, or a node in memory.

use std::time::Duration;

use callboard::cluster::{Network, Node};
use tokio::task::JoinHandle;

use crate::Process;

#[derive(Debug)]
pub enum Peer {
    Process(Process),
    Memory { network: Network, node: Node, commands: Vec<JoinHandle<()>> },
}

impl Peer {
    /// Gives it one of the `node` program's commands.
    pub fn tell(&mut self, command: &str) {
        match self {
            Self::Process(process) => process.tell(command),
            Self::Memory { node, commands, .. } => {
                let (node, command) = (node.clone(), command.to_owned());
                commands.push(tokio::spawn(async move { obey(&node, &command).await }));
            }
        }
    }

    /// Waits until it has carried out the oldest command.
    pub async fn done(&mut self) {
        match self {
            Self::Process(process) => process.expect("done").await,
            Self::Memory { commands, .. } => commands.remove(0).await.unwrap(),
        }
    }

    pub fn kill(&mut self) {
        match self {
            Self::Process(process) => process.kill(),
            Self::Memory { network, node, .. } => network.crash(node.name()),
        }
    }

    /// In memory it is only cut off, which looks the same to the others.
    pub fn set_frozen(&self, frozen: bool) {
        match self {
            Self::Process(process) => process.set_frozen(frozen),
            Self::Memory { network, node, .. } => network.set_isolated(node.name(), frozen),
        }
    }
}

/// Carries out the commands that any node takes.
pub async fn obey(node: &Node, command: &str) {
    match command.split_once(' ') {
        Some(("resource", name)) => node.add_resource(name, 1),
        Some(("leave", grace)) => node.leave(milliseconds(grace)).await,
        _ => panic!("unknown command {command:?}"),
    }
}

pub fn milliseconds(text: &str) -> Duration {
    Duration::from_millis(text.parse().unwrap())
}
