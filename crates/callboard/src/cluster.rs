//! Actors on other machines, behind the feature `cluster`.
//!
//! [`NodeOptions::join`] makes this process a [`Node`] of a cluster on NATS. A node spawns and
//! finds the actors that are marked `#[actor(remote)]`, wherever they run. Their references, calls
//! and cancels are the same as those of local ones. [`Node::communicator`] joins a group of ranks
//! that spans nodes. A [`Network`] stands in for the server in tests.

pub use callboard_cluster::{
    ActorInfo, ClusterError, ClusterErrorKind, Faults, Network, Node, NodeInfo, NodeOptions, Pool,
    Remote, RemoteActor, TaskInfo, Topic, Traffic,
};
