//! Pools, streams, feeds, timers and topics.

#![forbid(unsafe_code)]

mod feeds;
mod keys;
mod pool_calls;
mod pool_life;
mod pool_members;
mod pool_races;
mod starts;
mod streams;
mod support;
mod timer_life;
mod timer_ticks;
mod topic_delivery;
mod topic_life;
mod tower_calls;
mod tower_requests;
mod winding_down;
