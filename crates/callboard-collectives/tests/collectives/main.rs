//! The crate's behaviour, through its public API.

mod blocking;
mod failures;
mod latest;
mod layers;
mod loopback;
mod memory;
mod messages;
mod model;
mod operations;
mod regroup;
mod relayed;
mod support;
