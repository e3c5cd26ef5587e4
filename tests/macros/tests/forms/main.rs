//! Each form that `#[actor]` accepts compiles without a warning, and runs as written.

#![deny(warnings)]

mod blocks;
mod borrows;
mod cancels;
mod conditional;
mod generics;
mod hooks;
mod hygiene;
mod interfaces;
mod kinds;
mod limits;
mod not_at_risk;
mod reference;
mod results;
mod signatures;
mod sqlite;
mod traits;

use std::time::Duration;

/// Awaits `future`, and fails the test if that takes too long.
async fn soon<F: IntoFuture>(future: F) -> F::Output {
    tokio::time::timeout(Duration::from_secs(30), future).await.expect("the wait never ended")
}

/// The value of a call that must succeed.
async fn value<T>(call: callboard::TaskHandle<T>) -> T {
    soon(call).await.expect("the call failed")
}

/// With time paused, returns once every task has gone as far as it can.
async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}
