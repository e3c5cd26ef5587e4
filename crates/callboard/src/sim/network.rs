//! A cluster whose troubles are drawn from the seed.

use std::fmt::Arguments;
use std::time::Duration;

use super::{fault, note, random};
use crate::cluster::{Faults, Network};

/// [`disturb`] draws its faults anew this many times.
const SPELLS: u32 = 4;

/// An empty [`Network`] whose own random choices come from the seed.
///
/// # Panics
///
/// Outside a simulation.
#[track_caller]
pub fn network() -> Network {
    Network::new(random(0..u64::MAX))
}

/// Troubles `network` for `span`, and leaves it working.
///
/// In each quarter of that time, the server may be down, and messages may be slow, lost or repeated.
/// Each of the `nodes` may be frozen, isolated, or partitioned from another of them, and all but one
/// may die for good. Each of those is a [`fault`], so a failure names the fewest that cause it. A quarter
/// must be longer than 1.4 leases for a node that lives to be declared dead.
///
/// # Cancel safety
///
/// If it is dropped, the faults of that quarter stay.
pub async fn disturb(network: &Network, nodes: &[&str], span: Duration) {
    let mut alive = nodes.to_vec();
    for _ in 0..SPELLS {
        let dies = |node: &&str| alive.len() > 1 && fault(format_args!("node {node} dies"), 0.04);
        if let Some(index) = alive.iter().position(dies) {
            network.crash(alive.remove(index));
        }
        set_troubles(network, &alive, |name, chance| fault(name, chance));
        tokio::time::sleep(span / SPELLS).await;
        set_troubles(network, &alive, |_, _| false);
        note("the network has recovered");
    }
}

fn set_troubles(network: &Network, nodes: &[&str], has: fn(Arguments<'_>, f64) -> bool) {
    network.set_server_down(has(format_args!("the server is down"), 0.05));
    let mut faults = Faults::new();
    if has(format_args!("messages take up to 200 ms"), 0.3) {
        faults = faults.delay(Duration::from_millis(200));
    }
    if has(format_args!("a tenth of the messages are lost, and a tenth repeated"), 0.2) {
        faults = faults.loss(0.1).repeat(0.1);
    }
    network.set_faults(faults);

    for (index, node) in nodes.iter().enumerate() {
        network.set_frozen(node, has(format_args!("node {node} freezes"), 0.06));
        network.set_isolated(node, has(format_args!("node {node} is isolated"), 0.06));
        for other in &nodes[..index] {
            let name = format_args!("nodes {other} and {node} are partitioned");
            network.set_partitioned(node, other, has(name, 0.06));
        }
    }
}
