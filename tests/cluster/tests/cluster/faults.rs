//! A short round of faults under load.

use callboard_cluster_tests::faults::{Fault, round};
use callboard_cluster_tests::{SHORT_LEASE, Servers, Setup};

use crate::program;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs nats-server: run scripts/test"]
async fn the_rules_hold_through_each_fault_with_one_server() {
    let summary =
        round(program(), 1, Setup { lease: SHORT_LEASE, servers: Servers::One }, &Fault::ALL).await;
    assert!(summary.restarts >= 2 && summary.lost > 0, "no fault took effect: {summary:?}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs nats-server: run scripts/test"]
async fn the_rules_hold_when_one_server_in_three_is_lost() {
    let summary = round(
        program(),
        2,
        Setup { lease: SHORT_LEASE, servers: Servers::Three },
        &[Fault::LoseServer, Fault::KillNode],
    )
    .await;
    assert!(summary.restarts >= 1, "no fault took effect: {summary:?}");
}
