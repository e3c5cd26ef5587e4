//! Seeded mixes of faults, in memory.

use callboard_cluster_tests::faults::{Summary, seeded_round};

/// Set `CALLBOARD_SEEDS` to another number than 1,000 for a longer run.
fn run_half(half: u64) {
    let seeds = std::env::var("CALLBOARD_SEEDS").map_or(1000, |it| it.parse().unwrap());
    let total: Summary = (half..seeds).step_by(2).map(seeded_round).sum();
    println!("{total:?}");
    assert!(total.restarts > 0 && total.lost > 0 && total.repeated > 0, "{total:?}");
}

#[test]
fn the_rules_hold_for_the_even_seeds() {
    run_half(0);
}

#[test]
fn the_rules_hold_for_the_odd_seeds() {
    run_half(1);
}
