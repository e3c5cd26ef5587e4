//! How many seeds a second the simulator explores, for three actors.
//!
//! It is a program of its own, so that no other figure is measured with the feature `sim`.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use callboard::{TaskError, sim, spawn};
use futures::future::try_join_all;

const SEEDS: u32 = 10_000;
const ROUNDS: usize = 5;
const TARGET: f64 = 5000.0;

struct Stock(u32);

#[callboard::actor]
impl Stock {
    fn take(&mut self) -> bool {
        self.0.checked_sub(1).map(|left| self.0 = left).is_some()
    }
}

struct Till(u32);

#[callboard::actor]
impl Till {
    async fn charge(&mut self, price: u32) -> u32 {
        tokio::time::sleep(Duration::from_millis(20)).await;
        self.0 += price;
        self.0
    }
}

struct Shop(StockRef, TillRef);

#[callboard::actor]
impl Shop {
    async fn sell(&self) -> Result<bool, TaskError> {
        Ok(self.0.take().await? && self.1.charge(10).await? > 0)
    }
}

/// Four customers want three items at once, which takes 12 calls.
async fn scenario() -> Result<(), TaskError> {
    let till = spawn(Till(0));
    let shop = spawn(Shop(spawn(Stock(3)), till.clone()));
    let sales = try_join_all((0..4).map(|_| shop.sell().flatten())).await?;
    assert_eq!(sales.iter().filter(|&&is_sold| is_sold).count(), 3);
    assert_eq!(till.charge(0).await?, 30);
    Ok(())
}

fn main() -> Result<ExitCode, sim::Failure> {
    let (mut rates, mut steps) = ([0.0; ROUNDS], 0);
    for rate in &mut rates {
        let start = Instant::now();
        let report = sim::explore(0..SEEDS.into(), scenario)?;
        *rate = f64::from(SEEDS) / start.elapsed().as_secs_f64();
        steps = report.steps / report.runs;
    }
    rates.sort_by(f64::total_cmp);
    let [least, median, most] = [0, ROUNDS / 2, ROUNDS - 1].map(|index| rates[index]);
    println!("{median:.0} seeds a second ({least:.0} to {most:.0}), of {steps} steps each");
    println!("the target is {TARGET}");
    Ok(if median >= TARGET { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
