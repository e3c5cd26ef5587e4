//! The behaviour of tasks, actors and the system, one module for each topic.

#![forbid(unsafe_code)]
#![expect(clippy::async_yields_async, reason = "many tasks here return a child's handle")]
#![expect(clippy::unused_self, reason = "a method's receiver decides how its calls run")]
#![expect(
    clippy::needless_pass_by_value,
    reason = "options and a call's arguments are handed over"
)]

mod after;
mod after_ends;
mod atomic;
mod auto_traits;
mod backlog;
mod cancel_again;
mod cancel_queued;
mod cancel_races;
mod cancel_running;
mod cancel_tree;
mod chains;
mod circles;
mod concurrency;
mod context;
mod crash;
mod crowds;
mod deadlines;
mod deadlock;
mod doomed;
mod drivers;
mod failed_starts;
mod fairness;
mod force;
mod guards;
mod handles;
mod inline;
mod introspection;
mod layers;
mod leftovers;
mod lifetime;
mod local;
mod logging;
mod mailbox;
mod model;
mod names;
mod options;
mod panics;
mod parentage;
mod priority;
mod ranks;
mod references;
mod resources;
mod restart;
mod retry;
mod room;
mod runtimes;
mod scale;
mod service;
mod settings;
mod shield;
mod shutdown;
mod snapshot;
mod stop;
mod stop_order;
mod stop_pace;
mod succession;
mod tripwires;
mod unseen;
mod values;
mod wait;
