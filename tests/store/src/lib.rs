//! A bank of stored accounts, which is run in processes that are killed, and a Postgres server for it.

#![cfg(unix)]
#![allow(missing_docs, clippy::missing_errors_doc, clippy::missing_panics_doc)]

mod account;
mod postgres;
pub mod round;

pub use account::{Account, AccountRef, OPENING};
pub use postgres::{Database, give_up_root};
