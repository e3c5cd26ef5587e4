//! The history, its trace, the dump, the metrics, and what the dashboard reads.

#![forbid(unsafe_code)]

mod cancellers;
mod dump;
mod history;
mod holdups;
mod inspector;
mod metrics;
mod otel;
mod support;
mod trace;
mod tree;
