//! An actor, a call and a cancel: `cargo run -p callboard-examples --example counter`.

#![forbid(unsafe_code)]

use std::time::Duration;

struct Counter {
    total: u64,
}

#[callboard::actor]
impl Counter {
    fn add(&mut self, by: u64) -> u64 {
        self.total += by;
        self.total
    }

    async fn slow_total(&self) -> u64 {
        tokio::time::sleep(Duration::from_mins(1)).await;
        self.total
    }
}

#[tokio::main]
async fn main() -> Result<(), callboard::TaskError> {
    let counter = callboard::spawn(Counter { total: 0 });
    println!("total: {}", counter.add(2).await?);

    // A call is a task from the moment it is made, so it can be cancelled before it is awaited.
    let slow = counter.slow_total();
    callboard::cancel(&slow, true);
    if let Err(error) = slow.await {
        println!("{error}");
    }

    println!("total: {}", counter.add(3).await?);
    Ok(())
}
