//! A busy shop with faults to find in the dashboard:
//! `cargo run --release -p callboard-examples --features dashboard --example dashboard`.
//!
//! - An export hangs on the warehouse, and the stock-takes queue up behind it.
//! - The mailer crashes when it runs out of stamps, and is restarted.
//! - Now and then the ledger calls itself, which is a deadlock.
//!
//! A number as the argument adds that many idle tasks.

#![forbid(unsafe_code)]

mod report;
mod shop;

use std::error::Error;
use std::future::pending;
use std::time::Duration;

use callboard::dashboard::DashboardOptions;
use callboard::{TaskHandle, TaskOptions};
use tokio::time::sleep;

use crate::shop::Shop;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let idle = std::env::args().nth(1).map_or(Ok(0), |count| {
        count.parse::<u32>().map_err(|_| format!("{count:?} is not a number of idle tasks"))
    })?;
    let dashboard = DashboardOptions::new().announce(false).start()?;
    println!("{}", dashboard.url());

    let shop = Shop::open()?;
    start("nightly export", shop.clone().export());
    start("sessions", async move {
        for _ in 0..idle {
            start("session", pending::<()>());
        }
    });
    // The export gets to the warehouse first.
    sleep(Duration::from_millis(100)).await;
    every(Duration::from_secs(4), "stock-take", shop.clone(), Shop::take_stock);
    every(Duration::from_secs(45), "audit", shop.clone(), Shop::audit);
    tokio::spawn(report::repeat(report::pipeline()?));

    loop {
        start("checkout", shop.clone().check_out());
        sleep(Duration::from_millis(fastrand::u64(10..150))).await;
    }
}

fn start<T: Send + 'static>(
    name: &'static str,
    body: impl Future<Output = T> + Send + 'static,
) -> TaskHandle<T> {
    TaskOptions::new().name(name).spawn(body)
}

fn every<F>(period: Duration, name: &'static str, shop: Shop, job: fn(Shop) -> F)
where
    F: Future<Output: Send> + Send + 'static,
{
    tokio::spawn(async move {
        let mut ticks = tokio::time::interval(period);
        loop {
            ticks.tick().await;
            start(name, job(shop.clone()));
        }
    });
}
