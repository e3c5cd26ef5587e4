//! The history, its trace, the dump, the metrics, what the dashboard reads, and simulation.

#![forbid(unsafe_code)]

mod cancellers;
mod dump;
mod history;
mod holdups;
mod inspector;
mod metrics;
mod otel;
mod sim;
mod support;
mod trace;
mod tree;
