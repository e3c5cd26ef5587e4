//! A long round of faults under load: `faults [FAULTS] [SEED]`. `scripts/faults` builds and runs it.

use std::time::Duration;

use callboard_cluster_tests::faults::{Fault, round};
use callboard_cluster_tests::{SHORT_LEASE, Servers, Setup};

#[tokio::main]
async fn main() {
    let mut numbers = std::env::args().skip(1).map(|it| it.parse().expect("a whole number"));
    let count: u64 = numbers.next().unwrap_or(100);
    let seed = numbers.next().unwrap_or_else(|| fastrand::u64(..));
    let node = std::env::current_exe().unwrap().with_file_name("node");
    let mut rng = fastrand::Rng::with_seed(seed);
    for servers in [Servers::One, Servers::Three] {
        let faults: Vec<_> =
            (0..count.div_ceil(2)).filter_map(|_| rng.choice(Fault::ALL)).collect();
        let setup = Setup { lease: SHORT_LEASE, servers };
        println!("seed {seed}: {} faults, {setup:?}", faults.len());
        println!("{:?}", round(&node, seed, setup, &faults).await);
    }
    // With the default lease, the loss of a server should cost no restart and no call.
    let setup = Setup { lease: Duration::from_secs(15), servers: Servers::Three };
    let faults =
        [Fault::LoseServer, Fault::FreezeServer].repeat(count.div_ceil(10).try_into().unwrap());
    println!("seed {seed}: {} faults of servers alone, {setup:?}", faults.len());
    println!("{:?}", round(&node, seed, setup, &faults).await);
}
