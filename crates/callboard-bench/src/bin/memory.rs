//! Takes one sample with an allocator that counts. Its shared counters would distort any timing.

#![forbid(unsafe_code)]

use std::alloc::System;

use benchmarks::Sample;
use clap::Parser;
use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

fn main() -> Result<(), String> {
    Sample::parse().print()
}
