//! Stored actors. The ignored tests need Postgres and NATS.

#![cfg(unix)]

mod backends;
mod cluster;
mod commits;
mod disk;
mod files;
mod keys;
mod notes;
mod outbox;
mod versions;

use callboard::store::{StoreError, StoreErrorKind};
use callboard::{TaskError, TaskOptions};

const BANK: &str = env!("CARGO_BIN_EXE_bank");

fn once(id: &str) -> TaskOptions {
    TaskOptions::new().idempotency_key(id)
}

/// Why the store failed a call, and whether that may have taken effect all the same.
#[track_caller]
fn cause<T: std::fmt::Debug>(result: Result<T, TaskError>) -> (StoreErrorKind, bool) {
    let error = result.unwrap_err();
    let cause = StoreError::behind(&error);
    (cause.unwrap_or_else(|| panic!("no store is behind {error}")).kind(), error.outcome_unknown())
}

/// Runs `test` on real time, with I/O.
fn for_real(test: impl AsyncFnOnce() + Send + 'static) {
    callboard_tests::watchdog(|| tokio::runtime::Runtime::new().unwrap().block_on(test()));
}
